//! One process at a time writes the log, and one at a time opens sled. So processes take turns at each.
//!
//! One lock keeps them apart. A queue of tickets, oldest first, makes it fair. The queue passes
//! over a waiter that has died or been stopped, and nothing but fairness depends on it.

use super::files;
use crate::{Error, error::At};
use std::ffi::OsString;
use std::fs::{self, File};
use std::os::unix::fs::FileExt;
use std::path::PathBuf;
use std::time::{Duration, Instant, SystemTime, UNIX_EPOCH};

/// A waiter that has not touched its ticket for this long is taken to be stopped.
const STALE: Duration = Duration::from_secs(1);
/// How long another process may hold its turn with no progress before a waiter gives up.
const PATIENCE: Duration = Duration::from_secs(15);
const POLL: Duration = Duration::from_micros(500);
const RENEW_EVERY: usize = 1024;
const NAME: usize = 32;

/// Where processes take turns at one thing.
pub struct Turns {
    pub lock: PathBuf,
    pub queue: PathBuf,
}

/// One process's turn: while this lives, no other has it.
pub struct Turn(File);

impl Turn {
    pub fn take(turns: Turns) -> Result<Self, Error> {
        let lock = files::open(&turns.lock)?;
        if !is_free(&turns, &lock)? {
            wait(&turns, &lock)?;
        }
        Ok(Self::of(lock))
    }

    /// As [`take`](Self::take), unless that would have to wait.
    pub fn try_take(turns: Turns) -> Result<Option<Self>, Error> {
        let lock = files::open(&turns.lock)?;
        Ok(is_free(&turns, &lock)?.then(|| Self::of(lock)))
    }

    fn of(lock: File) -> Self {
        let turn = Self(lock);
        turn.renew();
        turn
    }

    /// Shows those who wait who the holder is, and that it makes progress. A failure to write that is ignored, so
    /// that a full disk does not stop a reader.
    fn renew(&self) {
        _ = self.0.write_all_at(format!("{:NAME$}", files::unique()).as_bytes(), 0);
    }

    /// The same items, during which this turn is seen to make progress.
    pub fn working_through<'a, T: 'a>(
        &'a self,
        items: impl Iterator<Item = T> + 'a,
    ) -> Box<dyn Iterator<Item = T> + 'a> {
        Box::new(items.enumerate().map(|(count, item)| {
            if count % RENEW_EVERY == 0 {
                self.renew();
            }
            item
        }))
    }

    pub fn is_wanted(turns: &Turns) -> bool {
        waiters(turns, None) > 0
    }
}

/// Takes the lock if it is free and nobody waits for it.
fn is_free(turns: &Turns, lock: &File) -> Result<bool, Error> {
    Ok(!Turn::is_wanted(turns) && files::try_lock(lock, &turns.lock)?)
}

impl Drop for Turn {
    /// A child that is being spawned shares the open file until it executes, and would keep the lock. So
    /// the file is unlocked, and not only closed.
    fn drop(&mut self) {
        _ = self.0.unlock();
    }
}

fn wait(turns: &Turns, lock: &File) -> Result<(), Error> {
    let arrival = SystemTime::now().duration_since(UNIX_EPOCH).unwrap_or_default();
    let name = format!("{:020}-{}", arrival.as_micros(), files::unique());
    let ticket = files::Marker::new(&turns.queue, &name)?;
    let mut holder = [0; NAME];
    let mut since = Instant::now();
    loop {
        let ahead = waiters(turns, Some(&name.clone().into()));
        if ahead == 0 && files::try_lock(lock, &turns.lock)? {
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
        ticket.file.set_modified(SystemTime::now()).at(&turns.queue)?;
        std::thread::sleep(POLL * (1 + 4 * ahead.min(40) as u32));
    }
}

/// How many live waiters there are, or how many came `before` this one.
fn waiters(turns: &Turns, before: Option<&OsString>) -> usize {
    let is_waiting = |ticket: &fs::DirEntry| {
        let touched = ticket.metadata().and_then(|metadata| metadata.modified());
        let fresh =
            touched.is_ok_and(|touched| touched.elapsed().unwrap_or_else(|ahead| ahead.duration()) < STALE);
        files::is_locked(&ticket.path()).unwrap_or(false) && fresh
    };
    let tickets = files::entries(&turns.queue);
    tickets.filter(|ticket| before.is_none_or(|name| ticket.file_name() < *name)).filter(is_waiting).count()
}
