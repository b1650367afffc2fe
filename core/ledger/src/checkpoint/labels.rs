//! What people call the items of a run. The history holds only digests, so the words are stored values.

use super::Checkpoint;
use crate::{Error, LedgerHandle, Values};
use recoup_projector::{Digest, RunId, State, StepPath};
use std::collections::BTreeMap;

/// Finds the items of one run for an observer, who is told of commits while the run's journal is locked.
pub struct ItemLabels(Values);

impl ItemLabels {
    /// Those of this run.
    pub async fn of(ledger: &LedgerHandle, run: &RunId) -> Result<Self, Error> {
        Ok(Self(ledger.values(run).await?))
    }

    /// As [`Checkpoint::item`].
    pub async fn item(&self, state: &State, step: &StepPath) -> Result<Option<String>, Error> {
        item(&self.0, state, step).await
    }
}

async fn item(values: &Values, state: &State, step: &StepPath) -> Result<Option<String>, Error> {
    values.follow(state);
    let mut labels = Vec::new();
    for path in std::iter::once(step.clone()).chain(step.ancestors()) {
        if let Some(listed) = state.listed(&path)
            && let Some(label) = values.labels(listed.labels).await?.get(listed.place as usize)
        {
            labels.push(label.clone());
        }
    }
    labels.reverse();
    Ok((!labels.is_empty()).then(|| labels.join(" / ")))
}

impl Checkpoint {
    /// What the rules know an item by, given the bytes that identify it.
    pub fn item_id(&self, bytes: &[u8]) -> Digest {
        self.journal.values.item_id(bytes)
    }

    /// The item that a step is, or lies in. If items hold each other, the outermost comes first.
    pub async fn item(&self, step: &StepPath) -> Result<Option<String>, Error> {
        item(&self.journal.values, self.state(), step).await
    }

    /// The [`item`](Self::item) of every step that has one.
    pub async fn items(&self) -> Result<BTreeMap<StepPath, String>, Error> {
        let mut items = BTreeMap::new();
        for path in self.state().steps.keys() {
            if let Some(item) = self.item(path).await? {
                items.insert(path.clone(), item);
            }
        }
        Ok(items)
    }
}
