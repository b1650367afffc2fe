//! What a gate means to a person: what each response does there, and what is left.

use super::Gate;
use recoup_projector::display::count;
use recoup_projector::{Cause, Diagnosis, Obstacle, Offer, Suspicion};

impl Gate {
    /// Whether an attempt has failed here, so that a person would look for a retry.
    pub fn is_about_a_failure(&self) -> bool {
        !matches!(self.diagnosis, Diagnosis::Approval | Diagnosis::Diverged)
            && !matches!(self.cause, Cause::Suspected(_) | Cause::NotUndone { .. })
    }

    /// Why its work cannot be sent back. With no work at all, nobody looks for a way to.
    pub fn obstacle_worth_telling(&self) -> Option<&str> {
        self.obstacle.as_deref().filter(|why| *why != Obstacle::NoWork.to_string())
    }

    /// What is left but time, in words.
    pub fn budgets_left(&self) -> Vec<String> {
        let mut parts = Vec::new();
        if !self.cause.asks() {
            // The workflow's own code has no attempts.
            if !self.step.is_workflow_itself() {
                parts.push(count(self.budgets.attempts_left, self.budgets.unit));
            }
            parts.push(count(self.budgets.escalations_left, "tier"));
        }
        parts.extend(self.budgets.cost_left.map(|left| format!("{left:.2} to spend")));
        parts
    }

    /// What a response does here, in a few words.
    pub fn meaning(&self, offer: Offer) -> String {
        let text = match (offer, &self.cause, self.diagnosis) {
            (Offer::Confirm, Cause::Suspected(Suspicion::Repeats(other)), _) => {
                return format!("it is the work that {other} did: go on without running it");
            }
            (Offer::Fixed, Cause::Suspected(Suspicion::Repeats(_)), _) => "it is other work: run it",
            (Offer::Confirm, Cause::Suspected(Suspicion::Restored), _) => {
                "it was done: go on without running it"
            }
            (Offer::Fixed, Cause::Suspected(Suspicion::Restored), _) => "it was not done: run it",
            (Offer::Confirm, Cause::Suspected(Suspicion::Done(_)), _) => {
                "keep its earlier work: go on without running it"
            }
            (Offer::Fixed, Cause::Suspected(Suspicion::Done(_)), _) => "do it again, as new work",
            (Offer::Confirm, Cause::Suspected(Suspicion::Replaces), _) => {
                "it was done: go on without running it"
            }
            (Offer::Fixed, Cause::Suspected(Suspicion::Replaces), _) => "it is other work: run it",
            (Offer::Retry, Cause::NotUndone { .. }, _) => "try once more to undo it",
            (Offer::Confirm, Cause::NotUndone { .. }, _) => "you have undone it yourself: go on",
            (Offer::Provide, Cause::NoMessage { .. }, _) => "go on with this in place of the message",
            (Offer::Fixed, Cause::NoMessage { .. }, _) => {
                "take a message that has come since, or wait once more"
            }
            (Offer::Confirm, _, Diagnosis::Diverged) => {
                "do not run it: keep the stored value for the rest of the run"
            }
            (Offer::Fixed, _, Diagnosis::Diverged) => "run it with the arguments that it has now",
            (Offer::Retry, _, Diagnosis::Exception) => "have the workflow called again",
            (Offer::Fixed, _, Diagnosis::Exception) => "the cause is fixed: have the workflow called again",
            (Offer::Fixed, _, Diagnosis::InDoubt) => "it did not take effect: try again",
            (Offer::Approve, Cause::ApprovedOther { .. }, _) => "go on with what is shown now",
            (Offer::Instruct, _, Diagnosis::Approval) => "send the work back with this instruction",
            (Offer::Provide, _, Diagnosis::Approval) => "go on with these values",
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
}
