//! Workflow steps with an `engine`.

use crate::dispatch::{card, cards, endings, pair};
use crate::harness::{Harness, Said};
use crate::trees::repository;

fn run(harness: &Harness, workflow: &str, words: &str) -> Said {
    harness.write("work/flow.toml", workflow);
    harness.recoup(&format!("run work/flow.toml --id demo {words}"))
}

#[test]
fn the_engine_gets_the_brief_and_then_all_that_is_in_scope() {
    let harness = pair("cat > $HOME/brief; exit 1", "exit 1");
    let flow = "[[step]]\nname = 'diff'\nrun = 'echo +1 -1'\n[[step]]\nname = 'review'\nengine = 'a'\nbrief = 'Review it.'";
    run(&harness, flow, "--input repo=site --input token=hunter22")
        .exits(3)
        .says("2  b  died")
        .says("respond demo:1 retry");
    harness.recoup("respond demo:1 instruct Briefly. --resume").exits(3);
    assert_eq!(harness.lines("ran"), ["a", "b", "a"]);
    assert_eq!(harness.status()["steps"][1]["attempts"], 3);
    insta::assert_snapshot!(harness.read("brief"), @r"
    Review it.

    ## Input: repo

    site

    ## Input: token

    [secret] (whole in $RECOUP_INPUT_TOKEN)

    ## Result of the step diff

    +1 -1

    ## Instruction

    Briefly.
    ");
    harness.recoup("replay .recoup/reroutes/demo/review.jsonl").exits(0).says("3 attempts");
}

#[test]
fn iterations_stay_on_their_engine_and_in_its_workspace() {
    let second = "grep -c 'want 2' >> $HOME/critiques; echo b >> notes; echo done";
    let harness = repository(pair("echo a >> notes; echo done", second));
    let flow = r#"[[step]]
        name = "fix"
        engine = "a"
        brief = "Add two lines."
        isolate = true
        iterations = 2
        verify = '[ $(grep -c b notes) = 2 ] || { echo want 2; exit 1; }'"#;
    let report = run(&harness, flow, "--json").exits(0).json();
    assert_eq!(endings(&report["steps"][0]), ["died", "finished"]);
    assert_eq!([harness.lines("ran"), harness.lines("critiques")].concat(), ["a", "a", "b", "b", "0", "1"]);
    assert_eq!(harness.lines("work/notes"), ["one", "b", "b"]);
}

#[test]
fn an_engines_edits_leave_the_step_in_doubt() {
    let harness = pair("touch edit; exit 1", "echo never");
    run(&harness, "[[step]]\nname = 'fix'\nengine = 'a'\nbrief = 'Fix it.'", "").exits(3).says("`isolate`");
    assert_eq!(harness.gate()["diagnosis"], "in-doubt");
    harness.recoup("respond demo:1 confirm --resume").exits(0);
    assert_eq!(harness.lines("ran"), ["a"]);
}

#[test]
fn an_interrupted_step_has_died_and_resumes_on_the_next_engine() {
    let harness = pair("sh $HOME/hold $HOME/first", "echo done");
    harness.write("work/flow.toml", "[[step]]\nname = 'fix'\nengine = 'a'\nbrief = 'Fix it.'");
    let driver = harness.spawn("run work/flow.toml --id demo");
    harness.held("first");
    driver.signal(rustix::process::Signal::INT);
    driver.finish().exits(130);
    harness.write("work/edited-by-hand-since", "");
    assert_eq!(harness.recoup("resume demo").exits(0).stdout, "done\n");
}

#[test]
fn a_reload_adopts_cards_and_their_environment_stays_in_the_file() {
    let harness = cards(&format!("{}env.MODE = 'kumquat'", card("a", "no-such-engine")));
    run(&harness, "[[step]]\nname = 'fix'\nengine = 'a'\nbrief = 'Fix it.'", "").exits(3);
    assert_eq!(harness.gate()["diagnosis"], "deterministic");
    Said::by(harness.program("grep").args(["-r", "kumquat", ".recoup"])).exits(1);
    harness.write("work/engines.toml", format!("{}env.MODE = 'plum'", card("a", "echo $MODE")));
    harness.recoup("respond demo:1 fixed installed").exits(0);
    assert_eq!(harness.recoup("resume demo --reload").exits(0).stdout, "plum\n");
}

#[test]
fn each_item_is_a_job_of_its_own() {
    let harness = pair("tail -1 | grep -v two", "echo TWO");
    let flow = "[[step]]\nname = 'list'\nrun = 'echo one; echo two'\n[[step]]\nname = 'each'\nforeach = 'list'\nengine = 'a'\nbrief = 'Go.'";
    assert_eq!(run(&harness, flow, "").exits(0).json(), serde_json::json!(["one\n", "TWO\n"]));
}

#[test]
fn a_mistake_in_an_engine_step_points_at_its_line() {
    let mistakes = [
        ("engine = 'c'\nbrief = 'Go.'", "the engine c has no card"),
        ("engine = 'a'", "no brief"),
        ("engine = 'a'\nbrief = 'Go.'\ntimeout = ['1m', '2m']", "one time limit"),
        ("engine = 'a'\nbrief = 'Go.'\nisolate = true", "needs a git repository"),
        ("engine = 'a'\nbrief = 'Go.'\nsetup = 'true'", "add isolate = true"),
        ("run = 'true'\nisolate = true", "`isolate` does not apply"),
    ];
    for (keys, message) in mistakes {
        let harness = pair("true", "true");
        run(&harness, &format!("[[step]]\nname = 'fix'\n{keys}"), "")
            .exits(2)
            .says(message)
            .says("flow.toml:");
    }
}

#[test]
fn a_doors_word_that_work_landed_survives_a_crash_and_a_bad_result_file() {
    for isolate in [false, true] {
        let door = r#"echo '{"committed": true}' > $RECOUP_RESULT; sh $HOME/hold $HOME/first"#;
        let harness = repository(pair(door, "echo twice"));
        let flow = format!("[[step]]\nname = 'pay'\nengine = 'a'\nbrief = 'Pay.'\nisolate = {isolate}");
        harness.write("work/flow.toml", flow);
        let driver = harness.spawn("run work/flow.toml --id demo");
        harness.held("first");
        driver.kill();
        harness.recoup("resume demo").exits(3).says("it reported that its work took effect");
        assert_eq!(harness.lines("ran"), ["a"]);
    }
    let harness = pair(r#"echo '{"committed": true, "tokens": "many"}' > $RECOUP_RESULT"#, "echo twice");
    run(&harness, "[[step]]\nname = 'pay'\nengine = 'a'\nbrief = 'Pay.'", "").exits(3);
    assert_eq!(harness.gate()["diagnosis"], "in-doubt");
}

#[test]
fn what_another_step_writes_between_two_attempts_is_not_the_engines_work() {
    let all = [("a", "exit 1"), ("b", "exit 1"), ("c", "echo done")];
    let harness = cards(&all.map(|(name, run)| card(name, run)).concat());
    let flow = "[[step]]\nname = 'ask'\nengine = ['a', 'b', 'c']\nbrief = 'Go.'\n\
        [[step]]\nname = 'write'\nneeds = []\nrun = 'echo write >> $HOME/ran; touch made'";
    run(&harness, flow, "--jobs 1").exits(0);
    assert_eq!(harness.lines("ran").len(), 4);
}

#[test]
fn an_export_grows_in_step_with_the_attempts_and_still_explains_from_all_of_them() {
    let harness = pair("exit 1", "exit 1");
    run(&harness, "step = [{ name = 'work', engine = 'a', brief = 'Work.' }]", "").exits(3);
    let mut sizes = Vec::new();
    for gate in 1..=6 {
        harness.recoup(&format!("respond demo:{gate} retry --resume")).exits(3);
        sizes.push(harness.recoup("export demo").exits(0).stdout.matches(r#""took""#).count());
    }
    assert_eq!(sizes[5] - sizes[4], sizes[1] - sizes[0]);
    harness.write("demo.jsonl", harness.recoup("export demo").stdout);
    let routed = harness.lines("demo.jsonl").iter().rposition(|line| line.contains(r#""routed""#)).unwrap();
    let explained = harness.recoup(&format!("explain demo.jsonl {}", routed + 1)).exits(0);
    explained.says("8 of 3 attempts are used");
}
