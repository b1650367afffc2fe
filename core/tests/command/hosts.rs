//! A Rust host in a process of its own, beside the command.

use crate::harness::{Harness, Running, wait_until};
use recoup::{Budget, Failure, Ledger, Options, Outcome, Span};

/// The test runs its own program again as the host, which this variable tells apart.
const HOST: &str = "RECOUP_TEST_HOST";

fn host() {
    let options = Options::from(Budget { backoff: Span(1), ..Budget::default() }).wait(true);
    let sh = |script: String| std::process::Command::new("sh").args(["-c", &script]).status();
    let outcome = Ledger::open(".recoup").unwrap().drive("demo", options, |run| {
        run.step("plan").call(|_| Ok(sh("echo plan >> ran".into())?.success()))?;
        run.step("fix").call(|cx| {
            cx.charge(1.0)?;
            sh(format!("echo {0} >> ran; [ {0} = 2 ] && sh hold second", cx.attempt()))?;
            cx.instructions().first().cloned().ok_or_else(|| Failure::transient("still red"))
        })
    });
    assert_eq!(outcome.unwrap(), Outcome::Completed("gently".into()));
}

#[test]
fn a_killed_host_goes_on_with_its_budget_and_wakes_on_an_answer() {
    if std::env::var_os(HOST).is_some() {
        return host();
    }
    let harness = Harness::new();
    let test = std::thread::current();
    let start = || {
        Running::start(
            harness
                .program(std::env::current_exe().unwrap())
                .args(["--exact", test.name().unwrap()])
                .env(HOST, "1"),
        )
    };
    let first = start();
    harness.held("second");
    first.kill();
    harness.release("second");
    let second = start();
    wait_until("a gate opens", || harness.recoup("inbox").stdout.contains("demo:1"));
    assert_eq!(
        (harness.lines("ran").join(" "), harness.status()["cost"].as_f64()),
        ("plan 1 2 3".into(), Some(3.0))
    );
    harness.recoup("respond demo:1 instruct gently").exits(0);
    second.finish().exits(0).says("1 passed");
    let elsewhere = Harness::new();
    elsewhere.write("demo.jsonl", harness.recoup("export demo").exits(0).stdout);
    elsewhere.recoup("replay demo.jsonl").exits(0).says("it is completed");
}

/// This waits out the fixed limit of 30 seconds. Here other tests fill that time, which the host's own would not.
#[test]
fn a_tiers_notifier_that_blocks_is_given_up() {
    let folder = tempfile::tempdir().unwrap();
    let options = Options::default().tier(Span::hours(1), |_| {
        loop {
            std::thread::park();
        }
    });
    let outcome =
        Ledger::open(folder.path()).unwrap().drive("demo", options, |run| run.approval("ask", "Go?"));
    let Ok(Outcome::Waiting(gates)) = outcome else { panic!("{outcome:?}") };
    let [gate] = &gates[..] else { panic!("{gates:?}") };
    assert_eq!(gate.signal_error.as_deref(), Some("it reached its time limit of 30s"));
}
