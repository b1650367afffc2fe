//! The pools' history in one process. It takes the same path as a run's: command, decide, append, apply.

use crate::handle::{POOLS, chained, closed_tip};
use crate::{Error, LedgerHandle};
use recoup_projector::format::{Head, Unreadable};
use recoup_projector::pools::{PoolCommand, PoolCommit, PoolEvent, Pools, PoolsSnapshot, advance};
use recoup_projector::{Span, Time};
use recoup_store::{Append, Durability};

/// A new process reads no more commits than this, however old the pools are.
const LONGEST_TAIL: u64 = 256;

/// The pools as one process last saw them, and the only way to write to them.
pub struct PoolBook {
    ledger: LedgerHandle,
    current: PoolsSnapshot,
    /// The position of the last snapshot. `None` before the first read.
    saved_at: Option<u64>,
    /// How far the pools' time is ahead of the handle's, as after a commit by a clock that is fast.
    lead: Span,
}

impl PoolBook {
    /// A book that has read nothing yet.
    pub fn new(ledger: LedgerHandle) -> Self {
        Self { ledger, current: PoolsSnapshot::default(), saved_at: None, lead: Span(0) }
    }

    /// The pools as they are now.
    pub async fn load(ledger: &LedgerHandle) -> Result<Self, Error> {
        let mut book = Self::new(ledger.clone());
        book.catch_up().await.map(|_| book)
    }

    /// The pools as they were last seen.
    pub fn pools(&self) -> &Pools {
        &self.current.pools
    }

    /// Their time.
    pub fn now(&self) -> Time {
        self.ledger.now() + self.lead
    }

    /// Brings in other processes' commits. Says whether there were any.
    async fn catch_up(&mut self) -> Result<bool, Error> {
        if self.saved_at.is_none() {
            let saved =
                self.ledger.store().snapshot(POOLS).await?.and_then(|bytes| PoolsSnapshot::thaw(&bytes));
            // A snapshot is only a cache, so one that does not fit is passed over.
            if let Some(saved) = saved
                && let Ok(folded) = self.fold(saved.clone()).await
            {
                self.saved_at = Some(saved.head.seq);
                return Ok(self.adopt(folded));
            }
        }
        let folded = self.fold(self.current.clone()).await?;
        self.saved_at.get_or_insert(0);
        Ok(self.adopt(folded))
    }

    fn adopt(&mut self, folded: PoolsSnapshot) -> bool {
        self.lead = self.lead.max(folded.pools.now - self.ledger.now());
        std::mem::replace(&mut self.current, folded).head != self.current.head
    }

    async fn fold(&self, PoolsSnapshot { head, mut pools }: PoolsSnapshot) -> Result<PoolsSnapshot, Error> {
        let (head, commits) = read(&self.ledger, head).await?;
        for commit in commits {
            let commit = commit?;
            commit.events.iter().for_each(|event| pools.apply(event, commit.at));
        }
        Ok(PoolsSnapshot { head, pools })
    }

    /// Decides and records some commands, and gives the time at which that was. Dropping this future is safe.
    pub async fn commit(&mut self, commands: &[PoolCommand]) -> Result<Time, Error> {
        let mut is_fresh = self.saved_at.is_none();
        if is_fresh {
            self.catch_up().await?;
        }
        loop {
            let at = self.now();
            let mut pools = self.current.pools.clone();
            let events = advance(&mut pools, commands, at);
            // Only a write finds out by itself that it was decided on an old state.
            if events.is_empty() && (is_fresh || !self.catch_up().await?) {
                return Ok(at);
            }
            if !events.is_empty() {
                if self.append(PoolCommit { at, commands: commands.to_vec(), events }, pools).await? {
                    return Ok(at);
                }
                self.catch_up().await?;
            }
            is_fresh = true;
        }
    }

    /// `false` means that another process wrote first.
    async fn append(&mut self, commit: PoolCommit, pools: Pools) -> Result<bool, Error> {
        let bytes = commit.bytes();
        let head = self.current.head.after(&bytes);
        // No work starts before its run's own commit is synced, and that takes every earlier write along.
        let is_by_hand = |event: &PoolEvent| {
            matches!(
                event,
                PoolEvent::Set { .. } | PoolEvent::Opened { by: Some(_), .. } | PoolEvent::Doubted { .. }
            )
        };
        let durability =
            if commit.events.iter().any(is_by_hand) { Durability::Synced } else { Durability::Written };
        let append = Append {
            stream: POOLS.into(),
            commit: bytes,
            tip: closed_tip(head),
            blobs: Vec::new(),
            durability,
        };
        if !self.ledger.store().append(append).await? {
            return Ok(false);
        }
        self.current = PoolsSnapshot { head, pools };
        // The gap grows with the state, so that snapshots cost each commit the same.
        let size = self.pools().pools.size() + self.pools().line.size();
        if head.seq >= self.saved_at.unwrap_or_default() + LONGEST_TAIL.max(size as u64) {
            self.saved_at = Some(head.seq);
            _ = self.ledger.store().save_snapshot(POOLS, self.current.freeze()).await;
        }
        Ok(true)
    }
}

/// The pools' commits after `from`, checked against the end of their chain. Each is decoded in its turn.
pub(crate) async fn read(
    ledger: &LedgerHandle,
    from: Head,
) -> Result<(Head, impl Iterator<Item = Result<PoolCommit, Error>> + use<>), Error> {
    let tail = ledger.store().read(POOLS, from.seq).await?.unwrap_or_default();
    let head = chained("the pools", from, &tail)?;
    let decode = |bytes: Vec<u8>| match PoolCommit::read(&bytes) {
        Err(Unreadable::Newer(version)) => Err(recoup_store::Error::Newer(version.into()).into()),
        read => read.map_err(|error| Error::damaged(format!("a commit of the pools: {error}"))),
    };
    Ok((head, tail.commits.into_iter().map(decode)))
}
