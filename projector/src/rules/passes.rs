//! The bound on a worker's passes through a run whose own code keeps failing.
//!
//! This decides "Workers" in `docs/rules.md`. What counts as getting further is `is_progress`, in `state/apply.rs`.

use super::{Decision, RuleResult};
use crate::{Cause, Event, Rung, types::*};

impl Decision<'_> {
    /// A pass is charged before it begins, since it may take its process down.
    pub(super) fn serve(&mut self, lease: &Lease, dead: Option<&Lease>) -> RuleResult {
        let has_died = self.state.driver.is_some();
        self.drive(lease, dead)?;
        // Compensation has a bound of its own.
        if self.state.is_active() && !self.stall_if_spent(has_died) {
            let limit = self.state.setup.budget.attempts;
            self.emit(Event::PassStarted { pass: self.state.passes.fruitless + 1, limit });
        }
        Ok(())
    }

    pub(super) fn fail_pass(&mut self) {
        if self.state.is_active() && !self.stall_if_spent(false) {
            let tries = self.state.passes.fruitless;
            let wait = self.backoff(StepPath::body().as_str(), self.state.setup.budget.backoff, tries);
            self.emit(Event::PassFailed { wait });
        }
    }

    /// Parks the run if it has no pass left, and says whether it is parked.
    fn stall_if_spent(&mut self, has_died: bool) -> bool {
        let passes = self.state.passes.fruitless;
        if self.state.passes.is_stalled || passes < self.state.setup.budget.attempts {
            return self.state.passes.is_stalled;
        }
        let body = self.declare_body();
        if has_died || self.step(&body).failures.is_empty() {
            self.emit(Event::Raised { failure: RecordedFailure::lost() });
        }
        self.emit(Event::Stalled { passes });
        match self.state.exception_gate() {
            None => self.open_gate(&body, Diagnosis::Exception, Cause::PassesSpent { passes }),
            Some(gate) if self.state.gates[&gate].rung == Rung::Parked => {}
            Some(gate) => self.emit(Event::GateClimbed { gate, rung: Rung::Parked }),
        }
        true
    }
}
