//! Running a command as an iteration of a step: what it is given, what it says, and the files that outlive a crash.

pub mod fields;
mod iteration;
mod needed;
pub mod result;
mod workspace;

pub use iteration::{Iteration, value_variables};
pub use needed::NeededArtifacts;
pub use workspace::{Workspace, WorkspaceRemover};
