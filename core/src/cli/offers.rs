//! What each response does at a gate, and the command that gives it.

use super::output::table;
use crate::{Diagnosis, Gate, Offer, Refusal};
use recoup_projector::{Cause, Suspicion};

pub fn meaning(offer: Offer, gate: &Gate) -> String {
    let text = match (offer, &gate.cause, gate.diagnosis) {
        (Offer::Confirm, Cause::Suspected(Suspicion::Repeats(other)), _) => {
            return format!("it is the work that {other} did: go on without running it");
        }
        (Offer::Fixed, Cause::Suspected(Suspicion::Repeats(_)), _) => "it is other work: run it",
        (Offer::Confirm, Cause::Suspected(Suspicion::Restored), _) => "it was done: go on without running it",
        (Offer::Fixed, Cause::Suspected(Suspicion::Restored), _) => "it was not done: run it",
        (Offer::Confirm, Cause::Suspected(Suspicion::Done(_)), _) => {
            "keep its earlier work: go on without running it"
        }
        (Offer::Fixed, Cause::Suspected(Suspicion::Done(_)), _) => "do it again, as new work",
        (Offer::Confirm, Cause::Suspected(Suspicion::Replaces), _) => "it was done: go on without running it",
        (Offer::Fixed, Cause::Suspected(Suspicion::Replaces), _) => "it is other work: run it",
        (Offer::Retry, Cause::NotUndone { .. }, _) => "try once more to undo it",
        (Offer::Confirm, Cause::NotUndone { .. }, _) => "you have undone it yourself: go on",
        (Offer::Provide, Cause::NoMessage { .. }, _) => "go on with this in place of the message",
        (Offer::Fixed, Cause::NoMessage { .. }, _) => "take a message that has come since, or wait once more",
        (Offer::Confirm, _, Diagnosis::Diverged) => {
            "do not run it: keep the stored value for the rest of the run"
        }
        (Offer::Fixed, _, Diagnosis::Diverged) => "run it with the arguments that it has now",
        (Offer::Retry, _, Diagnosis::Exception) => "have the workflow called again",
        (Offer::Fixed, _, Diagnosis::Exception) => "the cause is fixed: have the workflow called again",
        (Offer::Fixed, _, Diagnosis::InDoubt) => "it did not take effect: try again",
        (Offer::Approve, Cause::ApprovedOther { .. }, _) => "go on with what is shown now",
        (Offer::Instruct, _, Diagnosis::Approval) => "send the work back with this instruction",
        (Offer::Provide, _, Diagnosis::Approval) => "answer, and go on",
        (Offer::Decline, ..) => "say no: the run goes on without what needs this",
        (Offer::Retry, ..) => "try once more",
        (Offer::Provide, ..) => "try again with this data",
        (Offer::Instruct, ..) => "try again with this instruction",
        (Offer::Fixed, ..) => "something changed outside: try again",
        (Offer::AcceptGap, ..) => "go on without this step",
        (Offer::Confirm, ..) => "it did take effect: go on",
        (Offer::Approve, ..) => "go on",
        (Offer::Grant, ..) => "set a higher cost limit",
        (Offer::Reject, ..) => "end the run, and undo what can be undone",
    };
    text.to_owned()
}

/// A command for each offer of the gates `ids`, which are like this one.
pub fn commands(gate: &Gate, ids: &str, ledger: Option<&str>) -> String {
    let row = |offer: &Offer| {
        vec![format!("  {}", gate.command(ids, *offer, ledger)), format!("# {}", meaning(*offer, gate))]
    };
    let for_its_pool =
        |command| vec![format!("  {command}"), "# let every run that it keeps out go on".into()];
    let rows = gate.pool_command(ledger).map(for_its_pool).into_iter().chain(gate.offers.iter().map(row));
    let mut text = table(&rows.collect::<Vec<_>>());
    if gate.diagnosis == Diagnosis::InDoubt {
        text += "  To change its input too, add --provide NAME=VALUE, --file NAME=PATH or --instruct \"TEXT\" to fixed.\n";
    }
    text
}

/// What to type instead, to follow a refusal's own words.
pub fn hint(refusal: &Refusal) -> &'static str {
    let sent = match refusal {
        Refusal::NotOffered { sent, diagnosis: Diagnosis::InDoubt, .. } => sent,
        Refusal::NothingLeft => return ", with --from STEP",
        _ => return "",
    };
    match sent {
        Offer::Provide => "; if the work did not take effect, answer: fixed \"TEXT\" --provide NAME=VALUE",
        Offer::Instruct => "; if the work did not take effect, answer: fixed \"TEXT\" --instruct \"TEXT\"",
        _ => "",
    }
}
