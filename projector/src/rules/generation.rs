//! Sub-workflows: plans, regeneration and the circuit breaker.
//!
//! From "Regeneration and the breaker" in `docs/rules.md`: when a generation fails
//! (`end_failing_generations`), when it is kept (`keep_generation`), and when the breaker trips
//! (`Fingerprint::repeats`). What carries over to the next is in `start_generation`, in `state/apply.rs`.

use super::{Decision, RuleResult};
use crate::{Cause, Completion, Event, Fingerprint, Phase, Refusal, StepState, Ticket, types::*};

impl Fingerprint {
    /// Whether a generation that failed like this repeats the one before.
    pub fn repeats(&self, previous: &Self) -> bool {
        self.signature.is_some()
            && self.signature == previous.signature
            && self.inputs == previous.inputs
            && self.state == previous.state
            && self.fixes == previous.fixes
            && !previous.retry_after
    }
}

impl Decision<'_> {
    pub(super) fn plan(
        &mut self,
        ticket: &Ticket,
        plan: Digest,
        names: &[StepPath],
        cost: Option<Cost>,
        late: Option<Interruption>,
    ) -> RuleResult {
        let path = &ticket.step;
        let kind = &self.check_running(ticket)?.spec.kind;
        if *kind != Kind::Generated {
            return Err(Refusal::Changed {
                step: path.clone(),
                was: kind.noun(),
                is: Kind::Generated.noun(),
            });
        }
        let mut names = names.to_vec();
        names.sort();
        self.book(path, cost);
        if let Some(why) = late {
            self.end_late(path, why, false);
            return Ok(());
        }
        self.emit(Event::Planned { step: path.clone(), plan, names });
        self.end_failing_generations(path);
        Ok(())
    }

    pub(super) fn conclude(&mut self, driver: u32, path: &StepPath, artifact: Option<Digest>) -> RuleResult {
        self.check_concludes(driver, path)?;
        let committed = self.step(path).spec.irreversible;
        self.emit(Event::Completed { step: path.clone(), artifact, how: Completion::Ran, committed });
        Ok(())
    }

    /// Only an open sub-workflow or group can end, and only once all that has started in it has.
    pub(super) fn check_concludes(&self, driver: u32, path: &StepPath) -> RuleResult {
        self.check_driver(driver)?;
        self.check_active()?;
        self.check_holders(path)?;
        if !self.state.steps.get(path).is_some_and(StepState::starts_steps) {
            return Err(Refusal::GenerationOver(path.clone()));
        }
        self.check_done(Some(path))
    }

    /// Every step that has started directly inside `holder`, or at the top, must have completed.
    pub(super) fn check_done(&self, holder: Option<&StepPath>) -> RuleResult {
        let unfinished = |(path, step): &(&StepPath, &StepState)| {
            let waits = step.ran || (matches!(step.phase, Phase::Gated(_)) && !path.is_workflow_itself());
            waits && !matches!(step.phase, Phase::Done(..))
        };
        match (self.state.inside(holder.cloned()).find(unfinished), self.state.budget_gate) {
            (Some((path, _)), _) => Err(Refusal::Unfinished(path.clone())),
            (None, Some(gate)) if holder.is_none() => Err(Refusal::AtGate(self.state.gate_id(gate))),
            (None, _) => Ok(()),
        }
    }

    /// Ends each failing generation above `path` in which nothing runs or waits at a gate.
    pub(super) fn end_failing_generations(&mut self, path: &StepPath) {
        for holder in path.ancestors().filter(|_| self.state.is_active()).collect::<Vec<_>>() {
            let Some(origin) = self.step(&holder).failing.clone() else { continue };
            let busy = |(_, step): (_, &StepState)| {
                matches!(step.phase, Phase::Running(_) | Phase::Held(_) | Phase::Gated(_))
            };
            if self.state.beneath(&holder).any(busy) {
                continue;
            }
            let committed = self.state.beneath(&holder).find(|(_, step)| step.has_committed());
            if let Some(committed) = committed.map(|(path, _)| path.clone()) {
                self.keep_generation(&holder, committed);
            } else if let Some(failed) = self.step(&origin).failures.last() {
                self.fail_generation(&holder, &origin, failed.failure.clone());
            }
        }
    }

    /// Regenerating would repeat committed work, so each spent step asks a person instead.
    fn keep_generation(&mut self, holder: &StepPath, committed: StepPath) {
        let spent = |(path, step): &(&StepPath, &StepState)| {
            step.phase == Phase::Exhausted && path.parent().as_ref() == Some(holder)
        };
        let spent: Vec<_> = self.state.beneath(holder).filter(spent).map(|(path, _)| path.clone()).collect();
        self.emit(Event::GenerationKept { step: holder.clone(), committed: committed.clone() });
        for path in &spent {
            self.open_gate(path, Diagnosis::Transient, Cause::Committed { step: committed.clone() });
        }
    }

    pub(super) fn fail_generation(&mut self, path: &StepPath, origin: &StepPath, failure: RecordedFailure) {
        let fingerprint = Box::new(self.fingerprint(path, &failure));
        let generation = self.step(path).used;
        let previous = self.step(path).fingerprint.clone();
        let tripped = previous.as_ref().is_some_and(|previous| fingerprint.repeats(previous));
        let diagnosis = if tripped { Diagnosis::Deterministic } else { Diagnosis::Transient };
        let step = path.clone();
        let origin = origin.clone();
        self.emit(Event::GenerationFailed {
            step,
            generation,
            origin,
            failure,
            print: fingerprint,
            previous,
            diagnosis,
        });
        if tripped {
            self.open_gate(path, diagnosis, Cause::Breaker);
        } else {
            self.try_again(path);
        }
    }

    fn fingerprint(&self, path: &StepPath, failure: &RecordedFailure) -> Fingerprint {
        let beneath = self.state.beneath(path).map(|(_, step)| step);
        let steps: Vec<_> = self.state.and_holders(path).chain(beneath).collect();
        let given =
            [self.step(path).inputs].into_iter().chain(steps.iter().filter_map(|step| step.given.digest));
        Fingerprint {
            signature: failure.signature.clone(),
            inputs: Digest::of(given),
            state: failure.state.clone(),
            fixes: steps.iter().map(|step| step.given.fixes).sum(),
            retry_after: failure.retry_after.is_some(),
        }
    }
}
