//! What an engine has done with the git history of its view.
//!
//! Its work is read from its files. But a switch to another commit also changes files, and a commit or a
//! stash can hold work that the files no longer have.

use super::objects::Objects;
use super::work::Work;
use crate::git::{answer, git, line};
use std::path::Path;

/// An engine does not make more commits than this.
const MOST_COMMITS: &str = "--max-count=1000";

fn ask(root: &Path, words: &[&str]) -> String {
    // An engine that has removed the repository has left no history.
    line(git(root, words).env("GIT_DIR", root.join(".git"))).unwrap_or_default()
}

/// Each of these commits, and whether the engine made it. Its objects stay in its view.
fn made_by_the_engine<'a>(commits: &'a str, objects: &Objects) -> Result<Vec<(&'a str, bool)>, String> {
    let lines: String = commits.lines().map(|commit| format!("{commit}\n")).collect();
    let known = answer(&mut objects.git(&objects.folder, &["cat-file", "--batch-check"]), lines.as_bytes())?;
    let known = String::from_utf8_lossy(&known);
    Ok(commits.lines().zip(known.lines().map(|line| line.ends_with(" missing"))).collect())
}

/// Leaves out of `work` whatever only comes of the engine's having moved from the commit `start` to another,
/// such as the loss of the user's uncommitted files. The inner error is a conflict.
pub fn on_its_start(
    work: &Work,
    root: &Path,
    start: &str,
    objects: &Objects,
) -> Result<Result<Work, String>, String> {
    let line = ask(root, &["rev-list", "--first-parent", MOST_COMMITS, "HEAD"]);
    let footing = made_by_the_engine(&line, objects)?.into_iter().find(|(_, is_new)| !is_new);
    let Some((footing, _)) = footing.filter(|(commit, _)| *commit != start) else {
        return Ok(Ok(work.clone()));
    };
    let changed = objects.differing(&work.base, &work.tree, "ADMT")?;
    let draft = objects.draft(&work.base)?;
    for name in objects.differing(footing, &work.tree, "ADMT")?.intersection(&changed) {
        if draft.apply(&objects.patch(footing, &work.tree, Some(name))?).is_err() {
            return Ok(Err(format!(
                "it switched to the commit {footing:.12}, and its change to {name:?} does not fit yours"
            )));
        }
    }
    Ok(Ok(Work { tree: draft.tree()?, ..work.clone() }))
}

/// Whether a branch or the stash has a commit of the engine's that its `HEAD` lacks.
pub fn has_stranded_work(root: &Path, objects: &Objects) -> Result<bool, String> {
    let tips = ask(
        root,
        &["for-each-ref", "--no-merged=HEAD", "--format=%(objectname)", "refs/heads", "refs/stash"],
    );
    Ok(made_by_the_engine(&tips, objects)?.iter().any(|(_, is_new)| *is_new))
}
