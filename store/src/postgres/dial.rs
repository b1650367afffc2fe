//! Finding, among the URL's servers, one that suits.

use super::address::{Address, Server, SessionTarget};
use super::call::{CallError, SqlResult, describe};
use super::{Shared, session::Session};
use std::error::Error as _;
use std::net::IpAddr;
use std::sync::atomic::Ordering::Relaxed;
use std::time::Duration;
use tokio::time::timeout;
use tokio_postgres::AsyncMessage;
use tokio_postgres::config::{LoadBalanceHosts, SslMode};
use tokio_postgres::error::SqlState;

/// What is given each notification's payload.
pub trait OnNotice: Fn(&str) + Clone + Send + 'static {}
impl<T: Fn(&str) + Clone + Send + 'static> OnNotice for T {}

enum Fit {
    Best,
    /// It will do if no other does.
    Spare,
    Unfit(&'static str),
}

fn fit(shared: &Shared, session: &Session) -> Fit {
    let must_write = shared.must_write.load(Relaxed);
    match shared.address.wanted {
        SessionTarget::Primary if session.standby => Fit::Unfit("the server is a read-only standby"),
        SessionTarget::Standby if !session.standby => Fit::Unfit("the server is not a standby"),
        SessionTarget::ReadOnly if session.writable => Fit::Unfit("the server is not read-only"),
        wanted if !session.writable && (must_write || wanted == SessionTarget::ReadWrite) => {
            Fit::Unfit("the server is read-only")
        }
        SessionTarget::Any | SessionTarget::Primary if !session.writable => Fit::Spare,
        SessionTarget::PreferStandby if !session.standby && !must_write => Fit::Spare,
        _ => Fit::Best,
    }
}

/// Connects to the ledger. Each address of each server has `within` to answer.
pub async fn connect(shared: &Shared, within: Duration, on_notice: impl OnNotice) -> SqlResult<Session> {
    let mut spare = None;
    let mut errors = Vec::new();
    for index in order(shared) {
        let server = &shared.address.servers[index];
        let ips = in_time(within, addresses(server)).await.unwrap_or_else(|error| {
            errors.push((server, error));
            Vec::new()
        });
        for ip in ips {
            match in_time(within, reach(shared, server, ip, on_notice.clone())).await {
                Ok(session) => match fit(shared, &session) {
                    Fit::Best => return settle(shared, index, session).await,
                    Fit::Spare => _ = spare.get_or_insert((index, session)),
                    Fit::Unfit(why) => errors.push((server, CallError::ReadOnly(why.into()))),
                },
                Err(error) => errors.push((server, error)),
            }
        }
    }
    match spare {
        Some((index, session)) => settle(shared, index, session).await,
        None => Err(together(shared, errors)),
    }
}

/// The server that last suited comes first, which keeps a handle's two connections together.
fn order(shared: &Shared) -> Vec<usize> {
    let mut order: Vec<_> = (0..shared.address.servers.len()).collect();
    if shared.address.config.get_load_balance_hosts() == LoadBalanceHosts::Random {
        fastrand::shuffle(&mut order);
    }
    let last = *crate::lock(&shared.last_server);
    order.sort_by_key(|index| Some(*index) != last);
    order
}

async fn in_time<T>(within: Duration, work: impl Future<Output = SqlResult<T>>) -> SqlResult<T> {
    timeout(within, work).await.unwrap_or_else(|_| Err(CallError::silence()))
}

/// A socket has no address.
async fn addresses(server: &Server) -> SqlResult<Vec<Option<IpAddr>>> {
    if server.ip.is_some() || server.host.starts_with(['/', '@']) {
        return Ok(vec![server.ip]);
    }
    match tokio::net::lookup_host((server.host.as_str(), server.port)).await {
        Ok(found) => Ok(found.map(|address| Some(address.ip())).collect()),
        Err(error) => Err(CallError::Transient(error.to_string())),
    }
}

/// A later connection must find the very ledger that the first one did.
async fn reach(
    shared: &Shared,
    server: &Server,
    ip: Option<IpAddr>,
    on_notice: impl OnNotice,
) -> SqlResult<Session> {
    let mut session = open(&shared.address, server, ip, on_notice).await?;
    if let Some(ledger) = shared.ledger.get() {
        session.keep_to(&ledger.schema);
        if session.identify().await? != ledger.id {
            return Err(CallError::Refused("the server now holds another ledger".into()));
        }
    }
    Ok(session)
}

async fn open(
    address: &Address,
    server: &Server,
    ip: Option<IpAddr>,
    on_notice: impl OnNotice,
) -> SqlResult<Session> {
    let mut config = address.config.clone();
    config.port(server.port);
    match (ip, server.host.strip_prefix('@')) {
        (Some(ip), _) => config.host(&server.host).hostaddr(ip).ssl_mode(address.tls.mode),
        (None, Some(name)) => config.host_path(format!("\0{name}")).ssl_mode(SslMode::Disable),
        (None, None) => config.host_path(&server.host).ssl_mode(SslMode::Disable),
    };
    if let Ok(password) = &server.password {
        config.password(password);
    }
    let mut connected = config.connect(address.tls.connector.clone()).await;
    if address.tls.optional && ip.is_some() && connected.as_ref().is_err_and(may_be_against_tls) {
        connected =
            config.ssl_mode(SslMode::Disable).connect(address.tls.connector.clone()).await.or(connected);
    }
    let (client, mut connection) = connected.map_err(|error| match &server.password {
        Err(why) if describe(&error).ends_with("password missing") => {
            CallError::Refused(format!("the server wants a password: PGPASSWORD is not set, and {why}"))
        }
        _ => error.into(),
    })?;
    let reader = tokio::spawn(async move {
        while let Some(Ok(message)) = std::future::poll_fn(|cx| connection.poll_message(cx)).await {
            if let AsyncMessage::Notification(notification) = message {
                on_notice(notification.payload());
            }
        }
    });
    Session::greet(client, reader, config.get_application_name().unwrap_or_default()).await
}

/// Whether the handshake failed, or `pg_hba.conf` has no line for it.
fn may_be_against_tls(error: &tokio_postgres::Error) -> bool {
    let cause = error.source().and_then(|cause| cause.downcast_ref::<std::io::Error>()?.get_ref());
    cause.is_some_and(|cause| cause.is::<rustls::Error>())
        || error.code() == Some(&SqlState::INVALID_AUTHORIZATION_SPECIFICATION)
}

async fn settle(shared: &Shared, index: usize, mut session: Session) -> SqlResult<Session> {
    if shared.ledger.get().is_none() {
        let ledger = session.enter(shared.address.search_path()).await?;
        shared.ledger.get_or_init(|| ledger);
    }
    if session.writable {
        // A standby may lag, so it could show less than this handle has already seen.
        shared.must_write.store(true, Relaxed);
        shared.has_met_writer.store(true, Relaxed);
    }
    *crate::lock(&shared.last_server) = Some(index);
    Ok(session)
}

/// One fault that tells of each server, and is worth waiting out if any of them is.
fn together(shared: &Shared, errors: Vec<(&Server, CallError)>) -> CallError {
    let mut transient = false;
    let mut reasons = Vec::new();
    for (server, error) in errors {
        transient |= error.is_transient(shared);
        let why = match error {
            CallError::Transient(why) | CallError::ReadOnly(why) | CallError::Refused(why) => why,
            CallError::Final(_) => return error,
        };
        let alone = shared.address.servers.len() == 1;
        reasons.push(if alone { why } else { format!("{} port {}: {why}", server.host, server.port) });
    }
    reasons.dedup();
    if transient { CallError::Transient(reasons.join("; ")) } else { CallError::Refused(reasons.join("; ")) }
}
