//! The user's repository.

use super::disk::{failed, folders_above, look, make_folder};
use crate::git::{answer, git, is_ignored, joined, line, output, split};
use std::collections::{BTreeSet, HashSet};
use std::ffi::OsStr;
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};

/// The top of the repository that holds `folder`, if a job there can be isolated.
pub fn top(folder: &Path) -> Result<PathBuf, String> {
    let place = folder.display();
    let top = path(folder, &["--show-toplevel"])
        .map_err(|why| format!("isolation needs a git repository, and git finds none at {place}: {why}"))?;
    if folder.canonicalize().is_ok_and(|real| real != top) && is_ignored(folder) {
        return Err(format!("git ignores {place}, so no change made there in isolation could come back"));
    }
    Ok(top)
}

fn path(folder: &Path, question: &[&str]) -> Result<PathBuf, String> {
    let line = output(git(folder, &["rev-parse"]).args(question))?;
    let path = folder.join(OsStr::from_bytes(line.strip_suffix(b"\n").unwrap_or(&line)));
    path.canonicalize().map_err(failed(&path))
}

pub struct Project {
    pub top: PathBuf,
    /// The job's folder, from the top.
    pub prefix: PathBuf,
    /// The folder of this working tree's own `HEAD`.
    pub git: PathBuf,
    /// The folder that all its working trees share.
    pub common: PathBuf,
    pub objects: PathBuf,
    pub hash: String,
    pub ledger: Option<PathBuf>,
}

impl Project {
    pub fn at(folder: &Path, ledger: Option<&Path>) -> Result<Self, String> {
        let top = top(folder)?;
        let real = folder.canonicalize().map_err(failed(folder))?;
        Ok(Self {
            prefix: real.strip_prefix(&top).map_err(failed(folder))?.to_owned(),
            git: path(&top, &["--git-dir"])?,
            common: path(&top, &["--git-common-dir"])?,
            objects: path(&top, &["--git-path", "objects"])?,
            hash: line(&mut git(&top, &["rev-parse", "--show-object-format"]))?,
            ledger: ledger.and_then(|ledger| ledger.canonicalize().ok()),
            top,
        })
    }

    /// The job's folder in a view.
    pub fn folder_in(&self, root: &Path) -> PathBuf {
        root.components().chain(self.prefix.components()).collect()
    }

    /// `None` before the first commit.
    pub fn head(&self) -> Option<String> {
        line(&mut git(&self.top, &["rev-parse", "-q", "--verify", "HEAD"])).ok()
    }

    /// Those of `names` that the user's rules ignore, or that would be in the ledger.
    pub fn ignored_among(&self, names: &BTreeSet<PathBuf>) -> Result<BTreeSet<PathBuf>, String> {
        // git refuses a name beyond a link, so the link is asked about.
        let mut links = HashSet::new();
        for folder in names.iter().flat_map(|name| folders_above(name)).collect::<HashSet<_>>() {
            if look(&self.top, folder).is_some_and(|it| it.is_symlink()) {
                links.insert(folder);
            }
        }
        let subject =
            |name: &PathBuf| name.ancestors().find(|it| links.contains(it)).unwrap_or(name).to_owned();
        let ignored = ignored_by(git(&self.top, &[]), &names.iter().map(subject).collect())?;
        let in_ledger =
            |name: &Path| self.ledger.as_ref().is_some_and(|it| self.top.join(name).starts_with(it));
        Ok(names.iter().filter(|name| ignored.contains(&subject(name)) || in_ledger(name)).cloned().collect())
    }
}

/// Those of `names` that are ignored where `git` runs, whether or not they are tracked.
pub fn ignored_by(
    mut git: std::process::Command,
    names: &BTreeSet<PathBuf>,
) -> Result<BTreeSet<PathBuf>, String> {
    // With `./`, a name that begins with a colon is no pattern.
    let asked: Vec<_> = names.iter().map(|name| Path::new(".").join(name)).collect();
    if asked.is_empty() {
        return Ok(BTreeSet::new());
    }
    let ignored = answer(git.args(["check-ignore", "--no-index", "-z", "--stdin"]), &joined(&asked))?;
    Ok(split(&ignored).map(|name| name.strip_prefix(".").unwrap_or(name).to_owned()).collect())
}

/// Writes the files of a commit into `folder` as git would, with those submodules that are here.
pub fn check_out(repository: &Path, commit: &str, folder: &Path, index: &Path) -> Result<(), String> {
    make_folder(folder)?;
    let mut read = git(repository, &["-c", "core.sparseCheckout=false", "-c", "core.splitIndex=false"]);
    read.arg("--work-tree").arg(folder).env("GIT_INDEX_FILE", index);
    let written = output(read.args(["read-tree", "--reset", "-u", "--no-recurse-submodules", commit]));
    _ = std::fs::remove_file(index);
    written?;
    let entries = output(&mut git(repository, &["ls-tree", "-r", "-z", commit]))?;
    for entry in split(&entries) {
        let Some(entry) = entry.as_os_str().as_bytes().strip_prefix(b"160000 commit ") else { continue };
        let mut parts = entry.splitn(2, |byte| *byte == b'\t');
        let commit = String::from_utf8_lossy(parts.next().unwrap_or_default());
        let name = OsStr::from_bytes(parts.next().unwrap_or_default());
        if repository.join(name).join(".git").exists() {
            check_out(&repository.join(name), &commit, &folder.join(name), index)
                .map_err(failed(Path::new(name)))?;
        }
    }
    Ok(())
}
