//! Moving one step on: its attempts, iterations and generations, for as long as the rules allow.

mod sharing;
mod waiting;

use crate::attempt::Attempt;
use crate::branches::Busy;
use crate::declaration::{Declaration, Done};
use crate::failure::{Failure, Halt, halt, left_behind};
use crate::protocol::{Happened, StepAction, out_of_turn};
use crate::scope::Scope;
use crate::slots::{Line, Permit, Slot, Turn};
use crate::waiters::Condition;
use recoup_common::Artifact;
use recoup_ledger::{Error, Log, Sealed};
use recoup_projector::{Command, Digest, Event, Phase, Refusal, StepPath, decide};
use recoup_store::Blob;
use sharing::Entry;

/// Says what to do for one step, until it has completed or halts. Dropping it loses the work that is under way.
pub struct StepDriver<'a> {
    scope: &'a Scope,
    step: &'a Declaration,
    stage: Stage,
    /// `None` while it waits, or while the steps that it holds are gone through.
    busy: Option<Busy>,
    lingers: bool,
}

/// Futures are boxed here and there, so that the thousands of items that wait their turn stay small.
enum Stage {
    /// The rules are to be asked what comes next.
    Between,
    /// As `Between`, just after the work returned this value and the step completed with it.
    Completed(Artifact),
    /// An iteration has been charged.
    Working(Box<Attempt>),
    /// Its work has returned a value that is yet to be verified.
    Verifying(Box<Attempt>, Artifact),
    /// The steps that it holds are being gone through.
    Open,
}

impl<'a> StepDriver<'a> {
    /// For a step that was declared in this scope.
    pub fn new(scope: &'a Scope, step: &'a Declaration) -> Self {
        Self { scope, step, stage: Stage::Between, busy: Some(scope.busy()), lingers: false }
    }

    /// A step that waits for a person or a message then halts only once no other step is at work, and goes on at
    /// once if it is answered before that. It is for hosts whose other steps go on while this one is awaited.
    pub fn lingering(self, lingers: bool) -> Self {
        Self { lingers, ..self }
    }

    /// What to do next. It waits for a slot, and for a time. A step that only a person or a message can move halts.
    pub async fn next(&mut self) -> Result<StepAction, Halt> {
        loop {
            if let Some(done) = self.just_completed() {
                return Ok(StepAction::Done(done));
            }
            match &self.stage {
                Stage::Between | Stage::Completed(_) | Stage::Open => {
                    if let Some(action) = self.begin().await? {
                        return Ok(action);
                    }
                }
                Stage::Working(attempt) => match self.scope.session.hook.before_work(self.step.path()) {
                    Some(failure) => self.report(Happened::Failed(failure)).await?,
                    None => return Ok(StepAction::Work(attempt.context.clone())),
                },
                Stage::Verifying(attempt, value) => {
                    return Ok(StepAction::Verify(attempt.context.clone(), value.clone()));
                }
            }
        }
    }

    /// The rules have just said that the step is complete, and need not be asked again while all around it goes on.
    fn just_completed(&self) -> Option<Done> {
        let Stage::Completed(_) = self.stage else { return None };
        let session = &self.scope.session;
        let is_closed =
            |holder: &StepPath| session.journal.peek(|state| Condition::Closed(holder.clone()).holds(state));
        if session.is_leaving() || self.scope.path().is_some_and(is_closed) {
            return None;
        }
        self.scope.done(self.step)
    }

    /// Sees a step through that has no work and holds no steps, such as an approval, a sleep or a receive.
    pub async fn without_work(mut self) -> Result<Done, Halt> {
        match self.next().await? {
            StepAction::Done(done) => Ok(done),
            _ => Err(out_of_turn().into()),
        }
    }

    /// Records what came of the last action.
    pub async fn report(&mut self, happened: Happened) -> Result<(), Halt> {
        self.stage = Box::pin(self.record(happened)).await?;
        Ok(())
    }

    /// As [`report`](Self::report), with what the iteration printed, which must already be masked.
    pub async fn report_with_log(&mut self, happened: Happened, log: Log) -> Result<(), Halt> {
        if let Stage::Working(attempt) | Stage::Verifying(attempt, _) = &mut self.stage {
            attempt.log = log;
        }
        self.report(happened).await
    }

    /// Says that the value being verified cannot be judged later, so that an outage has the work done again too.
    pub fn discard_draft(&mut self) {
        self.stage = match std::mem::replace(&mut self.stage, Stage::Between) {
            Stage::Verifying(attempt, _) => Stage::Working(attempt),
            other => other,
        };
    }

    /// Whether the next action goes on with the attempt that the last one was a part of.
    pub fn is_within_an_attempt(&self) -> bool {
        matches!(self.stage, Stage::Working(_) | Stage::Verifying(..))
    }

    /// The value of the step, once it is [`Done`](StepAction::Done).
    pub async fn value(self, done: &Done) -> Result<Artifact, Error> {
        match self.stage {
            Stage::Completed(value) if !done.is_gap => Ok(value),
            _ => self.scope.artifact(done).await,
        }
    }

    async fn record(&mut self, happened: Happened) -> Result<Stage, Halt> {
        match (std::mem::replace(&mut self.stage, Stage::Between), happened) {
            (Stage::Working(attempt), Happened::Returned(value)) => {
                if !self.step.is_verified {
                    return complete(attempt, value).await;
                }
                attempt.context.work_returned();
                Ok(Stage::Verifying(attempt, value))
            }
            (Stage::Verifying(attempt, value), Happened::Succeeded) => complete(attempt, value).await,
            (Stage::Working(attempt), Happened::Unstorable(why)) => {
                attempt.context.work_returned();
                fail(attempt, Failure::deterministic(why), None).await
            }
            (Stage::Working(attempt), Happened::Failed(failure)) => fail(attempt, failure, None).await,
            (Stage::Verifying(attempt, value), Happened::Failed(failure)) => {
                fail(attempt, failure, Some(&value)).await
            }
            (Stage::Working(attempt), Happened::Planned { plan, steps }) => {
                attempt.plan(&plan, steps).await.map(|()| Stage::Between)
            }
            (Stage::Working(attempt), Happened::EngineEnded { report, result }) => {
                attempt.end_engine(report, &result).await.map(|()| Stage::Between)
            }
            (Stage::Open, Happened::Returned(value)) => self.conclude(self.scope.seal(&value)?).await,
            (Stage::Open, Happened::Gathered(parts)) => self.conclude(self.scope.seal_bundle(&parts)).await,
            (Stage::Open, Happened::Halted(Halt::Error(Error::StepFailed(failed)))) => {
                self.give_up(failed.step).await
            }
            (Stage::Open, Happened::Halted(Halt::Error(Error::Declined(declined)))) => {
                self.give_up(declined.step).await
            }
            (Stage::Open, Happened::Halted(halted)) => self.pass_up(halted).await,
            (_, Happened::Halted(halted)) => Err(halted),
            _ => Err(out_of_turn().into()),
        }
    }

    /// Asks the rules to move the step on. `None` means that an iteration has been charged.
    async fn begin(&mut self) -> Result<Option<StepAction>, Halt> {
        let scope = self.scope;
        let session = &scope.session;
        let path = self.step.path();
        let (begin, blobs) = Box::pin(self.step.begin(session, scope.as_of.recalls)).await?;
        let mut turn = None;
        loop {
            self.busy.get_or_insert_with(|| scope.busy());
            let (seen, settlings) = session.journal.peek(|state| (state.unblockings, state.settlings));
            let Some(decided) = self.ask(&begin, &blobs, &mut turn, seen).await? else { continue };
            match decided {
                Ok(_) if self.is_open() => {
                    self.stage = Stage::Open;
                    self.busy = None;
                    return Ok(Some(StepAction::Pass(self.scope.inside(self.step))));
                }
                Ok((events, permit)) if events.iter().any(starts_work) => {
                    session.branches.note_work();
                    let gaps = self.step.upstream.gaps.iter().cloned().collect();
                    let attempt = Box::pin(Attempt::start(session.clone(), path, gaps, permit, None)).await?;
                    self.stage = match session.journal.peek(|state| state.steps[path].draft) {
                        Some(draft) => Box::pin(self.take_up(draft, attempt)).await?,
                        None => Stage::Working(attempt),
                    };
                    return Ok(None);
                }
                Ok(_) => {}
                Err(Error::Refused(Refusal::Completed(_))) => {
                    if let Some(done) = self.scope.done(self.step) {
                        return Ok(Some(StepAction::Done(done)));
                    }
                }
                // Only a new pass reads the artifacts again, and only between passes does a host compensate.
                Err(Error::Refused(Refusal::Stale | Refusal::AwaitsUndo)) => {
                    session.branches.note_halt(scope.as_of.unblockings, None);
                    return Err(Halt::Waiting);
                }
                Err(Error::Refused(Refusal::NotDue { at, .. })) => {
                    Box::pin(self.wait_until(at, seen, Condition::Never)).await?
                }
                Err(Error::Refused(Refusal::NoMessage { topic, until })) => {
                    Box::pin(self.listen(&topic, until, seen)).await?
                }
                Err(Error::Refused(Refusal::AtGate(_))) => Box::pin(self.wait_to_be_unblocked(seen)).await?,
                Err(Error::Refused(Refusal::AwaitsEstimate(_) | Refusal::AwaitsSettling)) => {
                    Box::pin(self.wait_for_settling(settlings)).await
                }
                Err(Error::Refused(Refusal::NeedsPools(_))) => {}
                Err(Error::Refused(Refusal::StillRunning(_))) => self.scope.until_quiet(path).await,
                Err(error) => return Err(halt(error)),
            }
        }
    }

    /// Puts a `Begin` to the rules, with a slot and with the answer of its pools if it needs them. `None` means that
    /// it has waited instead. Of the steps that are held back for one reason, only the one whose `turn` it is asks.
    async fn ask(
        &mut self,
        begin: &Command,
        blobs: &[Blob],
        turn: &mut Option<Box<Turn>>,
        seen: u64,
    ) -> Result<Option<Result<(Vec<Event>, Permit), Error>>, Halt> {
        let session = &self.scope.session;
        let slot = self.wait_for_a_slot(begin, turn.is_some()).await;
        if session.stopping().is_some() || session.has_lapsed() {
            return Err(Halt::Leaving);
        }
        let (decided, slot) = match slot {
            Ok(slot) => (Box::pin(session.journal.submit_with(begin.clone(), blobs.to_vec())).await, slot),
            Err(refusal) => (Err(Error::Refused(refusal)), None),
        };
        let line = if let Err(Error::Refused(refusal)) = &decided { Line::of(refusal) } else { None };
        turn.take_if(|turn| Some(&turn.line) != line.as_ref());
        if let Some(line) = line.filter(|_| turn.is_none()) {
            *turn = session.lines.try_turn(&line).filter(|_| session.slots.is_none());
            if turn.is_none() {
                drop(slot);
                *turn = Some(Box::pin(session.lines.turn(line)).await);
                return Ok(None);
            }
        }
        let Err(Error::Refused(Refusal::NeedsPools(claim))) = decided else {
            return Ok(Some(decided.map(|events| (events, Permit { place: None, _slot: slot }))));
        };
        match Box::pin(self.enter_pools(*claim, begin, blobs)).await? {
            Entry::Decided(Err(error), _) if !matches!(error, Error::Refused(Refusal::NeedsPools(_))) => {
                *turn = None;
                Ok(Some(Err(error)))
            }
            Entry::Decided(decided, place) => {
                Ok(Some(decided.map(|events| (events, Permit { place, _slot: slot }))))
            }
            Entry::KeptOut(pool) => {
                drop((slot, turn.take()));
                Box::pin(self.wait_for_pool(&pool, seen)).await.map(|()| None)
            }
        }
    }

    /// Work whose verifier was unavailable is not done again.
    async fn take_up(&self, draft: Option<Digest>, attempt: Box<Attempt>) -> Result<Stage, Halt> {
        let value = self.scope.checkpoint().artifact(draft).await?;
        attempt.context.work_returned();
        if self.step.is_verified {
            Ok(Stage::Verifying(attempt, value))
        } else {
            complete(attempt, value).await
        }
    }

    fn is_open(&self) -> bool {
        self.scope.session.journal.peek(|state| state.steps[self.step.path()].phase == Phase::Open)
    }

    /// Takes a slot if work could start, and otherwise says why it cannot. Nothing is charged while it waits.
    async fn wait_for_a_slot(&self, begin: &Command, has_its_turn: bool) -> Result<Option<Slot>, Refusal> {
        let session = &self.scope.session;
        let has_work = self.step.spec().kind.has_work() && !self.step.spec().is_skipped;
        let Some(slots) = session.slots.as_ref().filter(|_| has_work) else { return Ok(None) };
        let now = session.journal.now();
        match session.journal.peek(|state| decide(state, begin, now)) {
            Ok(_) | Err(Refusal::Overdue) => Ok(Some(slots.take().await)),
            Err(Refusal::NeedsPools(_)) if has_its_turn => Ok(Some(slots.take().await)),
            Err(refusal) => Err(refusal),
        }
    }

    /// Completes a sub-workflow or a group with this value.
    async fn conclude(&self, value: Sealed) -> Result<Stage, Halt> {
        let session = &self.scope.session;
        let step = self.step.path().clone();
        let conclude = Command::Conclude { driver: session.number, step, artifact: value.digest };
        match session.journal.submit_with(conclude, value.blobs()).await {
            Ok(_) => Ok(Stage::Between),
            Err(Error::Refused(Refusal::Unfinished(step))) => Err(Halt::Error(left_behind(&step))),
            Err(error) => self.pass_up(halt(error)).await,
        }
    }

    /// A final failure or a decline that was not caught inside a sub-workflow becomes the sub-workflow's own.
    async fn give_up(&self, origin: StepPath) -> Result<Stage, Halt> {
        let session = &self.scope.session;
        let step = self.step.path().clone();
        self.scope.until_quiet(&step).await;
        match session.journal.submit(Command::GiveUp { driver: session.number, step, origin }).await {
            Ok(_) => Ok(Stage::Between),
            Err(Error::Refused(Refusal::Unfinished(_))) if session.branches.halted().is_some() => {
                Err(Halt::Waiting)
            }
            Err(Error::Refused(Refusal::Unfinished(step))) => Err(Halt::Error(left_behind(&step))),
            Err(error) => self.pass_up(halt(error)).await,
        }
    }

    /// A halt from inside goes on up, unless the generation has ended once all its work has stopped. The rules
    /// then say what follows.
    async fn pass_up(&self, halted: Halt) -> Result<Stage, Halt> {
        if matches!(halted, Halt::Leaving | Halt::Error(_)) {
            return Err(halted);
        }
        self.scope.until_quiet(self.step.path()).await;
        if self.is_open() { Err(halted) } else { Ok(Stage::Between) }
    }
}

async fn complete(attempt: Box<Attempt>, value: Artifact) -> Result<Stage, Halt> {
    let counts = attempt.complete(&value).await?;
    Ok(if counts { Stage::Completed(value) } else { Stage::Between })
}

async fn fail(attempt: Box<Attempt>, failure: Failure, draft: Option<&Artifact>) -> Result<Stage, Halt> {
    Ok(attempt.fail(failure, draft).await?.map_or(Stage::Between, Stage::Working))
}

fn starts_work(event: &Event) -> bool {
    matches!(
        event,
        Event::AttemptStarted { .. }
            | Event::IterationStarted { .. }
            | Event::GenerationStarted { .. }
            | Event::Resumed { .. }
    )
}
