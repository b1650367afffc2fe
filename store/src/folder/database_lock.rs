//! sled serves one process at a time, so processes take turns.
//!
//! One lock keeps them apart. A queue of tickets, oldest first, makes it fair. The queue passes
//! over a waiter that has died or been stopped, and nothing but fairness depends on it.

use super::{files, layout::Layout};
use crate::{Error, error::At};
use std::ffi::OsString;
use std::fs::{self, File};
use std::os::unix::fs::FileExt;
use std::time::{Duration, Instant, SystemTime, UNIX_EPOCH};

/// A waiter that has not touched its ticket for this long is taken to be stopped.
const STALE: Duration = Duration::from_secs(1);
/// How long one turn of another process may last before a waiter gives up.
const PATIENCE: Duration = Duration::from_secs(15);
const POLL: Duration = Duration::from_micros(500);
const NAME: usize = 32;

/// One process's turn at the database: while this lives, no other opens it.
pub struct DatabaseLock(File);

impl DatabaseLock {
    pub fn take(layout: &Layout) -> Result<Self, Error> {
        let path = layout.lock();
        let lock = files::open(&path)?;
        if !(waiters(layout, None) == 0 && files::try_lock(&lock, &path)?) {
            wait(layout, &lock)?;
        }
        // The holder's name is only used in other waiters' error messages. A failure to write it is
        // ignored, so that a full disk does not stop a reader.
        _ = lock.write_all_at(format!("{:NAME$}", files::unique()).as_bytes(), 0);
        Ok(Self(lock))
    }

    pub fn is_wanted(layout: &Layout) -> bool {
        waiters(layout, None) > 0
    }
}

impl Drop for DatabaseLock {
    /// A child that is being spawned shares the open file until it executes, and would keep the lock. So
    /// the file is unlocked, and not only closed.
    fn drop(&mut self) {
        _ = self.0.unlock();
    }
}

fn wait(layout: &Layout, lock: &File) -> Result<(), Error> {
    let arrival = SystemTime::now().duration_since(UNIX_EPOCH).unwrap_or_default();
    let name = format!("{:020}-{}", arrival.as_micros(), files::unique());
    let ticket = files::Marker::new(&layout.queue(), &name)?;
    let mut holder = [0; NAME];
    let mut since = Instant::now();
    loop {
        let ahead = waiters(layout, Some(&name.clone().into()));
        if ahead == 0 && files::try_lock(lock, &layout.lock())? {
            return Ok(());
        }
        let mut now_holding = [0; NAME];
        _ = lock.read_at(&mut now_holding, 0);
        if now_holding != holder {
            holder = now_holding;
            since = Instant::now();
        } else if since.elapsed() > PATIENCE {
            let holder = String::from_utf8_lossy(&holder);
            return Err(Error::Held(holder.split('-').next().unwrap_or_default().to_owned()));
        }
        ticket.file.set_modified(SystemTime::now()).at(&layout.queue())?;
        std::thread::sleep(POLL * (1 + 4 * ahead.min(40) as u32));
    }
}

/// How many live waiters there are, or how many came `before` this one.
fn waiters(layout: &Layout, before: Option<&OsString>) -> usize {
    let is_waiting = |ticket: &fs::DirEntry| {
        let touched = ticket.metadata().and_then(|metadata| metadata.modified());
        let fresh =
            touched.is_ok_and(|touched| touched.elapsed().unwrap_or_else(|ahead| ahead.duration()) < STALE);
        files::is_locked(&ticket.path()).unwrap_or(false) && fresh
    };
    let tickets = files::entries(&layout.queue());
    tickets.filter(|ticket| before.is_none_or(|name| ticket.file_name() < *name)).filter(is_waiting).count()
}
