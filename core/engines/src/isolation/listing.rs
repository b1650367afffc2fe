//! What an attempt starts from: the files that are the project's own, and those that git ignores.

use super::disk::{Stamp, entries, failed, folders_above, is_file_or_link, key, mode};
use crate::git::{git, output, split};
use std::collections::{BTreeMap, BTreeSet, HashMap, HashSet};
use std::ffi::{OsStr, OsString};
use std::io::ErrorKind;
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};

/// Python trusts these by a file's size and its time in seconds, and makes them again by itself.
const BYTECODE: &str = "__pycache__";

#[derive(Default, Clone)]
pub struct Listing {
    /// The folder that holds `files`.
    pub root: PathBuf,
    pub files: HashMap<OsString, Stamp>,
    /// With their modes.
    pub folders: BTreeMap<PathBuf, u32>,
    /// The outermost names that git ignores in the user's tree.
    pub ignored: BTreeSet<PathBuf>,
    /// What else is beside those in the user's tree. An overlay cannot hide what is added there later.
    pub neighbours: BTreeSet<PathBuf>,
}

impl Listing {
    /// The user's tree as it stands, without the `ledger`.
    pub fn of_tree(top: &Path, ledger: Option<&Path>) -> Result<Self, String> {
        let mut listing = Self { root: top.to_owned(), ..Self::default() };
        let mut ignored = ignored_in(top, Path::new(""))?;
        let is_ledger = |name: &Path, is_link: bool| {
            ledger.is_some_and(|ledger| match is_link {
                true => top.join(name).canonicalize().is_ok_and(|real| real == ledger),
                false => ledger.strip_prefix(top).is_ok_and(|inside| inside.as_os_str() == name.as_os_str()),
            })
        };
        let mut next = vec![PathBuf::new()];
        while let Some(folder) = next.pop() {
            let found = match entries(top, &folder) {
                Ok(found) => found,
                // git passes over it too.
                Err(error) if matches!(error.kind(), ErrorKind::PermissionDenied | ErrorKind::NotFound) => {
                    continue;
                }
                Err(error) => return Err(failed(&folder)(error)),
            };
            if !folder.as_os_str().is_empty() && found.iter().any(|(name, _)| is_named(name, ".git")) {
                // What only looks like a repository has no rules of its own.
                ignored.extend(ignored_in(top, &folder).unwrap_or_default());
            }
            for (name, file) in found {
                if is_named(&name, ".git") || is_ledger(&name, file.is_symlink()) {
                    continue;
                } else if ignored.contains(name.as_os_str()) {
                    if !is_named(&name, BYTECODE) {
                        listing.ignored.insert(name);
                    }
                } else if file.is_dir() {
                    listing.folders.insert(name.clone(), mode(&file));
                    next.push(name);
                } else if is_file_or_link(&file) {
                    listing.files.insert(name.into(), Stamp::of(&file));
                }
            }
        }
        let shared: HashSet<_> = listing.shared_folders().into_iter().map(Path::as_os_str).collect();
        let names = listing.files.keys().map(Path::new).chain(listing.folders.keys().map(PathBuf::as_path));
        let beside = names.filter(|name| name.parent().is_some_and(|it| shared.contains(it.as_os_str())));
        listing.neighbours = beside.map(PathBuf::from).collect();
        Ok(listing)
    }

    /// The files in `checkout` in place of the user's own, with the ignored ones that they leave room for.
    pub fn of_checkout(checkout: &Path, tree: &Self) -> Result<Self, String> {
        let mut listing =
            Self { root: checkout.to_owned(), neighbours: tree.neighbours.clone(), ..Self::default() };
        listing.add_all(checkout, Path::new(""), &|_| true)?;
        for name in &tree.ignored {
            let is_taken = name.ancestors().any(|name| listing.files.contains_key(name.as_os_str()));
            if !is_taken && !listing.folders.contains_key(name) {
                listing.ignored.insert(name.clone());
                listing
                    .folders
                    .extend(folders_above(name).into_iter().map(|it| (it.into(), tree.folders[it])));
            }
        }
        Ok(listing)
    }

    /// All that is in the ignored names, but for the `ledger` and what cannot be read.
    pub fn dependencies(&self, top: &Path, ledger: Option<&Path>) -> Result<Self, String> {
        let mut all = Self { root: top.to_owned(), ..Self::default() };
        let ledger = ledger.and_then(|ledger| ledger.strip_prefix(top).ok());
        let wanted = |name: &Path| !is_named(name, BYTECODE) && Some(name) != ledger;
        for name in &self.ignored {
            if let Ok(file) = top.join(name).symlink_metadata() {
                all.add(top, name, &file, &wanted)?;
            }
        }
        Ok(all)
    }

    fn add_all(&mut self, root: &Path, folder: &Path, wanted: &dyn Fn(&Path) -> bool) -> Result<(), String> {
        match entries(root, folder) {
            Ok(found) => found.iter().try_for_each(|(name, file)| self.add(root, name, file, wanted)),
            Err(error) if matches!(error.kind(), ErrorKind::PermissionDenied | ErrorKind::NotFound) => Ok(()),
            Err(error) => Err(failed(folder)(error)),
        }
    }

    fn add(
        &mut self,
        root: &Path,
        name: &Path,
        file: &std::fs::Metadata,
        wanted: &dyn Fn(&Path) -> bool,
    ) -> Result<(), String> {
        if file.is_dir() && wanted(name) {
            self.folders.insert(name.to_owned(), mode(file));
            self.add_all(root, name, wanted)?;
        } else if is_file_or_link(file) {
            self.files.insert(key(name), Stamp::of(file));
        }
        Ok(())
    }

    /// The folders that lead to something ignored, and the top.
    pub fn shared_folders(&self) -> BTreeSet<&Path> {
        self.ignored.iter().flat_map(|name| name.ancestors().skip(1)).chain([Path::new("")]).collect()
    }

    pub fn is_same(&self, other: &Self) -> bool {
        self.files == other.files && self.neighbours == other.neighbours
    }
}

pub fn is_named(name: &Path, last: &str) -> bool {
    name.file_name() == Some(OsStr::new(last))
}

/// What the rules of the repository at `folder` match, by names from `top`.
fn ignored_in(top: &Path, folder: &Path) -> Result<HashSet<OsString>, String> {
    let mut status =
        git(&top.join(folder), &["--no-optional-locks", "status", "--porcelain", "-z", "--no-renames"]);
    status.args(["--ignored=matching", "--untracked-files=all", "--ignore-submodules=all"]);
    if !folder.as_os_str().is_empty() {
        status.env("GIT_DIR", ".git");
    }
    let lines = output(&mut status)?;
    let names = split(&lines).filter_map(|line| line.as_os_str().as_bytes().strip_prefix(b"!! "));
    Ok(names
        .map(|name| folder.join(OsStr::from_bytes(name.strip_suffix(b"/").unwrap_or(name))).into())
        .collect())
}
