//! What to do next about a run that waits.

use super::words::{message, name, text};
use super::{Decisions, date};
use crate::{Account, ActivityKind, Labels};
use maud::{Markup, html};
use recoup_projector::display::{count, gist, why};
use recoup_projector::{Cause, State};
use std::collections::HashMap;

const MOST_QUESTIONS: usize = 50;
/// How many questions start out unfolded.
const UNFOLDED: usize = 3;

/// How a person can move a run on. The report's caller fills it in, since a history knows no commands.
#[derive(Debug, Default)]
pub struct Advice {
    questions: Vec<Question>,
    commands: Vec<(String, String)>,
}

#[derive(Debug)]
struct Question {
    gates: Vec<u32>,
    message: String,
    commands: Vec<(String, String)>,
}

impl Advice {
    /// Adds open gates that ask the same, with their question or failure, and each command with its meaning.
    pub fn ask(&mut self, gates: Vec<u32>, message: String, commands: Vec<(String, String)>) {
        self.questions.push(Question { gates, message, commands });
    }

    /// Adds a command that answers no gate.
    pub fn suggest(&mut self, command: String, meaning: String) {
        self.commands.push((command, meaning));
    }

    pub(super) fn render(
        &self,
        state: &State,
        account: &Account,
        decisions: &Decisions,
        labels: &Labels,
    ) -> Markup {
        if self.questions.is_empty() && self.commands.is_empty() {
            return html! {};
        }
        let openings = account.activities.iter().filter_map(|activity| match activity.kind {
            ActivityKind::Gate(number, _) => Some((number, activity.seq)),
            _ => None,
        });
        let openings: HashMap<_, _> = openings.collect();
        let opening = |number: u32| decisions.link(openings[&number]);
        let dropped: usize = self.questions.iter().skip(MOST_QUESTIONS).map(|it| it.gates.len()).sum();
        html! {
            @for (place, question) in self.questions.iter().take(MOST_QUESTIONS).enumerate() {
                details.question open[place < UNFOLDED] { (question.render(state, labels, opening)) }
            }
            @if dropped > 0 {
                p.note.omission {
                    "This leaves out " (count(dropped, "open gate")) ". All are listed under "
                    a href="#gates" { "Gates" } "."
                }
            }
            (commands(&self.commands))
            p.note {
                "This is how the run stood at " (date(account.until)) "."
                @if !self.questions.is_empty() {
                    " Fill in the words in capitals. " code { "recoup inbox" }
                    " shows which gates are still open, and the values that they are about."
                }
            }
        }
    }
}

impl Question {
    fn render(&self, state: &State, labels: &Labels, opening: impl Fn(u32) -> Markup) -> Markup {
        let Some(first) = self.gates.first().map(|number| &state.gates[number]) else { return html! {} };
        html! {
            summary {
                b { (name(&first.step, labels)) }
                @if self.gates.len() > 1 { " and " (self.gates.len() - 1) " more that failed alike" }
                span.quiet { " · " (first.diagnosis) }
                small { (text(&gist(&self.message))) }
            }
            @if let Some(origin) = state.failure_at(first).and_then(|failed| failed.origin.as_ref()) {
                p.note { "Its step " (name(origin, labels)) " failed:" }
            }
            (message(&self.message))
            @if first.cause != Cause::Approval {
                p { "It waits because " (text(&why(&first.cause, first.diagnosis))) "." }
            }
            ul.members {
                @for &number in &self.gates {
                    li {
                        @if self.gates.len() > 1 { (name(&state.gates[&number].step, labels)) ": " }
                        span.quiet { "gate " (text(&state.gate_id(number).to_string())) ", opened at " }
                        (opening(number))
                    }
                }
            }
            (commands(&self.commands))
        }
    }
}

fn commands(commands: &[(String, String)]) -> Markup {
    html! {
        @if !commands.is_empty() {
            dl.commands {
                @for (command, meaning) in commands { dt { (text(meaning)) } dd { code { (text(command)) } } }
            }
        }
    }
}
