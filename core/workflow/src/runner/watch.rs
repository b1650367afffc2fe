//! The worker for runs of workflow files. It also records the deadlines and climbs of every other run.

use super::Runner;
use recoup_engines::cleanup::sweep_if_ended;
use recoup_host::{Chore, Owner, Pace, Shift};
use recoup_ledger::{Checkpoint, Error, Summary};
use recoup_projector::{RunId, Span};

const DRIVES_AT_ONCE: usize = 8;
/// A run that is being driven changes thousands of times a second, and each look reads what has been written.
const LOOK_EVERY: Span = Span(100);
/// A run that waits for longer than this gives its place to another.
const PATIENCE: Span = Span::seconds(1);
/// Nothing may come after a single round, so that stays through any default backoff.
const PATIENCE_ONCE: Span = Span::minutes(5);

struct Watcher<F> {
    runner: Runner,
    on_error: F,
}

impl Runner {
    /// Passes gates up the ladder on time, enforces deadlines, and resumes the runs of workflow files that are
    /// answered, sent a message, due, or whose driver died. Any number of processes may watch one ledger.
    ///
    /// It returns when the ledger is [stopped](recoup_ledger::LedgerHandle::stop), or with `once`, when nothing
    /// more is due. `on_error` is told of each run that cannot be kept, and the rest go on.
    pub async fn watch(&self, once: bool, on_error: impl Fn(&RunId, &Error)) -> Result<(), Error> {
        let shift = Shift::new(if once { PATIENCE_ONCE } else { PATIENCE });
        // The limit on slots is meant for all its runs together, so it neither raises a run's own nor is recorded.
        let options = self.options.clone().without_recording_slots().on_shift(&shift);
        let watcher = Watcher { runner: Self { options, ..self.clone() }, on_error };
        self.host.work(&watcher, &shift, Pace { runs: DRIVES_AT_ONCE, look_every: LOOK_EVERY, once }).await
    }
}

impl<F: Fn(&RunId, &Error)> Owner for Watcher<F> {
    fn may_drive(&self, run: &Summary) -> bool {
        run.from_file
    }

    async fn perform(&self, chore: Chore, run: Checkpoint) -> Result<bool, Error> {
        let runner = &self.runner;
        let id = run.state().run.as_str();
        match (chore, run.state().setup.workflow) {
            (Chore::Drive, _) => _ = runner.resume(id).await?,
            (Chore::Tend, Some(_)) => runner.tend(id).await?,
            (Chore::Tend, None) => runner.host.tend(id, runner.options.clone()).await?,
        }
        sweep_if_ended(&Checkpoint::load(runner.ledger(), id).await?).await.map(|()| true)
    }

    fn complain(&self, run: &RunId, error: &Error) {
        (self.on_error)(run, error);
    }

    fn lose_sight(&self, error: Error) -> Result<(), Error> {
        Err(error)
    }
}
