//! sled, the store of record. It takes a whole file of the log at a time, sorted and compressed in blocks, so that
//! a stream's commits lie together under few keys.

use super::bytes::{self, Sorted, take_number};
use super::{files, guarded::GuardedSled, head::Mark, layout::Layout, turn::Turn};
use crate::{Error, error::At};
use std::fs;
use std::path::Path;

/// A block is closed at this size, before it is compressed.
const BLOCK: usize = 32 << 10;
/// A block is stored in parts of this size, and ends with a shorter one. With larger values sled would spill nodes
/// to files of their own, which it never syncs.
const PART: usize = 4 << 10;
/// sled writes a whole node again when it splits it, which would triple the disk that parts take. So their keys are
/// put in first, with no values, this far ahead of them. That is more than a node holds.
const KEYS_AHEAD: u64 = 24;

/// The keys of parts go on with the number of a log, and that of the part.
const PARTS: u8 = b'p';
/// These keys go on with the number of a log. Each is written after that log's parts, and sled recovers its writes
/// in order, so a log is there whole or not at all.
const LOGS: u8 = b'w';

/// A log that sled has taken.
#[derive(Clone, Copy)]
struct Taken {
    /// Where it ends, which is where the next one begins.
    mark: Mark,
    parts: u64,
}

pub struct Archive<'a> {
    layout: &'a Layout,
    sled: GuardedSled,
    /// Oldest first. The first stands for all that came before it too.
    logs: Vec<Taken>,
    pub turn: &'a Turn,
}

fn altered() -> Error {
    Error::Damaged("a file in its folder sled is missing, cut or altered".into())
}

impl<'a> Archive<'a> {
    pub fn open(layout: &'a Layout, turn: &'a Turn) -> Result<Self, Error> {
        Self::adopt_draft(layout)?;
        if !layout.sled().join("db").exists() {
            return Err(altered());
        }
        let sled = GuardedSled::open(&layout.sled())?;
        let taken =
            |mut value: &[u8]| Some(Taken { mark: Mark::take(&mut value)?, parts: take_number(&mut value)? });
        let logs = sled.scan_prefix([LOGS]).values().map(|value| taken(&value?).ok_or_else(altered));
        let logs: Vec<_> = logs.collect::<Result<_, _>>()?;
        if logs.is_empty() || logs.windows(2).any(|pair| pair[0].mark.log + 1 != pair[1].mark.log) {
            return Err(altered());
        }
        Ok(Self { layout, sled, logs, turn })
    }

    /// Writes a whole new database beside the present one, since sled never gives space back.
    pub fn draft(layout: &Layout, turn: &Turn, mark: Mark, writes: Sorted<'_>) -> Result<(), Error> {
        let unfinished = layout.sled().with_extension("tmp");
        files::remove(&unfinished)?;
        let written = || {
            store(&*GuardedSled::open(&unfinished)?, &unfinished, turn, mark, writes)?;
            files::sync(&unfinished.join("conf"))?;
            files::sync(&unfinished)
        };
        written().inspect_err(|_| _ = fs::remove_dir_all(&unfinished))?;
        files::remove(&layout.sled_draft())?;
        fs::rename(&unfinished, layout.sled_draft()).at(&unfinished)?;
        files::sync(layout.root())
    }

    /// Puts a finished draft in the place of the present database.
    pub fn adopt_draft(layout: &Layout) -> Result<(), Error> {
        if layout.sled_draft().exists() {
            // Whoever made it may have died before this.
            files::sync(layout.root())?;
            files::remove(&layout.sled())?;
            fs::rename(layout.sled_draft(), layout.sled()).at(&layout.sled())?;
            files::sync(layout.root())?;
        }
        Ok(())
    }

    /// It holds every write before this.
    pub fn mark(&self) -> Mark {
        self.logs[self.logs.len() - 1].mark
    }

    /// Whether one of its logs ends here.
    pub fn has(&self, mark: Mark) -> bool {
        self.logs.iter().any(|log| log.mark == mark)
    }

    pub fn behind(&self, had: Mark) -> Error {
        let has = self.mark().writes;
        Error::Damaged(format!("its folder sled holds {has} writes, and once held {}", had.writes))
    }

    /// Takes the writes of the next log, which ends at this mark.
    pub fn add(&mut self, mark: Mark, writes: Sorted<'_>) -> Result<(), Error> {
        self.logs.push(store(&self.sled, &self.layout.sled(), self.turn, mark, writes)?);
        Ok(())
    }

    /// Puts on the disk what a process that died may have left with the operating system.
    pub fn sync(&self) -> Result<(), Error> {
        files::sync(&self.layout.sled().join("db"))
    }

    /// The end and the writes of each log, from the one with this number on.
    pub fn after(&self, number: u64) -> impl Iterator<Item = (Mark, Sorted<'_>)> {
        self.logs.iter().filter(move |log| log.mark.log > number).map(|log| (log.mark, self.writes(*log)))
    }

    fn writes(&self, log: Taken) -> Sorted<'_> {
        let mut next = 0;
        let blocks = std::iter::from_fn(move || (next < log.parts).then(|| self.block(log, &mut next)));
        self.turn.working_through(blocks.flat_map(|block| match block {
            Ok(block) => bytes::writes(&block).map(|write| Ok(bytes::owned(write))).collect(),
            Err(error) => vec![Err(error)],
        }))
    }

    fn block(&self, log: Taken, next: &mut u64) -> Result<Vec<u8>, Error> {
        let mut packed = Vec::new();
        loop {
            *next += 1;
            let part = self.sled.get(part_key(log.mark, *next - 1))?.ok_or_else(altered)?;
            packed.extend_from_slice(&part);
            if part.len() < PART {
                return bytes::unpack(&packed).ok_or_else(altered);
            }
        }
    }

    /// Reads every block.
    pub fn check(&self) -> Result<(), Error> {
        self.after(0).flat_map(|(_, writes)| writes).try_for_each(|write| write.map(drop))
    }
}

fn log_key(kind: u8, end: Mark) -> Vec<u8> {
    [&[kind], &(end.log - 1).to_be_bytes()[..]].concat()
}

fn part_key(end: Mark, part: u64) -> Vec<u8> {
    [log_key(PARTS, end), part.to_be_bytes().to_vec()].concat()
}

/// Writes one log, and syncs it, which sled's own `flush` does not.
fn store(
    sled: &sled::Db,
    folder: &Path,
    turn: &Turn,
    mark: Mark,
    writes: Sorted<'_>,
) -> Result<Taken, Error> {
    let mut parts = 0;
    let mut block = Vec::new();
    let mut writes = turn.working_through(writes).peekable();
    while let Some(write) = writes.next() {
        let (key, value) = write?;
        bytes::put(&mut block, (&key, value.as_deref()));
        if block.len() >= BLOCK || writes.peek().is_none() {
            let packed = bytes::pack(&block);
            let whole = packed.chunks_exact(PART);
            let last = whole.remainder();
            for part in whole.chain([last]) {
                for ahead in if parts == 0 { 0 } else { KEYS_AHEAD }..=KEYS_AHEAD {
                    sled.insert(part_key(mark, parts + ahead), &[])?;
                }
                sled.insert(part_key(mark, parts), part)?;
                parts += 1;
            }
            block.clear();
        }
    }
    sled.insert(log_key(LOGS, mark), [mark.encode(), parts.to_be_bytes().to_vec()].concat())?;
    sled.flush()?;
    files::sync(&folder.join("db"))?;
    Ok(Taken { mark, parts })
}
