//! `fsck`, `prune`, `backup`, `copy` and `salvage`, and what earlier releases stored.

use crate::harness::{Harness, Said};
use serde_json::json;

const FLOW: &str = r#"step = [
    { name = "big", run = "seq 9000" },
    { name = "ask", approval = "Go on?" },
    { name = "publish", needs = ["big", "ask"], run = 'echo $RECOUP_RUN >> ran; tail -1 $RECOUP_ARTIFACTS/big', irreversible = true },
]"#;

/// A ledger with the completed run `done`, and then `demo`, which waits at its gate.
fn two_runs() -> Harness {
    let harness = Harness::with(FLOW);
    harness.recoup("run flow.toml --id done").exits(3);
    harness.recoup("respond done:1 approve --resume").exits(0);
    harness.run().exits(3);
    harness
}

#[track_caller]
fn sh(harness: &Harness, script: &str) -> String {
    Said::by(harness.program("sh").args(["-ec", script])).exits(0).stdout
}

#[test]
fn a_pruned_run_is_gone_and_its_id_stays_taken() {
    let harness = two_runs();
    harness.recoup("prune --older-than 30d").exits(0).says("No run ended 30d ago");
    harness.recoup("prune --older-than 0s --dry-run").exits(0).says("Would remove 1 run: done");
    assert_eq!(harness.recoup("prune --older-than 0s --json").exits(0).json(), json!({"runs": ["done"]}));
    assert_eq!(sh(&harness, "ls .recoup/artifacts | wc -l; recoup list | wc -l"), "1\n2\n");
    harness.recoup("copy .recoup moved").exits(0).says("Moved 1 run");
    for words in ["run flow.toml --id done", "status done", "respond done:1 approve"] {
        harness.recoup(&format!("{words} --ledger moved")).exits(2).says("its id cannot be used again");
    }
    harness.recoup("fsck --ledger moved").exits(0).says("sound: 1 run");
}

#[test]
fn a_backup_of_a_ledger_in_use_is_sound_and_drives_only_once_restored() {
    let harness = two_runs();
    harness.write(
        "busy.toml",
        "step = [{ name = 'list', run = 'seq 150' }, { name = 'each', foreach = 'list', run = 'seq 2000' }]",
    );
    let busy = harness.spawn("run busy.toml --id busy");
    busy.until_it_says("each/9 (9)  completed");
    harness.recoup("backup saved").exits(0).says("Copied 3 runs");
    harness.recoup("fsck").exits(0);
    busy.finish().exits(0);
    harness.recoup("fsck --ledger saved").exits(0);
    harness.recoup("backup saved").exits(2).says("name a new ledger");
    harness.recoup("respond demo:1 approve --ledger saved").exits(4).says("it is a backup");
    harness.recoup("prune --older-than 0s --ledger saved").exits(4).says("it is a backup");
    harness.recoup("salvage saved careful").exits(0).says("demo: may have lost commits. It is now ended");
    harness.recoup("copy saved restored").exits(0);
    harness.recoup("respond demo:1 approve --resume --ledger restored").exits(3).says("in-doubt");
    assert_eq!(
        harness.recoup("respond demo:2 fixed unpublished --resume --ledger restored").exits(0).stdout,
        "9000\n"
    );
}

#[test]
fn a_copy_keeps_the_hashes_and_its_source_cannot_drive() {
    let harness = two_runs();
    let before = harness.recoup("export done").stdout;
    let waiter = harness.spawn("resume demo --wait");
    crate::harness::wait_until("it drives", || {
        harness.recoup("export demo").stdout.matches("driver-took").count() == 2
    });
    harness.recoup("copy .recoup moved").exits(5);
    waiter.kill();
    harness.recoup("copy .recoup .recoup").exits(2);
    harness.recoup("copy nowhere moved").exits(2).says("holds no ledger");
    harness.recoup("copy .recoup moved").exits(0);
    assert_eq!(
        [harness.recoup("export done --ledger moved").stdout, harness.recoup("export done").stdout],
        [before.as_str(); 2]
    );
    for words in ["respond demo:1 approve", "resume demo", "run flow.toml --id new", "copy .recoup again"] {
        harness.recoup(words).exits(4).says("its runs have moved to");
    }
    harness.recoup("copy .recoup moved").exits(2);
    harness.recoup("respond demo:1 approve --resume --ledger moved").exits(0);
}

#[test]
fn a_log_that_rolled_back_is_salvaged_without_bringing_an_answer_back() {
    let harness = two_runs();
    harness.recoup("run flow.toml --id idle").exits(3);
    sh(&harness, "cp -r .recoup/log older");
    harness.recoup("respond demo:1 approve --resume").exits(0);
    harness.recoup("run flow.toml --id late").exits(3);
    sh(&harness, "rm -r .recoup/log; mv older .recoup/log");
    harness.recoup("resume demo").exits(4).says("recoup salvage");
    harness.recoup("fsck").exits(1).says("its head records");
    insta::assert_snapshot!(harness.steady(&harness.recoup("salvage .recoup new").exits(0).stdout), @r"
    demo: lost commits 7 to 11. It is now ended, and nothing of it was compensated.
    late: lost all its 6 commits. Its id cannot be used again.
    Saved 2 runs whole, in [harness]/new.
    ");
    harness.recoup("fsck --ledger new").exits(0);
    harness.recoup("respond demo:1 approve --ledger new").exits(2).says("cancelled");
    harness.recoup("run flow.toml --id late --ledger new").exits(2);
    harness.recoup("respond idle:1 approve --resume --ledger new").exits(0);
    assert_eq!(harness.lines("ran"), ["done", "demo", "idle"]);
}

#[test]
fn with_the_head_lost_no_unfinished_run_is_trusted() {
    let harness = two_runs();
    sh(&harness, "rm .recoup/head");
    let salvaged = harness.recoup("salvage .recoup new --json").exits(0).json();
    assert_eq!(
        (&salvaged["whole"], &salvaged["losses"]),
        (&json!(1), &json!([{"run": "demo", "lost": [], "now": "ended"}]))
    );
    assert_eq!(harness.recoup("resume done --ledger new").exits(0).stdout, "9000\n");
}

#[test]
fn a_lost_artifact_is_named_and_never_stood_in_for() {
    let harness = two_runs();
    sh(&harness, "for file in .recoup/artifacts/*/*; do echo more >> $file; done");
    harness.recoup("fsck").exits(1).says("demo: the artifact of big is missing or has changed");
    let said = harness
        .recoup("salvage .recoup new")
        .exits(0)
        .says("demo: lost the artifact of big. It is now ended");
    said.says("done: lost the artifact of big. The rest is kept.");
    harness.recoup("fsck --ledger new").exits(0);
    harness.recoup("status done --json --ledger new").exits(2).says("was lost");
    harness.recoup("cancel demo").exits(4).says("sealed");
}

#[test]
fn a_ledger_from_a_newer_version_is_refused_untouched() {
    let harness = two_runs();
    harness.write(".recoup/format", "recoup ledger 3\n");
    let contents = || sh(&harness, "find .recoup -printf '%p %s %T@\\n' | sort");
    let before = contents();
    for words in [
        "list",
        "resume demo",
        "run flow.toml",
        "fsck",
        "prune --older-than 0s",
        "salvage .recoup new",
        "watch --once",
    ] {
        harness.recoup(words).exits(4).says("upgrade recoup");
    }
    assert_eq!(contents(), before);
}

#[test]
fn a_finished_copy_is_not_made_again_under_the_same_name() {
    let harness = two_runs();
    sh(&harness, "recoup copy .recoup moved; mv moved elsewhere");
    harness.recoup("copy .recoup moved").exits(4).says("its runs have moved");
}
