//! What a run waits for, and until when.

use super::{Phase, State, StepState};
use crate::{Departure, derives::*, types::*};

/// One thing that a step waits for.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct Wait {
    /// The step.
    pub step: StepPath,
    /// What it waits for.
    pub awaited: Awaited,
    /// When it goes on by itself, if it does.
    pub until: Option<Time>,
}

/// What a step can wait for.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub enum Awaited {
    /// A response at this gate.
    Person(u32),
    /// A message on this topic.
    Message(Label),
    /// The end of its sleep.
    Sleep,
    /// The end of its backoff.
    Retry,
    /// A service that was unavailable.
    Service,
    /// This engine, which was exhausted.
    Engine(Engine),
    /// A place in this pool.
    Pool(Label),
}

/// Where a step stands in the two indexes of waits.
#[derive(PartialEq)]
pub(super) struct Indexed {
    due: Option<Time>,
    topic: Option<Label>,
}

impl Phase {
    /// When time alone lets the step go on.
    pub fn due(self) -> Option<Time> {
        match self {
            Self::Backoff(due) | Self::Outage(due) | Self::Asleep(due) => Some(due),
            Self::Listening(until) => until,
            _ => None,
        }
    }
}

impl StepState {
    pub(super) fn indexed(&self) -> Indexed {
        let topic = self.spec.kind.topic().filter(|_| matches!(self.phase, Phase::Listening(_)));
        Indexed { due: self.phase.due().filter(|_| topic.is_none()), topic: topic.cloned() }
    }
}

impl State {
    pub(super) fn index(&mut self, path: &StepPath, place: Indexed, member: bool) {
        if let Some(due) = place.due {
            self.timers.set(&(due, path.clone()), member);
        }
        if let Some(topic) = place.topic {
            self.listeners.set(&(topic, path.clone()), member);
        }
    }

    pub(super) fn is_listening_to(&self, topic: &Label) -> bool {
        // No step's name sorts before the bracket that begins this one.
        let first = (topic.clone(), StepPath::body());
        self.listeners.range(first..).next().is_some_and(|((heard, _), ())| heard == topic)
    }

    /// Whether a message could move the run on.
    pub fn is_listening(&self) -> bool {
        self.waits_for_messages().next().is_some()
    }

    /// When time alone makes a run that has no driver worth driving again.
    pub fn wakes(&self) -> Option<Time> {
        match self.departure? {
            _ if !self.is_active() || self.passes.is_stalled => None,
            Departure::Until(due) => Some(due),
            Departure::Failed => Some(self.passes.due),
            Departure::Idle | Departure::Interrupted | Departure::Stopped => None,
        }
    }

    /// Whether a step, or one beneath it, has started in this generation and waits for a time.
    pub fn waits_for_a_time(&self, path: &StepPath) -> bool {
        let mut steps = self.steps.get_key_value(path).into_iter().chain(self.beneath(path));
        steps.any(|(path, step)| step.ran && step.phase.due().is_some() && self.is_in_force(path))
    }

    /// All that the run waits for: people, then messages, then pools, then times with the soonest first.
    pub fn waits(&self) -> Vec<Wait> {
        let people = self.open_gates().into_iter().map(|gate| self.wait_at(gate));
        people
            .chain(self.waits_for_messages())
            .chain(self.waits_for_pools())
            .chain(self.waits_for_times())
            .collect()
    }

    /// The first of each of those four kinds, which takes no look at the rest.
    pub fn first_waits(&self) -> Vec<Wait> {
        let gate = self.parked.keys().take(1).chain(self.escalated.keys().take(1)).min();
        let person = gate.map(|gate| self.wait_at(*gate));
        person
            .into_iter()
            .chain(self.waits_for_messages().next())
            .chain(self.waits_for_pools().next())
            .chain(self.waits_for_times().next())
            .collect()
    }

    fn wait_at(&self, gate: u32) -> Wait {
        Wait { step: self.gates[&gate].step.clone(), awaited: Awaited::Person(gate), until: None }
    }

    fn waits_for_messages(&self) -> impl Iterator<Item = Wait> {
        let listeners = self.listeners.keys().take_while(|_| self.is_active());
        listeners.filter(|(_, path)| self.is_in_force(path)).map(|(topic, path)| Wait {
            step: path.clone(),
            awaited: Awaited::Message(topic.clone()),
            until: self.steps[path].phase.due(),
        })
    }

    fn waits_for_pools(&self) -> impl Iterator<Item = Wait> {
        let steps = self.pool_waits.iter().take_while(|_| self.is_active());
        steps.filter(|(path, _)| self.is_in_force(path)).flat_map(|(path, waits)| {
            waits.iter().map(|(pool, wait)| Wait {
                step: path.clone(),
                awaited: Awaited::Pool(pool.clone()),
                until: wait.until,
            })
        })
    }

    fn waits_for_times(&self) -> impl Iterator<Item = Wait> {
        let next_pass = self.wakes().filter(|_| self.departure == Some(Departure::Failed));
        let next_pass =
            next_pass.map(|due| Wait { step: StepPath::body(), awaited: Awaited::Retry, until: Some(due) });
        let timers = self.timers.keys().take_while(|_| self.is_active());
        let steps = timers.filter(|(_, path)| self.is_in_force(path)).map(|(due, path)| {
            let step = &self.steps[path];
            let awaited = match (step.phase, step.chain.links.get(step.chain.awaited as usize)) {
                (Phase::Asleep(_), _) => Awaited::Sleep,
                (Phase::Outage(_), Some(link)) => Awaited::Engine(link.engine.clone()),
                (Phase::Outage(_), None) => Awaited::Service,
                _ => Awaited::Retry,
            };
            Wait { step: path.clone(), awaited, until: Some(*due) }
        });
        next_pass.into_iter().chain(steps)
    }

    /// A wait that outlives its generation, or its item's place in the list, holds nothing up.
    fn is_in_force(&self, path: &StepPath) -> bool {
        path.ancestors().all(|holder| self.steps.get(&holder).is_some_and(StepState::starts_steps))
    }
}
