//! Finding runs, looking at them, and ending them.
//!
//! Looking writes nothing, so a wrong clock does no lasting harm. An overdue run is only shown as timed out.

use super::{AsyncLedger, Checkpoint, Gate, RunReport, SECRET, Summary};
use crate::{Error, RunId};
use futures_lite::future::block_on;
use futures_util::{Stream, StreamExt, TryFutureExt, TryStreamExt, stream};
use recoup_projector::{Command, Commit, Event, State, Time, advance, format::Head};
use recoup_replay::History;
use std::collections::HashMap;

impl AsyncLedger {
    /// Every run, oldest first.
    pub async fn list(&self) -> Result<Vec<Summary>, Error> {
        self.with_drivers(self.summaries_as_of_now(true).await?).await
    }

    /// The runs that have not ended, oldest first: what a host picks up after a restart.
    pub async fn unfinished(&self) -> Result<Vec<Summary>, Error> {
        let mut runs = self.summaries_as_of_now(false).await?;
        runs.retain(|run| !run.status.has_ended());
        self.with_drivers(runs).await
    }

    /// Adds what labels do not say: whether a driver has died, and in format 1, why one left.
    async fn with_drivers(&self, mut runs: Vec<Summary>) -> Result<Vec<Summary>, Error> {
        let mut lives = HashMap::new();
        for run in runs.iter_mut().filter(|run| !run.status.has_ended() && run.undriven.is_none()) {
            if let Some(lease) = &run.driver {
                if !lives.contains_key(lease) {
                    lives.insert(lease.clone(), self.lives_elsewhere(lease).await?);
                }
                if lives[lease] {
                    continue;
                }
            }
            run.undriven = self.checkpoint(run.run.as_str()).await?.undriven().await?;
        }
        Ok(runs)
    }

    async fn summaries_as_of_now(&self, closed_too: bool) -> Result<Vec<Summary>, Error> {
        let mut runs = self.summaries(closed_too).await?;
        for run in &mut runs {
            if run.deadline.is_some_and(|deadline| deadline <= self.clock().now_in(&run.run, run.updated)) {
                *run = Summary::of(self.checkpoint(run.run.as_str()).await?.state());
            }
        }
        Ok(runs)
    }

    /// The runs as they were last recorded.
    pub(crate) async fn summaries(&self, closed_too: bool) -> Result<Vec<Summary>, Error> {
        let mut runs = Vec::new();
        for (stream, tip) in self
            .store()
            .list(closed_too)
            .await?
            .into_iter()
            .filter(|(name, tip)| name != SECRET && tip.len > 0)
        {
            runs.push(Summary::from_label(&stream, &tip.label)?);
        }
        runs.sort_by(|a, b| (a.started, &a.run).cmp(&(b.started, &b.run)));
        Ok(runs)
    }

    /// Every open gate.
    pub async fn inbox(&self) -> Result<Vec<Gate>, Error> {
        let mut gates = Vec::new();
        for run in self.summaries(false).await?.into_iter().filter(|run| run.gates > 0) {
            gates.extend(self.checkpoint(run.run.as_str()).await?.gates().await?);
        }
        Ok(gates)
    }

    /// A run as of now. If its deadline has passed, it is shown as timed out.
    pub async fn checkpoint(&self, run: &str) -> Result<Checkpoint, Error> {
        let mut checkpoint = Checkpoint::of(self.existing(&run.parse()?).await?);
        self.expire(&mut checkpoint.state).await?;
        Ok(checkpoint)
    }

    /// As [`checkpoint`](Self::checkpoint), for those who act on an ending: the deadline is recorded first.
    pub(crate) async fn record_deadline(&self, run: &str) -> Result<Checkpoint, Error> {
        let journal = self.existing(&run.parse()?).await?;
        journal.refresh().await?;
        Ok(Checkpoint::of(journal))
    }

    /// Ends an overdue run in this state alone, and gives the commit that will record it.
    async fn expire(&self, state: &mut State) -> Result<Option<Commit>, Error> {
        let is_past = |deadline: &Time| *deadline <= self.clock().now_in(&state.run, state.now);
        let Some(deadline) = state.deadline().filter(is_past) else { return Ok(None) };
        // A sealed ledger shows its runs as they stood.
        if self.store().sealed().await?.is_some() {
            return Ok(None);
        }
        let events = advance(state, &Command::Expire, deadline)?;
        Ok(Some(Commit::new(state.now, Command::Expire, events)))
    }

    /// A run's checkpoint as of now, with its artifacts.
    pub async fn status(&self, run: &str) -> Result<RunReport, Error> {
        self.checkpoint(run).await?.report(true).await
    }

    /// A run's commits. An overdue run's end with the one that will record its deadline.
    pub async fn history(&self, run: &str) -> Result<History, Error> {
        let run: RunId = run.parse()?;
        let (_, commits) = self.read(&run, Head::default()).await?;
        self.as_of_now(run, commits).await
    }

    async fn as_of_now(&self, run: RunId, mut commits: Vec<Commit>) -> Result<History, Error> {
        let mut events =
            commits.iter().flat_map(|commit| commit.events.iter().map(|event| (commit.at, event)));
        let Some((at, Event::RunStarted { setup, .. })) = events.next() else {
            return Err(Error::NoSuchRun(run));
        };
        // Only a run that may be overdue is worth folding.
        let deadline = at + setup.budget.timeout;
        if !events.any(|(_, event)| matches!(event, Event::Ended { .. }))
            && deadline <= self.clock().now_in(&run, at)
        {
            let mut state = State::new(run.clone());
            for commit in &commits {
                commit.events.iter().for_each(|event| state.apply(event, commit.at));
            }
            commits.extend(self.expire(&mut state).await?);
        }
        Ok(History { run, commits })
    }

    /// Every run's commits, oldest run first. A few are read and checked ahead, on other threads.
    pub fn histories(&self) -> impl Stream<Item = Result<History, Error>> + Unpin {
        let each = move |Summary { run, .. }| {
            let read = self.read(&run, Head::default());
            Ok(blocking::unblock(|| block_on(read))
                .and_then(move |(_, commits)| self.as_of_now(run, commits)))
        };
        let reads =
            self.summaries(true).map_ok(move |runs| stream::iter(runs).map(each)).try_flatten_stream();
        Box::pin(reads.try_buffered(3))
    }

    /// Ends a run, also one that another process drives. Nothing is compensated.
    pub async fn cancel(&self, run: &str, by: &str) -> Result<Checkpoint, Error> {
        let journal = self.existing(&run.parse()?).await?;
        journal.submit(Command::Cancel { by: by.to_owned() }).await?;
        Ok(Checkpoint::of(journal))
    }
}
