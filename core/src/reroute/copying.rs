//! Copying a user's files as they are.

use std::collections::BTreeSet;
use std::fs::{self, File};
use std::os::unix::fs::symlink;
use std::path::{Path, PathBuf};
use std::{io, thread};

pub fn copy_all(from: &Path, to: &Path, names: &[PathBuf]) -> Result<(), String> {
    let folders: BTreeSet<_> = names.iter().filter_map(|name| name.parent()).collect();
    folders.iter().try_for_each(|folder| fs::create_dir_all(to.join(folder)).map_err(failed(folder)))?;
    let each = |names: &[PathBuf]| {
        names.iter().try_for_each(|name| copy(&from.join(name), &to.join(name)).map_err(failed(name)))
    };
    let (first, second) = names.split_at(names.len() / 2);
    thread::scope(|threads| {
        let second = threads.spawn(|| each(second));
        each(first).and(second.join().expect("copying does not panic"))
    })
}

/// A copy keeps its time, so that neither git nor a build tool takes it for new.
fn copy(from: &Path, to: &Path) -> io::Result<()> {
    let file = fs::symlink_metadata(from)?;
    if file.is_symlink() {
        return symlink(fs::read_link(from)?, to);
    }
    let mut copy = File::create_new(to)?;
    io::copy(&mut File::open(from)?, &mut copy)?;
    copy.set_permissions(file.permissions())?;
    copy.set_modified(file.modified()?)
}

pub fn failed<E: std::fmt::Display>(path: &Path) -> impl FnOnce(E) -> String {
    move |error| format!("{}: {error}", path.display())
}
