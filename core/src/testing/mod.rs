//! A test kit for hosts: no disk, a virtual clock, scripted failures and responses, and a stable history.
//!
//! ```
//! use recoup::{Budget, Failure, Outcome, Reply, testing::Rig};
//!
//! let rig = Rig::new();
//! rig.fail("count", Failure::transient("HTTP 503")).fail("count", Failure::data_gap(["orders"]));
//! rig.answer("count", Reply::provide([("orders", "a,b")]));
//!
//! let outcome = rig.ledger().drive("may", Budget::default(), |run| {
//!     run.step("count").call(|cx| Ok(cx.input("orders").unwrap_or_default().split(',').count()))
//! })?;
//! assert_eq!(outcome, Outcome::Completed(2));
//! assert!(rig.history("may").contains("count  attempt 3/3, using the response to may:1"));
//! # Ok::<(), recoup::Error>(())
//! ```

mod clock;
mod script;

use crate::api::{AsyncLedger, Ledger};
use clock::VirtualClock;
use futures_lite::future::block_on;
use recoup_common::{Artifact, lock};
use recoup_host::Failure;
use recoup_ledger::{LedgerHandle, Reply};
use recoup_projector::display::Transcript;
use recoup_projector::{Interruption, Span, Time};
use script::Script;
use std::sync::Arc;

/// 2025-01-01 00:00 UTC.
const DAWN: Time = Time(1_735_689_600_000);

/// A ledger for one test. The same script gives the same history, on any machine.
///
/// Its clock stands still while steps work, and jumps over backoffs, sleeps and timeouts. A driver that waits at a gate
/// with no scripted answer jumps from tier to tier, and at last to the deadline.
pub struct Rig {
    ledger: Ledger,
    clock: Arc<VirtualClock>,
    script: Arc<Script>,
}

impl Default for Rig {
    fn default() -> Self {
        Self::new()
    }
}

impl Rig {
    /// An empty ledger, in memory.
    pub fn new() -> Self {
        let clock = Arc::new(VirtualClock::default());
        clock.advance_to(DAWN);
        let script = Arc::new(Script::default());
        let handle = LedgerHandle::on(Arc::new(recoup_store::Memory::default()), clock.clone());
        let AsyncLedger(host) = AsyncLedger::on(handle);
        Self { ledger: Ledger(AsyncLedger(host.with_hook(script.clone()))), clock, script }
    }

    /// The ledger to give the host. An async one takes [`as_async`](Ledger::as_async).
    pub fn ledger(&self) -> &Ledger {
        &self.ledger
    }

    /// The step's next iteration fails like this, and its own code is not called. Calls queue up.
    pub fn fail(&self, step: &str, failure: Failure) -> &Self {
        lock(&self.script.failures).entry(step.to_owned()).or_default().push_back(failure);
        self
    }

    /// The step's next attempt is lost, as if the process had died in it.
    pub fn crash(&self, step: &str) -> &Self {
        self.fail(step, Interruption::Stopped.into())
    }

    /// `ops` gives this reply at the step's next gate, once nothing else can go on. Calls queue up,
    /// and a reply that is refused gives way to the next.
    pub fn answer(&self, step: &str, reply: Reply) -> &Self {
        lock(&self.script.replies).entry(step.to_owned()).or_default().push_back(reply.or_by("ops"));
        self
    }

    /// This message is sent when a step next waits for one on this topic. Calls queue up.
    ///
    /// # Panics
    ///
    /// If JSON cannot hold the value.
    #[track_caller]
    pub fn send(&self, topic: &str, value: &impl serde::Serialize) -> &Self {
        let message = Artifact::of(value).expect("a message is JSON");
        lock(&self.script.messages).entry(topic.to_owned()).or_default().push_back(message);
        self
    }

    /// Lets time pass, also from inside a step. Gates climb when their run is next driven.
    pub fn pass(&self, time: impl Into<Span>) -> &Self {
        self.clock.advance_to(self.ledger.0.now() + time.into());
        self
    }

    /// A run's events and refused responses, a line each, to give to `insta::assert_snapshot!`.
    ///
    /// # Panics
    ///
    /// If there is no such run, or if its history does not replay.
    #[track_caller]
    pub fn history(&self, run: &str) -> String {
        let history = block_on(self.ledger.0.history(run)).expect("the run exists");
        let started = history.replay().expect("the history replays").started.unwrap_or(DAWN);
        let mut transcript = Transcript::default();
        let refusals = lock(&self.script.refusals);
        for (seq, commit) in (1..).zip(&history.commits) {
            transcript.tell(commit.at - started, &history.run, &commit.events);
            for refused in
                refusals.iter().filter(|refused| refused.run == history.run && refused.after == seq)
            {
                transcript.write(refused.at - started, refused.line.clone());
            }
        }
        transcript.to_string()
    }
}
