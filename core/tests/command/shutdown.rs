//! SIGTERM and SIGHUP, and what `list` and `status` say of a run that nothing drives.

use crate::harness::{Harness, Running};
use rustix::process::{Signal, getpgid, kill_process_group};
use serde_json::{Value, json};

const HOLDS: &str = "budget.backoff = '0s'
    [[step]]
    name = 'work'
    run = 'echo $RECOUP_ATTEMPT >> ran; [ $RECOUP_ATTEMPT = 2 ] || sh hold work'";

/// Asserts what both commands say, in both forms.
#[track_caller]
fn is_undriven(harness: &Harness, why: &str, words: &str) {
    assert_eq!(harness.recoup("list --json").json()[0]["undriven"], why);
    assert_eq!(harness.status()["undriven"], why);
    harness.recoup("list").says(&format!("none: {words}"));
    harness.recoup("status demo").says(&format!("No process drives it: {words}."));
}

/// The command, with a hang-up ignored or not, whatever this process does with one.
fn start_with(harness: &Harness, hang_up: &str) -> Running {
    Running::start(harness.program("env").args([hang_up, "recoup", "run", "flow.toml", "--id", "demo"]))
}

#[test]
fn after_sigterm_or_a_hang_up_a_watcher_resumes_the_run() {
    for signal in [Signal::TERM, Signal::HUP] {
        let harness = Harness::with(HOLDS);
        let driver = start_with(&harness, "--default-signal=HUP");
        let step = harness.held("work");
        driver.signal(signal);
        driver.finish().exits(130).says("goes on under `recoup watch`");
        assert!(!step.lives());
        is_undriven(&harness, "stopped", "its driver was stopped");
        harness.recoup("watch --once").exits(0);
        assert_eq!(harness.lines("ran"), ["1", "2"]);
        assert_eq!(harness.status()["status"], "completed");
    }
}

#[test]
fn a_hang_up_that_was_ignored_stays_ignored() {
    let harness = Harness::with(HOLDS);
    let driver = start_with(&harness, "--ignore-signal=HUP");
    let step = harness.held("work");
    driver.signal(Signal::HUP);
    kill_process_group(getpgid(Some(step.pid())).unwrap(), Signal::HUP).unwrap();
    harness.release("work");
    driver.finish().exits(0);
    assert_eq!(harness.lines("ran"), ["1"]);
}

#[test]
fn a_shutdown_that_reaches_the_step_too_costs_one_attempt_and_keeps_no_half_result() {
    for trap in ["", "trap \"echo half; exit 0\" TERM;", "trap \"exit 1\" TERM;"] {
        let harness = Harness::with(&HOLDS.replace("run = '", &format!("run = '{trap}")));
        let driver = harness.start();
        let group = getpgid(Some(harness.held("work").pid())).unwrap();
        driver.signal(Signal::TERM);
        _ = kill_process_group(group, Signal::TERM);
        driver.finish().exits(130).says("work  lost");
        assert_eq!(harness.status()["steps"][0]["attempts"], 1);
        harness.recoup("watch --once").exits(0);
        assert_eq!(harness.lines("ran"), ["1", "2"]);
    }
}

#[test]
fn a_step_that_hears_of_a_shutdown_before_its_driver_is_lost_all_the_same() {
    let harness = Harness::with(
        "budget.backoff = '0s'
        step = [{ name = 'work', run = '(while kill -0 $$; do :; done; kill $PPID) >&- 2>&- & kill $$' }]",
    );
    harness.run().exits(130).says("work  lost");
    assert_eq!(harness.status()["steps"][0]["attempts"], 1);
}

#[test]
fn a_step_that_alone_gets_sigterm_has_failed() {
    let harness = Harness::with("step = [{ name = 'work', run = 'kill $$', attempts = 1 }]");
    harness.run().exits(3).says("failed: transient — signal 15");
}

#[test]
fn sigterm_does_not_cancel_a_job() {
    let harness = Harness::new();
    harness.write(
        "engines.toml",
        "engine.a = { run = 'sh $HOME/hold $HOME/a', fallback = ['b'] }\nengine.b = { run = 'echo done' }",
    );
    harness.write("job/file", "");
    let words = "dispatch --engines ../engines.toml --job demo --engine a go";
    let dispatch = || Running::start(harness.command(words).current_dir(harness.path("job")));
    let job = dispatch();
    let engine = harness.held("a");
    job.signal(Signal::TERM);
    job.finish().exits(130).says("--job demo goes on");
    assert!(!engine.lives());
    assert_eq!(dispatch().finish().exits(0).stdout, "done\n");
}

#[test]
fn list_and_status_say_why_nothing_drives_a_run() {
    let harness =
        Harness::with(&format!("{}\n[[step]]\nname = 'ask'\napproval = 'Go?'", HOLDS.replace("= 2", "= 3")));
    let undriven =
        || json!([harness.recoup("list --json").json()[0]["undriven"], harness.status()["undriven"]]);
    let driver = harness.start();
    harness.held("work");
    assert_eq!(undriven(), json!([Value::Null, Value::Null]));
    harness.recoup("list").says("alive");
    driver.kill();
    is_undriven(&harness, "driver-died", "its driver died");
    let driver = harness.start();
    harness.held("work");
    driver.signal(Signal::INT);
    driver.finish().exits(130);
    is_undriven(&harness, "interrupted", "it was interrupted");
    harness.run().exits(3);
    is_undriven(&harness, "waiting", "it waits for a person");
    harness.recoup("respond demo:1 approve").exits(0);
    is_undriven(&harness, "answered", "it was answered and not resumed");
    harness.recoup("fsck").exits(0);
    harness.run().exits(0);
    assert_eq!(undriven(), json!([Value::Null, Value::Null]));
}
