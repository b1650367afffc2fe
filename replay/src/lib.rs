//! Post-mortems, from a sequence of commits.
//!
//! This crate builds on the projector alone. It needs no ledger, no clock and none of the
//! host's code, which is the proof that anyone can replay.

mod account;
mod activity;
mod explain;
mod export;
mod labels;
mod record;
#[cfg(feature = "report")]
mod report;
mod rule;
mod spending;
mod stats;
mod subject;
mod total;
mod verify;
mod what_if;

pub use account::Account;
pub use activity::{Activity, ActivityKind, ActivityStatus, AttemptSummary};
pub use explain::{Basis, Explanation, Fact};
pub use export::{ReadError, read_export, write_export, write_labelled_export};
pub use labels::{Labels, one_line, with_item};
pub use record::{Entry, Record};
#[cfg(feature = "report")]
pub use report::{Advice, STYLE};
pub use rule::Rule;
pub use spending::Spending;
pub use stats::{Attempts, Failures, Stats, Waits};
pub use subject::Subject;
pub use total::Total;
pub use verify::{Difference, History};
pub use what_if::{ChangedDecision, Course, Limit, Setting};
