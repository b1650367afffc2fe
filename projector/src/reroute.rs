//! The reroute decision: from typed facts alone, the next engine or a stop.
//!
//! No field of [`Facts`] can hold prose, so no wording of an error can move a job.
#![expect(missing_docs, reason = "each variant's line says what its fields are")]

use crate::{derives::*, types::*};
use std::collections::BTreeSet;

/// All that a decision may read.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize, Archive, Freeze, Thaw)]
pub struct Facts {
    /// The job and its cards.
    pub terms: Terms,
    /// Whether a failure counts as committed unless the door says otherwise.
    pub irreversible: bool,
    /// The most attempts that its own budget pays for.
    pub max_attempts: u32,
    /// Its attempts so far, oldest first.
    pub history: Vec<Dispatch>,
    /// What would pay for the next one.
    pub paid: Paid,
    /// The engines whose pools keep it out.
    #[serde(default)]
    pub barred: Barred,
}

/// The engines whose pools keep a job out for now.
#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize, Archive, Freeze, Thaw)]
pub struct Barred {
    /// The first that will let it in comes first.
    pub engines: Vec<Engine>,
    /// Whether it may wait for one of them, if no other is fit.
    pub may_wait: bool,
    /// Whether an earlier decision passed an engine over for that, which thus still has its turn to come.
    pub has_passed_over: bool,
}

/// One attempt that has ended.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize, Archive, Freeze, Thaw)]
pub struct Dispatch {
    /// Who had it.
    pub engine: Engine,
    /// What paid for it.
    pub paid: Paid,
    /// The time that it was given.
    pub had: Span,
    /// The time that it used.
    pub took: Span,
    /// How it ended.
    pub ending: Category,
    /// Whether work landed, if the door said.
    pub committed: Option<bool>,
    /// What became of the job's working directory.
    pub tree: Tree,
}

/// What pays for an attempt.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize, Archive, Freeze, Thaw)]
#[serde(rename_all = "kebab-case")]
pub enum Paid {
    /// The job's own budgets.
    Budget,
    /// A new generation of its sub-workflow.
    Generation,
    /// A person's response, other than `fixed`.
    Response,
    /// A `fixed` response: something changed, or the earlier work did not land.
    Fixed,
    /// A wait for the engine that was exhausted in the attempt at this place, from 0.
    Wait(u32),
    /// A person who has sent its work back, or has had its run go on as a successor.
    Again,
}

/// What became of a job's working directory during an attempt.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize, Archive, Freeze, Thaw)]
#[serde(rename_all = "kebab-case")]
pub enum Tree {
    /// The engine did not work there.
    Untouched,
    /// Its fingerprint is as it was.
    Same,
    /// Its fingerprint differs.
    Changed,
    /// It could not be compared.
    Unknown,
    /// As `SetAside`, under rules 1, which took it for work that may have landed.
    Unapplied,
    /// The engine finished in isolation, but its changes no longer apply. None of them has landed.
    SetAside,
}

/// A decision, and its basis.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize, Archive, Freeze, Thaw)]
pub struct Routing {
    /// What happens next.
    pub choice: Choice,
    /// The candidates that were passed over, each with the fact that excluded it.
    pub passed_over: Vec<(Engine, Unfit)>,
}

/// What happens next.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize, Archive, Freeze, Thaw)]
#[serde(rename_all = "kebab-case")]
pub enum Choice {
    /// The job goes to this engine, for this long at most.
    Next { engine: Engine, within: Span },
    /// The job goes no further on its own.
    Stop(StopReason),
}

/// Why a job goes no further.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize, Archive, Freeze, Thaw)]
#[serde(rename_all = "kebab-case")]
pub enum StopReason {
    /// An engine delivered.
    Finished,
    /// An engine delivered, but its changes no longer apply.
    Unapplied,
    /// An operator stopped it.
    Cancelled,
    /// A door is broken.
    DoorSick,
    /// Work has landed, or may have.
    Committed,
    /// It has had all its attempts.
    AttemptsSpent,
    /// It has had all its time.
    WallSpent,
    /// No candidate passes the filters.
    NoFitEngine,
    /// A workspace could not be made or set up.
    Unprepared,
}

/// The fact that excludes a candidate.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize, Archive, Freeze, Thaw)]
#[serde(rename_all = "kebab-case")]
pub enum Unfit {
    /// It has no card.
    NoCard,
    /// It has been tried for this job.
    Tried,
    /// The job requires this, and the card does not guarantee it.
    Unguaranteed(Label),
    /// The job needs this, and the card lacks it.
    Lacks(Label),
    /// It `gets` no more time than an attempt that timed out `had`.
    NoMoreTime { gets: Span, had: Span },
    /// It `has` a smaller context than an engine that timed out `had`.
    SmallerContext { has: u32, had: u32 },
    /// This engine refused, and the job touches none of its fences.
    Unexplained(Engine),
    /// An engine refused at this fence, and the card does not clear it.
    Fenced(Label),
    /// Its pool is closed or spent.
    Barred,
}

/// A decision with the facts that it read.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize, Archive, Freeze, Thaw)]
pub struct Route {
    /// What was read.
    pub facts: Facts,
    /// What was decided.
    pub routing: Routing,
}

/// Decides where a job goes next.
pub fn reroute(facts: &Facts) -> Routing {
    let mut passed_over = Vec::new();
    if let Some(stop) = facts.stop() {
        return Routing { choice: Choice::Stop(stop), passed_over };
    }
    for engine in facts.candidates() {
        match facts.fit(engine) {
            Ok(_) if facts.barred.engines.contains(engine) => {
                passed_over.push((engine.clone(), Unfit::Barred))
            }
            Ok(within) => {
                return Routing { choice: Choice::Next { engine: engine.clone(), within }, passed_over };
            }
            Err(unfit) => passed_over.push((engine.clone(), unfit)),
        }
    }
    for engine in facts.barred.engines.iter().filter(|_| facts.barred.may_wait) {
        if let (true, Ok(within)) =
            (passed_over.contains(&(engine.clone(), Unfit::Barred)), facts.fit(engine))
        {
            return Routing { choice: Choice::Next { engine: engine.clone(), within }, passed_over };
        }
    }
    // A response pays for an attempt, which would be wasted if timeouts and refusals ruled out every
    // engine. So the last engine runs again, provided that it still has what the job requires and needs.
    let last = facts.history.last().filter(|_| facts.person_answered());
    let again = last.and_then(|last| {
        Some(Choice::Next { engine: last.engine.clone(), within: facts.suitable(&last.engine).ok()?.timeout })
    });
    Routing { choice: again.unwrap_or(Choice::Stop(StopReason::NoFitEngine)), passed_over }
}

impl Dispatch {
    /// Whether its work has landed, or may have.
    pub fn has_committed(&self, irreversible: bool) -> bool {
        let vouched = self.committed == Some(false) && self.ending != Category::Finished;
        self.committed == Some(true)
            || (irreversible && !vouched)
            || matches!(self.tree, Tree::Changed | Tree::Unknown | Tree::Unapplied)
    }

    /// Whether its result reached the caller.
    pub fn delivered(&self) -> bool {
        self.ending == Category::Finished && !matches!(self.tree, Tree::Unapplied | Tree::SetAside)
    }
}

impl Facts {
    /// The latest failed attempt whose committed work still stands. Only `fixed` lifts it.
    pub fn committed(&self) -> Option<&Dispatch> {
        let since = self.history.iter().rposition(|past| past.paid == Paid::Fixed).unwrap_or(0);
        let mut failed = self.history[since..].iter().rev().take_while(|past| !past.delivered());
        failed.find(|past| past.has_committed(self.irreversible))
    }

    /// What is left of the limit on its attempts' time together.
    pub fn wall_left(&self) -> Span {
        Span(
            self.history.iter().fold(self.terms.wall_time().0, |left, past| left.saturating_sub(past.took.0)),
        )
    }

    /// How many of its attempts were not paid for by a wait.
    pub fn attempts(&self) -> usize {
        self.history.iter().filter(|past| !matches!(past.paid, Paid::Wait(_))).count()
    }

    /// Whether the next attempt must fit in what is left of the wall.
    fn is_walled(&self) -> bool {
        matches!(self.paid, Paid::Budget | Paid::Wait(_))
    }

    fn person_answered(&self) -> bool {
        matches!(self.paid, Paid::Response | Paid::Fixed | Paid::Again)
    }

    fn stop(&self) -> Option<StopReason> {
        let own_budget = self.paid == Paid::Budget;
        match self.history.last() {
            _ if self.person_answered() => None,
            Some(last) if last.tree == Tree::Unapplied => Some(StopReason::Unapplied),
            Some(last) if last.tree == Tree::SetAside && (own_budget || self.committed().is_some()) => {
                Some(StopReason::Unapplied)
            }
            Some(last) if last.ending == Category::Finished => own_budget.then_some(StopReason::Finished),
            Some(last) if last.ending == Category::Cancelled => Some(StopReason::Cancelled),
            Some(last) if last.ending == Category::DoorSick => Some(StopReason::DoorSick),
            Some(last) if last.ending == Category::Unprepared => Some(StopReason::Unprepared),
            _ if self.committed().is_some() => Some(StopReason::Committed),
            _ if !self.is_walled() => None,
            _ if own_budget && self.attempts() >= self.max_attempts as usize => {
                Some(StopReason::AttemptsSpent)
            }
            Some(_) if self.wall_left() == Span(0) => Some(StopReason::WallSpent),
            _ => None,
        }
    }

    fn candidates(&self) -> Vec<&Engine> {
        if let Paid::Wait(place) = self.paid {
            let awaited = self.history.get(place as usize).filter(|past| past.ending == Category::Exhausted);
            return Vec::from_iter(awaited.map(|past| &past.engine));
        }
        let fallback = |engine| self.terms.card(engine).map_or(&[][..], |card| &card.fallback);
        let tried = self.history.iter().map(|past| &past.engine);
        let mut candidates: Vec<_> = match self.terms.engines.as_slice() {
            [first] if self.history.is_empty() || self.paid != Paid::Budget => {
                [first].into_iter().chain([first].into_iter().chain(tried).flat_map(fallback)).collect()
            }
            [first] => {
                let skipped = self.barred.has_passed_over.then_some(first);
                tried.rev().chain([first]).flat_map(fallback).chain(skipped).collect()
            }
            list => list.iter().collect(),
        };
        // The engine that made the last draft goes on from it.
        if let Some(last) = self.history.last().filter(|last| self.paid == Paid::Again && last.delivered()) {
            candidates.insert(0, &last.engine);
        }
        let mut seen = BTreeSet::new();
        candidates.retain(|engine| seen.insert(*engine));
        candidates
    }

    /// The filters that depend only on the job and the card, and not on earlier attempts.
    fn suitable(&self, engine: &Engine) -> Result<&Card, Unfit> {
        let card = self.terms.card(engine).ok_or(Unfit::NoCard)?;
        if let Some(required) = self.terms.require.iter().find(|fact| !card.guarantees.contains(fact)) {
            return Err(Unfit::Unguaranteed(required.clone()));
        }
        match self.terms.need.iter().find(|fact| card.lacks.contains(fact)) {
            Some(needed) => Err(Unfit::Lacks(needed.clone())),
            None => Ok(card),
        }
    }

    /// The time that a fit engine gets.
    fn fit(&self, engine: &Engine) -> Result<Span, Unfit> {
        let card = self.suitable(engine)?;
        if self.paid == Paid::Budget && self.history.iter().any(|past| past.engine == *engine) {
            return Err(Unfit::Tried);
        }
        let gets = if self.is_walled() { card.timeout.min(self.wall_left()) } else { card.timeout };
        for past in &self.history {
            match past.ending {
                Category::Timeout => self.outgrows(card, gets, past)?,
                Category::Refused => self.clears(card, &past.engine)?,
                Category::Finished
                | Category::Died
                | Category::Exhausted
                | Category::Cancelled
                | Category::DoorSick
                | Category::Unprepared => {}
            }
        }
        Ok(gets)
    }

    fn outgrows(&self, card: &Card, gets: Span, timed_out: &Dispatch) -> Result<(), Unfit> {
        match (card.context, self.terms.card(&timed_out.engine).and_then(|card| card.context)) {
            _ if gets <= timed_out.had => Err(Unfit::NoMoreTime { gets, had: timed_out.had }),
            (Some(has), Some(had)) if has < had => Err(Unfit::SmallerContext { has, had }),
            _ => Ok(()),
        }
    }

    fn clears(&self, card: &Card, refuser: &Engine) -> Result<(), Unfit> {
        let fences = self.terms.card(refuser).map_or(&[][..], |card| &card.fences);
        let touched: Vec<_> = fences.iter().filter(|fence| self.terms.touches.contains(fence)).collect();
        match touched.iter().find(|fence| !card.clears.contains(fence)) {
            _ if touched.is_empty() => Err(Unfit::Unexplained(refuser.clone())),
            Some(fence) => Err(Unfit::Fenced((*fence).clone())),
            None => Ok(()),
        }
    }
}
