//! The types that the rules speak of.

mod arguments;
mod budget;
mod digest;
mod engine;
mod failure;
mod names;
mod quantities;
mod response;

pub use arguments::Arguments;
pub use budget::{Allowance, Budget, Kind, Limits, Setup, Spec, Tier};
pub use digest::Digest;
pub use engine::{Card, Category, Terms};
pub use failure::{Detail, Diagnosis, FailureKind, Interruption, Reason, RecordedFailure, Signature};
pub use names::{BadName, Engine, GateId, Label, Lease, RunId, StepPath, check_name, variable};
pub use quantities::{BadCost, Cost, Span, Time};
pub use response::{Answer, Datum, Offer, Response};
