//! Whether a call is the work that is on record: its question, its arguments and its folder.
//!
//! From "The same work" in `docs/rules.md`: approvals and arguments (`difference`), what a diverged gate
//! offers (`offers_when_diverged`), and calls that are in doubt before they start (`suspicion`).

use super::{Call, Decision, RuleResult};
use crate::{Cause, Ending, Event, Phase, Refusal, Suspicion, types::*};

impl Decision<'_> {
    /// A job that has started stays in its folder until it completes.
    pub(super) fn check_folder(&self, call: Call<'_>) -> RuleResult {
        let Some(step) = self.state.steps.get(call.path) else { return Ok(()) };
        let unfinished = step.ran && !matches!(step.phase, Phase::Done(..)) && step.divergence.is_none();
        if unfinished && step.folder.is_some() && step.folder != call.folder {
            return Err(Refusal::OtherFolder { step: call.path.clone(), folder: step.folder });
        }
        Ok(())
    }

    /// How a call differs from the one that its step has started with in this generation, if it does.
    pub(super) fn difference(&self, call: Call<'_>) -> Option<Cause> {
        let step = self.state.steps.get(call.path)?;
        let done = matches!(step.phase, Phase::Done(..));
        if let Kind::Approval { question, artifact } = &step.spec.kind {
            let cause = || Cause::ApprovedOther { question: question.clone(), artifact: *artifact };
            let is_other = step.spec.kind != call.spec.kind || step.spec.form() != call.spec.form();
            let stands = call.spec.is_skipped || self.state.has_withdrawn_work(step);
            return (done && is_other && !stands).then(cause);
        }
        // A sub-workflow that has not completed has no value of its own, and its steps compare for themselves.
        let started = done || step.divergence.is_some() || (step.ran && !step.spec.kind.regenerates());
        if !started || step.keeps_value {
            return None;
        }
        // `fixed` pays for the arguments that its gate showed, and for no others.
        let was = step.divergence.as_ref().map(|shown| &shown.arguments).or(step.arguments.as_deref())?;
        let now = call.arguments?;
        let names = self.differing(call.path, was, now);
        (!names.is_empty()).then_some(Cause::Diverged { names, was: was.shown, now: now.shown })
    }

    /// Whether a completed step is now given other inputs. A host's vary with the order in which its steps finish, so
    /// they count only if some artifact has changed since.
    pub(super) fn has_other_inputs(&self, call: Call<'_>) -> bool {
        let step = self.step(call.path);
        let has_moved = step.inputs != call.inputs && step.revisions != self.state.revisions;
        match step.arguments.as_deref().zip(call.arguments) {
            _ if !step.spec.kind.has_work() && !step.spec.kind.holds_steps() => false,
            Some((was, now)) => !self.differing(call.path, was, now).is_empty() || (now.partial && has_moved),
            None => has_moved,
        }
    }

    /// The names of the arguments that differ. One that is named like a provided value is left out, since a
    /// person's `provide` is meant to change it.
    pub(super) fn differing(&self, path: &StepPath, was: &Arguments, now: &Arguments) -> Vec<String> {
        let provided = |name: &str| {
            self.state.and_holders(path).any(|step| step.given.data.contains_key(&variable(name)))
        };
        was.differences(now).filter(|name| !provided(name)).cloned().collect()
    }

    pub(super) fn ask_about(&mut self, call: Call<'_>, cause: Cause) {
        let (Cause::Diverged { .. }, Some(arguments)) = (&cause, call.arguments) else {
            self.declare(call);
            return self.open_gate(call.path, Diagnosis::Approval, cause);
        };
        self.consume_pending(call.path);
        self.emit(Event::Diverged { step: call.path.clone(), arguments: Box::new(arguments.clone()) });
        self.open_gate(call.path, Diagnosis::Diverged, cause);
    }

    /// Only a stored value can be kept, and work that has landed is not done again.
    pub(super) fn offers_when_diverged(&self, path: &StepPath) -> Vec<Offer> {
        let step = self.step(path);
        let stored = step.divergence.as_ref().is_some_and(|before| matches!(before.phase, Phase::Done(..)));
        let landed = step.has_committed() || self.state.beneath(path).any(|(_, step)| step.has_committed());
        let mut offers = Vec::new();
        if stored {
            offers.push(Offer::Confirm);
        }
        if !landed {
            offers.push(Offer::Fixed);
        }
        offers.push(Offer::Reject);
        offers
    }

    /// Why a step's work may have been done, though no failed attempt of its own says so.
    pub(super) fn suspicion(&self, path: &StepPath) -> Option<Suspicion> {
        let step = self.step(path);
        if step.suspicion.is_some() || !step.spec.irreversible {
            return step.suspicion.clone();
        }
        let is_new =
            step.newcomer && step.used == 0 && step.responses.is_empty() && step.phase == Phase::Idle;
        if is_new && self.state.and_holders(path).any(|holder| holder.has_displaced) {
            return Some(Suspicion::Replaces);
        }
        if step.restores < self.state.restores {
            return Some(Suspicion::Restored);
        }
        let call = step.arguments.as_ref()?.fingerprint();
        let other = self
            .state
            .diverged
            .get(&call)
            .filter(|other| *other != path && step.asked_about != Some(call))?;
        Some(Suspicion::Repeats(other.clone()))
    }

    pub(super) fn suspect(&mut self, path: &StepPath, suspicion: Suspicion) {
        self.consume_pending(path);
        self.close_gates_about_undo(path);
        self.emit(Event::Suspected { step: path.clone(), suspicion: suspicion.clone() });
        if self.is_standalone(path) {
            self.end(Ending::Failed);
        } else {
            self.open_gate(path, Diagnosis::InDoubt, Cause::Suspected(suspicion));
        }
    }

    pub(super) fn restore(&mut self) -> RuleResult {
        self.check_active()?;
        self.emit(Event::Restored);
        Ok(())
    }
}
