//! What passes between a run and the pools that it shares with others.

use super::{Cost, Digest, Label, RunId, Span, StepPath};
use crate::derives::*;

/// After this many failed probes in a row, a person hears that a pool is closed.
pub const MOST_PROBES: u32 = 12;

/// A person should hear of an outage that takes longer.
pub(crate) const LONGEST_WAIT: Span = Span::hours(6);

/// What a pool's cost limit is counted over, in UTC. A week begins on Monday.
#[derive(
    Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize, Archive, Freeze, Thaw,
)]
#[serde(rename_all = "kebab-case")]
#[expect(missing_docs, reason = "each is the period of its name")]
pub enum Period {
    Hour,
    Day,
    Week,
    Month,
}

/// At most `count` starts in any stretch of time as long as `window`.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize, Archive, Freeze, Thaw)]
pub struct Rate {
    /// How many.
    pub count: u32,
    /// In how long.
    pub window: Span,
}

impl Rate {
    /// The highest `count`. A pool remembers each start that counts against its rate.
    pub const MOST: u32 = 100_000;
}

/// A pool's limits. `None` is no limit.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Serialize, Deserialize, Archive, Freeze, Thaw)]
pub struct PoolLimits {
    /// What may be spent in one period.
    pub cost: Option<Cost>,
    /// That period. `None` is for ever.
    pub per: Option<Period>,
    /// How many iterations may run at once.
    pub concurrency: Option<u32>,
    /// How fast they may start.
    pub rate: Option<Rate>,
}

impl PoolLimits {
    /// What is wrong with them, to follow the words "the pool NAME".
    pub fn mistake(self) -> Option<&'static str> {
        let is_unsound = |rate: Rate| !(1..=Rate::MOST).contains(&rate.count) || rate.window == Span(0);
        if self.per.is_some() && self.cost.is_none() {
            Some("has a `per`, and no `cost` for it to be the period of")
        } else if self.concurrency == Some(0) {
            Some("needs a concurrency of at least 1")
        } else if self.rate.is_some_and(is_unsound) {
            Some("needs a rate of 1 to 100,000 starts, in some time")
        } else {
            None
        }
    }
}

/// What an iteration is expected to cost at most.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize, Archive, Freeze, Thaw)]
#[serde(rename_all = "kebab-case")]
pub enum Need {
    /// Its step says so.
    Declared(Cost),
    /// That is the most that its kin have cost.
    Estimated(Cost),
    /// None of its kin has run yet.
    Unknown,
}

impl Need {
    /// What is to be reserved for it.
    pub fn amount(self) -> Cost {
        match self {
            Self::Declared(amount) | Self::Estimated(amount) => amount,
            Self::Unknown => Cost(0),
        }
    }

    /// An estimate is cut to a pool's limit, or one dear iteration would keep its kin out of every later period.
    pub fn cut_to(self, limit: Cost) -> Self {
        if let Self::Estimated(amount) = self { Self::Estimated(amount.min(limit)) } else { self }
    }

    /// Whether it fits under a limit of which so much is `taken`. An estimate of nothing still needs some room.
    pub fn fits(self, taken: Cost, limit: Cost) -> bool {
        self == Self::Declared(Cost(0)) || (taken < limit && taken + self.amount() <= limit)
    }
}

/// What one iteration asks of its pools.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize, Archive, Freeze, Thaw)]
pub struct Claim {
    /// Its run.
    pub run: RunId,
    /// Its step.
    pub step: StepPath,
    /// All its pools, sorted.
    pub pools: Vec<Label>,
    /// The one of them that is its engine's.
    pub engine: Option<Label>,
    /// What its run expects it to cost.
    pub need: Need,
    /// Stands for the steps that are expected to cost the same.
    pub kin: Digest,
    /// If this pool keeps it out, its run opens the gate with this number, and could notify someone of it.
    pub tells: Option<(Label, u32)>,
}

/// Why a pool lets an iteration not start.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize, Archive, Freeze, Thaw)]
#[serde(rename_all = "kebab-case")]
#[expect(missing_docs, reason = "each variant's line says what its fields are")]
pub enum Bar {
    /// It has a place in the line.
    Busy,
    /// So much of the limit is spent that what it `needs` does not fit. A pool `in_doubt` counts all of it as spent.
    Spent { spent: Cost, needs: Cost, limit: Cost, in_doubt: bool },
    /// It `needs` more than the whole limit.
    TooLarge { needs: Cost, limit: Cost },
    /// The pool's service or engine is down, and this many `probes` in a row have failed.
    Closed { probes: u32 },
}

impl Bar {
    /// Whether a person should hear of it, if it lasts for this long.
    pub fn needs_a_person(self, wait: Option<Span>) -> bool {
        match self {
            Self::Busy => false,
            Self::Spent { .. } | Self::TooLarge { .. } => true,
            Self::Closed { probes } => probes >= MOST_PROBES || wait > Some(LONGEST_WAIT),
        }
    }

    /// Whether both are of one kind, whatever their figures.
    pub fn is_like(self, other: Self) -> bool {
        std::mem::discriminant(&self) == std::mem::discriminant(&other)
    }
}

/// What an operator has done to a pool.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
#[expect(missing_docs, reason = "each variant's line says what its fields are")]
pub enum PoolNews {
    /// It was reopened.
    Opened,
    /// It was given this cost limit, of which so much is `spent`.
    Limit { spent: Cost, limit: Cost },
    /// Its cost limit is gone, or is counted over another period.
    Recounted,
}

/// What the pools said to a [`Claim`].
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
#[expect(missing_docs, reason = "each variant's line says what its fields are")]
pub enum Admission {
    /// These pools keep its place, under the number `hold`.
    Granted { hold: u64, pools: Vec<Label> },
    /// This pool keeps it out, for this long if that is known. If its run is to `tell` a person, no other run does.
    Barred { pool: Label, bar: Bar, wait: Option<Span>, tell: bool },
}

/// How an iteration that had a reservation went.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize, Archive, Freeze, Thaw)]
#[serde(rename_all = "kebab-case")]
pub enum Upshot {
    /// It has not ended.
    Running,
    /// Its work returned.
    Returned,
    /// It failed, and could say what that had cost.
    Failed,
    /// It was lost, killed or timed out, and so could not.
    CutOff,
    /// The run's ending stopped it.
    Stopped,
    /// A service is unavailable, for this long if it said.
    Unavailable(Option<Span>),
    /// Its engine is exhausted, for this long if its door said.
    Exhausted(Option<Span>),
}

/// What an iteration has used of its reservation.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
pub struct Usage {
    /// What it reported.
    pub cost: Option<Cost>,
    /// How it went.
    pub upshot: Upshot,
}

impl Usage {
    /// What it shows of the cost of such work. One that failed and reported nothing shows nothing.
    pub fn sample(self) -> Option<Cost> {
        self.cost.or((self.upshot == Upshot::Returned).then_some(Cost(0)))
    }
}

/// Stands for the steps that are expected to cost the same: the calls of one `function`, or else the items of one
/// fan-out.
pub fn kin_of(path: &StepPath, function: Option<&str>) -> Digest {
    if let Some(function) = function.filter(|function| !function.is_empty()) {
        return kin_of_calls(function);
    }
    let mut parts = path.as_str().split('/');
    let top = parts.next();
    Digest::of(top.into_iter().chain(parts.map(|name| {
        let rest = name.trim_start_matches(|c: char| c.is_ascii_digit());
        if rest.is_empty() || StepPath::condition("") == rest { rest } else { name }
    })))
}

/// Stands for the calls of one function.
pub fn kin_of_calls(function: &str) -> Digest {
    Digest::of(["function", function])
}
