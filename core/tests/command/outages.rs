//! Commands and verifiers that meet an outage.

use crate::harness::Harness;
use serde_json::json;

/// Says that the service is down the first `$2` times that it is called as `$1`, with much error output.
const SERVICE: &str = r#"
echo "$RECOUP_ATTEMPT.$RECOUP_ITERATION $RECOUP_KEY" >> "$1"
if [ "$(wc -l < "$1")" -le "$2" ]; then
    seq 3000 >&2
    echo '{"cost": 1, "failure": {"kind": "unavailable", "message": "HTTP 503"}}' > "$RECOUP_RESULT"
    exit 1
fi
"#;

fn with_service(step: &str) -> Harness {
    let harness = Harness::with(&format!("budget.backoff = '1ms'\n[[step]]\nname = 'ask'\n{step}"));
    harness.write("service.sh", SERVICE);
    harness
}

#[test]
fn an_outage_is_waited_out_under_one_attempt_and_one_key() {
    let harness = with_service("run = 'sh service.sh calls 4'");
    harness.run().exits(0).says("unavailable, wait 4/12");
    let calls = harness.lines("calls");
    assert!(calls.len() == 5 && calls.iter().all(|call| *call == calls[0]), "{calls:?}");
    let status = harness.recoup("status demo --json").exits(0).json();
    assert_eq!((&status["steps"][0]["attempts"], status["cost"].as_f64()), (&json!(1), Some(4.0)));
    harness.recoup("replay demo").exits(0);
    harness.recoup("replay demo --set waits=3").exits(0).says("no wait is left");
}

#[test]
fn a_lasting_outage_runs_exactly_as_often_as_its_waits_allow() {
    let harness = with_service("run = 'sh service.sh calls 99'\nattempts = 1\nwaits = 3");
    assert_eq!(harness.recoup("check flow.toml --json").exits(0).json()["executions"], 4);
    harness.run().exits(3).says("no wait is left");
    harness.run().exits(3);
    assert_eq!((harness.lines("calls").len(), &harness.gate()["diagnosis"]), (4, &json!("transient")));
    harness.recoup("explain demo").exits(0).says("waits used: 3").says("waits above 3");
}

#[test]
fn an_unavailable_verifier_is_asked_again_about_the_same_draft() {
    let harness = with_service(
        r#"run = 'echo "$RECOUP_ITERATION $(grep -c "too short" "$RECOUP_CONTEXT")" | tee -a drafts'
verify = 'tee -a judged > draft; sh service.sh calls 2 || exit 1; grep -q 2 draft || { echo too short; exit 1; }'"#,
    );
    harness.run().exits(0).says("its verifier is unavailable");
    assert_eq!(harness.lines("drafts"), ["1 0", "2 1"]);
    assert_eq!(harness.lines("judged"), ["1 0", "1 0", "1 0", "2 1"]);
    harness.recoup("fsck").exits(0);
}

#[test]
fn an_irreversible_step_that_does_not_vouch_is_in_doubt() {
    let harness = with_service("run = 'sh service.sh calls 1'\nirreversible = true");
    harness.run().exits(3);
    assert_eq!((harness.lines("calls").len(), &harness.gate()["diagnosis"]), (1, &json!("in-doubt")));
}

#[test]
fn a_command_whose_server_was_ended_by_its_verifiers_outage_runs_again() {
    let harness = with_service(
        r#"run = 'sleep 60 > /dev/null 2>&1 & echo $! >> servers'
verify = 'sh service.sh calls 1 || exit 1; kill $(tail -1 servers)'"#,
    );
    harness.run().exits(0);
    assert_eq!((harness.lines("servers").len(), harness.lines("calls").len()), (2, 2));
}

#[test]
fn a_kill_refunds_no_wait_and_loses_no_output_or_cost() {
    let harness = with_service(
        r#"run = 'echo "call $(cat calls 2> /dev/null | wc -l)"; sh service.sh calls 99; [ "$(wc -l < calls)" = 2 ] && sh hold second; exit 1'
waits = 3"#,
    );
    let driver = harness.start();
    harness.held("second");
    driver.kill();
    harness.recoup("resume demo").exits(3).says("(3 used, limit 3)");
    // Three executions waited, one was lost, and the last found no wait left.
    assert_eq!((harness.lines("calls").len(), harness.status()["cost"].as_f64()), (5, Some(5.0)));
    let logs = harness.recoup("logs demo --json").exits(0).json();
    assert_eq!([&logs[0]["stdout"], &logs[1]["stdout"]], ["call 0\ncall 1\n", "call 2\ncall 3\ncall 4\n"]);
}
