//! Engines, their cards, and how their attempts end.

use super::{Engine, Label, Span};
use crate::derives::*;
use std::collections::{BTreeMap, BTreeSet};
use std::fmt;

/// How an engine's attempt ended.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize, Archive, Freeze, Thaw)]
#[serde(rename_all = "kebab-case")]
pub enum Category {
    /// The engine delivered.
    Finished,
    /// It crashed, its service failed, or it stopped without a result.
    Died,
    /// Its own quota, credit or rate limit ran out.
    Exhausted,
    /// It reached its ceiling of time or turns.
    Timeout,
    /// It declined the job.
    Refused,
    /// An operator stopped it.
    Cancelled,
    /// The door is broken: no such program, bad flags, no credentials.
    DoorSick,
    /// Its isolated workspace could not be made or set up. The host says this, and no door does.
    Unprepared,
}

impl fmt::Display for Category {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(match self {
            Self::Finished => "finished",
            Self::Died => "died",
            Self::Exhausted => "exhausted",
            Self::Timeout => "timeout",
            Self::Refused => "refused",
            Self::Cancelled => "cancelled",
            Self::DoorSick => "door-sick",
            Self::Unprepared => "unprepared",
        })
    }
}

/// What is known of an engine.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize, Archive, Freeze, Thaw)]
pub struct Card {
    /// Its time limit for one attempt.
    pub timeout: Span,
    /// The size of its context, in any unit that all cards share.
    pub context: Option<u32>,
    /// The default candidates after it fails, in order.
    pub fallback: Vec<Engine>,
    /// The safety properties that it has. They must include all that a job requires.
    pub guarantees: Vec<Label>,
    /// What it cannot do. A job that needs one of these skips it.
    pub lacks: Vec<Label>,
    /// The topics that it is known to refuse. One that a job touches explains a refusal.
    pub fences: Vec<Label>,
    /// What it is known to accept.
    pub clears: Vec<Label>,
}

/// Ten minutes, no fallback, and no fact.
impl Default for Card {
    fn default() -> Self {
        Self {
            timeout: Span::minutes(10),
            context: None,
            fallback: Vec::new(),
            guarantees: Vec::new(),
            lacks: Vec::new(),
            fences: Vec::new(),
            clears: Vec::new(),
        }
    }
}

/// What the rules know of a job. Its brief is not part of it.
#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize, Archive, Freeze, Thaw)]
pub struct Terms {
    /// The caller's list. With one name, that engine's fallbacks follow it.
    pub engines: Vec<Engine>,
    /// The cards of the engines that it can reach.
    pub cards: Vec<(Engine, Card)>,
    /// What an engine must guarantee.
    pub require: Vec<Label>,
    /// What an engine must not lack.
    pub need: Vec<Label>,
    /// What an engine might refuse.
    pub touches: Vec<Label>,
    /// The limit on its attempts' time together, if the caller sets one.
    pub wall: Option<Span>,
    /// Whether each attempt works in a view of its own.
    pub isolate: bool,
    /// Whether it is a run of its own, which ends with its chain and asks nobody.
    pub standalone: bool,
}

impl Terms {
    /// Those of the `known` cards that a job with this list of engines can reach.
    pub fn reachable(engines: &[Engine], known: &BTreeMap<Engine, Card>) -> Vec<(Engine, Card)> {
        let mut reached = BTreeSet::new();
        let mut next = engines.iter().collect::<Vec<_>>();
        while let Some(engine) = next.pop() {
            if reached.insert(engine)
                && engines.len() == 1
                && let Some(card) = known.get(engine)
            {
                next.extend(&card.fallback);
            }
        }
        reached.into_iter().filter_map(|engine| Some((engine.clone(), known.get(engine)?.clone()))).collect()
    }

    /// An engine's card.
    pub fn card(&self, engine: &Engine) -> Option<&Card> {
        self.cards.iter().find(|(name, _)| name == engine).map(|(_, card)| card)
    }

    /// The limit on its attempts' time together. Twice the first engine's ceiling would leave no
    /// room for a strictly bigger one, so the default is twice the longest.
    pub fn wall_time(&self) -> Span {
        let longest = self.cards.iter().map(|(_, card)| card.timeout).max().unwrap_or_default();
        self.wall.unwrap_or(Span(longest.0.saturating_mul(2)))
    }
}
