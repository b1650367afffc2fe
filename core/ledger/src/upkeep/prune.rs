//! Removing ended runs.

use super::{AT_ONCE, Leftovers, gone};
use crate::pools::{PoolBook, settlement, usage_on_record};
use crate::{Checkpoint, runs};
use crate::{Error, LedgerHandle, Summary};
use futures_util::{StreamExt, TryStreamExt, stream};
use recoup_projector::pools::Pools;
use recoup_projector::{RunId, Span};

/// The runs that ended at least this long ago, and have nothing left to signal.
pub async fn prunable(ledger: &LedgerHandle, older_than: Span) -> Result<Vec<RunId>, Error> {
    if let Some(why) = ledger.store().sealed().await? {
        return Err(recoup_store::Error::Sealed(why).into());
    }
    let old = |run: &Summary| run.is_closed() && run.updated + older_than <= ledger.now();
    Ok(runs::summaries_as_of_now(ledger, true).await?.into_iter().filter(old).map(|run| run.run).collect())
}

/// Removes the [`prunable`] runs, and gives their ids, which stay taken.
pub async fn prune(
    ledger: &LedgerHandle,
    older_than: Span,
    leftovers: &dyn Leftovers,
) -> Result<Vec<RunId>, Error> {
    let runs = prunable(ledger, older_than).await?;
    let pools = PoolBook::load(ledger).await?.pools().clone();
    let removals = stream::iter(runs).map(|run| remove(ledger, run, &pools, leftovers)).buffered(AT_ONCE);
    let removed = removals.try_collect::<Vec<_>>().await?.into_iter().flatten().collect();
    // Also if none was removed now, since an earlier call may have been cut short.
    ledger.store().compact().await?;
    Ok(removed)
}

async fn remove(
    ledger: &LedgerHandle,
    run: RunId,
    pools: &Pools,
    leftovers: &dyn Leftovers,
) -> Result<Option<RunId>, Error> {
    let checkpoint = match Checkpoint::recording_deadline(ledger, run.as_str()).await {
        Err(Error::Pruned(_)) => return Ok(None),
        checkpoint => checkpoint?,
    };
    if checkpoint.is_driven().await? {
        return Ok(None);
    }
    leftovers.sweep(checkpoint.clone()).await?;
    // Only its history knows what a hold that a dead driver left has cost.
    for (id, hold) in pools.holds.iter().filter(|(_, hold)| hold.claim.run == run) {
        let usage = usage_on_record(ledger, *id, &hold.claim).await?;
        PoolBook::new(ledger.clone()).commit(&[settlement(*id, usage)]).await?;
    }
    // These only mirror the ledger, and nothing would find them once the run is gone.
    if let Some(records) = ledger.store().folder().map(|folder| folder.join("reroutes")) {
        let steps = records.join(run.as_str());
        let job = records.join(format!("{run}.jsonl"));
        blocking::unblock(move || {
            _ = std::fs::remove_dir_all(steps);
            _ = std::fs::remove_file(job);
        })
        .await;
    }
    let removed = ledger.store().replace(run.as_str(), checkpoint.journal().seq(), gone()).await?;
    Ok(removed.then_some(run))
}
