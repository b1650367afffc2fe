//! Items: each keeps its number, and so its key, budgets and gates, however the list is ordered.

use super::{Decision, Verdict};
use crate::state::items::with_occurrences;
use crate::{Event, Item, Phase, Refusal, words::*};

impl Decision<'_> {
    pub(super) fn list(
        &mut self,
        driver: u32,
        path: &StepPath,
        ids: &[Digest],
        labels: Option<Digest>,
    ) -> Verdict {
        self.check_driver(driver)?;
        self.check_active()?;
        let group = self
            .state
            .steps
            .get(path)
            .filter(|step| step.phase == Phase::Open && step.spec.kind == Kind::Group);
        let known = group.ok_or_else(|| Refusal::GenerationOver(path.clone()))?.items.as_ref();
        let mut number = known.and_then(|known| known.listed.last()).map_or(0, |(number, _)| *number);
        let mut new = Vec::new();
        for (place, (id, occurrence)) in (0..).zip(with_occurrences(ids)) {
            if known.is_some_and(|known| known.numbers.contains_key(&(id, occurrence))) {
                continue;
            }
            // Items that were recorded by place alone may hold numbers past the end of the first list.
            let is_free =
                |number: &u32| known.is_none() || !self.state.steps.contains_key(&path.item(*number));
            number = (number + 1..).find(is_free).expect("a group has fewer steps than there are numbers");
            new.push(Item { id, occurrence, number, place });
        }
        if known.is_none() || !new.is_empty() {
            self.emit(Event::Listed { step: path.clone(), new, labels });
        }
        Ok(())
    }
}
