//! sled, guarded against the two ways in which it mishandles a failing disk.

use std::io;
use std::ops::Deref;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::pin::pin;
use std::sync::mpsc::{self, RecvTimeoutError, Sender};
use std::task::{Context, Waker};
use std::thread::JoinHandle;
use std::time::Duration;

const NUDGE_EVERY: Duration = Duration::from_secs(1);

pub struct GuardedSled {
    /// `None` only while this is dropped.
    sled: Option<sled::Db>,
    stop: Sender<()>,
    nudger: Option<JoinHandle<()>>,
}

impl GuardedSled {
    /// If the write of a batch's first record fails, sled notes the error and wakes nobody, so a flush
    /// would wait for ever. A later flush sees the error and wakes it, so a thread keeps starting one.
    pub fn new(sled: sled::Db) -> io::Result<Self> {
        let (stop, stopped) = mpsc::channel();
        let nudged = sled.clone();
        let nudge = move || {
            while stopped.recv_timeout(NUDGE_EVERY) == Err(RecvTimeoutError::Timeout) {
                // It is not waited for, since it could get stuck in the same way.
                _ = pin!(nudged.flush_async()).poll(&mut Context::from_waker(Waker::noop()));
            }
        };
        let nudger = std::thread::Builder::new().name("recoup-nudger".into()).spawn(nudge)?;
        Ok(Self { sled: Some(sled), stop, nudger: Some(nudger) })
    }
}

impl Deref for GuardedSled {
    type Target = sled::Db;

    fn deref(&self) -> &sled::Db {
        self.sled.as_ref().expect("sled is open until this is dropped")
    }
}

impl Drop for GuardedSled {
    /// sled panics if its own last sync fails. Nothing relies on that sync, and the panic would hide the
    /// error that made us close it.
    fn drop(&mut self) {
        _ = self.stop.send(());
        crate::join(self.nudger.take());
        _ = catch_unwind(AssertUnwindSafe(|| drop(self.sled.take())));
    }
}
