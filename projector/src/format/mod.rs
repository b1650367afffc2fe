//! The stored format: a commit's canonical bytes and hash, and snapshots.
//!
//! This is the only module that knows bincode, which is unmaintained. bincode cannot skip or
//! add a field, so any change to a stored type, but for a new last variant, needs a new version
//! and a reader for the old.

mod snapshot;
mod upgrade;
pub mod v1;

pub use snapshot::{SNAPSHOT_LAYOUT, Snapshot};
pub(crate) use snapshot::{pack, unpack};

use crate::{Command, Digest, Event, RULES, Time, derives::*};
use serde::de::DeserializeOwned;
use std::borrow::Cow;
use std::sync::Arc;

/// The version of the stored types.
pub const VERSION: u16 = 2;

/// Without a limit, a damaged length would abort the process.
const LARGEST_RECORD: usize = 256 << 20;
/// Most records fit in this, so their buffers need not grow.
const USUAL_RECORD: usize = 256;

/// Whether this release reads records of that format, and can decide again by those rules.
pub fn is_known(format: u16, rules: u16) -> bool {
    matches!((format, rules), (1, 1) | (VERSION, RULES))
}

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
    /// The bytes of a commit of format 1. Its hash is over these, and no new encoding would match it.
    #[serde(skip)]
    written: Option<Arc<[u8]>>,
}

/// Bytes that this release cannot read.
#[derive(Debug, Clone, PartialEq, Eq, thiserror::Error)]
pub enum Unreadable {
    /// They are not a record.
    #[error("unreadable record: {0}")]
    Malformed(String),
    /// They name this version, which a later release must have written.
    #[error("a record of version {0}, which this recoup does not know")]
    Newer(u16),
}

impl Commit {
    /// A decision of the present rules.
    pub fn new(at: Time, command: Command, events: Vec<Event>) -> Self {
        Self { rules: RULES, at, command, events, written: None }
    }

    /// Reads a stored commit of any format. Its first byte says which.
    pub fn read(bytes: &[u8]) -> Result<Self, Unreadable> {
        match *bytes {
            [1, ..] => Ok(Self::upgraded(decode(bytes)?, bytes.into())),
            [format, rules, ref rest @ ..] if is_known(format.into(), rules.into()) => {
                let (at, command, events) = decode(rest)?;
                Ok(Self::new(at, command, events))
            }
            [format, rules, ..] if u16::from(format) >= VERSION && u16::from(rules) >= RULES => {
                Err(Unreadable::Newer(format.max(rules).into()))
            }
            _ => Err(Unreadable::Malformed("it names no format".into())),
        }
    }

    fn upgraded(old: v1::Commit, written: Arc<[u8]>) -> Self {
        let events = old.events.into_iter().map(Event::from).collect();
        Self { rules: old.rules, at: old.at, command: old.command.into(), events, written: Some(written) }
    }

    /// The bytes that are stored and hashed.
    pub fn bytes(&self) -> Cow<'_, [u8]> {
        match &self.written {
            Some(bytes) => Cow::Borrowed(bytes),
            None => Cow::Owned(encode(&(VERSION, self.rules, self.at, &self.command, &self.events))),
        }
    }

    /// The commit as it was written, if that was in format 1.
    pub fn in_format_1(&self) -> Option<v1::Commit> {
        self.written.as_ref().map(|bytes| decode(bytes).expect("these bytes have been read before"))
    }
}

impl From<v1::Commit> for Commit {
    fn from(old: v1::Commit) -> Self {
        let written = encode(&old).into();
        Self::upgraded(old, written)
    }
}

fn config() -> impl bincode::config::Config {
    bincode::config::standard().with_limit::<LARGEST_RECORD>()
}

/// A record's canonical bytes.
pub fn encode(record: &impl Serialize) -> Vec<u8> {
    let mut bytes = Vec::with_capacity(USUAL_RECORD);
    bincode::serde::encode_into_std_write(record, &mut bytes, config())
        .expect("stored types know their lengths");
    bytes
}

/// Reads what [`encode`] wrote.
pub fn decode<T: DeserializeOwned>(bytes: &[u8]) -> Result<T, Unreadable> {
    match bincode::serde::borrow_decode_from_slice(bytes, config()) {
        Ok((record, length)) if length == bytes.len() => Ok(record),
        Ok(_) => Err(Unreadable::Malformed("bytes follow its end".into())),
        Err(error) => Err(Unreadable::Malformed(error.to_string())),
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
