//! A pool, as a host declares it.

use recoup_ledger::{Error, pools};
use recoup_projector::pools::PoolChange;
use recoup_projector::{Cost, Label, Period, PoolLimits, Rate, Span};

/// A named limit that runs share, as a host declares it. A declaration can lower a pool's limits, and not raise them.
///
/// One with no limit names a pool that must already exist.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Pool {
    name: String,
    pub(crate) limits: PoolLimits,
}

impl Pool {
    /// The pool of this name.
    pub fn new(name: impl Into<String>) -> Self {
        Self { name: name.into(), limits: PoolLimits::default() }
    }

    /// What its steps may spend together: for ever, or in each [period](Self::per).
    pub fn cost(self, cost: Cost) -> Self {
        Self { limits: PoolLimits { cost: Some(cost), ..self.limits }, ..self }
    }

    /// The period of its cost limit.
    pub fn per(self, per: Period) -> Self {
        Self { limits: PoolLimits { per: Some(per), ..self.limits }, ..self }
    }

    /// How many iterations may run at once.
    pub fn concurrency(self, iterations: u32) -> Self {
        Self { limits: PoolLimits { concurrency: Some(iterations), ..self.limits }, ..self }
    }

    /// At most `count` iterations start in any stretch of time as long as `window`.
    pub fn rate(self, count: u32, window: impl Into<Span>) -> Self {
        Self {
            limits: PoolLimits { rate: Some(Rate { count, window: window.into() }), ..self.limits },
            ..self
        }
    }

    /// All its limits at once.
    pub fn limits(self, limits: PoolLimits) -> Self {
        Self { limits, ..self }
    }

    /// Its name, once it is found free of mistakes.
    pub fn checked(&self) -> Result<Label, Error> {
        let name: Label = self.name.parse()?;
        pools::check(&name, self.limits)?;
        Ok(name)
    }

    /// Sets the limits that this names, and leaves the others. A cost comes with its period, or with none.
    pub fn as_change(&self) -> PoolChange {
        let PoolLimits { cost, per, concurrency, rate } = self.limits;
        PoolChange {
            cost: cost.map(Some),
            per: cost.map(|_| per),
            concurrency: concurrency.map(Some),
            rate: rate.map(Some),
        }
    }
}
