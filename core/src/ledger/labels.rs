//! What people call the items of a run. The history holds only digests, so the words are stored values.

use super::Checkpoint;
use crate::Error;
use recoup_projector::{Digest, StepPath};
use std::collections::{BTreeMap, HashMap, hash_map::Entry};

/// The stored lists that have been read. Every gate of a fan-out needs the same one.
pub(super) type Lists = HashMap<Option<Digest>, Vec<String>>;

impl Checkpoint {
    /// The item that a step is, or lies in. If items hold each other, the outermost comes first.
    pub async fn item(&self, step: &StepPath) -> Result<Option<String>, Error> {
        let mut labels = Vec::new();
        for path in std::iter::once(step.clone()).chain(step.ancestors()) {
            let Some(listed) = self.state().listed(&path) else { continue };
            let mut lists = self.journal.labels.lock().await;
            let list = match lists.entry(listed.labels) {
                Entry::Occupied(known) => known.into_mut(),
                Entry::Vacant(unknown) => {
                    let list = self.artifact(listed.labels).await?.parse();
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

    /// The [`item`](Self::item) of every step that has one.
    pub async fn items(&self) -> Result<BTreeMap<StepPath, String>, Error> {
        let mut items = BTreeMap::new();
        for path in self.state().steps.keys() {
            items.extend(self.item(path).await?.map(|item| (path.clone(), item)));
        }
        Ok(items)
    }
}
