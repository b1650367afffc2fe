//! The head: how far the log had come at its last sync. It is kept apart, to show when the log has been cut.

use super::bytes::{checked, take_array, take_number, with_checksum};
use super::{files, layout::Layout};
use crate::{Error, error::At};
use std::fs::File;
use std::os::unix::fs::FileExt;
use std::path::PathBuf;
use std::time::Duration;

/// A point in the ledger's history, between two records.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct Mark {
    /// The log that the next record goes in.
    pub log: u64,
    /// How many writes come before it.
    pub writes: u64,
    /// The last record's checksum, which covers the one before it.
    pub checksum: u32,
}

impl Mark {
    const SIZE: usize = 20;

    /// Where the first log starts, after the writes of a ledger that had none.
    pub fn first(writes: u64) -> Self {
        Self { log: 1, writes, checksum: crc32fast::hash(&writes.to_be_bytes()) }
    }

    pub fn encode(&self) -> Vec<u8> {
        [&self.log.to_be_bytes()[..], &self.writes.to_be_bytes(), &self.checksum.to_be_bytes()].concat()
    }

    pub fn take(bytes: &mut &[u8]) -> Option<Self> {
        let (log, writes) = (take_number(bytes)?, take_number(bytes)?);
        Some(Self { log, writes, checksum: u32::from_be_bytes(take_array(bytes)?) })
    }
}

pub struct Head {
    file: File,
    path: PathBuf,
}

impl Head {
    /// Replaces the file whole, and syncs it.
    pub fn make(layout: &Layout, mark: Mark) -> Result<(), Error> {
        files::replace_synced(&layout.head(), &with_checksum(mark.encode()))
    }

    /// What the file holds, unless it is missing, damaged or of format 1.
    pub fn peek(layout: &Layout) -> Option<Mark> {
        decode(&std::fs::read(layout.head()).ok()?)
    }

    pub fn open(layout: &Layout) -> Result<Self, Error> {
        let path = layout.head();
        Ok(Self { file: files::open_existing(&path)?.ok_or_else(unreadable)?, path })
    }

    pub fn read(&self) -> Result<Mark, Error> {
        let mut bytes = [0; 2 * Mark::SIZE];
        // A reader holds no lock, so it may meet a write halfway.
        for pause in [1, 10, 100].map(Duration::from_millis) {
            let length = self.file.read_at(&mut bytes, 0).at(&self.path)?;
            if let Some(mark) = decode(&bytes[..length]) {
                return Ok(mark);
            }
            std::thread::sleep(pause);
        }
        Err(unreadable())
    }

    /// This is not synced. After a power cut the head may be behind the log, but never ahead of it.
    pub fn write(&self, mark: Mark) -> Result<(), Error> {
        self.file.write_all_at(&with_checksum(mark.encode()), 0).at(&self.path)
    }

    pub fn sync(&self) -> Result<(), Error> {
        self.file.sync_data().at(&self.path)
    }
}

fn decode(bytes: &[u8]) -> Option<Mark> {
    Mark::take(&mut checked(bytes).filter(|body| body.len() == Mark::SIZE)?)
}

pub fn unreadable() -> Error {
    Error::Damaged("its head file is missing or cannot be read".into())
}
