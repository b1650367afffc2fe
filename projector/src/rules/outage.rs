//! Waiting for a service that is unavailable.
//!
//! This decides "Outages" in `docs/rules.md`. `end_attempt` comes here only once it has ruled out doubt.

use super::Decision;
use crate::{Cause, Event, types::*};

/// With the default backoff, these add up to about twenty minutes.
const USUAL_WAITS: u32 = 12;

/// A person should hear of an outage that takes longer.
const LONGEST_WAIT: Span = Span::hours(6);

/// How often a step may wait out an outage, given its `own` limits and how many attempts or generations it has.
///
/// Whoever allows a step only one start may mean that it must never run twice. So it gets waits only from the
/// place where that one start was set.
pub fn most_waits(own: Limits, starts: u32, budget: &Budget) -> u32 {
    let inherits_its_starts = own.attempts.is_none() && own.generations.is_none();
    own.waits.unwrap_or(match budget.waits {
        Some(waits) if starts > 1 || inherits_its_starts => waits,
        None if starts > 1 => USUAL_WAITS,
        _ => 0,
    })
}

impl Decision<'_> {
    /// The iteration waits and then runs again. If it may not, its attempt fails and a person is asked at once:
    /// neither another attempt nor a new generation would bring the service back.
    pub(super) fn meet_outage(&mut self, path: &StepPath, failure: RecordedFailure) {
        let step = self.step(path);
        let attempt = step.used;
        let used = step.waits;
        let limit = self.waits_allowed(path);
        let wait = self.wait_after(path, used.saturating_add(1), failure.retry_after);
        let cause = if used >= limit {
            Cause::WaitsSpent { used, limit }
        } else if wait > LONGEST_WAIT {
            Cause::WaitTooLong { wait, longest: LONGEST_WAIT }
        } else if let Some(cause) = self.past_deadline(wait) {
            cause
        } else {
            return self.emit(Event::Unavailable {
                step: path.clone(),
                failure,
                wait,
                used: used + 1,
                limit,
            });
        };
        let failure = RecordedFailure { detail: None, ..failure };
        let diagnosis = Diagnosis::Transient;
        self.emit(Event::AttemptFailed { step: path.clone(), attempt, failure, diagnosis });
        self.open_gate(path, diagnosis, cause);
    }

    /// Work runs again, so whatever would hold back a new attempt holds this back too.
    pub(super) fn resume(&mut self, path: &StepPath) {
        if let Some(suspicion) = self.suspicion(path) {
            self.suspect(path, suspicion);
        } else if self.afford(path) {
            self.emit(Event::Resumed { step: path.clone(), within: self.step(path).time_limit() });
        }
    }

    fn waits_allowed(&self, path: &StepPath) -> u32 {
        let step = self.step(path);
        let budget = &self.state.setup.budget;
        let asked_for = most_waits(step.spec.limits, step.allowance.starts, budget);
        match self.generator_of(path) {
            _ if step.newcomer => 0,
            // A plan may lower the run's limits, but not raise them.
            Some(_) => asked_for.min(most_waits(Limits::default(), budget.attempts, budget)),
            None => asked_for,
        }
    }
}
