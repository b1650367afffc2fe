//! How one call to the server can fail.

use super::Shared;
use crate::Error;
use std::sync::atomic::Ordering::Relaxed;
use std::time::Duration;

pub type SqlResult<T> = Result<T, CallError>;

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
