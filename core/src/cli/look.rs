//! `list`, `status` and `history`.

use super::output::{self, count, indent, table};
use super::{Cli, Exit, Finish, gates, labels, progress, spending};
use crate::{AsyncLedger, Error, RunReport, Span, Status, Undriven};
use recoup_ledger::clock::timestamp;
use recoup_projector::format::Head;
use recoup_projector::{Duty, State, StepPath, display};
use recoup_replay::{Account, Difference, History, Labels, Subject, one_line, with_item};
use serde_json::json;
use std::collections::HashMap;
use std::num::NonZeroUsize;

const WAITS_SHOWN: usize = 20;

/// How a run stands, and what it has spent, in one line.
pub fn headline(state: &State) -> String {
    let stands = state
        .ending
        .as_ref()
        .map_or_else(|| format!("is {}", display::status(state.status())), ToString::to_string);
    with_spending(state, &stands)
}

fn with_spending(state: &State, stands: &str) -> String {
    let spent = state.spent;
    let took = state.now - state.started.unwrap_or(state.now);
    let cost = match state.attempts_without_cost() {
        _ if spent.cost.0 == 0 => String::new(),
        0 => format!(", cost {}", spent.cost),
        unknown => format!(", cost at least {} ({unknown} reported no cost)", spent.cost),
    };
    format!(
        "{} {stands}: {} in {took}{cost}",
        state.run,
        count(spent.attempts - spent.paid_by_waits, "attempt")
    )
}

/// The run's inputs, and the runs before and after it.
fn origins(report: &RunReport) -> String {
    let mut rows = Vec::new();
    if !report.predecessors.is_empty() || report.successor.is_some() {
        let line = report.predecessors.iter().chain([&report.run]).chain(&report.successor);
        rows.push(vec!["  line".into(), line.map(ToString::to_string).collect::<Vec<_>>().join(" → ")]);
    }
    rows.extend(
        report
            .inputs
            .iter()
            .map(|(name, value)| vec!["  input".into(), one_line(&format!("{name}={value}"))]),
    );
    table(&rows)
}

/// A line for each step that waits for a message or a time, since gates are shown in full.
fn waits(report: &RunReport) -> String {
    let waits: Vec<_> = report.waits_for.iter().filter(|wait| wait.gate.is_none()).collect();
    let mut text: String =
        waits.iter().take(WAITS_SHOWN).map(|wait| format!("{} waits for {wait}.\n", wait.step)).collect();
    if waits.len() > WAITS_SHOWN {
        text += &format!("… and {} more, which --json lists.\n", waits.len() - WAITS_SHOWN);
    }
    if report.messages_held > 0 {
        text += &format!("It holds {} that no step has taken.\n", count(report.messages_held, "message"));
    }
    text
}

/// A gate's tier could be taken to mean that someone was told of it, so this says when nobody can have been.
fn without_notifier(state: &State) -> &'static str {
    let has_its_own = |gate: &u32| state.own_notifier(*gate).is_some();
    let has_a_tier = state.setup.tiers.iter().any(|tier| tier.notify);
    if state.open_gate_count() > 0 && !has_a_tier && !state.open_gates().iter().any(has_its_own) {
        "Nobody has been notified, since the run has no tier with a notifier.\n"
    } else {
        ""
    }
}

/// What a run leaves for a person to put right.
pub fn loose_ends(state: &State, report: &RunReport) -> String {
    let items: HashMap<_, _> = report.steps.iter().map(|step| (&step.path, step.item.as_deref())).collect();
    let name = |step: &StepPath| with_item(step, items.get(step).copied().flatten());
    let doubted = state.left_in_doubt().map(|step| format!("  {}\n", name(step))).collect();
    let parts = [
        ("This work is in doubt. It may have taken effect, so check before you repeat it:", doubted),
        ("This work has a compensation, and is not undone:", not_undone(report, name)),
    ];
    parts
        .iter()
        .filter(|(_, lines)| !lines.is_empty())
        .map(|(title, lines)| format!("{title}\n{lines}"))
        .collect()
}

/// The work that has a compensator and still stands, once that matters.
fn not_undone(report: &RunReport, name: impl Fn(&StepPath) -> String) -> String {
    let matters =
        !matches!(report.status, Status::Running | Status::Escalated | Status::Parked | Status::Completed);
    let standing = report
        .compensations
        .iter()
        .filter(|undo| (matters && undo.status != "undone") || undo.status == "failed")
        .map(|undo| {
            let doubt = if undo.in_doubt { " (in doubt)" } else { "" };
            let error = undo
                .error
                .as_ref()
                .map(|error| format!(": its compensation failed: {}", display::gist(error)));
            format!("  {}{doubt}{}\n", name(&undo.step), error.unwrap_or_default())
        });
    standing.collect()
}

impl Cli {
    pub fn show_nothing(&self, words: &str) -> Finish {
        if self.json {
            output::say(&format!("note: {}", self.no_ledger()?));
            output::json(&json!([]))?;
        } else {
            output::text(&format!("{words}: {} holds no ledger.", self.place()?.display()))?;
        }
        Ok(Exit::Done)
    }

    pub async fn list(&self, statuses: &[Status], since: Option<Span>) -> Finish {
        let Some(ledger) = self.open_existing().await? else { return self.show_nothing("There is no run") };
        let mut runs = ledger.list().await?;
        runs.retain(|run| statuses.is_empty() || statuses.contains(&run.status));
        runs.retain(|run| since.is_none_or(|since| ledger.now() - run.updated <= since));
        if self.json {
            output::json(&runs.iter().map(crate::Summary::json).collect::<Vec<_>>())?;
        } else if runs.is_empty() {
            let is_filtered = since.is_some() || !statuses.is_empty();
            output::text(if is_filtered { "There is no such run." } else { "There is no run." })?;
        } else {
            let mut rows = vec![
                ["RUN", "STATUS", "STARTED", "LAST EVENT", "COST", "OPEN GATES", "DRIVER", "WAITS FOR"]
                    .map(String::from)
                    .to_vec(),
            ];
            rows.extend(runs.iter().map(|run| {
                let idle = ledger.now() - run.updated;
                let gates = if run.gates > 0 { run.gates.to_string() } else { String::new() };
                vec![
                    run.run.to_string(),
                    display::status(run.status),
                    timestamp(run.started),
                    format!("{idle} ago"),
                    run.cost.filter(|cost| cost.0 > 0).map(|cost| cost.to_string()).unwrap_or_default(),
                    gates,
                    match run.undriven {
                        Some(why) => format!("none: {why}"),
                        None if run.status.has_ended() => String::new(),
                        None => "alive".into(),
                    },
                    progress::awaited(&run.run, run.waits_for.clone()),
                ]
            }));
            output::text(&table(&rows))?;
        }
        Ok(Exit::Done)
    }

    pub async fn status(&self, run: &str, at: Option<NonZeroUsize>) -> Finish {
        if at.is_some() || self.is_file(run).await {
            return self.examine(run, |subject, labels| self.status_of(subject, &labels, at)).await;
        }
        let ledger = self.open_for(run).await?;
        let checkpoint = recoup_engines::cleanup::as_if_swept(ledger.checkpoint(run).await?);
        let state = checkpoint.state();
        let report = checkpoint.report(self.json).await?;
        let account = Account::of(&ledger.handle().read(&state.run, Head::default()).await?.1);
        let driver = match report.undriven {
            None => String::new(),
            Some(why @ (Undriven::Waiting | Undriven::Listening | Undriven::Queued)) => {
                format!("No process drives it: {why}.\n")
            }
            Some(why) => format!("No process drives it: {why}. {}\n", self.way_on(&ledger, state)),
        };
        let gates = self.gates(&ledger, &report.gates);
        let notes = format!("{gates}\n{}{driver}{}", without_notifier(state), self.untold(&ledger, state));
        self.show_status(state, &report, &account, notes.trim_start()).map(|()| Exit::Done)
    }

    /// From a history alone, which has no artifacts, and no gate that can be answered.
    fn status_of(
        &self,
        subject: Subject,
        labels: &Labels,
        at: Option<NonZeroUsize>,
    ) -> Result<Result<(), Error>, Difference> {
        let mut history = match subject {
            Subject::Run(history) => history,
            Subject::Job(_) if at.is_some() => {
                return Ok(Err(Error::Invalid("--at needs a run or an export".into())));
            }
            Subject::Job(record) => {
                let chain = display::chain(&record.replay()?, None);
                let account = Account::of_record(&record);
                let json = json!({ "job": record.entries()[0].job, "spending": spending::to_json(&account) });
                return Ok(self.show(&(chain + &spending::engines(&account)), &json));
            }
        };
        let commits = history.commits.len();
        let at = at.map_or(history.commits.len(), usize::from);
        if at > commits {
            return Ok(Err(Error::Invalid(format!("{} has only {}", history.run, count(commits, "commit")))));
        }
        history.commits.truncate(at);
        let state = history.replay()?;
        let mut report = RunReport::of(&state);
        for step in &mut report.steps {
            step.item = labels.item(step.path.as_str()).map(str::to_owned);
        }
        for gate in &mut report.gates {
            gate.item = labels.item(gate.step.as_str()).map(str::to_owned);
        }
        let gates: Vec<_> = report.gates.iter().map(|gate| gates::describe(&[gate])).collect();
        Ok(self.show_status(&state, &report, &Account::of(&history.commits), &gates.join("\n")))
    }

    fn show_status(
        &self,
        state: &State,
        report: &RunReport,
        account: &Account,
        notes: &str,
    ) -> Result<(), Error> {
        #[derive(serde::Serialize)]
        struct Spent<'a> {
            #[serde(flatten)]
            report: &'a RunReport,
            spending: serde_json::Value,
        }
        if self.json {
            return output::json(&Spent { report, spending: spending::to_json(account) });
        }
        let steps = indent(&spending::steps(state, report, account), "  ");
        let headline = match state.status() {
            Status::Completed => with_spending(state, "is completed"),
            _ => headline(state),
        };
        let origins = origins(report);
        output::text(&format!(
            "{headline}\n{origins}\n{steps}\n{}{}{notes}",
            loose_ends(state, report),
            waits(report)
        ))
    }

    /// The notifications that have not gone out, and what will try them again.
    pub fn untold(&self, ledger: &AsyncLedger, state: &State) -> String {
        let again = match state.setup.workflow {
            Some(_) => {
                format!("`recoup watch`, or by: {}", self.suggest(ledger, &format!("resume {}", state.run)))
            }
            None => "its program, when that drives it again.".into(),
        };
        if let Some(error) = &state.end_notification.error {
            let failed = format!("Its on_end failed: {}", display::gist(error));
            return match state.end_notification.due {
                Some(_) => format!("{failed}\nIt is tried again by {again}"),
                None => format!("{failed}\nNo try is left."),
            };
        }
        let owed = state.ladder_duties().filter(|(_, duty)| matches!(duty, Duty::Notify(_))).count();
        if owed == 0 || state.driver.is_some() || state.ending.is_some() {
            return String::new();
        }
        format!("The notification of {} has not gone out. It is tried again by {again}", count(owed, "gate"))
    }

    /// How a run that has no driver gets one.
    pub fn way_on(&self, ledger: &AsyncLedger, state: &State) -> String {
        match state.setup.workflow {
            Some(_) => format!("It goes on with: {}", self.suggest(ledger, &format!("resume {}", state.run))),
            None => "It goes on when its program drives it again.".into(),
        }
    }

    pub async fn history(&self, run: &str) -> Finish {
        let show = |subject, labels| match subject {
            Subject::Run(history) => Ok(self.show_history(&history, &labels)),
            Subject::Job(record) => {
                Ok(self.show(&display::chain(&record.replay()?, None), &record.entries()))
            }
        };
        if self.is_file(run).await {
            return self.examine(run, show).await;
        }
        let ledger = self.open_for(run).await?;
        let history = ledger.history(run).await?;
        self.show_history(&history, &labels::of(&ledger, &history).await).map(|()| Exit::Done)
    }

    fn show_history(&self, history: &History, labels: &Labels) -> Result<(), Error> {
        let events = (1u64..)
            .zip(&history.commits)
            .flat_map(|(seq, commit)| commit.events.iter().map(move |event| (seq, commit, event)));
        if self.json {
            let entry = |(seq, commit, event): (u64, &recoup_projector::Commit, _)| {
                let line = display::tell(&history.run, event);
                let (subject, text) = line.map(|line| (line.subject, line.text)).unzip();
                let item = subject.as_deref().and_then(|subject| labels.item(subject));
                let at = timestamp(commit.at);
                json!({ "seq": seq, "at": at, "subject": subject, "item": item, "text": text, "event": event })
            };
            output::json(&events.map(entry).collect::<Vec<_>>())
        } else {
            let lines = events.filter_map(|(seq, commit, event)| {
                let mut line = display::tell(&history.run, event)?;
                line.subject = labels.name(&line.subject);
                Some(format!("{seq:>4} {}\n", progress::line(commit.at - history.commits[0].at, &line)))
            });
            output::text(&lines.collect::<String>())
        }
    }
}
