//! A run cannot answer its own gates.

use crate::harness::{Harness, wait_until};

/// Answers `demo:1` once it is open, and notes the exit status.
const ANSWER: &str = r#"until recoup inbox | grep -q demo:1; do sleep 0.05; done
recoup respond demo:1 approve 2> refusal; echo $? > answered"#;

/// An approval, and beside it a step with these keys.
fn beside_an_approval(step: &str) -> Harness {
    let ask = "{ name = 'ask', approval = 'Ship?' }";
    let harness = Harness::with(&format!("step = [{ask}, {{ name = 'agent', needs = [], {step} }}]"));
    harness.write("answer", ANSWER);
    harness
}

#[track_caller]
fn is_refused(harness: &Harness) {
    harness.run().exits(3);
    assert_eq!(harness.lines("answered"), ["2"]);
    assert!(
        harness.read("refusal").contains("comes from inside the step agent"),
        "{}",
        harness.read("refusal")
    );
    harness.recoup("respond demo:1 approve --resume").exits(0);
}

#[test]
fn a_step_a_verifier_and_an_engine_are_refused() {
    for step in ["run = 'sh answer'", "run = 'true', verify = 'sh answer'", "engine = 'e', brief = 'Go.'"] {
        let harness = beside_an_approval(step);
        harness.write("engines.toml", "engine.e = { run = 'sh answer; echo done' }");
        is_refused(&harness);
    }
}

#[test]
fn losing_either_the_environment_or_the_mark_is_not_enough() {
    is_refused(&beside_an_approval("run = 'env -u RECOUP_INSIDE -u RECOUP_RUN sh answer'"));
    is_refused(&beside_an_approval("run = 'prlimit --locks=9 sh answer'"));
}

#[test]
fn a_step_of_a_run_that_a_step_started_is_refused() {
    let harness = beside_an_approval("run = 'prlimit --locks=9 recoup run inner.toml --id inner'");
    harness.write("inner.toml", "step = [{ name = 'inner', run = 'sh answer' }]");
    is_refused(&harness);
}

#[test]
fn a_step_may_answer_a_run_of_the_same_id_in_another_ledger() {
    let harness = beside_an_approval("run = 'recoup respond demo:1 approve --ledger other'");
    harness.write(
        "other.toml",
        "step = [{ name = 'ask', approval = 'Ship?' }, { name = 'agent', needs = [], run = 'sh hold it' }]",
    );
    let other = harness.spawn("run other.toml --id demo --ledger other");
    harness.held("it");
    other.until_it_says("gate demo:1");
    harness.run().exits(3).says("agent  completed");
    harness.release("it");
    other.finish().exits(0);
}

#[test]
fn a_daemon_that_a_completed_step_left_may_answer() {
    let harness = Harness::with(
        "step = [
            { name = 'serve', run = '(sh hold daemon; sh answer) > log 2>&1 &' },
            { name = 'ask', approval = 'Ship?' },
            { name = 'work', needs = ['serve'], run = 'sh hold work' },
        ]",
    );
    harness.write("answer", ANSWER);
    let driver = harness.start();
    harness.held("work");
    harness.release("daemon");
    wait_until("it has answered", || !harness.lines("answered").is_empty());
    assert_eq!(harness.lines("answered"), ["0"]);
    harness.release("work");
    driver.finish().exits(0);
}
