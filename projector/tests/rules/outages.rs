//! Waiting for a service that is unavailable.

use crate::prelude::*;

fn down() -> RecordedFailure {
    unavailable("HTTP 503")
}

fn down_for(wait: Span) -> RecordedFailure {
    RecordedFailure { retry_after: Some(wait), ..down() }
}

fn limited(attempts: Option<u32>, waits: Option<u32>) -> Spec {
    Spec { limits: Limits { attempts, waits, ..Limits::default() }, ..Spec::default() }
}

#[test]
fn an_outage_costs_waits_and_no_attempt() {
    let mut s = Scenario::new();
    s.fails("ask", down()).begin_now("ask").refused();
    s.fails("ask", down_for(Span::minutes(10))).crash().passes("ask");
    assert_eq!((s.step("ask").used, s.step("ask").waits, s.state().gates.size()), (1, 2, 0));
    history!(
        s,
        "A step waits out an outage within its first attempt, even though its driver dies meanwhile."
    );
}

#[test]
fn a_lasting_outage_reaches_a_person_after_about_twenty_minutes_and_no_answer_refills_the_waits() {
    let mut s = Scenario::new();
    let began = s.now();
    s.keeps_failing("ask", down());
    assert_eq!(s.gate(1).cause, Cause::WaitsSpent { used: 12, limit: 12 });
    assert_eq!((s.gate(1).diagnosis, s.step("ask").used), (Diagnosis::Transient, 1));
    assert!((Span::minutes(20)..Span::minutes(26)).contains(&(s.now() - began)));
    s.respond(1, Response::Retry).fails("ask", down());
    assert_eq!(s.gate(2).cause, Cause::WaitsSpent { used: 12, limit: 12 });
    history!(s, "Twelve waits end at a gate. A retry pays for one more attempt, and for no more waits.");
}

#[test]
fn a_step_with_one_attempt_gets_waits_only_from_where_that_limit_is_set() {
    // The run's attempts and waits, the step's own, and the waits that it gets.
    let cases = [
        ((3, None), (Some(1), None), 0),
        ((3, Some(5)), (Some(1), None), 0),
        ((3, None), (Some(1), Some(2)), 2),
        ((1, None), (None, None), 0),
        ((1, Some(5)), (None, None), 5),
        ((1, Some(5)), (Some(1), None), 0),
        ((1, None), (Some(2), None), 12),
        ((3, Some(5)), (None, Some(0)), 0),
    ];
    for ((attempts, waits), own, expected) in cases {
        let mut s = Scenario::with(Budget { attempts, waits, ..Budget::default() });
        s.declare("ask", limited(own.0, own.1)).keeps_failing("ask", down());
        assert_eq!(s.gate(1).cause, Cause::WaitsSpent { used: expected, limit: expected }, "{own:?}");
    }
}

#[test]
fn a_later_declaration_cannot_raise_the_waits() {
    let mut s = Scenario::new();
    s.declare("ask", limited(None, Some(2))).fails("ask", down());
    s.declare("ask", limited(None, None)).keeps_failing("ask", down());
    assert_eq!(s.gate(1).cause, Cause::WaitsSpent { used: 2, limit: 2 });
}

#[test]
fn a_wait_that_is_too_long_or_passes_the_deadline_asks_a_person() {
    let mut s = Scenario::new();
    s.fails("ask", down_for(Span::hours(6))).fails("ask", down_for(Span::hours(7)));
    assert_eq!(s.gate(1).cause, Cause::WaitTooLong { wait: Span::hours(7), longest: Span::hours(6) });
    assert_eq!(s.step("ask").waits, 1);

    let mut s = Scenario::with(Budget { timeout: Span::hours(1), ..Budget::default() });
    s.fails("ask", down_for(Span::hours(1)));
    assert_eq!(s.gate(1).cause, Cause::PastDeadline { wait: Span::hours(1), left: Span::hours(1) });
}

#[test]
fn doubt_comes_before_waiting() {
    let nothing_landed = RecordedFailure { committed: Some(false), ..down() };
    let mut s = Scenario::new();
    s.declare("pay", irreversible()).fails("pay", nothing_landed.clone()).fails("pay", down());
    s.begin("post").land("post").fail("post", nothing_landed.clone());
    s.declare("ship", irreversible()).fails("ship", RecordedFailure { after_return: true, ..nothing_landed });
    assert_eq!([1, 2, 3].map(|gate| s.gate(gate).diagnosis), [Diagnosis::InDoubt; 3]);
    assert_eq!(["pay", "post", "ship"].map(|step| s.step(step).waits), [1, 0, 0]);
}

#[test]
fn irreversible_work_that_waited_is_in_doubt_after_a_restore() {
    let mut s = Scenario::new();
    s.declare("pay", irreversible()).fails("pay", RecordedFailure { committed: Some(false), ..down() });
    s.release().send(Command::Restore).drive().begin("pay");
    assert_eq!(s.gate(1).cause, Cause::Suspected(Suspicion::Restored));
}

#[test]
fn an_outage_fails_no_generation() {
    let mut s = with_build(Scenario::with(Budget { waits: Some(2), ..Budget::default() }));
    s.begin("build").keeps_failing("build/ask", down());
    assert_eq!((&s.gate(1).step, s.gate(1).diagnosis), (&path("build/ask"), Diagnosis::Transient));
    assert_eq!((s.step("build").used, s.step("build").failures.len()), (1, 0));
}

#[test]
fn a_wait_carries_into_the_next_generation() {
    let mut s = with_build(Scenario::new());
    s.begin("build").fails("build/ask", down_for(Span::hours(1)));
    s.keeps_failing("build/other", transient("HTTP 500")).begin("build");
    assert!(matches!(s.begin_now("build/ask").refused(), Refusal::NotDue { .. }));
    s.passes("build/ask");
    assert_eq!((s.step("build/ask").used, s.step("build/ask").waits), (2, 1));
}

#[test]
fn each_execution_is_charged_and_the_cost_limit_holds_the_next() {
    let mut s = Scenario::with(Budget { cost: Some(cost("2")), ..Budget::default() });
    for _ in 0..2 {
        s.begin("ask").charge("ask", "1").fail("ask", down());
    }
    s.begin("ask");
    assert_eq!((s.gate(1).diagnosis, s.state().spent.cost), (Diagnosis::OverBudget, cost("2")));
    s.respond(1, Response::Grant(cost("5"))).passes("ask");
    assert_eq!(s.step("ask").used, 1);
}

#[test]
fn a_draft_is_kept_only_for_its_own_iteration_and_inputs() {
    let draft = Some(digest("draft"));
    let unjudged = RecordedFailure { after_return: true, detail: Some(Detail::Draft(draft)), ..down() };
    let mut s = Scenario::new();
    assert_eq!(s.fails("write", unjudged.clone()).begin("write").step("write").draft, Some(draft));
    assert_eq!(s.fail("write", critique("too long")).step("write").draft, None);
    s.fail("write", unjudged).feed("write", "other inputs").begin("write");
    assert_eq!((s.step("write").draft, s.step("write").iteration), (None, 2));
}

#[test]
fn the_runs_waits_hold_for_a_step_with_attempts_of_its_own() {
    let budget = Budget { waits: Some(5), ..Budget::default() };
    assert_eq!(most_waits(attempts(2).limits, 2, &budget), 5);
}

#[test]
fn a_draft_is_dropped_once_no_wait_is_left() {
    let mut s = Scenario::with(Budget { waits: Some(0), ..Budget::default() });
    s.fails("ask", RecordedFailure { detail: Some(Detail::Draft(None)), ..down() });
    assert_eq!(s.step("ask").failures[0].failure.detail, None);
}

#[test]
fn an_item_that_comes_late_has_no_waits() {
    let mut s = Scenario::with(Budget { waits: Some(5), ..Budget::default() });
    s.declare("each", spec(Kind::Group)).begin("each").list("each", &["a"]).list("each", &["a", "b"]);
    assert_eq!(s.fails("each/2", down()).gate(1).cause, Cause::WaitsSpent { used: 0, limit: 0 });
}
