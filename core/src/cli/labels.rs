//! Which item a line is about: of a run that is looked at, and of one that is being driven.

use super::output;
use crate::{AsyncLedger, GateId, RunId};
use futures_lite::future::block_on;
use recoup_common::lock;
use recoup_ledger::ItemLabels;
use recoup_projector::display::{self, Line};
use recoup_projector::{Commit, Event, State, StepPath};
use recoup_replay::{History, Labels, with_item};
use std::collections::HashMap;
use std::sync::Mutex;

/// A history can be told without its values, so a ledger that has lost them only loses the labels.
pub async fn of(ledger: &AsyncLedger, history: &History) -> Labels {
    let mut events = history.commits.iter().flat_map(|commit| &commit.events);
    if !events.any(|event| matches!(event, Event::Listed { .. })) {
        return Labels::default();
    }
    match async { ledger.checkpoint(history.run.as_str()).await?.items().await }.await {
        Ok(items) => Labels::new(history, items),
        Err(error) => {
            output::say(&format!("note: items are shown by number alone, since {error}"));
            Labels::default()
        }
    }
}

/// Tells commits as they are made.
pub struct Live {
    ledger: AsyncLedger,
    lists: Mutex<HashMap<RunId, ItemLabels>>,
}

impl Live {
    pub fn new(ledger: &AsyncLedger) -> Self {
        Self { ledger: ledger.clone(), lists: Mutex::default() }
    }

    /// A step's item. An observer cannot wait, so it blocks for the one read that each list needs.
    pub fn item(&self, state: &State, step: &StepPath) -> Option<String> {
        let mut all = lock(&self.lists);
        if !all.contains_key(&state.run) {
            all.insert(state.run.clone(), block_on(ItemLabels::of(self.ledger.handle(), &state.run)).ok()?);
        }
        block_on(all[&state.run].item(state, step)).ok().flatten()
    }

    /// A commit's events that have a line, each with its item in its subject.
    pub fn lines<'a>(&self, state: &State, commit: &'a Commit) -> Vec<(&'a Event, Line)> {
        let mut lines = Vec::new();
        for event in &commit.events {
            let Some(line) = display::tell(&state.run, event) else { continue };
            let step = match line.subject.parse::<GateId>() {
                Ok(id) => state.gates.get(&id.number).map(|gate| gate.step.clone()),
                Err(_) => line.subject.parse().ok(),
            };
            let item = step.and_then(|step| self.item(state, &step));
            lines.push((event, Line { subject: with_item(&line.subject, item.as_deref()), ..line }));
        }
        // A watcher outlives any number of runs, so it forgets the lists of each that it has stopped
        // driving.
        if state.driver.is_none() {
            lock(&self.lists).remove(&state.run);
        }
        lines
    }
}
