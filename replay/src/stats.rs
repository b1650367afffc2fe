//! What many runs have in common.

use crate::{Account, ActivityKind, ActivityStatus, History, what_if::is_item};
use recoup_projector::{Diagnosis, Event, Signature, Span, StepPath, Time, display::gist};
use serde::Serialize;
use std::cmp::Reverse;
use std::collections::{BTreeMap, BTreeSet};

/// Counts over any number of histories.
#[derive(Debug, Default)]
pub struct Stats {
    /// How many have been added.
    pub runs: u64,
    signatures: BTreeMap<Signature, Failures>,
    steps: BTreeMap<String, Attempts>,
    waits: BTreeMap<Diagnosis, Vec<(Span, ActivityStatus)>>,
}

/// The failures with one signature.
#[derive(Debug, Clone, PartialEq, Eq, Serialize)]
pub struct Failures {
    /// The signature.
    pub signature: Signature,
    /// How many there were.
    pub failures: u64,
    /// In how many runs.
    pub runs: u64,
    /// The step of the first.
    pub step: String,
    /// The last line of the first.
    pub example: String,
}

/// The attempts of the steps with one path.
#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize)]
pub struct Attempts {
    /// The path, with `*` for an item's number.
    pub step: String,
    /// How many there were.
    pub attempts: u64,
    /// Those that were not a step's first.
    pub repeats: u64,
    /// The most that any one such step used.
    pub most: u32,
}

/// How long the gates with one diagnosis waited.
#[derive(Debug, Clone, PartialEq, Eq, Serialize)]
pub struct Waits {
    /// The diagnosis.
    pub diagnosis: Diagnosis,
    /// How many were answered.
    pub answered: usize,
    /// How many are still open.
    pub open: usize,
    /// How many closed unanswered.
    pub closed: usize,
    /// The median wait of those that were answered, in milliseconds.
    pub median: Option<Span>,
    /// The longest wait of all, so far, in milliseconds.
    pub longest: Span,
}

fn pattern(step: &StepPath) -> String {
    let name = if is_item(step) { "*" } else { step.name() };
    step.parent().map_or_else(|| name.to_owned(), |parent| format!("{}/{name}", pattern(&parent)))
}

impl Stats {
    /// Adds a history. A gate that is still open has waited until `now`.
    pub fn add(&mut self, history: &History, now: Time) {
        self.runs += 1;
        let mut seen = BTreeSet::new();
        let body = StepPath::body();
        // What a successor inherited counts with the earlier run.
        let (inherited, own) = history.commits.split_at(history.inherited());
        for event in own.iter().flat_map(|commit| &commit.events) {
            let (step, failure) = match event {
                Event::AttemptFailed { step, failure, .. } | Event::Unavailable { step, failure, .. } => {
                    (step, failure)
                }
                Event::Raised { failure } => (&body, failure),
                _ => continue,
            };
            let Some(signature) = &failure.signature else { continue };
            let first = || Failures {
                signature: signature.clone(),
                failures: 0,
                runs: 0,
                step: pattern(step),
                example: gist(&failure.to_string()),
            };
            let alike = self.signatures.entry(signature.clone()).or_insert_with(first);
            alike.failures += 1;
            alike.runs += u64::from(seen.insert(signature));
        }
        for activity in
            Account::of(&history.commits).activities.into_iter().skip(Account::of(inherited).activities.len())
        {
            match activity.kind {
                ActivityKind::Attempt(attempt) => {
                    let step = pattern(&activity.step);
                    let used = self
                        .steps
                        .entry(step.clone())
                        .or_insert_with(|| Attempts { step, ..Attempts::default() });
                    used.attempts += 1;
                    used.repeats += u64::from(attempt.number > 1);
                    used.most = used.most.max(attempt.number);
                }
                ActivityKind::Gate(_, diagnosis) => {
                    let wait = activity.to.unwrap_or(now) - activity.from;
                    self.waits.entry(diagnosis).or_default().push((wait, activity.status));
                }
                ActivityKind::Generation(_)
                | ActivityKind::Backoff
                | ActivityKind::Sleep
                | ActivityKind::Receive(_)
                | ActivityKind::Undo
                | ActivityKind::Exception(_) => {}
            }
        }
    }

    /// The signatures, commonest first.
    pub fn signatures(&self) -> Vec<&Failures> {
        let mut all: Vec<_> = self.signatures.values().collect();
        all.sort_by_key(|alike| Reverse(alike.failures));
        all
    }

    /// The steps, those with the most repeats first, and then by attempts.
    pub fn steps(&self) -> Vec<&Attempts> {
        let mut all: Vec<_> = self.steps.values().collect();
        all.sort_by_key(|used| Reverse((used.repeats, used.attempts)));
        all
    }

    /// The gates' waits, by diagnosis.
    pub fn waits(&self) -> Vec<Waits> {
        let summary = |(diagnosis, waits): (&Diagnosis, &Vec<(Span, ActivityStatus)>)| {
            let with =
                |status| waits.iter().filter(move |(_, ended)| *ended == status).map(|(wait, _)| *wait);
            let mut answered: Vec<_> = with(ActivityStatus::Done).collect();
            answered.sort_unstable();
            Waits {
                diagnosis: *diagnosis,
                answered: answered.len(),
                open: with(ActivityStatus::Open).count(),
                closed: with(ActivityStatus::Stopped).count(),
                median: answered.get(answered.len() / 2).copied(),
                longest: waits.iter().map(|(wait, _)| *wait).max().unwrap_or_default(),
            }
        };
        self.waits.iter().map(summary).collect()
    }
}
