//! What can still be read of a damaged folder. The work is done on a copy.

use super::head::{LedgerHead, Synced};
use super::{Folder, database, database_lock::DatabaseLock, files, keys, layout::Layout, notices::Notices};
use crate::{Error, error::At};
use std::collections::BTreeMap;
use std::os::unix::fs::symlink;
use std::path::Path;
use std::{fs, panic};

/// A store of whatever survives in a folder, and what is known of the rest.
pub struct Recovered {
    /// What survives.
    pub store: Folder,
    /// How many writes are missing from the log's end. `None` if its head is lost too.
    pub lost_writes: Option<u64>,
    /// The lengths that the most recently written streams had reached. It may be incomplete.
    pub lengths: BTreeMap<String, u64>,
    /// The folder that the store is in, which goes when this does.
    pub copy: tempfile::TempDir,
}

impl Recovered {
    /// Reads a folder without believing its head.
    pub fn of(path: &Path) -> Result<Self, Error> {
        let source = Layout::damaged(path)?;
        let copy = tempfile::tempdir().at(&std::env::temp_dir())?;
        let layout = Layout::open(copy.path())?;
        let turn = DatabaseLock::take(&source)?;
        let recorded = fs::read(source.head()).ok().and_then(|bytes| Synced::decode(&bytes));
        let lengths = Notices::open(&source)?.lengths();
        copy_files(&source.sled().join("blobs"), &layout.sled().join("blobs"))?;
        copy_files(&source.sled(), &layout.sled())?;
        _ = fs::copy(source.spool(), layout.spool());
        _ = fs::copy(source.seal(), layout.seal());
        symlink(source.artifacts(), layout.artifacts()).at(copy.path())?;
        symlink(source.leases(), layout.leases()).at(copy.path())?;
        drop(turn);
        let head = head_in_sled(&layout)?;
        fs::write(layout.head(), Synced { head, spill: 0 }.encode()).at(copy.path())?;
        layout.write_format()?;
        let lost_writes = recorded
            .map(|recorded| recorded.head)
            .filter(|recorded| recorded.position != head.position || *recorded == head)
            .map(|recorded| recorded.position.saturating_sub(head.position));
        Ok(Self { store: Folder::open(copy.path())?, lost_writes, lengths, copy })
    }

    /// Seals a damaged folder without opening its database, so that it stays sealed if it is repaired.
    pub fn seal(path: &Path, why: &str) -> Result<(), Error> {
        files::replace_synced(&Layout::damaged(path)?.seal(), why.as_bytes())
    }
}

fn copy_files(from: &Path, to: &Path) -> Result<(), Error> {
    fs::create_dir_all(to).at(to)?;
    let mut files = files::entries(from).filter(|entry| entry.path().is_file());
    files.try_for_each(|file| fs::copy(file.path(), to.join(file.file_name())).map(drop).at(&file.path()))
}

/// sled can do without its settings and its own snapshot, so those go first. Its log goes last.
fn head_in_sled(layout: &Layout) -> Result<LedgerHead, Error> {
    let read = || {
        Ok::<_, Error>(
            database::open_sled(layout)?.get(keys::HEAD)?.and_then(|bytes| LedgerHead::decode(&bytes)),
        )
    };
    for dispensable in ["conf", "snap", ""] {
        for file in fs::read_dir(layout.sled()).at(&layout.sled())?.flatten() {
            if file.file_name().to_string_lossy().starts_with(dispensable) {
                _ = fs::remove_file(file.path());
            }
        }
        match panic::catch_unwind(read) {
            Ok(Ok(head)) => return Ok(head.unwrap_or_default()),
            Ok(Err(error @ Error::Unavailable(_))) => return Err(error),
            Ok(Err(_)) | Err(_) => {}
        }
    }
    Err(Error::Damaged("none of its log can be read".into()))
}
