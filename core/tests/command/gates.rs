//! What people are shown at a gate, and how they are signalled.

use crate::harness::Harness;
use rustix::process::Signal;
use serde_json::{Value, json};

fn inbox(workflow: &str) -> String {
    let harness = Harness::with(workflow);
    let ran = harness.run().exits(3);
    let inbox = harness.recoup("inbox").exits(0).stdout;
    assert!(ran.stderr.contains(&inbox) && ran.stdout.is_empty(), "{}", ran.stderr);
    harness.steady(&inbox)
}

#[test]
fn each_diagnosis_says_what_failed_and_what_to_type() {
    let steps = [
        "run = 'echo HTTP 503 >&2; exit 1'",
        r#"run = '''echo '{"failure": {"kind": "data-gap", "message": "none for May", "missing": ["orders"]}}' > $RECOUP_RESULT'''"#,
        "run = 'echo no such tool >&2; exit 127'\noptional = true",
        "run = 'sh hold it'\ntimeout = '10ms'",
        "run = 'echo connection reset >&2; exit 1'\nirreversible = true",
        "run = 'echo Two fixes.'\n[[step]]\nname = 'ship-it'\napproval = 'Publish these notes?'",
        "run = '''echo '{\"cost\": 6}' > $RECOUP_RESULT'''\n[[step]]\nname = 'more'\nrun = 'true'",
    ];
    let budget = "budget = { backoff = '1ms', cost = 5 }";
    let texts = steps.map(|keys| inbox(&format!("{budget}\n[[step]]\nname = 'work'\n{keys}")));
    insta::assert_snapshot!(texts.join("\n"));
}

#[test]
fn gates_that_failed_alike_are_shown_once_and_answered_together() {
    let harness = Harness::with(
        "step = [
            { name = 'list', run = 'echo acme; echo globex; echo initech' },
            { name = 'each', foreach = 'list', attempts = 1, run = '[ -e up ] || ! echo down >&2' },
        ]",
    );
    harness.recoup("run flow.toml --id demo --jobs 1").exits(3);
    insta::assert_snapshot!(harness.steady(&harness.recoup("inbox").stdout));
    harness.write("up", "");
    harness
        .recoup("respond demo:1,demo:9 retry")
        .exits(2)
        .says("demo:1: answered with retry")
        .says("no gate demo:9");
    harness.recoup("respond demo:2,demo:3 retry --resume").exits(0);
}

#[test]
fn a_restored_backup_says_what_is_in_doubt_and_what_each_answer_means() {
    let harness = Harness::with(
        "step = [{ name = 'ask', approval = 'Pay?' }, { name = 'pay', irreversible = true, run = 'touch paid' }]",
    );
    harness.run().exits(3);
    harness.recoup("backup saved").exits(0);
    harness
        .recoup("copy saved restored")
        .exits(0)
        .says("Restored 1 run")
        .says("irreversible steps are in doubt");
    let restored = |words: &str| harness.recoup(&format!("{words} --ledger restored"));
    restored("explain demo").says("it needs approval");
    restored("respond demo:1 approve --resume").exits(3);
    insta::assert_snapshot!(harness.steady(&restored("inbox").stdout));
    restored("explain demo").says("restored backup: ").says("a backup that was made after it had completed");
    restored("respond demo:2 confirm --resume").exits(0);
    assert!(!harness.has("paid"));
}

#[test]
fn what_a_step_prints_cannot_steer_the_terminal() {
    let harness =
        Harness::with(r#"step = [{ name = "work", run = 'printf "\033[2Jgone\r" >&2; exit 127' }]"#);
    for words in ["run flow.toml --id demo", "inbox", "status demo", "history demo"] {
        let said = harness.recoup(words).says("[2Jgone");
        assert!(!(said.stdout + &said.stderr).contains(['\x1b', '\r']));
    }
}

#[test]
fn an_unanswered_gate_climbs_to_the_park_and_silence_answers_nothing() {
    let harness = Harness::with(
        "tier = [{ wait = '20ms', notify = 'cat >> first' }, { wait = '20ms', notify = 'cat >> last' }]
        step = [{ name = 'work', run = 'echo >> ran; exit 127' }]",
    );
    let driver = harness.spawn("run flow.toml --id demo --wait");
    driver.until_it_says("now parked");
    crate::harness::wait_until("the park is signalled", || harness.lines("last").len() == 2);
    driver.signal(Signal::INT);
    driver.finish().exits(130);
    let heard =
        |line: &String| serde_json::from_str(line).map(|g: Value| json!([g["id"], g["tier"]])).unwrap();
    let signals: Vec<_> =
        [harness.lines("first"), harness.lines("last")].concat().iter().map(heard).collect();
    assert_eq!(json!(signals), json!([["demo:1", 1], ["demo:1", 2], ["demo:1", null]]));
    harness.recoup("resume demo").exits(3);
    assert_eq!((harness.lines("ran").len(), &harness.status()["status"]), (1, &json!("parked")));
}

#[test]
fn a_notifier_can_answer_the_gate_that_it_is_told_of() {
    let harness = Harness::with(
        "tier = [{ notify = 'recoup respond demo:1 approve' }]
        on_end = 'cat > ended'
        step = [{ name = 'ask', approval = 'Go on?' }]",
    );
    harness.run().exits(0);
    assert_eq!(harness.json("ended")["status"], "completed");
}
