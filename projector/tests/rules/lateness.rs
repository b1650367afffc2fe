//! A result that comes after its attempt was told to stop may be partial.

use crate::prelude::*;

const AT_THE_LIMIT: Interruption = Interruption::Timeout(Span::minutes(1));

fn last_failure<'a>(scenario: &'a Scenario, step: &str) -> &'a RecordedFailure {
    &scenario.step(step).failures.last().unwrap().failure
}

#[test]
fn a_result_after_the_time_limit_is_a_timeout() {
    let mut s = Scenario::new();
    s.declare("fetch", Spec { timeouts: vec![Span::minutes(1), Span::minutes(5)], ..Spec::default() });
    s.begin("fetch").wait(Span::minutes(1)).late(AT_THE_LIMIT).complete("fetch");
    s.begin("fetch").wait(Span::minutes(6)).note("this result was there in time").complete("fetch");
    assert_eq!(s.step("fetch").failures[0].diagnosis, Diagnosis::Timeout);
    assert_eq!(s.step("fetch").completions, 1);
    history!(
        s,
        "What counts is whether the result came before the stop, and not when the ledger hears of it."
    );
}

#[test]
fn a_result_after_a_process_stop_is_lost() {
    let mut s = Scenario::new();
    s.begin("fetch").late(Interruption::Stopped).complete("fetch");
    s.begin("fetch").late(Interruption::Stopped).fail("fetch", deterministic("killed by signal 15"));
    assert!(s.step("fetch").failures.iter().all(|failed| failed.failure == RecordedFailure::lost()));
    assert!(matches!(s.step("fetch").phase, Phase::Backoff(_)));
    history!(s, "No time limit was reached, so the attempt is lost and the next one follows.");
}

#[test]
fn a_late_result_is_in_doubt_if_the_work_is_irreversible_or_has_landed() {
    let diagnosis = |spec, committed, fails| {
        let mut s = Scenario::new();
        let ticket = s.declare("pay", spec).begin("pay").ticket("pay");
        let late = Some(AT_THE_LIMIT);
        let failure = RecordedFailure { committed: Some(committed), ..critique("cut short") };
        let cost = Some(cost("2"));
        if fails {
            s.send(Command::Fail { ticket, failure, cost, late });
        } else {
            s.send(Command::Complete { ticket, artifact: None, cost, committed, late });
        }
        assert_eq!(Some(s.state().spent.cost), cost);
        s.gate(1).diagnosis
    };
    for fails in [false, true] {
        assert_eq!(diagnosis(Spec::default(), false, fails), Diagnosis::Timeout);
        assert_eq!(diagnosis(Spec::default(), true, fails), Diagnosis::InDoubt);
        assert_eq!(diagnosis(irreversible(), false, fails), Diagnosis::InDoubt);
    }
}

#[test]
fn a_timeout_that_the_host_reports_keeps_its_facts() {
    let mut s = Scenario::new();
    let failure = failure(FailureKind::Timeout, "still fetching page 9");
    s.begin("fetch").late(AT_THE_LIMIT).fail("fetch", failure.clone());
    assert_eq!(*last_failure(&s, "fetch"), failure);
}

#[test]
fn a_late_plan_is_not_taken() {
    let mut s = Scenario::new();
    s.declare("build", spec(Kind::Generated)).begin("build").late(AT_THE_LIMIT).plan("build", &["test"]);
    assert_eq!((s.step("build").plan, s.gate(1).diagnosis), (None, Diagnosis::Timeout));
}

#[test]
fn a_late_word_of_an_engine_keeps_only_what_it_spent_and_what_landed() {
    use Category::*;
    let ends = |why, word: EngineReport| {
        let mut s = Scenario::new();
        s.declare("review", job(two_engines())).begin("review").survey("review", "clean");
        let link =
            s.late(why).report("review", EngineReport { tokens: Some(7), ..word }).step("review").chain.links
                [0]
            .clone();
        assert_eq!(link.tokens, Some(7));
        let dispatch = link.dispatch.unwrap();
        (dispatch.ending, dispatch.has_committed(false))
    };
    assert_eq!(ends(AT_THE_LIMIT, word(Finished, "clean")), (Timeout, false));
    assert_eq!(ends(AT_THE_LIMIT, word(Finished, "edited")), (Timeout, true));
    assert_eq!(
        ends(AT_THE_LIMIT, EngineReport { committed: Some(true), ..word(Died, "clean") }),
        (Timeout, true)
    );
    assert_eq!(ends(AT_THE_LIMIT, word(Cancelled, "clean")), (Timeout, false));
    assert_eq!(ends(Interruption::Stopped, word(Finished, "clean")), (Died, false));
    assert_eq!(ends(Interruption::Stopped, word(Cancelled, "clean")), (Cancelled, false));
}

#[test]
fn a_completion_after_the_run_has_ended_is_kept_for_compensation() {
    let mut s = Scenario::new();
    s.declare("post", undoable(Spec::default())).declare("review", approval()).begin("post").begin("review");
    s.respond(1, Response::Reject).late(Interruption::Stopped).complete("post").undo(None).compensate();
    assert_eq!(undone(&s), ["post"]);
    history!(s, "No step will use the value, but the work is undone with it.");
}

#[test]
fn a_successor_trusts_only_a_result_that_was_there_before_the_stop() {
    let cancelled = |spec: Spec, is_late: bool| {
        let mut s = Scenario::new();
        s.declare("rows", spec).begin("rows").cancel();
        let ticket = s.ticket("rows");
        if is_late {
            s.late(Interruption::Stopped);
        }
        s.complete("rows");
        assert_eq!(s.complete_with(ticket).refused(), Refusal::Ended(Status::Cancelled));
        s.rerun(None, None);
        s
    };
    assert_eq!(cancelled(irreversible(), false).begin("rows").refused(), Refusal::Completed(path("rows")));
    assert_eq!(keys(cancelled(Spec::default(), true).passes("rows"), "rows"), [0, 0]);
    assert_eq!(cancelled(irreversible(), true).gate(1).cause, Cause::Suspected(Suspicion::Stopped));
}
