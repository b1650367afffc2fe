//! Corners of the rules that no story passes through, or that a transcript does not show.

use crate::prelude::*;
use recoup_projector::reroute::{Paid, Tree};

/// A run that has reached its cost limit in `build/a`, and whose gate 1 says so.
fn over_budget() -> Scenario {
    let mut s = with_build(Scenario::with(Budget { cost: Some(cost("1")), ..Budget::default() }));
    s.begin("build").begin("build/a").charge("build/a", "1").complete("build/a").begin("next");
    assert_eq!(s.gate(1).diagnosis, Diagnosis::OverBudget);
    s
}

/// A job for `a`, and then for `b`.
fn two_engines() -> Terms {
    terms(&["a", "b"], [("a", card(5, &[])), ("b", card(5, &[]))])
}

fn with_job(mut s: Scenario) -> Scenario {
    s.declare("job", job(two_engines()));
    s
}

fn payers(s: &Scenario, step: &str) -> Vec<Paid> {
    s.step(step).chain.links.iter().map(|link| link.paid).collect()
}

#[test]
fn an_edit_cannot_make_an_irreversible_step_reversible() {
    let mut s = Scenario::new();
    s.declare("pay", irreversible())
        .fails("pay", RecordedFailure { committed: Some(false), ..transient("down") });
    s.declare("pay", Spec::default()).fails("pay", transient("down"));
    assert_eq!(s.gate(1).diagnosis, Diagnosis::InDoubt);
}

#[test]
fn what_spends_nothing_goes_on_over_budget_but_the_run_cannot_finish() {
    let mut s = over_budget();
    s.conclude("build").declare("ask", approval()).begin("ask").respond(2, Response::Approve);
    assert_eq!(s.finish().refused(), Refusal::AtGate(s.state().gate_id(1)));
}

#[test]
fn a_sub_workflow_may_conclude_inside_a_failing_generation() {
    let mut s = with_build(one_attempt());
    s.declare("build/inner", spec(Kind::Workflow)).begin("build").begin("build/inner");
    s.passes("build/inner/a").begin("build/slow").fails("build/test", transient("red"));
    assert!(matches!(s.conclude("build/inner").step("build/inner").phase, Phase::Done(..)));
}

#[test]
fn an_attempt_whose_iterations_are_cut_fails_with_its_critique() {
    let mut s = Scenario::with(Budget { cost: Some(cost("1")), ..Budget::default() });
    s.begin("a").charge("a", "1").fail("a", critique("too long")).respond(1, Response::Grant(cost("5")));
    s.declare("a", Spec { limits: Limits { iterations: Some(1), ..Limits::default() }, ..Spec::default() });
    let failure = &s.begin("a").step("a").failures[0].failure;
    assert_eq!((failure.kind, failure.message.as_str()), (FailureKind::Critique, "too long"));
}

#[test]
fn a_step_that_never_started_cannot_be_charged() {
    let mut s = over_budget();
    let ticket = Ticket { driver: 1, ..s.ticket("next") };
    assert_eq!(s.send(Command::Charge { ticket, total: cost("1") }).refused(), Refusal::Superseded);
}

#[test]
fn an_equal_time_limit_is_not_a_bigger_one() {
    let mut s = Scenario::new();
    s.declare("a", Spec { timeouts: vec![Span::minutes(1); 2], ..Spec::default() }).fails("a", timeout());
    assert_eq!(s.step("a").phase, Phase::Gated(1));
}

#[test]
fn a_plain_completion_lifts_no_doubt() {
    let mut s = Scenario::new();
    s.declare("pay", irreversible()).passes("pay");
    assert!(!s.events().any(|event| matches!(event, Event::DoubtLifted { .. })));
}

#[test]
fn work_cannot_land_once_undoing_has_begun() {
    let mut s = Scenario::new();
    s.declare("a", undoable(Spec::default())).passes("a").begin("slow").fails("b", deterministic("no"));
    s.respond(1, Response::Reject).compensate();
    assert_eq!(s.complete("slow").refused(), Refusal::Ended(Status::Compensating));
}

#[test]
fn a_rejection_waits_only_for_stopped_work_that_has_a_compensator() {
    let status = |slow: Spec| {
        let mut s = Scenario::new();
        s.declare("slow", slow).declare("b", undoable(Spec::default()));
        s.begin("slow").fails("b", deterministic("no")).respond(1, Response::Reject).state().status()
    };
    assert_eq!(status(Spec::default()), Status::Rejected);
    assert_eq!(status(undoable(Spec::default())), Status::Compensating);
}

#[test]
fn only_a_rejected_run_compensates() {
    let mut s = Scenario::new();
    assert_eq!(s.compensate().refused(), Refusal::NotCompensating);
    assert_eq!(s.cancel().compensate().refused(), Refusal::Ended(Status::Cancelled));
}

#[test]
fn undoing_a_sub_workflow_gets_attempts_and_not_generations() {
    let mut s = Scenario::with(Budget { attempts: 2, generations: 5, ..Budget::default() });
    s.declare("build", undoable(spec(Kind::Workflow))).begin("build").conclude("build");
    s.fails("b", deterministic("no")).respond(1, Response::Reject).undo(Some("down")).undo(Some("down"));
    assert_eq!(s.state().undos[&1].progress, Undoing::Failed(Reason::Said("down".into())));
}

#[test]
fn a_job_that_finishes_has_no_failure() {
    let mut s = with_job(Scenario::new());
    assert_eq!(s.dispatch("job", Category::Finished).step("job").failures, []);
}

#[test]
fn a_new_generation_pays_for_a_job_whose_attempts_are_spent() {
    let mut s = with_build(one_attempt());
    s.declare("build/job", job(two_engines()));
    s.begin("build").dispatch("build/job", Category::Died).begin("build").begin("build/job");
    assert_eq!(payers(&s, "build/job"), [Paid::Budget, Paid::Generation]);
}

#[test]
fn a_job_that_the_first_plan_did_not_name_has_one_dispatch() {
    let mut s = one_attempt();
    s.declare("gen", spec(Kind::Generated)).declare("gen/job", job(two_engines()));
    s.begin("gen").plan("gen", &["a"]).fails("gen/a", transient("red")).begin("gen").plan("gen", &["job"]);
    assert_eq!(s.dispatch("gen/job", Category::Died).step("gen/job").phase, Phase::Exhausted);
    assert_eq!(payers(&s, "gen/job"), [Paid::Generation]);
}

#[test]
fn a_job_whose_attempts_are_cut_while_it_waits_keeps_its_diagnosis() {
    let mut s = with_job(Scenario::new());
    s.dispatch("job", Category::Died).declare("job", Spec { kind: job(two_engines()).kind, ..attempts(1) });
    assert_eq!(s.begin("job").gate(1).diagnosis, Diagnosis::Transient);
}

#[test]
fn an_ending_stops_a_job_between_its_iterations() {
    let mut s = with_job(Scenario::with(Budget { cost: Some(cost("1")), ..Budget::default() }));
    s.begin("job").survey("job", "clean").charge("job", "1").fail("job", critique("wrong")).cancel();
    let StepState { phase, doubts, chain, .. } = s.step("job");
    assert_eq!((*phase, *doubts, &chain.links[0].reason), (Phase::Stopped, 1, &Reason::RunEnded));
}

#[test]
fn a_changed_directory_is_told_from_one_that_cannot_be_compared() {
    let tree = |after: Option<Digest>| {
        let mut s = with_job(Scenario::new());
        s.begin("job")
            .survey("job", "clean")
            .report("job", EngineReport { tree: after, ..EngineReport::of(Category::Died) });
        s.step("job").chain.links[0].dispatch.as_ref().unwrap().tree
    };
    assert_eq!([tree(Some(digest("edited"))), tree(None)], [Tree::Changed, Tree::Unknown]);
}

#[test]
fn a_job_of_its_own_is_cancelled_when_its_engine_is() {
    let mut s = Scenario::new();
    s.declare("job", job(Terms { standalone: true, ..two_engines() })).dispatch("job", Category::Cancelled);
    assert_eq!(s.state().status(), Status::Cancelled);
}

#[test]
fn a_job_that_fails_without_its_door_keeps_the_signature_and_the_landed_work() {
    let mut s = with_job(Scenario::new());
    s.fails("job", RecordedFailure { committed: Some(true), ..transient("HTTP 500") });
    let Failed { failure, diagnosis, .. } = &s.step("job").failures[0];
    assert_eq!(failure.signature, transient("HTTP 500").signature);
    assert_eq!((failure.committed, *diagnosis), (Some(true), Diagnosis::InDoubt));
}
