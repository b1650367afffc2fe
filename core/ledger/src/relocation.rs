//! Following a project that was moved or copied with its ledger.

use crate::LedgerHandle;
use crate::handle::SECRET;
use crate::place::{Repository, folder_of, is_same};
use recoup_store::{Folder, Store};
use std::path::{Path, PathBuf};

/// A folder that a run recorded, and the one that now stands for it.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Relocation {
    /// The folder as it was recorded.
    pub from: PathBuf,
    /// Where it is now.
    pub to: PathBuf,
}

impl Relocation {
    /// Where a recorded path is now. One outside the project stays.
    pub fn apply(&self, path: &Path) -> PathBuf {
        match path.strip_prefix(&self.from) {
            Ok(inside) => self.to.iter().chain(inside).collect(),
            Err(_) => path.to_owned(),
        }
    }

    /// The way back, from where a path is now to how it is recorded.
    pub fn reversed(&self) -> Self {
        Self { from: self.to.clone(), to: self.from.clone() }
    }
}

/// How the project may have come along with this ledger, which was at `was` when it recorded `path`.
/// `None` if the ledger is where it was, or the path was not in its project.
pub fn find(ledger: &LedgerHandle, was: &Path, path: &Path) -> Option<Relocation> {
    let now = ledger.place().filter(|now| *now != was)?;
    let nearest = Relocation { from: was.parent()?.to_owned(), to: now.parent()?.to_owned() };
    // Two projects can link to one ledger, and then each keeps its runs. A worktree's copy is no such project.
    if is_same(&folder_of(was), ledger.store().folder()?) && !is_one_worktree(&nearest.from, &nearest.to) {
        return None;
    }
    // The ledger may lie deep in the project, under folders that have kept their names.
    let wider = |inner: &Relocation| {
        let (from, to) = inner.from.parent().zip(inner.to.parent())?;
        let is_alike = inner.from.file_name() == inner.to.file_name();
        is_alike.then(|| Relocation { from: from.to_owned(), to: to.to_owned() })
    };
    let candidates = || std::iter::successors(Some(nearest.clone()), wider);
    let project = match candidates().find(|it| Repository::at(&it.to).is_some()) {
        Some(repository) => repository,
        None if path.starts_with(&nearest.from) => nearest.clone(),
        None => candidates().find(|it| path.starts_with(&it.from) && it.apply(path).exists())?,
    };
    Some(project).filter(|it| it.from != it.to && path.starts_with(&it.from))
}

/// Whether the ledger at `place` is another that can drive runs, and one of the two is a copy of the other.
pub async fn has_twin_at(ledger: &LedgerHandle, place: &Path) -> bool {
    let folder = folder_of(place);
    let is_this = ledger.store().folder().is_some_and(|own| is_same(own, &folder));
    if is_this || !folder.join("format").exists() {
        return false;
    }
    let Ok(other) = Folder::open(&folder) else { return false };
    match (other.read(SECRET, 0).await, ledger.store().read(SECRET, 0).await) {
        (Ok(Some(its)), Ok(Some(own))) => its == own && other.sealed().await == Ok(None),
        _ => false,
    }
}

/// The folders that may be this ledger's project, nearest first: its own, and those above it in its repository.
pub fn surroundings(ledger: &LedgerHandle) -> Vec<&Path> {
    let folders: Vec<_> = ledger.place().into_iter().flat_map(Path::ancestors).skip(1).collect();
    let root = folders.iter().position(|folder| Repository::at(folder).is_some());
    folders.into_iter().take(root.unwrap_or(0) + 1).collect()
}

fn is_one_worktree(one: &Path, other: &Path) -> bool {
    Repository::at(one).zip(Repository::at(other)).is_some_and(|(one, other)| is_same(&one.own, &other.own))
}
