//! Cancelling, interrupting, second drivers, and the processes that steps leave.

use crate::harness::{Harness, Held, Running};
use rustix::process::Signal;

/// A step that has a child, and a daemon that has left its session, parent and environment.
const FAMILY: &str = "
    budget.backoff = '1ms'
    step = [
        { name = 'first', run = 'echo first >> ran' },
        { name = 'work', run = '(setsid env -i /bin/sh hold daemon &); sh hold child; echo work >> ran' },
    ]";

fn started() -> (Harness, Running, [Held; 2]) {
    let harness = Harness::with(FAMILY);
    let driver = harness.start();
    let family = ["child", "daemon"].map(|name| harness.held(name));
    (harness, driver, family)
}

#[test]
fn an_interrupt_ends_the_whole_family_and_no_other_and_the_run_resumes() {
    for signal in [Signal::INT, Signal::TERM] {
        let (harness, driver, family) = started();
        let _unrelated = Running::start(harness.program("sh").args(["hold", "unrelated"]));
        let unrelated = harness.held("unrelated");
        driver.signal(signal);
        driver.finish().exits(130).says("recoup resume demo");
        assert!(!family.iter().any(Held::lives) && unrelated.lives());
        harness.release("child");
        harness.recoup("resume demo").exits(0).says("attempt 2/3");
        assert_eq!(harness.lines("ran"), ["first", "work"]);
    }
}

#[test]
fn a_step_that_ignores_sigterm_is_killed() {
    let harness = Harness::with(r#"step = [{ name = "deaf", run = "trap '' TERM; sh hold it" }]"#);
    let driver = harness.start();
    let step = harness.held("it");
    driver.signal(Signal::INT);
    driver.finish().exits(130);
    assert!(!step.lives());
}

#[test]
fn an_interrupt_cuts_a_backoff_short_and_charges_nothing() {
    let harness = Harness::with("step = [{ name = 'work', run = 'false', backoff = '4m' }]");
    let driver = harness.start();
    driver.until_it_says("again in");
    driver.signal(Signal::INT);
    driver.finish().exits(130);
    assert_eq!(harness.status()["steps"][0]["attempts"], 1);
}

#[test]
fn an_interrupt_during_a_signal_is_still_an_interrupt() {
    let harness =
        Harness::with("tier = [{ notify = 'sh hold it' }]\nstep = [{ name = 'ask', approval = 'Go?' }]");
    let driver = harness.start();
    let notifier = harness.held("it");
    driver.signal(Signal::INT);
    driver.finish().exits(130);
    assert!(!notifier.lives());
}

#[test]
fn cancel_stops_a_run_that_another_process_drives() {
    let (harness, driver, family) = started();
    harness.recoup("cancel demo --by ops").exits(0);
    driver.finish().exits(1).says("cancelled by ops");
    assert!(!family.iter().any(Held::lives));
    harness.recoup("cancel demo").exits(0);
    harness.run().exits(1);
    assert_eq!(harness.lines("ran"), ["first"]);
}

#[test]
fn a_stopped_pipeline_does_not_take_half_its_input_for_the_whole() {
    // The writer is the first of many to be stopped, and its reader the last.
    let harness = Harness::with(
        "step = [{ name = 'work', run = '''
            mkfifo pipe; sleep 60 > pipe &
            for n in $(seq 200); do sleep 60 & done
            (read line < pipe; echo upload >> ran) & sh hold it''' }]",
    );
    let driver = harness.start();
    harness.held("it");
    harness.recoup("cancel demo").exits(0);
    driver.finish().exits(1);
    assert!(harness.lines("ran").is_empty());
}

#[test]
fn cancel_ends_what_a_killed_driver_left() {
    let (harness, driver, family) = started();
    driver.kill();
    harness.recoup("cancel demo").exits(0);
    assert!(!family.iter().any(Held::lives));
}

#[test]
fn cancel_counts_what_a_killed_drivers_step_had_cost() {
    let harness = Harness::with("step = [{ name = 'work', run = 'cp bill $RECOUP_RESULT; sh hold it' }]");
    harness.write("bill", r#"{"cost": 3}"#);
    let driver = harness.start();
    harness.held("it");
    driver.kill();
    harness.recoup("cancel demo").exits(0);
    assert_eq!(harness.status()["cost"], 3.0);
}

#[test]
fn cancel_strips_a_response_that_was_not_used() {
    let harness = Harness::with("step = [{ name = 'work', run = 'false', attempts = 1 }]");
    harness.run().exits(3);
    harness.recoup("respond demo:1 retry").exits(0);
    harness.recoup("cancel demo").exits(0);
    harness.recoup("respond demo:1 retry").exits(2);
    harness.recoup("history demo").says("response discarded");
}

#[test]
fn a_second_driver_is_refused_and_disturbs_nothing() {
    let (harness, driver, family) = started();
    harness.recoup("resume demo").exits(5);
    assert_eq!(harness.recoup("run flow.toml --id demo --json").exits(5).json()["exit"], 5);
    assert_eq!(harness.status()["steps"][1]["status"], "running");
    assert!(family.iter().all(Held::lives));
    harness.release("child");
    driver.finish().exits(0);
}

#[test]
fn of_drivers_that_start_together_on_a_new_ledger_one_runs_the_step() {
    let harness = Harness::with("step = [{ name = 'work', run = 'echo work >> ran' }]");
    let codes = [(); 6].map(|()| harness.start()).map(|driver| driver.finish().code);
    assert!(codes.contains(&Some(0)) && codes.iter().all(|code| matches!(code, Some(0 | 5))), "{codes:?}");
    assert_eq!(harness.lines("ran"), ["work"]);
}

#[test]
fn a_failed_step_leaves_nothing_running_and_a_successful_one_may() {
    let harness = Harness::with(
        "step = [
            { name = 'serve', run = 'sh hold server &' },
            { name = 'fail', run = 'sh hold litter & sh hold step; exit 127' },
        ]",
    );
    let driver = harness.start();
    let [server, litter] = ["server", "litter"].map(|name| harness.held(name));
    harness.release("step");
    driver.finish().exits(3);
    assert!(server.lives() && !litter.lives());
}

#[test]
fn a_failed_notifier_leaves_nothing_running() {
    let harness = Harness::with(
        "budget.backoff = '1ms'
        tier = [{ notify = '[ -e notifier.go ] || { sh hold litter & sh hold notifier; exit 1; }' }]
        step = [{ name = 'ask', approval = 'Go?' }]",
    );
    let driver = harness.start();
    let litter = harness.held("litter");
    harness.release("notifier");
    driver.finish().exits(3);
    assert!(!litter.lives());
}
