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
fn is_undriven(desk: &Harness, why: &str, words: &str) {
    assert_eq!(desk.recoup("list --json").json()[0]["undriven"], why);
    assert_eq!(desk.status()["undriven"], why);
    desk.recoup("list").says(&format!("none: {words}"));
    desk.recoup("status demo").says(&format!("No process drives it: {words}."));
}

/// The command, with a hang-up ignored or not, whatever this process does with one.
fn start_with(desk: &Harness, hang_up: &str) -> Running {
    Running::start(desk.program("env").args([hang_up, "recoup", "run", "flow.toml", "--id", "demo"]))
}

#[test]
fn after_sigterm_or_a_hang_up_a_watcher_resumes_the_run() {
    for signal in [Signal::TERM, Signal::HUP] {
        let desk = Harness::with(HOLDS);
        let driver = start_with(&desk, "--default-signal=HUP");
        let step = desk.held("work");
        driver.signal(signal);
        driver.finish().exits(130).says("goes on under `recoup watch`");
        assert!(!step.lives());
        is_undriven(&desk, "stopped", "its driver was stopped");
        desk.recoup("watch --once").exits(0);
        assert_eq!(desk.lines("ran"), ["1", "2"]);
        assert_eq!(desk.status()["status"], "completed");
    }
}

#[test]
fn a_hang_up_that_was_ignored_stays_ignored() {
    let desk = Harness::with(HOLDS);
    let driver = start_with(&desk, "--ignore-signal=HUP");
    let step = desk.held("work");
    driver.signal(Signal::HUP);
    kill_process_group(getpgid(Some(step.pid())).unwrap(), Signal::HUP).unwrap();
    desk.release("work");
    driver.finish().exits(0);
    assert_eq!(desk.lines("ran"), ["1"]);
}

#[test]
fn a_shutdown_that_reaches_the_step_too_costs_one_attempt_and_keeps_no_half_result() {
    for trap in ["", "trap \"echo half; exit 0\" TERM;", "trap \"exit 1\" TERM;"] {
        let desk = Harness::with(&HOLDS.replace("run = '", &format!("run = '{trap}")));
        let driver = desk.start();
        let group = getpgid(Some(desk.held("work").pid())).unwrap();
        driver.signal(Signal::TERM);
        _ = kill_process_group(group, Signal::TERM);
        driver.finish().exits(130).says("work  lost");
        assert_eq!(desk.status()["steps"][0]["attempts"], 1);
        desk.recoup("watch --once").exits(0);
        assert_eq!(desk.lines("ran"), ["1", "2"]);
    }
}

#[test]
fn a_step_that_hears_of_a_shutdown_before_its_driver_is_lost_all_the_same() {
    let desk = Harness::with(
        "budget.backoff = '0s'
        step = [{ name = 'work', run = '(while kill -0 $$; do :; done; kill $PPID) >&- 2>&- & kill $$' }]",
    );
    desk.run().exits(130).says("work  lost");
    assert_eq!(desk.status()["steps"][0]["attempts"], 1);
}

#[test]
fn a_step_that_alone_gets_sigterm_has_failed() {
    let desk = Harness::with("step = [{ name = 'work', run = 'kill $$', attempts = 1 }]");
    desk.run().exits(3).says("failed: transient — signal 15");
}

#[test]
fn sigterm_does_not_cancel_a_job() {
    let desk = Harness::new();
    desk.write(
        "engines.toml",
        "engine.a = { run = 'sh $HOME/hold $HOME/a', fallback = ['b'] }\nengine.b = { run = 'echo done' }",
    );
    desk.write("job/file", "");
    let words = "dispatch --engines ../engines.toml --job demo --engine a go";
    let dispatch = || Running::start(desk.command(words).current_dir(desk.path("job")));
    let job = dispatch();
    let engine = desk.held("a");
    job.signal(Signal::TERM);
    job.finish().exits(130).says("--job demo goes on");
    assert!(!engine.lives());
    assert_eq!(dispatch().finish().exits(0).stdout, "done\n");
}

#[test]
fn list_and_status_say_why_nothing_drives_a_run() {
    let desk =
        Harness::with(&format!("{}\n[[step]]\nname = 'ask'\napproval = 'Go?'", HOLDS.replace("= 2", "= 3")));
    let undriven = || json!([desk.recoup("list --json").json()[0]["undriven"], desk.status()["undriven"]]);
    let driver = desk.start();
    desk.held("work");
    assert_eq!(undriven(), json!([Value::Null, Value::Null]));
    desk.recoup("list").says("alive");
    driver.kill();
    is_undriven(&desk, "driver-died", "its driver died");
    let driver = desk.start();
    desk.held("work");
    driver.signal(Signal::INT);
    driver.finish().exits(130);
    is_undriven(&desk, "interrupted", "it was interrupted");
    desk.run().exits(3);
    is_undriven(&desk, "waiting", "it waits for a person");
    desk.recoup("respond demo:1 approve").exits(0);
    is_undriven(&desk, "answered", "it was answered and not resumed");
    desk.recoup("fsck").exits(0);
    desk.run().exits(0);
    assert_eq!(undriven(), json!([Value::Null, Value::Null]));
}
