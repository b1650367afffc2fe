//! `watch`.

use crate::harness::{Harness, Running, Said, TooSoon, wait_until, with_enough_time};
use rustix::process::Signal;
use serde_json::{Value, json};

const ASKS: &str =
    "[[step]]\nname = 'ask'\napproval = 'Go on?'\n[[step]]\nname = 'work'\nrun = 'echo $RECOUP_RUN >> ran'";
const HOLDS: &str = "budget.backoff = '1ms'\n[[step]]\nname = 'work'\nrun = 'echo $RECOUP_ATTEMPT >> ran; [ $RECOUP_ATTEMPT = 2 ] || sh hold work'";

fn told(desk: &Harness, file: &str, field: &str) -> Vec<Value> {
    desk.lines(file).iter().map(|line| serde_json::from_str::<Value>(line).unwrap()[field].clone()).collect()
}

#[track_caller]
fn until_status(desk: &Harness, status: &str) {
    wait_until(&format!("the run is {status}"), || desk.status()["status"] == status);
}

#[test]
fn a_gate_climbs_with_one_signal_a_rung_through_a_killed_watcher() {
    with_enough_time(|limit| {
        let desk = Harness::with(&format!(
            "tier = [{{ wait = '{limit}', notify = 'cat >> told' }}]\n[[step]]\nname = 'a'\nrun = 'nothing-here'"
        ));
        desk.run().exits(3);
        // The driver must leave the second tier to the first watcher, and that must leave the park to the others.
        if desk.lines("told").len() > 1 {
            return Err(TooSoon);
        }
        let first = desk.spawn("watch");
        first.until_it_says("demo:1  notification sent");
        first.kill();
        if desk.gate()["state"] == "parked" {
            return Err(TooSoon);
        }
        let pair = [desk.spawn("watch"), desk.spawn("watch")];
        wait_until("the park is signalled", || {
            desk.recoup("history demo").stdout.matches("notification sent").count() == 3
        });
        assert_eq!(told(&desk, "told", "tier"), [json!(1), json!(2), json!(null)]);
        assert_eq!(told(&desk, "told", "id"), ["demo:1"; 3]);
        for watcher in pair {
            watcher.signal(Signal::TERM);
            watcher.finish().exits(130);
        }
        Ok(())
    });
}

#[test]
fn a_notifier_that_fails_or_hangs_loses_no_gate_and_holds_no_run_up() {
    let tiers = "budget.backoff = '1ms'\ntier = [{ wait = '1ms', notify = 'exit 7' }, { wait = '1h', notify = 'sh hold notify' }]";
    let desk =
        Harness::with(&format!("{tiers}\n[[step]]\nname = 'a'\noptional = true\nrun = 'nothing-here'"));
    desk.write("other.toml", ASKS);
    desk.recoup("run other.toml --id other").exits(3);
    let driver = desk.start();
    desk.held("notify");
    driver.kill();
    let _watcher = desk.spawn("watch");
    let notifier = desk.held("notify");
    desk.recoup("respond other:1 approve").exits(0);
    wait_until("the other run goes on", || desk.has("ran"));
    desk.recoup("history demo").says("exit 7; again in").says("the process that was sending it died");
    desk.recoup("respond demo:1 accept-gap").exits(0);
    until_status(&desk, "completed");
    assert!(notifier.lives());
}

#[test]
fn two_watchers_resume_each_answered_run_once() {
    let desk = Harness::with(ASKS);
    let ids = ["a", "b", "c", "d", "e", "f"];
    let _pair = [desk.spawn("watch"), desk.spawn("watch")];
    ids.iter().for_each(|id| _ = desk.recoup(&format!("run flow.toml --id {id}")).exits(3));
    desk.recoup(&format!("respond {} approve", ids.map(|id| format!("{id}:1")).join(","))).exits(0);
    wait_until("all complete", || desk.recoup("list").stdout.matches("completed").count() == ids.len());
    let mut ran = desk.lines("ran");
    ran.sort();
    assert_eq!(ran, ids);
}

#[test]
fn a_run_whose_driver_dies_is_taken_over() {
    let desk = Harness::with(HOLDS);
    let driver = desk.start();
    desk.held("work");
    desk.recoup("watch --once").exits(0);
    assert_eq!(desk.lines("ran"), ["1"]);
    let _watcher = desk.spawn("watch");
    driver.kill();
    until_status(&desk, "completed");
    assert_eq!(desk.lines("ran"), ["1", "2"]);
}

#[test]
fn an_interrupted_run_waits_for_resume_and_a_stopped_watchers_does_not() {
    let desk = Harness::with(&HOLDS.replace("= 2 ]", "= 3 ]"));
    let driver = desk.start();
    desk.held("work");
    driver.signal(Signal::INT);
    driver.finish().exits(130);
    desk.recoup("watch --once").exits(0);
    assert_eq!(desk.lines("ran"), ["1"]);

    let desk = Harness::with(&format!(
        "{HOLDS}\nneeds = ['ask']\n[[step]]\nname = 'ask'\nneeds = []\napproval = 'Go on?'\n[[step]]\nname = 'open'\nneeds = []\napproval = 'And?'"
    ));
    let gates = desk.recoup("run flow.toml --id demo --json").exits(3).json()["gates"].clone();
    let ask =
        gates.as_array().unwrap().iter().find(|gate| gate["step"] == "ask").unwrap()["id"].as_str().unwrap();
    desk.recoup(&format!("respond {ask} approve")).exits(0);
    let watcher = desk.spawn("watch");
    desk.held("work");
    watcher.signal(Signal::TERM);
    watcher.finish().exits(130);
    desk.recoup("watch --once").exits(0);
    assert_eq!(desk.lines("ran"), ["1", "2"]);
}

#[test]
fn the_deadline_is_enforced_and_told_of_with_no_driver() {
    with_enough_time(|limit| {
        let desk = Harness::with(&format!("on_end = 'cat >> ended'\nbudget.timeout = '{limit}'\n{ASKS}"));
        let _watcher = desk.spawn("watch");
        desk.run().waits_in_time()?;
        wait_until("on_end is told", || !desk.lines("ended").is_empty());
        assert_eq!(told(&desk, "ended", "status"), ["timed-out"]);
        Ok(())
    });
}

#[test]
fn a_rejection_with_no_driver_says_what_will_tell_on_end() {
    let desk = Harness::with(&format!("on_end = 'cat >> ended'\n{ASKS}"));
    desk.run().exits(3);
    desk.recoup("respond demo:1 reject").exits(0).says("on_end").says("recoup resume demo");
    desk.recoup("resume demo").exits(1);
    assert_eq!(told(&desk, "ended", "status"), ["rejected"]);
}

#[test]
fn a_watcher_that_lacks_a_variable_charges_nothing() {
    let desk = Harness::with(&format!("env = ['GH_TOKEN']\non_end = 'cat >> ended'\n{ASKS}"));
    let with_token = |words| Running::start(desk.command(words).env("GH_TOKEN", "set")).finish();
    with_token("run flow.toml --id demo").exits(3);
    desk.recoup("respond demo:1 approve").exits(0);
    desk.recoup("watch --once").exits(2).says("demo: the workflow needs GH_TOKEN");
    assert!(!desk.has("ran"));
    let _: Said = with_token("watch --once").exits(0).says("demo  work  attempt 1/3");
    assert_eq!(told(&desk, "ended", "status"), ["completed"]);
}

#[test]
fn a_rejected_run_is_compensated_and_a_hosts_run_is_only_tended() {
    let desk =
        Harness::with(&format!("[[step]]\nname = 'made'\nrun = 'true'\ncompensate = 'touch undone'\n{ASKS}"));
    desk.run().exits(3);
    desk.recoup("respond demo:1 reject").exits(0);
    let options = recoup::Options::default().tier_with(recoup::Span(500), None);
    let fail = |run: &recoup::Run| run.step("a").call::<()>(|_| Err(recoup::Failure::deterministic("no")));
    recoup::Ledger::open(desk.1.clone().map_or(desk.path(".recoup"), Into::into))
        .unwrap()
        .drive("host", options, fail)
        .unwrap();
    let _watcher = desk.spawn("watch");
    wait_until("the host's gate parks", || desk.recoup("list").stdout.contains("parked"));
    until_status(&desk, "rejected");
    assert!(desk.has("undone"));
}
