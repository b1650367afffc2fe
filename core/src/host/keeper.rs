//! What time makes due while steps run: deadlines, signals and climbs.

use super::{Failure, Options};
use crate::ledger::Journal;
use crate::{AsyncLedger, Checkpoint, Error, Refusal, Span, Stop, lock};
use async_executor::Executor;
use futures_lite::future::{block_on, or, zip};
use futures_util::{StreamExt, stream::FuturesUnordered};
use recoup_projector::{About, Command, Duty, State, Time};
use std::sync::atomic::{AtomicUsize, Ordering::SeqCst};
use std::sync::{Arc, LazyLock, Mutex};

const SIGNALS_AT_ONCE: usize = 8;
/// How soon to look again at a ledger that failed, or at another process's signal.
const LOOK_AGAIN: Span = Span::seconds(1);
/// How long a process that is done with a run stays to try failed signals again. It covers a fourth try.
const RIDE_OUT: Span = Span::seconds(12);

/// One thread keeps every run in the process, so a blocking step cannot hold its run's keeper up.
pub(super) static CLERK: LazyLock<&'static Executor<'static>> = LazyLock::new(|| {
    static EXECUTOR: Executor<'static> = Executor::new();
    std::thread::spawn(|| block_on(EXECUTOR.run(std::future::pending::<()>())));
    &EXECUTOR
});

pub(super) struct Keeper {
    pub journal: Arc<Journal>,
    pub options: Options,
    /// Once this process means to leave the run: the time after which it tries no signal again.
    last_call: Mutex<Option<Time>>,
    failures_in_a_row: AtomicUsize,
}

impl Keeper {
    pub fn new(journal: Arc<Journal>, options: Options) -> Self {
        Self { journal, options, last_call: Mutex::new(None), failures_in_a_row: AtomicUsize::new(0) }
    }

    /// Keeps the run for as long as it is polled. A slow signal does not delay the deadline.
    pub async fn keep(&self) {
        let deadline = async || {
            self.journal.refresh().await?;
            Ok(self.journal.peek(|state| state.deadline()))
        };
        zip(self.repeat(deadline), self.repeat(async || self.tend().await)).await;
    }

    async fn repeat<F: Future<Output = Result<Option<Time>, Error>>>(&self, work: impl Fn() -> F) {
        let ledger = &self.journal.ledger;
        loop {
            let rung = self.journal.ladder.listen();
            let next = work().await.unwrap_or_else(|error| {
                tracing::warn!(run = %self.journal.run, %error, "cannot attend to the run's deadline and notifications");
                Some(self.journal.now() + LOOK_AGAIN)
            });
            or(rung, ledger.clock().alarm(next.map(|next| self.journal.when(next)))).await;
        }
    }

    /// Does the signals and climbs that are due, and those that fall due meanwhile. Returns when the next one is.
    async fn tend(&self) -> Result<Option<Time>, Error> {
        let _alone = self.journal.tending.lock().await;
        let ledger = &self.journal.ledger;
        let mut under_way = FuturesUnordered::new();
        let mut busy = Vec::new();
        let mut elsewhere = Vec::new();
        while ledger.stopping() < Some(Stop::Now) || !busy.is_empty() {
            let rung = self.journal.ladder.listen();
            let state = self.journal.state();
            let mut next = None;
            for (due, duty) in state.ladder_duties().filter(|_| ledger.stopping() < Some(Stop::Now)) {
                if busy.contains(&subject(duty))
                    || elsewhere.contains(&duty)
                    || self.leaves(&state, duty, due)
                {
                    continue;
                }
                if due > self.journal.now() {
                    next = Some(due);
                    break;
                }
                // A climb is only a commit, so it need not wait behind slow signals.
                if busy.len() < SIGNALS_AT_ONCE || matches!(duty, Duty::Climb(_)) {
                    busy.push(subject(duty));
                    under_way.push(async move { (duty, self.attend(duty).await) });
                }
            }
            if busy.is_empty() {
                let again = (!elsewhere.is_empty()).then_some(self.journal.now() + LOOK_AGAIN);
                return Ok(next.into_iter().chain(again).min());
            }
            let news = async {
                or(rung, ledger.clock().alarm(next.map(|next| self.journal.when(next)))).await;
                None
            };
            if let Some((duty, given_back)) = or(under_way.next(), news).await {
                busy.retain(|about| *about != subject(duty));
                elsewhere.extend(given_back?);
            }
        }
        Ok(None)
    }

    /// Whether a duty is left to whoever tends the run next. A first try is, only if all the latest have failed.
    fn leaves(&self, state: &State, duty: Duty, due: Time) -> bool {
        let Duty::Notify(about) = duty else { return false };
        let is_late = lock(&self.last_call).is_some_and(|last| due.max(self.journal.now()) > last);
        is_late
            && (state.notification(about).is_some_and(|signal| signal.tries > 0)
                || self.failures_in_a_row.load(SeqCst) >= SIGNALS_AT_ONCE)
    }

    /// From now on, failing signals are tried for only a little longer.
    pub fn mean_to_leave(&self) {
        *lock(&self.last_call) = Some(self.journal.now() + RIDE_OUT);
        // A pass that waits on a slow signal has yet to hear of the run's end.
        self.journal.ladder.notify(usize::MAX);
    }

    /// Takes that back.
    pub fn stay(&self) {
        *lock(&self.last_call) = None;
        self.journal.ladder.notify(usize::MAX);
    }

    /// While this process means to leave, stays until it owes no signal that it will send.
    pub async fn settle_signals(&self) -> Result<(), Error> {
        loop {
            let rung = or(self.journal.ladder.listen(), self.journal.flow.listen());
            if self.tend().await?.is_none() || lock(&self.last_call).is_none() {
                return Ok(());
            }
            let state = self.journal.state();
            let is_owed = |&(due, duty): &(Time, Duty)| {
                matches!(duty, Duty::Notify(about) if self.can_send(&state, about)
                    && state.notification(about).is_some_and(|signal| signal.sender.is_none()))
                    && !self.leaves(&state, duty, due)
            };
            let Some((due, _)) = state.ladder_duties().find(is_owed) else { return Ok(()) };
            or(self.journal.sleep_until(due), rung).await;
        }
    }

    /// Gives the duty back if it is another process's to do.
    async fn attend(&self, duty: Duty) -> Result<Option<Duty>, Error> {
        let done = match duty {
            Duty::Expire => self.journal.refresh().await.map(|()| true),
            Duty::Climb(gate) => self.journal.submit(Command::Climb { gate }).await.map(|_| true),
            Duty::Notify(about) => self.signal(about).await,
        };
        match done {
            Ok(done) => Ok((!done).then_some(duty)),
            // Someone answered, or another keeper came first.
            Err(Error::Refused(
                Refusal::CannotClimb | Refusal::NoNotificationOwed | Refusal::NotDue { .. },
            )) => Ok(None),
            Err(error) => Err(error),
        }
    }

    fn can_send(&self, state: &State, about: About) -> bool {
        match about {
            About::End => self.options.on_end.is_some(),
            About::Gate(gate) => self
                .options
                .tiers
                .get(state.tier_index(state.gates[&gate].rung))
                .is_some_and(|tier| tier.1.is_some()),
        }
    }

    async fn signal(&self, about: About) -> Result<bool, Error> {
        let (journal, state) = (&self.journal, self.journal.state());
        if !self.can_send(&state, about) || journal.ledger.stopping() >= Some(Stop::Now) {
            return Ok(false);
        }
        if let Some(sender) = state.notification(about).and_then(|signal| signal.sender.clone()) {
            if journal.ledger.lives_elsewhere(&sender).await? {
                return Ok(false);
            }
            let error = Some("the process that was sending it died".to_owned());
            return journal.submit(Command::Signalled { about, sender, error }).await.map(|_| true);
        }
        let (sender, secrets) = (journal.ledger.lease().await?, journal.secrets().await?);
        journal.submit(Command::Signal { about, sender: sender.clone() }).await?;
        let error = self.send(about).await?.err().map(|failure| failure.into_error(&secrets));
        match &error {
            Some(error) => {
                tracing::warn!(run = %journal.run, ?about, error, "a notifier failed");
                self.failures_in_a_row.fetch_add(1, SeqCst);
            }
            None => self.failures_in_a_row.store(0, SeqCst),
        }
        journal.submit(Command::Signalled { about, sender, error }).await.map(|_| true)
    }

    async fn send(&self, about: About) -> Result<Result<(), Failure>, Error> {
        let checkpoint = Checkpoint::of(self.journal.clone());
        let ledger = &self.journal.ledger;
        let nothing = || Ok(Err(Failure::transient("this program has no notifier to send it with")));
        match about {
            About::End => {
                let Some(recipient) = &self.options.on_end else { return nothing() };
                Ok(recipient.tell(checkpoint.report(false).await?, ledger).await)
            }
            About::Gate(number) => {
                let state = checkpoint.state();
                let tier = self.options.tiers.get(state.tier_index(state.gates[&number].rung));
                let Some((_, Some(recipient))) = tier else { return nothing() };
                Ok(recipient.tell(checkpoint.describe(vec![number]).await?.remove(0), ledger).await)
            }
        }
    }
}

/// What a duty bears on. One thing at a time is done about each.
fn subject(duty: Duty) -> About {
    match duty {
        Duty::Notify(about) => about,
        Duty::Climb(gate) => About::Gate(gate),
        Duty::Expire => About::End,
    }
}

impl AsyncLedger {
    /// Records a run's deadline, and does the signals and climbs that are due, without driving it.
    /// A signal that `options` has no notifier for is left to a host that has one, and one that
    /// keeps failing is left to a later call.
    pub async fn tend(&self, run: &str, options: Options) -> Result<(), Error> {
        self.follow();
        let journal = self.existing(&run.parse()?).await?;
        options
            .observer
            .iter()
            .for_each(|observer| _ = lock(&journal.observer).get_or_insert(observer.clone()));
        journal.refresh().await?;
        let keeper = Keeper::new(journal, options);
        keeper.mean_to_leave();
        keeper.settle_signals().await
    }
}
