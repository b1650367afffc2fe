//! Doors: each runs one engine and reports how it ended. A door never judges, retries or routes.

use crate::price::Tokens;
use futures_lite::{FutureExt, future::Boxed};
use recoup_common::Artifact;
use recoup_host::{Context, Failure};
use recoup_projector::{Category, Cost, Engine, Span};
use std::path::PathBuf;
use std::sync::Arc;

/// What a door is given. Clones are cheap.
#[derive(Clone)]
#[non_exhaustive]
pub struct Call {
    /// The engine to run.
    pub engine: Engine,
    /// The brief, followed by the inputs, artifacts, instructions and critique that are in scope.
    pub brief: Arc<str>,
    /// Where to work: the job's working directory, or its place in the attempt's own copy.
    pub folder: PathBuf,
    /// What any step knows. Long blocking work asks it for an [`interruption`](Context::interruption).
    pub context: Context,
}

/// How an engine ended, in its door's words.
#[derive(Debug, Clone, PartialEq)]
#[non_exhaustive]
pub struct Report {
    /// The only part that a reroute reads, with `committed`.
    pub ending: Category,
    /// Why, for people.
    pub reason: String,
    /// What it delivered.
    pub result: Artifact,
    /// Whether work landed, if the door knows.
    pub committed: Option<bool>,
    /// What it cost, if the door knows.
    pub cost: Option<Cost>,
    /// The tokens that it used, if the door knows.
    pub tokens: Option<u64>,
    /// How long until an exhausted engine is back, if the door knows.
    pub retry_after: Option<Span>,
    /// The tool calls that the engine was denied, each as one line.
    pub denials: Vec<String>,
    /// Why its door is sick, should the folder turn out not to have changed.
    pub(super) sick_if_unchanged: Option<String>,
    /// Its tokens by kind, for a card's price.
    pub(super) priced_tokens: Option<Tokens>,
}

impl Report {
    /// The engine delivered this text.
    pub fn finished(result: impl Into<String>) -> Self {
        Self { result: Artifact::Text(result.into().into()), ..Self::new(Category::Finished, "") }
    }

    /// Any ending, with its reason.
    pub fn new(ending: Category, reason: impl Into<String>) -> Self {
        Self {
            ending,
            reason: reason.into(),
            result: Artifact::Null,
            committed: None,
            cost: None,
            tokens: None,
            retry_after: None,
            denials: Vec::new(),
            sick_if_unchanged: None,
            priced_tokens: None,
        }
    }

    /// Says whether work landed. Only `false` lets an irreversible job be rerouted.
    pub fn committed(self, committed: bool) -> Self {
        Self { committed: Some(committed), ..self }
    }

    /// Says what the attempt cost.
    pub fn cost(self, cost: Cost) -> Self {
        Self { cost: Some(cost), ..self }
    }

    /// Says how many tokens the attempt used.
    pub fn tokens(self, tokens: u64) -> Self {
        Self { tokens: Some(tokens), ..self }
    }

    /// Says how long it is until an exhausted engine is back.
    pub fn retry_after(self, wait: impl Into<Span>) -> Self {
        Self { retry_after: Some(wait.into()), ..self }
    }

    pub(super) fn sick(self, reason: String) -> Self {
        Self { ending: Category::DoorSick, reason, result: Artifact::Null, ..self }
    }

    /// Only an engine that was never started is known to have done nothing.
    pub(super) fn unprepared(why: String, finished: Option<Self>) -> Self {
        let Some(report) = finished else { return Self::new(Category::Unprepared, why).committed(false) };
        let committed = report.committed.filter(|landed| *landed);
        Self { ending: Category::Unprepared, reason: why, committed, ..report }
    }

    /// A verifier's failure, which must not hide that the engine's work landed.
    pub(super) fn objection(&self, failure: Failure) -> Failure {
        if self.committed == Some(true) { failure.committed(true) } else { failure }
    }

    /// Says that the engine was denied a tool call.
    pub fn denied(mut self, call: impl Into<String>) -> Self {
        self.denials.push(call.into());
        self
    }
}

/// A door that blocks. It runs on a thread of its own, and the job waits for it to return.
pub trait Door: Send + Sync + 'static {
    /// Runs the engine once.
    fn open(&self, call: &Call) -> Report;
}

impl<F: Fn(&Call) -> Report + Send + Sync + 'static> Door for F {
    fn open(&self, call: &Call) -> Report {
        self(call)
    }
}

/// A door that awaits. Its future runs where the job is driven, and is dropped at the engine's ceiling.
pub trait AsyncDoor: Send + Sync + 'static {
    /// Runs the engine once.
    fn open(&self, call: Call) -> Boxed<Report>;
}

impl<F, R> AsyncDoor for F
where
    F: Fn(Call) -> R + Send + Sync + 'static,
    R: Future<Output = Report> + Send + 'static,
{
    fn open(&self, call: Call) -> Boxed<Report> {
        self(call).boxed()
    }
}
