//! Attempts, generations, the breaker, cost and time.

use crate::harness::{Harness, wait_until, with_enough_time};
use serde_json::json;

/// A sub-workflow whose one step runs this line.
fn nested(line: &str) -> Harness {
    let harness =
        Harness::with("budget.backoff = '1ms'\nstep = [{ name = 'outer', workflow = 'inner.toml' }]");
    let run = format!("echo $RECOUP_GENERATION.$RECOUP_ATTEMPT >> ran; {line}");
    harness.write("inner.toml", format!("[[step]]\nname = 'inner'\nrun = '''{run}'''"));
    harness
}

#[test]
fn nested_limits_add_and_do_not_multiply() {
    let harness = nested("echo HTTP 50$RECOUP_GENERATION >&2; exit 1");
    assert_eq!(harness.recoup("check flow.toml --json").exits(0).json()["executions"], 5 + 12);
    harness.run().exits(3);
    assert_eq!(harness.lines("ran"), ["1.1", "1.2", "1.3", "2.4", "3.5"]);
    let gate = harness.gate();
    assert_eq!([&gate["step"], &gate["state"], &gate["diagnosis"]], ["outer", "escalated", "transient"]);
}

#[test]
fn failures_that_differ_only_in_time_and_process_id_trip_the_breaker() {
    let harness = nested(r#"echo "$(date -u +%FT%T.%NZ) pid=$$ disk full" >&2; exit 1"#);
    harness.run().exits(3).says("the breaker tripped");
    assert_eq!(harness.lines("ran"), ["1.1", "1.2", "1.3", "2.4"]);
    let gate = harness.gate();
    assert_eq!([&gate["step"], &gate["state"], &gate["diagnosis"]], ["outer", "parked", "deterministic"]);
    harness.recoup("respond demo:1 retry").exits(2);
}

#[test]
fn a_rate_limit_waits_and_does_not_trip_the_breaker() {
    let harness = nested(r#"echo '{"failure": {"message": "429", "retry_after": "40ms"}}' > $RECOUP_RESULT"#);
    let said = harness.run().exits(3);
    assert_eq!(said.stderr.matches("again in 40ms").count(), 4, "{}", said.stderr);
    assert_eq!(harness.lines("ran").len(), 5);
    assert_eq!(harness.gate()["diagnosis"], "transient");
}

#[test]
fn a_state_token_that_changes_does_not_trip_the_breaker() {
    let harness =
        nested(r#"printf '{"failure": {"signature": "s", "state": "%s"}}' $RECOUP_ATTEMPT > $RECOUP_RESULT"#);
    harness.run().exits(3);
    assert_eq!(harness.lines("ran").len(), 5);
    assert_eq!(harness.gate()["signature"], "s");
}

#[test]
fn sub_workflows_share_one_cost_limit_and_a_grant_keeps_their_work() {
    let harness = Harness::with(
        r#"
        budget.cost = 1
        step = [
            { name = "a", workflow = "spend.toml" },
            { name = "b", workflow = "spend.toml" },
            { name = "c", workflow = "spend.toml" },
        ]"#,
    );
    harness.write("spend.toml", "step = [{ name = 'spend', run = 'sh spend' }]");
    harness.write(
        "spend",
        r#"echo $RECOUP_STEP $RECOUP_COST_LEFT >> ran; echo '{"cost": 0.6}' > $RECOUP_RESULT"#,
    );
    harness.run().exits(3);
    assert_eq!(harness.gate()["offers"], json!(["grant", "reject"]));
    harness.recoup("respond demo:1 grant 1.2").exits(2).says("must exceed");
    harness.recoup("respond demo:1 grant -5").exits(2);
    harness.recoup("respond demo:1 grant 2 --by finance --resume").exits(0);
    assert_eq!(harness.lines("ran"), ["a/spend 1.00", "b/spend 0.40", "c/spend 0.80"]);
    assert_eq!(harness.status()["cost"], 1.8);
    harness.recoup("history demo").exits(0).says("grant 2.00, by finance");
}

#[test]
fn an_attempt_over_budget_pauses_between_iterations_and_keeps_its_critique() {
    let harness = Harness::with(
        r#"
        budget.cost = 1
        [[step]]
        name = "draft"
        run = '''echo '{"cost": 1}' > $RECOUP_RESULT; cp $RECOUP_CONTEXT seen; echo $RECOUP_ATTEMPT.$RECOUP_ITERATION'''
        verify = "grep -qx 1.2 || { echo shorter; exit 1; }"
        "#,
    );
    harness.run().exits(3);
    assert_eq!(harness.recoup("respond demo:1 grant 5 --resume").exits(0).stdout, "1.2\n");
    assert_eq!(harness.json("seen")["critique"], "shorter\n");
}

#[test]
fn a_run_times_out_at_a_gate_with_no_process_alive() {
    with_enough_time(|limit| {
        let harness = Harness::with(&format!(
            "budget.timeout = '{limit}'\nstep = [{{ name = 'ask', approval = 'Go on?' }}]"
        ));
        harness.run().waits_in_time()?;
        wait_until("it has timed out", || harness.recoup("list --json").json()[0]["status"] == "timed-out");
        harness.recoup("respond demo:1 approve").exits(2).says("timed-out");
        assert_eq!(harness.recoup("inbox --json").json(), json!([]));
        harness.recoup("resume demo").exits(1).says("timed out");
        harness.recoup("replay demo").exits(0);
        Ok(())
    });
}

#[test]
fn the_deadline_stops_a_running_step() {
    with_enough_time(|limit| {
        let harness = Harness::with(&format!(
            "budget.timeout = '{limit}'\nstep = [{{ name = 'slow', run = 'sh hold it' }}]"
        ));
        harness.run().exits(1).says("timed out");
        assert!(!harness.held_in_time("it")?.lives());
        Ok(())
    });
}

#[test]
fn each_timeout_moves_to_the_next_limit_and_the_last_one_asks() {
    let harness = Harness::with(
        "budget = { backoff = '1ms', attempts = 5 }
        step = [{ name = 'slow', run = 'sh hold it', timeout = ['20ms', '50ms'] }]",
    );
    harness.run().exits(3).says("attempt 1/5, within 20ms").says("attempt 2/5, within 50ms");
    assert_eq!(harness.status()["steps"][0]["attempts"], 2);
    let gate = harness.gate();
    assert_eq!(gate["diagnosis"], "timeout");
    assert_eq!(gate["offers"], json!(["provide", "instruct", "fixed", "reject"]));
}

#[test]
fn an_edited_file_refunds_nothing_and_only_its_commands_can_be_reloaded() {
    let flow = |attempts, run| format!("step = [{{ name = 'work', run = '{run}', attempts = {attempts} }}]");
    let harness = Harness::with(&flow(1, "false"));
    harness.run().exits(3);
    harness.write("flow.toml", flow(9, "echo mended"));
    harness.run().exits(3).says("has changed");
    harness.recoup("resume demo --reload").exits(2).says("the limits");
    harness.write("flow.toml", flow(1, "echo mended"));
    harness.recoup("resume demo --reload").exits(3);
    assert_eq!(harness.recoup("respond demo:1 retry --resume").exits(0).stdout, "mended\n");
}
