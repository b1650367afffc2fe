//! What an iteration printed.

use recoup_projector::{StepPath, format};
use recoup_store::Blob;
use serde::{Deserialize, Serialize};

/// What one iteration said, with secrets masked.
#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Log {
    /// The end of its standard output, unless that became the artifact.
    pub stdout: String,
    /// The end of its error output.
    pub stderr: String,
    /// What its verifier said against it.
    pub critique: String,
}

impl Log {
    pub(crate) fn key(step: &StepPath, attempt: u32, iteration: u32) -> Vec<u8> {
        format!("log {step} {attempt} {iteration}").into_bytes()
    }

    /// As it is stored. An empty one is not.
    pub fn blob(&self, step: &StepPath, attempt: u32, iteration: u32) -> Option<Blob> {
        (*self != Self::default())
            .then(|| Blob { key: Self::key(step, attempt, iteration), bytes: format::encode(self) })
    }
}
