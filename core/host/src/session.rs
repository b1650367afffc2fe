//! What all the steps of one driver share.

use crate::branches::Branches;
use crate::hook::Hook;
use crate::inside::Inside;
use crate::local::LocalWork;
use crate::notifier::Notifiers;
use crate::pool::Pool;
use crate::pools::Desk;
use crate::read_ahead::ReadAhead;
use crate::shift::Shift;
use crate::slots::{Lines, Slots};
use crate::timers::Timers;
use crate::waiters::{Condition, Waiters};
use futures_lite::future::or;
use recoup_common::lock;
use recoup_common::text::Secrets;
use recoup_ledger::{Checkpoint, Error, Journal, LedgerHandle, Stop};
use recoup_projector::{Datum, Digest, Lease, ScopeState, StepPath};
use std::collections::BTreeMap;
use std::sync::{Arc, Mutex, OnceLock};

pub type Inputs = Arc<BTreeMap<String, String>>;

pub struct Session {
    pub journal: Arc<Journal>,
    /// This driver's place among the run's drivers.
    pub number: u32,
    pub lease: Lease,
    pub timers: Arc<Timers>,
    pub hook: Arc<dyn Hook>,
    pub local: Arc<dyn LocalWork>,
    pub notifiers: Notifiers,
    /// The attempts of other runs that this one was started from.
    pub outer: Inside,
    pub slots: Option<Arc<Slots>>,
    pub lines: Lines,
    pub desk: Arc<Desk>,
    pub waiters: Arc<Waiters>,
    pub branches: Arc<Branches>,
    /// That of the worker whose driver this is, if it is a worker's.
    pub shift: Option<Shift>,
    /// See [`Options::scheduled`](crate::Options::scheduled).
    pub is_scheduled: bool,
    pub read_ahead: ReadAhead,
    /// The values in scope that were last loaded, under a digest of their names and digests. Most steps see the
    /// same ones.
    pub inputs: Mutex<Option<(Digest, Inputs)>>,
    /// The secrets in the environment. Every call's arguments are masked with them, so they are read once.
    pub environment: OnceLock<Secrets>,
}

impl Session {
    pub fn ledger(&self) -> &LedgerHandle {
        &self.journal.ledger
    }

    pub fn checkpoint(&self) -> Checkpoint {
        Checkpoint::of(self.journal.clone())
    }

    /// Whether another machine may soon take the run, since this one cannot show that it lives.
    pub fn has_lapsed(&self) -> bool {
        !self.ledger().holds(&self.lease)
    }

    /// Whether steps must stop: the run is over, or another driver has taken it or may.
    pub fn is_over(&self) -> bool {
        self.has_lapsed() || self.journal.peek(|state| !state.is_active() || state.drivers != self.number)
    }

    /// The sternest stop that was asked of this driver.
    pub fn stopping(&self) -> Option<Stop> {
        let shift_is_over = self.shift.as_ref().is_some_and(Shift::is_over);
        self.ledger().stopping().or(shift_is_over.then_some(Stop::Gracefully))
    }

    /// Whether a step may wait for a person in place. A scheduler has other steps to start, and a worker other runs.
    pub fn stays_at_gates(&self) -> bool {
        self.timers.driver_waits() && !self.is_scheduled && self.shift.is_none()
    }

    pub fn is_leaving(&self) -> bool {
        self.stopping().is_some() || self.is_over()
    }

    /// Waits until the condition holds.
    pub async fn until(&self, condition: Condition) {
        self.look(&condition, || self.journal.peek(|state| condition.holds(state)).then_some(())).await;
    }

    /// Waits until the condition holds, or this driver must leave.
    pub async fn until_or_leaving(&self, condition: Condition) {
        let is_done = || self.is_leaving() || self.journal.peek(|state| condition.holds(state));
        self.look(&condition, || is_done().then_some(())).await;
    }

    /// Waits until `reason` gives one. It may depend on the run's standing, on a stop, and on the lease.
    pub async fn until_told_to_stop<T>(&self, reason: impl Fn() -> Option<T>) -> T {
        self.look(&Condition::Never, reason).await
    }

    /// Waits until something is `found`, and looks again whenever the condition holds after a change.
    pub async fn look<T>(&self, condition: &Condition, found: impl Fn() -> Option<T>) -> T {
        loop {
            // Listening comes first, or a change between the look and the wait would be missed.
            let rung = self.waiters.listen(condition);
            let shift_ends = self.shift.as_ref().map(Shift::ending);
            match (found(), shift_ends) {
                (Some(value), _) => return value,
                (None, Some(shift_ends)) => or(rung, shift_ends).await,
                (None, None) => rung.await,
            }
        }
    }

    /// Waits until a step that has halted in this pass could go on in a new one.
    pub async fn until_pass_is_stale(&self) {
        loop {
            let noted = self.branches.listen();
            match self.branches.halted() {
                Some(halted) => return self.until(Condition::Unblocked(halted.unblockings)).await,
                None => noted.await,
            }
        }
    }

    /// Declares pools, and puts on the run's record what they have not adopted.
    pub async fn declare_pools(&self, pools: &[Pool]) -> Result<(), Error> {
        for note in self.desk.declare(pools).await? {
            self.journal.submit(note).await?;
        }
        Ok(())
    }

    /// The run's inputs and the provided values that are in a scope.
    pub async fn inputs(&self, scope: &ScopeState<'_>) -> Result<Inputs, Error> {
        let data: Vec<Datum> = scope.data.values().copied().cloned().collect();
        let key = Digest::of(data.iter().flat_map(|datum| [datum.name.as_bytes(), &datum.digest.0]));
        if let Some((known, inputs)) = &*lock(&self.inputs)
            && *known == key
        {
            return Ok(inputs.clone());
        }
        let inputs = Arc::new(self.journal.values.load_data(data).await?);
        *lock(&self.inputs) = Some((key, inputs.clone()));
        Ok(inputs)
    }

    /// A step's idempotency key, given the number that the rules have for it.
    pub fn key(&self, path: &StepPath, number: u32) -> String {
        format!("{:.32}", self.journal.values.digest(format!("key {path} {number}").as_bytes()))
    }
}
