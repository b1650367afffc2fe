//! What a failed attempt reports, and what the rules make of it.

use super::{Category, Digest, Engine, Span};
use crate::derives::*;
use std::fmt;

/// What stays the same between identical failures. It is computed outside the rules.
#[derive(Debug, Clone, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize, Archive, Freeze, Thaw)]
pub struct Signature(pub String);

impl fmt::Display for Signature {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(&self.0)
    }
}

/// How an iteration failed, as its step or its driver saw it.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Serialize, Deserialize, Archive, Freeze, Thaw)]
#[serde(rename_all = "kebab-case")]
pub enum FailureKind {
    /// It may pass if tried again.
    #[default]
    Transient,
    /// The input lacks something.
    DataGap,
    /// It would fail the same way again.
    Deterministic,
    /// The verifier did not accept the work.
    Critique,
    /// The attempt reached its time limit.
    Timeout,
    /// The driver died or was interrupted.
    Lost,
    /// A job's engine did not deliver. The event before says how it ended.
    Engine,
    /// A service that it needs is down, busy or out of quota for now.
    Unavailable,
}

/// The facts of one failure. No rule reads `message`, and it is shown through [`Display`](fmt::Display).
#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize, Archive, Freeze, Thaw)]
pub struct RecordedFailure {
    /// How it failed.
    pub kind: FailureKind,
    /// What the host or the step said, for people.
    pub message: String,
    /// For the breaker. A lost attempt has none.
    pub signature: Option<Signature>,
    /// The names that a data gap lacks.
    pub missing: Vec<String>,
    /// How long the outside asks to be left alone.
    pub retry_after: Option<Span>,
    /// A token that differs when the outside has changed.
    pub state: Option<String>,
    /// Whether the work landed, if the step knows.
    pub committed: Option<bool>,
    /// Whether the work itself had returned by then, so that this is its verifier's failure.
    pub after_return: bool,
    /// What the ledger itself knows of it.
    pub detail: Option<Detail>,
}

/// A fact about a failure that is put into words only when it is shown.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize, Archive, Freeze, Thaw)]
#[serde(rename_all = "kebab-case")]
#[expect(missing_docs, reason = "each variant's line says what its fields are")]
pub enum Detail {
    /// The attempt was stopped from outside.
    Interrupted(Interruption),
    /// A job's engine ended like this.
    Engine { engine: Engine, ending: Category, reason: Reason },
    /// The work returned this artifact, and its verifier was unavailable.
    Draft(Option<Digest>),
    /// Its process was killed, and so could not say what it had cost.
    Killed,
}

/// Why work must stop before it is done.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize, Archive, Freeze, Thaw)]
#[serde(rename_all = "kebab-case")]
pub enum Interruption {
    /// It reached this time limit.
    Timeout(Span),
    /// The run is over, or its driver is stopping or gone.
    Stopped,
    /// It went on spending past the run's cost limit, or its engine reached the cap that it was given.
    OverBudget,
}

/// Why an engine's attempt or a try at a compensation ended as it did. No rule reads it.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize, Archive, Freeze, Thaw)]
#[serde(rename_all = "kebab-case")]
pub enum Reason {
    /// What its door or its host said.
    Said(String),
    /// It was stopped from outside.
    Interrupted(Interruption),
    /// The run ended.
    RunEnded,
    /// Its verifier refused every draft, the last with this critique.
    NotAccepted(String),
}

impl Default for Reason {
    fn default() -> Self {
        Self::Said(String::new())
    }
}

impl RecordedFailure {
    /// The failure of an attempt whose driver went away.
    pub fn lost() -> Self {
        Interruption::Stopped.into()
    }
}

impl From<Interruption> for RecordedFailure {
    fn from(interruption: Interruption) -> Self {
        let kind = match interruption {
            Interruption::Timeout(_) => FailureKind::Timeout,
            Interruption::Stopped | Interruption::OverBudget => FailureKind::Lost,
        };
        Self { kind, detail: Some(Detail::Interrupted(interruption)), ..Self::default() }
    }
}

/// Why a gate is open. It decides what may be answered.
#[derive(
    Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize, Archive, Freeze, Thaw,
)]
#[serde(rename_all = "kebab-case")]
pub enum Diagnosis {
    /// The work may have landed.
    InDoubt,
    /// The input lacks something.
    DataGap,
    /// The attempt reached its time limit.
    Timeout,
    /// It would fail the same way again.
    Deterministic,
    /// Anything else.
    Transient,
    /// An approval step asks.
    Approval,
    /// The run's cost limit is reached.
    OverBudget,
    /// A step that has started was called with other arguments.
    Diverged,
    /// The host's own code failed between steps.
    Exception,
}

impl Diagnosis {
    /// Why a plain retry will or will not help.
    pub fn on_retry(self) -> &'static str {
        match self {
            Self::InDoubt => "the work may have taken effect, and a retry could do it twice",
            Self::DataGap => "the input would be unchanged",
            Self::Timeout => "it would meet the same time limit",
            Self::Deterministic => "it would fail the same way",
            Self::Transient => "the failure may be temporary, so a retry may help",
            Self::Approval => "nothing has failed: the step waits for a decision",
            Self::OverBudget => "nothing can start until the cost limit is raised",
            Self::Diverged => "nothing has failed: the step was called with other arguments",
            Self::Exception => "the workflow is called again whenever its program drives the run",
        }
    }
}

impl fmt::Display for Diagnosis {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(match self {
            Self::InDoubt => "in-doubt",
            Self::DataGap => "data-gap",
            Self::Timeout => "timeout",
            Self::Deterministic => "deterministic",
            Self::Transient => "transient",
            Self::Approval => "approval",
            Self::OverBudget => "over-budget",
            Self::Diverged => "diverged",
            Self::Exception => "exception",
        })
    }
}
