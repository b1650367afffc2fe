//! Answering a gate.

use crate::access::Holder;
use crate::{Checkpoint, Values};
use crate::{Error, check_size};
use recoup_common::Artifact;
use recoup_common::form::InOrder;
use recoup_common::text::{Purpose, Secrets};
use recoup_projector::{Answer, Cost, Offer, Proof, Response};
use recoup_store::Blob;
use serde::{Deserialize, Serialize};

/// Words are kept in the history itself. More than this is data, and belongs in `provide`.
const LONGEST_WORDS: usize = 128 << 10;

/// What a person says to a gate. The gate's diagnosis decides which are on offer.
#[derive(Debug, Clone)]
pub struct Reply {
    content: Content,
    data: Vec<(String, String)>,
    instruction: Option<String>,
    by: Option<String>,
    note: Option<String>,
    proof: Proof,
}

#[derive(Debug, Clone)]
enum Content {
    Plain(Response),
    Confirm(Artifact),
}

/// The result of a question.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct Answered<T> {
    /// The values of its fields.
    pub answer: T,
    /// Who gave them.
    pub by: String,
    /// Why.
    pub note: Option<String>,
}

/// What came of a reply that was not refused.
pub struct Receipt {
    /// Whether the gate had already taken this very response, so that nothing changed.
    pub repeated: bool,
    /// The run, with the response in it.
    pub checkpoint: Checkpoint,
}

impl Reply {
    fn new(content: Content) -> Self {
        Self { content, data: Vec::new(), instruction: None, by: None, note: None, proof: Proof::Claim }
    }

    /// A fresh attempt.
    pub fn retry() -> Self {
        Self::new(Content::Plain(Response::Retry))
    }

    /// A fresh attempt with these named values in scope. At a question, they are its answer.
    pub fn provide(data: impl IntoIterator<Item = (impl Into<String>, impl Into<String>)>) -> Self {
        Self::new(Content::Plain(Response::Provide(Vec::new()))).with_data(data)
    }

    /// A fresh attempt under a correction. At an approval, it sends the work back for another round.
    pub fn instruct(text: impl Into<String>) -> Self {
        Self::new(Content::Plain(Response::Instruct(text.into())))
    }

    /// A fresh attempt, because this changed outside or the work did not land.
    pub fn fixed(text: impl Into<String>) -> Self {
        Self::new(Content::Plain(Response::fixed(text)))
    }

    /// Gives the attempt that a [`fixed`](Self::fixed) pays for these named values too.
    pub fn with_data(
        mut self,
        data: impl IntoIterator<Item = (impl Into<String>, impl Into<String>)>,
    ) -> Self {
        self.data.extend(data.into_iter().map(|(name, value)| (name.into(), value.into())));
        self
    }

    /// Gives the attempt that a [`fixed`](Self::fixed) pays for this correction too.
    pub fn with_instruction(self, text: impl Into<String>) -> Self {
        Self { instruction: Some(text.into()), ..self }
    }

    /// The step completes without running, with a null artifact.
    pub fn accept_gap() -> Self {
        Self::new(Content::Plain(Response::AcceptGap))
    }

    /// The work did land. The step completes without running, with this artifact. At a `diverged` gate
    /// the step keeps its stored value, and the artifact must be null.
    pub fn confirm(artifact: Artifact) -> Self {
        Self::new(Content::Confirm(artifact))
    }

    /// The approval step completes.
    pub fn approve() -> Self {
        Self::new(Content::Plain(Response::Approve))
    }

    /// The approval is refused, and the run goes on without what needs it.
    pub fn decline() -> Self {
        Self::new(Content::Plain(Response::Decline))
    }

    /// The cost limit becomes this amount.
    pub fn grant(limit: Cost) -> Self {
        Self::new(Content::Plain(Response::Grant(limit)))
    }

    /// The run ends, by way of compensation.
    pub fn reject() -> Self {
        Self::new(Content::Plain(Response::Reject))
    }

    /// Who answers. The default is the user that this process runs as.
    pub fn by(self, name: impl Into<String>) -> Self {
        Self { by: Some(name.into()), proof: Proof::Claim, ..self }
    }

    /// Who answers, as a token or a link has shown.
    pub fn from(self, holder: &Holder) -> Self {
        let proof = if holder.gate().is_some() { Proof::Link } else { Proof::Token };
        Self { by: Some(holder.name.clone()), proof, ..self }
    }

    /// Who answers, unless [`by`](Self::by) has said.
    pub fn or_by(self, name: &str) -> Self {
        Self { by: self.by.or_else(|| Some(name.to_owned())), ..self }
    }

    /// Why, for the record.
    pub fn note(self, note: impl Into<String>) -> Self {
        Self { note: Some(note.into()), ..self }
    }

    /// The class of this reply.
    pub fn offer(&self) -> Offer {
        match &self.content {
            Content::Plain(response) => response.offer(),
            Content::Confirm(_) => Offer::Confirm,
        }
    }

    /// The user that this process runs as.
    pub fn user() -> String {
        let name = ["USER", "LOGNAME"].into_iter().find_map(|name| std::env::var(name).ok());
        name.or_else(|| whoami::username().ok())
            .unwrap_or_else(|| format!("an unnamed user (uid {})", rustix::process::getuid().as_raw()))
    }

    /// What the rules are told of it, and the values that this names.
    pub async fn seal(mut self, run: &Checkpoint, gate: u32) -> Result<(Answer, Vec<Blob>), Error> {
        let journal = run.journal();
        let has_words = self.note.is_some() || matches!(self.offer(), Offer::Instruct | Offer::Fixed);
        let secrets = if has_words { journal.secrets().await? } else { Secrets::default() };
        let form = match run.state().gates.get(&gate).filter(|_| self.offer() == Offer::Provide) {
            Some(gate) => run.form(&gate.step).await?,
            None => None,
        };
        let Some(form) = form else { return self.seal_with(&journal.values, secrets) };
        let values = form.fill(&self.data).map_err(Error::Invalid)?;
        self.data = values.iter().map(|(name, value)| (name.clone(), value.text())).collect();
        let (mut answer, mut blobs) = self.seal_with(&journal.values, secrets)?;
        let result = Answered { answer: InOrder(&values), by: answer.by.clone(), note: answer.note.clone() };
        let result = Artifact::of(&result).expect("an answer is JSON");
        check_size("the answer", result.bytes().len())?;
        let sealed = journal.values.seal(&result);
        let data = answer.response.data().to_vec();
        answer.response = Response::Fill { data, result: sealed.digest.unwrap_or_default() };
        blobs.append(&mut sealed.blobs());
        Ok((answer, blobs))
    }

    /// Words go in the history and its exports, so they are masked as a step's messages are.
    fn seal_with(self, values: &Values, mut secrets: Secrets) -> Result<(Answer, Vec<Blob>), Error> {
        let offer = self.offer();
        if offer != Offer::Fixed
            && (self.instruction.is_some() || (offer != Offer::Provide && !self.data.is_empty()))
        {
            return Err(Error::Invalid(format!(
                "only fixed can carry data or an instruction along, and {offer} cannot"
            )));
        }
        self.data.iter().for_each(|(name, value)| secrets.add(name, value));
        let (data, mut blobs) = values.seal_data(&self.data)?;
        let prose = |text: &str| secrets.mask_for(Purpose::Prose, text);
        let response = match self.content {
            Content::Plain(Response::Provide(_)) => Response::Provide(data),
            Content::Plain(Response::Instruct(text)) => Response::Instruct(prose(&text)),
            Content::Plain(Response::Fixed { text, .. }) => {
                let instruction = self.instruction.map(|text| prose(&text));
                Response::Fixed { text: prose(&text), data, instruction }
            }
            Content::Plain(response) => response,
            Content::Confirm(artifact) => {
                check_size("the artifact", artifact.bytes().len())?;
                let sealed = values.seal(&artifact);
                let confirm = Response::Confirm(sealed.digest);
                blobs.append(&mut sealed.blobs());
                confirm
            }
        };
        let fix = if let Response::Fixed { text, .. } = &response { Some(text.as_str()) } else { None };
        let words = [fix, response.instruction(), self.by.as_deref(), self.note.as_deref()];
        if words.into_iter().flatten().any(|text| text.len() > LONGEST_WORDS) {
            return Err(Error::Invalid(
                "a response's text is limited to 128 KiB; send more with `provide`".into(),
            ));
        }
        let note = self.note.map(|note| secrets.mask(&note));
        Ok((Answer { response, by: self.by.unwrap_or_else(Self::user), note, proof: self.proof }, blobs))
    }
}
