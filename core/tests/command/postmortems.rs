//! `explain`, `replay --set`, `status --at`, `logs` and `stats`.

use crate::harness::{Harness, Said, wait_until};
use serde_json::json;

/// A harness with the two worked post-mortems, and no ledger.
pub fn reader() -> Harness {
    let harness = Harness::new();
    harness.write("storm.jsonl", include_str!("../../../fixtures/postmortems/storm.jsonl"));
    harness.write("exhaustion.jsonl", include_str!("../../../fixtures/postmortems/exhaustion.jsonl"));
    harness
}

#[test]
fn the_manual_walks_through_both_as_they_are() {
    let harness = reader();
    crate::readme::follow(&harness, include_str!("../../../docs/postmortems.md"));
    assert!(!harness.has(".recoup"));
}

#[test]
fn the_fixtures_can_be_recorded_again() {
    let harness = Harness::new();
    let script = concat!(env!("CARGO_MANIFEST_DIR"), "/../fixtures/postmortems/record.sh");
    Said::by(harness.program(script).arg(env!("CARGO_BIN_EXE_recoup"))).exits(0);
    harness.recoup("status storm.jsonl").exits(0).says("cost 40.00").says("the breaker tripped");
    harness.recoup("replay exhaustion.jsonl").exits(0).says("no suitable engine is left");
}

#[test]
fn a_breaker_trip_is_explained_with_both_generations() {
    let harness = reader();
    insta::assert_snapshot!(harness.recoup("explain storm.jsonl").exits(0).stdout);
    let decisions = harness.recoup("explain storm.jsonl 33 --json").exits(0).json();
    assert_eq!(decisions[0]["rule"]["name"], "one-shot consumption");
    assert_eq!(decisions[0]["facts"].as_array().unwrap().last().unwrap()["from"], json!([29, 31]));
    harness.recoup("explain storm.jsonl 30").exits(2).says("the nearest that does is #29");
}

#[test]
fn status_shows_a_checkpoint_as_it_stood() {
    let harness = reader();
    let then = harness.recoup("status storm.jsonl --at 29 --json").exits(0).json();
    assert_eq!(
        (&then["status"], &then["cost"], &then["gates"][0]["id"]),
        (&json!("parked"), &json!(24.4), &json!("storm:1"))
    );
    assert_eq!(then["spending"]["steps"]["repair"]["attempts_without_cost"], 0);
    harness.recoup("status storm.jsonl --at 99").exits(2).says("has only 47 commits");
}

#[test]
fn what_if_reports_the_first_change_and_claims_nothing_beyond() {
    let harness = reader();
    let change = |set: &str| {
        harness.recoup(&format!("replay storm.jsonl --json --set {set}")).exits(0).json()["change"].clone()
    };
    for (set, seq, cost) in
        [("generations=2", 22, 23.4), ("repair.generations=1", 15, 31.2), ("cost=20", 28, 15.6)]
    {
        let change = change(set);
        assert_eq!((&change["seq"], &change["spent_after"]["cost"]), (&json!(seq), &json!(cost)), "{set}");
    }
    assert_eq!(change("timeout=5s")["course"], "stops-sooner");
    for (set, course) in [("attempts=4", "goes-further"), ("backoff=1m", "differs")] {
        assert_eq!(
            (&change(set)["course"], &change(set)["spent_after"]),
            (&json!(course), &json!(null)),
            "{set}"
        );
    }
    for set in ["generations=5", "cost=none", "cost=40.01", "escalations=0", "iterations=1", "timeout=1h"] {
        assert_eq!(change(set), json!(null), "{set}");
    }
    for (set, message) in [
        ("atempts=1", "`attempts`?"),
        ("attempts=0", "from 1"),
        ("nope.attempts=1", "no step nope"),
        ("a.cost=1", "whole run"),
    ] {
        harness.recoup(&format!("replay storm.jsonl --set {set}")).exits(2).says(message);
    }
}

/// Three runs, whose one step passes at its first try, at its third, and never.
fn three_runs() -> Harness {
    let harness = Harness::with(
        r#"budget.backoff = "1ms"
        [[step]]
        name = "fetch"
        run = '''echo '{"cost": 1}' > $RECOUP_RESULT; echo "pid $$: HTTP 503" >&2; [ $RECOUP_ATTEMPT = $RECOUP_INPUT_PASSES ]'''"#,
    );
    for (passes, exit) in [(1, 0), (3, 0), (9, 3)] {
        harness.recoup(&format!("run flow.toml --id r{passes} --input passes={passes}")).exits(exit);
    }
    harness
}

#[test]
fn a_budget_can_be_chosen_from_every_run_of_a_ledger() {
    let harness = three_runs();
    harness.recoup("replay --all").exits(0).says("agrees for 3 runs");
    let said = harness
        .recoup("replay --all --set attempts=2")
        .exits(0)
        .says("Of 3 runs: 1 unchanged, 2 stop sooner");
    said.says("spend 2 attempts").says("at a cost of 2.00, and 1 of them completed");
    assert_eq!(
        harness.recoup("replay --all --set attempts=4 --json").exits(0).json()["changes"][0]["run"],
        "r9"
    );
}

#[test]
fn stats_count_signatures_attempts_and_waits() {
    let harness = three_runs();
    harness.recoup("respond r9:1 retry --resume").exits(3);
    let stats = harness.recoup("stats --json").exits(0).json();
    assert_eq!(
        (&stats["signatures"][0]["failures"], &stats["signatures"][0]["runs"]),
        (&json!(6), &json!(2))
    );
    assert_eq!(stats["steps"], json!([{"step": "fetch", "attempts": 8, "repeats": 5, "most": 4}]));
    assert_eq!((&stats["gates"][0]["answered"], &stats["gates"][0]["open"]), (&json!(1), &json!(1)));
    harness.recoup("stats").exits(0).says("HTTP 503");
}

#[test]
fn logs_show_every_iteration_also_of_a_lost_attempt_and_stay_harmless() {
    let harness = Harness::with(
        r#"budget.backoff = "1ms"
        [[step]]
        name = "draft"
        run = '''echo "draft $RECOUP_ITERATION $RECOUP_INPUT_TOKEN"; printf '\033]0;x\007\n' >&2; [ $RECOUP_ATTEMPT = 2 ] || sh hold first'''
        verify = "grep -q 'draft 2' || { echo too short; exit 1; }""#,
    );
    let driver = harness.spawn("run flow.toml --id demo --input token=hunter22");
    harness.held("first");
    wait_until("the output shows", || harness.recoup("logs demo").stdout.contains("err |"));
    driver.kill();
    harness.recoup("resume demo").exits(0);
    insta::assert_snapshot!(harness.recoup("logs demo draft").exits(0).stdout, @r"
    == draft, attempt 1, iteration 1
    out | draft 1 [secret]
    err | \u{1b}]0;x\u{7}
    --> lost

    == draft, attempt 2, iteration 1
    out | draft 1 [secret]
    err | \u{1b}]0;x\u{7}
    critique | too short
    --> not accepted

    == draft, attempt 2, iteration 2
    out | draft 2 [secret]
    err | \u{1b}]0;x\u{7}
    --> completed
    ");
    assert_eq!(harness.status()["spending"]["attempts"][0]["seconds"], json!(null));
    harness.recoup("logs demo drat").exits(2).says("did you mean `draft`?");
}

#[test]
fn following_shows_each_line_once_as_it_comes() {
    let harness = Harness::with(
        "[[step]]\nname = 'a'\nrun = 'echo one; sh hold a; echo two'\n[[step]]\nname = 'b'\nrun = 'echo three'",
    );
    let driver = harness.start();
    harness.held("a");
    let follower =
        crate::harness::Running::start(harness.program("sh").args(["-c", "recoup logs demo --follow >&2"]));
    follower.until_it_says("one");
    harness.release("a");
    driver.finish().exits(0);
    let said = follower.finish().exits(0).stderr;
    assert_eq!(
        said.lines().filter_map(|line| line.strip_prefix("out | ")).collect::<Vec<_>>(),
        ["one", "two", "three"]
    );
}

#[test]
fn control_sequences_stay_harmless_whoever_wrote_them() {
    const WORDS: &str = "a\x1b[2J\u{9b}2J\x07\u{202e}\x7fz";
    let harness =
        Harness::with("step = [{ name = 'a', run = 'cat words; cat words >&2; false', attempts = 1 }]");
    harness.write("words", WORDS);
    harness.run().exits(3);
    Said::by(
        harness.command("respond demo:1 instruct --resume").args([WORDS, "--by", WORDS, "--note", WORDS]),
    )
    .exits(3);
    let export = harness.recoup("export demo").exits(0).stdout;
    let mut forged = (recoup::replay::read_export(export.as_bytes()).unwrap(), Vec::new());
    forged.0.commits[3].events.pop();
    recoup::replay::write_export(&forged.0, &mut forged.1).unwrap();
    harness.write("forged.jsonl", forged.1);
    harness
        .write("edited.jsonl", export.replace("attempt-failed", &json!(WORDS).to_string().replace('"', "")));
    let commands = "status demo, status demo --at 4, history demo, explain demo, explain demo 6, logs demo, stats, \
        report demo, replay demo --set escalations=0, replay --all --set attempts=2, replay forged.jsonl, replay edited.jsonl";
    let mut shown = 0;
    for command in commands.split(", ").flat_map(|command| [command.to_owned(), format!("{command} --json")])
    {
        let Said { stdout, stderr, .. } = harness.recoup(&command);
        let said = stdout + &stderr;
        assert!(!said.contains(['\x1b', '\u{9b}', '\x07', '\u{202e}', '\x7f']), "{command}: {said:?}");
        shown += usize::from(said.contains("2J"));
    }
    assert!(shown >= 18, "only {shown} commands showed the words");
    assert_eq!(harness.recoup("logs demo --json").json()[0]["stderr"], WORDS);
}

#[test]
fn a_script_with_a_runs_name_does_not_hide_the_run() {
    let harness = Harness::with("step = [{ name = 'work', run = 'true' }]");
    harness.write("demo", "recoup run flow.toml --id demo");
    harness.run().exits(0);
    assert_eq!(harness.status()["status"], "completed");
    harness.recoup("replay ./demo").exits(2).says("line 1");
}

#[test]
fn an_attempt_in_place_of_an_iteration_is_not_said_to_save_anything() {
    let harness =
        Harness::with("step = [{ name = 'work', run = 'echo $RECOUP_ITERATION', verify = 'grep 2' }]");
    harness.run().exits(0);
    let said = harness.recoup("replay demo --set iterations=1").exits(0).says("again in");
    assert!(!said.stdout.contains("sooner"), "{}", said.stdout);
}
