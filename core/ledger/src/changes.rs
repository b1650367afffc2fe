//! Following a whole ledger: the runs that change, and the gates that open.

use crate::Error;
use crate::handle::is_a_run;
use crate::{Checkpoint, Gate, LedgerHandle, Summary};
use crossbeam_channel::{Receiver, TrySendError};
use event_listener::Event as Bell;
use futures_util::stream::{self, BoxStream, Stream, StreamExt};
use recoup_projector::{Diagnosis, GateId, Label, RunId, Rung};
use recoup_store::{Change, Tip};
use std::collections::{BTreeMap, BTreeSet, HashMap, HashSet, VecDeque};
use std::ops::Bound::{Excluded, Included, Unbounded};
use std::pin::Pin;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::SeqCst};
use std::task::{Context, Poll};
use std::time::{Duration, Instant};

/// A follower that falls further behind than this looks at every live run again.
const BACKLOG: usize = 4096;
/// A look at every live run goes through this many at a time, so that a large ledger is never in memory at once.
const PAGE: usize = 2048;
/// A run that is being driven changes thousands of times a second, and each look reads what has been written.
const PACE: Duration = Duration::from_millis(100);

/// Tells which runs have changed, in any process. It costs nothing while none does.
pub struct Changes {
    ledger: LedgerHandle,
    notices: Receiver<(String, u64)>,
    missed: Arc<AtomicBool>,
    bell: Arc<Bell>,
    live: BTreeSet<Box<str>>,
    /// The last name that a look at every live run has reached, while one is under way.
    reached: Option<String>,
    looked: Option<Instant>,
    pace: Duration,
}

impl Changes {
    /// Follows the ledger from now on.
    pub fn of(ledger: &LedgerHandle) -> Self {
        let (sender, notices) = crossbeam_channel::bounded(BACKLOG);
        let missed = Arc::new(AtomicBool::new(true));
        let bell = Arc::new(Bell::new());
        let miss = missed.clone();
        let ring = Arc::downgrade(&bell);
        ledger.store().subscribe(
            Box::new(move |change| {
                let sent = match change {
                    Change::Stream(run, len) => sender.try_send((run.clone(), *len)),
                    Change::Any | Change::Lapsed => Err(TrySendError::Full(Default::default())),
                };
                miss.fetch_or(sent.is_err(), SeqCst);
                ring.upgrade().map(|bell| bell.notify(1)).is_some()
            }),
            true,
        );
        Self {
            ledger: ledger.clone(),
            notices,
            missed,
            bell,
            live: BTreeSet::new(),
            reached: None,
            looked: None,
            pace: PACE,
        }
    }

    /// Tells `hear` of each run that changes, or with `None` that any may have, until it returns `false`. That reads
    /// nothing.
    pub fn listen(ledger: &LedgerHandle, mut hear: impl FnMut(Option<&str>) -> bool + Send + 'static) {
        let listener = move |change: &Change| match change {
            Change::Stream(stream, _) => !is_a_run(stream) || hear(Some(stream)),
            Change::Any | Change::Lapsed => hear(None),
        };
        ledger.store().subscribe(Box::new(listener), true);
    }

    /// Looks this often at most, in place of ten times a second.
    pub fn paced(self, pace: Duration) -> Self {
        Self { pace, ..self }
    }

    /// Waits for runs to change, and gives each as last recorded. The first call gives every live run.
    ///
    /// After an error or a dropped call, the next one misses nothing.
    pub async fn next(&mut self) -> Result<Vec<Summary>, Error> {
        let mut page = self.next_packed().await?;
        let unsure = MissedUnlessDismissed(self.missed.clone());
        let mut runs = BTreeMap::new();
        loop {
            for packed in page {
                runs.insert(packed.run.clone(), packed.summary()?);
            }
            if !self.has_more() {
                break;
            }
            page = self.next_packed().await?;
        }
        unsure.dismiss();
        let mut runs: Vec<_> = runs.into_values().collect();
        runs.sort_by(|a, b| (a.started, &a.run).cmp(&(b.started, &b.run)));
        Ok(runs)
    }

    /// As [`next`](Self::next), in no order and a part at a time.
    pub async fn next_packed(&mut self) -> Result<Vec<Packed>, Error> {
        if !self.has_more() {
            self.until_changed().await;
        }
        let unsure = MissedUnlessDismissed(self.missed.clone());
        if !self.has_more() && self.missed.swap(false, SeqCst) {
            self.reached = Some(String::new());
        }
        let runs = self.look().await?;
        unsure.dismiss();
        for Packed { run, tip } in &runs {
            if tip.closed {
                self.live.remove(run.as_str());
            } else if !self.live.contains(run.as_str()) {
                self.live.insert(run.as_str().into());
            }
        }
        Ok(runs)
    }

    /// Whether [`next_packed`](Self::next_packed) has yet to give the rest of the live runs.
    pub fn has_more(&self) -> bool {
        self.reached.is_some()
    }

    async fn until_changed(&mut self) {
        let rung = self.bell.listen();
        if self.notices.is_empty() && !self.missed.load(SeqCst) {
            rung.await;
        }
        if let Some(wait) = self.looked.and_then(|looked| self.pace.checked_sub(looked.elapsed())) {
            futures_timer::Delay::new(wait).await;
        }
        self.looked = Some(Instant::now());
    }

    async fn look(&mut self) -> Result<Vec<Packed>, Error> {
        let mut noticed: BTreeMap<_, _> = self.notices.try_iter().filter(|(run, _)| is_a_run(run)).collect();
        let mut runs = Vec::new();
        if let Some(after) = self.reached.clone() {
            (runs, self.reached) = Packed::page(&self.ledger, &after, false).await?;
            runs.retain(|packed| packed.commits() > 0);
            let listed: HashSet<_> = runs.iter().map(|packed| packed.run.as_str()).collect();
            noticed.retain(|run, _| !listed.contains(run.as_str()));
            // Those that have closed meanwhile are in no listing of live runs.
            let range = (Excluded(after.as_str()), self.reached.as_deref().map_or(Unbounded, Included));
            let closed = self.live.range::<str, _>(range).filter(|run| !listed.contains(run.as_ref()));
            noticed.extend(closed.map(|run| (run.to_string(), u64::from(u32::MAX))));
        }
        // A run that this process is driving need not be read.
        noticed.retain(|run, len| {
            let known = self.ledger.open_journal(run).filter(|journal| journal.seq() >= *len);
            known.map(|journal| runs.push(Packed::of(&journal.peek(Summary::of)))).is_none()
        });
        let reads: Vec<_> =
            noticed.into_iter().map(|(run, len)| (self.ledger.store().read(&run, len), run)).collect();
        for (read, run) in reads {
            if let Some(tail) = read.await?.filter(|tail| tail.tip.len > 0) {
                runs.push(Packed { run, tip: tail.tip });
            }
        }
        Ok(runs)
    }
}

/// A run's summary, as it is stored.
pub struct Packed {
    run: String,
    tip: Tip,
}

impl Packed {
    fn of(run: &Summary) -> Self {
        Self {
            run: run.run.to_string(),
            tip: Tip { closed: run.is_closed(), label: run.label(), ..Tip::default() },
        }
    }

    /// Some of the live runs, or of the closed ones, from after this name on. With them comes the name to go on from.
    pub async fn page(
        ledger: &LedgerHandle,
        after: &str,
        closed: bool,
    ) -> Result<(Vec<Self>, Option<String>), Error> {
        let page = ledger.store().list_after(after, closed, PAGE).await?;
        let reached = page.get(PAGE - 1).map(|(last, _)| last.clone());
        Ok((
            page.into_iter().filter(|(run, _)| is_a_run(run)).map(|(run, tip)| Self { run, tip }).collect(),
            reached,
        ))
    }

    /// These runs, in their order.
    pub async fn read(ledger: &LedgerHandle, runs: &[String]) -> Result<Vec<Self>, Error> {
        let reads: Vec<_> = runs.iter().map(|run| ledger.store().read(run, u64::from(u32::MAX))).collect();
        let mut packed = Vec::new();
        for (run, read) in runs.iter().zip(reads) {
            packed.push(Self { run: run.clone(), tip: read.await?.unwrap_or_default().tip });
        }
        Ok(packed)
    }

    /// Its run's id.
    pub fn run(&self) -> &str {
        &self.run
    }

    /// How many commits the run had when it was read from the store. One that is unknown or pruned has none.
    pub fn commits(&self) -> u64 {
        self.tip.len
    }

    /// What it says.
    pub fn summary(&self) -> Result<Summary, Error> {
        Summary::from_label(&self.run, &self.tip.label)
    }
}

/// Counts notices as missed, unless the look that took them came to its end.
struct MissedUnlessDismissed(Arc<AtomicBool>);

impl MissedUnlessDismissed {
    fn dismiss(mut self) {
        self.0 = Arc::default();
    }
}

impl Drop for MissedUnlessDismissed {
    fn drop(&mut self) {
        self.0.store(true, SeqCst);
    }
}

/// A subscription to gates, which never ends. It is a [`Stream`].
pub struct Gates(BoxStream<'static, Result<Gate, Error>>);

impl Gates {
    /// Every gate that is open now, then each one as it opens or climbs, in any process.
    pub fn of(ledger: &LedgerHandle) -> Self {
        let follower = Follower {
            changes: Changes::of(ledger),
            told: HashMap::new(),
            shared: HashMap::new(),
            runs: VecDeque::new(),
        };
        let batches =
            stream::unfold(follower, |mut follower| async { Some((follower.next().await, follower)) });
        let one_by_one = |batch: Result<Vec<Gate>, Error>| match batch {
            Ok(gates) => stream::iter(gates.into_iter().map(Ok).collect::<Vec<_>>()),
            Err(error) => stream::iter(vec![Err(error)]),
        };
        Self(batches.flat_map(one_by_one).boxed())
    }

    /// Waits for the next gate.
    pub async fn recv(&mut self) -> Result<Gate, Error> {
        self.0.next().await.expect("the subscription never ends")
    }
}

impl Stream for Gates {
    type Item = Result<Gate, Error>;

    fn poll_next(mut self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<Option<Self::Item>> {
        self.0.poll_next_unpin(cx)
    }
}

struct Follower {
    changes: Changes,
    /// The open gates that the subscriber knows of, each on its rung.
    told: HashMap<RunId, BTreeMap<u32, Rung>>,
    /// For each cause that runs share, the one gate that the subscriber was told of.
    shared: HashMap<(Label, Diagnosis), GateId>,
    runs: VecDeque<Summary>,
}

impl Follower {
    /// The news of one run, so that a large ledger is never loaded at once.
    async fn next(&mut self) -> Result<Vec<Gate>, Error> {
        let Some(Summary { run, gates, .. }) = self.runs.pop_front() else {
            self.runs = self.changes.next().await?.into();
            return Ok(Vec::new());
        };
        let told = self.told.remove(&run).unwrap_or_default();
        if gates == 0 {
            return Ok(Vec::new());
        }
        let checkpoint = Checkpoint::load(&self.changes.ledger, run.as_str()).await?;
        let state = checkpoint.state();
        let open: BTreeMap<_, _> =
            state.open_gates().into_iter().map(|gate| (gate, state.gates[&gate].rung)).collect();
        let news = open.iter().filter(|(gate, rung)| told.get(gate) != Some(rung)).map(|(gate, _)| *gate);
        let mut gates = checkpoint.describe(news.collect()).await?;
        self.told.insert(run, open);
        gates.retain(|gate| self.stands_for_its_cause(gate));
        Ok(gates)
    }

    fn stands_for_its_cause(&mut self, gate: &Gate) -> bool {
        let Some(cause) = gate.shared_cause() else { return true };
        let first = self.shared.entry(cause).or_insert_with(|| gate.id.clone());
        if !self.told.get(&first.run).is_some_and(|open| open.contains_key(&first.number)) {
            *first = gate.id.clone();
        }
        *first == gate.id
    }
}
