//! `replay --set`: reading other budgets, and telling what they would have changed.

use super::output::{count, indent, table};
use super::spending;
use crate::{Error, RunId, Span, Status, parse_span};
use recoup_common::text::suggestion;
use recoup_projector::display::{self, list};
use recoup_projector::{Cost, Limits, State, StepPath};
use recoup_replay::{ChangedDecision, Course, Difference, Limit, Setting, Subject};
use serde_json::{Value, json};

const BUDGETS: [&str; 9] =
    ["iterations", "attempts", "generations", "waits", "escalations", "cost", "timeout", "backoff", "wall"];

/// Reads `[STEP.]BUDGET=VALUE`.
pub fn setting(text: &str) -> Result<Setting, String> {
    let (name, value) = text.split_once('=').ok_or("write it like attempts=1")?;
    let (step, name) = name.rsplit_once('.').map_or((None, name), |(step, name)| (Some(step), name));
    let count = |least| {
        value
            .parse()
            .ok()
            .filter(|count| *count >= least)
            .ok_or(format!("{name} must be a whole number from {least}"))
    };
    let limit = match name {
        "iterations" => Limit::Iterations(count(1)?),
        "attempts" => Limit::Attempts(count(1)?),
        "generations" => Limit::Generations(count(1)?),
        "waits" => Limit::Waits(count(0)?),
        "backoff" => Limit::Backoff(parse_span(value)?),
        "wall" => Limit::Wall(parse_span(value)?),
        "escalations" | "cost" | "timeout" if step.is_some() => {
            return Err(format!("{name} belongs to the whole run"));
        }
        "escalations" => Limit::Escalations(count(0)?),
        "cost" if value == "none" => Limit::Cost(None),
        "cost" => Limit::Cost(Some(value.parse::<Cost>().map_err(|error| error.to_string())?)),
        "timeout" => Limit::Timeout(parse_span(value)?),
        _ => return Err(format!("there is no budget `{name}`; {}", suggestion(name, BUDGETS))),
    };
    Ok(Setting {
        step: step.map(str::parse::<StepPath>).transpose().map_err(|error| error.to_string())?,
        limit,
    })
}

pub fn of_one(subject: &Subject, settings: &[Setting]) -> Result<Result<(String, Value), Error>, Difference> {
    let named = || settings.iter().filter_map(|setting| setting.step.as_ref());
    let (change, unknown, end, own) = match subject {
        Subject::Run(history) => {
            let state = history.replay()?;
            let unknown = named().find(|step| !state.steps.contains_key(*step));
            (
                history.what_if(settings),
                unknown,
                format!("it is {}", display::status(state.status())),
                own_limits(&state, settings),
            )
        }
        Subject::Job(record) => {
            let chain = record.replay()?;
            let last = &record.entries()[record.entries().len() - 1];
            if settings.iter().any(|setting| !matches!(setting.limit, Limit::Attempts(_) | Limit::Wall(_))) {
                return Ok(Err(Error::Invalid(
                    "a reroute record has only the budgets attempts and wall".into(),
                )));
            }
            let end = format!("its last engine ended as {}", last.ending);
            (record.what_if(&chain, settings), named().find(|step| **step != last.step), end, Vec::new())
        }
    };
    if let Some(step) = unknown {
        return Ok(Err(Error::Invalid(format!("the history has no step {step}"))));
    }
    let mut text = change.as_ref().map_or("No decision changes.\n".into(), |change| tell(change, &end));
    if !own.is_empty() {
        text += &format!(
            "These steps set their own limit, and keep it: {}. Change one with --set STEP.BUDGET=N.",
            list(&own)
        );
    }
    Ok(Ok((text, json!({ "change": change.as_ref().map(to_json), "own_limits": own }))))
}

/// The steps that a setting for the run does not reach.
fn own_limits(state: &State, settings: &[Setting]) -> Vec<StepPath> {
    let overrides = |own: Limits, setting: &Setting| match setting.limit {
        Limit::Iterations(_) => own.iterations.is_some(),
        Limit::Attempts(_) => own.attempts.is_some(),
        Limit::Generations(_) => own.generations.is_some(),
        Limit::Waits(_) => own.waits.is_some(),
        Limit::Backoff(_) => own.backoff.is_some(),
        Limit::Escalations(_) | Limit::Cost(_) | Limit::Timeout(_) | Limit::Wall(_) => false,
    };
    let steps = state.steps.iter().filter(|(path, step)| {
        let dispatched = step.spec.kind.terms().is_some_and(|terms| terms.standalone);
        let set = |it: &Setting| it.step.as_ref() == Some(path);
        !dispatched
            && !settings.iter().any(set)
            && settings.iter().any(|it| it.step.is_none() && overrides(step.spec.limits, it))
    });
    steps.map(|(path, _)| path.clone()).collect()
}

fn tell(change: &ChangedDecision, end: &str) -> String {
    let lines = |lines: &[String]| {
        if lines.is_empty() { "    nothing more\n".into() } else { indent(&lines.join("\n"), "    ") }
    };
    let verdict = match (change.course, &change.spent_after) {
        (_, Some(after)) => format!(
            "It stops sooner. After that point the history spent {} in {}, at {}, and {end}.",
            count(after.attempts, "attempt"),
            change.lasted,
            spending::cost_in_words(after),
        ),
        (Course::GoesFurther, _) => "It goes further. That work never ran, so nothing is known of it.".into(),
        _ => "What would have followed never ran, so nothing is known of it.".into(),
    };
    let ChangedDecision { seq, at, recorded, decided, .. } = change;
    let same = recorded.iter().zip(decided).take_while(|(recorded, decided)| recorded == decided).count();
    let recorded = lines(&recorded[same..]);
    let decided = lines(&decided[same..]);
    format!(
        "The first decision that changes is #{seq}, at {at}.\n  recorded:\n{recorded}  under the other budgets:\n{decided}{verdict}\n"
    )
}

fn to_json(change: &ChangedDecision) -> Value {
    let after = change.spent_after.map(|after| {
        let mut after = spending::total(&after);
        after["lasted_seconds"] = json!(spending::seconds(change.lasted));
        after
    });
    let ChangedDecision { seq, recorded, decided, course, .. } = change;
    json!({ "seq": seq, "seconds": spending::seconds(change.at), "recorded": recorded, "decided": decided, "course": course, "spent_after": after })
}

/// What other budgets do to every run of a ledger.
#[derive(Default)]
pub struct Tally {
    pub runs: usize,
    changes: Vec<(RunId, Status, ChangedDecision)>,
}

impl Tally {
    pub fn add(&mut self, state: &State, change: Option<ChangedDecision>) {
        self.runs += 1;
        if let Some(change) = change {
            self.changes.push((state.run.clone(), state.status(), change));
        }
    }

    pub fn show(&self) -> (String, Value) {
        let mut rows = vec![["RUN", "STATUS", "AT", "WOULD", "SPENT AFTER"].map(String::from).to_vec()];
        rows.extend(self.changes.iter().map(|(run, status, change)| {
            let would = match change.course {
                Course::StopsSooner => "stop sooner",
                Course::GoesFurther => "go further",
                Course::Differs => "differ",
            };
            let spent = change.spent_after.map(|after| {
                format!("{}, {}, cost {}", count(after.attempts, "attempt"), change.lasted, after.cost_text())
            });
            vec![
                run.to_string(),
                display::status(*status),
                format!("#{}", change.seq),
                would.into(),
                spent.unwrap_or_default(),
            ]
        }));
        let rows = if self.changes.is_empty() { String::new() } else { table(&rows) + "\n" };
        let change = |(run, status, change): &(_, _, _)| json!({ "run": run, "status": status, "change": to_json(change) });
        (
            rows + &self.summary(),
            json!({ "runs": self.runs, "changes": self.changes.iter().map(change).collect::<Vec<_>>() }),
        )
    }

    fn summary(&self) -> String {
        let sooner: Vec<_> = self
            .changes
            .iter()
            .filter_map(|(_, status, change)| Some((status, change.spent_after?, change.lasted)))
            .collect();
        let further = self.changes.iter().filter(|(.., change)| change.course == Course::GoesFurther).count();
        let same = self.runs - self.changes.len();
        let other = self.changes.len() - sooner.len() - further;
        let mut text = format!(
            "Of {}: {same} unchanged, {} stop sooner, {further} go further, {other} differ otherwise.\n",
            count(self.runs, "run"),
            sooner.len()
        );
        if let Some(after) = sooner.iter().map(|(_, after, _)| *after).reduce(std::ops::Add::add) {
            let completed = sooner.iter().filter(|(status, ..)| **status == Status::Completed).count();
            let attempts = count(after.attempts, "attempt");
            let lasted = Span(sooner.iter().map(|(.., lasted)| lasted.0).sum());
            let cost = spending::cost_in_words(&after);
            text += &format!(
                "Those that stop sooner went on to spend {attempts} in {lasted}, at {cost}, and {completed} of them completed.\n"
            );
        }
        text
    }
}
