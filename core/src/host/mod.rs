//! The host API.
//!
//! Most hosts need only [`Ledger::drive`](crate::Ledger::drive) and [`Run`], or their async
//! twins. They are thin layers over the untyped protocol in this module, as the workflow-file
//! runner and the Python package are:
//!
//! 1. [`AsyncLedger::take`](crate::AsyncLedger::take) gives a [`Driver`], and each
//!    [`Driver::next`] says what to do.
//! 2. [`Scope::enter`] moves one step on, and gives an [`Attempt`] when there is work to do.
//! 3. The attempt is told how its work went.

mod ahead;
mod arguments;
mod attempt;
mod context;
mod declaration;
mod drive;
mod driver;
mod failure;
mod inside;
mod items;
mod keeper;
mod options;
pub(crate) mod recipient;
mod run;
mod scope;
mod slots;
mod step;
mod undo;

pub use crate::ledger::{Bundle, Sealed};
pub use arguments::Arguments;
pub use attempt::Attempt;
pub use context::Context;
pub use declaration::{Declaration, Done, Upstream};
pub use driver::{Driver, Outcome, Turn};
pub(crate) use failure::LONGEST_LOG;
pub use failure::{Failure, Halt};
pub use inside::Inside;
pub use options::{Notifier, Options};
pub use recoup_projector::Interruption;
pub use run::{AsyncRun, Run};
pub use scope::{Entry, Scope};
pub(crate) use step::{Description, value_of};
pub use step::{Step, Value, Verifier, guard};
pub use undo::{Compensation, Undo};
