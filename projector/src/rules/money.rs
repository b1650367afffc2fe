//! The run's cost limit: reserving before work starts, and stopping work that goes on spending.
//!
//! This decides "Cost" in `docs/rules.md`. `state/money.rs` keeps the reservations and the estimates.

use super::{Decision, RuleResult};
use crate::{Cause, Event, Phase, Refusal, Ticket, types::*};

impl Decision<'_> {
    /// Whether the cost limit lets work start. If not, it waits for running work, or one gate parks the whole run.
    pub(super) fn afford(&mut self, path: &StepPath) -> bool {
        let Some(limit) = self.state.setup.budget.cost else { return true };
        let spent = self.state.spent.cost;
        if self.state.budget_gate.is_some() {
            return false;
        }
        if spent >= limit {
            self.ask_for_money(path, limit);
            return false;
        }
        if self.under_rules_1 || !self.step(path).spec.kind.has_work() {
            return true;
        }
        let (need, kin) = self.state.need_of(path);
        let open = || self.state.running().filter_map(|(_, step)| step.open_reservation());
        if need == Need::Unknown && open().any(|reservation| reservation.kin == kin) {
            self.held_back = Some(Refusal::AwaitsEstimate(kin));
        } else if need.fits(spent + self.state.reserved(), limit) {
            return true;
        } else if open().next().is_some() {
            self.held_back = Some(Refusal::AwaitsSettling);
        } else {
            self.ask_for_money(path, limit);
        }
        false
    }

    fn ask_for_money(&mut self, path: &StepPath, limit: Cost) {
        let spent = self.state.spent.cost;
        let cause = match self.state.need_of(path).0.amount() {
            needs if needs == Cost(0) || self.under_rules_1 => Cause::OverBudget { spent, limit },
            needs => Cause::WouldExceed { spent, needs, limit },
        };
        self.open_gate(path, Diagnosis::OverBudget, cause);
    }

    /// Money that was spent is recorded even if its attempt has since been lost or stopped. The charge that crosses
    /// the limit has bought something, so its work may finish. Only a further one stops it.
    pub(super) fn charge(&mut self, ticket: &Ticket, total: Cost) -> RuleResult {
        let step = self.ticketed(ticket)?;
        let is_past = self.state.setup.budget.cost.is_some_and(|limit| self.state.spent.cost > limit);
        let may_stop =
            matches!(step.phase, Phase::Running(_)) && !step.spec.irreversible && !step.has_overspent;
        let is_further = total > step.iteration_cost.unwrap_or_default();
        self.book(&ticket.step, Some(total));
        if is_past && is_further && may_stop && !self.under_rules_1 {
            self.emit(Event::Overspent { step: ticket.step.clone() });
        }
        Ok(())
    }

    pub(super) fn book(&mut self, path: &StepPath, total: Option<Cost>) {
        let so_far = self.step(path).iteration_cost;
        if let Some(total) = total.filter(|total| so_far < Some(*total)) {
            self.emit(Event::Charged { step: path.clone(), amount: total - so_far.unwrap_or_default() });
        }
    }

    /// What follows when an iteration has stopped for cost, and nothing of it has landed. Only a person can pay
    /// for another, or an engine that stops short of the limit would be started without end.
    pub(super) fn stop_for_cost(&mut self, path: &StepPath, limit: Cost) {
        self.emit(Event::StoppedForCost { step: path.clone() });
        if self.state.budget_gate.is_none() {
            self.ask_for_money(path, limit);
        }
    }

    /// An iteration that this event cuts off could not say what it had cost, so all of its reservation counts.
    pub(super) fn forfeit_before(&mut self, event: &Event) {
        let Some((path, Upshot::CutOff)) = event.upshot() else { return };
        let step = self.step(path);
        let unreported = step.open_reservation().filter(|_| step.iteration_cost.is_none());
        if let Some(amount @ Cost(1..)) = unreported.map(|reservation| reservation.need.amount()) {
            self.emit(Event::Forfeited { step: path.clone(), amount });
        }
    }
}
