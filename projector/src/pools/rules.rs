//! What the pools decide. This is the pools' side of "Pools" in `docs/rules.md`.

use super::state::UNCONFIRMED;
use super::{PoolChange, PoolCommand, PoolEvent, Pools, SetByHand};
use crate::types::*;
use std::collections::BTreeSet;

/// A pool closes for at least this long, doubled for each failed probe.
const SHORTEST_CLOSURE: Span = Span::seconds(1);
const LONGEST_BACKOFF: Span = Span::minutes(5);

/// Decides some commands, lets in whatever then fits, and applies the events. With no command, it only does the latter.
pub fn advance(pools: &mut Pools, commands: &[PoolCommand], now: Time) -> Vec<PoolEvent> {
    let mut decision = Decision { now: now.max(pools.now), pools, events: Vec::new() };
    for command in commands {
        decision.judge(command);
    }
    decision.serve_the_line();
    decision.events
}

struct Decision<'a> {
    pools: &'a mut Pools,
    now: Time,
    events: Vec<PoolEvent>,
}

impl PoolLimits {
    /// These limits, with those of a declaration that are at least as strict in every way.
    fn lowered_by(self, declared: Self, set_by_hand: SetByHand) -> Self {
        let mut limits = self;
        // `None` is the longest period.
        let length = |per: Option<Period>| (per.is_none(), per);
        let is_lower = self
            .cost
            .is_none_or(|cost| declared.cost <= Some(cost) && length(declared.per) >= length(self.per));
        if declared.cost.is_some() && is_lower && !set_by_hand.cost {
            limits.cost = declared.cost;
            limits.per = declared.per;
        }
        if !set_by_hand.concurrency {
            limits.concurrency = self.concurrency.into_iter().chain(declared.concurrency).min();
        }
        if declared.rate.is_some_and(|rate| self.rate.is_none_or(|was| rate.is_within(was)))
            && !set_by_hand.rate
        {
            limits.rate = declared.rate;
        }
        limits
    }

    /// These limits, once an operator has changed them. A period goes with its cost limit.
    pub fn changed_by(self, change: PoolChange) -> Self {
        let cost = change.cost.unwrap_or(self.cost);
        Self {
            cost,
            per: change.per.unwrap_or(cost.and(self.per)),
            concurrency: change.concurrency.unwrap_or(self.concurrency),
            rate: change.rate.unwrap_or(self.rate),
        }
    }

    /// Whether every limit that a declaration names is as it says.
    pub fn has_adopted(self, declared: Self) -> bool {
        (declared.cost.is_none() || (declared.cost, declared.per) == (self.cost, self.per))
            && (declared.concurrency.is_none() || declared.concurrency == self.concurrency)
            && (declared.rate.is_none() || declared.rate == self.rate)
    }
}

impl Pools {
    /// A pool's limits. One that is not yet made has none.
    pub fn limits_of(&self, name: &Label) -> PoolLimits {
        self.pools.get(name).map(|pool| pool.limits).unwrap_or_default()
    }

    /// What runs are to hear of a pool whose cost limit has just been set, and that had these limits before.
    pub fn news_of(&self, name: &Label, before: PoolLimits, now: Time) -> PoolNews {
        let pool = &self.pools[name];
        match pool.limits.cost.filter(|_| pool.limits.per == before.per) {
            Some(limit) => PoolNews::Limit { spent: pool.spent(now), limit },
            None => PoolNews::Recounted,
        }
    }

    /// Whether a declaration would make a pool, or lower its limits.
    pub fn would_adopt(&self, name: &Label, declared: PoolLimits) -> bool {
        self.pools
            .get(name)
            .is_none_or(|pool| pool.limits.lowered_by(declared, pool.set_by_hand) != pool.limits)
    }
}

impl Rate {
    /// Whether whatever keeps to this rate keeps to the other too.
    fn is_within(self, other: Self) -> bool {
        other.window.0.div_ceil(self.window.0.max(1)).saturating_mul(self.count.into()) <= other.count.into()
    }
}

impl Decision<'_> {
    fn judge(&mut self, command: &PoolCommand) {
        match command {
            PoolCommand::Declare { pool, limits } => self.declare(pool, *limits),
            PoolCommand::Set { pool, change, by } => self.set(pool, *change, by),
            PoolCommand::Open { pool, by } => {
                if self.pools.pools.get(pool).is_some_and(|pool| pool.closure.is_some()) {
                    self.emit(PoolEvent::Opened { pool: pool.clone(), by: Some(by.clone()) });
                }
            }
            PoolCommand::Join { id, lease, claim } => {
                if self.pools.claim(*id).is_none() && !self.turn_away(claim) {
                    self.emit(PoolEvent::Joined { id: *id, lease: lease.clone(), claim: claim.clone() });
                }
            }
            PoolCommand::Start { id } => {
                if self.pools.holds.get(id).is_some_and(|hold| hold.started == UNCONFIRMED) {
                    self.emit(PoolEvent::Started { id: *id });
                }
            }
            PoolCommand::Settle { id, usage } => self.settle(*id, *usage),
            PoolCommand::Leave { id } => {
                if self.pools.claim(*id).is_some() {
                    self.emit(PoolEvent::Left { id: *id });
                }
            }
            PoolCommand::Doubt { all } => self.emit(PoolEvent::Doubted { all: *all }),
        }
    }

    fn emit(&mut self, event: PoolEvent) {
        self.pools.apply(&event, self.now);
        self.events.push(event);
    }

    fn declare(&mut self, name: &Label, declared: PoolLimits) {
        if self.pools.would_adopt(name, declared) {
            let known = self.pools.pools.get(name);
            let limits = known.map_or(declared, |pool| pool.limits.lowered_by(declared, pool.set_by_hand));
            self.emit(PoolEvent::Declared { pool: name.clone(), limits });
        }
    }

    fn set(&mut self, name: &Label, change: PoolChange, by: &str) {
        let limits = self.pools.limits_of(name).changed_by(change);
        let named = SetByHand {
            cost: change.cost.is_some() || change.per.is_some(),
            concurrency: change.concurrency.is_some(),
            rate: change.rate.is_some(),
        };
        self.emit(PoolEvent::Set { pool: name.clone(), limits, named, by: by.to_owned() });
    }

    /// Whether a pool keeps a claim out of the line. The first run that can tell a person of that is chosen to.
    fn turn_away(&mut self, claim: &Claim) -> bool {
        let Some((name, bar, wait)) = self.pools.bar(claim, self.now) else { return false };
        let pool = &self.pools.pools[name];
        let is_told = pool.told.as_ref().is_some_and(|(_, _, since)| pool.is_one_period(*since, self.now));
        let is_shared = bar.needs_a_person(wait) && !matches!(bar, Bar::TooLarge { .. });
        if let Some((_, gate)) =
            claim.tells.as_ref().filter(|(about, _)| about == name && is_shared && !is_told)
        {
            self.emit(PoolEvent::Told { pool: name.clone(), run: claim.run.clone(), gate: *gate });
        }
        true
    }

    /// First come, first served. A claim that has once found a pool full keeps its turn there until it starts, or one
    /// that needs two pools might never find both free.
    fn serve_the_line(&mut self) {
        let line = self.pools.line.clone();
        let mut taken = BTreeSet::new();
        for seat in line.values() {
            let (id, claim) = (seat.id, &seat.claim);
            if !claim.pools.iter().any(|name| taken.contains(name)) {
                if self.turn_away(claim) {
                    self.emit(PoolEvent::Left { id });
                    continue;
                }
                let need = self.pools.need(claim, self.now);
                let is_full = |name: &&Label| {
                    self.pools.pools.get(*name).is_some_and(|pool| !pool.has_room(need, self.now))
                };
                let full: Vec<_> = claim.pools.iter().filter(is_full).collect();
                if full.is_empty() && !self.pools.awaits_estimate(claim, need) {
                    self.emit(PoolEvent::Admitted { id, need });
                    continue;
                }
                for name in full.into_iter().filter(|name| !seat.blocked_by.contains(name)) {
                    self.emit(PoolEvent::Blocked { id, pool: name.clone() });
                    taken.insert(name);
                }
            }
            taken.extend(&seat.blocked_by);
        }
    }

    /// Work that could not report keeps its reservation as spent.
    fn settle(&mut self, id: u64, usage: Usage) {
        let Some(hold) = self.pools.holds.get(&id).cloned() else { return };
        let is_unreported = matches!(usage.upshot, Upshot::Running | Upshot::CutOff | Upshot::Stopped);
        let amount = usage.cost.unwrap_or(if is_unreported { hold.amount } else { Cost(0) });
        let changes: Vec<_> = hold
            .claim
            .pools
            .iter()
            .filter_map(|name| self.close_or_open(name, id, &hold.claim, usage.upshot))
            .collect();
        self.emit(PoolEvent::Settled { id, amount, sample: usage.sample() });
        for event in changes {
            self.emit(event);
        }
    }

    /// What the end of an iteration says of the service or the engine behind one of its pools.
    fn close_or_open(&self, name: &Label, id: u64, claim: &Claim, upshot: Upshot) -> Option<PoolEvent> {
        let pool = self.pools.pools.get(name)?;
        let is_probe = pool.closure.and_then(|closure| closure.probe).is_some_and(|(probe, _)| probe == id);
        let asked_for = match upshot {
            Upshot::Unavailable(wait) if pool.limits.rate.is_some() => wait,
            Upshot::Exhausted(wait)
                if claim.engine.as_ref() == Some(name) && (wait.is_some() || is_probe) =>
            {
                wait
            }
            Upshot::Running | Upshot::CutOff | Upshot::Stopped => return None,
            _ => return is_probe.then(|| PoolEvent::Opened { pool: name.clone(), by: None }),
        };
        let probes = pool.closure.map_or(0, |closure| closure.probes) + u32::from(is_probe);
        let backoff =
            Span(SHORTEST_CLOSURE.0.saturating_mul(2u64.saturating_pow(probes))).min(LONGEST_BACKOFF);
        let left = pool.closure.map(|closure| closure.until - self.now);
        let wait = backoff.max(asked_for.max(left).unwrap_or_default());
        Some(PoolEvent::Closed { pool: name.clone(), wait, probes })
    }
}
