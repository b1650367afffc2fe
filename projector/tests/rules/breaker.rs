//! The circuit breaker, and each fact that it compares.

use crate::prelude::*;

fn tripped(scenario: &Scenario) -> bool {
    scenario.state().gates.values().any(|gate| gate.cause == Cause::Breaker)
}

#[test]
fn the_same_signature_twice_trips_the_breaker() {
    let mut s = with_build(Scenario::new());
    for message in ["10:02:11 pid 4411: disk full", "10:02:19 pid 4630: disk full"] {
        failing_generation(&mut s, RecordedFailure { message: message.into(), ..transient("disk full") });
    }
    s.respond(1, Response::Retry).refused();
    assert_eq!((s.executions("build/test"), s.step("build").escalations), (4, 0));
    assert_eq!((s.gate(1).rung, s.gate(1).diagnosis), (Rung::Parked, Diagnosis::Deterministic));
    history!(s, "Two generations that differ only in a timestamp and a process id park the sub-workflow.");
}

#[test]
fn the_breaker_compares_only_with_the_generation_just_before() {
    let mut s = with_build(one_attempt());
    for message in ["HTTP 500", "HTTP 503", "HTTP 500"] {
        failing_generation(&mut s, transient(message));
    }
    assert_eq!(s.gate(1).cause, Cause::GenerationsSpent { used: 3, limit: 3 });
    history!(s, "Signatures that alternate use up the generations without tripping the breaker.");
}

#[test]
fn the_breaker_comes_before_the_count_of_generations() {
    let mut s = with_build(one_attempt());
    for message in ["HTTP 500", "HTTP 503", "HTTP 503"] {
        failing_generation(&mut s, transient(message));
    }
    assert!(tripped(&s));
    history!(s, "A last generation that repeats the one before parks, and is not offered a retry.");
}

#[test]
fn other_inputs_do_not_trip_the_breaker() {
    let mut s = with_build(one_attempt());
    failing_generation(&mut s, transient("bad row")).note("the inputs of build change").feed("build", "new");
    assert!(!tripped(failing_generation(&mut s, transient("bad row"))));
    assert!(tripped(failing_generation(&mut s, transient("bad row"))));
    history!(s, "The same failure trips the breaker only once the inputs are the same too.");
}

#[test]
fn what_a_person_gives_to_a_child_counts_as_a_change() {
    let mut s = with_build(Scenario::with(Budget { attempts: 1, generations: 5, ..Budget::default() }));
    failing_generation(&mut s, transient("bad row"));
    for (gate, response) in (1..).zip([provide("key", "1"), instruct("skip row 1"), fixed("new disk")]) {
        s.begin("build").fails("build/load", deterministic("no key")).respond(gate, response);
        s.passes("build/load").fails("build/test", transient("bad row"));
    }
    assert_eq!((s.executions("build"), tripped(&s)), (4, false));
    history!(s, "Data, an instruction or a fix beneath the sub-workflow keeps the breaker from tripping.");
}

#[test]
fn another_state_token_does_not_trip_the_breaker() {
    let mut s = with_build(one_attempt());
    for token in ["rev 1", "rev 2", "rev 2"] {
        s.note(&format!("the state is {token}"));
        failing_generation(&mut s, RecordedFailure { state: Some(token.into()), ..transient("conflict") });
    }
    assert_eq!((s.executions("build"), tripped(&s)), (3, true));
    history!(s, "The breaker waits until the failure's state token repeats as well.");
}

#[test]
fn fixed_lets_a_tripped_sub_workflow_fail_once_more() {
    let mut s = with_build(Scenario::with(Budget { attempts: 1, generations: 4, ..Budget::default() }));
    failing_generation(&mut s, transient("disk full"));
    failing_generation(&mut s, transient("disk full")).respond(1, fixed("freed 2 GB"));
    failing_generation(&mut s, transient("disk full"));
    failing_generation(&mut s, transient("disk full"));
    assert_eq!((s.executions("build"), &s.gate(2).cause), (4, &Cause::Breaker));
    history!(s, "A fix changes the state once, and the breaker trips again at the next repeat.");
}

#[test]
fn a_rate_limit_waits_and_does_not_trip_the_breaker() {
    let mut s = with_build(one_attempt());
    for _ in 0..3 {
        failing_generation(
            &mut s,
            RecordedFailure { retry_after: Some(Span::minutes(10)), ..transient("HTTP 429") },
        );
    }
    assert_eq!((s.now() - s.state().started.unwrap(), tripped(&s)), (Span::minutes(20), false));
    history!(s, "A failure with retry_after says that the outside changes, so each generation waits for it.");
}

#[test]
fn lost_attempts_never_match() {
    let mut s = with_build(one_attempt());
    for _ in 0..3 {
        s.begin("build").begin("build/test").crash();
    }
    assert_eq!((s.executions("build"), tripped(&s)), (3, false));
    history!(s, "A lost attempt has no signature, so crashes use up generations and trip nothing.");
}
