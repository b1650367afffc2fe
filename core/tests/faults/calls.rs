//! A failure, or a kill, at the nth system call of a kind, for every n. strace counts each thread's calls apart.

use crate::audit::{PAYMENT, audit, each, harness_with, histories, recover, sh};
use crate::harness::{Harness, Said};
use crate::strace::strace;
use std::cell::Cell;

/// Runs the command with a fault in it, and not in its steps. `None` if it made fewer than `n` such calls.
fn with_fault(harness: &Harness, call: &str, fault: &str, n: &str, words: &str) -> Option<Said> {
    let said =
        strace(harness, &format!("-b execve -e trace={call} -e inject={call}:{fault}:when={n}"), words);
    (said.code.is_none() || harness.read("trace").contains("(INJECTED)")).then_some(said)
}

/// Tries 1, 2, 3, … for as long as `reached` says that the fault was reached.
fn sweep(reached: impl Fn(usize) -> bool) {
    let tried = (1..).take_while(|n| {
        std::panic::catch_unwind(std::panic::AssertUnwindSafe(|| reached(*n)))
            .unwrap_or_else(|_| panic!("at call {n}"))
    });
    assert!(tried.count() > 0, "no such call was made");
}

#[test]
#[ignore = "needs strace"]
fn a_failed_call_exits_4_and_the_run_resumes_once_the_fault_is_gone() {
    let full = ("ENOSPC", "No space left on device");
    let broken = ("EIO", "Input/output error");
    // With `+`, every later call fails too.
    let faults = [
        ("pwrite64", full, ""),
        ("write", full, ""),
        ("fsync", broken, "+"),
        ("fdatasync", broken, ""),
        ("sync_file_range", broken, "+"),
        ("/^rename", full, ""),
        ("/^mkdir", full, "+"),
    ];
    each(&faults, |(call, (error, message), onwards)| {
        let refusals = Cell::new(0);
        sweep(|n| {
            let harness = harness_with(PAYMENT);
            let fault = format!("error={error}");
            let n = format!("{n}{onwards}");
            let Some(said) = with_fault(&harness, call, &fault, &n, "run flow.toml --id demo --json") else {
                return false;
            };
            let trace = harness.read("trace");
            // The fault may have hit the command's own output, which is an unlinked file.
            let has_hit = |file| trace.lines().any(|line| line.contains(file) && line.contains("INJECTED"));
            let is_silenced = has_hit("(deleted)");
            if said.code != Some(0) && (has_hit("/.recoup") || !is_silenced) {
                let said = said.exits(4);
                if !is_silenced {
                    said.says("the ledger cannot be used").says(message);
                }
                refusals.set(refusals.get() + 1);
            }
            recover(&harness, ".recoup");
            true
        });
        assert!(refusals.get() > 0);
    });
}

#[test]
#[ignore = "needs strace"]
fn no_work_starts_on_a_charge_whose_sync_failed() {
    let harness = harness_with(PAYMENT);
    with_fault(&harness, "fdatasync", "error=EIO", "1+", "run flow.toml --id demo").unwrap().exits(4);
    assert!(!harness.has("ran"));
}

#[test]
#[ignore = "needs strace"]
fn a_kill_at_any_write_or_sync_loses_nothing_from_the_very_first_on() {
    each(&["pwrite64", "write", "fsync", "fdatasync"], |call| {
        sweep(|n| {
            let harness = harness_with(PAYMENT);
            let killed = with_fault(&harness, call, "signal=KILL", &n.to_string(), "run flow.toml --id demo");
            killed.inspect(|_| recover(&harness, ".recoup")).is_some()
        });
    });
}

const ASKING: &str = r#"step = [
    { name = "big", run = "sh note; seq 2000" },
    { name = "ask", approval = "Pay?" },
    { name = "pay", run = "sh note", irreversible = true },
]"#;

#[test]
#[ignore = "needs strace"]
fn a_move_that_is_cut_short_never_leaves_two_ledgers_that_drive_and_can_be_finished() {
    let cases = [
        ("copy", "true", "signal=KILL"),
        ("copy", "true", "error=EIO"),
        ("salvage", "true", "signal=KILL"),
        ("salvage", "echo x > .recoup/format", "signal=KILL"),
    ];
    each(&cases, |(verb, damage, fault)| {
        sweep(|n| {
            let harness = harness_with(ASKING);
            let words = format!("{verb} .recoup new");
            harness.run().exits(3);
            let format = harness.read(".recoup/format");
            sh(&harness, &format!("mkdir tmp; {damage}"));
            let options = format!("-E TMPDIR=tmp -e trace=fdatasync -e inject=fdatasync:{fault}:when={n}");
            if strace(&harness, &options, &words).code == Some(0) {
                return false;
            }
            let takes_the_answer = |ledger: &&str| {
                harness.recoup(&format!("list --ledger {ledger}")).stdout.contains("demo")
                    && harness.recoup(&format!("respond demo:1 approve --ledger {ledger}")).code == Some(0)
            };
            assert!([".recoup", "new"].into_iter().filter(takes_the_answer).count() <= 1);
            let again = harness.recoup(&words);
            if again.code != Some(0) {
                again.exits(2).says("is in use");
            }
            harness.recoup("respond demo:1 approve --resume --ledger new").exits(0);
            audit(&harness, "new");
            harness.write(".recoup/format", format);
            harness.recoup("resume demo").exits(4).says("its runs have moved");
            true
        });
    });
}

#[test]
#[ignore = "needs strace"]
fn a_prune_that_is_cut_short_while_sled_takes_the_log_or_is_written_anew_loses_nothing() {
    let base = harness_with(ASKING);
    base.write("done.toml", "step = [{ name = 'big', run = 'seq 2000' }]");
    base.recoup("run done.toml --id done").exits(0);
    base.run().exits(3);
    // Killed before it can rest, this leaves a log that is due for sled.
    let text = "x".repeat(100_000);
    base.write(
        "large.toml",
        format!("step = [{{ name = 'a', approval = '{text}', notify = 'kill -9 $PPID' }}]"),
    );
    base.recoup("run large.toml --id large");
    let mut before = histories(&base, ".recoup");
    before.remove("done");
    let kept = sh(&base, "ls .recoup/artifacts").lines().count() - 1;
    let kills = ["pwrite64", "write", "fsync", "/^rename", "/^unlink"].map(|call| (call, "signal=KILL"));
    let failures = [
        ("pwrite64", "error=ENOSPC"),
        ("fsync", "error=EIO"),
        ("fdatasync", "error=EIO"),
        ("/^rename", "error=ENOSPC"),
    ];
    each(&[&kills[..], &failures].concat(), |(call, fault)| {
        sweep(|n| {
            let harness = Harness::new();
            sh(&harness, &format!("cp -a {} .", base.path(".recoup").display()));
            if with_fault(&harness, call, fault, &n.to_string(), "prune --older-than 0s").is_none() {
                return false;
            }
            assert_eq!(histories(&harness, ".recoup")["demo"], before["demo"]);
            harness.recoup("prune --older-than 0s").exits(0);
            assert_eq!(sh(&harness, "ls .recoup/artifacts | wc -l"), format!("{kept}\n"));
            // All that is left must now be in sled.
            sh(&harness, "rm -r .recoup/index");
            assert!(histories(&harness, ".recoup") == before);
            true
        });
    });
}

#[test]
#[ignore = "needs strace"]
fn an_unfinished_backup_is_never_taken_for_a_whole_one() {
    let harness = harness_with(ASKING);
    harness.run().exits(3);
    let unfinished = Cell::new(0);
    sweep(|n| {
        let half = format!("half{n}");
        let backup = format!("backup {half}");
        if with_fault(&harness, "fdatasync", "signal=KILL", &n.to_string(), &backup).is_none() {
            return false;
        }
        // A kill at the last sync comes when all is written.
        let checked = harness.recoup(&format!("fsck --ledger {half}"));
        if checked.code != Some(0) {
            checked.exits(1).says("unfinished copy");
            for words in ["backup other --ledger HALF", "copy HALF other", "salvage HALF other"] {
                harness.recoup(&words.replace("HALF", &half)).exits(4).says("unfinished copy");
            }
            harness.recoup(&backup).exits(0);
            unfinished.set(unfinished.get() + 1);
        }
        assert_eq!(histories(&harness, &half), histories(&harness, ".recoup"));
        true
    });
    assert!(unfinished.get() > 0);
}

#[test]
#[ignore = "needs strace"]
fn a_kill_at_any_point_of_an_upgrade_leaves_a_whole_ledger_that_says_its_format() {
    let stored = concat!(env!("CARGO_MANIFEST_DIR"), "/../fixtures/formats/1");
    each(&["pwrite64", "write", "fsync", "fdatasync", "/^rename"], |call| {
        sweep(|n| {
            let harness = Harness::new();
            sh(&harness, &format!("tar -xzf '{stored}/ledger.tar.gz' && cp '{stored}/done.jsonl' ."));
            let answer = "respond parked:1 provide line=1999";
            if with_fault(&harness, call, "signal=KILL", &n.to_string(), answer).is_none() {
                return false;
            }
            let format = harness.read(".recoup/format");
            harness.recoup("fsck").exits(0).says("sound: 3 runs");
            let has_new_commits = harness.recoup("export parked").exits(0).stdout.contains(r#""format":2"#);
            assert!(format == "recoup ledger 2\n" || !has_new_commits, "{format}");
            assert_eq!(harness.recoup("export done").exits(0).stdout, harness.read("done.jsonl"));
            assert_eq!(harness.recoup(&format!("{answer} --resume")).exits(0).stdout, "bob picks 1999\n");
            true
        });
    });
}
