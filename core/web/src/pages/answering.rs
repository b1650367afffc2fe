//! Taking a gate's form, and asking again before a response that cannot be taken back.

use super::forms::{Posted, confirmation, label};
use super::gate::{self, MOST_AT_ONCE, View};
use super::{Kind, Page, Shared, frame, sentence, step, words};
use crate::App;
use crate::guard::Visitor;
use crate::problem::{Answer, Problem};
use axum::extract::{Form, Path, Query, State};
use axum::response::{IntoResponse, Redirect};
use maud::html;
use recoup_ledger::Checkpoint;
use recoup_ledger::access::{Role, binding};
use recoup_projector::display::{count, lasting};
use recoup_projector::{Diagnosis, Digest, GateId, Offer};
use std::collections::{BTreeMap, HashMap};

const UNDOS_SHOWN: usize = 100;

/// The runs that a form is about, each with the numbers of its gates.
type Subjects = Vec<(Checkpoint, Vec<u32>)>;

pub async fn answer(
    State(app): Shared,
    visitor: Visitor,
    Path(path): Path<HashMap<String, String>>,
    Query(view): Query<View>,
    Form(posted): Form<Vec<(String, String)>>,
) -> Answer {
    let (id, posted) = (gate::subject(&visitor, &path)?, Posted(posted));
    if visitor.holder.gate().is_none() {
        visitor.needs(Role::Answer)?;
    }
    visitor.check_form(posted.get("key"))?;
    match take(&app, &visitor, &id, &posted).await {
        Ok(Some(question)) => Ok(question.into_response()),
        Ok(None) => Ok(Redirect::to("?").into_response()),
        Err(Problem(status, why)) => {
            let notice = html! { p.notice.failed role="alert" { (words(&sentence(&why))) } };
            Ok((status, gate::render(&app, &visitor, &id, &view, notice, &posted).await?).into_response())
        }
    }
}

/// Gives a page if it must ask again first.
async fn take(app: &App, visitor: &Visitor, id: &GateId, posted: &Posted) -> Answer<Option<Page>> {
    let words = posted.words()?;
    let subjects = as_shown(app, visitor, id, posted).await?;
    let is_in_doubt = |(run, gates): &(Checkpoint, Vec<u32>)| {
        gates.iter().any(|it| run.state().gates[it].diagnosis == Diagnosis::InDoubt)
    };
    let (is_in_doubt, all) =
        (subjects.iter().any(is_in_doubt), subjects.iter().map(|it| it.1.len()).sum::<usize>());
    if is_in_doubt && all > 1 {
        return Err(Problem::bad("work in doubt is answered one gate at a time"));
    }
    let is_grave = words.response == Offer::Reject || (words.response == Offer::Fixed && is_in_doubt);
    if is_grave && posted.get("sure") != Some(&stakes(&subjects, words.response)) {
        return ask_again(visitor, &subjects, posted, words.response).await.map(Some);
    }
    let mut refusals = Vec::new();
    for (run, gates) in &subjects {
        // Rejecting one gate ends its run, and closes the others.
        for number in gates.iter().take(if words.response == Offer::Reject { 1 } else { all }) {
            match app.respond(visitor, &run.state().gate_id(*number), &words).await {
                Ok(receipt) if receipt.repeated => {
                    refusals.push(Problem::conflict("this answer had been given already"))
                }
                Ok(_) => {}
                Err(problem) => refusals.push(problem),
            }
        }
    }
    let refused = refusals.len();
    match refusals.into_iter().next() {
        None => Ok(None),
        Some(problem) if all == 1 => Err(problem),
        Some(Problem(status, why)) => Err(Problem(
            status,
            format!("{} of {all} gates took your answer, and {refused} did not: {why}", all - refused),
        )),
    }
}

/// An answer is only for the gates that its form showed, and a link's only for its own.
async fn as_shown(app: &App, visitor: &Visitor, id: &GateId, posted: &Posted) -> Answer<Subjects> {
    let changed = || Problem::conflict("this is not the gate that your page showed, so look at it again");
    let mut by_run = BTreeMap::<_, Vec<_>>::new();
    for (place, entry) in posted.get("gates").ok_or_else(changed)?.split(' ').enumerate() {
        let (gate, shown) = entry.split_once('=').ok_or_else(changed)?;
        let gate: GateId = gate.parse()?;
        if place >= MOST_AT_ONCE || (gate != *id && (place == 0 || visitor.holder.gate().is_some())) {
            return Err(changed());
        }
        by_run.entry(gate.run).or_default().push((gate.number, shown));
    }
    let mut subjects = Vec::new();
    for (run, gates) in by_run {
        let run = Checkpoint::load(app.host.ledger(), run.as_str()).await?;
        if !gates
            .iter()
            .all(|(number, shown)| binding(run.state(), *number).is_some_and(|it| it.short() == *shown))
        {
            return Err(changed());
        }
        subjects.push((run, gates.into_iter().map(|(number, _)| number).collect()));
    }
    Ok(subjects)
}

/// Stands for what a person is told before they confirm. If other work would be undone by then, they are asked again.
fn stakes(subjects: &Subjects, offer: Offer) -> String {
    let runs = subjects.iter().filter(|_| offer == Offer::Reject).map(|(run, _)| run.state());
    let work =
        runs.flat_map(|run| run.standing_work().map(|it| format!("{} {} {}", run.run, it.step, it.attempt)));
    Digest::of(work).short()
}

async fn ask_again(visitor: &Visitor, subjects: &Subjects, posted: &Posted, offer: Offer) -> Answer<Page> {
    let (first, numbers) = &subjects[0];
    let gate = first.outline(numbers[0]).await?;
    let mut work = Vec::new();
    for (run, _) in subjects.iter().filter(|_| offer == Offer::Reject) {
        work.extend(run.standing_work().await?.into_iter().map(|it| (&run.state().run, it)));
    }
    let runs =
        if subjects.len() == 1 { format!("all of {}", gate.run) } else { count(subjects.len(), "run") };
    let content = html! {
        main.narrow {
            @if offer == Offer::Reject {
                @if posted.get("sure").is_some() { p.notice.gate role="alert" { "The run has gone on since you were asked." } }
                h1 { "End " (words(&runs)) "?" }
                @if work.is_empty() { p { "There is no work to undo." } } @else { p { "This undoes " (count(work.len(), "step")) ":" } }
                ul.cards {
                    @for (run, (path, item)) in work.iter().take(UNDOS_SHOWN) {
                        li { (words(run.as_str())) " · " (step(path, item.as_deref())) }
                    }
                    @if work.len() > UNDOS_SHOWN { li { "and " (work.len() - UNDOS_SHOWN) " more" } }
                }
                @if let Some(it) = lasting(subjects.iter().map(|(run, _)| run.lasting_work()).sum()) { p { (it) } }
            } @else {
                h1 { "Run " (step(&gate.step, gate.item.as_deref())) " again?" }
                p { "If it did take effect, that may then happen twice." }
            }
            (confirmation(posted, label(offer, &gate), &stakes(subjects, offer)))
        }
    };
    Ok(frame("Are you sure?", Some(visitor), Kind::Still, content))
}
