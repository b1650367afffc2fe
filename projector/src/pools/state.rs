//! What the pools' events add up to.

use super::{PoolEvent, SetByHand};
use crate::{Table, derives::*, types::*};

/// A start that is not yet confirmed counts against the rate for as long as that takes.
pub(super) const UNCONFIRMED: Time = Time(u64::MAX);
/// A pool that has met more kinds of step than this forgets what they cost, and learns it again.
const MOST_KINS: usize = 1024;

/// All the pools of a ledger, and the claims on them. Copies are cheap.
#[derive(Debug, Clone, Default, PartialEq, Eq, Archive, Freeze, Thaw)]
pub struct Pools {
    /// The time of the last event.
    pub now: Time,
    pub pools: Table<Label, Pool>,
    /// The claims that wait, in the order that they came.
    pub line: Table<u64, Seat>,
    /// Each one's place in that line, by its number.
    pub(super) places: Table<u64, u64>,
    /// The claims that have been admitted and not settled, by their numbers.
    pub holds: Table<u64, Hold>,
    /// When the whole history was last lost.
    lost: Option<Time>,
}

/// One pool.
#[derive(Debug, Clone, Default, PartialEq, Eq, Archive, Freeze, Thaw)]
pub struct Pool {
    pub limits: PoolLimits,
    pub set_by_hand: SetByHand,
    /// What was spent in the latest hour, day, week and month that saw any, each with its start. All four are kept,
    /// so that a change of period refunds nothing.
    periods: [(Time, Cost); 4],
    total: Cost,
    /// What its holds have reserved, and how many they are.
    pub reserved: Cost,
    pub running: u32,
    /// The starts that count against its rate: from when, and whose.
    pub(super) starts: Table<(Time, u64), ()>,
    pub closure: Option<Closure>,
    /// The most that each kin has cost, and when that was last seen.
    pub(super) estimates: Table<Digest, (Cost, Time)>,
    /// For each kin, the hold that is finding that out.
    pub(super) scouts: Table<Digest, u64>,
    /// The gate that tells a person of it, and since when.
    pub(super) told: Option<(RunId, u32, Time)>,
    /// When some of its spending may have been lost.
    pub(super) doubted: Option<Time>,
}

/// A pool's time of being closed, which lasts until a probe gets through.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Archive, Freeze, Thaw)]
pub struct Closure {
    /// When a probe may go.
    pub until: Time,
    /// How many have failed in a row.
    pub probes: u32,
    /// The one that is under way, and since when.
    pub probe: Option<(u64, Time)>,
}

/// A claim in the line.
#[derive(Debug, Clone, PartialEq, Eq, Archive, Freeze, Thaw)]
pub struct Seat {
    pub id: u64,
    pub lease: Lease,
    pub claim: Claim,
    /// The pools in which it has found no room.
    pub blocked_by: Vec<Label>,
}

/// A claim that has been admitted.
#[derive(Debug, Clone, PartialEq, Eq, Archive, Freeze, Thaw)]
pub struct Hold {
    pub lease: Lease,
    pub claim: Claim,
    pub amount: Cost,
    /// When it counts as having started.
    pub(super) started: Time,
}

impl Pool {
    /// Whether two moments lie in the same one of its periods.
    pub(super) fn is_one_period(&self, one: Time, other: Time) -> bool {
        self.limits.per.is_none_or(|per| per.around(other).contains(&one))
    }

    /// What counts as spent in the period that `now` lies in.
    pub fn spent(&self, now: Time) -> Cost {
        let recorded = match self.limits.per {
            None => self.total,
            Some(per) => Some(self.periods[per as usize])
                .filter(|(start, _)| *start == per.around(now).start)
                .map_or(Cost(0), |(_, spent)| spent),
        };
        recorded.max(self.limits.cost.filter(|_| self.is_doubted(now)).unwrap_or_default())
    }

    /// Whether some of this period's spending may be missing from the record.
    pub fn is_doubted(&self, now: Time) -> bool {
        self.doubted.is_some_and(|at| self.is_one_period(at, now))
    }

    /// When its period turns, if it has one.
    pub fn turns(&self, now: Time) -> Option<Time> {
        self.limits.per.map(|per| per.around(now).end)
    }

    fn spend(&mut self, amount: Cost, now: Time) {
        self.total = self.total + amount;
        for (per, (start, spent)) in Period::ALL.into_iter().zip(&mut self.periods) {
            let present = per.around(now).start;
            *spent = if std::mem::replace(start, present) == present { *spent + amount } else { amount };
        }
    }

    /// The most that a kin has cost in this period.
    pub(super) fn estimate(&self, kin: &Digest, now: Time) -> Option<Cost> {
        self.estimates.get(kin).filter(|(_, seen)| self.is_one_period(*seen, now)).map(|(most, _)| *most)
    }

    fn learn(&mut self, kin: Digest, sample: Cost, now: Time) {
        let most = self.estimate(&kin, now).unwrap_or_default().max(sample);
        if self.estimates.size() >= MOST_KINS && !self.estimates.contains_key(&kin) {
            self.estimates = Table::default();
        }
        self.estimates.insert_mut(kin, (most, now));
    }

    /// The starts that no longer count against its rate.
    pub(super) fn expired_starts(&self, now: Time) -> impl Iterator<Item = &(Time, u64)> {
        let window = self.limits.rate.map(|rate| rate.window).unwrap_or_default();
        self.starts.keys().take_while(move |(started, _)| *started + window < now)
    }

    fn admit(&mut self, id: u64, kin: Digest, need: Need, now: Time) {
        self.reserved = self.reserved + need.amount();
        self.running += 1;
        for start in self.expired_starts(now).copied().collect::<Vec<_>>() {
            self.starts.set(&start, false);
        }
        self.starts.set(&(UNCONFIRMED, id), self.limits.rate.is_some());
        if need == Need::Unknown {
            self.scouts.insert_mut(kin, id);
        }
        if let Some(closure) = &mut self.closure {
            closure.probe.get_or_insert((id, now));
        }
    }

    /// Moves a hold's start to another time or, with none, takes it back.
    fn restamp(&mut self, id: u64, from: Time, to: Option<Time>) {
        if self.starts.remove_mut(&(from, id))
            && let Some(to) = to
        {
            self.starts.set(&(to, id), true);
        }
    }

    fn release(&mut self, id: u64, hold: &Hold) {
        self.reserved = self.reserved - hold.amount;
        self.running = self.running.saturating_sub(1);
        if self.scouts.get(&hold.claim.kin) == Some(&id) {
            self.scouts.remove_mut(&hold.claim.kin);
        }
        if let Some(closure) = &mut self.closure {
            closure.probe.take_if(|(probe, _)| *probe == id);
        }
    }
}

impl Pools {
    /// A claim that waits or has been admitted.
    pub fn claim(&self, id: u64) -> Option<&Claim> {
        self.holds.get(&id).map(|hold| &hold.claim).or_else(|| Some(&self.seat(id)?.claim))
    }

    /// A claim's place in the line.
    pub fn seat(&self, id: u64) -> Option<&Seat> {
        self.line.get(self.places.get(&id)?)
    }

    /// Folds in one event that was decided at `at`. One that names an unknown claim changes nothing.
    pub fn apply(&mut self, event: &PoolEvent, at: Time) {
        self.now = self.now.max(at);
        let now = self.now;
        match event {
            PoolEvent::Declared { pool, limits } => self.edit(pool).limits = *limits,
            PoolEvent::Set { pool, limits, named, .. } => self.set(pool, *limits, *named),
            PoolEvent::Closed { pool, wait, probes } => {
                self.edit(pool).closure = Some(Closure { until: now + *wait, probes: *probes, probe: None })
            }
            PoolEvent::Opened { pool, .. } => {
                let pool = self.edit(pool);
                pool.closure = None;
                pool.told = None;
            }
            PoolEvent::Joined { id, lease, claim } => {
                let place = self.line.last().map_or(0, |(place, _)| place + 1);
                let seat =
                    Seat { id: *id, lease: lease.clone(), claim: claim.clone(), blocked_by: Vec::new() };
                self.line.insert_mut(place, seat);
                self.places.insert_mut(*id, place);
            }
            PoolEvent::Blocked { id, pool } => {
                if let Some(seat) = self.places.get(id).and_then(|place| self.line.get_mut(place)) {
                    seat.blocked_by.push(pool.clone());
                }
            }
            PoolEvent::Admitted { id, need } => self.admit(*id, *need),
            PoolEvent::Started { id } => self.start(*id),
            PoolEvent::Settled { id, amount, sample } => self.settle(*id, *amount, *sample),
            PoolEvent::Left { id } => {
                self.unseat(*id);
                self.release(*id, |pool, hold| pool.restamp(*id, hold.started, None));
            }
            PoolEvent::Told { pool, run, gate } => self.edit(pool).told = Some((run.clone(), *gate, now)),
            PoolEvent::Doubted { all } => {
                self.lost = all.then_some(now).or(self.lost);
                for name in self.pools.clone().keys() {
                    self.edit(name).doubted = Some(now);
                }
            }
        }
    }

    fn edit(&mut self, name: &Label) -> &mut Pool {
        if !self.pools.contains_key(name) {
            self.pools.insert_mut(name.clone(), Pool { doubted: self.lost, ..Pool::default() });
        }
        self.pools.get_mut(name).expect("it has just been put there")
    }

    fn set(&mut self, name: &Label, limits: PoolLimits, named: SetByHand) {
        let pool = self.edit(name);
        pool.limits = limits;
        pool.set_by_hand.cost |= named.cost;
        pool.set_by_hand.concurrency |= named.concurrency;
        pool.set_by_hand.rate |= named.rate;
        if named.cost {
            pool.doubted = None;
            pool.told = None;
            pool.estimates = Table::default();
        }
    }

    fn unseat(&mut self, id: u64) -> Option<Seat> {
        let seat = self.seat(id)?.clone();
        self.line.remove_mut(&self.places[&id]);
        self.places.remove_mut(&id);
        Some(seat)
    }

    fn admit(&mut self, id: u64, need: Need) {
        let Some(Seat { lease, claim, .. }) = self.unseat(id) else { return };
        let now = self.now;
        for name in &claim.pools {
            self.edit(name).admit(id, claim.kin, need, now);
        }
        self.holds.insert_mut(id, Hold { lease, claim, amount: need.amount(), started: UNCONFIRMED });
    }

    /// Work reaches its service a moment after it starts. So a start counts from a little later, or from the work's end
    /// if that comes first.
    fn start(&mut self, id: u64) {
        let Some(hold) = self.holds.get(&id).cloned() else { return };
        let rates = hold.claim.pools.iter().filter_map(|name| self.pools.get(name)?.limits.rate);
        let longest = rates.map(|rate| rate.window).max().unwrap_or_default();
        let started = self.now + Span(longest.0 / 10).min(Span::seconds(1));
        for name in &hold.claim.pools {
            self.edit(name).restamp(id, hold.started, Some(started));
        }
        self.holds.insert_mut(id, Hold { started, ..hold });
    }

    fn settle(&mut self, id: u64, amount: Cost, sample: Option<Cost>) {
        let now = self.now;
        self.release(id, |pool, hold| {
            pool.restamp(id, hold.started, Some(hold.started.min(now)));
            pool.spend(amount, now);
            if let Some(sample) = sample {
                pool.learn(hold.claim.kin, sample, now);
            }
        });
    }

    fn release(&mut self, id: u64, also: impl Fn(&mut Pool, &Hold)) {
        let Some(hold) = self.holds.get(&id).cloned() else { return };
        self.holds.remove_mut(&id);
        for name in &hold.claim.pools {
            let pool = self.edit(name);
            pool.release(id, &hold);
            also(pool, &hold);
        }
    }
}
