//! The post-mortem as one HTML page. All text passes through `html!`, which escapes it.

mod axis;
mod budgets;
mod decisions;
mod headline;
mod spending;
mod timeline;

use crate::{Account, Difference, History, Labels, Record, Subject};
use axis::Axis;
use base64::prelude::{BASE64_STANDARD, Engine};
use budgets::BudgetChart;
use decisions::Decisions;
use headline::Headline;
use maud::{DOCTYPE, Markup, PreEscaped, html};
use recoup_projector::display::{count, harmless, status};
use recoup_projector::{RunId, StepPath, Time};
use sha2::{Digest, Sha256};
use std::collections::HashMap;
use timeline::Reroute;

const STYLE: &str = include_str!("style.css");

impl Subject {
    /// Replays it, and tells it as an HTML page that makes no request and runs no script.
    ///
    /// The page's size is bounded. Of a long history it shows what matters most, and says what it leaves out.
    pub fn report(&self) -> Result<String, Difference> {
        self.report_labelled(&Labels::default())
    }

    /// As [`report`](Self::report), with each step's item beside its path.
    pub fn report_labelled(&self, labels: &Labels) -> Result<String, Difference> {
        let page = match self {
            Self::Run(history) => Page::of_run(history, labels)?,
            Self::Job(record) => Page::of_job(record, labels)?,
        };
        // Control characters would hide or reorder text here, as they do in a terminal.
        Ok(harmless(&page.render().into_string()))
    }
}

/// All that the page tells, whether of a run or of a job.
struct Page<'a> {
    name: &'a RunId,
    labels: &'a Labels,
    /// What the replay checked, such as `47 commits`.
    replayed: String,
    headline: Headline,
    account: Account,
    reroutes: Vec<Reroute>,
    charts: Vec<BudgetChart>,
    decisions: Decisions,
}

impl<'a> Page<'a> {
    fn of_run(history: &'a History, labels: &'a Labels) -> Result<Self, Difference> {
        let state = history.replay()?;
        let account = Account::of(&history.commits);
        let headline = Headline::of_run(history, &state, &account, labels);
        Ok(Self {
            name: &history.run,
            labels,
            replayed: count(history.commits.len(), "commit"),
            reroutes: Reroute::of_run(history),
            charts: BudgetChart::of_run(history, &state),
            decisions: Decisions::of_run(history, labels, headline.decided_at),
            headline,
            account,
        })
    }

    fn of_job(record: &'a Record, labels: &'a Labels) -> Result<Self, Difference> {
        let chain = record.replay()?;
        let account = Account::of_record(record);
        Ok(Self {
            name: &record.entries()[0].job,
            labels,
            replayed: count(record.entries().len(), "attempt"),
            headline: Headline::of_job(&record.entries()[0].job, &chain),
            reroutes: Reroute::of_job(record),
            charts: BudgetChart::of_job(record),
            decisions: Decisions::of_job(record, &chain),
            account,
        })
    }

    fn render(&self) -> Markup {
        let Self { name, labels, account, decisions, .. } = self;
        let axis = Axis::of(account);
        let style = harmless(STYLE);
        let policy = format!(
            "default-src 'none'; style-src 'sha256-{}'; img-src data:; base-uri 'none'; form-action 'none'",
            BASE64_STANDARD.encode(Sha256::digest(&style))
        );
        html! {
            (DOCTYPE)
            html lang="en" {
                head {
                    meta charset="utf-8";
                    meta http-equiv="Content-Security-Policy" content=(policy);
                    meta name="viewport" content="width=device-width, initial-scale=1";
                    title { (name) ": post-mortem" }
                    // Or the browser asks the page's server for an icon.
                    link rel="icon" href="data:,";
                    style { (PreEscaped(style)) }
                }
                body {
                    header {
                        p.eyebrow {
                            span.status.(self.headline.tone) { (status(self.headline.status)) }
                            span { "Post-mortem" } span { (date(account.began)) }
                        }
                        (self.headline.render(account, decisions))
                    }
                    main {
                        (timeline::render(account, &self.reroutes, &axis, decisions, labels))
                        (budgets::render(&self.charts, &axis, labels))
                        (headline::gates(account, decisions, labels))
                        (spending::render(account, decisions, labels))
                        (decisions.render())
                    }
                    footer {
                        "recoup replayed the " (self.replayed) " of " (name) ", and the replay agrees. "
                        "The history ends at " (date(account.until)) "."
                    }
                }
            }
        }
    }
}

fn date(time: Time) -> String {
    let moment = i64::try_from(time.0).ok().and_then(|time| jiff::Timestamp::from_millisecond(time).ok());
    moment.map_or("an unknown date".into(), |moment| moment.strftime("%Y-%m-%d %H:%M:%S UTC").to_string())
}

/// The rules' own words, in which backticks mark code.
fn prose(text: &str) -> Markup {
    html! { @for (place, part) in text.split('`').enumerate() { @if place % 2 == 1 { code { (part) } } @else { (part) } } }
}

/// Sorts steps as they began, each beneath the step that holds it, and items by number.
fn sort_by_step<T>(items: &mut [T], account: &Account, step: impl Fn(&T) -> &StepPath) {
    let lineage = |step: &StepPath| Vec::from_iter([step.clone()].into_iter().chain(step.ancestors()));
    let mut order = HashMap::new();
    for (began, activity) in account.activities.iter().enumerate() {
        for step in lineage(&activity.step) {
            order.entry(step).or_insert(began);
        }
    }
    let rank = |step: &StepPath| {
        (step.parent().and_then(|_| step.name().parse::<u32>().ok()), order.get(step).copied())
    };
    items.sort_by_cached_key(|item| lineage(step(item)).iter().rev().map(rank).collect::<Vec<_>>());
}

/// Keeps the `most` items that weigh most, in their order; the later wins a tie. Gives how many it drops.
fn keep<T, W: Ord>(items: &mut Vec<T>, most: usize, weight: impl Fn(&T) -> W) -> usize {
    let dropped = items.len().saturating_sub(most);
    let mut weighed: Vec<_> = items.drain(..).enumerate().collect();
    weighed.sort_by_cached_key(|(_, item)| weight(item));
    let mut kept = weighed.split_off(dropped);
    kept.sort_by_key(|(place, _)| *place);
    items.extend(kept.into_iter().map(|(_, item)| item));
    dropped
}

/// Owns up to what [`keep`] dropped.
fn left_out(dropped: usize, noun: &str, kept: &str) -> Markup {
    html! { @if dropped > 0 { p.note.omission { "This leaves out " (count(dropped, noun)) ", and keeps " (kept) "." } } }
}
