//! Workflow files, and the runner that drives them. It is a host like any other.

mod bound;
mod compensate;
mod edit;
mod graph;
mod items;
pub mod keys;
mod moved;
mod notify;
mod parse;
mod record;
mod runner;
mod schedule;
mod steps;
mod watch;

pub use bound::Bound;
pub use edit::Edit;
pub use record::Workflow;
pub use runner::Runner;
