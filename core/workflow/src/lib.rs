//! Workflow files, and the runner that drives them. It is a host like any other.

mod compensate;
mod items;
pub mod keys;
mod notify;
mod record;
mod runner;
mod schedule;
mod steps;

pub use record::{Bound, Edit, Workflow};
pub use runner::Runner;
