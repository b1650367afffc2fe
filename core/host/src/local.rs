//! What a run has done on this machine outside its ledger. Drivers must ask about it, but know no files.

use futures_lite::future::Boxed;
use recoup_ledger::{Checkpoint, Error};
use recoup_projector::{Cost, Digest, State, StepPath};
use serde::{Deserialize, Serialize};

/// Starts the name of a compensator that also has local work to undo. Such work is always a job's branch.
const UNDO: &str = "branch ";

/// One iteration of one step.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct IterationId {
    /// The step.
    pub step: StepPath,
    /// Its attempt, from 1.
    pub attempt: u32,
    /// The iteration of that attempt, from 1.
    pub iteration: u32,
    /// How often the step had been put off, by a wait or for cost, since an iteration runs again after each.
    #[serde(default)]
    pub waits: u32,
}

impl IterationId {
    /// Whether its step has not run again since.
    pub fn is_latest_execution(&self, state: &State) -> bool {
        state.steps.get(&self.step).is_some_and(|step| step.resumed_after <= self.waits)
    }
}

/// What an iteration has said in its files, which its driver may not have passed on.
pub struct LastWords {
    /// The iteration.
    pub iteration: IterationId,
    /// Whether its work has landed.
    pub has_landed: bool,
    /// What it has cost, if this is its latest execution.
    pub cost: Option<Cost>,
}

/// The processes, files and branches of runs on this machine.
pub trait LocalWork: Send + Sync {
    /// Ends the processes of the iterations that this checkpoint shows as running or stopped, whose driver has died.
    fn end_orphans(&self, run: Checkpoint) -> Boxed<()>;

    /// What the iterations that a dead driver left have said. It may block.
    fn last_words(&self, run: &Checkpoint) -> Vec<LastWords>;

    /// Whether any process of this step's is alive.
    fn is_at_work(&self, run: Checkpoint, step: StepPath) -> Boxed<bool>;

    /// The iterations of the run that started this process.
    fn enclosing(&self, run: &Checkpoint) -> Vec<IterationId>;

    /// Undoes the work that a stored value describes. The inner error says why the work stays.
    fn undo(&self, run: Checkpoint, record: Digest) -> Boxed<Result<Result<(), String>, Error>>;
}

/// The name of a compensator that does what the host's own does, if there is one, and then has
/// [`LocalWork::undo`] called with `record`.
pub fn also_undoing(own: Option<&str>, record: Digest) -> String {
    format!("{UNDO}{record} {}", own.unwrap_or_default())
}

/// The two parts of such a name. The host's own may be empty.
pub fn split_compensator(name: &str) -> (Option<Digest>, &str) {
    let parts = name.strip_prefix(UNDO).and_then(|rest| rest.split_once(' '));
    match parts.map(|(record, own)| (record.parse(), own)) {
        Some((Ok(record), own)) => (Some(record), own),
        _ => (None, name),
    }
}
