//! A run that is restored from a backup may have gone on since.

use crate::prelude::*;

fn paying() -> Scenario {
    let mut s = Scenario::new();
    for step in ["deposit", "fee", "rest"] {
        s.declare(step, undoable(irreversible()));
    }
    s
}

#[test]
fn irreversible_work_that_a_backup_does_not_know_to_be_done_is_in_doubt() {
    let mut s = paying();
    s.passes("deposit").send(Command::Restore).passes("report");
    assert_eq!(s.begin("deposit").refused(), Refusal::Completed(path("deposit")));
    s.begin("fee").respond(1, Response::Confirm(None));
    s.begin("rest").respond(2, fixed("it was never paid")).passes("rest").finish();
    assert_eq!(s.gate(1).cause, Cause::Suspected(Suspicion::Restored));
    assert_eq!(["deposit", "fee", "rest"].map(|step| s.executions(step)), [1, 0, 1]);
    assert_eq!(s.send(Command::Restore).refused(), Refusal::Ended(Status::Completed));
    history!(s, "Each irreversible step asks before it starts. Other steps just run.");
}

#[test]
fn an_answer_from_before_the_backup_may_have_been_used_since() {
    let mut s = paying();
    s.fails("fee", transient("no reply")).respond(1, fixed("it did not land"));
    s.send(Command::Restore).begin("fee").respond(2, Response::Reject).undo(None).compensate();
    assert_eq!((s.executions("fee"), s.gate(1).fate, undone(&s)), (1, Fate::Consumed, vec!["fee"]));
    history!(
        s,
        "A pending response does not start the payment, and a rejection undoes what may have been paid."
    );
}

#[test]
fn an_attempt_that_ran_at_the_backup_is_asked_about_once() {
    let mut s = paying();
    s.begin("fee").send(Command::Restore).crash().respond(1, fixed("it did not land")).passes("fee");
    assert_eq!(s.state().gates.size(), 1);
}

#[test]
fn a_restored_job_with_nobody_to_ask_fails() {
    let mut s = Scenario::new();
    s.declare("job", Spec { irreversible: true, ..job(Terms { standalone: true, ..two_engines() }) });
    s.send(Command::Restore).begin("job");
    assert_eq!((s.executions("job"), s.state().status()), (0, Status::Failed));
}
