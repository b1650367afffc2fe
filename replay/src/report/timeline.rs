//! The timeline: a lane for each step.

use super::axis::{Axis, percent};
use super::{Decisions, keep, sort_by_step, words};
use crate::{Account, Activity, ActivityKind, ActivityStatus, History, Labels, Record};
use maud::{Markup, html};
use recoup_projector::display::{count, harmless};
use recoup_projector::reroute::{Choice, Paid};
use recoup_projector::{Event, StepPath, Time};
use std::collections::{BTreeMap, BTreeSet, HashMap, HashSet};

const MOST_LANES: usize = 40;
/// A lane with more marks than this draws one of each kind in each of this many columns.
const COLUMNS: usize = 150;
const LEGEND: [(&str, &str); 9] = [
    ("done", "completed"),
    ("failed", "failed"),
    ("stopped", "stopped or under way"),
    ("lost", "lost"),
    ("generation", "generation"),
    ("backoff", "backoff or other wait"),
    ("gate", "gate"),
    ("reroute", "reroute"),
    ("undo", "compensation"),
];

/// A reroute, which takes no time.
pub struct Reroute {
    step: StepPath,
    at: Time,
    seq: u64,
    text: String,
}

impl Reroute {
    pub fn of_run(history: &History) -> Vec<Self> {
        let mut reroutes = Vec::new();
        for (seq, commit) in (1..).zip(&history.commits) {
            for event in &commit.events {
                if let Event::Routed { step, route } = event
                    && matches!(route.routing.choice, Choice::Next { .. })
                    && route.facts.paid == Paid::Budget
                    && !route.facts.history.is_empty()
                {
                    reroutes.push(Self { step: step.clone(), at: commit.at, seq, text: route.to_string() });
                }
            }
        }
        reroutes
    }

    pub fn of_job(record: &Record) -> Vec<Self> {
        let reroute = |entry: &crate::Entry| {
            let text = format!("rerouted from {} to {}", entry.rerouted_from.as_ref()?, entry.engine);
            Some(Self { step: entry.step.clone(), at: entry.at, seq: u64::from(entry.attempt) - 1, text })
        };
        record.entries().iter().filter_map(reroute).collect()
    }
}

/// Something drawn in a lane. Its kind and its tone are CSS classes.
struct Mark {
    kind: &'static str,
    tone: &'static str,
    left: f64,
    right: f64,
    label: String,
    title: String,
    seq: u64,
    /// How many more it stands for.
    joined: usize,
}

impl Mark {
    fn of(activity: &Activity, (from, to): (Time, Option<Time>), axis: &Axis, labels: &Labels) -> Self {
        let tone = match activity.status {
            ActivityStatus::Done => "done",
            ActivityStatus::Failed => "failed",
            ActivityStatus::Lost => "lost",
            ActivityStatus::Open | ActivityStatus::Stopped => "stopped",
        };
        let (kind, tone, label, name) = match &activity.kind {
            ActivityKind::Attempt(it) => match &it.engine {
                Some(engine) => {
                    ("attempt", tone, engine.to_string(), format!("attempt {} on {engine}", it.number))
                }
                None if activity.note == "planned" => ("attempt", tone, "plan".into(), "generator".into()),
                None => ("attempt", tone, it.number.to_string(), format!("attempt {}", it.number)),
            },
            ActivityKind::Generation(number) => {
                ("generation", tone, number.to_string(), format!("generation {number}"))
            }
            ActivityKind::Backoff => ("backoff", "", String::new(), "backoff".into()),
            ActivityKind::Sleep => ("backoff", "", String::new(), "sleep".into()),
            ActivityKind::Receive(topic) => {
                ("backoff", "", String::new(), format!("wait for a message on {topic}"))
            }
            ActivityKind::Gate(number, diagnosis) => {
                ("gate", "", String::new(), format!("gate {number} ({diagnosis})"))
            }
            ActivityKind::Undo => ("undo", tone, "undo".into(), "compensation".into()),
            ActivityKind::Exception(_) => ("attempt", tone, String::new(), "between steps".into()),
        };
        let took = activity.time().map(|time| format!(", {time}")).unwrap_or_default();
        let note = if activity.status == ActivityStatus::Open { "not ended" } else { &activity.note };
        Self {
            kind,
            tone,
            left: axis.place(from),
            right: to.map_or(100.0, |to| axis.place(to)),
            label,
            title: format!("{}, {name}{took}: {note}", labels.name(&activity.step))
                .trim_end_matches([':', ' '])
                .into(),
            // The decision that ended work says most about it, and the one that opened a gate.
            seq: activity.ended_by.filter(|_| kind != "gate").unwrap_or(activity.seq),
            joined: 0,
        }
    }

    fn of_reroute(reroute: &Reroute, axis: &Axis) -> Self {
        let left = axis.place(reroute.at);
        let title = reroute.text.clone();
        Self {
            kind: "reroute",
            tone: "",
            left,
            right: left,
            label: String::new(),
            title,
            seq: reroute.seq,
            joined: 0,
        }
    }

    fn render(&self, decisions: &Decisions) -> Markup {
        let x = percent(self.left);
        let width = (self.right - self.left).max(0.5);
        let (y, height, baseline) = match self.kind {
            "generation" => (2, 4, 18),
            "backoff" => (13, 2, 0),
            "gate" => (11, 6, 0),
            _ => (6, 16, 18),
        };
        // What the label takes of a phone's lane, in percent. A wider screen's lane is 1.6 times as long.
        let needs = 0.6 + 2.0 * self.label.chars().count() as f64;
        let title = harmless(&self.title);
        html! {
            a.(self.kind).(self.tone) href=[decisions.href(self.seq)] aria-label=(title) {
                title { (title) @if self.joined > 0 { " (and " (self.joined) " more)" } }
                @if self.kind != "reroute" { rect x=(x) y=(y) width=(percent(width)) height=(height) rx=[(self.joined == 0).then_some(2)] {} }
                @match self.kind {
                    "gate" if self.joined == 0 => svg x=(x) y="14" { path d="M0-7 7 0 0 7-7 0z" {} },
                    "reroute" => svg x=(x) y="3" { path d="M-5-4H5L0 5z" {} },
                    _ => @if !self.label.is_empty() && self.joined == 0 && width * 1.6 >= needs {
                        text.roomy[width < needs] x=(percent(self.left + width / 2.0)) y=(baseline) { (self.label) }
                    },
                }
            }
        }
    }
}

struct Lane<'a> {
    step: &'a StepPath,
    marks: Vec<Mark>,
}

fn lanes<'a>(account: &'a Account, reroutes: &'a [Reroute], axis: &Axis, labels: &Labels) -> Vec<Lane<'a>> {
    let mut marks = BTreeMap::<_, Vec<_>>::new();
    for activity in &account.activities {
        let active_periods = activity.active_periods().map(|period| Mark::of(activity, period, axis, labels));
        marks.entry(&activity.step).or_default().extend(active_periods);
    }
    for reroute in reroutes {
        marks.entry(&reroute.step).or_default().push(Mark::of_reroute(reroute, axis));
    }
    let mut lanes: Vec<_> = marks.into_iter().map(|(step, marks)| Lane { step, marks }).collect();
    sort_by_step(&mut lanes, account, |lane| lane.step);
    lanes
}

/// Joins marks that are too close to tell apart.
fn thin(marks: Vec<Mark>) -> Vec<Mark> {
    if marks.len() <= COLUMNS {
        return marks;
    }
    let mut joined = Vec::<Mark>::new();
    let mut places = HashMap::new();
    for mark in marks {
        let column = (mark.left / 100.0 * COLUMNS as f64) as usize;
        let place = *places.entry((mark.kind, mark.tone, column)).or_insert(joined.len());
        match joined.get_mut(place) {
            Some(first) => {
                first.right = first.right.max(mark.right);
                first.joined += 1;
            }
            None => joined.push(mark),
        }
    }
    joined
}

fn row(name: Markup, marks: Vec<Mark>, decisions: &Decisions) -> Markup {
    let mut marks = thin(marks);
    marks.sort_by_key(|mark| {
        (matches!(mark.kind, "gate" | "reroute"), mark.kind != "backoff", mark.tone == "failed")
    });
    html! { div.row.lane { div.name { (name) } svg { @for mark in &marks { (mark.render(decisions)) } } } }
}

pub fn render(
    account: &Account,
    reroutes: &[Reroute],
    axis: &Axis,
    decisions: &Decisions,
    labels: &Labels,
) -> Markup {
    let lanes = lanes(account, reroutes, axis, labels);
    let drawn: BTreeSet<_> =
        lanes.iter().flat_map(|lane| &lane.marks).flat_map(|it| [it.kind, it.tone]).collect();
    let mut own: Vec<_> = lanes.iter().collect();
    keep(&mut own, MOST_LANES, |lane| {
        let width: f64 = lane.marks.iter().map(|mark| mark.right - mark.left).sum();
        let gates = lane.marks.iter().filter(|mark| mark.kind == "gate").count();
        (gates, lane.marks.len(), (width * 1e6) as u64)
    });
    let own: HashSet<_> = own.iter().map(|lane| lane.step).collect();
    let (own, others): (Vec<_>, Vec<_>) = lanes.into_iter().partition(|lane| own.contains(lane.step));
    let shared = !others.is_empty();
    let crowded = shared || own.iter().any(|lane| lane.marks.len() > COLUMNS);
    let rest = count(others.len(), "other step");
    let rows = html! {
        @for Lane { step, marks } in own { (row(words::name(step, labels), marks, decisions)) }
        @if !others.is_empty() {
            (row(html! { i { (rest) } }, others.into_iter().flat_map(|lane| lane.marks).collect(), decisions))
        }
    };
    html! {
        (axis.chart(rows))
        ul.legend { @for (class, text) in LEGEND { @if drawn.contains(class) { li.(class) { (text) } } } }
        (axis.caption())
        @if crowded {
            p.note.omission {
                "Marks too close to tell apart are joined."
                @if shared { " The " (MOST_LANES) " steps with most gates, tries and time have lanes of their own." }
            }
        }
    }
}
