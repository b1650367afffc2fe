//! The part of the fold that keeps gates, their notifications and their responses.

use super::{Fate, GateState, Notification, Phase, State};
use crate::{About, Cause, Rung, types::*};

impl State {
    /// Changes a gate, and keeps the sets that index gates in step with it.
    pub(super) fn edit_gate(&mut self, number: u32, change: impl FnOnce(&mut GateState)) {
        let Some(gate) = self.gates.get_mut(&number) else { return };
        let mut list = |gate: &GateState, listed| {
            if let Some(due) = gate.notification_due() {
                self.agenda.set(&(due, number, false), listed);
            }
            if let Some(due) = gate.climb_due() {
                self.agenda.set(&(due, number, true), listed);
            }
        };
        list(gate, false);
        change(gate);
        list(gate, true);
        let open = gate.fate == Fate::Open;
        let parked = gate.rung == Rung::Parked;
        self.pool_gates.set(&number, open && matches!(gate.cause, Cause::Pool { .. }));
        self.parked.set(&number, open && parked);
        self.escalated.set(&number, open && !parked);
    }

    pub(super) fn edit_notification(&mut self, about: About, change: impl FnOnce(&mut Notification)) {
        match about {
            About::Gate(gate) => self.edit_gate(gate, |gate| change(&mut gate.notification)),
            About::End => change(&mut self.end_notification),
        }
    }

    pub(super) fn open_gate(
        &mut self,
        number: u32,
        path: &StepPath,
        diagnosis: Diagnosis,
        cause: &Cause,
        offers: &[Offer],
    ) {
        let mut gate = GateState {
            step: path.clone(),
            diagnosis,
            cause: cause.clone(),
            offers: offers.to_vec(),
            opened: self.now,
            rung: Rung::Parked,
            since: self.now,
            waits_unnotified: false,
            notification: Notification::default(),
            answer: None,
            fate: Fate::Open,
            likeness: None,
        };
        gate.likeness = self.likeness(&gate);
        self.gates.insert_mut(number, gate);
        match (cause, diagnosis) {
            // The step stays as it is, and goes on whenever its pool lets it in.
            (Cause::Pool { .. }, _) => {}
            // The step has completed, and the gate only keeps the run from doing so.
            (Cause::NotUndone { .. }, _) => {}
            (_, Diagnosis::OverBudget) => self.budget_gate = Some(number),
            _ => self.edit(path, |s| s.phase = Phase::Gated(number)),
        }
    }

    /// Approvals, grants, diverged calls and work in doubt each need a look of their own.
    fn likeness(&self, gate: &GateState) -> Option<Digest> {
        let failure = &self.failure_at(gate).filter(|_| gate.diagnosis != Diagnosis::InDoubt)?.failure;
        let parts = [failure.signature.as_ref()?.0.clone(), gate.diagnosis.to_string()];
        let offers = gate.offers.iter().map(ToString::to_string);
        Some(Digest::of(parts.into_iter().chain(offers).chain(failure.missing.iter().cloned())))
    }

    /// What the gates that may share one notification have in common: how they failed, and whom it goes to.
    pub fn audience(&self, number: u32) -> Option<(Digest, usize)> {
        let gate = self.gates.get(&number)?;
        Some((gate.likeness?, self.tier_index(gate.rung)))
    }

    /// The other open gates that are owed a notification which they may share with this one.
    pub(crate) fn alike(&self, number: u32) -> Vec<u32> {
        let Some(audience) = self.audience(number) else { return Vec::new() };
        let owed = self.agenda.keys().filter(|(.., climbs)| !climbs).map(|(_, other, _)| *other);
        owed.filter(|other| *other != number && self.audience(*other) == Some(audience)).collect()
    }

    pub(super) fn place(&mut self, number: u32, rung: Rung) {
        let now = self.now;
        let is_told_elsewhere = |gate: &GateState| matches!(gate.cause, Cause::Pool { tell: false, .. });
        let has_a_notifier = self.tier_for(rung).notify || self.own_notifier(number).is_some();
        let notify = has_a_notifier && !self.gates.get(&number).is_some_and(is_told_elsewhere);
        let notification = Notification { due: notify.then_some(now), ..Notification::default() };
        self.edit_gate(number, |g| {
            g.rung = rung;
            g.since = now;
            g.waits_unnotified = false;
            g.notification = notification;
        });
        let Some(gate) = self.gates.get(&number) else { return };
        if !gate.cause.asks() {
            self.edit(&gate.step.clone(), |s| match rung {
                Rung::Tier { .. } => s.escalations += 1,
                Rung::Parked => s.has_parked = true,
            });
        }
    }

    pub(super) fn notification_sent(&mut self, about: About) {
        self.edit_notification(about, |s| {
            s.due = None;
            s.sender = None;
            s.error = None;
        });
        // The wait runs from when a person was told, so that a late notification costs them no time.
        if let About::Gate(gate) = about {
            let now = self.now;
            self.edit_gate(gate, |g| {
                if !g.waits_unnotified {
                    g.since = now;
                }
            });
        }
    }

    pub(super) fn start_wait(&mut self, number: u32) {
        let now = self.now;
        self.edit_gate(number, |g| {
            g.since = now;
            g.waits_unnotified = true;
        });
    }

    pub(super) fn respond(&mut self, number: u32, answer: &Answer) {
        self.answered = true;
        self.unblockings += 1;
        self.provided.set(&number, !answer.response.data().is_empty());
        self.edit_gate(number, |g| {
            g.answer = Some(answer.clone());
            g.fate = Fate::Pending;
        });
        let Some(GateState { step, diagnosis, .. }) = self.gates.get(&number).cloned() else { return };
        let restores = self.restores;
        self.edit(&step, |s| {
            if diagnosis == Diagnosis::InDoubt {
                s.restores = restores;
            }
            if s.phase == Phase::Gated(number) {
                s.phase = Phase::Paid(number);
            }
        });
    }

    pub(super) fn consume(&mut self, number: u32) {
        self.edit_gate(number, |g| g.fate = Fate::Consumed);
        if let Some(gate) = self.gates.get(&number).filter(|gate| gate.diagnosis != Diagnosis::OverBudget)
            && let Some(step) = self.steps.get_mut(&gate.step)
        {
            step.responses.push(number);
            if let Some(answer) = &gate.answer {
                step.given.add(number, &answer.response);
            }
        }
    }
}
