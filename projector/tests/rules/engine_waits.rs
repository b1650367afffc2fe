//! Jobs whose engines are exhausted.

use crate::prelude::*;

fn with_job(terms: Terms) -> Scenario {
    let mut s = Scenario::new();
    s.declare("fix", job(terms));
    s
}

fn exhausted(s: &mut Scenario, back_in: Option<Span>) -> &mut Scenario {
    let report = EngineReport { retry_after: back_in, ..word(Category::Exhausted, "clean") };
    s.begin("fix").survey("fix", "clean").report("fix", report)
}

fn engines(s: &Scenario) -> Vec<&str> {
    s.step("fix").chain.links.iter().map(|link| link.engine.as_str()).collect()
}

#[test]
fn a_job_waits_for_the_engine_that_is_back_first() {
    let mut s = with_job(two_engines());
    let began = s.now();
    exhausted(&mut s, Some(Span::hours(5)));
    exhausted(&mut s, Some(Span::hours(4))).crash().begin_now("fix");
    assert!(matches!(s.refused(), Refusal::NotDue { .. }));
    assert_eq!(s.state().waits()[0].awaited, Awaited::Engine("claude".parse().unwrap()));
    exhausted(&mut s, Some(Span::hours(4))).dispatch("fix", Category::Finished);
    assert_eq!((engines(&s), s.now() - began), (vec!["codex", "claude", "claude", "codex"], Span::hours(5)));
    assert_eq!((s.step("fix").attempts(), s.step("fix").waits, keys(&s, "fix")), (2, 2, vec![0; 4]));
    history!(
        s,
        "A fit engine comes first. Then each further call costs a wait, and the wall does not count the waiting."
    );
}

#[test]
fn a_lasting_exhaustion_ends_at_a_gate_after_exactly_the_waits() {
    let mut s = with_build(Scenario::new());
    s.declare("build/fix", job(two_engines())).begin("build");
    while s.state().gates.is_empty() {
        s.dispatch("build/fix", Category::Exhausted);
    }
    assert_eq!((s.executions("build/fix"), s.executions("build")), (2 + 12, 1));
    assert_eq!(
        (s.gate(1).diagnosis, &s.gate(1).cause),
        (Diagnosis::Transient, &Cause::WaitsSpent { used: 12, limit: 12 })
    );
}

#[test]
fn an_engine_that_names_no_time_leaves_waits_for_one_that_does() {
    let mut s = with_job(two_engines());
    exhausted(&mut s, None);
    exhausted(&mut s, Some(Span::hours(4)));
    for _ in 0..6 {
        exhausted(&mut s, None);
    }
    s.dispatch("fix", Category::Finished);
    assert_eq!(engines(&s)[2..], ["codex", "codex", "codex", "codex", "codex", "codex", "claude"]);
}

#[test]
fn only_an_exhausted_engine_is_called_again() {
    let mut s = with_job(two_engines());
    exhausted(&mut s, None).dispatch("fix", Category::Died).dispatch("fix", Category::Died);
    assert_eq!(engines(&s), ["codex", "claude", "codex"]);
    assert_eq!(s.gate(1).cause, Cause::Chain(reroute::StopReason::NoFitEngine));
}

#[test]
fn the_other_rules_of_a_job_hold_while_it_could_wait() {
    let mut edited = with_job(two_engines());
    exhausted(&mut edited, None)
        .begin("fix")
        .survey("fix", "clean")
        .report("fix", word(Category::Exhausted, "edited"));
    assert_eq!(edited.gate(1).diagnosis, Diagnosis::InDoubt);

    let mut timed_out = with_job(two_engines());
    exhausted(&mut timed_out, None).dispatch("fix", Category::Timeout);
    assert_eq!(timed_out.gate(1).diagnosis, Diagnosis::Timeout);

    let mut walled = with_job(Terms { wall: Some(Span::minutes(12)), ..two_engines() });
    walled.begin("fix").wait(Span::minutes(9)).report("fix", word(Category::Exhausted, "clean"));
    walled.dispatch("fix", Category::Died).begin("fix");
    assert_eq!(walled.step("fix").time_limit(), Some(Span::minutes(3)));

    let mut away = with_job(two_engines());
    exhausted(exhausted(&mut away, Some(Span::days(2))), Some(Span::hours(7)));
    assert_eq!(away.gate(1).cause, Cause::WaitTooLong { wait: Span::hours(7), longest: Span::hours(6) });
    assert_eq!([edited, timed_out, away].map(|s| s.step("fix").waits), [0; 3]);
}

#[test]
fn a_job_of_its_own_waits_only_if_it_is_asked_to() {
    for (waits, status) in [(None, Status::Failed), (Some(1), Status::Running)] {
        let mut s = Scenario::new();
        let limits = Limits { waits, ..Limits::default() };
        s.declare("fix", Spec { limits, ..job(Terms { standalone: true, ..two_engines() }) });
        exhausted(exhausted(&mut s, None), None);
        assert_eq!(s.state().status(), status);
    }
}

#[test]
fn a_jobs_verifier_waits_within_the_attempt_and_outside_its_time() {
    let mut s = Scenario::with(Budget { waits: Some(1), ..Budget::default() });
    s.declare("fix", job(two_engines())).begin("fix");
    let failure = RecordedFailure { retry_after: Some(Span::hours(1)), ..unavailable("503") };
    let postpone = Command::Postpone { ticket: s.ticket("fix"), failure };
    s.send(postpone.clone())
        .wait(Span::minutes(61))
        .send(postpone)
        .report("fix", word(Category::Finished, "clean"));
    let took = s.step("fix").chain.links[0].dispatch.as_ref().unwrap().took;
    assert_eq!((s.step("fix").waits, s.executions("fix"), took), (1, 1, Span::minutes(1)));
}
