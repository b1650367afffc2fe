//! A handle on a ledger: its store, its clock, its lease, and the runs that it has open.

mod journal;

pub(crate) use journal::stamp;
pub use journal::{Journal, Observer, RunListener};

use crate::clock::{Clock, SystemClock, TimeSource};
use crate::place::{self, is_no_folder};
use crate::{Error, Values};
use async_lock::OnceCell;
use recoup_common::lock;
use recoup_projector::format::{Head, Unreadable};
use recoup_projector::{Commit, Lease, RunId, Time};
use recoup_store::{Append, Change, Durability, Folder, Store, Tail, Tip};
use std::collections::HashMap;
use std::ffi::OsStr;
use std::path::{Path, PathBuf};
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, Mutex, Once, Weak};

/// The stream that holds the key of all digests. No run's name starts with a dot.
pub(crate) const SECRET: &str = ".secret";

/// The stream that holds the history of all pools.
pub(crate) const POOLS: &str = ".pools";

/// Who may use the ledger through its server.
pub(crate) const ACCESS: &str = ".access";

pub(crate) fn is_a_run(stream: &str) -> bool {
    !stream.starts_with('.')
}

/// One process's way into a ledger. It needs no particular runtime, and never blocks one's threads.
///
/// Clones share one handle. Any number of processes may open the same ledger.
#[derive(Clone)]
pub struct LedgerHandle(Arc<Shared>);

struct Shared {
    store: Arc<dyn Store>,
    /// The full name that its folder was opened by.
    place: Option<PathBuf>,
    clock: Clock,
    secret: OnceCell<[u8; 32]>,
    lease: Mutex<Option<Lease>>,
    journals: Arc<Journals>,
    following: Once,
    pools_changed: Arc<event_listener::Event>,
    stop: Mutex<Option<Stop>>,
    stopped: event_listener::Event,
    previews: AtomicBool,
}

type Journals = Mutex<HashMap<String, Weak<Journal>>>;

/// How a process stops driving. A later stop can only be sterner.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum Stop {
    /// Running attempts finish and no new one starts, so a deploy spends no budget.
    Gracefully,
    /// Running attempts are stopped and end as lost.
    Now,
    /// As `Now`, on an operator's word: `recoup watch` then leaves the runs alone.
    Interrupt,
}

impl LedgerHandle {
    /// Opens the ledger in a folder or at a `postgres://` URL, and makes it if it is not there.
    ///
    /// A `.recoup` at the root of a git repository is kept in git's own folder, and is a link to there.
    pub async fn open(place: impl AsRef<OsStr>) -> Result<Self, Error> {
        let place = PathBuf::from(place.as_ref());
        blocking::unblock(move || Self::open_here(&place)).await
    }

    /// As [`open`](Self::open), on this thread.
    pub fn open_here(place: &Path) -> Result<Self, Error> {
        let store: Arc<dyn Store> = match place.to_string_lossy() {
            #[cfg(feature = "postgres")]
            url if recoup_store::Postgres::is_named_by(&url) => Arc::new(recoup_store::Postgres::open(&url)?),
            url if is_no_folder(&url) => {
                let why = "a ledger is a folder or, with the feature `postgres`, a postgres:// URL";
                return Err(Error::Invalid(why.into()));
            }
            _ => Arc::new(Folder::open(&place::settle(place)?)?),
        };
        let place = store.folder().and_then(|_| place::full_name(place));
        let time = Arc::new(SystemClock::of(&store));
        Ok(Self::named(store, time, place))
    }

    /// A handle on any store, which goes by any clock.
    pub fn on(store: Arc<dyn Store>, time: Arc<dyn TimeSource>) -> Self {
        Self::named(store, time, None)
    }

    fn named(store: Arc<dyn Store>, time: Arc<dyn TimeSource>, place: Option<PathBuf>) -> Self {
        Self(Arc::new(Shared {
            store,
            place,
            clock: Clock::new(time),
            secret: OnceCell::new(),
            lease: Mutex::new(None),
            journals: Arc::default(),
            following: Once::new(),
            pools_changed: Arc::default(),
            stop: Mutex::new(None),
            stopped: event_listener::Event::new(),
            previews: AtomicBool::new(false),
        }))
    }

    /// Has the gates that this handle describes hold only the start of what they show, for one who lists many.
    /// [`Checkpoint::gate`](crate::Checkpoint::gate) still gives a whole one.
    pub fn list_previews(&self) {
        self.0.previews.store(true, Ordering::Relaxed);
    }

    pub(crate) fn lists_previews(&self) -> bool {
        self.0.previews.load(Ordering::Relaxed)
    }

    /// Asks every run that this handle drives, now or later, to leave. They can be resumed.
    pub fn stop(&self, how: Stop) {
        let mut stop = lock(&self.0.stop);
        *stop = Some(how).max(*stop);
        drop(stop);
        self.0.stopped.notify(usize::MAX);
        for journal in live(&self.0.journals) {
            journal.disturb();
        }
    }

    /// The sternest stop that was asked for.
    pub fn stopping(&self) -> Option<Stop> {
        *lock(&self.0.stop)
    }

    /// Returns once a stop at least this stern is asked for.
    pub async fn stopped(&self, at_least: Stop) {
        loop {
            let asked = self.0.stopped.listen();
            if self.stopping() >= Some(at_least) {
                return;
            }
            asked.await;
        }
    }

    /// The time, counted from the ledger's clock as it was when this handle was opened. It never jumps.
    pub fn now(&self) -> Time {
        self.0.clock.now()
    }

    /// How `--ledger` names this ledger, with no password.
    pub fn address(&self) -> String {
        self.place().map_or_else(|| self.store().address(), |place| place.display().to_string())
    }

    /// The full name that its folder was opened by, if it is in a folder.
    pub fn place(&self) -> Option<&Path> {
        self.0.place.as_deref()
    }

    /// Where this ledger is, if it is in a folder whose name JSON can hold.
    pub fn recordable_place(&self) -> Option<PathBuf> {
        self.place()?.to_str().map(PathBuf::from)
    }

    /// The private folder in which it keeps files on this machine, its locks among them.
    pub fn home(&self) -> Option<&Path> {
        self.store().home()
    }

    /// The clock that its runs go by.
    pub fn clock(&self) -> &Clock {
        &self.0.clock
    }

    /// The folder that holds the ledger. One that has none is shared with other machines, or is in memory.
    pub fn folder(&self) -> Option<&Path> {
        self.store().folder()
    }

    /// Whether one of this handle's leases still holds, so that no other machine may take its runs.
    pub fn holds(&self, lease: &Lease) -> bool {
        self.store().holds(lease.as_str())
    }

    pub(crate) fn store(&self) -> &dyn Store {
        &*self.0.store
    }

    /// This handle's lease, or a new one if that has lapsed.
    pub async fn lease(&self) -> Result<Lease, Error> {
        let held = lock(&self.0.lease).clone().filter(|lease| self.holds(lease));
        let lease = match held {
            Some(lease) => lease,
            None => self.store().lease().await?.parse()?,
        };
        Ok(lock(&self.0.lease).insert(lease).clone())
    }

    /// Whether a lease is this handle's present one.
    pub fn is_own(&self, lease: &Lease) -> bool {
        lock(&self.0.lease).as_ref() == Some(lease)
    }

    /// Whether a lease belongs to a live handle other than this one.
    pub async fn lives_elsewhere(&self, lease: &Lease) -> Result<bool, Error> {
        Ok(!self.is_own(lease) && self.store().is_alive(lease.as_str()).await?)
    }

    async fn secret(&self) -> Result<&[u8; 32], Error> {
        let find_or_make = || async {
            loop {
                if let Some(tail) = self.store().read(SECRET, 0).await? {
                    return tail
                        .commits
                        .concat()
                        .try_into()
                        .map_err(|_| Error::damaged("its secret cannot be read"));
                }
                let mut commit = vec![0; 32];
                getrandom::fill(&mut commit).map_err(|error| Error::Host(error.to_string().into()))?;
                let tip = Tip {
                    len: 1,
                    hash: Head::default().after(&commit).hash.0,
                    closed: true,
                    label: Vec::new(),
                };
                let stream = SECRET.to_owned();
                let blobs = Vec::new();
                let durability = Durability::Written;
                self.store().append(Append { stream, commit, tip, blobs, durability }).await?;
            }
        };
        self.0.secret.get_or_try_init(find_or_make).await
    }

    /// Goes on as if the secret were one that checks no value.
    pub(crate) async fn do_without_secret(&self) {
        _ = self.0.secret.set([0; 32]).await;
    }

    pub(crate) async fn values(&self, run: &RunId) -> Result<Values, Error> {
        Ok(Values::new(self.0.store.clone(), run.clone(), self.secret().await?))
    }

    /// A run's journal, up to date. The run may not have started, and nothing of it is written.
    pub async fn journal(&self, run: &RunId) -> Result<Arc<Journal>, Error> {
        let values = self.values(run).await?;
        let journal = {
            let mut journals = lock(&self.0.journals);
            journals.get(run.as_str()).and_then(Weak::upgrade).unwrap_or_else(|| {
                let journal = Arc::new(Journal::new(self.clone(), run.clone(), values));
                journals.insert(run.to_string(), Arc::downgrade(&journal));
                journal
            })
        };
        journal.notice(u64::MAX);
        journal.load().await?;
        Ok(journal)
    }

    /// The journal of a run that has started.
    pub async fn existing(&self, run: &RunId) -> Result<Arc<Journal>, Error> {
        // Looking for a run must leave an empty ledger empty.
        if self.0.secret.get().is_none() && self.tip(run.as_str()).await?.is_none() {
            return Err(Error::NoSuchRun(run.clone()));
        }
        let journal = self.journal(run).await?;
        journal.peek(|state| state.started).map(|_| journal).ok_or_else(|| Error::NoSuchRun(run.clone()))
    }

    /// A stream's end, with none of its commits.
    pub(crate) async fn tip(&self, stream: &str) -> Result<Option<Tip>, Error> {
        Ok(self.store().read(stream, u32::MAX.into()).await?.map(|tail| tail.tip))
    }

    /// The journal of a run that something in this process has open.
    pub(crate) fn open_journal(&self, run: &str) -> Option<Arc<Journal>> {
        lock(&self.0.journals).get(run).and_then(Weak::upgrade)
    }

    fn forget(&self, run: &RunId) {
        let mut journals = lock(&self.0.journals);
        if journals.get(run.as_str()).is_some_and(|journal| journal.strong_count() == 0) {
            journals.remove(run.as_str());
        }
    }

    /// From now on, open journals hear of other processes' commits.
    pub fn follow(&self) {
        self.0.following.call_once(|| {
            let journals = self.0.journals.clone();
            let pools_changed = self.0.pools_changed.clone();
            self.store().subscribe(
                Box::new(move |change| {
                    if !matches!(change, Change::Stream(stream, _) if stream != POOLS) {
                        pools_changed.notify(usize::MAX);
                    }
                    match change {
                        Change::Any => live(&journals).iter().for_each(|journal| journal.notice(u64::MAX)),
                        Change::Lapsed => live(&journals).iter().for_each(|journal| journal.disturb()),
                        Change::Stream(run, len) => {
                            let journal = lock(&journals).get(run).and_then(Weak::upgrade);
                            if let Some(journal) = journal {
                                journal.notice(*len);
                            }
                        }
                    }
                    true
                }),
                false,
            );
        });
    }

    /// Returns when another process may have changed the pools, once this handle [follows](Self::follow) the ledger.
    pub fn pools_changed(&self) -> impl Future<Output = ()> + use<> {
        self.0.pools_changed.listen()
    }

    /// A run's commits after `from`, checked against the end of their chain. The store is asked at once.
    pub fn read(
        &self,
        run: &RunId,
        from: Head,
    ) -> impl Future<Output = Result<(Head, Vec<Commit>), Error>> + use<> {
        let tail = self.store().read(run.as_str(), from.seq);
        let run = run.clone();
        async move {
            let tail = match tail.await? {
                Some(tail) if tail.tip.len == 0 => return Err(Error::Pruned(run)),
                tail => tail.unwrap_or_default(),
            };
            let head = chained(run.as_str(), from, &tail)?;
            let mut commits = Vec::with_capacity(tail.commits.len());
            for bytes in &tail.commits {
                match Commit::read(bytes) {
                    Ok(commit) => commits.push(commit),
                    Err(Unreadable::Newer(version)) => {
                        return Err(recoup_store::Error::Newer(version.into()).into());
                    }
                    Err(error) => return Err(Error::damaged(format!("a commit of {run}: {error}"))),
                }
            }
            Ok((head, commits))
        }
    }
}

/// The end of a stream that is no run. It is closed, so that no listing of live runs meets it.
pub(crate) fn closed_tip(head: Head) -> Tip {
    Tip { len: head.seq, hash: head.hash.0, closed: true, label: Vec::new() }
}

/// The head after a tail's commits, if that is where its stream ends.
pub(crate) fn chained(stream: &str, from: Head, tail: &Tail) -> Result<Head, Error> {
    let head = tail.commits.iter().fold(from, |head, bytes| head.after(bytes));
    if (head.seq, head.hash.0) != (tail.tip.len, tail.tip.hash) {
        return Err(Error::damaged(format!("the commits of {stream} do not match their hash chain")));
    }
    Ok(head)
}

fn live(journals: &Journals) -> Vec<Arc<Journal>> {
    lock(journals).values().filter_map(Weak::upgrade).collect()
}
