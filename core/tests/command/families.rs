//! Ending processes that have no mark: they lost it, or their system has none.

use crate::harness::{Harness, Held, Running, Said};
use rustix::process::{Signal, getpgid};
use serde_json::{Value, json};

/// Each way to know a family: its value of `RECOUP_PROCESSES`, and what a step then runs under.
const WAYS: [(&str, &str); 2] = [("", "exec prlimit --locks=9"), ("portable", "exec")];

/// An orphan, and a child in a session of its own, under a script that takes a moment to clean up on SIGTERM.
const SCRIPT: &str = r#"[ $RECOUP_ATTEMPT = 1 ] || exec sh hold retry
trap 'sleep 0.2 && touch terminated; exit' TERM
(sh hold orphan &)
setsid sh hold child &
wait"#;

fn unmarked(under: &str, keys: &str) -> Harness {
    let harness = Harness::with(&format!(
        "step = [{{ name = 'work', run = '{under} sh script', backoff = '0s'{keys} }}]"
    ));
    harness.write("script", SCRIPT);
    harness
}

fn start(harness: &Harness, way: &str) -> Running {
    Running::start(harness.command("run flow.toml --id demo").env("RECOUP_PROCESSES", way))
}

fn stranger(harness: &Harness) -> (Running, Held) {
    let process = Running::start(harness.program("setsid").args(["sh", "hold", "stranger"]));
    (process, harness.held("stranger"))
}

#[test]
fn a_time_limit_holds() {
    for (way, under) in WAYS {
        let harness = unmarked(under, ", timeout = '1s'");
        start(&harness, way).finish().exits(3).says("failed: timeout");
    }
}

#[test]
fn a_stop_ends_the_family_with_sigterm_first_and_no_stranger() {
    for (way, under) in WAYS {
        let harness = unmarked(under, "");
        let driver = start(&harness, way);
        let family = ["orphan", "child"].map(|name| harness.held(name));
        let (_process, stranger) = stranger(&harness);
        driver.signal(Signal::INT);
        driver.finish().exits(130);
        assert!(!family.iter().any(Held::lives) && stranger.lives(), "{way}");
        assert!(harness.has("terminated"), "{way}");
    }
}

#[test]
fn one_that_ignores_sigterm_is_killed() {
    for (way, under) in WAYS {
        let harness = unmarked(under, "");
        harness.write("script", "trap '' TERM; sh hold deaf");
        let driver = start(&harness, way);
        let step = harness.held("deaf");
        driver.signal(Signal::INT);
        driver.finish().exits(130);
        assert!(!step.lives(), "{way}");
    }
}

#[test]
fn what_a_failed_step_or_a_dead_driver_left_is_ended_before_the_retry() {
    for (way, under) in WAYS {
        for driver_dies in [false, true] {
            let harness = unmarked(under, "");
            harness.write("script", SCRIPT.replace("setsid sh hold child &\nwait", "sh hold step; false"));
            let mut driver = start(&harness, way);
            let left = ["orphan", "step"].map(|name| harness.held(name));
            if driver_dies {
                driver.kill();
                assert!(left.iter().all(Held::lives));
                driver = start(&harness, way);
            } else {
                harness.release("step");
            }
            harness.held("retry");
            assert!(!left.iter().any(Held::lives), "{way} {driver_dies}");
            harness.release("retry");
            driver.finish().exits(0);
        }
    }
}

#[test]
fn a_stranger_that_has_a_dead_leaders_id_is_left_alone() {
    // Ids cannot be made to wrap, so the record is given the stranger's. The first shows that it is read.
    let changes = [(0, None, false), (-60, None, true), (0, Some("pid:[1]"), true)];
    for ((way, _), (seconds, namespace, lives)) in
        WAYS.into_iter().flat_map(|way| changes.map(|it| (way, it)))
    {
        let harness = unmarked("exec", "");
        let driver = start(&harness, way);
        harness.held("child");
        driver.kill();
        let (_process, stranger) = stranger(&harness);
        let found = Said::by(harness.program("find").args(["-L", ".", "-name", "leaders.json"])).stdout;
        let text = harness.read(found.trim());
        let mut record: Value =
            serde_json::Deserializer::from_str(&text).into_iter().next().unwrap().unwrap();
        let now = jiff::Timestamp::now().as_second();
        record[0]["pid"] = json!(getpgid(Some(stranger.pid())).unwrap().as_raw_pid());
        record[0]["from"] = json!(record[0]["from"].as_i64().unwrap() + seconds);
        record[0]["until"] = json!(now + seconds);
        if let Some(namespace) = namespace {
            record[0]["namespace"] = json!(namespace);
        }
        harness.write(found.trim(), record.to_string());
        harness.release("retry");
        start(&harness, way).finish().exits(0);
        assert_eq!(stranger.lives(), lives, "{way} {seconds} {namespace:?}");
    }
}

#[test]
fn a_time_limit_holds_for_a_step_that_became_another_user() {
    if !rustix::process::geteuid().is_root() {
        return eprintln!("skipped: only root can become another user");
    }
    // Without CAP_KILL, root stands to another user's process as a user does to what `sudo` runs.
    let harness = Harness::with(
        "step = [{ name = 'work', timeout = '1s', run = 'exec setpriv --reuid 65534 sh -c \"while [ -e $PWD ]; do sleep 0.1; done\"' }]",
    );
    let mut command = harness.program("setpriv");
    command.args(["--bounding-set", "-kill", "recoup", "run", "flow.toml", "--id", "demo"]);
    Said::by(&mut command).exits(3).says("failed: timeout");
}

#[test]
fn an_inherited_ignored_sigchld_fails_no_step() {
    let harness = Harness::with(
        "step = [{ name = 'one', run = 'true' }, { name = 'two', run = 'exit 9', attempts = 1 }]",
    );
    let mut command = harness.program("env");
    command.args(["--ignore-signal=CHLD", "recoup", "run", "flow.toml"]);
    Said::by(&mut command).exits(3).says("one  completed").says("exit 9");
}

#[test]
fn an_orphan_that_has_neither_its_limit_nor_its_session_is_ended_before_the_retry() {
    let run = "[ $RECOUP_ATTEMPT = 2 ] || { setsid -f prlimit --locks=9 sh hold orphan > /dev/null 2>&1; sh hold step; false; }";
    let harness = Harness::with(&format!("step = [{{ name = 'work', run = '{run}', backoff = '0s' }}]"));
    let driver = start(&harness, "");
    let orphan = harness.held("orphan");
    harness.release("step");
    driver.finish().exits(0);
    assert!(!orphan.lives());
}
