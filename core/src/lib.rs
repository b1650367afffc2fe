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

mod api;
#[cfg(feature = "cli")]
pub mod cli;
pub mod host;
pub mod reroute;
pub mod testing;

pub use api::{
    AsyncLedger, AsyncRun, AsyncRunHandle, Function, Ledger, Question, Run, RunHandle, Serving, Step, Worker,
};
pub use recoup_common::form::{FieldKind, Form, FormField};
pub use recoup_common::text::{Diagnostic, parse_retry_after, parse_span};
pub use recoup_common::{Artifact, LARGEST_VALUE};
pub use recoup_host::{Context, Failure, Halt, Options, Outcome, Pool};
pub use recoup_ledger::pools::PoolReport;
pub use recoup_ledger::successor::{Inherited, Successor};
pub use recoup_ledger::upkeep::{Finding, Findings, Loss, Salvaged};
pub use recoup_ledger::{
    Answered, Budgets, Declined, Difference, Gate, Log, PastFailure, PastResponse, RunReport, Shown,
    StepFailed, StepReport, UndoReport, WaitsFor,
};
pub use recoup_ledger::{
    Changes, Checkpoint, Error, Gates, Receipt, Reply, Stop, Summary, Undriven, default_ledger,
};
pub use recoup_projector as projector;
pub use recoup_projector::{Budget, Cost, Diagnosis, GateId, Offer, Period, Refusal, RunId, Span, Status};
pub use recoup_replay as replay;
pub use recoup_workflow::Rerun;

/// Workflow files, and the runner that drives them.
pub mod workflow {
    pub use recoup_workflow::{Bound, Edit, Runner, Workflow};
}

#[cfg(doctest)]
#[doc = include_str!("../../README.md")]
#[doc = include_str!("../../docs/embedding.md")]
struct Manual;
