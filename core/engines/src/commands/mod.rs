//! Running a command as an iteration of a step: what it is given, what it says, and the files that outlive a crash.

mod iteration;
pub mod result;
pub mod said;
mod workspace;

pub use iteration::{Iteration, Needed, value_variables};
pub use workspace::{Janitor, Workspace};
