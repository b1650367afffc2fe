//! Cutting, flipping a bit in, and deleting each file and folder of a ledger.

use crate::audit::{each, harness_with, histories, sh};
use crate::harness::{Harness, Said};
use recoup::projector::{Commit, Event};
use std::collections::BTreeMap;
use std::fs;

const FLOW: &str = r#"budget.attempts = 1
step = [
    { name = "big", run = "seq 2000" },
    { name = "work", run = "[ $RECOUP_RUN = killed ] && sh hold it; exit 1" },
]"#;
/// Long enough for a snapshot, which only an unfinished run keeps.
const LONG: &str = "step = [
    { name = 'list', run = 'seq 32' },
    { name = 'each', foreach = 'list', run = 'true' },
    { name = 'ask', approval = 'Done?' },
]";
const KINDS: [&str; 16] = [
    "format",
    "head",
    "log/",
    "index/contents",
    "index/",
    "notices",
    "recoup.lock",
    "sled/db",
    "sled/conf",
    "sled/snap.",
    "sled.lock",
    "artifacts/",
    "snapshots/",
    "queue/",
    "leases/",
    "work/",
];
/// Between them, these read every run and value.
const READERS: [&str; 5] =
    ["list --json", "export done", "status long --json", "status killed --json", "status demo --json"];

#[derive(Debug)]
enum Harm {
    Delete,
    CutTo(usize),
    Flip(usize, u8),
}

/// A ledger with every kind of file: a run that completed, a long one, one whose driver was killed, and one that has used
/// two responses so large that the log went to sled. A third response is in the log alone.
fn ledger() -> Harness {
    let harness = harness_with(FLOW);
    harness.write("long.toml", LONG);
    harness.recoup("run long.toml --id long").exits(3);
    harness.write("short.toml", "step = [{ name = 'big', run = 'seq 2000' }]");
    harness.recoup("run short.toml --id done").exits(0);
    let driver = harness.spawn("run flow.toml --id killed");
    harness.held("it");
    driver.kill();
    harness.release("it");
    harness.run().exits(3);
    for gate in 1..=2 {
        let text = gate.to_string().repeat(70_000);
        Said::by(harness.command(&format!("respond demo:{gate} instruct --resume")).arg(text)).exits(3);
    }
    harness.recoup("respond demo:3 retry --resume").exits(3);
    harness.write(".recoup/queue/00000000000000000001-1-0", "");
    harness
}

fn harms(base: &Harness, dice: &mut fastrand::Rng) -> Vec<(String, Harm)> {
    let find = |what: &str| sh(base, &format!("cd .recoup; find * -type {what} | sort"));
    let files = find("f");
    let folders = find("d -prune");
    let mut harms: Vec<_> = folders.lines().map(|path| (path.to_owned(), Harm::Delete)).collect();
    for kind in KINDS {
        let is_of_kind =
            |path: &&str| path.starts_with(kind) && (kind != "index/" || *path != "index/contents");
        let path = files.lines().rfind(is_of_kind).unwrap_or_else(|| panic!("the ledger has no {kind}"));
        let bytes = fs::read(base.path(".recoup").join(path)).unwrap();
        // Both logs, ours and sled's, are padded with runs of one byte.
        let is_a_log = ["log/", "sled/db"].contains(&kind);
        let used: Vec<_> = (1..bytes.len()).filter(|at| bytes[*at] != bytes[at - 1]).collect();
        let mut add = |harm| harms.push((path.to_owned(), harm));
        add(Harm::Delete);
        let Some(last) = used.last() else { continue };
        add(Harm::CutTo(0));
        if is_a_log {
            add(Harm::CutTo(last - 2));
            add(Harm::Flip(last - 2, 0));
            add(Harm::Flip(5, 0));
        }
        for _ in 0..if is_a_log { 6 } else { 1 } {
            add(Harm::CutTo(used[dice.usize(..used.len())]));
            add(Harm::Flip(used[dice.usize(..used.len())], dice.u8(..8)));
        }
    }
    harms
}

fn copy_of(base: &Harness) -> Harness {
    let harness = Harness::new();
    sh(&harness, &format!("cp -a {} .", base.path(".recoup").display()));
    harness
}

fn inflict(harness: &Harness, path: &str, harm: &Harm) {
    let path = harness.path(".recoup").join(path);
    let mut bytes = fs::read(&path).unwrap_or_default();
    match harm {
        Harm::Delete => return fs::remove_file(&path).or_else(|_| fs::remove_dir_all(&path)).unwrap(),
        Harm::CutTo(length) => bytes.truncate(*length),
        Harm::Flip(at, bit) => bytes[*at] ^= 1 << bit,
    }
    fs::write(path, bytes).unwrap();
}

/// Each run is as it was, or else is reported and can never run again.
fn check_salvage(harness: &Harness, before: &BTreeMap<String, Vec<Commit>>) {
    let report = harness.recoup("salvage .recoup new --json").exits(0).json();
    let after = histories(harness, "new");
    for (run, _) in before.iter().filter(|(run, commits)| after.get(*run) != Some(commits)) {
        assert!(
            report["losses"].as_array().unwrap().iter().any(|loss| loss["run"] == **run),
            "{run}: {report}"
        );
        match after.get(run) {
            Some(commits) => {
                assert!(matches!(commits.last().unwrap().events.last(), Some(Event::Ended { .. })))
            }
            None => {
                _ = harness
                    .recoup(&format!("resume {run} --ledger new"))
                    .exits(2)
                    .says("its id cannot be used again")
            }
        }
    }
}

#[test]
#[ignore = "slow"]
fn damage_is_harmless_or_reported_and_a_salvage_refunds_nothing() {
    let seed = std::env::var("SEED").map_or(1, |seed| seed.parse().unwrap());
    let base = ledger();
    let intact = copy_of(&base);
    let whole = READERS.map(|words| intact.steady(&intact.recoup(words).exits(0).stdout));
    let before = histories(&intact, ".recoup");
    let harms = harms(&base, &mut fastrand::Rng::with_seed(seed));
    each(&harms, |(path, harm)| {
        let harness = copy_of(&base);
        inflict(&harness, path, harm);
        let mut refused = false;
        for (words, whole) in READERS.iter().zip(&whole) {
            let said = harness.recoup(words);
            if said.stderr.contains("upgrade recoup") {
                // One bit turns format 2 into 3 or 6.
                return assert_eq!((path.as_str(), said.code), ("format", Some(4)));
            } else if said.code == Some(0) {
                assert!(harness.steady(&said.stdout) == *whole, "{words} shows something else");
            } else {
                said.exits(4).says("the ledger is damaged");
                refused = true;
            }
        }
        let fsck = harness.recoup("fsck");
        println!("{path} {harm:?}: {}", fsck.stdout.lines().next().unwrap_or_default());
        if refused || fsck.code != Some(0) {
            fsck.exits(1);
        } else {
            assert!(histories(&harness, ".recoup") == before, "fsck passed another history");
        }
        check_salvage(&harness, &before);
    });
}

#[test]
fn a_salvaged_ledger_stays_sealed_if_it_is_repaired() {
    let harness = harness_with(FLOW);
    harness.run().exits(3);
    sh(&harness, "mv .recoup/format .");
    harness.recoup("salvage .recoup new").exits(0).says("Saved 1 run whole");
    harness.recoup("salvage .recoup other").exits(4).says("its runs have moved");
    sh(&harness, "mv format .recoup");
    harness.recoup("respond demo:1 retry").exits(4).says("its runs have moved");
    harness.recoup("respond demo:1 retry --ledger new").exits(0);
}

#[test]
fn a_snapshot_that_sled_had_not_finished_is_no_damage() {
    let harness = harness_with(FLOW);
    harness.run().exits(3);
    harness.write(".recoup/sled/snap.00000000000FFFFF.generating", "");
    harness.recoup("fsck").exits(0);
}

#[test]
fn a_waiting_driver_hears_its_answer_after_the_small_files_are_deleted() {
    let harness = harness_with("step = [{ name = 'ask', approval = 'Go on?' }]");
    let driver = harness.spawn("run flow.toml --id demo --wait");
    driver.until_it_says("demo:1");
    sh(&harness, "cd .recoup; rm -r notices index recoup.lock sled.lock");
    harness.recoup("respond demo:1 approve").exits(0);
    driver.finish().exits(0);
}
