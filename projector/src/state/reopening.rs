//! The part of the fold that opens completed steps again: for a round of review, and in a successor.

use super::{Notification, Passes, Payer, Phase, State, StepState, Table};
use crate::{Completion, Suspicion, types::*};

impl StepState {
    /// Makes it a step that has yet to start. Nothing that it has spent is given back.
    fn restart(&mut self, payer: Option<Payer>) {
        self.phase = Phase::Idle;
        self.ran = false;
        self.failing = None;
        self.fingerprint = None;
        self.divergence = None;
        self.keeps_value = false;
        self.withdrawn = None;
        self.payer = payer;
    }

    /// Whether a person has said no to it, or to its work.
    pub(super) fn is_declined(&self) -> bool {
        matches!(self.phase, Phase::Done(_, how) if how == Completion::Declined || self.withdrawn.is_some())
    }
}

impl State {
    /// The run whose history this one's begins with. Keys and digests are that run's.
    pub fn origin(&self) -> &RunId {
        self.line.first().unwrap_or(&self.run)
    }

    /// A step and every step beneath it.
    pub fn and_beneath<'a>(
        &'a self,
        path: &'a StepPath,
    ) -> impl Iterator<Item = (&'a StepPath, &'a StepState)> {
        self.steps.get(path).map(|step| (path, step)).into_iter().chain(self.beneath(path))
    }

    /// Whether anything in the run is declined.
    pub fn has_declines(&self) -> bool {
        !self.declined.is_empty()
    }

    /// Whether a step has no result that a later step may use: it was withheld, or it is or holds something declined.
    pub fn holds_a_decline(&self, path: &StepPath) -> bool {
        self.is_withheld(path) || self.declined_in(path).next().is_some()
    }

    /// Whether an item is left out of its group's artifact. Work that was declined only later has been in it.
    pub fn is_left_out(&self, item: &StepPath) -> bool {
        self.is_withheld(item) || self.declined_approval(item).is_some()
    }

    /// The first approval that is declined, of a step and those beneath it.
    pub fn declined_approval<'a>(&'a self, path: &'a StepPath) -> Option<&'a StepPath> {
        self.declined_in(path).find(|path| {
            let step = &self.steps[*path];
            matches!(
                (&step.spec.kind, step.phase),
                (Kind::Approval { .. }, Phase::Done(_, Completion::Declined))
            )
        })
    }

    /// The latest response that a step has consumed.
    pub fn last_answer(&self, path: &StepPath) -> Option<&Answer> {
        self.gates.get(self.steps.get(path)?.responses.last()?)?.answer.as_ref()
    }

    fn declined_in<'a>(&'a self, path: &'a StepPath) -> impl Iterator<Item = &'a StepPath> {
        let own = self.declined.contains_key(path).then_some(path);
        own.into_iter().chain(self.declined.range(path.subtree()).map(|(path, ())| path))
    }

    /// Whether a step did not run, since something that it needs was declined.
    pub fn is_withheld(&self, path: &StepPath) -> bool {
        self.steps.get(path).is_some_and(|step| matches!(step.phase, Phase::Done(_, Completion::Withheld)))
    }

    pub(super) fn send_back(&mut self, path: &StepPath, number: u32) {
        let Some(gate) = self.gates.get(&number).cloned() else { return };
        // A step that only follows is sent back by its own host's call, which thus knows of it.
        let is_answering = self.steps.get(&gate.step).is_some_and(|step| step.phase == Phase::Paid(number));
        self.recalls += u32::from(is_answering);
        for inner in self.and_beneath(path).map(|(path, _)| path.clone()).collect::<Vec<_>>() {
            self.edit(&inner, |step| {
                step.restart(Some(Payer::Round(number)));
                step.is_sent_back = true;
                step.keys.standing.clear();
            });
        }
        self.edit(path, |step| {
            step.gap = None;
            step.follows = None;
            step.responses.push(number);
            if let Some(answer) = &gate.answer {
                step.given.add(number, &answer.response);
            }
        });
        self.open_holders(path);
    }

    pub(super) fn withdraw(&mut self, path: &StepPath, gate: u32) {
        self.recalls += 1;
        self.edit(path, |step| step.withdrawn = Some(gate));
    }

    pub(super) fn reopen(&mut self, path: &StepPath, why: Reopening, keeps_steps: bool) {
        let holds_landed_work = self.beneath(path).any(|(_, step)| step.has_committed());
        self.edit(path, |step| {
            step.restart((why != Reopening::Round).then_some(Payer::Rerun));
            if keeps_steps {
                step.phase = Phase::Open;
                step.ran = true;
                step.payer = None;
            }
            if step.kept.is_none() && step.spec.kind.topic().is_some() {
                step.due = None;
            }
            match why {
                Reopening::Undone => {
                    step.keys.standing.clear();
                    step.committed = false;
                }
                Reopening::Named => {
                    step.keys.standing.clear();
                    step.has_displaced |= holds_landed_work && step.spec.kind == Kind::Generated;
                    step.gap = None;
                    step.kept = None;
                    step.due = None;
                }
                _ => {}
            }
            let is_redone = matches!(why, Reopening::Named | Reopening::OtherInputs | Reopening::Depends);
            let repeats = step.committed && is_redone;
            if repeats || why == Reopening::HalfUndone {
                step.suspicion = Some(Suspicion::Done(why));
            }
        });
        // Or a gap that was accepted around it would stand again, and it would never run.
        for holder in path.ancestors().filter(|_| why == Reopening::Named) {
            self.edit(&holder, |step| step.gap = None);
        }
        self.open_holders(path);
    }

    /// What holds a step that has yet to complete has not completed either.
    fn open_holders(&mut self, path: &StepPath) {
        for holder in path.ancestors() {
            self.edit(&holder, |step| {
                if matches!(step.phase, Phase::Done(..)) {
                    step.phase = Phase::Open;
                }
            });
        }
    }

    /// Becomes a successor. All that was spent, done and answered stays.
    pub(super) fn rerun(&mut self, run: &RunId) {
        self.line.push(std::mem::replace(&mut self.run, run.clone()));
        self.inherited = self.completions;
        self.started = Some(self.now);
        self.successor = None;
        self.ending = None;
        self.end_notification = Notification::default();
        self.rejected_by = None;
        self.has_begun_undoing = false;
        self.driver = None;
        self.departure = None;
        self.passes = Passes::default();
        self.budget_gate = None;
        self.pool_waits = Table::default();
        for path in self.steps.clone().keys() {
            self.edit(path, |step| {
                step.failing = None;
                // One whose new arguments are on record has gone on since it diverged.
                let before =
                    step.divergence.take().filter(|it| step.arguments.as_deref() != Some(&it.arguments));
                step.phase = before.map_or(step.phase, |before| before.phase);
            });
        }
    }
}
