//! The rules in words. They are decided in the projector; this only names the one behind each event.

use recoup_projector::reroute::{Choice, StopReason};
use recoup_projector::{
    Cause, Completion, Diagnosis, Ending, Event, FailureKind, PaidBy, Refusal, Reopening, State,
};
use recoup_projector::{Kind, Phase, Suspicion};
use serde::Serialize;
use std::fmt;

/// A rule, as the manual states it.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize)]
pub struct Rule {
    /// Its short name.
    pub name: &'static str,
    /// What it says.
    pub says: &'static str,
}

impl fmt::Display for Rule {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}: {}", self.name, self.says)
    }
}

macro_rules! rules {
    ($($constant:ident $name:literal $says:literal)*) => {
        $(const $constant: Rule = Rule { name: $name, says: $says };)*
    };
}

rules! {
    ATTEMPTS "attempt budget" "a step starts while it has attempts left, once in each new generation, or when a person's response allows it. Nothing resets the count."
    GENERATIONS "generation budget" "a sub-workflow regenerates while it has generations left, or when a person's response allows it. Nothing resets the count."
    ITERATIONS "iteration budget" "a critique starts another iteration while the attempt has one left."
    BACKOFF "backoff" "a transient failure is tried again within the budget, after a doubling wait or its retry_after."
    PAST_DEADLINE "backoff" "if the next try would fall after the run's deadline, a gate opens instead."
    WAITS "wait budget" "work that meets an outage waits and runs again, at the cost of one wait and no attempt. Nothing resets the count, and no wait is longer than 6 hours."
    ENGINE_WAIT "wait for an engine" "a job with no fit engine left waits for the exhausted one that is back first. That call costs one wait and no attempt."
    SLEEP "sleep" "the time at which a sleep ends is recorded once, and no restart or new generation moves it."
    MESSAGES "messages" "messages are held in order, each is taken once, and an ending discards the rest. A receive takes only one that came before its timeout."
    CONDITION "condition" "a step is skipped only if its `when` printed false."
    FINAL "final failure" "a step with `escalate = false` goes on as a gap where a failure would open a gate. Doubt, cost and approvals still go to a person."
    PASSES "worker's passes" "a worker calls a failing workflow again after a backoff, until as many passes in a row as `attempts` have got no further. Then the run parks."
    COST "cost limit" "an iteration starts only if what it is expected to cost fits under the limit. Otherwise it waits for running work, and then one gate opens for the whole run."
    FORFEIT "unreported cost" "an iteration that is lost, is killed or times out before it reports a cost keeps its reservation as spent."
    OVERSPENDING "stop for cost" "the charge that crosses the limit lets its work finish, and a further one stops the iteration. That is no failure, and a grant starts it again."
    POOLS "pools" "an iteration takes all its pools or none. Waiting for them spends nothing, and a pool that is spent or stays closed opens a gate."
    POOL_LIMITS "pool limits" "a declaration can lower a pool's limits, unless an operator has set them. Only an operator can raise them."
    IN_DOUBT "in doubt" "work that may have taken effect is never retried until a person has checked."
    DATA_GAP "data gap" "a step whose input lacks something is not retried, since the same input would fail the same way."
    TIMEOUT "timeout" "an attempt that reached its time limit is retried only under a longer one."
    DETERMINISTIC "deterministic failure" "a failure that would repeat is not retried."
    TRANSIENT "transient failure" "a failure that fits no other diagnosis is taken to be temporary, and so is a lost attempt."
    REGENERATION "regeneration" "a generation fails when one of its steps has failed transiently and has no attempt left."
    KEPT "committed work" "a generation is not repeated if some of its work has taken effect, or may have."
    BREAKER "circuit breaker" "a sub-workflow parks at once if a generation fails with the same signature, inputs and state as the one before."
    APPROVAL "approval" "an approval parks until a person answers. Nothing is approved by waiting."
    AS_SHOWN "approval as shown" "an approval holds only for the question and the values that were shown."
    ROUND "round of review" "an instruction at an approval has its work, and what lies between, undone where it can be and done once more. It is not offered if other work has landed or used it."
    DECLINE "decline" "nothing that needs a declined approval runs, and the work that it is about is compensated unless another step has used it."
    RERUN "rerun" "a successor inherits all that was spent, done and answered. It pays for one attempt of each step that must run, and repeats no landed work unasked."
    REPEAT "repeated call" "an irreversible call with the function and arguments that a diverged step recorded may be that step's work, so it is in doubt."
    RESTORE "restored backup" "a run may have gone on after its backup was made, so the irreversible steps that the backup does not know to be done are in doubt."
    LANDING "landed work" "once a running attempt reports that its work has taken effect, that holds however the attempt ends."
    LATENESS "lateness" "a result that comes after its attempt was told to stop may be partial, so the attempt counts as timed out or lost."
    ITEMS "items" "an item is known by its value, and keeps its number, key and budgets however a later list orders it."
    NEWCOMER "no new budget" "a step that the first plan did not name, or an item that the first list did not have, starts with its budgets used up."
    UNDO_ONCE "one compensation" "work is compensated once for each idempotency key."
    CALL "call" "a workflow that another calls does not regenerate unless its generations are set. Its steps open their own gates."
    DIVERGENCE "divergence" "if a step that has started is called with different arguments, a person decides whether it keeps its value or runs again."
    EXCEPTION "exception" "a failure of the workflow's own code opens a gate, which closes when the run gets further."
    LADDER "ladder" "a gate that nobody answers passes to its step's next unused tier, and parks when no tier is left."
    OFFERS "offers" "the diagnosis decides what may be answered, and a response that gives the step nothing new is refused."
    ONE_SHOT "one-shot consumption" "a gate takes one response, which is used once, or discarded if the run ends first."
    COMPLETION "completion" "a step completes once, and every resume reuses its artifact."
    FINISH "ending" "a run completes when its host has no more steps, and all that started have completed."
    DEADLINE "deadline" "a run ends at its timeout, even while it waits. Nobody can extend it."
    REJECTION "rejection" "a rejected run undoes its work, latest first, and ends."
    CANCELLATION "cancellation" "an operator may end a run. Nothing is undone."
    DRIVER "one driver" "only the current driver can report a result, and only for the latest iteration."
    FIT "fit" "a job goes to the first candidate that passes every filter, and to each engine once."
    NO_REROUTE "no reroute" "a job is never rerouted if it was cancelled, or if its engine is not set up correctly (door-sick)."
    LANDED "committed work" "a job whose work has taken effect, or may have, is never rerouted."
    WORKSPACE "isolation" "a job stops if its workspace cannot be prepared, or its changes no longer apply."
    JOB_BUDGET "job budgets" "a job's attempts are limited in number and in total time."
    DELIVERED "delivery" "a job ends when an engine delivers."
    RECORD "the record" "a commit holds exactly what the rules decide on its command, at its time."
}

impl Rule {
    /// The rule behind an event. Bookkeeping has none.
    pub(crate) fn of(event: &Event) -> Option<Self> {
        Some(match event {
            Event::AttemptStarted { warrant: PaidBy::Response { .. }, .. }
            | Event::GenerationStarted { warrant: PaidBy::Response { .. }, .. }
            | Event::Stripped { .. } => ONE_SHOT,
            Event::AttemptStarted { warrant: PaidBy::Wait { .. }, .. } | Event::EngineAwaited { .. } => {
                ENGINE_WAIT
            }
            Event::AttemptStarted { warrant: PaidBy::Round { .. }, .. }
            | Event::GenerationStarted { warrant: PaidBy::Round { .. }, .. }
            | Event::SentBack { .. } => ROUND,
            Event::Reopened { why: Reopening::Round, .. } => return None,
            Event::AttemptStarted { warrant: PaidBy::Rerun { .. }, .. }
            | Event::GenerationStarted { warrant: PaidBy::Rerun { .. }, .. }
            | Event::Reopened { .. }
            | Event::Rerun { .. } => RERUN,
            Event::Withdrawn { .. } | Event::Completed { how: Completion::Withheld, .. } => DECLINE,
            Event::AttemptStarted { .. } => ATTEMPTS,
            Event::GenerationStarted { .. } => GENERATIONS,
            Event::IterationStarted { .. } => ITERATIONS,
            Event::AttemptFailed { failure, .. } if failure.kind == FailureKind::Engine => return None,
            Event::AttemptFailed { diagnosis, .. } => Self::of_diagnosis(*diagnosis),
            Event::Routed { route, .. } => Self::of_choice(&route.routing.choice),
            Event::LimitRaised { .. } => TIMEOUT,
            Event::Scheduled { .. } => BACKOFF,
            Event::Unavailable { .. } | Event::VerifierAwaited { .. } | Event::Resumed { .. } => WAITS,
            Event::Sleeping { .. } => SLEEP,
            Event::Listening { .. }
            | Event::MessageSent { .. }
            | Event::MessageTaken { .. }
            | Event::MessagesStripped { .. }
            | Event::Completed { how: Completion::Unheard, .. } => MESSAGES,
            Event::ResultKept { .. } | Event::Completed { how: Completion::Waited, .. } => COMPLETION,
            Event::Completed { how: Completion::Skipped, .. } => CONDITION,
            Event::GaveUp { .. } => FINAL,
            Event::Reserved { .. } => COST,
            Event::Forfeited { .. } => FORFEIT,
            Event::Overspent { .. } | Event::StoppedForCost { .. } => OVERSPENDING,
            Event::PoolAwaited { .. } => POOLS,
            Event::PoolKept { .. } => POOL_LIMITS,
            Event::PassFailed { .. } | Event::Stalled { .. } => PASSES,
            Event::GenerationFailed { diagnosis: Diagnosis::Deterministic, .. } => BREAKER,
            Event::Exhausted { .. } | Event::GenerationFailed { .. } => REGENERATION,
            Event::GenerationKept { .. } => KEPT,
            Event::Completed { how: Completion::Ran, .. } => COMPLETION,
            Event::Completed { how: Completion::Reused, .. } => REPEAT,
            Event::Declared { newcomer: true, .. } => NEWCOMER,
            Event::Listed { .. } => ITEMS,
            Event::Landed { .. } => LANDING,
            Event::Diverged { .. } | Event::ValueKept { .. } => DIVERGENCE,
            Event::Suspected { suspicion, .. } => Self::of_suspicion(suspicion),
            Event::UndoMerged { .. } => UNDO_ONCE,
            Event::Raised { .. } | Event::Recovered => EXCEPTION,
            Event::Restored => RESTORE,
            Event::GateOpened { cause, diagnosis, .. } => Self::of_cause(cause, *diagnosis),
            Event::GateClimbed { .. } => LADDER,
            Event::Responded { .. } => OFFERS,
            Event::Compensating { .. } | Event::UndoStarted { .. } | Event::UndoFailed { .. } => REJECTION,
            Event::Ended { ending } => match ending {
                Ending::Completed { .. } => FINISH,
                Ending::Rejected { .. } => REJECTION,
                Ending::TimedOut => DEADLINE,
                Ending::Cancelled { .. } => CANCELLATION,
                Ending::Failed => return None,
            },
            _ => return None,
        })
    }

    /// As [`of`](Self::of), knowing the state before the event, and whether its command's result came late.
    pub(crate) fn behind(event: &Event, state: &State, late: bool) -> Option<Self> {
        let rule = Self::of(event)?;
        let kind = |step| state.steps.get(step).map(|step| &step.spec.kind);
        Some(match event {
            Event::UndoStarted { undo, .. } | Event::UndoFailed { undo, .. } if state.is_active() => {
                let answer = state.gates.get(state.owed_undos.get(undo)?)?.answer.as_ref()?;
                if answer.response.instruction().is_some() { ROUND } else { DECLINE }
            }
            Event::AttemptFailed { .. } if late => LATENESS,
            Event::Resumed { step, .. } if state.steps.get(step)?.phase == Phase::Unfunded => OVERSPENDING,
            Event::Completed { step, how: Completion::Waited, .. } | Event::ResultKept { step } => {
                if matches!(kind(step), Some(Kind::Sleep(_))) { SLEEP } else { MESSAGES }
            }
            Event::GenerationStarted { step, .. }
                if rule == GENERATIONS && kind(step) == Some(&Kind::Call) =>
            {
                CALL
            }
            _ => rule,
        })
    }

    fn of_suspicion(suspicion: &Suspicion) -> Self {
        match suspicion {
            Suspicion::Restored => RESTORE,
            Suspicion::Repeats(_) => REPEAT,
            Suspicion::Done(Reopening::HalfUndone) => IN_DOUBT,
            Suspicion::Stopped | Suspicion::Done(_) | Suspicion::Replaces => RERUN,
        }
    }

    pub(crate) fn of_choice(choice: &Choice) -> Self {
        match choice {
            Choice::Next { .. } | Choice::Stop(StopReason::NoFitEngine) => FIT,
            Choice::Stop(StopReason::Finished) => DELIVERED,
            Choice::Stop(StopReason::Cancelled | StopReason::DoorSick) => NO_REROUTE,
            Choice::Stop(StopReason::Committed) => LANDED,
            Choice::Stop(StopReason::Unapplied | StopReason::Unprepared) => WORKSPACE,
            Choice::Stop(StopReason::AttemptsSpent | StopReason::WallSpent) => JOB_BUDGET,
        }
    }

    fn of_diagnosis(diagnosis: Diagnosis) -> Self {
        match diagnosis {
            Diagnosis::InDoubt => IN_DOUBT,
            Diagnosis::DataGap => DATA_GAP,
            Diagnosis::Timeout => TIMEOUT,
            Diagnosis::Deterministic => DETERMINISTIC,
            Diagnosis::Transient => TRANSIENT,
            Diagnosis::Approval => APPROVAL,
            Diagnosis::OverBudget => COST,
            Diagnosis::Diverged => DIVERGENCE,
            Diagnosis::Exception => EXCEPTION,
        }
    }

    fn of_cause(cause: &Cause, diagnosis: Diagnosis) -> Self {
        match cause {
            Cause::NotRetried | Cause::Approval | Cause::Diverged { .. } | Cause::OverBudget { .. } => {
                Self::of_diagnosis(diagnosis)
            }
            Cause::WouldExceed { .. } => COST,
            Cause::Pool { .. } => POOLS,
            Cause::NotUndone { .. } => DECLINE,
            Cause::ApprovedOther { .. } => AS_SHOWN,
            Cause::Suspected(suspicion) => Self::of_suspicion(suspicion),
            Cause::AttemptsSpent { .. } => ATTEMPTS,
            Cause::GenerationsSpent { .. } => GENERATIONS,
            Cause::WaitsSpent { .. } | Cause::WaitTooLong { .. } => WAITS,
            Cause::NoMessage { .. } => MESSAGES,
            Cause::Uncaught { .. } => FINAL,
            Cause::PassesSpent { .. } => PASSES,
            Cause::Breaker => BREAKER,
            Cause::PastDeadline { .. } => PAST_DEADLINE,
            Cause::Committed { .. } => KEPT,
            Cause::Chain(stop) => Self::of_choice(&Choice::Stop(*stop)),
        }
    }

    /// The rule that a commit breaks, given what the rules made of its command.
    pub(crate) fn broken(state: &State, recorded: &[Event], decided: Result<&[Event], &Refusal>) -> Self {
        let events = decided.unwrap_or_default();
        let unearned =
            recorded.iter().any(|event| matches!(event, Event::Consumed { .. }) && !events.contains(event));
        match decided {
            Err(
                Refusal::NotOffered { .. }
                | Refusal::Disguised { .. }
                | Refusal::GrantTooSmall { .. }
                | Refusal::TakesNoValue { .. },
            ) => OFFERS,
            Err(Refusal::NoSuchGate { .. } | Refusal::Answered { .. } | Refusal::Closed { .. }) => ONE_SHOT,
            Err(Refusal::Overdue) => DEADLINE,
            _ if unearned => ONE_SHOT,
            Err(Refusal::AtGate(id)) => {
                state.gates.get(&id.number).map_or(RECORD, |gate| Self::of_cause(&gate.cause, gate.diagnosis))
            }
            Err(Refusal::Driven(_) | Refusal::Superseded | Refusal::StillRunning(_)) => DRIVER,
            Err(Refusal::Completed(_)) => COMPLETION,
            Err(Refusal::Unfinished(_)) => FINISH,
            Err(Refusal::GenerationOver(_)) => REGENERATION,
            Err(Refusal::NoMessage { .. } | Refusal::TooManyMessages(_)) => MESSAGES,
            Err(Refusal::SleepsPastDeadline { .. }) => DEADLINE,
            Err(Refusal::Held(_)) => LANDED,
            Err(Refusal::AwaitsEstimate(_) | Refusal::AwaitsSettling) => COST,
            Err(Refusal::NeedsPools(_)) => POOLS,
            Err(Refusal::CannotClimb | Refusal::NoNotificationOwed) => LADDER,
            _ => {
                let same =
                    recorded.iter().zip(events).take_while(|(recorded, decided)| recorded == decided).count();
                events[same..].iter().chain(&recorded[same..]).find_map(Self::of).unwrap_or(RECORD)
            }
        }
    }
}
