//! `show`.

use super::output::{self, indent};
use super::{Cli, Exit, Finish, gates, offers, prompt};
use crate::{Diagnosis, Error, Gate, GateId};
use console::Style;
use recoup_ledger::Shown;
use recoup_projector::State;
use recoup_projector::display::harmless;

impl Cli {
    pub async fn show_gate(&self, word: &str) -> Finish {
        let (ledger, ids) = self.named_gates(word).await?;
        let [id] = ids.as_slice() else { return Err(Error::Invalid("show takes one gate".into())) };
        let checkpoint = ledger.checkpoint(id.run.as_str()).await?;
        let gate = checkpoint.gate(id.number).await?.ok_or_else(|| not_open(id, checkpoint.state()))?;
        if self.json {
            return output::json(&gate).map(|()| Exit::Done);
        }
        let commands = offers::commands(&gate, &id.to_string(), self.ledger_flag(&ledger).as_deref());
        let rejection = prompt::what_reject_undoes(&ledger, &id.run, usize::MAX).await?;
        let top = gates::heading(&gate) + &message(&gate) + &gates::facts(&gate);
        let parts: String = parts(&gate).iter().map(part).collect();
        output::page(&format!(
            "{}{parts}\n{}",
            harmless(&top),
            harmless(&format!("{commands}\n{rejection}"))
        ))?;
        Ok(Exit::Done)
    }
}

fn not_open(id: &GateId, state: &State) -> Error {
    Error::Invalid(match state.gates.get(&id.number).map(|gate| &gate.answer) {
        None => format!("there is no gate {id}; `recoup inbox` shows those that are open"),
        Some(None) => format!("{id} was closed without an answer"),
        Some(Some(answer)) => format!("{id} was answered with {} by {}", answer.response.offer(), answer.by),
    })
}

/// A diverged gate's message is its differences, which are parts.
fn message(gate: &Gate) -> String {
    if gate.diagnosis == Diagnosis::Diverged { String::new() } else { indent(&gate.message, "  | ") }
}

/// What the gate shows, what has changed, and all that led to it.
fn parts(gate: &Gate) -> Vec<Shown> {
    let mut parts = [gate.shown(), gate.changes()].concat();
    let mut add = |name: String, text: String| parts.push(Shown { name, text });
    for failure in gate.failures.iter().filter(|failure| failure.message != gate.message) {
        add(
            format!("{}, attempt {}: {}", failure.step, failure.attempt, failure.diagnosis),
            failure.message.clone(),
        );
    }
    for past in &gate.responses {
        let words: Vec<_> = [&past.text, &past.note].into_iter().flatten().cloned().collect();
        add(format!("{}: {} by {}", past.gate, past.kind, past.by), words.join("\n"));
    }
    for (name, value) in &gate.inputs {
        add(format!("input {name}"), value.clone());
    }
    parts
}

/// The text is made harmless before it is coloured, so the only codes in the result are these.
fn part(part: &Shown) -> String {
    let is_a_diff = part.is_a_diff();
    let line = |line: &str| {
        let style = if is_a_diff { style_in_a_diff(line) } else { Style::new() };
        format!("{}\n", style.apply_to(line))
    };
    let title = Style::new().bold().apply_to(format!("── {}", harmless(&part.name)));
    format!("\n{title}\n{}", harmless(&part.text).lines().map(line).collect::<String>())
}

fn style_in_a_diff(line: &str) -> Style {
    match line.chars().next() {
        _ if ["diff ", "--- ", "+++ "].iter().any(|start| line.starts_with(start)) => Style::new().bold(),
        Some('+') => Style::new().green(),
        Some('-') => Style::new().red(),
        Some('@') => Style::new().cyan(),
        _ => Style::new(),
    }
}
