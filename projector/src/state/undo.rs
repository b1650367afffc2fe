//! The part of the fold that keeps what a rejection must undo.

use super::{State, UndoState, Undoing};
use crate::types::*;

impl State {
    pub(super) fn edit_undo(&mut self, number: u32, change: impl FnOnce(&mut UndoState)) {
        let Some(undo) = self.undos.get_mut(&number) else { return };
        change(undo);
        self.unsettled.set(&number, matches!(undo.progress, Undoing::Due(_) | Undoing::Running));
        // Once its undoing has begun, a piece of work can no longer be merged away.
        self.repeated_undos.remove_mut(&number);
    }

    pub(super) fn note_undo(&mut self, path: &StepPath, artifact: Option<Digest>, in_doubt: bool) {
        let Some(step) = self.steps.get(path) else { return };
        let Some(compensator) = step.spec.compensator.clone() else { return };
        let number = self.undos.last().map_or(1, |(number, _)| number + 1);
        if let Some(first) = step.undos.iter().find(|earlier| self.undos[*earlier].key == step.key) {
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

    /// Forgets the work of a step's latest attempt, which was only in doubt.
    pub(super) fn drop_doubtful_undo(&mut self, path: &StepPath) {
        let Some(step) = self.steps.get(path) else { return };
        let latest = |number: &&u32| self.undos[*number].in_doubt && self.undos[*number].attempt == step.used;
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
            self.edit(&step, |step| step.keys.retire(key));
        }
    }

    fn remove_undo(&mut self, number: u32) -> Option<UndoState> {
        let undo = self.undos.get(&number)?.clone();
        self.undos.remove_mut(&number);
        self.unsettled.set(&number, false);
        self.repeated_undos.remove_mut(&number);
        self.edit(&undo.step, |step| step.undos.retain(|other| *other != number));
        Some(undo)
    }
}
