//! The open gates, grouped as in the terminal.

use super::{Kind, ON_A_PAGE, Page, Paged, Shared, ago, frame, pager, step, words};
use crate::guard::Visitor;
use crate::index::Card;
use crate::problem::Answer;
use axum::extract::{Query, State};
use maud::{Markup, html};
use recoup_ledger::access::Role;
use recoup_projector::display::count;
use recoup_projector::{Diagnosis, Time};

pub async fn page(State(app): Shared, visitor: Visitor, Query(Paged { page }): Query<Paged>) -> Answer<Page> {
    visitor.needs(Role::View)?;
    let index = app.index().await?;
    let (groups, now) = (index.groups(), app.host.ledger().now());
    let open: usize = groups.iter().map(Vec::len).sum();
    let content = html! {
        main.narrow {
            h1 { @if open == 0 { "Nothing waits for you" } @else { (count(open, "open gate")) } }
            ul.cards { @for group in groups.chunks(ON_A_PAGE).nth(page).unwrap_or_default() { (card(group, now)) } }
            (pager("/?page=", page, groups.len().div_ceil(ON_A_PAGE)))
        }
    };
    let title = if open == 0 { "Inbox".into() } else { format!("({open}) Inbox") };
    Ok(frame(&title, Some(&visitor), Kind::Live, content))
}

pub fn tone(diagnosis: Diagnosis) -> &'static str {
    if matches!(diagnosis, Diagnosis::Approval | Diagnosis::OverBudget) { "gate" } else { "failed" }
}

fn card(group: &[&Card], now: Time) -> Markup {
    let first = group[0];
    html! {
        li {
            a href={ "/gates/" (first.id) @if group.len() > 1 { "?alike=true" } } {
                span.eyebrow { span.status.(tone(first.diagnosis)) { (first.diagnosis) } span { (ago(first.opened, now)) } }
                b { (words(&first.gist)) }
                small {
                    (words(first.id.run.as_str())) " · " (step(&first.step, first.item.as_deref()))
                    @if group.len() > 1 { " and " (group.len() - 1) " more that failed alike" }
                }
            }
        }
    }
}
