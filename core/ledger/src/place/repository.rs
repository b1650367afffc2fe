//! A git worktree, as its files describe it.
//!
//! git is not asked, since a process that cannot run it, or that it distrusts, must find the same ledger.

use std::ffi::OsStr;
use std::fs;
use std::io::{self, Write};
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};

/// The folder of all the repository's ledgers, and in a linked worktree's git folder the name of its own.
const LEDGERS: &str = "recoup";

pub struct Repository {
    pub root: PathBuf,
    /// The worktree's own git folder.
    pub own: PathBuf,
    /// The one that all worktrees share. It lies under `root` if `.git` gives the way from there.
    common: PathBuf,
}

impl Repository {
    /// The worktree or submodule whose root this is.
    pub fn at(root: &Path) -> Option<Self> {
        let entry = root.join(".git");
        let own = if entry.is_dir() { entry } else { root.join(path_in(&entry, "gitdir: ")?) };
        let common = match path_in(&own.join("commondir"), "") {
            Some(common) => own.join(common).canonicalize().ok()?,
            None => own.clone(),
        };
        own.join("HEAD").is_file().then(|| Self { root: root.to_owned(), own, common })
    }

    pub fn ledgers(&self) -> PathBuf {
        self.common.join(LEDGERS)
    }

    /// Where this worktree's ledger is kept. A linked worktree's is named after its first path, so that it
    /// outlives `git worktree remove` and goes to no worktree elsewhere that git gives the same name.
    pub fn ledger(&self) -> PathBuf {
        if self.own == self.common {
            return self.ledgers().join("main");
        }
        if let Ok(name) = fs::read_link(self.own.join(LEDGERS)) {
            return self.ledgers().join(name);
        }
        let hash = |path: &Path| blake3::hash(path.as_os_str().as_bytes()).to_hex();
        let name = format!("worktree-{:.16}", hash(&self.root));
        // A worktree that was moved away from this path has taken the name along.
        let mut others = fs::read_dir(self.common.join("worktrees")).into_iter().flatten().flatten();
        let has_it = |other: fs::DirEntry| {
            other.path() != self.own
                && fs::read_link(other.path().join(LEDGERS)).is_ok_and(|it| it == Path::new(&name))
        };
        let is_taken = others.any(has_it);
        self.ledgers().join(if is_taken { format!("{name}-{:.8}", hash(&self.own)) } else { name })
    }

    /// Makes room for that ledger, ties it to this worktree, and has git ignore the link to it.
    pub fn prepare(&self, ledger: &Path) -> io::Result<()> {
        fs::create_dir_all(self.ledgers())?;
        if let Some(name) = ledger.file_name().filter(|_| self.own != self.common) {
            unless_there(std::os::unix::fs::symlink(name, self.own.join(LEDGERS)))?;
        }
        // The usual pattern `.recoup/` matches no link.
        let pattern = format!("/{}", super::NAME);
        let exclude = self.common.join("info/exclude");
        let patterns = fs::read(&exclude).unwrap_or_default();
        if !patterns.split(|byte| *byte == b'\n').any(|line| line == pattern.as_bytes()) {
            fs::create_dir_all(self.common.join("info"))?;
            let mut file = fs::File::options().append(true).create(true).open(exclude)?;
            file.write_all(format!("\n{pattern}\n").as_bytes())?;
        }
        fs::File::open(&self.common)?.sync_all()
    }

    /// Whether `git stash --all` has taken what was at `path`, and a stash still holds it.
    pub fn has_stashed(&self, path: &str) -> bool {
        if !self.common.join("logs/refs/stash").exists() && !self.common.join("reftable").exists() {
            return false;
        }
        let stashes = self.ask_git(&["stash", "list", "--format=%P"]);
        // A stash's third parent holds its untracked files.
        let untracked: Vec<_> = stashes.lines().filter_map(|parents| parents.split(' ').nth(2)).collect();
        let search = [&["rev-list", "-1"], &untracked[..], &["--", path]].concat();
        !untracked.is_empty() && !self.ask_git(&search).is_empty()
    }

    /// What git prints, which is nothing if it fails. A stash is the one thing that only git can read.
    fn ask_git(&self, words: &[&str]) -> String {
        let mut git = Command::new("git");
        git.args(words)
            .current_dir(&self.root)
            .stdin(Stdio::null())
            .stdout(Stdio::piped())
            .stderr(Stdio::null());
        // git sets these for its hooks, and they would turn it to another repository.
        for name in ["GIT_DIR", "GIT_COMMON_DIR", "GIT_WORK_TREE", "GIT_OBJECT_DIRECTORY"] {
            git.env_remove(name);
        }
        let Ok(mut child) = git.spawn() else { return String::new() };
        let printed = child.stdout.take().and_then(|output| io::read_to_string(output).ok());
        _ = child.wait();
        printed.unwrap_or_default()
    }
}

/// Another process may have just done the same.
pub fn unless_there(made: io::Result<()>) -> io::Result<()> {
    match made {
        Err(error) if error.kind() == io::ErrorKind::AlreadyExists => Ok(()),
        made => made,
    }
}

fn path_in(file: &Path, prefix: &str) -> Option<PathBuf> {
    let text = fs::read(file).ok()?;
    Some(OsStr::from_bytes(text.strip_prefix(prefix.as_bytes())?.trim_ascii_end()).into())
}
