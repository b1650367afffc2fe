//! A worker's passes through a workflow that keeps failing.

use crate::prelude::*;

fn released() -> Scenario {
    let mut s = Scenario::new();
    s.release();
    s
}

#[test]
fn a_workflow_that_keeps_raising_parks_after_its_attempts() {
    let mut s = released();
    s.serve().fail_pass("KeyError").serve().fail_pass("KeyError");
    assert!(s.state().wakes() > Some(s.now()) && !s.state().is_ready() && s.state().gates.is_empty());
    s.serve().fail_pass("KeyError").message("any", "a", None);
    assert_eq!((s.state().status(), s.state().wakes(), s.state().is_ready()), (Status::Parked, None, false));
    s.respond(1, fixed("deployed"));
    assert!(s.state().is_ready());
    s.serve().passes("send").finish();
    history!(s, "A worker calls a workflow that raises three times, and then leaves it to a person.");
}

#[test]
fn a_workflow_that_keeps_killing_its_worker_parks_too() {
    let mut s = released();
    s.serve().serve().serve();
    assert_eq!(s.state().status(), Status::Running);
    s.serve().release().serve();
    assert_eq!((&s.gate(1).cause, s.state().passes.is_stalled), (&Cause::PassesSpent { passes: 3 }, true));
    assert_eq!(s.events().filter(|event| matches!(event, Event::PassStarted { .. })).count(), 3);
}

#[test]
fn progress_or_a_clean_departure_starts_the_count_again() {
    let mut s = released();
    s.serve().fail_pass("a").serve().fail_pass("b").serve().passes("send").fail_pass("c");
    s.serve().fail_pass("d").serve().fail_pass("e").serve().release();
    s.serve().fail_pass("f").serve().fail_pass("g");
    assert!(s.state().gates.is_empty());
}

#[test]
fn a_gate_that_is_already_open_is_the_one_that_parks() {
    let mut s = Scenario::new();
    s.raise("KeyError").release();
    for _ in 0..3 {
        s.serve().fail_pass("KeyError");
    }
    assert_eq!((s.state().open_gates(), s.gate(1).rung), (vec![1], Rung::Parked));
    s.drive().passes("send");
    assert!(!s.state().passes.is_stalled && s.state().open_gates().is_empty());
}

#[test]
fn a_last_pass_that_dies_is_on_record_and_a_parked_gate_stays_as_it_is() {
    let mut s = Scenario::with(Budget { attempts: 2, escalations: 0, ..Budget::default() });
    s.raise("KeyError").release().serve().fail_pass("KeyError").serve().serve();
    let failures = &s.state().steps[&StepPath::body()].failures;
    assert_eq!(failures.last().unwrap().failure.kind, FailureKind::Lost);
    assert!(!s.events().any(|event| matches!(event, Event::GateClimbed { .. })));
}

#[test]
fn only_a_run_that_has_never_been_driven_is_queued_and_only_once() {
    let enqueue = Command::Enqueue { run: "demo".parse().unwrap(), setup: Setup::default() };
    let mut cancelled = Scenario::unstarted();
    cancelled.start(Setup::default()).cancel();
    for (mut s, times) in [(Scenario::unstarted(), 1), (Scenario::new(), 0), (cancelled, 0)] {
        s.send(enqueue.clone()).send(enqueue.clone());
        assert_eq!(s.events().filter(|event| **event == Event::Queued).count(), times);
    }
}
