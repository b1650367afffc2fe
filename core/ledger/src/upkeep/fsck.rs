//! Checking everything that a ledger holds.

use super::UNFINISHED;
use crate::handle::{POOLS, is_a_run};
use crate::values::LOST;
use crate::{Error, LedgerHandle, Summary, pools};
use recoup_projector::format::{Head, Snapshot};
use recoup_projector::pools::{PoolsSnapshot, replay};
use recoup_projector::{Commit, Digest, Ending, Event, Kind, RunId, State};
use recoup_replay::History;
use serde::Serialize;
use std::collections::BTreeMap;

/// What a check found.
#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize)]
pub struct Findings {
    /// The runs that it checked.
    pub runs: u64,
    /// Their commits.
    pub commits: u64,
    /// Their stored values and logs.
    pub values: u64,
    /// What is damaged.
    pub damage: Vec<Finding>,
    /// What is amiss and does no harm.
    pub harmless: Vec<Finding>,
}

/// One thing that a check found.
#[derive(Debug, Clone, PartialEq, Eq, Serialize)]
pub struct Finding {
    /// The run, unless it is about the whole ledger.
    pub run: Option<RunId>,
    /// What is wrong.
    pub what: String,
}

/// One run, as far as it can be read.
pub(super) struct Examined {
    pub history: History,
    pub state: State,
    /// The keys of its sound blobs, and of the others with what each held.
    pub sound: Vec<Vec<u8>>,
    pub spoiled: BTreeMap<Vec<u8>, String>,
}

/// Damage is a finding. Any other error stops the check.
pub(super) fn damage<T>(result: Result<T, Error>) -> Result<Result<T, String>, Error> {
    match result {
        Err(Error::Store(recoup_store::Error::Damaged(what))) => Ok(Err(what)),
        result => result.map(Ok),
    }
}

/// Checks the store, the pools' history, and each run's chain, replay, summary, snapshot and values. It changes nothing,
/// and other processes may work meanwhile.
pub async fn fsck(ledger: &LedgerHandle) -> Result<Findings, Error> {
    let mut findings = Findings::default();
    let whole = |what| Finding { run: None, what };
    if let Err(what) = damage(ledger.store().check().await.map_err(Error::from))? {
        findings.damage.push(whole(what));
    }
    let Ok(streams) = damage(ledger.store().list(true).await.map_err(Error::from))? else {
        return Ok(findings);
    };
    if let Some(why) = ledger.store().sealed().await?.filter(|why| why.starts_with(UNFINISHED)) {
        // Its runs may be there without their values, or without the secret that checks them.
        findings.damage.push(whole(format!("{why}; to finish it, repeat the command that began it")));
        return Ok(findings);
    }
    if let Err(what) = damage(check_pools(ledger).await)? {
        findings.damage.push(whole(what));
    }
    for (stream, tip) in streams.into_iter().filter(|(stream, tip)| is_a_run(stream) && tip.len > 0) {
        let run: RunId = stream.parse()?;
        let about = |what| Finding { run: Some(run.clone()), what };
        // Read first, so that it is not newer than the history.
        let snapshot = ledger.store().snapshot(&stream).await?;
        let examined = match examine(ledger, &run).await {
            Err(Error::Pruned(_)) => continue,
            examined => damage(examined)?,
        };
        // A prune may have come between the reading of its commits and that of its values.
        let is_sound = examined.as_ref().is_ok_and(|examined| examined.spoiled.is_empty());
        if !is_sound && ledger.tip(&stream).await.is_ok_and(|tip| tip.is_some_and(|tip| tip.len == 0)) {
            continue;
        }
        findings.runs += 1;
        let Examined { history, state, sound, spoiled } = match examined {
            Ok(examined) => examined,
            Err(what) => {
                findings.damage.push(about(what));
                continue;
            }
        };
        findings.commits += history.commits.len() as u64;
        findings.values += (sound.len() + spoiled.len()) as u64;
        findings
            .damage
            .extend(spoiled.into_values().map(|what| about(format!("{what} is missing or has changed"))));
        if tip.len == history.commits.len() as u64 && !Summary::of(&state).agrees_with(&tip.label) {
            findings.damage.push(about("its summary disagrees with its history".into()));
        }
        match snapshot.filter(|bytes| !Snapshot::is_outdated(bytes)).map(|bytes| Snapshot::thaw(&bytes)) {
            Some(None) => {
                findings.harmless.push(about("its snapshot cannot be read, and will be rebuilt".into()))
            }
            Some(Some(snapshot)) if !agrees(&snapshot, &history) => {
                findings.damage.push(about("its snapshot disagrees with its history".into()));
            }
            _ => {}
        }
    }
    Ok(findings)
}

async fn check_pools(ledger: &LedgerHandle) -> Result<(), Error> {
    // Read first, so that it is not newer than the history.
    let snapshot = ledger.store().snapshot(POOLS).await?.and_then(|bytes| PoolsSnapshot::thaw(&bytes));
    let (commits, _) = pools::history(ledger).await?;
    let agrees =
        |saved: PoolsSnapshot| commits.get(..saved.head.seq as usize).map(replay) == Some(Ok(saved.pools));
    if snapshot.is_none_or(agrees) {
        Ok(())
    } else {
        Err(Error::damaged("the pools' snapshot disagrees with their history"))
    }
}

pub(super) async fn examine(ledger: &LedgerHandle, run: &RunId) -> Result<Examined, Error> {
    let history = History { run: run.clone(), commits: ledger.read(run, Head::default()).await?.1 };
    let state = history.replay().map_err(|difference| Error::damaged(difference.to_string()))?;
    let values = ledger.values(run).await?;
    values.follow(&state);
    let mut named = named_values(&history.commits);
    let mut sound = Vec::new();
    let mut spoiled = BTreeMap::new();
    for key in ledger.store().blob_keys(run.as_str()).await? {
        let read = damage(ledger.store().blobs(run.as_str(), vec![key.clone()]).await.map_err(Error::from))?;
        let name = named.remove(&key);
        let bytes = read.ok().and_then(|mut blobs| blobs.pop()).flatten();
        let is_log = key.starts_with(b"log ");
        let has_no_digest = is_log || key.starts_with(b"link ");
        if bytes.is_some_and(|bytes| has_no_digest || bytes == LOST || values.digest(&bytes).0 == *key) {
            sound.push(key);
        } else {
            let unnamed =
                if is_log { format!("the {}", String::from_utf8_lossy(&key)) } else { "a value".into() };
            spoiled.insert(key, name.unwrap_or(unnamed));
        }
    }
    spoiled.extend(named);
    Ok(Examined { history, state, sound, spoiled })
}

fn agrees(snapshot: &Snapshot, history: &History) -> bool {
    let commits = history.commits.get(..snapshot.head.seq as usize).map(<[Commit]>::to_vec);
    commits.is_some_and(|commits| {
        History { run: history.run.clone(), commits }.replay().as_ref() == Ok(&snapshot.state)
    })
}

/// The key of each value that the commits name, with what it is.
fn named_values(commits: &[Commit]) -> BTreeMap<Vec<u8>, String> {
    let mut named = BTreeMap::new();
    let mut name = |digest: Option<Digest>, what: String| {
        if let Some(digest) = digest {
            named.entry(digest.0.to_vec()).or_insert(what);
        }
    };
    for event in commits.iter().flat_map(|commit| &commit.events) {
        match event {
            Event::RunStarted { setup, .. } => {
                name(setup.workflow, "its workflow".into());
                setup
                    .inputs
                    .iter()
                    .for_each(|input| name(Some(input.digest), format!("the input {}", input.name)));
            }
            Event::Reloaded { workflow, .. } => name(Some(*workflow), "its reloaded workflow".into()),
            Event::Declared { step, spec, arguments, folder, .. } => {
                name(arguments.as_ref().and_then(|call| call.shown), format!("the arguments of {step}"));
                name(*folder, format!("the folder of {step}"));
                name(spec.form(), format!("the fields of {step}"));
                if let Kind::Approval { artifact, .. } = spec.kind {
                    name(artifact, format!("what {step} shows"));
                }
            }
            Event::Diverged { step, arguments } => {
                name(arguments.shown, format!("the other arguments of {step}"))
            }
            Event::Listed { step, labels, .. } => name(*labels, format!("the items of {step}")),
            Event::Planned { step, plan, .. } => name(Some(*plan), format!("a plan of {step}")),
            Event::Completed { step, artifact, .. } => name(*artifact, format!("the artifact of {step}")),
            Event::MessageSent { number, value, .. } => name(Some(*value), format!("message {number}")),
            Event::Unavailable { step, failure, .. } => {
                if let Some(recoup_projector::Detail::Draft(draft)) = failure.detail {
                    name(draft, format!("a draft of {step}"));
                }
            }
            Event::Responded { answer, .. } => {
                for datum in answer.response.data() {
                    name(Some(datum.digest), format!("the provided value {}", datum.name));
                }
            }
            Event::Ended { ending: Ending::Completed { artifact } } => name(*artifact, "its result".into()),
            _ => {}
        }
    }
    named
}
