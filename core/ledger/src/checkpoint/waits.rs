//! What a run waits for, as people and scripts see it.

use crate::clock::timestamp;
use recoup_projector::{Awaited, Engine, GateId, Label, RunId, StepPath, Wait};
use serde::Serialize;
use std::fmt;

/// One thing that a run waits for.
#[derive(Debug, Clone, PartialEq, Eq, Serialize)]
pub struct WaitsFor {
    /// `person`, `message`, `sleep`, `retry`, `service`, `engine` or `pool`.
    pub kind: &'static str,
    /// The step that waits.
    pub step: StepPath,
    /// When it goes on by itself, if it does.
    pub until: Option<String>,
    /// The gate, if it waits for a person.
    pub gate: Option<GateId>,
    /// The topic, if it waits for a message.
    pub topic: Option<Label>,
    /// The engine, if it waits for one.
    pub engine: Option<Engine>,
    /// The pool, if it waits for one.
    pub pool: Option<Label>,
}

impl WaitsFor {
    /// These waits of a run.
    pub fn all(run: &RunId, waits: Vec<Wait>) -> Vec<Self> {
        let view = |Wait { step, awaited, until }| {
            let until = until.map(timestamp);
            let plain = Self { kind: "", step, until, gate: None, topic: None, engine: None, pool: None };
            match awaited {
                Awaited::Person(number) => {
                    Self { kind: "person", gate: Some(GateId { run: run.clone(), number }), ..plain }
                }
                Awaited::Message(topic) => Self { kind: "message", topic: Some(topic), ..plain },
                Awaited::Engine(engine) => Self { kind: "engine", engine: Some(engine), ..plain },
                Awaited::Pool(pool) => Self { kind: "pool", pool: Some(pool), ..plain },
                Awaited::Sleep => Self { kind: "sleep", ..plain },
                Awaited::Retry => Self { kind: "retry", ..plain },
                Awaited::Service => Self { kind: "service", ..plain },
            }
        };
        waits.into_iter().map(view).collect()
    }
}

/// Follows "waits for".
impl fmt::Display for WaitsFor {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match (&self.gate, &self.topic, &self.engine, &self.pool) {
            (Some(gate), ..) => write!(f, "a person at {gate}"),
            (_, Some(topic), ..) => write!(f, "a message on {topic}"),
            (.., Some(engine), _) => write!(f, "the engine {engine}"),
            (.., Some(pool)) => write!(f, "the pool {pool}"),
            _ => write!(f, "a {}", self.kind),
        }?;
        self.until.iter().try_for_each(|until| write!(f, " until {until}"))
    }
}
