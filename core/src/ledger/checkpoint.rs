//! Looking at one run: its steps, artifacts and logs.

use super::{Gate, Journal, Undriven};
use crate::{Artifact, Error, RunId, Status, clock::timestamp, reroute::Tried, text::amount};
use recoup_projector::{
    Command, Completion, Cost, Digest, Fate, Phase, State, StepPath, Ticket, Undoing, format,
};
use recoup_store::Blob;
use serde::{Deserialize, Serialize};
use std::path::PathBuf;
use std::sync::{Arc, atomic::Ordering::SeqCst};

/// One run at one moment, and the way to its stored values.
#[derive(Clone)]
pub struct Checkpoint {
    pub(crate) journal: Arc<Journal>,
    pub(super) state: State,
}

/// A run's checkpoint, as `recoup status --json` prints it.
#[derive(Debug, Clone, PartialEq, Serialize)]
pub struct RunReport {
    /// The run.
    pub run: RunId,
    /// Where it stands.
    pub status: Status,
    /// Why nothing drives it, if it is unfinished and nothing does.
    pub undriven: Option<Undriven>,
    /// Its steps, in the order that they were met.
    pub steps: Vec<StepReport>,
    /// Its open gates.
    pub gates: Vec<Gate>,
    /// The sum of all reported costs.
    pub cost: f64,
    /// How many attempts reported no cost.
    pub attempts_without_cost: u32,
    /// When it times out.
    pub deadline: Option<String>,
    /// Work that has a compensator, latest first.
    pub compensations: Vec<UndoReport>,
    /// Why the last try at telling `on_end` failed, unless a later one went through.
    pub on_end_error: Option<String>,
}

/// One step of a [`RunReport`].
#[derive(Debug, Clone, PartialEq, Serialize)]
pub struct StepReport {
    /// The step.
    pub path: StepPath,
    /// The item that it is, or lies in.
    pub item: Option<String>,
    /// `pending`, `running`, `retrying`, `waiting`, `answered`, `failed`, `stopped` or `completed`; or
    /// `dropped`, if what holds it completed with a list or a plan that no longer had it.
    pub status: &'static str,
    /// Attempts started, or generations for a sub-workflow.
    pub attempts: u32,
    /// What it handed on.
    pub artifact: Artifact,
    /// Whether it completed on an accepted gap.
    pub gap: bool,
    /// What it has cost, if it has ever said.
    pub cost: Option<f64>,
    /// The engines that it has been to, if it is a job.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub chain: Vec<Tried>,
}

/// One piece of work that has a compensator.
#[derive(Debug, Clone, PartialEq, Serialize)]
pub struct UndoReport {
    /// The step that did it.
    pub step: StepPath,
    /// Whether it only may have landed.
    pub in_doubt: bool,
    /// `standing`, `running`, `undone` or `failed`.
    pub status: &'static str,
    /// Why the last try failed.
    pub error: Option<String>,
}

/// What one iteration said, with secrets masked.
#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Log {
    /// The end of its standard output, unless that became the artifact.
    pub stdout: String,
    /// The end of its error output.
    pub stderr: String,
    /// What its verifier said against it.
    pub critique: String,
}

impl Log {
    fn key(step: &StepPath, attempt: u32, iteration: u32) -> Vec<u8> {
        format!("log {step} {attempt} {iteration}").into_bytes()
    }

    pub(crate) fn blob(&self, step: &StepPath, attempt: u32, iteration: u32) -> Option<Blob> {
        (*self != Self::default())
            .then(|| Blob { key: Self::key(step, attempt, iteration), bytes: format::encode(self) })
    }
}

impl Checkpoint {
    pub(crate) fn of(journal: Arc<Journal>) -> Self {
        Self { state: journal.state(), journal }
    }

    /// The projection.
    pub fn state(&self) -> &State {
        &self.state
    }

    /// A stored value, checked against its digest.
    pub async fn artifact(&self, digest: Option<Digest>) -> Result<Artifact, Error> {
        self.journal.vault.load(digest).await
    }

    /// Several stored values at once.
    pub async fn artifacts(&self, digests: Vec<Option<Digest>>) -> Result<Vec<Artifact>, Error> {
        self.journal.vault.load_all(digests).await
    }

    /// Whether a live process drives the run.
    pub async fn is_driven(&self) -> Result<bool, Error> {
        let Some(lease) = &self.state.driver else { return Ok(false) };
        Ok(self.journal.driving.load(SeqCst) || self.journal.ledger.lives_elsewhere(lease).await?)
    }

    /// Why nothing drives the run, if it is unfinished and nothing does.
    pub async fn undriven(&self) -> Result<Option<Undriven>, Error> {
        if self.state.ending.is_some() || self.is_driven().await? {
            return Ok(None);
        }
        Ok(Undriven::of(&self.state).or(Some(Undriven::DriverDied)))
    }

    /// What one iteration said.
    pub async fn log(&self, step: &StepPath, attempt: u32, iteration: u32) -> Result<Log, Error> {
        let keys = vec![Log::key(step, attempt, iteration)];
        let Some(Some(bytes)) = self.journal.ledger.store().blobs(self.state.run.as_str(), keys).await?.pop()
        else {
            return Ok(Log::default());
        };
        format::decode(&bytes).map_err(|error| Error::damaged(format!("a log of {step}: {error}")))
    }

    /// Keeps what was found of an iteration whose driver died.
    pub async fn keep_log(
        &self,
        step: &StepPath,
        attempt: u32,
        iteration: u32,
        log: &Log,
    ) -> Result<(), Error> {
        let Some(blob) = log.blob(step, attempt, iteration) else { return Ok(()) };
        Ok(self.journal.ledger.store().attach(self.state.run.as_str(), blob).await?)
    }

    /// Records what such an iteration turns out to have cost, also if the run has ended since.
    pub async fn keep_cost(
        &self,
        step: StepPath,
        attempt: u32,
        iteration: u32,
        total: Cost,
    ) -> Result<(), Error> {
        let ticket = Ticket { driver: self.state.drivers, step, attempt, iteration };
        match self.journal.submit(Command::Charge { ticket, total }).await {
            Ok(_) | Err(Error::Refused(_)) => Ok(()),
            Err(error) => Err(error),
        }
    }

    /// A folder on this machine for the files of this run's attempts. It may not exist yet.
    pub fn scratch(&self) -> PathBuf {
        let name = format!("{:.16}", self.journal.vault.digest(b"scratch"));
        match self.journal.ledger.home() {
            Some(folder) => folder.join(crate::process::Workspace::FOLDER).join(name),
            None => std::env::temp_dir().join(format!("recoup-{name}")),
        }
    }

    /// The run as people and scripts see it. Without `artifacts`, each is left null.
    pub async fn report(&self, artifacts: bool) -> Result<RunReport, Error> {
        let mut report = RunReport::with_gates(&self.state, self.gates().await?);
        report.undriven = self.undriven().await?;
        let digest = |step: &StepReport| match self.state.steps[&step.path].phase {
            Phase::Done(digest, _) if artifacts => digest,
            _ => None,
        };
        let values = self.artifacts(report.steps.iter().map(digest).collect()).await?;
        for (step, artifact) in report.steps.iter_mut().zip(values) {
            (step.artifact, step.chain) = (artifact, Tried::all(self, &step.path));
            step.item = self.item(&step.path).await?;
        }
        Ok(report)
    }
}

impl RunReport {
    /// What a state alone says, as one folded from an export does: no artifacts, inputs or chains.
    pub fn of(state: &State) -> Self {
        Self::with_gates(
            state,
            state.open_gates().into_iter().map(|gate| Gate::outline(state, gate)).collect(),
        )
    }

    fn with_gates(state: &State, gates: Vec<Gate>) -> Self {
        let mut steps: Vec<_> = state.steps.iter().collect();
        steps.retain(|(path, _)| !path.is_body() || state.exception_gate().is_some());
        steps.sort_by_key(|(_, step)| step.order);
        let steps = steps.into_iter().map(|(path, step)| StepReport {
            path: path.clone(),
            item: None,
            status: step_status(state, path),
            attempts: step.used,
            artifact: Artifact::Null,
            gap: matches!(step.phase, Phase::Done(_, Completion::Gap)),
            cost: (step.priced || step.cost.0 > 0).then(|| amount(step.cost)),
            chain: Vec::new(),
        });
        let compensations = state.undos.values().rev().map(|undo| {
            let (status, error) = match &undo.progress {
                Undoing::Due(_) => ("standing", None),
                Undoing::Running => ("running", None),
                Undoing::Done => ("undone", None),
                Undoing::Failed(error) => ("failed", Some(error.to_string())),
            };
            UndoReport { step: undo.step.clone(), in_doubt: undo.in_doubt, status, error }
        });
        Self {
            run: state.run.clone(),
            status: state.status(),
            undriven: Undriven::of(state),
            steps: steps.collect(),
            gates,
            cost: amount(state.spent.cost),
            attempts_without_cost: state.spent.unknown,
            deadline: state.deadline().map(timestamp),
            compensations: compensations.collect(),
            on_end_error: state.end_notification.error.clone(),
        }
    }
}

fn step_status(state: &State, path: &StepPath) -> &'static str {
    let in_force =
        || path.ancestors().all(|holder| state.steps[&holder].phase == Phase::Open) && state.is_active();
    let works = |phase| matches!(phase, Phase::Running(_) | Phase::Backoff(_) | Phase::Paid(_));
    let left_out = || {
        path.ancestors().any(|holder| matches!(state.steps[&holder].phase, Phase::Done(_, Completion::Ran)))
    };
    match state.steps[path].phase {
        Phase::Done(..) => "completed",
        Phase::Idle | Phase::Backoff(_) | Phase::Paid(_) if left_out() => "dropped",
        Phase::Exhausted => "failed",
        Phase::Idle => "pending",
        Phase::Gated(gate) if state.gates[&gate].fate == Fate::Open => "waiting",
        Phase::Paid(_) if state.is_active() => "answered",
        Phase::Gated(_) | Phase::Paid(_) | Phase::Stopped => "stopped",
        _ if !in_force() => "stopped",
        Phase::Open
            if state.open_gate_count() > 0 && !state.beneath(path).any(|(_, step)| works(step.phase)) =>
        {
            "waiting"
        }
        Phase::Running(_) | Phase::Held(_) | Phase::Open => "running",
        Phase::Backoff(_) => "retrying",
        Phase::Paused(_) => "waiting",
    }
}
