//! A run's side of pools: what it asks of them, and what it does with their answer.
//!
//! This decides what "Pools" in `docs/rules.md` says of runs. The pools' own rules are in [`crate::pools`]. A `Begin` is
//! refused with a claim, its host takes that to the pools, and the same `Begin` comes back with what they said.

use super::{Call, Decision, RuleResult};
use crate::reroute::{Barred, Choice, Unfit};
use crate::{Cause, Event, PoolWait, Refusal, Rung, types::*};

impl Decision<'_> {
    /// Whether running work or a pool could hold a step back, after the rules have begun to start it.
    pub(super) fn may_be_held_back(&self, spec: &Spec) -> bool {
        let setup = &self.state.setup;
        setup.budget.cost.is_some()
            || !setup.pools.is_empty()
            || !spec.share.pools.is_empty()
            || spec.share.has_engine_pools
    }

    /// Sets money and places aside for the iteration that is about to start. `false` means that it is held back.
    pub(super) fn reserve(&mut self, path: &StepPath) -> bool {
        let spec = &self.step(path).spec;
        if self.under_rules_1 || !spec.kind.has_work() || !self.may_be_held_back(spec) {
            return true;
        }
        let claim = self.claim(path);
        let hold = match &self.admission {
            _ if claim.pools.is_empty() => None,
            Some(Admission::Granted { hold, pools }) if *pools == claim.pools => Some(*hold),
            _ => {
                self.held_back = Some(Refusal::NeedsPools(Box::new(claim)));
                return false;
            }
        };
        self.close_pool_gates(|rules, step, pool, _| {
            step == path
                || (claim.pools.contains(pool) && rules.standing_bars(step).all(|(other, _)| other != pool))
        });
        self.emit(Event::Reserved { step: path.clone(), need: claim.need, hold, pools: claim.pools });
        true
    }

    fn claim(&self, path: &StepPath) -> Claim {
        let step = self.step(path);
        let engine = match step.chain.routes.last().map(|route| &route.routing.choice) {
            Some(Choice::Next { engine, .. }) if step.spec.share.has_engine_pools => Some(engine.pool()),
            _ => None,
        };
        let mut pools: Vec<_> =
            self.state.setup.pools.iter().chain(&step.spec.share.pools).chain(&engine).cloned().collect();
        pools.sort();
        pools.dedup();
        let can_tell = self.state.tier_for(Rung::Parked).notify;
        let standing =
            self.standing_bars(path).map(|(pool, _)| pool).filter(|pool| pools.contains(pool)).last();
        let tells = standing.filter(|_| can_tell).map(|pool| (pool.clone(), self.next_gate()));
        let (need, kin) = self.state.need_of(path);
        Claim { run: self.state.run.clone(), step: path.clone(), pools, engine, need, kin, tells }
    }

    /// What pools have said against a step, and has not lapsed.
    fn standing_bars(&self, path: &StepPath) -> impl Iterator<Item = (&Label, &PoolWait)> + use<'_> {
        self.state.bars_of(path).filter(|(_, wait)| wait.until.is_none_or(|until| until > self.now))
    }

    /// The engines that a job has found closed or spent. A job that has only to wait its turn keeps its engine.
    pub(super) fn barred_engines(&self, path: &StepPath) -> Barred {
        let cards = self.step(path).spec.kind.terms().map_or(&[][..], |terms| &terms.cards);
        let mut engines: Vec<_> =
            cards.iter().filter_map(|(engine, _)| Some((self.barred_for(path, engine)?, engine))).collect();
        engines.sort();
        let may_wait = !engines.is_empty() && self.waits_allowed(path) > 0;
        let mut passed_over =
            self.step(path).chain.routes.iter().flat_map(|route| &route.routing.passed_over);
        let has_passed_over = passed_over.any(|(_, unfit)| *unfit == Unfit::Barred);
        Barred {
            engines: engines.into_iter().map(|(_, engine)| engine.clone()).collect(),
            may_wait,
            has_passed_over,
        }
    }

    /// For how much longer an engine's pool keeps a job out, if it does.
    pub(super) fn barred_for(&self, path: &StepPath, engine: &Engine) -> Option<Span> {
        let (_, wait) =
            self.standing_bars(path).find(|(pool, wait)| wait.bar != Bar::Busy && **pool == engine.pool())?;
        Some(wait.until.map_or(Span(u64::MAX), |until| until - self.now))
    }

    /// A step has been held back, and nothing is recorded yet. If its pools have already answered, that is.
    pub(super) fn hold_back(&mut self, call: Call<'_>, refusal: Refusal) -> RuleResult {
        let (Refusal::NeedsPools(claim), Some(Admission::Barred { pool, bar, wait, tell })) =
            (&refusal, self.admission.clone())
        else {
            return Err(refusal);
        };
        if !claim.pools.contains(&pool) {
            return Err(refusal);
        }
        let step = call.path.clone();
        self.declare(call);
        // A job may turn to another engine once it knows, so only the same answer again is a reason to ask a person.
        if !self.standing_bars(&step).any(|(known, wait)| *known == pool && wait.bar.is_like(bar)) {
            self.close_pool_gates(|_, opener, known, was| {
                (opener, known) == (&step, &pool) && !was.is_like(bar)
            });
            self.emit(Event::PoolAwaited { step, pool, bar, wait });
        } else if bar.needs_a_person(wait)
            && !self.is_standalone(&step)
            && !self.state.gates_of_pools().any(|(_, known, was)| *known == pool && was.is_like(bar))
        {
            let diagnosis = match bar {
                Bar::Closed { .. } => Diagnosis::Transient,
                _ => Diagnosis::OverBudget,
            };
            let (gate, cause) = (self.next_gate(), Cause::Pool { pool, bar, tell });
            let offers = vec![Offer::Reject];
            self.emit(Event::GateOpened { gate, step, diagnosis, cause, rung: Rung::Parked, offers });
        }
        Ok(())
    }

    /// `is_over` is given the step that opened a gate, its pool, and what that said.
    fn close_pool_gates(&mut self, is_over: impl Fn(&Self, &StepPath, &Label, Bar) -> bool) {
        let gates = self.state.gates_of_pools();
        let over = gates.filter(|(gate, pool, bar)| is_over(self, &self.state.gates[gate].step, pool, *bar));
        for gate in over.map(|(gate, ..)| gate).collect::<Vec<_>>() {
            self.emit(Event::GateClosed { gate });
        }
    }

    /// A run's gate stays in the inbox for as long as its pool would say the same to each of its steps.
    pub(super) fn nudge(&mut self, pool: &Label, news: PoolNews) {
        let may_get_in = self.state.kept_out_by(pool).any(|(path, bar)| self.lifts(news, path, bar));
        if self.state.is_active() && may_get_in {
            self.close_pool_gates(|_, _, known, _| known == pool);
            self.emit(Event::PoolChanged { pool: pool.clone() });
        }
    }

    fn lifts(&self, news: PoolNews, path: &StepPath, bar: Bar) -> bool {
        match (bar, news) {
            (Bar::Closed { .. }, _) => news == PoolNews::Opened,
            (Bar::Busy, _) | (_, PoolNews::Opened) => false,
            (_, PoolNews::Recounted) => true,
            (Bar::TooLarge { needs, .. }, PoolNews::Limit { limit, .. }) => needs <= limit,
            // A pool forgets its estimates when its limit is set, so only the run's own counts.
            (Bar::Spent { .. }, PoolNews::Limit { spent, limit }) => {
                self.state.need_of(path).0.cut_to(limit).fits(spent, limit)
            }
        }
    }

    pub(super) fn note_pool(&mut self, pool: &Label, declared: PoolLimits, kept: PoolLimits) {
        if self.state.is_active() && !self.state.pools_noted.contains_key(pool) {
            self.emit(Event::PoolKept { pool: pool.clone(), declared, kept });
        }
    }
}
