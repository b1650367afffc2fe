//! Waiting for a future from another language: on one of its threads, or on its event loop.

use async_executor::{Executor, Task};
use futures_lite::future::{Boxed, FutureExt, block_on, pending};
use recoup_common::lock;
use std::collections::HashMap;
use std::io::{self, Read, Write};
use std::os::fd::{AsRawFd, RawFd};
use std::os::unix::net::UnixStream;
use std::panic::AssertUnwindSafe;
use std::sync::{Arc, LazyLock, Mutex};
use std::task::{Context, Poll, Wake, Waker};
use std::thread::{self, Thread};
use std::time::{Duration, Instant};

/// Runs the futures of all event loops. A loop that polled its own could be blocked by its
/// program while one of them held a run's lock.
static WORKER: LazyLock<&'static Executor<'static>> = LazyLock::new(|| {
    static EXECUTOR: Executor<'static> = Executor::new();
    thread::spawn(|| block_on(EXECUTOR.run(pending::<()>())));
    &EXECUTOR
});

/// A future that is waited for once. Dropping it stops it.
pub struct Operation<T> {
    work: Boxed<T>,
    when_cancelled: WhenCancelled,
    is_ready: bool,
}

/// What a [`Bell`] does with an operation whose caller has given it up.
pub(crate) enum WhenCancelled {
    Stop,
    /// It records work that is done, which must not be lost.
    Finish,
    /// What it leaves halfway may hold a run's lock, and cannot wait for the event loop to come back.
    StopAndThen(Boxed<()>),
}

impl<T: Send + 'static> Operation<T> {
    pub(crate) fn new(work: impl Future<Output = T> + Send + 'static, when_cancelled: WhenCancelled) -> Self {
        Self { work: work.boxed(), when_cancelled, is_ready: false }
    }

    /// One that needs no thread, as in a forked child.
    pub(crate) fn ready(result: T) -> Self {
        Self { is_ready: true, ..Self::new(std::future::ready(result), WhenCancelled::Stop) }
    }

    /// Runs it on this thread for at most this long, so that the caller can look for signals in between.
    pub fn wait_for(&mut self, limit: Duration) -> Option<T> {
        let waker = Waker::from(Arc::new(Unpark(thread::current())));
        let since = Instant::now();
        loop {
            if let Poll::Ready(value) = self.work.poll(&mut Context::from_waker(&waker)) {
                return Some(value);
            }
            thread::park_timeout(limit.checked_sub(since.elapsed())?);
        }
    }
}

struct Unpark(Thread);

impl Wake for Unpark {
    fn wake(self: Arc<Self>) {
        self.0.unpark();
    }
}

/// Runs operations for one event loop, and wakes that through a socket, however many have ended.
pub struct Bell<T> {
    ended: Arc<Ended<T>>,
    /// The operations that have not been drained, by number.
    running: Mutex<HashMap<u64, (Task<()>, WhenCancelled)>>,
    heard: UnixStream,
}

struct Ended<T> {
    results: Mutex<Vec<(u64, Option<T>)>>,
    ringing: UnixStream,
}

impl<T> Ended<T> {
    fn ring(&self, number: u64, result: Option<T>) {
        let mut results = lock(&self.results);
        if results.is_empty() {
            _ = (&self.ringing).write(&[0]);
        }
        results.push((number, result));
    }
}

impl<T: Send + 'static> Bell<T> {
    /// One with nothing running.
    pub fn new() -> io::Result<Self> {
        let (heard, ringing) = UnixStream::pair()?;
        heard.set_nonblocking(true)?;
        Ok(Self {
            ended: Arc::new(Ended { results: Mutex::default(), ringing }),
            running: Mutex::default(),
            heard,
        })
    }

    /// What the event loop is to watch. It becomes readable when there is something to [`drain`](Self::drain).
    pub fn descriptor(&self) -> RawFd {
        self.heard.as_raw_fd()
    }

    /// Runs an operation in the background, and leaves its result under `number`.
    pub fn start(&self, number: u64, operation: Operation<T>) {
        if operation.is_ready {
            return self.ended.ring(number, Some(block_on(operation.work)));
        }
        let ended = self.ended.clone();
        let work = AssertUnwindSafe(operation.work).catch_unwind();
        // A panic has printed itself, and its waiter must still be woken.
        let task = WORKER.spawn(async move { ended.ring(number, work.await.ok()) });
        lock(&self.running).insert(number, (task, operation.when_cancelled));
    }

    /// Stops an operation, unless it records work that is done. Its number is left with no result once it has let
    /// go of all that it held.
    pub fn cancel(&self, number: u64) {
        let ended = self.ended.clone();
        let running = lock(&self.running).remove(&number);
        let stop = async move {
            match running {
                Some((task, WhenCancelled::Stop)) => _ = task.cancel().await,
                Some((task, WhenCancelled::Finish)) => task.await,
                Some((task, WhenCancelled::StopAndThen(rest))) => {
                    task.cancel().await;
                    rest.await;
                }
                None => {}
            }
            ended.ring(number, None);
        };
        WORKER.spawn(stop).detach();
    }

    /// Each ended operation's number, with its result unless it panicked or was cancelled.
    pub fn drain(&self) -> Vec<(u64, Option<T>)> {
        _ = (&self.heard).read(&mut [0; 16]);
        let results = std::mem::take(&mut *lock(&self.ended.results));
        let mut running = lock(&self.running);
        for (number, _) in &results {
            running.remove(number);
        }
        results
    }
}
