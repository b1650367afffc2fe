//! The store in PostgreSQL, for processes on several machines.
//!
//! A handle has one thread and at most two connections, however many streams it serves: one for
//! its calls, and one that keeps its lease and hears of changes.

mod address;
mod call;
mod connection;
mod dial;
mod heartbeat;
mod lease;
mod schema;
mod session;
mod sql;
mod worker;

use call::SqlResult;

use crate::{Append, Blob, Error, Listener, Pending, Store, Tail, Tip, pending::Reply};
use address::Address;
use connection::Connection;
use futures_util::future::LocalBoxFuture;
use session::Session;
use std::cell::Cell;
use std::path::{Path, PathBuf};
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::sync::{Arc, Mutex, OnceLock};
use std::thread::JoinHandle;
use std::time::Instant;
use tokio::sync::{Notify, mpsc};
use worker::PostgresRequest;

/// Streams in PostgreSQL. It makes its own tables on first use.
pub struct Postgres {
    shared: Arc<Shared>,
    requests: mpsc::UnboundedSender<PostgresRequest>,
    thread: Option<JoinHandle<()>>,
}

/// What the handle, its worker and its heartbeat all see.
struct Shared {
    address: Address,
    /// What the first connection found.
    ledger: OnceLock<schema::FoundLedger>,
    /// Which of the address's servers last suited.
    last_server: Mutex<Option<usize>>,
    /// Whether a read-only server will no longer do: it drives, watches, or has met one that takes writes.
    must_write: AtomicBool,
    has_met_writer: AtomicBool,
    home: OnceLock<PathBuf>,
    /// The database's time in milliseconds, and when it was so.
    clock: Mutex<(u64, Instant)>,
    lease: lease::LeaseHolder,
    /// Tells this handle's notices from others'.
    name: String,
    /// Each with whether it wants this handle's own changes.
    listeners: Mutex<Vec<(Listener, bool)>>,
    /// Wakes the heartbeat when it is first needed, by a lease or a listener.
    wanted: Notify,
}

impl Postgres {
    /// Whether a ledger's place is a PostgreSQL URL.
    pub fn is_named_by(place: &str) -> bool {
        place.starts_with("postgres://") || place.starts_with("postgresql://")
    }

    /// Connects, and makes the tables if they are not there.
    pub fn open(url: &str) -> Result<Self, Error> {
        let shared = Arc::new(Shared {
            address: Address::parse(url)?,
            ledger: OnceLock::new(),
            last_server: Mutex::default(),
            must_write: AtomicBool::new(false),
            has_met_writer: AtomicBool::new(false),
            home: OnceLock::new(),
            clock: Mutex::new((0, Instant::now())),
            lease: lease::LeaseHolder::default(),
            name: format!("{:x}", fastrand::u64(..)),
            listeners: Mutex::default(),
            wanted: Notify::new(),
        });
        let unavailable = |error: &dyn std::fmt::Display| Error::Unavailable(error.to_string());
        let (requests, queue) = mpsc::unbounded_channel();
        let (opened, is_open) = crossbeam_channel::bounded(1);
        let theirs = shared.clone();
        let work = move || match tokio::runtime::Builder::new_current_thread().enable_all().build() {
            Ok(runtime) => runtime.block_on(worker::run(&theirs, queue, |result| _ = opened.send(result))),
            Err(error) => _ = opened.send(Err(Error::Unavailable(error.to_string()))),
        };
        let thread = std::thread::Builder::new()
            .name("recoup-store".into())
            .spawn(work)
            .map_err(|error| unavailable(&error))?;
        is_open.recv().map_err(|error| unavailable(&error))??;
        Ok(Self { shared, requests, thread: Some(thread) })
    }

    fn submit<T>(&self, request: impl FnOnce(Reply<T>) -> PostgresRequest) -> Pending<T> {
        let (reply, pending) = Pending::new();
        _ = self.requests.send(request(reply));
        pending
    }

    /// A call that is safe to make again if its connection breaks.
    fn ask<T: Send + 'static, A: Send + 'static>(
        &self,
        arguments: A,
        call: for<'a> fn(&'a Session, &'a A) -> LocalBoxFuture<'a, SqlResult<T>>,
    ) -> Pending<T> {
        self.submit(|reply| {
            PostgresRequest::Call(Box::new(move |connection: &Connection<'_>| {
                Box::pin(async move {
                    _ = reply.send(
                        connection.call_with_retries(async |session| call(session, &arguments).await).await,
                    )
                })
            }))
        })
    }
}

impl Drop for Postgres {
    /// Waits until its last changes are announced and its lease is given up.
    fn drop(&mut self) {
        _ = self.requests.send(PostgresRequest::Close);
        crate::join(self.thread.take());
    }
}

impl Store for Postgres {
    fn append(&self, append: Append) -> Pending<bool> {
        self.submit(|reply| PostgresRequest::Append(append, reply))
    }

    fn read(&self, stream: &str, after: u64) -> Pending<Option<Tail>> {
        self.ask((stream.to_owned(), after), |session, (stream, after)| {
            Box::pin(session.read(stream, *after))
        })
    }

    fn list(&self, closed_too: bool) -> Pending<Vec<(String, Tip)>> {
        self.ask(closed_too, |session, closed_too| Box::pin(session.list(*closed_too)))
    }

    fn list_after(&self, name: &str, closed: bool, most: usize) -> Pending<Vec<(String, Tip)>> {
        self.ask((name.to_owned(), closed, most), |session, (name, closed, most)| {
            Box::pin(session.list_after(name, *closed, *most))
        })
    }

    fn attach(&self, stream: &str, blob: Blob) -> Pending<()> {
        self.ask((stream.to_owned(), blob), |session, (stream, blob)| Box::pin(session.attach(stream, blob)))
    }

    fn blobs_up_to(&self, stream: &str, keys: Vec<Vec<u8>>, largest: usize) -> Pending<Vec<Option<Vec<u8>>>> {
        self.ask((stream.to_owned(), keys, largest), |session, (stream, keys, largest)| {
            Box::pin(session.blobs(stream, keys, *largest))
        })
    }

    fn blob_keys(&self, stream: &str) -> Pending<Vec<Vec<u8>>> {
        self.ask(stream.to_owned(), |session, stream| Box::pin(session.blob_keys(stream)))
    }

    fn replace(&self, stream: &str, expected: u64, with: Tail) -> Pending<bool> {
        self.ask((stream.to_owned(), expected, with), |session, (stream, expected, with)| {
            Box::pin(session.replace(stream, *expected, with))
        })
    }

    fn sealed(&self) -> Pending<Option<String>> {
        self.ask((), |session, ()| Box::pin(session.sealed()))
    }

    fn seal(&self, expected: Option<String>, why: Option<String>) -> Pending<bool> {
        self.ask((expected, why, Cell::new(false)), |session, (expected, why, again)| {
            Box::pin(session.seal(expected, why, again.replace(true)))
        })
    }

    fn check(&self) -> Pending<()> {
        self.ask((), |session, ()| Box::pin(session.check()))
    }

    fn snapshot(&self, stream: &str) -> Pending<Option<Vec<u8>>> {
        self.ask(stream.to_owned(), |session, stream| Box::pin(session.snapshot(stream)))
    }

    fn save_snapshot(&self, stream: &str, bytes: Vec<u8>) -> Pending<()> {
        self.ask((stream.to_owned(), bytes), |session, (stream, bytes)| {
            Box::pin(session.save_snapshot(stream, bytes))
        })
    }

    fn subscribe(&self, listener: Listener, own_too: bool) {
        self.shared.must_write.store(true, Relaxed);
        crate::lock(&self.shared.listeners).push((listener, own_too));
        self.shared.wanted.notify_one();
    }

    fn lease(&self) -> Pending<String> {
        self.submit(PostgresRequest::Lease)
    }

    fn holds(&self, lease: &str) -> bool {
        self.shared.lease.holds(lease)
    }

    fn is_alive(&self, lease: &str) -> Pending<bool> {
        self.ask((self.shared.clone(), lease.to_owned()), |session, (shared, lease)| {
            Box::pin(lease::is_alive(shared, session, lease))
        })
    }

    fn now(&self) -> Option<u64> {
        let (then, at) = *crate::lock(&self.shared.clock);
        Some(then + at.elapsed().as_millis() as u64)
    }

    fn address(&self) -> String {
        self.shared.address.shown.clone()
    }

    fn passwords(&self) -> Vec<&str> {
        self.shared.address.servers.iter().filter_map(|server| server.password.as_deref().ok()).collect()
    }

    fn home(&self) -> Option<&Path> {
        self.shared.home.get().map(PathBuf::as_path)
    }
}
