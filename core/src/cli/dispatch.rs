//! `dispatch` and `engines`.

use super::args::{Dispatch, or_input};
use super::drive::{fresh_id, with_progress};
use super::output::{self, table};
use super::{Cli, Exit, Finish};
use crate::{Artifact, Error, Options, RunId};
use recoup_common::Program;
use recoup_engines::branch::Delivered;
use recoup_engines::cards::{Cards, RecordedCard};
use recoup_engines::program::ProgramDoor;
use recoup_engines::{Engines, Job, Stopped};
use recoup_projector::display::list;
use recoup_projector::reroute::StopReason;
use recoup_projector::{Category, Engine};
use serde_json::json;
use std::path::Path;
use std::process::Command;

fn cards(file: Option<&Path>) -> Result<Cards, Error> {
    file.map_or_else(|| Cards::of_folder(Path::new("")), Cards::read)
}

impl Dispatch {
    fn job(self) -> Result<Job, Error> {
        let mut job =
            Job::new(self.engine, or_input(self.brief, "the brief")?).max_attempts(self.max_attempts);
        job = self.require.into_iter().fold(job, Job::require);
        job = self.need.into_iter().fold(job, Job::need);
        job = self.touches.into_iter().fold(job, Job::touches);
        if let Some(wall) = self.wall {
            job = job.wall(wall);
        }
        if let Some(branch) = self.branch {
            job = job.branch(branch);
        }
        if let Some(base) = self.base {
            job = job.base(base);
        }
        if let Some(setup) = self.setup {
            job = job.setup(setup);
        }
        if let Some(stall) = self.stall {
            job = job.stall(stall);
        }
        if self.wait {
            job = job.wait();
        }
        if self.irreversible {
            job = job.irreversible();
        }
        if self.isolate {
            job = job.isolate();
        }
        Ok(job)
    }
}

impl Cli {
    pub async fn dispatch(&self, args: Dispatch) -> Finish {
        let id = args.job.clone().unwrap_or_else(|| fresh_id("job"));
        id.parse::<RunId>()?;
        let waits = args.wait;
        let has_branch = args.branch.is_some();
        let engines = Engines::of(&cards(args.engines.as_deref())?)?;
        // A mistake must not leave a ledger behind.
        let (job, _) = args.job()?.check(&engines).await?;
        let ledger = self.open().await?;
        let was_over = ledger.checkpoint(&id).await.is_ok_and(|job| job.state().ending.is_some());
        let dispatch = async |options| ledger.dispatch_with(&id, &engines, job, options).await;
        let ended = with_progress(&ledger, Options::default(), dispatch).await?;
        if was_over {
            output::say(&format!(
                "The job {id} had already ended, so nothing was run. A new --job starts afresh."
            ));
        }
        let is_unfinished = ended.status == "interrupted";
        if is_unfinished {
            output::say(&format!(
                "The job {id} was stopped. The same command with --job {id} goes on with it."
            ));
        }
        match ended.stop {
            _ if self.json => output::json(&ended)?,
            None => match ended.result.parse::<Delivered>().ok().filter(|_| has_branch) {
                Some(Delivered { branch, commit, answer, .. }) => {
                    output::artifact(&Artifact::Text(answer.into()))?;
                    output::say(&format!("The work is on the branch {branch}, at {commit:.12}."));
                }
                None => output::artifact(&ended.result)?,
            },
            Some(_) => output::text(&format!("The job {id} failed.\n{ended}"))?,
        }
        let has_no_engine =
            |stop: &Stopped| matches!(stop.reason, StopReason::NoFitEngine | StopReason::AttemptsSpent);
        let met_a_quota = ended.chain.iter().any(|tried| tried.ending == Some(Category::Exhausted));
        if !waits && met_a_quota && ended.stop.as_ref().is_some_and(has_no_engine) {
            output::say("With --wait, a new job waits for an exhausted engine to come back.");
        }
        Ok(match ended.stop {
            None if is_unfinished => Exit::Interrupted,
            None => Exit::Done,
            Some(_) if ledger.stopping().is_some() => Exit::Interrupted,
            Some(_) => Exit::NotCompleted,
        })
    }

    pub fn engines(&self, file: Option<&Path>) -> Finish {
        let cards = cards(file)?;
        let cardless = |entry: &RecordedCard| -> Vec<Engine> {
            entry.card.fallback.iter().filter(|name| !cards.engines.contains_key(name)).cloned().collect()
        };
        if self.json {
            let row = |(name, entry): (&Engine, &RecordedCard)| {
                let program = program_of(&entry.door);
                let mut row = json!(entry.card);
                row["engine"] = json!(name);
                row["timeout"] = json!(entry.card.timeout.to_string());
                row["installed"] = json!(is_installed(&program));
                row["program"] = json!(program);
                row["stall"] = json!(entry.stall.map(|stall| stall.to_string()));
                row["fallbacks_without_card"] = json!(cardless(entry));
                row
            };
            return output::json(&cards.engines.iter().map(row).collect::<Vec<_>>()).map(|()| Exit::Done);
        }
        let mut rows = vec![["ENGINE", "PROGRAM", "TIMEOUT", "FALLBACK", "FACTS"].map(String::from).to_vec()];
        let mut notes = String::new();
        for (name, entry) in &cards.engines {
            let program = program_of(&entry.door);
            let program =
                format!("{program} ({})", if is_installed(&program) { "installed" } else { "not installed" });
            let card = &entry.card;
            rows.push(vec![
                name.to_string(),
                program,
                card.timeout.to_string(),
                list(&card.fallback),
                facts(entry),
            ]);
            for missing in cardless(entry) {
                notes += &format!("{name} falls back on {missing}, which has no card.\n");
            }
        }
        if cards.file.is_none() {
            notes += "There is no engines.toml here, so these are the built-in cards.";
        }
        output::text(&format!("{}\n{notes}", table(&rows))).map(|()| Exit::Done)
    }
}

fn facts(RecordedCard { card, stall, .. }: &RecordedCard) -> String {
    let lists = [
        ("guarantees", &card.guarantees),
        ("lacks", &card.lacks),
        ("fences", &card.fences),
        ("clears", &card.clears),
    ];
    let mut parts = Vec::new();
    if let Some(context) = card.context {
        parts.push(format!("context {context}"));
    }
    if let Some(stall) = stall {
        parts.push(format!("stall {stall}"));
    }
    for (name, facts) in lists {
        if !facts.is_empty() {
            parts.push(format!("{name} {}", list(facts)));
        }
    }
    parts.join("; ")
}

/// The first program that a door starts.
fn program_of(door: &ProgramDoor) -> String {
    match door {
        ProgramDoor::BuiltIn { name, .. } => name.clone(),
        ProgramDoor::Run(Program::Arguments(words)) => words.first().cloned().unwrap_or_default(),
        ProgramDoor::Run(Program::Shell(line)) => {
            let mut words = line.split(|c: char| c.is_whitespace() || ";|&()<>".contains(c));
            words
                .find(|word| !word.is_empty() && !word.contains('='))
                .unwrap_or("sh")
                .trim_matches(['"', '\''])
                .into()
        }
    }
}

fn is_installed(program: &str) -> bool {
    let found = Command::new("/bin/sh").args(["-c", r#"command -v -- "$1""#, "sh", program]).output();
    found.is_ok_and(|found| found.status.success())
}
