//! A folder as format 1 left it, with no log: sled holds each key by itself, and a spool holds what was not yet synced.
//!
//! Such a folder is read where it is, by one process at a time, and is converted just before its first write.

use super::bytes::{self, Sorted, Write, take_array, take_number, take_part};
use super::head::{self, Mark};
use super::{files, guarded::GuardedSled, keys, layout::Layout};
use crate::{Error, error::At};
use std::fs;

/// The key in sled of the [`Position`].
const POSITION: &[u8] = b"h";

/// How many writes the ledger has taken, and a hash of every stream's end. It is kept in sled and again in the head
/// file, which shows when sled has rolled back.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
pub struct Position {
    pub writes: u64,
    hash: [u8; 32],
}

impl Position {
    fn encode(&self) -> Vec<u8> {
        [&self.writes.to_be_bytes(), self.hash.as_slice()].concat()
    }

    fn take(bytes: &mut &[u8]) -> Option<Self> {
        Some(Self { writes: take_number(bytes)?, hash: take_array(bytes)? })
    }

    pub fn in_sled(sled: &sled::Db) -> Result<Self, Error> {
        Ok(sled.get(POSITION)?.and_then(|bytes| Self::take(&mut &*bytes)).unwrap_or_default())
    }

    pub fn in_head(layout: &Layout) -> Option<Self> {
        let bytes = fs::read(layout.head()).ok()?;
        let (mut body, checksum) = bytes.split_last_chunk::<32>()?;
        (blake3::hash(body) == *checksum).then(|| Self::take(&mut body))?
    }

    /// The zero says that none of sled's spilled files is known to be synced.
    pub fn write_head(&self, layout: &Layout) -> Result<(), Error> {
        let body = [self.encode().as_slice(), &0u64.to_be_bytes()].concat();
        files::replace_synced(&layout.head(), &[body.as_slice(), blake3::hash(&body).as_bytes()].concat())
    }
}

/// Whether the folder shows any write of format 1.
pub fn has_writes(layout: &Layout) -> Result<bool, Error> {
    if Position::in_head(layout).is_some_and(|head| head.writes > 0) {
        return Ok(true);
    }
    if layout.logs().exists() || !layout.sled().exists() {
        return Ok(false);
    }
    // A try that was cut short may have left half of sled's settings. It writes them again.
    _ = fs::remove_file(layout.sled().join("conf"));
    let sled = GuardedSled::open(&layout.sled())?;
    Ok(sled.iter().keys().any(|key| key != Ok(POSITION.into())))
}

pub struct OldDatabase<'a> {
    layout: &'a Layout,
    sled: GuardedSled,
    position: Position,
}

impl<'a> OldDatabase<'a> {
    /// Also finishes what a process that died in its turn had begun.
    pub fn open(layout: &'a Layout) -> Result<Self, Error> {
        let recorded = Position::in_head(layout).ok_or_else(head::unreadable)?;
        let sled = GuardedSled::open(&layout.sled())?;
        let position = Position::in_sled(&sled)?;
        if position != recorded && position.writes <= recorded.writes {
            let (has, had) = (position.writes, recorded.writes);
            return Err(Error::Damaged(format!("its log holds {has} writes, and its head records {had}")));
        }
        let mut database = Self { layout, sled, position };
        let spool = fs::read(layout.spool()).unwrap_or_default();
        let mut spool = spool.as_slice();
        while let Some((from, writes)) = spooled(&mut spool) {
            if from == database.position {
                database.apply(writes)?;
            }
        }
        if database.position != recorded {
            database.sync()?;
        }
        Ok(database)
    }

    fn apply(&mut self, writes: Vec<Write>) -> Result<(), Error> {
        let mut batch = sled::Batch::default();
        for (key, value) in writes {
            match value {
                Some(value) => batch.insert(key, value),
                None => batch.remove(key),
            }
        }
        self.sled.apply_batch(batch)?;
        self.position = Position::in_sled(&self.sled)?;
        Ok(())
    }

    /// sled syncs neither its own file nor those that it spills large nodes to.
    fn sync(&self) -> Result<(), Error> {
        self.sled.flush()?;
        let spills = self.layout.sled().join("blobs");
        for spill in files::entries(&spills) {
            // sled may have just removed it.
            if let Some(file) = files::open_existing(&spill.path())? {
                file.sync_all().at(&spills)?;
            }
        }
        files::sync(&spills)?;
        files::sync(&self.layout.sled().join("db"))?;
        self.position.write_head(self.layout)
    }

    pub fn get(&self, key: &[u8]) -> Result<Option<Vec<u8>>, Error> {
        Ok(self.sled.get(key)?.map(|value| value.to_vec()))
    }

    pub fn from(&self, start: &[u8]) -> Sorted<'_> {
        Box::new(self.sled.range(start..).map(|entry| {
            let (key, value) = entry?;
            Ok((key.to_vec(), Some(value.to_vec())))
        }))
    }

    /// A seal leaves the format as it is, so that an older build can still read the folder, and tell why it is sealed.
    pub fn reseal(&mut self, why: Option<Vec<u8>>) -> Result<(), Error> {
        let next = Position { writes: self.position.writes + 1, ..self.position };
        self.apply(vec![(keys::SEAL.to_vec(), why), (POSITION.to_vec(), Some(next.encode()))])?;
        self.sync()
    }

    /// Checks that no stream has gone missing or fallen behind.
    pub fn check(&self) -> Result<(), Error> {
        let mut hash = [0; 32];
        for entry in [false, true].into_iter().flat_map(|closed| self.sled.scan_prefix(keys::tips(closed))) {
            let (key, tip) = entry?;
            let tip = keys::decode_tip(&tip, false)?;
            let part = blake3::hash(&[&tip.len.to_be_bytes(), &tip.hash[..], &key[1..]].concat());
            hash.iter_mut().zip(part.as_bytes()).for_each(|(byte, part)| *byte ^= part);
        }
        if hash != self.position.hash {
            return Err(Error::Damaged("its runs do not match the checksum in its head".into()));
        }
        Ok(())
    }

    /// Every key as it is, and where a log would go on from them.
    pub fn contents(&self) -> Result<(Mark, Sorted<'_>), Error> {
        self.check()?;
        let writes = self.from(&[]).filter(|write| !write.as_ref().is_ok_and(|(key, _)| key == POSITION));
        Ok((Mark::first(self.position.writes), Box::new(writes)))
    }
}

/// The next whole record of the spool, with the position that it leads on from.
fn spooled(spool: &mut &[u8]) -> Option<(Position, Vec<Write>)> {
    let checksum: [u8; 32] = take_array(spool)?;
    let mut body = take_part(spool)?.filter(|body| blake3::hash(body) == checksum)?;
    Some((Position::take(&mut body)?, bytes::writes(body).map(bytes::owned).collect()))
}
