//! `logs`.

use super::{Cli, Exit, Finish, output};
use crate::Error;
use recoup_common::text::suggestion;
use recoup_common::text::tail;
use recoup_engines::logs::{Entry, Live, iterations};
use recoup_projector::StepPath;
use recoup_projector::display::harmless;
use recoup_projector::format::Head;
use recoup_replay::{Account, Activity};
use std::collections::{HashMap, HashSet};
use std::time::Duration;

const LOOK_AGAIN: Duration = Duration::from_millis(100);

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
            let live = Live::of(&checkpoint);
            for (activity, attempt, iteration) in iterations(&account).filter(|(it, ..)| wanted(it)) {
                let key = (activity.step.clone(), attempt, iteration);
                if ended.contains(&key) {
                    continue;
                }
                let entry = live.entry(activity, iteration).await?;
                if entry.ending.is_some() {
                    ended.insert(key.clone());
                }
                if self.json { all.push(entry) } else { printer.print(key, &entry)? }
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
