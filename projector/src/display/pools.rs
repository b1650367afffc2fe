//! Pools in plain words.

use super::{count, list};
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
        Bar::Spent { limit, in_doubt: true, .. } => {
            format!(
                "the pool {pool} counts its {limit} as spent, since a restore or a salvage may have lost some of its history"
            )
        }
        Bar::Spent { spent, limit, .. } if spent >= limit => {
            format!("the pool {pool} had spent {spent} of {limit}")
        }
        Bar::Spent { spent, needs, limit, .. } => {
            format!("it needs {needs}, and the pool {pool} had spent {spent} of {limit}")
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
