//! A connection that is made again when it breaks.

use super::call::{CallError, LONGEST_CALL, SqlResult};
use super::{Shared, dial, session::Session};
use crate::Error;
use std::cell::Cell;
use std::rc::Rc;
use std::sync::atomic::Ordering::Relaxed;
use std::time::{Duration, Instant};
use tokio::time::{sleep, timeout};

/// How long a server that was reachable may be away, as in a restart, before a call gives up.
const PATIENCE: Duration = Duration::from_secs(30);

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
    pub async fn check(&self) -> SqlResult<()> {
        if self.lost.get() { self.session().await.map(drop) } else { Ok(()) }
    }

    /// Makes a call once.
    pub async fn call_once<T>(&self, call: impl AsyncFnOnce(&Session) -> SqlResult<T>) -> SqlResult<T> {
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
        mut call: impl AsyncFnMut(&Session) -> SqlResult<T>,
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
