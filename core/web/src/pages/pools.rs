//! The pools, with what each has spent day by day.

use super::{Kind, ON_A_PAGE, Page, Paged, Shared, frame, pager, words};
use crate::guard::Visitor;
use crate::problem::Answer;
use axum::extract::{Query, State};
use maud::{Markup, html};
use recoup_common::text::amount;
use recoup_ledger::access::Role;
use recoup_ledger::clock::timestamp;
use recoup_ledger::pools::{self, PoolReport};
use recoup_projector::Label;
use recoup_projector::pools::{PoolCommit, PoolEvent, Pools, tell};
use std::collections::BTreeMap;

const DAYS_SHOWN: usize = 14;

/// What was spent, by date.
type Days = BTreeMap<String, f64>;

pub async fn page(State(app): Shared, visitor: Visitor, Query(Paged { page }): Query<Paged>) -> Answer<Page> {
    visitor.needs(Role::View)?;
    let reports = app.host.pools().await?;
    let (commits, _) = pools::history(app.host.ledger()).await?;
    let spending = by_day(&commits);
    let content = html! {
        main.narrow {
            h1 { @if reports.is_empty() { "There is no pool" } @else { "Pools" } }
            @for pool in reports.chunks(ON_A_PAGE).nth(page).unwrap_or_default() { (render(pool, spending.get(&pool.pool))) }
            (pager("?page=", page, reports.len().div_ceil(ON_A_PAGE)))
        }
    };
    Ok(frame("Pools", Some(&visitor), Kind::Still, content))
}

fn by_day(commits: &[PoolCommit]) -> BTreeMap<Label, Days> {
    let mut spending = BTreeMap::<_, Days>::new();
    let mut before = Pools::default();
    for commit in commits {
        for event in &commit.events {
            if let PoolEvent::Settled { amount: spent, .. } = event {
                for pool in tell(&before, event).into_iter().flat_map(|(pools, _)| pools) {
                    let date = timestamp(commit.at).split('T').next().unwrap_or_default().to_owned();
                    *spending.entry(pool).or_default().entry(date).or_default() += amount(*spent);
                }
            }
            before.apply(event, commit.at);
        }
    }
    spending
}

fn render(pool: &PoolReport, days: Option<&Days>) -> Markup {
    let days: Vec<_> =
        days.into_iter().flatten().rev().filter(|(_, spent)| **spent > 0.0).take(DAYS_SHOWN).collect();
    let most = days.iter().map(|(_, spent)| **spent).fold(0.0, f64::max);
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
