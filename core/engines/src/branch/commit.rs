//! Making a commit out of verified changes, with an index of its own.

use crate::git::{answer, git, joined, line, output};
use crate::isolation::FileChanges;
use std::path::Path;
use std::process::Command;

/// With the engine's answer, a diff must fit in an artifact.
const LONGEST_DIFF: usize = 16 << 20;

/// git for a write that must outlast a power cut, under a stand-in name if the user has set none.
pub fn writing(folder: &Path, words: &[&str]) -> Command {
    let mut command = git(folder, &["-c", "core.fsync=committed,reference"]);
    if output(&mut git(folder, &["var", "GIT_COMMITTER_IDENT"])).is_err() {
        command.args(["-c", "user.name=recoup", "-c", "user.email=recoup@localhost"]);
    }
    command.args(words);
    command
}

/// The commit of `changes` on top of `parent`, or `parent` itself if they change nothing.
pub fn make(top: &Path, parent: &str, changes: &FileChanges, message: &str) -> Result<String, String> {
    let repository = line(&mut git(top, &["rev-parse", "--absolute-git-dir"]))?;
    recoup_common::make_private(&changes.files).map_err(|error| error.to_string())?;
    // The files pass through the user's filters and line endings here, as in any commit of theirs.
    let staging = |words: &[&str]| {
        let mut command = git(&changes.files, &[]);
        for setting in
            ["fileMode=true", "symlinks=true", "sparseCheckout=false", "splitIndex=false", "fsync=committed"]
        {
            command.args(["-c", &format!("core.{setting}")]);
        }
        command.env("GIT_DIR", &repository).env("GIT_WORK_TREE", &changes.files);
        command.env("GIT_INDEX_FILE", changes.files.with_extension("index")).args(words);
        command
    };
    output(&mut staging(&["read-tree", parent]))?;
    answer(&mut staging(&["update-index", "--force-remove", "-z", "--stdin"]), &joined(&changes.deleted))?;
    answer(&mut staging(&["update-index", "--add", "-z", "--stdin"]), &joined(&changes.written))?;
    let tree = line(&mut staging(&["write-tree"]))?;
    if tree == line(&mut git(top, &["rev-parse", &format!("{parent}^{{tree}}")]))? {
        return Ok(parent.to_owned());
    }
    let commit = answer(
        &mut writing(top, &["commit-tree", "-p", parent, &tree]),
        message.replace('\0', "").as_bytes(),
    )?;
    Ok(String::from_utf8_lossy(&commit).trim().to_owned())
}

pub fn diff(top: &Path, from: &str, to: &str) -> Result<String, String> {
    let diff = output(&mut git(top, &["-c", "core.quotePath=false", "diff-tree", "-p", "-M", from, to]))?;
    let shown = String::from_utf8_lossy(&diff[..diff.len().min(LONGEST_DIFF)]);
    if diff.len() > LONGEST_DIFF {
        return Ok(format!("{shown}\n… cut at 16 MiB; `git show {to}` has all of it\n"));
    }
    Ok(shown.into_owned())
}
