//! Being a run's driver, from taking it to leaving it.

use crate::failure::{Failure, Halt, left_behind, unless_ended};
use crate::local::split_compensator;
use crate::protocol::{Happened, Outcome, RunAction, out_of_turn};
use crate::scope::Scope;
use crate::session::Session;
use crate::timers::{BACKGROUND, Timers};
use crate::undo::Undo;
use crate::waiters::Condition;
use async_executor::Task;
use futures_lite::future::or;
use recoup_common::{Artifact, lock};
use recoup_ledger::{Checkpoint, Error, Journal, Log, Observer, Stop, check_size};
use recoup_projector::{
    Command, Departure, Ending, Refusal, State, Status, StepPath, Time, UndoState, Undoing,
};
use std::sync::Arc;

/// Says what to do for one run, until it has left. Dropping it leaves the run, and loses what is running.
pub struct Driver {
    session: Arc<Session>,
    timers: Arc<Timers>,
    /// `None` once this driver has left, or if the run had already ended.
    claim: Option<Claim>,
    stage: Stage,
    /// The state's count of unblockings when the last pass began.
    passed_at: Option<u64>,
    /// The run's time just then.
    pass_began: Time,
    /// The run's value, if this driver completed it.
    value: Option<Artifact>,
}

enum Stage {
    /// The state says what comes next.
    Between,
    Passing,
    /// The host is asked for the compensator of this work.
    Finding(Box<UndoState>),
    /// It has that compensator.
    Found(Box<UndoState>),
    /// It has not, so the driver leaves.
    Lacking,
    Compensating(Box<Undo>),
}

/// This process's hold on a run, with the task that serves the run's timers.
pub struct Claim {
    journal: Arc<Journal>,
    timers: Option<Task<()>>,
}

impl Claim {
    /// `None` if something else in this process holds the run.
    pub fn on(journal: &Arc<Journal>, observer: Option<Observer>) -> Option<Self> {
        if !journal.claim() {
            return None;
        }
        *lock(&journal.observer) = observer;
        Some(Self { journal: journal.clone(), timers: None })
    }
}

impl Drop for Claim {
    fn drop(&mut self) {
        *lock(&self.journal.observer) = None;
        self.journal.release();
    }
}

impl Driver {
    pub(crate) fn new(session: Session, mut claim: Option<Claim>) -> Self {
        let timers = session.timers.clone();
        if let Some(claim) = &mut claim {
            claim.timers = Some(BACKGROUND.spawn(timers.clone().serve()));
        }
        Self {
            session: Arc::new(session),
            timers,
            claim,
            stage: Stage::Between,
            passed_at: None,
            pass_began: Time(0),
            value: None,
        }
    }

    /// The run as of now.
    pub fn checkpoint(&self) -> Checkpoint {
        self.session.checkpoint()
    }

    /// The span that the run should be driven in.
    pub fn span(&self) -> tracing::Span {
        tracing::info_span!("run", id = %self.session.journal.run)
    }

    /// Adopts the workflow and tiers that this driver's options name, in place of the record.
    pub async fn reload(&self) -> Result<(), Error> {
        let journal = &self.session.journal;
        let options = self.timers.options();
        let sealed = journal.values.seal(options.workflow.as_ref().unwrap_or(&Artifact::Null));
        let Some(workflow) = sealed.digest.filter(|_| self.claim.is_some()) else { return Ok(()) };
        let reload = Command::Reload { driver: self.session.number, workflow, tiers: options.ladder() };
        journal.submit_with(reload, sealed.blobs()).await.map(drop)
    }

    /// Waits until there is something to do, or leaves. After an error, the driver has left too.
    pub async fn next(&mut self) -> Result<RunAction, Error> {
        loop {
            match self.advance().await {
                Ok(Some(action)) => return Ok(action),
                Ok(None) => {}
                Err(error) => return Err(self.abandon(error).await),
            }
        }
    }

    /// Records what came of the last action. An error of the host's own is recorded, so that people hear of it,
    /// and is given back once the driver has left.
    pub async fn report(&mut self, happened: Happened) -> Result<(), Error> {
        match self.record(happened).await {
            Err(error) => Err(self.abandon(error).await),
            recorded => recorded,
        }
    }

    /// Sends the notifications that are owed, and stops driving.
    pub async fn leave(&mut self) -> Result<Outcome<Artifact>, Error> {
        self.leave_as(Departure::Stopped).await
    }

    async fn leave_as(&mut self, departure: Departure) -> Result<Outcome<Artifact>, Error> {
        Ok(self.leave_unless(departure, Condition::Never).await?.unwrap_or(Outcome::Stopped))
    }

    /// How it leaves when it cannot go on. Only a worker comes back unasked, so only its failures are counted.
    fn departure_on_failure(&self) -> Departure {
        if self.session.shift.is_some() { Departure::Failed } else { Departure::Stopped }
    }

    /// `None` means that something has changed, and is worth another look.
    async fn advance(&mut self) -> Result<Option<RunAction>, Error> {
        match std::mem::replace(&mut self.stage, Stage::Between) {
            Stage::Found(work) => return self.compensate(&work).await,
            Stage::Lacking => return Ok(Some(RunAction::Left(self.leave().await?))),
            Stage::Between | Stage::Passing | Stage::Finding(_) | Stage::Compensating(_) => {}
        }
        let session = self.session.clone();
        let state = session.journal.state();
        if state.drivers != session.number {
            return Err(Refusal::Superseded.into());
        }
        if session.has_lapsed() && state.ending.is_none() {
            let why = format!("this process could not renew its lease, so it stopped driving {}", state.run);
            return Err(recoup_store::Error::Unavailable(why).into());
        }
        if state.ending.is_some() || session.stopping().is_some() || self.claim.is_none() {
            return Ok(Some(RunAction::Left(self.leave().await?)));
        }
        // A scheduler compensates beside its steps, and here only once they have all halted.
        let has_a_pass_due = session.is_scheduled && self.passed_at != Some(state.unblockings);
        if state.status() == Status::Compensating || (state.next_undo().is_some() && !has_a_pass_due) {
            return self.next_compensation(&state).await;
        }
        let is_stalled = session.shift.is_some() && state.passes.is_stalled;
        let due = self.next_due(&state);
        let is_unblocked = self.passed_at.replace(state.unblockings) != Some(state.unblockings);
        if !is_stalled && (is_unblocked || due.is_some_and(|due| due <= session.journal.now())) {
            session.branches.begin_pass();
            self.pass_began = session.journal.now();
            self.stage = Stage::Passing;
            self.timers.set_passing(true);
            return Ok(Some(RunAction::Pass(Scope::root(session))));
        }
        if session.hook.clone().idle(self.timers.clone()).await? {
            return Ok(None);
        }
        let unblocked = Condition::Unblocked(state.unblockings);
        if self.timers.options().wait {
            session.until_or_leaving(unblocked).await;
            return Ok(None);
        }
        Ok(self
            .leave_unless(due.map_or(Departure::Idle, Departure::Until), unblocked)
            .await?
            .map(RunAction::Left))
    }

    /// When another pass is due, if a step gave way in the last. A join that ends at its first halt has dropped the
    /// other waiting steps before they could say when they are due.
    fn next_due(&self, state: &State) -> Option<Time> {
        let said = self.session.branches.halted()?.due?;
        let recorded = state.waits().into_iter().filter_map(|wait| wait.until);
        recorded.filter(|due| *due > self.pass_began).chain([said]).min()
    }

    async fn next_compensation(&mut self, state: &State) -> Result<Option<RunAction>, Error> {
        let journal = &self.session.journal;
        let Some((_, work)) = state.next_undo() else {
            // With nothing left to undo, this command ends the run.
            unless_ended(journal.submit(Command::Compensate { driver: self.session.number }).await)?;
            return Ok(None);
        };
        if let Undoing::Due(due) = work.progress
            && due > journal.now()
        {
            let session = &self.session;
            or(journal.sleep_until(due), session.until_told_to_stop(|| session.stopping().map(drop))).await;
            return Ok(None);
        }
        match split_compensator(&work.compensator) {
            // All there is to undo is local work, which needs no compensator of the host's.
            (Some(_), "") => match Undo::begin(&self.session, work).await? {
                Some(undo) => undo.finish(Ok(())).await.map(|()| None),
                None => Ok(None),
            },
            (_, name) => {
                self.stage = Stage::Finding(Box::new(work.clone()));
                Ok(Some(RunAction::FindCompensator(name.to_owned())))
            }
        }
    }

    async fn compensate(&mut self, work: &UndoState) -> Result<Option<RunAction>, Error> {
        let Some(undo) = Undo::begin(&self.session, work).await? else { return Ok(None) };
        self.stage = Stage::Compensating(undo.clone());
        Ok(Some(RunAction::Compensate(undo)))
    }

    async fn record(&mut self, happened: Happened) -> Result<(), Error> {
        self.timers.set_passing(false);
        match (std::mem::replace(&mut self.stage, Stage::Between), happened) {
            (Stage::Passing, Happened::Halted(Halt::Error(Error::Declined(declined)))) => {
                let refuse = Command::Refuse { driver: self.session.number, origin: declined.step };
                unless_ended(self.session.journal.submit(refuse).await)?;
            }
            (_, Happened::Halted(Halt::Error(error))) => return Err(error),
            (_, Happened::Halted(Halt::Leaving)) => {}
            (Stage::Passing, Happened::Halted(Halt::Waiting | Halt::GenerationOver)) => {
                self.session.journal.submit(Command::Pass { driver: self.session.number }).await?;
            }
            (Stage::Passing, Happened::Returned(value)) => self.finish(value).await?,
            (Stage::Finding(work), Happened::Succeeded) => self.stage = Stage::Found(work),
            (Stage::Finding(_), Happened::NoCompensator) => self.stage = Stage::Lacking,
            (Stage::Compensating(undo), Happened::Succeeded) => undo.finish(Ok(())).await?,
            (Stage::Compensating(undo), Happened::Failed(failure)) => undo.finish(Err(failure)).await?,
            _ => return Err(out_of_turn()),
        }
        Ok(())
    }

    async fn finish(&mut self, value: Artifact) -> Result<(), Error> {
        check_size("the run's result", value.bytes().len())?;
        let journal = &self.session.journal;
        let sealed = journal.values.seal(&value);
        let finish = Command::Finish { driver: self.session.number, artifact: sealed.digest };
        let finished = journal.submit_with(finish, sealed.blobs()).await;
        match &finished {
            Ok(_) => self.value = Some(value),
            Err(Error::Refused(Refusal::Unfinished(step))) => return Err(left_behind(step)),
            // The end of that compensation brings another pass.
            Err(Error::Refused(Refusal::AwaitsUndo)) => return Ok(()),
            Err(_) => {}
        }
        unless_ended(finished)
    }

    /// Leaves, unless a reason to stay comes first. Whoever sends a response may be counting on this driver.
    async fn leave_unless(
        &mut self,
        departure: Departure,
        reason_to_stay: Condition,
    ) -> Result<Option<Outcome<Artifact>>, Error> {
        let session = self.session.clone();
        let journal = &session.journal;
        self.timers.set_passing(false);
        self.timers.mean_to_leave();
        let mut may_leave = self.notify_unless(reason_to_stay.clone()).await?;
        let stop = session.stopping();
        if may_leave && self.claim.is_some() && journal.peek(|state| state.driver.is_some()) {
            let departure = if stop == Some(Stop::Interrupt) { Departure::Interrupted } else { departure };
            let release = Command::Release { driver: session.number, departure };
            let still = || !journal.peek(|state| reason_to_stay.holds(state));
            may_leave = journal.submit_if(still, release, Vec::new()).await?.is_some();
        }
        if !may_leave {
            self.timers.stay();
            return Ok(None);
        }
        let checkpoint = self.checkpoint();
        if let Some(timers) = self.claim.take().and_then(|mut claim| claim.timers.take()) {
            let _between_notifications = journal.on_duty.lock().await;
            timers.cancel().await;
        }
        session.desk.flush().await;
        journal.rest().await;
        self.outcome(&checkpoint, stop).await.map(Some)
    }

    /// Sends what is owed. Gives `false` as soon as there is a reason to stay, so that a slow notifier keeps no
    /// answered run waiting.
    async fn notify_unless(&self, reason_to_stay: Condition) -> Result<bool, Error> {
        let timers = self.timers.clone();
        let mut sending = BACKGROUND.spawn(async move { timers.send_what_is_owed().await });
        let must_stay = async {
            self.session.until(reason_to_stay).await;
            Ok(false)
        };
        let has_sent = or(async { (&mut sending).await.map(|()| true) }, must_stay).await?;
        // The notifier may be the one that answered, and is left to finish.
        sending.detach();
        Ok(has_sent)
    }

    async fn outcome(&mut self, run: &Checkpoint, stop: Option<Stop>) -> Result<Outcome<Artifact>, Error> {
        let state = run.state();
        Ok(match (&state.ending, state.next_undo()) {
            (Some(Ending::Completed { artifact }), _) => Outcome::Completed(match self.value.take() {
                Some(value) => value,
                None => run.artifact(*artifact).await?,
            }),
            (Some(_), _) => Outcome::Ended(state.status()),
            (None, _) if stop.is_some() => Outcome::Stopped,
            (None, Some((_, work))) => {
                Outcome::NeedsCompensator(split_compensator(&work.compensator).1.to_owned())
            }
            (None, _) if state.first_waits().is_empty() => Outcome::Stopped,
            (None, _) => Outcome::Waiting(run.gates().await?),
        })
    }

    /// Leaves on the way out of an error, which a second error must not hide. A store that has failed is not
    /// written to again.
    async fn abandon(&mut self, error: Error) -> Error {
        if !matches!(error, Error::Store(_)) {
            _ = self.raise(Failure::transient(error.to_string())).await;
            _ = self.leave_as(self.departure_on_failure()).await;
        }
        error
    }

    async fn raise(&self, failure: Failure) -> Result<(), Error> {
        let journal = &self.session.journal;
        let failure = failure.record(&StepPath::body(), &journal.secrets().await?, &mut Log::default());
        journal.submit(Command::Raise { driver: self.session.number, failure }).await.map(drop)
    }
}

impl Drop for Driver {
    fn drop(&mut self) {
        let Some(claim) = self.claim.take() else { return };
        // This process may take the run again at once. The rules then refuse the late release below.
        drop(claim);
        let journal = self.session.journal.clone();
        let release =
            Command::Release { driver: self.session.number, departure: self.departure_on_failure() };
        BACKGROUND.spawn(async move { _ = journal.submit(release).await }).detach();
    }
}
