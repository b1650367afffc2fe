//! A ring of recent changes, which any process can follow without reading the log.

use super::{files, layout::Layout};
use crate::{Change, Error, Listener, error::At};
use std::fs::File;
use std::os::unix::fs::{FileExt, MetadataExt};
use std::path::PathBuf;
use std::sync::Arc;
use std::time::Duration;

/// The file starts with the count of all notices, the handle that posted last, and the count when that
/// handle began to. Each slot has a length and a name.
const SLOT: usize = 256;
const SLOTS: u64 = 1024;
const POLL: Duration = Duration::from_millis(20);
/// One notice is soon followed by more, and a follower that falls half the ring behind must look at every stream.
const POLL_WHILE_BUSY: Duration = Duration::from_millis(2);

pub struct Notices {
    file: File,
    path: PathBuf,
    handle: u64,
}

impl Notices {
    pub fn open(layout: &Layout) -> Result<Self, Error> {
        let path = layout.notices();
        Ok(Self { file: files::open(&path)?, path, handle: layout.handle })
    }

    fn header(&self) -> [u64; 3] {
        let mut header = [[0; 8]; 3];
        self.file
            .read_exact_at(header.as_flattened_mut(), 0)
            .map_or([0; 3], |()| header.map(u64::from_be_bytes))
    }

    fn count(&self) -> u64 {
        self.header()[0]
    }

    fn is_deleted(&self) -> bool {
        self.file.metadata().is_ok_and(|file| file.nlink() == 0)
    }

    fn offset(notice: u64) -> u64 {
        (1 + notice % SLOTS) * SLOT as u64
    }

    /// Only the process whose turn it is posts.
    pub fn post(&self, changes: impl Iterator<Item = Change>) -> Result<(), Error> {
        let [first, poster, since] = self.header();
        let mut slots = Vec::new();
        for change in changes {
            let start = slots.len();
            if let Change::Stream(name, len) = change
                && name.len() < SLOT - 8
            {
                slots.extend(len.to_be_bytes().iter().chain(name.as_bytes()));
            }
            slots.resize(start + SLOT, 0);
        }
        let mut count = first;
        let mut rest = slots.as_slice();
        while !rest.is_empty() {
            // Never far ahead of the count, by which a follower knows that a slot may be written over.
            let room = (SLOTS - count % SLOTS).min(SLOTS / 4) as usize * SLOT;
            let (part, more) = rest.split_at(rest.len().min(room));
            self.file.write_all_at(part, Self::offset(count)).at(&self.path)?;
            count = count.wrapping_add((part.len() / SLOT) as u64);
            rest = more;
            let header = [count, self.handle, if poster == self.handle { since } else { first }];
            self.file.write_all_at(header.map(u64::to_be_bytes).as_flattened(), 0).at(&self.path)?;
        }
        Ok(())
    }

    fn change(&self, notice: u64) -> Option<Change> {
        let mut slot = [0; SLOT];
        self.file.read_exact_at(&mut slot, Self::offset(notice)).ok()?;
        let (len, name) = slot.split_first_chunk()?;
        let name = std::ffi::CStr::from_bytes_until_nul(name).ok()?.to_str().ok()?;
        (!name.is_empty()).then(|| Change::Stream(name.to_owned(), u64::from_be_bytes(*len)))
    }

    /// The last length that the ring holds for each stream.
    pub fn lengths(&self) -> std::collections::BTreeMap<String, u64> {
        let ring = self.count().saturating_sub(SLOTS)..self.count();
        let length = |change| if let Change::Stream(name, len) = change { Some((name, len)) } else { None };
        ring.filter_map(|notice| length(self.change(notice)?)).collect()
    }

    fn since(&self, seen: &mut u64, own_too: bool) -> Vec<Change> {
        let [count, poster, since] = self.header();
        let from = std::mem::replace(seen, count);
        let to = if own_too || poster != self.handle || count < from { count } else { since.max(from) };
        // Half the ring, so that a slot is not read while it is being written over.
        let within_ring = |to: u64| to.wrapping_sub(from) <= SLOTS / 2;
        let read = || (from..to).map(|notice| self.change(notice)).collect::<Option<Vec<_>>>();
        let changes = within_ring(to).then(read).flatten();
        changes.filter(|changes| changes.is_empty() || within_ring(self.count())).unwrap_or(vec![Change::Any])
    }
}

/// Tells the listener of later changes, until it declines or the store is gone.
pub fn follow(layout: &Arc<Layout>, mut listener: Listener, own_too: bool) {
    let mut notices = Notices::open(layout).ok();
    let mut seen = notices.as_ref().map_or(0, Notices::count);
    let layout = Arc::downgrade(layout);
    std::thread::spawn(move || {
        let mut pause = POLL;
        while let Some(layout) = layout.upgrade() {
            let changes = match &notices {
                Some(notices) if !notices.is_deleted() => notices.since(&mut seen, own_too),
                // Making it anew is left to the next writer, since the whole ledger may be on its way out.
                _ if !layout.notices().exists() => Vec::new(),
                _ => {
                    notices = Notices::open(&layout).ok();
                    seen = notices.as_ref().map_or(0, Notices::count);
                    vec![Change::Any]
                }
            };
            drop(layout);
            if !changes.iter().all(&mut listener) {
                return;
            }
            pause = if changes.is_empty() { POLL.min(pause * 2) } else { POLL_WHILE_BUSY };
            std::thread::sleep(pause);
        }
    });
}
