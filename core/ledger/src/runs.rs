//! Finding runs, looking at them, and ending them.
//!
//! Looking writes nothing, so a wrong clock does no lasting harm. An overdue run is only shown as timed out.

use crate::Error;
use crate::checkpoint::{WaitsFor, show_deadline};
use crate::clock::timestamp;
use crate::handle::is_a_run;
use crate::{Checkpoint, Gate, LedgerHandle, Summary};
use futures_lite::future::block_on;
use futures_util::{Stream, StreamExt, TryFutureExt, TryStreamExt, stream};
use recoup_common::Artifact;
use recoup_common::text::amount;
use recoup_projector::format::Head;
use recoup_projector::{Command, Commit, Event, Label, RunId, State, Time};
use recoup_replay::History;
use std::collections::{HashMap, HashSet};

/// With the limit on how many are held, this bounds what senders can make a run keep waiting.
pub const LARGEST_MESSAGE: usize = 1 << 20;

/// Every run, oldest first.
pub async fn list(ledger: &LedgerHandle) -> Result<Vec<Summary>, Error> {
    let mut runs = summaries_as_of_now(ledger, true).await?;
    for run in runs.iter_mut().filter(|run| run.cost.is_none()) {
        // A listing shows a damaged run too.
        run.cost = Checkpoint::load(ledger, run.run.as_str()).await.ok().map(|run| run.state().spent.cost);
    }
    with_drivers(ledger, runs).await
}

/// The runs that have not ended, oldest first: what a host picks up after a restart.
pub async fn unfinished(ledger: &LedgerHandle) -> Result<Vec<Summary>, Error> {
    let mut runs = summaries_as_of_now(ledger, false).await?;
    runs.retain(|run| !run.status.has_ended());
    with_drivers(ledger, runs).await
}

/// Adds what labels do not say: whether a driver has died, and in format 1, why one left and which gate is open.
pub async fn with_drivers(ledger: &LedgerHandle, mut runs: Vec<Summary>) -> Result<Vec<Summary>, Error> {
    let mut lives = HashMap::new();
    for run in runs.iter_mut().filter(|run| !run.status.has_ended() && run.undriven.is_none()) {
        if let Some(lease) = &run.driver {
            if !lives.contains_key(lease) {
                lives.insert(lease.clone(), ledger.lives_elsewhere(lease).await?);
            }
            if lives[lease] {
                continue;
            }
        }
        run.undriven = Checkpoint::load(ledger, run.run.as_str()).await?.undriven().await?;
    }
    for run in runs.iter_mut().filter(|run| run.gates > 0 && run.waits_for.is_empty()) {
        run.waits_for = Checkpoint::load(ledger, run.run.as_str()).await?.state().first_waits();
    }
    Ok(runs)
}

pub(crate) async fn summaries_as_of_now(
    ledger: &LedgerHandle,
    closed_too: bool,
) -> Result<Vec<Summary>, Error> {
    let mut runs = summaries(ledger, closed_too).await?;
    for run in &mut runs {
        if run.deadline.is_some_and(|deadline| deadline <= ledger.clock().now_in(&run.run, run.updated)) {
            *run = Summary::of(Checkpoint::load(ledger, run.run.as_str()).await?.state());
        }
    }
    Ok(runs)
}

/// The runs as they were last recorded.
pub async fn summaries(ledger: &LedgerHandle, closed_too: bool) -> Result<Vec<Summary>, Error> {
    let mut runs = Vec::new();
    for (stream, tip) in
        ledger.store().list(closed_too).await?.into_iter().filter(|(name, tip)| is_a_run(name) && tip.len > 0)
    {
        runs.push(Summary::from_label(&stream, &tip.label)?);
    }
    runs.sort_by(|a, b| (a.started, &a.run).cmp(&(b.started, &b.run)));
    Ok(runs)
}

/// Every open gate. Of those that one pool has caused alike, only the first is given.
pub async fn inbox(ledger: &LedgerHandle) -> Result<Vec<Gate>, Error> {
    let mut gates = Vec::new();
    for run in summaries(ledger, false).await?.into_iter().filter(|run| run.gates > 0) {
        gates.extend(Checkpoint::load(ledger, run.run.as_str()).await?.gates().await?);
    }
    let mut shown = HashSet::new();
    gates.retain(|gate| gate.shared_cause().is_none_or(|cause| shown.insert(cause)));
    Ok(gates)
}

/// A run's commits. An overdue run's end with the one that will record its deadline.
pub async fn history(ledger: &LedgerHandle, run: &str) -> Result<History, Error> {
    let run: RunId = run.parse()?;
    let (_, commits) = ledger.read(&run, Head::default()).await?;
    as_of_now(ledger, run, commits).await
}

/// When the run began and when its time is up, unless it has ended.
fn span_of(run: &RunId, commits: &[Commit]) -> Result<Option<(Time, Time)>, Error> {
    let mut events = commits.iter().flat_map(|commit| commit.events.iter().map(|event| (commit.at, event)));
    let Some((mut began, Event::RunStarted { setup, .. })) = events.next() else {
        return Err(Error::NoSuchRun(run.clone()));
    };
    let mut has_ended = false;
    for (time, event) in events {
        match event {
            Event::Ended { .. } => has_ended = true,
            Event::Rerun { .. } => (began, has_ended) = (time, false),
            _ => {}
        }
    }
    Ok((!has_ended).then_some((began, began + setup.budget.timeout)))
}

async fn as_of_now(ledger: &LedgerHandle, run: RunId, mut commits: Vec<Commit>) -> Result<History, Error> {
    // Only a run that may be overdue is worth folding.
    let span = span_of(&run, &commits)?;
    if span.is_some_and(|(began, deadline)| deadline <= ledger.clock().now_in(&run, began)) {
        let mut state = State::new(run.clone());
        for commit in &commits {
            commit.events.iter().for_each(|event| state.apply(event, commit.at));
        }
        if let Some(expiry) = show_deadline(ledger, &mut state).await? {
            commits.push(expiry);
        }
    }
    Ok(History { run, commits })
}

/// Every run's commits, oldest run first. A few are read and checked ahead, on other threads. A run that is
/// pruned meanwhile is left out.
pub fn histories(ledger: &LedgerHandle) -> impl Stream<Item = Result<History, Error>> + Unpin {
    let each = move |Summary { run, .. }| {
        let read = ledger.read(&run, Head::default());
        Ok(blocking::unblock(|| block_on(read)).and_then(move |(_, commits)| as_of_now(ledger, run, commits)))
    };
    let reads = summaries(ledger, true).map_ok(move |runs| stream::iter(runs).map(each)).try_flatten_stream();
    Box::pin(reads.try_buffered(3).filter(|read| std::future::ready(!matches!(read, Err(Error::Pruned(_))))))
}

/// Ends a run, also one that another process drives. Nothing is compensated.
pub async fn cancel(ledger: &LedgerHandle, run: &str, by: &str) -> Result<Checkpoint, Error> {
    let journal = ledger.existing(&run.parse()?).await?;
    journal.submit(Command::Cancel { by: by.to_owned() }).await?;
    Ok(Checkpoint::of(journal))
}

/// Sends a run a message, and returns once that is on disk. `false` means that it has had one with this key on this
/// topic, so that nothing changed.
pub async fn send(
    ledger: &LedgerHandle,
    run: &str,
    topic: &str,
    value: &Artifact,
    key: Option<&str>,
) -> Result<bool, Error> {
    let topic: Label = topic.parse()?;
    let invalid = |why: &str| Err(Error::Invalid(why.into()));
    if value.bytes().len() > LARGEST_MESSAGE {
        return invalid("a message is limited to 1 MiB; send the name of a file instead");
    }
    if key.is_some_and(|key| key.trim().is_empty()) {
        return invalid(
            "a message's key is empty, so every later message like it would be dropped as a repeat",
        );
    }
    let journal = ledger.existing(&run.parse()?).await?;
    let sealed = journal.values.seal(value);
    let Some(value) = sealed.digest else {
        return invalid("a message cannot be null, since that is what a receive gives on its timeout");
    };
    let key = key.map(|key| journal.values.digest(format!("message {topic} {key}").as_bytes()));
    let events = journal.submit_with(Command::Send { topic, value, key }, sealed.blobs()).await?;
    Ok(!events.is_empty())
}

impl Summary {
    /// As `recoup list --json` prints it.
    pub fn json(&self) -> serde_json::Value {
        serde_json::json!({
            "run": self.run,
            "status": self.status,
            "started": timestamp(self.started),
            "updated": timestamp(self.updated),
            "cost": self.cost.map(amount),
            "gates": self.gates,
            "undriven": self.undriven,
            "waits_for": WaitsFor::all(&self.run, self.waits_for.clone()),
        })
    }
}
