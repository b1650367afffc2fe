//! An approval holds only for what was shown.

use crate::prelude::*;

fn asking(question: &str, amount: &str) -> Spec {
    spec(Kind::Approval { question: question.into(), artifact: Some(digest(amount)) })
}

fn approved() -> Scenario {
    let mut s = Scenario::new();
    s.declare("review", asking("Pay?", "5")).begin("review").respond(1, Response::Approve);
    s
}

#[test]
fn an_approval_holds_only_for_the_values_that_were_shown() {
    let mut s = approved();
    assert_eq!(s.crash().begin("review").refused(), Refusal::Completed(path("review")));
    s.note("it shows 5000").declare("review", asking("Pay?", "5000")).begin("review").finish().refused();
    let cause = Cause::ApprovedOther { question: "Pay?".into(), artifact: Some(digest("5")) };
    assert_eq!((&s.gate(2).cause, s.gate(2).rung), (&cause, Rung::Parked));
    s.respond(2, Response::Approve).finish();
    assert_eq!(s.step("review").phase, Phase::Done(Some(digest("5000")), Completion::Approved));
    history!(s, "5 was approved. A later pass brings 5000, and nothing goes on until that is approved too.");
}

#[test]
fn an_approval_holds_only_for_its_question() {
    let mut s = approved();
    s.declare("review", asking("Refund?", "5")).begin("review");
    assert_eq!((s.gate(2).diagnosis, s.step("review").escalations), (Diagnosis::Approval, 0));
}

#[test]
fn an_open_gate_approves_what_it_showed_when_it_opened() {
    let mut s = Scenario::new();
    s.declare("review", asking("Pay?", "5")).begin("review");
    s.note("it shows 5000").declare("review", asking("Pay?", "5000")).begin("review").refused();
    s.respond(1, Response::Approve).begin("review");
    assert_eq!(s.step("review").phase, Phase::Gated(2));
    history!(s, "Values that change while a gate is open do not ride on its answer.");
}

#[test]
fn a_new_generation_asks_afresh_whatever_was_shown() {
    let mut s = with_build(one_attempt());
    s.begin("build").declare("build/review", asking("Pay?", "5")).begin("build/review");
    regenerate(s.respond(1, Response::Approve));
    s.declare("build/review", asking("Pay?", "5000")).begin("build/review");
    assert_eq!(s.gate(2).cause, Cause::Approval);
}
