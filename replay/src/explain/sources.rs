//! The commits that the state's facts came from.

use recoup_projector::{Completion, Ending, Event, Reopening, State, StepPath};
use std::collections::HashMap;

#[derive(Default)]
pub struct Sources {
    steps: HashMap<StepPath, OfStep>,
    none: OfStep,
    /// Each gate's opening, climbs and response.
    gates: HashMap<u32, Vec<u64>>,
    pub charges: Vec<u64>,
    pub grant: Option<u64>,
    pub rejection: Vec<u64>,
    pub restores: Vec<u64>,
    pub rerun: Option<u64>,
    pub declines: Vec<u64>,
    /// Where each message came, in order.
    pub messages: Vec<u64>,
    /// Where each of a worker's latest passes in a row began.
    pub passes: Vec<u64>,
}

#[derive(Default)]
pub struct OfStep {
    pub declared: Vec<u64>,
    pub starts: Vec<u64>,
    pub failures: Vec<u64>,
    pub waits: Vec<u64>,
    pub dispatches: Vec<u64>,
    pub completions: Vec<u64>,
    /// Where it took a tier, or parked.
    pub rungs: Vec<u64>,
    /// For a group: its first list, and each later one that had new items.
    pub lists: Vec<u64>,
    /// For an item: the list that first had it.
    pub listed: Vec<u64>,
    pub landed: Vec<u64>,
    /// Where a try at its compensation last ended.
    pub undoing: Vec<u64>,
    /// Where a rerun last took its keys away.
    pub renewed: Option<u64>,
    pub divergences: Vec<u64>,
    /// By the number of each idempotency key: where it was last used, and where its work completed.
    pub keys: HashMap<u32, u64>,
    pub completed_keys: HashMap<u32, u64>,
}

impl Sources {
    pub fn step(&self, path: &StepPath) -> &OfStep {
        self.steps.get(path).unwrap_or(&self.none)
    }

    pub fn gate(&self, gate: u32) -> &[u64] {
        self.gates.get(&gate).map_or(&[], Vec::as_slice)
    }

    fn of(&mut self, path: &StepPath) -> &mut OfStep {
        self.steps.entry(path.clone()).or_default()
    }

    pub fn note(&mut self, seq: u64, event: &Event, state: &State) {
        if let Event::GateOpened { gate, .. }
        | Event::GateClimbed { gate, .. }
        | Event::Responded { gate, .. } = event
        {
            self.gates.entry(*gate).or_default().push(seq);
        }
        match event {
            Event::Declared { step, .. } => self.of(step).declared = vec![seq],
            Event::AttemptStarted { step, key, .. } => {
                self.of(step).starts.push(seq);
                self.of(step).keys.insert(*key, seq);
            }
            Event::GenerationStarted { step, .. } => self.of(step).starts.push(seq),
            Event::AttemptFailed { step, .. } | Event::GenerationFailed { step, .. } => {
                self.of(step).failures.push(seq)
            }
            Event::Unavailable { step, .. }
            | Event::EngineAwaited { step, .. }
            | Event::VerifierAwaited { step, .. }
            | Event::Sleeping { step, .. }
            | Event::Listening { step, .. } => self.of(step).waits.push(seq),
            Event::MessageSent { .. } => self.messages.push(seq),
            Event::PassStarted { pass, .. } => {
                self.passes.truncate((*pass as usize).saturating_sub(1));
                self.passes.push(seq);
            }
            Event::Dispatched { step, .. } => self.of(step).dispatches.push(seq),
            Event::Completed { step, how, .. } => {
                self.of(step).completions.push(seq);
                self.declines.extend((*how == Completion::Declined).then_some(seq));
                if let (Completion::Ran | Completion::Confirmed, Some(done)) = (how, state.steps.get(step)) {
                    self.of(step).completed_keys.insert(done.key, seq);
                }
            }
            Event::Listed { step, new, .. } => {
                self.of(step).lists.push(seq);
                for item in new {
                    self.of(&step.item(item.number)).listed.push(seq);
                }
            }
            Event::Landed { step } => self.of(step).landed = vec![seq],
            Event::Diverged { step, .. } => self.of(step).divergences.push(seq),
            Event::Raised { .. } => self.of(&StepPath::body()).failures.push(seq),
            Event::Reopened { step, why: Reopening::Named | Reopening::Undone, .. } => {
                self.of(step).renewed = Some(seq)
            }
            Event::Rerun { .. } => self.rerun = Some(seq),
            Event::Restored => self.restores.push(seq),
            Event::GateOpened { cause, .. } if cause.asks() => {}
            Event::GateOpened { step, .. } => self.of(step).rungs.push(seq),
            Event::GateClimbed { gate, .. } => {
                if let Some(gate) = state.gates.get(gate) {
                    self.of(&gate.step).rungs.push(seq);
                }
            }
            Event::Charged { .. } | Event::Forfeited { .. } => self.charges.push(seq),
            Event::Granted { .. } => self.grant = Some(seq),
            Event::Compensating { .. } => self.rejection = vec![seq],
            Event::Ended { ending: Ending::Rejected { .. } } if state.is_active() => {
                self.rejection = vec![seq]
            }
            Event::Undone { step, .. } | Event::UndoFailed { step, .. } => self.of(step).undoing = vec![seq],
            _ => {}
        }
    }
}
