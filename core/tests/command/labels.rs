//! People see which item a step is, and an export does not unless it is asked to.

use crate::harness::{Harness, Said};
use serde_json::{Value, json};

/// Bills the customers in `list`. Those in `down` fail.
fn billing(list: &str, down: &str) -> Harness {
    let harness = Harness::with(
        "tier = [{ notify = 'cat >> heard' }]
        [[step]]
        name = 'list'
        run = 'cat list'
        [[step]]
        name = 'bill'
        foreach = 'list'
        attempts = 1
        run = '! grep -qxF -- \"$RECOUP_ITEM\" down || ! echo declined >&2'",
    );
    harness.write("list", list);
    harness.write("down", down);
    harness
}

/// The `item` of the last row whose `field` is `value`.
#[track_caller]
fn item(rows: &Value, field: &str, value: &str) -> Value {
    let row = rows.as_array().unwrap().iter().rfind(|row| row[field] == value);
    row.unwrap_or_else(|| panic!("no {value} in {rows:#}"))["item"].clone()
}

/// Checks what can be told from a history alone, of a run whose item 2 is globex and waits at gate 1.
#[track_caller]
fn assert_labelled(harness: &Harness, subject: &str) {
    let look = |words: &str| harness.recoup(&format!("{words} {subject}")).exits(0);
    look("status").says("bill/1 (acme)").says("demo:1  bill/2 (globex)  transient");
    look("history").says("bill/1 (acme)  completed").says("demo:1 (globex)  notification sent");
    look("explain").says("bill/2 (globex)  gate demo:1");
    look("report").says("<var>bill/2 (globex)</var>").says("<b>bill/1 (acme)</b>");
    let status = look("status --json").json();
    assert_eq!(item(&status["steps"], "path", "bill/1"), "acme");
    assert_eq!(item(&status["steps"], "path", "list"), Value::Null);
    assert_eq!(item(&status["gates"], "id", "demo:1"), "globex");
    assert_eq!(item(&look("history --json").json(), "subject", "bill/1"), "acme");
    assert_eq!(item(&look("explain --json").json(), "subject", "bill/2"), "globex");
}

#[test]
fn every_view_of_the_ledger_names_the_item() {
    let harness = billing("acme\nglobex\n", "globex\n");
    harness.recoup("run flow.toml --id demo --jobs 1").exits(3).says("bill/1 (acme)  attempt 1/1");
    assert_labelled(&harness, "demo");
    assert_eq!(harness.json("heard")["item"], "globex");
    harness.recoup("inbox").says("demo:1  bill/2 (globex)  transient");
    harness.recoup("logs demo").says("== bill/2 (globex), attempt 1");
    assert_eq!(item(&harness.recoup("logs demo --json").json(), "step", "bill/2"), "globex");
    harness.write("down", "");
    harness.recoup("respond demo:1 retry").exits(0);
    harness.recoup("watch --once").exits(0).says("demo  bill/2 (globex)  completed");
}

#[test]
fn an_export_has_labels_only_when_asked_and_they_change_no_hash() {
    let harness = billing("acme\nglobex\n", "globex\n");
    harness.recoup("run flow.toml --id demo --jobs 1").exits(3);
    let plain = harness.recoup("export demo").exits(0).stdout;
    let labelled = harness.recoup("export demo --labels").exits(0).stdout;
    assert!(!plain.contains("acme") && !plain.contains("globex"), "{plain}");
    let (commits, head) = plain.trim_end().rsplit_once('\n').unwrap();
    let mut head: Value = serde_json::from_str(head).unwrap();
    head["labels"] = json!({ "bill/1": "acme", "bill/2": "globex" });
    assert_eq!(serde_json::from_str::<Value>(labelled.strip_prefix(commits).unwrap()).unwrap(), head);

    let elsewhere = Harness::new();
    elsewhere.write("plain.jsonl", plain);
    elsewhere.write("labelled.jsonl", labelled);
    elsewhere.recoup("replay labelled.jsonl").exits(0).says("The replay agrees");
    elsewhere.recoup("history plain.jsonl").exits(0).says("bill/1  completed");
    assert_labelled(&elsewhere, "labelled.jsonl");
}

#[test]
fn a_label_stays_one_line_of_text() {
    let label = "a\nb\u{1b}[2J\u{202e}<img src=x>";
    let harness = Harness::with(
        "step = [{ name = 'list', run = 'cat list' }, { name = 'bill', foreach = 'list', run = 'exit 127' }]",
    );
    harness.write("list", json!([label, label]).to_string());
    let shown = r"a\nb\u{1b}[2J\u{202e}";
    let views =
        ["run flow.toml --id demo", "inbox", "status demo", "history demo", "logs demo", "explain demo"];
    for words in views {
        let said = harness.recoup(words).says(&format!("{shown}<img src=x>"));
        assert!(!(said.stdout + &said.stderr).contains(['\u{1b}', '\u{202e}']), "{words}");
    }
    let page = harness.recoup("report demo").says(&format!("{shown}&lt;img src=x&gt;")).stdout;
    assert!(!page.contains("<img"));
    assert_eq!(harness.recoup("inbox --json").json()[0]["item"], label);
}

#[test]
fn a_gate_shows_the_end_of_a_label_that_lines_cut_short() {
    let label = format!("{}-globex", "x".repeat(100));
    let harness = billing(&label, &label);
    harness.run().exits(3).says("xxx…)  attempt 1/1").says(&format!("  item: {label}\n"));
}

#[test]
fn a_large_group_lists_its_first_items_and_counts_the_rest() {
    let list: String = (1..=23).map(|number| format!("customer-{number}\n")).collect();
    let harness = billing(&list, &list);
    harness.recoup("run flow.toml --id demo --jobs 1").exits(3);
    let inbox = harness.recoup("inbox").says("23 gates with the same failure");
    assert_eq!(inbox.stdout.matches("  customer-").count(), 20);
    inbox.says("and 3 more").says("recoup respond demo:1-23 retry");
}

/// The first generation lists acme and globex and then fails. The second lists initech and acme.
fn relisted() -> Harness {
    let harness =
        Harness::with("budget.backoff = '1ms'\nstep = [{ name = 'month', workflow = 'month.toml' }]");
    harness.write(
        "month.toml",
        "step = [
            { name = 'list', run = '[ -e again ] && echo initech || echo globex; echo acme' },
            { name = 'bill', foreach = 'list', run = 'true', compensate = 'true' },
            { name = 'close', attempts = 1, run = '[ -e again ] || ! touch again' },
        ]",
    );
    harness.recoup("run flow.toml --id demo --jobs 1").exits(0);
    harness
}

#[test]
fn an_item_that_a_later_list_left_out_reads_as_dropped() {
    let status = relisted().status();
    let steps = status["steps"].as_array().unwrap().iter().filter(|step| !step["item"].is_null());
    let items: Vec<_> = steps.map(|step| json!([step["item"], step["status"]])).collect();
    assert_eq!(json!(items), json!([["globex", "dropped"], ["acme", "completed"], ["initech", "completed"]]));
}

/// What `explain` says of the last commit that holds this event for this step.
#[track_caller]
pub fn explain(harness: &Harness, event: &str, step: Option<&str>) -> Said {
    let history = harness.recoup("history demo --json").exits(0).json();
    let is_it = |row: &&Value| match row["event"].get(event) {
        Some(facts) => step.is_none_or(|step| facts["step"] == step),
        None => row["event"] == event,
    };
    let row = history.as_array().unwrap().iter().rfind(is_it);
    let seq = &row.unwrap_or_else(|| panic!("no {event} in {history:#}"))["seq"];
    harness.recoup(&format!("explain demo {seq}")).exits(0)
}

#[test]
fn a_late_item_a_kept_key_and_a_shared_compensation_are_explained() {
    let harness = relisted();
    explain(&harness, "listed", None)
        .says("month/bill  lists 1 new item")
        .says("earlier lists had 1 of them");
    explain(&harness, "declared", Some("month/bill/3"))
        .says("month/bill/3 (initech)  not in the first")
        .says("no new budget")
        .says("the first list of month/bill did not have it");
    explain(&harness, "attempt-started", Some("month/bill/2"))
        .says("key is the one under which the same work completed");
    explain(&harness, "attempt-started", Some("month/close")).says("key stays");
    explain(&harness, "undo-merged", None)
        .says("month/bill/2 (acme)")
        .says("attempts 1 and 2 had the same key");
}
