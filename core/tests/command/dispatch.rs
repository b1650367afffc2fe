//! `dispatch` and `engines`, with doors that are real commands.

use crate::harness::{Harness, Running, Said, wait_until, with_enough_time};
use rustix::process::Signal;
use serde_json::{Value, json};

/// A harness whose engine `a` runs `first`, and falls back on `b`, which runs `second`.
///
/// Jobs work in `work/`. The engines note their names outside it, in `ran`.
pub fn pair(first: &str, second: &str) -> Harness {
    cards(&format!("{}fallback = ['b']\n{}", card("a", first), card("b", second)))
}

pub fn card(name: &str, run: &str) -> String {
    format!("[engine.{name}]\nrun = '''echo {name} >> $HOME/ran; {run} '''\n")
}

pub fn cards(cards: &str) -> Harness {
    let harness = Harness::new();
    harness.write("work/engines.toml", cards);
    harness
}

pub fn start(harness: &Harness, words: &str) -> Running {
    let mut command = harness.command(&format!("dispatch --ledger ../.recoup --job demo {words}"));
    Running::start(command.current_dir(harness.path("work")))
}

#[track_caller]
pub fn dispatch(harness: &Harness, words: &str) -> Said {
    start(harness, words).finish()
}

pub fn endings(job: &Value) -> Vec<&str> {
    job["chain"].as_array().unwrap().iter().map(|link| link["ending"].as_str().unwrap()).collect()
}

#[test]
fn the_caller_gets_the_result_of_the_engine_that_finished() {
    let harness = pair("echo half an answer; echo down >&2; exit 1", "tr a-z A-Z");
    assert_eq!(dispatch(&harness, "--engine a hello").exits(0).stdout, "HELLO");
    let again = dispatch(&harness, "--engine a hello --json").exits(0).json();
    assert_eq!(
        (&again["status"], &again["result"], &again["stop"]),
        (&json!("finished"), &json!("HELLO"), &json!(null))
    );
    assert_eq!(
        (&again["chain"][0]["reason"], &again["chain"][1]["rerouted_from"]),
        (&json!("down (exit 1)"), &json!("a"))
    );
    assert_eq!(harness.lines("ran"), ["a", "b"]);
    dispatch(&harness, "--engine a goodbye").exits(2).says("brief");
    harness.recoup("replay demo").exits(0);
}

#[test]
fn engines_that_fall_back_on_each_other_run_once_each() {
    let harness =
        cards(&format!("{}fallback = 'b'\n{}fallback = 'a'", card("a", "exit 1"), card("b", "true")));
    let job = dispatch(&harness, "--engine a go --json").exits(1).json();
    assert_eq!((endings(&job), &job["stop"]["reason"]), (vec!["died", "died"], &json!("no-fit-engine")));
    assert_eq!(job["chain"][1]["reason"], "it stopped without a result");
    dispatch(&harness, "--engine a go")
        .exits(1)
        .says("1  a  died")
        .says("2  b  died")
        .says("nothing was run");
    assert_eq!(harness.lines("ran"), ["a", "b"]);
}

#[test]
fn a_fallback_with_no_card_is_named() {
    let harness = cards(&format!("{}fallback = 'claude'", card("a", "echo out of luck >&2; exit 3")));
    let said = dispatch(&harness, "--engine a go").exits(1);
    let took = regex_lite::Regex::new(r"after \S+:").unwrap();
    insta::assert_snapshot!(took.replace(&said.stdout, "after [time]:"), @r"
    The job demo failed.
    1  a  died after [time]: out of luck (exit 3)
       passed over claude: it has no card
    Stopped: no suitable engine is left.
    What would let it go on: a card for claude: [engine.claude].
    ");
    harness
        .recoup("engines --engines work/engines.toml")
        .exits(0)
        .says("a falls back on claude, which has no card");
}

#[test]
fn a_stalled_engine_times_out_and_only_a_bigger_one_follows() {
    let stall = "sh $HOME/hold $HOME/stall";
    let ceilings = [("a", stall, "300ms"), ("same", "echo no", "300ms"), ("big", "echo done", "1m")];
    let harness = cards(
        &ceilings.map(|(name, run, limit)| format!("{}timeout = '{limit}'\n", card(name, run))).concat(),
    );
    let job = dispatch(&harness, "--engine a,same,big go --json").exits(0).json();
    assert_eq!(endings(&job), ["timeout", "finished"]);
    assert_eq!(job["chain"][1]["passed_over"][0]["engine"], "same");
}

#[test]
fn a_doors_word_counts_whatever_its_exit_and_an_answer_is_never_read() {
    let limit =
        r#"echo Try later; echo '{"ending": "exhausted", "cost": 0.25, "tokens": 9}' > $RECOUP_RESULT"#;
    let harness = pair(limit, "echo See lines 418-429 on the quota");
    let job = dispatch(&harness, "--engine a go --json").exits(0).json();
    assert_eq!(endings(&job), ["exhausted", "finished"]);
    assert_eq!(
        (&job["chain"][0]["cost"], &job["chain"][0]["tokens"], &job["chain"][1]["cost"]),
        (&json!(0.25), &json!(9), &json!(null))
    );
}

#[test]
fn an_engine_that_reads_to_the_end_gets_the_brief_and_end_of_file() {
    let harness = pair("cat; cat; wc -c", "true");
    harness.write("brief", "é".repeat(200_000));
    let script = "cd work && recoup dispatch --ledger ../.recoup --engine a - < ../brief";
    let said = Said::by(harness.program("sh").args(["-c", script])).exits(0);
    assert!(said.stdout == harness.read("brief") + "0\n");
}

#[test]
fn an_engine_that_lingers_after_its_result_has_finished() {
    let result =
        r#"{"type":"result","subtype":"success","is_error":false,"result":"All done","total_cost_usd":0.5}"#;
    let harness = cards("[engine.a]\ndoor = 'claude'\nenv.PATH = '..:/usr/bin:/bin'");
    harness.write("claude", format!("#!/bin/sh\necho '{result}'\nexec sh $HOME/hold $HOME/linger"));
    Said::by(harness.program("chmod").args(["+x", "claude"])).exits(0);
    let job = dispatch(&harness, "--engine a go --json").exits(0).json();
    assert_eq!((&job["result"], &job["chain"][0]["cost"]), (&json!("All done"), &json!(0.5)));
    assert!(!harness.held("linger").lives());

    let says_so = r#"echo Done; echo '{"ending": "finished"}' > $RECOUP_RESULT; sh $HOME/hold $HOME/linger"#;
    with_enough_time(|limit| {
        let harness = cards(&format!("{}timeout = '{limit}'", card("a", says_so)));
        let said = dispatch(&harness, "--engine a go");
        harness.held_in_time("linger")?;
        assert_eq!(said.exits(0).stdout, "Done\n");
        Ok(())
    });
}

#[test]
fn a_sick_door_ends_the_job_at_once() {
    for sickness in
        ["no-such-engine", "echo '{' > $RECOUP_RESULT", r#"echo '{"endng": "died"}' > $RECOUP_RESULT"#]
    {
        let harness = pair(sickness, "echo hidden");
        assert_eq!(dispatch(&harness, "--engine a go --json").exits(1).json()["stop"]["reason"], "door-sick");
        assert_eq!(harness.lines("ran"), ["a"]);
    }
}

#[test]
fn no_process_of_a_failed_engine_outlives_its_attempt() {
    let escape = "(setsid env -i /bin/sh $HOME/hold $HOME/daemon &); until [ -e $HOME/daemon.pid ]; do sleep 0.01; done; exit 1";
    let harness = pair(escape, "sh $HOME/hold $HOME/second; echo done");
    let job = start(&harness, "--engine a go");
    harness.held("second");
    assert!(!harness.held("daemon").lives());
    harness.release("second");
    job.finish().exits(0);
}

#[test]
fn a_crash_charges_the_lost_attempt_and_refills_nothing() {
    let harness =
        pair(r#"echo '{"cost": 2}' > $RECOUP_RESULT; (sh $HOME/hold $HOME/first &); sleep 60"#, "exit 1");
    let job = start(&harness, "--engine a go");
    let orphan = harness.held("first");
    dispatch(&harness, "--engine a go").exits(5);
    job.kill();
    let job = dispatch(&harness, "--engine a,b --max-attempts 9 go --json").exits(1).json();
    assert_eq!((endings(&job), &job["chain"][0]["cost"]), (vec!["died", "died"], &json!(2.0)));
    assert!(!orphan.lives());
    assert_eq!(harness.lines("ran"), ["a", "b"]);
}

#[test]
fn an_operator_cancels_by_signal_or_by_command() {
    for by_signal in [true, false] {
        let harness = pair("sh $HOME/hold $HOME/first", "echo never");
        let job = start(&harness, "--engine a go --json");
        let engine = harness.held("first");
        if by_signal {
            job.signal(Signal::INT)
        } else {
            _ = harness.recoup("cancel demo").exits(0)
        }
        assert_eq!(endings(&job.finish().exits(if by_signal { 130 } else { 1 }).json()), ["cancelled"]);
        wait_until("the engine is gone", || !engine.lives());
        dispatch(&harness, "--engine a go").exits(1).says("cancelled");
        assert_eq!(
            (harness.lines("ran"), &harness.status()["status"]),
            (vec!["a".into()], &json!("cancelled"))
        );
        harness.recoup("replay .recoup/reroutes/demo.jsonl").exits(0);
    }
}

#[test]
fn the_flags_reach_the_filters() {
    let refuses = r#"echo '{"ending": "refused"}' > $RECOUP_RESULT"#;
    let all = [
        ("open", "true", ""),
        ("blind", "true", "guarantees = 'safe'\nlacks = 'vision'"),
        ("strict", refuses, "guarantees = 'safe'\nfences = 'medical'"),
        ("clinic", "echo done", "guarantees = 'safe'\nclears = 'medical'"),
    ];
    let harness = cards(&all.map(|(name, run, facts)| format!("{}{facts}\n", card(name, run))).concat());
    dispatch(&harness, "--engine open,blind,strict,clinic --require safe --need vision --touches medical go")
        .exits(0);
    assert_eq!(harness.lines("ran"), ["strict", "clinic"]);
    for (flags, stop) in [
        ("--max-attempts 1", "attempts-spent"),
        ("--irreversible", "committed"),
        ("--wall 1ms", "wall-spent"),
    ] {
        let job = dispatch(&pair("sleep 0.1; exit 1", "echo done"), &format!("--engine a {flags} go --json"));
        assert_eq!(job.exits(1).json()["stop"]["reason"], stop);
    }
}

#[test]
fn the_record_replays_with_no_ledger_and_a_forged_one_does_not() {
    let harness = pair("exit 1", "echo done");
    dispatch(&harness, "--engine a go").exits(0);
    let record = harness.read(".recoup/reroutes/demo.jsonl");
    let lines: Vec<Value> = record.lines().map(|line| serde_json::from_str(line).unwrap()).collect();
    assert_eq!(
        (&lines[1]["engine"], &lines[1]["rerouted_from"], &lines[1]["ending"]),
        (&json!("b"), &json!("a"), &json!("finished"))
    );
    let elsewhere = Harness::new();
    let replay = |text: String| {
        elsewhere.write("job.jsonl", text);
        elsewhere.recoup("replay job.jsonl")
    };
    replay(format!("\u{feff}\r\n{}", record.replace('\n', "\r\n"))).exits(0).says("2 attempts of demo");
    assert!(!replay(record.clone()).stdout.contains("Stopped"));
    replay(record.replacen("\"max_attempts\":3", "\"max_attempts\":9", 1))
        .exits(1)
        .says("broken at attempt 2");
    replay(record.replace("\"died\"", "\"door-sick\"")).exits(1).says("the engine is not set up correctly");
    replay(lines[0].to_string()).exits(1).says("cut short");
    replay(lines[1].to_string()).exits(1).says("broken at attempt 1");
    replay(format!("{}\n{{}}", lines[0])).exits(2).says("line 2");
}

#[test]
fn a_mistake_is_named_before_anything_is_spent() {
    let good = card("a", "true");
    let mistakes = [
        (format!("{good}timout = '1m'"), "--engine a go", "did you mean `timeout`?"),
        (format!("{good}timeout = 30"), "--engine a go", "engines.toml:3"),
        (format!("{good}door = 'codex'"), "--engine a go", "both `door` and `run`"),
        (format!("{good}env.PIN = 123456"), "--engine a go", "engines.toml:3: the variable `PIN`"),
        ("[engine.a]\ndoor = 'codx'".into(), "--engine a go", "did you mean `codex`?"),
        ("[engine.a]\n".into(), "--engine a go", "no door"),
        (String::new(), "--engine a go", "there is no card"),
        (good.clone(), "--engine a,claude go", "[engine.claude] with door = \"claude\""),
        (good.clone(), "--engine a --engines gone.toml go", "cannot read gone.toml"),
        (good.clone(), "--engine a --isolate go", "needs a git repository"),
        (good.clone(), "--engine a --max-attempts 0 go", "at least one attempt"),
        (good, "--engine a -", "the brief is empty"),
    ];
    for (file, words, message) in mistakes {
        let harness = cards(&file);
        dispatch(&harness, words).exits(2).says(message);
        assert!(!harness.has("ran") && !harness.has(".recoup"), "{words}");
    }
}

#[test]
fn without_a_file_the_built_in_cards_claim_nothing() {
    let harness = Harness::new();
    harness.write("work/notes", "");
    let cards = harness.recoup("engines --json").exits(0).json();
    assert_eq!([0, 1, 2, 3].map(|place| &cards[place]["engine"]), ["claude", "codex", "gemini", "opencode"]);
    dispatch(&harness, "--engine codex,claude --require sandboxed go")
        .exits(1)
        .says("claude: it does not guarantee sandboxed");
    harness.recoup("dispatch --engine codx go").exits(2).says("did you mean `codex`?");
}

#[test]
fn a_cards_environment_reaches_its_door_and_is_never_recorded() {
    let harness = cards(&format!(
        "{}env = {{ API_KEY = 'hunter22', MODE = 'kumquat' }}",
        card("a", "echo $API_KEY $MODE >&2; echo $MODE > $HOME/mode; exit 1")
    ));
    dispatch(&harness, "--engine a go").exits(1).says("[secret]");
    assert_eq!(harness.lines("mode"), ["kumquat"]);
    Said::by(harness.program("grep").args(["-r", "-e", "hunter22", "-e", "kumquat", ".recoup"])).exits(1);
}

#[test]
fn a_mistake_in_the_cards_shows_no_value() {
    for line in [
        "env.KEY = hunter22",
        "evn = { KEY = 'hunter22' }",
        "env = 'KEY=hunter22'",
        "env = { KEY = 'hunter22', KEY = 'b' }",
    ] {
        let said =
            dispatch(&cards(&(card("a", "true") + line)), "--engine a go").exits(2).says("engines.toml:3: ");
        assert!(!said.stderr.contains("hunter22"), "{}", said.stderr);
    }
}

#[test]
fn a_moved_ledger_still_hears_that_a_lost_attempt_had_landed() {
    for verb in ["copy", "salvage"] {
        let says = r#"echo '{"committed": true}' > $RECOUP_RESULT"#;
        let harness = pair(&format!("{says}; setsid sh $HOME/hold $HOME/first"), "echo done");
        let job = start(&harness, "--engine a go");
        let engine = harness.held("first");
        job.kill();
        harness.recoup(&format!("{verb} .recoup new")).exits(0);
        std::fs::remove_dir_all(harness.path(".recoup")).unwrap();
        std::fs::rename(harness.path("new"), harness.path(".recoup")).unwrap();
        dispatch(&harness, "--engine a go").exits(1).says("it reported that its work took effect");
        assert!(!engine.lives());
    }
}

#[test]
fn the_steps_of_a_recoup_that_a_lost_engine_ran_end_with_it() {
    let harness = pair("cd $HOME; exec recoup run flow.toml --ledger inner", "echo done");
    harness.write("flow.toml", "step = [{ name = 'inner', run = 'sh hold it & wait' }]");
    let job = start(&harness, "--engine a go");
    let inner = harness.held("it");
    job.kill();
    dispatch(&harness, "--engine a go").exits(0);
    assert!(!inner.lives());
}

#[test]
fn one_cards_env_is_masked_when_another_engine_prints_it() {
    let first = card("a", "cat engines.toml >&2; exit 1");
    let harness = cards(&format!("{first}{}env.K = 'hush-card'", card("b", "exit 1")));
    dispatch(&harness, "--engine a go").exits(1);
    assert!(!harness.recoup("logs demo").says("env.K = '[secret]'").stdout.contains("hush"));
}
