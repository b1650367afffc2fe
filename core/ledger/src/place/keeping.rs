//! Keeping the `.recoup` at a repository's root among git's own files, which `git clean` and `git stash`
//! leave alone. `.recoup` is then only a link.

use super::repository::{Repository, unless_there};
use super::{NAME, full_name, is_own, is_same, unusable};
use crate::Error;
use recoup_store::Folder;
use rustix::fs::{CWD, RenameFlags, renameat_with};
use std::fs::{self, File};
use std::io::{self, ErrorKind};
use std::os::unix::fs::symlink;
use std::path::{Path, PathBuf};

pub struct Keeping {
    repository: Repository,
    link: PathBuf,
    /// The ledger, or a link to it if the user has put it somewhere else.
    pub kept: PathBuf,
}

impl Keeping {
    pub fn of(place: &Path) -> Option<Self> {
        let link = full_name(place).filter(|place| place.ends_with(NAME))?;
        let repository = Repository::at(link.parent()?)?;
        Some(Self { kept: repository.ledger(), repository, link })
    }

    /// Gives the folder to open.
    pub fn settle(&self) -> Result<PathBuf, Error> {
        // In this order, a move by another process in between does not look like two ledgers.
        let kept = fs::symlink_metadata(&self.kept).ok();
        let is_kept = kept.as_ref().is_some_and(fs::Metadata::is_dir);
        let Ok(named) = fs::symlink_metadata(&self.link) else {
            return if kept.is_some() { Ok(self.put_back()) } else { self.make() };
        };
        if named.is_symlink() && is_same(&self.link, &self.kept) {
            return Ok(self.kept.clone());
        }
        // The way to git's folder changes when a linked worktree's repository, or a submodule, is moved.
        let ending =
            self.kept.strip_prefix(self.repository.ledgers().with_file_name("")).unwrap_or(&self.kept);
        let is_ours = fs::read_link(&self.link).is_ok_and(|target| target.ends_with(ending));
        if is_kept && is_ours {
            _ = fs::remove_file(&self.link);
            return Ok(self.put_back());
        }
        if is_kept && fs::remove_dir(&self.link).is_ok() {
            return Ok(self.put_back());
        }
        if is_kept && self.link.exists() {
            return Err(unusable(format!(
                "this project has two ledgers, {} and {}; move away the one that is not wanted",
                self.link.display(),
                self.kept.display()
            )));
        }
        if is_own(&named) && self.link.is_dir() {
            let kept = if named.is_symlink() { self.remember_link() } else { self.move_in() };
            if let Err(error) = kept {
                tracing::warn!(%error, "cannot keep the ledger in git's folder");
            }
        }
        Ok(self.link.clone())
    }

    /// Relative where git's own way is, so that a copy of the project leads to the copy's ledger.
    fn target(&self) -> &Path {
        self.kept.strip_prefix(&self.repository.root).unwrap_or(&self.kept)
    }

    fn make(&self) -> Result<PathBuf, Error> {
        if self.repository.has_stashed(&format!("{NAME}/format")) {
            return Err(unusable(format!(
                "{} is in a git stash; pop that stash, or drop it to start afresh",
                self.link.display()
            )));
        }
        match self.repository.prepare(&self.kept).and_then(|()| recoup_common::make_private(&self.kept)) {
            Ok(()) => {}
            Err(error)
                if matches!(error.kind(), ErrorKind::PermissionDenied | ErrorKind::ReadOnlyFilesystem) =>
            {
                return Ok(self.link.clone());
            }
            Err(error) => return Err(Error::io(&self.kept)(error)),
        }
        sync(&self.repository.ledgers()).map_err(Error::io(&self.kept))?;
        _ = symlink(self.target(), &self.link);
        Ok(self.kept.clone())
    }

    /// The link is for people, so a ledger opens without it. `git stash pop` fails if it finds the link there.
    fn put_back(&self) -> PathBuf {
        if self.kept.exists() && !self.repository.has_stashed(NAME) {
            _ = self.repository.prepare(&self.kept).and_then(|()| symlink(self.target(), &self.link));
        }
        self.kept.clone()
    }

    /// A link of the user's own is cleaned away like any other, so where it leads is kept.
    fn remember_link(&self) -> io::Result<()> {
        self.repository.prepare(&self.kept)?;
        let ledger = self.link.canonicalize()?;
        if ledger != self.kept.canonicalize().unwrap_or_default() {
            _ = fs::remove_file(&self.kept);
            unless_there(symlink(ledger, &self.kept))?;
        }
        Ok(())
    }

    /// The folder and a link change places in one step, so `.recoup` leads to the ledger at every moment.
    fn move_in(&self) -> io::Result<()> {
        let Some(_unused) = Folder::unused(&self.link).map_err(io::Error::other)? else { return Ok(()) };
        if self.link.is_symlink() {
            return Ok(());
        }
        self.repository.prepare(&self.kept)?;
        // A kill may have left the link of an earlier try.
        _ = fs::remove_file(&self.kept);
        symlink(self.target(), &self.kept)?;
        if let Err(error) = renameat_with(CWD, &self.link, CWD, &self.kept, RenameFlags::EXCHANGE) {
            _ = fs::remove_file(&self.kept);
            return Err(error.into());
        }
        sync(&self.repository.ledgers())?;
        sync(&self.repository.root)
    }
}

fn sync(folder: &Path) -> io::Result<()> {
    File::open(folder)?.sync_all()
}
