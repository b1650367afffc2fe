//! The commits that the state's facts came from.

use recoup_projector::{Diagnosis, Event, Rung, State, StepPath};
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
}

#[derive(Default)]
pub struct OfStep {
    pub declared: Vec<u64>,
    pub starts: Vec<u64>,
    pub failures: Vec<u64>,
    pub dispatches: Vec<u64>,
    pub completions: Vec<u64>,
    /// Where it took a tier, or parked.
    pub rungs: Vec<u64>,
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
            Event::AttemptStarted { step, .. } | Event::GenerationStarted { step, .. } => {
                self.of(step).starts.push(seq)
            }
            Event::AttemptFailed { step, .. } | Event::GenerationFailed { step, .. } => {
                self.of(step).failures.push(seq)
            }
            Event::Dispatched { step, .. } => self.of(step).dispatches.push(seq),
            Event::Completed { step, .. } => self.of(step).completions.push(seq),
            Event::GateOpened {
                diagnosis: Diagnosis::Approval | Diagnosis::OverBudget,
                rung: Rung::Parked,
                ..
            } => {}
            Event::GateOpened { step, .. } => self.of(step).rungs.push(seq),
            Event::GateClimbed { gate, .. } => {
                state.gates.get(gate).into_iter().for_each(|gate| self.of(&gate.step).rungs.push(seq));
            }
            Event::Charged { .. } => self.charges.push(seq),
            Event::Granted { .. } => self.grant = Some(seq),
            Event::Compensating { .. } => self.rejection = vec![seq],
            _ => {}
        }
    }
}
