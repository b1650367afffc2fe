//! Waiting for a future from Python: on a thread without the GIL, or on an event loop.

use crate::answer::{Answer, Fault, answer};
use crate::{lock, step::Context as Attempt};
use async_executor::{Executor, Task};
use futures_lite::future::{Boxed, FutureExt, block_on, pending};
use pyo3::{exceptions::PyRuntimeError, panic::PanicException, prelude::*};
use std::io::{Read, Write};
use std::os::{fd::AsRawFd, unix::net::UnixStream};
use std::panic::AssertUnwindSafe;
use std::sync::{Arc, LazyLock, Mutex, OnceLock};
use std::task::{Context, Poll, Wake, Waker};
use std::thread::{self, Thread};
use std::time::Duration;

/// How long Ctrl-C may go unseen by a thread that waits.
const SIGNAL_CHECK: Duration = Duration::from_millis(50);

/// Runs the futures of all event loops. A loop that polled its own could be blocked by its
/// program while one of them held a run's lock.
static WORKER: LazyLock<&'static Executor<'static>> = LazyLock::new(|| {
    static EXECUTOR: Executor<'static> = Executor::new();
    thread::spawn(|| block_on(EXECUTOR.run(pending::<()>())));
    &EXECUTOR
});

/// A child of `fork` has none of the threads that a ledger needs.
pub fn check_process() -> PyResult<()> {
    static OWNER: OnceLock<u32> = OnceLock::new();
    if *OWNER.get_or_init(std::process::id) == std::process::id() {
        return Ok(());
    }
    Err(PyRuntimeError::new_err(
        "recoup cannot be used in a process that was forked after a ledger was opened; \
         open ledgers only after the fork, or use the \"spawn\" start method",
    ))
}

#[derive(Default)]
enum Stage {
    New(Boxed<Answer>),
    Started(Task<()>),
    #[default]
    Spent,
}

/// A future that Python waits for once.
#[pyclass(frozen)]
pub struct Op {
    stage: Mutex<Stage>,
    cancellable: bool,
}

impl Op {
    pub fn new<T>(work: impl Future<Output = Result<T, Fault>> + Send + 'static) -> Self
    where
        T: for<'py> IntoPyObject<'py> + Send + 'static,
    {
        Self { stage: Mutex::new(Stage::New(async { answer(work.await) }.boxed())), cancellable: true }
    }

    /// For the record of work that is done, which a cancelled task must not lose.
    pub fn uncancellable(self) -> Self {
        Self { cancellable: false, ..self }
    }

    fn take(&self) -> PyResult<Boxed<Answer>> {
        check_process()?;
        match std::mem::take(&mut *lock(&self.stage)) {
            Stage::New(work) => Ok(work),
            Stage::Started(_) | Stage::Spent => Err(PyRuntimeError::new_err("it was already waited for")),
        }
    }
}

struct Unpark(Thread);

impl Wake for Unpark {
    fn wake(self: Arc<Self>) {
        self.0.unpark();
    }
}

#[pymethods]
impl Op {
    /// The same operation, as a part of this attempt.
    fn inside(&self, attempt: &Attempt) -> PyResult<Self> {
        let work = attempt.inside().run(self.take()?).boxed();
        Ok(Self { stage: Mutex::new(Stage::New(work)), cancellable: self.cancellable })
    }

    fn wait(&self, py: Python<'_>) -> PyResult<Py<PyAny>> {
        let (mut work, waker) = (self.take()?, Waker::from(Arc::new(Unpark(thread::current()))));
        let mut poll = move || work.poll(&mut Context::from_waker(&waker));
        loop {
            let polled = py.detach(|| {
                let since = std::time::Instant::now();
                loop {
                    match (poll(), SIGNAL_CHECK.checked_sub(since.elapsed())) {
                        (Poll::Pending, Some(left)) => thread::park_timeout(left),
                        (polled, _) => return polled,
                    }
                }
            });
            match polled {
                Poll::Ready(answer) => return answer(py),
                Poll::Pending => py.check_signals()?,
            }
        }
    }

    /// Runs it in the background, and leaves its answer at the bell under `number`.
    fn start(&self, bell: &Bell, number: u64) -> PyResult<()> {
        let (work, bell) = (AssertUnwindSafe(self.take()?).catch_unwind(), bell.0.clone());
        *lock(&self.stage) = Stage::Started(WORKER.spawn(async move {
            // The panic has printed itself. Its waiter must still be woken.
            let panicked = |_| -> Answer { Box::new(|_| Err(PanicException::new_err("recoup panicked"))) };
            bell.ring(number, work.await.unwrap_or_else(panicked));
        }));
        Ok(())
    }

    /// Runs it in the background, for nobody.
    fn detach(&self) -> PyResult<()> {
        WORKER.spawn(self.take()?).detach();
        Ok(())
    }

    /// Stops it. The operation returned ends once this one has let go of all that it held.
    fn cancel(&self) -> Self {
        let (stage, cancellable) = (std::mem::take(&mut *lock(&self.stage)), self.cancellable);
        Self::new(async move {
            match stage {
                Stage::Started(task) if cancellable => _ = task.cancel().await,
                Stage::Started(task) => task.await,
                Stage::New(_) | Stage::Spent => {}
            }
            Ok(())
        })
    }
}

/// Wakes one event loop through a socket, however many operations have ended.
#[pyclass(frozen)]
pub struct Bell(Arc<Answers>);

struct Answers {
    ready: Mutex<Vec<(u64, Answer)>>,
    sockets: (UnixStream, UnixStream),
}

impl Answers {
    fn ring(&self, number: u64, answer: Answer) {
        let mut ready = lock(&self.ready);
        if ready.is_empty() {
            _ = (&self.sockets.1).write(&[0]);
        }
        ready.push((number, answer));
    }
}

#[pymethods]
impl Bell {
    #[new]
    fn new() -> PyResult<Self> {
        let sockets = UnixStream::pair()?;
        sockets.0.set_nonblocking(true)?;
        Ok(Self(Arc::new(Answers { ready: Mutex::default(), sockets })))
    }

    fn fileno(&self) -> i32 {
        self.0.sockets.0.as_raw_fd()
    }

    /// Each ended operation's number, with its value or else its exception.
    fn drain(&self, py: Python<'_>) -> Vec<(u64, Py<PyAny>)> {
        _ = (&self.0.sockets.0).read(&mut [0; 16]);
        let ready = std::mem::take(&mut *lock(&self.0.ready));
        let settle = |answer: Answer| answer(py).unwrap_or_else(|error| error.into_value(py).into_any());
        ready.into_iter().map(|(number, answer)| (number, settle(answer))).collect()
    }
}
