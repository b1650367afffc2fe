//! The protocol beneath the typed API: recoup says what to do next, and the host says what happened.
//!
//! Most hosts need only [`Ledger::drive`](crate::Ledger::drive). This is the same run, driven by hand:
//!
//! ```
//! use recoup::host::{Happened, RunAction, Scope, StepAction, StepDriver};
//! use recoup::{Artifact, AsyncLedger, Halt, Options, Outcome, projector::Spec};
//!
//! async fn pass(scope: &Scope) -> Result<Artifact, Halt> {
//!     let declared = scope.declare("greet", Spec::default(), None)?;
//!     let mut step = StepDriver::new(scope, &declared);
//!     loop {
//!         match step.next().await? {
//!             StepAction::Done(done) => return Ok(step.value(&done).await?),
//!             _ => step.report(Happened::Returned(Artifact::of(&"hello")?)).await?,
//!         }
//!     }
//! }
//!
//! # futures_lite::future::block_on(async {
//! # let folder = tempfile::tempdir()?;
//! let ledger = AsyncLedger::open(folder.path()).await?;
//! let mut driver = ledger.take("demo", Options::default()).await?;
//! let outcome = loop {
//!     match driver.next().await? {
//!         RunAction::Pass(scope) => driver.report(pass(&scope).await.into()).await?,
//!         RunAction::Left(outcome) => break outcome,
//!         _ => driver.report(Happened::NoCompensator).await?,
//!     }
//! };
//! assert_eq!(outcome, Outcome::Completed(Artifact::of(&"hello")?));
//! # Ok::<(), Box<dyn std::error::Error>>(())
//! # }).unwrap();
//! ```

pub use crate::api::{AsyncRun, Judge, Run, Step, Value, Verifier};
pub use recoup_host::{Arguments, Compensation, Context, Failure, Halt, Inside, Notifier, Options, Outcome};
pub use recoup_host::{
    Asking, Declaration, Done, Driver, Happened, Revises, RunAction, Scope, StepAction, StepDriver, Undo,
    Upstream,
};
pub use recoup_ledger::{Bundle, Sealed};
pub use recoup_projector::Interruption;
