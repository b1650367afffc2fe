//! Sending work back, declining it, and questions with typed answers.

use crate::harness::Harness;
use serde_json::json;

const DRAFT: &str = r#"
[[step]]
name = "draft"
run = """echo "draft $RECOUP_KEY" >> ran
if grep -q shorter "$RECOUP_CONTEXT"; then echo short; else echo long; fi"""
compensate = 'echo "undo $(cat)" >> ran'

[[step]]
name = "format"
run = 'echo format >> ran; tr a-z A-Z < $RECOUP_ARTIFACTS/draft'

[[step]]
name = "review"
approval = "Send it?"
revises = ["draft"]

[[step]]
name = "send"
needs = ["format", "review"]
run = 'echo "send $(cat $RECOUP_ARTIFACTS/format)" >> ran'

[[step]]
name = "tidy"
needs = []
run = 'echo tidied'
"#;

const REFUND: &str = r#"
[[step]]
name = "how-much"
ask = "How much do we refund?"
fields.amount = { type = "number", default = 40, minimum = 0, maximum = 100 }
fields.reason = { choices = ["late", "broken"] }

[[step]]
name = "pay"
run = 'cat $RECOUP_ARTIFACTS/how-much'
"#;

fn first_words(lines: &[String]) -> Vec<&str> {
    lines.iter().map(|line| if line.starts_with("draft") { "draft" } else { line }).collect()
}

#[test]
fn an_instruction_undoes_the_work_and_has_it_done_again_under_a_new_key() {
    let harness = Harness::with(DRAFT);
    harness.run().exits(3).says("LONG");
    harness.recoup("respond demo instruct shorter --resume").exits(3).says("SHORT").says("demo:2");
    harness.recoup("respond demo:1 instruct shorter").exits(0).says("nothing has changed");
    harness.recoup("respond demo approve --resume").exits(0);
    let ran = harness.lines("ran");
    assert_eq!(first_words(&ran), ["draft", "format", "undo long", "draft", "format", "send SHORT"]);
    assert_ne!(ran[0], ran[3]);
    harness.recoup("replay demo").exits(0);
    harness.recoup("fsck").exits(0);
}

#[test]
fn a_decline_undoes_what_it_revises_and_the_run_goes_on_without_it() {
    let harness = Harness::with(DRAFT);
    harness.run().exits(3);
    harness.recoup("respond demo decline --note rude --resume").exits(0).says("tidied");
    assert_eq!(first_words(&harness.lines("ran")), ["draft", "format", "undo long"]);
    harness.recoup("status demo").exits(0).says("declined").says("withheld");
    harness.recoup("replay demo").exits(0);
}

#[test]
fn work_that_has_landed_or_been_used_is_not_sent_back() {
    let landed =
        "step = [{ name = 'pay', run = 'true', irreversible = true }, { name = 'ok', approval = 'Fine?' }]";
    let used = "step = [{ name = 'a', run = 'true' }, { name = 'b', run = 'true' },
        { name = 'ok', needs = ['a'], approval = 'Fine?' }]";
    for (workflow, why) in [(landed, "the work of pay has taken effect"), (used, "b has started")] {
        let harness = Harness::with(workflow);
        harness.run().exits(3).says(why);
        assert_eq!(harness.gate()["offers"], json!(["approve", "decline", "reject"]));
        harness.recoup("respond demo instruct again").exits(2).says(why);
    }
}

#[test]
fn each_item_is_reviewed_alone_and_a_later_foreach_goes_without_the_declined() {
    let harness = Harness::with(
        r#"step = [
            { name = "list", run = "printf 'a\nb\nc\n'" },
            { name = "draft", foreach = "list", run = 'echo $RECOUP_ITEM >> drafted; echo $RECOUP_ITEM' },
            { name = "review", foreach = "draft", approval = "Send it?" },
            { name = "send", foreach = "review", run = 'echo $RECOUP_ITEM >> sent' },
        ]"#,
    );
    harness.run().exits(3);
    harness.recoup("respond demo approve").exits(2).says("3 open gates");
    let gates = harness.recoup("inbox --json").json();
    let gate = |step: &str| {
        gates.as_array().unwrap().iter().find(|gate| gate["step"] == step).unwrap()["id"].clone()
    };
    for (step, answer) in [("review/1", "approve"), ("review/2", "instruct again"), ("review/3", "decline")] {
        harness.recoup(&format!("respond {} {answer}", gate(step).as_str().unwrap())).exits(0);
    }
    harness.recoup("resume demo").exits(3);
    harness.recoup("respond demo approve --resume").exits(0);
    let mut drafted = harness.lines("drafted");
    drafted.sort();
    assert_eq!(drafted, ["a", "b", "b", "c"]);
    assert_eq!(harness.lines("sent").len(), 2);
}

#[test]
fn a_question_takes_only_a_right_answer() {
    let harness = Harness::with(REFUND);
    harness.run().exits(3).says("recoup respond demo:1 provide amount=40 reason=VALUE");
    assert_eq!(harness.gate()["schema"]["required"], json!(["reason"]));
    harness
        .recoup("respond demo provide amount=140 reason=lost")
        .exits(2)
        .says("amount must be a number, at least 0, at most 100; reason must be one of late, broken");
    harness.recoup("respond demo approve").exits(2).says("not offered");
    let said = harness
        .recoup("respond demo provide amount=19.90 reason=late --by ana --note fair --resume")
        .exits(0);
    assert_eq!(said.stdout.trim(), r#"{"answer":{"amount":19.90,"reason":"late"},"by":"ana","note":"fair"}"#);
}

#[test]
fn an_approval_can_name_its_own_notify() {
    let harness = Harness::with(
        "tier = [{ wait = '1h', notify = 'cat >> tier' }]
        step = [{ name = 'pay', approval = 'Pay?', notify = 'cat >> finance' }, { name = 'ship', approval = 'Ship?' }]",
    );
    harness.run().exits(3);
    harness.recoup("respond demo approve --resume").exits(3);
    assert_eq!(
        (&harness.json("finance")["step"], &harness.json("tier")["step"]),
        (&json!("pay"), &json!("ship"))
    );
}

#[test]
fn thirty_items_that_fail_alike_are_one_notification() {
    let harness = Harness::with(
        "tier = [{ wait = '1h', notify = 'cat >> told' }]
        step = [{ name = 'list', run = 'seq 30' }, { name = 'each', foreach = 'list', run = 'nothing-here' }]",
    );
    harness.recoup("run flow.toml --id demo --jobs 30").exits(3);
    let told = harness.json("told");
    assert_eq!(told["alike"].as_array().unwrap().len(), 29);
    assert!(told["text"].as_str().unwrap().contains("29 other gates failed alike"), "{told}");
}

#[test]
fn an_item_is_approved_for_what_was_made_of_it() {
    let harness = Harness::with(
        "step = [{ name = 'list', run = 'echo acme' }, { name = 'amount', foreach = 'list', run = 'cat amount' },
            { name = 'ok', foreach = 'list', approval = 'Pay this?' }, { name = 'pay', foreach = 'ok', run = 'echo $RECOUP_ITEM >> paid' }]",
    );
    harness.write("amount", "10");
    harness.run().exits(3);
    assert_eq!(harness.gate()["artifacts"], json!({ "list": "acme", "amount": "10" }));
    harness.write("amount", "12");
    harness.recoup("respond demo instruct more --resume").exits(3);
    assert_eq!(harness.gate()["artifacts"]["amount"], "12");
    harness.recoup("respond demo approve --resume").exits(0);
    harness.write("amount", "9999");
    harness.recoup("rerun demo --from amount").exits(3).says("9999");
    assert_eq!(harness.lines("paid"), ["acme"]);
}

#[test]
fn declined_work_that_cannot_be_undone_keeps_the_run_from_completing() {
    let harness = Harness::with(
        "budget = { attempts = 1 }
        step = [{ name = 'hold', run = 'true', compensate = 'echo try >> tried; cat mended' }, { name = 'ok', approval = 'Keep it?' }]",
    );
    harness.run().exits(3);
    harness.recoup("respond demo decline --resume").exits(3).says("could not be undone").says("mended");
    harness.recoup("respond demo retry --resume").exits(3);
    harness.write("mended", "");
    harness.recoup("respond demo retry --resume").exits(0);
    assert_eq!(harness.lines("tried").len(), 3);
}

#[test]
fn a_decline_is_taken_back_by_a_rerun_that_does_the_undone_work_again() {
    let harness = Harness::with(DRAFT);
    harness.run().exits(3);
    harness.recoup("respond demo decline --resume").exits(0);
    harness.recoup("rerun demo --from review").exits(3);
    harness.recoup("respond demo.2 approve --resume").exits(0);
    assert_eq!(first_words(&harness.lines("ran")), ["draft", "format", "undo long", "draft", "send LONG"]);
}

#[test]
fn an_approval_that_begins_an_items_sub_workflow_shows_that_item_and_hands_on_all_it_was_given() {
    let harness = Harness::with(
        "step = [{ name = 'list', run = 'echo ash; echo elm' }, { name = 'each', foreach = 'list', workflow = 'one.toml' }]",
    );
    harness.write(
        "one.toml",
        r#"step = [{ name = "ask", approval = "Pay?" }, { name = "pay", run = 'cp "$RECOUP_ARTIFACTS/ask" $RECOUP_ITEM' }]"#,
    );
    harness.run().exits(3);
    for gate in harness.recoup("inbox --json").json().as_array().unwrap() {
        assert_eq!(gate["artifacts"], serde_json::json!({ "list": gate["item"] }));
    }
    harness.recoup("respond demo:1-2 approve --resume").exits(0);
    assert_eq!(harness.read("elm"), r#"{"list":"ash\nelm\n"}"#);
}
