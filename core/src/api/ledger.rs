//! The ledger for blocking hosts: the same calls, waited for.

use super::async_ledger::AsyncLedger;
use super::function::{Function, RunHandle};
use super::run::{Run, Value};
use super::worker::Worker;
use futures_lite::future::block_on;
use recoup_engines::{Dispatched, Engines, Job};
use recoup_host::{Halt, Options, Outcome, Pool};
use recoup_ledger::pools::PoolReport;
use recoup_ledger::successor::Successor;
use recoup_ledger::{Error, Gate, LedgerHandle, Receipt, Reply, RunReport, Stop, Summary};
use recoup_projector::{GateId, RunId};
use recoup_replay::History;
use recoup_workflow::Rerun;
use serde::Serialize;
use std::ffi::OsStr;

/// A ledger for blocking hosts. [`drive`](Self::drive) runs steps on it.
///
/// Clones share one handle. Any number of processes may open the same ledger.
#[derive(Clone)]
pub struct Ledger(pub(crate) AsyncLedger);

impl Ledger {
    /// Opens the ledger in a folder or at a `postgres://` URL, and makes it if it is not there.
    pub fn open(place: impl AsRef<OsStr>) -> Result<Self, Error> {
        Ok(Self(AsyncLedger::on(LedgerHandle::open_here(place.as_ref().as_ref())?)))
    }

    /// The same handle, for async code.
    pub fn as_async(&self) -> &AsyncLedger {
        &self.0
    }

    /// Starts the run `id`, or resumes it, and drives it until it ends or only a person or a message can move it.
    ///
    /// `body` is called from the top each time that the run can go on. Steps that have completed
    /// return their stored values, so keep all work with effects inside steps.
    pub fn drive<T: Value>(
        &self,
        id: &str,
        options: impl Into<Options>,
        mut body: impl FnMut(&Run) -> Result<T, Halt>,
    ) -> Result<Outcome<T>, Error> {
        block_on(self.0.drive(id, options, |run| std::future::ready(body(&Run(run.0)))))
    }

    /// Sends a job to an engine, and on to the next fit one for as long as the rules allow.
    ///
    /// The same `id` again goes on after a crash, and after an ending gives that ending again.
    pub fn dispatch(&self, id: &str, engines: &Engines, job: Job) -> Result<Dispatched, Error> {
        block_on(self.0.dispatch(id, engines, job))
    }

    /// Every run, oldest first.
    pub fn list(&self) -> Result<Vec<Summary>, Error> {
        block_on(self.0.list())
    }

    /// The runs that have not ended, oldest first: what a host picks up after a restart.
    pub fn unfinished(&self) -> Result<Vec<Summary>, Error> {
        block_on(self.0.unfinished())
    }

    /// Every open gate.
    pub fn inbox(&self) -> Result<Vec<Gate>, Error> {
        block_on(self.0.inbox())
    }

    /// Every gate that is open now, then each one as it opens or climbs, in any process. It never ends.
    pub fn gates(&self) -> impl Iterator<Item = Result<Gate, Error>> + use<> {
        futures_lite::stream::block_on(self.0.gates())
    }

    /// Answers a gate. What the rules refuse comes back as [`Error::Refused`].
    pub fn respond(&self, gate: &GateId, reply: Reply) -> Result<Receipt, Error> {
        block_on(self.0.respond(gate, reply))
    }

    /// As [`AsyncLedger::start`].
    pub fn start<A: Value, T>(
        &self,
        function: &Function<A, T>,
        id: &str,
        argument: &A,
    ) -> Result<RunHandle<T>, Error> {
        block_on(self.0.start(function, id, argument)).map(RunHandle)
    }

    /// As [`AsyncLedger::send`].
    pub fn send(
        &self,
        run: &str,
        topic: &str,
        value: &impl Serialize,
        key: Option<&str>,
    ) -> Result<bool, Error> {
        block_on(self.0.send(run, topic, value, key))
    }

    /// As [`AsyncLedger::pools`].
    pub fn pools(&self) -> Result<Vec<PoolReport>, Error> {
        block_on(self.0.pools())
    }

    /// As [`AsyncLedger::set_pool`].
    pub fn set_pool(&self, pool: &Pool, by: &str) -> Result<Vec<RunId>, Error> {
        block_on(self.0.set_pool(pool, by))
    }

    /// As [`AsyncLedger::open_pool`].
    pub fn open_pool(&self, pool: &str, by: &str) -> Result<Vec<RunId>, Error> {
        block_on(self.0.open_pool(pool, by))
    }

    /// A worker on this ledger, which has no function yet.
    pub fn worker(&self) -> Worker {
        self.0.worker()
    }

    /// Ends a run, also one that another process drives. Nothing is compensated.
    pub fn cancel(&self, run: &str, by: &str) -> Result<(), Error> {
        block_on(self.0.cancel(run, by)).map(drop)
    }

    /// Starts the successor of a run that has ended. Drive it under its own id, or leave it to a worker.
    pub fn rerun(&self, run: &str, how: Rerun) -> Result<Successor, Error> {
        block_on(self.0.rerun(run, how))
    }

    /// A run's checkpoint as of now, with its artifacts.
    pub fn status(&self, run: &str) -> Result<RunReport, Error> {
        block_on(self.0.status(run))
    }

    /// A run's commits.
    pub fn history(&self, run: &str) -> Result<History, Error> {
        block_on(self.0.history(run))
    }

    /// Asks every run that this handle drives, now or later, to leave. They can be resumed.
    pub fn stop(&self, how: Stop) {
        self.0.stop(how);
    }
}
