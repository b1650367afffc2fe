//! A connection that is made again when it breaks.

use super::{Shared, dial, session::Session, sql};
use crate::Error;
use std::cell::Cell;
use std::rc::Rc;
use std::sync::atomic::Ordering::Relaxed;
use std::time::{Duration, Instant};
use tokio::time::{sleep, timeout};

/// How long a server that was reachable may be away, as in a restart, before a call gives up.
const PATIENCE: Duration = Duration::from_secs(30);
/// How long one call may go unanswered before its connection is taken for broken.
pub const LONGEST_CALL: Duration = Duration::from_secs(120);

/// Why a call failed.
pub enum CallError {
    /// Its connection broke, or it lost a deadlock. It may or may not have taken effect.
    Transient(String),
    /// The server takes no writes, as in a failover.
    ReadOnly(String),
    /// The server refused it.
    Refused(String),
    Final(Error),
}

impl CallError {
    pub fn silence() -> Self {
        Self::Transient("the server does not answer".into())
    }

    /// Whether to wait and try again. A read-only server is worth waiting out in a failover, but if this
    /// handle has never met a writable one, there is no reason to think that one will come.
    pub fn is_transient(&self, shared: &Shared) -> bool {
        match self {
            Self::Transient(_) => true,
            Self::ReadOnly(_) => shared.has_met_writer.load(Relaxed),
            Self::Refused(_) | Self::Final(_) => false,
        }
    }
}

impl From<tokio_postgres::Error> for CallError {
    fn from(error: tokio_postgres::Error) -> Self {
        // Connection errors, rolled-back transactions, a server that stops or starts, one that is full,
        // and a transaction that stalled.
        const PASSING: [&str; 5] = ["08", "40", "57P", "53300", "25P03"];
        let why = describe(&error);
        match error.code().map(|code| code.code()) {
            Some("25006") => Self::ReadOnly(why),
            Some(code) if !PASSING.iter().any(|class| code.starts_with(class)) => Self::Refused(why),
            _ => Self::Transient(why),
        }
    }
}

pub fn describe(error: &tokio_postgres::Error) -> String {
    let causes = std::iter::successors(Some(error as &dyn std::error::Error), |error| error.source());
    error.as_db_error().map_or_else(
        || causes.map(ToString::to_string).collect::<Vec<_>>().join(": "),
        |error| error.message().to_owned(),
    )
}

/// The connection for a handle's calls. Calls that are under way together are pipelined on it.
pub struct Connection<'a> {
    pub shared: &'a Shared,
    session: tokio::sync::Mutex<Option<Rc<Session>>>,
    /// Whether its last try at connecting failed.
    lost: Cell<bool>,
}

impl<'a> Connection<'a> {
    pub fn new(shared: &'a Shared) -> Self {
        Self { shared, session: None.into(), lost: Cell::new(false) }
    }

    async fn session(&self) -> Result<Rc<Session>, CallError> {
        let mut session = self.session.lock().await;
        let suits = |it: &Session| it.is_open() && (it.writable || !self.shared.must_write.load(Relaxed));
        if let Some(open) = session.as_ref().filter(|it| suits(it)) {
            return Ok(open.clone());
        }
        *session = None;
        let connected = dial::connect(self.shared, self.shared.address.connect_within, |_: &str| {}).await;
        self.lost.set(connected.is_err());
        Ok(session.insert(connected?.into()).clone())
    }

    /// Fails while calls can get no connection.
    pub async fn check(&self) -> sql::SqlResult<()> {
        if self.lost.get() { self.session().await.map(drop) } else { Ok(()) }
    }

    /// Makes a call once.
    pub async fn call_once<T>(
        &self,
        call: impl AsyncFnOnce(&Session) -> sql::SqlResult<T>,
    ) -> sql::SqlResult<T> {
        let session = timeout(LONGEST_CALL, self.session()).await.map_err(|_| CallError::silence())??;
        let answer = timeout(LONGEST_CALL, call(&session)).await;
        if matches!(answer, Err(_) | Ok(Err(CallError::ReadOnly(_)))) {
            session.close();
        }
        answer.unwrap_or_else(|_| Err(CallError::silence()))
    }

    /// Makes a call until it is answered, or the server has been away too long.
    pub async fn call_with_retries<T>(
        &self,
        mut call: impl AsyncFnMut(&Session) -> sql::SqlResult<T>,
    ) -> Result<T, Error> {
        let since = Instant::now();
        loop {
            match self.call_once(&mut call).await {
                Err(error) if error.is_transient(self.shared) && since.elapsed() < PATIENCE => {
                    tracing::warn!(why = %self.error(error), "trying the ledger again");
                    sleep((since.elapsed() / 4).clamp(Duration::from_millis(10), Duration::from_millis(500)))
                        .await;
                }
                answer => return answer.map_err(|error| self.error(error)),
            }
        }
    }

    pub fn error(&self, error: CallError) -> Error {
        match error {
            CallError::Transient(why) | CallError::ReadOnly(why) | CallError::Refused(why) => {
                Error::Unavailable(format!("{}: {why}", self.shared.address.shown))
            }
            CallError::Final(error) => error,
        }
    }
}
