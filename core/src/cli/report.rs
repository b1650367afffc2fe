//! `report`.

use super::{Cli, Finish, gates};
use crate::{Error, Gate, RunReport};
use recoup_common::text::shell_word;
use recoup_projector::{Ending, State};
use serde_json::json;
use std::collections::BTreeSet;
use std::path::Path;

/// The most gates that one command of the page answers, so that it stays short enough to read.
const GATES_AT_ONCE: usize = 20;

impl Cli {
    pub async fn report(&self, subject: &str, to: Option<&Path>) -> Finish {
        let place = |path: &Path| path.canonicalize().ok();
        if to.and_then(place).is_some_and(|to| Some(to) == place(subject.as_ref())) {
            return Err(Error::Invalid(format!("the page would replace {subject}; give -o another file")));
        }
        let deliver = |page: String| {
            let Some(path) = to else { return self.show(&page, &json!({ "html": page })) };
            std::fs::write(path, page)
                .map_err(|error| Error::Invalid(format!("cannot write {}: {error}", path.display())))?;
            self.show(&format!("Wrote {}.", path.display()), &json!({ "file": path.to_string_lossy() }))
        };
        // An export does not say which ledger it came from.
        let ledger = if self.ledger.is_none() || self.is_file(subject).await {
            None
        } else {
            self.open_existing().await?.and_then(|ledger| self.ledger_flag(&ledger))
        };
        let ledger = ledger.as_deref();
        self.examine(subject, |subject, labels| {
            let page = subject.report_with(&labels, |state, advice| {
                let report = RunReport::of(state);
                for alike in gates::groups(&report.gates).iter().flat_map(|it| it.chunks(GATES_AT_ONCE)) {
                    let numbers = alike.iter().map(|gate| gate.id.number).collect();
                    advice.ask(numbers, alike[0].message.clone(), answers(alike, ledger));
                }
                for (command, meaning) in ways_on(state, &report, ledger) {
                    advice.suggest(command, meaning);
                }
            });
            page.map(deliver)
        })
        .await
    }
}

/// Each command that answers these gates, with its meaning.
fn answers(alike: &[&Gate], ledger: Option<&str>) -> Vec<(String, String)> {
    let gate = alike[0];
    let ids = alike.iter().map(|gate| gate.id.to_string()).collect::<Vec<_>>().join(",");
    let for_its_pool = gate.pool_command(ledger).map(|command| (command, "have the pool let it in".into()));
    let offers = gate.offers.iter().map(|offer| (gate.command(&ids, *offer, ledger), gate.meaning(*offer)));
    for_its_pool.into_iter().chain(offers).collect()
}

/// The other commands that the run may be waiting for, each with its meaning.
fn ways_on(state: &State, report: &RunReport, ledger: Option<&str>) -> Vec<(String, String)> {
    let run = &state.run;
    let flag = ledger.map(|ledger| format!(" --ledger {}", shell_word(ledger))).unwrap_or_default();
    let topics: BTreeSet<_> = report.waits_for.iter().filter_map(|wait| wait.topic.as_ref()).collect();
    let send = |topic| {
        (format!("recoup send {run} {topic} VALUE{flag}"), "send the message that it waits for".into())
    };
    let mut commands: Vec<_> = topics.into_iter().map(send).collect();
    match (&state.successor, &state.ending) {
        (Some(successor), _) => {
            commands.push((format!("recoup report {successor}{flag}"), "see its successor".into()));
        }
        (None, Some(Ending::Cancelled { .. } | Ending::TimedOut)) if state.setup.workflow.is_some() => {
            commands.push((
                format!("recoup rerun {run} --dry-run{flag}"),
                "see what a successor would keep, and what it would run".into(),
            ))
        }
        _ => {}
    }
    // Only its own program can drive a run that has no workflow file.
    if state.ending.is_none() && state.driver.is_none() && state.setup.workflow.is_some() {
        let when = if commands.is_empty() && report.gates.is_empty() { "" } else { "then " };
        commands.push((format!("recoup resume {run}{flag}"), format!("{when}drive the run on")));
    }
    commands
}
