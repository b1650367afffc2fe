//! The worker of a Rust host, on a real ledger and by the real clock.

use crate::prelude::*;
use std::sync::atomic::{AtomicU32, Ordering::SeqCst};
use std::sync::{Arc, mpsc};

fn open() -> (tempfile::TempDir, Ledger) {
    let folder = tempfile::tempdir().unwrap();
    let ledger = Ledger::open(folder.path()).unwrap();
    (folder, ledger)
}

fn until(ledger: &Ledger, run: &str, holds: impl Fn(&RunReport) -> bool) {
    let mut changes = ledger.as_async().changes();
    while !holds(&ledger.status(run).unwrap()) {
        futures_lite::future::block_on(changes.next()).unwrap();
    }
}

#[test]
fn two_workers_share_runs_and_do_each_step_once() {
    let (folder, ledger) = open();
    let calls = Arc::new(AtomicU32::new(0));
    let counted = calls.clone();
    let double = Function::blocking("double", Budget::default(), move |run, number: u32| {
        let factor: u32 = run.receive("factor", "factor", None)?.unwrap_or_default();
        run.sleep("nap", Span(200))?;
        run.step("multiply").call(|_| Ok(counted.fetch_add(1, SeqCst)))?;
        Ok(number * factor)
    });
    let other = Ledger::open(folder.path()).unwrap();
    let _workers = [&ledger, &other].map(|ledger| ledger.worker().with(&double).spawn());
    let runs: Vec<_> =
        (0..20).map(|number| ledger.start(&double, &format!("r{number}"), &number).unwrap()).collect();
    until(&ledger, "r0", |run| run.undriven == Some(Undriven::Listening));
    for number in 0..20 {
        other.send(&format!("r{number}"), "factor", &2, None).unwrap();
    }
    for (number, run) in (0..).zip(runs) {
        assert_eq!(run.result().unwrap(), Outcome::Completed(number * 2));
    }
    assert_eq!(ledger.start(&double, "r3", &3).unwrap().result().unwrap(), Outcome::Completed(6));
    assert!(matches!(ledger.start(&double, "r3", &4), Err(Error::Refused(Refusal::OtherInputs(_)))));
    assert_eq!(calls.load(SeqCst), 20);
}

#[test]
fn a_workflow_that_panics_parks_and_takes_no_other_down() {
    let (_folder, ledger) = open();
    let passes = Arc::new(AtomicU32::new(0));
    let counted = passes.clone();
    let budget = Budget { backoff: Span(0), ..Budget::default() };
    let broken = Function::new("broken", budget, move |_, (): ()| {
        let pass = counted.fetch_add(1, SeqCst);
        async move { if pass < 3 { panic!("no such key") } else { Ok(pass) } }
    });
    let _worker = ledger.worker().with(&broken).spawn();
    let run = ledger.start(&broken, "demo", &()).unwrap();
    until(&ledger, "demo", |run| run.status == Status::Parked && run.undriven.is_some());
    let gate = run.status().unwrap().gates.remove(0);
    assert_eq!((passes.load(SeqCst), gate.message.as_str()), (3, "panicked: no such key"));
    ledger.respond(&gate.id, Reply::retry()).unwrap();
    assert_eq!(run.result().unwrap(), Outcome::Completed(3));
}

#[test]
fn a_worker_that_stops_finishes_its_attempt_and_leaves_the_ledger_usable() {
    let (_folder, ledger) = open();
    let (began, has_begun) = mpsc::channel();
    let (release, released) = mpsc::channel::<()>();
    let released = std::sync::Mutex::new(released);
    let two = Function::blocking("two", Budget::default(), move |run, (): ()| {
        run.step("slow").call(|_| Ok(began.send(()).is_ok() && released.lock().unwrap().recv().is_err()))?;
        named(run, "next")
    });
    let unknown = Function::blocking("unknown", Budget::default(), |run, (): ()| named(run, "never"));
    let foreign = ledger.start(&unknown, "foreign", &()).unwrap();
    let run = ledger.start(&two, "demo", &()).unwrap();
    let stop = async move {
        blocking::unblock(move || has_begun.recv()).await.unwrap();
        drop(release);
    };
    futures_lite::future::block_on(ledger.worker().with(&two).serve(stop));
    let steps = run.status().unwrap().steps;
    assert_eq!((steps[0].status, steps[0].attempts), ("completed", 1));

    let _next = ledger.worker().with(&two).spawn();
    assert_eq!(run.result().unwrap(), Outcome::Completed("next".into()));
    assert_eq!(foreign.status().unwrap().undriven, Some(Undriven::Queued));
}

#[test]
fn a_join_that_ends_at_its_first_halt_loses_no_earlier_timer() {
    let (_folder, ledger) = open();
    let both = Function::new("both", Budget::default(), |run: AsyncRun, (): ()| async move {
        let soon = async {
            run.sleep("short", Span(400)).await?;
            run.step("remind").call(|_| async { Ok(()) }).await
        };
        futures_util::future::try_join(run.sleep("long", Span::days(3)), soon).await.map(drop)
    });
    let _worker = ledger.worker().with(&both).spawn();
    ledger.start(&both, "demo", &()).unwrap();
    until(&ledger, "demo", |run| run.steps.iter().any(|step| step.path.as_str() == "remind"));
}
