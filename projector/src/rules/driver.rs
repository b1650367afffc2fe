//! Starting a run, and handing it from driver to driver.
//!
//! From "Resume" and "Budgets" in `docs/rules.md`: a run has one driver at a time (`drive`), and an attempt
//! whose driver goes away is lost and still counts (`lose_running_work`).

use super::{Decision, RuleResult};
use crate::{Departure, Event, Refusal, Undoing, types::*};
use std::collections::BTreeSet;

impl Decision<'_> {
    /// The same id with the same inputs is the same run. Its first budget stands.
    pub(super) fn start(&mut self, run: &RunId, setup: &Setup) -> RuleResult {
        if self.state.started.is_some() {
            let of = |setup: &Setup| -> BTreeSet<_> {
                setup.inputs.iter().map(|input| (input.name.clone(), input.digest)).collect()
            };
            let was = of(&self.state.setup);
            let is = of(setup);
            let differing: BTreeSet<_> =
                was.symmetric_difference(&is).map(|(name, _)| name.clone()).collect();
            if differing.is_empty() {
                return Ok(());
            }
            return Err(Refusal::OtherInputs(differing.into_iter().collect()));
        }
        let Budget { iterations, attempts, generations, .. } = setup.budget;
        super::allowance::check_positive(Some(iterations), Some(attempts), Some(generations))?;
        self.emit(Event::RunStarted { run: run.clone(), setup: setup.clone() });
        Ok(())
    }

    pub(super) fn enqueue(&mut self, run: &RunId, setup: &Setup) -> RuleResult {
        self.start(run, setup)?;
        if self.state.is_active() && self.state.drivers == 0 && self.state.departure.is_none() {
            self.emit(Event::Queued);
        }
        Ok(())
    }

    pub(super) fn drive(&mut self, lease: &Lease, dead: Option<&Lease>) -> RuleResult {
        if self.state.ending.is_some() {
            return Err(Refusal::Ended(self.state.status()));
        }
        if let Some(holder) = self.state.driver.as_ref().filter(|holder| Some(*holder) != dead) {
            return Err(Refusal::Driven(holder.clone()));
        }
        self.emit(Event::DriverTook { lease: lease.clone() });
        self.lose_running_work();
        Ok(())
    }

    pub(super) fn release(&mut self, driver: u32, departure: Departure) -> RuleResult {
        self.check_driver(driver)?;
        self.lose_running_work();
        if departure == Departure::Failed {
            self.fail_pass();
        }
        self.emit(Event::DriverLeft { departure });
        Ok(())
    }

    pub(super) fn reload(&mut self, driver: u32, workflow: Digest, tiers: &[Tier]) -> RuleResult {
        self.check_driver(driver)?;
        if self.state.setup.workflow != Some(workflow) {
            self.emit(Event::Reloaded { workflow, tiers: tiers.to_vec() });
        }
        Ok(())
    }

    /// The rules only keep the limit. Scheduling is the host's work.
    pub(super) fn limit(&mut self, driver: u32, slots: u32) -> RuleResult {
        self.check_driver(driver)?;
        let slots = slots.max(1);
        if self.state.slots != Some(slots) {
            self.emit(Event::Limited { jobs: slots });
        }
        Ok(())
    }

    pub(super) fn check_driver(&self, driver: u32) -> RuleResult {
        let current = self.state.driver.is_some() && self.state.drivers == driver;
        if current { Ok(()) } else { Err(Refusal::Superseded) }
    }

    /// Work whose driver has gone stays charged, and ends as lost.
    fn lose_running_work(&mut self) {
        let running: Vec<_> = self.state.running().map(|(path, _)| path.clone()).collect();
        for path in &running {
            self.end_attempt(path, RecordedFailure::lost());
        }
        self.lose_running_undo();
    }

    pub(super) fn lose_running_undo(&mut self) {
        if self.state.next_undo().is_some_and(|(_, undo)| undo.progress == Undoing::Running) {
            self.end_undo(Some(Reason::Interrupted(Interruption::Stopped)));
        }
    }
}
