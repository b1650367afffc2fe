//! The projection: everything that the events so far add up to.

mod apply;
mod chain;
mod gates;
mod given;
pub(crate) mod items;
pub(crate) mod keys;
mod messages;
mod money;
mod pools;
mod query;
mod reopening;
mod scope;
mod step;
mod table;
mod undo;
mod waits;

pub use chain::{Chain, Link};
pub use items::Listed;
pub use pools::PoolWait;
pub use query::{Duty, Status};
pub use scope::ScopeState;
pub use step::Reservation;
pub(crate) use step::{Divergence, Payer};
pub use step::{Failed, Phase, StepState};
pub use table::Table;
pub use waits::{Awaited, Wait};

use crate::{Cause, Departure, Ending, Rung, derives::*, types::*};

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
    /// How many iterations with a reservation have ended.
    pub settlings: u64,
    kins: Table<Digest, money::Kin>,
    /// For each step that has not started since, the pools that have kept it out.
    pool_waits: Table<StepPath, Vec<(Label, PoolWait)>>,
    /// The open gates that pools have caused.
    pool_gates: Table<u32, ()>,
    /// The pools that are known not to have adopted what the run declared.
    pub(crate) pools_noted: Table<Label, ()>,
    /// How many completions there have been. It orders the starts and the ends of steps.
    pub(crate) completions: u64,
    /// How many steps a response has sent back or withdrawn. What a host read before that may no longer hold.
    pub recalls: u32,
    /// The steps that are declined or withdrawn.
    declined: Table<StepPath, ()>,
    /// The compensations that are to be done while the run goes on, each with the gate that asked for it.
    pub owed_undos: Table<u32, u32>,
    /// The compensation that is under way.
    undoing: Option<u32>,
    /// Whether a rejection's compensation has begun, after which no further work is taken.
    pub(crate) has_begun_undoing: bool,
    /// The runs that it is a successor of, oldest first.
    pub line: Vec<RunId>,
    /// How many of its completions were theirs.
    pub(crate) inherited: u64,
    /// Its own successor.
    pub successor: Option<RunId>,
    /// Whether a salvage found some of its commits lost.
    pub(crate) has_lost_commits: bool,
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
    /// Those of them that a wait paid for.
    pub paid_by_waits: u32,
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
    /// What it has in common with the gates that failed alike.
    pub likeness: Option<Digest>,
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
            settlings: 0,
            kins: Table::default(),
            pool_waits: Table::default(),
            pool_gates: Table::default(),
            pools_noted: Table::default(),
            completions: 0,
            recalls: 0,
            declined: Table::default(),
            owed_undos: Table::default(),
            undoing: None,
            has_begun_undoing: false,
            line: Vec::new(),
            inherited: 0,
            successor: None,
            has_lost_commits: false,
        }
    }
}
