//! Work that is opened again after its compensation was tried, whether that succeeded or not.

use crate::prelude::*;
use crate::reviews::about;

const HALF_UNDONE: Cause = Cause::Suspected(Suspicion::Done(Reopening::HalfUndone));

/// A run whose approval is about `work`, which `does` completes.
fn reviewed(work: Spec, does: impl Fn(&mut Scenario) -> &mut Scenario) -> Scenario {
    let mut s = one_attempt();
    s.declare("work", undoable(work))
        .declare("work/1", irreversible())
        .declare("review", about(&[("work", &[])]));
    does(&mut s).begin("review");
    s
}

fn task(s: &mut Scenario) -> &mut Scenario {
    s.passes("work")
}

fn group(s: &mut Scenario) -> &mut Scenario {
    s.begin("work").list("work", &["ann"]).passes("work/1").conclude("work")
}

fn sub_workflow(s: &mut Scenario) -> &mut Scenario {
    s.begin("work").passes("work/1").conclude("work")
}

#[test]
fn a_group_whose_undoing_fails_asks_before_its_items_run_again() {
    let mut s = reviewed(spec(Kind::Group), group);
    s.respond(1, instruct("again")).undo(Some("HTTP 500")).begin("work");
    assert_eq!((&s.gate(2).cause, s.executions("work/1")), (&HALF_UNDONE, 1));
    group(s.respond(2, fixed("cancelled by hand")));
    assert_eq!((s.gate(2).fate, keys(&s, "work/1")), (Fate::Consumed, vec![0, 1]));
    assert_eq!(s.state().standing_work().map(|undo| undo.key).collect::<Vec<_>>(), [1]);
}

#[test]
fn work_that_follows_its_holders_undoing_does_not_pass_for_undone() {
    let mut s = reviewed(spec(Kind::Group), group);
    s.respond(1, instruct("again")).undo(None).begin("work").list("work", &["ann"]).passes("work/1");
    s.cancel().rerun(None, None);
    assert_eq!(s.begin("work/1").refused(), Refusal::Completed(path("work/1")));
}

#[test]
fn work_that_was_sent_back_is_asked_about_if_its_undoing_fails_after_the_ending() {
    let mut s = reviewed(irreversible(), task);
    s.respond(1, instruct("again")).compensate().cancel().rerun(None, None).begin("work");
    assert_eq!((&s.gate(2).cause, s.executions("work")), (&HALF_UNDONE, 1));
}

#[test]
fn landed_work_is_asked_about_when_its_sub_workflow_starts_over() {
    let mut s = reviewed(spec(Kind::Workflow), sub_workflow);
    s.respond(1, Response::Reject).undo(Some("HTTP 500")).compensate().rerun(None, None).begin("work");
    s.respond(2, fixed("cancelled by hand")).begin("work").begin("work/1");
    assert_eq!(s.gate(3).cause, Cause::Suspected(Suspicion::Done(Reopening::Restarted)));
    assert_eq!(keys(s.respond(3, fixed("that too")).passes("work/1"), "work/1"), [0, 1]);
}

#[test]
fn a_sub_workflow_that_was_kept_asks_before_it_starts_over_for_one_of_its_steps() {
    let mut s = reviewed(spec(Kind::Workflow), sub_workflow);
    s.respond(1, Response::Reject).undo(Some("HTTP 500")).compensate().rerun(None, None).begin("work");
    s.respond(2, Response::Confirm(None)).cancel().rerun(Some("work/1"), None).begin("work");
    assert_eq!(s.gate(3).cause, Cause::Suspected(Suspicion::Done(Reopening::Depends)));
}

#[test]
fn a_new_plan_waits_for_the_answer_to_a_doubt_about_the_old_one() {
    let mut s = Scenario::new();
    s.declare("sub", spec(Kind::Generated)).declare("sub/pay", irreversible());
    s.begin("sub").plan("sub", &["pay"]).begin("sub/pay").cancel().rerun(Some("sub"), None);
    assert_eq!(s.begin("sub").refused(), Refusal::AtGate(s.state().gate_id(1)));
    s.respond(1, Response::Confirm(None)).begin("sub").plan("sub", &["pay"]).begin("sub/pay");
    assert_eq!((s.state().open_gates(), s.executions("sub/pay")), (vec![2], 1));
}

#[test]
fn one_gate_at_a_time_asks_about_declined_work_that_could_not_be_undone() {
    let mut s = one_attempt();
    s.declare("work", spec(Kind::Workflow)).declare("work/1", undoable(Spec::default()));
    sub_workflow(s.declare("review", about(&[("work", &[])]))).begin("review");
    s.respond(1, Response::Decline).undo(Some("HTTP 500")).cancel().rerun(Some("review"), None);
    assert_eq!(s.state().open_gates(), [3]);
    assert_eq!((s.begin("work/1").state().open_gates(), &s.gate(4).cause), (vec![4], &HALF_UNDONE));
    assert_eq!(
        (s.cancel().rerun(None, None).state().open_gates(), &s.gate(5).cause),
        (vec![5], &HALF_UNDONE)
    );
}

#[test]
fn work_that_was_kept_after_a_failed_undoing_is_undone_once() {
    let mut s = reviewed(Spec::default(), task);
    s.respond(1, instruct("again")).undo(Some("HTTP 500")).begin("work").respond(2, Response::Confirm(None));
    s.begin("review").respond(3, Response::Decline).undo(Some("HTTP 500")).cancel().rerun(None, None);
    assert_eq!(s.state().open_gates(), [5]);
}

#[test]
fn a_key_that_was_undone_after_a_restore_is_not_used_again() {
    for undoing in [None, Some("HTTP 500")] {
        let mut s = one_attempt();
        s.declare("pay", undoable(irreversible())).send(Command::Restore).begin("pay");
        s.respond(1, Response::Reject).undo(undoing).compensate().rerun(None, None);
        if undoing.is_some() {
            s.respond(2, fixed("cancelled by hand"));
        }
        assert_eq!(keys(s.passes("pay"), "pay"), [1]);
    }
}

#[test]
fn an_attempt_that_waits_does_not_go_on_under_a_key_that_was_undone() {
    for undoes in [true, false] {
        let mut s = with_build(Scenario::new());
        let book = if undoes { undoable(Spec::default()) } else { Spec::default() };
        s.declare("build/book", book).declare("ok", approval()).begin("build").passes("build/book");
        s.keeps_failing("build/test", transient("HTTP 500")).begin("build");
        s.fails("build/book", unavailable("HTTP 503")).begin("ok").respond(1, Response::Reject);
        if undoes {
            s.undo(None).compensate();
        }
        s.rerun(None, None).passes("build/book");
        assert_eq!(keys(&s, "build/book"), if undoes { vec![0, 0, 1] } else { vec![0, 0] });
    }
}

#[test]
fn a_step_that_asks_about_its_own_work_closes_no_other_gate() {
    let mut s = reviewed(Spec::default(), task);
    s.declare("other", undoable(Spec::default())).declare("check", about(&[("other", &[])]));
    s.passes("other").begin("check").respond(2, Response::Decline).undo(Some("HTTP 500"));
    s.respond(1, instruct("again")).undo(Some("HTTP 500")).begin("work");
    assert_eq!(s.state().open_gates(), [3, 4]);
}
