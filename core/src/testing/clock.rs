//! A clock that moves only when it is moved.

use event_listener::Event as Bell;
use futures_lite::{FutureExt, future::Boxed};
use recoup_ledger::clock::TimeSource;
use recoup_projector::Time;
use std::future::{pending, ready};
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering::SeqCst};

#[derive(Default)]
pub struct VirtualClock(Arc<Hands>);

#[derive(Default)]
struct Hands {
    now: AtomicU64,
    moved: Bell,
}

impl VirtualClock {
    pub fn advance_to(&self, time: Time) {
        self.0.now.fetch_max(time.0, SeqCst);
        self.0.moved.notify(usize::MAX);
    }
}

impl TimeSource for VirtualClock {
    fn wall(&self) -> Time {
        Time(self.0.now.load(SeqCst))
    }

    fn elapsed(&self) -> Time {
        self.wall()
    }

    fn awake(&self) -> Time {
        self.wall()
    }

    /// Nobody would move it for a caller that only waits, so it jumps there.
    fn sleep_until(&self, time: Time) -> Boxed<()> {
        self.advance_to(time);
        ready(()).boxed()
    }

    /// A timer that rang beside the steps would give a history more than one order. So none rings, and the rig's
    /// script does what is due whenever the driver is idle.
    fn alarm(&self, _: Time) -> Boxed<()> {
        pending().boxed()
    }

    fn reach(&self, time: Time) -> Boxed<()> {
        let hands = self.0.clone();
        async move {
            loop {
                let moved = hands.moved.listen();
                if hands.now.load(SeqCst) >= time.0 {
                    return;
                }
                moved.await;
            }
        }
        .boxed()
    }
}
