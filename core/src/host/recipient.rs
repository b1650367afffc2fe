//! Calling a notifier, which may fail, panic or hang, so that it holds nothing up.

use super::{Failure, Interruption, Notifier};
use crate::{AsyncLedger, Span, Stop};
use futures_channel::oneshot;
use futures_lite::future::{block_on, or};
use std::panic::{AssertUnwindSafe, catch_unwind};

/// How long one try at a notification may take, unless `on_end` is given another limit.
pub(crate) const NOTIFIER_LIMIT: Span = Span::seconds(30);

/// Who is told of a gate, or of a run's end.
#[derive(Clone)]
pub(crate) enum Recipient<T> {
    /// A host's function, which is given up at this limit.
    Function(Notifier<T>, Span),
    /// One that keeps its own limit and heeds a stop, and returns once its processes are gone.
    Command(Notifier<T>),
}

impl<T: Send + 'static> Recipient<T> {
    pub(super) async fn tell(&self, news: T, ledger: &AsyncLedger) -> Result<(), Failure> {
        match self {
            Self::Command(notify) => notify(news).await,
            Self::Function(notify, limit) => {
                let given_up = async { Err(interrupted(ledger, *limit).await.into()) };
                or(on_a_thread(notify.clone(), news), given_up).await
            }
        }
    }
}

/// Returns when a try at a notification must stop.
pub(crate) async fn interrupted(ledger: &AsyncLedger, limit: Span) -> Interruption {
    let late = async {
        futures_timer::Delay::new(limit.into()).await;
        Interruption::Timeout(limit)
    };
    let stopped = async {
        ledger.stopped(Stop::Now).await;
        Interruption::Stopped
    };
    or(late, stopped).await
}

/// A notifier that blocks for ever would use a pool up, so it gets a thread that nobody waits for.
/// Dropping this future drops the notifier's.
async fn on_a_thread<T: Send + 'static>(notify: Notifier<T>, news: T) -> Result<(), Failure> {
    let (mut sender, receiver) = oneshot::channel();
    std::thread::Builder::new().spawn(move || {
        let given_up = async {
            sender.cancellation().await;
            Ok(())
        };
        let result = catch_unwind(AssertUnwindSafe(|| block_on(or(notify(news), given_up))));
        _ = sender.send(result.unwrap_or_else(|panic| Err(Failure::from_panic(&*panic))));
    })?;
    receiver.await?
}
