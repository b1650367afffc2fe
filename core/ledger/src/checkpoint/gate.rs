//! A gate, with all that a person needs in order to answer it.

use super::{Checkpoint, Difference, Extent, JobFiles};
use crate::Error;
use crate::access::issue_link;
use crate::clock::timestamp;
use recoup_common::Artifact;
use recoup_common::form::{Form, FormField};
use recoup_common::text::{Purpose, Secrets, amount, shell_word};
use recoup_projector::{
    Answer, Bar, Cause, Datum, Diagnosis, Digest, Failed, GateId, Kind, Label, Offer, Proof, Reopening,
    Response, RunId, Rung, Signature, State, StepPath, Suspicion, Undoing, display,
};
use serde::Serialize;
use std::collections::{BTreeMap, HashMap};

/// An open question to a person, as `recoup inbox --json` prints it and `notify` reads it.
#[derive(Debug, Clone, PartialEq, Serialize)]
pub struct Gate {
    /// What a response is addressed to.
    pub id: GateId,
    /// The run that asks.
    pub run: RunId,
    /// The step that waits.
    pub step: StepPath,
    /// The item that the step is, or lies in.
    pub item: Option<String>,
    /// The pool that keeps the step out, if that is why the gate is open.
    pub pool: Option<Label>,
    /// `escalated` or `parked`.
    pub state: &'static str,
    /// Its tier, unless it is parked.
    pub tier: Option<u32>,
    /// Why it is open.
    pub diagnosis: Diagnosis,
    /// What stays the same between failures like this one.
    pub signature: Option<Signature>,
    /// What may be answered.
    pub offers: Vec<Offer>,
    /// The failure's message, or an approval's question.
    pub message: String,
    /// Why the rules did not go on alone.
    pub why: String,
    /// All of it in at most 3,000 characters of plain text, ready to send to a person.
    pub text: String,
    /// In a notification, a link that opens this gate alone, once the server's address is known.
    pub url: Option<String>,
    /// Why an approval does not offer to send its work back, if it does not.
    pub obstacle: Option<String>,
    /// The steps whose work a `decline` would not undo, since another step may have used it.
    pub stays: Vec<StepPath>,
    /// The names that a data gap lacks.
    pub missing: Vec<String>,
    /// What an approval shows, with secrets masked.
    pub artifacts: Artifact,
    /// Whether parts of it are left out, as they are of a large notification.
    pub is_shortened: bool,
    /// The fields that a question asks for, as a flat JSON Schema.
    pub schema: Option<Form>,
    /// The other gates that failed alike, if this is a notification that tells of them too.
    pub alike: Vec<GateId>,
    /// How a diverged call, or an approval that is asked again, differs from the one on record.
    pub differences: Vec<Difference>,
    /// The step's failures so far, oldest first.
    pub failures: Vec<PastFailure>,
    /// The start of each value in scope. Secrets are hidden.
    pub inputs: BTreeMap<String, String>,
    /// The responses already consumed for this step.
    pub responses: Vec<PastResponse>,
    /// What is left.
    pub budgets: Budgets,
    /// When it opened.
    pub opened: String,
    /// When it passes up the ladder if nobody answers.
    pub climbs: Option<String>,
    /// Why its last signal failed.
    pub signal_error: Option<String>,
    /// One command for each offer, and then the one that has a pool let the step in. Words in capitals are to be filled in.
    pub commands: Vec<String>,
    /// The facts behind `why`, on which it depends what an offer does here.
    #[serde(skip)]
    pub cause: Cause,
    /// What it has in common with the gates that failed alike. One that needs a look of its own has none.
    #[serde(skip)]
    pub likeness: Option<Digest>,
}

/// What a step, and its run, have left.
#[derive(Debug, Clone, PartialEq, Serialize)]
pub struct Budgets {
    /// Automatic attempts, or generations for a sub-workflow.
    pub attempts_left: u32,
    /// Which of the two those are: `attempt` or `generation`.
    pub unit: &'static str,
    /// Tiers before the park.
    pub escalations_left: u32,
    /// What is left under the cost limit, if there is one.
    pub cost_left: Option<f64>,
    /// When the run times out.
    pub deadline: Option<String>,
}

/// An earlier failure.
#[derive(Debug, Clone, PartialEq, Serialize)]
pub struct PastFailure {
    /// The step that failed.
    pub step: StepPath,
    /// Its attempt, or the generation that it ended.
    pub attempt: u32,
    /// What the rules made of it.
    pub diagnosis: Diagnosis,
    /// What it said.
    pub message: String,
    /// What stays the same between failures like it.
    pub signature: Option<Signature>,
}

/// A response that has been consumed.
#[derive(Debug, Clone, PartialEq, Serialize)]
pub struct PastResponse {
    /// The gate that took it.
    pub gate: GateId,
    /// Its class.
    pub kind: Offer,
    /// The words of an `instruct` or a `fixed`.
    pub text: Option<String>,
    /// The instruction that it gave, as an `instruct` or along with a `fixed`.
    pub instruction: Option<String>,
    /// The names of the data that it gave.
    pub names: Vec<String>,
    /// Who gave it.
    pub by: String,
    /// How that is known.
    pub proof: Proof,
    /// Why.
    pub note: Option<String>,
}

impl PastFailure {
    /// Those of one step, oldest first.
    pub fn all(state: &State, path: &StepPath) -> Vec<Self> {
        let past = |failed: &Failed| Self {
            step: failed.origin.as_ref().unwrap_or(path).clone(),
            attempt: failed.attempt,
            diagnosis: failed.diagnosis,
            message: failed.failure.to_string(),
            signature: failed.failure.signature.clone(),
        };
        state.steps.get(path).iter().flat_map(|step| &step.failures).map(past).collect()
    }
}

impl PastResponse {
    /// These answers, each with the number of its gate.
    pub fn all(state: &State, answers: &[(u32, &Answer)]) -> Vec<Self> {
        let past = |(gate, answer): &(u32, &Answer)| {
            let response = &answer.response;
            Self {
                gate: state.gate_id(*gate),
                kind: response.offer(),
                text: match response {
                    Response::Instruct(text) | Response::Fixed { text, .. } => Some(text.clone()),
                    _ => None,
                },
                instruction: response.instruction().map(str::to_owned),
                names: response.data().iter().map(|datum| datum.name.clone()).collect(),
                by: answer.by.clone(),
                proof: answer.proof,
                note: answer.note.clone(),
            }
        };
        answers.iter().map(past).collect()
    }
}

impl Gate {
    /// The command that gives `offer` to the gates `ids`, which are like this one.
    pub fn command(&self, ids: &str, offer: Offer, ledger: Option<&str>) -> String {
        let words = match offer {
            Offer::Provide => {
                self.data_to_provide().iter().map(|word| format!(" {}", shell_word(word))).collect()
            }
            Offer::Instruct | Offer::Fixed => " \"TEXT\"".to_owned(),
            Offer::Grant => " AMOUNT".to_owned(),
            Offer::Retry
            | Offer::AcceptGap
            | Offer::Confirm
            | Offer::Approve
            | Offer::Decline
            | Offer::Reject => String::new(),
        };
        format!("recoup respond {ids} {offer}{words}{}", ledger_flag(ledger))
    }

    /// A field that has a default is given with it, so that the command runs as it stands.
    fn data_to_provide(&self) -> Vec<String> {
        let field =
            |field: &FormField| format!("{}={}", field.name, field.default_text().unwrap_or("VALUE".into()));
        match &self.schema {
            Some(form) => form.fields().iter().map(field).collect(),
            None if self.missing.is_empty() => vec!["NAME=VALUE".into()],
            None => self.missing.iter().map(|name| format!("{name}=VALUE")).collect(),
        }
    }

    /// The command that has its pool let the step in, if a pool has opened it.
    pub fn pool_command(&self, ledger: Option<&str>) -> Option<String> {
        let Cause::Pool { pool, bar, .. } = &self.cause else { return None };
        Some(match bar {
            Bar::Closed { .. } => format!("recoup pool open {pool}{}", ledger_flag(ledger)),
            _ => format!("recoup pool set {pool} --cost AMOUNT{}", ledger_flag(ledger)),
        })
    }

    /// What it has in common with the gates of other runs that one pool keeps out alike. Those count as one.
    pub fn shared_cause(&self) -> Option<(Label, Diagnosis)> {
        let Cause::Pool { pool, bar: Bar::Spent { .. } | Bar::Closed { .. }, .. } = &self.cause else {
            return None;
        };
        Some((pool.clone(), self.diagnosis))
    }
}

fn ledger_flag(ledger: Option<&str>) -> String {
    ledger.map(|ledger| format!(" --ledger {}", shell_word(ledger))).unwrap_or_default()
}

impl Checkpoint {
    /// The gates that are open and unanswered.
    pub async fn gates(&self) -> Result<Vec<Gate>, Error> {
        self.describe(self.state().open_gates()).await
    }

    /// All of one gate, if it is open and unanswered.
    pub async fn gate(&self, number: u32) -> Result<Option<Gate>, Error> {
        let open = self.state().open_gates().into_iter().filter(|open| *open == number);
        Ok(self.describe_to(Extent::Whole, open.collect()).await?.pop())
    }

    /// What a notifier is told of a gate, and of those that failed alike.
    pub async fn notification(&self, number: u32, alike: &[u32]) -> Result<Gate, Error> {
        let mut gate = self.describe_to(Extent::Whole, vec![number]).await?.remove(0);
        gate.alike = alike.iter().map(|number| self.state().gate_id(*number)).collect();
        gate.url = issue_link(self.ledger(), self.journal(), self.state(), number).await?;
        gate.text = gate.in_words();
        Ok(gate.fit_for_a_notifier())
    }

    /// A gate without the values that it shows, for a list. Secrets are masked.
    pub async fn outline(&self, number: u32) -> Result<Gate, Error> {
        let mut gate = Gate::outline(self.state(), number);
        gate.item = self.item(&gate.step).await?;
        gate.mask(&self.journal.secrets().await?);
        Ok(gate)
    }

    /// These gates, by their numbers.
    pub async fn describe(&self, numbers: Vec<u32>) -> Result<Vec<Gate>, Error> {
        let extent = if self.ledger().lists_previews() { Extent::Preview } else { Extent::Whole };
        self.describe_to(extent, numbers).await
    }

    async fn describe_to(&self, extent: Extent, numbers: Vec<u32>) -> Result<Vec<Gate>, Error> {
        if numbers.is_empty() {
            return Ok(Vec::new());
        }
        let state = self.state();
        let secrets = self.journal.secrets().await?;
        let mut gates = Vec::new();
        // The items of a fan-out have the same inputs, which are loaded once.
        let mut shown = HashMap::new();
        for number in numbers {
            let path = &state.gates[&number].step;
            let data: Vec<Datum> = state.scope(path).data.into_values().cloned().collect();
            let key: Vec<_> = data.iter().map(|datum| (datum.name.clone(), datum.digest)).collect();
            if !shown.contains_key(&key) {
                shown.insert(key.clone(), preview(&self.journal.values.load_data(data).await?, &secrets));
            }
            let mut gate = Gate { inputs: shown[&key].clone(), ..Gate::outline(state, number) };
            if gate.diagnosis == Diagnosis::Approval {
                gate.artifacts = self.shown_by(path, extent).await?;
                gate.schema = self.form(path).await?;
            }
            gate.item = self.item(path).await?;
            gate.differences = self.differences(&state.gates[&number], extent).await?;
            if shows_chain(state, number) {
                gate.message = JobFiles::describe(self, path).trim_end().to_owned();
            }
            gate.mask(&secrets);
            if gate.diagnosis == Diagnosis::Diverged {
                gate.message =
                    gate.differences.iter().map(ToString::to_string).collect::<Vec<_>>().join("\n");
            }
            let id = gate.id.to_string();
            let ledger = self.journal.ledger.address();
            gate.commands =
                gate.offers.iter().map(|offer| gate.command(&id, *offer, Some(&ledger))).collect();
            gate.commands.extend(gate.pool_command(Some(&ledger)));
            gate.text = gate.in_words();
            if extent == Extent::Preview {
                gate.keep_a_preview();
            }
            gates.push(gate);
        }
        Ok(gates)
    }
}

impl Gate {
    /// All of this was masked when it was recorded. But a secret may have been provided since, or be known
    /// only to this process.
    fn mask(&mut self, secrets: &Secrets) {
        let mask = |text: &mut String| *text = secrets.mask_for(Purpose::Content, text);
        let mask_signature = |signature: &mut Option<Signature>| {
            if let Some(Signature(text)) = signature {
                mask(text);
            }
        };
        mask(&mut self.message);
        mask_signature(&mut self.signature);
        if let Some(item) = &mut self.item {
            mask(item);
        }
        for failure in &mut self.failures {
            mask(&mut failure.message);
            mask_signature(&mut failure.signature);
        }
        for response in &mut self.responses {
            for text in
                [&mut response.text, &mut response.instruction, &mut response.note].into_iter().flatten()
            {
                mask(text);
            }
        }
        let sides =
            self.differences.iter_mut().flat_map(|difference| [&mut difference.was, &mut difference.now]);
        for artifact in sides.chain([&mut self.artifacts]) {
            if let Some(masked) = secrets.artifact(artifact) {
                *artifact = masked;
            }
        }
    }

    /// What the state alone says of a gate.
    pub(super) fn outline(state: &State, number: u32) -> Self {
        let gate = &state.gates[&number];
        let step = &state.steps[&gate.step];
        let failure = state.failure_at(gate).map(|failed| &failed.failure);
        let (tier, climbs) = match gate.rung {
            Rung::Tier { tier, wait, .. } => (Some(tier), Some(timestamp(gate.since + wait))),
            Rung::Parked => (None, None),
        };
        Gate {
            id: state.gate_id(number),
            run: state.run.clone(),
            step: gate.step.clone(),
            item: None,
            pool: if let Cause::Pool { pool, .. } = &gate.cause { Some(pool.clone()) } else { None },
            state: if tier.is_some() { "escalated" } else { "parked" },
            tier,
            diagnosis: gate.diagnosis,
            signature: failure.and_then(|failure| failure.signature.clone()),
            offers: state.offers_at(gate),
            message: match (&gate.cause, &step.spec.kind) {
                (Cause::Approval | Cause::ApprovedOther { .. }, Kind::Approval { question, .. }) => {
                    question.clone()
                }
                (Cause::NotUndone { undo }, _) => match &state.undos[undo].progress {
                    Undoing::Failed(error) => error.to_string(),
                    _ => String::new(),
                },
                (Cause::Suspected(Suspicion::Done(Reopening::HalfUndone)), _) => state
                    .undo_error(step)
                    .map(|error| format!("its compensation failed: {error}"))
                    .unwrap_or_default(),
                (Cause::Suspected(Suspicion::Stopped), _) if step.landed => {
                    "its attempt had said that its work took effect".into()
                }
                _ if shows_chain(state, number) => display::chain(&step.chain, Some(&step.spec)),
                _ => failure.map(ToString::to_string).unwrap_or_default(),
            },
            why: display::why(&gate.cause, gate.diagnosis),
            text: String::new(),
            url: None,
            obstacle: (gate.diagnosis == Diagnosis::Approval)
                .then(|| state.obstacle(&gate.step).map(|obstacle| obstacle.to_string()))
                .flatten(),
            stays: state.left_by_a_decline(&gate.step).into_iter().cloned().collect(),
            is_shortened: false,
            missing: failure.map(|failure| failure.missing.clone()).unwrap_or_default(),
            artifacts: Artifact::Null,
            schema: None,
            alike: Vec::new(),
            differences: Vec::new(),
            failures: PastFailure::all(state, &gate.step),
            inputs: BTreeMap::new(),
            responses: PastResponse::all(state, &state.scope(&gate.step).answers),
            budgets: Budgets {
                attempts_left: step.allowance.starts.saturating_sub(step.attempts()),
                unit: if step.spec.kind.regenerates() { "generation" } else { "attempt" },
                escalations_left: if step.has_parked {
                    0
                } else {
                    step.allowance.escalations.saturating_sub(step.escalations)
                },
                cost_left: state.cost_left().map(amount),
                deadline: state.deadline().map(timestamp),
            },
            opened: timestamp(gate.opened),
            climbs,
            signal_error: gate.notification.error.clone(),
            commands: Vec::new(),
            cause: gate.cause.clone(),
            likeness: gate.likeness,
        }
    }
}

/// Whether a gate opened because a job found no engine to go on with.
fn shows_chain(state: &State, number: u32) -> bool {
    let gate = &state.gates[&number];
    state.steps[&gate.step].spec.kind.terms().is_some()
        && matches!(
            gate.cause,
            Cause::Chain(_)
                | Cause::WaitsSpent { .. }
                | Cause::WaitTooLong { .. }
                | Cause::PastDeadline { .. }
        )
}

pub(super) fn preview(values: &BTreeMap<String, String>, secrets: &Secrets) -> BTreeMap<String, String> {
    values
        .iter()
        .map(|(name, value)| (name.clone(), secrets.show(name, value).chars().take(200).collect()))
        .collect()
}
