//! `stats`.

use super::output::{count, table};
use super::{Cli, Exit, Finish};
use futures_util::TryStreamExt;
use recoup_replay::Stats;
use serde_json::json;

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

impl Cli {
    pub async fn stats(&self) -> Finish {
        let mut stats = Stats::default();
        if let Some(ledger) = self.open_or_say().await? {
            let mut histories = ledger.histories();
            while let Some(history) = histories.try_next().await? {
                stats.add(&history, ledger.now());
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
        let text = [
            format!("The ledger holds {}.\n", count(stats.runs, "run")),
            section("The commonest failures", ["TIMES", "RUNS", "FIRST AT", "FOR EXAMPLE"], failures),
            section("The steps that repeat most", ["ATTEMPTS", "REPEATS", "MOST", "STEP"], attempts),
            section(
                "How long gates wait",
                ["DIAGNOSIS", "ANSWERED", "OPEN", "CLOSED", "MEDIAN TO ANSWER", "LONGEST"],
                gates,
            ),
        ];
        let json = json!({ "runs": stats.runs, "signatures": signatures, "steps": steps, "gates": waits });
        self.show(&text.concat(), &json).map(|()| Exit::Done)
    }
}
