//! Writing files so that they last, and locks that show who lives.

use crate::{Error, error::At};
use std::fs::{self, File, TryLockError};
use std::io::{ErrorKind, Write};
use std::path::{Path, PathBuf};

/// Opens a file to read and write in place, and makes it if need be.
pub fn open(path: &Path) -> Result<File, Error> {
    File::options().read(true).write(true).create(true).truncate(false).open(path).at(path)
}

/// As [`open`], if the file is there.
pub fn open_existing(path: &Path) -> Result<Option<File>, Error> {
    match File::options().read(true).write(true).open(path) {
        Err(error) if error.kind() == ErrorKind::NotFound => Ok(None),
        file => file.map(Some).at(path),
    }
}

/// Removes a file, or a folder and all in it, if it is there.
pub fn remove(path: &Path) -> Result<(), Error> {
    match if path.is_dir() { fs::remove_dir_all(path) } else { fs::remove_file(path) } {
        Err(error) if error.kind() == ErrorKind::NotFound => Ok(()),
        removed => removed.at(path),
    }
}

/// Syncs a file or a folder.
pub fn sync(path: &Path) -> Result<(), Error> {
    File::open(path).and_then(|file| file.sync_all()).at(path)
}

/// Makes a folder and any above it, and syncs each one's entry.
pub fn make_folder(path: &Path) -> Result<(), Error> {
    let Some(parent) = path.parent().filter(|_| !path.is_dir()) else { return Ok(()) };
    make_folder(parent)?;
    fs::create_dir_all(path).at(path)?;
    sync(parent)
}

/// The entries of a folder that can be read. A folder that is missing or cannot be read has none.
pub fn entries(folder: &Path) -> impl Iterator<Item = fs::DirEntry> + use<> {
    fs::read_dir(folder).into_iter().flatten().flatten()
}

/// A name that no other process or handle has.
pub fn unique() -> String {
    format!("{}-{:08x}", std::process::id(), fastrand::u32(..))
}

fn beside(path: &Path) -> PathBuf {
    path.with_extension(format!("{}.tmp", unique()))
}

fn write_and_rename(path: &Path, write: impl FnOnce(File) -> std::io::Result<()>) -> Result<(), Error> {
    let draft = beside(path);
    let written = File::create(&draft).and_then(write).and_then(|()| fs::rename(&draft, path));
    written.inspect_err(|_| _ = fs::remove_file(&draft)).at(path)
}

/// Replaces a file at once, with no sync.
pub fn replace(path: &Path, bytes: &[u8]) -> Result<(), Error> {
    path.parent().map_or(Ok(()), make_folder)?;
    write_and_rename(path, |mut file| file.write_all(bytes))
}

/// Replaces a file at once, and syncs it and its entry.
pub fn replace_synced(path: &Path, bytes: &[u8]) -> Result<(), Error> {
    path.parent().map_or(Ok(()), make_folder)?;
    write_and_rename(path, |mut file| file.write_all(bytes).and_then(|()| file.sync_all()))?;
    path.parent().map_or(Ok(()), sync)
}

/// Takes a file's lock if it is free.
pub fn try_lock(file: &File, path: &Path) -> Result<bool, Error> {
    match file.try_lock() {
        Ok(()) => Ok(true),
        Err(TryLockError::WouldBlock) => Ok(false),
        Err(TryLockError::Error(error)) => Err(error).at(path),
    }
}

/// Whether a [`Marker`]'s owner lives. A dead owner's file is cleared away.
pub fn is_locked(path: &Path) -> Result<bool, Error> {
    let file = match File::open(path) {
        Err(error) if error.kind() == ErrorKind::NotFound => return Ok(false),
        file => file.at(path)?,
    };
    // Shared, so that two who ask at once do not take each other for the owner.
    match file.try_lock_shared() {
        Ok(()) => _ = fs::remove_file(path),
        Err(TryLockError::WouldBlock) => return Ok(true),
        Err(TryLockError::Error(error)) => return Err(error).at(path),
    }
    Ok(false)
}

/// A file that is locked for as long as its owner lives, however the owner ends.
pub struct Marker {
    pub file: File,
    path: PathBuf,
}

impl Marker {
    pub fn new(folder: &Path, name: &str) -> Result<Self, Error> {
        fs::create_dir_all(folder).at(folder)?;
        let path = folder.join(name);
        loop {
            let file = open(&path)?;
            file.lock().at(&path)?;
            // Someone may have cleared it away in the moment before it was locked.
            if path.exists() {
                return Ok(Self { file, path });
            }
        }
    }
}

impl Drop for Marker {
    fn drop(&mut self) {
        _ = fs::remove_file(&self.path);
    }
}
