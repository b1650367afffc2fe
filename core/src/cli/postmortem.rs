//! `export` and `replay`.

use super::output::{self, count};
use super::{Cli, Exit, Finish};
use crate::Error;
use recoup_projector::story;
use recoup_replay::{Difference, ReadError, Subject, write_export};
use serde_json::json;
use std::io::BufReader;
use std::path::Path;

impl Cli {
    pub async fn export(&self, run: &str) -> Finish {
        let history = self.open_for(run).await?.history(run).await?;
        output::write(|out| write_export(&history, out)).map(|()| Exit::Done)
    }

    /// A file of that name, or else a run in the ledger.
    async fn subject(&self, name: &str) -> Result<Result<Subject, Difference>, Error> {
        let path = Path::new(name);
        if path.is_dir() || (!path.exists() && name.parse::<crate::RunId>().is_ok()) {
            let neither = || Error::Invalid(format!("{name} is neither a file nor a run in the ledger"));
            return match self.open_existing().await?.ok_or_else(neither)?.history(name).await {
                Err(Error::NoSuchRun(_)) => Err(neither()),
                history => history.map(|history| Ok(Subject::Run(history))),
            };
        }
        let file = std::fs::File::open(path)
            .map_err(|error| Error::Invalid(format!("cannot read {name}: {error}")))?;
        match Subject::read(BufReader::new(file)) {
            Ok(subject) => Ok(Ok(subject)),
            Err(ReadError::Differs(difference)) => Ok(Err(difference)),
            Err(error) => Err(Error::Invalid(format!("{name}: {error}"))),
        }
    }

    pub async fn replay(&self, subject: &str) -> Finish {
        let replayed = self.subject(subject).await?.and_then(|subject| agreement(&subject));
        match &replayed {
            Ok((_, json)) if self.json => output::json(json)?,
            Ok((text, _)) => output::text(text)?,
            Err(difference) if self.json => {
                output::json(&json!({ "agrees": false, "difference": difference.to_string() }))?
            }
            Err(difference) => output::text(&format!("The replay differs: {difference}"))?,
        }
        Ok(if replayed.is_ok() { Exit::Done } else { Exit::NotCompleted })
    }
}

/// What a replay that agrees has to say, to people and to scripts.
fn agreement(subject: &Subject) -> Result<(String, serde_json::Value), Difference> {
    Ok(match subject {
        Subject::Run(history) => {
            let (run, commits, status) = (&history.run, history.commits.len(), history.replay()?.status());
            let decided = count(commits, "commit");
            (
                format!("The replay agrees: {decided} of {run} decided the same, and it is {status}."),
                json!({ "run": run, "agrees": true, "commits": commits, "status": status }),
            )
        }
        Subject::Job(record) => {
            let (job, chain) = (&record.entries()[0].job, record.replay()?);
            let decided = count(chain.links.len(), "attempt");
            (
                format!("The replay agrees: {decided} of {job} decided the same.\n{}", story::chain(&chain)),
                json!({ "job": job, "agrees": true, "attempts": chain.links.len() }),
            )
        }
    })
}
