//! `watch`.

use crate::harness::{Harness, Running, Said, TooSoon, wait_until, with_enough_time};
use rustix::process::Signal;
use serde_json::{Value, json};

const ASKS: &str =
    "[[step]]\nname = 'ask'\napproval = 'Go on?'\n[[step]]\nname = 'work'\nrun = 'echo $RECOUP_RUN >> ran'";
const HOLDS: &str = "budget.backoff = '1ms'\n[[step]]\nname = 'work'\nrun = 'echo $RECOUP_ATTEMPT >> ran; [ $RECOUP_ATTEMPT = 2 ] || sh hold work'";

fn told(harness: &Harness, file: &str, field: &str) -> Vec<Value> {
    harness
        .lines(file)
        .iter()
        .map(|line| serde_json::from_str::<Value>(line).unwrap()[field].clone())
        .collect()
}

#[track_caller]
fn until_status(harness: &Harness, status: &str) {
    wait_until(&format!("the run is {status}"), || harness.status()["status"] == status);
}

#[test]
fn a_gate_climbs_with_one_signal_a_rung_through_a_killed_watcher() {
    with_enough_time(|limit| {
        let harness = Harness::with(&format!(
            "tier = [{{ wait = '{limit}', notify = 'cat >> told' }}]\n[[step]]\nname = 'a'\nrun = 'nothing-here'"
        ));
        harness.run().exits(3);
        // The driver must leave the second tier to the first watcher, and that must leave the park to the others.
        if harness.lines("told").len() > 1 {
            return Err(TooSoon);
        }
        let first = harness.spawn("watch");
        first.until_it_says("demo:1  notification sent");
        first.kill();
        if harness.gate()["state"] == "parked" {
            return Err(TooSoon);
        }
        let pair = [harness.spawn("watch"), harness.spawn("watch")];
        wait_until("the park is signalled", || {
            harness.recoup("history demo").stdout.matches("notification sent").count() == 3
        });
        assert_eq!(told(&harness, "told", "tier"), [json!(1), json!(2), json!(null)]);
        assert_eq!(told(&harness, "told", "id"), ["demo:1"; 3]);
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
    let harness =
        Harness::with(&format!("{tiers}\n[[step]]\nname = 'a'\noptional = true\nrun = 'nothing-here'"));
    harness.write("other.toml", ASKS);
    harness.recoup("run other.toml --id other").exits(3);
    let driver = harness.start();
    harness.held("notify");
    driver.kill();
    let _watcher = harness.spawn("watch");
    let notifier = harness.held("notify");
    harness.recoup("respond other:1 approve").exits(0);
    wait_until("the other run goes on", || harness.has("ran"));
    harness.recoup("history demo").says("exit 7; again in").says("the process that was sending it died");
    harness.recoup("respond demo:1 accept-gap").exits(0);
    until_status(&harness, "completed");
    assert!(notifier.lives());
}

#[test]
fn two_watchers_resume_each_answered_run_once() {
    let harness = Harness::with(ASKS);
    let ids = ["a", "b", "c", "d", "e", "f"];
    let _pair = [harness.spawn("watch"), harness.spawn("watch")];
    ids.iter().for_each(|id| _ = harness.recoup(&format!("run flow.toml --id {id}")).exits(3));
    harness.recoup(&format!("respond {} approve", ids.map(|id| format!("{id}:1")).join(","))).exits(0);
    wait_until("all complete", || harness.recoup("list").stdout.matches("completed").count() == ids.len());
    let mut ran = harness.lines("ran");
    ran.sort();
    assert_eq!(ran, ids);
}

#[test]
fn a_run_whose_driver_dies_is_taken_over() {
    let harness = Harness::with(HOLDS);
    let driver = harness.start();
    harness.held("work");
    harness.recoup("watch --once").exits(0);
    assert_eq!(harness.lines("ran"), ["1"]);
    let _watcher = harness.spawn("watch");
    driver.kill();
    until_status(&harness, "completed");
    assert_eq!(harness.lines("ran"), ["1", "2"]);
}

#[test]
fn an_interrupted_run_waits_for_resume_and_a_stopped_watchers_does_not() {
    let harness = Harness::with(&HOLDS.replace("= 2 ]", "= 3 ]"));
    let driver = harness.start();
    harness.held("work");
    driver.signal(Signal::INT);
    driver.finish().exits(130);
    harness.recoup("watch --once").exits(0);
    assert_eq!(harness.lines("ran"), ["1"]);

    let harness = Harness::with(&format!(
        "{HOLDS}\nneeds = ['ask']\n[[step]]\nname = 'ask'\nneeds = []\napproval = 'Go on?'\n[[step]]\nname = 'open'\nneeds = []\napproval = 'And?'"
    ));
    let gates = harness.recoup("run flow.toml --id demo --json").exits(3).json()["gates"].clone();
    let ask =
        gates.as_array().unwrap().iter().find(|gate| gate["step"] == "ask").unwrap()["id"].as_str().unwrap();
    harness.recoup(&format!("respond {ask} approve")).exits(0);
    let watcher = harness.spawn("watch");
    harness.held("work");
    watcher.signal(Signal::TERM);
    watcher.finish().exits(130);
    harness.recoup("watch --once").exits(0);
    assert_eq!(harness.lines("ran"), ["1", "2"]);
}

#[test]
fn the_deadline_is_enforced_and_told_of_with_no_driver() {
    with_enough_time(|limit| {
        let harness = Harness::with(&format!("on_end = 'cat >> ended'\nbudget.timeout = '{limit}'\n{ASKS}"));
        let _watcher = harness.spawn("watch");
        harness.run().waits_in_time()?;
        wait_until("on_end is told", || !harness.lines("ended").is_empty());
        assert_eq!(told(&harness, "ended", "status"), ["timed-out"]);
        Ok(())
    });
}

#[test]
fn a_rejection_with_no_driver_says_what_will_tell_on_end() {
    let harness = Harness::with(&format!("on_end = 'cat >> ended'\n{ASKS}"));
    harness.run().exits(3);
    harness.recoup("respond demo:1 reject").exits(0).says("on_end").says("recoup resume demo");
    harness.recoup("resume demo").exits(1);
    assert_eq!(told(&harness, "ended", "status"), ["rejected"]);
}

#[test]
fn a_watcher_that_lacks_a_variable_charges_nothing() {
    let harness = Harness::with(&format!("env = ['GH_TOKEN']\non_end = 'cat >> ended'\n{ASKS}"));
    let with_token = |words| Running::start(harness.command(words).env("GH_TOKEN", "set")).finish();
    with_token("run flow.toml --id demo").exits(3);
    harness.recoup("respond demo:1 approve").exits(0);
    harness.recoup("watch --once").exits(2).says("demo: the workflow needs GH_TOKEN");
    assert!(!harness.has("ran"));
    let _: Said = with_token("watch --once").exits(0).says("demo  work  attempt 1/3");
    assert_eq!(told(&harness, "ended", "status"), ["completed"]);
}

#[test]
fn a_rejected_run_is_compensated_and_a_hosts_run_is_only_tended() {
    let harness =
        Harness::with(&format!("[[step]]\nname = 'made'\nrun = 'true'\ncompensate = 'touch undone'\n{ASKS}"));
    harness.run().exits(3);
    harness.recoup("respond demo:1 reject").exits(0);
    let options = recoup::Options::default().tier_with(recoup::Span(500), None);
    let fail = |run: &recoup::Run| run.step("a").call::<()>(|_| Err(recoup::Failure::deterministic("no")));
    recoup::Ledger::open(harness.1.clone().map_or(harness.path(".recoup"), Into::into))
        .unwrap()
        .drive("host", options, fail)
        .unwrap();
    let _watcher = harness.spawn("watch");
    wait_until("the host's gate parks", || harness.recoup("list").stdout.contains("parked"));
    until_status(&harness, "rejected");
    assert!(harness.has("undone"));
}
