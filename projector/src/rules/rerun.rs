//! Successors: going on from a run that has ended, with all that it spent, did and was told.
//!
//! This decides "Running again" in `docs/rules.md`. What reopening does to a step is in `state/reopening.rs`.

use super::{Call, Decision, RuleResult};
use crate::state::Payer;
use crate::{
    Cause, Completion, Ending, Event, Fate, Phase, Refusal, State, Status, StepState, Suspicion, Undoing,
    types::*,
};

/// What a rerun goes by, as it stood before any step was reopened.
struct Plan<'a> {
    from: Option<&'a StepPath>,
    dependants: Vec<StepPath>,
    was_rejected: bool,
}

impl Plan<'_> {
    /// Whether a decline at this step, or of its work, no longer counts.
    fn reaches(&self, path: &StepPath) -> bool {
        self.was_rejected || self.from.into_iter().chain(&self.dependants).any(|step| step.covers(path))
    }
}

/// Whether the steps inside a step are those of a generation that has not failed.
fn has_its_steps_in_force(step: &StepState) -> bool {
    match step.phase {
        Phase::Open | Phase::Done(_, Completion::Ran | Completion::Declined) => true,
        Phase::Done(_, Completion::GaveUp) => {
            matches!(step.gave_up.as_deref(), Some((_, Cause::Uncaught { .. })))
        }
        _ => false,
    }
}

impl Decision<'_> {
    pub(super) fn name_successor(&mut self, successor: &RunId, by: &str, void: Option<&RunId>) -> RuleResult {
        match &self.state.ending {
            None => return Err(Refusal::NotEnded(self.state.status())),
            Some(Ending::Cancelled { by: Some(by) }) if by == "salvage" => return Err(Refusal::Salvaged),
            _ if self.state.has_lost_commits => return Err(Refusal::Salvaged),
            _ if self.state.steps.first().is_some_and(|(path, _)| self.is_standalone(path)) => {
                return Err(Refusal::IsAJob);
            }
            Some(_) => {}
        }
        match &self.state.successor {
            Some(named) if named == successor => {}
            Some(named) if Some(named) != void => return Err(Refusal::HasSuccessor(named.clone())),
            _ => self.emit(Event::Succeeded { successor: successor.clone(), by: by.to_owned() }),
        }
        Ok(())
    }

    pub(super) fn rerun(&mut self, order: &RerunOrder) -> RuleResult {
        let plan = self.plan_rerun(order)?;
        self.close_the_books();
        self.emit(Event::Rerun {
            run: order.run.clone(),
            previous: self.state.run.clone(),
            by: order.by.clone(),
        });
        if let Some((workflow, tiers)) =
            order.edit.clone().filter(|(edit, _)| Some(*edit) != self.state.setup.workflow)
        {
            self.emit(Event::Reloaded { workflow, tiers });
        }
        self.lift_undone_doubts();
        let steps = self.state.steps.clone();
        // All is decided before anything changes, since reopening a step also opens those that hold it.
        let reopened: Vec<_> =
            steps.keys().filter_map(|path| Some((path, self.why_reopen(path, &plan)?))).collect();
        for (path, why) in reopened {
            self.reopen(path, why);
        }
        for (path, step) in steps.iter().filter(|(_, step)| step.doubts > 0) {
            self.ask_about_doubt(path, step);
        }
        self.state.undos.clone().keys().for_each(|undo| self.ask_about_undo(*undo));
        Ok(())
    }

    fn plan_rerun<'a>(&self, order: &'a RerunOrder) -> RuleResult<Plan<'a>> {
        match (&self.state.successor, &self.state.ending) {
            (Some(named), _) if *named != order.run => return Err(Refusal::HasSuccessor(named.clone())),
            (None, _) => return Err(Refusal::Superseded),
            (_, Some(Ending::Completed { .. })) if order.from.is_none() => return Err(Refusal::NothingLeft),
            _ => {}
        }
        let dependants = match (&order.from, &order.dependants) {
            (Some(from), _) if !self.is_in_the_run(from) => {
                return Err(Refusal::NoSuchStep(from.clone()));
            }
            (Some(from), None) => self.started_after(from),
            (_, named) => named.clone().unwrap_or_default(),
        };
        let was_rejected = self.state.rejected_by.is_some() || self.state.status() == Status::Rejected;
        Ok(Plan { from: order.from.as_ref(), dependants, was_rejected })
    }

    /// Whether a step is known, and is not left over from a plan or a generation that another has replaced.
    fn is_in_the_run(&self, path: &StepPath) -> bool {
        let has_no_place = |holder: StepPath| {
            let holder = self.step(&holder);
            let is_left_over =
                matches!(holder.phase, Phase::Done(..)) && self.step(path).phase == Phase::Idle;
            is_left_over || !holder.spec.kind.holds_steps()
        };
        self.state.steps.contains_key(path) && !path.ancestors().any(has_no_place)
    }

    /// The steps that started after this one, or one that holds it, had completed beside them.
    fn started_after(&self, from: &StepPath) -> Vec<StepPath> {
        let mut later = Vec::new();
        for path in std::iter::once(from.clone()).chain(from.ancestors()) {
            if let step @ StepState { phase: Phase::Done(..), .. } = self.step(&path) {
                let beside = self.state.inside(path.parent());
                later.extend(
                    beside
                        .filter(|(_, other)| other.began_at >= step.completed_at)
                        .map(|(path, _)| path.clone()),
                );
            }
        }
        later
    }

    /// Nothing more will be heard of the work that the ending stopped.
    fn close_the_books(&mut self) {
        for (path, step) in self.state.steps.clone().iter().filter(|(_, step)| step.iteration_cost.is_none())
        {
            let stopped =
                step.reservation.as_ref().filter(|reservation| reservation.upshot == Upshot::Stopped);
            if let Some(amount @ Cost(1..)) = stopped.map(|reservation| reservation.need.amount()) {
                self.emit(Event::Forfeited { step: path.clone(), amount });
            }
        }
        self.lose_running_undo();
    }

    /// Whatever such work may have done no longer stands, so nobody may confirm it.
    fn lift_undone_doubts(&mut self) {
        for (path, step) in self.state.steps.clone().iter() {
            if self.is_undone(step) == Some(true) {
                (0..step.doubts).for_each(|_| self.emit(Event::DoubtLifted { step: path.clone() }));
            }
        }
    }

    fn ask_about_doubt(&mut self, path: &StepPath, step: &StepState) {
        let cause = match step.phase {
            // The service may have undone it, and would then ignore its key. So it is asked about as finished work.
            _ if self.is_undone(step) == Some(false) => {
                let suspicion = Suspicion::Done(Reopening::HalfUndone);
                self.emit(Event::DoubtLifted { step: path.clone() });
                self.emit(Event::Suspected { step: path.clone(), suspicion: suspicion.clone() });
                Cause::Suspected(suspicion)
            }
            Phase::Gated(gate) | Phase::Paid(gate) => self.state.gates[&gate].cause.clone(),
            _ => Cause::Suspected(Suspicion::Stopped),
        };
        self.open_gate(path, Diagnosis::InDoubt, cause);
    }

    fn why_reopen(&self, path: &StepPath, plan: &Plan<'_>) -> Option<Reopening> {
        let step = self.step(path);
        let is_named = plan.from.is_some_and(|from| from.covers(path));
        let holders = || path.ancestors().map(|holder| self.step(&holder));
        let holds_named = plan.from.is_some_and(|from| path.holds(from));
        if is_named && step.doubts == 0 && !matches!(step.phase, Phase::Done(..)) {
            return Some(Reopening::Named);
        } else if !is_named && !holders().all(has_its_steps_in_force) {
            // A gate outlasts a generation, but the ending has closed this one, or stripped its response.
            let has_a_gate = matches!(step.phase, Phase::Gated(_) | Phase::Paid(_)) && step.doubts == 0;
            let is_needed = !holders().any(|holder| matches!(holder.phase, Phase::Done(..)));
            return (has_a_gate && is_needed).then_some(Reopening::Unfinished);
        } else if holds_named && !has_its_steps_in_force(step) {
            return Some(Reopening::Depends);
        }
        let Phase::Done(_, how) = step.phase else {
            let is_stuck = matches!(
                step.phase,
                Phase::Stopped | Phase::Gated(_) | Phase::Paid(_) | Phase::Exhausted | Phase::Listening(_)
            );
            let is_needed = holders().all(|holder| holder.phase == Phase::Open);
            let is_undone = self.is_undone(step) == Some(true);
            // An attempt that has paused would go on under its key.
            let is_paused = matches!(step.phase, Phase::Paused(_) | Phase::Outage(_) | Phase::Unfunded);
            let starts_anew = is_stuck || (is_paused && is_undone);
            let why = if is_undone { Reopening::Undone } else { Reopening::Unfinished };
            return (starts_anew && is_needed && step.doubts == 0).then_some(why);
        };
        let depends = plan.dependants.iter().any(|dependant| dependant.covers(path));
        let is_answer = matches!(how, Completion::Approved | Completion::Answered | Completion::Declined);
        // A decline stands, and so does the undoing of what it declined, unless its approval asks again.
        let asks_again = |gate: u32| plan.reaches(&self.state.gates[&gate].step);
        let stays_declined = !plan.reaches(path)
            && self.state.and_holders(path).any(|step| step.withdrawn.is_some_and(|gate| !asks_again(gate)));
        match self.compensation_of(path) {
            Some(why) => (!stays_declined).then_some(why),
            None if is_named => Some(Reopening::Named),
            None if plan.was_rejected && (is_answer || how == Completion::Withheld) => {
                Some(Reopening::Rejected)
            }
            None if depends && how == Completion::Declined => Some(Reopening::Depends),
            // Answers and landed work are compared with what they are given, once their turn comes.
            None => (depends && !step.committed && (!is_answer || step.spec.kind.holds_steps()))
                .then_some(Reopening::Depends),
        }
    }

    /// How far the latest work of a step, or of one that holds it, has been compensated.
    fn compensation_of(&self, path: &StepPath) -> Option<Reopening> {
        match self.is_undone(self.step(path)) {
            Some(false) => Some(Reopening::HalfUndone),
            _ => self
                .state
                .and_holders(path)
                .any(|step| self.is_undone(step) == Some(true))
                .then_some(Reopening::Undone),
        }
    }

    /// Whether the compensation of a step's own latest work has succeeded, if it has been tried.
    fn is_undone(&self, step: &StepState) -> Option<bool> {
        let undo = self.state.latest_undo(step)?;
        (undo.tries > 0).then_some(undo.progress == Undoing::Done)
    }

    /// A new generation would run every step inside again, so a holder starts one only if none of them may be spared.
    fn reopen(&mut self, path: &StepPath, why: Reopening) {
        let step = self.step(path);
        let has_landed = self.state.beneath(path).any(|(_, step)| step.has_committed());
        let keeps_steps = match (&step.spec.kind, why) {
            _ if !has_its_steps_in_force(step) => false,
            (_, Reopening::Undone | Reopening::HalfUndone) | (Kind::Generated, Reopening::Named) => false,
            (Kind::Generated, _) => has_landed,
            (kind, _) => kind.holds_steps(),
        };
        self.emit(Event::Reopened { step: path.clone(), why, keeps_steps });
    }

    /// Reopens a step whose response an ending discarded, if the rerun saw no need of that step. Says if it did.
    pub(super) fn check_discarded(&mut self, path: &StepPath, gate: u32) -> bool {
        let is_discarded = self.state.gates[&gate].fate == Fate::Stripped;
        if is_discarded {
            self.reopen(path, Reopening::Unfinished);
        }
        is_discarded
    }

    /// A sub-workflow does not start over while a person is asked whether one of its steps has landed.
    pub(super) fn check_doubts_within(&self, call: Call<'_>) -> RuleResult {
        if !call.spec.kind.regenerates() {
            return Ok(());
        }
        let mut gates = self.state.beneath(call.path).filter_map(|(_, step)| match step.phase {
            Phase::Gated(gate) => Some(gate),
            _ => None,
        });
        let gate = gates.find(|gate| self.state.gates[gate].fate == Fate::Open);
        gate.map_or(Ok(()), |gate| Err(Refusal::AtGate(self.state.gate_id(gate))))
    }

    /// Reopens a step that an earlier run completed, if it is now given other inputs. Says if it did.
    pub(super) fn check_inherited(&mut self, call: Call<'_>) -> bool {
        let step = self.step(call.path);
        let is_stale = step.completed_at <= self.state.inherited
            && step.withdrawn.is_none()
            && self.has_other_inputs(call);
        if is_stale {
            self.reopen(call.path, Reopening::OtherInputs);
            self.declare(call);
        }
        is_stale
    }
}

impl State {
    /// Whether the attempt that a rerun pays for would have the time limit at which the last one timed out.
    pub fn would_repeat_timeout(&self, path: &StepPath) -> bool {
        let step = &self.steps[path];
        let last = step
            .failures
            .last()
            .filter(|last| last.attempt == step.used && last.diagnosis == Diagnosis::Timeout);
        let is_longer = |had: Span| step.time_limit().is_none_or(|limit| limit > had);
        (step.phase, step.payer) == (Phase::Idle, Some(Payer::Rerun))
            && last.is_some_and(|last| {
                !matches!(last.failure.detail, Some(Detail::Interrupted(Interruption::Timeout(had))) if is_longer(had))
            })
    }
}
