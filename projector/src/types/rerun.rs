//! The order to run again.

use super::{Digest, RunId, StepPath, Tier};
use crate::derives::*;

/// What a person asks of a run that has ended.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct RerunOrder {
    /// The successor.
    pub run: RunId,
    /// Who asks.
    pub by: String,
    /// The step that is to run again under a new key.
    pub from: Option<StepPath>,
    /// The steps that depend on it. If its host knows no graph, they are those that started after it completed.
    pub dependants: Option<Vec<StepPath>>,
    /// An edited workflow to adopt, with its tiers.
    pub edit: Option<(Digest, Vec<Tier>)>,
}
