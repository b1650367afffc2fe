//! Format version 1: a commit's canonical bytes and hash, and snapshots.
//!
//! This is the only module that knows bincode, which is unmaintained. bincode cannot skip or
//! add a field, so any change to a stored type needs a new version and a reader for the old.

use crate::{Command, Digest, Event, State, Time, derives::*};
use rkyv::{rancor::Error, util::AlignedVec};
use serde::de::DeserializeOwned;

/// The version of the stored types.
pub const VERSION: u16 = 1;

/// Without a limit, a damaged length would abort the process.
const LARGEST_RECORD: usize = 256 << 20;

/// Changes with the layout of [`State`], so that an older snapshot is rebuilt and not misread.
pub const SNAPSHOT_LAYOUT: &[u8] = b"recoup snapshot 4";

/// One command, and all that the rules decided on it.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct Commit {
    /// The version of the rules that decided.
    pub rules: u16,
    /// The `now` that they were given.
    pub at: Time,
    /// What was asked.
    pub command: Command,
    /// What followed.
    pub events: Vec<Event>,
}

/// Bytes that are not a record of this format.
#[derive(Debug, Clone, PartialEq, Eq, thiserror::Error)]
#[error("unreadable record: {0}")]
pub struct Unreadable(String);

fn config() -> impl bincode::config::Config {
    bincode::config::standard().with_limit::<LARGEST_RECORD>()
}

/// A record's canonical bytes.
pub fn encode(record: &impl Serialize) -> Vec<u8> {
    bincode::serde::encode_to_vec(record, config()).expect("stored types know their lengths")
}

/// Reads what [`encode`] wrote.
pub fn decode<T: DeserializeOwned>(bytes: &[u8]) -> Result<T, Unreadable> {
    match bincode::serde::borrow_decode_from_slice(bytes, config()) {
        Ok((record, length)) if length == bytes.len() => Ok(record),
        Ok(_) => Err(Unreadable("bytes follow its end".into())),
        Err(error) => Err(Unreadable(error.to_string())),
    }
}

/// The end of a history: how many commits it has, and a hash of them all.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Serialize, Deserialize, Archive, Freeze, Thaw)]
pub struct Head {
    /// The number of the last commit, from 1.
    pub seq: u64,
    /// The hash of the head before it and of that commit's bytes.
    pub hash: Digest,
}

impl Head {
    /// The head after one more commit.
    pub fn after(self, commit: &[u8]) -> Self {
        let hash = blake3::Hasher::new().update(&self.hash.0).update(commit).finalize();
        Self { seq: self.seq + 1, hash: Digest(hash.into()) }
    }
}

/// A state and the head that it was folded up to. It is a cache, and can always be rebuilt.
#[derive(Debug, Clone, PartialEq, Eq, Archive, Freeze, Thaw)]
pub struct Snapshot {
    /// The last commit folded in.
    pub head: Head,
    /// The fold.
    pub state: State,
}

impl Snapshot {
    /// The snapshot's bytes, behind a checksum: rkyv's own validation passes most flipped bits.
    pub fn freeze(&self) -> Vec<u8> {
        let archive = rkyv::to_bytes::<Error>(self).expect("writing to memory does not fail");
        // An archive is mostly padding, and would take more room than the commits that it sums up.
        let body = lz4_flex::compress_prepend_size(&archive);
        [&Digest::of([SNAPSHOT_LAYOUT, &body]).0, body.as_slice()].concat()
    }

    /// Reads what [`freeze`](Self::freeze) wrote, or nothing if the bytes have changed.
    pub fn thaw(bytes: &[u8]) -> Option<Self> {
        let (checksum, body) = bytes.split_first_chunk()?;
        if Digest::of([SNAPSHOT_LAYOUT, body]).0 != *checksum {
            return None;
        }
        let (length, packed) = lz4_flex::block::uncompressed_size(body).ok()?;
        // LZ4 never packs more than 255 bytes into one.
        let mut aligned = AlignedVec::<16>::new();
        aligned.resize(length.min(packed.len().saturating_mul(255)), 0);
        lz4_flex::decompress_into(packed, &mut aligned).ok()?;
        rkyv::from_bytes::<Self, Error>(&aligned).ok()
    }
}
