//! The second connection: it renews the lease, reads the clock, and hears of changes.

use super::link::Session;
use super::{Shared, lease, sql::Answer};
use crate::{Change, lock};
use futures_util::future::join;
use std::sync::Arc;
use std::time::{Duration, Instant};
use tokio::time::{sleep, timeout};

const BEAT: Duration = Duration::from_secs(1);
const RECONNECT: Duration = Duration::from_millis(200);
/// A process that dies between a commit and its notice tells nobody, so listeners also look this often.
const POLL: Duration = Duration::from_secs(10);

pub async fn set_clock(shared: &Shared, session: &Session) -> Answer<()> {
    let now = session.now().await?;
    *lock(&shared.clock) = (now, Instant::now());
    Ok(())
}

fn tell(shared: &Shared, change: &Change, own: bool) {
    lock(&shared.listeners).retain_mut(|(listener, own_too)| (own && !*own_too) || listener(change));
}

/// Never returns. A handle that only asks and answers never needs it.
pub async fn keep(shared: &Arc<Shared>, channel: &str) {
    shared.wanted.notified().await;
    let connected = async {
        loop {
            _ = stay(shared, channel).await;
            sleep(RECONNECT).await;
        }
    };
    join(connected, fence(shared)).await;
}

async fn stay(shared: &Arc<Shared>, channel: &str) -> Answer<()> {
    let theirs = shared.clone();
    let hear = move |payload: &str| {
        let own = payload.lines().next() == Some(&theirs.name);
        for (len, stream) in payload.lines().filter_map(|line| line.split_once(' ')) {
            tell(&theirs, &len.parse().map_or(Change::Any, |len| Change::Stream(stream.into(), len)), own);
        }
    };
    // A connection that stalls is given up while there is still time to renew on another.
    let patience = shared.address.lease / 4;
    let listen = async {
        let session = Session::connect(shared, hear).await?;
        session.client.batch_execute(&format!("listen \"{}\"", channel.replace('"', ""))).await?;
        Answer::Ok(session)
    };
    let Ok(session) = timeout(patience, listen).await else { return Ok(()) };
    let session = session?;
    let mut polled = None::<Instant>;
    loop {
        let beat = async { lease::renew(shared, &session).await.and(set_clock(shared, &session).await) };
        let Ok(beaten) = timeout(patience, beat).await else { return Ok(()) };
        beaten?;
        if polled.is_none_or(|polled| polled.elapsed() >= POLL) {
            polled = Some(Instant::now());
            tell(shared, &Change::Any, false);
        }
        sleep(BEAT).await;
    }
}

/// Tells the listeners when the lease lapses. It waits on no connection.
async fn fence(shared: &Shared) {
    let mut told = None;
    loop {
        let latest = shared.lease.latest();
        let left = latest.as_ref().and_then(|(_, until)| until.checked_duration_since(Instant::now()));
        if left.is_none() && latest != told {
            told = latest;
            tell(shared, &Change::Lapsed, false);
        }
        sleep(left.unwrap_or(BEAT).min(BEAT)).await;
    }
}
