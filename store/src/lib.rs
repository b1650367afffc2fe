//! Durable append-only streams. The store does not know what a commit means.
//!
//! [`Folder`] keeps them in sled, with no server, for any number of processes at once.
//! [`Memory`] keeps them nowhere, for tests of hosts.

mod error;
mod folder;
mod memory;
mod pending;

pub use error::Error;
pub use folder::{Folder, Remains};
pub use memory::Memory;
pub use pending::Pending;

use std::path::Path;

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

/// Word that a stream may have grown.
#[derive(Debug, Clone, PartialEq, Eq)]
pub enum Change {
    /// This stream has at least this many commits.
    Stream(String, u64),
    /// Notices were missed, so any stream may have grown.
    Any,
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

    /// Keeps a blob that no commit names.
    fn attach(&self, stream: &str, blob: Blob) -> Pending<()>;

    /// The blobs with these keys.
    fn blobs(&self, stream: &str, keys: Vec<Vec<u8>>) -> Pending<Vec<Option<Vec<u8>>>>;

    /// The keys of all the stream's blobs.
    fn blob_keys(&self, stream: &str) -> Pending<Vec<Vec<u8>>>;

    /// Replaces a whole stream that has `expected` commits, and removes its blobs and its snapshot.
    /// `false` means that it has another number, and nothing was written.
    fn replace(&self, stream: &str, expected: u64, with: Tail) -> Pending<bool>;

    /// Why the store takes no append, if it is sealed. A seal stops nothing else.
    fn sealed(&self) -> Pending<Option<String>>;

    /// Changes the seal, if it is as `expected`. All earlier writes are then on the disk.
    fn seal(&self, expected: Option<String>, why: Option<String>) -> Pending<bool>;

    /// Checks that no stream has gone missing or fallen behind. Damage is an error.
    fn check(&self) -> Pending<()>;

    /// The stream's last snapshot. It is a cache, so the caller must check it.
    fn snapshot(&self, stream: &str) -> Pending<Option<Vec<u8>>>;

    /// Replaces the stream's snapshot.
    fn save_snapshot(&self, stream: &str, bytes: Vec<u8>) -> Pending<()>;

    /// Tells the listener of every later change, by any process.
    fn subscribe(&self, listener: Listener);

    /// A name for this handle that others can test with [`is_alive`](Self::is_alive).
    fn lease(&self) -> Pending<String>;

    /// Whether the handle with this lease still exists.
    fn is_alive(&self, lease: &str) -> Pending<bool>;

    /// The store's private folder on this machine, if it has one.
    fn folder(&self) -> Option<&Path>;
}
