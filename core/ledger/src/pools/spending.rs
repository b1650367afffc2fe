//! What each pool has spent, day by day.

use super::book;
use crate::clock::timestamp;
use crate::{Error, LedgerHandle};
use recoup_common::text::amount;
use recoup_projector::pools::{PoolEvent, PoolsSnapshot};
use recoup_projector::{Label, Span, Time};
use std::collections::BTreeMap;

const DAY: Span = Span::days(1);

/// A running account, so that a server reads each of the pools' commits only once.
#[derive(Default)]
pub struct DailySpending {
    folded: PoolsSnapshot,
    /// By the start of each day, in UTC.
    days: BTreeMap<Label, BTreeMap<Time, f64>>,
}

impl DailySpending {
    /// Takes in the commits since the last call.
    pub async fn catch_up(&mut self, ledger: &LedgerHandle) -> Result<(), Error> {
        let (head, commits) = book::read(ledger, self.folded.head).await?;
        // After an error it starts again from nothing, and so counts no commit twice.
        let mut account = std::mem::take(self);
        for commit in commits {
            let commit = commit?;
            commit.events.iter().for_each(|event| account.count(event, commit.at));
        }
        account.folded.head = head;
        *self = account;
        Ok(())
    }

    fn count(&mut self, event: &PoolEvent, at: Time) {
        if let PoolEvent::Settled { id, amount: spent, .. } = event
            && spent.0 > 0
        {
            for pool in self.folded.pools.claim(*id).into_iter().flat_map(|claim| &claim.pools) {
                let days = self.days.entry(pool.clone()).or_default();
                *days.entry(Time(at.0 - at.0 % DAY.0)).or_default() += amount(*spent);
            }
        }
        self.folded.pools.apply(event, at);
    }

    /// Each date on which a pool has spent anything, latest first, with the amount.
    pub fn of(&self, pool: &Label) -> impl Iterator<Item = (String, f64)> {
        let date = |day: Time| timestamp(day).split('T').next().unwrap_or_default().to_owned();
        self.days.get(pool).into_iter().flatten().rev().map(move |(day, spent)| (date(*day), *spent))
    }
}
