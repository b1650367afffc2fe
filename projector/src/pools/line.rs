//! Whether a claim fits in its pools: now, once others have finished, or not at all for the time being.

use super::state::UNCONFIRMED;
use super::{Pool, Pools};
use crate::types::*;
use std::collections::BTreeSet;

/// A claim keeps its place in the line through a closure that is no longer than this.
const SHORT_CLOSURE: Span = Span::minutes(1);
/// A probe that has run for this long without failing has got through, and others may follow it.
const PROBE_TIME: Span = Span::minutes(1);

impl Pool {
    /// When its rate next has room, if it has none now.
    fn rate_frees(&self, now: Time) -> Option<Time> {
        let rate = self.limits.rate?;
        let expired = self.expired_starts(now).count();
        let in_excess = (self.starts.size() - expired).checked_sub(rate.count as usize)?;
        let (started, _) = self.starts.keys().nth(expired + in_excess)?;
        Some(*started + rate.window + Span(1))
    }

    /// When its closure next lets a claim in, if it lets none in now.
    fn closure_lifts(&self, now: Time) -> Option<Time> {
        let closure = self.closure?;
        Some(closure.probe.map_or(closure.until, |(_, since)| since + PROBE_TIME))
            .filter(|lifts| *lifts > now)
    }

    pub(super) fn has_room(&self, need: Need, now: Time) -> bool {
        self.limits.concurrency.is_none_or(|slots| self.running < slots)
            && self.limits.cost.is_none_or(|limit| need.fits(self.spent(now) + self.reserved, limit))
            && self.rate_frees(now).is_none()
            && self.closure_lifts(now).is_none()
    }

    fn bar(&self, need: Need, is_an_engines: bool, now: Time) -> Option<(Bar, Option<Span>)> {
        let spent = self.spent(now);
        match (self.limits.cost, need) {
            (Some(limit), Need::Declared(needs)) if needs > limit => {
                return Some((Bar::TooLarge { needs, limit }, None));
            }
            (Some(limit), _) if !need.fits(spent, limit) => {
                let bar = Bar::Spent { spent, needs: need.amount(), limit, in_doubt: self.is_doubted(now) };
                return Some((bar, self.turns(now).map(|turns| turns - now)));
            }
            _ => {}
        }
        let closure = self.closure.filter(|closure| closure.until > now)?;
        let (bar, wait) = (Bar::Closed { probes: closure.probes }, closure.until - now);
        // A job may have another engine to turn to.
        (is_an_engines || wait > SHORT_CLOSURE || bar.needs_a_person(Some(wait))).then_some((bar, Some(wait)))
    }
}

impl Pools {
    pub(super) fn of<'a>(&'a self, claim: &'a Claim) -> impl Iterator<Item = (&'a Label, &'a Pool)> {
        claim.pools.iter().filter_map(|name| Some((name, self.pools.get(name)?)))
    }

    /// What a claim is to reserve. Runs know only their own steps, so each pool with a cost limit adds what it has seen.
    pub(super) fn need(&self, claim: &Claim, now: Time) -> Need {
        let mut need = claim.need;
        for (_, pool) in self.of(claim).filter(|(_, pool)| pool.limits.cost.is_some()) {
            if let (Some(seen), Need::Estimated(_) | Need::Unknown) = (pool.estimate(&claim.kin, now), need) {
                need = Need::Estimated(seen.max(need.amount()));
            }
        }
        self.of(claim).filter_map(|(_, pool)| pool.limits.cost).fold(need, Need::cut_to)
    }

    /// Whether a claim must wait until another of its kin has shown what they cost.
    pub(super) fn awaits_estimate(&self, claim: &Claim, need: Need) -> bool {
        let is_scouted = |pool: &Pool| pool.limits.cost.is_some() && pool.scouts.contains_key(&claim.kin);
        need == Need::Unknown && self.of(claim).any(|(_, pool)| is_scouted(pool))
    }

    /// The pool that keeps a claim out of the line, why, and for how long.
    pub(super) fn bar<'a>(&'a self, claim: &'a Claim, now: Time) -> Option<(&'a Label, Bar, Option<Span>)> {
        let need = self.need(claim, now);
        self.of(claim).find_map(|(name, pool)| {
            let (bar, wait) = pool.bar(need, claim.engine.as_ref() == Some(name), now)?;
            Some((name, bar, wait))
        })
    }

    /// What the pools say to the claim with this number. `None` means that it has yet to join the line.
    pub fn admission(&self, id: u64, claim: &Claim, now: Time) -> Option<Admission> {
        if self.holds.contains_key(&id) {
            return Some(Admission::Granted { hold: id, pools: claim.pools.clone() });
        }
        if let Some(seat) = self.seat(id) {
            let pool = seat.blocked_by.last().or(claim.pools.first())?.clone();
            return Some(Admission::Barred { pool, bar: Bar::Busy, wait: None, tell: false });
        }
        let (pool, bar, wait) = self.bar(claim, now)?;
        let is_teller = |(run, gate, _): &(RunId, u32, Time)| {
            *run == claim.run && claim.tells.as_ref().is_some_and(|(_, next)| next == gate)
        };
        // Work that can never fit is its own run's trouble.
        let tell =
            matches!(bar, Bar::TooLarge { .. }) || self.pools[pool].told.as_ref().is_some_and(is_teller);
        Some(Admission::Barred { pool: pool.clone(), bar, wait, tell })
    }

    /// When time alone may next let a claim of the line in.
    pub fn next_change(&self, now: Time) -> Option<Time> {
        let full: BTreeSet<_> = self.line.values().flat_map(|seat| &seat.blocked_by).collect();
        let full = full.into_iter().filter_map(|name| self.pools.get(name));
        let times = full.flat_map(|pool| [pool.rate_frees(now), pool.closure_lifts(now), pool.turns(now)]);
        times.flatten().min().filter(|time| *time < UNCONFIRMED)
    }
}
