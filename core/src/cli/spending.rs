//! Cost and time by step, attempt and engine. What is unknown is marked, and never counted as zero.

use super::output::{count, table};
use crate::{RunReport, Span};
use recoup_common::text::amount;
use recoup_projector::{Completion, Kind, Phase, State};
use recoup_replay::{Account, Activity, ActivityStatus, AttemptSummary, Total, with_item};
use serde_json::{Value, json};
use std::collections::HashMap;

pub fn seconds(span: Span) -> f64 {
    span.0 as f64 / 1e3
}

pub fn cost_in_words(total: &Total) -> String {
    match total.unpriced {
        0 if total.cost.0 == 0 => "no cost".into(),
        0 => format!("a cost of {}", total.cost),
        _ if total.cost.0 == 0 => "an unknown cost".into(),
        unknown => format!("a cost of {} (unknown for {})", total.cost, count(unknown, "attempt")),
    }
}

pub fn total(total: &Total) -> Value {
    json!({
        "attempts": total.attempts,
        "cost": amount(total.cost),
        "attempts_without_cost": total.unpriced,
        "seconds": seconds(total.time),
        "attempts_without_time": total.untimed,
        "tokens": total.tokens,
    })
}

pub fn to_json(account: &Account) -> Value {
    let attempt = |(activity, attempt): (&Activity, &AttemptSummary)| {
        let AttemptSummary { number, engine, cost, tokens, .. } = attempt;
        let cost = cost.map(amount);
        let seconds = activity.time().map(seconds);
        json!({ "step": activity.step, "attempt": number, "engine": engine, "cost": cost, "seconds": seconds, "tokens": tokens })
    };
    json!({
        "steps": account.by_step().iter().map(|(step, sum)| (step.as_str(), total(sum))).collect::<Value>(),
        "attempts": account.attempts().map(attempt).collect::<Value>(),
        "engines": account.by_engine().iter().map(|(engine, sum)| (engine.as_str(), total(sum))).collect::<Value>(),
    })
}

fn attempt_row((activity, attempt): (&Activity, &AttemptSummary)) -> Vec<String> {
    let one = Total::default().with((activity, attempt));
    let engine = attempt.engine.as_ref();
    let name = format!(
        "  attempt {}{}",
        attempt.number,
        engine.map(|engine| format!(" on {engine}")).unwrap_or_default()
    );
    vec![
        name,
        String::new(),
        String::new(),
        one.time_text(),
        one.cost_text(),
        activity.note.chars().take(70).collect(),
    ]
}

/// A row for each step, and beneath it one for each attempt if there is more to tell.
pub fn steps(state: &State, report: &RunReport, account: &Account) -> String {
    let totals = account.by_step();
    let mut attempts = HashMap::<_, Vec<_>>::new();
    for (activity, attempt) in account.attempts() {
        attempts.entry(&activity.step).or_default().push((activity, attempt));
    }
    let mut rows = vec![["STEP", "STATUS", "TRIES", "TIME", "COST"].map(String::from).to_vec()];
    for step in &report.steps {
        let noun = match state.steps[&step.path].spec.kind {
            Kind::Call => "call",
            Kind::Workflow | Kind::Generated => "generation",
            _ => "attempt",
        };
        let tries = match (step.attempts, step.waits) {
            (0, _) => String::new(),
            (attempts, 0) => count(attempts, noun),
            (attempts, waits) => format!("{}, {}", count(attempts, noun), count(waits, "wait")),
        };
        let status = match state.steps[&step.path].phase {
            Phase::Done(_, Completion::Gap) => "gap accepted",
            Phase::Done(_, Completion::GaveUp) => "failed, a gap",
            _ => step.status,
        };
        let (time, cost) =
            totals.get(&step.path).map(|total| (total.time_text(), total.cost_text())).unwrap_or_default();
        rows.push(vec![with_item(&step.path, step.item.as_deref()), status.into(), tries, time, cost]);
        let told = attempts.remove(&step.path).filter(|all| {
            all.len() > 1
                || all[0].1.engine.is_some()
                || matches!(all[0].0.status, ActivityStatus::Failed | ActivityStatus::Lost)
        });
        if let Some(told) = told {
            rows.extend(told.into_iter().map(attempt_row));
        }
    }
    table(&rows) + &engines(account)
}

pub fn engines(account: &Account) -> String {
    let mut rows = vec![["ENGINE", "ATTEMPTS", "TIME", "COST", "TOKENS"].map(String::from).to_vec()];
    rows.extend(account.by_engine().iter().map(|(engine, total)| {
        let tokens = total.tokens.map_or("?".into(), |tokens| tokens.to_string());
        vec![engine.to_string(), total.attempts.to_string(), total.time_text(), total.cost_text(), tokens]
    }));
    let all = account.total();
    let engines = if rows.len() > 1 { format!("\n{}", table(&rows)) } else { String::new() };
    engines
        + if all.unpriced + all.untimed > 0 {
            "\n? is unknown: no cost was reported, or the attempt was lost or has not ended.\n"
        } else {
            ""
        }
}
