//! The list of runs.

use super::{Kind, ON_A_PAGE, Page, Shared, ago, frame, pager, words};
use crate::guard::Visitor;
use crate::problem::{Answer, Problem};
use axum::extract::{Query, State};
use maud::html;
use percent_encoding::{NON_ALPHANUMERIC, utf8_percent_encode};
use recoup_ledger::WaitsFor;
use recoup_ledger::access::Role;
use recoup_projector::display::{count, list};
use recoup_projector::{Cost, Status};
use serde::Deserialize;

const STATUSES: [&str; 9] = [
    "running",
    "escalated",
    "parked",
    "compensating",
    "completed",
    "rejected",
    "timed-out",
    "cancelled",
    "failed",
];

#[derive(Default, Deserialize)]
#[serde(default)]
pub struct Filter {
    id: String,
    status: String,
    page: usize,
}

fn tone(status: Status) -> &'static str {
    match status {
        Status::Completed | Status::Running => "done",
        Status::Escalated | Status::Parked => "gate",
        Status::Cancelled => "stopped",
        _ => "failed",
    }
}

pub async fn page(State(app): Shared, visitor: Visitor, Query(filter): Query<Filter>) -> Answer<Page> {
    visitor.needs(Role::View)?;
    let Filter { id, status, page } = &filter;
    let wanted =
        Some(status.as_str()).filter(|it| !it.is_empty()).map(|it| serde_json::from_value(it.into()));
    let wanted = wanted.transpose().map_err(|_| Problem::bad("there is no such status"))?;
    let (total, runs) =
        app.index().await?.runs(wanted, id.trim(), page.saturating_mul(ON_A_PAGE), ON_A_PAGE).await?;
    let now = app.host.ledger().now();
    let base = format!("/runs?id={}&status={status}&page=", utf8_percent_encode(id, NON_ALPHANUMERIC));
    let content = html! {
        main.narrow {
            h1 { (count(total, "run")) }
            form.inline {
                label { "Its id has" input type="search" name="id" value=(id); }
                label {
                    "Status"
                    select name="status" { option value="" { "any" } @for it in STATUSES { option selected[it == status] { (it) } } }
                }
                button { "Filter" }
            }
            ul.cards {
                @for run in &runs {
                    li { a href={ "/runs/" (run.run) } {
                        span.eyebrow {
                            span.status.(tone(run.status)) { (serde_json::json!(run.status).as_str().unwrap_or_default()) }
                            span { "started " (ago(run.started, now)) }
                            @if let Some(cost @ Cost(1..)) = run.cost { span { "cost " (cost) } }
                        }
                        b { (words(run.run.as_str())) }
                        @if let (Status::Running, Some(why), []) = (run.status, run.undriven, &run.waits_for[..]) {
                            small { "Nothing drives it: " (why) }
                        }
                        @if !run.waits_for.is_empty() {
                            small { "Waits for " (words(&list(&WaitsFor::all(&run.run, run.waits_for.clone())))) }
                        }
                    } }
                }
            }
            (pager(&base, *page, total.div_ceil(ON_A_PAGE)))
        }
    };
    Ok(frame("Runs", Some(&visitor), Kind::Live, content))
}
