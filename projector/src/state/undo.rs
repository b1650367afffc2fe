//! The part of the fold that keeps what a rejection must undo, and what a review has undone before that.

use super::{State, StepState, UndoState, Undoing};
use crate::{Suspicion, types::*};

impl State {
    /// The compensation that comes next: the latest work that is not yet settled. While the run goes on, only what a
    /// response has asked for is.
    pub fn next_undo(&self) -> Option<(u32, &UndoState)> {
        let latest = if self.is_active() {
            self.owed_undos.keys().next_back()
        } else {
            self.unsettled.keys().next_back()
        };
        self.undoing.as_ref().or(latest).and_then(|number| Some((*number, self.undos.get(number)?)))
    }

    /// The work that a rejection would undo, latest first.
    pub fn standing_work(&self) -> impl Iterator<Item = &UndoState> {
        self.unsettled.keys().rev().map(|number| &self.undos[number])
    }

    pub(super) fn owe_undo(&mut self, number: u32, gate: u32) {
        if self.undos.get(&number).is_some_and(|undo| matches!(undo.progress, Undoing::Failed(_))) {
            let now = self.now;
            self.edit_undo(number, |undo| undo.progress = Undoing::Due(now));
        }
        if self.unsettled.contains_key(&number) {
            self.owed_undos.insert_mut(number, gate);
            self.unblockings += 1;
        }
    }

    pub(super) fn start_undo(&mut self, number: u32, attempt: u32) {
        self.has_begun_undoing |= !self.is_active();
        self.edit_undo(number, |undo| {
            undo.tries = attempt;
            undo.progress = Undoing::Running;
        });
    }

    pub(super) fn fail_undo(&mut self, number: u32, error: &Reason, again: Option<Span>) {
        let progress =
            again.map_or_else(|| Undoing::Failed(error.clone()), |wait| Undoing::Due(self.now + wait));
        self.edit_undo(number, |undo| undo.progress = progress);
        if let Some(undo) = self.undos.get(&number).filter(|_| again.is_none()) {
            self.edit(&undo.step.clone(), |step| {
                step.suspicion = Some(Suspicion::Done(Reopening::HalfUndone))
            });
        }
    }

    fn edit_undo(&mut self, number: u32, change: impl FnOnce(&mut UndoState)) {
        let Some(undo) = self.undos.get_mut(&number) else { return };
        change(undo);
        let is_unsettled = matches!(undo.progress, Undoing::Due(_) | Undoing::Running);
        self.undoing = (undo.progress == Undoing::Running).then_some(number);
        self.unsettled.set(&number, is_unsettled);
        if !is_unsettled && self.owed_undos.remove_mut(&number) {
            self.unblockings += 1;
        }
        // Once its undoing has begun, a piece of work can no longer be merged away.
        self.repeated_undos.remove_mut(&number);
    }

    pub(super) fn note_undo(&mut self, path: &StepPath, artifact: Option<Digest>, in_doubt: bool) {
        let Some(step) = self.steps.get(path) else { return };
        let Some(compensator) = step.spec.compensator.clone() else { return };
        self.add_undo(path, compensator, artifact, in_doubt);
    }

    /// Work that stands after its compensation was given up can be undone later, by the compensator that it had then.
    pub(super) fn renew_undo(&mut self, path: &StepPath, artifact: Option<Digest>) {
        let latest = self.steps.get(path).and_then(|step| self.latest_undo(step));
        if let Some(undo) = latest.filter(|undo| matches!(undo.progress, Undoing::Failed(_))) {
            self.add_undo(path, undo.compensator.clone(), artifact, false);
        }
    }

    fn add_undo(&mut self, path: &StepPath, compensator: String, artifact: Option<Digest>, in_doubt: bool) {
        let step = &self.steps[path];
        let number = self.undos.last().map_or(1, |(number, _)| number + 1);
        let is_the_same =
            |earlier: &&u32| self.undos[*earlier].key == step.key && self.unsettled.contains_key(*earlier);
        if let Some(first) = step.undos.iter().find(is_the_same) {
            self.repeated_undos.insert_mut(number, *first);
        }
        let undo = UndoState {
            step: path.clone(),
            attempt: step.used,
            key: step.key,
            gates: self.gates.size() as u32,
            compensator,
            artifact,
            in_doubt,
            tries: 0,
            progress: Undoing::Due(self.now),
        };
        self.undos.insert_mut(number, undo);
        self.unsettled.set(&number, true);
        self.edit(path, |step| step.undos.push(number));
    }

    /// Work that follows an undoing has a new key, also if no attempt has begun it, as with a doubt. So has each
    /// step that holds it, or the new work would pass for undone.
    pub(super) fn leave_undone_keys(&mut self, path: &StepPath) {
        if self.undos.is_empty() {
            return;
        }
        for path in std::iter::once(path.clone()).chain(path.ancestors()) {
            let Some(step) = self.steps.get(&path) else { continue };
            let mut undos = step.undos.iter().map(|undo| &self.undos[undo]);
            if undos.any(|undo| undo.key == step.key && undo.progress == Undoing::Done) {
                self.edit(&path, |step| step.key = step.keys.next);
            }
        }
    }

    /// The latest compensation of the work that a step's present key stands for.
    pub(crate) fn latest_undo(&self, step: &StepState) -> Option<&UndoState> {
        step.undos.iter().map(|undo| &self.undos[undo]).rfind(|undo| undo.key == step.key)
    }

    /// Why the compensation of a step's latest work was given up, if it was.
    pub fn undo_error(&self, step: &StepState) -> Option<&Reason> {
        match &self.undos[step.undos.last()?].progress {
            Undoing::Failed(error) => Some(error),
            _ => None,
        }
    }

    /// Whether a compensation has failed for good. One of work that was then kept has given way to a later one.
    pub(crate) fn is_given_up(&self, number: u32) -> bool {
        let undo = &self.undos[&number];
        let own = &self.steps[&undo.step].undos;
        let latest = own.iter().rfind(|other| self.undos[*other].key == undo.key);
        matches!(undo.progress, Undoing::Failed(_)) && latest == Some(&number)
    }

    /// Forgets the work of a step's latest attempt, which was only in doubt. Tries at undoing it stay on record.
    pub(super) fn drop_doubtful_undo(&mut self, path: &StepPath) {
        let Some(step) = self.steps.get(path) else { return };
        let latest = |number: &&u32| {
            let undo = &self.undos[*number];
            undo.in_doubt && undo.attempt == step.used && undo.tries == 0
        };
        if let Some(number) = step.undos.iter().rfind(latest).copied() {
            self.remove_undo(number);
        }
    }

    /// The first completion under a key did the work, so its artifact is the one that is undone.
    pub(super) fn merge_undo(&mut self, number: u32, into: u32) {
        let Some(later) = self.remove_undo(number) else { return };
        if let Some(first) = self.undos.get_mut(&into).filter(|first| first.in_doubt && !later.in_doubt) {
            first.in_doubt = false;
            first.artifact = later.artifact;
        }
    }

    pub(super) fn undone(&mut self, number: u32) {
        self.edit_undo(number, |undo| undo.progress = Undoing::Done);
        if let Some(UndoState { step, key, .. }) = self.undos.get(&number).cloned() {
            let stands = |undo: &u32| self.is_given_up(*undo);
            let is_clear = !self.steps.get(&step).is_some_and(|step| step.undos.iter().any(stands));
            self.edit(&step, |step| {
                step.keys.retire(key);
                step.suspicion.take_if(|it| is_clear && *it == Suspicion::Done(Reopening::HalfUndone));
            });
        }
    }

    fn remove_undo(&mut self, number: u32) -> Option<UndoState> {
        let undo = self.undos.get(&number)?.clone();
        self.undos.remove_mut(&number);
        self.unsettled.set(&number, false);
        self.repeated_undos.remove_mut(&number);
        self.owed_undos.remove_mut(&number);
        self.edit(&undo.step, |step| step.undos.retain(|other| *other != number));
        Some(undo)
    }
}
