//! What a gate shows when a later pass has brought other values than those on record.

use super::{Checkpoint, Extent};
use crate::Error;
use recoup_common::{Artifact, text};
use recoup_projector::format::Head;
use recoup_projector::{Cause, Digest, Event, GateState, Kind, StepPath};
use serde::Serialize;
use serde_json::value::RawValue;
use std::collections::BTreeMap;
use std::fmt;

/// One line shows this much of each side, and this much of what they share before they part.
const SHOWN: usize = 120;
const LEAD: usize = 30;

/// One thing that is not as it was: an argument, or an approval's `question` or `artifacts`.
#[derive(Debug, Clone, PartialEq, Serialize)]
pub struct Difference {
    /// Which.
    pub name: String,
    /// What is on record. Null if the call had no such argument.
    pub was: Artifact,
    /// What the later pass brought.
    pub now: Artifact,
}

impl Difference {
    /// What was and what is, each cut short. Long values are shown from just before the place where they part.
    pub fn sides(&self) -> [String; 2] {
        let [was, now] = [&self.was, &self.now].map(|value| String::from_utf8_lossy(value.bytes()));
        let shared = was.chars().zip(now.chars()).take_while(|(a, b)| a == b).count();
        let skipped = if shared > SHOWN - LEAD { shared - LEAD } else { 0 };
        let mark = if skipped > 0 { "…" } else { "" };
        [was, now].map(|value| {
            let rest: String = value.chars().skip(skipped).collect();
            format!("{mark}{}", text::start(&rest, SHOWN))
        })
    }
}

impl fmt::Display for Difference {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let [was, now] = self.sides();
        write!(f, "{} was {was}, and is now {now}", self.name)
    }
}

impl Checkpoint {
    pub(super) async fn differences(
        &self,
        gate: &GateState,
        extent: Extent,
    ) -> Result<Vec<Difference>, Error> {
        let mut differences = Vec::new();
        let mut add = |name: &str, was, now| differences.push(Difference { name: name.into(), was, now });
        match (&gate.cause, &self.state().steps[&gate.step].spec.kind) {
            (Cause::Diverged { names, was, now }, _) => {
                let was = self.arguments(*was).await?;
                let now = self.arguments(*now).await?;
                names.iter().for_each(|name| add(name, argument(&was, name), argument(&now, name)));
            }
            (
                Cause::ApprovedOther { question: asked, artifact: shown },
                Kind::Approval { question, artifact },
            ) => {
                if asked != question {
                    add("question", string(asked), string(question));
                }
                if shown != artifact {
                    let was = self.masked_before(&gate.step, *shown).await?.or(*shown);
                    add(
                        "artifacts",
                        self.load_to(extent, was).await?,
                        self.shown_by(&gate.step, extent).await?,
                    );
                }
            }
            _ => {}
        }
        Ok(differences)
    }

    /// What an approval shows: its artifact, or the masked copy that its driver stored.
    pub(super) async fn shown_by(&self, approval: &StepPath, extent: Extent) -> Result<Artifact, Error> {
        let step = &self.state().steps[approval];
        let Kind::Approval { artifact, .. } = step.spec.kind else { return Ok(Artifact::Null) };
        self.load_to(extent, step.arguments.as_ref().and_then(|call| call.shown).or(artifact)).await
    }

    /// The masked copy of what an approval once showed. Only the history still names it.
    async fn masked_before(
        &self,
        approval: &StepPath,
        shown: Option<Digest>,
    ) -> Result<Option<Digest>, Error> {
        let (_, commits) = self.journal.ledger.read(&self.state().run, Head::default()).await?;
        let copy = |event: &Event| match event {
            Event::Declared { step, spec, arguments: Some(call), .. } if step == approval => call
                .shown
                .filter(|_| matches!(spec.kind, Kind::Approval { artifact, .. } if artifact == shown)),
            _ => None,
        };
        Ok(commits.iter().flat_map(|commit| &commit.events).rev().find_map(copy))
    }

    /// Each argument as JSON text.
    async fn arguments(&self, stored: Option<Digest>) -> Result<BTreeMap<String, String>, Error> {
        let arguments = self.artifact(stored).await?.parse::<Option<_>>();
        Ok(arguments
            .map_err(|error| Error::damaged(format!("a step's arguments: {error}")))?
            .unwrap_or_default())
    }
}

fn argument(arguments: &BTreeMap<String, String>, name: &str) -> Artifact {
    let Some(json) = arguments.get(name) else { return Artifact::Null };
    // One that was cut short, or had a number masked, is no longer JSON.
    RawValue::from_string(json.clone()).map_or_else(|_| Artifact::Text(json.clone().into()), Artifact::from)
}

fn string(text: &str) -> Artifact {
    Artifact::of(&text).expect("text is JSON")
}
