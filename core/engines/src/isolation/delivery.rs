//! Changing the user's files, all or none.
//!
//! The files to be replaced are put on the disk elsewhere first, and each new one takes its place by a
//! rename. So whenever this process dies, none of the user's is lost.

use super::Project;
use super::changes::FileChanges;
use super::disk::{
    self, failed, folders_above, is_file_or_link, look, make_folder, remove_all, set_mode, sync,
};
use super::listing::Listing;
use std::collections::BTreeSet;
use std::fs::{self, File};
use std::io;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::time::SystemTime;

/// Why changes did not arrive.
pub struct Undelivered {
    pub why: String,
    /// Whether some arrived all the same, and could not be taken back.
    pub is_partial: bool,
}

impl From<String> for Undelivered {
    fn from(why: String) -> Self {
        Self { why, is_partial: false }
    }
}

/// The first of the files to be changed that is no longer as in `base`.
pub fn overtaken<'a>(top: &Path, base: &Listing, changes: &'a FileChanges) -> Option<&'a PathBuf> {
    changes.names().find(|name| {
        let now = look(top, name).filter(|it| !it.is_dir());
        now.as_ref().map(disk::Stamp::of).as_ref() != base.files.get(name.as_os_str())
    })
}

/// Makes the changes in the user's tree, which must still be `base` wherever they touch it. What they
/// replace is left in `originals`.
pub fn deliver(
    project: &Project,
    base: &Listing,
    changes: &FileChanges,
    originals: &Path,
) -> Result<(), Undelivered> {
    let top = &project.top;
    let mut delivery = Delivery { top, originals, applied: Vec::new() };
    let made = keep(top, changes, originals).and_then(|()| match overtaken(top, base, changes) {
        Some(name) => Err(format!("{} was changed meanwhile", name.display())),
        None => delivery.make(changes, &project.prefix),
    });
    let Err(why) = made else { return Ok(()) };
    if let Err(also) = delivery.undo() {
        return Err(Undelivered {
            why: format!("{why}\nyour files are half changed: {also}"),
            is_partial: true,
        });
    }
    remove_all(originals);
    Err(why.into())
}

fn keep(top: &Path, changes: &FileChanges, originals: &Path) -> Result<(), String> {
    make_folder(originals)?;
    let there: Vec<_> =
        changes.names().filter(|name| look(top, name).as_ref().is_some_and(is_file_or_link)).collect();
    for name in &there {
        let copy = originals.join(name);
        if let Some(folder) = copy.parent() {
            make_folder(folder)?;
        }
        disk::own_like(&copy, &disk::copy(&top.join(name), &copy).map_err(failed(name))?);
        sync(&copy)?;
    }
    sync_folders(originals, there.into_iter())?;
    originals.parent().map_or(Ok(()), sync)
}

fn sync_folders<'a>(root: &Path, names: impl Iterator<Item = &'a PathBuf>) -> Result<(), String> {
    let folders: BTreeSet<_> = names.flat_map(|name| name.ancestors().skip(1)).collect();
    folders.iter().map(|folder| root.join(folder)).filter(|it| it.is_dir()).try_for_each(|it| sync(&it))
}

/// Removes from `originals` all but the `precious` names, and the folder too if that empties it.
pub fn keep_only(originals: &Path, changes: &FileChanges, precious: &BTreeSet<PathBuf>) -> Vec<PathBuf> {
    let kept = changes.names().filter(|name| look(originals, name).as_ref().is_some_and(is_file_or_link));
    let (kept, spare): (Vec<_>, Vec<_>) = kept.cloned().partition(|name| precious.contains(name));
    for name in spare {
        _ = fs::remove_file(originals.join(&name));
        _ = name.ancestors().skip(1).try_for_each(|folder| fs::remove_dir(originals.join(folder)));
    }
    _ = fs::remove_dir(originals);
    kept
}

enum Applied {
    /// The original is in its folder.
    Replaced(PathBuf),
    Made(PathBuf),
    MadeFolder(PathBuf),
    RemovedFolder(PathBuf, fs::Metadata),
}

struct Delivery<'a> {
    top: &'a Path,
    originals: &'a Path,
    applied: Vec<Applied>,
}

impl Delivery<'_> {
    fn make(&mut self, changes: &FileChanges, job_folder: &Path) -> Result<(), String> {
        for name in &changes.deleted {
            fs::remove_file(self.top.join(name)).map_err(failed(name))?;
            self.applied.push(Applied::Replaced(name.clone()));
        }
        for name in &changes.written {
            for folder in folders_above(name) {
                if !look(self.top, folder).is_some_and(|it| it.is_dir()) {
                    fs::create_dir(self.top.join(folder)).map_err(failed(folder))?;
                    self.applied.push(Applied::MadeFolder(folder.to_owned()));
                    set_mode(&self.top.join(folder), changes.mode_of(folder)?)?;
                }
            }
            let old = look(self.top, name);
            if old.as_ref().is_some_and(fs::Metadata::is_dir) {
                self.remove_empty_folders(name)?;
            }
            // Noted first, since a write that fails may have begun.
            let replaces = old.is_some_and(|it| !it.is_dir());
            self.applied.push(if replaces {
                Applied::Replaced(name.clone())
            } else {
                Applied::Made(name.clone())
            });
            put(&changes.files.join(name), &self.top.join(name), Some(SystemTime::now()))?;
        }
        // As git does, but the folder that the user is in stays.
        for name in &changes.deleted {
            let mut folders = name.ancestors().skip(1).take_while(|folder| !job_folder.starts_with(folder));
            _ = folders.try_for_each(|folder| self.remove_folder(folder));
        }
        sync_folders(self.top, changes.names())
    }

    fn remove_empty_folders(&mut self, folder: &Path) -> Result<(), String> {
        for (name, file) in disk::entries(self.top, folder).map_err(failed(folder))? {
            if file.is_dir() {
                self.remove_empty_folders(&name)?;
            }
        }
        self.remove_folder(folder)
    }

    fn remove_folder(&mut self, name: &Path) -> Result<(), String> {
        let folder = look(self.top, name).ok_or("it is gone")?;
        fs::remove_dir(self.top.join(name)).map_err(failed(name))?;
        self.applied.push(Applied::RemovedFolder(name.to_owned(), folder));
        Ok(())
    }

    fn undo(self) -> Result<(), String> {
        self.applied.iter().rev().try_for_each(|applied| match applied {
            Applied::Replaced(name) if is_same(&self.originals.join(name), &self.top.join(name)) => Ok(()),
            Applied::Replaced(name) => put(&self.originals.join(name), &self.top.join(name), None),
            Applied::Made(name) if look(self.top, name).is_none() => Ok(()),
            Applied::Made(name) => fs::remove_file(self.top.join(name)).map_err(failed(name)),
            Applied::MadeFolder(name) => fs::remove_dir(self.top.join(name)).map_err(failed(name)),
            Applied::RemovedFolder(name, folder) => {
                fs::create_dir(self.top.join(name)).map_err(failed(name))?;
                disk::own_like(&self.top.join(name), folder);
                set_mode(&self.top.join(name), disk::mode(folder))
            }
        })
    }
}

/// Whether a file still has the time and the size that its copy took from it.
fn is_same(copy: &Path, file: &Path) -> bool {
    let facts = |path: &Path| path.symlink_metadata().ok().map(|it| (it.mtime(), it.mtime_nsec(), it.len()));
    facts(copy) == facts(file)
}

/// Puts a copy of `from` at `to` in one step. It has the owner of what it replaces.
fn put(from: &Path, to: &Path, time: Option<SystemTime>) -> Result<(), String> {
    let new = to.with_file_name(format!(".recoup-{:016x}", fastrand::u64(..)));
    let old = to.symlink_metadata().ok();
    let put = disk::copy(from, &new).and_then(|file| {
        // No `time` is given when an original is put back, which keeps its own time and owner.
        if let Some(old) = &old {
            disk::own_like(&new, old);
        } else if time.is_none() {
            disk::own_like(&new, &file);
        }
        if !file.is_file() {
            return fs::rename(&new, to);
        }
        let mut copy = File::open(&new)?;
        // Only root can give a file away, so another user's is written where it is. Its original is kept.
        let owner = copy.metadata()?.uid();
        let is_anothers = old.as_ref().is_some_and(|old| old.is_file() && old.uid() != owner);
        if is_anothers && let Ok(mut theirs) = File::create(to) {
            fs::remove_file(&new)?;
            return io::copy(&mut copy, &mut theirs).and_then(|_| theirs.sync_all());
        }
        if let Some(time) = time {
            copy.set_modified(time)?;
        }
        copy.sync_all()?;
        fs::rename(&new, to)
    });
    if put.is_err() {
        _ = fs::remove_file(&new);
    }
    put.map_err(failed(to))
}
