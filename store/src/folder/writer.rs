//! The thread that groups writes into one batch and one sync, and gives the database up in time.

use super::{database::Database, layout::Layout, turn::Turn};
use crate::{Append, Blob, Durability, Error, pending::Reply};
use crossbeam_channel::{Receiver, RecvTimeoutError};
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::time::{Duration, Instant};

/// A write that is not yet synced waits this long for one that must be.
const SYNC_WITHIN: Duration = Duration::from_millis(5);
/// A busy holder keeps the database this long even if others wait, since opening it is dear.
const SHORTEST_TURN: Duration = Duration::from_millis(40);
/// A holder that nobody waits for keeps it this long after its last job.
const LONGEST_IDLE: Duration = Duration::from_millis(200);
const LOOK_UP_EVERY: Duration = Duration::from_millis(3);
const LARGEST_GROUP: usize = 1024;

type Query = Box<dyn FnOnce(Result<&Database<'_>, Error>) + Send>;
type Edit = Box<dyn FnOnce(&mut Database<'_>) -> Result<bool, Error> + Send>;
type Acknowledge = Box<dyn FnOnce(Result<(), Error>)>;

pub enum Job {
    Append(Append, Reply<bool>),
    Attach(String, Blob, Reply<()>),
    Edit(Edit, Reply<bool>),
    Query(Query),
    Chore(Box<dyn FnOnce(&Layout) + Send>),
    Close,
}

pub fn run(layout: &Layout, jobs: &Receiver<Job>) {
    let mut writer = Writer { layout, jobs, closing: false };
    while !writer.closing {
        match jobs.recv() {
            Ok(Job::Chore(work)) => work(layout),
            Ok(Job::Close) | Err(_) => return,
            // sled panics on some damage. The jobs in hand then fail, and later ones try afresh.
            Ok(first) => _ = catch_unwind(AssertUnwindSafe(|| writer.take_turn(first))),
        }
    }
}

struct Writer<'a> {
    layout: &'a Layout,
    jobs: &'a Receiver<Job>,
    closing: bool,
}

impl Writer<'_> {
    fn take_turn(&mut self, first: Job) {
        let mut database = match Database::open(self.layout) {
            Ok(database) => database,
            Err(error) => {
                for job in self.group(first) {
                    self.refuse(job, &error);
                }
                return;
            }
        };
        // After a failed write or sync, sled's memory and the disk may differ. Only a new open can tell.
        if let Err(error) = self.serve(&mut database, first) {
            tracing::warn!(%error, "gave up the database");
        }
    }

    fn group(&self, first: Job) -> Vec<Job> {
        std::iter::once(first).chain(self.jobs.try_iter().take(LARGEST_GROUP)).collect()
    }

    fn refuse(&mut self, job: Job, error: &Error) {
        match job {
            Job::Append(_, reply) | Job::Edit(_, reply) => _ = reply.send(Err(error.clone())),
            Job::Attach(.., reply) => _ = reply.send(Err(error.clone())),
            Job::Query(answer) => answer(Err(error.clone())),
            Job::Chore(work) => work(self.layout),
            Job::Close => self.closing = true,
        }
    }

    fn serve(&mut self, database: &mut Database<'_>, first: Job) -> Result<(), Error> {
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
                if worked.elapsed() >= LONGEST_IDLE || Turn::is_wanted(self.layout) {
                    break;
                }
            }
            next = match self.jobs.recv_timeout(if self.closing { Duration::ZERO } else { LOOK_UP_EVERY }) {
                Err(RecvTimeoutError::Disconnected) => Some(Job::Close),
                job => job.ok(),
            };
        }
        if database.is_dirty() { database.sync() } else { Ok(()) }
    }

    /// Writes first, so that no read sees a write that is not yet acknowledged.
    fn round(&mut self, database: &mut Database<'_>, jobs: Vec<Job>) -> Result<(), Error> {
        let mut writes = Vec::<Acknowledge>::new();
        let mut queries = Vec::new();
        let mut must_sync = false;
        for job in jobs {
            match job {
                Job::Append(append, reply) => {
                    let synced = append.durability == Durability::Synced;
                    let staged = database.append(append);
                    must_sync |= synced && staged == Ok(true);
                    writes.push(Box::new(|written| _ = reply.send(written.and(staged))));
                }
                Job::Attach(stream, blob, reply) => {
                    let staged = database.attach(&stream, blob);
                    writes.push(Box::new(|written| _ = reply.send(written.and(staged))));
                }
                Job::Edit(edit, reply) => {
                    let staged = edit(database);
                    must_sync = true;
                    writes.push(Box::new(|written| _ = reply.send(written.and(staged))));
                }
                Job::Query(answer) => queries.push(answer),
                Job::Chore(work) => work(self.layout),
                Job::Close => self.closing = true,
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
