//! The store in a folder.
//!
//! A write goes to the `log`. sled takes a whole file of that later, in the `archive`, and the `index` is a copy of
//! sled that readers share. A `view` joins the log and the index. One thread per handle, the `writer`, serves all
//! requests from it, and `upkeep` moves the log into sled on another.

mod archive;
mod block;
mod bytes;
mod database;
pub(crate) mod files;
mod guarded;
mod head;
mod index;
mod keys;
mod layout;
mod lease;
mod log;
mod notices;
mod recent;
mod recovery;
mod streams;
mod turn;
mod unused;
mod upkeep;
mod version_1;
mod view;
mod writer;

pub use recovery::Recovered;
pub use unused::ExclusiveHold;

use crate::{Append, Blob, Error, Listener, Pending, Store, Tail, Tip, error::At, pending::Reply};
use crossbeam_channel::Sender;
use database::Database;
use layout::Layout;
use std::fs::File;
use std::path::Path;
use std::sync::Arc;
use std::thread::JoinHandle;
use writer::FolderRequest;

/// Streams in sled, in a folder that any number of processes may use at once.
pub struct Folder {
    layout: Arc<Layout>,
    lease: Arc<lease::HeldLease>,
    requests: Sender<FolderRequest>,
    writer: Option<JoinHandle<()>>,
    /// Its shared lock shows that the folder is in use.
    _folder: File,
}

impl Folder {
    /// Opens the store in `path`, and makes it if the folder is new or empty.
    pub fn open(path: &Path) -> Result<Self, Error> {
        let layout = Layout::open(path)?;
        let folder = File::open(path).at(path)?;
        folder.lock_shared().at(path)?;
        let layout = Arc::new(layout.resolved()?);
        let (requests, queue) = crossbeam_channel::unbounded();
        let write = {
            let layout = layout.clone();
            move || writer::run(&layout, &queue)
        };
        let writer = std::thread::Builder::new().name("recoup-store".into()).spawn(write).at(path)?;
        Ok(Self { layout, lease: Arc::default(), requests, writer: Some(writer), _folder: folder })
    }

    fn submit<T>(&self, request: impl FnOnce(Reply<T>) -> FolderRequest) -> Pending<T> {
        let (reply, pending) = Pending::new();
        _ = self.requests.send(request(reply));
        pending
    }

    fn query<T: Send + 'static>(
        &self,
        ask: impl FnOnce(&mut Database<'_>) -> Result<T, Error> + Send + 'static,
    ) -> Pending<T> {
        self.submit(|reply| FolderRequest::Query(Box::new(|database| _ = reply.send(database.and_then(ask)))))
    }

    /// Starts work that replies from another thread.
    fn upkeep(&self, start: fn(&mut Database<'_>, Reply<()>)) -> Pending<()> {
        self.submit(|reply| {
            FolderRequest::Query(Box::new(move |database| match database {
                Ok(database) => start(database, reply),
                Err(error) => _ = reply.send(Err(error)),
            }))
        })
    }

    /// A write that is synced before it is acknowledged.
    fn edit(
        &self,
        edit: impl FnOnce(&mut Database<'_>) -> Result<bool, Error> + Send + 'static,
    ) -> Pending<bool> {
        self.submit(|reply| FolderRequest::Edit(Box::new(edit), reply))
    }

    /// Runs work that needs only the folder, and so does not wait for the database.
    fn without_database<T: Send + 'static>(
        &self,
        work: impl FnOnce(&Layout) -> Result<T, Error> + Send + 'static,
    ) -> Pending<T> {
        self.submit(|reply| FolderRequest::WithoutDatabase(Box::new(|layout| _ = reply.send(work(layout)))))
    }
}

impl Drop for Folder {
    /// Waits for the last sync, so that a process may exit as soon as its handle is gone.
    fn drop(&mut self) {
        _ = self.requests.send(FolderRequest::Close);
        crate::join(self.writer.take());
    }
}

impl Store for Folder {
    fn append(&self, append: Append) -> Pending<bool> {
        let append = Arc::new(append);
        self.submit(|reply| FolderRequest::Append(append.clone(), reply)).keeping(append)
    }

    fn read(&self, stream: &str, after: u64) -> Pending<Option<Tail>> {
        let stream = stream.to_owned();
        self.query(move |database| database.read(&stream, after))
    }

    fn list(&self, closed_too: bool) -> Pending<Vec<(String, Tip)>> {
        self.query(move |database| database.list(closed_too))
    }

    fn list_after(&self, name: &str, closed: bool, most: usize) -> Pending<Vec<(String, Tip)>> {
        let name = name.to_owned();
        self.query(move |database| database.list_after(&name, closed, most))
    }

    fn attach(&self, stream: &str, blob: Blob) -> Pending<()> {
        self.submit(|reply| FolderRequest::Attach(stream.to_owned(), blob, reply))
    }

    fn blobs_up_to(&self, stream: &str, keys: Vec<Vec<u8>>, largest: usize) -> Pending<Vec<Option<Vec<u8>>>> {
        let stream = stream.to_owned();
        self.query(move |database| keys.iter().map(|key| database.blob(&stream, key, largest)).collect())
    }

    fn blob_keys(&self, stream: &str) -> Pending<Vec<Vec<u8>>> {
        let stream = stream.to_owned();
        self.query(move |database| database.blob_keys(&stream))
    }

    fn replace(&self, stream: &str, expected: u64, with: Tail) -> Pending<bool> {
        let stream = stream.to_owned();
        self.edit(move |database| database.replace(stream, expected, with))
    }

    fn sealed(&self) -> Pending<Option<String>> {
        self.query(|database| database.seal())
    }

    fn seal(&self, expected: Option<String>, why: Option<String>) -> Pending<bool> {
        self.edit(move |database| {
            let is_expected = database.seal()? == expected;
            if is_expected {
                database.reseal(why)?;
            }
            Ok(is_expected)
        })
    }

    fn check(&self) -> Pending<()> {
        self.upkeep(|database, reply| database.check(reply))
    }

    fn compact(&self) -> Pending<()> {
        self.upkeep(|database, reply| database.compact(reply))
    }

    fn snapshot(&self, stream: &str) -> Pending<Option<Vec<u8>>> {
        let path = self.layout.snapshot(stream);
        self.without_database(move |_| Ok(std::fs::read(path).ok()))
    }

    fn save_snapshot(&self, stream: &str, bytes: Vec<u8>) -> Pending<()> {
        let path = self.layout.snapshot(stream);
        self.without_database(move |_| {
            if bytes.is_empty() { files::remove(&path) } else { files::replace(&path, &bytes) }
        })
    }

    fn subscribe(&self, listener: Listener, own_too: bool) {
        notices::follow(&self.layout, listener, own_too);
    }

    fn lease(&self) -> Pending<String> {
        let lease = self.lease.clone();
        self.without_database(move |layout| lease.take(layout))
    }

    fn is_alive(&self, lease: &str) -> Pending<bool> {
        let path = self.layout.leases().join(lease);
        self.without_database(move |_| files::is_locked(&path))
    }

    fn folder(&self) -> Option<&Path> {
        Some(self.layout.root())
    }
}
