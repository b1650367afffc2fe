//! A recovery ledger for agent workflows. When something fails, what may happen next, and for
//! how long?
//!
//! Wrap your functions as steps, and call them again from the top to resume. Finished steps
//! return their stored artifacts. A budget that was spent stays spent, whatever crashes.
//!
//! ```
//! use recoup::{Budget, Failure, Ledger, Outcome, Reply};
//!
//! # let folder = tempfile::tempdir()?;
//! let ledger = Ledger::open(folder.path())?;
//! let count = || ledger.drive("may", Budget::default(), |run| {
//!     run.step("count").call(|cx| {
//!         let orders = cx.input("orders").ok_or_else(|| Failure::data_gap(["orders"]))?;
//!         Ok(orders.split(',').count())
//!     })
//! });
//!
//! let Outcome::Waiting(gates) = count()? else { panic!("there are no orders yet") };
//! assert!(ledger.respond(&gates[0].id, Reply::retry()).is_err());
//! ledger.respond(&gates[0].id, Reply::provide([("orders", "a,b")]))?;
//! assert_eq!(count()?, Outcome::Completed(2));
//! # Ok::<(), Box<dyn std::error::Error>>(())
//! ```

mod artifact;
#[cfg(feature = "cli")]
pub mod cli;
mod clock;
mod error;
#[cfg(feature = "fuzzing")]
#[doc(hidden)]
pub mod fuzzing;
pub mod host;
mod ledger;
mod process;
pub mod reroute;
pub mod testing;
mod text;
pub mod workflow;

pub use artifact::{Artifact, LARGEST_VALUE};
pub use error::Error;
pub use host::{AsyncRun, Context, Failure, Halt, Options, Outcome, Run, Step};
pub use ledger::{AsyncLedger, Changes, Checkpoint, Gates, Ledger, Receipt, Reply, Stop, Summary, Undriven};
pub use ledger::{
    Budgets, Difference, Gate, Log, PastFailure, PastResponse, RunReport, StepReport, UndoReport,
};
pub use ledger::{Finding, Findings, Loss, Salvaged, default_ledger};
pub use recoup_projector as projector;
pub use recoup_projector::{Budget, Cost, Diagnosis, GateId, Offer, Refusal, RunId, Span, Status};
pub use recoup_replay as replay;
pub use text::{Diagnostic, parse_retry_after, parse_span};

#[cfg(doctest)]
#[doc = include_str!("../../README.md")]
#[doc = include_str!("../../docs/embedding.md")]
struct Manual;

/// Locks a mutex. No lock here is held across a host's code, so a poisoned one is still sound.
fn lock<T>(mutex: &std::sync::Mutex<T>) -> std::sync::MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(std::sync::PoisonError::into_inner)
}

/// Makes a folder, and any above it, that only the user can open.
fn make_private(folder: &std::path::Path) -> std::io::Result<()> {
    use std::os::unix::fs::DirBuilderExt;
    std::fs::DirBuilder::new().recursive(true).mode(0o700).create(folder)
}
