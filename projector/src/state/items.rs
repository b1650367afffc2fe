//! The items that a group has met, each known by its value and not by its place.

use super::{State, Table};
use crate::{Item, derives::*, types::*};
use std::collections::BTreeMap;

#[derive(Debug, Clone, Default, PartialEq, Eq, Archive, Freeze, Thaw)]
pub struct Items {
    /// Each item's number, by its digest and occurrence.
    pub numbers: Table<(Digest, u32), u32>,
    /// Where each was first listed, by number.
    pub listed: Table<u32, Listed>,
}

/// Where an item was first listed.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Archive, Freeze, Thaw)]
pub struct Listed {
    /// The stored list of what people call the items.
    pub labels: Option<Digest>,
    /// Its place in that list, from 0.
    pub place: u32,
    /// Whether its group had an earlier list.
    pub added_later: bool,
}

/// Tells equal items apart, by how many of their kind come before them.
pub fn with_occurrences(ids: &[Digest]) -> impl Iterator<Item = (Digest, u32)> {
    let mut met = BTreeMap::new();
    ids.iter().map(move |id| (*id, *met.entry(*id).and_modify(|count| *count += 1).or_insert(0)))
}

impl State {
    /// The numbers of a group's items, in the order of `ids`. `None` if any has not been listed.
    pub fn item_numbers(&self, group: &StepPath, ids: &[Digest]) -> Option<Vec<u32>> {
        let items = self.steps.get(group)?.items.as_ref()?;
        with_occurrences(ids).map(|item| items.numbers.get(&item).copied()).collect()
    }

    /// Where a step was first listed, if it is an item.
    pub fn listed(&self, path: &StepPath) -> Option<Listed> {
        let items = self.steps.get(&path.parent()?)?.items.as_ref()?;
        items.listed.get(&path.item_number()?).copied()
    }

    /// Whether a group has items that were recorded by their place alone, as format 1 did.
    pub fn has_unlisted_items(&self, group: &StepPath) -> bool {
        // An earlier plan may have given its name to a sub-workflow, whose steps are no items.
        let has_items = || self.inside(Some(group.clone())).any(|(path, _)| path.item_number().is_some());
        self.steps.get(group).is_some_and(|step| step.items.is_none()) && has_items()
    }

    pub(super) fn list(&mut self, group: &StepPath, new: &[Item], labels: Option<Digest>) {
        // The inputs of items that were known by place covered the whole list, so nothing compares with them.
        if self.has_unlisted_items(group) {
            let beneath: Vec<_> = self.beneath(group).map(|(path, _)| path.clone()).collect();
            for path in &beneath {
                self.edit(path, |step| step.keys.forget_inputs());
            }
        }
        self.edit(group, |step| {
            let added_later = step.items.is_some();
            let items = step.items.get_or_insert_default();
            for item in new {
                items.numbers.insert_mut((item.id, item.occurrence), item.number);
                items.listed.insert_mut(item.number, Listed { labels, place: item.place, added_later });
            }
        });
    }
}
