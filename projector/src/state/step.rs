//! What the fold keeps of one step.

use super::{Chain, given, items, keys};
use crate::{Cause, Completion, Fingerprint, Suspicion, derives::*, types::*};

/// One step path, over all generations.
#[derive(Debug, Clone, PartialEq, Eq, Archive, Freeze, Thaw)]
pub struct StepState {
    /// Its place among the steps, in the order that they were met.
    pub order: u32,
    /// What its host last declared.
    pub spec: Spec,
    /// The limits that hold for it.
    pub allowance: Allowance,
    /// Whether it was named only in a later plan or list.
    pub newcomer: bool,
    /// The digest of what it was last given.
    pub inputs: Digest,
    /// What it was last called with, if its host said.
    pub arguments: Option<Box<Arguments>>,
    /// The other call that it has met since it last started.
    pub(crate) divergence: Option<Box<Divergence>>,
    /// Whether a person has said that it keeps its stored value, whatever it is called with.
    pub keeps_value: bool,
    /// For a job: its stored working directory.
    pub folder: Option<Digest>,
    /// Where it stands.
    pub phase: Phase,
    /// Attempts or generations started.
    pub used: u32,
    /// Outages waited out.
    pub waits: u32,
    /// How often an iteration has been put off, by a wait or for cost. It tells their executions apart.
    pub reruns: u32,
    /// That count, when an iteration last ran again.
    pub resumed_after: u32,
    /// What its latest iteration's work returned, if that waited for an unavailable verifier.
    pub draft: Option<Option<Digest>>,
    /// For a sleep or a receive: when its time is up. It holds across generations.
    pub(crate) due: Option<Time>,
    /// For a sleep or a receive: how it completed. That too holds across generations.
    pub(crate) kept: Option<(Option<Digest>, Completion)>,
    /// Why its latest final failure would have opened a gate.
    pub gave_up: Option<Box<(Diagnosis, Cause)>>,
    /// The iteration that its latest attempt reached.
    pub iteration: u32,
    /// The critique that feeds that attempt's running or next iteration.
    pub critique: Option<String>,
    /// The driver that started its latest iteration.
    pub driver: u32,
    /// Whether it has started in the current generation.
    pub ran: bool,
    /// Tiers used.
    pub escalations: u32,
    /// Whether it has reached the ladder's end.
    pub has_parked: bool,
    /// How far it has moved along its list of time limits.
    pub timeouts: u32,
    /// The sum of its reported costs.
    pub cost: Cost,
    /// What its latest iteration has reported.
    pub iteration_cost: Option<Cost>,
    /// Whether its latest attempt has reported a cost.
    pub priced: bool,
    /// How many of its attempts have not.
    pub(super) unpriced: u32,
    /// What was set aside for its latest iteration.
    pub reservation: Option<Box<Reservation>>,
    /// Whether that counts as spent, for want of a report.
    pub(super) has_forfeited: bool,
    /// Whether its latest iteration has been told to stop for cost.
    pub has_overspent: bool,
    /// Its failures, oldest first.
    pub failures: Vec<Failed>,
    /// The gates whose responses it has consumed, oldest first.
    pub responses: Vec<u32>,
    /// What those responses gave.
    pub(crate) given: given::Given,
    /// The inputs under which a person accepted its gap.
    pub gap: Option<Digest>,
    /// How often it has completed.
    pub completions: u32,
    /// The artifact that it last completed with.
    pub artifact: Option<Digest>,
    /// The number of its latest attempt's idempotency key.
    pub key: u32,
    pub(crate) keys: keys::Keys,
    /// Its work in [`State::undos`](super::State::undos), oldest first.
    pub(crate) undos: Vec<u32>,
    /// Whether its latest attempt has said that its work landed.
    pub landed: bool,
    /// The run's count of restores when a person last said whether its work had landed.
    pub(crate) restores: u32,
    /// The fingerprint of the call about which a person has been asked whether it repeats another.
    pub(crate) asked_about: Option<Digest>,
    /// Attempts since its last completion that may have landed.
    pub doubts: u32,
    /// Whether it has completed work that must not be repeated blind.
    pub committed: bool,
    /// For a job: its attempts and decisions.
    pub chain: Chain,
    /// For a sub-workflow: the step whose failure dooms this generation.
    pub failing: Option<StepPath>,
    /// For a sub-workflow: how its last generation failed.
    pub fingerprint: Option<Box<Fingerprint>>,
    /// For a generated sub-workflow: this generation's plan.
    pub plan: Option<Digest>,
    /// For a generated sub-workflow: the steps of its first plan, sorted.
    pub names: Option<std::sync::Arc<[StepPath]>>,
    /// For a group: the items that it has met, once it has had a list.
    pub(crate) items: Option<items::Items>,
    /// The run's count of completions when it last started, and when it last completed.
    pub(crate) began_at: u64,
    pub(crate) completed_at: u64,
    /// The run's count of revised artifacts when it last completed.
    pub(crate) revisions: u32,
    /// What pays for its next attempt, besides its budget and its own gates.
    pub(crate) payer: Option<Payer>,
    /// Whether it has been sent back, and has not completed since.
    pub is_sent_back: bool,
    /// The latest gate that sent back work which came before it.
    pub(crate) follows: Option<u32>,
    /// The gate at which its work was declined.
    pub withdrawn: Option<u32>,
    /// Why a person must be asked before its work starts again.
    pub suspicion: Option<Suspicion>,
    /// Whether its list or its plan may have left out landed work of an earlier run.
    pub(crate) has_displaced: bool,
}

/// A person's decision that has several steps run again, and pays for one attempt of each.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Archive, Freeze, Thaw)]
pub(crate) enum Payer {
    /// The response to this gate.
    Round(u32),
    Rerun,
}

/// A call that differs from the one which a step recorded.
#[derive(Debug, Clone, PartialEq, Eq, Archive, Freeze, Thaw)]
pub(crate) struct Divergence {
    /// Where the step stood before.
    pub phase: Phase,
    /// The arguments that its gate shows.
    pub arguments: Arguments,
}

/// Where a step stands.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Archive, Freeze, Thaw)]
pub enum Phase {
    /// It has not started in this generation.
    Idle,
    /// An iteration, or a generator, runs until this time.
    Running(Option<Time>),
    /// Its attempt is between two iterations, with this much time left.
    Paused(Option<Span>),
    /// Its job's attempt failed with this much time left, and its directory has yet to be compared.
    Held(Option<Span>),
    /// Its own steps may run.
    Open,
    /// Its next attempt is due at this time.
    Backoff(Time),
    /// Its iteration met an outage, or its job's engines are exhausted. It goes on at this time.
    Outage(Time),
    /// Its iteration was stopped for cost, and runs again once it can be paid for.
    Unfunded,
    /// It sleeps until this time.
    Asleep(Time),
    /// It waits for a message, until this time at most.
    Listening(Option<Time>),
    /// It waits at this gate.
    Gated(u32),
    /// This gate's response will pay for its next attempt.
    Paid(u32),
    /// It has no attempt left in this generation.
    Exhausted,
    /// The run's ending stopped it.
    Stopped,
    /// It completed, with this artifact.
    Done(Option<Digest>, Completion),
}

/// One failed attempt or generation.
#[derive(Debug, Clone, PartialEq, Eq, Archive, Freeze, Thaw)]
pub struct Failed {
    /// The attempt or generation.
    pub attempt: u32,
    /// For a generation: the step that failed in it.
    pub origin: Option<StepPath>,
    /// What was reported.
    pub failure: RecordedFailure,
    /// What the rules made of it.
    pub diagnosis: Diagnosis,
}

impl StepState {
    /// For work that begins with no attempt to name its key.
    pub(super) fn leave_retired_keys(&mut self) {
        if self.keys.standing.is_empty() {
            self.key = self.keys.next;
        }
    }

    pub(super) fn new(order: u32, spec: Spec, allowance: Allowance) -> Self {
        Self {
            order,
            spec,
            allowance,
            newcomer: false,
            inputs: Digest::default(),
            arguments: None,
            divergence: None,
            keeps_value: false,
            folder: None,
            phase: Phase::Idle,
            used: 0,
            waits: 0,
            reruns: 0,
            resumed_after: 0,
            draft: None,
            due: None,
            kept: None,
            gave_up: None,
            iteration: 0,
            critique: None,
            driver: 0,
            ran: false,
            escalations: 0,
            has_parked: false,
            timeouts: 0,
            cost: Cost::default(),
            iteration_cost: None,
            priced: false,
            unpriced: 0,
            reservation: None,
            has_forfeited: false,
            has_overspent: false,
            failures: Vec::new(),
            responses: Vec::new(),
            given: given::Given::default(),
            gap: None,
            completions: 0,
            artifact: None,
            key: 0,
            keys: keys::Keys::default(),
            undos: Vec::new(),
            landed: false,
            restores: 0,
            asked_about: None,
            doubts: 0,
            committed: false,
            chain: Chain::default(),
            failing: None,
            fingerprint: None,
            plan: None,
            names: None,
            items: None,
            began_at: 0,
            completed_at: 0,
            revisions: 0,
            payer: None,
            is_sent_back: false,
            follows: None,
            withdrawn: None,
            suspicion: None,
            has_displaced: false,
        }
    }
}

/// What was set aside for a step's latest iteration.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Archive, Freeze, Thaw)]
pub struct Reservation {
    /// How much.
    pub need: Need,
    /// The number under which its pools keep its place.
    pub hold: Option<u64>,
    /// How that iteration went.
    pub upshot: Upshot,
    pub(crate) kin: Digest,
}
