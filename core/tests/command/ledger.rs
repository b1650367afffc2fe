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
    let desk = Harness::with(GAP);
    let report = desk.recoup("run flow.toml --id demo --json").exits(3).json();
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
    assert_eq!(desk.recoup("resume demo --json").exits(3).json(), report);
    let mut status = desk.status();
    assert!(status.as_object_mut().unwrap().remove("spending").is_some());
    assert_eq!(status, report);
    assert_eq!(desk.recoup("inbox --json").json(), report["gates"]);
}

#[test]
fn every_other_command_prints_one_json_document_also_when_it_fails() {
    let desk = Harness::with(GAP);
    desk.run().exits(3);
    for (words, code, pointer, expected) in [
        ("check flow.toml", 0, "/executions", json!(6)),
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
        let document = desk.recoup(&format!("{words} --json")).exits(code).json();
        assert_eq!(document.pointer(pointer), Some(&expected), "{words}");
    }
}

#[test]
fn the_same_id_resumes_only_with_the_same_inputs() {
    let desk = Harness::with("step = [{ name = 'work', run = 'echo >> ran; echo $RECOUP_INPUT_N' }]");
    for _ in 0..2 {
        assert_eq!(desk.recoup("run flow.toml --id demo --input n=1").exits(0).stdout, "1\n");
    }
    desk.recoup("run flow.toml --id demo --input n=2").exits(2).says("other inputs (n)");
    desk.recoup("cancel demo").exits(2).says("completed");
    assert_eq!(desk.lines("ran").len(), 1);
}

#[test]
fn bad_arguments_are_refused_and_start_no_run() {
    let desk = Harness::with(GAP);
    for words in ["--id ../up", "--input bare", "--input =1", "--input a=1 --input A=2", "--jobs 0", "--nope"]
    {
        desk.recoup(&format!("run flow.toml {words}")).exits(2);
    }
    for words in
        ["respond demo retry", "respond demo:x retry", "respond , retry", "replay absent", "resume a/b"]
    {
        desk.recoup(words).exits(2);
    }
    assert_eq!(desk.recoup("list --json").json(), json!([]));
}

#[test]
fn the_flag_comes_before_the_variable_and_looking_makes_no_ledger() {
    let desk = Harness::with(GAP);
    let with_variable = |words| Said::by(desk.command(words).env("RECOUP_LEDGER", "named"));
    with_variable("run flow.toml --id a").exits(3);
    with_variable("run flow.toml --id b --ledger flagged").exits(3).says("accept-gap --ledger");
    desk.recoup("status a --ledger named").exits(0);
    desk.recoup("status b --ledger named").exits(2);
    desk.recoup("inbox").exits(0);
    desk.recoup("status a").exits(2);
    assert!(!desk.has(".recoup"));
    std::fs::create_dir(desk.path("empty")).unwrap();
    desk.recoup("list --ledger empty").exits(0);
    assert_eq!(desk.path("empty").read_dir().unwrap().count(), 0);
}

#[test]
fn a_folder_of_other_files_is_not_taken_for_a_ledger() {
    let desk = Harness::with(GAP);
    desk.write("notes/lock", "");
    desk.write("notes/.gitignore", "mine\n");
    desk.write("notes/todo", "");
    desk.recoup("run flow.toml --ledger notes").exits(2);
    assert_eq!(desk.read("notes/.gitignore"), "mine\n");
}

#[test]
fn a_log_that_has_gone_back_in_time_is_refused_and_refunds_nothing() {
    let desk = Harness::with("step = [{ name = 'work', run = 'echo >> ran; false', attempts = 1 }]");
    desk.run().exits(3);
    let earlier = std::fs::read(desk.path(".recoup/sled/db")).unwrap();
    desk.recoup("respond demo:1 retry --resume").exits(3);
    desk.write(".recoup/sled/db", earlier);
    for words in ["resume demo", "respond demo:1 retry --resume", "status demo"] {
        desk.recoup(words).exits(4).says("damaged");
    }
    assert_eq!(desk.lines("ran").len(), 2);
}

#[test]
fn an_artifact_that_has_changed_on_disk_reaches_no_step() {
    let desk = Harness::with(
        "step = [
            { name = 'big', run = 'seq 5000' },
            { name = 'ask', approval = 'Go?', needs = [] },
            { name = 'use', run = 'touch ran', needs = ['big', 'ask'] },
        ]",
    );
    desk.run().exits(3);
    let first = |folder: std::path::PathBuf| folder.read_dir().unwrap().next().unwrap().unwrap().path();
    std::fs::write(first(first(desk.path(".recoup/artifacts"))), "tother").unwrap();
    desk.recoup("respond demo:1 approve --resume").exits(4).says("has changed");
    assert!(!desk.has("ran"));
}
