//! What a host or a person can ask of a run.
//!
//! These types are stored. A change to any of them is a new format version.

use crate::{derives::*, words::*};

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

/// What a signal tells of.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum About {
    /// This gate, on its present rung.
    Gate(u32),
    /// How the run ended.
    End,
}

/// A request to a run. `driver` is always the asking driver's place among the run's drivers.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
#[expect(missing_docs, reason = "each variant's line says what its fields are")]
pub enum Command {
    /// Start the run.
    Start { run: RunId, setup: Setup },
    /// Become its driver, in place of a `dead` one if there is any.
    Drive { lease: Lease, dead: Option<Lease> },
    /// Stop driving.
    Release { driver: u32, interrupted: bool },
    /// Adopt an edited workflow.
    Reload { driver: u32, workflow: Digest, tiers: Vec<Tier> },
    /// Move a step on, given a digest of its inputs and the gaps upstream of it.
    Begin { driver: u32, step: StepPath, spec: Spec, inputs: Digest, gaps: Vec<StepPath> },
    /// The iteration has cost this much so far. Sending it again charges nothing more.
    Charge { ticket: Ticket, total: Cost },
    /// The iteration succeeded, and perhaps `committed` work that cannot be repeated.
    Complete { ticket: Ticket, artifact: Option<Digest>, cost: Option<Cost>, committed: bool },
    /// The iteration failed.
    Fail { ticket: Ticket, failure: Failure, cost: Option<Cost> },
    /// The generator made a valid plan, which has steps with these names.
    Plan { ticket: Ticket, plan: Digest, names: Vec<StepPath>, cost: Option<Cost> },
    /// Everything inside this sub-workflow or group is done.
    Conclude { driver: u32, step: StepPath, artifact: Option<Digest> },
    /// The host has no more steps.
    Finish { driver: u32, artifact: Option<Digest> },
    /// Answer a gate.
    Respond { gate: u32, answer: Answer },
    /// Pass an unanswered gate up the ladder.
    Climb { gate: u32 },
    /// Claim one try at a signal.
    Signal { about: About, sender: Lease },
    /// Report how that sender's try went.
    Signalled { about: About, sender: Lease, error: Option<String> },
    /// Record that the deadline has passed.
    Expire,
    /// End the run, on an operator's word.
    Cancel { by: String },
    /// Start the next try at a compensation, or end the run if none is left.
    Compensate { driver: u32 },
    /// Report how that try went.
    Compensated { driver: u32, error: Option<String> },
}
