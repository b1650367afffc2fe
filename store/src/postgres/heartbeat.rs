//! The second connection: it renews the lease, reads the clock, and hears of changes.

use super::call::SqlResult;
use super::{Shared, connection::Connection, dial, lease, session::Session};
use crate::{Change, lock};
use futures_util::future::join;
use std::collections::HashMap;
use std::sync::Arc;
use std::time::{Duration, Instant};
use tokio::time::{sleep, timeout};

const BEAT: Duration = Duration::from_secs(1);
const RECONNECT: Duration = Duration::from_millis(200);
/// A process that dies between a commit and its notice tells nobody, so listeners also look this often.
const POLL: Duration = Duration::from_secs(10);

pub async fn set_clock(shared: &Shared, session: &Session) -> SqlResult<()> {
    let now = session.now().await?;
    *lock(&shared.clock) = (now, Instant::now());
    Ok(())
}

fn tell(shared: &Shared, change: &Change, own: bool) {
    lock(&shared.listeners).retain_mut(|(listener, own_too)| (own && !*own_too) || listener(change));
}

/// Waits until the handle takes a lease or has a listener, and from then on keeps its second connection up.
/// It never returns.
pub async fn run(shared: &Arc<Shared>, connection: &Connection<'_>, channel: &str) {
    shared.wanted.notified().await;
    let connected = async {
        loop {
            _ = serve_connection(shared, connection, channel).await;
            sleep(RECONNECT).await;
        }
    };
    join(connected, report_lapse(shared)).await;
}

async fn serve_connection(shared: &Arc<Shared>, connection: &Connection<'_>, channel: &str) -> SqlResult<()> {
    let theirs = shared.clone();
    let on_notice = move |payload: &str| {
        let own = payload.lines().next() == Some(&theirs.name);
        for (len, stream) in payload.lines().filter_map(|line| line.split_once(' ')) {
            tell(&theirs, &len.parse().map_or(Change::Any, |len| Change::Stream(stream.into(), len)), own);
        }
    };
    // A connection that stalls is given up while there is still time to renew on another.
    let patience = shared.address.lease / 4;
    let session = dial::connect(shared, patience.min(shared.address.connect_within), on_notice).await?;
    if session.direct {
        let listen = format!("listen \"{}\"", channel.replace('"', ""));
        let Ok(listening) = timeout(patience, session.script(&listen)).await else { return Ok(()) };
        listening?;
    }
    let mut polled = None::<Instant>;
    let mut seen = None;
    loop {
        let Ok(beaten) = timeout(patience, beat(connection, &session, &mut seen)).await else {
            return Ok(());
        };
        beaten?;
        if polled.is_none_or(|polled| polled.elapsed() >= POLL) {
            polled = Some(Instant::now());
            tell(shared, &Change::Any, false);
        }
        sleep(BEAT).await;
    }
}

async fn beat(
    connection: &Connection<'_>,
    session: &Session,
    seen: &mut Option<HashMap<String, u64>>,
) -> SqlResult<()> {
    // A handle that cannot commit must not keep its runs from others.
    connection.check().await?;
    lease::renew(connection.shared, session).await?;
    set_clock(connection.shared, session).await?;
    // Behind a pooler `LISTEN` would stay on a session that others use, so the heartbeat looks instead.
    if !session.direct {
        let now = session.lengths().await?;
        if let Some(before) = seen.take() {
            tell_differences(connection.shared, before, &now);
        }
        *seen = Some(now);
    }
    Ok(())
}

fn tell_differences(shared: &Shared, mut before: HashMap<String, u64>, now: &HashMap<String, u64>) {
    for (stream, len) in now {
        if before.remove(stream) != Some(*len) {
            tell(shared, &Change::Stream(stream.clone(), *len), false);
        }
    }
    // A stream leaves the list by the commit that closes it.
    for (stream, len) in before {
        tell(shared, &Change::Stream(stream, len + 1), false);
    }
}

/// Tells the listeners when the lease lapses. It waits on no connection.
async fn report_lapse(shared: &Shared) {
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
