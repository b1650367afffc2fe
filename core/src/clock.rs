//! The one place that reads the time.

use recoup_projector::{Span, Time};
use recoup_store::Store;
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering::SeqCst};
use std::time::{SystemTime, UNIX_EPOCH};

/// Timers count elapsed time, and the wall clock can jump, so a long wait looks up this often.
const LONGEST_NAP: Span = Span::seconds(30);

#[derive(Clone)]
pub(crate) enum Clock {
    System,
    /// The store's own, so that machines with different clocks agree.
    Store(Arc<dyn Store>),
    Virtual(Arc<VirtualClock>),
}

#[derive(Default)]
pub(crate) struct VirtualClock {
    now: AtomicU64,
    moved: event_listener::Event,
}

impl VirtualClock {
    pub fn advance_to(&self, time: Time) {
        self.now.fetch_max(time.0, SeqCst);
        self.moved.notify(usize::MAX);
    }
}

impl Clock {
    pub fn now(&self) -> Time {
        match self {
            Self::System => {
                Time(SystemTime::now().duration_since(UNIX_EPOCH).unwrap_or_default().as_millis() as u64)
            }
            Self::Store(store) => Time(store.now().unwrap_or_default()),
            Self::Virtual(clock) => Time(clock.now.load(SeqCst)),
        }
    }

    /// Returns once the time has come, or never if there is none.
    pub async fn alarm(&self, at: Option<Time>) {
        let Some(at) = at else { return std::future::pending().await };
        while self.now() < at {
            match self {
                Self::System | Self::Store(_) => {
                    futures_timer::Delay::new((at - self.now()).min(LONGEST_NAP).into()).await
                }
                Self::Virtual(clock) => {
                    let moved = clock.moved.listen();
                    if self.now() < at {
                        moved.await;
                    }
                }
            }
        }
    }

    /// Waits out a backoff. A virtual clock jumps there.
    pub async fn sleep_until(&self, at: Time) {
        match self {
            Self::System | Self::Store(_) => self.alarm(Some(at)).await,
            Self::Virtual(clock) => clock.advance_to(at),
        }
    }
}

/// A moment as RFC 3339, in UTC.
pub(crate) fn timestamp(time: Time) -> String {
    let millis = i64::try_from(time.0).unwrap_or(i64::MAX);
    format!("{:.0}", jiff::Timestamp::from_millisecond(millis).unwrap_or(jiff::Timestamp::MAX))
}
