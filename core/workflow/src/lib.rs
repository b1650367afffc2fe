//! Workflow files, and the runner that drives them. It is a host like any other.

mod compensate;
mod inherited;
mod items;
pub mod keys;
mod lineage;
mod notify;
mod record;
mod rerun;
mod runner;
mod schedule;
mod steps;

pub use record::{Bound, Edit, Workflow};
pub use rerun::{Rerun, rerun};
pub use runner::Runner;
