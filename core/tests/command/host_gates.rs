//! The gates that a host program opens, as the command shows, explains and answers them.

use crate::harness::Harness;
use crate::labels::explain;
use futures_lite::future::block_on;
use recoup::host::{Arguments, Happened, StepAction, StepDriver};
use recoup::projector::{Kind, Spec};
use recoup::{Budget, Error, Halt, Ledger, Outcome, Run};
use std::time::Duration;

/// A harness whose ledger is a folder, which this process can open too.
fn desk() -> Harness {
    let mut desk = Harness::new();
    desk.1 = None;
    desk
}

fn drive(
    desk: &Harness,
    id: &str,
    body: impl FnMut(&Run) -> Result<u32, Halt>,
) -> Result<Outcome<u32>, Error> {
    Ledger::open(desk.path(".recoup")).unwrap().drive(id, Budget::default(), body)
}

fn inbox(desk: &Harness) -> String {
    desk.steady(&desk.recoup("inbox").exits(0).stdout)
}

/// Quotes for an amount, and then waits for an approval.
fn quote(desk: &Harness, id: &str, amount: u32) -> Outcome<u32> {
    let body = |run: &Run| {
        let quoted = run.step("quote").argument("amount", &amount).call(|_| Ok(amount))?;
        run.approval("send", "Send it?")?;
        Ok(quoted)
    };
    drive(desk, id, body).unwrap()
}

#[test]
fn a_diverged_gate_shows_both_calls_and_stands_alone() {
    let desk = desk();
    for (id, later) in [("demo", 5000), ("other", 7)] {
        quote(&desk, id, 5);
        desk.recoup(&format!("respond {id}:1 approve")).exits(0);
        quote(&desk, id, later);
    }
    insta::assert_snapshot!(inbox(&desk));
    desk.recoup("explain demo").says("divergence").says("these arguments now differ: amount");
    desk.recoup("respond demo:2 confirm").exits(0);
    desk.recoup("respond other:2 fixed meant").exits(0);
    assert_eq!(quote(&desk, "demo", 5000), Outcome::Completed(5));
    assert_eq!(quote(&desk, "other", 7), Outcome::Completed(7));
    explain(&desk, "value-kept", None).says("a person confirmed the stored value");
    desk.recoup("report other").says("key changes, since it runs with other arguments");
    desk.recoup("replay --all --set attempts=1").exits(0).says("2 unchanged");
}

#[test]
fn an_approval_that_is_asked_again_shows_the_old_and_the_new() {
    let desk = desk();
    let ask = |amount: u32| {
        let body = |run: &Run| run.approval_of("pay", &format!("Pay {amount}?"), &amount).map(|()| amount);
        drive(&desk, "demo", body).unwrap()
    };
    ask(5);
    desk.recoup("respond demo:1 approve").exits(0);
    ask(5000);
    insta::assert_snapshot!(inbox(&desk));
    let explained = desk.recoup("explain demo").says("what was approved asked: Pay 5?");
    explained.says("it now asks: Pay 5000?").says("it now shows other values");
}

#[test]
fn a_call_that_repeats_a_diverged_record_says_whose_work_it_may_be() {
    let desk = desk();
    let pay = |customers: &[&str]| {
        let body = |run: &Run| {
            for (place, customer) in customers.iter().enumerate() {
                let arguments = Arguments::of("pay").value("customer", customer);
                run.step(format!("pay-{place}")).arguments(arguments).irreversible().call(|_| Ok(()))?;
            }
            run.approval("close", "Close?").map(|()| 0)
        };
        drive(&desk, "demo", body).unwrap()
    };
    pay(&["acme"]);
    desk.recoup("respond demo:1 approve").exits(0);
    pay(&["globex", "acme"]);
    let mut shown = inbox(&desk);
    desk.recoup("respond demo:2 confirm").exits(0);
    pay(&["globex", "acme"]);
    shown += &format!("\n{}", inbox(&desk));
    insta::assert_snapshot!(shown);
    desk.recoup("explain demo").says("repeated call").says("pay-0 started with the same function");
    desk.recoup("respond demo:3 confirm").exits(0);
    explain(&desk, "completed", Some("pay-1")).says("a person confirmed that the work was done already");
}

#[test]
fn an_exception_is_shown_everywhere_and_is_over_once_the_run_gets_further() {
    let desk = desk();
    drive(&desk, "demo", |_| Err("rates.csv has no header".into())).unwrap_err();
    insta::assert_snapshot!(inbox(&desk));
    desk.recoup("status demo")
        .says("demo is waiting for a person")
        .says("Nobody has been notified")
        .says("(workflow)  waiting");
    desk.recoup("logs demo").says("== (workflow), exception 1\nerr | rates.csv has no header");
    desk.recoup("explain demo").says("exception: ").says("its code failed: rates.csv has no header");
    desk.recoup("report demo").says("waits for a person because the workflow's own code failed");
    desk.recoup("stats").says("(workflow)  rates.csv has no header");

    quote(&desk, "demo", 5);
    desk.recoup("respond demo:1 retry").exits(2).says("closed when the run got further");
    desk.recoup("report demo").says("parked at <var>send</var>").says("none: the run got further");
    explain(&desk, "recovered", None).says("it was called again, and did not fail there");
    let gates = &desk.recoup("stats --json").json()["gates"];
    let waits = gates.as_array().unwrap().iter().find(|it| it["diagnosis"] == "exception").unwrap();
    assert_eq!([&waits["open"], &waits["closed"]], [0, 1]);
}

#[test]
fn a_landing_and_a_late_result_are_explained() {
    let desk = desk();
    let body = |run: &Run| {
        run.step("pay").timeout(Duration::from_millis(1)).call(|cx| {
            crate::harness::wait_until("it is told to stop", || cx.interruption().is_some());
            Ok(1)
        })
    };
    drive(&desk, "demo", body).unwrap();
    desk.recoup("explain demo").says("lateness: ").says("its result came after it was told to stop");

    let desk = self::desk();
    let body = |run: &Run| {
        run.step("pay").call(|cx| {
            cx.landed()?;
            Err(recoup::Failure::transient("no receipt"))
        })
    };
    drive(&desk, "demo", body).unwrap();
    desk.recoup("explain demo").says("it said while it ran that its work had taken effect");
    explain(&desk, "landed", None).says("landed work: ");
}

#[test]
fn a_call_is_told_from_a_sub_workflow_that_regenerates() {
    let desk = desk();
    let body = |run: &Run| {
        let call = run.scope().declare("inner", Spec { kind: Kind::Call, ..Spec::default() }, None)?;
        let mut step = StepDriver::new(run.scope(), &call);
        while let StepAction::Pass(_) = block_on(step.next())? {
            block_on(step.report(Happened::Returned(recoup::Artifact::Null)))?;
        }
        Ok(0)
    };
    drive(&desk, "demo", body).unwrap();
    desk.recoup("status demo").says("inner  completed  1 call");
    explain(&desk, "generation-started", None).says("call: ").says("no `generations` of its own");
}
