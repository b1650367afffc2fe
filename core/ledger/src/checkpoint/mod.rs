//! Looking at one run: its steps, artifacts and logs.

mod chain;
mod difference;
mod extent;
mod gate;
mod labels;
mod meaning;
mod report;
mod shortening;
mod shown;
mod waits;

pub use chain::{JobFiles, PassedOver, Tried};
pub use difference::Difference;
use extent::Extent;
pub use gate::{Budgets, Gate, PastFailure, PastResponse};
pub use labels::ItemLabels;
pub use report::{RunReport, StepReport, UndoReport};
pub use shortening::LARGEST_NOTIFICATION;
pub use shown::Shown;
pub use waits::WaitsFor;

use crate::{Error, Journal, LedgerHandle, Log, Undriven};
use recoup_common::Artifact;
use recoup_common::form::Form;
use recoup_projector::{
    Command, Commit, Cost, Digest, Phase, State, StepPath, StepState, Ticket, Time, advance, format,
};
use std::collections::BTreeMap;
use std::path::PathBuf;
use std::sync::Arc;

/// Where, in a ledger's folder, each run has a folder for the files of its attempts.
pub const WORK_FOLDER: &str = "work";

/// One run at one moment, and the way to its stored values.
#[derive(Clone)]
pub struct Checkpoint {
    journal: Arc<Journal>,
    state: Arc<State>,
}

impl Checkpoint {
    /// A run as of now. If its deadline has passed, it is shown as timed out, and nothing is written.
    pub async fn load(ledger: &LedgerHandle, run: &str) -> Result<Self, Error> {
        let mut checkpoint = Self::of(ledger.existing(&run.parse()?).await?);
        show_deadline(ledger, Arc::make_mut(&mut checkpoint.state)).await?;
        Ok(checkpoint)
    }

    /// As [`load`](Self::load), for those who act on an ending: a deadline that has passed is recorded first.
    pub async fn recording_deadline(ledger: &LedgerHandle, run: &str) -> Result<Self, Error> {
        let journal = ledger.existing(&run.parse()?).await?;
        journal.refresh().await?;
        Ok(Self::of(journal))
    }

    /// A run as its journal has it just now.
    pub fn of(journal: Arc<Journal>) -> Self {
        Self { state: journal.state(), journal }
    }

    /// As it will be once it is recorded that this iteration's work has landed. Nothing is written.
    pub fn supposing_landed(mut self, step: StepPath, attempt: u32, iteration: u32) -> Self {
        let ticket = Ticket { driver: self.state.drivers, step, attempt, iteration };
        let now = self.state.now;
        _ = advance(Arc::make_mut(&mut self.state), &Command::Land { ticket }, now);
        self
    }

    /// The run as it goes on.
    pub fn journal(&self) -> &Arc<Journal> {
        &self.journal
    }

    /// The ledger that holds the run.
    pub fn ledger(&self) -> &LedgerHandle {
        &self.journal.ledger
    }

    /// Text with the run's secrets masked, and those in this process's environment.
    pub async fn mask(&self, text: &str) -> Result<String, Error> {
        Ok(self.journal.secrets().await?.mask(text))
    }

    /// The projection.
    pub fn state(&self) -> &State {
        &self.state
    }

    /// A stored value, checked against its digest.
    pub async fn artifact(&self, digest: Option<Digest>) -> Result<Artifact, Error> {
        self.journal.values.load(digest).await
    }

    /// Several stored values at once.
    pub async fn artifacts(&self, digests: Vec<Option<Digest>>) -> Result<Vec<Artifact>, Error> {
        self.journal.values.load_all(digests).await
    }

    /// Whether a live process drives the run.
    pub async fn is_driven(&self) -> Result<bool, Error> {
        let Some(lease) = &self.state.driver else { return Ok(false) };
        Ok(self.journal.is_claimed() || self.journal.ledger.lives_elsewhere(lease).await?)
    }

    /// Why nothing drives the run, if it is unfinished and nothing does.
    pub async fn undriven(&self) -> Result<Option<Undriven>, Error> {
        if self.state.ending.is_some() || self.is_driven().await? {
            return Ok(None);
        }
        Ok(Undriven::of(&self.state).or(Some(Undriven::DriverDied)))
    }

    /// What one iteration said.
    pub async fn log(&self, step: &StepPath, attempt: u32, iteration: u32) -> Result<Log, Error> {
        Ok(Log::join(self.logs(step, attempt, iteration).await?.into_values()))
    }

    /// What each execution of an iteration said, by how often its step had been put off before it.
    pub async fn logs(
        &self,
        step: &StepPath,
        attempt: u32,
        iteration: u32,
    ) -> Result<BTreeMap<u32, Log>, Error> {
        let waits = self.state.steps.get(step).map_or(0, |step| step.reruns);
        let keys = (0..=waits).map(|waits| Log::key(step, attempt, iteration, waits)).collect();
        let stored = self.journal.ledger.store().blobs(self.state.run.as_str(), keys).await?;
        let mut logs = BTreeMap::new();
        for (waits, bytes) in (0..).zip(stored) {
            if let Some(bytes) = bytes {
                let log = format::decode(&bytes)
                    .map_err(|error| Error::damaged(format!("a log of {step}: {error}")))?;
                logs.insert(waits, log);
            }
        }
        Ok(logs)
    }

    /// Keeps what was found of an iteration whose driver died.
    pub async fn keep_log(
        &self,
        step: &StepPath,
        attempt: u32,
        iteration: u32,
        waits: u32,
        log: &Log,
    ) -> Result<(), Error> {
        let Some(blob) = log.blob(step, attempt, iteration, waits) else { return Ok(()) };
        self.journal.attach(blob).await
    }

    /// Records what such an iteration turns out to have cost, also if the run has ended since.
    pub async fn keep_cost(
        &self,
        step: StepPath,
        attempt: u32,
        iteration: u32,
        total: Cost,
    ) -> Result<(), Error> {
        let ticket = Ticket { driver: self.state.drivers, step, attempt, iteration };
        self.note(Command::Charge { ticket, total }).await
    }

    /// Records that its work has landed, so that no successor repeats it unasked.
    pub async fn keep_landed(&self, step: StepPath, attempt: u32, iteration: u32) -> Result<(), Error> {
        let ticket = Ticket { driver: self.state.drivers, step, attempt, iteration };
        self.note(Command::Land { ticket }).await
    }

    /// The rules refuse what comes too late to matter.
    async fn note(&self, fact: Command) -> Result<(), Error> {
        match self.journal.submit(fact).await {
            Ok(_) | Err(Error::Refused(_)) => Ok(()),
            Err(error) => Err(error),
        }
    }

    /// A folder on this machine for the files of this run's attempts. It may not exist yet.
    pub fn scratch(&self) -> PathBuf {
        let name = format!("{:.16}", self.journal.values.own_digest(b"scratch"));
        match self.journal.ledger.home() {
            Some(folder) => folder.join(WORK_FOLDER).join(name),
            None => std::env::temp_dir().join(format!("recoup-{name}")),
        }
    }

    /// The fields that a step asks for, if it is a question.
    pub async fn form(&self, step: &StepPath) -> Result<Option<Form>, Error> {
        let stored = self.artifact(self.state.steps.get(step).and_then(|step| step.spec.form())).await?;
        stored.parse().map_err(|error| Error::damaged(format!("the fields of {step}: {error}")))
    }

    /// The work that a rejection would undo, latest first, each step with its item.
    pub async fn standing_work(&self) -> Result<Vec<(StepPath, Option<String>)>, Error> {
        let mut work = Vec::new();
        for undo in self.state.standing_work() {
            work.push((undo.step.clone(), self.item(&undo.step).await?));
        }
        Ok(work)
    }

    /// How many steps have done work, or may have, that nothing would undo. That includes work whose compensation has failed.
    pub fn lasting_work(&self) -> usize {
        let lasts = |step: &&StepState| {
            let is_irreversible =
                step.spec.kind.has_work() && step.has_committed() && step.spec.compensator.is_none();
            is_irreversible || self.state.undo_error(step).is_some()
        };
        self.state.steps.values().filter(lasts).count()
    }

    async fn masked_inputs(&self) -> Result<BTreeMap<String, String>, Error> {
        if self.state.setup.inputs.is_empty() {
            return Ok(BTreeMap::new());
        }
        let inputs = self.journal.values.load_data(self.state.setup.inputs.clone()).await?;
        Ok(gate::preview(&inputs, &self.journal.secrets().await?))
    }

    /// The run as people and scripts see it. Without `artifacts`, each is left null.
    pub async fn report(&self, artifacts: bool) -> Result<RunReport, Error> {
        let mut report = RunReport::with_gates(&self.state, self.gates().await?);
        report.undriven = self.undriven().await?;
        report.inputs = self.masked_inputs().await?;
        let digest = |step: &StepReport| match self.state.steps[&step.path].phase {
            Phase::Done(digest, _) if artifacts => digest,
            _ => None,
        };
        let values = self.artifacts(report.steps.iter().map(digest).collect()).await?;
        for (step, artifact) in report.steps.iter_mut().zip(values) {
            step.artifact = artifact;
            step.chain = Tried::all(self, &step.path);
            step.item = self.item(&step.path).await?;
        }
        Ok(report)
    }
}

/// Ends an overdue run in this state alone, and gives the commit that will record it.
pub(crate) async fn show_deadline(ledger: &LedgerHandle, state: &mut State) -> Result<Option<Commit>, Error> {
    let is_past = |deadline: &Time| *deadline <= ledger.clock().now_in(&state.run, state.now);
    let Some(deadline) = state.deadline().filter(is_past) else { return Ok(None) };
    // A sealed ledger takes no commit, so it shows its runs as they stood.
    if ledger.store().sealed().await?.is_some() {
        return Ok(None);
    }
    let events = advance(state, &Command::Expire, deadline)?;
    Ok(Some(Commit::new(state.now, Command::Expire, events)))
}
