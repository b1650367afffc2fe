//! Changing the user's files, all or none.
//!
//! `git apply` deletes every file that it changes before it writes any, and undoes nothing if it then
//! fails. Those files may hold uncommitted work, so they are copied first.

use super::copying::{copy_all, failed};
use std::fs::{self, Metadata};
use std::os::unix::fs::{DirBuilderExt, MetadataExt};
use std::path::{Path, PathBuf};

/// What is at `name` in `top`, unless a link leads there.
pub fn look(top: &Path, name: &Path) -> Option<Metadata> {
    let path = top.join(name);
    let folder = path.parent()?;
    (folder.canonicalize().ok()? == folder).then(|| fs::symlink_metadata(&path).ok())?
}

/// Tells a file or a link from any that takes its place.
fn stamp(top: &Path, name: &Path) -> Option<(u64, i64, i64)> {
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
    let before: Vec<_> = names.iter().map(|name| (name, stamp(top, name))).collect();
    let existing: Vec<_> = before.iter().filter_map(|(name, was)| was.map(|_| (*name).clone())).collect();
    fs::DirBuilder::new().recursive(true).mode(0o700).create(originals).map_err(failed(originals))?;
    let changed = copy_all(top, originals, &existing).and_then(|()| change());
    if let Err(why) = &changed {
        let is_touched = |name: &Path, was| stamp(top, name) != was;
        let lost = before.iter().filter(|(name, was)| was.is_some() && is_touched(name, *was));
        let lost: Vec<_> = lost.map(|(name, _)| (*name).clone()).collect();
        let mut written =
            before.iter().filter(|(name, was)| is_touched(name, *was) && stamp(top, name).is_some());
        written
            .try_for_each(|(name, _)| remove(top, name))
            .and_then(|()| copy_all(originals, top, &lost))
            .map_err(|also| {
                let place = originals.display();
                format!("{why}\nyour files are half changed ({also}), and are kept as they were in {place}")
            })?;
    }
    _ = fs::remove_dir_all(originals);
    changed
}

/// Removes a file, and the folders that held nothing else.
fn remove(top: &Path, name: &Path) -> Result<(), String> {
    fs::remove_file(top.join(name)).map_err(failed(name))?;
    let mut folders = name.ancestors().skip(1).filter(|folder| folder.parent().is_some());
    _ = folders.try_for_each(|folder| fs::remove_dir(top.join(folder)));
    Ok(())
}
