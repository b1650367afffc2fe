//! Format 1, frozen: nothing in this file may change.
//!
//! A type that is imported here has so far only gained variants. Before its fields change, its
//! present form is copied into this file. The stored ledgers in `fixtures/formats/1` hold it to that.
#![expect(missing_docs, reason = "the present types of the same names say what these mean")]

use crate::reroute::{Dispatch, Paid, Routing};
use crate::{About, Category, Cause, Completion, Departure, Fingerprint, PaidBy, Rung, Ticket, derives::*};
use crate::{Allowance, Cost, Datum, Diagnosis, Digest, FailureKind, Lease, Offer, RunId};
use crate::{Kind, Signature, Span, StepPath, Terms, Tier, Time};

#[derive(Serialize, Deserialize)]
pub struct Commit {
    /// Always 1, so that a commit's first byte says its format.
    pub rules: u16,
    pub at: Time,
    pub command: Command,
    pub events: Vec<Event>,
}

#[derive(Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Command {
    Start { run: RunId, setup: Setup },
    Drive { lease: Lease, dead: Option<Lease> },
    Release { driver: u32, departure: Departure },
    Reload { driver: u32, workflow: Digest, tiers: Vec<Tier> },
    Begin { driver: u32, step: StepPath, spec: Spec, inputs: Digest, gaps: Vec<StepPath> },
    Charge { ticket: Ticket, total: Cost },
    Complete { ticket: Ticket, artifact: Option<Digest>, cost: Option<Cost>, committed: bool },
    Fail { ticket: Ticket, failure: Failure, cost: Option<Cost> },
    Plan { ticket: Ticket, plan: Digest, names: Vec<StepPath>, cost: Option<Cost> },
    Survey { ticket: Ticket, tree: Option<Digest> },
    Report { ticket: Ticket, word: Box<EngineReport>, cost: Option<Cost> },
    Settle { driver: u32, step: StepPath, tree: Option<Digest>, landed: bool },
    Conclude { driver: u32, step: StepPath, artifact: Option<Digest> },
    Finish { driver: u32, artifact: Option<Digest> },
    Respond { gate: u32, answer: Answer },
    Climb { gate: u32 },
    Signal { about: About, sender: Lease },
    Signalled { about: About, sender: Lease, error: Option<String> },
    Expire,
    Cancel { by: String },
    Compensate { driver: u32 },
    Compensated { driver: u32, error: Option<String> },
}

#[derive(Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Event {
    RunStarted {
        run: RunId,
        setup: Setup,
    },
    Reloaded {
        workflow: Digest,
        tiers: Vec<Tier>,
    },
    DriverTook {
        lease: Lease,
    },
    DriverLeft {
        departure: Departure,
    },
    Declared {
        step: StepPath,
        spec: Spec,
        allowance: Allowance,
        inputs: Digest,
        newcomer: bool,
    },
    AttemptStarted {
        step: StepPath,
        attempt: u32,
        warrant: PaidBy,
        within: Option<Span>,
        key: u32,
    },
    GenerationStarted {
        step: StepPath,
        generation: u32,
        warrant: PaidBy,
        within: Option<Span>,
    },
    GroupOpened {
        step: StepPath,
    },
    Planned {
        step: StepPath,
        plan: Digest,
        names: Vec<StepPath>,
    },
    Critiqued {
        step: StepPath,
        iteration: u32,
        critique: String,
    },
    IterationStarted {
        step: StepPath,
        iteration: u32,
        limit: u32,
    },
    Charged {
        step: StepPath,
        amount: Cost,
    },
    AttemptFailed {
        step: StepPath,
        attempt: u32,
        failure: Failure,
        diagnosis: Diagnosis,
    },
    Routed {
        step: StepPath,
        route: Box<Route>,
    },
    Surveyed {
        step: StepPath,
        tree: Option<Digest>,
    },
    AttemptHeld {
        step: StepPath,
        failure: Failure,
    },
    Dispatched {
        step: StepPath,
        dispatch: Dispatch,
        reason: String,
        tokens: Option<u64>,
    },
    AttemptStopped {
        step: StepPath,
        in_doubt: bool,
    },
    LimitRaised {
        step: StepPath,
        to: Span,
    },
    Scheduled {
        step: StepPath,
        wait: Span,
        used: u32,
        limit: u32,
    },
    Exhausted {
        step: StepPath,
        used: u32,
        limit: u32,
    },
    GenerationFailed {
        step: StepPath,
        generation: u32,
        origin: StepPath,
        failure: Failure,
        print: Box<Fingerprint>,
        previous: Option<Box<Fingerprint>>,
        diagnosis: Diagnosis,
    },
    GenerationKept {
        step: StepPath,
        committed: StepPath,
    },
    DoubtLifted {
        step: StepPath,
    },
    Completed {
        step: StepPath,
        artifact: Option<Digest>,
        how: Completion,
        committed: bool,
    },
    GateOpened {
        gate: u32,
        step: StepPath,
        diagnosis: Diagnosis,
        cause: Cause,
        rung: Rung,
        offers: Vec<Offer>,
    },
    GateClimbed {
        gate: u32,
        rung: Rung,
    },
    GateClosed {
        gate: u32,
    },
    SignalStarted {
        about: About,
        sender: Lease,
        attempt: u32,
    },
    SignalSent {
        about: About,
    },
    SignalFailed {
        about: About,
        error: String,
        again: Option<Span>,
    },
    Responded {
        gate: u32,
        answer: Answer,
    },
    Consumed {
        gate: u32,
    },
    Stripped {
        gate: u32,
    },
    Granted {
        limit: Cost,
    },
    Compensating {
        by: String,
    },
    UndoStarted {
        undo: u32,
        step: StepPath,
        attempt: u32,
        limit: u32,
    },
    Undone {
        undo: u32,
        step: StepPath,
    },
    UndoFailed {
        undo: u32,
        step: StepPath,
        error: String,
        again: Option<Span>,
    },
    Ended {
        ending: Ending,
    },
}

#[derive(Serialize, Deserialize)]
pub struct Setup {
    pub budget: Budget,
    pub tiers: Vec<Tier>,
    pub inputs: Vec<Datum>,
    pub workflow: Option<Digest>,
    pub on_end: bool,
}

#[derive(Serialize, Deserialize)]
pub struct Budget {
    pub iterations: u32,
    pub attempts: u32,
    pub generations: u32,
    pub escalations: u32,
    pub cost: Option<Cost>,
    pub timeout: Span,
    pub backoff: Span,
}

#[derive(Serialize, Deserialize)]
pub struct Spec {
    pub kind: Kind,
    pub limits: Limits,
    pub timeouts: Vec<Span>,
    pub irreversible: bool,
    pub optional: bool,
    pub compensator: Option<String>,
}

#[derive(Serialize, Deserialize)]
pub struct Limits {
    pub iterations: Option<u32>,
    pub attempts: Option<u32>,
    pub generations: Option<u32>,
    pub backoff: Option<Span>,
}

#[derive(Serialize, Deserialize)]
pub struct EngineReport {
    pub ending: Category,
    pub artifact: Option<Digest>,
    pub reason: String,
    pub signature: Option<Signature>,
    pub committed: Option<bool>,
    pub tree: Option<Digest>,
    pub unapplied: bool,
    pub tokens: Option<u64>,
}

#[derive(Serialize, Deserialize)]
pub struct Failure {
    pub kind: FailureKind,
    pub message: String,
    pub signature: Option<Signature>,
    pub missing: Vec<String>,
    pub retry_after: Option<Span>,
    pub state: Option<String>,
    pub committed: Option<bool>,
}

#[derive(Serialize, Deserialize)]
pub struct Answer {
    pub response: Response,
    pub by: String,
    pub note: Option<String>,
}

#[derive(Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Response {
    Retry,
    Provide(Vec<Datum>),
    Instruct(String),
    Fixed(String),
    AcceptGap,
    Confirm(Option<Digest>),
    Approve,
    Grant(Cost),
    Reject,
}

#[derive(Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Ending {
    Completed { artifact: Option<Digest> },
    Rejected { by: String },
    TimedOut,
    Cancelled { by: String },
    Failed,
}

#[derive(Serialize, Deserialize)]
pub struct Route {
    pub facts: Facts,
    pub routing: Routing,
}

#[derive(Serialize, Deserialize)]
pub struct Facts {
    pub terms: Terms,
    pub irreversible: bool,
    pub max_attempts: u32,
    pub history: Vec<Dispatch>,
    pub paid: Paid,
}
