//! The limits on steps that run at once, and the order in which items start.

use crate::harness::Harness;

/// Eight items behind a gate.
fn payments(top: &str, keys: &str) -> Harness {
    Harness::with(&format!(
        "{top}
        step = [
            {{ name = 'ask', approval = 'Pay?' }},
            {{ name = 'list', run = 'seq 8' }},
            {{ name = 'pay', foreach = 'list', run = 'true', {keys} attempts = 1 }},
        ]"
    ))
}

/// The attempts in the order that they started, and the most that ran at once.
fn attempts(harness: &Harness, under: &str) -> (Vec<String>, usize) {
    let mut order = Vec::new();
    let mut running = Vec::new();
    let mut most = 0;
    for line in harness.recoup("history demo --json").exits(0).json().as_array().unwrap() {
        let Some(step) = line["subject"].as_str().and_then(|step| step.strip_prefix(under)) else { continue };
        if line["event"].get("attempt-started").is_some() {
            order.push(step.to_owned());
            running.push(step.to_owned());
        } else if line["event"].get("completed").is_some() {
            running.retain(|other| other != step);
        }
        most = most.max(running.len());
    }
    (order, most)
}

#[test]
fn a_limit_holds_past_a_gate_and_items_start_in_order() {
    for (top, keys, flag) in [
        ("", "", "--jobs 1"),
        ("jobs = 4", "compensate = 'true',", "--jobs 1"),
        ("jobs = 1", "", ""),
        ("", "concurrency = 1,", "--jobs 8"),
    ] {
        for going_on in ["resume demo", "watch --once", "watch --once --jobs 8"] {
            let harness = payments(top, keys);
            harness.recoup(&format!("run flow.toml --id demo {flag}")).exits(3);
            harness.recoup("respond demo:1 approve").exits(0);
            harness.recoup(going_on).exits(0);
            let in_order = (1..=8).map(|item| item.to_string()).collect();
            assert_eq!(attempts(&harness, "pay/"), (in_order, 1), "{top} {keys} {flag} {going_on}");
        }
    }
}

#[test]
fn a_later_limit_is_recorded_in_turn() {
    let harness = Harness::with(
        "step = [
            { name = 'ask', approval = 'Go?' },
            { name = 'a', run = 'sh hold a', needs = ['ask'] },
            { name = 'b', run = 'sh hold b', needs = ['ask'] },
        ]",
    );
    harness.recoup("run flow.toml --id demo --jobs 1").exits(3);
    harness.recoup("resume demo --jobs 2").exits(3);
    let driver = harness.spawn("respond demo:1 approve --resume");
    harness.held("a");
    harness.held("b");
    harness.release("a");
    harness.release("b");
    driver.finish().exits(0);
    harness.recoup("history demo").says("runs one step at a time").says("runs at most 2 steps at once");
    harness.recoup("replay demo").exits(0);
}

#[test]
fn concurrency_covers_whole_sub_workflows_and_a_gate_holds_no_item_up() {
    let harness = Harness::with(
        "step = [
            { name = 'list', run = 'seq 3' },
            { name = 'each', foreach = 'list', workflow = 'inner.toml', concurrency = 1 },
        ]",
    );
    harness.write(
        "inner.toml",
        "step = [{ name = 'a', run = '[ $RECOUP_ITEM != 2 ] || exit 127' }, { name = 'b', run = 'true' }]",
    );
    harness.run().exits(3);
    assert_eq!(attempts(&harness, "each/").0, ["1/a", "1/b", "2/a", "3/a", "3/b"]);
}

#[test]
fn a_misplaced_limit_is_a_mistake() {
    for (flow, message) in [
        ("step = [{ name = 'a', run = 'true', concurrency = 1 }]", "`concurrency` goes with `foreach`"),
        ("jobs = 0\nstep = [{ name = 'a', run = 'true' }]", "a whole number from 1"),
        ("step = [{ name = 'a', workflow = 'inner.toml' }]", "a sub-workflow cannot have `jobs`"),
    ] {
        let harness = Harness::with(flow);
        harness.write("inner.toml", "jobs = 1\nstep = [{ name = 'a', run = 'true' }]");
        harness.recoup("check flow.toml").exits(2).says(message);
    }
}
