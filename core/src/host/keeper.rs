//! What time makes due while steps run: deadlines, signals and climbs.

use super::{Failure, Options};
use crate::ledger::Journal;
use crate::{AsyncLedger, Checkpoint, Error, Refusal, Span, Stop, lock};
use async_executor::Executor;
use futures_lite::future::{block_on, or, zip};
use futures_util::{FutureExt, StreamExt, TryStreamExt, stream};
use recoup_projector::{About, Command, Duty, Time};
use std::panic::AssertUnwindSafe;
use std::sync::{Arc, LazyLock};

const SIGNALS_AT_ONCE: usize = 8;
/// How soon to look again at a ledger that failed, or at another process's signal.
const LOOK_AGAIN: Span = Span::seconds(1);

/// One thread keeps every run in the process, so a blocking step cannot hold its run's keeper up.
pub(super) static CLERK: LazyLock<&'static Executor<'static>> = LazyLock::new(|| {
    static EXECUTOR: Executor<'static> = Executor::new();
    std::thread::spawn(|| block_on(EXECUTOR.run(std::future::pending::<()>())));
    &EXECUTOR
});

pub(super) struct Keeper {
    pub journal: Arc<Journal>,
    pub options: Options,
}

impl Keeper {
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
                tracing::warn!(run = %self.journal.run, %error, "cannot keep the run");
                Some(self.journal.now() + LOOK_AGAIN)
            });
            or(rung, ledger.clock().alarm(next.map(|next| self.journal.when(next)))).await;
        }
    }

    /// Does the signals and climbs that are due. Returns when the next one is.
    pub async fn tend(&self) -> Result<Option<Time>, Error> {
        let (journal, _alone) = (&self.journal, self.journal.tending.lock().await);
        let mut elsewhere = Vec::new();
        while journal.ledger.stopping() < Some(Stop::Now) {
            let (state, now) = (journal.state(), journal.now());
            let ours = || state.ladder_duties().filter(|(_, duty)| !elsewhere.contains(duty));
            let due: Vec<_> = ours().take_while(|(due, _)| *due <= now).map(|(_, duty)| duty).collect();
            if due.is_empty() {
                let again = (!elsewhere.is_empty()).then_some(now + LOOK_AGAIN);
                return Ok(ours().next().map(|(due, _)| due).into_iter().chain(again).min());
            }
            let done = stream::iter(due).map(|duty| self.attend(duty)).buffer_unordered(SIGNALS_AT_ONCE);
            elsewhere.extend(done.try_collect::<Vec<_>>().await?.into_iter().flatten());
        }
        Ok(None)
    }

    /// Stays until no signal that this process can send is owed.
    pub async fn settle_signals(&self) -> Result<(), Error> {
        let ledger = &self.journal.ledger;
        while self.tend().await?.is_some() {
            let owed = self.journal.peek(|state| {
                state.ladder_duties().find_map(|(due, duty)| match duty {
                    Duty::Signal(about) if self.can_send(state, about) => {
                        state.signal(about)?.sender.is_none().then_some(due)
                    }
                    _ => None,
                })
            });
            let Some(due) = owed else { break };
            or(self.journal.sleep_until(due), ledger.stopped(Stop::Now)).await;
        }
        Ok(())
    }

    /// Gives the duty back if it is another process's to do.
    async fn attend(&self, duty: Duty) -> Result<Option<Duty>, Error> {
        let done = match duty {
            Duty::Expire => self.journal.refresh().await.map(|()| true),
            Duty::Climb(gate) => self.journal.submit(Command::Climb { gate }).await.map(|_| true),
            Duty::Signal(about) => self.signal(about).await,
        };
        match done {
            Ok(done) => Ok((!done).then_some(duty)),
            // Someone answered, or another keeper came first.
            Err(Error::Refused(Refusal::CannotClimb | Refusal::NoSignalOwed | Refusal::NotDue { .. })) => {
                Ok(None)
            }
            Err(error) => Err(error),
        }
    }

    fn can_send(&self, state: &recoup_projector::State, about: About) -> bool {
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
        if let Some(sender) = state.signal(about).and_then(|signal| signal.sender.clone()) {
            if journal.ledger.lives_elsewhere(&sender).await? {
                return Ok(false);
            }
            let error = Some("its sender died".to_owned());
            return journal.submit(Command::Signalled { about, sender, error }).await.map(|_| true);
        }
        let (sender, secrets) = (journal.ledger.lease().await?, journal.secrets().await?);
        journal.submit(Command::Signal { about, sender: sender.clone() }).await?;
        let error = self.send(about).await?.err().map(|failure| failure.into_error(&secrets));
        journal.submit(Command::Signalled { about, sender, error }).await.map(|_| true)
    }

    async fn send(&self, about: About) -> Result<Result<(), Failure>, Error> {
        let checkpoint = Checkpoint::of(self.journal.clone());
        let sending = match about {
            About::End => {
                let report = checkpoint.report(false).await?;
                self.options.on_end.as_ref().map(|notify| notify(report))
            }
            About::Gate(number) => {
                let (state, gate) = (checkpoint.state(), checkpoint.describe(vec![number]).await?.remove(0));
                let tier = self.options.tiers.get(state.tier_index(state.gates[&number].rung));
                tier.and_then(|(_, notify)| notify.as_ref()).map(|notify| notify(gate))
            }
        };
        let Some(sending) = sending else {
            return Ok(Err(Failure::transient("this host has nothing to signal with")));
        };
        Ok(AssertUnwindSafe(sending)
            .catch_unwind()
            .await
            .unwrap_or_else(|panic| Err(Failure::from_panic(&*panic))))
    }
}

impl AsyncLedger {
    /// Records a run's deadline, and does the signals and climbs that are due, without driving it.
    /// A signal that `options` has no notifier for is left to a host that has one.
    pub async fn tend(&self, run: &str, options: Options) -> Result<(), Error> {
        let journal = self.existing(&run.parse()?).await?;
        options
            .observer
            .iter()
            .for_each(|observer| _ = lock(&journal.observer).get_or_insert(observer.clone()));
        journal.refresh().await?;
        Keeper { journal, options }.settle_signals().await
    }
}
