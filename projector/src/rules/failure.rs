//! Diagnosis, and what follows a failed attempt.
//!
//! From "Diagnosis" in `docs/rules.md`: the table (`diagnose`, then `end_attempt`), and results that come
//! late (`end_late`). From "Budgets": the wait before a retry (`try_again`), and what happens once
//! iterations, attempts or generations are used up (`fail`, `run_out`).

use super::{Decision, RuleResult};
use crate::{Cause, Event, Ticket, types::*};

/// One diagnosis for each failure, from typed facts alone. The first that fits wins.
fn diagnose(failure: &RecordedFailure, irreversible: bool) -> Diagnosis {
    // A crash, a timeout and a failed verification cannot vouch that nothing landed.
    let (diagnosis, can_vouch) = match failure.kind {
        FailureKind::DataGap => (Diagnosis::DataGap, true),
        FailureKind::Deterministic => (Diagnosis::Deterministic, true),
        FailureKind::Transient | FailureKind::Unavailable => (Diagnosis::Transient, true),
        FailureKind::Timeout => (Diagnosis::Timeout, false),
        FailureKind::Critique | FailureKind::Lost | FailureKind::Engine => (Diagnosis::Transient, false),
    };
    // A verifier runs after the work has returned, so it cannot know that nothing landed. Only the work's
    // own `committed: false` counts.
    let vouched = can_vouch && !failure.after_return && failure.committed == Some(false);
    if failure.committed == Some(true) || (irreversible && !vouched) { Diagnosis::InDoubt } else { diagnosis }
}

impl Decision<'_> {
    pub(super) fn fail(
        &mut self,
        ticket: &Ticket,
        failure: &RecordedFailure,
        cost: Option<Cost>,
        late: Option<Interruption>,
    ) -> RuleResult {
        let path = &ticket.step;
        let step = self.check_running(ticket)?;
        let iterates = failure.kind == FailureKind::Critique
            && !step.landed
            && !step.spec.kind.regenerates()
            && step.iteration < step.allowance.iterations
            && diagnose(failure, step.spec.irreversible) == Diagnosis::Transient;
        self.book(path, cost);
        if let Some(why) = late.filter(|why| failure.kind != RecordedFailure::from(*why).kind) {
            self.end_late(path, why, failure.committed == Some(true));
        } else if iterates {
            let critique = failure.message.clone();
            self.emit(Event::Critiqued { step: path.clone(), iteration: ticket.iteration, critique });
            self.next_iteration(path);
            self.end_failing_generations(path);
        } else {
            self.end_attempt(path, failure.clone());
        }
        Ok(())
    }

    /// What comes after an attempt was told to stop may be partial. All that counts of it is that work landed.
    pub(super) fn end_late(&mut self, path: &StepPath, why: Interruption, landed: bool) {
        self.end_attempt(path, RecordedFailure { committed: landed.then_some(true), ..why.into() });
    }

    pub(super) fn end_attempt(&mut self, path: &StepPath, mut failure: RecordedFailure) {
        if failure.kind == FailureKind::Lost {
            failure.signature = None;
        }
        let step = self.step(path);
        if step.landed {
            failure.committed = Some(true);
        }
        if step.spec.kind.terms().is_some() {
            return self.hold(path, failure);
        }
        let diagnosis = diagnose(&failure, step.spec.irreversible);
        // However it then fails, it was told to stop. But a timeout must not come back at the same size.
        let has_stopped = step.has_overspent && !matches!(diagnosis, Diagnosis::InDoubt | Diagnosis::Timeout);
        if let Some(limit) = self.state.setup.budget.cost.filter(|_| has_stopped) {
            self.stop_for_cost(path, limit);
        } else if failure.kind == FailureKind::Unavailable && diagnosis == Diagnosis::Transient {
            self.meet_outage(path, failure);
        } else if step.spec.kind.regenerates() && diagnosis == Diagnosis::Transient {
            self.fail_generation(path, path, failure);
        } else {
            let next_limit = step.spec.timeouts.get(step.timeouts as usize + 1).copied();
            let bigger = next_limit.filter(|next| Some(*next) > step.time_limit());
            self.emit(Event::AttemptFailed { step: path.clone(), attempt: step.used, failure, diagnosis });
            match (diagnosis, bigger) {
                (Diagnosis::Transient, _) => self.try_again(path),
                (Diagnosis::Timeout, Some(to)) => {
                    self.emit(Event::LimitRaised { step: path.clone(), to });
                    self.try_again(path);
                }
                _ => self.open_gate(path, diagnosis, Cause::NotRetried),
            }
        }
        self.end_failing_generations(path);
    }

    /// Schedules the next attempt or generation, if the budget and the deadline leave room.
    pub(super) fn try_again(&mut self, path: &StepPath) {
        let step = self.step(path);
        let used = step.used;
        let limit = step.allowance.starts;
        if used >= limit {
            return self.run_out(path);
        }
        let retry_after = step.failures.last().and_then(|failed| failed.failure.retry_after);
        let wait = self.wait_after(path, used, retry_after);
        match self.past_deadline(wait) {
            Some(cause) => self.open_gate(path, self.last_diagnosis(path), cause),
            None => self.emit(Event::Scheduled { step: path.clone(), wait, used, limit }),
        }
    }

    /// A step's backoff after so many tries, or what its failure asked for if that is longer.
    pub(super) fn wait_after(&self, path: &StepPath, tries: u32, retry_after: Option<Span>) -> Span {
        let backoff = self.backoff(path.as_str(), self.step(path).allowance.backoff, tries);
        backoff.max(retry_after.unwrap_or_default())
    }

    /// Why a person is asked instead, if this wait would not be over before the run's deadline.
    pub(super) fn past_deadline(&self, wait: Span) -> Option<Cause> {
        let left = self.state.deadline()? - self.now;
        (wait >= left).then_some(Cause::PastDeadline { wait, left })
    }

    pub(super) fn run_out(&mut self, path: &StepPath) {
        let step = self.step(path);
        let diagnosis = self.last_diagnosis(path);
        let used = step.used;
        let limit = step.allowance.starts;
        if step.spec.kind.regenerates() {
            self.open_gate(path, diagnosis, Cause::GenerationsSpent { used, limit });
        } else {
            self.stop_trying(path, diagnosis, Cause::AttemptsSpent { used, limit });
        }
    }

    /// A step that cannot go on fails its generation, if it is directly inside a sub-workflow and its
    /// failure was transient and is not final. Otherwise it opens a gate.
    pub(super) fn stop_trying(&mut self, path: &StepPath, diagnosis: Diagnosis, cause: Cause) {
        let used = self.step(path).used;
        let limit = self.step(path).allowance.starts;
        let in_generation = path
            .parent()
            .is_some_and(|parent| matches!(self.step(&parent).spec.kind, Kind::Workflow | Kind::Generated));
        if in_generation && diagnosis == Diagnosis::Transient && !self.is_final(path, diagnosis) {
            self.emit(Event::Exhausted { step: path.clone(), used, limit });
            self.end_failing_generations(path);
        } else {
            self.open_gate(path, diagnosis, cause);
        }
    }

    fn last_diagnosis(&self, path: &StepPath) -> Diagnosis {
        self.step(path).failures.last().map_or(Diagnosis::Transient, |failed| failed.diagnosis)
    }
}
