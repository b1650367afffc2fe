//! The typed API for Rust hosts. It calls their closures when the protocol asks, and converts values with serde.

mod async_ledger;
mod drive;
mod function;
mod ledger;
mod run;
mod worker;

pub use async_ledger::AsyncLedger;
pub use function::{AsyncRunHandle, Function, RunHandle};
pub use ledger::Ledger;
pub use run::{AsyncRun, Judge, Question, Run, Step, Value, Verifier};
pub use worker::{Serving, Worker};
