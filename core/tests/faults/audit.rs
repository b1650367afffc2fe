//! What must hold of a ledger after any fault, checked against what the steps themselves noted.

use crate::harness::{Harness, Said};
use futures_lite::future::block_on;
use recoup::Ledger;
use recoup::projector::{Commit, Event};
use std::collections::{BTreeMap, BTreeSet};

/// `sh note` adds the attempt to the file `ran`. Every step begins with it.
const NOTE: &str = "echo $RECOUP_RUN $RECOUP_STEP $RECOUP_ATTEMPT >> ran";

pub fn harness_with(workflow: &str) -> Harness {
    let harness = Harness::with(workflow);
    harness.write("note", NOTE);
    harness
}

#[track_caller]
pub fn sh(harness: &Harness, script: &str) -> String {
    Said::by(harness.program("sh").args(["-ec", script])).exits(0).stdout
}

/// Every run's commits, from a ledger that `fsck` must find sound.
#[track_caller]
pub fn histories(harness: &Harness, ledger: &str) -> BTreeMap<String, Vec<Commit>> {
    let ledger = Ledger::open(harness.path(ledger)).unwrap();
    assert_eq!(block_on(ledger.as_async().fsck()).unwrap().damage, []);
    let runs = ledger.list().unwrap().into_iter().map(|run| run.run.to_string());
    runs.map(|run| (run.clone(), ledger.history(&run).unwrap().commits)).collect()
}

/// The ledger is sound, each execution has a charge of its own, no completed step started again, and `pay`
/// ran once at most.
#[track_caller]
pub fn audit(harness: &Harness, ledger: &str) -> BTreeMap<String, Vec<Commit>> {
    let histories = histories(harness, ledger);
    let mut charges = BTreeSet::new();
    for (run, commits) in &histories {
        let mut completed = BTreeSet::new();
        for event in commits.iter().flat_map(|commit| &commit.events) {
            if let Event::AttemptStarted { step, attempt, .. } = event {
                assert!(!completed.contains(step), "{step} of {run} started after it had completed");
                assert!(charges.insert(format!("{run} {step} {attempt}")), "{step} of {run} was refunded");
            } else if let Event::Completed { step, .. } = event {
                completed.insert(step);
            }
        }
        assert!(executions(harness, run, "pay") <= 1, "{run} paid twice");
    }
    for execution in harness.lines("ran") {
        assert!(charges.remove(&execution), "{execution} ran without a charge of its own");
    }
    histories
}

pub fn executions(harness: &Harness, run: &str, step: &str) -> usize {
    harness.lines("ran").iter().filter(|line| line.starts_with(&format!("{run} {step} "))).count()
}

/// A large artifact, and work that must not be done twice.
pub const PAYMENT: &str = r#"budget = { backoff = "1ms", attempts = 4 }
step = [
    { name = "big", run = "sh note; seq 2000" },
    { name = "pay", run = "sh note; tail -1 $RECOUP_ARTIFACTS/big", irreversible = true },
]"#;

/// Brings the run `demo` of [`PAYMENT`] to its end, once a fault is gone.
#[track_caller]
pub fn recover(harness: &Harness, ledger: &str) {
    let mut said = harness.recoup(&format!("run flow.toml --id demo --ledger {ledger}"));
    if said.code == Some(3) {
        said.says("in-doubt");
        said = harness.recoup(&format!("respond demo:1 confirm 2000 --resume --ledger {ledger}"));
    }
    assert_eq!(said.exits(0).stdout.trim(), "2000");
    audit(harness, ledger);
}

/// Tries every case, two at a time, and names all that fail.
#[track_caller]
pub fn each<T: std::fmt::Debug + Sync>(cases: &[T], check: impl Fn(&T) + Sync) {
    let next = std::sync::Mutex::new(cases.iter());
    let failed = std::sync::Mutex::new(Vec::new());
    std::thread::scope(|scope| {
        for _ in 0..2 {
            scope.spawn(|| {
                while let Some(case) = { next.lock().unwrap().next() } {
                    if std::panic::catch_unwind(std::panic::AssertUnwindSafe(|| check(case))).is_err() {
                        eprintln!("that was {case:?}");
                        failed.lock().unwrap().push(case);
                    }
                }
            });
        }
    });
    let failed = failed.into_inner().unwrap();
    assert!(failed.is_empty(), "{} of {} failed: {failed:?}", failed.len(), cases.len());
}
