//! One run in one process. All data takes this path: command, decide, append, apply.

use super::{AsyncLedger, Summary, labels::Lists, secrets::Found, vault::Vault};
use crate::{Error, Refusal, RunId, lock};
use event_listener::Event as Bell;
use futures_util::future::OptionFuture;
use recoup_projector::format::{Head, Snapshot};
use recoup_projector::{Command, Commit, Event, FailureKind, State, Time, advance, display};
use recoup_store::{Append, Blob, Durability, Tip};
use std::sync::atomic::{AtomicBool, AtomicU64, Ordering::SeqCst};
use std::sync::{Arc, Mutex};

/// A shorter tail folds faster than a snapshot is written.
const SHORTEST_TAIL: u64 = 64;

/// What is told of each commit of a run, whoever made it.
pub(crate) type Observer = Arc<dyn Fn(&State, &Commit) + Send + Sync>;

pub(crate) struct Journal {
    pub ledger: AsyncLedger,
    pub run: RunId,
    pub vault: Vault,
    current: Mutex<Snapshot>,
    /// Held from deciding to applying.
    writing: async_lock::Mutex<Saved>,
    pub(super) labels: async_lock::Mutex<Lists>,
    pub(super) found: async_lock::Mutex<Found>,
    stale: AtomicBool,
    /// Counts the events that let a waiting step go on.
    wakes: AtomicU64,
    /// Rings for what steps wait on: responses, endings, failing generations and stops.
    pub flow: Bell,
    /// Rings for what the keeper waits on: gates, signals and other processes' commits.
    pub ladder: Bell,
    /// Whether this process drives the run, which its one lease cannot tell.
    pub driving: AtomicBool,
    pub tending: async_lock::Mutex<()>,
    pub observer: Mutex<Option<Observer>>,
}

/// The position of the last snapshot, and the work of making it.
#[derive(Default)]
struct Saved {
    at: u64,
    making: Option<blocking::Task<()>>,
}

impl Journal {
    pub fn new(ledger: AsyncLedger, run: RunId, vault: Vault) -> Self {
        Self {
            current: Mutex::new(Snapshot { head: Head::default(), state: State::new(run.clone()) }),
            ledger,
            run,
            vault,
            writing: async_lock::Mutex::default(),
            labels: async_lock::Mutex::default(),
            found: async_lock::Mutex::default(),
            stale: AtomicBool::new(true),
            wakes: AtomicU64::new(0),
            flow: Bell::new(),
            ladder: Bell::new(),
            driving: AtomicBool::new(false),
            tending: async_lock::Mutex::new(()),
            observer: Mutex::new(None),
        }
    }

    pub fn state(&self) -> State {
        self.peek(State::clone)
    }

    pub fn peek<T>(&self, look: impl FnOnce(&State) -> T) -> T {
        look(&lock(&self.current).state)
    }

    /// How many of the run's commits this process has seen.
    pub fn seq(&self) -> u64 {
        lock(&self.current).head.seq
    }

    /// The run's time, which its rules are given.
    pub fn now(&self) -> Time {
        self.ledger.clock().now_in(&self.run, self.peek(|state| state.now))
    }

    /// The handle's time at a moment of the run's.
    pub fn when(&self, moment: Time) -> Time {
        self.ledger.clock().when(&self.run, self.peek(|state| state.now), moment)
    }

    /// Waits out a backoff that ends at this moment of the run's time.
    pub async fn sleep_until(&self, moment: Time) {
        self.ledger.clock().sleep_until(self.when(moment)).await;
    }

    pub fn wakes(&self) -> u64 {
        self.wakes.load(SeqCst)
    }

    /// Takes word that the run has at least this many commits.
    pub fn notice(&self, len: u64) {
        if len > self.seq() {
            self.stale.store(true, SeqCst);
            self.ladder.notify(usize::MAX);
        }
    }

    /// Waits until `found` finds something. It is asked again each time that `flow` rings.
    pub async fn until<T>(&self, found: impl Fn() -> Option<T>) -> T {
        loop {
            let rung = self.flow.listen();
            match found() {
                Some(value) => return value,
                None => rung.await,
            }
        }
    }

    /// Catches up with the store if need be.
    pub async fn load(&self) -> Result<(), Error> {
        self.catch_up(&mut self.writing.lock().await.at).await
    }

    /// Catches up with the store if need be, and records the deadline if it has passed.
    pub async fn refresh(&self) -> Result<(), Error> {
        match self.submit(Command::Expire).await {
            // A sealed ledger shows its runs as they stood.
            Ok(_) | Err(Error::Refused(_) | Error::Store(recoup_store::Error::Sealed(_))) => Ok(()),
            Err(error) => Err(error),
        }
    }

    pub async fn submit(&self, command: Command) -> Result<Vec<Event>, Error> {
        self.submit_with(command, Vec::new()).await
    }

    pub async fn submit_with(&self, command: Command, blobs: Vec<Blob>) -> Result<Vec<Event>, Error> {
        Ok(self.submit_if(|| true, command, blobs).await?.unwrap_or_default())
    }

    /// Decides and records a command, provided that `still` holds of the state that it lands on.
    pub async fn submit_if(
        &self,
        still: impl Fn() -> bool,
        command: Command,
        blobs: Vec<Blob>,
    ) -> Result<Option<Vec<Event>>, Error> {
        let mut saved = self.writing.lock().await;
        loop {
            self.catch_up(&mut saved.at).await?;
            if !still() {
                return Ok(None);
            }
            match self.try_commit(&command, &blobs).await {
                Ok(Some(events)) => {
                    let steps = self.peek(|state| state.steps.size() as u64);
                    // The gap grows with the state, so all snapshots together cost linear time.
                    self.save_snapshot(&mut saved, (steps / 2).max(4 * SHORTEST_TAIL));
                    return Ok(Some(events));
                }
                Ok(None) => {}
                Err(Error::Refused(Refusal::Overdue)) => _ = self.try_commit(&Command::Expire, &[]).await?,
                Err(error) => return Err(error),
            }
        }
    }

    /// `None` means that another process wrote first.
    async fn try_commit(&self, command: &Command, blobs: &[Blob]) -> Result<Option<Vec<Event>>, Error> {
        let Snapshot { head, mut state } = lock(&self.current).clone();
        let now = stamp(&state, command, self.now());
        let events = advance(&mut state, command, now)?;
        if events.is_empty() {
            return Ok(Some(events));
        }
        let commit = Commit::new(state.now, command.clone(), events);
        let bytes = commit.bytes().into_owned();
        let head = head.after(&bytes);
        let summary = Summary::of(&state);
        let tip =
            Tip { len: head.seq, hash: head.hash.0, closed: summary.is_closed(), label: summary.label() };
        let durability = if commit.events.iter().all(refunds_nothing_if_lost) {
            Durability::Written
        } else {
            Durability::Synced
        };
        let append =
            Append { stream: self.run.to_string(), commit: bytes, tip, blobs: blobs.to_vec(), durability };
        let unsure = Unsure(self);
        if !self.ledger.store().append(append).await? {
            return Ok(None);
        }
        std::mem::forget(unsure);
        *lock(&self.current) = Snapshot { head, state: state.clone() };
        for line in commit
            .events
            .iter()
            .filter(|_| tracing::enabled!(tracing::Level::INFO))
            .filter_map(|event| display::tell(&self.run, event))
        {
            tracing::info!(run = %self.run, seq = head.seq, "{line}");
        }
        self.announce(&state, &commit);
        Ok(Some(commit.events))
    }

    fn announce(&self, state: &State, commit: &Commit) {
        let observer = lock(&self.observer).clone();
        observer.inspect(|observe| observe(state, commit));
        for event in &commit.events {
            if matches!(event, Event::Responded { .. } | Event::GenerationKept { .. }) {
                self.wakes.fetch_add(1, SeqCst);
            }
        }
        if commit.events.iter().any(moves_steps) {
            self.flow.notify(usize::MAX);
        }
        if commit.events.iter().any(moves_the_ladder) {
            self.ladder.notify(usize::MAX);
        }
    }

    async fn catch_up(&self, snapshot_at: &mut u64) -> Result<(), Error> {
        if !self.stale.swap(false, SeqCst) {
            return Ok(());
        }
        let unsure = Unsure(self);
        let (known, store, stream) = (lock(&self.current).clone(), self.ledger.store(), self.run.as_str());
        let saved = if known.head.seq == 0 { store.snapshot(stream).await? } else { None };
        let saved =
            saved.and_then(|bytes| Snapshot::thaw(&bytes)).filter(|saved| saved.state.run == self.run);
        let (mut folded, saved_at) = (None, saved.as_ref().map(|saved| saved.head.seq));
        if let Some(saved) = saved {
            folded = self.fold(saved).await.ok();
        }
        *snapshot_at = saved_at.filter(|_| folded.is_some()).unwrap_or(*snapshot_at);
        let (current, commits) = match folded {
            Some(folded) => folded,
            None => self.fold(known).await?,
        };
        *lock(&self.current) = current.clone();
        std::mem::forget(unsure);
        commits.iter().for_each(|commit| self.announce(&current.state, commit));
        Ok(())
    }

    async fn fold(&self, from: Snapshot) -> Result<(Snapshot, Vec<Commit>), Error> {
        let Snapshot { head, mut state } = from;
        let (head, commits) = self.ledger.read(&self.run, head).await?;
        for commit in &commits {
            commit.events.iter().for_each(|event| state.apply(event, commit.at));
        }
        Ok((Snapshot { head, state }, commits))
    }

    /// Saves a snapshot when a driver leaves, so that the next reader has little to fold.
    pub async fn rest(&self) {
        let mut saved = self.writing.lock().await;
        OptionFuture::from(saved.making.take()).await;
        self.save_snapshot(&mut saved, SHORTEST_TAIL);
        OptionFuture::from(saved.making.take()).await;
    }

    fn save_snapshot(&self, saved: &mut Saved, tail: u64) {
        if self.seq() >= saved.at + tail {
            let (current, store) = (lock(&self.current).clone(), Arc::downgrade(&self.ledger.0.store));
            saved.at = current.head.seq;
            // No step waits on it, and one that fails to be written is only rebuilt.
            saved.making = Some(blocking::unblock(move || {
                let bytes = current.freeze();
                drop(store.upgrade().map(|store| store.save_snapshot(current.state.run.as_str(), bytes)));
            }));
        }
    }
}

impl Drop for Journal {
    fn drop(&mut self) {
        self.ledger.forget(&self.run);
        if self.peek(|state| state.started.is_none() || Summary::of(state).is_closed()) {
            self.ledger.clock().forget(&self.run);
        }
    }
}

/// Marks the journal stale unless it is forgotten: after a conflict, an error, or a dropped future.
struct Unsure<'a>(&'a Journal);

impl Drop for Unsure<'_> {
    fn drop(&mut self) {
        self.0.stale.store(true, SeqCst);
    }
}

/// The time to decide a command at. A run ends at its deadline, whenever that is recorded, so the commit is
/// the very one that was shown beforehand.
pub(super) fn stamp(state: &State, command: &Command, now: Time) -> Time {
    match (command, state.deadline()) {
        (Command::Expire, Some(deadline)) => now.min(deadline),
        _ => now,
    }
}

/// Such an event may share the next charge's sync. A power cut then costs a lost attempt at most.
fn refunds_nothing_if_lost(event: &Event) -> bool {
    use Event::*;
    matches!(
        event,
        RunStarted { .. }
            | DriverTook { .. }
            | Limited { .. }
            | Declared { .. }
            | GroupOpened { .. }
            | Listed { .. }
            | Completed { .. }
            | UndoMerged { .. }
    )
}

fn moves_steps(event: &Event) -> bool {
    use Event::*;
    matches!(event, AttemptFailed { failure, .. } if failure.kind == FailureKind::Lost)
        || matches!(
            event,
            Responded { .. } | Exhausted { .. } | GenerationFailed { .. } | GenerationKept { .. }
        )
        || matches!(event, AttemptHeld { .. } | Dispatched { .. })
        || matches!(event, DriverTook { .. } | Compensating { .. } | Ended { .. })
}

fn moves_the_ladder(event: &Event) -> bool {
    use Event::*;
    matches!(event, GateOpened { .. } | GateClimbed { .. } | SignalSent { .. } | SignalFailed { .. })
}
