//! A command that a user has written down.

use serde::{Deserialize, Serialize};

/// A command, as a workflow or a card names it.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
#[serde(untagged)]
pub enum Program {
    /// A line for `sh`.
    Shell(String),
    /// A program and its arguments.
    Arguments(Vec<String>),
}
