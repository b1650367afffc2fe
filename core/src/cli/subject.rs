//! What a post-mortem is about: a file, or else a run in the ledger.

use super::{Cli, Exit, Finish, labels, output};
use crate::Error;
use recoup_replay::{Difference, Labels, ReadError, Subject};
use serde_json::json;
use std::io::BufReader;
use std::path::Path;

impl Cli {
    /// Whether a `RUN|FILE` argument is a file. A bare word that is both, as a run's own script may be, is the run.
    pub async fn is_file(&self, name: &str) -> bool {
        let path = Path::new(name);
        let is_run = async || match self.open_existing().await {
            Ok(Some(ledger)) => ledger.checkpoint(name).await.is_ok(),
            _ => false,
        };
        match name.parse::<crate::RunId>() {
            _ if path.is_dir() => false,
            Ok(_) => path.exists() && (path.extension().is_some() || !is_run().await),
            Err(_) => true,
        }
    }

    /// Gives `show` the subject of this name and its labels, unless its file or `show` itself finds a difference.
    pub async fn examine(
        &self,
        name: &str,
        show: impl FnOnce(Subject, Labels) -> Result<Result<(), Error>, Difference>,
    ) -> Finish {
        match self.subject(name).await?.and_then(|(subject, labels)| show(subject, labels)) {
            Ok(shown) => shown.map(|()| Exit::Done),
            Err(difference) if self.json => output::json(&differs(&difference)).map(|()| Exit::NotCompleted),
            Err(difference) => {
                output::text(&format!("The replay differs: {difference}")).map(|()| Exit::NotCompleted)
            }
        }
    }

    async fn subject(&self, name: &str) -> Result<Result<(Subject, Labels), Difference>, Error> {
        if !self.is_file(name).await {
            let neither = || Error::Invalid(format!("{name} is neither a file nor a run in the ledger"));
            let absent = format!("{name} is not a file, and {}", self.no_ledger()?);
            let ledger = self.open_existing().await?.ok_or(Error::Invalid(absent))?;
            let history = match ledger.history(name).await {
                Err(Error::NoSuchRun(_)) => return Err(neither()),
                history => history?,
            };
            let labels = labels::of(&ledger, &history).await;
            return Ok(Ok((Subject::Run(history), labels)));
        }
        let file = std::fs::File::open(name)
            .map_err(|error| Error::Invalid(format!("cannot read {name}: {error}")))?;
        match Subject::read_labelled(BufReader::new(file)) {
            Ok(read) => Ok(Ok(read)),
            Err(ReadError::Differs(difference)) => Ok(Err(difference)),
            Err(error) => Err(Error::Invalid(format!("{name}: {error}"))),
        }
    }
}

pub fn differs(difference: &Difference) -> serde_json::Value {
    let mut report = json!(difference);
    report["agrees"] = json!(false);
    report["difference"] = json!(difference.to_string());
    report
}
