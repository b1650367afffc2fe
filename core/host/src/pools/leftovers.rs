//! What dead processes have left in the pools.

use crate::local::LocalWork;
use recoup_ledger::pools::{settlement, usage_on_record};
use recoup_ledger::{Checkpoint, Error, LedgerHandle};
use recoup_projector::pools::{Hold, PoolCommand, Pools};
use recoup_projector::{Upshot, Usage};
use std::collections::BTreeSet;
use std::sync::Arc;

/// The commands that take dead processes out of the line, and settle their holds by what their runs recorded.
pub async fn leftovers(
    ledger: &LedgerHandle,
    local: &Arc<dyn LocalWork>,
    pools: &Pools,
) -> Result<Vec<PoolCommand>, Error> {
    let seats = pools.line.values().map(|seat| &seat.lease);
    let leases: BTreeSet<_> = pools.holds.values().map(|hold| &hold.lease).chain(seats).collect();
    let mut dead = BTreeSet::new();
    for lease in leases {
        if !ledger.is_own(lease) && !ledger.lives_elsewhere(lease).await? {
            dead.insert(lease);
        }
    }
    let gone = pools.line.values().filter(|seat| dead.contains(&seat.lease));
    let mut commands: Vec<_> = gone.map(|seat| PoolCommand::Leave { id: seat.id }).collect();
    let holds: Vec<_> = pools.holds.iter().filter(|(_, hold)| dead.contains(&hold.lease)).collect();
    for (id, hold) in holds {
        match settle(ledger, local, *id, hold).await {
            // One run that cannot be read must not close its pools to all others.
            Err(Error::Store(recoup_store::Error::Damaged(_))) => {
                commands.push(settlement(*id, Some(Usage { cost: None, upshot: Upshot::CutOff })))
            }
            command => commands.extend(command?),
        }
    }
    Ok(commands)
}

/// `None` means that the iteration's command has outlived its driver, and so still fills its slot.
async fn settle(
    ledger: &LedgerHandle,
    local: &Arc<dyn LocalWork>,
    id: u64,
    hold: &Hold,
) -> Result<Option<PoolCommand>, Error> {
    let mut usage = usage_on_record(ledger, id, &hold.claim).await?;
    let step = &hold.claim.step;
    if let Some(Usage { cost, upshot: Upshot::Running | Upshot::CutOff | Upshot::Stopped }) = &mut usage
        && let Ok(run) = Checkpoint::load(ledger, hold.claim.run.as_str()).await
        && run.state().usage_of(step, id).is_some()
    {
        if local.is_at_work(run.clone(), step.clone()).await {
            return Ok(None);
        }
        let (local, path) = (local.clone(), step.clone());
        let words = blocking::unblock(move || local.last_words(&run)).await;
        *cost = words
            .iter()
            .filter(|words| words.iteration.step == path)
            .map(|words| words.cost)
            .fold(*cost, Ord::max);
    }
    Ok(Some(settlement(id, usage)))
}
