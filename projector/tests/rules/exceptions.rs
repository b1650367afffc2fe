//! A failure of the host's own code, between steps.

use crate::prelude::*;

fn raised(scenario: &Scenario) -> usize {
    scenario.events().filter(|event| matches!(event, Event::Raised { .. })).count()
}

#[test]
fn an_exception_between_steps_opens_a_gate_that_holds_nothing_up() {
    let mut s = Scenario::new();
    s.passes("fetch").raise("KeyError");
    assert_eq!((s.state().status(), s.gate(1).diagnosis), (Status::Escalated, Diagnosis::Exception));
    s.crash().raise("KeyError").crash().raise("TypeError");
    assert_eq!((raised(&s), s.state().gates.size()), (2, 1));
    s.crash().passes("mail");
    assert_eq!((s.state().status(), s.gate(1).fate), (Status::Running, Fate::Closed));
    s.respond(1, Response::Retry).refused();
    history!(s, "People are told once, however often the program is started. The next step closes the gate.");
}

#[test]
fn an_exception_is_over_when_the_program_gets_through() {
    let mut s = Scenario::new();
    assert_eq!(s.pass().raise("KeyError").pass().gate(1).fate, Fate::Closed);
    assert_eq!(s.raise("KeyError").finish().gate(2).fate, Fate::Closed);
    assert_eq!((raised(&s), s.state().status()), (2, Status::Completed));
    assert!(matches!(s.raise("KeyError").refused(), Refusal::Superseded));
}

#[test]
fn answers_to_exceptions_use_up_the_ladder() {
    let mut s = Scenario::new();
    s.raise("KeyError").release().respond(1, Response::Retry);
    assert_eq!((s.gate(1).fate, s.state().is_ready()), (Fate::Consumed, true));
    s.drive().raise("KeyError").respond(2, fixed("deployed")).raise("KeyError");
    assert_eq!(s.gate(3).rung, Rung::Parked);
    assert_eq!(s.respond(3, Response::Reject).state().status(), Status::Rejected);
    history!(s, "An answer makes the run ready for a driver. The third exception parks.");
}

#[test]
fn an_exception_has_no_step_to_give_a_value_to() {
    let mut s = Scenario::new();
    let instructs =
        Response::Fixed { text: "deployed".into(), data: Vec::new(), instruction: Some("go".into()) };
    s.raise("KeyError");
    for response in [fixed_with("deployed", "region", "eu"), instructs] {
        assert!(matches!(s.respond(1, response).refused(), Refusal::TakesNoValue { .. }));
    }
}

#[test]
fn a_job_that_is_a_run_of_its_own_has_nobody_to_tell() {
    let mut s = Scenario::new();
    s.declare("job", job(Terms { standalone: true, ..two_engines() })).begin("job").raise("KeyError");
    assert_eq!(s.state().gates.size(), 0);
}
