//! The worker of a Rust host.

use super::drive::drive;
use super::function::{Function, Untyped};
use futures_lite::future::{block_on, or, pending};
use futures_util::FutureExt;
use recoup_host::{Chore, Failure, Host, Outcome, Owner, Pace, Shift, call};
use recoup_ledger::{Checkpoint, Error, Summary};
use recoup_projector::RunId;
use std::collections::HashMap;
use std::panic::AssertUnwindSafe;
use std::sync::Arc;
use std::thread::JoinHandle;

/// Drives the runs of some [`Function`]s whenever they are started, answered, sent a message, due, or left by a dead
/// driver. Any number of workers may share a ledger. What goes wrong is traced as a warning.
#[must_use = "a worker does nothing until it serves or is spawned"]
pub struct Worker {
    host: Host,
    functions: HashMap<String, Arc<Untyped>>,
    pace: Pace,
    shift: Shift,
}

impl Worker {
    pub(super) fn new(host: Host) -> Self {
        Self { host, functions: HashMap::new(), pace: Pace::default(), shift: Shift::default() }
    }

    /// Has it drive the runs of this function.
    ///
    /// # Panics
    ///
    /// If it has another function of the same name, whose runs this one would be given.
    pub fn with<A, T>(mut self, function: &Function<A, T>) -> Self {
        let name = &function.0.name;
        let other = self.functions.insert(name.clone(), function.0.clone());
        assert!(other.is_none_or(|other| Arc::ptr_eq(&other, &function.0)), "two functions are named {name}");
        self
    }

    /// It drives at most this many runs at once. The default is 256, and a run that waits does not count.
    pub fn runs(self, runs: usize) -> Self {
        Self { pace: Pace { runs, ..self.pace }, ..self }
    }

    /// Works until `stop` returns, and then stops gracefully: running attempts finish, and no new one starts.
    pub async fn serve(self, stop: impl Future<Output = ()>) {
        let stop = async {
            stop.await;
            self.shift.end();
            pending().await
        };
        // It outlasts every error of the ledger's, so none comes back.
        _ = or(stop, self.host.work(&self, &self.shift, self.pace)).await;
    }

    /// Works on a thread of its own, outside any async runtime.
    pub fn spawn(self) -> Serving {
        let shift = self.shift.clone();
        Serving { shift, thread: Some(std::thread::spawn(|| block_on(self.serve(pending())))) }
    }
}

/// A worker on its own thread. Dropping this stops it gracefully, and waits for that.
#[must_use = "the worker stops when this is dropped"]
pub struct Serving {
    shift: Shift,
    thread: Option<JoinHandle<()>>,
}

impl Drop for Serving {
    fn drop(&mut self) {
        self.shift.end();
        _ = self.thread.take().map(JoinHandle::join);
    }
}

impl Owner for Worker {
    fn may_drive(&self, run: &Summary) -> bool {
        !run.from_file
    }

    async fn perform(&self, chore: Chore, run: Checkpoint) -> Result<bool, Error> {
        let id = run.state().run.as_str();
        let Some(function) = self.functions.get(&call::function_in(&run).await?) else { return Ok(false) };
        let options = function.options.clone().on_shift(&self.shift);
        if chore == Chore::Tend {
            return self.host.tend(id, options).await.map(|()| true);
        }
        let arguments = call::arguments_of(&call::recorded(&run).await?)?;
        let driving = drive(&self.host, id, options, |run| (function.body)(run, &arguments));
        let why = match AssertUnwindSafe(driving).catch_unwind().await {
            Err(panic) => Failure::from_panic(&*panic).facts().to_string(),
            Ok(Ok(Outcome::NeedsCompensator(name))) => {
                format!("{id} was rejected, and its function has no compensator {name}")
            }
            Ok(Ok(_)) => return Ok(true),
            Ok(Err(error @ (Error::Store(_) | Error::Refused(_)))) => return Err(error),
            Ok(Err(error)) => error.to_string(),
        };
        Err(Error::Host(run.mask(&why).await?.into()))
    }

    fn complain(&self, run: &RunId, error: &Error) {
        tracing::warn!(%run, %error, "the worker cannot go on with a run");
    }

    fn lose_sight(&self, error: Error) -> Result<(), Error> {
        tracing::warn!(%error, "the worker cannot follow the ledger, and will try again");
        Ok(())
    }
}
