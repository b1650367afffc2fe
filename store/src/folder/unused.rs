//! Keeping every other process out of a folder, so that it can be moved.

use super::{Folder, files, layout::Layout};
use crate::{Error, error::At};
use std::fs::{self, File};
use std::path::Path;

/// While this lives, no handle opens the folder and no process takes a turn at its database.
pub struct ExclusiveHold {
    _locks: Vec<File>,
}

impl Folder {
    /// Holds a ledger's folder, or an empty one. `None` if it is in use, or holds something else.
    pub fn unused(path: &Path) -> Result<Option<ExclusiveHold>, Error> {
        let folder = File::open(path).at(path)?;
        if !files::try_lock(&folder, path)? {
            return Ok(None);
        }
        let layout = Layout::damaged(path)?;
        if fs::read_dir(path).at(path)?.next().is_none() {
            return Ok(Some(ExclusiveHold { _locks: vec![folder] }));
        }
        // A release of format 1 does not lock the folder, and shows itself in these ways alone.
        if !layout.is_made()? || has_open_files(&path.canonicalize().at(path)?) {
            return Ok(None);
        }
        for lease in files::entries(&layout.leases()) {
            if files::is_locked(&lease.path())? {
                return Ok(None);
            }
        }
        let turn = files::open(&layout.lock())?;
        Ok(files::try_lock(&turn, path)?.then(|| ExclusiveHold { _locks: vec![turn, folder] }))
    }
}

/// Whether any process that this one can see has a file in the folder open, as an idle watcher has.
fn has_open_files(folder: &Path) -> bool {
    let processes = files::entries(Path::new("/proc"));
    let open = processes.flat_map(|process| files::entries(&process.path().join("fd")));
    open.flat_map(|file| fs::read_link(file.path())).any(|file| file != folder && file.starts_with(folder))
}
