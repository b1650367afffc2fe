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
    /// A fresh attempt under this correction.
    Instruct(String),
    /// A fresh attempt: this changed outside, or the work did not land.
    Fixed(String),
    /// The step completes without running, with a null artifact.
    AcceptGap,
    /// The work did land. The step completes with this artifact.
    Confirm(Option<Digest>),
    /// The approval step completes.
    Approve,
    /// The cost limit becomes this amount.
    Grant(Cost),
    /// The run ends, by way of compensation.
    Reject,
}

impl Response {
    /// The class of this response.
    pub fn offer(&self) -> Offer {
        match self {
            Self::Retry => Offer::Retry,
            Self::Provide(_) => Offer::Provide,
            Self::Instruct(_) => Offer::Instruct,
            Self::Fixed(_) => Offer::Fixed,
            Self::AcceptGap => Offer::AcceptGap,
            Self::Confirm(_) => Offer::Confirm,
            Self::Approve => Offer::Approve,
            Self::Grant(_) => Offer::Grant,
            Self::Reject => Offer::Reject,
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
}

/// A class of response.
#[derive(
    Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize, Archive, Freeze, Thaw,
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
        })
    }
}
