//! The private readers that `fixtures/fuzz` needs. This is no part of the API.

use crate::{Log, process::result, reroute::program, text::Secrets};
use recoup_projector::{Failure, StepPath};

/// Reads a step's result file. Gives its failure as it would be recorded, if it has one.
pub fn step_result(step: &StepPath, bytes: &[u8]) -> Option<Failure> {
    let failure = result::read(bytes, "", &mut String::new()).err()?;
    Some(failure.record(step, &Secrets::default(), &mut Log::default()))
}

/// Reads a door's result file, and says whether it is valid.
pub fn door_result(bytes: &[u8]) -> bool {
    program::read(bytes).is_ok()
}
