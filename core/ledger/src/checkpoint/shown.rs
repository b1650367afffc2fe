//! A gate as a person reads it: the parts of what it shows, and all of it in a few lines.

use super::Gate;
use recoup_common::text::start;
use recoup_common::{Artifact, json};
use recoup_projector::display::{count, harmless, list};
use recoup_projector::{Cause, Diagnosis};
use serde_json::value::RawValue;

/// The most characters in a gate's `text`. Chat services refuse much longer messages.
const LONGEST_TEXT: usize = 3000;
const LONGEST_MESSAGE: usize = 600;
const LONGEST_COMMANDS: usize = 1200;

/// One part of what an approval shows.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Shown {
    /// Where it lies in the whole, such as `fix.diff`.
    pub name: String,
    /// Text as it reads, and anything else as JSON.
    pub text: String,
}

impl Shown {
    /// The parts of an artifact. Text of several lines is a part of its own, wherever it lies.
    pub fn parts_of(artifact: &Artifact) -> Vec<Self> {
        let mut parts = Vec::new();
        match artifact {
            Artifact::Null => {}
            Artifact::Text(_) => parts.push(Self { name: "value".into(), text: artifact.text() }),
            Artifact::Json(whole) => match json::fields(whole.get()) {
                Ok(fields) => fields.into_iter().for_each(|(name, value)| split(name, value, 0, &mut parts)),
                Err(_) => split("value".into(), whole, 0, &mut parts),
            },
        }
        parts
    }

    /// Whether it is a unified diff.
    pub fn is_a_diff(&self) -> bool {
        self.text.starts_with("diff --git ") || (self.text.contains("\n+++ ") && self.text.contains("\n@@ "))
    }
}

fn split(name: String, value: &RawValue, depth: u32, parts: &mut Vec<Shown>) {
    let raw = value.get();
    let has_lines = depth < json::DEEPEST_LAYOUT && raw.contains("\\n");
    if has_lines && let Ok(fields) = json::fields(raw) {
        fields
            .into_iter()
            .for_each(|(field, value)| split(format!("{name}.{field}"), value, depth + 1, parts));
    } else if has_lines && let Ok(items) = serde_json::from_str::<Vec<&RawValue>>(raw) {
        (1..)
            .zip(items)
            .for_each(|(number, item): (usize, _)| split(format!("{name}.{number}"), item, depth + 1, parts));
    } else if raw.starts_with(['{', '[']) {
        parts.push(Shown { name, text: json::indented(raw) });
    } else {
        parts.push(Shown { name, text: Artifact::Json(value.to_owned()).text() });
    }
}

impl Gate {
    /// What it shows, part by part.
    pub fn shown(&self) -> Vec<Shown> {
        Shown::parts_of(&self.artifacts)
    }

    /// What was on record and what is now, part by part, for each thing that has changed.
    pub fn changes(&self) -> Vec<Shown> {
        let sides = self
            .differences
            .iter()
            .flat_map(|it| [(&it.name, "was", &it.was), (&it.name, "is now", &it.now)]);
        let parts = sides.flat_map(|(name, when, value)| {
            Shown::parts_of(value).into_iter().map(move |part| match part.name.as_str() {
                "value" => Shown { name: format!("{name} {when}"), ..part },
                inner => Shown { name: format!("{name} {when}: {inner}"), ..part },
            })
        });
        parts.collect()
    }

    pub(super) fn in_words(&self) -> String {
        let about = format!("{}\n", start(&harmless(&self.about()), LONGEST_TEXT - LONGEST_COMMANDS - 200));
        let commands = match &self.url {
            Some(url) => format!("Answer it at {url}"),
            None => harmless(&self.commands.join("\n")),
        };
        let commands = start(&commands, LONGEST_COMMANDS);
        let parts = self.shown();
        let room = LONGEST_TEXT - about.chars().count() - commands.chars().count() - 3;
        let each = (room / parts.len().max(1)).max(200);
        let part = |Shown { name, text }: &Shown| {
            let gap = if text.trim_end().contains('\n') { '\n' } else { ' ' };
            start(&format!("{name}:{gap}{}", start(text.trim_end(), each)), each - 2)
        };
        let shown: Vec<_> = parts.iter().take(room).map(part).collect();
        match start(&harmless(&shown.join("\n")), room) {
            shown if shown.is_empty() => format!("{about}{commands}"),
            shown => format!("{about}{shown}\n{commands}"),
        }
    }

    fn about(&self) -> String {
        let item = self.item.as_ref().map(|item| format!(" ({})", start(item, 200))).unwrap_or_default();
        let mut lines = vec![format!("{} {}{item}: {}", self.id, self.step, self.diagnosis)];
        // A failure tends to name its cause last, and a question its subject first.
        lines.push(match self.message.trim().char_indices().nth_back(LONGEST_MESSAGE) {
            Some((cut, _)) if self.diagnosis != Diagnosis::Approval => {
                format!("…{}", &self.message.trim()[cut..])
            }
            _ => start(self.message.trim(), LONGEST_MESSAGE),
        });
        if self.cause != Cause::Approval {
            lines.push(format!("It waits because {}.", self.why));
        }
        if !self.stays.is_empty() {
            lines.push(format!(
                "A decline would not undo {}, which another step may have used.",
                list(&self.stays)
            ));
        }
        if !self.alike.is_empty() {
            let others = count(self.alike.len(), "other gate");
            lines.push(format!("{others} failed alike. `recoup inbox` answers them all with one command."));
        }
        let fields = self.schema.iter().flat_map(|form| form.fields());
        lines.extend(fields.map(|field| format!("{} must be {}.", field.name, field.wants())));
        lines.retain(|line| !line.is_empty());
        lines.join("\n")
    }
}
