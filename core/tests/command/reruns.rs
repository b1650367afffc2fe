//! Successors of runs that have ended.

use crate::harness::{Harness, Said};
use serde_json::json;

/// The provider ignores keys, so each line of `paid` is a payment.
const PAYMENTS: &str = r#"
[[step]]
name = "list"
run = "echo list >> ran; seq 6"

[[step]]
name = "ok"
approval = "Pay them?"

[[step]]
name = "pay"
needs = ["ok"]
foreach = "list"
concurrency = 1
irreversible = true
run = 'if [ $RECOUP_ITEM -gt 3 ]; then echo "{\"failure\": {\"committed\": false}}" > $RECOUP_RESULT; exit 1; fi; echo $RECOUP_ITEM >> paid'
"#;

const BILL: &str = r#"step = [
    { name = "total", run = 'echo "total $RECOUP_KEY" >> ran; cat amount' },
    { name = "other", needs = [], run = 'echo other >> ran' },
    { name = "charge", needs = ["total"], irreversible = true, run = 'cat $RECOUP_ARTIFACTS/total >> charged' },
]"#;

fn billed() -> Harness {
    let harness = Harness::with(BILL);
    harness.write("amount", "10\n");
    harness.run().exits(0);
    harness
}

#[test]
fn a_payment_run_that_is_cancelled_half_way_is_mended_and_pays_each_once() {
    let harness = Harness::with(PAYMENTS);
    harness.run().exits(3);
    harness.recoup("respond demo approve --resume").exits(3);
    harness.recoup("rerun demo").exits(2).says("only one that has ended");
    harness.recoup("cancel demo").exits(0);
    assert_eq!(harness.lines("paid"), ["1", "2", "3"]);

    harness.write("flow.toml", PAYMENTS.replace("-gt 3", "-gt 6"));
    harness.recoup("rerun demo --reload --dry-run").exits(0).says("keep  pay/3").says("run   pay/4");
    harness.recoup("status demo.2").exits(2);
    harness.recoup("rerun demo --reload --by ana").exits(0);
    assert_eq!(harness.lines("paid"), ["1", "2", "3", "4", "5", "6"]);
    assert_eq!(harness.lines("ran"), ["list"]);

    harness.recoup("rerun demo --id third").exits(2).says("demo.2");
    assert_eq!(harness.status()["successor"], "demo.2");
    harness.recoup("status demo.2").exits(0).says("demo → demo.2");
    harness.recoup("history demo.2").exits(0).says("started by ana as the successor of demo");
    harness.write("export.jsonl", harness.recoup("export demo.2").exits(0).stdout);
    harness.recoup("replay export.jsonl --ledger nowhere").exits(0);
    harness.recoup("report demo.2").exits(0);
    harness.recoup("fsck").exits(0);
    harness.recoup("prune --older-than 0s").exits(0);
    harness.recoup("fsck").exits(0);
}

#[test]
fn irreversible_work_that_was_running_at_the_ending_is_in_doubt() {
    let harness =
        Harness::with("step = [{ name = 'pay', irreversible = true, run = 'echo 1 >> paid; sh hold pay' }]");
    let running = harness.start();
    harness.held("pay");
    harness.recoup("cancel demo").exits(0);
    running.finish().exits(1);
    harness.recoup("rerun demo").exits(3).says("in-doubt");
    harness.recoup("respond demo.2 confirm --resume").exits(0);
    assert_eq!(harness.lines("paid"), ["1"]);
}

#[test]
fn from_a_step_runs_it_under_a_new_key_and_landed_work_asks_only_if_its_inputs_changed() {
    let harness = billed();
    harness.recoup("rerun demo").exits(2).says("--from");
    harness.recoup("rerun demo --from total").exits(0);
    assert_eq!(harness.lines("charged"), ["10"]);
    harness.write("amount", "12\n");
    harness.recoup("rerun demo.2 --from total").exits(3).says("demo.3:1");
    assert_eq!(harness.lines("charged"), ["10"]);
    harness.recoup("respond demo.3 fixed refunded --resume").exits(0);
    assert_eq!(harness.lines("charged"), ["10", "12"]);
    let mut ran = harness.lines("ran");
    assert_eq!(ran.len(), 4, "{ran:?}");
    ran.sort();
    ran.dedup();
    assert_eq!(ran.len(), 4, "{ran:?}");
}

#[test]
fn from_an_irreversible_step_asks_first() {
    let harness = billed();
    harness.recoup("rerun demo --from charge --dry-run").exits(0).says("ask   charge");
    harness.recoup("rerun demo --from charge --id again").exits(3);
    harness.recoup("respond again confirm --resume").exits(0);
    assert_eq!(harness.lines("charged"), ["10"]);
}

#[test]
fn a_rejected_run_hands_on_neither_its_approvals_nor_its_undone_work() {
    let harness = Harness::with(
        "step = [{ name = 'book', run = 'echo book >> ran', compensate = 'echo undo >> ran' },
            { name = 'first', approval = 'One?' }, { name = 'second', approval = 'Two?' }]",
    );
    harness.run().exits(3);
    harness.recoup("respond demo approve --resume").exits(3);
    harness.recoup("respond demo reject --resume").exits(1);
    harness.recoup("rerun demo").exits(3).says("One?");
    assert_eq!(harness.lines("ran"), ["book", "undo", "book"]);
}

#[test]
fn a_successor_inherits_what_was_spent_and_stats_count_it_once() {
    let harness = Harness::with(
        r#"budget = { attempts = 2, backoff = "1ms" }
        step = [{ name = "call", run = 'echo 1 >> ran; echo "{\"cost\": 1}" > $RECOUP_RESULT; exit 1' }]"#,
    );
    harness.run().exits(3);
    harness.recoup("cancel demo").exits(0);
    harness.recoup("rerun demo").exits(3);
    assert_eq!(harness.lines("ran").len(), 3);
    assert_eq!(harness.recoup("status demo.2 --json").json()["cost"], json!(3.0));
    assert_eq!(harness.recoup("stats --json").json()["spending"]["workflow"]["flow"], json!(3.0));
}

#[test]
fn a_step_cannot_rerun() {
    let harness = billed();
    harness
        .write("inner.toml", "step = [{ name = 'sly', run = 'recoup rerun demo --from total 2>&1; true' }]");
    harness.recoup("run inner.toml --id inner").exits(0).says("a person's decision");
    assert_eq!(harness.status()["successor"], json!(null));
}

#[test]
fn status_shows_the_inputs_masked() {
    let harness = Harness::with("step = [{ name = 'a', run = 'true' }]");
    Said::by(
        &mut harness.command("run flow.toml --id demo --input month=May --input api_key=hunter2hunter2"),
    )
    .exits(0);
    let said = harness.recoup("status demo").exits(0).says("May").says("api_key");
    assert!(!said.stdout.contains("hunter2"), "{}", said.stdout);
}

#[test]
fn a_rerun_waits_for_a_cancelled_run_to_wind_down() {
    let harness = Harness::with(
        r#"step = [{ name = "work", run = "[ $RECOUP_ATTEMPT = 2 ] || { trap '' TERM; sh hold work; }" }]"#,
    );
    let driver = harness.start();
    harness.held("work");
    harness.recoup("cancel demo").exits(0);
    harness.recoup("rerun demo").exits(0);
    driver.finish().exits(1);
}

#[test]
fn work_in_doubt_that_a_rejection_undid_is_done_anew_and_explained() {
    let harness = Harness::with(
        r#"step = [
            { name = "book", irreversible = true, run = "echo book >> ran; [ $RECOUP_ATTEMPT = 2 ]", compensate = "echo unbook >> ran" },
            { name = "ship", run = "echo ship >> ran" },
        ]"#,
    );
    harness.run().exits(3);
    harness.recoup("respond demo:1 reject --resume").exits(1);
    harness.recoup("rerun demo").exits(0);
    assert_eq!(harness.lines("ran"), ["book", "unbook", "book", "ship"]);
    let history = harness.recoup("history demo.2 --json").exits(0).json();
    let seq = |name: &str| {
        let entry = history.as_array().unwrap().iter().find(|entry| entry["event"].get(name).is_some());
        entry.unwrap()["seq"].clone()
    };
    let explained = harness.recoup(&format!("explain demo.2 {}", seq("reopened"))).exits(0);
    explained.says(&format!("its work was undone (#{})", seq("undone")));
}
