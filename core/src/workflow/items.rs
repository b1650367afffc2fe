//! The items of a `foreach`, and what each is known by.

use super::parse;
use crate::text::{self, canonical};
use crate::{Artifact, Checkpoint, Error};
use recoup_projector::{Event, StepPath, format::Head};
use serde_json::value::RawValue;
use std::collections::{BTreeMap, HashMap};
use std::sync::Arc;

pub struct Item {
    pub value: Arc<Artifact>,
    /// What tells it from the others: its value, or that of the field which `item_id` names.
    pub id: Vec<u8>,
}

/// The items in an artifact. The error goes on from "the artifact of …".
pub fn of(artifact: &Artifact, id_field: Option<&str>) -> Result<Vec<Item>, String> {
    let mut items = Vec::new();
    let mut places = HashMap::new();
    for (place, value) in (1..).zip(split(artifact)?) {
        let id = match id_field {
            None => spelling(&value),
            Some(name) => {
                let id = field(&value, name)
                    .ok_or_else(|| format!("has no `{name}` in item {place}, and `item_id` asks for one"))?;
                if let Some(first) = places.insert(id.clone(), place) {
                    let id = text::start(&String::from_utf8_lossy(&id), 60);
                    return Err(format!(
                        "has the same `{name}`, {id}, in items {first} and {place}; `item_id` must tell them apart"
                    ));
                }
                id
            }
        };
        items.push(Item { value: Arc::new(value), id });
    }
    Ok(items)
}

/// The same bytes for equal values, however their JSON is laid out. A string is its text, as a line is.
pub fn spelling(value: &Artifact) -> Vec<u8> {
    match value {
        Artifact::Text(line) => line.clone(),
        _ => value.parse().unwrap_or_else(|_| canonical(&String::from_utf8_lossy(value.bytes()))).into(),
    }
}

/// A field of an object, also of one that is a line of JSON Lines. Null and blank text identify nothing.
fn field(item: &Artifact, name: &str) -> Option<Vec<u8>> {
    let mut fields: BTreeMap<String, Box<RawValue>> = serde_json::from_slice(item.bytes()).ok()?;
    let value = Artifact::from(fields.remove(name)?);
    Some(spelling(&value)).filter(|id| value != Artifact::Null && !id.trim_ascii().is_empty())
}

/// The elements of a list, printed or not, or else the non-empty lines of a text.
fn split(artifact: &Artifact) -> Result<Vec<Artifact>, String> {
    let string = artifact.parse::<Option<String>>().map(Option::unwrap_or_default);
    let text = if let Artifact::Text(bytes) = artifact {
        Ok(&bytes[..])
    } else {
        string.as_ref().map(String::as_bytes)
    };
    let text = text.map(|text| text.strip_prefix("\u{feff}".as_bytes()).unwrap_or(text));
    let list = serde_json::from_slice::<Vec<&serde_json::value::RawValue>>(text.unwrap_or(artifact.bytes()));
    let items: Box<dyn Iterator<Item = Artifact>> = match (list, text) {
        (Ok(elements), _) => Box::new(elements.into_iter().map(|element| element.to_owned().into())),
        (_, Ok(text)) => Box::new(
            text.split(|byte| matches!(byte, b'\n' | b'\r'))
                .filter(|line| !String::from_utf8_lossy(line).trim().is_empty())
                .map(|line| Artifact::Text(line.into())),
        ),
        (Err(_), Err(_)) => return Err("is neither a list nor text".into()),
    };
    let items: Vec<_> = items.take(parse::MOST_STEPS + 1).collect();
    if items.len() > parse::MOST_STEPS {
        Err("has more than the limit of 10,000 items".into())
    } else {
        Ok(items)
    }
}

/// The list that a group last had under rules 1, which knew items by their places in it.
pub async fn list_by_place(
    checkpoint: &Checkpoint,
    group: &StepPath,
    source: &StepPath,
) -> Result<Artifact, Error> {
    let (_, commits) = checkpoint.journal.ledger.read(&checkpoint.state().run, Head::default()).await?;
    let mut latest = None;
    let mut listed = None;
    for event in commits.iter().filter(|commit| commit.rules == 1).flat_map(|commit| &commit.events) {
        match event {
            Event::Completed { step, artifact, .. } if step == source => latest = *artifact,
            Event::GroupOpened { step } if step == group => listed = latest,
            _ => {}
        }
    }
    checkpoint.artifact(listed).await
}
