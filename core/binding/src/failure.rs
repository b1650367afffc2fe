//! What an exception amounts to. One that is a group of others may give each fact several times.

use recoup_engines::commands::fields::ResultFields;
use recoup_host::Failure;
use recoup_projector::{FailureKind, Span};
use serde::Deserialize;
use std::collections::BTreeSet;

/// An exception from a user's function.
#[derive(Deserialize)]
pub struct Raised {
    /// Its text without a traceback, which is the same wherever it was raised.
    pub message: String,
    trace: String,
    /// The exception itself, or all that it holds if it is a group.
    members: Vec<Member>,
}

/// It comes as JSON in a string, and is read as a command's result file is. So a flaw in one fact leaves the others
/// standing.
#[derive(Deserialize)]
#[serde(from = "String")]
struct Member {
    /// The kind of failure that it names. An ordinary exception names none.
    kind: Option<String>,
    /// Whether recoup refused a call that would be wrong again.
    is_misuse: bool,
    committed: Option<bool>,
    missing: Vec<String>,
    retry_after: Option<Span>,
    signature: Option<String>,
    state: Option<String>,
    flaws: Vec<String>,
}

impl From<String> for Member {
    fn from(json: String) -> Self {
        let mut said = ResultFields::read(json.as_bytes()).unwrap_or_default();
        Self {
            kind: said.text("kind"),
            is_misuse: said.text("misuse").is_some_and(|word| word == "true"),
            committed: said.committed(),
            missing: said.texts("missing"),
            retry_after: said.wait("retry_after"),
            signature: said.text("signature"),
            state: said.text("state"),
            flaws: said.flaws,
        }
    }
}

impl Raised {
    pub fn is_misuse(&self) -> bool {
        self.members.iter().any(|member| member.is_misuse)
    }

    /// A group is an outage only if every member is.
    pub fn is_outage(&self) -> bool {
        self.members.iter().all(|member| member.kind.as_deref() == Some("unavailable"))
    }

    /// One word that work landed is enough. That none did takes the word of every member.
    pub fn committed(&self) -> Option<bool> {
        let said: Vec<_> = self.members.iter().map(|member| member.committed).collect();
        if said.contains(&Some(true)) {
            return Some(true);
        }
        (!said.is_empty() && !said.contains(&None)).then_some(false)
    }

    pub fn retry_after(&self) -> Option<Span> {
        self.members.iter().filter_map(|member| member.retry_after).max()
    }

    pub fn into_failure(self) -> Failure {
        let mut lines = vec![self.message.clone()];
        let mut failure = Failure::new(self.kind(&mut lines), "").missing(self.missing());
        if let Some(committed) = self.committed() {
            failure = failure.committed(committed);
        }
        if let Some(wait) = self.retry_after() {
            failure = failure.retry_after(wait);
        }
        // A member with no signature of its own is known only by the message.
        if self.members.iter().all(|member| member.signature.is_some())
            && let Some(signature) = self.joined(|member| &member.signature)
        {
            failure = failure.signature(signature);
        }
        if let Some(state) = self.joined(|member| &member.state) {
            failure = failure.state(state);
        }
        lines.extend(BTreeSet::from_iter(self.members.into_iter().flat_map(|member| member.flaws)));
        failure.trace(self.trace).message(lines.join("\n"))
    }

    /// The kind that a retry would certainly meet again stands for the group. An unknown one is deterministic.
    fn kind(&self, flaws: &mut Vec<String>) -> FailureKind {
        let named: BTreeSet<_> = self.members.iter().filter_map(|member| member.kind.as_deref()).collect();
        let known = ["transient", "unavailable", "critique", "data-gap", "deterministic"];
        let unknown: Vec<_> = named.iter().filter(|kind| !known.contains(kind)).collect();
        flaws.extend(unknown.iter().map(|kind| format!("there is no kind of failure '{kind}'")));
        if unknown.is_empty() && named.contains("data-gap") {
            FailureKind::DataGap
        } else if !unknown.is_empty() || named.contains("deterministic") || self.is_misuse() {
            FailureKind::Deterministic
        } else if self.is_outage() {
            FailureKind::Unavailable
        } else {
            FailureKind::Transient
        }
    }

    fn missing(&self) -> Vec<&String> {
        let mut seen = BTreeSet::new();
        self.members.iter().flat_map(|member| &member.missing).filter(|name| seen.insert(*name)).collect()
    }

    /// The members' tokens in one order, whatever order they failed in.
    fn joined(&self, token: impl Fn(&Member) -> &Option<String>) -> Option<String> {
        let tokens: BTreeSet<_> = self.members.iter().filter_map(|member| token(member).as_deref()).collect();
        (!tokens.is_empty()).then(|| Vec::from_iter(tokens).join(", "))
    }
}
