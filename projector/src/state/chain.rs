//! A job's attempts and decisions.

use crate::reroute::{Choice, Dispatch, Paid, Route};
use crate::{derives::*, types::*};

/// Everything that a job has been through. Other steps have an empty one.
#[derive(Debug, Clone, Default, PartialEq, Eq, Archive, Freeze, Thaw)]
pub struct Chain {
    /// Its decisions, oldest first.
    pub routes: Vec<Route>,
    /// Its attempts, oldest first.
    pub links: Vec<Link>,
    /// The place of the attempt whose exhausted engine it last waited for.
    pub(crate) awaited: u32,
}

/// One attempt of a job.
#[derive(Debug, Clone, PartialEq, Eq, Archive, Freeze, Thaw)]
pub struct Link {
    /// Who has it.
    pub engine: Engine,
    /// What paid for it.
    pub paid: Paid,
    /// When it started.
    pub started: Time,
    /// The time that it was given.
    pub within: Span,
    /// The working directory's fingerprint before the attempt could change it. `Some(None)` if
    /// none could be taken.
    pub survey: Option<Option<Digest>>,
    /// How it failed, while the directory has yet to be compared.
    pub held: Option<RecordedFailure>,
    /// How it ended.
    pub dispatch: Option<Dispatch>,
    /// When its engine is back, if it was exhausted and its door said.
    pub returns: Option<Time>,
    /// Why it ended, for people.
    pub reason: Reason,
    /// What it cost, if its door said.
    pub cost: Option<Cost>,
    /// The tokens that it used, if its door said.
    pub tokens: Option<u64>,
    /// The tool calls that its engine was denied.
    pub denials: Vec<String>,
}

impl Link {
    /// How many denials an attempt keeps.
    pub const MOST_DENIALS: usize = 20;
}

impl Chain {
    /// Its attempts that have ended, oldest first.
    pub fn history(&self) -> Vec<Dispatch> {
        self.links.iter().filter_map(|link| link.dispatch.clone()).collect()
    }

    /// The route of an event, with all the attempts that it was decided on.
    pub fn with_history(&self, route: &Route) -> Route {
        let mut route = route.clone();
        route.facts.history = self.history();
        route
    }

    /// The decision that picked the engine of the attempt at this place.
    pub fn before(&self, place: usize) -> Option<&Route> {
        self.routes.iter().rfind(|route| route.facts.history.len() == place)
    }

    /// The decision on the ending of the attempt at this place.
    pub fn after(&self, place: usize) -> Option<&Route> {
        self.routes.iter().find(|route| route.facts.history.len() == place + 1)
    }

    /// The engine whose failure sent the job to the attempt at this place.
    pub fn rerouted_from(&self, place: usize) -> Option<&Engine> {
        let rerouted = self.links.get(place)?.paid == Paid::Budget;
        Some(&self.links.get(place.checked_sub(1)?)?.engine).filter(|_| rerouted)
    }

    /// The latest attempt of each engine whose latest attempt found it exhausted, with its place.
    pub fn exhausted(&self) -> impl Iterator<Item = (u32, &Link)> {
        (0..).zip(&self.links).filter(|(place, link)| {
            link.dispatch.as_ref().is_some_and(|ended| ended.ending == Category::Exhausted)
                && self.links[*place as usize + 1..].iter().all(|later| later.engine != link.engine)
        })
    }

    /// Begins an attempt on the engine that was last picked.
    pub(super) fn start(&mut self, now: Time) {
        let Some(Route { facts, routing }) = self.routes.last() else { return };
        let Choice::Next { engine, within } = &routing.choice else { return };
        self.links.push(Link {
            engine: engine.clone(),
            paid: facts.paid,
            started: now,
            within: *within,
            survey: None,
            held: None,
            dispatch: None,
            returns: None,
            reason: Reason::default(),
            cost: None,
            tokens: None,
            denials: Vec::new(),
        });
    }
}
