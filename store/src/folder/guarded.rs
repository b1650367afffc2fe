//! sled, guarded against the ways in which it mishandles a crash or a failing disk.

use super::files;
use crate::{Error, error::At};
use std::ops::Deref;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::path::Path;
use std::pin::pin;
use std::sync::mpsc::{self, RecvTimeoutError, Sender};
use std::task::{Context, Waker};
use std::thread::JoinHandle;
use std::time::{Duration, Instant};
use std::{fs, io};

/// sled spills a tree node, of up to 17 values, to a file of its own past a quarter of a segment.
const SEGMENT: usize = 512 << 10;
const CACHE: u64 = 1 << 20;
const NUDGE_EVERY: Duration = Duration::from_secs(1);

pub struct GuardedSled {
    /// `None` only while this is dropped.
    sled: Option<sled::Db>,
    stop: Sender<()>,
    nudger: Option<JoinHandle<()>>,
}

impl GuardedSled {
    pub fn open(folder: &Path) -> Result<Self, Error> {
        // sled would take a snapshot that it had not finished for its latest, and refuse to open.
        for file in files::entries(folder).map(|entry| entry.path()) {
            if file.extension().is_some_and(|extension| extension == "generating") {
                fs::remove_file(&file).at(&file)?;
            }
        }
        let since = Instant::now();
        loop {
            let config = sled::Config::new().path(folder).segment_size(SEGMENT).cache_capacity(CACHE);
            match config.flush_every_ms(None).open() {
                // sled's own lock outlives the last holder's turn by some milliseconds, and its error has no kind.
                Err(sled::Error::Io(error)) if error.to_string().contains("could not acquire lock") => {
                    if since.elapsed() > Duration::from_secs(15) {
                        return Err(Error::Unavailable("another program has locked its database".into()));
                    }
                    std::thread::sleep(Duration::from_millis(1));
                }
                opened => return Self::new(opened?).at(folder),
            }
        }
    }

    /// If the write of a batch's first record fails, sled notes the error and wakes nobody, so a flush
    /// would wait for ever. A later flush sees the error and wakes it, so a thread keeps starting one.
    fn new(sled: sled::Db) -> io::Result<Self> {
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
