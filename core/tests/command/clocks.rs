//! Wrong clocks and clocks that jump, with faketime.
//!
//! The jumps are of days, so a wait that followed the wall clock would outlast the harness's patience.

use crate::harness::{Harness, Running, Said, TooSoon, wait_until, with_enough_time};
use std::process::Command;

/// `recoup` under a wall clock that is off by what the file `offset` says at each moment.
fn skewed(harness: &Harness, words: &str) -> Command {
    // It fails if a process that was killed under it had the same id, so it gets a few tries.
    let ask = |_| Said::by(harness.program("faketime").args(["-m", "-f", "+0", "printenv", "LD_PRELOAD"]));
    let library = (0..5).map(ask).find(|said| said.code == Some(0)).expect("faketime runs");
    let mut command = harness.command(words);
    command.env("LD_PRELOAD", library.stdout.trim());
    command.env("FAKETIME_TIMESTAMP_FILE", harness.path("offset"));
    command.envs([("FAKETIME_NO_CACHE", "1"), ("FAKETIME_DONT_FAKE_MONOTONIC", "1"), ("NO_FAKE_STAT", "1")]);
    command
}

fn set_offset(harness: &Harness, offset: &str) {
    harness.write("offset.new", offset);
    std::fs::rename(harness.path("offset.new"), harness.path("offset")).unwrap();
}

/// `recoup` under a clock that is off by this much. `None` without faketime.
pub fn later(harness: &Harness, offset: &str, words: &str) -> Option<Command> {
    harness_with("", offset)?;
    set_offset(harness, offset);
    Some(skewed(harness, words))
}

/// `None` without faketime. A ledger in PostgreSQL goes by the server's clock, so this one is in a folder.
fn harness_with(workflow: &str, offset: &str) -> Option<Harness> {
    if Command::new("faketime").output().is_err() {
        eprintln!("skipped: faketime is not installed");
        return None;
    }
    let mut harness = Harness::with(workflow);
    harness.1 = None;
    set_offset(&harness, offset);
    Some(harness)
}

#[test]
fn looking_under_a_wrong_clock_shows_a_timeout_and_records_none() {
    let Some(harness) = harness_with("step = [{ name = 'ask', approval = 'Go?' }]", "+8d") else { return };
    harness.run().exits(3);
    let export = harness.recoup("export demo").stdout;
    let head = std::fs::read(harness.path(".recoup/head")).unwrap();
    for (words, shown) in [
        ("inbox", "No gate is open"),
        ("list", "timed-out"),
        ("status demo", "timed out"),
        ("history demo", "timed out"),
        ("explain demo", "deadline"),
        ("report demo", "timed out"),
        ("replay demo", "timed-out"),
        ("prune --older-than 0s --dry-run", "Would remove 1 run"),
        ("logs demo", ""),
        ("stats", "1 run"),
        ("fsck", "sound"),
        ("backup saved", "1 run"),
    ] {
        Said::by(&mut skewed(&harness, words)).exits(0).says(shown);
    }
    let foreseen = Said::by(&mut skewed(&harness, "export demo")).exits(0).stdout;
    harness.write("demo.jsonl", &foreseen);
    harness.recoup("replay demo.jsonl").exits(0).says("timed-out");
    assert_eq!(harness.recoup("export demo").stdout, export);
    assert_eq!(std::fs::read(harness.path(".recoup/head")).unwrap(), head);
    set_offset(&harness, "+9d");
    Said::by(&mut skewed(&harness, "watch --once")).exits(0);
    assert_eq!(harness.recoup("export demo").stdout, foreseen);
}

const SLOW: &str = "[[tier]]
wait = '200ms'
[[step]]
name = 'ask'
approval = 'Go?'
[[step]]
name = 'work'
run = '[ $RECOUP_ATTEMPT = 1 ] || sh hold work; false'
backoff = '200ms'
timeout = '3s'";

#[test]
fn limits_backoffs_and_tiers_run_on_after_a_commit_that_was_stamped_ahead() {
    let Some(harness) = harness_with(SLOW, "+1d") else { return };
    harness.run().exits(3);
    Said::by(&mut skewed(&harness, "respond demo:1 approve")).exits(0);
    harness.recoup("resume demo").exits(3).says("timeout");
    let _watcher = harness.spawn("watch");
    wait_until("the gate parks", || harness.gate()["state"] == "parked");
    harness.recoup("replay demo").exits(0);
}

#[test]
fn a_limit_fires_though_the_wall_clock_goes_back() {
    with_enough_time(|limit| {
        let flow = format!("step = [{{ name = 'work', run = 'sh hold work', timeout = '{limit}' }}]");
        let Some(harness) = harness_with(&flow, "+0") else { return Ok(()) };
        let mut driver = Running::start(&mut skewed(&harness, "run flow.toml --id demo"));
        wait_until("the step starts", || harness.has("work.pid") || driver.has_ended());
        set_offset(&harness, "-1d");
        if !harness.held_in_time("work")?.lives() {
            return Err(TooSoon);
        }
        driver.finish().exits(3).says("timeout");
        Ok(())
    });
}

const PATIENT: &str = "step = [
    { name = 'ask', approval = 'Go?' },
    { name = 'work', needs = [], timeout = '1h', run = 'sh hold work$RECOUP_ITERATION', verify = '[ $RECOUP_ITERATION = 2 ]' },
]";

#[test]
fn neither_a_limit_nor_the_deadline_fires_when_the_wall_clock_jumps_ahead() {
    let Some(harness) = harness_with(PATIENT, "+0") else { return };
    let driver = Running::start(&mut skewed(&harness, "run flow.toml --id demo --wait"));
    harness.held("work1");
    set_offset(&harness, "+8d");
    harness.release("work1");
    harness.release("work2");
    harness.recoup("respond demo:1 approve").exits(0);
    driver.finish().exits(0);
}

#[test]
fn a_wrong_clock_elsewhere_takes_no_time_from_a_running_attempt() {
    let Some(harness) = harness_with(PATIENT, "+1d") else { return };
    let driver = harness.spawn("run flow.toml --id demo --wait");
    harness.held("work1");
    driver.until_it_says("demo:1");
    Said::by(&mut skewed(&harness, "respond demo:1 approve")).exits(0);
    harness.release("work1");
    harness.release("work2");
    driver.finish().exits(0);
}

#[test]
fn a_watcher_ends_no_run_when_its_wall_clock_jumps_ahead() {
    let flow = "step = [{ name = 'a', approval = 'Go?' }, { name = 'b', approval = 'Sure?' }]";
    let Some(harness) = harness_with(flow, "+0") else { return };
    harness.run().exits(3);
    harness.recoup("respond demo:1 approve").exits(0);
    let watcher = Running::start(&mut skewed(&harness, "watch"));
    watcher.until_it_says("demo:2");
    set_offset(&harness, "+8d");
    harness.recoup("respond demo:2 approve").exits(0);
    wait_until("the run ends", || harness.status()["deadline"].is_null());
    assert_eq!(harness.status()["status"], "completed");
}

#[test]
fn work_that_landed_unseen_before_a_deadline_shows_in_a_look_and_at_the_gate() {
    let workflow = r#"
        budget.timeout = "1h"
        [[step]]
        name = "pay"
        run = """(sh hold pay; echo '{"failure": {"committed": true}}' > $RECOUP_RESULT; sh hold paid) & wait"""
        "#;
    let Some(harness) = harness_with(workflow, "+0") else { return };
    let driver = harness.start();
    harness.held("pay");
    driver.kill();
    harness.release("pay");
    harness.held("paid");
    set_offset(&harness, "+2d");
    let later = |words: &str| Said::by(&mut skewed(&harness, words));
    later("status demo").exits(0).says("so check before you repeat it:\n  pay\n");
    assert_eq!(later("rerun demo --dry-run --json").exits(0).json()["steps"][0]["action"], "ask");
    later("rerun demo").exits(3).says("its attempt had said that its work took effect");
}
