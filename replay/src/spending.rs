//! Where the money of many runs went.

use crate::History;
use recoup_projector::reroute::Choice;
use recoup_projector::{Cost, Engine, Event, Label, Period, Time};
use std::collections::{BTreeMap, HashMap};

/// What has been spent since some moment, summed in four ways.
#[derive(Debug, Default)]
pub struct Spending {
    /// By the start of each day, in UTC.
    pub days: BTreeMap<Time, Cost>,
    /// By the name of each workflow.
    pub workflows: BTreeMap<String, Cost>,
    /// By engine.
    pub engines: BTreeMap<Engine, Cost>,
    /// By pool. Work in two pools counts in both.
    pub pools: BTreeMap<Label, Cost>,
}

fn add<K: Ord>(sums: &mut BTreeMap<K, Cost>, key: K, amount: Cost) {
    let sum = sums.entry(key).or_default();
    *sum = *sum + amount;
}

impl Spending {
    /// Whether a run has spent anything.
    pub fn is_in(history: &History) -> bool {
        let mut events = history.commits.iter().flat_map(|commit| &commit.events);
        events.any(|event| matches!(event, Event::Charged { .. } | Event::Forfeited { .. }))
    }

    /// Adds what a run of this workflow has spent from `since` on. What it inherited counts with the earlier run.
    pub fn add(&mut self, history: &History, workflow: &str, since: Time) {
        let mut engines = HashMap::new();
        let mut pools = HashMap::new();
        let inherited = history.inherited();
        let commits = history.commits.iter().enumerate();
        for (place, at, event) in commits
            .flat_map(|(place, commit)| commit.events.iter().map(move |event| (place, commit.at, event)))
        {
            match event {
                Event::Routed { step, route } => {
                    if let Choice::Next { engine, .. } = &route.routing.choice {
                        engines.insert(step, engine);
                    }
                }
                Event::Reserved { step, pools: names, .. } => _ = pools.insert(step, names),
                Event::Charged { step, amount } | Event::Forfeited { step, amount }
                    if at >= since && place >= inherited =>
                {
                    add(&mut self.days, Period::Day.around(at).start, *amount);
                    add(&mut self.workflows, workflow.to_owned(), *amount);
                    if let Some(engine) = engines.get(step) {
                        add(&mut self.engines, Engine::clone(engine), *amount);
                    }
                    for pool in pools.get(step).copied().into_iter().flatten() {
                        add(&mut self.pools, pool.clone(), *amount);
                    }
                }
                _ => {}
            }
        }
    }
}
