//! The corpus of format 1 can be read, checked and moved, and its hashes stay as they were.

use super::{Corpus, hashes};
use crate::harness::{Said, one_in};
use serde_json::{Value, json};
use std::collections::BTreeMap;

/// Asserts that the ledger is sound, and has the recorded runs with not a commit more.
#[track_caller]
fn assert_as_recorded(corpus: &Corpus) {
    let check = corpus.harness.recoup("fsck --json").exits(0).json();
    assert_eq!(check["damage"], json!([]));
    assert_eq!(check["runs"], corpus.runs.len());
    let listed = corpus.harness.recoup("list --json").exits(0).json();
    let statuses: BTreeMap<_, _> =
        rows(&listed).map(|row| (text(&row["run"]), text(&row["status"]))).collect();
    assert_eq!(statuses, corpus.runs.iter().map(|run| (run.id.as_str(), run.status.as_str())).collect());
    for run in corpus.sample() {
        let export = corpus.export_keeps_hashes(run);
        assert_eq!(hashes(&export).len(), run.commits, "{}", run.id);
    }
    assert_pruned_id_is_taken(corpus);
}

#[track_caller]
fn assert_pruned_id_is_taken(corpus: &Corpus) {
    corpus.harness.write("flow.toml", "step = [{ name = 'work', run = 'touch ran' }]");
    let said = corpus.harness.recoup("run flow.toml --id pruned");
    assert!(matches!(said.code, Some(2 | 4)), "{}", said.stderr);
    assert!(!corpus.harness.has("ran"));
}

fn rows(list: &Value) -> impl Iterator<Item = &Value> {
    list.as_array().unwrap().iter()
}

fn text(value: &Value) -> &str {
    value.as_str().unwrap()
}

/// Makes a new ledger with this command, and turns the harness to it.
#[track_caller]
fn move_to(corpus: &mut Corpus, words: &str, ledger: &str) {
    corpus.harness.recoup(&format!("{words} {ledger}")).exits(0);
    corpus.harness.1 = Some(ledger.to_owned());
}

#[test]
fn it_opens_whole_and_replays() {
    for corpus in Corpus::on_both_stores() {
        assert_as_recorded(&corpus);
        corpus.harness.recoup("replay --all").exits(0);
    }
}

#[test]
fn recorded_exports_replay_and_so_do_new_ones() {
    for corpus in Corpus::on_both_stores() {
        for run in corpus.sample() {
            corpus.harness.write("again.jsonl", corpus.export_keeps_hashes(run));
            for file in [&run.export, "again.jsonl"] {
                let replay = corpus.harness.recoup(&format!("replay {file} --json")).exits(0).json();
                assert_eq!(replay["commits"], run.commits, "{}", run.id);
                assert_eq!(replay["status"], run.status, "{}", run.id);
            }
        }
    }
}

#[test]
fn recorded_reroute_records_replay_and_so_do_new_ones() {
    for corpus in Corpus::on_both_stores() {
        let harness = &corpus.harness;
        let files = Said::by(harness.program("find").args(["reroutes", "-type", "f"])).exits(0).stdout;
        assert_eq!(files.lines().count(), 22);
        for file in files.lines().step_by(one_in(4)) {
            // A job's record is `JOB.jsonl`, and a step's is `RUN/STEP.jsonl`.
            let name = file.trim_start_matches("reroutes/").trim_end_matches(".jsonl");
            let again =
                harness.recoup(&format!("export {}", name.replacen('/', " --step ", 1))).exits(0).stdout;
            assert_eq!(again, harness.read(file), "{file}");
            harness.write("again.jsonl", again);
            for file in [file, "again.jsonl"] {
                assert_eq!(harness.recoup(&format!("replay {file} --json")).exits(0).json()["agrees"], true);
            }
        }
    }
}

#[test]
fn every_run_can_be_looked_at() {
    for corpus in Corpus::on_both_stores() {
        let Corpus { harness, runs, .. } = &corpus;
        for run in corpus.sample() {
            let look =
                |command: &str| harness.recoup(&format!("{command} {} --json", run.id)).exits(0).json();
            assert_eq!(look("status")["status"], run.status, "{}", run.id);
            assert_eq!(rows(&look("history")).last().unwrap()["seq"], run.commits, "{}", run.id);
            assert!(look("explain").is_array(), "{}", run.id);
            assert!(text(&look("report")["html"]).contains(&run.id), "{}", run.id);
        }
        assert_eq!(harness.recoup("stats --json").exits(0).json()["runs"], runs.len());
    }
}

#[test]
fn results_and_logs_read_back() {
    for corpus in Corpus::on_both_stores() {
        let harness = &corpus.harness;
        for (run, result) in [("approved", "paid 5"), ("inputs", "12,40"), ("doubt-confirmed", "receipt-7")] {
            assert_eq!(harness.recoup(&format!("resume {run}")).exits(0).stdout.trim(), result);
        }
        let logs = harness.recoup("logs critique --json").exits(0).json();
        let iterations: Vec<_> =
            rows(&logs).map(|log| ["stderr", "critique"].map(|key| text(&log[key]).trim())).collect();
        assert_eq!(
            iterations,
            [["thinking", "trop court ✗"], ["thinking", "trop court ✗"], ["thinking", ""]]
        );
        harness.recoup("logs job-fallback").exits(0).says("out of order");
        harness.recoup("logs py-failed").exits(0).says("ConnectionError: no courier on try 2");
    }
}

#[test]
fn open_gates_have_the_budgets_that_were_left() {
    // A gate, its step, its diagnosis, its state, and the attempts and escalations left.
    let expected = [
        "approval:1 ask approval parked 3 2",
        "breaker:1 sub deterministic parked 1 0",
        "cost:1 draft over-budget parked 2 2",
        "deterministic:1 work deterministic escalated 2 1",
        "doubt:1 pay in-doubt escalated 2 1",
        "engine-landed:1 ask in-doubt escalated 2 1",
        "engine:1 ask transient escalated 1 1",
        "foreach:1 bill/2 data-gap escalated 2 1",
        "foreach:2 bill/4 transient escalated 0 1",
        "gap:1 work data-gap escalated 2 1",
        "generated:1 plan/new data-gap parked 0 0",
        "generations:1 sub transient escalated 0 1",
        "kept:1 sub/mail transient escalated 0 1",
        "ladder:1 work transient parked 0 0",
        "long:1 work data-gap escalated 2 1",
        "nested:2 sub/bill/3 deterministic escalated 1 1",
        "nested:3 sub/bill/2 deterministic escalated 0 0",
        "past-deadline:1 work transient escalated 2 1",
        "py-approval:1 ask approval parked 3 2",
        "py-engine:1 ask approval parked 3 2",
        "py-failed:1 ship transient escalated 0 1",
        "py-gap:1 title data-gap escalated 2 1",
        "py-sub-approval:1 checkout/ask approval parked 3 2",
        "py-sub-failed:1 order transient escalated 0 1",
        "reloaded:1 work transient escalated 0 1",
        "timeout:1 work timeout escalated 1 1",
        "transient:1 work transient escalated 0 1",
        "undo:1 ask approval parked 3 2",
    ];
    for corpus in Corpus::on_both_stores() {
        let harness = &corpus.harness;
        let describe = |gate: &Value| {
            let facts = ["id", "step", "diagnosis", "state"].map(|key| text(&gate[key])).join(" ");
            format!("{facts} {} {}", gate["budgets"]["attempts_left"], gate["budgets"]["escalations_left"])
        };
        let inbox = harness.recoup("inbox --json").exits(0).json();
        let mut gates: Vec<_> = rows(&inbox).filter(|gate| gate["run"] != "pg-long").map(describe).collect();
        gates.sort();
        assert_eq!(gates, expected);
    }
}

#[test]
fn backup_and_copy_keep_the_hashes() {
    for mut corpus in Corpus::on_both_stores() {
        let source = corpus.harness.1.clone().unwrap();
        move_to(&mut corpus, "backup", "backed-up");
        assert_as_recorded(&corpus);
        move_to(&mut corpus, &format!("copy {source}"), "copied");
        assert_as_recorded(&corpus);
    }
}

#[test]
fn salvage_keeps_the_hashes() {
    let mut corpus = Corpus::in_folder();
    move_to(&mut corpus, "salvage ledger", "salvaged");
    assert_as_recorded(&corpus);
}

#[test]
fn the_recorded_backup_stays_sealed() {
    let mut corpus = Corpus::in_folder();
    corpus.harness.1 = Some("backup".to_owned());
    assert_ne!(corpus.harness.recoup("respond transient:1 retry").code, Some(0));
    assert_as_recorded(&corpus);
}

#[test]
fn the_recorded_backup_is_restored_with_its_hashes() {
    // Restoring may add commits to the unfinished runs.
    for restore in ["copy backup", "salvage backup"] {
        let mut corpus = Corpus::in_folder();
        move_to(&mut corpus, restore, "restored");
        corpus.harness.recoup("fsck").exits(0);
        for run in corpus.sample() {
            corpus.export_keeps_hashes(run);
        }
        assert_pruned_id_is_taken(&corpus);
    }
}
