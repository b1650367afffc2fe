//! The gates that a host program opens, as the command shows, explains and answers them.

use crate::harness::Harness;
use crate::labels::explain;
use futures_lite::future::block_on;
use recoup::host::{Arguments, Happened, StepAction, StepDriver};
use recoup::projector::{Kind, Spec};
use recoup::{Budget, Error, Halt, Ledger, Outcome, Run};
use std::time::Duration;

/// A harness whose ledger is a folder, which this process can open too.
fn harness() -> Harness {
    let mut harness = Harness::new();
    harness.1 = None;
    harness
}

fn drive(
    harness: &Harness,
    id: &str,
    body: impl FnMut(&Run) -> Result<u32, Halt>,
) -> Result<Outcome<u32>, Error> {
    Ledger::open(harness.path(".recoup")).unwrap().drive(id, Budget::default(), body)
}

fn inbox(harness: &Harness) -> String {
    harness.steady(&harness.recoup("inbox").exits(0).stdout)
}

/// Quotes for an amount, and then waits for an approval.
fn quote(harness: &Harness, id: &str, amount: u32) -> Outcome<u32> {
    let body = |run: &Run| {
        let quoted = run.step("quote").argument("amount", &amount).call(|_| Ok(amount))?;
        run.approval("send", "Send it?")?;
        Ok(quoted)
    };
    drive(harness, id, body).unwrap()
}

#[test]
fn a_diverged_gate_shows_both_calls_and_stands_alone() {
    let harness = harness();
    for (id, later) in [("demo", 5000), ("other", 7)] {
        quote(&harness, id, 5);
        harness.recoup(&format!("respond {id}:1 approve")).exits(0);
        quote(&harness, id, later);
    }
    insta::assert_snapshot!(inbox(&harness));
    harness.recoup("explain demo").says("divergence").says("these arguments now differ: amount");
    harness.recoup("respond demo:2 confirm").exits(0);
    harness.recoup("respond other:2 fixed meant").exits(0);
    assert_eq!(quote(&harness, "demo", 5000), Outcome::Completed(5));
    assert_eq!(quote(&harness, "other", 7), Outcome::Completed(7));
    explain(&harness, "value-kept", None).says("a person confirmed the stored value");
    harness.recoup("report other").says("key changes, since it runs with other arguments");
    harness.recoup("replay --all --set attempts=1").exits(0).says("2 unchanged");
}

#[test]
fn an_approval_that_is_asked_again_shows_the_old_and_the_new() {
    let harness = harness();
    let ask = |amount: u32| {
        let body = |run: &Run| run.approval_of("pay", &format!("Pay {amount}?"), &amount).map(|()| amount);
        drive(&harness, "demo", body).unwrap()
    };
    ask(5);
    harness.recoup("respond demo:1 approve").exits(0);
    ask(5000);
    insta::assert_snapshot!(inbox(&harness));
    let explained = harness.recoup("explain demo").says("what was approved asked: Pay 5?");
    explained.says("it now asks: Pay 5000?").says("it now shows other values");
}

#[test]
fn a_call_that_repeats_a_diverged_record_says_whose_work_it_may_be() {
    let harness = harness();
    let pay = |customers: &[&str]| {
        let body = |run: &Run| {
            for (place, customer) in customers.iter().enumerate() {
                let arguments = Arguments::of("pay").value("customer", customer);
                run.step(format!("pay-{place}")).arguments(arguments).irreversible().call(|_| Ok(()))?;
            }
            run.approval("close", "Close?").map(|()| 0)
        };
        drive(&harness, "demo", body).unwrap()
    };
    pay(&["acme"]);
    harness.recoup("respond demo:1 approve").exits(0);
    pay(&["globex", "acme"]);
    let mut shown = inbox(&harness);
    harness.recoup("respond demo:2 confirm").exits(0);
    pay(&["globex", "acme"]);
    shown += &format!("\n{}", inbox(&harness));
    insta::assert_snapshot!(shown);
    harness.recoup("explain demo").says("repeated call").says("pay-0 started with the same function");
    harness.recoup("respond demo:3 confirm").exits(0);
    explain(&harness, "completed", Some("pay-1")).says("a person confirmed that the work was done already");
}

#[test]
fn an_exception_is_shown_everywhere_and_is_over_once_the_run_gets_further() {
    let harness = harness();
    drive(&harness, "demo", |_| Err("rates.csv has no header".into())).unwrap_err();
    insta::assert_snapshot!(inbox(&harness));
    harness
        .recoup("status demo")
        .says("demo is waiting for a person")
        .says("Nobody has been notified")
        .says("(workflow)  waiting");
    harness.recoup("logs demo").says("== (workflow), exception 1\nerr | rates.csv has no header");
    harness.recoup("explain demo").says("exception: ").says("its code failed: rates.csv has no header");
    harness.recoup("report demo").says("waits for a person because the workflow's own code failed");
    harness.recoup("stats").says("(workflow)  rates.csv has no header");

    quote(&harness, "demo", 5);
    harness.recoup("respond demo:1 retry").exits(2).says("closed when the run got further");
    harness.recoup("report demo").says("parked at <var>send</var>").says("none: the run got further");
    explain(&harness, "recovered", None).says("it was called again, and did not fail there");
    let gates = &harness.recoup("stats --json").json()["gates"];
    let waits = gates.as_array().unwrap().iter().find(|it| it["diagnosis"] == "exception").unwrap();
    assert_eq!([&waits["open"], &waits["closed"]], [0, 1]);
}

#[test]
fn a_landing_and_a_late_result_are_explained() {
    let harness = harness();
    let body = |run: &Run| {
        run.step("pay").timeout(Duration::from_millis(1)).call(|cx| {
            crate::harness::wait_until("it is told to stop", || cx.interruption().is_some());
            Ok(1)
        })
    };
    drive(&harness, "demo", body).unwrap();
    harness.recoup("explain demo").says("lateness: ").says("its result came after it was told to stop");

    let harness = self::harness();
    let body = |run: &Run| {
        run.step("pay").call(|cx| {
            cx.landed()?;
            Err(recoup::Failure::transient("no receipt"))
        })
    };
    drive(&harness, "demo", body).unwrap();
    harness.recoup("explain demo").says("it said while it ran that its work had taken effect");
    explain(&harness, "landed", None).says("landed work: ");
}

#[test]
fn a_call_is_told_from_a_sub_workflow_that_regenerates() {
    let harness = harness();
    let body = |run: &Run| {
        let call = run.scope().declare("inner", Spec { kind: Kind::Call, ..Spec::default() }, None)?;
        let mut step = StepDriver::new(run.scope(), &call);
        while let StepAction::Pass(_) = block_on(step.next())? {
            block_on(step.report(Happened::Returned(recoup::Artifact::Null)))?;
        }
        Ok(0)
    };
    drive(&harness, "demo", body).unwrap();
    harness.recoup("status demo").says("inner  completed  1 call");
    explain(&harness, "generation-started", None).says("call: ").says("no `generations` of its own");
}
