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
    /// An iteration runs again after each outage. The number of `waits` that its step had made tells those
    /// executions apart.
    pub(crate) fn key(step: &StepPath, attempt: u32, iteration: u32, waits: u32) -> Vec<u8> {
        match waits {
            0 => format!("log {step} {attempt} {iteration}"),
            _ => format!("log {step} {attempt} {iteration} {waits}"),
        }
        .into_bytes()
    }

    /// As it is stored. An empty one is stored only after a wait, so that the outage is not shown as its last word.
    pub fn blob(&self, step: &StepPath, attempt: u32, iteration: u32, waits: u32) -> Option<Blob> {
        (*self != Self::default() || waits > 0)
            .then(|| Blob { key: Self::key(step, attempt, iteration, waits), bytes: format::encode(self) })
    }

    /// The executions of one iteration as one log. Only the last can have been judged.
    pub fn join(executions: impl IntoIterator<Item = Self>) -> Self {
        let join = |earlier: Self, later: Self| Self {
            stdout: earlier.stdout + &later.stdout,
            stderr: format!("{}\n(again, after a wait)\n{}", earlier.stderr.trim_end(), later.stderr),
            critique: later.critique,
        };
        executions.into_iter().reduce(join).unwrap_or_default()
    }
}
