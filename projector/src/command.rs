//! What a host or a person can ask of a run.
//!
//! These types are stored. Any change but a new last variant needs a new format version.

use crate::{derives::*, types::*};

/// Names one iteration, so that a result from a superseded driver or attempt can be refused.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct Ticket {
    /// The driver's place among the run's drivers, from 1.
    pub driver: u32,
    /// The step.
    pub step: StepPath,
    /// Its attempt, or its generation.
    pub attempt: u32,
    /// The attempt's iteration.
    pub iteration: u32,
}

/// How a job's attempt ended, as its door and its host saw it. No rule reads `reason`.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct EngineReport {
    /// How it ended.
    pub ending: Category,
    /// The result, if it finished.
    pub artifact: Option<Digest>,
    /// For people.
    pub reason: String,
    /// For the breaker.
    pub signature: Option<Signature>,
    /// Whether work landed, if the door knows.
    pub committed: Option<bool>,
    /// The working directory's fingerprint, now that all the engine's processes are gone.
    pub tree: Option<Digest>,
    /// Whether changes that were made in isolation no longer apply.
    pub unapplied: bool,
    /// The tokens used, if the door knows.
    pub tokens: Option<u64>,
    /// How long until an exhausted engine is back, if the door knows.
    pub retry_after: Option<Span>,
}

impl EngineReport {
    /// An ending, and nothing more.
    pub fn of(ending: Category) -> Self {
        Self {
            ending,
            artifact: None,
            reason: String::new(),
            signature: None,
            committed: None,
            tree: None,
            unapplied: false,
            tokens: None,
            retry_after: None,
        }
    }
}

/// Why a driver left.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize, Archive, Freeze, Thaw)]
#[serde(rename_all = "kebab-case")]
pub enum Departure {
    /// It had done all that it could.
    Idle,
    /// An operator interrupted it, so the run waits for one.
    Interrupted,
    /// Its process was stopping, or could not go on. Any other may.
    Stopped,
    /// It had done all that it could before this time.
    Until(Time),
    /// It was a worker's, and its pass raised an error or was cut short.
    Failed,
}

/// What a notification is about.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum About {
    /// This gate, on its present rung.
    Gate(u32),
    /// How the run ended.
    End,
}

/// A request to a run. `driver` is always the asking driver's place among the run's drivers. `late` says
/// why an iteration had been told to stop, if that was before its result came.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
#[expect(missing_docs, reason = "each variant's line says what its fields are")]
pub enum Command {
    /// Start the run.
    Start { run: RunId, setup: Setup },
    /// Become its driver, in place of a `dead` one if there is any.
    Drive { lease: Lease, dead: Option<Lease> },
    /// Stop driving.
    Release { driver: u32, departure: Departure },
    /// Adopt an edited workflow.
    Reload { driver: u32, workflow: Digest, tiers: Vec<Tier> },
    /// Move a step on, given a digest of its inputs and the gaps upstream of it. A host's step may have
    /// `arguments`, and a job a `folder` that it works in. `admission` is what its pools have just said.
    /// `recalls` is the state's [count](crate::State::recalls) from when its host read the artifacts before it.
    Begin {
        driver: u32,
        step: StepPath,
        spec: Spec,
        inputs: Digest,
        gaps: Vec<StepPath>,
        arguments: Option<Box<Arguments>>,
        folder: Option<Digest>,
        admission: Option<Box<Admission>>,
        recalls: u32,
    },
    /// The iteration has cost this much so far. Sending it again charges nothing more.
    Charge { ticket: Ticket, total: Cost },
    /// The iteration succeeded, and perhaps `committed` work that cannot be repeated.
    Complete {
        ticket: Ticket,
        artifact: Option<Digest>,
        cost: Option<Cost>,
        committed: bool,
        late: Option<Interruption>,
    },
    /// The iteration failed.
    Fail { ticket: Ticket, failure: RecordedFailure, cost: Option<Cost>, late: Option<Interruption> },
    /// The generator made a valid plan, which has steps with these names.
    Plan {
        ticket: Ticket,
        plan: Digest,
        names: Vec<StepPath>,
        cost: Option<Cost>,
        late: Option<Interruption>,
    },
    /// The job's working directory has this fingerprint, before the attempt can change it.
    Survey { ticket: Ticket, tree: Option<Digest> },
    /// The job's attempt ended.
    Report { ticket: Ticket, word: Box<EngineReport>, cost: Option<Cost>, late: Option<Interruption> },
    /// The processes of the job's held attempt are gone, and its directory has this fingerprint.
    /// Its door may have written that work `landed`.
    Settle { driver: u32, step: StepPath, tree: Option<Digest>, landed: bool },
    /// Everything inside this sub-workflow or group is done.
    Conclude { driver: u32, step: StepPath, artifact: Option<Digest> },
    /// The host has no more steps.
    Finish { driver: u32, artifact: Option<Digest> },
    /// Answer a gate.
    Respond { gate: u32, answer: Answer },
    /// Pass an unanswered gate up the ladder.
    Climb { gate: u32 },
    /// Claim one try at sending a notification. Exports hold this name, which is why it says "signal".
    Signal { about: About, sender: Lease },
    /// Report how that sender's try went.
    Signalled { about: About, sender: Lease, error: Option<String> },
    /// Record that the deadline has passed.
    Expire,
    /// End the run, because an operator asks.
    Cancel { by: String },
    /// Start the next try at a compensation, or end the run if none is left.
    Compensate { driver: u32 },
    /// Report how that try went.
    Compensated { driver: u32, error: Option<String> },
    /// The open group's items are known by these digests, in this order. `labels` is the stored list of
    /// what people call them.
    List { driver: u32, step: StepPath, items: Vec<Digest>, labels: Option<Digest> },
    /// The iteration's work has landed, however it ends.
    Land { ticket: Ticket },
    /// The host's own code failed between steps.
    Raise { driver: u32, failure: RecordedFailure },
    /// The host's own code went as far as the steps let it.
    Pass { driver: u32 },
    /// The run was restored from a backup, after which it may have gone on.
    Restore,
    /// The job's engine was denied these tool calls.
    NoteDenials { ticket: Ticket, denials: Vec<String> },
    /// At most this many attempts may run at once, also under later drivers.
    Limit { driver: u32, jobs: u32 },
    /// Hold a message for the run. One whose `key` has been seen changes nothing.
    Send { topic: Label, value: Digest, key: Option<Digest> },
    /// As `Drive`, for a worker. Nobody watches its passes, so those that get nowhere are counted.
    Serve { lease: Lease, dead: Option<Lease> },
    /// The final failure or the decline of `origin` was not caught inside this sub-workflow.
    GiveUp { driver: u32, step: StepPath, origin: StepPath },
    /// The verifier of the job's running attempt is unavailable, and would like to be asked again.
    Postpone { ticket: Ticket, failure: RecordedFailure },
    /// As `Start`, from a host that leaves the driving to a worker.
    Enqueue { run: RunId, setup: Setup },
    /// An operator has changed or reopened this pool, so what it said before may no longer hold.
    Nudge { pool: Label, news: PoolNews },
    /// This pool has not adopted all that the run `declared` of it, and has `kept` these limits.
    NotePool { pool: Label, declared: PoolLimits, kept: PoolLimits },
    /// The decline of `origin` was not caught by the host's own code.
    Refuse { driver: u32, origin: StepPath },
    /// Name the one successor of a run that has ended, in place of a `void` one whose id another run took first.
    Succeed { successor: RunId, by: String, void: Option<RunId> },
    /// Go on as that successor. Its history is the earlier run's, and then this command.
    Rerun(Box<RerunOrder>),
    /// A salvage has found that some of the run's commits are lost.
    NoteLoss,
}
