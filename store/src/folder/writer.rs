//! The thread that groups writes into one batch and one sync, and gives the database up in time.

use super::{database::Database, database_lock::DatabaseLock, layout::Layout};
use crate::{Append, Blob, Durability, Error, pending::Reply};
use crossbeam_channel::{Receiver, RecvTimeoutError};
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::time::{Duration, Instant};

/// A write that is not yet synced waits this long for one that must be.
const SYNC_WITHIN: Duration = Duration::from_millis(5);
/// A busy holder keeps the database this long even if others wait, since opening it is dear.
const SHORTEST_TURN: Duration = Duration::from_millis(40);
/// A holder that nobody waits for keeps it this long after its last request.
const LONGEST_IDLE: Duration = Duration::from_millis(200);
const LOOK_UP_EVERY: Duration = Duration::from_millis(3);
const LARGEST_GROUP: usize = 1024;

type Query = Box<dyn FnOnce(Result<&Database<'_>, Error>) + Send>;
type Edit = Box<dyn FnOnce(&mut Database<'_>) -> Result<bool, Error> + Send>;
type Acknowledge = Box<dyn FnOnce(Result<(), Error>)>;

pub enum FolderRequest {
    Append(Append, Reply<bool>),
    Attach(String, Blob, Reply<()>),
    Edit(Edit, Reply<bool>),
    Query(Query),
    WithoutDatabase(Box<dyn FnOnce(&Layout) + Send>),
    Close,
}

pub fn run(layout: &Layout, requests: &Receiver<FolderRequest>) {
    let mut writer = Writer { layout, requests, closing: false };
    while !writer.closing {
        match requests.recv() {
            Ok(FolderRequest::WithoutDatabase(work)) => work(layout),
            Ok(FolderRequest::Close) | Err(_) => return,
            // sled panics on some damage. The requests in hand then fail, and later ones try afresh.
            Ok(first) => _ = catch_unwind(AssertUnwindSafe(|| writer.take_turn(first))),
        }
    }
}

struct Writer<'a> {
    layout: &'a Layout,
    requests: &'a Receiver<FolderRequest>,
    closing: bool,
}

impl Writer<'_> {
    fn take_turn(&mut self, first: FolderRequest) {
        let mut database = match Database::open(self.layout) {
            Ok(database) => database,
            Err(error) => {
                for request in self.group(first) {
                    self.refuse(request, &error);
                }
                return;
            }
        };
        // After a failed write or sync, sled's memory and the disk may differ. Only a new open can tell.
        if let Err(error) = self.serve(&mut database, first) {
            tracing::warn!(%error, "gave up the database");
        }
    }

    fn group(&self, first: FolderRequest) -> Vec<FolderRequest> {
        std::iter::once(first).chain(self.requests.try_iter().take(LARGEST_GROUP)).collect()
    }

    fn refuse(&mut self, request: FolderRequest, error: &Error) {
        match request {
            FolderRequest::Append(_, reply) | FolderRequest::Edit(_, reply) => {
                _ = reply.send(Err(error.clone()))
            }
            FolderRequest::Attach(.., reply) => _ = reply.send(Err(error.clone())),
            FolderRequest::Query(answer) => answer(Err(error.clone())),
            FolderRequest::WithoutDatabase(work) => work(self.layout),
            FolderRequest::Close => self.closing = true,
        }
    }

    fn serve(&mut self, database: &mut Database<'_>, first: FolderRequest) -> Result<(), Error> {
        let began = Instant::now();
        let mut next = Some(first);
        let mut worked = began;
        let mut looked = began;
        let mut clean = began;
        while !self.closing {
            let idle = next.is_none();
            if !database.is_dirty() {
                clean = Instant::now();
            }
            if let Some(first) = next {
                self.round(database, self.group(first))?;
                worked = Instant::now();
            }
            if database.is_dirty() && clean.elapsed() >= SYNC_WITHIN {
                database.sync()?;
            }
            // On a loaded machine, a turn shorter than its opening would spend the ledger's time on opening.
            let had_its_turn =
                began.elapsed() >= database.opening.max(if idle { Duration::ZERO } else { SHORTEST_TURN });
            if had_its_turn && looked.elapsed() >= LOOK_UP_EVERY {
                looked = Instant::now();
                if worked.elapsed() >= LONGEST_IDLE || DatabaseLock::is_wanted(self.layout) {
                    break;
                }
            }
            next = match self.requests.recv_timeout(if self.closing { Duration::ZERO } else { LOOK_UP_EVERY })
            {
                Err(RecvTimeoutError::Disconnected) => Some(FolderRequest::Close),
                request => request.ok(),
            };
        }
        if database.is_dirty() { database.sync() } else { Ok(()) }
    }

    /// Writes first, so that no read sees a write that is not yet acknowledged.
    fn round(&mut self, database: &mut Database<'_>, requests: Vec<FolderRequest>) -> Result<(), Error> {
        let mut writes = Vec::<Acknowledge>::new();
        let mut queries = Vec::new();
        let mut must_sync = false;
        for request in requests {
            match request {
                FolderRequest::Append(append, reply) => {
                    let synced = append.durability == Durability::Synced;
                    let staged = database.append(append);
                    must_sync |= synced && staged == Ok(true);
                    writes.push(Box::new(|written| _ = reply.send(written.and(staged))));
                }
                FolderRequest::Attach(stream, blob, reply) => {
                    let staged = database.attach(&stream, blob);
                    writes.push(Box::new(|written| _ = reply.send(written.and(staged))));
                }
                FolderRequest::Edit(edit, reply) => {
                    let staged = edit(database);
                    must_sync = true;
                    writes.push(Box::new(|written| _ = reply.send(written.and(staged))));
                }
                FolderRequest::Query(answer) => queries.push(answer),
                FolderRequest::WithoutDatabase(work) => work(self.layout),
                FolderRequest::Close => self.closing = true,
            }
        }
        let mut result = if must_sync { database.sync() } else { database.spool() };
        for acknowledge in writes {
            acknowledge(result.clone());
        }
        if !queries.is_empty() {
            result = result.and_then(|()| database.apply());
        }
        for answer in queries {
            answer(result.clone().map(|()| &*database));
        }
        result
    }
}
