//! A way forward from a damaged ledger.

use super::copy::BACKUP;
use super::extended;
use super::fsck::{Examined, damage};
use super::prune::gone;
use crate::clock::Source;
use crate::ledger::{AsyncLedger, SECRET, place, vault};
use crate::{Error, RunId};
use recoup_projector::Command;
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

impl AsyncLedger {
    /// Copies what is intact in the ledger at `from` into an empty one, and ends each run whose budget
    /// can no longer be trusted. The old ledger loses nothing more, and is sealed.
    pub async fn salvage(from: impl AsRef<OsStr>, to: &Self) -> Result<Salvaged, Error> {
        let opened = async {
            let source = Self::open(&from).await?;
            source.store().check().await?;
            Ok(source)
        };
        if let Ok(source) = damage(opened.await)? {
            let nothing = Missing { writes: Some(0), ..Missing::default() };
            let rescue = async || source.rescue(to, nothing).await;
            return source.hand_over((&source.address(), source.home()), to, rescue).await;
        }
        let place = std::path::absolute(from.as_ref()).map_err(Error::io(from.as_ref().as_ref()))?;
        let folder = place::settle(&place)?;
        let (read, sealed) = (folder.clone(), folder.clone());
        let Recovered { store, lost_writes, lengths, copy } =
            blocking::unblock(move || Recovered::of(&read)).await?;
        let source = Self::on(Arc::new(store), Source::System, None, None);
        let rescue = async || {
            // Only the temporary copy has been sealed so far.
            let why = source.store().sealed().await?.unwrap_or_default();
            blocking::unblock(move || Recovered::seal(&sealed, &why)).await?;
            source.rescue(to, Missing { lengths, writes: lost_writes }).await
        };
        let salvaged = source.hand_over((&place.display().to_string(), Some(&folder)), to, rescue).await;
        blocking::unblock(move || drop((source, copy))).await;
        salvaged
    }

    async fn rescue(&self, to: &Self, missing: Missing) -> Result<Salvaged, Error> {
        let listed = damage(self.store().list(true).await.map_err(Error::from))?;
        let has: BTreeMap<_, _> =
            listed.iter().flatten().map(|(stream, tip)| (stream.clone(), tip.len)).collect();
        let short = |stream: &String| {
            missing.lengths.get(stream).map_or(0, |had| had.saturating_sub(*has.get(stream).unwrap_or(&0)))
        };
        let doubt = match missing.writes {
            _ if self.store().sealed().await?.as_deref() == Some(BACKUP) => {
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
        match damage(self.store().read(SECRET, 0).await.map_err(Error::from))? {
            Ok(Some(secret)) => self.send(to, SECRET, secret, Vec::new()).await?,
            // The values' digests are keyed by it, so under any other none is found sound.
            Ok(None) | Err(_) => _ = self.0.secret.set([0; 32]).await,
        }
        for stream in has.keys().chain(missing.lengths.keys()).collect::<BTreeSet<_>>() {
            let Ok(run) = stream.parse::<RunId>() else { continue };
            match self.rescue_run(to, run, short(stream), salvaged.doubt.is_some()).await {
                Ok(None) => salvaged.whole += 1,
                Ok(loss) => salvaged.losses.extend(loss),
                Err(Error::Pruned(_)) => self.send(to, stream, gone(), Vec::new()).await?,
                Err(error) => return Err(error),
            }
        }
        Ok(salvaged)
    }

    async fn rescue_run(
        &self,
        to: &Self,
        run: RunId,
        short: u64,
        doubted: bool,
    ) -> Result<Option<Loss>, Error> {
        let stream = run.as_str();
        let Examined { history, state, sound, spoiled } = match damage(self.examine(&run).await)? {
            Ok(examined) if !examined.history.commits.is_empty() => examined,
            unreadable => {
                self.send(to, stream, gone(), Vec::new()).await?;
                let lost = vec![unreadable.err().unwrap_or_else(|| format!("all its {short} commits"))];
                return Ok(Some(Loss { run, lost, now: "gone" }));
            }
        };
        let (has, mut lost): (_, Vec<_>) =
            (history.commits.len() as u64, spoiled.values().cloned().collect());
        lost.extend((short > 0).then(|| format!("commits {} to {}", has + 1, has + short)));
        let stuck = spoiled.keys().any(|key| !key.starts_with(b"log "));
        let ends = state.ending.is_none() && (doubted || short > 0 || stuck);
        let cancel = ends.then(|| Command::Cancel { by: "salvage".into() });
        self.send(to, stream, extended(history.commits, state, cancel, to.now()), sound).await?;
        for key in spoiled.into_keys().filter(|key| !key.starts_with(b"log ")) {
            to.store().attach(stream, Blob { key, bytes: vault::LOST.to_vec() }).await?;
        }
        let now = if ends { "ended" } else { "kept" };
        Ok((ends || !lost.is_empty()).then_some(Loss { run, lost, now }))
    }
}
