//! What each iteration of a run has said, from the ledger and from the workspaces of those that still run.

use crate::commands::Workspace;
use recoup_common::text::tail;
use recoup_common::{Artifact, LONGEST_LOG};
use recoup_host::IterationId;
use recoup_ledger::{Checkpoint, Error, Log};
use recoup_projector::StepPath;
use recoup_replay::{Account, Activity, ActivityKind, ActivityStatus, AttemptSummary, with_item};
use serde::Serialize;

/// What one iteration said.
#[derive(Serialize)]
pub struct Entry {
    /// Its step.
    pub step: StepPath,
    /// The item that the step is, or lies in.
    pub item: Option<String>,
    /// Its attempt.
    pub attempt: u32,
    /// Its number in that attempt.
    pub iteration: u32,
    /// What it printed, and its critique.
    #[serde(flatten)]
    pub log: Log,
    /// How it ended, if it has.
    pub ending: Option<String>,
}

/// Each iteration in the order that its attempt began, with the attempt's number and its own.
pub fn iterations(account: &Account) -> impl Iterator<Item = (&Activity, u32, u32)> {
    account.activities.iter().flat_map(|activity| {
        let (number, iterations) = match &activity.kind {
            ActivityKind::Attempt(attempt) => (attempt.number, attempt.iterations),
            ActivityKind::Exception(number) => (*number, 1),
            _ => (0, 0),
        };
        (1..=iterations).map(move |iteration| (activity, number, iteration))
    })
}

/// A run, with the workspaces that it has on this machine.
pub struct Live<'a> {
    run: &'a Checkpoint,
    workspaces: Vec<(IterationId, Workspace)>,
}

impl<'a> Live<'a> {
    /// As they are now.
    pub fn of(run: &'a Checkpoint) -> Self {
        let workspaces = Workspace::all(&run.scratch()).into_iter();
        Self { run, workspaces: workspaces.filter_map(|it| Some((it.owner()?, it))).collect() }
    }

    /// What one of the [`iterations`] has said.
    pub async fn entry(&self, activity: &Activity, iteration: u32) -> Result<Entry, Error> {
        match &activity.kind {
            ActivityKind::Attempt(attempt) => {
                entry(self.run, &self.workspaces, (activity, attempt), iteration).await
            }
            ActivityKind::Exception(number) => Ok(exception(self.run, activity, *number)),
            _ => Err(Error::Invalid(format!("{} has no log of that", activity.step))),
        }
    }
}

async fn entry(
    checkpoint: &Checkpoint,
    live: &[(IterationId, Workspace)],
    (activity, attempt): (&Activity, &AttemptSummary),
    iteration: u32,
) -> Result<Entry, Error> {
    let step = activity.step.clone();
    let last = iteration == attempt.iterations;
    let mut logs = checkpoint.logs(&step, attempt.number, iteration).await?;
    // What is running, or was when its driver died, has yet to reach the ledger.
    for (owner, workspace) in live {
        if (&owner.step, owner.attempt, owner.iteration) == (&step, attempt.number, iteration) {
            logs.entry(owner.waits).or_insert_with(|| workspace.log());
        }
    }
    let has_no_copy = logs.values().last().is_none_or(|log| log.stdout.is_empty());
    let mut log = Log::join(logs.into_values());
    if let Artifact::Text(printed) =
        checkpoint.artifact(attempt.artifact.filter(|_| last && has_no_copy)).await?
    {
        // An artifact is stored as it was printed, so here it is masked as any other output was.
        let printed = checkpoint.mask(tail(&String::from_utf8_lossy(&printed), LONGEST_LOG)).await?;
        // A draft whose verifier was unavailable is in the log already.
        if !log.stdout.ends_with(&printed) {
            log.stdout += &printed;
        }
    }
    let ending = match activity.status {
        _ if !last => Some("not accepted".into()),
        ActivityStatus::Open => None,
        ActivityStatus::Lost => Some("lost".into()),
        ActivityStatus::Done | ActivityStatus::Failed | ActivityStatus::Stopped => {
            Some(activity.note.clone())
        }
    };
    // What was printed is worth showing also where a salvage has lost the labels.
    let item = checkpoint.item(&step).await.ok().flatten();
    Ok(Entry { step, item, attempt: attempt.number, iteration, log, ending })
}

/// A failure of the workflow's own code has no output but its message.
fn exception(checkpoint: &Checkpoint, activity: &Activity, number: u32) -> Entry {
    let body = checkpoint.state().steps.get(&activity.step);
    let failed = body.and_then(|body| body.failures.get(number as usize - 1));
    let stderr = failed.map(|failed| failed.failure.to_string()).unwrap_or_default();
    Entry {
        step: activity.step.clone(),
        item: None,
        attempt: number,
        iteration: 1,
        log: Log { stderr, ..Log::default() },
        ending: Some(activity.note.clone()),
    }
}

impl Entry {
    /// Which iteration it is, in words.
    pub fn heading(&self) -> String {
        let Self { step, item, attempt, iteration, .. } = self;
        if step.is_workflow_itself() {
            return format!("{step}, exception {attempt}");
        }
        format!("{}, attempt {attempt}, iteration {iteration}", with_item(step, item.as_deref()))
    }
}
