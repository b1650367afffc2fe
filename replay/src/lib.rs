//! Post-mortems, from a sequence of commits.
//!
//! This crate builds on the projector alone. It needs no ledger, no clock and none of the
//! host's code, which is the proof that anyone can replay.

mod export;
mod record;
mod subject;
mod verify;

pub use export::{ReadError, read_export, write_export};
pub use record::{Entry, Record};
pub use subject::Subject;
pub use verify::{Difference, History};
