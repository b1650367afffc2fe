//! Work is known by what it is: items, keys, landed work, late results, folders and restored backups.

use crate::dispatch::{card, cards, start};
use crate::harness::{Harness, Said, wait_until, with_enough_time};
use serde_json::json;

/// A sub-workflow that bills the items in `list.N` in generation N, and fails while `list.N+1` exists.
/// The provider in `pay` takes each key once.
fn billing(options: &str, lists: &[&str]) -> Harness {
    let harness = Harness::with(
        "budget.backoff = '1ms'\n[[step]]\nname = 'sub'\nworkflow = 'sub.toml'\ngenerations = 4",
    );
    harness.write(
        "sub.toml",
        format!(
            r#"[[step]]
            name = "list"
            run = "cat list.$RECOUP_GENERATION"
            [[step]]
            name = "bill"
            foreach = "list"
            run = "sh pay"
            {options}
            [[step]]
            name = "last"
            attempts = 1
            run = "echo $RECOUP_GENERATION >&2; [ ! -e list.$((RECOUP_GENERATION + 1)) ]""#
        ),
    );
    harness.write("pay", PAY);
    (1..).zip(lists).for_each(|(generation, list)| harness.write(&format!("list.{generation}"), list));
    harness
}

const PAY: &str = r#"grep -qs $RECOUP_KEY bank || echo $RECOUP_KEY $RECOUP_STEP "$RECOUP_ITEM" $RECOUP_INPUT_CARD >> bank
printf %s "$RECOUP_ITEM"
"#;

/// What the provider has taken, without the keys.
fn billed(harness: &Harness) -> Vec<String> {
    let mut lines: Vec<_> = harness.lines("bank").iter().map(|line| line[33..].replace("sub/", "")).collect();
    lines.sort();
    lines
}

#[test]
fn an_item_is_billed_once_however_later_generations_order_the_list() {
    let harness = billing("", &["ash\nelm\nash\n", "oak\nelm\n", "\u{feff}elm\r\nash\r\n\r\nash\r\nash\r\n"]);
    let result = harness.run().exits(0).json();
    assert_eq!(result["bill"], json!(["elm", "ash", "ash", "ash"]));
    assert_eq!(billed(&harness), ["bill/1 ash", "bill/2 elm", "bill/3 ash", "bill/4 oak", "bill/5 ash"]);
    harness.recoup("fsck").exits(0);
}

#[test]
fn a_json_item_is_the_same_however_it_is_laid_out() {
    let harness = billing("", &[r#"[{"a":1,"b":"é"},"x",7]"#, r#"[7, "\u0078", { "b": "\u00e9", "a": 1 }]"#]);
    harness.run().exits(0);
    assert_eq!(billed(&harness), [r#"bill/1 {"a":1,"b":"é"}"#, "bill/2 x", "bill/3 7"]);
}

#[test]
fn an_item_keeps_its_number_by_its_id_and_its_key_by_its_value() {
    let lines = "{\"id\":2,\"sum\":9}\n{\"id\":1,\"sum\":5}";
    let harness = billing("item_id = 'id'", &[r#"[{"id":1,"sum":5},{"id":2,"sum":6}]"#, lines]);
    harness.run().exits(0);
    let expected = [r#"bill/1 {"id":1,"sum":5}"#, r#"bill/2 {"id":2,"sum":6}"#, r#"bill/2 {"id":2,"sum":9}"#];
    assert_eq!(billed(&harness), expected);
}

#[test]
fn a_missing_or_repeated_id_is_a_deterministic_failure_and_nothing_is_billed() {
    for (list, message) in [
        (r#"[{"id":1},{"name":"b"}]"#, "has no `id` in item 2"),
        (r#"[{"id":null}]"#, "has no `id` in item 1"),
        ("ash", "has no `id` in item 1"),
        (r#"[{"id":"a"},{"id":"b"},{"id":"a","n":2}]"#, "the same `id`, a, in items 1 and 3"),
    ] {
        let harness = billing("item_id = 'id'", &[list]);
        harness.run().exits(3).says(message);
        assert_eq!(harness.gate()["diagnosis"], "deterministic");
        assert!(!harness.has("bank"));
    }
    let harness = Harness::with("[[step]]\nname = 'a'\nrun = 'true'\nitem_id = 'id'");
    harness.run().exits(2).says("`item_id` goes with `foreach`");
}

#[test]
fn a_second_fan_out_over_the_list_is_not_moved_by_the_first_ones_results() {
    let harness =
        billing("[[step]]\nname = 'mail'\nforeach = 'list'\nrun = 'sh pay'", &["ash\nelm", "elm\nash"]);
    harness.run().exits(0);
    assert_eq!(billed(&harness), ["bill/1 ash", "bill/2 elm", "mail/1 ash", "mail/2 elm"]);
}

#[test]
fn the_steps_of_an_items_sub_workflow_keep_their_keys() {
    let harness =
        billing("[[step]]\nname = 'each'\nforeach = 'list'\nworkflow = 'each.toml'", &["ash\nelm", "elm"]);
    harness.write("each.toml", "step = [{ name = 'a', run = 'sh pay' }, { name = 'b', run = 'sh pay' }]");
    harness.run().exits(0);
    assert_eq!(billed(&harness)[2..], ["each/1/a ash", "each/1/b ash", "each/2/a elm", "each/2/b elm"]);
}

#[test]
fn provided_data_stays_with_its_item() {
    let harness = billing("", &["ash\nelm", "elm\nash"]);
    let gap = r#"[ $RECOUP_ITEM$RECOUP_INPUT_CARD = elm ] && echo '{"failure": {"kind": "data-gap"}}' > $RECOUP_RESULT && exit"#;
    harness.write("pay", format!("{gap}\n{PAY}"));
    harness.run().exits(3);
    assert_eq!(harness.gate()["item"], "elm");
    harness.recoup("respond demo:1 provide card=visa --resume").exits(0);
    assert_eq!(billed(&harness), ["bill/1 ash", "bill/2 elm visa"]);
}

#[test]
fn an_item_that_a_later_list_adds_has_its_budgets_spent() {
    let harness = billing("", &["ash", "new\nash"]);
    harness.write("pay", "echo $RECOUP_ITEM >> ran; [ $RECOUP_ITEM = ash ]");
    harness.run().exits(3);
    assert_eq!(harness.lines("ran").iter().filter(|item| *item == "new").count(), 1);
    let gate = harness.gate();
    assert_eq!([&gate["step"], &gate["item"], &gate["state"]], ["sub/bill/2", "new", "parked"]);
}

#[test]
fn completed_work_keeps_its_key_until_it_is_given_other_inputs_and_is_undone_once_for_each() {
    let harness = Harness::with(
        r#"budget = { backoff = "1ms", generations = 4 }
        step = [{ name = "sub", workflow = "sub.toml" }, { name = "ask", approval = "Keep?" }]"#,
    );
    harness.write(
        "sub.toml",
        r#"step = [
            { name = "sum", run = "[ $RECOUP_GENERATION = 3 ] && echo 9 || echo 5" },
            { name = "pay", run = "echo $RECOUP_KEY >> keys; cat $RECOUP_ARTIFACTS/sum", compensate = "cat >> undone" },
            { name = "last", attempts = 1, run = "echo $RECOUP_GENERATION >&2; [ $RECOUP_GENERATION = 4 ]" },
        ]"#,
    );
    harness.run().exits(3);
    let keys = harness.lines("keys");
    assert_eq!(keys.iter().map(|key| *key == keys[0]).collect::<Vec<_>>(), [true, true, false, true]);
    harness.recoup("respond demo:1 reject --resume").exits(1);
    assert_eq!(harness.lines("undone"), ["9", "5"]);
}

#[test]
fn an_instruction_to_a_sub_workflow_moves_only_the_keys_of_steps_that_had_not_completed() {
    let harness = Harness::with("step = [{ name = 'sub', workflow = 'sub.toml', generations = 1 }]");
    harness.write(
        "sub.toml",
        r#"step = [
            { name = "pay", run = "echo $RECOUP_KEY >> pay" },
            { name = "mail", attempts = 1, run = "echo $RECOUP_KEY >> mail; [ $RECOUP_GENERATION = 2 ]" },
        ]"#,
    );
    harness.run().exits(3);
    harness.recoup("respond demo:1 instruct politely --resume").exits(0);
    assert_eq!(harness.lines("pay")[0], harness.lines("pay")[1]);
    assert_ne!(harness.lines("mail")[0], harness.lines("mail")[1]);
}

#[test]
fn a_verifier_cannot_say_that_nothing_landed() {
    for failure in [r#""retry_after": "1ms""#, r#""kind": "data-gap""#, r#""kind": "deterministic""#] {
        let harness = Harness::with(
            "[[step]]\nname = 'pay'\nrun = 'echo >> paid'\nverify = 'cp said $RECOUP_RESULT'\nirreversible = true",
        );
        harness.write("said", format!(r#"{{"failure": {{"committed": false, {failure}}}}}"#));
        harness.run().exits(3);
        assert_eq!(harness.gate()["offers"], json!(["confirm", "fixed", "reject"]));
        harness.recoup("respond demo:1 instruct checking").exits(2);
        harness.recoup("respond demo:1 provide sum=5").exits(2);
        harness.run().exits(3);
        assert_eq!(harness.lines("paid").len(), 1);
    }
}

#[test]
fn the_word_that_work_landed_reaches_the_ledger_while_the_attempt_runs() {
    let step =
        r#"run = '''echo >> paid; echo '{"failure": {"committed": true}}' > $RECOUP_RESULT; sh hold pay'''"#;
    let door = r#"[engine.a]
        run = '''echo >> $HOME/paid; echo '{"committed": true}' > $RECOUP_RESULT; cd $HOME; sh hold pay'''"#;
    for step in [step, "engine = 'a'\nbrief = 'Pay.'"] {
        let harness = Harness::with(&format!("[[step]]\nname = 'pay'\n{step}"));
        harness.write("engines.toml", door);
        let driver = harness.start();
        harness.held("pay");
        wait_until("the ledger has the word", || {
            harness.recoup("history demo").stdout.contains("its work has taken effect")
        });
        driver.kill();
        // Another machine would not have the attempt's files.
        Said::by(harness.program("find").args([".", "-name", "result.json", "-delete"])).exits(0);
        harness.run().exits(3);
        assert_eq!(harness.gate()["diagnosis"], "in-doubt");
        assert_eq!(harness.lines("paid").len(), 1);
    }
}

#[test]
fn an_engines_result_counts_only_if_it_was_there_before_the_stop() {
    let finish = r#"echo answer; echo "{\"ending\": \"finished\"}" > $RECOUP_RESULT"#;
    let hold = "sh $HOME/hold $HOME/engine";
    let cases = [
        (format!("{finish}; {hold}"), "finished"),
        (format!("trap '{finish}; exit 0' TERM; {hold} & wait"), "timeout"),
    ];
    for (door, ending) in cases {
        with_enough_time(|limit| {
            let harness = cards(&format!("{}timeout = '{limit}'", card("a", &door)));
            let job = start(&harness, "--engine a --json x").finish().json();
            harness.held_in_time("engine")?;
            assert_eq!(job["chain"][0]["ending"], ending);
            Ok(())
        });
    }
}

#[test]
fn a_job_is_refused_in_any_folder_but_its_own() {
    let harness =
        cards(&card("a", "[ $RECOUP_ATTEMPT = 2 ] || (cd $HOME; sh hold a); echo mine > file; echo done"));
    harness.write(
        "work/engines.toml",
        format!(
            "{}fallback = ['b']\n{}",
            harness.read("work/engines.toml"),
            card("b", "echo mine > file; echo done")
        ),
    );
    harness.write("other/engines.toml", harness.read("work/engines.toml"));
    harness.write("other/file", "theirs");
    let driver = start(&harness, "--engine a x");
    harness.held("a");
    driver.kill();
    let mut elsewhere = harness.command("dispatch --ledger ../.recoup --job demo --engine a x");
    Said::by(elsewhere.current_dir(harness.path("other")))
        .exits(2)
        .says(&format!("began in {}", harness.path("work").display()));
    start(&harness, "--engine a x").finish().exits(0);
    assert_eq!([harness.read("work/file"), harness.read("other/file")], ["mine\n", "theirs"]);
}

#[test]
fn a_restored_backup_doubts_the_irreversible_work_that_it_does_not_know_to_be_done() {
    let mut harness = Harness::with(
        r#"step = [
            { name = "deposit", run = "echo deposit >> ran", irreversible = true },
            { name = "ask", approval = "Go on?" },
            { name = "draft", run = "echo draft >> ran" },
            { name = "pay", run = "echo pay >> ran", irreversible = true },
            { name = "ship", run = "echo ship >> ran; [ $(grep -c ship ran) = 2 ]", irreversible = true },
        ]"#,
    );
    harness.run().exits(3);
    harness.recoup("respond demo:1 approve").exits(0);
    harness.recoup("backup saved").exits(0);
    harness.run().exits(3);
    // A ledger in PostgreSQL is restored into another, and a folder into a folder.
    let restored = Harness::new();
    harness.1 = Some(restored.1.clone().unwrap_or("restored".into()));
    Said::by(harness.command("copy saved").args(&harness.1)).exits(0);
    harness.run().exits(3).says("restored from a backup");
    assert_eq!([&harness.gate()["step"], &harness.gate()["diagnosis"]], ["pay", "in-doubt"]);
    harness.recoup("respond demo:2 confirm --resume").exits(3);
    harness.recoup("respond demo:3 fixed unshipped --resume").exits(0);
    assert_eq!(harness.lines("ran"), ["deposit", "draft", "pay", "ship", "draft", "ship"]);
    harness.recoup("fsck").exits(0);
}

#[test]
fn a_line_of_json_is_the_same_item_however_it_is_laid_out() {
    for options in ["", "item_id = 'id'"] {
        let harness =
            billing(options, &["{\"id\":1,\"sum\":5}\n{\"id\":2}", "{ \"id\": 2 }\n{\"sum\": 5, \"id\": 1}"]);
        harness.run().exits(0);
        assert_eq!(harness.lines("bank").len(), 2);
    }
}

#[test]
fn a_need_that_is_the_list_in_another_form_moves_no_key_and_any_other_does() {
    let bills = |steps: &str| {
        let harness = billing(steps, &["ash\nelm", "elm\nash"]);
        harness.run().exits(0);
        billed(&harness).iter().filter(|line| line.starts_with("mail")).count()
    };
    let mail = |list: &str, needs: &str| {
        format!("[[step]]\nname = 'mail'\nforeach = '{list}'\nneeds = {needs}\nrun = 'sh pay'")
    };
    let due = "[[step]]\nname = 'due'\nneeds = ['list', 'rate']\nrun = 'cat $RECOUP_ARTIFACTS/list'";
    let rate = "[[step]]\nname = 'rate'\nneeds = []\nrun = 'echo $RECOUP_GENERATION'";
    let price = "[[step]]\nname = 'price'\nforeach = 'list'\nrun = 'printf %s $RECOUP_ITEM | tr a-z A-Z'";
    assert_eq!(bills(&format!("{rate}\n{due}\n{}", mail("due", "['list']"))), 2);
    assert_eq!(bills(&format!("{price}\n{}", mail("price", "['list']"))), 2);
    assert_eq!(bills(&format!("{rate}\n{due}\n{}", mail("due", "['rate']"))), 4);
}
