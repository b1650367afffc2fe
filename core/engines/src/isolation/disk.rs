//! Looking at, copying and removing files as they are.

use std::ffi::OsString;
use std::fs::{self, File, Metadata, Permissions};
use std::io;
use std::os::unix::fs::{MetadataExt, PermissionsExt, lchown, symlink};
use std::path::{Path, PathBuf};

/// Tells a file from what it was. Any write moves its change time, which no program can set back.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct Stamp {
    inode: u64,
    size: u64,
    changed: (i64, i64),
    modified: (i64, i64),
    pub mode: u32,
}

impl Stamp {
    pub fn of(file: &Metadata) -> Self {
        Self {
            inode: file.ino(),
            size: file.len(),
            changed: (file.ctime(), file.ctime_nsec()),
            modified: (file.mtime(), file.mtime_nsec()),
            mode: mode(file),
        }
    }
}

pub fn mode(file: &Metadata) -> u32 {
    file.mode() & 0o7777
}

pub fn set_mode(path: &Path, mode: u32) -> Result<(), String> {
    fs::set_permissions(path, Permissions::from_mode(mode)).map_err(failed(path))
}

/// Whether git could hold it.
pub fn is_file_or_link(file: &Metadata) -> bool {
    file.is_file() || file.is_symlink()
}

/// What is at `name` in `top`, unless a link leads there.
pub fn look(top: &Path, name: &Path) -> Option<Metadata> {
    let path = top.join(name);
    let folder = path.parent()?;
    (folder.canonicalize().ok()? == folder).then(|| fs::symlink_metadata(&path).ok())?
}

/// The folders above a name, from the outermost.
pub fn folders_above(name: &Path) -> Vec<&Path> {
    let mut folders: Vec<_> = name.ancestors().skip(1).filter(|it| !it.as_os_str().is_empty()).collect();
    folders.reverse();
    folders
}

/// What the folder `name` in `top` holds, by names from `top`. What goes away meanwhile is left out.
pub fn entries(top: &Path, name: &Path) -> io::Result<Vec<(PathBuf, Metadata)>> {
    let mut found = Vec::new();
    for entry in fs::read_dir(top.join(name))? {
        let entry = entry?;
        match entry.metadata() {
            Ok(file) => found.push((name.join(entry.file_name()), file)),
            Err(error) if error.kind() == io::ErrorKind::NotFound => {}
            Err(error) => return Err(error),
        }
    }
    Ok(found)
}

/// A name as the key of a map. Bytes hash and compare several times faster than a path's parts.
pub fn key(name: &Path) -> OsString {
    name.as_os_str().to_owned()
}

/// A copy keeps its time, so that neither git nor a build tool takes it for new. Gives the original's facts.
pub fn copy(from: &Path, to: &Path) -> io::Result<Metadata> {
    let file = fs::symlink_metadata(from)?;
    if file.is_symlink() {
        return symlink(fs::read_link(from)?, to).map(|()| file);
    }
    let mut original = File::open(from)?;
    let mut copy = File::create_new(to)?;
    io::copy(&mut original, &mut copy)?;
    copy.set_permissions(file.permissions())?;
    copy.set_modified(file.modified()?).map(|()| file)
}

/// Gives `path` the owner and group of `model`, as far as this user may.
pub fn own_like(path: &Path, model: &Metadata) {
    if lchown(path, Some(model.uid()), Some(model.gid())).is_err() {
        _ = lchown(path, None, Some(model.gid()));
    }
}

/// Also removes folders that are closed to writing, as Go's modules and an overlay's own are.
pub fn remove_all(path: &Path) {
    fn open_up(folder: &Path) {
        _ = set_mode(folder, 0o700);
        for (name, file) in entries(folder, Path::new("")).unwrap_or_default() {
            if file.is_dir() {
                open_up(&folder.join(name));
            }
        }
    }
    if fs::remove_dir_all(path).is_err_and(|error| error.kind() == io::ErrorKind::PermissionDenied) {
        open_up(path);
        _ = fs::remove_dir_all(path);
    }
}

/// Writes a file, in folders that only the user can open.
pub fn write(file: &Path, bytes: &[u8]) -> Result<(), String> {
    let made = file.parent().map_or(Ok(()), recoup_common::make_private);
    made.and_then(|()| fs::write(file, bytes)).map_err(failed(file))
}

pub fn make_folder(folder: &Path) -> Result<(), String> {
    recoup_common::make_private(folder).map_err(failed(folder))
}

/// Puts a file or a folder on the disk. A link is there once its folder is.
pub fn sync(path: &Path) -> Result<(), String> {
    if path.is_symlink() {
        return Ok(());
    }
    File::open(path).and_then(|file| file.sync_all()).map_err(failed(path))
}

/// A lock on a folder, which the kernel lifts if this process dies.
pub struct Lock(File);

impl Lock {
    /// `None` if somebody has it.
    pub fn try_take(folder: &Path) -> Result<Option<Self>, String> {
        let open = File::open(folder).map_err(failed(folder))?;
        match open.try_lock() {
            Ok(()) => Ok(Some(Self(open))),
            Err(fs::TryLockError::WouldBlock) => Ok(None),
            Err(fs::TryLockError::Error(error)) => Err(failed(folder)(error)),
        }
    }
}

/// A child that is being started has the file open too, so to close it would not be enough.
impl Drop for Lock {
    fn drop(&mut self) {
        _ = self.0.unlock();
    }
}

pub fn failed<E: std::fmt::Display>(path: &Path) -> impl FnOnce(E) -> String {
    move |error| format!("{}: {error}", path.display())
}
