//! What a step's command sees and says.

use crate::harness::{Harness, Said};
use serde_json::{Value, json};

/// Runs one step, whose command is this script, and gives the run's report.
fn report(script: &str) -> Value {
    let harness = Harness::with("step = [{ name = 'work', run = '. ./script', attempts = 1 }]");
    harness.write("script", script);
    harness.recoup("run flow.toml --json").json()
}

fn with_result(result: &str, exit: u8) -> Value {
    report(&format!("echo printed; printf %s '{result}' > $RECOUP_RESULT; exit {exit}"))
}

#[test]
fn a_step_sees_its_own_variables_and_none_from_an_outer_run() {
    let harness = Harness::with("budget.cost = 2\nstep = [{ name = 'outer', workflow = 'in/flow.toml' }]");
    harness
        .write("in/flow.toml", "step = [{ name = 'see', run = 'pwd; env | grep ^RECOUP_ | LC_ALL=C sort' }]");
    let mut command = harness.command("run flow.toml --id demo --json --input due-date=May");
    let outer = ["RUN", "STEP", "ATTEMPT", "KEY", "ITEM", "RESULT", "INPUT_OUTER"];
    let report = Said::by(command.envs(outer.map(|name| (format!("RECOUP_{name}"), "leaked")))).json();
    let seen = harness.steady(report["steps"][1]["artifact"].as_str().unwrap());
    insta::assert_snapshot!(regex_lite::Regex::new("[0-9a-f]{16,}").unwrap().replace_all(&seen, "[hex]"), @r"
    [harness]/in
    RECOUP_ARTIFACTS=[harness]/.recoup/work/[hex]/[hex]/artifacts
    RECOUP_ATTEMPT=1
    RECOUP_CONTEXT=[harness]/.recoup/work/[hex]/[hex]/context.json
    RECOUP_COST_LEFT=2.00
    RECOUP_GENERATION=1
    RECOUP_INPUT_DUE_DATE=May
    RECOUP_INSIDE=[hex]
    RECOUP_ITERATION=1
    RECOUP_KEY=[hex]
    RECOUP_MARK=[hex]
    RECOUP_RESULT=[harness]/.recoup/work/[hex]/[hex]/result.json
    RECOUP_RUN=demo
    RECOUP_STEP=outer/see
    ");
}

#[test]
fn artifacts_arrive_as_they_were_made_also_after_a_resume() {
    let harness = Harness::with(
        r#"step = [
            { name = "bytes", run = 'printf "a\r\n\377\000"' },
            { name = "json", run = '''echo '{"artifact": {"n": 12345678901234567890123}}' > $RECOUP_RESULT''' },
            { name = "ask", approval = "Go on?" },
            { name = "use", run = "cp -r $RECOUP_ARTIFACTS seen", needs = ["bytes", "json", "ask"] },
        ]"#,
    );
    harness.run().exits(3);
    harness.recoup("respond demo:1 approve --resume").exits(0);
    assert_eq!(std::fs::read(harness.path("seen/bytes")).unwrap(), b"a\r\n\xff\0");
    assert_eq!(harness.read("seen/json"), r#"{"n": 12345678901234567890123}"#);
    assert_eq!(harness.read("seen/ask"), r#"{"json":{"n": 12345678901234567890123}}"#);
}

#[test]
fn the_context_file_has_every_field_and_values_too_large_for_a_variable() {
    let harness = Harness::with(
        "step = [
            { name = 'one', run = 'echo 1' },
            { name = 'see', run = 'cp $RECOUP_CONTEXT seen; echo ${RECOUP_INPUT_BIG-unset}' },
        ]",
    );
    let big = "x".repeat((32 << 10) + 1);
    assert_eq!(harness.recoup(&format!("run flow.toml --input big={big}")).exits(0).stdout, "unset\n");
    let context = json!({
        "inputs": { "big": big }, "artifacts": { "one": "1\n" }, "gaps": [], "skipped": [],
        "instructions": [], "responses": [], "critique": null, "failures": [],
    });
    assert_eq!(harness.json("seen"), context);
}

#[test]
fn values_and_arguments_are_never_read_by_a_shell() {
    let harness = Harness::with(
        r#"step = [
            { name = "words", run = ["echo", "$(touch pasted)", "*"] },
            { name = "each", foreach = "words", run = 'echo "$RECOUP_ITEM $RECOUP_INPUT_X"' },
        ]"#,
    );
    let said = Said::by(harness.command("run flow.toml --input").arg("x=`touch pasted`")).exits(0);
    assert_eq!(said.json(), json!(["$(touch pasted) * `touch pasted`\n"]));
    assert!(!harness.has("pasted"));
}

#[test]
fn standard_input_is_empty_whatever_the_driver_has() {
    let harness = Harness::with("step = [{ name = 'read', run = 'wc -c' }]");
    let said = Said::by(harness.command("run flow.toml").stdin(std::process::Stdio::piped()));
    assert_eq!(said.exits(0).stdout.trim(), "0");
}

#[test]
fn only_exits_126_and_127_are_deterministic() {
    let scripts = ["exit 126", "no-such-program", "exit 1", "exit 3", "exit 130", "kill -9 $$"];
    let diagnoses = scripts.map(|script| report(script)["gates"][0]["diagnosis"].clone());
    assert_eq!(diagnoses[..2], ["deterministic"; 2]);
    assert_eq!(diagnoses[2..], ["transient"; 4]);
}

#[test]
fn a_command_or_verifier_that_cannot_start_is_not_retried() {
    for keys in
        ["run = ['./absent']", "run = 'true', verify = ['./absent']", "run = 'true', verify = './absent'"]
    {
        let harness = Harness::with(&format!("step = [{{ name = 'work', {keys} }}]"));
        let report = harness.recoup("run flow.toml --json").exits(3).says("./absent").json();
        assert_eq!(report["gates"][0]["diagnosis"], "deterministic");
        assert_eq!(report["steps"][0]["attempts"], 1);
    }
}

#[test]
fn a_result_file_may_name_the_artifact_and_the_cost() {
    for (result, artifact, cost) in [
        (r#"{"artifact": [1], "cost": 0.02}"#, json!([1]), json!(0.02)),
        (r#"{"artifact": null}"#, json!(null), json!(null)),
        ("\u{feff}{\"cost\": 0}\r\n", json!("printed\n"), json!(0.0)),
    ] {
        let step = &with_result(result, 0)["steps"][0];
        assert_eq!(
            [&step["status"], &step["artifact"], &step["cost"]],
            [&json!("completed"), &artifact, &cost]
        );
    }
}

#[test]
fn a_failure_counts_from_either_the_result_file_or_the_exit_status() {
    for (result, exit, diagnosis) in [
        (r#"{"failure": {}, "artifact": 1}"#, 0, "transient"),
        (r#"{"failure": {"kind": "deterministic"}}"#, 0, "deterministic"),
        (r#"{"failure": {"kind": "data-gap"}}"#, 1, "data-gap"),
        (r#"{"failure": {"kind": "transient"}}"#, 127, "transient"),
        (r#"{"artifact": 1}"#, 1, "transient"),
    ] {
        assert_eq!(with_result(result, exit)["gates"][0]["diagnosis"], diagnosis, "{result}");
    }
}

#[test]
fn a_result_that_cannot_be_read_is_deterministic_and_names_the_cause() {
    for (result, cause) in [
        ("", "it is empty"),
        ("[]", "not a JSON object"),
        (r#"{"artifact": "#, "EOF"),
        (r#"{"artefact": 1}"#, "unknown field `artefact`"),
        (r#"{"failure": {"kind": "fatal"}}"#, "unknown variant `fatal`"),
        (r#"{"failure": []}"#, "`failure` is not an object"),
        (r#"{"failure": {"kind": "fatal", "message": "no disk"}}"#, "no disk"),
        (r#"{"failure": {"message": "no disk"}, "kost": 1}"#, "no disk"),
    ] {
        let gate = &with_result(result, 0)["gates"][0];
        assert_eq!(gate["diagnosis"], "deterministic", "{result}");
        assert!(gate["message"].as_str().unwrap().contains(cause), "{}", gate["message"]);
    }
}

#[test]
fn a_mistake_in_a_result_does_not_hide_that_work_landed_or_what_it_cost() {
    let report = with_result(r#"{"failure": {"committed": true, "mesage": "half done"}, "cost": 2}"#, 1);
    assert_eq!([&report["gates"][0]["diagnosis"], &report["cost"]], [&json!("in-doubt"), &json!(2.0)]);
}

#[test]
fn a_cost_counts_when_its_step_is_killed() {
    assert_eq!(report(r#"echo '{"cost": 0.3}' > $RECOUP_RESULT; kill -9 $$"#)["cost"], 0.3);
}

#[test]
fn a_critique_feeds_the_next_iteration_and_is_cleared_for_the_next_attempt() {
    let harness = Harness::with(
        r#"
        budget = { iterations = 2, attempts = 2, backoff = "1ms" }
        [[step]]
        name = "draft"
        run = 'n=$RECOUP_ATTEMPT.$RECOUP_ITERATION; cp $RECOUP_CONTEXT $n; echo $n'
        verify = 'echo "not $(cat)"; exit 1'
        "#,
    );
    harness.run().exits(3);
    let critiques = ["1.1", "1.2", "2.1", "2.2"].map(|seen| harness.json(seen)["critique"].clone());
    assert_eq!(json!(critiques), json!([null, "not 1.1\n", null, "not 2.1\n"]));
    assert_eq!(harness.gate()["message"], "not 2.2");
}

#[test]
fn endless_output_is_stopped_at_the_limit_and_long_error_output_keeps_its_end() {
    let gate = &report("head -c 70000000 /dev/zero")["gates"][0];
    assert!(gate["message"].as_str().unwrap().contains("limit of 64 MiB"), "{gate}");
    let gate = &report("yes noise | head -c 3000000 >&2; echo the cause >&2; exit 1")["gates"][0];
    let message = gate["message"].as_str().unwrap();
    assert!(message.ends_with("the cause (exit 1)") && message.len() < 2000);
}

#[test]
fn a_fan_out_takes_lines_or_the_elements_of_a_printed_list() {
    for (printed, items) in [
        ("\u{feff}a b\r\n\r\nc\r\n", json!(["a b", "c"])),
        (r#"["a", {"n": 1}]"#, json!(["a", r#"{"n": 1}"#])),
        ("```json\n[\"a\"]\n```\n", json!(["a"])),
        ("", json!([])),
    ] {
        let harness = Harness::with(
            r#"step = [
                { name = "list", run = "cat list" },
                { name = "each", foreach = "list", run = 'printf %s "$RECOUP_ITEM"' },
            ]"#,
        );
        harness.write("list", printed);
        assert_eq!(harness.run().exits(0).json(), items);
    }
}

#[test]
fn a_fan_out_does_not_slip_past_the_approval_above_it() {
    let harness = Harness::with(
        "step = [
            { name = 'list', run = 'seq 2' },
            { name = 'ask', approval = 'Go on?' },
            { name = 'each', foreach = 'list', run = 'touch ran' },
        ]",
    );
    harness.run().exits(3);
    assert!(!harness.has("ran"));
}

#[test]
fn work_that_a_verifier_says_has_landed_is_not_done_again() {
    let harness =
        Harness::with("step = [{ name = 'work', run = 'echo >> ran', verify = 'cp said $RECOUP_RESULT' }]");
    harness.write("said", r#"{"failure": {"committed": true}}"#);
    harness.run().exits(3);
    assert_eq!((harness.lines("ran").len(), &harness.gate()["diagnosis"]), (1, &json!("in-doubt")));
}

#[test]
fn a_script_with_no_first_line_runs_as_a_shell_would_run_it() {
    let harness = Harness::with(
        "[[step]]\nname = 'a'\nrun = 'chmod +x plain'\n[[step]]\nname = 'b'\nrun = ['./plain', 'x y']",
    );
    harness.write("plain", "echo \"$1\"");
    assert_eq!(harness.run().exits(0).stdout, "x y\n");
}

#[test]
fn a_verifier_that_asks_for_a_wait_gets_it() {
    let harness =
        Harness::with("step = [{ name = 'work', run = 'true', verify = 'cp verdict $RECOUP_RESULT' }]");
    harness.write("verdict", r#"{"failure": {"message": "429", "retry_after": "4m", "signature": "busy"}}"#);
    let driver = harness.start();
    driver.until_it_says("again in 4m");
    driver.kill();
    harness.recoup("export demo").says(r#""signature":"busy""#);
}

#[test]
fn what_a_verifier_printed_is_kept_whatever_its_verdict() {
    let harness = Harness::with(
        "step = [{ name = 'work', run = 'true', verify = 'echo first test passed; exit 127' }]",
    );
    harness.run().exits(3);
    harness.recoup("logs demo").says("first test passed");
}

#[test]
fn output_that_is_still_in_a_filter_at_the_exit_is_waited_for() {
    let harness = Harness::with("step = [{ name = 'work', run = 'echo late | (sleep 0.4; cat) &' }]");
    assert_eq!(harness.run().exits(0).stdout, "late\n");
}

#[test]
fn an_item_that_is_not_utf8_arrives_as_it_was_printed() {
    let harness = Harness::with(
        r#"step = [
            { name = 'list', run = 'touch $(printf "caf\351"); ls caf*' },
            { name = 'each', foreach = 'list', run = 'rm "$RECOUP_ITEM"', attempts = 1 },
        ]"#,
    );
    harness.run().exits(0);
}

#[test]
fn lines_are_items_however_they_end() {
    let harness = Harness::with(
        "step = [{ name = 'list', run = 'cat list' }, { name = 'each', foreach = 'list', run = 'printf $RECOUP_ITEM' }]",
    );
    harness.write("list", "\u{feff}a\r\nb\rc\n\n");
    assert_eq!(harness.run().exits(0).json(), json!(["a", "b", "c"]));
}

#[test]
fn a_command_that_reads_a_value_too_large_for_a_variable_is_not_started() {
    for word in ["$RECOUP_ITEM", "${RECOUP_ITEM}.txt"] {
        let list = "{ name = 'list', run = 'printf %040000d 0' }";
        let harness = Harness::with(&format!(
            "step = [{list}, {{ name = 'use', foreach = 'list', run = 'touch ran{word}' }}]"
        ));
        harness.run().exits(3).says("read it from the file $RECOUP_CONTEXT");
        assert_eq!(harness.gate()["diagnosis"], "deterministic");
    }
}
