//! What a visitor can change, through a page or through the API.

use crate::App;
use crate::guard::Visitor;
use crate::problem::{Answer, Problem};
use recoup_common::{Artifact, text};
use recoup_engines::cleanup::sweep_if_ended;
use recoup_ledger::access::Role;
use recoup_ledger::successor::Successor;
use recoup_ledger::{Checkpoint, Receipt, Reply, runs};
use recoup_projector::{GateId, Offer};
use recoup_workflow::{Rerun, rerun};
use serde::Deserialize;
use serde_json::value::RawValue;
use std::collections::BTreeMap;

/// A response, in the words of `recoup respond`.
#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Words {
    pub response: Offer,
    pub text: Option<String>,
    #[serde(default)]
    pub data: BTreeMap<String, String>,
    pub instruction: Option<String>,
    pub limit: Option<f64>,
    pub artifact: Option<Box<RawValue>>,
    pub note: Option<String>,
}

impl Words {
    pub fn reply(&self) -> Answer<Reply> {
        let offer = self.response;
        for (name, is_given, is_taken) in [
            ("text", self.text.is_some(), matches!(offer, Offer::Instruct | Offer::Fixed)),
            ("limit", self.limit.is_some(), offer == Offer::Grant),
            ("artifact", self.artifact.is_some(), offer == Offer::Confirm),
        ] {
            if is_given && !is_taken {
                return Err(Problem::bad(format!("{offer} takes no {name}")));
            }
        }
        let said = self.text.clone().unwrap_or_default();
        let mut reply = match offer {
            Offer::Retry => Reply::retry(),
            Offer::Provide => Reply::provide(BTreeMap::<String, String>::new()),
            Offer::Instruct => Reply::instruct(said),
            Offer::Fixed => Reply::fixed(said),
            Offer::AcceptGap => Reply::accept_gap(),
            Offer::Confirm => Reply::confirm(self.artifact.clone().map_or(Artifact::Null, Artifact::from)),
            Offer::Approve => Reply::approve(),
            Offer::Decline => Reply::decline(),
            Offer::Grant => {
                let limit =
                    self.limit.ok_or_else(|| Problem::bad("grant takes the new cost limit, as a number"))?;
                Reply::grant(text::cost(limit).map_err(|error| Problem::bad(error.to_string()))?)
            }
            Offer::Reject => Reply::reject(),
        };
        if let Some(instruction) = &self.instruction {
            reply = reply.with_instruction(instruction);
        }
        if let Some(note) = &self.note {
            reply = reply.note(note);
        }
        Ok(reply.with_data(self.data.clone()))
    }
}

impl App {
    pub async fn respond(&self, visitor: &Visitor, gate: &GateId, words: &Words) -> Answer<Receipt> {
        if visitor.holder.gate() != Some(gate) {
            visitor.needs(Role::Answer)?;
        }
        let receipt = self.host.respond(gate, words.reply()?.from(&visitor.holder)).await?;
        self.index.lock().await.note(&gate.run);
        sweep_if_ended(&receipt.checkpoint).await?;
        Ok(receipt)
    }

    pub async fn cancel(&self, visitor: &Visitor, run: &str) -> Answer<Checkpoint> {
        visitor.needs(Role::Admin)?;
        let cancelled = runs::cancel(self.host.ledger(), run, &visitor.holder.name).await?;
        self.index.lock().await.note(&cancelled.state().run);
        sweep_if_ended(&cancelled).await?;
        Ok(cancelled)
    }

    pub async fn rerun(&self, visitor: &Visitor, run: &str, how: Rerun) -> Answer<Successor> {
        visitor.needs(Role::Admin)?;
        let successor =
            rerun(&self.host, run, Rerun { by: Some(visitor.holder.name.clone()), ..how }).await?;
        self.index.lock().await.note(&successor.run);
        Ok(successor)
    }
}
