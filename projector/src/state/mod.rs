//! The projection: everything that the events so far add up to.

mod apply;
mod chain;
mod gates;
mod given;
pub(crate) mod items;
pub(crate) mod keys;
mod messages;
mod query;
mod scope;
mod table;
mod undo;
mod waits;

pub use chain::{Chain, Link};
pub use items::Listed;
pub use query::{Duty, Status};
pub use scope::ScopeState;
pub use table::Table;
pub use waits::{Awaited, Wait};

use crate::{Cause, Completion, Departure, Ending, Fingerprint, Rung, derives::*, types::*};

/// A run's checkpoint and budgets. Copies are cheap, whatever the run's size.
#[derive(Debug, Clone, PartialEq, Eq, Archive, Freeze, Thaw)]
pub struct State {
    /// The run.
    pub run: RunId,
    /// When it started, if it has.
    pub started: Option<Time>,
    /// The time of its last event.
    pub now: Time,
    /// What it declared. A grant changes the cost limit here.
    pub setup: Setup,
    /// The process that drives it, unless that one has left.
    pub driver: Option<Lease>,
    /// How many drivers it has had.
    pub drivers: u32,
    /// Why the last driver left, if none has come since.
    pub departure: Option<Departure>,
    /// Whether a response, or a message that a step waits for, has come since a driver last came or left.
    pub answered: bool,
    /// How many attempts may run at once, if a driver has said.
    pub slots: Option<u32>,
    /// Every step met so far.
    pub steps: Table<StepPath, StepState>,
    /// Every gate so far, by number.
    pub gates: Table<u32, GateState>,
    /// Work that has a compensator, oldest first.
    pub undos: Table<u32, UndoState>,
    /// What it has spent.
    pub spent: Spent,
    /// Who rejected it.
    pub rejected_by: Option<String>,
    /// How it ended.
    pub ending: Option<Ending>,
    /// The notification that tells how it ended.
    pub end_notification: Notification,
    /// The open over-budget gate.
    pub(crate) budget_gate: Option<u32>,
    /// The open gates that are parked, and those that are not.
    parked: Table<u32, ()>,
    escalated: Table<u32, ()>,
    /// The notifications and climbs ahead, by when each is due, its gate, and whether it is the climb.
    agenda: Table<(Time, u32, bool), ()>,
    /// The gates whose responses provided data.
    provided: Table<u32, ()>,
    /// The steps whose work runs.
    running: Table<StepPath, ()>,
    /// The compensations that are due or under way.
    unsettled: Table<u32, ()>,
    /// The compensations whose key an earlier one has, each with that one.
    pub(crate) repeated_undos: Table<u32, u32>,
    /// The steps that have diverged, by the fingerprint of the call that they had recorded.
    pub(crate) diverged: Table<Digest, StepPath>,
    /// How often a step has completed with another artifact than before, or been given another plan.
    pub(crate) revisions: u32,
    /// How often the run has been restored from a backup.
    pub restores: u32,
    /// The messages that were sent to it.
    pub(crate) messages: messages::Messages,
    /// The steps that wait for a time, soonest first, and those that wait for a message.
    timers: Table<(Time, StepPath), ()>,
    listeners: Table<(Label, StepPath), ()>,
    /// What workers have done with it since it last got further.
    pub passes: Passes,
    /// How often halted steps have been let go on: by a response or a message, or because their generation was kept.
    pub unblockings: u64,
    /// How often a sub-workflow or a group has ceased to [start steps](StepState::starts_steps).
    pub closings: u64,
}

/// A worker's passes through a run that have not got it any further.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Archive, Freeze, Thaw)]
pub struct Passes {
    /// How many there have been in a row.
    pub fruitless: u32,
    /// Whether the latest driver is a worker's.
    pub is_served: bool,
    /// When the next is due, after one that failed.
    pub due: Time,
    /// Whether they are spent, so that workers leave the run alone.
    pub is_stalled: bool,
}

/// What a run has spent.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Archive, Freeze, Thaw)]
pub struct Spent {
    /// The sum of all reported costs.
    pub cost: Cost,
    /// Attempts started, generators included.
    pub attempts: u32,
    /// Those of them that reported no cost.
    pub unknown: u32,
    /// Those of them that a wait paid for.
    pub paid_by_waits: u32,
}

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
    /// How many waits it had made when an iteration last ran again.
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
    pub(crate) artifact: Option<Digest>,
    /// The number of its latest attempt's idempotency key.
    pub key: u32,
    pub(crate) keys: keys::Keys,
    /// Its work in [`State::undos`], oldest first.
    undos: Vec<u32>,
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

/// A question to a person.
#[derive(Debug, Clone, PartialEq, Eq, Archive, Freeze, Thaw)]
pub struct GateState {
    /// The step that waits.
    pub step: StepPath,
    /// Why it waits.
    pub diagnosis: Diagnosis,
    /// Why the rules did not go on alone.
    pub cause: Cause,
    /// What could be answered when it opened. [`GateState::on_offer`] says what may be now.
    pub offers: Vec<Offer>,
    /// When it opened.
    pub opened: Time,
    /// Where it stands on the ladder.
    pub rung: Rung,
    /// When the wait on that rung began.
    pub since: Time,
    /// Whether that wait began while the notification was still being tried.
    pub waits_unnotified: bool,
    /// The notification for that rung.
    pub notification: Notification,
    /// The response that it took.
    pub answer: Option<Answer>,
    /// What became of it.
    pub fate: Fate,
}

/// What became of a gate.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Archive, Freeze, Thaw)]
pub enum Fate {
    /// It waits for a response.
    Open,
    /// Its response waits for a driver.
    Pending,
    /// Its response was used.
    Consumed,
    /// The run ended before its response was used.
    Stripped,
    /// The run ended, or got past an exception, before anyone answered.
    Closed,
}

/// The tries at telling a person something.
#[derive(Debug, Clone, Default, PartialEq, Eq, Archive, Freeze, Thaw)]
pub struct Notification {
    /// When the next try is due. `None` once the notification is settled, or if none is wanted.
    pub due: Option<Time>,
    /// Tries started.
    pub tries: u32,
    /// The process whose try is under way.
    pub sender: Option<Lease>,
    /// Why the last try failed.
    pub error: Option<String>,
}

/// Work that a rejection must undo.
#[derive(Debug, Clone, PartialEq, Eq, Archive, Freeze, Thaw)]
pub struct UndoState {
    /// The step that did it.
    pub step: StepPath,
    /// The attempt that did it.
    pub attempt: u32,
    /// The number of that attempt's idempotency key.
    pub key: u32,
    /// How many gates the run had by then. What was provided at later ones played no part in it.
    pub(crate) gates: u32,
    /// The host's name for what undoes it.
    pub compensator: String,
    /// What the step handed on.
    pub artifact: Option<Digest>,
    /// Whether the work only may have landed.
    pub in_doubt: bool,
    /// Tries started.
    pub tries: u32,
    /// How far the undoing has come.
    pub progress: Undoing,
}

/// How far one compensation has come.
#[derive(Debug, Clone, PartialEq, Eq, Archive, Freeze, Thaw)]
pub enum Undoing {
    /// The next try may start at this time.
    Due(Time),
    /// A try is under way.
    Running,
    /// The work is undone.
    Done,
    /// Every try failed, the last with this error.
    Failed(Reason),
}

impl State {
    /// The state of a run before its first event.
    pub fn new(run: RunId) -> Self {
        Self {
            run,
            started: None,
            now: Time::default(),
            setup: Setup::default(),
            driver: None,
            drivers: 0,
            departure: None,
            answered: false,
            slots: None,
            steps: Table::default(),
            gates: Table::default(),
            undos: Table::default(),
            spent: Spent::default(),
            rejected_by: None,
            ending: None,
            end_notification: Notification::default(),
            budget_gate: None,
            parked: Table::default(),
            escalated: Table::default(),
            agenda: Table::default(),
            provided: Table::default(),
            running: Table::default(),
            unsettled: Table::default(),
            repeated_undos: Table::default(),
            diverged: Table::default(),
            revisions: 0,
            restores: 0,
            messages: messages::Messages::default(),
            timers: Table::default(),
            listeners: Table::default(),
            passes: Passes::default(),
            unblockings: 0,
            closings: 0,
        }
    }
}

impl StepState {
    fn new(order: u32, spec: Spec, allowance: Allowance) -> Self {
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
        }
    }
}
