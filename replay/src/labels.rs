//! What people call a run's items. A history holds only their digests, so the words come from beside it.

use crate::History;
use recoup_projector::display::is_harmful;
use recoup_projector::{Event, GateId, StepPath};
use std::collections::{BTreeMap, HashMap};
use std::fmt::Display;

/// A line shows this many characters of a label.
const SHOWN: usize = 60;

/// The item that each step of a run is, or lies in. No hash covers these, and no decision reads them.
#[derive(Debug, Clone, Default, PartialEq, Eq)]
pub struct Labels {
    pub(crate) steps: BTreeMap<StepPath, String>,
    gates: HashMap<GateId, StepPath>,
}

impl Labels {
    /// The labels of these steps of a history, and so of their gates.
    pub fn new(history: &History, steps: BTreeMap<StepPath, String>) -> Self {
        let mut gates = HashMap::new();
        for event in history.commits.iter().flat_map(|commit| &commit.events) {
            if let Event::GateOpened { gate, step, .. } = event {
                gates.insert(GateId { run: history.run.clone(), number: *gate }, step.clone());
            }
        }
        Self { steps, gates }
    }

    /// The item of a step, or of a gate, given by its path or its id. It is users' text, as it was stored.
    pub fn item(&self, subject: &str) -> Option<&str> {
        let label = match subject.parse::<GateId>() {
            Ok(gate) => self.steps.get(self.gates.get(&gate)?),
            Err(_) => self.steps.get(&subject.parse().ok()?),
        };
        label.map(String::as_str)
    }

    /// A step's path or a gate's id, with its item.
    pub fn name(&self, subject: impl Display) -> String {
        let subject = subject.to_string();
        with_item(&subject, self.item(&subject))
    }
}

/// A name, with the start of its item if it has one: `bill/2 (acme)`.
pub fn with_item(name: impl Display, item: Option<&str>) -> String {
    match item {
        Some(item) => format!("{name} ({})", short(item)),
        None => name.to_string(),
    }
}

/// The start of a label, fit for a line that has more to say.
pub(crate) fn short(label: &str) -> String {
    match label.char_indices().nth(SHOWN) {
        Some((cut, _)) => format!("{}…", one_line(&label[..cut])),
        None => one_line(label),
    }
}

/// Users' text as one line: whatever would break the line, or steer a terminal, becomes an escape.
pub fn one_line(text: &str) -> String {
    let mut line = String::with_capacity(text.len());
    for c in text.chars() {
        if is_harmful(c) || matches!(c, '\n' | '\t' | '\u{2028}' | '\u{2029}') {
            line.extend(c.escape_debug());
        } else {
            line.push(c);
        }
    }
    line
}
