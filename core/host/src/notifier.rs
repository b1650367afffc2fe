//! Calling a notifier, which may fail, panic or hang, so that it holds nothing up.

use crate::failure::Failure;
use futures_channel::oneshot;
use futures_lite::future::{Boxed, block_on, or};
use recoup_ledger::{Gate, LedgerHandle, Stop};
use recoup_projector::{Interruption, Span};
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::Arc;

/// How long one try at a notification may take, unless `on_end` is given another limit.
pub const NOTIFIER_LIMIT: Span = Span::seconds(30);

/// Tells a person something. Each try runs on a thread of its own, outside any async runtime, and is given up
/// at its time limit.
pub type Notifier<T> = Arc<dyn Fn(T) -> Boxed<Result<(), Failure>> + Send + Sync>;

/// Who is told of a gate, or of a run's end.
#[derive(Clone)]
pub enum Recipient<T> {
    /// A host's function, which is given up at this limit.
    Function(Notifier<T>, Span),
    /// One that keeps its own limit and heeds a stop, as a command does.
    SelfTimed(Notifier<T>),
}

type Finder = Arc<dyn Fn(&str) -> Option<Recipient<Gate>> + Send + Sync>;

/// The ways to find the notifiers that approvals name.
#[derive(Clone, Default)]
pub struct Notifiers(pub Vec<Finder>);

impl Notifiers {
    pub fn find(&self, name: &str) -> Option<Recipient<Gate>> {
        self.0.iter().rev().find_map(|find| find(name))
    }
}

impl<T: Send + 'static> Recipient<T> {
    /// Makes one try.
    pub async fn tell(&self, news: T, ledger: &LedgerHandle) -> Result<(), Failure> {
        match self {
            Self::SelfTimed(notify) => notify(news).await,
            Self::Function(notify, limit) => {
                let given_up = async { Err(notification_interrupted(ledger, *limit).await.into()) };
                or(on_a_thread(notify.clone(), news), given_up).await
            }
        }
    }
}

/// Returns when a try at a notification must stop.
pub async fn notification_interrupted(ledger: &LedgerHandle, limit: Span) -> Interruption {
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
