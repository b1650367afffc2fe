//! One async host with 10,000 parked runs and 1,000 running at once, and how soon a waiting one wakes.
//!
//! `cargo bench --bench many_runs`. It runs under a limit of 1,024 open files.

use futures_util::{StreamExt, stream};
use recoup::{AsyncLedger, AsyncRun, Options, Outcome};
use rustix::process::{Resource, Rlimit, getrlimit, setrlimit};
use std::sync::Arc;
use std::time::Instant;
use tokio::sync::Barrier;

const PARKED: usize = 10_000;
const RUNNING: usize = 1000;

fn report(when: &str) {
    let status = std::fs::read_to_string("/proc/self/status").expect("this is Linux");
    let field = |name| {
        status
            .lines()
            .find_map(|line| line.strip_prefix(name)?.split_whitespace().next()?.parse::<f64>().ok())
    };
    let (peak, threads) =
        (field("VmHWM:").unwrap_or(f64::NAN) * 1024e-6, field("Threads:").unwrap_or(f64::NAN));
    let files = std::fs::read_dir("/proc/self/fd").expect("this is Linux").count();
    println!("{when}: peak memory {peak:.0} MB, {threads} threads, {files} open files");
}

async fn ask(run: AsyncRun) -> Result<(), recoup::Halt> {
    run.step("draft").call(async |_| Ok("a draft".to_owned())).await?;
    run.approval("ship-it", "Go ahead?").await
}

async fn park(ledger: &AsyncLedger) {
    let park = async |n| ledger.drive(&format!("parked-{n}"), Options::default(), ask).await;
    let parked = stream::iter(0..PARKED).map(park).buffer_unordered(RUNNING);
    assert!(parked.all(async |outcome| matches!(outcome, Ok(Outcome::Waiting(_)))).await);
    report(&format!("{PARKED} parked"));
}

/// No run's step returns until all of them are in theirs.
async fn run_at_once(ledger: &AsyncLedger) {
    let all_in = Arc::new(Barrier::new(RUNNING));
    let start = |n| {
        let (ledger, all_in) = (ledger.clone(), all_in.clone());
        tokio::spawn(async move {
            let all_in = &all_in;
            let meet = move |_| async move {
                if all_in.wait().await.is_leader() {
                    report(&format!("{PARKED} parked and {RUNNING} in mid-step"));
                }
                Ok(())
            };
            let body = move |run: AsyncRun| async move { run.step("meet").call(meet).await };
            ledger.drive(&format!("running-{n}"), Options::default(), body).await
        })
    };
    for driver in (0..RUNNING).map(start).collect::<Vec<_>>() {
        assert!(matches!(driver.await, Ok(Ok(Outcome::Completed(())))));
    }
    assert_eq!(ledger.inbox().await.expect("the inbox opens").len(), PARKED);
    report("after an inbox of them all");
}

/// From the start of a `recoup respond` process to the first line of the host's next step.
async fn wake(ledger: &AsyncLedger) {
    let mut times = Vec::new();
    for n in 0..21 {
        let (id, mut gates) =
            (format!("parked-{n}"), std::process::Command::new(env!("CARGO_BIN_EXE_recoup")));
        gates.args(["respond", &format!("{id}:1"), "approve", "--ledger", &ledger.address()]);
        let woken = std::sync::OnceLock::new();
        let body = |run: AsyncRun| async {
            ask(run.clone()).await?;
            let run = run;
            run.step("go").call(async |_| Ok(woken.set(Instant::now()).is_ok())).await
        };
        let person = tokio::task::spawn_blocking(move || {
            std::thread::sleep(std::time::Duration::from_millis(300 + n));
            (Instant::now(), gates.output())
        });
        ledger.drive(&id, Options::default().wait(true), body).await.expect("the run goes on");
        times.push(woken.wait().duration_since(person.await.expect("the command runs").0).as_millis());
    }
    times.sort();
    println!("wake: median {} ms, from {} to {}", times[10], times[0], times[20]);
}

#[tokio::main]
async fn main() {
    setrlimit(Resource::Nofile, Rlimit { current: Some(1024), ..getrlimit(Resource::Nofile) })
        .expect("a lower limit");
    let folder = tempfile::tempdir().expect("a folder");
    let ledger = AsyncLedger::open(folder.path()).await.expect("the ledger opens");
    park(&ledger).await;
    run_at_once(&ledger).await;
    wake(&ledger).await;
}
