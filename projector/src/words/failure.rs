//! What a failed attempt reports, and what the rules make of it.

use super::Span;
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
}

/// The facts of one failure. No rule reads `message`.
#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize, Archive, Freeze, Thaw)]
pub struct Failure {
    /// How it failed.
    pub kind: FailureKind,
    /// For people.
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
}

impl Failure {
    /// The failure of an attempt whose driver went away.
    pub fn lost() -> Self {
        let message = "its driver died or was interrupted".to_owned();
        Self { kind: FailureKind::Lost, message, ..Self::default() }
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
}

impl Diagnosis {
    /// Why a plain retry will or will not help.
    pub fn on_retry(self) -> &'static str {
        match self {
            Self::InDoubt => "the work may have landed, and a retry could do it twice",
            Self::DataGap => "the input would be unchanged",
            Self::Timeout => "it would meet the same time limit",
            Self::Deterministic => "it would fail the same way",
            Self::Transient => "the failure may pass, so a retry may help",
            Self::Approval => "nothing has failed: the step waits for a decision",
            Self::OverBudget => "nothing can start until the cost limit is raised",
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
        })
    }
}
