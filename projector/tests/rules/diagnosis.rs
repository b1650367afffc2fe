//! Each diagnosis, and what follows from it.

use crate::prelude::*;

fn timed(limits: &[u64], spec: Spec) -> Spec {
    Spec { timeouts: limits.iter().copied().map(Span::minutes).collect(), ..spec }
}

#[test]
fn the_first_diagnosis_that_fits_wins() {
    use {Diagnosis::*, FailureKind as Said};
    // What the step said; its diagnosis; and that of an irreversible step that denies committing.
    let table = [
        (Said::Transient, Transient, Transient),
        (Said::DataGap, DataGap, DataGap),
        (Said::Deterministic, Deterministic, Deterministic),
        (Said::Critique, Transient, InDoubt),
        (Said::Timeout, Timeout, InDoubt),
        (Said::Lost, Transient, InDoubt),
    ];
    for (kind, plain, denied) in table {
        let diagnose = |spec: Spec, committed| {
            let mut s = Scenario::with(Budget { iterations: 1, ..Budget::default() });
            let failure = RecordedFailure { committed, ..failure(kind, "timeout: missing data, committed") };
            s.declare("step", spec).fails("step", failure).step("step").failures[0].diagnosis
        };
        assert_eq!(diagnose(Spec::default(), None), plain, "{kind:?}");
        assert_eq!(diagnose(Spec::default(), Some(true)), InDoubt, "{kind:?}");
        assert_eq!(diagnose(irreversible(), None), InDoubt, "{kind:?}");
        assert_eq!(diagnose(irreversible(), Some(false)), denied, "{kind:?}");
    }
}

#[test]
fn committed_work_is_never_retried_blind() {
    let mut s = Scenario::new();
    s.fails("deploy", RecordedFailure { committed: Some(true), ..transient("2 of 3 hosts updated") });
    s.respond(1, Response::Retry).refused();
    assert_eq!((s.executions("deploy"), s.gate(1).diagnosis), (1, Diagnosis::InDoubt));
    history!(s, "A failure that says it committed work goes to a person at once.");
}

#[test]
fn an_irreversible_step_is_retried_only_on_its_own_word() {
    let mut s = Scenario::new();
    s.declare("pay", irreversible());
    s.fails("pay", RecordedFailure { committed: Some(false), ..transient("refused, nothing sent") });
    s.fails("pay", transient("exit 127"));
    assert_eq!((s.executions("pay"), s.gate(1).diagnosis), (2, Diagnosis::InDoubt));
    history!(s, "An irreversible step is in doubt unless it says that nothing landed.");
}

#[test]
fn a_crash_leaves_an_irreversible_step_in_doubt() {
    let mut s = Scenario::new();
    s.declare("pay", irreversible()).begin("pay").crash().begin("pay").refused();
    s.respond(1, Response::Confirm(Some(digest("receipt")))).finish();
    assert_eq!(s.step("pay").phase, Phase::Done(Some(digest("receipt")), Completion::Confirmed));
    assert_eq!(s.executions("pay"), 1);
    history!(s, "A payment whose driver died is not repeated, and a person confirms that it landed.");
}

#[test]
fn an_irreversible_step_has_one_iteration() {
    let mut s = Scenario::new();
    s.declare("pay", irreversible()).fails("pay", critique("wrong amount"));
    assert_eq!((s.step("pay").iteration, s.gate(1).diagnosis), (1, Diagnosis::InDoubt));
    history!(s, "A failed verification leaves an irreversible step in doubt, with no second iteration.");
}

#[test]
fn a_timeout_is_not_retried_at_the_same_limit() {
    let mut s = Scenario::new();
    s.declare("crawl", timed(&[1], Spec::default()));
    s.begin("crawl").wait(Span::minutes(1)).fail("crawl", timeout());
    assert_eq!((s.executions("crawl"), s.gate(1).diagnosis), (1, Diagnosis::Timeout));
    history!(s, "With one time limit, a timeout goes to the ladder.");
}

#[test]
fn each_timeout_moves_to_the_next_limit_for_good() {
    let mut s = Scenario::new();
    s.declare("crawl", timed(&[1, 5], attempts(5)));
    s.begin("crawl").wait(Span::minutes(1)).fail("crawl", timeout()).fails("crawl", transient("HTTP 503"));
    s.begin("crawl").wait(Span::minutes(5)).fail("crawl", timeout());
    assert_eq!((s.executions("crawl"), s.gate(1).diagnosis), (3, Diagnosis::Timeout));
    history!(s, "A rising list of limits is climbed once, and its last timeout goes to the ladder.");
}

#[test]
fn rising_limits_stay_within_the_attempts() {
    let mut s = Scenario::new();
    s.declare("crawl", timed(&[1, 5, 30], attempts(2)));
    for minutes in [1, 5] {
        s.begin("crawl").wait(Span::minutes(minutes)).fail("crawl", timeout());
    }
    assert_eq!(s.gate(1).cause, Cause::AttemptsSpent { used: 2, limit: 2 });
    history!(s, "A longer list of time limits buys no more attempts.");
}

#[test]
fn a_deterministic_failure_is_not_retried() {
    let mut s = Scenario::new();
    s.fails("lint", deterministic("lint.sh: not found"));
    s.respond(1, fixed("installed lint.sh")).passes("lint");
    assert_eq!((s.executions("lint"), s.gate(1).diagnosis), (2, Diagnosis::Deterministic));
    history!(s, "A deterministic failure waits until a person says what changed.");
}
