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

pub use recoup_engines::{AsyncDoor, Call, Dispatched, Door, Engines, Job, Report, Stopped, dialects};
pub use recoup_ledger::{PassedOver, Tried};
pub use recoup_projector::{Card, Category};
