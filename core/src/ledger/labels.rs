//! What people call the items of a run. The history holds only digests, so the words are stored values.

use super::{Checkpoint, vault::Vault};
use crate::Error;
use recoup_projector::{Digest, State, StepPath};
use std::collections::{BTreeMap, HashMap, hash_map::Entry};

/// The stored lists that have been read. Every gate of a fan-out needs the same one.
pub(crate) type Lists = HashMap<Option<Digest>, Vec<String>>;

async fn item(
    vault: &Vault,
    lists: &mut Lists,
    state: &State,
    step: &StepPath,
) -> Result<Option<String>, Error> {
    let mut labels = Vec::new();
    for path in std::iter::once(step.clone()).chain(step.ancestors()) {
        let Some(listed) = state.listed(&path) else { continue };
        let list = match lists.entry(listed.labels) {
            Entry::Occupied(known) => known.into_mut(),
            Entry::Vacant(unknown) => {
                let list = vault.load(listed.labels).await?.parse();
                unknown.insert(
                    list.map_err(|error| Error::damaged(format!("the items around {path}: {error}")))?,
                )
            }
        };
        labels.extend(list.get(listed.place as usize).cloned());
    }
    labels.reverse();
    Ok((!labels.is_empty()).then(|| labels.join(" / ")))
}

#[cfg(feature = "cli")]
impl super::AsyncLedger {
    /// As [`Checkpoint::item`], for an observer. It takes none of the run's locks, one of which is held
    /// while observers are told.
    pub(crate) async fn item(
        &self,
        lists: &mut Lists,
        state: &State,
        step: &StepPath,
    ) -> Result<Option<String>, Error> {
        item(&self.vault(&state.run).await?, lists, state, step).await
    }
}

impl Checkpoint {
    /// The item that a step is, or lies in. If items hold each other, the outermost comes first.
    pub async fn item(&self, step: &StepPath) -> Result<Option<String>, Error> {
        let mut lists = self.journal.labels.lock().await;
        item(&self.journal.vault, &mut lists, self.state(), step).await
    }

    /// The [`item`](Self::item) of every step that has one.
    pub async fn items(&self) -> Result<BTreeMap<StepPath, String>, Error> {
        let mut items = BTreeMap::new();
        for path in self.state().steps.keys() {
            items.extend(self.item(path).await?.map(|item| (path.clone(), item)));
        }
        Ok(items)
    }
}
