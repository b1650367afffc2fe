//! What time makes due while steps run: deadlines, notifications and climbs up the ladder.

use crate::failure::Failure;
use crate::notifier::Recipient;
use crate::options::Options;
use crate::waiters::has_same_standing;
use async_executor::Executor;
use event_listener::Event as Bell;
use futures_lite::future::{block_on, or, zip};
use futures_util::{StreamExt, stream::FuturesUnordered};
use recoup_common::lock;
use recoup_ledger::{Checkpoint, Error, Gate, Journal, RunListener, Stop};
use recoup_projector::{About, Command, Digest, Duty, Event, Refusal, Span, State, Time};
use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering::SeqCst};
use std::sync::{Arc, LazyLock, Mutex};

const NOTIFICATIONS_AT_ONCE: usize = 8;
/// How soon to look again at a ledger that failed, or at another process's notification.
const LOOK_AGAIN: Span = Span::seconds(1);
/// How long a process that is done with a run stays to try failed notifications again. It covers a fourth try.
const RIDE_OUT: Span = Span::seconds(12);

/// One thread serves the timers of every run in the process, so a blocking step cannot hold them up.
pub static BACKGROUND: LazyLock<&'static Executor<'static>> = LazyLock::new(|| {
    static EXECUTOR: Executor<'static> = Executor::new();
    std::thread::spawn(|| block_on(EXECUTOR.run(std::future::pending::<()>())));
    &EXECUTOR
});

/// Does one run's timed duties.
pub struct Timers {
    journal: Arc<Journal>,
    options: Options,
    /// Rings when what is due may have changed.
    bell: Bell,
    /// Once this process means to leave the run: the time after which it tries no notification again.
    last_call: Mutex<Option<Time>>,
    failures_in_a_row: AtomicUsize,
    /// Whether a pass is under way here, in which more steps may fail.
    is_passing: AtomicBool,
}

impl RunListener for Timers {
    fn changed(&self, before: &State, after: &State) {
        if !after.has_same_duties(before) || !has_same_standing(before, after) {
            self.ring();
        }
    }

    fn fell_behind(&self) {
        self.ring();
    }

    fn disturbed(&self) {
        self.ring();
    }
}

impl Timers {
    pub(crate) fn new(journal: Arc<Journal>, options: Options) -> Arc<Self> {
        let timers = Arc::new(Self {
            journal,
            options,
            bell: Bell::new(),
            last_call: Mutex::new(None),
            failures_in_a_row: AtomicUsize::new(0),
            is_passing: AtomicBool::new(false),
        });
        timers.journal.listen(Arc::<Self>::downgrade(&timers));
        timers
    }

    /// The run.
    pub fn journal(&self) -> &Arc<Journal> {
        &self.journal
    }

    /// Whether the run's driver stays at gates, so that time goes on passing for it.
    pub fn driver_waits(&self) -> bool {
        self.options.wait
    }

    pub(crate) fn options(&self) -> &Options {
        &self.options
    }

    fn ring(&self) {
        self.bell.notify(usize::MAX);
    }

    pub(crate) fn set_passing(&self, is_passing: bool) {
        let has_ended = self.is_passing.swap(is_passing, SeqCst) && !is_passing;
        if has_ended && self.journal.peek(|state| state.ladder_duties().next().is_some()) {
            self.ring();
        }
    }

    /// For as long as the result is kept, the pass waits for a person, and no further step is about to fail.
    pub(crate) fn pause_passing(&self) -> impl Drop {
        struct Paused<'a>(&'a Timers);
        impl Drop for Paused<'_> {
            fn drop(&mut self) {
                self.0.set_passing(true);
            }
        }
        self.set_passing(false);
        Paused(self)
    }

    /// Until when a notification waits for gates that fail alike.
    fn gathers_until(&self, state: &State, duty: Duty) -> Option<Time> {
        let Duty::Notify(About::Gate(gate)) = duty else { return None };
        let until = state.gates[&gate].gathers_until().filter(|until| *until > self.journal.now());
        until.filter(|_| self.is_passing.load(SeqCst))
    }

    /// Does what is due now, and stays for a few seconds to try failed notifications again.
    pub async fn settle(&self) -> Result<(), Error> {
        self.mean_to_leave();
        self.send_what_is_owed().await?;
        self.stay();
        Ok(())
    }

    /// Does each duty as it falls due, for as long as it is polled. A slow notifier does not delay the deadline.
    pub(crate) async fn serve(self: Arc<Self>) {
        let deadline = async || {
            self.journal.refresh().await?;
            Ok(self.journal.peek(|state| state.deadline()))
        };
        zip(self.repeat(deadline), self.repeat(async || self.tend().await)).await;
    }

    /// Does `work` at each time that it names, and whenever the duties change. Only an alarm starts it, so the
    /// clock decides when timers run.
    async fn repeat<F: Future<Output = Result<Option<Time>, Error>>>(&self, work: impl Fn() -> F) {
        let clock = self.journal.ledger.clock();
        loop {
            clock.alarm(Some(clock.now())).await;
            let rung = self.bell.listen();
            let next = work().await.unwrap_or_else(|error| {
                tracing::warn!(run = %self.journal.run, %error, "cannot do what is due in the run");
                Some(self.journal.now() + LOOK_AGAIN)
            });
            or(rung, clock.alarm(next.map(|next| self.journal.when(next)))).await;
        }
    }

    /// Does the notifications and climbs that are due, and those that fall due meanwhile. Returns when the next one is.
    async fn tend(&self) -> Result<Option<Time>, Error> {
        let _alone = self.journal.on_duty.lock().await;
        let ledger = &self.journal.ledger;
        let mut under_way = FuturesUnordered::new();
        let mut busy = Vec::new();
        let mut elsewhere = Vec::new();
        while ledger.stopping() < Some(Stop::Now) || !busy.is_empty() {
            let rung = self.bell.listen();
            let state = self.journal.state();
            let mut next: Option<Time> = None;
            for (due, duty) in state.ladder_duties().filter(|_| ledger.stopping() < Some(Stop::Now)) {
                let subject = Subject::of(&state, duty);
                if busy.iter().any(|other| subject.overlaps(other))
                    || elsewhere.contains(&duty)
                    || self.leaves(&state, duty, due)
                {
                    continue;
                }
                if let Some(until) = self.gathers_until(&state, duty) {
                    next = next.or(Some(until));
                    continue;
                }
                if due > self.journal.now() {
                    next = Some(next.map_or(due, |next| next.min(due)));
                    break;
                }
                // A climb is only a commit, so it need not wait behind slow notifications.
                if busy.len() < NOTIFICATIONS_AT_ONCE || matches!(duty, Duty::Climb(_)) {
                    busy.push(subject);
                    under_way.push(async move { (subject, self.attend(duty).await) });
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
            if let Some((subject, given_back)) = or(under_way.next(), news).await {
                busy.retain(|other| *other != subject);
                if let Some(duty) = given_back? {
                    elsewhere.push(duty);
                }
            }
        }
        Ok(None)
    }

    /// Whether a duty is left to whoever tends the run next. A first try is, only if all the latest have failed.
    fn leaves(&self, state: &State, duty: Duty, due: Time) -> bool {
        let Duty::Notify(about) = duty else { return false };
        let is_late = lock(&self.last_call).is_some_and(|last| due.max(self.journal.now()) > last);
        is_late
            && (state.notification(about).is_some_and(|notification| notification.tries > 0)
                || self.failures_in_a_row.load(SeqCst) >= NOTIFICATIONS_AT_ONCE)
    }

    /// From now on, failing notifications are tried for only a little longer.
    pub(crate) fn mean_to_leave(&self) {
        *lock(&self.last_call) = Some(self.journal.now() + RIDE_OUT);
        // A pass that waits on a slow notification has yet to hear of the run's end.
        self.ring();
    }

    /// Takes that back.
    pub(crate) fn stay(&self) {
        *lock(&self.last_call) = None;
        self.ring();
    }

    /// While this process means to leave, stays until it owes no notification that it will send.
    pub(crate) async fn send_what_is_owed(&self) -> Result<(), Error> {
        loop {
            let rung = self.bell.listen();
            if self.tend().await?.is_none() || lock(&self.last_call).is_none() {
                return Ok(());
            }
            let state = self.journal.state();
            let is_owed = |&(due, duty): &(Time, Duty)| {
                matches!(duty, Duty::Notify(about) if self.can_send(&state, about)
                    && state.notification(about).is_some_and(|notification| notification.sender.is_none()))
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
            Duty::Notify(about) => self.notify(about).await,
        };
        match done {
            Ok(done) => Ok((!done).then_some(duty)),
            // Someone answered, or another process came first.
            Err(Error::Refused(
                Refusal::CannotClimb | Refusal::NoNotificationOwed | Refusal::NotDue { .. },
            )) => Ok(None),
            Err(error) => Err(error),
        }
    }

    fn can_send(&self, state: &State, about: About) -> bool {
        match about {
            About::End => self.options.on_end.is_some(),
            About::Gate(gate) => self.recipient(state, gate).is_some(),
        }
    }

    fn recipient(&self, state: &State, gate: u32) -> Option<Recipient<Gate>> {
        match state.own_notifier(gate) {
            Some(name) => self.options.notifiers.find(name),
            None => self.options.tiers.get(state.tier_index(state.gates[&gate].rung))?.1.clone(),
        }
    }

    async fn notify(&self, about: About) -> Result<bool, Error> {
        let journal = &self.journal;
        let state = journal.state();
        if !self.can_send(&state, about) || journal.ledger.stopping() >= Some(Stop::Now) {
            return Ok(false);
        }
        if let Some(sender) = state.notification(about).and_then(|notification| notification.sender.clone()) {
            if journal.ledger.lives_elsewhere(&sender).await? {
                return Ok(false);
            }
            let error = Some("the process that was sending it died".to_owned());
            return journal.submit(Command::Signalled { about, sender, error }).await.map(|_| true);
        }
        let sender = journal.ledger.lease().await?;
        let secrets = journal.secrets().await?;
        let started = journal.submit(Command::Signal { about, sender: sender.clone() }).await?;
        let gate_of = |event: &Event| match event {
            Event::SignalStarted { about: About::Gate(gate), .. } => Some(*gate),
            _ => None,
        };
        let alike: Vec<_> = started.iter().skip(1).filter_map(gate_of).collect();
        let error = self.send(about, &alike).await?.err().map(|failure| failure.into_error(&secrets));
        match &error {
            Some(error) => {
                tracing::warn!(run = %journal.run, ?about, error, "a notifier failed");
                self.failures_in_a_row.fetch_add(1, SeqCst);
            }
            None => self.failures_in_a_row.store(0, SeqCst),
        }
        journal.submit(Command::Signalled { about, sender, error }).await.map(|_| true)
    }

    async fn send(&self, about: About, alike: &[u32]) -> Result<Result<(), Failure>, Error> {
        let checkpoint = Checkpoint::of(self.journal.clone());
        let ledger = &self.journal.ledger;
        let nothing = || Ok(Err(Failure::transient("this program has no notifier to send it with")));
        match about {
            About::End => {
                let Some(recipient) = &self.options.on_end else { return nothing() };
                Ok(recipient.tell(checkpoint.report(false).await?, ledger).await)
            }
            About::Gate(number) => {
                let Some(recipient) = self.recipient(checkpoint.state(), number) else { return nothing() };
                Ok(recipient.tell(checkpoint.notification(number, alike).await?, ledger).await)
            }
        }
    }
}

/// What a duty bears on. One thing at a time is done about each gate, and about the gates that share a notification.
#[derive(Clone, Copy, PartialEq)]
struct Subject {
    about: About,
    audience: Option<(Digest, usize)>,
}

impl Subject {
    fn of(state: &State, duty: Duty) -> Self {
        match duty {
            Duty::Notify(about @ About::Gate(gate)) => Self { about, audience: state.audience(gate) },
            Duty::Climb(gate) => Self { about: About::Gate(gate), audience: None },
            Duty::Notify(About::End) | Duty::Expire => Self { about: About::End, audience: None },
        }
    }

    fn overlaps(&self, other: &Self) -> bool {
        self.about == other.about || (self.audience.is_some() && self.audience == other.audience)
    }
}
