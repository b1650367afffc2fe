//! What the page opens with: why the run ended or waits, at what cost, and who answered what.

use super::{Decisions, keep, left_out, prose};
use crate::{Account, Activity, ActivityKind, ActivityStatus, History, Labels, explain::held_to_the_end};
use maud::{Markup, html};
use recoup_projector::display::{count, gist, list, why};
use recoup_projector::reroute::{Choice, StopReason};
use recoup_projector::{
    Cause, Chain, Completion, Departure, Diagnosis, Ending, Fate, GateState, Offer, Phase, RunId, Rung,
    State, Status, Suspicion, Undoing,
};

const MOST_GATES: usize = 50;
/// How many responses the opening words can tell.
const MOST_TOLD: usize = 3;

pub struct Headline {
    pub status: Status,
    pub tone: &'static str,
    /// The commit to read first.
    pub decided_at: Option<u64>,
    sentence: Markup,
    /// What the step at fault last said.
    failure: Option<String>,
    /// Sentences on responses, gaps and compensation.
    besides: Vec<String>,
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
        let failed = gate.and_then(|(_, gate)| Some((&gate.step, state.failure_at(gate)?)));
        Self {
            status,
            tone: tone(status),
            decided_at: opening.map(|it| it.seq).or(history
                .last_decision()
                .filter(|_| !matches!(status, Status::Completed | Status::Running))),
            sentence: sentence(state, gate.map(|(_, gate)| gate), account, labels),
            failure: failed.filter(|(_, it)| !it.failure.to_string().trim().is_empty()).map(|(step, it)| {
                format!(
                    "{}: {}",
                    labels.name(it.origin.as_ref().unwrap_or(step)),
                    gist(&it.failure.to_string())
                )
            }),
            besides: [responses(state, labels), gaps(state, labels), compensation(state, labels)]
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
                (Status::Failed, html! { var { (job) } " stopped because " (stop) "." })
            }
            (Some(Choice::Next { .. }) | None, _) => {
                (Status::Running, html! { var { (job) } " has not ended." })
            }
        };
        let failed =
            last.filter(|last| status != Status::Completed && !last.reason.to_string().trim().is_empty());
        Self {
            status,
            tone: tone(status),
            decided_at: Some(ends.len() as u64).filter(|_| status != Status::Completed),
            sentence,
            failure: failed.map(|last| format!("{}: {}", last.engine, gist(&last.reason.to_string()))),
            besides: if ends.is_empty() { Vec::new() } else { vec![format!("In turn: {}.", list(&ends))] },
        }
    }

    pub fn render(&self, account: &Account, decisions: &Decisions) -> Markup {
        let total = account.total();
        let otherwise = self.decided_at.map(|seq| (seq, decisions.otherwise(seq)));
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
                @if let Some(failure) = &self.failure { dt { "Last failure" } dd { samp { (failure) } } }
                @if let Some((seq, changes)) = otherwise.filter(|(_, changes)| !changes.is_empty()) {
                    dt { "To change " (decisions.link(seq)) }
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
            @if !gate.step.is_workflow_itself() { " at " var { (labels.name(&gate.step)) } }
            " because " (why(&gate.cause, gate.diagnosis))
        }
    });
    let busy =
        state.steps.iter().filter(|(_, step)| matches!(step.phase, Phase::Running(_) | Phase::Stopped));
    let meanwhile = match (&at, busy.collect::<Vec<_>>().as_slice()) {
        (Some(at), _) => html! { " while it waited" (at) },
        (None, []) => html! {},
        (None, [(one, _)]) => html! { " while " var { (labels.name(one)) } " ran" },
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
        (Some(ending), ..) => html! { "was " (ending) (meanwhile) },
        (None, Some(by), _) => html! { "was rejected by " (gist(by)) (meanwhile) },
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

fn responses(state: &State, labels: &Labels) -> Option<String> {
    let given: Vec<_> = state.gates.values().filter_map(|gate| Some((gate, gate.answer.as_ref()?))).collect();
    let told = given.iter().rev().take(MOST_TOLD).rev();
    let tell = |(gate, answer): &(&GateState, &recoup_projector::Answer)| {
        let said = answer.response.to_string();
        let stop = if said.ends_with(".\"") { "" } else { "." };
        format!("At {}, {} answered: {said}{stop}", labels.name(&gate.step), gist(&answer.by))
    };
    let told = told.map(tell).collect::<Vec<_>>().join(" ");
    let answered = match given.len() {
        0 if state.gates.is_empty() => return None,
        0 => "Nobody answered.".into(),
        1..=MOST_TOLD => told,
        all => format!("It took {all} responses, and these came last. {told}"),
    };
    Some(match state.open_gate_count() {
        0 | 1 => answered,
        open => format!("{answered} {open} gates are open."),
    })
}

fn gaps(state: &State, labels: &Labels) -> Option<String> {
    let gaps = state.steps.iter().filter(|(_, step)| matches!(step.phase, Phase::Done(_, Completion::Gap)));
    let gaps: Vec<_> = gaps.map(|(path, _)| labels.name(path)).collect();
    (!gaps.is_empty()).then(|| format!("It went on without {}.", list(&gaps)))
}

fn compensation(state: &State, labels: &Labels) -> Option<String> {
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
        [] => "All work that has a compensation was undone.".into(),
        steps => format!("The work of {} is not undone.", list(steps)),
    })
}

/// Each gate, with its response.
pub fn gates(account: &Account, decisions: &Decisions, labels: &Labels) -> Markup {
    let gate = |activity| match activity {
        &Activity { kind: ActivityKind::Gate(number, diagnosis), .. } => Some((activity, number, diagnosis)),
        _ => None,
    };
    let mut gates: Vec<_> = account.activities.iter().filter_map(gate).collect();
    let dropped = keep(&mut gates, MOST_GATES, |(gate, ..)| gate.status == ActivityStatus::Open);
    html! {
        @if !gates.is_empty() {
            section #gates {
                h2 { "Who answered what" }
                table {
                    thead { tr { th { "Gate" } th { "Response" } th.number { "Waited" } } }
                    @for (gate, number, diagnosis) in gates {
                        tr {
                            td {
                                (labels.name(&gate.step))
                                small { "gate " (number) ", " (diagnosis) " " (decisions.link(gate.seq)) }
                            }
                            @match (gate.status, gate.ended_by) {
                                (ActivityStatus::Done, Some(seq)) => td { (gate.note) " " (decisions.link(seq)) },
                                (ActivityStatus::Open, _) => td.quiet { "none yet" },
                                _ => td.quiet { "none: " (gate.note) },
                            }
                            td.number { @if let Some(time) = gate.time() { (time) } @else { "still open" } }
                        }
                    }
                }
                (left_out(dropped, "gate", "the open and the latest ones"))
            }
        }
    }
}
