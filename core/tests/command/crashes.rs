//! Drivers that are killed with SIGKILL.

use crate::harness::{Harness, Running};
use serde_json::json;

#[test]
fn a_kill_during_the_second_attempt_leaves_one_more() {
    let harness = Harness::with(
        r#"
        budget.backoff = "1ms"
        [[step]]
        name = "first"
        run = "echo first >> ran"
        [[step]]
        name = "flaky"
        run = 'echo $RECOUP_ATTEMPT >> ran; [ $RECOUP_ATTEMPT = 2 ] && sh hold second; exit 1'
        "#,
    );
    let driver = harness.start();
    harness.held("second");
    driver.kill();
    harness
        .recoup("status demo")
        .exits(0)
        .says("No process drives it: its driver died. It goes on with: recoup resume demo");
    harness.recoup("resume demo").exits(3);
    assert_eq!(harness.lines("ran"), ["first", "1", "2", "3"]);
    harness.recoup("replay demo").exits(0);
}

#[test]
fn a_step_that_kills_its_driver_runs_three_times_and_then_asks() {
    let harness = Harness::with(
        r#"
        budget.backoff = "1ms"
        [[step]]
        name = "bomb"
        run = 'echo $RECOUP_ATTEMPT >> ran; kill -9 $PPID'
        "#,
    );
    assert_eq!([(); 5].map(|()| harness.run().code), [None, None, None, Some(3), Some(3)]);
    assert_eq!(harness.lines("ran"), ["1", "2", "3"]);
    assert_eq!(harness.gate()["diagnosis"], "transient");
}

#[test]
fn what_a_killed_driver_left_running_is_gone_before_the_next_attempt() {
    let harness = Harness::with(
        r#"
        budget.backoff = "1ms"
        [[step]]
        name = "work"
        run = '[ $RECOUP_ATTEMPT = 1 ] && (setsid env -i /bin/sh hold daemon &); sh hold $RECOUP_ATTEMPT'
        "#,
    );
    let _unrelated = Running::start(harness.program("sh").args(["hold", "unrelated"]));
    let driver = harness.start();
    let left = ["daemon", "1", "unrelated"].map(|name| harness.held(name));
    driver.kill();
    assert!(left[0].lives());
    let driver = harness.spawn("resume demo");
    harness.held("2");
    assert_eq!(left.map(|process| process.lives()), [false, false, true]);
    harness.release("2");
    driver.finish().exits(0);
}

#[test]
fn a_cost_written_before_a_kill_counts() {
    let harness = Harness::with(
        r#"
        budget = { backoff = "1ms", cost = 1 }
        [[step]]
        name = "spend"
        run = '''echo '{"cost": 0.5}' > $RECOUP_RESULT; echo '{"cost": 1.25}' > $RECOUP_RESULT; sh hold it'''
        "#,
    );
    let driver = harness.start();
    harness.held("it");
    driver.kill();
    let report = harness.recoup("resume demo --json").exits(3).json();
    assert_eq!([&report["cost"], &report["gates"][0]["diagnosis"]], [&json!(1.25), &json!("over-budget")]);
}

#[test]
fn a_kill_leaves_an_irreversible_step_in_doubt() {
    let harness = Harness::with(
        r#"
        [[step]]
        name = "pay"
        run = "echo paid >> ran; sh hold it"
        irreversible = true
        "#,
    );
    let driver = harness.start();
    harness.held("it");
    driver.kill();
    harness.recoup("resume demo").exits(3);
    assert_eq!(harness.gate()["diagnosis"], "in-doubt");
    harness.recoup("respond demo:1 retry").exits(2);
    assert_eq!(harness.recoup("respond demo:1 confirm receipt 7 --resume").exits(0).stdout, "receipt 7");
    assert_eq!(harness.lines("ran"), ["paid"]);
}

#[test]
fn a_kill_does_not_bring_a_consumed_response_back() {
    let harness = Harness::with(
        r#"
        budget.attempts = 1
        [[step]]
        name = "work"
        run = 'echo $RECOUP_ATTEMPT >> ran; [ $RECOUP_ATTEMPT = 1 ] || sh hold it; exit 1'
        "#,
    );
    harness.run().exits(3);
    let driver = harness.spawn("respond demo:1 retry --resume");
    harness.held("it");
    driver.kill();
    harness.recoup("respond demo:1 retry --resume").exits(3).says("already answered");
    assert_eq!(harness.lines("ran"), ["1", "2"]);
    assert_eq!(harness.gate()["id"], "demo:2");
}

#[test]
fn a_signal_whose_sender_was_killed_is_sent_again() {
    let harness = Harness::with(
        r#"
        [[tier]]
        notify = "echo sent >> signals; [ -e again ] || sh hold it"
        [[step]]
        name = "ask"
        approval = "Go on?"
        "#,
    );
    let driver = harness.start();
    harness.held("it");
    driver.kill();
    harness.write("again", "");
    harness.recoup("resume demo").exits(3);
    harness.recoup("resume demo").exits(3);
    assert_eq!(harness.lines("signals"), ["sent", "sent"]);
}

#[test]
fn a_resumed_sub_workflow_keeps_its_plan_and_its_finished_steps() {
    let harness = Harness::with(
        r#"
        budget.backoff = "1ms"
        [[step]]
        name = "plan"
        generate = "echo planned >> ran; cat plan.toml"
        "#,
    );
    harness.write(
        "plan.toml",
        r#"step = [{ name = "a", run = "echo a >> ran" }, { name = "b", run = "echo b >> ran; sh hold it" }]"#,
    );
    let driver = harness.start();
    harness.held("it");
    driver.kill();
    harness.release("it");
    harness.recoup("resume demo").exits(0);
    assert_eq!(harness.lines("ran"), ["planned", "a", "b", "b"]);
}

#[test]
fn a_word_that_work_landed_outlives_a_kill() {
    let harness = Harness::with(
        r#"
        [[step]]
        name = "send"
        run = """echo send >> ran; echo '{"failure": {"committed": true}, "cost": 2}' > $RECOUP_RESULT; sh hold send"""
        "#,
    );
    let driver = harness.start();
    harness.held("send");
    driver.kill();
    harness.recoup("resume demo").exits(3).says("lost: in-doubt");
    assert_eq!((harness.lines("ran").len(), harness.status()["cost"].as_f64()), (1, Some(2.0)));
}

#[test]
fn what_a_command_says_after_its_driver_has_died_is_heard() {
    let harness = Harness::with(
        r#"
        budget = { backoff = "1ms", cost = 100 }
        pool.bank.cost = 100
        step = [{ name = "send", cost = 5, pools = ["bank"], run = "sh send & wait" }]
        "#,
    );
    harness.write(
        "send",
        r#"
        echo send >> ran
        [ $RECOUP_ATTEMPT = 1 ] || exit 0
        report() { echo '{"failure": {"committed": true}, "cost": 2}' > $RECOUP_RESULT; exit 1; }
        trap report TERM
        sh hold send & wait
        report
        "#,
    );
    let driver = harness.start();
    harness.held("send");
    driver.kill();
    harness.recoup("resume demo").exits(3).says("lost: in-doubt");
    assert_eq!((harness.lines("ran").len(), harness.status()["cost"].as_f64()), (1, Some(2.0)));
    assert_eq!(harness.recoup("pool list --json").exits(0).json()[0]["spent"], 2.0);
}

#[test]
fn a_run_that_ends_with_work_in_doubt_says_so() {
    let harness = Harness::with("step = [{ name = 'pay', irreversible = true, run = 'sh hold pay' }]");
    let driver = harness.start();
    harness.held("pay");
    driver.kill();
    for command in ["cancel demo", "status demo"] {
        harness.recoup(command).exits(0).says("so check before you repeat it:\n  pay\n");
    }
    assert_eq!(harness.status()["steps"][0]["in_doubt"], true);
    harness.recoup("report demo --output report.html").exits(0);
    assert!(harness.read("report.html").contains("may have taken effect"));
}

#[test]
fn work_that_a_person_says_did_not_land_is_no_longer_in_doubt() {
    let harness = Harness::with(
        r#"
        [[step]]
        name = "pay"
        irreversible = true
        run = """[ $RECOUP_ATTEMPT = 1 ] || echo '{"failure": {"kind": "deterministic", "committed": false}}' > $RECOUP_RESULT; false"""
        "#,
    );
    harness.run().exits(3);
    assert_eq!(harness.status()["steps"][0]["in_doubt"], true);
    harness.recoup("respond demo:1 fixed checked").exits(0);
    harness.recoup("resume demo").exits(3);
    assert_eq!(harness.recoup("cancel demo --json").exits(0).json()["steps"][0]["in_doubt"], false);
}

#[test]
fn a_word_that_work_landed_outlives_a_kill_and_every_ending() {
    for ending in ["cancel demo", "respond demo:1 reject"] {
        let harness = Harness::with(
            r#"
            [[step]]
            name = "check"
            approval = "Go on?"
            [[step]]
            name = "send"
            needs = []
            run = """echo send >> ran; (sh hold send; echo '{"failure": {"committed": true}}' > $RECOUP_RESULT; sh hold sent) & wait"""
            "#,
        );
        let driver = harness.start();
        harness.held("send");
        driver.until_it_says("gate demo:1");
        driver.kill();
        harness.release("send");
        harness.held("sent");
        harness.recoup(ending).exits(0);
        harness.recoup("status demo").says("so check before you repeat it:\n  send\n");
        harness.release("sent");
        harness.recoup("rerun demo").exits(3);
        assert_eq!(harness.lines("ran").len(), 1, "{ending}");
    }
}
