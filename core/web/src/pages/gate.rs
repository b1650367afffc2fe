//! One gate's page: what is asked or what failed, and a way to give each response that it offers.

use super::forms::{self, Posted, hidden};
use super::inbox::tone;
use super::{Kind, Page, Shared, ago, frame, roughly, sentence, step, values, words};
use crate::App;
use crate::guard::Visitor;
use crate::index::Card;
use crate::problem::{Answer, Problem};
use axum::extract::{Path, Query, State};
use maud::{Markup, html};
use recoup_common::text::tail;
use recoup_ledger::access::{Role, binding};
use recoup_ledger::{Checkpoint, Gate, Shown};
use recoup_projector::display::{count, harmless, list};
use recoup_projector::{Cause, Diagnosis, GateId, Offer};
use serde::Deserialize;
use std::collections::HashMap;

/// The most gates that one form answers.
pub const MOST_AT_ONCE: usize = 1000;
const MEMBERS_SHOWN: usize = 20;
const LONGEST_MESSAGE: usize = 8000;

#[derive(Default, Deserialize)]
#[serde(default)]
pub struct View {
    page: usize,
    /// Whether the gates that failed alike are to be answered with it.
    alike: bool,
}

/// The gate that a request is about: its link's, or the one in its path.
pub fn subject(visitor: &Visitor, path: &HashMap<String, String>) -> Answer<GateId> {
    if let Some(gate) = visitor.holder.gate() {
        return Ok(gate.clone());
    }
    visitor.needs(Role::View)?;
    Ok(path.get("gate").map_or("", String::as_str).parse()?)
}

pub async fn page(
    State(app): Shared,
    visitor: Visitor,
    Path(path): Path<HashMap<String, String>>,
    Query(view): Query<View>,
) -> Answer<Page> {
    render(&app, &visitor, &subject(&visitor, &path)?, &view, html! {}, &Posted::default()).await
}

pub async fn render(
    app: &App,
    visitor: &Visitor,
    id: &GateId,
    view: &View,
    notice: Markup,
    typed: &Posted,
) -> Answer<Page> {
    let run = Checkpoint::load(app.host.ledger(), id.run.as_str()).await?;
    let bound =
        binding(run.state(), id.number).ok_or_else(|| Problem::absent(format!("there is no gate {id}")))?;
    let Some(gate) = run.gate(id.number).await? else { return closed(app, visitor, &run, id, notice).await };
    let is_a_person = visitor.holder.gate().is_none();
    let mut others: Vec<Card> = Vec::new();
    if view.alike && is_a_person {
        let index = app.index().await?;
        let group = index.groups().into_iter().find(|group| group.iter().any(|card| card.id == *id));
        others = group
            .into_iter()
            .flatten()
            .filter(|card| card.id != *id)
            .take(MOST_AT_ONCE - 1)
            .cloned()
            .collect();
    }
    let shown = std::iter::once((id, bound)).chain(others.iter().map(|card| (&card.id, card.binding)));
    let shown: Vec<_> = shown.map(|(id, binding)| format!("{id}={}", binding.short())).collect();
    let common = html! { (hidden("key", &visitor.form_key)) (hidden("gates", &shown.join(" "))) };
    let opened = ago(run.state().gates[&id.number].opened, app.host.ledger().now());
    let content = html! {
        main.narrow {
            (notice)
            (heading(&gate, is_a_person, &opened))
            @if !others.is_empty() { (members(&others)) }
            @if !is_a_person { (left_for_the_inbox(&run, id)) }
            (values::parts(&parts(&gate), view.page, &format!("?alike={}&page=", view.alike)))
            (facts(&gate, &run))
            @if !is_a_person || visitor.holder.may(Role::Answer) {
                (forms::offers(&gate, &common, typed))
            } @else {
                p.quiet { "Your token can look, and cannot answer." }
            }
        }
    };
    Ok(frame(&id.to_string(), Some(visitor), Kind::Still, content))
}

fn place(gate: &Gate, is_a_person: bool) -> Markup {
    html! {
        @if is_a_person { a href={ "/runs/" (gate.run) } { (words(gate.run.as_str())) } } @else { (words(gate.run.as_str())) }
        " · " (step(&gate.step, gate.item.as_deref()))
    }
}

fn heading(gate: &Gate, is_a_person: bool, opened: &str) -> Markup {
    let is_a_question = gate.diagnosis == Diagnosis::Approval;
    html! {
        p.eyebrow { span.status.(tone(gate.diagnosis)) { (gate.diagnosis) } span { (opened) } }
        h1 { @if is_a_question { (words(&gate.message)) } @else { (words(&sentence(&gate.why))) } }
        p.lede { (place(gate, is_a_person)) }
        // A diverged gate's message is its differences, which are among its parts.
        @if !is_a_question && gate.diagnosis != Diagnosis::Diverged && !gate.message.trim().is_empty() {
            pre { (harmless(tail(gate.message.trim_end(), LONGEST_MESSAGE))) }
        }
    }
}

fn members(others: &[Card]) -> Markup {
    html! {
        p.notice.gate { "Your answer also goes to " b { (count(others.len(), "other gate")) } " that failed alike. "
            a href="?" { "Answer this one alone." } }
        ul.members {
            @for card in others.iter().take(MEMBERS_SHOWN) {
                li { a href={ "/gates/" (card.id) } { (words(card.id.run.as_str())) " · " (step(&card.step, card.item.as_deref())) } }
            }
            @if others.len() > MEMBERS_SHOWN { li { "and " (others.len() - MEMBERS_SHOWN) " more" } }
        }
    }
}

/// Gates that failed alike share one notification, whose link is for one of them.
fn left_for_the_inbox(run: &Checkpoint, id: &GateId) -> Markup {
    let state = run.state();
    let likeness = |number: u32| state.gates.get(&number)?.likeness;
    let is_alike = |other: &u32| {
        *other != id.number && likeness(*other).is_some_and(|it| Some(it) == likeness(id.number))
    };
    let others = state.open_gates().into_iter().filter(is_alike).count();
    html! {
        @if others > 0 {
            p.notice.gate { "This link does not answer " (count(others, "other gate")) " that failed alike. The inbox does." }
        }
    }
}

fn parts(gate: &Gate) -> Vec<Shown> {
    gate.shown().into_iter().chain(gate.changes()).collect()
}

fn facts(gate: &Gate, run: &Checkpoint) -> Markup {
    let mut left = gate.budgets_left();
    left.extend(
        run.state()
            .deadline()
            .map(|it| format!("{} until the run times out", roughly(it - run.ledger().now()))),
    );
    let earlier: Vec<_> = gate.responses.iter().map(|past| format!("{} by {}", past.kind, past.by)).collect();
    let verdict = if gate.offers.contains(&Offer::Retry) { "Offered" } else { "Not offered" };
    let facts = [
        ("Why", matches!(gate.cause, Cause::ApprovedOther { .. }).then(|| sentence(&gate.why))),
        ("Missing", Some(list(&gate.missing))),
        ("Retry", gate.is_about_a_failure().then(|| format!("{verdict}: {}.", gate.diagnosis.on_retry()))),
        ("Send back", gate.obstacle_worth_telling().map(|why| format!("Not offered: {why}."))),
        (
            "Decline",
            Some(list(&gate.stays)).filter(|it| !it.is_empty()).map(|it| format!("It would not undo {it}.")),
        ),
        ("Pool", gate.pool_command(None).map(|command| format!("To let it in, give: {command}"))),
        ("Earlier", Some(list(&earlier))),
        ("Left", Some(left.join(", "))),
    ];
    html! {
        dl.facts {
            @for (name, value) in facts {
                @if let Some(value) = value.filter(|value| !value.is_empty()) { dt { (name) } dd { (words(&value)) } }
            }
        }
    }
}

async fn closed(app: &App, visitor: &Visitor, run: &Checkpoint, id: &GateId, notice: Markup) -> Answer<Page> {
    let (state, is_a_person) = (run.state(), visitor.holder.gate().is_none());
    let gate = run.outline(id.number).await?;
    let answer = match &state.gates[&id.number].answer {
        Some(answer) => Some(run.mask(&answer.to_string()).await?),
        None => None,
    };
    let is_left =
        state.is_ready() && !(app.is_watching && state.setup.workflow.is_some()) && !run.is_driven().await?;
    let content = html! {
        main.narrow {
            (notice)
            h1 { @if answer.is_some() { "This gate is answered" } @else { "This gate has closed" } }
            p.lede { (place(&gate, is_a_person)) }
            p { (words(&answer.map_or("Nobody answered it".into(), |answer| format!("The answer: {answer}")))) "." }
            @if is_left && is_a_person { p.quiet { "The run goes on once a watcher or its program drives it." } }
            @if is_a_person { p { a href="/" { "Back to the inbox" } } } @else { (left_for_the_inbox(run, id)) }
        }
    };
    Ok(frame(&id.to_string(), Some(visitor), Kind::Still, content))
}
