//! `watch`.

use super::args::Driving;
use super::{Cli, Exit, Finish, StopOnSignal, labels::Live, output};
use crate::workflow::Runner;
use crate::{AsyncLedger, Error, RunId, Stop};
use recoup_common::lock;
use recoup_ledger::clock::timestamp;
use recoup_projector::{Commit, State};
use std::collections::BTreeMap;
use std::num::NonZeroUsize;
use std::sync::Mutex;

/// Lines for a log file, in which many runs speak.
fn log(labels: &Live, state: &State, commit: &Commit) {
    for (_, line) in labels.lines(state, commit) {
        let named = line.subject.split(':').next() == Some(state.run.as_str());
        output::say(&format!(
            "{}  {}{line}",
            timestamp(commit.at),
            if named { String::new() } else { format!("{}  ", state.run) }
        ));
    }
}

impl Cli {
    /// A runner that logs what it does.
    pub fn watcher(&self, ledger: &AsyncLedger, jobs: Option<NonZeroUsize>) -> Runner {
        let labels = Live::new(ledger);
        let log = move |state: &State, commit: &Commit| log(&labels, state, commit);
        self.runner(ledger, Driving { jobs, wait: false }.options().observe(log))
    }

    pub async fn watch(&self, once: bool, jobs: Option<NonZeroUsize>) -> Finish {
        let troubles = Mutex::new(BTreeMap::new());
        let trouble = |run: &RunId, error: &Error| {
            output::complain("error", &format!("{run}: {error}"));
            lock(&troubles).insert(run.clone(), (Exit::of(error), error.to_string()));
        };
        let mut stopped = false;
        let ledger = match self.open_or_say().await? {
            None if !once => Some(self.open().await?),
            found => found,
        };
        if let Some(ledger) = ledger {
            // Ctrl-C here stops the watcher and says nothing about any one run, so the next watcher resumes
            // them.
            let _signals = StopOnSignal::new(&ledger, Stop::Now)?;
            self.watcher(&ledger, jobs).watch(once, trouble).await?;
            stopped = ledger.stopping().is_some();
        }
        let troubles = lock(&troubles);
        if self.json {
            let errors: BTreeMap<_, _> = troubles.iter().map(|(run, (_, error))| (run, error)).collect();
            output::json(&serde_json::json!({ "errors": errors }))?;
        }
        let worst = troubles.values().map(|(exit, _)| *exit).max_by_key(|exit| *exit as u8);
        Ok(if stopped { Exit::Interrupted } else { worst.unwrap_or(Exit::Done) })
    }
}
