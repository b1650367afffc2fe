//! Blocking hosts on the test kit, as histories.

use crate::prelude::*;
use std::sync::{Arc, Mutex};

#[test]
fn incident_nothing_to_select() {
    let rig = Rig::new();
    rig.answer("pick", Reply::retry()).answer("pick", Reply::provide([("orders", "12,40")]));
    let outcome = drive(&rig, |run| {
        named(run, "fetch")?;
        run.step("pick").call(|cx| Ok(cx.input("orders").ok_or_else(|| Failure::data_gap(["orders"]))?.len()))
    });
    assert_eq!(outcome.unwrap(), Outcome::Completed(5));
    history!(rig, "A step with nothing to select refuses a retry, and takes data.");
}

#[test]
fn incident_escalations_over_generations() {
    let rig = Rig::new();
    for generation in 1..=2 {
        rig.answer("build/pick", Reply::fixed("added the region"));
        rig.fail("build/test", Failure::transient(format!("test {generation} failed")));
    }
    let outcome = drive(&rig, |run| {
        run.workflow("build", |build| {
            let pick = |cx: &Context| {
                if cx.attempt() % 2 == 1 { Err(Failure::deterministic("no such region")) } else { Ok(()) }
            };
            build.step("pick").call(pick)?;
            build.step("test").attempts(1).call(|_| Ok(()))
        })
    });
    assert_eq!(gate(outcome).state, "parked");
    history!(rig, "Tiers are counted over all generations, so the third generation's gate parks.");
}

#[test]
fn errors_panics_and_crashes_each_cost_an_attempt() {
    let rig = Rig::new();
    rig.crash("parse");
    let outcome = drive(&rig, |run| {
        run.step("parse")
            .call(|cx| if cx.attempt() == 2 { Ok("x".parse::<u8>()?) } else { panic!("index out of range") })
    });
    assert_eq!(gate(outcome).failures.len(), 3);
    history!(rig, "An error converts with `?`, and a panic is a failure of its attempt.");
}

#[test]
fn nobody_answers_a_waiting_host() {
    let rig = Rig::new();
    let told = Arc::new(Mutex::new(Vec::new()));
    let tiers = told.clone();
    let options = Options::default().wait(true).tier(Span::minutes(15), move |gate| {
        tiers.lock().unwrap().push(gate.tier);
        Ok(())
    });
    rig.fail("pick", Failure::data_gap(["orders"]));
    let outcome = rig.ledger().drive("demo", options, |run| named(run, "pick"));
    assert_eq!(outcome.unwrap(), Outcome::Ended(Status::TimedOut));
    assert_eq!(*told.lock().unwrap(), [Some(1), Some(2), None]);
    history!(rig, "A host that waits passes its gate up the ladder, and silence approves nothing.");
}

#[test]
fn a_rejection_waits_for_its_compensator() {
    let rig = Rig::new();
    let closed = Arc::new(Mutex::new(Vec::<u32>::new()));
    rig.answer("merge", Reply::reject());
    let body = |run: &Run| {
        run.step("open").compensate("close-pr").call(|_| Ok(812))?;
        run.approval("merge", "Merge it?")
    };
    assert_eq!(drive(&rig, body).unwrap(), Outcome::NeedsCompensator("close-pr".into()));
    let close = closed.clone();
    let options = Options::default().compensator("close-pr", move |work| {
        close.lock().unwrap().push(work.artifact.parse()?);
        Ok(())
    });
    assert_eq!(rig.ledger().drive("demo", options, body).unwrap(), Outcome::Ended(Status::Rejected));
    assert_eq!(*closed.lock().unwrap(), [812]);
    history!(rig, "A compensator is found by name, and gets the stored artifact.");
}

#[test]
fn cost_is_charged_in_mid_attempt() {
    let rig = Rig::new();
    rig.answer("think", Reply::grant("5".parse().unwrap()));
    let budget = Budget { cost: Some("1".parse().unwrap()), ..Budget::default() };
    let deep = |depth: &u32| if *depth < 2 { Err("think harder") } else { Ok(()) };
    let think = |cx: &Context| {
        cx.charge(1.5)?;
        assert_eq!(rig.ledger().status("demo")?.cost, 1.5 * f64::from(cx.iteration()));
        Ok(cx.iteration())
    };
    let outcome = rig.ledger().drive("demo", budget, |run| run.step("think").verify(deep).call(think));
    assert_eq!(outcome.unwrap(), Outcome::Completed(2));
    history!(rig, "The limit pauses an attempt between iterations, and a grant lets it go on.");
}

#[test]
fn a_slow_step_moves_to_its_next_limit() {
    let rig = Rig::new();
    let slow = |_: &Context| {
        rig.pass(Span::minutes(2));
        Ok(())
    };
    let outcome =
        drive(&rig, |run| run.step("index").timeout(Span::minutes(1)).timeout(Span::minutes(5)).call(slow));
    assert_eq!(outcome.unwrap(), Outcome::Completed(()));
    history!(rig, "A blocking step that returns after its limit has timed out.");
}

#[test]
fn steps_run_at_once_on_threads() {
    let rig = Rig::new();
    let both_in = std::sync::Barrier::new(2);
    let outcome = drive(&rig, |run| {
        let meet = |name| run.step(name).call(|_| Ok(both_in.wait().is_leader()));
        std::thread::scope(|threads| {
            let left = threads.spawn(|| meet("left"));
            let right = meet("right");
            Ok(left.join().unwrap()? != right?)
        })
    });
    assert_eq!(outcome.unwrap(), Outcome::Completed(true));
}
