//! What the page opens with: why the run ended or waits, and at what cost.

use super::words::{name, prose, text};
use super::{Decisions, failures};
use crate::{Account, ActivityKind, ActivityStatus, History, Labels, explain::held_to_the_end};
use maud::{Markup, html};
use recoup_projector::display::{count, gist, list, why};
use recoup_projector::reroute::{Choice, StopReason};
use recoup_projector::{
    Cause, Chain, Departure, Diagnosis, Ending, Event, Fate, GateState, Offer, Phase, RunId, Rung, State,
    Status, Suspicion, Undoing,
};

/// How many responses the opening words can tell.
const MOST_TOLD: usize = 3;

pub struct Headline {
    pub status: Status,
    pub tone: &'static str,
    /// The commit to read first.
    pub decided_at: Option<u64>,
    sentence: Markup,
    /// Whether to quote the last failure.
    tells_failure: bool,
    /// Until then, what would have changed the past would read as advice.
    has_ended: bool,
    /// Sentences on responses, gaps and compensation.
    besides: Vec<Markup>,
}

impl Headline {
    pub fn of_run(history: &History, state: &State, account: &Account, labels: &Labels) -> Self {
        let gate = deciding_gate(state);
        let status = state.status();
        let opening = gate.filter(|(_, gate)| gate.fate == Fate::Open).and_then(|(number, _)| {
            account
                .activities
                .iter()
                .find(|it| matches!(it.kind, ActivityKind::Gate(gate, _) if gate == number))
        });
        let job = state.steps.values().find(|step| step.spec.kind.terms().is_some_and(|it| it.standalone));
        let last_route = job.and_then(|job| job.chain.routes.last());
        let stopped = last_route.is_some_and(|route| matches!(route.routing.choice, Choice::Stop(_)));
        if let Some(job) = job.filter(|_| stopped && matches!(status, Status::Completed | Status::Failed)) {
            let decided_at = history.last_decision().filter(|_| status == Status::Failed);
            return Self { decided_at, ..Self::of_job(&state.run, &job.chain) };
        }
        // A lone gate's own question comes next on the page, and says more.
        let tells_failure = status != Status::Completed && state.open_gate_count() != 1;
        Self {
            status,
            tone: tone(status),
            decided_at: opening.map(|it| it.seq).or(history
                .last_decision()
                .filter(|_| !matches!(status, Status::Completed | Status::Running))),
            sentence: sentence(state, gate.map(|(_, gate)| gate), account, labels),
            tells_failure,
            has_ended: state.ending.is_some(),
            besides: [
                responses(history, state, labels),
                gaps(state, labels),
                doubts(state, labels),
                compensation(state, labels),
            ]
            .into_iter()
            .flatten()
            .collect(),
        }
    }

    pub fn of_job(job: &RunId, chain: &Chain) -> Self {
        let ends: Vec<_> = chain
            .links
            .iter()
            .filter_map(|it| Some(format!("{} {}", it.engine, it.dispatch.as_ref()?)))
            .collect();
        let last = chain.links.last();
        let (status, sentence) = match (chain.routes.last().map(|route| &route.routing.choice), last) {
            (Some(Choice::Stop(StopReason::Finished)), Some(last)) => {
                (Status::Completed, html! { var { (job) } " finished on " var { (last.engine) } "." })
            }
            (Some(Choice::Stop(StopReason::Cancelled)), _) => {
                (Status::Cancelled, html! { var { (job) } " was cancelled." })
            }
            (Some(Choice::Stop(stop)), _) => {
                (Status::Failed, html! { var { (job) } " stopped because " (text(&stop.to_string())) "." })
            }
            (Some(Choice::Next { .. }) | None, _) => {
                (Status::Running, html! { var { (job) } " has not ended." })
            }
        };
        let in_turn = (!ends.is_empty()).then(|| html! { "In turn: " (text(&list(&ends))) "." });
        Self {
            status,
            tone: tone(status),
            decided_at: Some(ends.len() as u64).filter(|_| status != Status::Completed),
            sentence,
            tells_failure: status != Status::Completed,
            has_ended: status != Status::Running,
            besides: Vec::from_iter(in_turn),
        }
    }

    pub fn render(&self, account: &Account, decisions: &Decisions, labels: &Labels) -> Markup {
        let total = account.total();
        let otherwise = self.decided_at.filter(|_| self.has_ended).map(|seq| (seq, decisions.otherwise(seq)));
        let last_failure = failures::all(account).pop().filter(|_| self.tells_failure);
        html! {
            h1 { (self.sentence) }
            p.lede {
                "It made " b { (count(total.attempts, "attempt")) } " in " b { (account.until - account.began) }
                @if total.attempts == 0 { "." }
                @else if total.free == total.attempts { "." }
                @else if total.unpriced == 0 { " and cost " b { (total.cost) } "." }
                @else if total.unpriced + total.free == total.attempts { ", at an unknown cost." }
                @else { " and cost at least " b { (total.cost) } " (" (total.unpriced) " reported no cost)." }
                @for sentence in &self.besides { " " (sentence) }
            }
            dl.basis {
                @if let Some(failure) = last_failure {
                    dt { "Last failure" }
                    dd {
                        (name(&failure.step, labels)) ", " (text(&failures::occasion(failure))) ": "
                        (failures::reason(failure, decisions))
                    }
                }
                @if let Some((seq, changes)) = otherwise.filter(|(_, changes)| !changes.is_empty()) {
                    dt { (decisions.link(seq)) " would have changed with" }
                    dd { ul { @for change in changes { li { (prose(change)) } } } }
                }
            }
        }
    }
}

fn tone(status: Status) -> &'static str {
    match status {
        Status::Completed => "done",
        Status::Escalated | Status::Parked => "gate",
        Status::Running | Status::Compensating | Status::Cancelled => "stopped",
        Status::Rejected | Status::TimedOut | Status::Failed => "failed",
    }
}

/// The gate that the run waits at, was rejected at, or timed out at. A parked one comes first.
fn deciding_gate(state: &State) -> Option<(u32, &GateState)> {
    let decides = |number: u32, gate: &GateState| match state.status() {
        Status::Rejected | Status::Compensating => {
            gate.answer.as_ref().is_some_and(|answer| answer.response.offer() == Offer::Reject)
        }
        _ => gate.fate == Fate::Open || held_to_the_end(state, number),
    };
    let gates = state.gates.iter().filter(|(number, gate)| decides(**number, gate));
    gates.min_by_key(|(_, gate)| gate.rung != Rung::Parked).map(|(number, gate)| (*number, gate))
}

fn sentence(state: &State, gate: Option<&GateState>, account: &Account, labels: &Labels) -> Markup {
    let at = gate.map(|gate| {
        html! {
            @if !gate.step.is_workflow_itself() { " at " var { (text(&labels.name(&gate.step))) } }
            " because " (text(&why(&gate.cause, gate.diagnosis)))
        }
    });
    let busy =
        state.steps.iter().filter(|(_, step)| matches!(step.phase, Phase::Running(_) | Phase::Stopped));
    let meanwhile = match (&at, busy.collect::<Vec<_>>().as_slice()) {
        (Some(at), _) => html! { " while it waited" (at) },
        (None, []) => html! {},
        (None, [(one, _)]) => html! { " while " var { (text(&labels.name(one))) } " ran" },
        (None, many) => html! { " while " (many.len()) " steps ran" },
    };
    let failed = account
        .attempts()
        .filter(|(it, _)| matches!(it.status, ActivityStatus::Failed | ActivityStatus::Lost));
    let did = match (&state.ending, &state.rejected_by, at) {
        (Some(Ending::Completed { .. }), ..) => match failed.count() {
            0 => html! { "completed, and no attempt failed" },
            failed => html! { "completed, after " (count(failed, "failed attempt")) },
        },
        (Some(Ending::TimedOut), ..) => {
            html! { "reached its timeout of " (state.setup.budget.timeout) (meanwhile) }
        }
        // A job that fails otherwise is told by its chain.
        (Some(Ending::Failed), ..) => {
            html! { "stopped because " (why(&Cause::Suspected(Suspicion::Restored), Diagnosis::InDoubt)) }
        }
        (Some(ending), ..) => html! { "was " (text(&ending.to_string())) (meanwhile) },
        (None, Some(by), _) => html! { "was rejected by " (text(&gist(by))) (meanwhile) },
        (None, None, Some(at)) if state.status() == Status::Parked => html! { "parked" (at) },
        (None, None, Some(at)) => html! { "waits for a person" (at) },
        (None, None, None) if state.departure == Some(Departure::Interrupted) => {
            html! { "was interrupted, and can be resumed" }
        }
        (None, None, None) if state.driver.is_none() => html! { "waits for a driver" },
        (None, None, None) => {
            html! { "was last seen" @if meanwhile.0.is_empty() { " between steps" } (meanwhile) }
        }
    };
    html! { var { (state.run) } " " (did) "." }
}

fn responses(history: &History, state: &State, labels: &Labels) -> Option<Markup> {
    let tell = |event: &Event| {
        let Event::Responded { gate, answer } = event else { return None };
        let said = answer.response.to_string();
        Some(html! {
            "At " (text(&labels.name(&state.gates[gate].step))) ", " (text(&gist(&answer.by)))
            " answered: " (text(&said)) @if !said.ends_with(".\"") { "." }
        })
    };
    let given: Vec<_> = history.commits.iter().flat_map(|commit| &commit.events).filter_map(tell).collect();
    let open = state.open_gate_count();
    (!state.gates.is_empty()).then(|| {
        html! {
            @if given.is_empty() { @if open > 0 { "Nobody has answered yet." } @else { "Nobody answered." } }
            @if given.len() > MOST_TOLD { "It took " (given.len()) " responses, and these came last." }
            @for sentence in &given[given.len().saturating_sub(MOST_TOLD)..] { " " (sentence) }
            @if open > 1 { " " (open) " gates are open." }
        }
    })
}

fn gaps(state: &State, labels: &Labels) -> Option<Markup> {
    let gaps =
        state.steps.iter().filter(|(_, step)| matches!(step.phase, Phase::Done(_, how) if how.is_gap()));
    let gaps: Vec<_> = gaps.map(|(path, _)| labels.name(path)).collect();
    (!gaps.is_empty()).then(|| html! { "It went on without " (text(&list(&gaps))) "." })
}

fn doubts(state: &State, labels: &Labels) -> Option<Markup> {
    let steps: Vec<_> = state.left_in_doubt().map(|path| labels.name(path)).collect();
    (!steps.is_empty()).then(|| html! { "The work of " (text(&list(&steps))) " may have taken effect." })
}

fn compensation(state: &State, labels: &Labels) -> Option<Markup> {
    if state.is_active() || state.status() == Status::Completed || state.undos.is_empty() {
        return None;
    }
    let standing: Vec<_> = state
        .undos
        .values()
        .filter(|undo| undo.progress != Undoing::Done)
        .map(|undo| labels.name(&undo.step))
        .collect();
    Some(match standing.as_slice() {
        [] => html! { "All work that has a compensation was undone." },
        steps => html! { "The work of " (text(&list(steps))) " is not undone." },
    })
}
