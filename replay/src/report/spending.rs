//! Cost and time by step, engine and attempt.

use super::words::{name, text};
use super::{Decisions, axis::percent, keep, left_out, sort_by_step};
use crate::{Account, Labels, Total};
use maud::{Markup, html};
use recoup_projector::display::count;

const MOST_STEPS: usize = 40;
const MOST_ATTEMPTS: usize = 300;

/// Cells for time and cost, each with its share of the whole.
fn cells(total: &Total, whole: &Total) -> Markup {
    let cell = |text: String, part: u64, whole: u64| {
        html! {
            td.number {
                (text)
                svg.share aria-hidden="true" {
                    @if part > 0 { rect width=(percent(100.0 * part as f64 / whole as f64)) height="100%" {} }
                }
            }
        }
    };
    html! {
        (cell(total.time_text(), total.time.0, whole.time.0)) (cell(total.cost_text(), total.cost.0, whole.cost.0))
    }
}

fn head(first: &str, second: &str) -> Markup {
    html! { thead { tr { th { (first) } th.number { (second) } th.number.measure { "Time" } th.number.measure { "Cost" } } } }
}

fn by_step(account: &Account, whole: &Total, labels: &Labels) -> Markup {
    let mut steps = Vec::from_iter(account.by_step());
    let dropped = keep(&mut steps, MOST_STEPS, |(_, total)| (total.cost, total.time));
    sort_by_step(&mut steps, account, |(step, _)| step);
    html! {
        table {
            (head("Step", "Attempts"))
            @for (step, total) in &steps {
                tr { td { (name(step, labels)) } td.number { (total.attempts) } (cells(total, whole)) }
            }
            @if steps.len() > 1 {
                tfoot { tr {
                    td { "All" } td.number { (whole.attempts) }
                    td.number { (whole.time_text()) } td.number { (whole.cost_text()) }
                } }
            }
        }
        (left_out(dropped, "step", "those that cost most and took longest"))
    }
}

fn by_engine(account: &Account, whole: &Total) -> Markup {
    let engines = account.by_engine();
    html! {
        @if !engines.is_empty() {
            table {
                (head("Engine", "Attempts"))
                @for (engine, total) in &engines {
                    tr {
                        td {
                            (text(engine.as_str()))
                            @if let Some(tokens) = total.tokens { small { (count(tokens, "token")) } }
                        }
                        td.number { (total.attempts) } (cells(total, whole))
                    }
                }
            }
        }
    }
}

fn by_attempt(account: &Account, whole: &Total, decisions: &Decisions, labels: &Labels) -> Markup {
    let mut attempts: Vec<_> = account.attempts().collect();
    let dropped = keep(&mut attempts, MOST_ATTEMPTS, |(activity, attempt)| (attempt.cost, activity.time()));
    html! {
        details.more {
            summary { "By attempt" }
            table {
                (head("Step", "Attempt"))
                @for (activity, attempt) in attempts {
                    tr {
                        td {
                            (name(&activity.step, labels))
                            @if let Some(engine) = &attempt.engine { " on " (text(engine.as_str())) }
                            small {
                                (text(&activity.note)) " "
                                (decisions.link(activity.ended_by.unwrap_or(activity.seq)))
                            }
                        }
                        td.number { (attempt.number) } (cells(&Total::default().with((activity, attempt)), whole))
                    }
                }
            }
            (left_out(dropped, "attempt", "those that cost most and took longest"))
        }
    }
}

pub fn render(account: &Account, decisions: &Decisions, labels: &Labels) -> Markup {
    let whole = account.total();
    html! {
        @if whole.attempts > 0 {
            (by_step(account, &whole, labels))
            (by_engine(account, &whole))
            (by_attempt(account, &whole, decisions, labels))
            p.note {
                "A step's row includes the steps inside it, and times add up also where steps ran at once."
                @if whole.unpriced + whole.untimed > 0 {
                    " " b { "?" } " is unknown: no cost was reported, or the attempt was lost or has not ended."
                }
            }
        }
    }
}
