//! Starting the successor of a run that has ended.
//!
//! A successor's history is a copy of the earlier run's, and then one commit that reopens it. So it inherits all that
//! was spent, and replays alone.

use crate::upkeep::extended;
use crate::{Checkpoint, Error, LedgerHandle};
use recoup_projector::format::Head;
use recoup_projector::{Command, Phase, Refusal, RerunOrder, RunId, State, StepPath, advance};
use recoup_store::Blob;
use serde::Serialize;

/// What a rerun does, as `recoup rerun --dry-run --json` prints it.
#[derive(Debug, Clone, PartialEq, Serialize)]
pub struct Successor {
    /// Its id.
    pub run: RunId,
    /// The run that it goes on from.
    pub previous: RunId,
    /// The steps that the earlier run met, in that order.
    pub steps: Vec<Inherited>,
}

/// What becomes of one step in a successor.
#[derive(Debug, Clone, PartialEq, Serialize)]
pub struct Inherited {
    /// The step.
    pub step: StepPath,
    /// The item that it is, or lies in.
    pub item: Option<String>,
    /// `keep`, for as long as it is given the same; `run`; or `ask`, if a person is asked before it runs.
    pub action: &'static str,
}

/// The id that a successor gets if none is named. One that an earlier call left unmade comes first.
pub fn next_id(state: &State) -> Result<RunId, Error> {
    let numbered = || Ok(format!("{}.{}", state.origin(), state.line.len() + 2).parse()?);
    state.successor.clone().map_or_else(numbered, Ok)
}

/// Decides a rerun, and writes nothing.
pub async fn plan(run: &Checkpoint, order: &RerunOrder) -> Result<Successor, Error> {
    let mut state = run.state().clone();
    let now = run.journal().now();
    advance(&mut state, &hand_over(run, order).await?, now)?;
    advance(&mut state, &Command::Rerun(Box::new(order.clone())), now)?;
    let mut met: Vec<_> = state.steps.iter().filter(|(path, _)| !path.is_workflow_itself()).collect();
    met.retain(|(_, step)| !step.spec.kind.holds_steps() || step.phase == Phase::Idle);
    met.sort_by_key(|(_, step)| step.order);
    let mut steps = Vec::new();
    for (path, step) in met {
        let action = match step.phase {
            Phase::Done(..) => "keep",
            _ if step.doubts > 0 || step.suspicion.is_some() || state.would_repeat_timeout(path) => "ask",
            _ => "run",
        };
        steps.push(Inherited { step: path.clone(), item: run.item(path).await?, action });
    }
    Ok(Successor { run: order.run.clone(), previous: run.state().run.clone(), steps })
}

/// Names the successor in the earlier run, and then makes it. If it is cut short, the same call again goes on.
/// `blobs` are the values that the order names.
pub async fn start(run: &Checkpoint, order: RerunOrder, blobs: Vec<Blob>) -> Result<Successor, Error> {
    let planned = plan(run, &order).await?;
    let (previous, store) = (&planned.previous, run.ledger().store());
    if let Some(why) = store.sealed().await? {
        return Err(recoup_store::Error::Sealed(why).into());
    }
    run.journal().submit(hand_over(run, &order).await?).await?;
    let (_, commits) = run.ledger().read(previous, Head::default()).await?;
    for key in store.blob_keys(previous.as_str()).await? {
        if let Some(Some(bytes)) = store.blobs(previous.as_str(), vec![key.clone()]).await?.pop() {
            store.attach(planned.run.as_str(), Blob { key, bytes }).await?;
        }
    }
    for blob in blobs {
        store.attach(planned.run.as_str(), blob).await?;
    }
    let mut state = State::new(previous.clone());
    for commit in &commits {
        commit.events.iter().for_each(|event| state.apply(event, commit.at));
    }
    let rerun = Command::Rerun(Box::new(order));
    let now = run.journal().now();
    advance(&mut state.clone(), &rerun, now)?;
    // A run that was pruned meanwhile may have lost values before they were copied.
    run.ledger().read(previous, Head::default()).await?;
    if !store.replace(planned.run.as_str(), 0, extended(commits, state, Some(rerun), now)).await? {
        return Err(taken(&planned.run));
    }
    Ok(planned)
}

/// The command by which a run names its successor.
async fn hand_over(run: &Checkpoint, order: &RerunOrder) -> Result<Command, Error> {
    let state = run.state();
    let mut void = None;
    if let Some(named) = &state.successor {
        match line_of(run.ledger(), named).await {
            Ok(None) => {}
            Ok(Some(line)) if line.last() != Some(&state.run) => void = Some(named.clone()),
            Ok(Some(_)) | Err(Error::Pruned(_)) => return Err(Refusal::HasSuccessor(named.clone()).into()),
            Err(error) => return Err(error),
        }
    }
    if line_of(run.ledger(), &order.run).await?.is_some() {
        return Err(taken(&order.run));
    }
    Ok(Command::Succeed { successor: order.run.clone(), by: order.by.clone(), void })
}

/// The predecessors of a run, if there is such a run.
async fn line_of(ledger: &LedgerHandle, run: &RunId) -> Result<Option<Vec<RunId>>, Error> {
    Ok(ledger.journal(run).await?.peek(|state| state.started.map(|_| state.line.clone())))
}

fn taken(run: &RunId) -> Error {
    Error::Invalid(format!("there is already a run {run}; name another id for the successor"))
}
