//! Removing ended runs.

use super::AT_ONCE;
use crate::ledger::{AsyncLedger, Summary};
use crate::{Error, RunId, Span};
use futures_util::{StreamExt, TryStreamExt, stream};
use recoup_store::{Tail, Tip};

impl AsyncLedger {
    /// The runs that ended at least this long ago, and have nothing left to signal.
    pub async fn prunable(&self, older_than: Span) -> Result<Vec<RunId>, Error> {
        if let Some(why) = self.store().sealed().await? {
            return Err(recoup_store::Error::Sealed(why).into());
        }
        let old = |run: &Summary| run.is_closed() && run.updated + older_than <= self.now();
        Ok(self.list().await?.into_iter().filter(old).map(|run| run.run).collect())
    }

    /// Removes the [`prunable`](Self::prunable) runs, and gives their ids, which stay taken.
    pub async fn prune(&self, older_than: Span) -> Result<Vec<RunId>, Error> {
        let removals =
            stream::iter(self.prunable(older_than).await?).map(|run| self.remove(run)).buffered(AT_ONCE);
        Ok(removals.try_collect::<Vec<_>>().await?.into_iter().flatten().collect())
    }

    async fn remove(&self, run: RunId) -> Result<Option<RunId>, Error> {
        let checkpoint = match self.record_deadline(run.as_str()).await {
            Err(Error::Pruned(_)) => return Ok(None),
            checkpoint => checkpoint?,
        };
        if checkpoint.is_driven().await? {
            return Ok(None);
        }
        checkpoint.sweep().await?;
        let removed = self.store().replace(run.as_str(), checkpoint.journal.seq(), gone()).await?;
        if let Some(records) = self.store().folder().filter(|_| removed).map(|folder| folder.join("reroutes"))
        {
            let (steps, job) = (records.join(run.as_str()), records.join(format!("{run}.jsonl")));
            blocking::unblock(move || _ = (std::fs::remove_dir_all(steps), std::fs::remove_file(job))).await;
        }
        Ok(removed.then_some(run))
    }
}

/// What stands in place of a run that is gone.
pub(super) fn gone() -> Tail {
    Tail { commits: Vec::new(), tip: Tip { closed: true, ..Tip::default() } }
}
