//! What the rules decide, each decision with the facts that it read.
//!
//! These types are stored. Any change but a new last variant needs a new format version.
#![expect(missing_docs, reason = "each variant's line says what its fields are")]

use crate::reroute::{Dispatch, Route, StopReason};
use crate::{About, Departure, derives::*, types::*};

/// Something that happened to a run.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Event {
    /// The run began.
    RunStarted { run: RunId, setup: Setup },
    /// An edited workflow was adopted.
    Reloaded { workflow: Digest, tiers: Vec<Tier> },
    /// A process became the driver.
    DriverTook { lease: Lease },
    /// The driver left.
    DriverLeft { departure: Departure },
    /// A step was met, or met with other facts. A `newcomer` was not in its generator's first plan, or its
    /// group's first list.
    Declared {
        step: StepPath,
        spec: Spec,
        allowance: Allowance,
        inputs: Digest,
        newcomer: bool,
        arguments: Option<Box<Arguments>>,
        folder: Option<Digest>,
    },
    /// An attempt was charged. `key` numbers its idempotency key.
    AttemptStarted { step: StepPath, attempt: u32, warrant: PaidBy, within: Option<Span>, key: u32 },
    /// A generation was charged. `within` limits its generator. Without a generator, it has a `key` of its own.
    GenerationStarted {
        step: StepPath,
        generation: u32,
        warrant: PaidBy,
        within: Option<Span>,
        key: Option<u32>,
    },
    /// A group's items may start.
    GroupOpened { step: StepPath },
    /// A generation's plan was recorded.
    Planned { step: StepPath, plan: Digest, names: Vec<StepPath> },
    /// The verifier did not accept an iteration, and the attempt has another.
    Critiqued { step: StepPath, iteration: u32, critique: String },
    /// A further iteration was charged.
    IterationStarted { step: StepPath, iteration: u32, limit: u32 },
    /// The latest iteration cost this much more.
    Charged { step: StepPath, amount: Cost },
    /// An attempt failed.
    AttemptFailed { step: StepPath, attempt: u32, failure: RecordedFailure, diagnosis: Diagnosis },
    /// A job's next engine was picked, or the job was stopped. Since format 2, its history holds only the last attempt.
    /// The others are in their own events, and the state's route has them all.
    Routed { step: StepPath, route: Box<Route> },
    /// The fingerprint of a job's working directory was taken, or could not be.
    Surveyed { step: StepPath, tree: Option<Digest> },
    /// A job's attempt failed, and its working directory has yet to be compared.
    AttemptHeld { step: StepPath, failure: RecordedFailure },
    /// A job's attempt ended. An exhausted engine may have said that it is back after `retry_after`.
    Dispatched {
        step: StepPath,
        dispatch: Dispatch,
        reason: Reason,
        tokens: Option<u64>,
        retry_after: Option<Span>,
    },
    /// The run's ending stopped an attempt.
    AttemptStopped { step: StepPath, in_doubt: bool },
    /// The step moved to its next time limit for good.
    LimitRaised { step: StepPath, to: Span },
    /// The next attempt or generation is due after this wait.
    Scheduled { step: StepPath, wait: Span, used: u32, limit: u32 },
    /// A step has no attempt left, so its generation is failing.
    Exhausted { step: StepPath, used: u32, limit: u32 },
    /// A generation ended with the failure of `origin`. `previous` is the generation before.
    GenerationFailed {
        step: StepPath,
        generation: u32,
        origin: StepPath,
        failure: RecordedFailure,
        print: Box<Fingerprint>,
        previous: Option<Box<Fingerprint>>,
        diagnosis: Diagnosis,
    },
    /// A failing generation goes on, since another would repeat the `committed` step's work.
    GenerationKept { step: StepPath, committed: StepPath },
    /// It is now known whether the latest attempt in doubt landed.
    DoubtLifted { step: StepPath },
    /// A step completed.
    Completed { step: StepPath, artifact: Option<Digest>, how: Completion, committed: bool },
    /// A gate opened.
    GateOpened {
        gate: u32,
        step: StepPath,
        diagnosis: Diagnosis,
        cause: Cause,
        rung: Rung,
        offers: Vec<Offer>,
    },
    /// Nobody answered a tier in time.
    GateClimbed { gate: u32, rung: Rung },
    /// The run's ending closed an unanswered gate.
    GateClosed { gate: u32 },
    /// A try at a notification was charged.
    SignalStarted { about: About, sender: Lease, attempt: u32 },
    /// A notification went out.
    SignalSent { about: About },
    /// A notification failed. It is tried `again` after that wait, or not at all.
    SignalFailed { about: About, error: String, again: Option<Span> },
    /// A gate took its response.
    Responded { gate: u32, answer: Answer },
    /// The response was used.
    Consumed { gate: u32 },
    /// The run ended before the response was used.
    Stripped { gate: u32 },
    /// The cost limit changed.
    Granted { limit: Cost },
    /// The run was rejected, and has work to undo.
    Compensating { by: String },
    /// A try at undoing `step`'s work was charged. `undo` is its place in [`State::undos`](crate::State::undos).
    UndoStarted { undo: u32, step: StepPath, attempt: u32, limit: u32 },
    /// The work was undone.
    Undone { undo: u32, step: StepPath },
    /// That try failed. It is tried `again` after that wait, or not at all.
    UndoFailed { undo: u32, step: StepPath, error: Reason, again: Option<Span> },
    /// The run ended.
    Ended { ending: Ending },
    /// A group's list was its first, or had `new` items. `labels` is the stored list of what people call them.
    Listed { step: StepPath, new: Vec<Item>, labels: Option<Digest> },
    /// The running attempt's work has landed.
    Landed { step: StepPath },
    /// A step that had started was called with these other arguments.
    Diverged { step: StepPath, arguments: Box<Arguments> },
    /// A diverged step keeps its stored value for the rest of the run.
    ValueKept { step: StepPath },
    /// A step's work may have been done, though not by any attempt on record.
    Suspected { step: StepPath, suspicion: Suspicion },
    /// The work `undo` was done under the same key as the earlier work `into`, so the two are undone as one.
    UndoMerged { undo: u32, into: u32 },
    /// The host's own code failed between steps.
    Raised { failure: RecordedFailure },
    /// That failure is over: the run went on, or a person answered.
    Recovered,
    /// The run was restored from a backup.
    Restored,
    /// A job's engine was denied these tool calls.
    Denied { step: StepPath, denials: Vec<String> },
    /// From now on its drivers run at most this many attempts at once.
    Limited { jobs: u32 },
    /// The tier's wait began although its notification has not gone out, which is still being tried.
    WaitStarted { gate: u32 },
    /// The running iteration met an outage, and one of the step's waits was charged: the `used`th of `limit`.
    Unavailable { step: StepPath, failure: RecordedFailure, wait: Span, used: u32, limit: u32 },
    /// That wait is over, and the same iteration runs again, with its whole time limit.
    Resumed { step: StepPath, within: Option<Span> },
    /// A job waits for the exhausted `engine` of the attempt at this `place`, and one of its waits was charged.
    EngineAwaited { step: StepPath, engine: Engine, place: u32, wait: Span, used: u32, limit: u32 },
    /// A job's running attempt waits for its verifier, and one of its waits was charged.
    VerifierAwaited { step: StepPath, failure: RecordedFailure, wait: Span, used: u32, limit: u32 },
    /// A step sleeps for this long.
    Sleeping { step: StepPath, wait: Span },
    /// A step waits for a message, for this long at most.
    Listening { step: StepPath, topic: Label, wait: Option<Span> },
    /// A sleep or a receive that completed in an earlier generation is not done again.
    ResultKept { step: StepPath },
    /// A message is held for the run. They are numbered from 1.
    MessageSent { number: u32, topic: Label, value: Digest, key: Option<Digest> },
    /// A step consumed that message.
    MessageTaken { number: u32, topic: Label, step: StepPath },
    /// The run ended before it had taken this many messages.
    MessagesStripped { count: u32 },
    /// A step's failure is final, where a gate would have opened for this cause.
    GaveUp { step: StepPath, diagnosis: Diagnosis, cause: Cause },
    /// A worker began this pass, counted since the run last got further.
    PassStarted { pass: u32, limit: u32 },
    /// A worker's pass failed, and the next is due after this wait.
    PassFailed { wait: Span },
    /// So many passes in a row got nowhere that workers leave the run to a person.
    Stalled { passes: u32 },
    /// Whoever started the run will not drive it, so any worker may at once.
    Queued,
    /// Money was set aside for the iteration that starts next. These `pools` keep its place under the number `hold`.
    Reserved { step: StepPath, need: Need, hold: Option<u64>, pools: Vec<Label> },
    /// An iteration was cut off before it reported any cost, so its reservation counts as spent.
    Forfeited { step: StepPath, amount: Cost },
    /// The running iteration charged more when the run was already past its limit, and must stop.
    Overspent { step: StepPath },
    /// It has stopped. That is no failure, and it starts again once it can be paid for.
    StoppedForCost { step: StepPath },
    /// A pool keeps a step out, for this long if that is known.
    PoolAwaited { step: StepPath, pool: Label, bar: Bar, wait: Option<Span> },
    /// An operator has changed or reopened a pool that kept steps out.
    PoolChanged { pool: Label },
    /// A pool has not adopted all that the run `declared` of it, and has `kept` these limits.
    PoolKept { pool: Label, declared: PoolLimits, kept: PoolLimits },
    /// A step, with all inside it, runs again under new keys and the instruction that this gate took.
    SentBack { step: StepPath, gate: u32 },
    /// A host's step came after work that this gate sent back, and goes back too if it is now given other inputs.
    Follows { step: StepPath, gate: u32 },
    /// A step's work was declined at this gate, so no later step may use it.
    Withdrawn { step: StepPath, gate: u32 },
    /// The response to this gate has the work `undo` compensated while the run goes on.
    UndoOwed { undo: u32, step: StepPath, gate: u32 },
    /// A step is to be gone through again. One that holds steps and `keeps_steps` goes on with those that it has.
    Reopened { step: StepPath, why: Reopening, keeps_steps: bool },
    /// The run has this successor.
    Succeeded { successor: RunId, by: String },
    /// From here on the history is that of `run`, the successor of `previous`.
    Rerun { run: RunId, previous: RunId, by: String },
    /// A successor's list leaves out items whose work has landed.
    Displaced { step: StepPath },
    /// Some of the run's commits are lost.
    LossNoted,
}

/// An item that a group has not met before.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
pub struct Item {
    /// The keyed digest of its value, or of the field that identifies it.
    pub id: Digest,
    /// How many equal items come before it in the list.
    pub occurrence: u32,
    /// Its name within the group, for the rest of the run.
    pub number: u32,
    /// Its place in this list, from 0.
    pub place: u32,
}

/// Why irreversible work that is about to start may have been done already.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize, Archive, Freeze, Thaw)]
#[serde(rename_all = "kebab-case")]
pub enum Suspicion {
    /// The run may have come this far after its backup was made.
    Restored,
    /// This step, which has diverged, was recorded with the same function and arguments.
    Repeats(StepPath),
    /// It was running when the earlier run ended.
    Stopped,
    /// It has been done, and is to be done again for this reason.
    Done(Reopening),
    /// It is new, and may be another form of landed work that its list or its plan no longer has.
    Replaces,
}

/// What pays for an attempt or a generation.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum PaidBy {
    /// The step has used fewer than its limit.
    Budget { limit: u32 },
    /// The limit is spent, but the step has not yet run in this generation.
    FirstInGeneration { limit: u32 },
    /// The response to this gate.
    Response { gate: u32, limit: u32 },
    /// The wait for an exhausted engine, which was the `used`th of `limit`.
    Wait { used: u32, limit: u32 },
    /// The round that the response to this gate began.
    Round { gate: u32 },
    /// The limit is spent, but a person has had the run go on as a successor.
    Rerun { limit: u32 },
}

/// How a step came to be complete.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize, Archive, Freeze, Thaw)]
#[serde(rename_all = "kebab-case")]
pub enum Completion {
    /// It ran.
    Ran,
    /// A person accepted the gap.
    Gap,
    /// A person confirmed that its work had landed.
    Confirmed,
    /// A person approved.
    Approved,
    /// A person confirmed that it is the work which another step did.
    Reused,
    /// Its sleep is over, or it has its message.
    Waited,
    /// Its timeout passed with no message.
    Unheard,
    /// Its condition was false.
    Skipped,
    /// Its failure was final.
    GaveUp,
    /// A person declined it, or an approval inside it whose decline it did not catch.
    Declined,
    /// Something that it needs was declined.
    Withheld,
    /// A person answered its question.
    Answered,
    /// A person said that its earlier work stands.
    Kept,
}

impl Completion {
    /// Whether the run goes on without what the step should have made.
    pub fn is_gap(self) -> bool {
        matches!(self, Self::Gap | Self::GaveUp)
    }
}

/// Why the rules turned to a person.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize, Archive, Freeze, Thaw)]
#[serde(rename_all = "kebab-case")]
pub enum Cause {
    /// This diagnosis is never retried automatically.
    NotRetried,
    /// No attempt is left.
    AttemptsSpent { used: u32, limit: u32 },
    /// No generation is left.
    GenerationsSpent { used: u32, limit: u32 },
    /// Two generations in a row failed alike.
    Breaker,
    /// The wait before the next attempt is longer than the time left.
    PastDeadline { wait: Span, left: Span },
    /// A new generation would repeat this step's committed work.
    Committed { step: StepPath },
    /// The job goes to no further engine.
    Chain(StopReason),
    /// The step is an approval.
    Approval,
    /// The cost limit is reached.
    OverBudget { spent: Cost, limit: Cost },
    /// The step was approved for this other question, or with this other artifact shown.
    ApprovedOther { question: String, artifact: Option<Digest> },
    /// The arguments with these `names` differ. `was` and `now` are the stored arguments of the two calls.
    Diverged { names: Vec<String>, was: Option<Digest>, now: Option<Digest> },
    /// The work may have been done already.
    Suspected(Suspicion),
    /// A service is unavailable, and no wait is left.
    WaitsSpent { used: u32, limit: u32 },
    /// A service is unavailable for longer than any one wait may be.
    WaitTooLong { wait: Span, longest: Span },
    /// No message came on this topic before the step's timeout.
    NoMessage { topic: Label },
    /// The final failure of this step was not caught.
    Uncaught { step: StepPath },
    /// This many of a worker's passes in a row raised or died, and got no further.
    PassesSpent { passes: u32 },
    /// What the step `needs` does not fit in what is left of the cost limit.
    WouldExceed { spent: Cost, needs: Cost, limit: Cost },
    /// A pool keeps the step out. Of all the runs that it keeps out for this reason, only one is to `tell` a person.
    Pool { pool: Label, bar: Bar, tell: bool },
    /// This piece of work was declined, and every try at undoing it has failed.
    NotUndone { undo: u32 },
}

/// Where a gate stands on the ladder.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize, Archive, Freeze, Thaw)]
#[serde(rename_all = "kebab-case")]
pub enum Rung {
    /// On this tier `of` that many, for this long.
    Tier { tier: u32, of: u32, wait: Span },
    /// At the ladder's end.
    Parked,
}

/// What the breaker compares between two generations.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize, Archive, Freeze, Thaw)]
pub struct Fingerprint {
    /// The first failure's signature.
    pub signature: Option<Signature>,
    /// What the sub-workflow was given, by its host and by people.
    pub inputs: Digest,
    /// The failure's state token.
    pub state: Option<String>,
    /// How many `fixed` responses it has seen.
    pub fixes: u32,
    /// Whether the failure said that the outside changes with time.
    pub retry_after: bool,
}

/// How a run ended.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize, Archive, Freeze, Thaw)]
#[serde(rename_all = "kebab-case")]
pub enum Ending {
    /// Every step completed.
    Completed { artifact: Option<Digest> },
    /// A person rejected it, and compensation is over.
    Rejected { by: String },
    /// The deadline passed.
    TimedOut,
    /// An operator cancelled it: the one named, or one who stopped its engine.
    Cancelled { by: Option<String> },
    /// It was one job, and that ended in a failure chain.
    Failed,
}
