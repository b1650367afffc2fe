//! Each class of response, and that each is used once.

use crate::harness::{Harness, Said};
use serde_json::json;

const TWO_APPROVALS: &str = "step = [
    { name = 'first', approval = 'Build?' },
    { name = 'build', run = 'echo build >> ran' },
    { name = 'second', approval = 'Ship?' },
]";

/// The step `work` reports `failure` until the file `mended` exists. Both steps keep their context.
fn failing(failure: &str, keys: &str) -> Harness {
    let harness = Harness::with(&format!(
        "budget = {{ attempts = 1, backoff = '1ms' }}
        [[step]]
        name = 'work'
        run = 'cp $RECOUP_CONTEXT work; echo $RECOUP_KEY >> keys; [ -e mended ] || cp failure $RECOUP_RESULT'
        {keys}
        [[step]]
        name = 'after'
        run = 'cp $RECOUP_CONTEXT after'"
    ));
    harness.write("failure", format!(r#"{{"failure": {failure}}}"#));
    harness.run().exits(3);
    harness
}

fn lacking_orders() -> Harness {
    failing(r#"{"kind": "data-gap", "missing": ["orders"]}"#, "")
}

#[test]
fn an_answer_delivered_twice_does_not_approve_the_next_gate_or_run_anything_twice() {
    let harness = Harness::with(TWO_APPROVALS);
    harness.run().exits(3);
    harness.recoup("respond demo:1 approve --resume").exits(3);
    harness.recoup("respond demo:1 approve --by other").exits(0).says("already answered");
    harness.recoup("respond demo:1 approve --resume").exits(3);
    assert_eq!(harness.gate()["step"], "second");
    assert_eq!(harness.lines("ran"), ["build"]);
}

#[test]
fn an_answer_to_an_unknown_gate_lists_the_open_ones_and_is_not_kept() {
    let harness = Harness::with(TWO_APPROVALS);
    harness.run().exits(3);
    harness.recoup("respond demo:2 approve").exits(2).says("open: demo:1");
    harness.recoup("respond other:1 approve").exits(2).says("open gates: demo:1");
    harness.recoup("respond demo:1 approve --resume").exits(3);
    assert_eq!(harness.gate()["id"], "demo:2");
}

#[test]
fn of_answers_that_race_one_wins_and_the_rest_are_told_who() {
    let harness = lacking_orders();
    let racers =
        [1, 2, 3, 4].map(|n| harness.spawn(&format!("respond demo:1 provide orders={n} --by racer{n}")));
    let said = racers.map(|racer| racer.finish());
    let winner = 1 + said.iter().position(|said| said.code == Some(0)).unwrap();
    let told = |said: &&Said| said.code == Some(2) && said.stderr.contains(&format!("racer{winner} has"));
    assert_eq!(said.iter().filter(told).count(), 3);
    harness.recoup("resume demo").exits(3);
    assert_eq!(harness.json("work")["inputs"], json!({ "orders": winner.to_string() }));
}

#[test]
fn a_data_gap_refuses_retry_in_any_disguise_and_nothing_changes() {
    let harness = lacking_orders();
    let before = harness.recoup("export demo").stdout;
    for response in ["retry", "fixed now", "provide", "provide orders=", "provide other=1", "instruct", ""] {
        harness
            .recoup(&format!("respond demo:1 {response}"))
            .exits(2)
            .says("offers provide, instruct, accept-gap, reject");
    }
    assert_eq!(harness.recoup("export demo").stdout, before);
}

#[test]
fn retry_pays_for_one_attempt_at_the_same_work_and_the_ladder_ends_in_the_park() {
    let harness = failing("{}", "");
    for (gate, next) in [(1, json!(2)), (2, json!(null)), (3, json!(null))] {
        harness.recoup(&format!("respond demo:{gate} retry --resume")).exits(3);
        assert_eq!(harness.gate()["tier"], next);
    }
    assert_eq!(harness.lines("keys"), [harness.lines("keys")[0].as_str(); 4]);
}

#[test]
fn provided_data_reaches_its_own_step_only_and_is_new_work() {
    let harness = lacking_orders();
    harness.write("mended", "");
    harness.write("orders.csv", "\u{feff}id\r\n7\r\n");
    harness
        .recoup("respond demo:1 provide month=May=5 --file orders=orders.csv")
        .exits(0)
        .says("recoup resume");
    harness.recoup("resume demo").exits(0);
    assert_eq!(harness.json("work")["inputs"], json!({ "month": "May=5", "orders": "id\r\n7\r\n" }));
    assert_eq!(harness.json("after")["inputs"], json!({}));
    assert_ne!(harness.lines("keys")[0], harness.lines("keys")[1]);
}

#[test]
fn what_is_missing_can_be_provided_however_the_step_spelled_it() {
    let harness = failing(r#"{"kind": "data-gap", "missing": ["order list", "./in/may.csv", "?"]}"#, "");
    let command = harness.gate()["commands"][0].as_str().unwrap().to_owned();
    Said::by(harness.program("sh").args(["-c", &command])).exits(0);
    harness.recoup("resume demo").exits(3);
    assert_eq!(harness.json("work")["inputs"], json!({ "order_list": "VALUE", "in_may.csv": "VALUE" }));
}

#[test]
fn an_instruction_stays_in_scope_and_cannot_be_given_twice() {
    let harness = failing(r#"{"kind": "deterministic", "message": "too long"}"#, "");
    harness.recoup("respond demo:1 instruct be brief --resume").exits(3);
    harness.recoup("respond demo:2 instruct be brief").exits(2).says("already has that instruction");
    harness.write("mended", "");
    harness.recoup("respond demo:2 fixed the limit --note raised --resume").exits(0);
    let context = harness.json("work");
    assert_eq!(context["instructions"], json!(["be brief"]));
    assert_eq!(
        context["responses"][1],
        json!({ "gate": "demo:2", "kind": "fixed", "text": "the limit", "instruction": null, "names": [], "by": "ops", "proof": "claim", "note": "raised" })
    );
    assert_eq!(context["failures"][1]["message"], "too long");
}

#[test]
fn an_accepted_gap_does_not_run_and_is_seen_downstream() {
    let harness = lacking_orders();
    harness.recoup("respond demo:1 accept-gap --resume").exits(0);
    let context = harness.json("after");
    assert_eq!([&context["gaps"], &context["artifacts"]], [&json!(["work"]), &json!({ "work": null })]);
    assert_eq!(harness.lines("keys").len(), 1);
}

#[test]
fn only_an_optional_step_can_be_skipped_after_a_plain_failure() {
    failing("{}", "").recoup("respond demo:1 accept-gap").exits(2);
    failing("{}", "optional = true").recoup("respond demo:1 accept-gap --resume").exits(0);
}

#[test]
fn committed_work_is_not_retried_and_can_be_confirmed() {
    let harness = failing(r#"{"committed": true}"#, "attempts = 3");
    assert_eq!(harness.gate()["offers"], json!(["confirm", "fixed", "reject"]));
    harness.recoup("respond demo:1 confirm PR-7 --resume").exits(0);
    assert_eq!(harness.json("after")["artifacts"], json!({ "work": "PR-7" }));
    assert_eq!(harness.lines("keys").len(), 1);
}

#[test]
fn an_irreversible_step_is_retried_only_on_its_own_word() {
    let keys = "attempts = 3\nirreversible = true";
    let harness = failing(r#"{"committed": false}"#, keys);
    assert_eq!((harness.lines("keys").len(), &harness.gate()["diagnosis"]), (3, &json!("transient")));
    let harness = failing("{}", keys);
    assert_eq!((harness.lines("keys").len(), &harness.gate()["diagnosis"]), (1, &json!("in-doubt")));
    harness.recoup("respond demo:1 fixed unpaid --resume").exits(3);
    assert_eq!(harness.lines("keys")[0], harness.lines("keys")[1]);
}

#[test]
fn in_doubt_only_fixed_carries_data_and_an_instruction() {
    let harness = failing("{}", "irreversible = true");
    harness.recoup("respond demo:1 provide iban=DE02").exits(2).says(r#"fixed "TEXT" --provide NAME=VALUE"#);
    harness.recoup("respond demo:1,demo:1 instruct wait").exits(2).says(r#"fixed "TEXT" --instruct "TEXT""#);
    harness.recoup("respond demo:1 confirm --provide iban=DE02").exits(2).says("go with fixed");
    harness.recoup("respond demo:1 confirm --file memo=flow.toml").exits(2).says("with provide or fixed");
    harness.recoup("respond demo:1 fixed unpaid --provide iban").exits(2).says("--provide takes NAME=VALUE");
    assert_eq!(harness.lines("keys").len(), 1);
    harness.write("mended", "");
    harness.write("memo", "for May");
    let words = "fixed paid=no --provide iban=DE02 --provide bic=X --file memo=memo --instruct slowly";
    harness.recoup(&format!("respond demo:1 {words} --resume")).exits(0);
    let context = harness.json("work");
    assert_eq!(context["inputs"], json!({ "iban": "DE02", "bic": "X", "memo": "for May" }));
    assert_eq!(context["instructions"], json!(["slowly"]));
    assert_eq!(context["responses"][0]["text"], "paid=no");
    let explained = crate::labels::explain(&harness, "attempt-started", Some("work"));
    explained.says("key changes, since a person has given it data or an instruction");
}

#[test]
fn neither_exit_127_nor_a_failed_verification_lifts_the_doubt() {
    for keys in ["run = 'no-such-program'", "run = 'true', verify = 'false'"] {
        let harness = Harness::with(&format!("step = [{{ name = 'pay', irreversible = true, {keys} }}]"));
        harness.run().exits(3);
        assert_eq!(harness.gate()["diagnosis"], "in-doubt");
    }
}

#[test]
fn a_waiting_driver_goes_on_as_soon_as_it_is_answered() {
    let harness = Harness::with(TWO_APPROVALS);
    let driver = harness.spawn("run flow.toml --id demo --wait");
    driver.until_it_says("gate demo:1");
    harness.recoup("respond demo:1 approve --resume").exits(0).says("Another process drives demo");
    driver.until_it_says("gate demo:2");
    harness.recoup("respond demo:2 approve").exits(0);
    driver.finish().exits(0);
}

#[test]
fn a_gate_holds_no_other_branch_up_and_is_answered_while_one_runs() {
    let harness = Harness::with(
        "step = [
            { name = 'ask', approval = 'Go on?' },
            { name = 'then', run = 'touch it.go' },
            { name = 'beside', run = 'sh hold it', needs = [] },
        ]",
    );
    let driver = harness.start();
    harness.held("it");
    driver.until_it_says("gate demo:1");
    harness.recoup("respond demo:1 approve").exits(0);
    driver.finish().exits(0);
}
