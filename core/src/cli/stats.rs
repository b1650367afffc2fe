//! `stats`.

use super::output::{count, table};
use super::{Cli, Exit, Finish};
use crate::workflow::Workflow;
use crate::{AsyncLedger, Cost, Error, Span};
use futures_util::TryStreamExt;
use recoup_common::text::amount;
use recoup_ledger::clock::timestamp;
use recoup_projector::Time;
use recoup_replay::{History, Spending, Stats};
use serde_json::{Value, json};
use std::collections::BTreeMap;

const ROWS_SHOWN: usize = 10;

fn section<const N: usize>(
    title: &str,
    header: [&str; N],
    rows: impl Iterator<Item = [String; N]>,
) -> String {
    let rows: Vec<_> =
        [header.map(String::from)].into_iter().chain(rows.take(ROWS_SHOWN)).map(Vec::from).collect();
    if rows.len() > 1 { format!("\n{title}\n{}", table(&rows)) } else { String::new() }
}

type Sums = Vec<(String, Cost)>;

fn named(sums: &BTreeMap<impl ToString, Cost>) -> Sums {
    sums.iter().map(|(name, cost)| (name.to_string(), *cost)).collect()
}

/// Every row is shown, so that the sums add up.
fn spent(by: &str, sums: &Sums) -> String {
    let mut rows = vec![vec![by.to_uppercase(), "COST".into()]];
    rows.extend(sums.iter().map(|(name, cost)| vec![name.clone(), cost.to_string()]));
    if sums.is_empty() { String::new() } else { format!("\nSpending by {by}\n{}", table(&rows)) }
}

/// The name of a run's workflow file, or of its function.
async fn workflow_of(ledger: &AsyncLedger, history: &History) -> Result<String, Error> {
    let run = ledger.checkpoint(history.run.as_str()).await?;
    if run.state().setup.workflow.is_some() {
        return Ok(Workflow::of(&run).await?.name().to_owned());
    }
    let function = recoup_host::call::function_in(&run).await?;
    Ok(if function.is_empty() { "(unnamed)".into() } else { function })
}

impl Cli {
    pub async fn stats(&self, since: Option<Span>) -> Finish {
        let mut spending = Spending::default();
        let mut stats = Stats::default();
        if let Some(ledger) = self.open_or_say().await? {
            let since = since.map_or(Time(0), |since| Time(ledger.now().0.saturating_sub(since.0)));
            let mut histories = ledger.histories();
            while let Some(history) = histories.try_next().await? {
                if history.commits.last().is_none_or(|last| last.at < since) {
                    continue;
                }
                stats.add(&history, ledger.now());
                if Spending::is_in(&history) {
                    spending.add(&history, &workflow_of(&ledger, &history).await?, since);
                }
            }
        }
        let signatures = stats.signatures();
        let steps = stats.steps();
        let waits = stats.waits();
        let failures = signatures
            .iter()
            .map(|it| [it.failures.to_string(), it.runs.to_string(), it.step.clone(), it.example.clone()]);
        let attempts = steps.iter().filter(|it| it.repeats > 0).map(|it| {
            [it.attempts.to_string(), it.repeats.to_string(), it.most.to_string(), it.step.clone()]
        });
        let gates = waits.iter().map(|it| {
            let [answered, open, closed] = [it.answered, it.open, it.closed].map(|gates| gates.to_string());
            [
                it.diagnosis.to_string(),
                answered,
                open,
                closed,
                it.median.map_or("-".into(), |wait| wait.to_string()),
                it.longest.to_string(),
            ]
        });
        let day = |(start, cost): (&Time, &Cost)| (timestamp(*start)[.."YYYY-MM-DD".len()].to_owned(), *cost);
        let sums = [
            ("day", spending.days.iter().map(day).collect()),
            ("workflow", named(&spending.workflows)),
            ("engine", named(&spending.engines)),
            ("pool", named(&spending.pools)),
        ];
        let text = [
            match since {
                Some(since) => format!("{} had an event in the last {since}.\n", count(stats.runs, "run")),
                None => format!("The ledger holds {}.\n", count(stats.runs, "run")),
            },
            sums.iter().map(|(by, sums)| spent(by, sums)).collect(),
            section("The commonest failures", ["TIMES", "RUNS", "FIRST AT", "FOR EXAMPLE"], failures),
            section("The steps that repeat most", ["ATTEMPTS", "REPEATS", "MOST", "STEP"], attempts),
            section(
                "How long gates wait",
                ["DIAGNOSIS", "ANSWERED", "OPEN", "CLOSED", "MEDIAN TO ANSWER", "LONGEST"],
                gates,
            ),
        ];
        let amounts = |sums: &Sums| sums.iter().map(|(name, cost)| (name, amount(*cost))).collect::<Value>();
        let spending: Value = sums.iter().map(|(by, sums)| (*by, amounts(sums))).collect();
        let json = json!({ "runs": stats.runs, "spending": spending, "signatures": signatures, "steps": steps, "gates": waits });
        self.show(&text.concat(), &json).map(|()| Exit::Done)
    }
}
