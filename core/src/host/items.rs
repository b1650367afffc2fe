//! Telling the rules which items a group has.

use super::{Halt, Scope, scope::halt};
use crate::{Artifact, text};
use recoup_projector::{Command, Digest};

/// A label is for telling items apart at a glance. The step itself gets the whole item.
const LONGEST_LABEL: usize = 200;

impl Scope {
    /// A digest that only this run gives these bytes, so that an export does not give them away.
    pub fn digest(&self, bytes: &[u8]) -> Digest {
        self.session.journal().vault.digest(&[b"item ", bytes].concat())
    }

    /// Lists the items of the group that this is the inside of, each by the bytes that identify it. Gives
    /// their names, which they keep however a later list orders them.
    pub async fn list(&self, items: &[&[u8]]) -> Result<Vec<String>, Halt> {
        let journal = self.session.journal();
        let group = self.path().ok_or_else(|| crate::Error::Invalid("only a group has items".into()))?;
        let ids: Vec<_> = items.iter().map(|item| self.digest(item)).collect();
        let numbers = || journal.peek(|state| state.item_numbers(group, &ids));
        if numbers().is_none() {
            let secrets = journal.secrets().await?;
            let label =
                |item: &&[u8]| text::start(&secrets.show("", &String::from_utf8_lossy(item)), LONGEST_LABEL);
            let labels = journal.vault.seal(&Artifact::of(&items.iter().map(label).collect::<Vec<_>>())?);
            let list = Command::List {
                driver: self.session.number,
                step: group.clone(),
                items: ids.clone(),
                labels: labels.digest,
            };
            journal.submit_with(list, labels.blob.into_iter().collect()).await.map_err(halt)?;
        }
        Ok(numbers().expect("every item has been listed").iter().map(u32::to_string).collect())
    }
}
