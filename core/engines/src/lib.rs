//! Sends a job to an engine, and on to the next fit one if that engine fails.
//!
//! An engine has a card, which the rules read, and a door, which runs it. [`JobRunner`] is the host of one
//! job. It calls doors, reports what they say, and does what the rules decide. An isolated job works in a
//! private view of its project, and only verified work is delivered.
//!
//! [`commands`] runs any command as an iteration of a step. Doors, verifiers and workflow files all use it.

pub mod branch;
pub mod cards;
pub mod cleanup;
pub mod commands;
pub mod dialects;
mod dispatch;
mod door;
mod engines;
mod files;
mod git;
mod isolated;
pub mod isolation;
mod job;

mod log_filter;
pub mod logs;
mod outcome;
pub mod price;
pub mod program;
mod runner;

mod job_folder;
mod tree;
mod verdict;

pub use dispatch::{dispatch, dispatch_as_step};
pub use door::{AsyncDoor, Call, Door, Report};
pub use engines::Engines;
pub use job::Job;
pub use outcome::{Dispatched, Stopped};
pub use runner::{JobRunner, accept};
