//! What Python says as JSON: options, failures and values.

use crate::answer::Fault;
use recoup::projector::FailureKind;
use recoup::{Artifact, Budget, Cost, Failure, Span};
use serde::{Deserialize, Deserializer, Serialize, de::Error as _};
use serde_json::value::RawValue;
use std::collections::{BTreeSet, HashSet};

pub fn artifact(json: String) -> Result<Artifact, Fault> {
    Ok(RawValue::from_string(json)?.into())
}

pub fn json(value: &impl Serialize) -> Result<String, Fault> {
    Ok(serde_json::to_string(value)?)
}

/// What is wrong with some JSON, without its place: the user never saw that text.
pub fn complaint(error: &serde_json::Error) -> String {
    let place = format!(" at line {} column {}", error.line(), error.column());
    error.to_string().trim_end_matches(&place).to_owned()
}

pub fn cost(amount: f64) -> Result<Cost, Fault> {
    // Adding zero turns a negative zero into a plain one.
    (amount + 0.0).to_string().parse().map_err(Fault::invalid)
}

pub fn amount(cost: Cost) -> f64 {
    cost.0 as f64 / 1e9
}

/// A duration as people write it.
#[derive(Clone, Copy)]
pub struct Duration(pub Span);

impl<'de> Deserialize<'de> for Duration {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        let value = serde_json::Value::deserialize(deserializer)?;
        let text = value.as_str().map_or_else(|| value.to_string(), str::to_owned);
        recoup::parse_span(&text).map(Self).map_err(D::Error::custom)
    }
}

impl From<Duration> for Span {
    fn from(duration: Duration) -> Self {
        duration.0
    }
}

/// The limits that a host names. The rules' defaults fill in the rest.
#[derive(Default, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Limits {
    iterations: Option<u32>,
    attempts: Option<u32>,
    generations: Option<u32>,
    escalations: Option<u32>,
    cost: Option<f64>,
    timeout: Option<Duration>,
    backoff: Option<Duration>,
}

impl Limits {
    pub fn budget(self) -> Result<Budget, Fault> {
        let usual = Budget::default();
        Ok(Budget {
            iterations: self.iterations.unwrap_or(usual.iterations),
            attempts: self.attempts.unwrap_or(usual.attempts),
            generations: self.generations.unwrap_or(usual.generations),
            escalations: self.escalations.unwrap_or(usual.escalations),
            cost: self.cost.map(cost).transpose()?,
            timeout: self.timeout.map_or(usual.timeout, Span::from),
            backoff: self.backoff.map_or(usual.backoff, Span::from),
        })
    }
}

/// A group of exceptions may give a fact several times.
#[derive(Default, Deserialize)]
#[serde(default)]
struct Facts {
    kind: FailureKind,
    message: String,
    missing: Vec<String>,
    retry_after: Vec<String>,
    flaws: Vec<String>,
    signature: BTreeSet<String>,
    state: BTreeSet<String>,
    committed: Option<bool>,
    trace: Option<String>,
}

/// As for a command, a flaw in one fact leaves the others standing, and an unknown kind is deterministic.
pub fn failure(json: &str) -> Failure {
    let mut facts: Facts = match serde_json::from_str(json) {
        Ok(facts) => facts,
        Err(error) => {
            return Failure::deterministic(format!("its failure cannot be read: {}", complaint(&error)));
        }
    };
    let mut named = HashSet::new();
    facts.missing.retain(|name| named.insert(name.clone()));
    let joined = |tokens: BTreeSet<String>| tokens.into_iter().reduce(|all, token| format!("{all}, {token}"));
    let mut longest = None;
    for wait in facts.retry_after {
        match recoup::parse_retry_after(&wait) {
            Ok(wait) => longest = longest.max(Some(wait)),
            Err(_) => facts
                .flaws
                .push("`retry_after` is not seconds, a duration or a date, and was left out".into()),
        }
    }
    let message = facts.flaws.iter().fold(facts.message, |message, flaw| format!("{message}\n{flaw}"));
    let mut failure = Failure::new(facts.kind, message).missing(facts.missing);
    failure = longest.into_iter().fold(failure, Failure::retry_after);
    failure = joined(facts.signature).into_iter().fold(failure, Failure::signature);
    failure = joined(facts.state).into_iter().fold(failure, Failure::state);
    failure = facts.committed.into_iter().fold(failure, Failure::committed);
    facts.trace.into_iter().fold(failure, Failure::trace)
}
