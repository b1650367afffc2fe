//! The one place in a process that talks to the pools. What its runs ask at the same time goes into one commit.

use super::leftovers::leftovers;
use crate::local::LocalWork;
use crate::pool::Pool;
use crate::timers::BACKGROUND;
use event_listener::Event as Bell;
use futures_channel::mpsc::{UnboundedReceiver, UnboundedSender, unbounded};
use futures_lite::future::{or, pending};
use futures_util::StreamExt;
use recoup_common::lock;
use recoup_ledger::pools::{PoolBook, settlement, unknown};
use recoup_ledger::{Error, LedgerHandle};
use recoup_projector::pools::{PoolCommand, Pools};
use recoup_projector::{Admission, Bar, Claim, Command, Label, Lease, PoolLimits, Span, Time, Usage};
use std::collections::BTreeMap;
use std::sync::{Arc, Mutex};
use std::time::{Duration, Instant};

/// Nothing tells of another process's death, so those who wait ask this often.
const LOOK_AGAIN: Duration = Duration::from_secs(1);
/// How often in a row a ledger that fails is tried. What is left then goes with the next claim, or is settled by
/// another process once this one has ended.
const MOST_TRIES: u32 = 60;

pub struct Desk {
    ledger: LedgerHandle,
    local: Arc<dyn LocalWork>,
    book: async_lock::Mutex<PoolBook>,
    tray: Mutex<Tray>,
    /// Rings when something is put in the tray.
    bell: Bell,
}

#[derive(Default)]
struct Tray {
    /// Each stays until it is known to be recorded. Sending one twice does no harm.
    commands: Vec<PoolCommand>,
    /// The claims that have no final answer yet, in the order that they came.
    waiters: BTreeMap<u64, Waiter>,
    last_id: Option<u64>,
    is_served: bool,
    /// When dead processes were last looked for. `None` means that it is due at once.
    tidied: Option<Instant>,
    /// The pools after the last round.
    seen: Pools,
}

struct Waiter {
    lease: Lease,
    claim: Claim,
    answers: UnboundedSender<Result<Admission, Error>>,
    said: Option<Admission>,
}

/// A place in the line and then in the pools. Dropping it gives that up, as if its iteration had never started.
pub struct Place {
    desk: Arc<Desk>,
    id: u64,
    answers: UnboundedReceiver<Result<Admission, Error>>,
    /// What its iteration has used, once that has ended.
    usage: Option<Usage>,
    was_turned_away: bool,
}

impl Place {
    pub fn id(&self) -> u64 {
        self.id
    }

    /// What the pools say next. Only after [`Bar::Busy`] do they say more.
    pub async fn answer(&mut self) -> Result<Admission, Error> {
        let answer = self.answers.next().await.expect("a waiter is dropped only after its last answer")?;
        self.was_turned_away = matches!(answer, Admission::Barred { bar, .. } if bar != Bar::Busy);
        Ok(answer)
    }

    /// Says that its iteration has started, which only a rate needs to know.
    pub fn start(&self) {
        let has_a_rate = |pools: &Pools| {
            let names = pools.claim(self.id).into_iter().flat_map(|claim| &claim.pools);
            names.filter_map(|name| pools.pools.get(name)).any(|pool| pool.limits.rate.is_some())
        };
        if has_a_rate(&lock(&self.desk.tray).seen) {
            self.desk.put(|tray| tray.commands.push(PoolCommand::Start { id: self.id }));
        }
    }

    pub fn settle(mut self, usage: Usage) {
        self.usage = Some(usage);
    }
}

impl Drop for Place {
    fn drop(&mut self) {
        if !self.was_turned_away {
            self.desk.put(|tray| {
                tray.waiters.remove(&self.id);
                tray.commands.push(settlement(self.id, self.usage));
            });
        }
    }
}

impl Desk {
    pub fn new(ledger: LedgerHandle, local: Arc<dyn LocalWork>) -> Arc<Self> {
        let book = PoolBook::new(ledger.clone()).into();
        Arc::new(Self { ledger, local, book, tray: Mutex::default(), bell: Bell::new() })
    }

    pub fn join(self: &Arc<Self>, lease: Lease, claim: Claim) -> Place {
        let (sender, answers) = unbounded();
        let id = self.put(|tray| {
            // No two processes start at the same number, and counting on keeps their claims in order.
            let random = || getrandom::u64().expect("the system has random numbers") >> 1;
            let id = *tray.last_id.insert(tray.last_id.map_or_else(random, |id| id + 1));
            tray.waiters.insert(id, Waiter { lease, claim, answers: sender, said: None });
            id
        });
        Place { desk: self.clone(), id, answers, usage: None, was_turned_away: false }
    }

    /// Has the pools adopt what they may of these declarations. Gives the commands that tell a run of the rest.
    pub async fn declare(&self, declared: &[Pool]) -> Result<Vec<Command>, Error> {
        let mut named = Vec::new();
        for pool in declared {
            named.push((pool.checked()?, pool.limits));
        }
        let seen = lock(&self.tray).seen.clone();
        let mut news = named.clone();
        news.retain(|(pool, limits)| seen.would_adopt(pool, *limits));
        if !news.is_empty() {
            news.retain(|(_, limits)| *limits != PoolLimits::default());
            let declare = |(pool, limits)| PoolCommand::Declare { pool, limits };
            lock(&self.tray).commands.extend(news.into_iter().map(declare));
            self.round().await?;
        }
        let seen = lock(&self.tray).seen.clone();
        let mut notes = Vec::new();
        for (pool, declared) in named {
            let kept = seen.pools.get(&pool).ok_or_else(|| unknown(&pool, &seen))?.limits;
            if !kept.has_adopted(declared) {
                notes.push(Command::NotePool { pool, declared, kept });
            }
        }
        Ok(notes)
    }

    /// Whether any of these pools has a cost limit now.
    pub async fn limits_cost(&self, names: &[Label]) -> Result<bool, Error> {
        self.round().await?;
        let seen = lock(&self.tray).seen.clone();
        Ok(names.iter().filter_map(|name| seen.pools.get(name)).any(|pool| pool.limits.cost.is_some()))
    }

    /// Settles what dead processes have left, without waiting until a claim needs that.
    pub async fn tidy(&self) -> Result<(), Error> {
        lock(&self.tray).tidied = None;
        self.round().await.map(drop)
    }

    /// Returns once the pools have been told of every iteration that has ended, unless the ledger fails.
    pub async fn flush(&self) {
        if !lock(&self.tray).commands.is_empty() {
            _ = self.round().await;
        }
    }

    fn put<T>(self: &Arc<Self>, change: impl FnOnce(&mut Tray) -> T) -> T {
        let mut tray = lock(&self.tray);
        let changed = change(&mut tray);
        if !std::mem::replace(&mut tray.is_served, true) {
            BACKGROUND.spawn(self.clone().serve()).detach();
        }
        self.bell.notify(1);
        changed
    }

    /// Goes on for as long as anything is in the tray, so that an idle desk keeps no ledger open.
    async fn serve(self: Arc<Self>) {
        let mut failures = 0;
        loop {
            let news = or(self.bell.listen(), self.ledger.pools_changed());
            let has_work = !lock(&self.tray).is_empty();
            let next = if has_work { self.round().await } else { Ok(None) };
            failures = if next.is_ok() { 0 } else { failures + 1 };
            {
                let mut tray = lock(&self.tray);
                if let Err(error) = &next {
                    tray.fail(error);
                }
                if tray.is_empty() || failures >= MOST_TRIES {
                    tray.is_served = false;
                    return;
                }
            }
            let due = async {
                match next {
                    Ok(Some(wait)) => self.ledger.clock().sleep_until(self.ledger.now() + wait).await,
                    _ => pending().await,
                }
            };
            or(or(news, due), futures_timer::Delay::new(LOOK_AGAIN)).await;
        }
    }

    /// Records what is in the tray, and passes the answers on. Gives how soon time alone may change them.
    async fn round(&self) -> Result<Option<Span>, Error> {
        let mut book = self.book.lock().await;
        let (commands, sent, is_untidy) = {
            let tray = lock(&self.tray);
            let new = tray.waiters.iter().filter(|(id, _)| book.pools().claim(**id).is_none());
            let joins = new.map(|(id, waiter)| PoolCommand::Join {
                id: *id,
                lease: waiter.lease.clone(),
                claim: waiter.claim.clone(),
            });
            let is_untidy = tray.tidied.is_none_or(|tidied| tidied.elapsed() >= LOOK_AGAIN);
            (
                Vec::from_iter(tray.commands.iter().cloned().chain(joins)),
                (tray.commands.len(), tray.last_id),
                is_untidy,
            )
        };
        let mut now = book.commit(&commands).await?;
        drop(lock(&self.tray).commands.drain(..sent.0));
        if is_untidy {
            let settled = leftovers(&self.ledger, &self.local, book.pools()).await?;
            if !settled.is_empty() {
                now = book.commit(&settled).await?;
            }
            lock(&self.tray).tidied = Some(Instant::now());
        }
        let mut tray = lock(&self.tray);
        tray.seen = book.pools().clone();
        if !tray.answer(sent.1, now) {
            self.bell.notify(1);
        }
        Ok(book.pools().next_change(now).filter(|_| !tray.waiters.is_empty()).map(|due| due - book.now()))
    }
}

impl Tray {
    fn is_empty(&self) -> bool {
        self.commands.is_empty() && self.waiters.is_empty()
    }

    /// Answers the claims up to the `last` that was sent. `false` means that one of them must join the line again.
    fn answer(&mut self, last: Option<u64>, now: Time) -> bool {
        let mut has_all = true;
        self.waiters.retain(|id, waiter| {
            if Some(*id) > last {
                return true;
            }
            let Some(answer) = self.seen.admission(*id, &waiter.claim, now) else {
                has_all = false;
                return true;
            };
            let waits_on = matches!(answer, Admission::Barred { bar: Bar::Busy, .. });
            if waiter.said.replace(answer.clone()).as_ref() != Some(&answer) {
                _ = waiter.answers.unbounded_send(Ok(answer));
            }
            waits_on
        });
        has_all
    }

    fn fail(&mut self, error: &Error) {
        tracing::warn!(%error, "cannot write to the pools");
        for waiter in std::mem::take(&mut self.waiters).into_values() {
            _ = waiter.answers.unbounded_send(Err(match error {
                Error::Store(error) => error.clone().into(),
                other => Error::Invalid(other.to_string()),
            }));
        }
    }
}
