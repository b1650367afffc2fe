//! Sums of attempts, in which what is unknown stays unknown.

use crate::{Activity, AttemptSummary};
use recoup_projector::{Cost, Span};
use std::fmt;

/// The sum of some attempts.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
pub struct Total {
    /// How many there are.
    pub attempts: u32,
    /// The sum of the costs that are known.
    pub cost: Cost,
    /// How many have an unknown cost.
    pub unpriced: u32,
    /// How many are of steps that do not deal in money.
    pub free: u32,
    /// The sum of the times that are known.
    pub time: Span,
    /// How many have an unknown time, since they were lost or have not ended.
    pub untimed: u32,
    /// The sum of the token counts that are known.
    pub tokens: Option<u64>,
}

impl std::ops::Add for Total {
    type Output = Self;
    fn add(self, other: Self) -> Self {
        Self {
            attempts: self.attempts + other.attempts,
            cost: self.cost + other.cost,
            unpriced: self.unpriced + other.unpriced,
            free: self.free + other.free,
            time: Span(self.time.0.saturating_add(other.time.0)),
            untimed: self.untimed + other.untimed,
            tokens: self.tokens.into_iter().chain(other.tokens).reduce(u64::saturating_add),
        }
    }
}

impl Total {
    /// Adds one attempt.
    pub fn with(self, (activity, attempt): (&Activity, &AttemptSummary)) -> Self {
        let cost = attempt.cost.unwrap_or_default();
        let time = activity.time().unwrap_or_default();
        let unpriced = (attempt.cost.is_none() && !attempt.is_free).into();
        let free = attempt.is_free.into();
        let untimed = activity.time().is_none().into();
        self + Self { attempts: 1, cost, unpriced, free, time, untimed, tokens: attempt.tokens }
    }

    /// Its cost, with what is unknown marked: `0.25`, `0.25 + ?` or `?`. It is `-` if no money is involved.
    pub fn cost_text(&self) -> String {
        match self.attempts - self.free {
            0 if self.free > 0 => "-".into(),
            paid => marked(self.cost, self.unpriced, paid),
        }
    }

    /// Its time, marked in the same way.
    pub fn time_text(&self) -> String {
        marked(self.time, self.untimed, self.attempts)
    }
}

fn marked(known: impl fmt::Display, unknown: u32, of: u32) -> String {
    match unknown {
        0 => known.to_string(),
        _ if unknown == of => "?".into(),
        _ => format!("{known} + ?"),
    }
}
