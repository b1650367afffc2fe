//! The post-mortem as one HTML page. All text passes through `html!`, which escapes it, and users'
//! text through [`words`] as well.

mod axis;
mod budgets;
mod decisions;
mod failures;
mod gates;
mod headline;
mod next;
mod spending;
mod timeline;
mod words;

use crate::{Account, Difference, History, Labels, Record, Subject};
use axis::Axis;
use base64::prelude::{BASE64_STANDARD, Engine};
use budgets::BudgetChart;
use decisions::Decisions;
use headline::Headline;
use maud::{DOCTYPE, Markup, PreEscaped, html};
pub use next::Advice;
use recoup_projector::display::{count, harmless, status};
use recoup_projector::{RunId, State, StepPath, Time};
use sha2::{Digest, Sha256};
use std::collections::HashMap;
use timeline::Reroute;

/// The style sheet of a report.
pub const STYLE: &str = include_str!("style.css");

impl Subject {
    /// Replays it, and tells it as an HTML page that makes no request and runs no script.
    ///
    /// The page's size is bounded. Of a long history it shows what matters most, and says what it leaves out.
    pub fn report(&self) -> Result<String, Difference> {
        self.report_with(&Labels::default(), |_, _| {})
    }

    /// As [`report`](Self::report), with each step's item beside its path.
    ///
    /// `advise` gets a run's last state, and says what a person can do next. The page opens with that.
    pub fn report_with(
        &self,
        labels: &Labels,
        advise: impl FnOnce(&State, &mut Advice),
    ) -> Result<String, Difference> {
        let page = match self {
            Self::Run(history) => Page::of_run(history, labels, advise)?,
            Self::Job(record) => Page::of_job(record, labels)?,
        };
        Ok(page.render().into_string())
    }
}

impl History {
    /// The body of its [report](Subject::report), for a page that has the report's [`STYLE`].
    pub fn report_body(&self, labels: &Labels) -> Result<String, Difference> {
        Ok(Page::of_run(self, labels, |_, _| {})?.body("Report").into_string())
    }
}

/// All that the page tells, whether of a run or of a job.
struct Page<'a> {
    name: &'a RunId,
    labels: &'a Labels,
    /// What the replay checked, such as `47 commits`.
    replayed: String,
    headline: Headline,
    next: Markup,
    account: Account,
    reroutes: Vec<Reroute>,
    charts: Vec<BudgetChart>,
    decisions: Decisions,
}

impl<'a> Page<'a> {
    fn of_run(
        history: &'a History,
        labels: &'a Labels,
        advise: impl FnOnce(&State, &mut Advice),
    ) -> Result<Self, Difference> {
        let state = history.replay()?;
        let account = Account::of(&history.commits);
        let headline = Headline::of_run(history, &state, &account, labels);
        let decisions = Decisions::of_run(history, labels, headline.decided_at);
        let mut advice = Advice::default();
        advise(&state, &mut advice);
        Ok(Self {
            name: &history.run,
            labels,
            replayed: count(history.commits.len(), "commit"),
            reroutes: Reroute::of_run(history),
            charts: BudgetChart::of_run(history, &state),
            next: advice.render(&state, &account, &decisions, labels),
            decisions,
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
            next: html! {},
            reroutes: Reroute::of_job(record),
            charts: BudgetChart::of_job(record),
            decisions: Decisions::of_job(record, &chain),
            account,
        })
    }

    /// Each section that has something to say, with its id and its title.
    fn sections(&self) -> Vec<(&'static str, &'static str, Markup)> {
        let Self { labels, account, decisions, .. } = self;
        let axis = Axis::of(account);
        let mut sections = vec![
            ("next", "What to do next", self.next.clone()),
            ("timeline", "Timeline", timeline::render(account, &self.reroutes, &axis, decisions, labels)),
            ("budgets", "Budgets", budgets::render(&self.charts, &axis, labels)),
            ("failures", "Failures", failures::render(account, decisions, labels)),
            ("gates", "Gates", gates::render(account, decisions, labels)),
            ("spending", "Cost and time", spending::render(account, decisions, labels)),
            ("decisions", "Decisions", decisions.render()),
        ];
        sections.retain(|(.., body)| !body.0.is_empty());
        sections
    }

    fn render(&self) -> Markup {
        let name = self.name;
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
                body { (self.body("Post-mortem")) }
            }
        }
    }

    fn body(&self, kind: &str) -> Markup {
        let Self { name, labels, account, decisions, .. } = self;
        let sections = self.sections();
        html! {
            header {
                p.eyebrow {
                    span.status.(self.headline.tone) { (status(self.headline.status)) }
                    span { (kind) } span { "Began " (date(account.began)) }
                }
                (self.headline.render(account, decisions, labels))
            }
            nav #sections aria-label="Sections" {
                @for (id, title, _) in &sections { a href={ "#" (id) } { (title) } }
            }
            main {
                @for (id, title, body) in &sections {
                    section id=(id) {
                        div.heading { h2 { (title) } a href="#sections" { "Sections" } }
                        (body)
                    }
                }
            }
            footer {
                "recoup replayed the " (self.replayed) " of " (words::text(name.as_str()))
                ", and the replay agrees. "
                "The history ends at " (date(account.until)) "."
            }
        }
    }
}

fn date(time: Time) -> String {
    let moment = i64::try_from(time.0).ok().and_then(|time| jiff::Timestamp::from_millisecond(time).ok());
    moment.map_or("an unknown date".into(), |moment| moment.strftime("%Y-%m-%d %H:%M:%S UTC").to_string())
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
