//! The thread that serves a handle's requests, and groups its writes into one record and one sync.

use super::database::{Database, LOOK_UP_EVERY};
use super::{layout::Layout, upkeep::Background};
use crate::{Append, Blob, Durability, Error, pending::Reply};
use crossbeam_channel::{Receiver, RecvTimeoutError};
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::Arc;
use std::time::{Duration, Instant};

/// This long after its last request, a handle closes its files and forgets what it has read.
const LONGEST_IDLE: Duration = Duration::from_millis(200);
/// This many requests in a row that came alone are taken for one caller's.
const ONE_CALLER_AFTER: u64 = 8;
const STAYS_AWAKE: Duration = Duration::from_micros(200);
const LARGEST_GROUP: usize = 1024;

type Query = Box<dyn FnOnce(Result<&mut Database<'_>, Error>) + Send>;
type Edit = Box<dyn FnOnce(&mut Database<'_>) -> Result<bool, Error> + Send>;
type Acknowledge = Box<dyn FnOnce(Result<(), Error>)>;

pub enum FolderRequest {
    Append(Arc<Append>, Reply<bool>),
    Attach(String, Blob, Reply<()>),
    Edit(Edit, Reply<bool>),
    Query(Query),
    WithoutDatabase(Box<dyn FnOnce(&Layout) + Send>),
    Close,
}

pub fn run(layout: &Arc<Layout>, requests: &Receiver<FolderRequest>) {
    let background = Background::new(layout.clone());
    let mut writer = Writer { layout, background: &background, requests, closing: false };
    while !writer.closing {
        match requests.recv() {
            Ok(FolderRequest::WithoutDatabase(work)) => work(layout),
            Ok(FolderRequest::Close) | Err(_) => return,
            // sled panics on some damage. The requests in hand then fail, and later ones try afresh.
            Ok(first) => _ = catch_unwind(AssertUnwindSafe(|| writer.open_and_serve(first))),
        }
    }
}

struct Writer<'a> {
    layout: &'a Layout,
    background: &'a Background,
    requests: &'a Receiver<FolderRequest>,
    closing: bool,
}

impl Writer<'_> {
    fn open_and_serve(&mut self, first: FolderRequest) {
        let mut database = match Database::open(self.layout, self.background) {
            Ok(database) => database,
            Err(error) => return self.refuse(self.group(first), &error),
        };
        // After a failed write or sync, memory and the disk may differ. Only a new open can tell.
        if let Err(error) = self.serve(&mut database, first).and_then(|()| database.rest()) {
            tracing::warn!(%error, "gave up the database");
        }
    }

    fn group(&self, first: FolderRequest) -> Vec<FolderRequest> {
        std::iter::once(first).chain(self.requests.try_iter().take(LARGEST_GROUP)).collect()
    }

    fn refuse(&mut self, requests: Vec<FolderRequest>, error: &Error) {
        for request in requests {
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
    }

    fn serve(&mut self, database: &mut Database<'_>, first: FolderRequest) -> Result<(), Error> {
        let mut next = Some(first);
        let mut worked = Instant::now();
        let mut lone_rounds = 0_u64;
        loop {
            let is_idle = next.is_none();
            let mut is_alone = false;
            if let Some(first) = next {
                let group = self.group(first);
                is_alone = group.len() == 1;
                self.round(database, group)?;
                worked = Instant::now();
            }
            if self.closing || worked.elapsed() >= LONGEST_IDLE || !database.tend(is_idle)? {
                return Ok(());
            }
            let patience = if database.has_turn() { LOOK_UP_EVERY } else { LONGEST_IDLE };
            lone_rounds = if is_alone { lone_rounds + 1 } else { 0 };
            if lone_rounds >= ONE_CALLER_AFTER {
                self.stay_awake();
            }
            next = match self.requests.recv_timeout(patience) {
                Err(RecvTimeoutError::Disconnected) => Some(FolderRequest::Close),
                request => request.ok(),
            };
        }
    }

    /// A lone caller waits for each answer, and a thread that sleeps takes longer to wake than its step takes. Many
    /// callers have more use for the processor.
    fn stay_awake(&self) {
        let since = Instant::now();
        while self.requests.is_empty() && since.elapsed() < STAYS_AWAKE {
            std::thread::yield_now();
        }
    }

    /// Writes first, so that no read sees a write that is not yet acknowledged.
    fn round(&mut self, database: &mut Database<'_>, requests: Vec<FolderRequest>) -> Result<(), Error> {
        use FolderRequest::{Append, Attach, Edit, Query};
        let ready = if requests.iter().any(|request| matches!(request, Append(..) | Attach(..) | Edit(..))) {
            database.take_turn()
        } else if requests.iter().any(|request| matches!(request, Query(_))) {
            database.catch_up()
        } else {
            Ok(())
        };
        if let Err(error) = &ready {
            self.refuse(requests, error);
            return ready;
        }
        let mut writes = Vec::<Acknowledge>::new();
        let mut queries = Vec::new();
        let mut must_sync = false;
        for request in requests {
            match request {
                Append(append, reply) => {
                    let synced = append.durability == Durability::Synced;
                    let staged = database.append(&append);
                    must_sync |= synced && staged == Ok(true);
                    writes.push(Box::new(|written| _ = reply.send(written.and(staged))));
                }
                Attach(stream, blob, reply) => {
                    let staged = database.attach(&stream, &blob);
                    writes.push(Box::new(|written| _ = reply.send(written.and(staged))));
                }
                Edit(edit, reply) => {
                    let staged = edit(database);
                    must_sync = true;
                    writes.push(Box::new(|written| _ = reply.send(written.and(staged))));
                }
                Query(answer) => queries.push(answer),
                FolderRequest::WithoutDatabase(work) => work(self.layout),
                FolderRequest::Close => self.closing = true,
            }
        }
        let result = if must_sync { database.sync() } else { database.write() };
        for acknowledge in writes {
            acknowledge(result.clone());
        }
        let result = if must_sync { result.and_then(|()| database.publish()) } else { result };
        for answer in queries {
            answer(result.clone().map(|()| &mut *database));
        }
        result
    }
}
