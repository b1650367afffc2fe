//! Many processes on one ledger, and one that stops during its turn at the log.

use crate::audit::{audit, executions, harness_with};
use crate::harness::wait_until;
use rustix::process::Signal;
use std::fs::{self, File};

/// It never rests and never ends, so it gives its turn up mostly because another wants it.
const GREEDY: &str = r#"budget = { backoff = "0s", attempts = 10000 }
step = [{ name = "work", run = ". ./note; echo $PPID > driver; exit 1" }]"#;

#[test]
#[ignore = "slow"]
fn twenty_busy_processes_make_one_ledger_and_each_gets_its_turns() {
    let harness = harness_with(GREEDY);
    let runs = (0..20).map(|n| format!("run-{n}")).collect::<Vec<_>>();
    let drivers: Vec<_> =
        runs.iter().map(|run| harness.spawn(&format!("run flow.toml --id {run}"))).collect();
    // Counted in turns and not in seconds, so that a slow machine does not look like starvation.
    let holder = || harness.lines(".recoup/recoup.lock");
    let mut turns = 0;
    while let Some(behind) = runs.iter().find(|run| executions(&harness, run, "work") < 3) {
        let last = holder();
        wait_until("another process has its turn", || holder() != last);
        turns += 1;
        assert!(turns < 50 * runs.len(), "{behind} starves");
    }
    drivers.iter().for_each(|driver| driver.signal(Signal::INT));
    drivers.into_iter().for_each(|driver| _ = driver.finish().exits(130));
    assert_eq!(audit(&harness, ".recoup").len(), 20);
}

#[test]
#[ignore = "waits 15s"]
fn a_process_that_is_stopped_while_it_writes_is_named_and_holds_no_reader_up() {
    let harness = harness_with(GREEDY);
    let driver = harness.start();
    let mut pid = String::new();
    wait_until("it works", || harness.lines("driver").pop().map(|line| pid = line).is_some());
    wait_until("it is stopped in its turn", || {
        driver.signal(Signal::STOP);
        wait_until("all its threads have stopped", || {
            let stat = |thread: fs::DirEntry| fs::read_to_string(thread.path().join("stat")).ok();
            let threads = fs::read_dir(format!("/proc/{pid}/task")).unwrap().flatten();
            threads.filter_map(stat).all(|stat| stat.contains(") T ") || stat.contains(") D "))
        });
        let free = File::open(harness.path(".recoup/recoup.lock"))
            .is_ok_and(|lock| lock.try_lock().is_ok_and(|()| lock.unlock().is_ok()));
        if free {
            let before = harness.lines("ran").len();
            driver.signal(Signal::CONT);
            wait_until("it works again", || harness.lines("ran").len() > before);
        }
        !free
    });
    for reader in ["list", "status demo", "inbox", "export demo"] {
        harness.recoup(reader).exits(0);
    }
    harness.recoup("cancel demo").exits(4).says(&format!("process {pid} holds the ledger"));
    driver.signal(Signal::CONT);
    harness.recoup("cancel demo").exits(0);
    driver.finish().exits(1);
    audit(&harness, ".recoup");
}
