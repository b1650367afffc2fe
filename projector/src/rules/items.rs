//! Items: each keeps its number, and so its key, budgets and gates, however the list is ordered.
//!
//! This decides what "The same work" in `docs/rules.md` says of how an item is known.

use super::{Decision, RuleResult};
use crate::state::items::with_occurrences;
use crate::{Event, Item, Phase, Refusal, types::*};
use std::collections::BTreeSet;

impl Decision<'_> {
    pub(super) fn list(
        &mut self,
        driver: u32,
        path: &StepPath,
        ids: &[Digest],
        labels: Option<Digest>,
    ) -> RuleResult {
        self.check_driver(driver)?;
        self.check_active()?;
        let group = self
            .state
            .steps
            .get(path)
            .filter(|step| step.phase == Phase::Open && step.spec.kind == Kind::Group);
        let known = group.ok_or_else(|| Refusal::GenerationOver(path.clone()))?.items.as_ref();
        // Items that were recorded by place alone may hold numbers past the end of the first list.
        let inside = self.state.beneath(path).filter(|(step, _)| step.parent().as_ref() == Some(path));
        let started = inside.filter_map(|(step, _)| step.name().parse::<u32>().ok());
        let highest = known.and_then(|known| known.listed.keys().copied().chain(started).max());
        let mut number = highest.unwrap_or(0);
        let mut new = Vec::new();
        for (place, (id, occurrence)) in (0..).zip(with_occurrences(ids)) {
            if known.is_some_and(|known| known.numbers.contains_key(&(id, occurrence))) {
                continue;
            }
            number = number.saturating_add(1);
            new.push(Item { id, occurrence, number, place });
        }
        let listed: BTreeSet<_> = with_occurrences(ids).collect();
        let mut dropped =
            known.iter().flat_map(|known| known.numbers.iter()).filter(|(id, _)| !listed.contains(id));
        let has_landed =
            |number: u32| self.state.and_beneath(&path.item(number)).any(|(_, step)| step.has_committed());
        let displaces =
            !new.is_empty() && !self.state.line.is_empty() && dropped.any(|(_, number)| has_landed(*number));
        if known.is_none() || !new.is_empty() {
            self.emit(Event::Listed { step: path.clone(), new, labels });
        }
        if displaces {
            self.emit(Event::Displaced { step: path.clone() });
        }
        Ok(())
    }
}
