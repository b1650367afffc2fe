//! How a job ended, for its caller.

use super::files;
use crate::{Artifact, Checkpoint, Error, RunId, text::amount};
use recoup_projector::reroute::{self, Choice, Route};
use recoup_projector::{Category, Engine, Link, Phase, StepPath, display};
use serde::Serialize;
use std::fmt::{self, Display};
use std::path::PathBuf;

/// The name of the one step of a job that is a run of its own.
pub(super) const STEP: &str = "job";

/// How a job ended, as `recoup dispatch --json` prints it. It displays as its chain.
#[derive(Debug, Clone, PartialEq, Serialize)]
pub struct Dispatched {
    /// The job.
    pub job: RunId,
    /// `finished` or `failed`; or `interrupted`, if a [stop](crate::Ledger::stop) left it to be dispatched again.
    pub status: &'static str,
    /// What the engine delivered.
    pub result: Artifact,
    /// Its attempts, in order.
    pub chain: Vec<Tried>,
    /// Why it failed.
    pub stop: Option<Stopped>,
    #[serde(skip)]
    text: String,
}

/// One attempt of a job.
#[derive(Debug, Clone, PartialEq, Serialize)]
pub struct Tried {
    /// Who had it.
    pub engine: Engine,
    /// How it ended, if it has.
    pub ending: Option<Category>,
    /// What its door said.
    pub reason: String,
    /// The engine whose failure sent the job here.
    pub rerouted_from: Option<Engine>,
    /// The candidates that came before it, each with the fact that excluded it.
    pub passed_over: Vec<PassedOver>,
    /// Whether its work has landed, or may have.
    pub committed: bool,
    /// How long it took.
    pub seconds: Option<f64>,
    /// What it cost, if its door said.
    pub cost: Option<f64>,
    /// The tokens that it used, if its door said.
    pub tokens: Option<u64>,
    /// The tool calls that its engine was denied.
    pub denials: Vec<String>,
    /// Where its changes were set aside.
    pub patch: Option<PathBuf>,
    /// Where the files that its delivery replaced are kept, if git does not hold them.
    pub originals: Option<PathBuf>,
}

/// A candidate that was not fit.
#[derive(Debug, Clone, PartialEq, Serialize)]
pub struct PassedOver {
    /// The candidate.
    pub engine: Engine,
    /// The fact that excluded it.
    pub why: String,
}

/// Why a job failed.
#[derive(Debug, Clone, PartialEq, Serialize)]
pub struct Stopped {
    /// The rule that stopped it.
    pub reason: reroute::StopReason,
    /// The same in words.
    pub message: String,
    /// The candidates that were left, each with the fact that excluded it.
    pub passed_over: Vec<PassedOver>,
    /// What would have let it go on.
    pub remedies: Vec<String>,
}

impl Display for Dispatched {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.text)
    }
}

fn passed_over(route: Option<&Route>) -> Vec<PassedOver> {
    let unfit = route.into_iter().flat_map(|route| route.routing.unfit());
    unfit.map(|(engine, unfit)| PassedOver { engine: engine.clone(), why: unfit.to_string() }).collect()
}

impl Tried {
    pub(crate) fn all(checkpoint: &Checkpoint, path: &StepPath) -> Vec<Self> {
        let Some(step) = checkpoint.state().steps.get(path) else { return Vec::new() };
        let tried = |(place, link): (usize, &Link)| Self {
            engine: link.engine.clone(),
            ending: link.dispatch.as_ref().map(|end| end.ending),
            reason: link.reason.to_string(),
            rerouted_from: step.chain.rerouted_from(place).cloned(),
            passed_over: passed_over(step.chain.before(place)),
            committed: link.dispatch.as_ref().is_some_and(|end| end.has_committed(step.spec.irreversible)),
            seconds: link.dispatch.as_ref().map(|end| end.took.0 as f64 / 1e3),
            cost: link.cost.map(amount),
            tokens: link.tokens,
            denials: link.denials.clone(),
            patch: files::kept(checkpoint, path, place as u32 + 1),
            originals: files::originals(checkpoint, path, place as u32 + 1),
        };
        step.chain.links.iter().enumerate().map(tried).collect()
    }
}

impl Dispatched {
    pub(super) async fn of(checkpoint: &Checkpoint) -> Result<Self, Error> {
        let (state, path) = (checkpoint.state(), STEP.parse()?);
        let step = state.steps.get(&path);
        let mut text = step.map(|_| files::describe(checkpoint, &path)).unwrap_or_default();
        let last = step.and_then(|step| step.chain.routes.last());
        let (status, artifact, stop) =
            match (step.map(|step| step.phase), last.map(|last| &last.routing.choice)) {
                (Some(Phase::Done(artifact, _)), _) => ("finished", artifact, None),
                _ if state.ending.is_none() => ("interrupted", None, None),
                (_, Some(Choice::Stop(stop))) => ("failed", None, Some(*stop)),
                // It was ended between two attempts.
                _ => {
                    text += &format!("Stopped: the job is {}.\n", state.status());
                    ("failed", None, Some(reroute::StopReason::Cancelled))
                }
            };
        let stop = stop.map(|reason| Stopped {
            reason,
            message: reason.to_string(),
            passed_over: passed_over(last),
            remedies: last
                .map(|last| display::remedies(last, step.map(|step| &step.spec)))
                .unwrap_or_default(),
        });
        let (result, chain) = (checkpoint.artifact(artifact).await?, Tried::all(checkpoint, &path));
        Ok(Self { job: state.run.clone(), status, result, chain, stop, text })
    }
}
