//! One run in one process. All data takes this path: command, decide, append, apply.

mod secrets;

use super::LedgerHandle;
use crate::{Error, Summary, Values};
use futures_util::{TryFutureExt, future::OptionFuture};
use recoup_common::lock;
use recoup_projector::format::{Head, Snapshot};
use recoup_projector::{Command, Commit, Digest, Event, Refusal, RunId, State, Time, advance, display};
use recoup_store::{Append, Blob, Durability, Tip};
use secrets::Found;
use std::sync::atomic::{AtomicBool, Ordering::SeqCst};
use std::sync::{Arc, Mutex, Weak};

/// A shorter tail folds faster than a snapshot is written.
const SHORTEST_TAIL: u64 = 64;
static EXPIRE: Command = Command::Expire;

/// What is told of each commit of a run, whoever made it.
pub type Observer = Arc<dyn Fn(&State, &Commit) + Send + Sync>;

/// Hears of what a waiter may be waiting for. No call may block.
pub trait RunListener: Send + Sync {
    /// The run's state has changed, by one commit or several.
    fn changed(&self, before: &State, after: &State);

    /// Another process has written to the run, and [`Journal::load`] would bring that in.
    fn fell_behind(&self) {}

    /// This process was asked to stop, or its lease has lapsed.
    fn disturbed(&self);
}

/// One run's state in this process, and the only way to write to it.
pub struct Journal {
    /// The ledger that holds the run.
    pub ledger: LedgerHandle,
    /// The run.
    pub run: RunId,
    /// Its stored values.
    pub values: Values,
    current: Mutex<Current>,
    /// Held from deciding to applying.
    writing: async_lock::Mutex<Saved>,
    found: async_lock::Mutex<Found>,
    stale: AtomicBool,
    listeners: Mutex<Vec<Weak<dyn RunListener>>>,
    /// Whether this process has claimed the run. All its runs share one lease, so that cannot tell.
    claimed: AtomicBool,
    /// Held by whoever in this process does the run's timed duties, so that none is done twice.
    pub on_duty: async_lock::Mutex<()>,
    /// Who is told of each commit.
    pub observer: Mutex<Option<Observer>>,
}

/// A state is shared, since it is large enough to weigh on every future that holds one.
#[derive(Clone)]
struct Current {
    head: Head,
    state: Arc<State>,
}

type Decided = (Arc<State>, Box<Commit>);

/// The position of the last snapshot, and the work of making it.
#[derive(Default)]
struct Saved {
    at: u64,
    making: Option<blocking::Task<()>>,
}

impl Journal {
    pub(super) fn new(ledger: LedgerHandle, run: RunId, values: Values) -> Self {
        Self {
            current: Mutex::new(Current { head: Head::default(), state: State::new(run.clone()).into() }),
            ledger,
            run,
            values,
            writing: async_lock::Mutex::default(),
            found: async_lock::Mutex::default(),
            stale: AtomicBool::new(true),
            listeners: Mutex::default(),
            claimed: AtomicBool::new(false),
            on_duty: async_lock::Mutex::new(()),
            observer: Mutex::new(None),
        }
    }

    /// The run as this process last saw it.
    pub fn state(&self) -> Arc<State> {
        lock(&self.current).state.clone()
    }

    /// Looks at that state.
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

    /// Claims the run for one user in this process. Gives `false` if another has it.
    pub fn claim(&self) -> bool {
        !self.claimed.swap(true, SeqCst)
    }

    /// Gives that claim up.
    pub fn release(&self) {
        self.claimed.store(false, SeqCst);
    }

    pub(crate) fn is_claimed(&self) -> bool {
        self.claimed.load(SeqCst)
    }

    /// Tells this of every change from now on, for as long as it lives.
    pub fn listen(&self, listener: Weak<dyn RunListener>) {
        let mut listeners = lock(&self.listeners);
        listeners.retain(|known| known.strong_count() > 0);
        listeners.push(listener);
    }

    fn listeners(&self) -> Vec<Arc<dyn RunListener>> {
        lock(&self.listeners).iter().filter_map(Weak::upgrade).collect()
    }

    /// Takes word that the run has at least this many commits.
    pub(super) fn notice(&self, len: u64) {
        if len > self.seq() {
            self.stale.store(true, SeqCst);
            for listener in self.listeners() {
                listener.fell_behind();
            }
        }
    }

    pub(super) fn disturb(&self) {
        for listener in self.listeners() {
            listener.disturbed();
        }
    }

    /// Stores a value that no commit brings. It is as durable as any later commit.
    pub async fn attach(&self, blob: Blob) -> Result<(), Error> {
        Ok(self.ledger.store().attach(self.run.as_str(), blob).await?)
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

    /// Decides and records a command. What the rules refuse is an [`Error::Refused`].
    pub fn submit(&self, command: Command) -> impl Future<Output = Result<Vec<Event>, Error>> {
        self.submit_with(command, Vec::new())
    }

    /// As [`submit`](Self::submit), with the values that the command names.
    pub fn submit_with(
        &self,
        command: Command,
        blobs: Vec<Blob>,
    ) -> impl Future<Output = Result<Vec<Event>, Error>> {
        self.submit_if(|| true, command, blobs).map_ok(Option::unwrap_or_default)
    }

    /// Decides and records a command, provided that `still` holds of the state that it lands on.
    pub fn submit_if(
        &self,
        still: impl Fn() -> bool,
        command: Command,
        blobs: Vec<Blob>,
    ) -> impl Future<Output = Result<Option<Vec<Event>>, Error>> {
        // A command is large, and every future on the way here would hold a copy.
        self.record(still, Box::new(command), blobs)
    }

    async fn record(
        &self,
        still: impl Fn() -> bool,
        command: Box<Command>,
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
                Err(Error::Refused(Refusal::Overdue)) => _ = self.try_commit(&EXPIRE, &[]).await?,
                Err(error) => return Err(error),
            }
        }
    }

    /// `None` means that another process wrote first.
    async fn try_commit(&self, command: &Command, blobs: &[Blob]) -> Result<Option<Vec<Event>>, Error> {
        let Current { head, state: before } = lock(&self.current).clone();
        let Some((state, commit)) = self.decide(&before, command)? else { return Ok(Some(Vec::new())) };
        let append = self.append_of(head, &state, &commit, blobs);
        let head = Head { seq: append.tip.len, hash: Digest(append.tip.hash) };
        let unsure = StaleUnlessForgotten(self);
        let appended = self.ledger.store().append(append);
        if !appended.await? {
            return Ok(None);
        }
        std::mem::forget(unsure);
        *lock(&self.current) = Current { head, state: state.clone() };
        if tracing::enabled!(tracing::Level::INFO) {
            for line in commit.events.iter().filter_map(|event| display::tell(&self.run, event)) {
                tracing::info!(run = %self.run, seq = head.seq, "{line}");
            }
        }
        self.announce(&before, &state, std::slice::from_ref(&commit));
        Ok(Some(commit.events))
    }

    /// The state after a command, and its commit. `None` means that what it asks for is already so.
    fn decide(&self, before: &State, command: &Command) -> Result<Option<Decided>, Refusal> {
        let mut state = before.clone();
        let events = advance(&mut state, command, stamp(before, command, self.now()))?;
        let commit = (!events.is_empty()).then(|| Commit::new(state.now, command.clone(), events));
        Ok(commit.map(|commit| (state.into(), commit.into())))
    }

    fn append_of(&self, head: Head, state: &State, commit: &Commit, blobs: &[Blob]) -> Append {
        let bytes = commit.bytes().into_owned();
        let head = head.after(&bytes);
        let summary = Summary::of(state);
        let tip =
            Tip { len: head.seq, hash: head.hash.0, closed: summary.is_closed(), label: summary.label() };
        let durability = if commit.events.iter().all(refunds_nothing_if_lost) {
            Durability::Written
        } else {
            Durability::Synced
        };
        Append { stream: self.run.to_string(), commit: bytes, tip, blobs: blobs.to_vec(), durability }
    }

    fn announce(&self, before: &State, after: &State, commits: &[Commit]) {
        let observer = lock(&self.observer).clone();
        if let Some(observe) = observer {
            for commit in commits {
                observe(after, commit);
            }
        }
        for listener in self.listeners() {
            listener.changed(before, after);
        }
    }

    async fn catch_up(&self, snapshot_at: &mut u64) -> Result<(), Error> {
        // Boxed, since it is rare and every command's future would carry it.
        if self.stale.swap(false, SeqCst) { Box::pin(self.read_news(snapshot_at)).await } else { Ok(()) }
    }

    async fn read_news(&self, snapshot_at: &mut u64) -> Result<(), Error> {
        let unsure = StaleUnlessForgotten(self);
        let known = lock(&self.current).clone();
        let from_snapshot = if known.head.seq == 0 { self.fold_from_snapshot().await? } else { None };
        let (current, commits) = match from_snapshot {
            Some((saved_at, folded)) => {
                *snapshot_at = saved_at;
                folded
            }
            None => self.fold(known.clone()).await?,
        };
        self.values.follow(&current.state);
        *lock(&self.current) = current.clone();
        std::mem::forget(unsure);
        if current.head.seq != known.head.seq {
            self.announce(&known.state, &current.state, &commits);
        }
        Ok(())
    }

    /// Also gives the snapshot's position. A snapshot is only a cache, so one that does not fit is passed over.
    async fn fold_from_snapshot(&self) -> Result<Option<(u64, (Current, Vec<Commit>))>, Error> {
        let stored = self.ledger.store().snapshot(self.run.as_str()).await?;
        let saved = stored.and_then(|bytes| Snapshot::thaw(&bytes));
        let saved = saved.map(|Snapshot { head, state }| Current { head, state: state.into() });
        let Some(saved) = saved.filter(|saved| saved.state.run == self.run) else { return Ok(None) };
        let saved_at = saved.head.seq;
        Ok(self.fold(saved).await.ok().map(|folded| (saved_at, folded)))
    }

    async fn fold(&self, from: Current) -> Result<(Current, Vec<Commit>), Error> {
        let Current { head, mut state } = from;
        let (head, commits) = self.ledger.read(&self.run, head).await?;
        for commit in &commits {
            commit.events.iter().for_each(|event| Arc::make_mut(&mut state).apply(event, commit.at));
        }
        Ok((Current { head, state }, commits))
    }

    /// Saves a snapshot when a driver leaves, so that the next reader has little to fold. That of a run which has
    /// ended would take more disk than its commits, and is removed.
    pub async fn rest(&self) {
        let mut saved = self.writing.lock().await;
        OptionFuture::from(saved.making.take()).await;
        if self.peek(|state| state.ending.is_none()) {
            self.save_snapshot(&mut saved, SHORTEST_TAIL);
            OptionFuture::from(saved.making.take()).await;
        } else if saved.at > 0 {
            _ = self.ledger.store().save_snapshot(self.run.as_str(), Vec::new()).await;
        }
    }

    fn save_snapshot(&self, saved: &mut Saved, tail: u64) {
        if self.seq() >= saved.at + tail {
            let current = lock(&self.current).clone();
            let store = Arc::downgrade(&self.ledger.0.store);
            saved.at = current.head.seq;
            // No step waits on it, and one that fails to be written is only rebuilt.
            saved.making = Some(blocking::unblock(move || {
                let bytes = Snapshot { head: current.head, state: State::clone(&current.state) }.freeze();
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
struct StaleUnlessForgotten<'a>(&'a Journal);

impl Drop for StaleUnlessForgotten<'_> {
    fn drop(&mut self) {
        self.0.stale.store(true, SeqCst);
    }
}

/// The time to decide a command at. A run ends at its deadline, whenever that is recorded, so the commit is
/// the very one that was shown beforehand.
pub(crate) fn stamp(state: &State, command: &Command, now: Time) -> Time {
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
            | PoolAwaited { .. }
            | PoolKept { .. }
    )
}
