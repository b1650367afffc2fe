//! Durable append-only streams. The store does not know what a commit means.
//!
//! [`Folder`] keeps them in sled, behind a log, with no server, for any number of processes at once.
//! `Postgres`, behind the feature `postgres`, keeps them for processes on several machines.
//! [`Memory`] keeps them nowhere, for tests of hosts.

mod error;
mod folder;
mod memory;
mod pending;
#[cfg(feature = "postgres")]
mod postgres;

pub use error::Error;
pub use folder::{ExclusiveHold, Folder, Recovered};
pub use memory::Memory;
pub use pending::Pending;
#[cfg(feature = "postgres")]
pub use postgres::Postgres;

use std::path::Path;
use std::sync::{Mutex, MutexGuard, PoisonError};
use std::thread::JoinHandle;

/// The version of what a ledger holds. One of an earlier version is marked with this before its first new
/// commit, so that an older build refuses it, and is left as it is while it is only read.
const FORMAT: u32 = 2;

/// The end of a stream.
#[derive(Debug, Clone, Default, PartialEq, Eq)]
pub struct Tip {
    /// How many commits it has. A stream that exists and has none is gone for good: it takes no append.
    pub len: u64,
    /// The end of their hash chain.
    pub hash: [u8; 32],
    /// Whether it is left out of listings of live streams.
    pub closed: bool,
    /// A short summary, so that a listing need not read any commit.
    pub label: Vec<u8>,
}

impl Tip {
    /// Whether an append with this tip may go on a stream that has that one.
    fn follows(&self, before: Option<&Self>) -> bool {
        before.map_or(self.len == 1, |before| before.len > 0 && before.len + 1 == self.len)
    }
}

/// Bytes kept beside a stream, under a key.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Blob {
    /// Its name within the stream.
    pub key: Vec<u8>,
    /// Its content.
    pub bytes: Vec<u8>,
}

/// How far a write must have come before it is acknowledged.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Durability {
    /// On the disk.
    Synced,
    /// With the operating system, and on the disk within 10 ms. It survives any crash but a power cut.
    Written,
}

/// One commit for the end of a stream.
#[derive(Debug, Clone)]
pub struct Append {
    /// The stream.
    pub stream: String,
    /// The commit's bytes.
    pub commit: Vec<u8>,
    /// The stream's end with this commit. The append is refused unless the stream is one shorter.
    pub tip: Tip,
    /// What the commit names. They are at least as durable as it is.
    pub blobs: Vec<Blob>,
    /// When to acknowledge.
    pub durability: Durability,
}

/// The later part of a stream.
#[derive(Debug, Clone, Default, PartialEq, Eq)]
pub struct Tail {
    /// The commits after the position asked for.
    pub commits: Vec<Vec<u8>>,
    /// The stream's end.
    pub tip: Tip,
}

impl Tail {
    /// Commits that are missing from the middle are damage, and never a shorter history.
    fn checked(
        stream: &str,
        after: u64,
        commits: Vec<Vec<u8>>,
        tip: Option<Tip>,
    ) -> Result<Option<Self>, Error> {
        let found = commits.len() as u64;
        let expected = tip.as_ref().map_or(0, |tip| tip.len.saturating_sub(after));
        if found != expected {
            return Err(Error::Damaged(format!(
                "{stream} should have {expected} commits after {after}, and has {found}"
            )));
        }
        Ok(tip.map(|tip| Self { commits, tip }))
    }
}

/// A notice that a stream may have grown, or that this handle may no longer act.
#[derive(Debug, Clone, PartialEq, Eq)]
pub enum Change {
    /// This stream has at least this many commits.
    Stream(String, u64),
    /// Notices were missed, so any stream may have grown.
    Any,
    /// This handle's lease could not be renewed in time.
    Lapsed,
}

/// What hears of changes. It returns `false` to hear no more.
pub type Listener = Box<dyn FnMut(&Change) -> bool + Send>;

/// Streams of commits. No call blocks its thread, and calls take effect in the order made.
pub trait Store: Send + Sync {
    /// Appends a commit. `false` means that another writer came first, and nothing was written.
    fn append(&self, append: Append) -> Pending<bool>;

    /// The commits after the first `after`, or `None` if there is no such stream.
    fn read(&self, stream: &str, after: u64) -> Pending<Option<Tail>>;

    /// The live streams, and the closed ones too if asked.
    fn list(&self, closed_too: bool) -> Pending<Vec<(String, Tip)>>;

    /// The first live streams, or else the first closed ones, whose names come after this one, in the order of their names' bytes.
    fn list_after(&self, name: &str, closed: bool, most: usize) -> Pending<Vec<(String, Tip)>>;

    /// Keeps a blob that no commit names.
    fn attach(&self, stream: &str, blob: Blob) -> Pending<()>;

    /// The blobs with these keys.
    fn blobs(&self, stream: &str, keys: Vec<Vec<u8>>) -> Pending<Vec<Option<Vec<u8>>>> {
        self.blobs_up_to(stream, keys, usize::MAX)
    }

    /// As [`blobs`](Self::blobs), leaving out those that are larger.
    fn blobs_up_to(&self, stream: &str, keys: Vec<Vec<u8>>, largest: usize) -> Pending<Vec<Option<Vec<u8>>>>;

    /// The keys of all the stream's blobs.
    fn blob_keys(&self, stream: &str) -> Pending<Vec<Vec<u8>>>;

    /// Replaces a whole stream that has `expected` commits, and removes its blobs and its snapshot. A stream that
    /// gets its first commits in this way keeps the blobs that were attached for them.
    /// `false` means that it has another number, and nothing was written.
    fn replace(&self, stream: &str, expected: u64, with: Tail) -> Pending<bool>;

    /// Why the store takes no append, if it is sealed. A seal stops nothing else.
    fn sealed(&self) -> Pending<Option<String>>;

    /// Changes the seal, if it is as `expected`. All earlier writes are then on the disk.
    fn seal(&self, expected: Option<String>, why: Option<String>) -> Pending<bool>;

    /// Checks that no stream has gone missing or fallen behind. Damage is an error.
    fn check(&self) -> Pending<()>;

    /// Gives back the disk that replaced streams took, unless the store sees to that by itself.
    fn compact(&self) -> Pending<()> {
        Pending::ready(())
    }

    /// The stream's last snapshot. It is a cache, so the caller must check it.
    fn snapshot(&self, stream: &str) -> Pending<Option<Vec<u8>>>;

    /// Replaces the stream's snapshot, or removes it if there are no bytes.
    fn save_snapshot(&self, stream: &str, bytes: Vec<u8>) -> Pending<()>;

    /// Tells the listener of every later change. It may be spared this handle's own, unless it wants them too.
    fn subscribe(&self, listener: Listener, own_too: bool);

    /// A name for this handle that others can test with [`is_alive`](Self::is_alive).
    fn lease(&self) -> Pending<String>;

    /// Whether this handle may still act on a lease that it was given. One that is held by a lock never lapses.
    fn holds(&self, _lease: &str) -> bool {
        true
    }

    /// Whether the handle with this lease still exists.
    fn is_alive(&self, lease: &str) -> Pending<bool>;

    /// The time in milliseconds since the Unix epoch, if the store has a clock of its own.
    fn now(&self) -> Option<u64> {
        None
    }

    /// How to name the store, with no password.
    fn address(&self) -> String {
        self.folder().map(|folder| folder.display().to_string()).unwrap_or_default()
    }

    /// The passwords that it was opened with, for masking.
    fn passwords(&self) -> Vec<&str> {
        Vec::new()
    }

    /// The folder that the store is in, if it is in one.
    fn folder(&self) -> Option<&Path> {
        None
    }

    /// A private folder for files that stay on this machine. It may not exist yet.
    fn home(&self) -> Option<&Path> {
        self.folder()
    }
}

fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}

/// Waits for a store's thread, unless the store is being dropped on that very thread.
fn join(thread: Option<JoinHandle<()>>) {
    if let Some(thread) = thread
        && thread.thread().id() != std::thread::current().id()
    {
        _ = thread.join();
    }
}
