//! What the lists need of every run and open gate, in memory.
//!
//! It reads the ledger only when a page asks, and then only the runs that have changed. So an idle server costs
//! nobody anything.

use futures_util::{StreamExt, TryStreamExt, stream};
use recoup_common::lock;
use recoup_ledger::{Changes, Checkpoint, Error, LedgerHandle, Packed, Summary};
use recoup_projector::display::gist;
use recoup_projector::{Diagnosis, Digest, GateId, Label, RunId, Status, StepPath, Time};
use std::collections::{BTreeMap, HashMap, HashSet};
use std::sync::{Arc, Mutex};

/// How many runs are read at a time, and how many of them are loaded.
const PAGE: usize = 1024;
const AT_ONCE: usize = 32;

/// The runs that have changed, or `None` if any may have.
type News = Option<HashSet<String>>;

pub struct Index {
    ledger: LedgerHandle,
    news: Arc<Mutex<News>>,
    runs: BTreeMap<Box<str>, Row>,
    gates: HashMap<Box<str>, Vec<Card>>,
}

struct Row {
    commits: u64,
    started: Time,
    status: Status,
    deadline: Option<Time>,
}

/// An open gate, as the inbox lists it.
#[derive(Clone)]
pub struct Card {
    pub id: GateId,
    pub step: StepPath,
    pub item: Option<String>,
    pub diagnosis: Diagnosis,
    pub gist: String,
    pub opened: Time,
    pub binding: Digest,
    likeness: Option<Digest>,
    shared_cause: Option<(Label, Diagnosis)>,
}

impl Row {
    fn status(&self, now: Time) -> Status {
        if self.deadline.is_some_and(|deadline| deadline <= now) { Status::TimedOut } else { self.status }
    }
}

impl Index {
    pub fn new(ledger: &LedgerHandle) -> Self {
        let news = Arc::<Mutex<News>>::default();
        let heard = Arc::downgrade(&news);
        Changes::listen(ledger, move |run| {
            let Some(news) = heard.upgrade() else { return false };
            add(&news, run.map(|run| [run.to_owned()]));
            true
        });
        Self { ledger: ledger.clone(), news, runs: BTreeMap::new(), gates: HashMap::new() }
    }

    /// Has a run read again, which this process has just changed.
    pub fn note(&self, run: &RunId) {
        add(&self.news, Some([run.to_string()]));
    }

    pub async fn catch_up(&mut self) -> Result<(), Error> {
        // The news stay until they are dealt with, so that a request which is dropped loses none.
        let mut taken = Taken(self.news.clone(), Some(lock(&self.news).replace(HashSet::new())));
        if let Some(Some(runs)) = &taken.1 {
            for some in Vec::from_iter(runs.iter().cloned()).chunks(PAGE) {
                self.adopt(Packed::read(&self.ledger, some).await?).await?;
            }
        } else {
            for closed in [false, true] {
                let mut after = Some(String::new());
                while let Some(name) = after {
                    let runs;
                    (runs, after) = Packed::page(&self.ledger, &name, closed).await?;
                    self.adopt(runs).await?;
                }
            }
        }
        taken.1 = None;
        Ok(())
    }

    async fn adopt(&mut self, runs: Vec<Packed>) -> Result<(), Error> {
        let mut changed = Vec::new();
        for run in runs {
            if run.commits() == 0 {
                self.runs.remove(run.run());
                self.gates.remove(run.run());
            } else if self.runs.get(run.run()).is_none_or(|row| row.commits != run.commits()) {
                changed.push((run.summary()?, run.commits()));
            }
        }
        let loads: Vec<_> = changed.iter().map(|(run, _)| self.cards(run)).collect();
        let cards: Vec<_> = stream::iter(loads).buffered(AT_ONCE).try_collect().await?;
        for ((run, commits), cards) in changed.into_iter().zip(cards) {
            let Summary { run, started, status, deadline, .. } = run;
            if cards.is_empty() {
                self.gates.remove(run.as_str());
            } else {
                self.gates.insert(run.as_str().into(), cards);
            }
            self.runs.insert(run.as_str().into(), Row { commits, started, status, deadline });
        }
        Ok(())
    }

    async fn cards(&self, run: &Summary) -> Result<Vec<Card>, Error> {
        if run.gates == 0 {
            return Ok(Vec::new());
        }
        let known = self.gates.get(run.run.as_str()).map_or(&[][..], Vec::as_slice);
        let run = Checkpoint::load(&self.ledger, run.run.as_str()).await?;
        let open = run.state().open_gates();
        let mut cards = Vec::with_capacity(open.len());
        for number in open {
            if let Ok(place) = known.binary_search_by_key(&number, |card| card.id.number) {
                cards.push(known[place].clone());
                continue;
            }
            let gate = run.outline(number).await?;
            cards.push(Card {
                gist: gist(if gate.message.trim().is_empty() { &gate.why } else { &gate.message }),
                opened: run.state().gates[&number].opened,
                binding: recoup_ledger::access::binding(run.state(), number).unwrap_or_default(),
                likeness: gate.likeness,
                shared_cause: gate.shared_cause(),
                diagnosis: gate.diagnosis,
                id: gate.id,
                step: gate.step,
                item: gate.item,
            });
        }
        Ok(cards)
    }

    /// The open gates, oldest first. Of those that one pool has caused alike, only the first is given.
    pub fn cards_in_order(&self) -> Vec<&Card> {
        let now = self.ledger.now();
        let runs = self.gates.iter().filter(|(run, _)| !self.runs[*run].status(now).has_ended());
        let mut cards: Vec<_> = runs.flat_map(|(_, cards)| cards).collect();
        cards.sort_unstable_by_key(|card| (card.opened, &card.id.run, card.id.number));
        let mut shown = HashSet::new();
        cards.retain(|card| card.shared_cause.as_ref().is_none_or(|cause| shown.insert(cause)));
        cards
    }

    /// The gates that failed alike, together, in the order of the first of each.
    pub fn groups(&self) -> Vec<Vec<&Card>> {
        let mut groups: Vec<Vec<&Card>> = Vec::new();
        let mut places = HashMap::new();
        for card in self.cards_in_order() {
            match card.likeness.map(|likeness| *places.entry(likeness).or_insert(groups.len())) {
                Some(place) if place < groups.len() => groups[place].push(card),
                _ => groups.push(vec![card]),
            }
        }
        groups
    }

    /// How many runs have this status and this in their ids, and some of them, newest first.
    pub async fn runs(
        &self,
        status: Option<Status>,
        part: &str,
        skipped: usize,
        most: usize,
    ) -> Result<(usize, Vec<Summary>), Error> {
        let now = self.ledger.now();
        let fits = |run: &str, row: &Row| status.is_none_or(|it| it == row.status(now)) && run.contains(part);
        let mut found: Vec<_> = self
            .runs
            .iter()
            .filter(|(run, row)| fits(run, row))
            .map(|(run, row)| std::cmp::Reverse((row.started, &**run)))
            .collect();
        let (total, end) = (found.len(), skipped.saturating_add(most));
        if end < total {
            found.select_nth_unstable(end);
            found.truncate(end);
        }
        found.sort_unstable();
        let shown: Vec<_> = found.iter().skip(skipped).map(|run| run.0.1.to_owned()).collect();
        let mut runs = Vec::new();
        for packed in Packed::read(&self.ledger, &shown).await?.iter().filter(|run| run.commits() > 0) {
            let (run, summary) = (packed.run(), packed.summary()?);
            let is_whole = summary.cost.is_some() && summary.deadline.is_none_or(|deadline| deadline > now);
            runs.push(if is_whole {
                summary
            } else {
                Summary::of(Checkpoint::load(&self.ledger, run).await?.state())
            });
        }
        Ok((total, recoup_ledger::runs::with_drivers(&self.ledger, runs).await?))
    }
}

/// Gives news back, unless it is emptied first.
struct Taken(Arc<Mutex<News>>, Option<News>);

impl Drop for Taken {
    fn drop(&mut self) {
        if let Some(taken) = self.1.take() {
            add(&self.0, taken);
        }
    }
}

fn add(news: &Mutex<News>, more: Option<impl IntoIterator<Item = String>>) {
    let mut news = lock(news);
    match (news.as_mut(), more) {
        (Some(runs), Some(more)) => runs.extend(more),
        _ => *news = None,
    }
}

impl crate::App {
    /// The index, up to date.
    pub async fn index(&self) -> Result<tokio::sync::MutexGuard<'_, Index>, Error> {
        let mut index = self.index.lock().await;
        index.catch_up().await?;
        Ok(index)
    }
}
