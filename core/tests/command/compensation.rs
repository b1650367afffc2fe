//! Undoing a rejected run.

use crate::harness::Harness;
use serde_json::json;

/// Two steps that can be undone, then an approval. The second is undone by this line.
fn rejected(undo_second: &str) -> Harness {
    let desk = Harness::with(&format!(
        "budget.backoff = '1ms'
        step = [
            {{ name = 'first', run = 'echo one', compensate = 'cat >> undone' }},
            {{ name = 'second', run = 'echo two', compensate = '{undo_second}' }},
            {{ name = 'ask', approval = 'Keep them?' }},
        ]"
    ));
    desk.run().exits(3);
    desk.recoup("respond demo:1 reject").exits(0).says("compensation needs a driver");
    assert_eq!(desk.status()["status"], "compensating");
    desk
}

#[test]
fn the_latest_work_is_undone_first_and_only_once() {
    let desk = rejected("cat >> undone");
    desk.recoup("resume demo").exits(1).says("rejected by ops");
    desk.recoup("resume demo").exits(1);
    assert_eq!(desk.lines("undone"), ["two", "one"]);
    desk.recoup("replay demo").exits(0).says("rejected");
}

#[test]
fn one_that_keeps_failing_is_reported_and_the_rest_go_on() {
    let desk = rejected("echo try $RECOUP_ATTEMPT >> undone; echo stuck >&2; exit 1");
    desk.recoup("resume demo").exits(1).says("second: its compensation failed: stuck");
    assert_eq!(desk.lines("undone"), ["try 1", "try 2", "try 3", "one"]);
}

#[test]
fn a_kill_costs_one_try_and_leaves_no_process_for_the_next() {
    let desk = rejected("echo try $RECOUP_ATTEMPT >> undone; sh hold $RECOUP_ATTEMPT; true");
    let driver = desk.spawn("resume demo");
    let first = desk.held("1");
    driver.kill();
    let driver = desk.spawn("resume demo");
    desk.held("2");
    assert!(!first.lives());
    desk.release("2");
    driver.finish().exits(1);
    assert_eq!(desk.lines("undone"), ["try 1", "try 2", "one"]);
}

#[test]
fn work_in_doubt_is_stopped_and_undone_under_its_own_key() {
    let desk = Harness::with(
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
    let driver = desk.start();
    let step = desk.held("it");
    driver.until_it_says("gate demo:1");
    desk.recoup("respond demo:1 reject").exits(0);
    driver.finish().exits(1);
    assert!(!step.lives());
    assert_eq!(desk.read("undone"), desk.read("done"));
}

#[test]
fn each_generation_is_undone_by_its_own_plan() {
    let desk = Harness::with(
        "budget = { attempts = 1, generations = 2, backoff = '1ms' }
        step = [{ name = 'plan', generate = 'sed s/N/plan$RECOUP_GENERATION/g plan.toml' }]",
    );
    desk.write(
        "plan.toml",
        "step = [{ name = 'a', run = 'echo N', compensate = 'echo N >> undone' }, { name = 'b', run = 'false' }]",
    );
    desk.run().exits(3);
    desk.recoup("respond demo:1 reject --resume").exits(1);
    assert_eq!(desk.lines("undone"), ["plan2", "plan1"]);
}

#[test]
fn a_cancelled_run_undoes_nothing_and_lists_what_stands() {
    let desk = Harness::with(
        "step = [{ name = 'book', run = 'true', compensate = 'touch undone' }, { name = 'ask', approval = 'Go?' }]",
    );
    desk.run().exits(3);
    desk.recoup("cancel demo").exits(0).says("is not undone:\n  book");
    desk.recoup("resume demo").exits(1);
    assert_eq!(desk.status()["compensations"][0]["status"], json!("standing"));
    assert!(!desk.has("undone"));
}

#[test]
fn work_is_undone_with_the_inputs_that_it_was_done_with() {
    let desk = Harness::with("step = [{ name = 'all', workflow = 'inner.toml', generations = 1 }]");
    desk.write(
        "inner.toml",
        "step = [
            { name = 'make', run = 'echo $RECOUP_GENERATION', compensate = 'echo $(cat) $RECOUP_INPUT_REGION >> undone' },
            { name = 'fail', run = 'false', attempts = 1 },
        ]",
    );
    desk.recoup("run flow.toml --id demo --input region=eu").exits(3);
    desk.recoup("respond demo:1 provide region=us --resume").exits(3);
    desk.recoup("respond demo:2 reject --resume").exits(1);
    assert_eq!(desk.lines("undone"), ["1 eu"], "the second generation had the same key");
}
