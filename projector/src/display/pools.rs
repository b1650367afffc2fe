//! Pools in plain words.

use super::{Line, count, gist, list};
use crate::pools::{PoolEvent, Pools};
use crate::types::*;
use std::fmt::{self, Display};

impl Display for Period {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(match self {
            Self::Hour => "hour",
            Self::Day => "day",
            Self::Week => "week",
            Self::Month => "month",
        })
    }
}

impl Display for Rate {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}/{}", self.count, self.window)
    }
}

impl Display for PoolLimits {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let per = self.per.map(|per| format!(" per {per}")).unwrap_or_default();
        let limits = [
            self.cost.map(|cost| format!("cost {cost}{per}")),
            self.concurrency.map(|slots| format!("concurrency {slots}")),
            self.rate.map(|rate| format!("rate {rate}")),
        ];
        match Vec::from_iter(limits.into_iter().flatten()).as_slice() {
            [] => f.pad("no limit"),
            limits => f.pad(&list(limits)),
        }
    }
}

/// Why a pool keeps work out.
pub fn barred(pool: &Label, bar: Bar) -> String {
    match bar {
        Bar::Busy => format!("it waits its turn in the pool {pool}"),
        Bar::Spent { spent, limit } => {
            format!("the pool {pool} has spent {spent} of {limit}, and no more fits")
        }
        Bar::TooLarge { needs, limit } => {
            format!("it needs {needs}, and the pool {pool} has only {limit} in all")
        }
        Bar::Closed { probes: 0 } => format!("the pool {pool} is closed"),
        Bar::Closed { probes } => {
            format!("the pool {pool} is closed, after {}", count(probes, "failed probe"))
        }
    }
}

/// Tells one event of the pools, given how they stood before it. Also gives the pools that it is about.
pub fn tell_pools(before: &Pools, event: &PoolEvent) -> Option<(Vec<Label>, Line)> {
    let of_pool =
        |pool: &Label, text: String| Some((vec![pool.clone()], Line { subject: pool.to_string(), text }));
    let of_claim = |id: &u64, text: String| {
        let Claim { run, step, pools, .. } = before.claim(*id)?;
        Some((pools.clone(), Line { subject: format!("{run} {step}"), text }))
    };
    match event {
        PoolEvent::Declared { pool, limits } => of_pool(pool, format!("declared with {limits}")),
        PoolEvent::Set { pool, limits, by, .. } => of_pool(pool, format!("set to {limits}, by {}", gist(by))),
        PoolEvent::Opened { pool, by: Some(by) } => of_pool(pool, format!("reopened by {}", gist(by))),
        PoolEvent::Opened { pool, by: None } => of_pool(pool, "reopened, since its probe got through".into()),
        PoolEvent::Closed { pool, wait, .. } => of_pool(pool, format!("closed for {wait}")),
        PoolEvent::Told { pool, run, gate } => of_pool(pool, format!("{run}:{gate} tells a person")),
        PoolEvent::Blocked { id, pool } => of_claim(id, format!("waits for {pool}")),
        PoolEvent::Admitted { id, need } => of_claim(id, format!("admitted, reserving {}", need.amount())),
        PoolEvent::Settled { id, amount, .. } => of_claim(id, format!("settled at {amount}")),
        PoolEvent::Left { id } => of_claim(id, "left without starting".into()),
        PoolEvent::Doubted { .. } => {
            let text = "some spending may be missing, so each cost limit counts as spent".into();
            Some((before.pools.keys().cloned().collect(), Line { subject: "all pools".into(), text }))
        }
        PoolEvent::Joined { .. } | PoolEvent::Started { .. } => None,
    }
}
