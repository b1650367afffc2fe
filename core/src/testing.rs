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

use crate::clock::{Source, VirtualClock};
use crate::host::{Attempt, Halt, Interruption};
use crate::{AsyncLedger, Error, Failure, GateId, Ledger, Reply, Span, lock};
use futures_lite::future::block_on;
use recoup_projector::display::Transcript;
use recoup_projector::{State, Time};
use std::collections::{BTreeMap, VecDeque};
use std::sync::{Arc, Mutex};

/// 2025-01-01 00:00 UTC.
const DAWN: Time = Time(1_735_689_600_000);

/// A ledger for one test. The same script gives the same history, on any machine.
///
/// Its clock stands still while steps work, and jumps over backoffs. A driver that waits at a gate
/// with no scripted answer jumps from tier to tier, and at last to the deadline.
pub struct Rig {
    ledger: Ledger,
    clock: Arc<VirtualClock>,
    script: Arc<Script>,
}

/// What a rig makes happen, by step path.
#[derive(Default)]
pub(crate) struct Script {
    failures: Mutex<BTreeMap<String, VecDeque<Failure>>>,
    replies: Mutex<BTreeMap<String, VecDeque<Reply>>>,
    /// Refused responses leave no commit, so each is kept with the number of commits before it.
    refusals: Mutex<Vec<(GateId, u64, Time, String)>>,
}

impl Default for Rig {
    fn default() -> Self {
        Self::new()
    }
}

impl Rig {
    /// An empty ledger, in memory.
    pub fn new() -> Self {
        let (clock, script) = (Arc::<VirtualClock>::default(), Arc::<Script>::default());
        clock.advance_to(DAWN);
        let store = Arc::new(recoup_store::Memory::default());
        let ledger =
            Ledger(AsyncLedger::on(store, Source::Virtual(clock.clone()), Some(script.clone()), None));
        Self { ledger, clock, script }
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
        let (mut transcript, refusals) = (Transcript::default(), lock(&self.script.refusals));
        for (seq, commit) in (1..).zip(&history.commits) {
            transcript.tell(commit.at - started, &history.run, &commit.events);
            for (gate, _, at, text) in
                refusals.iter().filter(|(gate, after, ..)| (&gate.run, *after) == (&history.run, seq))
            {
                transcript.write(*at - started, format!("{gate}  {text}"));
            }
        }
        transcript.to_string()
    }
}

impl Script {
    /// Plays the failures that are scripted for an attempt. Gives it back if it has work left to do.
    pub async fn play(&self, mut attempt: Attempt) -> Result<Option<Attempt>, Halt> {
        let next =
            |attempt: &Attempt| lock(&self.failures).get_mut(attempt.context().step().as_str())?.pop_front();
        while let Some(failure) = next(&attempt) {
            let Some(iteration) = attempt.fail(failure).await? else { return Ok(None) };
            attempt = iteration;
        }
        Ok(Some(attempt))
    }

    /// Gives one scripted reply to an open gate. Says whether there was any.
    pub async fn answer(&self, ledger: &AsyncLedger, state: &State) -> Result<bool, Error> {
        let reply =
            |gate| Some((gate, lock(&self.replies).get_mut(state.gates[&gate].step.as_str())?.pop_front()?));
        let Some((gate, reply)) = state.open_gates().into_iter().find_map(reply) else { return Ok(false) };
        match ledger.respond(&state.gate_id(gate), reply).await {
            Ok(_) | Err(Error::Refused(_)) => Ok(true),
            Err(error) => Err(error),
        }
    }

    pub fn note_refusal(&self, gate: &GateId, after: u64, at: Time, text: String) {
        lock(&self.refusals).push((gate.clone(), after, at, text));
    }
}
