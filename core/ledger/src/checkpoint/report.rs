//! A run as people and scripts see it.

use super::chain::Tried;
use super::gate::Gate;
use super::waits::WaitsFor;
use crate::Undriven;
use crate::clock::timestamp;
use recoup_common::Artifact;
use recoup_common::text::amount;
use recoup_projector::{Completion, Fate, Phase, RunId, State, Status, StepPath, Undoing};
use serde::Serialize;
use std::collections::BTreeMap;

/// A run's checkpoint, as `recoup status --json` prints it.
#[derive(Debug, Clone, PartialEq, Serialize)]
pub struct RunReport {
    /// The run.
    pub run: RunId,
    /// Where it stands.
    pub status: Status,
    /// Why nothing drives it, if it is unfinished and nothing does.
    pub undriven: Option<Undriven>,
    /// The start of each of its inputs. Secrets are hidden.
    pub inputs: BTreeMap<String, String>,
    /// The runs that it is a successor of, oldest first.
    pub predecessors: Vec<RunId>,
    /// Its own successor.
    pub successor: Option<RunId>,
    /// Its steps, in the order that they were met.
    pub steps: Vec<StepReport>,
    /// Its open gates.
    pub gates: Vec<Gate>,
    /// All that it waits for: people, messages and times.
    pub waits_for: Vec<WaitsFor>,
    /// How many messages it holds that no step has taken.
    pub messages_held: usize,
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
    /// `pending`, `running`, `retrying`, `sleeping`, `waiting`, `answered`, `failed`, `stopped`, `skipped`,
    /// `declined` or `completed`; `withheld`, if something that it needs was declined; or `dropped`, if what holds it completed with a list or a plan that no longer had it.
    pub status: &'static str,
    /// Attempts started, or generations for a sub-workflow.
    pub attempts: u32,
    /// The waits that it has made for a service or an engine.
    pub waits: u32,
    /// What it handed on.
    pub artifact: Artifact,
    /// Whether it completed as a gap: one that a person accepted, or a failure that was final.
    pub gap: bool,
    /// Whether work of its may have taken effect, though it has not completed.
    pub in_doubt: bool,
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

impl RunReport {
    /// What a state alone says, as one folded from an export does: no artifacts, inputs or chains.
    pub fn of(state: &State) -> Self {
        Self::with_gates(
            state,
            state.open_gates().into_iter().map(|gate| Gate::outline(state, gate)).collect(),
        )
    }

    pub(super) fn with_gates(state: &State, gates: Vec<Gate>) -> Self {
        let mut steps: Vec<_> = state.steps.iter().collect();
        steps.retain(|(path, _)| !path.is_workflow_itself() || state.exception_gate().is_some());
        steps.sort_by_key(|(_, step)| step.order);
        let steps = steps.into_iter().map(|(path, step)| StepReport {
            path: path.clone(),
            item: None,
            status: step_status(state, path),
            attempts: step.attempts(),
            waits: step.waits,
            artifact: Artifact::Null,
            gap: matches!(step.phase, Phase::Done(_, how) if how.is_gap()),
            in_doubt: step.is_in_doubt(),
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
            inputs: BTreeMap::new(),
            predecessors: state.line.clone(),
            successor: state.successor.clone(),
            steps: steps.collect(),
            gates,
            waits_for: WaitsFor::all(&state.run, state.waits()),
            messages_held: state.messages_held(),
            cost: amount(state.spent.cost),
            attempts_without_cost: state.attempts_without_cost(),
            deadline: state.deadline().map(timestamp),
            compensations: compensations.collect(),
            on_end_error: state.end_notification.error.clone(),
        }
    }
}

fn step_status(state: &State, path: &StepPath) -> &'static str {
    let in_force =
        || path.ancestors().all(|holder| state.steps[&holder].phase == Phase::Open) && state.is_active();
    let works =
        |phase| matches!(phase, Phase::Running(_) | Phase::Backoff(_) | Phase::Outage(_) | Phase::Paid(_));
    let left_out = || {
        path.ancestors().any(|holder| matches!(state.steps[&holder].phase, Phase::Done(_, Completion::Ran)))
    };
    match state.steps[path].phase {
        Phase::Done(_, Completion::Skipped) => "skipped",
        Phase::Done(_, Completion::Withheld) => "withheld",
        Phase::Done(_, Completion::Declined) => "declined",
        Phase::Done(..) if state.steps[path].withdrawn.is_some() => "declined",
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
        Phase::Backoff(_) | Phase::Outage(_) => "retrying",
        Phase::Asleep(_) => "sleeping",
        Phase::Paused(_) | Phase::Unfunded | Phase::Listening(_) => "waiting",
    }
}
