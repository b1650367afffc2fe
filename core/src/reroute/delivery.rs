//! Changing the user's files, all or none.
//!
//! `git apply` deletes every file that it changes before it writes any, and undoes nothing if it then
//! fails. Those files may hold uncommitted work, so they are copied first.

use super::copying::{copy_all, failed};
use std::collections::BTreeMap;
use std::fs::{self, Metadata, Permissions};
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};

/// What is at `name` in `top`, unless a link leads there.
pub fn look(top: &Path, name: &Path) -> Option<Metadata> {
    let path = top.join(name);
    let folder = path.parent()?;
    (folder.canonicalize().ok()? == folder).then(|| fs::symlink_metadata(&path).ok())?
}

/// Tells a file or a link from any that takes its place.
type Stamp = (u64, i64, i64);

fn stamp(top: &Path, name: &Path) -> Option<Stamp> {
    look(top, name).filter(|it| !it.is_dir()).map(|it| (it.ino(), it.ctime(), it.ctime_nsec()))
}

/// Lets `change` alter the files `names` in `top`, and puts them back if it fails. Meanwhile they are
/// kept in `originals`, where they stay if this process dies or cannot put them back.
pub fn all_or_none(
    top: &Path,
    names: &[PathBuf],
    originals: &Path,
    change: impl FnOnce() -> Result<(), String>,
) -> Result<(), String> {
    let before = Before::of(top, names);
    crate::make_private(originals).map_err(failed(originals))?;
    let changed = copy_all(top, originals, &before.files(|_| true)).and_then(|()| change());
    if let Err(why) = &changed {
        before
            .restore(names, originals)
            .map_err(|also| format!("{why}\nyour files are half changed: {also}"))?;
    }
    _ = fs::remove_dir_all(originals);
    changed
}

/// Those of some files that were there, and the folders above them.
struct Before<'a> {
    top: &'a Path,
    stamps: BTreeMap<&'a Path, Stamp>,
    folders: BTreeMap<&'a Path, Permissions>,
}

impl<'a> Before<'a> {
    fn of(top: &'a Path, names: &'a [PathBuf]) -> Self {
        let stamps = names.iter().filter_map(|name| Some((name.as_path(), stamp(top, name)?))).collect();
        let mode = |folder| Some((folder, look(top, folder).filter(Metadata::is_dir)?.permissions()));
        Self {
            top,
            stamps,
            folders: names.iter().flat_map(|name| name.ancestors()).filter_map(mode).collect(),
        }
    }

    fn files(&self, wanted: impl Fn(&Path) -> bool) -> Vec<PathBuf> {
        self.stamps.keys().filter(|name| wanted(name)).map(PathBuf::from).collect()
    }

    fn restore(&self, names: &[PathBuf], originals: &Path) -> Result<(), String> {
        let is_touched = |name: &Path| stamp(self.top, name).as_ref() != self.stamps.get(name);
        let lost = self.files(is_touched);
        for name in names.iter().filter(|name| is_touched(name) && stamp(self.top, name).is_some()) {
            fs::remove_file(self.top.join(name)).map_err(failed(name))?;
            let mut new = name.ancestors().skip(1).take_while(|folder| !self.folders.contains_key(folder));
            _ = new.try_for_each(|folder| fs::remove_dir(self.top.join(folder)));
        }
        // git removes the folders that it empties, and makes them anew with a mode of its own.
        for (name, mode) in &self.folders {
            let folder = self.top.join(name);
            if look(self.top, name).is_none_or(|now| now.permissions() != *mode) {
                fs::create_dir_all(&folder)
                    .and_then(|()| fs::set_permissions(&folder, mode.clone()))
                    .map_err(failed(name))?;
            }
        }
        copy_all(originals, self.top, &lost)
    }
}
