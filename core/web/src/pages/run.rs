//! One run: what can be done about it now, its report and its logs.

use super::forms::{Posted, confirmation, hidden};
use super::{Kind, Page, Paged, Shared, frame, pager, step, words};
use crate::guard::Visitor;
use crate::problem::{Answer, Problem};
use axum::extract::{Form, Path, Query, State};
use axum::http::StatusCode;
use axum::response::{IntoResponse, Redirect};
use maud::{Markup, PreEscaped, html};
use recoup_common::text::tail;
use recoup_engines::logs::{Live, iterations};
use recoup_ledger::access::Role;
use recoup_ledger::successor::Successor;
use recoup_ledger::{Checkpoint, runs};
use recoup_projector::display::{count, harmless};
use recoup_replay::{Account, Labels};
use recoup_workflow::Rerun;

const GATES_SHOWN: usize = 10;
const STEPS_SHOWN: usize = 200;
const LOGS_ON_A_PAGE: usize = 20;
const LONGEST_LOG: usize = 16 << 10;

pub async fn page(State(app): Shared, visitor: Visitor, Path(id): Path<String>) -> Answer<Page> {
    visitor.needs(Role::View)?;
    let ledger = app.host.ledger();
    let (run, history) = (Checkpoint::load(ledger, &id).await?, runs::history(ledger, &id).await?);
    let labels = Labels::new(&history, run.items().await?);
    // A long history takes a while to replay, and other pages must not wait for that.
    let report =
        tokio::task::spawn_blocking(move || history.report_body(&labels).map_err(|it| it.to_string())).await;
    let report = report.map_err(|it| it.to_string()).and_then(|report| report);
    let report = report
        .map_err(|why| Problem(StatusCode::INTERNAL_SERVER_ERROR, format!("the replay differs: {why}")))?;
    let content = html! { (now(&run, &visitor).await?) (PreEscaped(report)) };
    Ok(frame(&id, Some(&visitor), Kind::Live, content))
}

async fn now(run: &Checkpoint, visitor: &Visitor) -> Answer<Markup> {
    let (state, open) = (run.state(), run.state().open_gates());
    let mut gates = Vec::new();
    for number in open.iter().take(GATES_SHOWN) {
        gates.push(run.outline(*number).await?);
    }
    Ok(html! {
        div.now {
            @for gate in &gates {
                p.notice.gate { a href={ "/gates/" (gate.id) } { "Answer " (step(&gate.step, gate.item.as_deref())) } " · " (gate.diagnosis) }
            }
            @if open.len() > GATES_SHOWN { p { a href="/" { (count(open.len() - GATES_SHOWN, "more gate")) " in the inbox" } } }
            @if let Some(next) = &state.successor { p.notice.done { "It goes on as " a href={ "/runs/" (next) } { (words(next.as_str())) } "." } }
            form.inline method="post" {
                (hidden("key", &visitor.form_key))
                @if visitor.holder.may(Role::Admin) && state.ending.is_none() {
                    button.grave name="action" value="cancel" { "Cancel" }
                } @else if visitor.holder.may(Role::Admin) && state.successor.is_none() {
                    label { "From this step, or else where it stopped" input name="from" autocapitalize="off"; }
                    button name="action" value="rerun" { "Run again" }
                }
                a href={ "/runs/" (state.run) "/logs" } { "Logs" }
            }
        }
    })
}

pub async fn change(
    State(app): Shared,
    visitor: Visitor,
    Path(id): Path<String>,
    Form(posted): Form<Vec<(String, String)>>,
) -> Answer {
    let posted = Posted(posted);
    visitor.needs(Role::Admin)?;
    visitor.check_form(posted.get("key"))?;
    let is_sure = posted.get("sure").is_some();
    let (question, button) = match posted.get("action") {
        Some("cancel") if is_sure => {
            return app.cancel(&visitor, &id).await.map(|_| Redirect::to("?").into_response());
        }
        Some("cancel") => (
            html! { h1 { "Cancel " (words(&id)) "?" } p { "Its steps are stopped, and nothing is undone." } },
            "Cancel it",
        ),
        Some("rerun") => {
            let how = Rerun {
                from: posted.get("from").map(|it| it.trim().into()),
                dry_run: !is_sure,
                ..Rerun::default()
            };
            let successor = app.rerun(&visitor, &id, how).await?;
            if is_sure {
                return Ok(Redirect::to("?").into_response());
            }
            (plan(&successor), "Run again")
        }
        _ => return Err(Problem::bad("there is no such action")),
    };
    let content = html! {
        main.narrow {
            (question)
            (confirmation(&posted, button, "yes"))
        }
    };
    Ok(frame("Are you sure?", Some(&visitor), Kind::Still, content).into_response())
}

fn plan(successor: &Successor) -> Markup {
    let (kept, others): (Vec<_>, Vec<_>) = successor.steps.iter().partition(|it| it.action == "keep");
    html! {
        h1 { "Go on as " (words(successor.run.as_str())) "?" }
        p { "It keeps " (count(kept.len(), "step")) ", and runs the rest." }
        table.plain {
            @for it in others.iter().take(STEPS_SHOWN) {
                tr { th scope="row" { @if it.action == "ask" { "Asks first" } @else { "Runs" } } td { (step(&it.step, it.item.as_deref())) } }
            }
        }
        @if others.len() > STEPS_SHOWN { p { "And " (others.len() - STEPS_SHOWN) " more." } }
    }
}

pub async fn logs(
    State(app): Shared,
    visitor: Visitor,
    Path(id): Path<String>,
    Query(Paged { page }): Query<Paged>,
) -> Answer<Page> {
    visitor.needs(Role::View)?;
    let ledger = app.host.ledger();
    let account = Account::of(&runs::history(ledger, &id).await?.commits);
    let run = Checkpoint::load(ledger, &id).await?;
    let (live, all) = (Live::of(&run), iterations(&account).collect::<Vec<_>>());
    let mut entries = Vec::new();
    for (activity, _, iteration) in all.rchunks(LOGS_ON_A_PAGE).nth(page).unwrap_or_default().iter().rev() {
        entries.push(live.entry(activity, *iteration).await?);
    }
    let secrets = run.journal().secrets().await?;
    let content = html! {
        main {
            h1 { "Logs of " a href={ "/runs/" (id) } { (words(&id)) } }
            p.quiet { @if all.is_empty() { "No step has started." } @else { "The latest comes first." } }
            @for entry in &entries {
                h3 { b { (step(&entry.step, entry.item.as_deref())) } " attempt " (entry.attempt) "." (entry.iteration) }
                small { (words(&secrets.mask(entry.ending.as_deref().unwrap_or("running")))) }
                @for text in [entry.log.stdout.as_str(), &entry.log.stderr, &entry.log.critique] {
                    @if !text.trim().is_empty() {
                        pre { @if text.len() > LONGEST_LOG { "… " } (harmless(tail(secrets.mask(text).trim_end(), LONGEST_LOG))) }
                    }
                }
            }
            (pager("?page=", page, all.len().div_ceil(LOGS_ON_A_PAGE)))
        }
    };
    Ok(frame(&format!("Logs of {id}"), Some(&visitor), Kind::Live, content))
}
