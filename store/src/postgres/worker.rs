//! A handle's calls, in order: appends go as groups, and whatever else waits is pipelined.

use super::call::CallError;
use super::connection::Connection;
use super::{Shared, heartbeat, lease};
use crate::{Append, Error, pending::Reply};
use futures_util::future::{LocalBoxFuture, join_all};
use std::collections::{BTreeMap, HashSet, VecDeque};
use std::path::PathBuf;
use std::sync::Arc;
use std::time::{Duration, Instant};
use tokio::sync::mpsc::UnboundedReceiver;
use tokio::time::timeout;

const LARGEST_GROUP: usize = 256;
const LARGEST_GROUP_BYTES: usize = 16 << 20;
/// Every NOTIFY takes one lock of the whole server, so changes are announced together, after their commits.
const ANNOUNCE_WITHIN: Duration = Duration::from_millis(10);
/// A handle that is closing waits no longer than this for a server that is away.
const CLOSE_WITHIN: Duration = Duration::from_secs(2);

type Call = Box<dyn for<'a> FnOnce(&'a Connection<'a>) -> LocalBoxFuture<'a, ()> + Send>;

pub enum PostgresRequest {
    Append(Append, Reply<bool>),
    Call(Call),
    Lease(Reply<String>),
    Close,
}

pub async fn run(
    shared: &Arc<Shared>,
    requests: UnboundedReceiver<PostgresRequest>,
    opened: impl FnOnce(Result<(), Error>),
) {
    let connection = Connection::new(shared);
    if let Err(error) =
        connection.call_once(async |session| heartbeat::set_clock(shared, session).await).await
    {
        return opened(Err(connection.error(error)));
    }
    let id = &shared.ledger.get().expect("the first connection finds the ledger").id;
    shared.home.get_or_init(|| home().join("recoup").join(id));
    opened(Ok(()));
    let mut worker = Worker {
        connection: &connection,
        channel: format!("recoup_{id}"),
        grown: BTreeMap::new(),
        since: Instant::now(),
    };
    let channel = worker.channel.clone();
    tokio::select! {
        () = worker.serve(requests) => {}
        () = heartbeat::run(shared, &connection, &channel) => {}
    }
    let close = async {
        worker.announce().await;
        _ = connection.call_once(async |session| lease::give_up(shared, session).await).await;
    };
    _ = timeout(CLOSE_WITHIN, close).await;
}

fn home() -> PathBuf {
    let named = std::env::var_os("XDG_STATE_HOME").map(PathBuf::from).filter(|path| path.is_absolute());
    named.or_else(|| Some(std::env::home_dir()?.join(".local/state"))).unwrap_or_else(std::env::temp_dir)
}

struct Worker<'a> {
    connection: &'a Connection<'a>,
    channel: String,
    /// The changes that are yet to be announced, and when the first was made.
    grown: BTreeMap<String, u64>,
    since: Instant,
}

impl Worker<'_> {
    async fn serve(&mut self, mut requests: UnboundedReceiver<PostgresRequest>) {
        let mut waiting = VecDeque::new();
        loop {
            if !self.grown.is_empty() && self.since.elapsed() >= ANNOUNCE_WITHIN {
                self.announce().await;
            }
            if waiting.is_empty() {
                let patience = if self.grown.is_empty() { Duration::MAX } else { ANNOUNCE_WITHIN };
                if let Ok(request) = timeout(patience, requests.recv()).await {
                    waiting.push_back(request.unwrap_or(PostgresRequest::Close));
                }
            }
            while let Ok(request) = requests.try_recv() {
                waiting.push_back(request);
            }
            if !self.round(&mut waiting).await {
                return;
            }
        }
    }

    /// Writes first, as the folder does. Says whether the handle is still open.
    async fn round(&mut self, waiting: &mut VecDeque<PostgresRequest>) -> bool {
        let mut group = Vec::<Append>::new();
        let mut replies = Vec::new();
        let mut calls = Vec::new();
        let mut bytes = 0;
        let mut open = true;
        while let Some(request) = waiting.pop_front() {
            match request {
                PostgresRequest::Append(append, reply) => {
                    let full = group.len() >= LARGEST_GROUP || bytes >= LARGEST_GROUP_BYTES;
                    if full || group.iter().any(|other| other.stream == append.stream) {
                        waiting.push_front(PostgresRequest::Append(append, reply));
                        break;
                    }
                    bytes +=
                        append.commit.len() + append.blobs.iter().map(|blob| blob.bytes.len()).sum::<usize>();
                    group.push(append);
                    replies.push(reply);
                }
                PostgresRequest::Call(call) => calls.push(call(self.connection)),
                PostgresRequest::Lease(reply) => _ = reply.send(lease::take(self.connection).await),
                PostgresRequest::Close => open = false,
            }
        }
        if !group.is_empty() {
            self.append(group, replies).await;
        }
        join_all(calls).await;
        open
    }

    async fn append(&mut self, group: Vec<Append>, replies: Vec<Reply<bool>>) {
        let mut again = false;
        let won = self.connection.call_with_retries(async |session| {
            // An earlier try may have been committed, with only its acknowledgement lost.
            let unsure = std::mem::replace(&mut again, true);
            let mut won: HashSet<_> = session.append(&group).await?;
            if unsure {
                won.extend(session.landed(&group).await?);
            }
            Ok::<_, CallError>(won)
        });
        let won = won.await;
        if self.grown.is_empty() {
            self.since = Instant::now();
        }
        for (append, reply) in group.into_iter().zip(replies) {
            let taken = won.as_ref().map(|won| won.contains(&append.stream)).map_err(Error::clone);
            if taken == Ok(true) {
                self.grown.insert(append.stream, append.tip.len);
            }
            _ = reply.send(taken);
        }
    }

    /// A notice that is lost only delays others until they poll.
    async fn announce(&mut self) {
        let lines: Vec<_> =
            std::mem::take(&mut self.grown).iter().map(|(stream, len)| format!("{len} {stream}")).collect();
        // A payload has room for 8,000 bytes, and a name has at most 200.
        let payloads: Vec<_> = lines
            .chunks(32)
            .map(|lines| format!("{}\n{}", self.connection.shared.name, lines.join("\n")))
            .collect();
        let sql = "select pg_notify($1, payload) from unnest($2::text[]) as payload";
        if !payloads.is_empty() {
            _ = self
                .connection
                .call_once(async |session| session.query(sql, &[&self.channel, &payloads]).await)
                .await;
        }
    }
}
