//! `sleep`, `receive`, `when` and `escalate` in workflow files, and the watcher that wakes them.

use crate::harness::{Harness, wait_until};
use serde_json::{Value, json};

const WEBHOOK: &str = r#"
[[step]]
name = "paid"
receive = "payment"

[[step]]
name = "ship"
run = 'cat "$RECOUP_ARTIFACTS/paid" | tee -a shipped'
"#;

fn statuses(harness: &Harness) -> Value {
    let status = harness.status();
    let steps = status["steps"].as_array().unwrap().iter();
    steps.map(|step| (step["path"].as_str().unwrap(), step["status"].clone())).collect()
}

fn until_completed(harness: &Harness) {
    wait_until("the run completes", || harness.status()["status"] == "completed");
    harness.recoup("replay demo").exits(0);
}

#[test]
fn a_run_leaves_for_a_message_and_takes_it_once() {
    let harness = Harness::with(WEBHOOK);
    harness.run().exits(3).says("recoup send demo payment VALUE");
    let listed = harness.recoup("list --json").exits(0).json();
    let wait = json!({ "kind": "message", "step": "paid", "topic": "payment", "until": null, "gate": null, "engine": null, "pool": null });
    assert_eq!((&listed[0]["waits_for"], &harness.status()["waits_for"]), (&json!([wait]), &json!([wait])));
    harness.recoup("list").exits(0).says("a message on payment");
    assert_eq!(harness.recoup("inbox --json").exits(0).json(), json!([]));

    harness.recoup("send demo paymnet typo").exits(0).says("still waits for a message on payment");
    harness.recoup("send demo payment €40 --key evt-1").exits(0);
    assert_eq!(
        harness.recoup("send demo payment €41 --key evt-1 --json").exits(0).json()["result"],
        "repeated"
    );
    harness.recoup("send demo payment €42 --resume").exits(0).says("2 messages discarded");
    assert_eq!(harness.lines("shipped"), ["€40"]);
    harness.recoup("send demo payment €43").exits(2).says("the run is completed");
    harness.recoup("send nobody payment €43").exits(2).says("there is no run nobody");
    assert!(!harness.recoup("export demo").exits(0).stdout.contains('€'));
    harness.recoup("fsck").exits(0);
}

#[test]
fn a_bad_message_is_refused_and_names_its_cause() {
    let harness = Harness::with(WEBHOOK);
    harness.run().exits(3);
    harness.recoup("send demo pay/ment 1").exits(2).says("not a valid name");
    harness.recoup("send demo payment { --as-json").exits(2).says("not JSON");
    harness.recoup("send demo payment null --as-json").exits(2).says("cannot be null");
    harness.recoup("send demo payment 1 --key=").exits(2).says("key is empty");
    harness.write("big", "x".repeat((1 << 20) + 1));
    let mut send = harness.command("send demo payment -");
    crate::harness::Said::by(send.stdin(std::fs::File::open(harness.path("big")).unwrap()))
        .exits(2)
        .says("1 MiB");
    assert_eq!(harness.status()["messages_held"], 0);
}

#[test]
fn a_receive_that_times_out_is_a_data_gap() {
    let harness = Harness::with(&WEBHOOK.replace("\"payment\"", "\"payment\"\ntimeout = '50ms'"));
    harness.run().exits(3).says("no message came on payment");
    assert_eq!(
        (&harness.gate()["diagnosis"], &harness.gate()["missing"]),
        (&json!("data-gap"), &json!(["payment"]))
    );
    harness.recoup("explain demo").exits(0).says("no message came on payment within 50ms");
    harness.recoup("send demo payment late --resume").exits(3);
    harness.recoup("respond demo:1 fixed came --resume").exits(0);
    assert_eq!(harness.lines("shipped"), ["late"]);
}

#[test]
fn a_sleep_keeps_its_time_through_a_kill() {
    let harness = Harness::with("[[step]]\nname = 'nap'\nsleep = '3d'");
    let driver = harness.start();
    driver.until_it_says("sleeps for 3d");
    let waits = harness.status()["waits_for"].clone();
    driver.kill();
    harness.recoup("watch --once").exits(0);
    let status = harness.status();
    assert_eq!((&status["waits_for"], &status["undriven"]), (&waits, &json!("resting")));
    assert_eq!((&waits[0]["kind"], &status["steps"][0]["status"]), (&json!("sleep"), &json!("sleeping")));
    harness.recoup("status demo").exits(0).says("nap waits for a sleep until 20");
}

#[test]
fn a_sleep_that_cannot_end_in_time_is_refused() {
    let harness = Harness::with("[[step]]\nname = 'nap'\nsleep = '8d'");
    harness.recoup("check flow.toml").exits(2).says("outlast the run's `timeout` of 7d");
    harness.write(
        "flow.toml",
        "budget.timeout = '1h'\n[[step]]\nname = 'a'\nsleep = '1s'\n[[step]]\nname = 'b'\nsleep = '3599s'",
    );
    harness.run().exits(2).says("of its budget `timeout` of 1h");
    assert_eq!(harness.gate()["diagnosis"], "exception");
}

#[test]
fn the_watcher_wakes_a_run_for_a_message_a_sleep_and_an_outage() {
    let harness = Harness::with(&format!(
        r#"{WEBHOOK}
[[step]]
name = "nap"
sleep = "1500ms"

[[step]]
name = "ask"
run = '[ -e asked ] || echo "{{\"failure\": {{\"kind\": \"unavailable\", \"retry_after\": 1.5}}}}" > "$RECOUP_RESULT"; echo >> asked'
"#
    ));
    harness.run().exits(3);
    let _watcher = harness.spawn("watch");
    harness.recoup("send demo payment €40").exits(0);
    until_completed(&harness);
    assert_eq!((harness.lines("shipped").len(), harness.lines("asked").len()), (1, 2));
}

#[test]
fn items_that_rest_under_the_watcher_keep_their_places() {
    let harness = Harness::with(
        r#"
[[step]]
name = "go"
receive = "go"

[[step]]
name = "each"
foreach = "go"
concurrency = 1
run = 'echo $RECOUP_ITEM >> calls; [ "$(wc -l < calls)" != 1 ]'
backoff = "1500ms"
"#,
    );
    harness.run().exits(3);
    let _watcher = harness.spawn("watch");
    harness.recoup(r#"send demo go ["a","b"]"#).exits(0);
    until_completed(&harness);
    assert_eq!(harness.lines("calls"), ["a", "a", "b"]);
}

#[test]
fn an_answered_gate_does_not_wait_for_a_siblings_backoff() {
    let harness = Harness::with(
        r#"
[[step]]
name = "flaky"
run = "false"
backoff = "1h"

[[step]]
name = "inner"
needs = []
workflow = "inner.toml"
"#,
    );
    harness.write(
        "inner.toml",
        "[[step]]\nname = 'ok'\napproval = 'Go?'\n[[step]]\nname = 'go'\nrun = 'touch went'",
    );
    let driver = harness.start();
    driver.until_it_says("again in 1h");
    driver.until_it_says("it needs approval");
    harness.recoup("respond demo:1 approve").exits(0);
    wait_until("the approved branch goes on", || harness.has("went"));
}

#[test]
fn a_when_is_asked_once_and_later_steps_are_told() {
    let harness = Harness::with(
        r#"
[[step]]
name = "review"
when = 'echo >> asked; printf "\357\273\277false\r\n"'
approval = "Ship it?"

[[step]]
name = "ship"
when = "echo true"
run = 'cp "$RECOUP_CONTEXT" seen; [ -e mended ]'
attempts = 1
"#,
    );
    harness.run().exits(3);
    harness.write("mended", "");
    harness.recoup("respond demo:1 retry --resume").exits(0);
    let seen = harness.json("seen");
    assert_eq!(
        (&seen["skipped"], &seen["gaps"], &seen["artifacts"]),
        (&json!(["review"]), &json!([]), &json!({ "review": null }))
    );
    assert_eq!((harness.lines("asked").len(), &statuses(&harness)["review"]), (1, &json!("skipped")));
    assert_eq!(harness.recoup("check flow.toml --json").exits(0).json()["steps"][0]["path"], "review.when");
    harness.recoup("replay demo").exits(0);
}

#[test]
fn a_when_that_does_not_say_false_never_skips_an_approval() {
    for when in
        ["true", "echo no", "echo False", "echo false; exit 1", "echo false; echo false", "no-such-program"]
    {
        let harness = Harness::with(&format!(
            "budget.backoff = '0s'\n[[step]]\nname = 'ok'\napproval = 'Go?'\nwhen = '{when}'"
        ));
        harness.run().exits(3);
        assert_eq!(harness.gate()["step"], "ok.when", "{when}");
        harness.recoup("respond demo:1 accept-gap").exits(2);
    }
}

#[test]
fn a_when_is_asked_for_each_item() {
    let harness = Harness::with(
        r#"
[[step]]
name = "list"
run = "seq 3"

[[step]]
name = "odd"
foreach = "list"
when = '[ $((RECOUP_ITEM % 2)) = 1 ] && echo true || echo false'
run = 'printf $RECOUP_ITEM'
"#,
    );
    assert_eq!(harness.run().exits(0).json(), json!(["1", null, "3"]));
}

#[test]
fn a_step_that_does_not_escalate_becomes_a_gap() {
    let step =
        "budget.backoff = '0s'\n[[step]]\nname = 'rank'\nrun = 'echo >> calls; false'\nescalate = false\n";
    let harness = Harness::with(step);
    harness.recoup("check flow.toml").exits(2).says("add optional = true");
    harness.write(
        "flow.toml",
        format!("{step}optional = true\n[[step]]\nname = 'send'\nrun = 'cp $RECOUP_CONTEXT seen'"),
    );
    harness.run().exits(0).says("its failure is final");
    assert_eq!((harness.lines("calls").len(), &harness.json("seen")["gaps"]), (3, &json!(["rank"])));
    harness.recoup("report demo").exits(0).says("escalate = false");
}
