//! Pools, as operators see and change them.

pub(crate) mod book;
mod spending;

pub use book::PoolBook;
pub use spending::DailySpending;

use crate::clock::timestamp;
use crate::{Error, LedgerHandle, runs};
use futures_util::{StreamExt, TryStreamExt, stream};
use recoup_common::text::{amount, suggestion};
use recoup_projector::format::Head;
use recoup_projector::pools::{self, PoolChange, PoolCommand, PoolCommit, Pools};
use recoup_projector::{
    Awaited, Claim, Command, Label, Period, PoolLimits, PoolNews, RunId, State, Time, Upshot, Usage, Wait,
};
use serde::Serialize;
use std::collections::{BTreeMap, BTreeSet};

/// How many runs are told of a change together, so that their commits share syncs.
const NUDGES_AT_ONCE: usize = 64;

/// Where a pool stands, as `recoup pool list --json` prints it.
#[derive(Debug, Clone, PartialEq, Serialize)]
pub struct PoolReport {
    /// Its name.
    pub pool: Label,
    /// Its cost limit.
    pub cost: Option<f64>,
    /// The period of that limit. `None` is for ever.
    pub per: Option<Period>,
    /// How many iterations may run at once.
    pub concurrency: Option<u32>,
    /// How fast they may start.
    pub rate: Option<String>,
    /// What is spent in this period.
    pub spent: f64,
    /// What its running iterations have reserved.
    pub reserved: f64,
    /// How many those are.
    pub running: u32,
    /// How many runs wait for it.
    pub waiting: usize,
    /// When its period turns.
    pub turns: Option<String>,
    /// When it next lets a probe through, if it is closed.
    pub closed_until: Option<String>,
    /// Whether its limit counts as spent because a restore or a salvage may have lost some of its spending.
    pub in_doubt: bool,
}

/// Each of these pools as of `now`, with the runs of the ledger that wait for it.
pub async fn reports(ledger: &LedgerHandle, pools: &Pools, now: Time) -> Result<Vec<PoolReport>, Error> {
    let mut waiting = BTreeMap::<Label, BTreeSet<RunId>>::new();
    for seat in pools.line.values() {
        for pool in &seat.claim.pools {
            waiting.entry(pool.clone()).or_default().insert(seat.claim.run.clone());
        }
    }
    for (run, pool) in kept_out(ledger).await? {
        waiting.entry(pool).or_default().insert(run);
    }
    let report = |(name, pool): (&Label, &pools::Pool)| PoolReport {
        pool: name.clone(),
        cost: pool.limits.cost.map(amount),
        per: pool.limits.per,
        concurrency: pool.limits.concurrency,
        rate: pool.limits.rate.map(|rate| rate.to_string()),
        spent: amount(pool.spent(now)),
        reserved: amount(pool.reserved),
        running: pool.running,
        waiting: waiting.get(name).map_or(0, BTreeSet::len),
        turns: pool.turns(now).map(timestamp),
        closed_until: pool.closure.map(|closure| closure.until).filter(|until| *until > now).map(timestamp),
        in_doubt: pool.limits.cost.is_some() && pool.is_doubted(now),
    };
    Ok(pools.pools.iter().map(report).collect())
}

/// The runs that wait for some pool, each with the first such pool.
async fn kept_out(ledger: &LedgerHandle) -> Result<Vec<(RunId, Label)>, Error> {
    let pool_of = |wait: Wait| if let Awaited::Pool(pool) = wait.awaited { Some(pool) } else { None };
    let runs = runs::summaries(ledger, false).await?.into_iter();
    Ok(runs.filter_map(|run| Some((run.run, run.waits_for.into_iter().find_map(pool_of)?))).collect())
}

/// The error for a name that no pool has.
pub fn unknown(name: &Label, pools: &Pools) -> Error {
    let help = match pools.pools.size() {
        0 => "declare its limits, or give it some with `recoup pool set`".into(),
        _ => suggestion(name.as_str(), pools.pools.keys().map(Label::as_str)),
    };
    Error::Invalid(format!("there is no pool {name}; {help}"))
}

/// Refuses limits that no pool can have.
pub fn check(pool: &Label, limits: PoolLimits) -> Result<(), Error> {
    limits.mistake().map_or(Ok(()), |why| Err(Error::Invalid(format!("the pool {pool} {why}"))))
}

/// Sets some of a pool's limits, and makes the pool if need be. Gives the runs that may now get in.
pub async fn set(
    ledger: &LedgerHandle,
    pool: &str,
    change: PoolChange,
    by: &str,
) -> Result<Vec<RunId>, Error> {
    let pool: Label = pool.parse()?;
    if change == PoolChange::default() {
        return Err(Error::Invalid(format!("no limit is named for the pool {pool}")));
    }
    let mut book = PoolBook::load(ledger).await?;
    let before = book.pools().limits_of(&pool);
    check(&pool, before.changed_by(change))?;
    let now = book.commit(&[PoolCommand::Set { pool: pool.clone(), change, by: by.to_owned() }]).await?;
    if change.cost.is_none() && change.per.is_none() {
        return Ok(Vec::new());
    }
    nudge(ledger, &pool, book.pools().news_of(&pool, before, now)).await
}

/// Reopens a pool that is closed. Gives the runs that it had kept out.
pub async fn open(ledger: &LedgerHandle, pool: &str, by: &str) -> Result<Vec<RunId>, Error> {
    let pool: Label = pool.parse()?;
    let mut book = PoolBook::load(ledger).await?;
    if !book.pools().pools.contains_key(&pool) {
        return Err(unknown(&pool, book.pools()));
    }
    book.commit(&[PoolCommand::Open { pool: pool.clone(), by: by.to_owned() }]).await?;
    nudge(ledger, &pool, PoolNews::Opened).await
}

/// A run that begins to wait after this listing asks the pool once more by itself.
async fn nudge(ledger: &LedgerHandle, pool: &Label, news: PoolNews) -> Result<Vec<RunId>, Error> {
    let one = |(run, _): (RunId, Label)| async move {
        let events = ledger.existing(&run).await?.submit(Command::Nudge { pool: pool.clone(), news }).await?;
        Ok::<_, Error>((!events.is_empty()).then_some(run))
    };
    let nudged = stream::iter(kept_out(ledger).await?).map(one).buffered(NUDGES_AT_ONCE);
    Ok(nudged.try_collect::<Vec<_>>().await?.into_iter().flatten().collect())
}

/// The pools' whole history, once the rules have decided all of it again.
pub async fn history(ledger: &LedgerHandle) -> Result<(Vec<PoolCommit>, Pools), Error> {
    let commits: Vec<_> = book::read(ledger, Head::default()).await?.1.collect::<Result<_, _>>()?;
    let differs = |seq| Error::damaged(format!("the rules would not have made commit {seq} of the pools"));
    let pools = pools::replay(&commits).map_err(differs)?;
    Ok((commits, pools))
}

/// What a run's own history says that a hold has used. `None` means that its iteration never started.
pub async fn usage_on_record(ledger: &LedgerHandle, id: u64, claim: &Claim) -> Result<Option<Usage>, Error> {
    let commits = match ledger.read(&claim.run, Head::default()).await {
        Err(Error::Pruned(_)) => return Ok(Some(Usage { cost: None, upshot: Upshot::CutOff })),
        read => read?.1,
    };
    let mut state = State::new(claim.run.clone());
    let mut usage = None;
    for commit in &commits {
        for event in &commit.events {
            state.apply(event, commit.at);
            usage = state.usage_of(&claim.step, id).or(usage);
        }
    }
    Ok(usage)
}

/// The command that ends a hold with this usage.
pub fn settlement(id: u64, usage: Option<Usage>) -> PoolCommand {
    usage.map_or(PoolCommand::Leave { id }, |usage| PoolCommand::Settle { id, usage })
}
