//! Finding the ledger, reading it as JSON, and what happens when it is damaged.

use crate::harness::{Harness, Said};
use serde_json::{Value, json};

const GAP: &str = r#"step = [
    { name = "month", run = "echo May" },
    { name = "pick", run = '''echo '{"failure": {"kind": "data-gap", "signature": "empty"}}' > $RECOUP_RESULT''' },
]"#;

fn only(value: &Value, fields: &[&str]) -> Value {
    fields.iter().map(|field| (*field, value.get(field).unwrap().clone())).collect()
}

#[test]
fn run_resume_status_and_inbox_print_the_same_promised_json() {
    let harness = Harness::with(GAP);
    let report = harness.recoup("run flow.toml --id demo --json").exits(3).json();
    assert_eq!(only(&report, &["run", "status"]), json!({ "run": "demo", "status": "escalated" }));
    assert_eq!(
        [0, 1].map(|n| only(&report["steps"][n], &["path", "status", "attempts", "artifact"])),
        [
            json!({ "path": "month", "status": "completed", "attempts": 1, "artifact": "May\n" }),
            json!({ "path": "pick", "status": "waiting", "attempts": 1, "artifact": null }),
        ]
    );
    assert_eq!(
        only(&report["gates"][0], &["id", "step", "state", "tier", "diagnosis", "signature", "offers"]),
        json!({
            "id": "demo:1", "step": "pick", "state": "escalated", "tier": 1, "diagnosis": "data-gap",
            "signature": "empty", "offers": ["provide", "instruct", "accept-gap", "reject"],
        })
    );
    assert_eq!(harness.recoup("resume demo --json").exits(3).json(), report);
    let mut status = harness.status();
    assert!(status.as_object_mut().unwrap().remove("spending").is_some());
    assert_eq!(status, report);
    assert_eq!(harness.recoup("inbox --json").json(), report["gates"]);
}

#[test]
fn every_other_command_prints_one_json_document_also_when_it_fails() {
    let harness = Harness::with(GAP);
    harness.run().exits(3);
    for (words, code, pointer, expected) in [
        ("check flow.toml", 0, "/executions", json!(30)),
        ("list", 0, "/0/gates", json!(1)),
        ("history demo", 0, "/0/text", json!("started")),
        ("replay demo", 0, "/agrees", json!(true)),
        ("respond demo:1 retry", 2, "/exit", json!(2)),
        ("respond demo:1 instruct look", 0, "/responses/0/result", json!("taken")),
        ("status demo", 0, "/gates", json!([])),
        ("respond demo:1 instruct look --resume", 3, "/gates/0/id", json!("demo:2")),
        ("cancel demo", 0, "/status", json!("cancelled")),
        ("resume demo", 1, "/status", json!("cancelled")),
        ("status other", 2, "/error", json!("there is no run other in this ledger")),
    ] {
        let document = harness.recoup(&format!("{words} --json")).exits(code).json();
        assert_eq!(document.pointer(pointer), Some(&expected), "{words}");
    }
}

#[test]
fn the_same_id_resumes_only_with_the_same_inputs() {
    let harness = Harness::with("step = [{ name = 'work', run = 'echo >> ran; echo $RECOUP_INPUT_N' }]");
    for _ in 0..2 {
        assert_eq!(harness.recoup("run flow.toml --id demo --input n=1").exits(0).stdout, "1\n");
    }
    harness.recoup("run flow.toml --id demo --input n=2").exits(2).says("other inputs (n)");
    harness.recoup("cancel demo").exits(2).says("completed");
    assert_eq!(harness.lines("ran").len(), 1);
}

#[test]
fn bad_arguments_are_refused_and_start_no_run() {
    let harness = Harness::with(GAP);
    for words in ["--id ../up", "--input bare", "--input =1", "--input a=1 --input A=2", "--jobs 0", "--nope"]
    {
        harness.recoup(&format!("run flow.toml {words}")).exits(2);
    }
    for words in
        ["respond demo retry", "respond demo:x retry", "respond , retry", "replay absent", "resume a/b"]
    {
        harness.recoup(words).exits(2);
    }
    assert_eq!(harness.recoup("list --json").json(), json!([]));
}

#[test]
fn the_flag_comes_before_the_variable_and_looking_makes_no_ledger() {
    let harness = Harness::with(GAP);
    let with_variable = |words| Said::by(harness.command(words).env("RECOUP_LEDGER", "named"));
    with_variable("run flow.toml --id a").exits(3);
    with_variable("run flow.toml --id b --ledger flagged").exits(3).says("accept-gap --ledger");
    harness.recoup("status a --ledger named").exits(0);
    harness.recoup("status b --ledger named").exits(2);
    harness.recoup("inbox").exits(0);
    harness.recoup("status a").exits(2);
    assert!(!harness.has(".recoup"));
    std::fs::create_dir(harness.path("empty")).unwrap();
    harness.recoup("list --ledger empty").exits(0);
    assert_eq!(harness.path("empty").read_dir().unwrap().count(), 0);
}

#[test]
fn a_folder_of_other_files_is_not_taken_for_a_ledger() {
    let harness = Harness::with(GAP);
    harness.write("notes/lock", "");
    harness.write("notes/.gitignore", "mine\n");
    harness.write("notes/todo", "");
    harness.recoup("run flow.toml --ledger notes").exits(2);
    assert_eq!(harness.read("notes/.gitignore"), "mine\n");
}

#[test]
fn a_log_that_has_gone_back_in_time_is_refused_and_refunds_nothing() {
    let harness = Harness::with("step = [{ name = 'work', run = 'echo >> ran; false', attempts = 1 }]");
    harness.run().exits(3);
    let earlier = std::fs::read(harness.path(".recoup/log/1")).unwrap();
    harness.recoup("respond demo:1 retry --resume").exits(3);
    harness.write(".recoup/log/1", earlier);
    for words in ["resume demo", "respond demo:1 retry --resume", "status demo"] {
        harness.recoup(words).exits(4).says("damaged");
    }
    assert_eq!(harness.lines("ran").len(), 2);
}

#[test]
fn an_artifact_that_has_changed_on_disk_reaches_no_step() {
    let harness = Harness::with(
        "step = [
            { name = 'big', run = 'seq 5000' },
            { name = 'ask', approval = 'Go?', needs = [] },
            { name = 'use', run = 'touch ran', needs = ['big', 'ask'] },
        ]",
    );
    harness.run().exits(3);
    let first = |folder: std::path::PathBuf| folder.read_dir().unwrap().next().unwrap().unwrap().path();
    std::fs::write(first(first(harness.path(".recoup/artifacts"))), "tother").unwrap();
    harness.recoup("respond demo:1 approve --resume").exits(4).says("has changed");
    assert!(!harness.has("ran"));
}
