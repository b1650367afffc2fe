//! The one place that reads the time.
//!
//! The wall clock can jump, and another process's can be wrong. So it is read once for each run, when a
//! handle first meets that run, and from there on the run's time is counted.

use futures_lite::{FutureExt, future::Boxed};
use recoup_common::lock;
use recoup_projector::{RunId, Span, Time};
use recoup_store::Store;
use rustix::time::{ClockId, clock_gettime};
use std::collections::HashMap;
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

/// Where time comes from. Only the wall clock may jump.
pub trait TimeSource: Send + Sync {
    /// The time of day.
    fn wall(&self) -> Time;

    /// A count that goes on while the machine sleeps.
    fn elapsed(&self) -> Time;

    /// A count that stands still while the machine sleeps.
    fn awake(&self) -> Time;

    /// Returns at this [`elapsed`](Self::elapsed) time, to a caller that can do nothing until then.
    fn sleep_until(&self, elapsed: Time) -> Boxed<()>;

    /// Returns at this [`elapsed`](Self::elapsed) time, to a timer that waits beside other work.
    fn alarm(&self, elapsed: Time) -> Boxed<()>;

    /// Returns at this [`awake`](Self::awake) time.
    fn reach(&self, awake: Time) -> Boxed<()>;
}

/// The time of this machine. If the store has a time of day, that is used, so that machines agree.
#[derive(Default)]
pub(crate) struct SystemClock(Option<Arc<dyn Store>>);

impl SystemClock {
    pub fn of(store: &Arc<dyn Store>) -> Self {
        Self(store.now().map(|_| store.clone()))
    }
}

impl TimeSource for SystemClock {
    fn wall(&self) -> Time {
        Time(match &self.0 {
            Some(store) => store.now().unwrap_or_default(),
            None => SystemTime::now().duration_since(UNIX_EPOCH).unwrap_or_default().as_millis() as u64,
        })
    }

    fn elapsed(&self) -> Time {
        read(ELAPSED)
    }

    fn awake(&self) -> Time {
        read(AWAKE)
    }

    fn sleep_until(&self, elapsed: Time) -> Boxed<()> {
        wait(ELAPSED, elapsed).boxed()
    }

    fn alarm(&self, elapsed: Time) -> Boxed<()> {
        wait(ELAPSED, elapsed).boxed()
    }

    fn reach(&self, awake: Time) -> Boxed<()> {
        wait(AWAKE, awake).boxed()
    }
}

fn read(clock: ClockId) -> Time {
    Time(Duration::try_from(clock_gettime(clock)).unwrap_or_default().as_millis() as u64)
}

async fn wait(clock: ClockId, until: Time) {
    while read(clock) < until {
        futures_timer::Delay::new((until - read(clock)).min(LONGEST_NAP).into()).await;
    }
}

/// The end of a time limit on work. No work is done while the machine sleeps, so that does not count.
#[derive(Debug, Clone, Copy)]
pub struct WorkDeadline(Time);

impl WorkDeadline {
    /// The same limit, after a wait that does not count as work.
    pub fn extended(self, wait: Span) -> Self {
        Self(self.0 + wait)
    }
}

/// The time of one handle, and of each run that it has met.
pub struct Clock {
    source: Arc<dyn TimeSource>,
    /// The wall clock and the elapsed time, when the handle was opened.
    opened: (Time, Time),
    /// How many milliseconds each run's time is ahead of [`now`](Self::now).
    leads: Mutex<HashMap<RunId, i64>>,
}

impl Clock {
    pub(crate) fn new(source: Arc<dyn TimeSource>) -> Self {
        Self { opened: (source.wall(), source.elapsed()), source, leads: Mutex::default() }
    }

    /// The handle's time, which alarms go by. It is counted from when the handle was opened.
    pub fn now(&self) -> Time {
        let (wall, elapsed) = self.opened;
        wall + (self.source.elapsed() - elapsed)
    }

    fn elapsed_at(&self, moment: Time) -> Time {
        let (wall, elapsed) = self.opened;
        elapsed + (moment - wall)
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
    pub(crate) fn forget(&self, run: &RunId) {
        lock(&self.leads).remove(run);
    }

    /// When work that has this long left must stop.
    pub fn limit(&self, left: Span) -> WorkDeadline {
        WorkDeadline(self.source.awake() + left)
    }

    /// Whether that time has come.
    pub fn has_reached(&self, limit: WorkDeadline) -> bool {
        limit.0 <= self.source.awake()
    }

    /// Returns once the limit is reached, or never if there is none.
    pub async fn reach(&self, limit: Option<WorkDeadline>) {
        match limit {
            Some(limit) => self.source.reach(limit.0).await,
            None => std::future::pending().await,
        }
    }

    /// Returns once the handle's time has come, or never if there is none.
    pub async fn alarm(&self, at: Option<Time>) {
        match at {
            Some(at) => self.source.alarm(self.elapsed_at(at)).await,
            None => std::future::pending().await,
        }
    }

    /// Waits out a backoff that ends at this time of the handle's.
    pub async fn sleep_until(&self, at: Time) {
        self.source.sleep_until(self.elapsed_at(at)).await;
    }
}

/// A moment as RFC 3339, in UTC.
pub fn timestamp(time: Time) -> String {
    let millis = i64::try_from(time.0).unwrap_or(i64::MAX);
    format!("{:.0}", jiff::Timestamp::from_millisecond(millis).unwrap_or(jiff::Timestamp::MAX))
}
