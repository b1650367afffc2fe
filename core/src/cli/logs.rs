//! `logs`.

use super::{Cli, Exit, Finish, output};
use crate::{Artifact, Checkpoint, Error, Log};
use recoup_common::LONGEST_LOG;
use recoup_common::text::{suggestion, tail};
use recoup_engines::commands::Workspace;
use recoup_host::IterationId;
use recoup_projector::StepPath;
use recoup_projector::display::harmless;
use recoup_projector::format::Head;
use recoup_replay::{Account, Activity, ActivityKind, ActivityStatus, AttemptSummary, with_item};
use serde::Serialize;
use std::collections::{HashMap, HashSet};
use std::time::Duration;

const LOOK_AGAIN: Duration = Duration::from_millis(100);

/// What one iteration said.
#[derive(Serialize)]
struct Entry {
    step: StepPath,
    item: Option<String>,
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
        let mut account = Account::default();
        let mut head = Head::default();
        let mut printer = Printer::default();
        let mut all = Vec::new();
        let mut checkpoint = ledger.checkpoint(run).await?;
        let mut ended = HashSet::new();
        if let Some(step) =
            step.as_ref().filter(|step| !follow && !checkpoint.state().steps.contains_key(*step))
        {
            let help = suggestion(step.as_str(), checkpoint.state().steps.keys().map(StepPath::as_str));
            return Err(Error::Invalid(format!("{run} has no step {step}; {help}")));
        }
        loop {
            let goes_on = follow && checkpoint.state().ending.is_none() && checkpoint.is_driven().await?;
            let commits;
            (head, commits) = ledger.handle().read(&checkpoint.state().run, head).await?;
            for commit in &commits {
                account.add(commit);
            }
            // Those commits may have listed items since the last look.
            checkpoint = ledger.checkpoint(run).await?;
            let wanted =
                |it: &&Activity| step.as_ref().is_none_or(|step| *step == it.step || step.holds(&it.step));
            let live: Vec<_> = Workspace::all(&checkpoint.scratch())
                .into_iter()
                .filter_map(|it| Some((it.owner()?, it)))
                .collect();
            for activity in account.activities.iter().filter(wanted) {
                let (number, iterations) = match &activity.kind {
                    ActivityKind::Attempt(attempt) => (attempt.number, attempt.iterations),
                    ActivityKind::Exception(number) => (*number, 1),
                    _ => continue,
                };
                for iteration in 1..=iterations {
                    let key = (activity.step.clone(), number, iteration);
                    if ended.contains(&key) {
                        continue;
                    }
                    let entry = match &activity.kind {
                        ActivityKind::Attempt(attempt) => {
                            entry(&checkpoint, &live, (activity, attempt), iteration).await?
                        }
                        _ => exception(&checkpoint, activity, number),
                    };
                    if entry.ending.is_some() {
                        ended.insert(key.clone());
                    }
                    if self.json { all.push(entry) } else { printer.print(key, &entry)? }
                }
            }
            if !goes_on {
                break;
            }
            all.retain(|entry| entry.ending.is_some());
            futures_timer::Delay::new(LOOK_AGAIN).await;
            checkpoint = ledger.checkpoint(run).await?;
        }
        if self.json {
            output::json(&all)?;
        }
        Ok(Exit::Done)
    }
}

async fn entry(
    checkpoint: &Checkpoint,
    live: &[(IterationId, Workspace)],
    (activity, attempt): (&Activity, &AttemptSummary),
    iteration: u32,
) -> Result<Entry, Error> {
    let step = activity.step.clone();
    let last = iteration == attempt.iterations;
    let mut logs = checkpoint.logs(&step, attempt.number, iteration).await?;
    // What is running, or was when its driver died, has yet to reach the ledger.
    for (owner, workspace) in live {
        if (&owner.step, owner.attempt, owner.iteration) == (&step, attempt.number, iteration) {
            logs.entry(owner.waits).or_insert_with(|| workspace.log());
        }
    }
    let has_no_copy = logs.values().last().is_none_or(|log| log.stdout.is_empty());
    let mut log = Log::join(logs.into_values());
    if let Artifact::Text(printed) =
        checkpoint.artifact(attempt.artifact.filter(|_| last && has_no_copy)).await?
    {
        // An artifact is stored as it was printed, so here it is masked as any other output was.
        let printed = checkpoint.mask(tail(&String::from_utf8_lossy(&printed), LONGEST_LOG)).await?;
        // A draft whose verifier was unavailable is in the log already.
        if !log.stdout.ends_with(&printed) {
            log.stdout += &printed;
        }
    }
    let ending = match activity.status {
        _ if !last => Some("not accepted".into()),
        ActivityStatus::Open => None,
        ActivityStatus::Lost => Some("lost".into()),
        ActivityStatus::Done | ActivityStatus::Failed | ActivityStatus::Stopped => {
            Some(activity.note.clone())
        }
    };
    // What was printed is worth showing also where a salvage has lost the labels.
    let item = checkpoint.item(&step).await.ok().flatten();
    Ok(Entry { step, item, attempt: attempt.number, iteration, log, ending })
}

/// A failure of the workflow's own code has no output but its message.
fn exception(checkpoint: &Checkpoint, activity: &Activity, number: u32) -> Entry {
    let body = checkpoint.state().steps.get(&activity.step);
    let failed = body.and_then(|body| body.failures.get(number as usize - 1));
    let stderr = failed.map(|failed| failed.failure.to_string()).unwrap_or_default();
    Entry {
        step: activity.step.clone(),
        item: None,
        attempt: number,
        iteration: 1,
        log: Log { stderr, ..Log::default() },
        ending: Some(activity.note.clone()),
    }
}

impl Entry {
    fn heading(&self) -> String {
        let Self { step, item, attempt, iteration, .. } = self;
        if step.is_workflow_itself() {
            return format!("{step}, exception {attempt}");
        }
        format!("{}, attempt {attempt}, iteration {iteration}", with_item(step, item.as_deref()))
    }
}

/// Prints only what is new, under a heading whenever the speaker changes.
#[derive(Default)]
struct Printer {
    printed: HashMap<Key, [String; 3]>,
    speaker: Option<Key>,
}

impl Printer {
    fn print(&mut self, key: Key, entry: &Entry) -> Result<(), Error> {
        let Entry { log, ending, .. } = entry;
        let mut text = String::new();
        let known = self.printed.remove(&key).unwrap_or_default();
        let now = [&log.stdout, &log.stderr, &log.critique];
        for ((label, known), now) in ["out", "err", "critique"].into_iter().zip(&known).zip(now) {
            text.extend(news(known, now).lines().map(|line| format!("{label} | {line}\n")));
        }
        if let Some(ending) = ending {
            text += &format!("--> {ending}\n");
        }
        if !text.is_empty() && self.speaker.as_ref() != Some(&key) {
            let gap = if self.speaker.replace(key.clone()).is_some() { "\n" } else { "" };
            text.insert_str(0, &format!("{gap}== {}\n", entry.heading()));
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
