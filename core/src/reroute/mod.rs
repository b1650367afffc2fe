//! Sending a job to an engine, and on to the next fit one if that engine fails.
//!
//! ```
//! use recoup::reroute::{Call, Card, Category, Engines, Job, Report};
//!
//! # let folder = tempfile::tempdir()?;
//! let engines = Engines::default()
//!     .door("fast", Card::default(), |_: &Call| Report::new(Category::Exhausted, "no quota"))?
//!     .door("steady", Card::default(), |call: &Call| Report::finished(call.brief.to_uppercase()))?;
//!
//! let ledger = recoup::Ledger::open(folder.path())?;
//! let job = ledger.dispatch("shout", &engines, Job::new(["fast", "steady"], "hello").without_folder())?;
//! assert_eq!(job.result.text(), "HELLO");
//! assert_eq!(job.chain[0].ending, Some(Category::Exhausted));
//! # Ok::<(), Box<dyn std::error::Error>>(())
//! ```

pub(crate) mod branch;
pub(crate) mod cards;
mod carry;
pub mod dialects;
mod dispatch;
mod door;
mod engines;
pub(crate) mod files;
pub(crate) mod git;
mod isolated;
pub(crate) mod isolation;
mod job;
mod listener;
mod outcome;
pub(crate) mod program;
mod relay;
mod stall;
mod tree;
mod workplace;

pub(crate) use carry::Errand;
pub(crate) use dispatch::accept;
pub use door::{AsyncDoor, Call, Door, Report};
pub use engines::Engines;
pub use job::Job;
pub use outcome::{Dispatched, PassedOver, Stopped, Tried};
pub use recoup_projector::{Card, Category};
