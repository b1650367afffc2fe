//! Hosts whose code changed between two drives of one run.

use crate::prelude::*;

/// A run that has completed `a` and `b`, and whose approval `ask` has been given.
fn begun() -> Rig {
    let rig = Rig::new();
    let asked =
        gate(drive(&rig, |run| named(run, "a").and(named(run, "b")).and(run.approval("ask", "Go on?"))));
    rig.ledger().respond(&asked.id, Reply::approve()).unwrap();
    rig
}

#[track_caller]
fn error<T: std::fmt::Debug>(outcome: Result<Outcome<T>, Error>) -> String {
    outcome.unwrap_err().to_string()
}

#[test]
fn added_removed_and_moved_steps_keep_their_own_artifacts() {
    for order in [&["new", "a", "b"][..], &["b"], &["b", "a"], &["a", "new", "b"]] {
        let step = |run: &Run, name: &str| run.step(name).call(|_| Ok(format!("fresh {name}")));
        let outcome =
            drive(&begun(), |run| order.iter().map(|name| step(run, name)).collect::<Result<Vec<_>, _>>());
        let expected = order.iter().map(|name| name.replace("new", "fresh new")).collect();
        assert_eq!(outcome.unwrap(), Outcome::Completed(expected));
    }
}

#[test]
fn a_step_moved_into_a_sub_workflow_is_a_new_step() {
    let outcome = drive(&begun(), |run| run.workflow("inner", |inner| inner.step("a").call(|_| Ok(1))));
    assert_eq!(outcome.unwrap(), Outcome::Completed(1));
}

#[test]
fn an_artifact_of_another_type_is_an_error_and_the_run_can_still_go_on() {
    let rig = begun();
    assert!(
        error(drive(&rig, |run| run.step("a").call(|_| Ok(7u32))))
            .contains("the stored artifact of a is not a u32")
    );
    assert_eq!(drive(&rig, |run| named(run, "a")).unwrap(), Outcome::Completed("a".into()));
}

#[test]
fn one_name_used_twice_is_an_error() {
    assert!(
        error(drive(&begun(), |run| named(run, "a").and(named(run, "a")))).contains("two steps are named a")
    );
}

#[test]
fn a_step_of_another_kind_is_an_error() {
    let rig = begun();
    assert!(error(drive(&rig, |run| run.approval("a", "Go on?"))).contains("a was recorded as a task"));
    assert!(error(drive(&rig, |run| named(run, "ask"))).contains("ask was recorded as an approval"));
}

#[test]
fn a_step_that_waits_cannot_be_dropped_or_ignored() {
    let rig = Rig::new();
    gate(drive(&rig, |run| run.approval("ask", "Go on?")));
    assert!(error(drive(&rig, |run| named(run, "a"))).contains("the step ask has started and not completed"));
    let open: Vec<_> = rig.ledger().inbox().unwrap().iter().map(|gate| gate.diagnosis).collect();
    assert_eq!(open, [Diagnosis::Approval, Diagnosis::Exception]);
}

#[test]
fn a_higher_limit_in_the_code_refills_nothing() {
    let rig = Rig::new();
    rig.fail("a", Failure::transient("down")).fail("a", Failure::transient("down"));
    let first = gate(drive(&rig, |run| run.step("a").attempts(1).call(|_| Ok(()))));
    rig.ledger().respond(&first.id, Reply::retry()).unwrap();
    assert_eq!(gate(drive(&rig, |run| run.step("a").attempts(9).call(|_| Ok(())))).failures.len(), 2);
}

#[test]
fn a_value_that_would_not_read_back_fails_at_once() {
    let asked = gate(drive(&Rig::new(), |run| run.step("ratio").call(|_| Ok(f64::NAN))));
    assert_eq!((asked.diagnosis, asked.failures.len()), (Diagnosis::Deterministic, 1));
}
