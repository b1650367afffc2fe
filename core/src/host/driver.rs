//! Being a run's driver, from taking it to leaving it.

use super::keeper::{CLERK, Keeper};
use super::slots::Slots;
use super::{Failure, Halt, Inside, Options, Scope, Undo};
use crate::ledger::Journal;
use crate::process::{self, Owner};
use crate::{
    Artifact, AsyncLedger, Checkpoint, Error, Gate, Log, Refusal, Status, Stop, lock, text::Secrets,
};
use futures_lite::future::or;
use recoup_projector::{Command, Departure, Ending, Lease, Setup, StepPath, Ticket, Undoing};
use std::collections::{BTreeMap, HashMap};
use std::sync::{Arc, Mutex, OnceLock, atomic::Ordering::SeqCst};

/// Why a driver left.
#[derive(Debug, Clone, PartialEq)]
pub enum Outcome<T> {
    /// Every step completed.
    Completed(T),
    /// Only a person can move the run, at one of these gates. Drive it again once they have.
    Waiting(Vec<Gate>),
    /// The run was rejected, and stays `compensating` until a host has this compensator.
    NeedsCompensator(String),
    /// The run was rejected, timed out or was cancelled.
    Ended(Status),
    /// This process was asked to stop. The run can be resumed.
    Stopped,
}

/// What a driver is to do next.
pub enum Turn {
    /// Go through the steps from the top, then call [`Driver::finish`].
    Work(Scope),
    /// Undo this work, or call [`Driver::leave`] if its compensator is not at hand.
    Undo(Undo),
    /// Nothing. The driver has left.
    Left(Outcome<Artifact>),
}

/// What the steps of one driver share.
pub(super) struct Session {
    pub keeper: Keeper,
    /// This driver's place among the run's drivers.
    pub number: u32,
    lease: Lease,
    /// The attempts of other runs that this one was started from.
    pub outer: Inside,
    pub ahead: async_lock::Mutex<super::ahead::Ahead>,
    pub jobs: Option<Arc<Slots>>,
    /// The values in scope that were last loaded. Most steps see the same ones.
    pub inputs: Mutex<HashMap<recoup_projector::Digest, Arc<BTreeMap<String, String>>>>,
    /// The secrets in the environment, read once since every call's arguments are masked with them.
    pub environment: OnceLock<Secrets>,
}

impl Session {
    pub fn journal(&self) -> &Arc<Journal> {
        &self.keeper.journal
    }

    pub fn ledger(&self) -> &AsyncLedger {
        &self.keeper.journal.ledger
    }

    /// Whether another machine may soon take the run, since this one cannot show that it lives.
    pub fn has_lapsed(&self) -> bool {
        !self.ledger().store().holds(self.lease.as_str())
    }

    /// Whether steps must stop: the run is over, or another driver has taken it or may.
    pub fn is_over(&self) -> bool {
        self.has_lapsed() || self.journal().peek(|state| !state.is_active() || state.drivers != self.number)
    }

    pub fn is_leaving(&self) -> bool {
        self.ledger().stopping().is_some() || self.is_over()
    }
}

/// The right to execute a run's steps. Dropping it leaves the run, and loses what is running.
pub struct Driver {
    session: Arc<Session>,
    /// `None` once this driver has left, or if the run had already ended.
    seat: Option<Seat>,
    /// How many wakes there had been when the steps were last gone through.
    worked_at: Option<u64>,
    artifact: Option<Artifact>,
}

/// This process's claim on a run.
struct Seat {
    journal: Arc<Journal>,
    keeping: Option<async_executor::Task<()>>,
}

impl Drop for Seat {
    fn drop(&mut self) {
        *lock(&self.journal.observer) = None;
        self.journal.driving.store(false, SeqCst);
    }
}

impl AsyncLedger {
    /// Starts a run if it is new, and becomes its driver. Whatever a dead driver was running
    /// ends as lost. A second driver is refused while the first lives.
    pub async fn take(&self, run: &str, options: Options) -> Result<Driver, Error> {
        self.follow();
        let (journal, lease) = (self.journal(&run.parse()?).await?, self.lease().await?);
        if journal.driving.swap(true, SeqCst) {
            return Err(Refusal::Driven(lease.clone()).into());
        }
        let seat = Seat { journal: journal.clone(), keeping: None };
        *lock(&journal.observer) = options.observer.clone();
        journal.refresh().await?;
        start(&journal, &options).await?;
        let mut seat = loop {
            let dead = journal.peek(|state| state.driver.clone().filter(|_| state.ending.is_none()));
            if let Some(holder) = &dead
                && self.lives_elsewhere(holder).await?
            {
                return Err(Refusal::Driven(holder.clone()).into());
            }
            if dead.is_some() {
                pass_on_last_words(&journal).await?;
            }
            match journal.submit(Command::Drive { lease: lease.clone(), dead }).await {
                Ok(_) => break Some(seat),
                Err(Error::Refused(Refusal::Ended(_))) => break None,
                Err(Error::Refused(Refusal::Driven(_))) => {}
                Err(error) => return Err(error),
            }
        };
        let number = journal.peek(|state| state.drivers);
        if let Some(jobs) = options.jobs.filter(|_| seat.is_some()) {
            let jobs = jobs.try_into().unwrap_or(u32::MAX);
            unless_ended(journal.submit(Command::Limit { driver: number, jobs }).await)?;
        }
        let jobs = journal.peek(|state| state.slots).map(|jobs| jobs as usize).or(options.default_jobs);
        let jobs = jobs.into_iter().chain(options.most_jobs).min().map(Slots::new);
        let session = Arc::new(Session {
            keeper: Keeper::new(journal, options),
            outer: Inside::current(),
            number,
            lease,
            jobs,
            ahead: Default::default(),
            inputs: Mutex::default(),
            environment: OnceLock::new(),
        });
        // A rig's driver keeps its run between turns, so that its history has one order.
        if let (Some(seat), None) = (&mut seat, self.script()) {
            let session = session.clone();
            seat.keeping = Some(CLERK.spawn(async move { session.keeper.keep().await }));
        }
        Ok(Driver { session, seat, worked_at: None, artifact: None })
    }
}

/// Taking over would end a dead driver's attempts as merely lost, and so retry work that has landed.
async fn pass_on_last_words(journal: &Arc<Journal>) -> Result<(), Error> {
    let checkpoint = Checkpoint::of(journal.clone());
    let (scratch, driver) = (checkpoint.scratch(), checkpoint.state().drivers);
    for Owner { step, attempt, iteration } in blocking::unblock(move || process::landed(&scratch)).await {
        match journal.submit(Command::Land { ticket: Ticket { driver, step, attempt, iteration } }).await {
            Ok(_) | Err(Error::Refused(_)) => {}
            Err(error) => return Err(error),
        }
    }
    Ok(())
}

async fn start(journal: &Journal, options: &Options) -> Result<(), Error> {
    if options.inputs.is_none() && journal.peek(|state| state.started.is_some()) {
        return Ok(());
    }
    let (inputs, mut blobs) = journal.vault.seal_data(options.inputs.as_deref().unwrap_or_default())?;
    let workflow = options.workflow.as_ref().map(|record| journal.vault.seal(record)).unwrap_or_default();
    blobs.extend(workflow.blob);
    let (budget, tiers, on_end) = (options.budget, options.ladder(), options.on_end.is_some());
    let setup = Setup { budget, tiers, inputs, workflow: workflow.digest, on_end };
    journal.submit_with(Command::Start { run: journal.run.clone(), setup }, blobs).await.map(drop)
}

impl Driver {
    /// The run as of now.
    pub fn checkpoint(&self) -> Checkpoint {
        Checkpoint::of(self.session.journal().clone())
    }

    /// Adopts the workflow and tiers that this driver's options name, in place of the record.
    pub async fn reload(&self) -> Result<(), Error> {
        let Keeper { journal, options, .. } = &self.session.keeper;
        let sealed = journal.vault.seal(options.workflow.as_ref().unwrap_or(&Artifact::Null));
        let Some(workflow) = sealed.digest.filter(|_| self.seat.is_some()) else { return Ok(()) };
        let reload = Command::Reload { driver: self.session.number, workflow, tiers: options.ladder() };
        journal.submit_with(reload, sealed.blob.into_iter().collect()).await.map(drop)
    }

    /// Waits until there is something to do, or leaves.
    pub async fn next(&mut self) -> Result<Turn, Error> {
        let session = self.session.clone();
        let (journal, ledger) = (session.journal(), session.ledger());
        loop {
            let (wakes, state) = (journal.wakes(), journal.state());
            if state.drivers != session.number {
                return Err(Refusal::Superseded.into());
            }
            if session.has_lapsed() && state.ending.is_none() {
                let why =
                    format!("this process could not renew its lease, so it stopped driving {}", state.run);
                return Err(recoup_store::Error::Unavailable(why).into());
            }
            if state.ending.is_some() || ledger.stopping().is_some() || self.seat.is_none() {
                return self.leave().await.map(Turn::Left);
            }
            if state.status() == Status::Compensating {
                match state.next_undo().map(|(_, undo)| undo) {
                    Some(undo) => match undo.progress {
                        Undoing::Due(due) if due > journal.now() => {
                            or(journal.sleep_until(due), ledger.stopped(Stop::Gracefully)).await;
                        }
                        _ => {
                            let mut undo = Undo::new(session.clone(), undo.clone());
                            if !undo.is_only_a_branch() {
                                return Ok(Turn::Undo(undo));
                            }
                            if undo.begin().await?.is_some() {
                                undo.finish(Ok(())).await?;
                            }
                        }
                    },
                    None => {
                        unless_ended(journal.submit(Command::Compensate { driver: session.number }).await)?
                    }
                }
            } else if self.worked_at.replace(wakes) != Some(wakes) {
                return Ok(Turn::Work(Scope::root(session.clone())));
            } else if self.rehearse().await? {
                continue;
            } else if session.keeper.options.wait {
                journal.until(|| (journal.wakes() != wakes || session.is_leaving()).then_some(())).await;
            } else if let Some(outcome) = self.leave_if(Departure::Idle, || journal.wakes() == wakes).await? {
                return Ok(Turn::Left(outcome));
            }
        }
    }

    /// On a rig: does what is due, then what is scripted, then waits by moving the clock.
    async fn rehearse(&self) -> Result<bool, Error> {
        let (keeper, ledger) = (&self.session.keeper, self.session.ledger());
        let Some(script) = ledger.script() else { return Ok(false) };
        keeper.mean_to_leave();
        keeper.settle_signals().await?;
        keeper.stay();
        let state = keeper.journal.state();
        if script.answer(ledger, &state).await? {
            return Ok(true);
        }
        let ahead = state.ladder_duties().map(|(due, _)| due).find(|due| *due > ledger.now());
        let Some(due) = ahead.into_iter().chain(state.deadline()).min().filter(|_| keeper.options.wait)
        else {
            return Ok(false);
        };
        ledger.clock().sleep_until(due).await;
        keeper.journal.refresh().await.map(|()| true)
    }

    /// Reports how going through the steps went.
    pub async fn finish(&mut self, result: Result<Artifact, Halt>) -> Result<(), Error> {
        let journal = self.session.journal();
        let artifact = match result {
            Ok(artifact) => artifact,
            Err(Halt::Error(error)) => return Err(error),
            Err(Halt::Leaving) => return Ok(()),
            Err(Halt::Waiting | Halt::GenerationOver) => {
                return journal.submit(Command::Pass { driver: self.session.number }).await.map(drop);
            }
        };
        crate::artifact::check_size("the run's result", artifact.bytes().len())?;
        let sealed = journal.vault.seal(&artifact);
        let finish = Command::Finish { driver: self.session.number, artifact: sealed.digest };
        match journal.submit_with(finish, sealed.blob.into_iter().collect()).await {
            Ok(_) => self.artifact = Some(artifact),
            Err(Error::Refused(Refusal::Unfinished(step))) => return Err(super::scope::left_behind(&step)),
            Err(error) => unless_ended(Err::<(), _>(error))?,
        }
        Ok(())
    }

    /// Sends the signals that are owed, and stops driving.
    pub async fn leave(&mut self) -> Result<Outcome<Artifact>, Error> {
        Ok(self.leave_if(Departure::Stopped, || true).await?.unwrap_or(Outcome::Stopped))
    }

    /// Leaves unless a response slips in first, whose sender may be counting on this driver.
    async fn leave_if(
        &mut self,
        departure: Departure,
        still: impl Fn() -> bool,
    ) -> Result<Option<Outcome<Artifact>>, Error> {
        let keeper = &self.session.keeper;
        keeper.mean_to_leave();
        if !self.settle_signals_while(&still).await? {
            keeper.stay();
            return Ok(None);
        }
        let stop = self.session.ledger().stopping();
        if self.seat.is_some() && keeper.journal.peek(|state| state.driver.is_some()) {
            let departure = if stop == Some(Stop::Interrupt) { Departure::Interrupted } else { departure };
            let release = Command::Release { driver: self.session.number, departure };
            if keeper.journal.submit_if(still, release, Vec::new()).await?.is_none() {
                keeper.stay();
                return Ok(None);
            }
        }
        let checkpoint = self.checkpoint();
        if let Some(keeping) = self.seat.take().and_then(|mut seat| seat.keeping.take()) {
            let _between_signals = keeper.journal.tending.lock().await;
            keeping.cancel().await;
        }
        keeper.journal.rest().await;
        let state = checkpoint.state();
        Ok(Some(match (&state.ending, state.next_undo()) {
            (Some(Ending::Completed { artifact }), _) => Outcome::Completed(match self.artifact.take() {
                Some(artifact) => artifact,
                None => checkpoint.artifact(*artifact).await?,
            }),
            (Some(_), _) => Outcome::Ended(state.status()),
            (None, _) if stop.is_some() => Outcome::Stopped,
            (None, Some((_, undo))) if !state.is_active() => {
                Outcome::NeedsCompensator(crate::reroute::branch::split(&undo.compensator).1.to_owned())
            }
            (None, _) if state.open_gate_count() == 0 => Outcome::Stopped,
            (None, _) => Outcome::Waiting(checkpoint.gates().await?),
        }))
    }

    /// Gives `false` as soon as `still` fails, so that a slow notifier keeps no answered run waiting.
    async fn settle_signals_while(&self, still: &impl Fn() -> bool) -> Result<bool, Error> {
        let session = self.session.clone();
        let settling = async move { session.keeper.settle_signals().await };
        if self.session.ledger().script().is_some() {
            return settling.await.map(|()| true);
        }
        let mut settling = CLERK.spawn(settling);
        let answered = self.session.journal().until(|| (!still()).then_some(Ok(false)));
        let settled = or(async { (&mut settling).await.map(|()| true) }, answered).await?;
        // The notifier may be the one that answered, and is left to finish.
        settling.detach();
        Ok(settled)
    }

    /// Records that the host's own code failed between steps, so that people hear of it. Leave next.
    pub async fn raise(&self, failure: Failure) -> Result<(), Error> {
        let journal = self.session.journal();
        let failure = failure.record(&StepPath::body(), &journal.secrets().await?, &mut Log::default());
        unless_ended(journal.submit(Command::Raise { driver: self.session.number, failure }).await)
    }

    /// Leaves on the way out of an error, which a second error must not hide.
    pub async fn abandon(&mut self, error: Error) -> Error {
        if !matches!(error, Error::Store(_)) {
            _ = self.raise(Failure::transient(error.to_string())).await;
            _ = self.leave().await;
        }
        error
    }
}

/// An ending that overtakes a command is no error: the next turn sees it.
pub(super) fn unless_ended<T>(result: Result<T, Error>) -> Result<(), Error> {
    match result {
        Ok(_) | Err(Error::Refused(Refusal::Ended(_))) => Ok(()),
        Err(error) => Err(error),
    }
}

impl Drop for Driver {
    fn drop(&mut self) {
        let Some(seat) = self.seat.take() else { return };
        let (journal, release) = (
            seat.journal.clone(),
            Command::Release { driver: self.session.number, departure: Departure::Stopped },
        );
        // This process may take the run again at once. The rules then refuse this late release.
        drop(seat);
        CLERK.spawn(async move { _ = journal.submit(release).await }).detach();
    }
}
