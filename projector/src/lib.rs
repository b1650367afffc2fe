//! The recovery rules, as a pure function of a run's history.
//!
//! [`decide`] turns a [`Command`] into [`Event`]s or a [`Refusal`]. [`State::apply`] folds the
//! events in. Nothing here reads a clock, a file or a random number, so anyone who has the
//! [`Commit`]s reaches the same decisions.

mod command;
pub mod display;
mod event;
pub mod format;
pub mod pools;
mod refusal;
pub mod reroute;
mod rules;
mod state;
mod types;

pub use command::{About, Command, Departure, EngineReport, Ticket};
pub use event::{Cause, Completion, Ending, Event, Fingerprint, Item, PaidBy, Rung, Suspicion};
pub use format::Commit;
pub use refusal::Refusal;
pub use rules::{
    MOST_MESSAGES, NOTIFICATION_TRIES, RULES, UNDO_LIMIT, USUAL_WAITS, advance, advance_under, decide,
    most_starts, most_waits,
};
pub use state::{
    Awaited, Chain, Link, Listed, Passes, PoolWait, Reservation, Table, UndoState, Undoing, Wait,
};
pub use state::{
    Duty, Failed, Fate, GateState, Notification, Phase, ScopeState, Spent, State, Status, StepState,
};
pub use types::*;

/// The derives that stored types share. rkyv's are renamed so that both sets fit one list.
mod derives {
    pub use rkyv::{Archive, Deserialize as Thaw, Serialize as Freeze};
    pub use serde::{Deserialize, Serialize};
}
