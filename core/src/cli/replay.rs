//! `export` and `replay`.

use super::output::{self, count};
use super::{Cli, Exit, Finish, subject::differs, what_if};
use crate::Error;
use futures_util::TryStreamExt;
use recoup_projector::{StepPath, StepState, display};
use recoup_replay::{Difference, Labels, Record, Setting, Subject, write_labelled_export};
use serde_json::json;

impl Cli {
    pub async fn export(&self, run: &str, step: Option<StepPath>, whole: bool, labelled: bool) -> Finish {
        let ledger = self.open_for(run).await?;
        let checkpoint = ledger.checkpoint(run).await?;
        let history = ledger.history(run).await?;
        let is_wanted = |(path, it): &(&StepPath, &StepState)| match &step {
            Some(step) => *path == step,
            None => !whole && it.spec.kind.terms().is_some_and(|terms| terms.standalone),
        };
        let job = checkpoint.state().steps.iter().find(is_wanted);
        match (job.and_then(|(path, job)| Record::of(&history.run, path, &job.chain)), step) {
            (Some(record), _) => output::write(|out| record.as_decided_in(&history).write(out))?,
            (None, Some(step)) => {
                return Err(Error::Invalid(format!("no engine has ended an attempt at {step}")));
            }
            (None, None) => {
                let items = if labelled { checkpoint.items().await? } else { Default::default() };
                output::write(|out| write_labelled_export(&history, &Labels::new(&history, items), out))?;
            }
        }
        Ok(Exit::Done)
    }

    pub async fn replay(&self, subject: &str, settings: &[Setting]) -> Finish {
        let show = |subject, _| {
            let said = if settings.is_empty() {
                Ok(agreement(&subject)?)
            } else {
                what_if::of_one(&subject, settings)?
            };
            Ok(said.and_then(|(text, json)| self.show(&text, &json)))
        };
        self.examine(subject, show).await
    }

    pub async fn replay_all(&self, settings: &[Setting]) -> Finish {
        let Some(ledger) = self.open_existing().await? else { return self.show_nothing("There is no run") };
        let mut tally = what_if::Tally::default();
        let mut differences = Vec::new();
        let mut histories = ledger.histories();
        while let Some(history) = histories.try_next().await? {
            match history.replay() {
                Ok(state) if settings.is_empty() => tally.add(&state, None),
                Ok(state) => tally.add(&state, history.what_if(settings)),
                Err(difference) => differences.push((history.run, difference)),
            }
        }
        let (mut text, mut json) = match settings {
            [] => (
                format!("The replay agrees for {}.\n", count(tally.runs, "run")),
                json!({ "runs": tally.runs }),
            ),
            _ => tally.show(),
        };
        text.extend(
            differences
                .iter()
                .map(|(run, difference)| format!("The replay of {run} differs: {difference}\n")),
        );
        json["agrees"] = json!(differences.is_empty());
        json["differences"] =
            differences.iter().map(|(run, difference)| (run.as_str(), differs(difference))).collect();
        self.show(&text, &json).map(|()| if differences.is_empty() { Exit::Done } else { Exit::NotCompleted })
    }
}

/// What a replay that agrees has to say, to people and to scripts.
fn agreement(subject: &Subject) -> Result<(String, serde_json::Value), Difference> {
    Ok(match subject {
        Subject::Run(history) => {
            let run = &history.run;
            let commits = history.commits.len();
            let status = history.replay()?.status();
            let decided = count(commits, "commit");
            (
                format!(
                    "The replay agrees: {decided} of {run} decided the same, and it is {}.",
                    display::status(status)
                ),
                json!({ "run": run, "agrees": true, "commits": commits, "status": status }),
            )
        }
        Subject::Job(record) => {
            let job = &record.entries()[0].job;
            let chain = record.replay()?;
            let decided = count(chain.links.len(), "attempt");
            (
                format!(
                    "The replay agrees: {decided} of {job} decided the same.\n{}",
                    display::chain(&chain, None)
                ),
                json!({ "job": job, "agrees": true, "attempts": chain.links.len() }),
            )
        }
    })
}
