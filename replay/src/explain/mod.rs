//! Why each decision fell as it did: the rule, the facts that it read, and what would have changed it.

mod basis;
mod identity;
mod money;
mod review;
mod routes;
mod sources;
mod waiting;

use crate::{History, Labels, Record, Rule};
use recoup_projector::display::{self, Line, count};
use recoup_projector::reroute::Route;
use recoup_projector::{Event, Fate, Phase, Span, State, StepPath};
use serde::Serialize;
use sources::Sources;

/// One decision, and its basis.
#[derive(Debug, Clone, PartialEq, Eq, Serialize)]
pub struct Explanation {
    /// Its commit. In a reroute record, the attempt that it followed, or 0 for the first pick.
    pub seq: u64,
    /// The time since the start, in milliseconds.
    pub at: Span,
    /// The step, gate or run that it is about.
    pub subject: String,
    /// The item that its step is or lies in, if the history came with labels.
    pub item: Option<String>,
    /// What was decided.
    pub decision: String,
    /// The rule that decided it.
    pub rule: Rule,
    /// What it read.
    #[serde(flatten)]
    pub basis: Basis,
}

/// What a decision rests on.
#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize)]
pub struct Basis {
    /// The facts read.
    pub facts: Vec<Fact>,
    /// Two generations side by side, if the breaker compared them. The first row names them.
    pub generations: Vec<[String; 3]>,
    /// What would have changed it. Any one is enough.
    pub otherwise: Vec<String>,
}

/// A fact that a decision read.
#[derive(Debug, Clone, PartialEq, Eq, Serialize)]
pub struct Fact {
    /// The fact.
    pub text: String,
    /// The commits that it came from: the latest few, if there are many.
    pub from: Vec<u64>,
}

impl Basis {
    fn fact(&mut self, text: impl Into<String>, from: &[u64]) {
        self.facts.push(Fact { text: text.into(), from: from[from.len().saturating_sub(8)..].to_vec() });
    }

    fn unless(&mut self, change: impl Into<String>) {
        self.otherwise.push(change.into());
    }
}

/// Whether a gate was still unanswered when its run ended. An exception's may have closed before that.
pub(crate) fn held_to_the_end(state: &State, number: u32) -> bool {
    let gate = &state.gates[&number];
    let waits = |step: &recoup_projector::StepState| step.phase == Phase::Gated(number);
    gate.fate == Fate::Closed
        && (!gate.step.is_workflow_itself() || state.steps.get(&gate.step).is_some_and(waits))
}

/// A decision in words, also one that a history has no line for.
fn line(event: &Event, state: &State) -> Option<Line> {
    let (step, text) = match event {
        Event::Listed { step, new, .. } => (step.clone(), format!("lists {}", count(new.len(), "new item"))),
        Event::UndoMerged { into, .. } => {
            (state.undos.get(into)?.step.clone(), "shares its compensation with its earlier work".into())
        }
        Event::Recovered => (StepPath::body(), "is past its exception".into()),
        _ => return display::tell(&state.run, event),
    };
    Some(Line { subject: step.to_string(), text })
}

impl History {
    /// Every decision, in order. It takes the history at its word: [`replay`](Self::replay) checks it.
    pub fn explain(&self) -> Vec<Explanation> {
        self.explain_labelled(&Labels::default())
    }

    /// As [`explain`](Self::explain), with each decision's item.
    pub fn explain_labelled(&self, labels: &Labels) -> Vec<Explanation> {
        self.explain_only(labels, |_| true)
    }

    /// The decisions of the commits that are `wanted`.
    pub(crate) fn explain_only(&self, labels: &Labels, wanted: impl Fn(u64) -> bool) -> Vec<Explanation> {
        let mut state = State::new(self.run.clone());
        let mut sources = Sources::default();
        let mut all = Vec::new();
        for (seq, commit) in (1..).zip(&self.commits) {
            let late = basis::late(&commit.command).is_some();
            for event in &commit.events {
                if wanted(seq)
                    && let Some(rule) = Rule::behind(event, &state, late)
                    && let Some(line) = line(event, &state)
                {
                    all.push(Explanation {
                        seq,
                        at: commit.at - self.commits[0].at,
                        item: labels.item(&line.subject).map(str::to_owned),
                        subject: line.subject,
                        decision: line.text,
                        rule,
                        basis: basis::of(event, &state, &sources, (seq, commit)),
                    });
                }
                sources.note(seq, event, &state);
                state.apply(event, commit.at);
            }
        }
        all
    }

    /// The last commit that decided the run's course. A climb only repeats a question, and a list, a landing, a message
    /// or a restore only bears on what comes next.
    pub fn last_decision(&self) -> Option<u64> {
        let decides = |event: &Event| match event {
            Event::GateClimbed { .. }
            | Event::Listed { .. }
            | Event::Landed { .. }
            | Event::MessageSent { .. }
            | Event::PoolKept { .. }
            | Event::Restored => false,
            _ => Rule::of(event).is_some(),
        };
        self.commits
            .iter()
            .rposition(|commit| commit.events.iter().any(decides))
            .map(|place| place as u64 + 1)
    }
}

impl Record {
    /// Every decision of a chain that [`replay`](Self::replay) gave, in order.
    pub fn explain(&self, chain: &recoup_projector::Chain) -> Vec<Explanation> {
        let entries = self.entries();
        let mut routes = chain.routes.clone();
        routes.dedup();
        let explain = |route: &Route| {
            let seq = route.facts.history.len();
            let ended = seq
                .checked_sub(1)
                .and_then(|last| Some(entries.get(last)?.at + route.facts.history[last].took));
            Explanation {
                seq: seq as u64,
                at: ended.map(|ended| ended - entries[0].at).unwrap_or_default(),
                subject: entries[0].step.to_string(),
                item: None,
                decision: route.to_string(),
                rule: Rule::of_choice(&route.routing.choice),
                basis: routes::of(route, None, &(1..=seq as u64).collect::<Vec<_>>(), &[]),
            }
        };
        routes.iter().map(explain).collect()
    }
}
