//! Why a store cannot be used.

use crate::FORMAT;
use std::{io, path::Path};

/// Why a store cannot be used.
#[derive(Debug, Clone, PartialEq, Eq, thiserror::Error)]
pub enum Error {
    /// What is stored is not what was written.
    #[error("the ledger is damaged: {0}")]
    Damaged(String),
    /// The system refused a read or a write.
    #[error("the ledger cannot be used: {0}")]
    Unavailable(String),
    /// A later release wrote it.
    #[error("the ledger has format {0}, and this recoup knows only formats up to {FORMAT}; upgrade recoup")]
    Newer(u32),
    /// The place holds something else.
    #[error("{0} holds other files and is not a ledger; name a new or empty folder")]
    Foreign(String),
    /// It can be read, but takes no commit.
    #[error("the ledger is sealed, so it can only be read: {0}")]
    Sealed(String),
    /// Its URL cannot be read.
    #[error("the ledger's URL cannot be used: {0}")]
    BadAddress(String),
    /// Another process holds the database and does not let go.
    #[error("process {0} holds the ledger and makes no progress; if it is stopped, continue or end it")]
    Held(String),
}

/// Names the file that an I/O error is about.
pub(crate) trait At<T> {
    fn at(self, path: &Path) -> Result<T, Error>;
}

impl<T> At<T> for io::Result<T> {
    fn at(self, path: &Path) -> Result<T, Error> {
        self.map_err(|error| Error::Unavailable(format!("{}: {error}", path.display())))
    }
}

impl From<sled::Error> for Error {
    fn from(error: sled::Error) -> Self {
        let altered = || Self::Damaged("a file in its folder sled is missing, cut or altered".into());
        let cause = match error {
            sled::Error::Io(cause) => cause,
            sled::Error::Corruption { .. } => return altered(),
            other => return Self::Damaged(other.to_string()),
        };
        // An error from one of sled's threads arrives as its debug text.
        let quoted = || cause.to_string().split_once("Os { code: ")?.1.split_once(',')?.0.parse().ok();
        match cause.raw_os_error().or_else(quoted).map(io::Error::from_raw_os_error) {
            Some(cause) if cause.kind() != io::ErrorKind::NotFound => Self::Unavailable(cause.to_string()),
            _ => altered(),
        }
    }
}
