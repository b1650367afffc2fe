//! Why a store cannot be used.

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
    #[error("the ledger has format {0}, and this recoup knows only format 1; upgrade recoup")]
    Newer(u32),
    /// The place holds something else.
    #[error("{0} holds other files and is not a ledger; name a new or empty folder")]
    Foreign(String),
    /// It can be read, but takes no commit.
    #[error("the ledger is sealed: {0}")]
    Sealed(String),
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
        match error {
            sled::Error::Io(error)
                if error.raw_os_error().is_some() && error.kind() != io::ErrorKind::NotFound =>
            {
                Self::Unavailable(error.to_string())
            }
            other => Self::Damaged(other.to_string()),
        }
    }
}
