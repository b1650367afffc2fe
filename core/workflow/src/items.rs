//! The items of a `foreach`, and what each is known by.

use super::record::parse;
use recoup_common::Artifact;
use recoup_common::json;
use recoup_common::text::canonical;
use recoup_ledger::{Checkpoint, Error};
use recoup_projector::format::Head;
use recoup_projector::{Event, StepPath};
use serde_json::value::RawValue;
use std::collections::HashMap;
use std::sync::Arc;

pub struct Item {
    pub value: Arc<Artifact>,
    /// What tells it from the others: its value, or that of the field which `item_id` names.
    pub id: Vec<u8>,
}

impl Item {
    /// Whether another artifact mentions it, as a list does that its own list was made from.
    pub fn is_in(&self, other: &Artifact) -> bool {
        let holds = |bytes: &[u8]| memchr::memmem::find(bytes, &self.id).is_some();
        holds(other.bytes())
            || split(other).is_ok_and(|items| items.iter().any(|item| holds(&spelling(item))))
    }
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
                    // Whole, since part of a secret could not be masked.
                    let id = String::from_utf8_lossy(&id);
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
        Artifact::Text(line) => match str::from_utf8(line) {
            // A line of JSON Lines.
            Ok(json) if json.trim_start().starts_with(['{', '[']) => canonical(json).into(),
            _ => line.clone(),
        },
        _ => value.parse().unwrap_or_else(|_| canonical(&String::from_utf8_lossy(value.bytes()))).into(),
    }
}

/// A field of an object, also of one that is a line of JSON Lines. Null and blank text identify nothing.
fn field(item: &Artifact, name: &str) -> Option<Vec<u8>> {
    let object = json::standard(item.bytes());
    let (_, value) = json::fields(&object).ok()?.into_iter().rfind(|(field, _)| field == name)?;
    let value = Artifact::from(value.to_owned());
    Some(spelling(&value)).filter(|id| value != Artifact::Null && !id.trim_ascii().is_empty())
}

/// The elements of a list, printed or not, or else the non-empty lines of a text.
fn split(artifact: &Artifact) -> Result<Vec<Artifact>, String> {
    let string = if *artifact == Artifact::Null { Some(Vec::new()) } else { artifact.string() };
    let text = string.as_deref().map(|text| text.strip_prefix("\u{feff}".as_bytes()).unwrap_or(text));
    let printed = text.map_or(artifact.bytes(), unfenced);
    let json =
        if printed.trim_ascii_start().starts_with(b"[") { json::standard(printed) } else { String::new() };
    let items: Box<dyn Iterator<Item = Artifact>> =
        match (serde_json::from_str::<Vec<&RawValue>>(&json), text) {
            (Ok(elements), _) => Box::new(elements.into_iter().map(|element| element.to_owned().into())),
            (Err(_), None) => return Err("is neither a list nor text".into()),
            (Err(_), Some(text)) if text.contains(&0) => {
                return Err(
                    "has NUL bytes, which no line can hold; print lines or a JSON list, in UTF-8".into()
                );
            }
            (Err(error), Some(_)) if is_meant_as_list(printed) => {
                return Err(format!("begins like a list, but is not JSON: {error}"));
            }
            (Err(_), Some(text)) => Box::new(lines(text).map(|line| Artifact::Text(line.into()))),
        };
    let items: Vec<_> = items.take(parse::MOST_STEPS + 1).collect();
    if items.len() > parse::MOST_STEPS {
        Err("has more than the limit of 10,000 items".into())
    } else {
        Ok(items)
    }
}

/// Engines like to put a list in a Markdown block.
fn unfenced(text: &[u8]) -> &[u8] {
    let block = text.trim_ascii().strip_prefix(b"```").and_then(|block| block.strip_suffix(b"```"));
    block.map_or(text, |block| block.strip_prefix(b"json").unwrap_or(block))
}

fn lines(text: &[u8]) -> impl Iterator<Item = &[u8]> {
    text.split(|byte| matches!(byte, b'\n' | b'\r'))
        .filter(|line| !String::from_utf8_lossy(line).trim().is_empty())
}

/// The lines of a broken list are no items. Those of a log, or of JSON Lines, may begin with a bracket too.
fn is_meant_as_list(text: &[u8]) -> bool {
    let mut lines = lines(text).map(<[u8]>::trim_ascii);
    let Some(first) = lines.next() else { return false };
    let Some(inside) = first.strip_prefix(b"[") else { return false };
    let is_one_of_many = first.ends_with(b"]") && lines.next().is_some_and(|next| next.starts_with(b"["));
    matches!(inside.trim_ascii_start().first(), None | Some(b'"' | b'\'' | b'{')) && !is_one_of_many
}

/// The list that a group last had under rules 1, which knew items by their places in it.
pub async fn list_by_place(
    checkpoint: &Checkpoint,
    group: &StepPath,
    source: &StepPath,
) -> Result<Artifact, Error> {
    let (_, commits) = checkpoint.ledger().read(&checkpoint.state().run, Head::default()).await?;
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
