//! A step never returns the value of other arguments unasked.

use crate::prelude::*;
use Offer::*;

fn to(customer: &str) -> Arguments {
    call("pay", &[("amount", "5"), ("customer", customer)])
}

/// Begins a step with these arguments, and says so.
fn calls<'a>(scenario: &'a mut Scenario, step: &str, customer: &str) -> &'a mut Scenario {
    scenario.note(&format!("{step} is called for {customer}")).call_with(step, to(customer)).begin(step)
}

/// `pay` has completed for Ana, and is now called for Ben.
fn diverged(spec: Spec) -> Scenario {
    let mut s = Scenario::new();
    calls(s.declare("pay", spec), "pay", "ana").complete("pay");
    calls(&mut s, "pay", "ben");
    s
}

#[test]
fn confirm_keeps_the_stored_value_for_the_rest_of_the_run() {
    let mut s = diverged(Spec::default());
    let cause =
        Cause::Diverged { names: vec!["customer".into()], was: to("ana").shown, now: to("ben").shown };
    assert_eq!((&s.gate(1).cause, s.gate(1).rung), (&cause, Rung::Parked));
    s.finish().refused();
    assert!(matches!(
        s.respond(1, Response::Confirm(Some(digest("other")))).refused(),
        Refusal::TakesNoValue { .. }
    ));
    s.respond(1, Response::Confirm(None));
    assert_eq!(calls(&mut s, "pay", "cyd").refused(), Refusal::Completed(path("pay")));
    assert_eq!(s.finish().step("pay").phase, Phase::Done(Some(digest("pay")), Completion::Ran));
    history!(s, "A completed step meets other arguments. Once confirmed, its value serves for any.");
}

#[test]
fn fixed_runs_a_step_with_the_arguments_shown_and_no_others() {
    let mut s = diverged(Spec::default());
    calls(s.respond(1, fixed("Ben is right")), "pay", "cyd");
    assert_eq!((s.gate(1).fate, &s.gate(2).offers), (Fate::Consumed, &vec![Confirm, Fixed, Reject]));
    calls(s.respond(2, fixed("Cyd is right")), "pay", "cyd").complete("pay");
    assert_eq!(calls(&mut s, "pay", "cyd").refused(), Refusal::Completed(path("pay")));
    assert_eq!(keys(&s, "pay"), [0, 1]);
    history!(s, "An answer about Ben does not pay Cyd. The step runs again under a new key.");
}

#[test]
fn completed_irreversible_work_is_not_offered_fixed() {
    assert_eq!(diverged(irreversible()).gate(1).offers, [Confirm, Reject]);
    let mut s = with_build(Scenario::new());
    calls(s.declare("build/pay", irreversible()), "build", "ana").passes("build/pay").conclude("build");
    assert_eq!(calls(&mut s, "build", "ben").gate(1).offers, [Confirm, Reject]);
}

#[test]
fn an_unfinished_step_has_no_value_to_keep() {
    let mut s = Scenario::new();
    calls(&mut s, "pay", "ana").fail("pay", transient("no reply"));
    assert_eq!(calls(&mut s, "pay", "ben").gate(1).offers, [Fixed, Reject]);
    calls(s.respond(1, fixed("Ben is right")), "pay", "ben");
    assert_eq!(keys(&s, "pay"), [0, 1]);
    history!(
        s,
        "A step that has failed meets other arguments. It can only be run with them, under a new key."
    );
}

#[test]
fn an_unfinished_step_that_returns_to_its_arguments_returns_to_its_key() {
    let mut s = Scenario::new();
    calls(&mut s, "pay", "ana").fail("pay", transient("no reply"));
    calls(&mut s, "pay", "ben").respond(1, fixed("the edit is reverted"));
    calls(&mut s, "pay", "ana").respond(2, fixed("Ana is right")).begin("pay");
    assert_eq!(keys(&s, "pay"), [0, 0]);
    history!(s, "The first attempt for Ana may have landed, so the second has its key.");
}

#[test]
fn an_irreversible_call_that_repeats_a_diverged_record_is_in_doubt() {
    let mut s = diverged(undoable(irreversible()));
    s.respond(1, Response::Confirm(None)).declare("pay-2", undoable(irreversible()));
    calls(&mut s, "pay-2", "ana");
    assert_eq!(s.gate(2).cause, Cause::Suspected(Suspicion::Repeats(path("pay"))));
    s.respond(2, Response::Confirm(None));
    assert_eq!(s.step("pay-2").phase, Phase::Done(Some(digest("pay")), Completion::Reused));
    assert_eq!((s.executions("pay-2"), s.step("pay-2").committed, s.state().undos.size()), (0, true, 1));
    history!(
        s,
        "The calls have moved by one place. Ana is not paid again, and her payment's value is reused."
    );
}

#[test]
fn a_repeat_is_asked_about_once_and_only_if_it_is_one() {
    let mut s = diverged(irreversible());
    for step in ["again", "other-customer", "other-function"] {
        s.declare(step, irreversible());
    }
    calls(&mut s, "reversible", "ana").complete("reversible");
    calls(&mut s, "other-customer", "cyd").complete("other-customer");
    s.call_with("other-function", Arguments { function: "refund".into(), ..to("ana") })
        .passes("other-function");
    calls(&mut s, "again", "ana").respond(2, fixed("she is owed it twice")).passes("again");
    assert_eq!(s.state().gates.size(), 2);
}

#[test]
fn a_repeat_of_work_that_never_completed_is_confirmed_as_its_own() {
    let mut s = Scenario::new();
    s.declare("pay", irreversible()).declare("pay-2", undoable(irreversible()));
    calls(&mut s, "pay", "ana")
        .fail("pay", RecordedFailure { committed: Some(false), ..transient("declined") });
    calls(calls(&mut s, "pay", "ben"), "pay-2", "ana").respond(2, Response::Confirm(None));
    assert_eq!(
        (s.step("pay-2").phase, s.state().undos.size()),
        (Phase::Done(None, Completion::Confirmed), 1)
    );
}

#[test]
fn a_step_does_not_repeat_itself() {
    let mut s = Scenario::new();
    s.declare("pay", irreversible());
    calls(&mut s, "pay", "ana")
        .fail("pay", RecordedFailure { committed: Some(false), ..transient("declined") });
    calls(&mut s, "pay", "ben").respond(1, fixed("reverted"));
    calls(&mut s, "pay", "ana").respond(2, fixed("Ana is right")).passes("pay");
    assert_eq!(s.executions("pay"), 2);
}

#[test]
fn provided_and_ignored_values_are_not_compared() {
    let mut s = Scenario::new();
    calls(&mut s, "pay", "nobody").fail("pay", data_gap(&["customer"]));
    s.respond(1, provide("customer", "ana")).passes("pay");
    assert_eq!(calls(&mut s, "pay", "ana").refused(), Refusal::Completed(path("pay")));
    let mut ignored = to("ana");
    ignored.values.insert("amount".into(), None);
    assert_eq!(s.call_with("pay", ignored).begin("pay").refused(), Refusal::Completed(path("pay")));
}

#[test]
fn a_step_that_recorded_no_arguments_goes_on() {
    let mut s = Scenario::new();
    s.passes("pay").fails("mail", transient("HTTP 503"));
    assert_eq!(calls(&mut s, "pay", "ben").refused(), Refusal::Completed(path("pay")));
    assert_eq!(calls(&mut s, "mail", "ben").executions("mail"), 2);
}

#[test]
fn a_new_generation_may_bring_other_arguments() {
    let mut s = with_build(one_attempt());
    calls(s.begin("build"), "build/pay", "ana").complete("build/pay");
    calls(regenerate(&mut s), "build/pay", "ben");
    assert_eq!((s.executions("build/pay"), s.state().gates.size()), (2, 0));
}

#[test]
fn an_accepted_gap_stands_only_for_the_same_arguments() {
    let mut s = with_build(one_attempt());
    calls(s.begin("build"), "build/pay", "ana").fail("build/pay", data_gap(&[]));
    calls(regenerate(s.respond(1, Response::AcceptGap)), "build/pay", "ana");
    assert_eq!(s.executions("build/pay"), 1);
    assert_eq!(calls(regenerate(&mut s), "build/pay", "ben").executions("build/pay"), 2);
}

#[test]
fn an_unfinished_sub_workflow_adopts_its_arguments_and_leaves_comparing_to_its_steps() {
    let mut s = with_build(one_attempt());
    calls(&mut s, "build", "ana").fails("build/test", transient("HTTP 503"));
    calls(&mut s, "build", "ben").feed("build", "what has completed since");
    calls(&mut s, "build", "cyd").passes("build/test").conclude("build");
    assert_eq!(s.step("build").inputs, Digest::default());
    assert_eq!(calls(&mut s, "build", "cyd").refused(), Refusal::Completed(path("build")));
    calls(&mut s, "build", "dee").respond(1, fixed("Dee is right"));
    assert_eq!(calls(&mut s, "build", "eve").step("build").phase, Phase::Gated(2));
}
