//! Backing a ledger up, and moving it.
//!
//! Two ledgers that could both drive one run would each spend its budget. So whichever must not
//! drive is sealed: it can be read, and takes no commit.

use super::{AT_ONCE, extended, prune::gone};
use crate::Error;
use crate::ledger::{AsyncLedger, SECRET, chained};
use futures_util::{StreamExt, TryStreamExt, stream};
use recoup_projector::{Command, State, format::Head};
use recoup_store::{Blob, Tail};
use std::path::Path;

pub(super) const BACKUP: &str = "it is a backup, and its runs may have gone on since. \
    `recoup copy` restores it as it is; `recoup salvage` restores it with unfinished runs ended";
pub(super) const UNFINISHED: &str = "it is an unfinished copy of ";

impl AsyncLedger {
    /// Copies every run into an empty ledger, while other processes go on working. Each run is whole
    /// as of some moment during the call. The copy is sealed. Gives the number of runs.
    pub async fn backup(&self, to: &Self) -> Result<usize, Error> {
        if let Some(why) = self.store().sealed().await?.filter(|why| why.starts_with(UNFINISHED)) {
            return Err(recoup_store::Error::Sealed(why).into());
        }
        let filling = to.claim(&self.address(), None).await?;
        let runs = self.fill(to, false).await?;
        to.reseal(Some(&filling), Some(BACKUP)).await.map(|()| runs)
    }

    /// Moves every run to an empty ledger, with its hashes unchanged, and seals this one. If it is cut
    /// short, the same call again goes on. Gives the number of runs.
    ///
    /// If this is a backup, its unfinished runs may have gone on since, so their irreversible steps are in doubt.
    pub async fn copy(&self, to: &Self) -> Result<usize, Error> {
        let restores = self.is_backup().await?;
        self.hand_over((&self.address(), self.home()), to, async || self.fill(to, restores).await).await
    }

    pub(crate) async fn is_backup(&self) -> Result<bool, Error> {
        Ok(self.store().sealed().await?.as_deref() == Some(BACKUP))
    }

    /// Seals this ledger, which people know as `from` and which has that `home`, has `fill` fill the
    /// other, and only then lets that one drive.
    pub(super) async fn hand_over<T>(
        &self,
        (from, home): (&str, Option<&Path>),
        to: &Self,
        fill: impl AsyncFnOnce() -> Result<T, Error>,
    ) -> Result<T, Error> {
        let (moved, seal) =
            (format!("its runs have moved to {}", to.address()), self.store().sealed().await?);
        if let Some(why) = seal.as_ref().filter(|why| **why != moved && *why != BACKUP) {
            return Err(recoup_store::Error::Sealed(why.clone()).into());
        }
        self.check_undriven().await?;
        let filling = to.claim(from, seal.as_ref().filter(|why| **why == moved)).await?;
        if seal.is_none() {
            self.reseal(None, Some(&moved)).await?;
        }
        let filled = async {
            // A driver may have come just before the seal.
            self.check_undriven().await?;
            if let Some((from, to)) = home.map(Path::to_owned).zip(to.home().map(Path::to_owned)) {
                blocking::unblock(move || crate::process::carry_over(&from, &to)).await?;
            }
            fill().await
        }
        .await;
        match filled {
            Ok(_) => to.reseal(Some(&filling), None).await?,
            Err(_) if seal.is_some() => {}
            Err(_) => _ = self.reseal(Some(&moved), None).await,
        }
        filled
    }

    async fn check_undriven(&self) -> Result<(), Error> {
        for lease in self.summaries(false).await.unwrap_or_default().into_iter().filter_map(|run| run.driver)
        {
            if self.lives_elsewhere(&lease).await? {
                return Err(crate::Refusal::Driven(lease).into());
            }
        }
        Ok(())
    }

    /// Seals an empty ledger until it is filled, or takes up one that `source` had begun to fill. A source that
    /// is sealed as `moved` can only do that: another ledger of the same name may already drive its runs.
    ///
    /// Only one process may fill it, or one that failed could unseal the source behind one that finished.
    async fn claim(&self, source: &str, moved: Option<&String>) -> Result<String, Error> {
        let (begun, seal) = (format!("{UNFINISHED}{source}, begun by "), self.store().sealed().await?);
        let refusal = |why: &str| Err(Error::Invalid(format!("{} {why}", self.address())));
        if let Some(lease) = seal.as_ref().and_then(|seal| seal.strip_prefix(&begun)) {
            if self.lives_elsewhere(&lease.parse()?).await? {
                return refusal("is being filled by another process");
            }
        } else if seal.is_some() || self.address() == source || !self.store().list(true).await?.is_empty() {
            return refusal("is in use; name a new ledger");
        } else if let Some(why) = moved {
            return Err(recoup_store::Error::Sealed(why.clone()).into());
        }
        let filling = begun + self.lease().await?.as_str();
        self.reseal(seal.as_deref(), Some(&filling)).await.map(|()| filling)
    }

    async fn reseal(&self, from: Option<&str>, to: Option<&str>) -> Result<(), Error> {
        if self.store().seal(from.map(str::to_owned), to.map(str::to_owned)).await? {
            return Ok(());
        }
        Err(Error::Invalid(format!("{} is sealed, or another process is copying it", self.address())))
    }

    async fn fill(&self, to: &Self, restores: bool) -> Result<usize, Error> {
        // Or a ledger that had lost a run would become one that seems whole.
        self.store().check().await?;
        let one = async |stream: String| {
            let mut tail = self.store().read(&stream, 0).await?.unwrap_or_default();
            chained(&stream, Head::default(), &tail)?;
            let is_run = stream != SECRET && tail.tip.len > 0;
            if restores && is_run && !tail.tip.closed {
                tail = self.restored(&stream, to).await?;
            }
            // Listed after the commits are read, so that all they name is among them.
            let keys = self.store().blob_keys(&stream).await?;
            self.send(to, &stream, tail, keys).await?;
            if is_run && self.length(&stream).await? == 0 {
                // It was pruned meanwhile, so some of its values may not have come.
                return self.send(to, &stream, gone(), Vec::new()).await.map(|()| 0);
            }
            Ok(usize::from(is_run))
        };
        let streams = stream::iter(self.store().list(true).await?).map(|(stream, _)| one(stream));
        Ok(streams.buffer_unordered(AT_ONCE).try_collect::<Vec<_>>().await?.into_iter().sum())
    }

    async fn restored(&self, stream: &str, to: &Self) -> Result<Tail, Error> {
        let mut state = State::new(stream.parse()?);
        let (_, commits) = self.read(&state.run, Head::default()).await?;
        for commit in &commits {
            commit.events.iter().for_each(|event| state.apply(event, commit.at));
        }
        Ok(extended(commits, state, Some(Command::Restore), to.now()))
    }

    async fn length(&self, stream: &str) -> Result<u64, Error> {
        Ok(self.tip(stream).await?.map_or(0, |tip| tip.len))
    }

    /// Puts a stream in another ledger, with these of its blobs.
    pub(super) async fn send(
        &self,
        to: &Self,
        stream: &str,
        tail: Tail,
        keys: Vec<Vec<u8>>,
    ) -> Result<(), Error> {
        if !to.store().replace(stream, to.length(stream).await?, tail).await? {
            return Err(Error::Invalid(format!("another process is filling {}", to.address())));
        }
        for key in keys {
            for bytes in self.store().blobs(stream, vec![key.clone()]).await?.into_iter().flatten() {
                to.store().attach(stream, Blob { key: key.clone(), bytes }).await?;
            }
        }
        Ok(())
    }
}
