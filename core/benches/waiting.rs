//! A worker with 100,000 sleeping runs: what it holds, how soon a message wakes a run, and 10,000 timers at once.
//!
//! `cargo bench --bench waiting`. The worker is a process of its own.

use futures_util::{StreamExt, stream};
use recoup::{AsyncLedger, AsyncRun, Budget, Function, Outcome, Span};
use std::path::Path;
use std::process::{Child, Command};
use std::time::{Duration, SystemTime};

const SLEEPING: usize = 100_000;
const TIMERS: usize = 10_000;
const MESSAGES: usize = 101;
const IDLE: Duration = Duration::from_secs(20);
/// Long enough to start all the timers before they fall due.
const LEAD: u64 = 25_000;
/// Makes this program the worker, on the ledger that it names.
const WORKER: &str = "RECOUP_BENCH_WORKER";

fn now() -> u64 {
    SystemTime::UNIX_EPOCH.elapsed().expect("the clock is set").as_millis() as u64
}

/// Sleeps until a moment, and gives the time of its next step.
fn sleeper() -> Function<u64, u64> {
    Function::new("sleeper", Budget::default(), |run: AsyncRun, due: u64| async move {
        run.sleep("nap", Span(due.saturating_sub(now()))).await?;
        run.step("woken").call(|_| async { Ok(now()) }).await
    })
}

/// Gives the time of the step after its message.
fn listener() -> Function<(), u64> {
    Function::new("listener", Budget::default(), |run: AsyncRun, ()| async move {
        run.receive::<String>("hear", "news", None).await?;
        run.step("woken").call(|_| async { Ok(now()) }).await
    })
}

async fn start_sleepers(ledger: &AsyncLedger, name: &str, count: usize, due: u64) {
    let sleeper = sleeper();
    let start =
        async |n| drop(ledger.start(&sleeper, &format!("{name}-{n}"), &due).await.expect("it starts"));
    stream::iter(0..count).map(start).buffer_unordered(256).count().await;
}

async fn until_all_wait(ledger: &AsyncLedger) {
    while ledger.unfinished().await.expect("it lists").iter().any(|run| run.ready) {
        tokio::time::sleep(Duration::from_secs(3)).await;
    }
}

async fn woken(ledger: &AsyncLedger, run: &str) -> u64 {
    let Outcome::Completed(time) = ledger.as_ref().until_ended(run).await.expect("it ends") else {
        panic!("{run} did not complete");
    };
    time.parse().expect("a time")
}

/// A field of a process's `status`, in megabytes.
fn memory(process: u32, name: &str) -> f64 {
    let status = std::fs::read_to_string(format!("/proc/{process}/status")).expect("this is Linux");
    let line = status.lines().find_map(|line| line.strip_prefix(name)).expect("the field is there");
    line.trim().trim_end_matches(" kB").parse::<f64>().expect("a number") * 1024e-6
}

/// The processor time of a process, in seconds.
fn processor(process: u32) -> f64 {
    let stat = std::fs::read_to_string(format!("/proc/{process}/stat")).expect("this is Linux");
    let (_, fields) = stat.rsplit_once(')').expect("a name in brackets");
    let ticks =
        fields.split_whitespace().skip(11).take(2).map(|ticks| ticks.parse::<f64>().expect("a number"));
    ticks.sum::<f64>() / 100.0
}

async fn idle(worker: &Child) {
    tokio::time::sleep(Duration::from_secs(10)).await;
    let before = processor(worker.id());
    tokio::time::sleep(IDLE).await;
    let share = (processor(worker.id()) - before) / IDLE.as_secs_f64() * 100.0;
    let [resident, peak] = ["VmRSS:", "VmHWM:"].map(|name| memory(worker.id(), name));
    println!("{SLEEPING} asleep: {resident:.0} MB, {peak:.0} MB at the peak, {share:.2}% of a core");
}

/// From the call that sends a message in this process, to the worker's next step.
async fn wake(ledger: &AsyncLedger) {
    let listener = listener();
    for n in 0..MESSAGES {
        ledger.start(&listener, &format!("listener-{n}"), &()).await.expect("it starts");
    }
    until_all_wait(ledger).await;
    let mut sent = Vec::new();
    for n in 0..MESSAGES {
        tokio::time::sleep(Duration::from_millis(200 + n as u64)).await;
        sent.push(now());
        ledger.send(&format!("listener-{n}"), "news", &"hello", None).await.expect("it is sent");
    }
    let mut times = Vec::new();
    for (n, sent) in sent.into_iter().enumerate() {
        times.push(woken(ledger, &format!("listener-{n}")).await - sent);
    }
    times.sort();
    let [median, high, most] = [50, 95, 100].map(|percent| times[(MESSAGES - 1) * percent / 100]);
    println!("a message wakes its run: median {median} ms, 95% within {high} ms, at most {most} ms");
}

async fn burst(ledger: &AsyncLedger) {
    let due = now() + LEAD;
    start_sleepers(ledger, "timer", TIMERS, due).await;
    until_all_wait(ledger).await;
    assert!(now() < due, "the timers fell due before all of them were set");
    // Looking at the runs would take the processor from the worker.
    tokio::time::sleep(Duration::from_millis(due + 10_000 - now())).await;
    let mut times = Vec::new();
    for n in 0..TIMERS {
        times.push(woken(ledger, &format!("timer-{n}")).await as i64 - due as i64);
    }
    times.sort();
    println!(
        "{TIMERS} timers at once: the first served after {} ms, the last after {} ms",
        times[0],
        times[TIMERS - 1]
    );
}

struct Worker(Child);

impl Worker {
    fn on(ledger: &Path) -> Self {
        let program = std::env::current_exe().expect("this program");
        Self(Command::new(program).env(WORKER, ledger).spawn().expect("the worker starts"))
    }
}

impl Drop for Worker {
    fn drop(&mut self) {
        self.0.kill().expect("the worker is ours");
        self.0.wait().expect("the worker ends");
    }
}

#[tokio::main]
async fn main() {
    if let Some(place) = std::env::var_os(WORKER) {
        let ledger = AsyncLedger::open(place).await.expect("the ledger opens");
        return ledger.worker().with(&sleeper()).with(&listener()).serve(std::future::pending()).await;
    }
    let folder = tempfile::tempdir().expect("a folder");
    let ledger = AsyncLedger::open(folder.path()).await.expect("the ledger opens");
    println!("In a new ledger:");
    let worker = Worker::on(folder.path());
    wake(&ledger).await;
    burst(&ledger).await;
    drop(worker);

    let folder = tempfile::tempdir().expect("a folder");
    let ledger = AsyncLedger::open(folder.path()).await.expect("the ledger opens");
    start_sleepers(&ledger, "sleeper", SLEEPING, now() + Span::days(3).0).await;
    ledger.worker().with(&sleeper()).serve(until_all_wait(&ledger)).await;
    println!("In a ledger of {SLEEPING} sleeping runs:");
    let worker = Worker::on(folder.path());
    idle(&worker.0).await;
    wake(&ledger).await;
    burst(&ledger).await;
    println!("the worker's peak after all of that: {:.0} MB", memory(worker.0.id(), "VmHWM:"));
}
