//! Finding runs, looking at them, and ending them.

use super::{AsyncLedger, Checkpoint, Gate, RunReport, SECRET, Summary};
use crate::{Error, RunId};
use futures_lite::future::block_on;
use futures_util::{Stream, StreamExt, TryFutureExt, TryStreamExt, stream};
use recoup_projector::{Command, Commit, Event, format::Head};
use recoup_replay::History;
use std::collections::HashMap;

impl AsyncLedger {
    /// Every run, oldest first.
    pub async fn list(&self) -> Result<Vec<Summary>, Error> {
        self.with_drivers(self.summaries(true).await?).await
    }

    /// The runs that have not ended, oldest first: what a host picks up after a restart.
    pub async fn unfinished(&self) -> Result<Vec<Summary>, Error> {
        let mut runs = self.summaries(false).await?;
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

    pub(crate) async fn summaries(&self, closed_too: bool) -> Result<Vec<Summary>, Error> {
        let mut runs = Vec::new();
        for (stream, tip) in self
            .store()
            .list(closed_too)
            .await?
            .into_iter()
            .filter(|(name, tip)| name != SECRET && tip.len > 0)
        {
            let mut summary = Summary::from_label(&stream, &tip.label)?;
            if summary.deadline.is_some_and(|deadline| deadline <= self.now()) {
                summary = Summary::of(self.checkpoint(&stream).await?.state());
            }
            runs.push(summary);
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

    /// A run as of now. If its deadline has passed, that is recorded first.
    pub async fn checkpoint(&self, run: &str) -> Result<Checkpoint, Error> {
        Ok(Checkpoint::of(self.existing(&run.parse()?).await?))
    }

    /// A run's checkpoint as of now, with its artifacts.
    pub async fn status(&self, run: &str) -> Result<RunReport, Error> {
        self.checkpoint(run).await?.report(true).await
    }

    /// A run's commits.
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
        // Only a run that may be overdue is worth folding, to record its deadline.
        if at + setup.budget.timeout <= self.now()
            && !events.any(|(_, event)| matches!(event, Event::Ended { .. }))
        {
            commits = self.read(&self.existing(&run).await?.run, Head::default()).await?.1;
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
