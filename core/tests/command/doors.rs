//! Permissions, denials, lateness and `stall`. The built-in doors run programs that play the courts' recordings.

use crate::dispatch::{card, cards, dispatch, endings};
use crate::harness::{Harness, Said, with_enough_time};
use serde_json::json;
use std::fs;
use std::os::unix::fs::PermissionsExt;

/// Notes its arguments and prints a recording. At a `stop` it waits, and prints the rest when it is told to end.
const PLAYER: &str = r#"#!/bin/sh
echo "$*" > "$HOME/args"
play() { sed -n "$1" "$HOME/recording" > "$HOME/part"; sed -n 's/^err //p' "$HOME/part" >&2; sed -n 's/^out //p' "$HOME/part"; }
eval "$ALSO"
trap 'play "/^stop$/,\$p"; exit 0' TERM
play '1,/^stop$/p'
if grep -qx stop "$HOME/recording"; then sh "$HOME/hold" "$HOME/engine" & wait; fi
"#;

fn recording(door: &str, case: &str) -> String {
    fs::read_to_string(format!("{}/../fixtures/courts/{door}/{case}.txt", env!("CARGO_MANIFEST_DIR")))
        .unwrap()
}

/// A repository whose engine `a` is a built-in door that plays a case, and whose engine `b` answers.
fn court(door: &str, case: &str, more: &str) -> Harness {
    let harness = cards(&format!("{}[engine.a]\ndoor = '{door}'\n{more}\n", card("b", "echo done")));
    harness.write("recording", recording(door, case));
    harness.write(&format!("bin/{door}"), PLAYER);
    fs::set_permissions(harness.path(&format!("bin/{door}")), fs::Permissions::from_mode(0o755)).unwrap();
    let begin = "git init -q && git add . && git -c user.name=t -c user.email=t@example.invalid commit -qm 0";
    Said::by(harness.program("sh").args(["-c", begin]).current_dir(harness.path("work"))).exits(0);
    harness
}

fn play(harness: &Harness, words: &str) -> Said {
    let mut command =
        harness.command(&format!("dispatch --ledger ../.recoup --job demo --engine a,b go {words}"));
    let path = format!("{}:{}", harness.path("bin").display(), std::env::var("PATH").unwrap());
    Said::by(command.env("PATH", path).current_dir(harness.path("work")))
}

#[test]
fn only_isolation_allows_edits_and_only_if_the_card_is_silent() {
    let cases = [
        ("codex", "", "--isolate", "--json --sandbox workspace-write"),
        ("codex", "", "", "--json"),
        ("codex", "args = ['-m', 'x']", "--isolate", "--json --sandbox workspace-write -m x"),
        ("codex", "args = ['-sread-only']", "--isolate", "--json -sread-only"),
        ("codex", "args = ['-c', 'sandbox_mode=read-only']", "--isolate", "--json -c sandbox_mode=read-only"),
        ("codex", "args = ['--profile', 'safe']", "--isolate", "--json --profile safe"),
        ("claude", "", "--isolate", "--verbose --permission-mode acceptEdits"),
        ("claude", "", "", "--verbose"),
        ("claude", "args = ['--permission-mode=plan']", "--isolate", "--verbose --permission-mode=plan"),
        ("claude", "args = ['--allowedTools', 'Bash']", "--isolate", "acceptEdits --allowedTools Bash"),
        ("claude", "args = ['--allowedTools', 'Edit(a)']", "--isolate", "--verbose --allowedTools Edit(a)"),
        ("claude", "args = ['--settings', 'mine.json']", "--isolate", "--verbose --settings mine.json"),
        ("gemini", "", "--isolate", "stream-json --approval-mode auto_edit"),
        ("gemini", "args = ['-y']", "--isolate", "stream-json -y"),
        ("opencode", "", "--isolate", "--log-level ERROR"),
    ];
    for (door, more, words, end) in cases {
        let harness = court(door, "success", more);
        play(&harness, words).exits(0);
        assert!(harness.read("args").trim_end().ends_with(end), "{more} {words}: {}", harness.read("args"));
    }
}

#[test]
fn an_engine_that_was_denied_its_edit_is_a_sick_door_with_a_remedy() {
    let cases = [
        ("codex", "patch-not-permitted", "workspace-write", "apply_patch /scratch/project/notes.txt"),
        ("claude", "edit-not-permitted", "acceptEdits", "Write notes.txt"),
        ("gemini", "edit-not-permitted", "auto_edit", "write_file notes.txt"),
        ("opencode", "edit-not-permitted", "OPENCODE_PERMISSION", "write notes.txt"),
    ];
    for (door, case, remedy, denial) in cases {
        let harness = court(door, case, "");
        let text = play(&harness, "").exits(1).stdout;
        assert!(text.contains(remedy) && text.contains(&format!("\n   denied: {denial}\n")), "{text}");
        let job = play(&harness, "--json").exits(1).json();
        assert_eq!((endings(&job), &job["chain"][0]["denials"]), (vec!["door-sick"], &json!([denial])));
        harness.recoup("replay demo").exits(0);
        harness.write("record.jsonl", harness.recoup("export demo").exits(0).stdout);
        harness.recoup("replay record.jsonl").exits(0).says(denial);
    }
}

#[test]
fn a_denial_is_only_reported_if_the_card_chose_its_mode_or_no_edit_was_lost() {
    let cases = [
        ("edit-not-permitted", "args = ['--permission-mode', 'plan']", "denied: Write notes.txt"),
        ("command-not-permitted", "", "denied: Bash npm test"),
    ];
    for (case, more, line) in cases {
        let said = play(&court("claude", case, more), "").exits(0).says(line);
        assert_eq!(said.stdout.trim_end(), "The answer is 42.");
    }
}

#[test]
fn after_a_denied_edit_the_folder_tells_whether_a_command_made_the_change() {
    for (also, ending) in [("echo 1 > notes.txt", "finished"), ("true", "door-sick")] {
        for words in ["--json", "--json --isolate"] {
            let harness = court("claude", "edit-not-permitted", &format!("env = {{ ALSO = '{also}' }}"));
            let ran = recording("claude", "long-tool");
            let command: Vec<_> = ran.lines().filter(|line| line.contains("toolu_")).collect();
            harness.write("recording", format!("run\n{}\n{}", command.join("\n"), harness.read("recording")));
            assert_eq!(endings(&play(&harness, words).json()), [ending], "{also} {words}");
        }
    }
}

#[test]
fn any_door_may_report_denials_which_are_masked_and_bounded_and_outlast_a_critique() {
    let denials: Vec<_> = (0..30).map(|n| format!("curl {n} hunter22")).collect();
    let harness =
        Harness::with("[[step]]\nname = 'job'\nengine = 'a'\nbrief = 'go'\nverify = 'false'\niterations = 2");
    harness.write("said.json", json!({ "denials": denials }).to_string());
    harness
        .write("engines.toml", card("a", "cp said.json $RECOUP_RESULT; echo x") + "env = { K = 'hunter22' }");
    let run = harness.start();
    run.until_it_says("demo:1");
    let kept = harness.status()["steps"][0]["chain"][0]["denials"].clone();
    assert_eq!(kept, json!((0..20).map(|n| format!("curl {n} [secret]")).collect::<Vec<_>>()));
}

#[test]
fn claude_that_is_stopped_while_a_command_runs_in_the_background_has_timed_out() {
    let harness = court("claude", "stopped-in-the-background", "timeout = '2s'");
    assert_eq!(endings(&play(&harness, "--json").exits(0).json()), ["timeout", "finished"]);
}

#[test]
fn a_result_that_is_printed_after_the_stop_changes_no_ending() {
    let result = r#"out {"type":"result","is_error":false,"result":"Late."}"#;
    let cases = [
        ("stopped-waiting", "timeout = '1s'", "timeout"),
        ("stopped-waiting", "stall = '1s'", "died"),
        ("retrying-rate-limit", "", "exhausted"),
    ];
    for (case, more, ending) in cases {
        let harness = court("claude", case, more);
        harness.write("recording", format!("{}{result}\n", harness.read("recording")));
        assert_eq!(endings(&play(&harness, "--json").exits(0).json()), [ending, "finished"], "{case} {more}");
    }
}

const SILENT: &str = "echo begun; sh $HOME/hold $HOME/engine";

#[test]
fn a_silent_engine_has_died_and_an_equal_one_follows() {
    for (stall, words) in [("stall = '300ms'", ""), ("stall = '1h'", "--stall 300ms")] {
        let harness = cards(&format!("{}{stall}\n{}", card("a", SILENT), card("b", "echo done")));
        let job = dispatch(&harness, &format!("--engine a,b go --json {words}")).json();
        assert_eq!(endings(&job)[0], "died");
        assert_eq!(job["chain"][0]["reason"], "it stalled: it gave no sign of life for 300ms");
        assert_eq!(job["chain"][1]["rerouted_from"], "a");
        harness.recoup("replay demo").exits(0);
    }
    dispatch(&cards(&card("a", SILENT)), "--engine a go --stall 0s").exits(2).says("stall");
}

#[test]
fn either_stream_and_the_result_file_are_signs_of_life() {
    let lives = ["printf .", "printf . >&2", "echo {} > $RECOUP_RESULT"].map(|sign| {
        let work = format!("for i in $(seq 25); do {sign}; sleep 0.2; done; echo done");
        let harness = cards(&format!("{}stall = '3s'", card("a", &work)));
        (crate::dispatch::start(&harness, "--engine a go"), harness)
    });
    for (job, _harness) in lives {
        job.finish().exits(0);
    }
}

#[test]
fn a_stalled_engine_keeps_an_ending_that_it_gave_before_and_cannot_vouch_for_more() {
    let says = |said: &str| format!("echo '{said}' > $RECOUP_RESULT");
    let recants = format!("recant() {{ {}; exit; }}; trap recant TERM", says(r#"{"ending":"finished"}"#));
    let cases = [(says(r#"{"ending":"refused"}"#), "refused"), (says(r#"{"committed":false}"#), "died")];
    for (first, ending) in cases {
        let door = card("a", &format!("{recants}; {first}; {SILENT} & wait"));
        with_enough_time(|limit| {
            let harness = cards(&format!("{door}{}", card("b", "echo done")));
            let said = dispatch(&harness, &format!("--engine a,b go --json --irreversible --stall {limit}"));
            harness.held_in_time("engine")?;
            let job = said.exits(1).json();
            assert_eq!((endings(&job), &job["stop"]["reason"]), (vec![ending], &json!("committed")));
            Ok(())
        });
    }
}

#[test]
fn a_stall_is_recorded_with_its_run_and_can_be_reloaded() {
    let flow = |stall: &str| {
        let wait = "[[step]]\nname = 'wait'\nrun = 'sh hold wait'\n";
        format!("{wait}[[step]]\nname = 'job'\nengine = 'a'\nbrief = 'go'\n{stall}")
    };
    let cases = [
        ("stall = '200ms'", "", "", "200ms"),
        ("", "", "", "300ms"),
        ("stall = '1h'", "stall = '400ms'", "--reload", "400ms"),
    ];
    for (first, edited, reload, applied) in cases {
        let harness = Harness::with(&flow(first));
        harness.write("engines.toml", card("a", SILENT) + "stall = '300ms'");
        let run = harness.start();
        harness.held("wait");
        run.kill();
        harness.release("wait");
        harness.write("flow.toml", flow(edited));
        harness.write("engines.toml", card("a", SILENT));
        harness
            .spawn(&format!("resume demo {reload}"))
            .until_it_says(&format!("no sign of life for {applied}"));
    }
}

fn run_under_a_limit(harness: &Harness, words: &str) -> Said {
    harness.write("work/flow.toml", "budget.cost = 5\nstep = [{ name = 'fix', engine = 'a', brief = 'go' }]");
    let path = format!("{}:{}", harness.path("bin").display(), std::env::var("PATH").unwrap());
    let mut command = harness.command(&format!("{words} --ledger ../.recoup"));
    Said::by(command.env("PATH", path).current_dir(harness.path("work")))
}

#[test]
fn claude_is_given_what_is_left_and_reaching_that_is_over_budget() {
    let harness = court("claude", "spending-limit", "");
    run_under_a_limit(&harness, "run flow.toml --id demo").exits(3);
    assert!(harness.read("args").contains("--max-budget-usd 5"), "{}", harness.read("args"));
    assert_eq!(harness.gate()["diagnosis"], "over-budget");
    harness.write("recording", recording("claude", "success"));
    run_under_a_limit(&harness, "respond demo:1 grant 9 --resume").exits(0);
}

#[test]
fn a_cards_price_turns_tokens_into_a_cost() {
    let harness = court("codex", "success", "price = { input = 1000, cached = 1000, output = 1000 }");
    let run = run_under_a_limit(&harness, "run flow.toml --id demo --json").exits(0).json();
    let tokens = run["steps"][0]["chain"][0]["tokens"].as_f64().unwrap();
    assert!(tokens > 0.0 && run["cost"] == tokens / 1000.0, "{run}");
}
