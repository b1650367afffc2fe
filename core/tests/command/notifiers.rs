//! `notify` and `on_end` commands that fail or are slow.

use crate::harness::{Harness, wait_until};

const ASKS: &str = "step = [{ name = 'ask', approval = 'Go on?' }]";

#[test]
fn a_driver_rides_out_an_outage_of_four_seconds() {
    // The outage runs from the first try.
    for backoff in ["1s", "0s"] {
        let harness = Harness::with(&format!(
            "budget.backoff = '{backoff}'\ntier = [{{ notify = 'sh page' }}]\n{ASKS}"
        ));
        harness.write("page", "now=$(date +%s%3N); [ -e began ] || echo $now > began\n[ $((now - $(cat began))) -ge 4000 ] && cat > told");
        harness.run().exits(3).says("notification failed").says("notification sent");
        assert_eq!(harness.json("told")["id"], "demo:1");
    }
}

#[test]
fn a_longer_outage_is_left_to_a_watcher_and_the_gate_stays_answerable() {
    let harness = Harness::with(&format!("tier = [{{ notify = 'sh page' }}]\n{ASKS}"));
    harness.write("page", "[ -e up ] && cat > told || { echo pager down >&2; exit 1; }");
    harness.run().exits(3).says("of 1 gate has not gone out. It is tried again by `recoup watch`");
    harness.recoup("inbox").says("failed: pager down");
    harness.write("up", "");
    let watcher = harness.spawn("watch");
    watcher.until_it_says("notification sent");
    assert_eq!(harness.json("told")["id"], "demo:1");
    harness.recoup("respond demo:1 approve").exits(0);
}

#[test]
fn a_gate_climbs_past_a_tier_whose_notifier_keeps_failing() {
    let harness = Harness::with(
        "budget.backoff = '1ms'
        tier = [{ wait = '10ms', notify = 'echo >> tries; false' }, { notify = 'cat > told' }]
        step = [{ name = 'work', run = 'exit 127' }]",
    );
    harness.run().exits(3).says("the time to answer starts now, although the notification has not gone out");
    assert_eq!(harness.json("told")["tier"], 2);
    assert_eq!(harness.lines("tries").len(), 3);
    harness.recoup("replay demo").exits(0);
}

#[test]
fn a_notifier_that_hangs_holds_up_neither_another_gate_nor_an_answered_run() {
    let harness = Harness::with(
        "tier = [{ notify = 'if grep -q demo:1; then sh hold first; else touch told; fi' }]
        step = [{ name = 'one', approval = 'Go?' }, { name = 'two', approval = 'Really?' }]",
    );
    let driver = harness.start();
    let notifier = harness.held("first");
    harness.recoup("respond demo:1 approve").exits(0);
    wait_until("the second gate is told of", || harness.has("told"));
    assert!(notifier.lives());
    harness.release("first");
    driver.finish().exits(3);
}

#[test]
fn on_end_has_its_own_limit_and_its_failure_is_said_plainly() {
    let flow = "on_end = 'sh hold end'\non_end_timeout = '50ms'\nstep = [{ name = 'work', run = 'true' }]";
    let harness = Harness::with(flow);
    let failed = "on_end failed: it reached its time limit of 50ms";
    let said =
        harness.run().exits(0).says(&format!("Its {failed}")).says("It is tried again by `recoup watch`");
    assert!(!said.stderr.contains("notification failed"));
    harness.recoup("status demo").says(failed);
    assert_eq!(harness.status()["on_end_error"], "it reached its time limit of 50ms");

    harness.write("flow.toml", flow.replace("on_end = 'sh hold end'", ""));
    harness.recoup("check flow.toml").exits(2).says("there is no `on_end` to limit");
}
