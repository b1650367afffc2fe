//! The types that the rules speak of.

mod arguments;
mod budget;
mod digest;
mod engine;
mod failure;
mod names;
mod pool;
mod quantities;
mod rerun;
mod response;
mod review;

pub use arguments::Arguments;
pub use budget::{Allowance, Budget, Kind, Limits, Setup, Share, Spec, Tier};
pub use digest::Digest;
pub use engine::{Card, Category, Terms};
pub use failure::{Detail, Diagnosis, FailureKind, Interruption, Reason, RecordedFailure, Signature};
pub use names::{BadName, Engine, GateId, Label, Lease, RunId, StepPath, check_name, variable};
pub(crate) use pool::LONGEST_WAIT;
pub use pool::{
    Admission, Bar, Claim, MOST_PROBES, Need, Period, PoolLimits, PoolNews, Rate, Upshot, Usage, kin_of,
    kin_of_calls,
};
pub use quantities::{BadCost, Cost, Span, Time};
pub use rerun::RerunOrder;
pub use response::{Answer, Datum, Offer, Proof, Response};
pub use review::{Obstacle, Reopening, Review, Reviewed};
