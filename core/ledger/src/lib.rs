//! Loads a run, has the rules decide each command, and appends what they decide.
//!
//! A [`LedgerHandle`] is one process's way into a store. It opens a [`Journal`] for each run in use, and all
//! writing goes through that. A [`Checkpoint`] is a run at one moment, and gives the views that people see.
//! Nothing here knows who drives a run, or how.

pub mod access;
mod changes;
mod checkpoint;
pub mod clock;
mod error;
mod handle;
mod log;
mod place;
pub mod pools;
pub mod relocation;
mod reply;
pub mod runs;
#[cfg(test)]
mod stored_bytes;
pub mod successor;
mod summary;
mod undriven;
pub mod upkeep;
mod values;

pub use changes::{Changes, Gates, Packed};
pub use checkpoint::{Budgets, Difference, Gate, ItemLabels, PassedOver, PastFailure, PastResponse, Tried};
pub use checkpoint::{Checkpoint, JobFiles, RunReport, StepReport, UndoReport, WORK_FOLDER, WaitsFor};
pub use checkpoint::{LARGEST_NOTIFICATION, Shown};
pub use error::{Declined, Error, StepFailed, check_size};
pub use handle::{Journal, LedgerHandle, Observer, RunListener, Stop};
pub use log::Log;
pub use place::{default_ledger, may_hold_a_ledger};
pub use reply::{Answered, Receipt, Reply};
pub use summary::Summary;
pub use undriven::Undriven;
pub use values::{Bundle, Sealed, Values};
