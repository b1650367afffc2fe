//! A way forward from a damaged ledger.

use super::copy::{hand_over, send};
use super::fsck::{Examined, damage, examine};
use super::{BACKUP, Leftovers, extended, extended_pools, gone};
use crate::clock::SystemClock;
use crate::handle::{POOLS, SECRET};
use crate::values::LOST;
use crate::{Error, LedgerHandle, place, pools};
use recoup_projector::pools::PoolCommand;
use recoup_projector::{Command, RunId, Upshot, Usage};
use recoup_store::{Blob, Recovered};
use serde::Serialize;
use std::collections::{BTreeMap, BTreeSet};
use std::ffi::OsStr;
use std::sync::Arc;

/// What a salvage saved, and what it could not.
#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize)]
pub struct Salvaged {
    /// The runs that are in the new ledger just as they were.
    pub whole: u64,
    /// The others.
    pub losses: Vec<Loss>,
    /// Why no unfinished run can be trusted, if what was lost cannot be traced to certain runs.
    pub doubt: Option<String>,
    /// Whether some of the pools' spending may be lost, so that their cost limits count as spent.
    pub pools_in_doubt: bool,
}

/// What became of a run that was not saved as it was.
#[derive(Debug, Clone, PartialEq, Eq, Serialize)]
pub struct Loss {
    /// The run.
    pub run: RunId,
    /// What is known to be lost of it.
    pub lost: Vec<String>,
    /// `ended` by the salvage; `kept`, since it had already ended; or `gone`, with its id still taken.
    pub now: &'static str,
}

/// What is known of writes that are missing from a log's end.
#[derive(Default)]
struct Missing {
    /// The lengths that some streams are known to have had.
    lengths: BTreeMap<String, u64>,
    writes: Option<u64>,
}

/// Copies what is intact in the ledger at `from` into an empty one, and ends each run whose budget
/// can no longer be trusted. The old ledger loses nothing more, and is sealed.
pub async fn salvage(
    from: impl AsRef<OsStr>,
    to: &LedgerHandle,
    leftovers: &dyn Leftovers,
) -> Result<Salvaged, Error> {
    let opened = async {
        let source = LedgerHandle::open(&from).await?;
        source.store().check().await?;
        Ok(source)
    };
    if let Ok(source) = damage(opened.await)? {
        let nothing = Missing { writes: Some(0), ..Missing::default() };
        let fill = async || rescue(&source, to, nothing).await;
        return hand_over(&source, (&source.address(), source.home()), to, leftovers, fill).await;
    }
    let place = std::path::absolute(from.as_ref()).map_err(Error::io(from.as_ref().as_ref()))?;
    let folder = place::settle(&place)?;
    let read = folder.clone();
    let sealed = folder.clone();
    let Recovered { store, lost_writes, lengths, copy } =
        blocking::unblock(move || Recovered::of(&read)).await?;
    let source = LedgerHandle::on(Arc::new(store), Arc::new(SystemClock::default()));
    let fill = async || {
        // Only the temporary copy has been sealed so far.
        let why = source.store().sealed().await?.unwrap_or_default();
        blocking::unblock(move || Recovered::seal(&sealed, &why)).await?;
        rescue(&source, to, Missing { lengths, writes: lost_writes }).await
    };
    let salvaged =
        hand_over(&source, (&place.display().to_string(), Some(&folder)), to, leftovers, fill).await;
    blocking::unblock(move || drop((source, copy))).await;
    salvaged
}

async fn rescue(ledger: &LedgerHandle, to: &LedgerHandle, missing: Missing) -> Result<Salvaged, Error> {
    let listed = damage(ledger.store().list(true).await.map_err(Error::from))?;
    let has: BTreeMap<_, _> =
        listed.iter().flatten().map(|(stream, tip)| (stream.clone(), tip.len)).collect();
    let short = |stream: &String| {
        missing.lengths.get(stream).map_or(0, |had| had.saturating_sub(*has.get(stream).unwrap_or(&0)))
    };
    let doubt = match missing.writes {
        _ if ledger.store().sealed().await?.as_deref() == Some(BACKUP) => {
            Some("it is a backup, and its runs may have gone on".into())
        }
        _ if listed.is_err() => Some("its list of runs cannot be read".into()),
        None => Some("its head is lost, so nothing shows that its log is whole".into()),
        Some(writes) if writes <= missing.lengths.keys().map(short).sum() => None,
        Some(writes) => {
            Some(format!("its last {writes} writes are lost, and not all can be traced to a run"))
        }
    };
    let mut salvaged = Salvaged { doubt, ..Salvaged::default() };
    match damage(ledger.store().read(SECRET, 0).await.map_err(Error::from))? {
        Ok(Some(secret)) => send(ledger, to, SECRET, secret, Vec::new()).await?,
        // The values' digests are keyed by it, so under any other none is found sound.
        Ok(None) | Err(_) => ledger.do_without_secret().await,
    }
    for stream in has.keys().chain(missing.lengths.keys()).collect::<BTreeSet<_>>() {
        let Ok(run) = stream.parse::<RunId>() else { continue };
        match rescue_run(ledger, to, run, short(stream), salvaged.doubt.is_some()).await {
            Ok(None) => salvaged.whole += 1,
            Ok(Some(loss)) => salvaged.losses.push(loss),
            Err(Error::Pruned(_)) => send(ledger, to, stream, gone(), Vec::new()).await?,
            Err(error) => return Err(error),
        }
    }
    if has.contains_key(POOLS) || missing.lengths.contains_key(POOLS) {
        salvaged.pools_in_doubt = rescue_pools(ledger, to, &salvaged, short(&POOLS.to_owned())).await?;
    }
    Ok(salvaged)
}

/// Says whether some of the pools' spending may be lost.
async fn rescue_pools(
    ledger: &LedgerHandle,
    to: &LedgerHandle,
    runs: &Salvaged,
    short: u64,
) -> Result<bool, Error> {
    let history = damage(pools::history(ledger).await)?;
    let is_doubted = history.is_err() || short > 0 || runs.doubt.is_some();
    let (commits, pools) = history.unwrap_or_default();
    // What such a run's history has lost may be the very start of the iteration.
    let unknown =
        pools.holds.iter().filter(|(_, hold)| runs.losses.iter().any(|loss| loss.run == hold.claim.run));
    let usage = Usage { cost: None, upshot: Upshot::CutOff };
    let doubt = is_doubted.then_some(PoolCommand::Doubt { all: commits.is_empty() });
    let commands =
        doubt.into_iter().chain(unknown.map(|(id, _)| PoolCommand::Settle { id: *id, usage })).collect();
    send(ledger, to, POOLS, extended_pools(commits, pools, commands, to.now()), Vec::new()).await?;
    Ok(is_doubted)
}

async fn rescue_run(
    ledger: &LedgerHandle,
    to: &LedgerHandle,
    run: RunId,
    short: u64,
    doubted: bool,
) -> Result<Option<Loss>, Error> {
    let stream = run.as_str();
    let Examined { history, state, sound, spoiled } = match damage(examine(ledger, &run).await)? {
        Ok(examined) if !examined.history.commits.is_empty() => examined,
        unreadable => {
            send(ledger, to, stream, gone(), Vec::new()).await?;
            let lost = vec![unreadable.err().unwrap_or_else(|| format!("all its {short} commits"))];
            return Ok(Some(Loss { run, lost, now: "gone" }));
        }
    };
    let has = history.commits.len() as u64;
    let mut lost: Vec<_> = spoiled.values().cloned().collect();
    if short > 0 {
        lost.push(format!("commits {} to {}", has + 1, has + short));
    }
    let stuck = spoiled.keys().any(|key| !key.starts_with(b"log "));
    let ends = state.ending.is_none() && (doubted || short > 0 || stuck);
    let cancel =
        ends.then(|| Command::Cancel { by: "salvage".into() }).or((short > 0).then_some(Command::NoteLoss));
    send(ledger, to, stream, extended(history.commits, state, cancel, to.now()), sound).await?;
    for key in spoiled.into_keys().filter(|key| !key.starts_with(b"log ")) {
        to.store().attach(stream, Blob { key, bytes: LOST.to_vec() }).await?;
    }
    let now = if ends { "ended" } else { "kept" };
    Ok((ends || !lost.is_empty()).then_some(Loss { run, lost, now }))
}
