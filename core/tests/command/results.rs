//! Result files and lists as real programs write them.

use crate::harness::Harness;
use serde_json::{Value, json};

/// A harness whose one step writes this result, and has been run.
fn saying(result: impl AsRef<[u8]>) -> (Harness, Value) {
    let harness = Harness::with(
        "step = [{ name = 'work', run = 'cp said $RECOUP_RESULT', attempts = 2, backoff = '0s' }]",
    );
    harness.write("said", result);
    let report = harness.recoup("run flow.toml --id demo --json").json();
    (harness, report)
}

fn deep() -> String {
    "[".repeat(5000) + &"]".repeat(5000)
}

#[test]
fn a_flaw_in_one_field_leaves_the_kind_and_the_other_facts() {
    let nested = format!(r#""state": {}"#, deep());
    for (flawed, said) in [
        (&br#""message": {"code": 404}"#[..], r#"{"code": 404}"#),
        (br#""message": "cut \ud83d""#, "cut \u{fffd}"),
        (b"\"message\": \"caf\xe9\"", "caf\u{fffd}\nin its result file, some of it is not UTF-8"),
        (b"\"message\": \"in C:\\data\nline 2\"", "in C:\\data\nline 2"),
        (br#""message": NaN, "signature": 404"#, "NaN"),
        (br#""message": "no", "retry_after": "soon""#, "no\nin its result file, `retry_after` is not"),
        (nested.as_bytes(), ""),
    ] {
        let start = br#"{"cost": "0.25", "failure": {"kind": "data-gap", "missing": "orders", "#;
        let (_, report) = saying([start, flawed, b"}}"].concat());
        let gate = &report["gates"][0];
        let facts = json!([gate["diagnosis"], gate["missing"], report["cost"]]);
        assert_eq!(facts, json!(["data-gap", ["orders"], 0.25]), "{said}");
        assert!(gate["message"].as_str().unwrap().starts_with(said), "{}", gate["message"]);
    }
}

#[test]
fn a_flawed_cost_is_unknown_and_leaves_the_artifact() {
    for cost in ["NaN", "-1", "Infinity", "\"free\""] {
        let (harness, report) = saying(format!(r#"{{"artifact": [1, NaN], "cost": {cost}}}"#));
        let step = &report["steps"][0];
        assert_eq!(json!([step["artifact"], step["cost"]]), json!([[1, null], null]), "{cost}");
        harness.recoup("logs demo").says("`cost` is not a number");
    }
}

#[test]
fn only_false_and_null_let_a_failure_be_retried() {
    let broken = r#"true, "message": "said "no"""#;
    let twice = r#"true, "committed": false"#;
    for committed in ["\"true\"", "\"false\"", "1", "0", "NaN", "{}", broken, twice] {
        let (_, report) = saying(format!(r#"{{"failure": {{"committed": {committed}}}}}"#));
        let facts = json!([report["gates"][0]["diagnosis"], report["steps"][0]["attempts"]]);
        assert_eq!(facts, json!(["in-doubt", 1]), "{committed}");
    }
    for committed in ["false", "null"] {
        let (_, report) = saying(format!(r#"{{"failure": {{"committed": {committed}}}}}"#));
        assert_eq!(report["steps"][0]["attempts"], 2, "{committed}");
    }
}

#[test]
fn retry_after_takes_what_a_header_holds() {
    let past = "\"Wed, 01 Jan 2020 00:00:00 GMT\"";
    // A wait that would pass the run's deadline opens the gate at once.
    let far = "\"Fri, 01 Jan 2999 00:00:00 GMT\"";
    for (wait, attempts) in [("0.01", 2), ("\"0\"", 2), ("\"\"", 2), (past, 2), (far, 1), ("1e30", 1)] {
        let (_, report) = saying(format!(r#"{{"failure": {{"message": "429", "retry_after": {wait}}}}}"#));
        let gate = &report["gates"][0];
        let facts = json!([gate["diagnosis"], gate["message"], report["steps"][0]["attempts"]]);
        assert_eq!(facts, json!(["transient", "429", attempts]), "{wait}");
    }
}

#[test]
fn a_flaw_in_a_doors_result_leaves_its_ending() {
    let harness = Harness::new();
    harness.write("engines.toml", "engine.a.run = 'cp said $RECOUP_RESULT'\nengine.b.run = 'echo done'");
    harness.write("said", r#"{"ending": "exhausted", "reason": 429, "cost": NaN, "tokens": 800.0}"#);
    let job = harness.recoup("dispatch --engines engines.toml --engine a,b --json go").exits(0).json();
    let first = &job["chain"][0];
    assert_eq!(json!([first["ending"], first["tokens"], job["result"]]), json!(["exhausted", 800, "done\n"]));
    assert!(first["reason"].as_str().unwrap().starts_with("429\nin its result file, `cost`"), "{first}");
}

#[test]
fn an_engines_answer_is_read_whatever_else_its_events_hold() {
    use recoup::reroute::dialects::{Stream, dialect};
    let mut claude = dialect("claude").unwrap();
    let rest = format!(r#""usage": {}, "total_cost_usd": 0.5, "ratio": NaN, "n": 1e999"#, deep());
    claude.read_line(
        Stream::Out,
        &format!(r#"{{"type": "result", "is_error": false, "result": "a\ud83d", {rest}}}"#),
    );
    let report = claude.report(Some(0));
    assert_eq!(report.result.text(), "a\u{fffd}");
    assert_eq!(report.cost, "0.5".parse().ok());
}

fn fanning_out(printed: &str) -> Harness {
    let harness = Harness::with(
        r#"step = [
            { name = "list", run = "cat list" },
            { name = "each", foreach = "list", run = 'printf "%s|" "$RECOUP_ITEM" > item-${RECOUP_STEP#*/}' },
        ]"#,
    );
    harness.write("list", printed);
    harness
}

/// The items as their steps saw them, in order.
fn seen(harness: &Harness) -> Vec<u8> {
    (1..).map_while(|number| std::fs::read(harness.path(&format!("item-{number}"))).ok()).flatten().collect()
}

#[test]
fn a_list_is_a_list_whatever_python_printed_in_it() {
    let huge = "9".repeat(400);
    let harness = fanning_out(&format!("[\n{{\"x\": NaN}},\n-Infinity, \"caf\\udce9\", {huge}, {}]", deep()));
    harness.run().exits(0);
    let items = [&b"{\"x\": null}|-1e999|caf\xe9|"[..], format!("{huge}|{}|", deep()).as_bytes()].concat();
    assert!(seen(&harness) == items);
}

#[test]
fn a_broken_list_is_not_taken_for_lines() {
    for printed in ["[\n \"a\",\n \"b\"", "['a', 'b']\n", "[\"a\"]\ndone\n", "a\0b\0"] {
        let harness = fanning_out(printed);
        harness.run().exits(3);
        assert_eq!(harness.gate()["diagnosis"], "deterministic");
        assert!(seen(&harness).is_empty(), "{printed}");
    }
    for printed in ["[INFO] a\n", "[\"a\"]\n[\"b\"]\n"] {
        let harness = fanning_out(printed);
        harness.run().exits(0);
        assert_eq!(seen(&harness), printed.replace('\n', "|").as_bytes());
    }
}
