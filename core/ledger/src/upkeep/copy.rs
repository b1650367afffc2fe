//! Backing a ledger up, and moving it.
//!
//! Two ledgers that could both drive one run would each spend its budget. So whichever must not
//! drive is sealed: it can be read, and takes no commit.

use super::{AT_ONCE, BACKUP, Leftovers, UNFINISHED, extended, extended_pools, gone};
use crate::handle::{ACCESS, POOLS, chained, is_a_run};
use crate::{Error, LedgerHandle};
use crate::{pools, runs};
use futures_util::{StreamExt, TryStreamExt, stream};
use recoup_projector::format::Head;
use recoup_projector::pools::PoolCommand;
use recoup_projector::{Command, State};
use recoup_store::{Blob, Tail};
use std::path::Path;

/// Copies every run into an empty ledger, while other processes go on working. Each run is whole
/// as of some moment during the call. The copy is sealed. Gives the number of runs.
pub async fn backup(ledger: &LedgerHandle, to: &LedgerHandle) -> Result<usize, Error> {
    if let Some(why) = ledger.store().sealed().await?.filter(|why| why.starts_with(UNFINISHED)) {
        return Err(recoup_store::Error::Sealed(why).into());
    }
    let filling = claim(to, &ledger.address(), None).await?;
    let runs = fill(ledger, to, false).await?;
    reseal(to, Some(&filling), Some(BACKUP)).await.map(|()| runs)
}

/// Moves every run to an empty ledger, with its hashes unchanged, and seals this one. If it is cut
/// short, the same call again goes on. Gives the number of runs.
///
/// If this is a backup, its unfinished runs may have gone on since, so their irreversible steps are in doubt, and
/// so is what its pools have spent.
pub async fn copy(
    ledger: &LedgerHandle,
    to: &LedgerHandle,
    leftovers: &dyn Leftovers,
) -> Result<usize, Error> {
    let restores = is_backup(ledger).await?;
    hand_over(ledger, (&ledger.address(), ledger.home()), to, leftovers, async || {
        fill(ledger, to, restores).await
    })
    .await
}

/// Whether a ledger is a backup.
pub async fn is_backup(ledger: &LedgerHandle) -> Result<bool, Error> {
    Ok(ledger.store().sealed().await?.as_deref() == Some(BACKUP))
}

/// Seals this ledger, which people know as `from` and which has that `home`, has `fill` fill the
/// other, and only then lets that one drive.
pub(super) async fn hand_over<T>(
    ledger: &LedgerHandle,
    (from, home): (&str, Option<&Path>),
    to: &LedgerHandle,
    leftovers: &dyn Leftovers,
    fill: impl AsyncFnOnce() -> Result<T, Error>,
) -> Result<T, Error> {
    let moved = format!("its runs have moved to {}", to.address());
    let seal = ledger.store().sealed().await?;
    if let Some(why) = seal.as_ref().filter(|why| **why != moved && *why != BACKUP) {
        return Err(recoup_store::Error::Sealed(why.clone()).into());
    }
    check_undriven(ledger).await?;
    let filling = claim(to, from, seal.as_ref().filter(|why| **why == moved)).await?;
    if seal.is_none() {
        reseal(ledger, None, Some(&moved)).await?;
    }
    let filled = async {
        // A driver may have come just before the seal.
        check_undriven(ledger).await?;
        if let Some((from, to)) = home.zip(to.home()) {
            leftovers.carry_over(from, to).await?;
        }
        fill().await
    }
    .await;
    match filled {
        Ok(_) => reseal(to, Some(&filling), None).await?,
        Err(_) if seal.is_some() => {}
        Err(_) => _ = reseal(ledger, Some(&moved), None).await,
    }
    filled
}

async fn check_undriven(ledger: &LedgerHandle) -> Result<(), Error> {
    for lease in
        runs::summaries(ledger, false).await.unwrap_or_default().into_iter().filter_map(|run| run.driver)
    {
        if ledger.lives_elsewhere(&lease).await? {
            return Err(recoup_projector::Refusal::Driven(lease).into());
        }
    }
    Ok(())
}

/// Seals an empty ledger until it is filled, or takes up one that `source` had begun to fill. A source that
/// is sealed as `moved` can only do that: another ledger of the same name may already drive its runs.
///
/// Only one process may fill it, or one that failed could unseal the source behind one that finished.
async fn claim(ledger: &LedgerHandle, source: &str, moved: Option<&String>) -> Result<String, Error> {
    let begun = format!("{UNFINISHED}{source}, begun by ");
    let seal = ledger.store().sealed().await?;
    let refusal = |why: &str| Err(Error::Invalid(format!("{} {why}", ledger.address())));
    if let Some(lease) = seal.as_ref().and_then(|seal| seal.strip_prefix(&begun)) {
        if ledger.lives_elsewhere(&lease.parse()?).await? {
            return refusal("is being filled by another process");
        }
    } else if seal.is_some() || ledger.address() == source || !ledger.store().list(true).await?.is_empty() {
        return refusal("is in use; name a new ledger");
    } else if let Some(why) = moved {
        return Err(recoup_store::Error::Sealed(why.clone()).into());
    }
    let filling = begun + ledger.lease().await?.as_str();
    reseal(ledger, seal.as_deref(), Some(&filling)).await.map(|()| filling)
}

async fn reseal(ledger: &LedgerHandle, from: Option<&str>, to: Option<&str>) -> Result<(), Error> {
    if ledger.store().seal(from.map(str::to_owned), to.map(str::to_owned)).await? {
        return Ok(());
    }
    Err(Error::Invalid(format!("{} is sealed, or another process is copying it", ledger.address())))
}

async fn fill(ledger: &LedgerHandle, to: &LedgerHandle, restores: bool) -> Result<usize, Error> {
    // Or a ledger that had lost a run would become one that seems whole.
    ledger.store().check().await?;
    let one = async |stream: String| {
        // A backup may hold tokens that have been revoked since.
        if restores && stream == ACCESS {
            return Ok(0);
        }
        let mut tail = ledger.store().read(&stream, 0).await?.unwrap_or_default();
        chained(&stream, Head::default(), &tail)?;
        let is_run = is_a_run(&stream) && tail.tip.len > 0;
        if restores && is_run && !tail.tip.closed {
            tail = restored(ledger, &stream, to).await?;
        } else if restores && stream == POOLS {
            let (commits, pools) = pools::history(ledger).await?;
            tail = extended_pools(commits, pools, vec![PoolCommand::Doubt { all: false }], to.now());
        }
        // Listed after the commits are read, so that all they name is among them.
        let keys = ledger.store().blob_keys(&stream).await?;
        send(ledger, to, &stream, tail, keys).await?;
        if is_run && length(ledger, &stream).await? == 0 {
            // It was pruned meanwhile, so some of its values may not have come.
            return send(ledger, to, &stream, gone(), Vec::new()).await.map(|()| 0);
        }
        Ok(usize::from(is_run))
    };
    let streams = stream::iter(ledger.store().list(true).await?).map(|(stream, _)| one(stream));
    Ok(streams.buffer_unordered(AT_ONCE).try_collect::<Vec<_>>().await?.into_iter().sum())
}

async fn restored(ledger: &LedgerHandle, stream: &str, to: &LedgerHandle) -> Result<Tail, Error> {
    let mut state = State::new(stream.parse()?);
    let (_, commits) = ledger.read(&state.run, Head::default()).await?;
    for commit in &commits {
        commit.events.iter().for_each(|event| state.apply(event, commit.at));
    }
    Ok(extended(commits, state, Some(Command::Restore), to.now()))
}

async fn length(ledger: &LedgerHandle, stream: &str) -> Result<u64, Error> {
    Ok(ledger.tip(stream).await?.map_or(0, |tip| tip.len))
}

/// Puts a stream in another ledger, with these of its blobs.
pub(super) async fn send(
    ledger: &LedgerHandle,
    to: &LedgerHandle,
    stream: &str,
    tail: Tail,
    keys: Vec<Vec<u8>>,
) -> Result<(), Error> {
    if !to.store().replace(stream, length(to, stream).await?, tail).await? {
        return Err(Error::Invalid(format!("another process is filling {}", to.address())));
    }
    for key in keys {
        if let Some(Some(bytes)) = ledger.store().blobs(stream, vec![key.clone()]).await?.pop() {
            to.store().attach(stream, Blob { key: key.clone(), bytes }).await?;
        }
    }
    Ok(())
}
