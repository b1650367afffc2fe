//! All failures in one place, by step.

use super::words::{name, text};
use super::{Decisions, keep, left_out, sort_by_step};
use crate::{Account, Activity, ActivityKind, ActivityStatus, Labels};
use maud::{Markup, html};
use std::collections::{BTreeMap, HashMap, HashSet};

const MOST_FAILURES: usize = 500;

/// Whatever failed or was lost, in the order that it ended.
pub fn all(account: &Account) -> Vec<&Activity> {
    let failed = |it: &&Activity| matches!(it.status, ActivityStatus::Failed | ActivityStatus::Lost);
    let is_generation = |it: &Activity| matches!(it.kind, ActivityKind::Generation(_));
    let mut failures: Vec<_> = account.activities.iter().filter(failed).collect();
    // A generation that fails along with one of its steps only repeats what that step said.
    let told: HashSet<_> = failures.iter().filter(|it| !is_generation(it)).map(|it| it.ended_by).collect();
    failures.retain(|it| !is_generation(it) || !told.contains(&it.ended_by));
    failures.sort_by_key(|it| it.ended_by);
    failures
}

/// Why it failed, with a link to the whole message.
pub fn reason(failure: &Activity, decisions: &Decisions) -> Markup {
    html! { samp { (text(&failure.note)) } " " (decisions.link(failure.ended_by.unwrap_or(failure.seq))) }
}

/// Which of its step's tries it was.
pub fn occasion(failure: &Activity) -> String {
    match &failure.kind {
        ActivityKind::Attempt(attempt) => match &attempt.engine {
            Some(engine) => format!("attempt {} on {engine}", attempt.number),
            None => format!("attempt {}", attempt.number),
        },
        ActivityKind::Generation(number) => format!("generation {number}"),
        ActivityKind::Exception(number) => format!("exception {number}"),
        ActivityKind::Undo => "compensation".into(),
        _ => "wait".into(),
    }
}

pub fn render(account: &Account, decisions: &Decisions, labels: &Labels) -> Markup {
    let mut failures = all(account);
    let last: HashMap<_, _> = failures.iter().map(|it| (&it.step, it.ended_by)).collect();
    let dropped = keep(&mut failures, MOST_FAILURES, |it| last[&it.step] == it.ended_by);
    let mut steps = BTreeMap::<_, Vec<_>>::new();
    for failure in failures {
        steps.entry(&failure.step).or_default().push(failure);
    }
    let mut steps = Vec::from_iter(steps);
    sort_by_step(&mut steps, account, |(step, _)| step);
    html! {
        @for (step, failures) in steps {
            div.failures {
                h3 { (name(step, labels)) }
                dl.basis {
                    @for failure in failures {
                        dt { (text(&occasion(failure))) } dd { (reason(failure, decisions)) }
                    }
                }
            }
        }
        (left_out(dropped, "failure", "the latest, with a step's last failure before any earlier one"))
    }
}
