//! What a person can say to a gate.

use super::{Cost, Digest};
use crate::derives::*;
use std::fmt;

/// A named value: a run's input, or data that a person provides.
#[derive(Debug, Clone, PartialEq, Eq, Hash, Serialize, Deserialize, Archive, Freeze, Thaw)]
pub struct Datum {
    /// Its name.
    pub name: String,
    /// Its value's keyed digest.
    pub digest: Digest,
    /// Whether the value is empty or only white space, which the digest hides.
    pub blank: bool,
}

/// A response, as the rules see it.
#[derive(Debug, Clone, PartialEq, Eq, Hash, Serialize, Deserialize, Archive, Freeze, Thaw)]
#[serde(rename_all = "kebab-case")]
pub enum Response {
    /// A fresh attempt.
    Retry,
    /// A fresh attempt with this data in scope, sorted by name.
    Provide(Vec<Datum>),
    /// A fresh attempt under this correction. At an approval, a fresh round of the work that it is about.
    Instruct(String),
    /// A fresh attempt: this changed outside, or the work did not land.
    Fixed {
        /// What changed.
        text: String,
        /// Data for that attempt, as with `Provide`.
        data: Vec<Datum>,
        /// A correction for that attempt, as with `Instruct`.
        instruction: Option<String>,
    },
    /// The step completes without running, with a null artifact.
    AcceptGap,
    /// The work did land, and the step completes with this artifact. Or a diverged step keeps its value.
    Confirm(Option<Digest>),
    /// The approval step completes.
    Approve,
    /// The cost limit becomes this amount.
    Grant(Cost),
    /// The run ends, by way of compensation.
    Reject,
    /// The approval is refused, and the run goes on without what needs it.
    Decline,
    /// A `provide` that fills in a question's form.
    Fill {
        /// Each field's value, sorted by name.
        data: Vec<Datum>,
        /// The question's artifact: those values, with who gave them and why.
        result: Digest,
    },
}

impl Response {
    /// A `fixed` that carries nothing but its words.
    pub fn fixed(text: impl Into<String>) -> Self {
        Self::Fixed { text: text.into(), data: Vec::new(), instruction: None }
    }

    /// The data that it puts in scope.
    pub fn data(&self) -> &[Datum] {
        match self {
            Self::Provide(data) | Self::Fixed { data, .. } | Self::Fill { data, .. } => data,
            _ => &[],
        }
    }

    /// The instruction that it puts in scope.
    pub fn instruction(&self) -> Option<&str> {
        match self {
            Self::Instruct(text) => Some(text),
            Self::Fixed { instruction, .. } => instruction.as_deref(),
            _ => None,
        }
    }

    /// The class of this response.
    pub fn offer(&self) -> Offer {
        match self {
            Self::Retry => Offer::Retry,
            Self::Provide(_) | Self::Fill { .. } => Offer::Provide,
            Self::Instruct(_) => Offer::Instruct,
            Self::Fixed { .. } => Offer::Fixed,
            Self::AcceptGap => Offer::AcceptGap,
            Self::Confirm(_) => Offer::Confirm,
            Self::Approve => Offer::Approve,
            Self::Grant(_) => Offer::Grant,
            Self::Reject => Offer::Reject,
            Self::Decline => Offer::Decline,
        }
    }

    /// Whether both say the same, whoever says it.
    pub fn repeats(&self, other: &Self) -> bool {
        match (self, other) {
            (Self::Fill { data, .. }, Self::Fill { data: others, .. }) => data == others,
            _ => self == other,
        }
    }
}

/// A response, and who gave it.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize, Archive, Freeze, Thaw)]
pub struct Answer {
    /// What was said.
    pub response: Response,
    /// Who said it.
    pub by: String,
    /// Why, for the record.
    pub note: Option<String>,
    /// How it is known who said it.
    pub proof: Proof,
}

/// How it is known who gave a response.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Serialize, Deserialize, Archive, Freeze, Thaw)]
#[serde(rename_all = "kebab-case")]
pub enum Proof {
    /// It is not: whoever gave it named themselves.
    #[default]
    Claim,
    /// They had the token of that name.
    Token,
    /// They had a link from one of the gate's notifications, which anyone may have been passed.
    Link,
}

/// A class of response.
#[derive(
    Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize, Archive, Freeze, Thaw,
)]
#[serde(rename_all = "kebab-case")]
pub enum Offer {
    /// See [`Response::Retry`].
    Retry,
    /// See [`Response::Provide`].
    Provide,
    /// See [`Response::Instruct`].
    Instruct,
    /// See [`Response::Fixed`].
    Fixed,
    /// See [`Response::AcceptGap`].
    AcceptGap,
    /// See [`Response::Confirm`].
    Confirm,
    /// See [`Response::Approve`].
    Approve,
    /// See [`Response::Grant`].
    Grant,
    /// See [`Response::Reject`].
    Reject,
    /// See [`Response::Decline`].
    Decline,
}

impl fmt::Display for Offer {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(match self {
            Self::Retry => "retry",
            Self::Provide => "provide",
            Self::Instruct => "instruct",
            Self::Fixed => "fixed",
            Self::AcceptGap => "accept-gap",
            Self::Confirm => "confirm",
            Self::Approve => "approve",
            Self::Grant => "grant",
            Self::Reject => "reject",
            Self::Decline => "decline",
        })
    }
}
