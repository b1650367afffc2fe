//! Idempotency keys: the same work has the same key.
//!
//! This decides the table in "The same work" in `docs/rules.md`. `state/keys.rs` remembers the keys used.

use super::Decision;
use crate::state::keys::Work;
use crate::{Event, StepState, types::*};

impl Decision<'_> {
    /// The number of the key for a step's next attempt.
    pub(super) fn key(&self, path: &StepPath) -> u32 {
        let step = self.step(path);
        if step.doubts > 0 {
            return step.key;
        }
        let given = self.state.given_count(path);
        // Data or an instruction changes what is asked, so unfinished work from before it no longer counts
        // as the same work.
        let stands = |work: &&Work| work.completed || work.given == given;
        let standing = &step.keys.standing;
        let same = standing.iter().filter(stands).rfind(|work| self.is_same_work(step, work));
        // Unfinished work may have landed, so other inputs take its key unless a person has seen them.
        let unfinished =
            standing.last().filter(stands).filter(|work| !work.completed && step.divergence.is_none());
        same.or(unfinished).map_or(step.keys.next, |work| work.key)
    }

    fn is_same_work(&self, step: &StepState, work: &Work) -> bool {
        if let (Some(was), Some(is)) = (&work.arguments, &step.arguments) {
            if was.differences(is).next().is_some() {
                return false;
            }
            if !was.partial && !is.partial {
                return true;
            }
        }
        // A host's inputs are the steps that happened to complete first, which varies among steps that run
        // at once. So they count as other inputs only if some artifact or plan has really changed.
        work.inputs.is_none_or(|inputs| inputs == step.inputs) || work.revisions == self.state.revisions
    }

    /// Work is compensated once for each key.
    pub(super) fn merge_undos(&mut self) {
        while let Some((&undo, &into)) = self.state.repeated_undos.first() {
            self.emit(Event::UndoMerged { undo, into });
        }
    }
}
