//! Undoing a rejected run.

use crate::harness::Harness;
use serde_json::json;

/// Two steps that can be undone, then an approval. The second is undone by this line.
fn rejected(undo_second: &str) -> Harness {
    let harness = Harness::with(&format!(
        "budget.backoff = '1ms'
        step = [
            {{ name = 'first', run = 'echo one', compensate = 'cat >> undone' }},
            {{ name = 'second', run = 'echo two', compensate = '{undo_second}' }},
            {{ name = 'ask', approval = 'Keep them?' }},
        ]"
    ));
    harness.run().exits(3);
    harness.recoup("respond demo:1 reject").exits(0).says("compensation needs a driver");
    assert_eq!(harness.status()["status"], "compensating");
    harness
}

#[test]
fn the_latest_work_is_undone_first_and_only_once() {
    let harness = rejected("cat >> undone");
    harness.recoup("resume demo").exits(1).says("rejected by ops");
    harness.recoup("resume demo").exits(1);
    assert_eq!(harness.lines("undone"), ["two", "one"]);
    harness.recoup("replay demo").exits(0).says("rejected");
}

#[test]
fn one_that_keeps_failing_is_reported_and_the_rest_go_on() {
    let harness = rejected("echo try $RECOUP_ATTEMPT >> undone; echo stuck >&2; exit 1");
    harness.recoup("resume demo").exits(1).says("second: its compensation failed: stuck");
    assert_eq!(harness.lines("undone"), ["try 1", "try 2", "try 3", "one"]);
}

#[test]
fn a_kill_costs_one_try_and_leaves_no_process_for_the_next() {
    let harness = rejected("echo try $RECOUP_ATTEMPT >> undone; sh hold $RECOUP_ATTEMPT; true");
    let driver = harness.spawn("resume demo");
    let first = harness.held("1");
    driver.kill();
    let driver = harness.spawn("resume demo");
    harness.held("2");
    assert!(!first.lives());
    harness.release("2");
    driver.finish().exits(1);
    assert_eq!(harness.lines("undone"), ["try 1", "try 2", "one"]);
}

#[test]
fn work_in_doubt_is_stopped_and_undone_under_its_own_key() {
    let harness = Harness::with(
        "[[step]]
        name = 'pay'
        run = 'echo $RECOUP_KEY null > done; sh hold it'
        irreversible = true
        compensate = 'echo $RECOUP_KEY $(cat) > undone'
        [[step]]
        name = 'ask'
        approval = 'Go on?'
        needs = []",
    );
    let driver = harness.start();
    let step = harness.held("it");
    driver.until_it_says("gate demo:1");
    harness.recoup("respond demo:1 reject").exits(0);
    driver.finish().exits(1);
    assert!(!step.lives());
    assert_eq!(harness.read("undone"), harness.read("done"));
}

#[test]
fn each_generation_is_undone_by_its_own_plan() {
    let harness = Harness::with(
        "budget = { attempts = 1, generations = 2, backoff = '1ms' }
        step = [{ name = 'plan', generate = 'sed s/N/plan$RECOUP_GENERATION/g plan.toml' }]",
    );
    harness.write(
        "plan.toml",
        "step = [{ name = 'a', run = 'echo N', compensate = 'echo N >> undone' }, { name = 'b', run = 'false' }]",
    );
    harness.run().exits(3);
    harness.recoup("respond demo:1 reject --resume").exits(1);
    assert_eq!(harness.lines("undone"), ["plan2", "plan1"]);
}

#[test]
fn a_cancelled_run_undoes_nothing_and_lists_what_stands() {
    let harness = Harness::with(
        "step = [{ name = 'book', run = 'true', compensate = 'touch undone' }, { name = 'ask', approval = 'Go?' }]",
    );
    harness.run().exits(3);
    harness.recoup("cancel demo").exits(0).says("is not undone:\n  book");
    harness.recoup("resume demo").exits(1);
    assert_eq!(harness.status()["compensations"][0]["status"], json!("standing"));
    assert!(!harness.has("undone"));
}

#[test]
fn work_is_undone_with_the_inputs_that_it_was_done_with() {
    let harness = Harness::with("step = [{ name = 'all', workflow = 'inner.toml', generations = 1 }]");
    harness.write(
        "inner.toml",
        "step = [
            { name = 'make', run = 'echo $RECOUP_GENERATION', compensate = 'echo $(cat) $RECOUP_INPUT_REGION >> undone' },
            { name = 'fail', run = 'false', attempts = 1 },
        ]",
    );
    harness.recoup("run flow.toml --id demo --input region=eu").exits(3);
    harness.recoup("respond demo:1 provide region=us --resume").exits(3);
    harness.recoup("respond demo:2 reject --resume").exits(1);
    assert_eq!(harness.lines("undone"), ["1 eu"], "the second generation had the same key");
}
