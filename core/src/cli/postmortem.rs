//! `export` and `replay`.

use super::output::{self, count};
use super::{Cli, Exit, Finish};
use crate::Error;
use recoup_replay::{Difference, History, ReadError, read_export, write_export};
use serde_json::json;
use std::io::BufReader;
use std::path::Path;

impl Cli {
    pub async fn export(&self, run: &str) -> Finish {
        let history = self.open_for(run).await?.history(run).await?;
        output::write(|out| write_export(&history, out)).map(|()| Exit::Done)
    }

    /// A file of that name, or else a run in the ledger.
    async fn subject(&self, name: &str) -> Result<Result<History, Difference>, Error> {
        let path = Path::new(name);
        if path.is_dir() || (!path.exists() && name.parse::<crate::RunId>().is_ok()) {
            let neither = || Error::Invalid(format!("{name} is neither a file nor a run in the ledger"));
            return match self.open_existing().await?.ok_or_else(neither)?.history(name).await {
                Err(Error::NoSuchRun(_)) => Err(neither()),
                history => history.map(Ok),
            };
        }
        let file = std::fs::File::open(path)
            .map_err(|error| Error::Invalid(format!("cannot read {name}: {error}")))?;
        match read_export(BufReader::new(file)) {
            Ok(history) => Ok(Ok(history)),
            Err(ReadError::Differs(difference)) => Ok(Err(difference)),
            Err(error) => Err(Error::Invalid(format!("{name}: {error}"))),
        }
    }

    pub async fn replay(&self, subject: &str) -> Finish {
        let replayed =
            self.subject(subject).await?.and_then(|history| Ok((history.replay()?, history.commits.len())));
        match &replayed {
            Ok((state, commits)) if self.json => {
                output::json(
                    &json!({ "run": state.run, "agrees": true, "commits": commits, "status": state.status() }),
                )?;
            }
            Ok((state, commits)) => {
                output::text(&format!(
                    "The replay agrees: {} of {} decided the same, and it is {}.",
                    count(*commits, "commit"),
                    state.run,
                    state.status()
                ))?;
            }
            Err(difference) if self.json => {
                output::json(&json!({ "agrees": false, "difference": difference.to_string() }))?
            }
            Err(difference) => output::text(&format!("The replay differs: {difference}"))?,
        }
        Ok(if replayed.is_ok() { Exit::Done } else { Exit::NotCompleted })
    }
}
