//! Sleeps, messages and final failures in Rust hosts.

use crate::prelude::*;
use futures_lite::future::{block_on, or, zip};
use recoup::projector::Awaited;

#[test]
fn a_conversation_receives_sleeps_and_falls_back() {
    let rig = Rig::new();
    rig.send("payment", &40).fail("rank", Failure::deterministic("HTTP 400")).answer("ok", Reply::approve());
    let mut caught = Vec::new();
    let outcome = drive(&rig, |run| {
        let paid = run.receive::<u32>("paid", "payment", None)?;
        let again = run.receive::<u32>("again", "payment", Some(Span::hours(1)))?;
        run.sleep("nap", Span::days(3))?;
        let ranked = run
            .workflow("inner", |run| named(run, "x"))
            .and_then(|_| run.step("rank").escalate(false).call(|_| Ok("ranked".into())));
        let ranked = ranked.or_else(|halt| {
            caught.push(halt.into_failed()?);
            named(run, "fallback")
        })?;
        run.approval("ok", "Send it?")?;
        Ok((paid, again, ranked))
    });
    assert_eq!(outcome.unwrap(), Outcome::Completed((Some(40), None, "fallback".into())));
    assert!(
        caught.len() > 1
            && caught.iter().all(|failed| *failed == caught[0])
            && caught[0].message == "HTTP 400",
        "{caught:?}"
    );
    history!(rig, "A host takes a message, times out on another, sleeps, and catches a final failure.");
}

#[test]
fn a_final_failure_can_be_caught_outside_its_sub_workflow() {
    let rig = Rig::new();
    rig.fail("inner/rank", Failure::data_gap(["scores"]));
    let outcome = drive(&rig, |run| {
        let inner = run.workflow("inner", |run| run.step("rank").escalate(false).call(|_| Ok(())));
        let failed = inner.unwrap_err().into_failed()?;
        Ok(format!("{} {} {}", failed.step, failed.origin, failed.diagnosis))
    });
    assert_eq!(outcome.unwrap(), Outcome::Completed("inner inner/rank data-gap".into()));
}

#[test]
fn a_final_failure_that_nobody_catches_reaches_a_person() {
    let rig = Rig::new();
    rig.fail("rank", Failure::deterministic("HTTP 400"));
    let outcome = drive(&rig, |run| run.step("rank").escalate(false).call(|_| Ok(())));
    assert!(matches!(outcome, Err(Error::StepFailed(_))), "{outcome:?}");
    assert_eq!(rig.ledger().inbox().unwrap()[0].diagnosis, Diagnosis::Exception);
}

#[test]
fn a_run_that_only_a_message_can_move_leaves_with_no_gate() {
    let rig = Rig::new();
    let body = |run: &Run| run.receive::<String>("paid", "payment", None);
    assert_eq!(drive(&rig, body).unwrap(), Outcome::Waiting(Vec::new()));
    assert_eq!(rig.ledger().list().unwrap()[0].undriven, Some(Undriven::Listening));
    assert!(rig.ledger().send("demo", "payment", &"a", Some("k")).unwrap());
    assert!(!rig.ledger().send("demo", "payment", &"b", Some("k")).unwrap());
    assert!(rig.ledger().send("demo", "other", &"c", Some("k")).unwrap());
    assert_eq!(drive(&rig, body).unwrap(), Outcome::Completed(Some("a".into())));
}

#[test]
fn an_answered_branch_goes_on_while_its_sibling_backs_off() {
    let folder = tempfile::tempdir().unwrap();
    let ledger = Ledger::open(folder.path()).unwrap();
    let ledger = ledger.as_async();
    let driving = ledger.drive("demo", Budget::default(), |run| async move {
        let flaky = run
            .step("flaky")
            .backoff(Span::hours(1))
            .call(|_| async { Err::<(), _>(Failure::transient("500")) });
        let approved = async {
            run.approval("ok", "Go?").await?;
            run.step("go").call(|_| async { Ok(()) }).await
        };
        let (flaky, approved) = zip(flaky, approved).await;
        flaky.and(approved)
    });
    let answering = async {
        let mut changes = ledger.changes();
        let backs_off =
            |run: &Summary| run.gates == 1 && run.waits_for.iter().any(|wait| wait.awaited == Awaited::Retry);
        while !changes.next().await?.iter().any(backs_off) {}
        ledger.respond(&"demo:1".parse()?, Reply::approve()).await?;
        while ledger.status("demo").await?.steps.iter().filter(|step| step.status == "completed").count() < 2
        {
            changes.next().await?;
        }
        Ok(Outcome::Stopped)
    };
    assert_eq!(block_on(or(answering, driving)).unwrap(), Outcome::Stopped);
}
