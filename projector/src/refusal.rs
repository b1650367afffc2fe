//! Why the rules say no. A refusal changes nothing.

use crate::{Status, display::list, types::*};

/// A command that the rules do not allow. The message names the rule.
#[derive(Debug, Clone, PartialEq, Eq, thiserror::Error)]
#[expect(missing_docs, reason = "each variant's message says what it is")]
pub enum Refusal {
    #[error("the run has not started")]
    NotStarted,
    #[error("this run started with other inputs ({}); choose another id for a new run", list(.0))]
    OtherInputs(Vec<String>),
    #[error("{0} must be at least 1")]
    Zero(&'static str),
    #[error("the deadline has passed, and must be recorded first")]
    Overdue,
    #[error("the run is {0}")]
    Ended(Status),
    #[error("the run is not compensating")]
    NotCompensating,
    #[error("process {0} drives this run, and a run has one driver at a time")]
    Driven(Lease),
    #[error("a newer driver or attempt has taken over, so this one can no longer change the run")]
    Superseded,
    #[error("{step} was recorded as {was}, and is now {is}")]
    Changed { step: StepPath, was: &'static str, is: &'static str },
    #[error("{0} has completed, and a completed step does not run again")]
    Completed(StepPath),
    #[error("{0} is still running")]
    StillRunning(StepPath),
    #[error("{0} failed, and its working directory must be compared before anything follows")]
    Held(StepPath),
    #[error("{0} has not completed")]
    Unfinished(StepPath),
    #[error("gate {0} is open: without a response, nothing more may start")]
    AtGate(GateId),
    #[error("it is not due for another {wait}")]
    NotDue { at: Time, wait: Span },
    #[error("the generation of {0} has failed or ended, so no new step starts in it")]
    GenerationOver(StepPath),
    #[error("there is no gate {gate}; {}", if .open.is_empty() { "that run has no open gate".into() } else { format!("open: {}", list(.open)) })]
    NoSuchGate { gate: GateId, open: Vec<GateId> },
    #[error("a gate takes one response, and {by} has answered {gate} with {won}")]
    Answered { gate: GateId, won: Offer, by: String },
    #[error("{gate} closed when the run {}, and takes no response", closing(*.status))]
    Closed { gate: GateId, status: Status },
    #[error("{sent} is not offered at this {diagnosis} gate{}; it offers {}", on_retry(*.sent, *.diagnosis), list(.offers))]
    NotOffered { sent: Offer, diagnosis: Diagnosis, offers: Vec<Offer> },
    #[error("this response gives the step nothing new, so it would be a plain retry: {why}; the gate offers {}", list(.offers))]
    Disguised { why: String, offers: Vec<Offer> },
    #[error("a grant is the new limit, and must exceed the {spent} already spent")]
    GrantTooSmall { spent: Cost },
    #[error(
        "a gate moves up the ladder only if it is unanswered and not parked, and its notification has gone out or kept failing"
    )]
    CannotClimb,
    #[error("no such notification is waiting to be sent")]
    NoNotificationOwed,
    #[error("{sent} takes no value at this {diagnosis} gate")]
    TakesNoValue { sent: Offer, diagnosis: Diagnosis },
    #[error("{step} began in another folder, and a job must go on in the folder where it began")]
    OtherFolder { step: StepPath, folder: Option<Digest> },
    #[error("this response comes from inside the step {step}, and a run cannot answer its own gate {gate}")]
    OwnGate { gate: GateId, step: StepPath },
    #[error("no message on {topic} has come yet")]
    NoMessage { topic: Label, until: Option<Time> },
    #[error("the run already holds {0} messages that no step has taken, which is the limit")]
    TooManyMessages(usize),
    #[error(
        "{step} would sleep for {wait}, and the run has {left} left of its budget `timeout` of {timeout}; start a run with a longer `timeout`"
    )]
    SleepsPastDeadline { step: StepPath, wait: Span, left: Span, timeout: Span },
    #[error("its cost cannot be estimated until the first step like it has run")]
    AwaitsEstimate(Digest),
    #[error("its reservation does not fit under the cost limit until running work has settled")]
    AwaitsSettling,
    #[error("it needs a place in {}", list(&.0.pools))]
    NeedsPools(Box<Claim>),
    #[error("the run has passed its cost limit, so this iteration must stop; the charge is recorded")]
    OverBudget,
    #[error("instruct is not offered at this approval: {obstacle}; it offers {}", list(.offers))]
    CannotSendBack { obstacle: Obstacle, offers: Vec<Offer> },
    #[error("work was sent back or declined after its host read the steps before it")]
    Stale,
    #[error("earlier work must be compensated first")]
    AwaitsUndo,
    #[error("only a question takes the fields of a form, and it takes nothing else")]
    WrongForm,
    #[error("the run is {}, and only one that has ended can be run again", crate::display::status(*.0))]
    NotEnded(Status),
    #[error("a run has one successor, and this one has {0}; rerun that one")]
    HasSuccessor(RunId),
    #[error("a salvage found that some of this run is lost, so nobody knows what it has spent or done")]
    Salvaged,
    #[error("the run completed, so nothing is left to do; name a step to run again from")]
    NothingLeft,
    #[error("it is a job of its own; dispatch it again under another id")]
    IsAJob,
    #[error("the run has not met a step {0}")]
    NoSuchStep(StepPath),
}

/// Only an exception's gate closes while its run goes on.
fn closing(status: Status) -> String {
    match status {
        Status::Running | Status::Escalated | Status::Parked => "got further".into(),
        status => format!("became {status}"),
    }
}

fn on_retry(sent: Offer, diagnosis: Diagnosis) -> String {
    match sent {
        Offer::Retry => format!(": {}", diagnosis.on_retry()),
        _ => String::new(),
    }
}
