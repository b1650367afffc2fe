//! Waiting for a service that is unavailable.
//!
//! This decides "Outages" in `docs/rules.md`. `end_attempt` comes here only once it has ruled out doubt.

use super::{Decision, RuleResult};
use crate::reroute::{Choice, Paid, reroute};
use crate::{Cause, Event, Link, Ticket, types::*};

/// The waits of a step that names no number. With the default backoff, they add up to about twenty minutes.
pub const USUAL_WAITS: u32 = 12;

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

/// A wait that a step may take, which would be the `used`th of `limit`.
struct NextWait {
    wait: Span,
    used: u32,
    limit: u32,
}

impl Decision<'_> {
    /// The error says why a person is asked instead.
    fn next_wait(&self, path: &StepPath, retry_after: Option<Span>) -> Result<NextWait, Cause> {
        let used = self.step(path).waits;
        let limit = self.waits_allowed(path);
        let wait = self.wait_after(path, used.saturating_add(1), retry_after);
        if used >= limit {
            Err(Cause::WaitsSpent { used, limit })
        } else if wait > LONGEST_WAIT {
            Err(Cause::WaitTooLong { wait, longest: LONGEST_WAIT })
        } else {
            self.past_deadline(wait).map_or(Ok(NextWait { wait, used: used + 1, limit }), Err)
        }
    }

    /// The iteration waits and then runs again. If it may not, its attempt fails and a person is asked at once:
    /// neither another attempt nor a new generation would bring the service back.
    pub(super) fn meet_outage(&mut self, path: &StepPath, failure: RecordedFailure) {
        let attempt = self.step(path).used;
        let cause = match self.next_wait(path, failure.retry_after) {
            Ok(NextWait { wait, used, limit }) => {
                return self.emit(Event::Unavailable { step: path.clone(), failure, wait, used, limit });
            }
            Err(cause) => cause,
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
        } else if self.afford(path) && self.reserve(path) {
            self.emit(Event::Resumed { step: path.clone(), within: self.step(path).time_limit() });
        }
    }

    /// For a job that has no fit engine left: its wait for the exhausted one that is back first, or why it cannot
    /// wait. `None` means that there is nothing to wait for.
    pub(super) fn engine_to_await(&self, path: &StepPath) -> Option<Result<Event, Cause>> {
        let step = self.step(path);
        let limit = self.waits_allowed(path);
        if limit == 0 || self.under_rules_1 {
            return None;
        }
        let is_fit = |(place, _): &(u32, &Link)| {
            let facts = self.facts(path, Paid::Wait(*place));
            facts.is_some_and(|facts| matches!(reroute(&facts).choice, Choice::Next { .. }))
        };
        let asks_for = |link: &Link| link.returns.map(|returns| returns - self.now);
        let mut engines: Vec<_> = step.chain.exhausted().filter(is_fit).collect();
        // An engine that names no time may never be back. It must leave some waits for one that has named a time.
        let has_a_time =
            |(_, link): &(u32, &Link)| link.returns.is_some() && self.next_wait(path, asks_for(link)).is_ok();
        if step.waits >= limit / 2 && engines.iter().any(has_a_time) {
            engines.retain(has_a_time);
        }
        let (place, link) = engines.into_iter().min_by_key(|(_, link)| asks_for(link).unwrap_or_default())?;
        Some(self.next_wait(path, asks_for(link)).map(|NextWait { wait, used, limit }| {
            Event::EngineAwaited { step: path.clone(), engine: link.engine.clone(), place, wait, used, limit }
        }))
    }

    /// A job's work lies in a folder that only its running attempt can vouch for, so that attempt does the waiting.
    /// No event means that it may not.
    pub(super) fn await_verifier(&mut self, ticket: &Ticket, failure: &RecordedFailure) -> RuleResult {
        let path = &ticket.step;
        self.check_running(ticket)?;
        self.link(path)?;
        if let Ok(NextWait { wait, used, limit }) = self.next_wait(path, failure.retry_after) {
            let failure = failure.clone();
            self.emit(Event::VerifierAwaited { step: path.clone(), failure, wait, used, limit });
        }
        Ok(())
    }

    pub(super) fn waits_allowed(&self, path: &StepPath) -> u32 {
        let step = self.step(path);
        let budget = &self.state.setup.budget;
        let asked_for = most_waits(step.spec.limits, step.allowance.starts, budget);
        match self.generator_of(path) {
            _ if step.newcomer => 0,
            // Its caller may be at a terminal, so it waits only if it was asked to.
            _ if self.is_standalone(path) => step.spec.limits.waits.unwrap_or(0),
            // A plan may lower the run's limits, but not raise them.
            Some(_) => asked_for.min(most_waits(Limits::default(), budget.attempts, budget)),
            None => asked_for,
        }
    }
}
