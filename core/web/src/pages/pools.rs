//! The pools, with what each has spent day by day.

use super::{Kind, ON_A_PAGE, Page, Paged, Shared, frame, pager, words};
use crate::guard::Visitor;
use crate::problem::Answer;
use axum::extract::{Query, State};
use maud::{Markup, html};
use recoup_ledger::access::Role;
use recoup_ledger::pools::{DailySpending, PoolReport};

const DAYS_SHOWN: usize = 14;

pub async fn page(State(app): Shared, visitor: Visitor, Query(Paged { page }): Query<Paged>) -> Answer<Page> {
    visitor.needs(Role::View)?;
    let reports = app.host.pools().await?;
    let mut spending = app.spending.lock().await;
    spending.catch_up(app.host.ledger()).await?;
    let content = html! {
        main.narrow {
            h1 { @if reports.is_empty() { "There is no pool" } @else { "Pools" } }
            @for pool in reports.chunks(ON_A_PAGE).nth(page).unwrap_or_default() { (render(pool, &spending)) }
            (pager("?page=", page, reports.len().div_ceil(ON_A_PAGE)))
        }
    };
    Ok(frame("Pools", Some(&visitor), Kind::Still, content))
}

fn render(pool: &PoolReport, spending: &DailySpending) -> Markup {
    let days: Vec<_> = spending.of(&pool.pool).take(DAYS_SHOWN).collect();
    let most = days.iter().map(|(_, spent)| *spent).fold(0.0, f64::max);
    html! {
        h2 { (words(pool.pool.as_str())) }
        dl.facts {
            dt { "Spent" }
            dd {
                (format!("{:.2}", pool.spent))
                @if let Some(limit) = pool.cost { " of " (format!("{limit:.2}")) }
                @if let Some(turns) = &pool.turns { ", until " (turns) }
                @if pool.reserved > 0.0 { ", with " (format!("{:.2}", pool.reserved)) " reserved" }
                @if pool.in_doubt { ", and counted as spent, since some of its record was lost" }
            }
            dt { "Running" } dd { (pool.running) @if let Some(most) = pool.concurrency { " of " (most) } ", with " (pool.waiting) " waiting" }
            @if let Some(rate) = &pool.rate { dt { "Rate" } dd { (rate) } }
            @if let Some(until) = &pool.closed_until { dt { "Closed" } dd { "until " (until) } }
        }
        table.plain {
            @for (date, spent) in days {
                tr { th scope="row" { (date) } td { meter value=(spent) max=(most) aria-hidden="true" {} } th scope="row" { (format!("{spent:.2}")) } }
            }
        }
    }
}
