//! The ledger for async hosts.

use super::drive;
use super::function::{AsyncRunHandle, Function};
use super::run::{AsyncRun, Value};
use super::worker::Worker;
use futures_util::Stream;
use recoup_common::Artifact;
use recoup_engines::cleanup::ThisMachine;
use recoup_engines::{Dispatched, Engines, Job};
use recoup_host::{Driver, Halt, Host, Options, Outcome, Pool};
use recoup_ledger::pools::{self, PoolReport};
use recoup_ledger::successor::Successor;
use recoup_ledger::upkeep::{self, Findings, Salvaged};
use recoup_ledger::{
    Changes, Checkpoint, Error, Gate, Gates, LedgerHandle, Receipt, Reply, RunReport, Stop, Summary, runs,
};
use recoup_projector::{GateId, RunId, Span, Time};
use recoup_replay::History;
use recoup_workflow::Rerun;
use serde::Serialize;
use std::ffi::OsStr;
use std::path::Path;
use std::sync::Arc;

/// A ledger for async hosts. It needs no particular runtime, and never blocks one's threads.
///
/// Clones share one handle. Any number of processes may open the same ledger.
#[derive(Clone)]
pub struct AsyncLedger(pub(crate) Host);

impl AsRef<Host> for AsyncLedger {
    fn as_ref(&self) -> &Host {
        &self.0
    }
}

impl AsyncLedger {
    /// Opens the ledger in a folder or at a `postgres://` URL, and makes it if it is not there.
    ///
    /// A `.recoup` at the root of a git repository is kept in git's own folder, and is a link to there.
    pub async fn open(place: impl AsRef<OsStr>) -> Result<Self, Error> {
        LedgerHandle::open(place).await.map(Self::on)
    }

    pub(crate) fn on(handle: LedgerHandle) -> Self {
        Self(Host::new(handle, Arc::new(ThisMachine)))
    }

    pub(crate) fn handle(&self) -> &LedgerHandle {
        self.0.ledger()
    }

    /// As [`Ledger::drive`](crate::Ledger::drive). Dropping the future leaves the run, and its running attempts
    /// are lost.
    pub async fn drive<T: Value, F>(
        &self,
        id: &str,
        options: impl Into<Options>,
        body: impl FnMut(AsyncRun) -> F,
    ) -> Result<Outcome<T>, Error>
    where
        F: Future<Output = Result<T, Halt>>,
    {
        drive::drive(&self.0, id, options.into(), body).await
    }

    /// As [`Ledger::dispatch`](crate::Ledger::dispatch).
    pub async fn dispatch(&self, id: &str, engines: &Engines, job: Job) -> Result<Dispatched, Error> {
        self.dispatch_with(id, engines, job, Options::default()).await
    }

    /// As [`dispatch`](Self::dispatch), with options such as an observer.
    pub async fn dispatch_with(
        &self,
        id: &str,
        engines: &Engines,
        job: Job,
        options: Options,
    ) -> Result<Dispatched, Error> {
        recoup_engines::dispatch(&self.0, id, engines, job, options).await
    }

    /// Starts a run if it is new, and becomes its driver, for a host that speaks [the protocol](crate::host).
    pub async fn take(&self, run: &str, options: Options) -> Result<Driver, Error> {
        self.0.take(run, options).await
    }

    /// Records a run's deadline, and does the notifications and climbs that are due, without driving it.
    /// A notification that `options` has no notifier for is left to a host that has one, and one that
    /// keeps failing is left to a later call.
    pub async fn tend(&self, run: &str, options: Options) -> Result<(), Error> {
        self.0.tend(run, options).await
    }

    /// Answers a gate. What the rules refuse comes back as [`Error::Refused`], and so does an answer from
    /// inside a running step of the gate's own run.
    pub async fn respond(&self, gate: &GateId, reply: Reply) -> Result<Receipt, Error> {
        self.0.respond(gate, reply).await
    }

    /// Sends a run a message, and returns once that is on disk. `false` means that the run has had one with this
    /// `key` on this topic, so that nothing changed.
    pub async fn send(
        &self,
        run: &str,
        topic: &str,
        value: &impl Serialize,
        key: Option<&str>,
    ) -> Result<bool, Error> {
        let value = Artifact::of(value)
            .map_err(|error| Error::Invalid(format!("the message cannot be stored as JSON: {error}")))?;
        runs::send(self.handle(), run, topic, &value, key).await
    }

    /// Where each pool stands.
    pub async fn pools(&self) -> Result<Vec<PoolReport>, Error> {
        self.0.pools().await
    }

    /// Sets the limits that `pool` names, as `recoup pool set` does. Gives the runs that the pool had kept out.
    pub async fn set_pool(&self, pool: &Pool, by: &str) -> Result<Vec<RunId>, Error> {
        pools::set(self.handle(), pool.checked()?.as_str(), pool.as_change(), by).await
    }

    /// Reopens a closed pool early. Gives the runs that it had kept out.
    pub async fn open_pool(&self, pool: &str, by: &str) -> Result<Vec<RunId>, Error> {
        pools::open(self.handle(), pool, by).await
    }

    /// Starts a run for a [`Worker`] in any process, and returns once that is on disk. The same id with the same
    /// argument joins the run that exists, and with another it is refused.
    pub async fn start<A: Value, T>(
        &self,
        function: &Function<A, T>,
        id: &str,
        argument: &A,
    ) -> Result<AsyncRunHandle<T>, Error> {
        function.start(&self.0, id, argument).await
    }

    /// A worker on this ledger, which has no function yet.
    pub fn worker(&self) -> Worker {
        Worker::new(self.0.clone())
    }

    /// Ends a run, also one that another process drives. Nothing is compensated.
    pub async fn cancel(&self, run: &str, by: &str) -> Result<Checkpoint, Error> {
        runs::cancel(self.handle(), run, by).await
    }

    /// Starts the successor of a run that has ended. Drive it under its own id, or leave it to a worker.
    pub async fn rerun(&self, run: &str, how: Rerun) -> Result<Successor, Error> {
        recoup_workflow::rerun(self.as_ref(), run, how).await
    }

    /// Every run, oldest first.
    pub async fn list(&self) -> Result<Vec<Summary>, Error> {
        runs::list(self.handle()).await
    }

    /// The runs that have not ended, oldest first: what a host picks up after a restart.
    pub async fn unfinished(&self) -> Result<Vec<Summary>, Error> {
        runs::unfinished(self.handle()).await
    }

    /// Every open gate.
    pub async fn inbox(&self) -> Result<Vec<Gate>, Error> {
        runs::inbox(self.handle()).await
    }

    /// Every gate that is open now, then each one as it opens or climbs, in any process.
    pub fn gates(&self) -> Gates {
        Gates::of(self.handle())
    }

    /// Follows the ledger from now on.
    pub fn changes(&self) -> Changes {
        Changes::of(self.handle())
    }

    /// A run as of now. If its deadline has passed, it is shown as timed out.
    pub async fn checkpoint(&self, run: &str) -> Result<Checkpoint, Error> {
        Checkpoint::load(self.handle(), run).await
    }

    /// A run's checkpoint as of now, with its artifacts.
    pub async fn status(&self, run: &str) -> Result<RunReport, Error> {
        self.checkpoint(run).await?.report(true).await
    }

    /// A run's commits. Those of an overdue run end with the one that will record its deadline.
    pub async fn history(&self, run: &str) -> Result<History, Error> {
        runs::history(self.handle(), run).await
    }

    /// Every run's commits, oldest run first.
    pub fn histories(&self) -> impl Stream<Item = Result<History, Error>> + Unpin {
        runs::histories(self.handle())
    }

    /// Asks every run that this handle drives, now or later, to leave. They can be resumed.
    pub fn stop(&self, how: Stop) {
        self.handle().stop(how);
    }

    /// The sternest stop that was asked for.
    pub fn stopping(&self) -> Option<Stop> {
        self.handle().stopping()
    }

    /// Returns once a stop at least this stern is asked for.
    pub async fn stopped(&self, at_least: Stop) {
        self.handle().stopped(at_least).await;
    }

    /// The time, counted from the ledger's clock as it was when this handle was opened. It never jumps.
    pub fn now(&self) -> Time {
        self.handle().now()
    }

    /// How `--ledger` names this ledger, with no password.
    pub fn address(&self) -> String {
        self.handle().address()
    }

    /// The private folder in which it keeps files on this machine, its locks among them.
    pub fn home(&self) -> Option<&Path> {
        self.handle().home()
    }

    /// Checks everything that the ledger holds, as `recoup fsck` does. It changes nothing.
    pub async fn fsck(&self) -> Result<Findings, Error> {
        upkeep::fsck(self.handle()).await
    }

    /// The runs that ended at least this long ago, and owe no notification.
    pub async fn prunable(&self, older_than: Span) -> Result<Vec<RunId>, Error> {
        upkeep::prunable(self.handle(), older_than).await
    }

    /// Removes the [`prunable`](Self::prunable) runs, and gives their ids, which stay taken.
    pub async fn prune(&self, older_than: Span) -> Result<Vec<RunId>, Error> {
        upkeep::prune(self.handle(), older_than, &ThisMachine).await
    }

    /// Copies every run into an empty ledger and seals that, as `recoup backup` does. Gives the number of runs.
    pub async fn backup(&self, to: &Self) -> Result<usize, Error> {
        upkeep::backup(self.handle(), to.handle()).await
    }

    /// Moves every run to an empty ledger and seals this one, as `recoup copy` does. Gives the number of runs.
    pub async fn copy(&self, to: &Self) -> Result<usize, Error> {
        upkeep::copy(self.handle(), to.handle(), &ThisMachine).await
    }

    /// Copies what is intact in the ledger at `from` into an empty one, as `recoup salvage` does.
    pub async fn salvage(from: impl AsRef<OsStr>, to: &Self) -> Result<Salvaged, Error> {
        upkeep::salvage(from, to.handle(), &ThisMachine).await
    }
}
