//! A driver that waits at gates goes on from where it is.

use crate::prelude::*;
use futures_lite::future::{block_on, zip};
use std::cell::Cell;

#[test]
fn a_host_is_called_once_however_many_gates_it_stays_through() {
    let rig = Rig::new();
    for round in 0..5 {
        rig.answer(&format!("ask{round}"), Reply::approve());
        rig.fail(&format!("work{round}"), Failure::deterministic("it is broken"));
        rig.answer(&format!("work{round}"), Reply::fixed("it is mended"));
    }
    let mut passes = 0;
    let outcome = rig.ledger().drive("demo", Options::default().wait(true), |run| {
        passes += 1;
        (0..5).try_for_each(|round| {
            named(run, &format!("work{round}"))?;
            run.approval(&format!("ask{round}"), "Go on?")
        })
    });
    assert_eq!((outcome.unwrap(), passes), (Outcome::Completed(()), 1));
}

#[test]
fn an_exceptions_gate_closes_when_the_host_gets_as_far_as_staying() {
    let rig = Rig::new();
    let asks = |run: &Run| run.approval("ask", "Go on?");
    drive(&rig, asks).unwrap();
    drive(&rig, |_| Err::<(), _>(Error::Invalid("a bug".into()).into())).unwrap_err();
    assert_eq!(rig.ledger().inbox().unwrap().len(), 2);
    rig.ledger().drive("demo", Options::default().wait(true), asks).unwrap();
    assert_eq!(rig.ledger().history("demo").unwrap().replay().unwrap().gates.size(), 2);
    let history = rig.history("demo");
    let closings: Vec<_> =
        history.lines().filter(|line| line.contains("demo:2") && line.contains("closed")).collect();
    assert!(closings[0].trim_start().starts_with("0s"), "{history}");
}

#[test]
fn branches_that_reach_gates_together_are_answered_in_any_order() {
    let rig = Rig::new();
    rig.answer("right", Reply::approve());
    let has_gone_on = &Cell::new(false);
    let both = |run: AsyncRun| async move {
        let right = async { run.approval("right", "Go on?").await.map(|()| has_gone_on.set(true)) };
        let (left, right) = zip(run.approval("left", "Go on?"), right).await;
        left.and(right)
    };
    let outcome = block_on(rig.ledger().as_async().drive("demo", Options::default().wait(true), both));
    assert_eq!((outcome.unwrap(), has_gone_on.get()), (Outcome::Ended(Status::TimedOut), true));
}
