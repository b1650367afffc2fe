//! Writes that are acknowledged but not yet synced.
//!
//! sled cannot hand bytes to the operating system without waiting for the disk. So such a write
//! is copied here, joins the next batch, and is taken from here only if the process dies first.

use super::{files, head::LedgerHead};
use crate::{Error, error::At};
use std::fs::File;
use std::os::unix::fs::FileExt;
use std::path::PathBuf;

/// A key, and its new value or its removal.
pub type Write = (Vec<u8>, Option<Vec<u8>>);

const REMOVED: u32 = u32::MAX;

pub struct Spool {
    file: File,
    path: PathBuf,
    end: u64,
}

impl Spool {
    pub fn open(path: PathBuf) -> Result<Self, Error> {
        Ok(Self { file: files::open(&path)?, path, end: 0 })
    }

    /// Records the writes that lead on from the head `from`.
    pub fn push(&mut self, from: LedgerHead, writes: &[Write]) -> Result<(), Error> {
        let mut body = from.encode();
        for (key, value) in writes {
            put(&mut body, Some(key));
            put(&mut body, value.as_deref());
        }
        let mut record = blake3::hash(&body).as_bytes().to_vec();
        put(&mut record, Some(&body));
        self.file.write_all_at(&record, self.end).at(&self.path)?;
        self.end += record.len() as u64;
        Ok(())
    }

    /// Starts again from the top. Old records are harmless, since no later head leads on to them.
    pub fn rewind(&mut self) {
        self.end = 0;
    }

    /// Every whole record, with the head that it leads on from.
    pub fn records(&self) -> Result<Vec<(LedgerHead, Vec<Write>)>, Error> {
        let bytes = std::fs::read(&self.path).at(&self.path)?;
        let mut rest = bytes.as_slice();
        Ok(std::iter::from_fn(|| record(&mut rest)).collect())
    }
}

fn put(out: &mut Vec<u8>, part: Option<&[u8]>) {
    out.extend(part.map_or(REMOVED, |part| part.len() as u32).to_be_bytes());
    out.extend(part.unwrap_or_default());
}

fn take<'a>(bytes: &mut &'a [u8]) -> Option<Option<&'a [u8]>> {
    match u32::from_be_bytes(bytes.split_off(..4)?.try_into().ok()?) {
        REMOVED => Some(None),
        length => bytes.split_off(..length as usize).map(Some),
    }
}

fn record(bytes: &mut &[u8]) -> Option<(LedgerHead, Vec<Write>)> {
    let checksum = bytes.split_off(..32)?;
    let mut body = take(bytes)?.filter(|body| blake3::hash(body) == *checksum)?;
    let from = LedgerHead::decode(body.split_off(..LedgerHead::SIZE)?)?;
    let write = || Some((take(&mut body)??.to_vec(), take(&mut body)?.map(<[u8]>::to_vec)));
    Some((from, std::iter::from_fn(write).collect()))
}
