//! Failures that are final, because their step does not escalate.
//!
//! This decides "Final failures" in `docs/rules.md`.

use super::{Decision, RuleResult};
use crate::{Cause, Completion, Event, Phase, Refusal, types::*};

impl Decision<'_> {
    /// Doubt, cost and approvals always go to a person, and so does any step whose work may have landed.
    pub(super) fn is_final(&self, path: &StepPath, diagnosis: Diagnosis) -> bool {
        use Diagnosis::*;
        let step = self.step(path);
        let has_failed = matches!(diagnosis, Transient | DataGap | Timeout | Deterministic);
        step.spec.gives_up && has_failed && !step.has_committed()
    }

    pub(super) fn make_final(&mut self, path: &StepPath, diagnosis: Diagnosis, cause: Cause) {
        self.emit(Event::GaveUp { step: path.clone(), diagnosis, cause });
        self.settle_as(path, None, Completion::GaveUp);
    }

    /// A sub-workflow that lets a final failure out has failed for good too, so that its caller may catch that.
    /// One that lets a decline out is declined.
    pub(super) fn pass_failure_up(&mut self, driver: u32, path: &StepPath, origin: &StepPath) -> RuleResult {
        self.check_concludes(driver, path)?;
        if path.holds(origin) && self.state.declined_approval(origin).is_some() {
            self.settle_as(path, None, Completion::Declined);
            return Ok(());
        }
        let failed =
            self.state.steps.get(origin).filter(|step| {
                path.holds(origin) && matches!(step.phase, Phase::Done(_, Completion::GaveUp))
            });
        let why = failed.and_then(|step| step.gave_up.as_deref());
        let (diagnosis, _) = why.ok_or_else(|| Refusal::Unfinished(origin.clone()))?;
        self.make_final(path, *diagnosis, Cause::Uncaught { step: origin.clone() });
        Ok(())
    }
}
