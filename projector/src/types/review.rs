//! What an approval says of the work that it is about, and why completed steps are opened again.

use super::{Digest, StepPath};
use crate::derives::*;

/// What a host declares of an approval, besides its question.
#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize, Archive, Freeze, Thaw)]
pub struct Review {
    /// The steps that it revises, and those between them and it.
    pub work: Vec<Reviewed>,
    /// Whether its host knows no graph, so that only the order of steps shows what may have used what.
    pub is_by_order: bool,
    /// The stored schema of its answer, if it asks for one.
    pub form: Option<Digest>,
    /// What an `approve` completes it with, if not with what it shows. A question that has this takes `approve` too.
    pub result: Option<Digest>,
    /// The host's name for what tells people of it, in place of the last tier's.
    pub notifier: Option<String>,
}

/// A step that an approval can send back.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize, Archive, Freeze, Thaw)]
pub struct Reviewed {
    /// The step.
    pub step: StepPath,
    /// The steps that need it, apart from the approval.
    pub users: Vec<StepPath>,
}

/// Why a step is to be gone through again.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize, Archive, Freeze, Thaw)]
#[serde(rename_all = "kebab-case")]
pub enum Reopening {
    /// It is an approval that has sent its work back.
    Round,
    /// The earlier run ended before it had completed.
    Unfinished,
    /// The rerun starts from it, or from a step that holds it.
    Named,
    /// It depends on that step.
    Depends,
    /// Its work was compensated.
    Undone,
    /// The compensation of its work was tried, and not finished.
    HalfUndone,
    /// It rests on an answer that was given in a run which was then rejected.
    Rejected,
    /// It is given other inputs than in the earlier run.
    OtherInputs,
    /// A sub-workflow that holds it has begun a new generation.
    Restarted,
}

/// Why an approval cannot send its work back.
#[derive(Debug, Clone, PartialEq, Eq, thiserror::Error)]
#[expect(missing_docs, reason = "each variant's message says what it is")]
pub enum Obstacle {
    #[error("it revises no work that could be done again")]
    NoWork,
    #[error("the work of {0} has taken effect, and has no compensation")]
    Committed(StepPath),
    #[error("{by} has started, and may have used the work of {step}")]
    Used { step: StepPath, by: StepPath },
}
