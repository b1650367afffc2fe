//! One lease for a handle, however many runs it drives.
//!
//! Others take a lease for dead once the database says that it has expired. Its holder gives up
//! well before that, by its own clock, which leaves it time to stop its steps.

use super::call::SqlResult;
use super::{Shared, connection::Connection, session::Session};
use crate::folder::files::{self, Marker};
use crate::{Error, lock};
use std::fs::DirBuilder;
use std::os::unix::fs::DirBuilderExt;
use std::sync::{Mutex, atomic::Ordering::Relaxed};
use std::time::{Duration, Instant};

/// A step has two seconds between SIGTERM and SIGKILL.
const TIME_TO_STOP: Duration = Duration::from_secs(3);

#[derive(Default)]
pub struct LeaseHolder {
    /// The lease, and until when this handle may act on it.
    current: Mutex<Option<(String, Instant)>>,
    /// Locks by which other processes on this machine see at once that this one has died.
    markers: Mutex<Vec<Marker>>,
}

impl LeaseHolder {
    pub fn latest(&self) -> Option<(String, Instant)> {
        lock(&self.current).clone()
    }

    fn current(&self) -> Option<(String, Instant)> {
        self.latest().filter(|(_, until)| Instant::now() < *until)
    }

    pub fn holds(&self, lease: &str) -> bool {
        lock(&self.current).as_ref().is_some_and(|(name, until)| name == lease && Instant::now() < *until)
    }

    /// A lease that has lapsed stays so, since its steps have been told to stop.
    fn extend(&self, lease: &str, to: Instant) {
        if let Some((_, until)) =
            lock(&self.current).as_mut().filter(|(name, until)| name == lease && Instant::now() < *until)
        {
            *until = to;
        }
    }
}

fn good_until(shared: &Shared, asked: Instant) -> Instant {
    asked + shared.address.lease - TIME_TO_STOP.max(shared.address.lease / 3)
}

/// The handle's lease, or a new one if that has lapsed.
pub async fn take(connection: &Connection<'_>) -> Result<String, Error> {
    let shared = connection.shared;
    if let Some((name, _)) = shared.lease.current() {
        return Ok(name);
    }
    shared.must_write.store(true, Relaxed);
    let name = format!("{}{:08x}", files::unique(), fastrand::u32(..));
    // With no marker, this process's death is known only when the lease expires.
    let folder = shared.home.get().map(|home| home.join("leases"));
    let folder = folder.filter(|folder| DirBuilder::new().recursive(true).mode(0o700).create(folder).is_ok());
    if let Some(folder) = folder
        && let Ok(marker) = Marker::new(&folder, &name)
    {
        lock(&shared.lease.markers).push(marker);
    }
    let sql = "with old as (delete from recoup_leases where expires < now() - interval '1 day')
        insert into recoup_leases values ($1, clock_timestamp() + make_interval(secs => $2))
        on conflict (name) do update set expires = excluded.expires";
    let asked = connection.call_with_retries(async |session| {
        let asked = Instant::now();
        session.query(sql, &[&name, &shared.address.lease.as_secs_f64()]).await.map(|_| asked)
    });
    let until = good_until(shared, asked.await?);
    *lock(&shared.lease.current) = Some((name.clone(), until));
    shared.wanted.notify_one();
    Ok(name)
}

pub async fn renew(shared: &Shared, session: &Session) -> SqlResult<()> {
    let Some((name, _)) = shared.lease.current() else { return Ok(()) };
    let asked = Instant::now();
    let sql = "update recoup_leases set expires = clock_timestamp() + make_interval(secs => $2) where name = $1 returning true";
    let renewed = !session.query(sql, &[&name, &shared.address.lease.as_secs_f64()]).await?.is_empty();
    shared.lease.extend(&name, if renewed { good_until(shared, asked) } else { asked });
    Ok(())
}

/// A lease that is found dead is removed, so that no late renewal can bring it back.
pub async fn is_alive(shared: &Shared, session: &Session, lease: &str) -> SqlResult<bool> {
    let marker =
        shared.home.get().map(|home| home.join("leases").join(lease)).filter(|marker| marker.exists());
    let died_here = marker.is_some_and(|marker| files::is_locked(&marker) == Ok(false));
    // Asked first, so that looking at a driven run takes no right to write.
    let sql = "select from recoup_leases where name = $1 and expires >= clock_timestamp()";
    if !died_here && !session.query(sql, &[&lease]).await?.is_empty() {
        return Ok(true);
    }
    // A handle that only looks cannot act on the answer: one that drives has left any read-only server.
    if !session.writable && !shared.must_write.load(Relaxed) {
        return Ok(false);
    }
    let sql = "with dead as (delete from recoup_leases where name = $1 and ($2 or expires < clock_timestamp()) returning name)
        select from recoup_leases where name = $1 and not exists (table dead)";
    Ok(!session.query(sql, &[&lease, &died_here]).await?.is_empty())
}

pub async fn give_up(shared: &Shared, session: &Session) -> SqlResult<()> {
    let Some((name, _)) = lock(&shared.lease.current).take() else { return Ok(()) };
    session.query("delete from recoup_leases where name = $1", &[&name]).await.map(drop)
}
