//! How a job ended, for its caller.

use recoup_common::Artifact;
use recoup_ledger::{Checkpoint, Error};
use recoup_ledger::{JobFiles, PassedOver, Tried};
use recoup_projector::reroute::{self, Choice};
use recoup_projector::{Phase, RunId, display};
use serde::Serialize;
use std::fmt::{self, Display};

/// The name of the one step of a job that is a run of its own.
pub(super) const STEP: &str = "job";

/// How a job ended, as `recoup dispatch --json` prints it. It displays as its chain.
#[derive(Debug, Clone, PartialEq, Serialize)]
pub struct Dispatched {
    /// The job.
    pub job: RunId,
    /// `finished` or `failed`; or `interrupted`, if a stop left it to be dispatched again.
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

impl Dispatched {
    pub(super) async fn of(checkpoint: &Checkpoint) -> Result<Self, Error> {
        let state = checkpoint.state();
        let path = STEP.parse()?;
        let step = state.steps.get(&path);
        let mut text = step.map(|_| JobFiles::describe(checkpoint, &path)).unwrap_or_default();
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
            passed_over: PassedOver::by(last),
            remedies: last
                .map(|last| display::remedies(last, step.map(|step| &step.spec)))
                .unwrap_or_default(),
        });
        let result = checkpoint.artifact(artifact).await?;
        let chain = Tried::all(checkpoint, &path);
        Ok(Self { job: state.run.clone(), status, result, chain, stop, text })
    }
}
