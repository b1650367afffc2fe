//! What the branches of one pass must know of each other, so that none keeps another waiting.
//!
//! A step that waits for a time stays in place, and so keeps its pass open. That is right while any other step is
//! at work. Once none is, it gives way if a halted step could go on in a new pass, if the pass has failed, or if its
//! driver is a worker's.
//!
//! If the driver waits at gates, a step that waits for a person or a message stays in place too, but only while it is
//! the one such step. A host may go through its items a few at a time, and they must not all be left standing at gates.

use event_listener::{Event as Bell, EventListener};
use futures_lite::future::or;
use recoup_common::lock;
use recoup_projector::Time;
use std::sync::{Arc, Mutex};
use std::time::Duration;

/// A branch that is between two steps looks idle for a moment.
const MOMENT: Duration = Duration::from_millis(25);

#[derive(Default)]
pub struct Branches {
    facts: Mutex<Facts>,
    /// Rings when the last busy step ceases to be, and when the first begins to.
    turned: Bell,
    /// Rings when `halted`, `recalls` or `has_failed` changes.
    noted: Bell,
}

#[derive(Default)]
struct Facts {
    busy: usize,
    halted: Option<Halted>,
    /// Whether a step has given way since work last started.
    is_resting: bool,
    recalls: u64,
    /// Whether the pass will end in an error.
    has_failed: bool,
    /// Whether a step stays in place for a person or a message.
    has_one_staying: bool,
}

/// What would let one of the pass's halted steps go on.
#[derive(Clone, Copy, PartialEq, Eq)]
pub struct Halted {
    /// Any other count of unblockings than this.
    pub unblockings: u64,
    /// This time.
    pub due: Option<Time>,
}

/// Counts as a step at work, for as long as it is kept.
pub struct Busy(Arc<Branches>);

impl Drop for Busy {
    fn drop(&mut self) {
        let mut facts = lock(&self.0.facts);
        facts.busy -= 1;
        if facts.busy == 0 {
            self.0.turned.notify(usize::MAX);
        }
    }
}

/// The place of the one step that stays, for as long as it is kept.
pub struct Staying<'a>(&'a Branches);

impl Drop for Staying<'_> {
    fn drop(&mut self) {
        lock(&self.0.facts).has_one_staying = false;
    }
}

impl Branches {
    /// `None` if any other step is at work, has halted or stays.
    pub fn stay(&self) -> Option<Staying<'_>> {
        let mut facts = lock(&self.facts);
        let is_alone = facts.busy == 0 && facts.halted.is_none() && !facts.has_one_staying;
        facts.has_one_staying |= is_alone;
        is_alone.then(|| Staying(self))
    }

    pub fn busy(self: &Arc<Self>) -> Busy {
        let mut facts = lock(&self.facts);
        facts.busy += 1;
        if facts.busy == 1 {
            self.turned.notify(usize::MAX);
        }
        Busy(self.clone())
    }

    pub fn is_idle(&self) -> bool {
        lock(&self.facts).busy == 0
    }

    /// Returns once no step has been at work for a moment.
    pub async fn until_idle(&self) {
        loop {
            let turned = self.turned.listen();
            let stays_idle = async {
                if !self.is_idle() {
                    std::future::pending::<()>().await;
                }
                futures_timer::Delay::new(MOMENT).await;
                true
            };
            let has_turned = async {
                turned.await;
                false
            };
            if or(has_turned, stays_idle).await {
                return;
            }
        }
    }

    pub fn begin_pass(&self) {
        let mut facts = lock(&self.facts);
        facts.halted = None;
        facts.is_resting = false;
        facts.has_failed = false;
    }

    pub fn note_failure(&self) {
        lock(&self.facts).has_failed = true;
        self.noted.notify(usize::MAX);
    }

    pub async fn until_failed(&self) {
        self.until(|facts| facts.has_failed).await;
    }

    /// Returns once the pass can no longer end with a value.
    pub async fn until_failed_or_halted(&self) {
        self.until(|facts| facts.has_failed || facts.halted.is_some()).await;
    }

    async fn until(&self, holds: fn(&Facts) -> bool) {
        loop {
            let noted = self.listen();
            if holds(&lock(&self.facts)) {
                return;
            }
            noted.await;
        }
    }

    pub fn note_halt(&self, unblockings: u64, due: Option<Time>) {
        let mut facts = lock(&self.facts);
        let before = facts.halted;
        let known = before.unwrap_or(Halted { unblockings, due });
        let soonest = known.due.into_iter().chain(due).min();
        facts.halted = Some(Halted { unblockings: known.unblockings.min(unblockings), due: soonest });
        facts.is_resting |= due.is_some();
        if facts.halted != before {
            self.noted.notify(usize::MAX);
        }
    }

    pub fn halted(&self) -> Option<Halted> {
        lock(&self.facts).halted
    }

    /// Work that starts after a step has given way shows that the pass was not over. A scheduler then calls that
    /// step back, or it would sleep past its time.
    pub fn note_work(&self) {
        let mut facts = lock(&self.facts);
        if std::mem::take(&mut facts.is_resting) {
            facts.recalls += 1;
            self.noted.notify(usize::MAX);
        }
    }

    pub fn recalls(&self) -> u64 {
        lock(&self.facts).recalls
    }

    pub fn listen(&self) -> EventListener {
        self.noted.listen()
    }
}
