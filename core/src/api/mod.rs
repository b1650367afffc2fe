//! The typed API for Rust hosts. It calls their closures when the protocol asks, and converts values with serde.

mod async_ledger;
mod drive;
mod ledger;
mod run;

pub use async_ledger::AsyncLedger;
pub use ledger::Ledger;
pub use run::{AsyncRun, Judge, Run, Step, Value, Verifier};
