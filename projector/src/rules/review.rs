//! Answers at an approval: sending work back for another round, and declining it.
//!
//! This decides "Reviews" in `docs/rules.md`. What a round does to a step is in `state/reopening.rs`.

use super::{Call, Decision, RuleResult};
use crate::state::Payer;
use crate::{Cause, Completion, Event, GateState, Phase, Refusal, State, StepState, Undoing, types::*};
use std::collections::BTreeSet;

impl StepState {
    fn has_run(&self) -> bool {
        self.has_started()
            && !matches!(self.phase, Phase::Done(_, Completion::Skipped | Completion::Withheld))
    }

    /// An engine's edits are a draft that it can go on from.
    fn has_landed_for_good(&self) -> bool {
        let is_a_draft = self
            .chain
            .links
            .last()
            .and_then(|link| link.dispatch.as_ref())
            .is_some_and(|last| last.committed != Some(true) && !self.spec.irreversible);
        self.has_committed() && !is_a_draft
    }
}

impl State {
    /// What may be answered at a gate now. Steps that have started since it opened may have taken `instruct` away.
    pub fn offers_at(&self, gate: &GateState) -> Vec<Offer> {
        let mut offers = gate.on_offer().to_vec();
        if gate.diagnosis == Diagnosis::Approval && self.obstacle(&gate.step).is_some() {
            offers.retain(|offer| *offer != Offer::Instruct);
        }
        offers
    }

    /// Why an approval cannot send its work back, if it cannot.
    pub fn obstacle(&self, approval: &StepPath) -> Option<Obstacle> {
        let work = self.work_of(approval);
        let can_work = |step: &StepState| step.has_run() && step.spec.kind.has_work();
        if !work.iter().flat_map(|work| self.and_beneath(&work.step)).any(|(_, step)| can_work(step)) {
            return Some(Obstacle::NoWork);
        }
        work.iter().find_map(|Reviewed { step, users }| {
            let is_outside = |user: &&StepPath| work.iter().all(|work| work.step != **user);
            let is_fixed = |follower: &&StepPath| {
                !matches!(self.steps[*follower].phase, Phase::Done(..))
                    || self.lasting_work(follower).is_some()
            };
            let mut started = users.iter().filter(is_outside).filter(|user| self.has_run(user));
            let user = started.next().or_else(|| self.followers(approval, step).find(is_fixed));
            let used = user.map(|by| Obstacle::Used { step: step.clone(), by: by.clone() });
            self.lasting_work(step).cloned().map(Obstacle::Committed).or(used)
        })
    }

    /// The steps whose work a `decline` at this approval would withdraw: those that nothing which stays has used.
    pub fn declinable(&self, approval: &StepPath) -> Vec<&StepPath> {
        let mut work = self.work_of(approval);
        work.sort_by_key(|work| std::cmp::Reverse(self.steps[&work.step].completed_at));
        let mut gone = BTreeSet::new();
        for Reviewed { step, users } in work {
            let leaves_a_mark = |follower: &StepPath| {
                self.and_beneath(follower).any(|(_, step)| {
                    step.has_committed()
                        || step.spec.compensator.is_some()
                        || !matches!(step.phase, Phase::Done(..))
                })
            };
            let stays = |user: &StepPath| self.has_run(user) && !gone.contains(user);
            let is_used = users.iter().any(stays) || self.followers(approval, step).any(leaves_a_mark);
            if !is_used && self.lasting_work(step).is_none() {
                gone.insert(step);
            }
        }
        gone.into_iter().collect()
    }

    /// The steps with a compensation that a `decline` at this approval would leave as they are.
    pub fn left_by_a_decline(&self, approval: &StepPath) -> Vec<&StepPath> {
        let withdrawn = self.declinable(approval);
        let steps = self.work_of(approval).into_iter().map(|work| &work.step);
        steps.filter(|step| !withdrawn.contains(step) && !self.undos_in(step).is_empty()).collect()
    }

    /// Whether a decline at this approval has taken work away. No later answer could be about that work.
    pub(super) fn has_withdrawn_work(&self, approval: &StepState) -> bool {
        let mut work = approval.spec.review.iter().flat_map(|review| &review.work);
        work.any(|work| {
            self.steps
                .get(&work.step)
                .and_then(|step| step.withdrawn)
                .is_some_and(|gate| approval.responses.contains(&gate))
        })
    }

    /// The compensations that have yet to be done for a step and those beneath it.
    pub fn undos_in(&self, path: &StepPath) -> Vec<u32> {
        let undos = self.and_beneath(path).flat_map(|(_, step)| &step.undos).copied();
        undos.filter(|undo| matches!(self.undos[undo].progress, Undoing::Due(_))).collect()
    }

    /// Those of a step's own that a round does first. Work on a branch stays, since the next goes on top of it.
    fn undos_for_a_round<'a>(&'a self, step: &'a StepState) -> impl Iterator<Item = u32> {
        let is_due = |undo: &u32| matches!(self.undos[undo].progress, Undoing::Due(_));
        step.undos.iter().copied().filter(is_due).filter(|_| !step.spec.is_on_a_branch)
    }

    fn has_run(&self, path: &StepPath) -> bool {
        self.steps.get(path).is_some_and(StepState::has_run)
    }

    /// The completed steps that an approval is about.
    fn work_of(&self, approval: &StepPath) -> Vec<&Reviewed> {
        let review = self.steps.get(approval).and_then(|step| step.spec.review.as_ref());
        let is_done = |work: &&Reviewed| {
            let step = self.steps.get(&work.step);
            step.is_some_and(|step| matches!(step.phase, Phase::Done(..)) && step.withdrawn.is_none())
        };
        review.iter().flat_map(|review| &review.work).filter(is_done).collect()
    }

    /// In a host, the other steps beside an approval that started after one of its steps had completed.
    fn followers<'a>(&'a self, approval: &'a StepPath, of: &StepPath) -> impl Iterator<Item = &'a StepPath> {
        let review = self.steps[approval].spec.review.as_ref().filter(|review| review.is_by_order);
        let since = self.steps[of].completed_at;
        review.into_iter().flat_map(move |review| {
            self.inside(approval.parent()).filter_map(move |(path, step)| {
                let is_named = review.work.iter().any(|work| work.step == *path);
                let has_work = step.spec.kind.has_work() || step.spec.kind.holds_steps();
                (has_work && step.ran && step.began_at >= since && !is_named).then_some(path)
            })
        })
    }

    /// The first step, of one and those beneath it, whose work has landed and would not be undone.
    fn lasting_work<'a>(&'a self, top: &'a StepPath) -> Option<&'a StepPath> {
        let is_undone = |path: &StepPath| {
            let holders = std::iter::once(path.clone()).chain(path.ancestors());
            holders
                .filter(|holder| top.covers(holder))
                .any(|holder| self.undos_for_a_round(&self.steps[&holder]).next().is_some())
        };
        let mut steps = self.and_beneath(top);
        steps.find(|(path, step)| step.has_landed_for_good() && !is_undone(path)).map(|(path, _)| path)
    }
}

impl Decision<'_> {
    pub(super) fn offers_at_approval(&self, path: &StepPath) -> Vec<Offer> {
        let spec = &self.step(path).spec;
        let approves = (spec.form().is_none() || spec.result().is_some()).then_some(Offer::Approve);
        let provides = spec.form().map(|_| Offer::Provide);
        let sends_back = self.state.obstacle(path).is_none().then_some(Offer::Instruct);
        let declines = (!self.under_rules_1).then_some(Offer::Decline);
        [approves, provides, sends_back, declines, Some(Offer::Reject)].into_iter().flatten().collect()
    }

    /// No step starts on artifacts that a response has taken away since its host read them.
    pub(super) fn check_fresh(&self, path: &StepPath, recalls: u32) -> RuleResult {
        let has_started = self.state.steps.get(path).is_some_and(StepState::has_started);
        if has_started || recalls == self.state.recalls { Ok(()) } else { Err(Refusal::Stale) }
    }

    /// Work is undone before it is redone, and so is all the other work of its round.
    pub(super) fn check_undone(&self, path: &StepPath) -> RuleResult {
        let payer = self.state.steps.get(path).and_then(|step| step.payer);
        let holds_it_up = |(undo, gate): (&u32, &u32)| {
            payer == Some(Payer::Round(*gate)) || path.covers(&self.state.undos[undo].step)
        };
        if self.state.owed_undos.iter().any(holds_it_up) { Err(Refusal::AwaitsUndo) } else { Ok(()) }
    }

    pub(super) fn begin_round(&mut self, gate: u32, approval: &StepPath) {
        let work: Vec<_> = self.state.work_of(approval).iter().map(|work| work.step.clone()).collect();
        let followers = work.iter().flat_map(|step| self.state.followers(approval, step));
        for step in followers.cloned().collect::<BTreeSet<_>>() {
            self.emit(Event::Follows { step, gate });
        }
        for step in &work {
            self.send_back(step, gate);
        }
        self.emit(Event::Reopened { step: approval.clone(), why: Reopening::Round, keeps_steps: false });
    }

    fn send_back(&mut self, path: &StepPath, gate: u32) {
        self.emit(Event::SentBack { step: path.clone(), gate });
        let undos =
            self.state.and_beneath(path).flat_map(|(_, step)| self.state.undos_for_a_round(step)).collect();
        self.owe(undos, gate);
    }

    /// Sends back a completed step that is called with other inputs during the round that it follows. Says if it did.
    pub(super) fn follow_round(&mut self, call: Call<'_>) -> bool {
        let is_under_way = |gate: &u32| {
            let approval = self.step(&self.state.gates[gate].step);
            approval.phase == Phase::Idle && approval.responses.last() == Some(gate)
        };
        let gate = self.step(call.path).follows.filter(is_under_way);
        let Some(gate) = gate.filter(|_| self.has_other_inputs(call)) else { return false };
        self.send_back(call.path, gate);
        true
    }

    pub(super) fn decline(&mut self, gate: u32, approval: &StepPath) {
        for step in self.state.declinable(approval).into_iter().cloned().collect::<Vec<_>>() {
            let undos = self.state.undos_in(&step);
            // Work that leaves nothing to undo is still good for other steps.
            if !undos.is_empty() {
                self.emit(Event::Withdrawn { step, gate });
                self.owe(undos, gate);
            }
        }
        self.settle_as(approval, None, Completion::Declined);
    }

    /// No step will ask about declined work again, so a failure to undo it has a gate of its own.
    pub(super) fn ask_about_undo(&mut self, undo: u32) {
        let step = self.state.undos[&undo].step.clone();
        let is_declined = self.state.and_holders(&step).any(|step| step.withdrawn.is_some());
        let asks_itself = self.step(&step).doubts > 0;
        if is_declined && !asks_itself && self.state.is_given_up(undo) && self.state.is_active() {
            self.emit(Event::GateOpened {
                gate: self.next_gate(),
                rung: self.next_rung(&step),
                step,
                diagnosis: Diagnosis::Transient,
                cause: Cause::NotUndone { undo },
                offers: vec![Offer::Retry, Offer::Confirm, Offer::Reject],
            });
        }
    }

    /// A step that is to run again asks about that work itself, and two gates could be told two things.
    pub(super) fn close_gates_about_undo(&mut self, path: &StepPath) {
        for gate in self.state.open_gates() {
            let GateState { step, cause, .. } = &self.state.gates[&gate];
            if step == path && matches!(cause, Cause::NotUndone { .. }) {
                self.emit(Event::GateClosed { gate });
            }
        }
    }

    /// `retry` pays for one more try, and `confirm` says that a person has undone the work.
    pub(super) fn answer_about_undo(&mut self, gate: u32, undo: u32, answer: &Answer) {
        self.emit(Event::Consumed { gate });
        match answer.response {
            Response::Retry => self.owe(vec![undo], gate),
            Response::Confirm(_) => {
                self.emit(Event::Undone { undo, step: self.state.undos[&undo].step.clone() })
            }
            _ => self.reject(&answer.by),
        }
    }

    fn owe(&mut self, undos: Vec<u32>, gate: u32) {
        for undo in undos {
            self.emit(Event::UndoOwed { undo, step: self.state.undos[&undo].step.clone(), gate });
        }
    }

    /// A decline that the host's own code does not catch rejects the run, in the name of whoever declined.
    pub(super) fn reject_for(&mut self, driver: u32, origin: &StepPath) -> RuleResult {
        self.check_driver(driver)?;
        self.check_active()?;
        let answer =
            self.state.declined_approval(origin).and_then(|approval| self.state.last_answer(approval));
        let by = answer.ok_or_else(|| Refusal::Unfinished(origin.clone()))?.by.clone();
        self.reject(&by);
        Ok(())
    }
}
