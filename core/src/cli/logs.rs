//! `logs`.

use super::{Cli, Exit, Finish, output};
use crate::host::LONGEST_LOG;
use crate::process::{Owner, Workspace};
use crate::text::{suggestion, tail};
use crate::{Artifact, Checkpoint, Error, Log};
use recoup_projector::{StepPath, format::Head, story::harmless};
use recoup_replay::{Account, Attempt, Stretch, Verdict};
use serde::Serialize;
use std::collections::{HashMap, HashSet};
use std::time::Duration;

const LOOK_AGAIN: Duration = Duration::from_millis(100);

/// What one iteration said.
#[derive(Serialize)]
struct Entry {
    step: StepPath,
    attempt: u32,
    iteration: u32,
    #[serde(flatten)]
    log: Log,
    /// How it ended, if it has.
    ending: Option<String>,
}

type Key = (StepPath, u32, u32);

impl Cli {
    pub async fn logs(&self, run: &str, step: Option<StepPath>, follow: bool) -> Finish {
        let ledger = self.open_for(run).await?;
        let (mut account, mut head, mut printer, mut all) =
            (Account::default(), Head::default(), Printer::default(), Vec::new());
        let (mut checkpoint, mut ended) = (ledger.checkpoint(run).await?, HashSet::new());
        if let Some(step) =
            step.as_ref().filter(|step| !follow && !checkpoint.state().steps.contains_key(*step))
        {
            let help = suggestion(step.as_str(), checkpoint.state().steps.keys().map(StepPath::as_str));
            return Err(Error::Invalid(format!("{run} has no step {step}; {help}")));
        }
        loop {
            let goes_on = follow && checkpoint.state().ending.is_none() && checkpoint.is_driven().await?;
            let commits;
            (head, commits) = ledger.read(&checkpoint.state().run, head).await?;
            commits.iter().for_each(|commit| account.add(commit));
            let wanted = |(it, _): &(&Stretch, _)| {
                step.as_ref().is_none_or(|step| *step == it.step || step.holds(&it.step))
            };
            let live: Vec<_> = Workspace::all(&checkpoint.scratch())
                .into_iter()
                .filter_map(|it| Some((it.owner()?, it)))
                .collect();
            for (stretch, attempt) in account.attempts().filter(wanted) {
                for iteration in 1..=attempt.iterations {
                    let key = (stretch.step.clone(), attempt.number, iteration);
                    if !ended.contains(&key) {
                        let entry = entry(&checkpoint, &live, (stretch, attempt), iteration).await?;
                        ended.extend(entry.ending.as_ref().map(|_| key.clone()));
                        if self.json { all.push(entry) } else { printer.print(key, &entry)? }
                    }
                }
            }
            if !goes_on {
                break;
            }
            all.retain(|entry| entry.ending.is_some());
            futures_timer::Delay::new(LOOK_AGAIN).await;
            checkpoint = ledger.checkpoint(run).await?;
        }
        if self.json { output::json(&all) } else { Ok(()) }.map(|()| Exit::Done)
    }
}

async fn entry(
    checkpoint: &Checkpoint,
    live: &[(Owner, Workspace)],
    (stretch, attempt): (&Stretch, &Attempt),
    iteration: u32,
) -> Result<Entry, Error> {
    let (step, last) = (stretch.step.clone(), iteration == attempt.iterations);
    let (owner, mut log) = (
        Owner { step: step.clone(), attempt: attempt.number, iteration },
        checkpoint.log(&step, attempt.number, iteration).await?,
    );
    // What is running, or was when its driver died, has yet to reach the ledger.
    if let Some((_, workspace)) = live.iter().find(|(it, _)| *it == owner && log == Log::default()) {
        log = workspace.log();
    }
    if let Artifact::Text(printed) =
        checkpoint.artifact(attempt.artifact.filter(|_| last && log.stdout.is_empty())).await?
    {
        // An artifact is stored as it was printed, so here it is masked as any other output was.
        log.stdout = checkpoint.mask(tail(&String::from_utf8_lossy(&printed), LONGEST_LOG)).await?;
    }
    let ending = match stretch.verdict {
        _ if !last => Some("not accepted".into()),
        Verdict::Open => None,
        Verdict::Lost => Some("lost".into()),
        Verdict::Done | Verdict::Failed | Verdict::Stopped => Some(stretch.note.clone()),
    };
    Ok(Entry { step, attempt: attempt.number, iteration, log, ending })
}

/// Prints only what is new, under a heading whenever the speaker changes.
#[derive(Default)]
struct Printer {
    printed: HashMap<Key, [String; 3]>,
    speaker: Option<Key>,
}

impl Printer {
    fn print(&mut self, key: Key, Entry { log, ending, .. }: &Entry) -> Result<(), Error> {
        let (mut text, known) = (String::new(), self.printed.remove(&key).unwrap_or_default());
        let now = [&log.stdout, &log.stderr, &log.critique];
        for ((label, known), now) in ["out", "err", "critique"].into_iter().zip(&known).zip(now) {
            text.extend(news(known, now).lines().map(|line| format!("{label} | {line}\n")));
        }
        text.extend(ending.iter().map(|ending| format!("--> {ending}\n")));
        if !text.is_empty() && self.speaker.as_ref() != Some(&key) {
            let gap = if self.speaker.replace(key.clone()).is_some() { "\n" } else { "" };
            text.insert_str(0, &format!("{gap}== {}, attempt {}, iteration {}\n", key.0, key.1, key.2));
        }
        if ending.is_none() {
            // A workspace can go just before its result is read. What was printed stays printed.
            let latest =
                |stream: usize| if now[stream].is_empty() { &known[stream] } else { now[stream] }.clone();
            self.printed.insert(key, std::array::from_fn(latest));
        }
        output::write(|out| out.write_all(harmless(&text).as_bytes()))
    }
}

/// What follows the `known` text. A log that has lost its start is matched by the end of that text.
fn news<'a>(known: &str, now: &'a str) -> &'a str {
    now.strip_prefix(known).or_else(|| Some(now.split_once(tail(known, 4096))?.1)).unwrap_or(now)
}
