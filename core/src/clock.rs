//! The one place that reads the time.
//!
//! The wall clock can jump, and another process's can be wrong. So it is read once for each run, when a
//! handle first meets that run, and from there on the run's time is counted.

use crate::{RunId, lock};
use recoup_projector::{Span, Time};
use recoup_store::Store;
use rustix::time::{ClockId, clock_gettime};
use std::collections::HashMap;
use std::sync::atomic::{AtomicU64, Ordering::SeqCst};
use std::sync::{Arc, Mutex};
use std::time::{Duration, SystemTime, UNIX_EPOCH};

/// Timers stand still while the machine sleeps, so a long wait looks up this often.
const LONGEST_NAP: Span = Span::seconds(30);
/// A handle that has met more runs than this reads the wall clock anew for each.
const MOST_RUNS: usize = 100_000;

/// Clocks that never jump: one that counts on while the machine sleeps, and one that stands still.
#[cfg(target_os = "linux")]
const ELAPSED: ClockId = ClockId::Boottime;
#[cfg(not(target_os = "linux"))]
const ELAPSED: ClockId = ClockId::Monotonic;
const AWAKE: ClockId = ClockId::Monotonic;

pub(crate) struct Clock {
    source: Source,
    /// The wall clock and the elapsed time, when the handle was opened.
    opened: (Time, Time),
    /// How many milliseconds each run's time is ahead of [`now`](Self::now).
    leads: Mutex<HashMap<RunId, i64>>,
}

pub(crate) enum Source {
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

impl Source {
    fn wall(&self) -> Time {
        match self {
            Self::System => {
                Time(SystemTime::now().duration_since(UNIX_EPOCH).unwrap_or_default().as_millis() as u64)
            }
            Self::Store(store) => Time(store.now().unwrap_or_default()),
            Self::Virtual(clock) => Time(clock.now.load(SeqCst)),
        }
    }

    fn steady(&self, id: ClockId) -> Time {
        match self {
            Self::System | Self::Store(_) => {
                Time(Duration::try_from(clock_gettime(id)).unwrap_or_default().as_millis() as u64)
            }
            Self::Virtual(_) => self.wall(),
        }
    }
}

/// The end of a time limit on work. No work is done while the machine sleeps, so that does not count.
#[derive(Debug, Clone, Copy)]
pub(crate) struct Limit(Time);

impl Clock {
    pub fn new(source: Source) -> Self {
        Self { opened: (source.wall(), source.steady(ELAPSED)), source, leads: Mutex::default() }
    }

    /// The handle's time, which alarms go by. It is counted from when the handle was opened.
    pub fn now(&self) -> Time {
        let (wall, elapsed) = self.opened;
        wall + (self.source.steady(ELAPSED) - elapsed)
    }

    /// A run's time, given that of its latest commit. After a commit that was stamped ahead it counts on
    /// from that stamp, where the rules' own time would stand still.
    pub fn now_in(&self, run: &RunId, latest: Time) -> Time {
        let now = self.now();
        Time(now.0.saturating_add_signed(self.lead(run, latest, now)))
    }

    /// The handle's time at a moment of a run's.
    pub fn when(&self, run: &RunId, latest: Time, moment: Time) -> Time {
        Time(moment.0.saturating_add_signed(-self.lead(run, latest, self.now())))
    }

    fn lead(&self, run: &RunId, latest: Time, now: Time) -> i64 {
        let ahead = |time: Time| time.0.wrapping_sub(now.0) as i64;
        let mut leads = lock(&self.leads);
        if let Some(lead) = leads.get_mut(run) {
            *lead = ahead(latest).max(*lead);
            return *lead;
        }
        if leads.len() >= MOST_RUNS {
            leads.clear();
        }
        *leads.entry(run.clone()).or_insert(ahead(self.source.wall().max(latest)))
    }

    /// Lets go of a run whose time no longer matters.
    pub fn forget(&self, run: &RunId) {
        lock(&self.leads).remove(run);
    }

    pub fn limit(&self, left: Span) -> Limit {
        Limit(self.source.steady(AWAKE) + left)
    }

    pub fn has_reached(&self, limit: Limit) -> bool {
        limit.0 <= self.source.steady(AWAKE)
    }

    /// Returns once the limit is reached, or never if there is none.
    pub async fn reach(&self, limit: Option<Limit>) {
        self.wait(limit.map(|limit| limit.0), || self.source.steady(AWAKE)).await;
    }

    /// Returns once the time has come, or never if there is none.
    pub async fn alarm(&self, at: Option<Time>) {
        self.wait(at, || self.now()).await;
    }

    /// Waits out a backoff. A virtual clock jumps there.
    pub async fn sleep_until(&self, at: Time) {
        match &self.source {
            Source::System | Source::Store(_) => self.alarm(Some(at)).await,
            Source::Virtual(clock) => clock.advance_to(at),
        }
    }

    async fn wait(&self, at: Option<Time>, now: impl Fn() -> Time) {
        let Some(at) = at else { return std::future::pending().await };
        while now() < at {
            match &self.source {
                Source::System | Source::Store(_) => {
                    futures_timer::Delay::new((at - now()).min(LONGEST_NAP).into()).await
                }
                Source::Virtual(clock) => {
                    let moved = clock.moved.listen();
                    if now() < at {
                        moved.await;
                    }
                }
            }
        }
    }
}

/// A moment as RFC 3339, in UTC.
pub(crate) fn timestamp(time: Time) -> String {
    let millis = i64::try_from(time.0).unwrap_or(i64::MAX);
    format!("{:.0}", jiff::Timestamp::from_millisecond(millis).unwrap_or(jiff::Timestamp::MAX))
}
