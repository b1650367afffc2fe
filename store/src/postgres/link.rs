//! A connection that is made again when it breaks.

use super::{Shared, sql};
use crate::Error;
use std::cell::{Cell, RefCell};
use std::collections::HashMap;
use std::rc::Rc;
use std::time::{Duration, Instant};
use tokio::time::{sleep, timeout};
use tokio_postgres::types::ToSql;
use tokio_postgres::{AsyncMessage, Client, Row, Statement};

/// How long a server that was reachable may be away, as in a restart, before a call gives up.
const PATIENCE: Duration = Duration::from_secs(30);
/// How long one call may go unanswered before its connection is taken for broken.
const LONGEST_CALL: Duration = Duration::from_secs(120);

/// Why a call failed.
pub enum Fault {
    /// Its connection broke, or it lost a deadlock. It may or may not have taken effect.
    Passing(String),
    /// The server refused it.
    Refused(String),
    Final(Error),
}

impl From<tokio_postgres::Error> for Fault {
    fn from(error: tokio_postgres::Error) -> Self {
        // The classes are connection errors, rolled-back transactions, and a server that stops or starts.
        let passing = error
            .code()
            .is_none_or(|code| ["08", "40", "57P"].iter().any(|class| code.code().starts_with(class)));
        if passing { Self::Passing(describe(&error)) } else { Self::Refused(describe(&error)) }
    }
}

pub fn describe(error: &tokio_postgres::Error) -> String {
    let causes = std::iter::successors(Some(error as &dyn std::error::Error), |error| error.source());
    error.as_db_error().map_or_else(
        || causes.map(ToString::to_string).collect::<Vec<_>>().join(": "),
        |error| error.message().to_owned(),
    )
}

/// One connection, and the statements that it has prepared.
pub struct Session {
    pub client: Client,
    /// Whether it has seen the ledger marked with the present format.
    pub upgraded: Cell<bool>,
    prepared: RefCell<HashMap<&'static str, Statement>>,
    reader: tokio::task::JoinHandle<()>,
}

impl Session {
    /// `hear` is given each notification's payload.
    pub async fn connect(shared: &Shared, hear: impl Fn(&str) + Send + 'static) -> Result<Self, Fault> {
        let address = &shared.address;
        let within = address.config.get_connect_timeout().copied().unwrap_or(PATIENCE);
        let connected = timeout(within, address.config.connect(address.tls.connector.clone())).await;
        let (client, mut connection) =
            connected.map_err(|_| Fault::Passing("the server does not answer".into()))??;
        let reader = tokio::spawn(async move {
            while let Some(Ok(message)) = std::future::poll_fn(|cx| connection.poll_message(cx)).await {
                if let AsyncMessage::Notification(notification) = message {
                    hear(notification.payload());
                }
            }
        });
        let session = Self { client, upgraded: Cell::new(false), prepared: RefCell::default(), reader };
        session.client.batch_execute(sql::SETTINGS).await?;
        Ok(session)
    }

    pub async fn prepare(&self, sql: &'static str) -> Result<Statement, Fault> {
        let known = self.prepared.borrow().get(sql).cloned();
        let statement = match known {
            Some(statement) => return Ok(statement),
            None => self.client.prepare(sql).await?,
        };
        Ok(self.prepared.borrow_mut().entry(sql).or_insert(statement).clone())
    }

    pub async fn query(&self, sql: &'static str, values: &[&(dyn ToSql + Sync)]) -> Result<Vec<Row>, Fault> {
        Ok(self.client.query(&self.prepare(sql).await?, values).await?)
    }
}

impl Drop for Session {
    fn drop(&mut self) {
        self.reader.abort();
    }
}

/// The connection for a handle's calls. Calls that are under way together are pipelined on it.
pub struct Link<'a> {
    pub shared: &'a Shared,
    session: tokio::sync::Mutex<Option<Rc<Session>>>,
}

impl<'a> Link<'a> {
    pub fn new(shared: &'a Shared) -> Self {
        Self { shared, session: None.into() }
    }

    async fn session(&self) -> Result<Rc<Session>, Fault> {
        let mut session = self.session.lock().await;
        match session.as_ref().filter(|session| !session.client.is_closed()) {
            Some(open) => Ok(open.clone()),
            None => Ok(session.insert(Session::connect(self.shared, |_| {}).await?.into()).clone()),
        }
    }

    /// Makes a call once.
    pub async fn attempt<T>(&self, call: impl AsyncFnOnce(&Session) -> sql::Answer<T>) -> sql::Answer<T> {
        let silent = || Fault::Passing("the server does not answer".into());
        let session = timeout(LONGEST_CALL, self.session()).await.map_err(|_| silent())??;
        timeout(LONGEST_CALL, call(&session)).await.unwrap_or_else(|_| {
            session.reader.abort();
            Err(silent())
        })
    }

    /// Makes a call until it is answered, or the server has been away too long.
    pub async fn insist<T>(&self, mut call: impl AsyncFnMut(&Session) -> sql::Answer<T>) -> Result<T, Error> {
        let since = Instant::now();
        loop {
            match self.attempt(&mut call).await {
                Err(Fault::Passing(why)) if since.elapsed() < PATIENCE => {
                    tracing::warn!(why, "trying the ledger again");
                    sleep((since.elapsed() / 4).clamp(Duration::from_millis(10), Duration::from_millis(500)))
                        .await;
                }
                answer => return answer.map_err(|fault| self.error(fault)),
            }
        }
    }

    pub fn error(&self, fault: Fault) -> Error {
        match fault {
            Fault::Passing(why) | Fault::Refused(why) => {
                Error::Unavailable(format!("{}: {why}", self.shared.address.shown))
            }
            Fault::Final(error) => error,
        }
    }
}
