//! Work as plain files, ready to be verified or delivered.

use super::disk::{failed, folders_above, make_folder, mode, remove_all, set_mode};
use super::listing::Listing;
use super::objects::Objects;
use super::work::Work;
use recoup_process::PathMap;
use std::collections::BTreeSet;
use std::fs;
use std::os::unix::fs::symlink;
use std::path::{Path, PathBuf};

/// Names are from the top of the repository.
#[derive(Debug, Clone, Default)]
pub struct FileChanges {
    /// A folder that holds the `written` files and links, byte for byte and with their modes.
    pub files: PathBuf,
    pub written: Vec<PathBuf>,
    pub deleted: Vec<PathBuf>,
}

impl FileChanges {
    /// Writes out `work`, whose base is `listing`. Links that lead into a copy are `moved` back.
    pub(super) fn of(
        work: &Work,
        listing: &Listing,
        objects: &Objects,
        (files, moved): (PathBuf, &PathMap),
    ) -> Result<Self, String> {
        let deleted = objects.differing(&work.base, &work.tree, "D")?;
        let mut written = objects.differing(&work.base, &work.tree, "AMT")?;
        let was = |name: &Path| listing.files.get(name.as_os_str()).map(|it| it.mode);
        for (name, mode) in &work.modes {
            if was(name).is_some_and(|was| was != *mode) && !deleted.contains(name) {
                written.insert(name.clone());
            }
        }
        let changes = Self { files, written: Vec::from_iter(written), deleted: Vec::from_iter(deleted) };
        if changes.written.is_empty() {
            return Ok(changes);
        }
        remove_all(&changes.files);
        make_folder(&changes.files)?;
        objects.draft(&work.tree)?.check_out(&changes.files, &changes.written)?;
        for name in &changes.written {
            let path = changes.files.join(name);
            if let Ok(target) = fs::read_link(&path) {
                if let Some(target) = moved.of_path(&target) {
                    fs::remove_file(&path).and_then(|()| symlink(target, &path)).map_err(failed(name))?;
                }
            } else if let Some(mode) = work.modes.get(name).copied().or(was(name)) {
                set_mode(&path, mode)?;
            }
        }
        let folders: BTreeSet<_> = changes.written.iter().flat_map(|name| folders_above(name)).collect();
        for (name, mode) in work.modes.iter().filter(|(name, _)| folders.contains(name.as_path())) {
            set_mode(&changes.files.join(name), mode | 0o700)?;
        }
        Ok(changes)
    }

    pub fn names(&self) -> impl Iterator<Item = &PathBuf> {
        self.deleted.iter().chain(&self.written)
    }

    pub(super) fn mode_of(&self, name: &Path) -> Result<u32, String> {
        self.files.join(name).symlink_metadata().map(|it| mode(&it)).map_err(failed(name))
    }
}
