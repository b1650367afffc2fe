//! How a step waits for money that running work has reserved, and for its pools.

use super::StepDriver;
use crate::failure::Halt;
use crate::pool::Pool;
use crate::pools::Place;
use crate::waiters::Condition;
use futures_lite::future::{or, pending};
use futures_util::FutureExt;
use recoup_ledger::Error;
use recoup_projector::{Admission, Bar, Claim, Command, Event, Label};
use recoup_store::Blob;
use std::time::Duration;

/// A shorter wait in a pool's line is not worth a commit.
const WORTH_NOTING: Duration = Duration::from_secs(1);

/// What came of asking a step's pools.
pub(super) enum Entry {
    /// The rules have decided this on their answer.
    Decided(Result<Vec<Event>, Error>, Option<Place>),
    /// This pool keeps the step out, and the run has that on record.
    KeptOut(Label),
}

enum Heard {
    Answer(Result<Admission, Error>),
    /// The step has been in line for a while, and this says where.
    Lasted(Admission),
    /// The step could no longer start.
    Pointless,
}

impl StepDriver<'_> {
    /// Takes a claim to the pools, and their answer to the rules.
    pub(super) async fn enter_pools(
        &self,
        claim: Claim,
        begin: &Command,
        blobs: &[Blob],
    ) -> Result<Entry, Error> {
        let session = &self.scope.session;
        let named = claim.pools.iter().filter(|pool| claim.engine.as_ref() != Some(*pool));
        session.declare_pools(&self.step.pools).await?;
        session.declare_pools(&named.map(|pool| Pool::new(pool.as_str())).collect::<Vec<_>>()).await?;
        let tell = |answer: Admission| {
            let mut begin = begin.clone();
            if let Command::Begin { admission, .. } = &mut begin {
                *admission = Some(Box::new(answer));
            }
            session.journal.submit_with(begin, blobs.to_vec())
        };
        let mut place = session.desk.join(session.lease.clone(), claim);
        let mut unnoted = None;
        loop {
            let has_lasted = async {
                let Some(busy) = unnoted.take() else { return pending().await };
                futures_timer::Delay::new(WORTH_NOTING).await;
                Heard::Lasted(busy)
            };
            let is_pointless = session.until_or_leaving(self.pointless()).map(|()| Heard::Pointless);
            let answer = match or(or(is_pointless, place.answer().map(Heard::Answer)), has_lasted).await {
                Heard::Pointless => return Ok(Entry::Decided(Ok(Vec::new()), None)),
                Heard::Lasted(busy) => {
                    // Whatever keeps this from the ledger also meets the final answer.
                    _ = tell(busy).await;
                    continue;
                }
                Heard::Answer(answer) => answer?,
            };
            match &answer {
                Admission::Granted { .. } => return Ok(Entry::Decided(tell(answer).await, Some(place))),
                Admission::Barred { bar: Bar::Busy, .. } => unnoted = Some(answer),
                // The pool is asked again after each commit, so a change that came meanwhile is not missed.
                Admission::Barred { pool, .. } => {
                    return Ok(match tell(answer.clone()).await {
                        Ok(events) if events.is_empty() => Entry::KeptOut(pool.clone()),
                        decided => Entry::Decided(decided, None),
                    });
                }
            }
        }
    }

    pub(super) async fn wait_for_pool(&mut self, pool: &Label, seen: u64) -> Result<(), Halt> {
        let until = self.scope.session.journal.peek(|state| {
            state.bars_of(self.step.path()).find(|(known, _)| *known == pool).and_then(|(_, wait)| wait.until)
        });
        self.wait_for_news(until, seen).await
    }

    /// `seen` is the state's count of settled iterations from before the rules were last asked.
    pub(super) async fn wait_for_settling(&self, seen: u64) {
        self.scope.session.until_or_leaving(Condition::Settled(seen)).await;
    }
}
