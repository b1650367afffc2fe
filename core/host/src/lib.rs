//! The protocol by which any host drives a run: recoup says what to do next, and the host says what happened.
//!
//! [`Host::take`] gives a [`Driver`]. Its [`next`](Driver::next) gives a [`RunAction`], the host does that, and
//! [`report`](Driver::report) takes what [`Happened`]. The main action is a pass through the host's steps. For
//! each step the host declares it in the pass's [`Scope`], and talks to a [`StepDriver`] in the same way.
//!
//! The drivers own every loop: over passes, attempts, iterations, generations and compensations. The Rust API,
//! workflow files, jobs and the Python package only do the actions.

mod approval;
mod arguments;
mod attempt;
mod branches;
pub mod call;
mod context;
mod declaration;
mod driver;
mod ending;
mod failure;
mod hook;
mod host;
mod inside;
mod local;
mod notifier;
mod options;
mod pool;
mod pools;
mod protocol;
mod read_ahead;
mod scope;
mod session;
mod shift;
mod slots;
mod step;
mod timers;
mod undo;
mod waiters;
mod worker;

pub use approval::{Asking, Revises};
pub use arguments::Arguments;
pub use branches::Busy;
pub use context::Context;
pub use declaration::{Declaration, Done, Upstream};
pub use driver::Driver;
pub use failure::{Failure, Halt};
pub use hook::Hook;
pub use host::Host;
pub use inside::Inside;
pub use local::{IterationId, LastWords, LocalWork, also_undoing};
pub use notifier::{NOTIFIER_LIMIT, Notifier, Recipient, notification_interrupted};
pub use options::{CALL_INPUT, Compensation, Options};
pub use pool::Pool;
pub use protocol::{Happened, Outcome, RunAction, StepAction};
pub use scope::Scope;
pub use shift::Shift;
pub use step::StepDriver;
pub use timers::Timers;
pub use undo::Undo;
pub use worker::{Chore, Owner, Pace};
