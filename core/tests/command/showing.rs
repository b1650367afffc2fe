//! Gates at the terminal and in notifications: `show`, the prompt, and what is loaded and sent.

use crate::harness::{Harness, Said};
use serde_json::json;

const DIFF: &str = r#"step = [
    { name = "fix", run = 'printf "diff --git a/x b/x\n-old\n+new \033]0;title\007\n"; seq 100' },
    { name = "review", approval = "Keep it?" },
]"#;

const REFUNDS: &str = "step = [
    { name = 'list', run = 'echo ana; echo ben' },
    { name = 'charge', foreach = 'list', run = 'true', compensate = 'echo $RECOUP_ITEM >> refunded' },
    { name = 'ok', approval = 'Go on?' },
]";

fn on_a_terminal(harness: &Harness, typed: &str, command: &str) -> Said {
    let line = format!("printf '{typed}' | TERM=xterm script -qec '{command}' /dev/null");
    Said::by(harness.program("sh").args(["-c", &line]))
}

#[test]
fn show_gives_all_of_a_gate_and_colours_a_diff_through_the_pager() {
    let harness = Harness::with(DIFF);
    harness.run().exits(3).says("the rest is in `recoup show demo:1`");
    let plain = harness.recoup("show demo").exits(0).says("\n100\n").says("recoup respond demo:1 approve");
    assert!(!plain.stdout.contains('\u{1b}'), "{}", plain.stdout);
    on_a_terminal(&harness, "", "PAGER=\"tee paged\" recoup show demo:1").exits(0);
    assert!(harness.read("paged").contains("\u{1b}[32m+new \\u{1b}]0;title"), "{}", harness.read("paged"));
    on_a_terminal(&harness, "", "PAGER=no-such-pager recoup show demo:1").exits(0).says("Keep it?");
    harness.recoup("respond demo approve --by ana").exits(0);
    harness.recoup("show demo:1").exits(2).says("answered with approve by ana");
}

#[test]
fn the_prompt_explains_an_unknown_word_and_asks_again_before_it_rejects() {
    let harness = Harness::with(REFUNDS);
    harness.run().exits(3);
    on_a_terminal(&harness, "aprove\\nreject\\n\\n", "recoup respond demo --resume")
        .exits(2)
        .says("\"aprove\" is not a response here (did you mean `approve`?)")
        .says("reject ends all of demo, and undoes 2 steps")
        .says("charge/2 (ben)");
    assert!(!harness.has("refunded"));
    on_a_terminal(&harness, "reject\\ny\\n", "recoup respond demo --resume").exits(1);
    assert_eq!(harness.lines("refunded").len(), 2);
}

#[test]
fn the_prompt_asks_again_before_it_repeats_work_in_doubt() {
    let harness =
        Harness::with("step = [{ name = 'pay', irreversible = true, run = 'echo 1 >> paid; exit 1' }]");
    harness.run().exits(3);
    on_a_terminal(&harness, "fixed\\nno\\nconfirm\\n\\n", "recoup respond demo --resume")
        .exits(0)
        .says("happen twice");
    assert_eq!(harness.lines("paid").len(), 1);
}

#[test]
fn the_prompt_asks_for_each_field_until_it_is_right() {
    let harness = Harness::with(
        "[[step]]\nname = 'q'\nask = 'How much?'\nfields.amount = { type = 'number' }\nfields.urgent = { type = 'boolean', default = false }",
    );
    harness.run().exits(3);
    on_a_terminal(&harness, "provide\\nforty\\n40\\n\\n", "recoup respond demo")
        .exits(0)
        .says("amount must be a number.");
    assert_eq!(
        harness.recoup("resume demo").exits(0).json()["answer"],
        json!({ "amount": 40, "urgent": false })
    );
}

#[test]
fn a_large_value_is_neither_loaded_for_the_inbox_nor_sent_whole() {
    let harness = Harness::with(
        "tier = [{ wait = '1h', notify = 'cat > told' }]
        step = [{ name = 'big', run = 'seq 400000' }, { name = 'small', run = 'echo hello' },
            { name = 'ok', needs = ['big', 'small'], approval = 'Fine?' }]",
    );
    harness.run().exits(3);
    let told = harness.json("told");
    assert!(harness.read("told").len() <= recoup_ledger::LARGEST_NOTIFICATION + 1);
    assert_eq!((&told["is_shortened"], &told["artifacts"]["small"]), (&json!(true), &json!("hello\n")));
    let text = told["text"].as_str().unwrap();
    assert!(text.chars().count() <= 3000, "{text}");
    assert!(
        ["Fine?", "big:\n1\n2\n", "small: hello", "respond demo:1 approve"]
            .iter()
            .all(|it| text.contains(it)),
        "{text}"
    );
    assert!(harness.gate()["artifacts"]["big"].as_str().unwrap().ends_with("\n400000\n"));

    // Whatever reads this value finds it changed.
    let edit = "find .recoup/artifacts -type f -exec sed -i s/399999/999999/ {} +";
    Said::by(harness.program("sh").args(["-c", edit])).exits(0);
    harness.recoup("inbox").exits(0).says("too large for a preview").says("hello").says("recoup show demo:1");
    harness.recoup("show demo:1").exits(4);
}
