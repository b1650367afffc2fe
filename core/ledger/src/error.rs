//! What can go wrong outside a step.

use recoup_common::text::Diagnostic;
use recoup_projector::{
    BadCost, BadName, Completion, Diagnosis, Phase, Refusal, RunId, State, StepPath, display,
};

/// A request that was refused, or input or I/O that is broken. A spent budget is not an error.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum Error {
    /// The rules refuse it. Nothing has changed.
    #[error(transparent)]
    Refused(#[from] Refusal),
    /// The ledger has no such run.
    #[error("there is no run {0} in this ledger")]
    NoSuchRun(RunId),
    /// The run was pruned or lost. Its id stays taken, so that it cannot start again with a new budget.
    #[error("{0} was removed from this ledger, and its id cannot be used again")]
    Pruned(RunId),
    /// Bad input.
    #[error("{0}")]
    Invalid(String),
    /// A mistake in a workflow or card file.
    #[error(transparent)]
    File(#[from] Diagnostic),
    /// The ledger cannot be used.
    #[error(transparent)]
    Store(#[from] recoup_store::Error),
    /// The host's own code failed between steps. The run can be resumed.
    #[error(transparent)]
    Host(Box<dyn std::error::Error + Send + Sync>),
    /// A step that does not escalate has failed for good. Its workflow may catch this, and go on.
    #[error(transparent)]
    StepFailed(Box<StepFailed>),
    /// A person has declined an approval. Its workflow may catch this, and go on. If it does not, the run is rejected.
    #[error(transparent)]
    Declined(Box<Declined>),
}

/// A decline. It is read from the history, so every pass gets the same.
#[derive(Debug, Clone, PartialEq, Eq, thiserror::Error, serde::Serialize)]
#[error("{by} declined {origin}")]
pub struct Declined {
    /// The step that was called.
    pub step: StepPath,
    /// The approval: the same step, or one inside it if that is a sub-workflow.
    pub origin: StepPath,
    /// Who declined.
    pub by: String,
    /// Why.
    pub note: Option<String>,
}

impl Declined {
    /// That of a step, if it is declined.
    pub fn of(state: &State, path: &StepPath) -> Option<Self> {
        state.steps.get(path).filter(|step| matches!(step.phase, Phase::Done(_, Completion::Declined)))?;
        let origin = state.declined_approval(path)?;
        let answer = state.last_answer(origin)?;
        Some(Self {
            step: path.clone(),
            origin: origin.clone(),
            by: answer.by.clone(),
            note: answer.note.clone(),
        })
    }
}

/// A final failure. It is read from the history, so every pass gets the same.
#[derive(Debug, Clone, PartialEq, Eq, thiserror::Error, serde::Serialize)]
#[error("{step} failed ({diagnosis}): {message}")]
pub struct StepFailed {
    /// The step that was called.
    pub step: StepPath,
    /// The step that failed: the same one, or one inside it if that is a sub-workflow.
    pub origin: StepPath,
    /// What the rules made of its last failure.
    pub diagnosis: Diagnosis,
    /// What that failure said.
    pub message: String,
    /// Why the rules did not go on.
    pub why: String,
}

impl StepFailed {
    /// That of a step, if its failure was final.
    pub fn of(state: &State, path: &StepPath) -> Option<Self> {
        state.steps.get(path).filter(|step| matches!(step.phase, Phase::Done(_, Completion::GaveUp)))?;
        let origin = state.origin_of_failure(path);
        let step = state.steps.get(origin)?;
        let (diagnosis, cause) = step.gave_up.as_deref()?;
        let why = display::why(cause, *diagnosis);
        let last = step.failures.last();
        let said = last.map(|last| last.failure.to_string()).filter(|said| !said.is_empty());
        Some(Self {
            step: path.clone(),
            origin: last.and_then(|last| last.origin.as_ref()).unwrap_or(origin).clone(),
            diagnosis: *diagnosis,
            message: said.unwrap_or_else(|| why.clone()),
            why,
        })
    }
}

impl Error {
    /// What a step's caller gets in place of a value, if its failure was final or it is declined.
    pub fn in_place_of(state: &State, path: &StepPath) -> Option<Self> {
        let failed = StepFailed::of(state, path).map(|failed| Self::StepFailed(failed.into()));
        failed.or_else(|| Some(Self::Declined(Declined::of(state, path)?.into())))
    }

    /// Whether the same call would be wrong again, as opposed to a fault that may pass.
    pub fn is_misuse(&self) -> bool {
        match self {
            Self::Store(_)
            | Self::Host(_)
            | Self::Refused(
                Refusal::Driven(_)
                | Refusal::OverBudget
                | Refusal::NotDue { .. }
                | Refusal::TooManyMessages(_),
            ) => false,
            Self::Refused(_)
            | Self::NoSuchRun(_)
            | Self::Pruned(_)
            | Self::Invalid(_)
            | Self::File(_)
            | Self::StepFailed(_)
            | Self::Declined(_) => true,
        }
    }

    /// Something stored that cannot be what was written.
    pub fn damaged(what: impl Into<String>) -> Self {
        Self::Store(recoup_store::Error::Damaged(what.into()))
    }

    /// A failed read or write in the ledger's own folder.
    pub fn io(path: &std::path::Path) -> impl FnOnce(std::io::Error) -> Self {
        move |error| Self::Store(recoup_store::Error::Unavailable(format!("{}: {error}", path.display())))
    }
}

impl From<BadName> for Error {
    fn from(error: BadName) -> Self {
        Self::Invalid(error.to_string())
    }
}

impl From<BadCost> for Error {
    fn from(error: BadCost) -> Self {
        Self::Invalid(error.to_string())
    }
}

/// Refuses a value that is too large to store. `what` names it for the user.
pub fn check_size(what: &str, bytes: usize) -> Result<(), Error> {
    if bytes > recoup_common::LARGEST_VALUE {
        return Err(Error::Invalid(format!("{what} is larger than the limit of 64 MiB")));
    }
    Ok(())
}
