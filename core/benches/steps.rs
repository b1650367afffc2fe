//! The Rust contender of the comparison, and its floors. `compare/run.sh` starts it.
//!
//! Usage: `steps WORK LEDGER [NUMBER…]`. Its last line is the seconds that the work took.

use futures_util::{StreamExt, stream};
use recoup::{AsyncRun, Budget, Failure, Halt, Ledger, Options, Outcome, Reply, Run, Span};
use std::fs::File;
use std::io::Write;
use std::path::Path;
use std::time::Instant;

type Result<T = ()> = std::result::Result<T, Box<dyn std::error::Error + Send + Sync>>;

fn no_waits() -> Budget {
    Budget { backoff: Span(0), ..Budget::default() }
}

fn chain(run: &Run, steps: u32) -> std::result::Result<(), Halt> {
    (0..steps).try_for_each(|n| run.step(format!("s{n}")).call(|_| Ok(n)).map(drop))
}

fn timed(work: impl FnOnce() -> Result) -> Result {
    // Several drivers start together when their standard input ends.
    println!("ready");
    std::io::read_to_string(std::io::stdin())?;
    let began = Instant::now();
    work().map(|()| println!("{}", began.elapsed().as_secs_f64()))
}

/// Appends of 200 bytes, each synced, and each after a process if `spawning`.
fn floor(folder: &str, appends: u32, spawning: bool) -> Result {
    std::fs::create_dir_all(folder)?;
    let mut file = File::create(Path::new(folder).join("floor"))?;
    timed(|| {
        for _ in 0..appends {
            if spawning {
                std::process::Command::new("/bin/sh").args(["-c", "true"]).status()?;
            }
            file.write_all(&[7; 200]).and_then(|()| file.sync_data())?;
        }
        Ok(())
    })
}

/// A ledger that has been made and used, as the peers' databases are before their clocks start.
fn warm(place: &str) -> Result<Ledger> {
    let ledger = Ledger::open(place)?;
    ledger.drive(&format!("warm-{}", std::process::id()), no_waits(), |run| chain(run, 1))?;
    Ok(ledger)
}

fn on_threads(place: &str, runs: u32, steps: u32) -> Result {
    let ledger = &warm(place)?;
    let one = |n| {
        move || ledger.drive(&format!("r{n}-{}", std::process::id()), no_waits(), |run| chain(run, steps))
    };
    timed(|| {
        std::thread::scope(|threads| {
            for driver in (0..runs).map(|n| threads.spawn(one(n))).collect::<Vec<_>>() {
                assert_eq!(driver.join().expect("no step panics")?, Outcome::Completed(()));
            }
            Ok(())
        })
    })
}

fn on_tasks(place: &str, runs: u32, steps: u32) -> Result {
    let ledger = warm(place)?.as_async().clone();
    let runtime = tokio::runtime::Runtime::new()?;
    let body = move |run: AsyncRun| async move {
        for n in 0..steps {
            run.step(format!("s{n}")).call(|_| async move { Ok(n) }).await?;
        }
        Ok(())
    };
    let one = |n| {
        let ledger = ledger.clone();
        tokio::spawn(
            async move { ledger.drive(&format!("r{n}-{}", std::process::id()), no_waits(), body).await },
        )
    };
    let all = stream::iter(0..runs).map(one).buffer_unordered(1000);
    timed(|| {
        assert!(runtime.block_on(all.all(async |outcome| matches!(outcome, Ok(Ok(Outcome::Completed(())))))));
        Ok(())
    })
}

fn kill_self() -> ! {
    _ = rustix::process::kill_process(rustix::process::getpid(), rustix::process::Signal::KILL);
    unreachable!("SIGKILL cannot be caught")
}

/// Dies in the step after `steps`. Run again, it gives the time from opening the ledger to that step.
fn resume(place: &str, steps: u32) -> Result {
    let began = Instant::now();
    Ledger::open(place)?.drive("long", no_waits(), |run| {
        chain(run, steps)?;
        run.step("last").call(|cx| {
            if cx.attempt() == 1 {
                kill_self();
            }
            println!("{}", began.elapsed().as_secs_f64());
            Ok(())
        })
    })?;
    Ok(())
}

/// A step that always fails, and kills its process in execution `fatal`, or in each if that is 0.
fn crash(place: &str, fatal: u32) -> Result {
    let mut tally = File::options().create(true).append(true).open(format!("{place}.executions"))?;
    Ledger::open(place)?.drive("crash", no_waits(), |run| {
        run.step("fail").call::<()>(|_| {
            tally.write_all(b".")?;
            if [0, tally.metadata()?.len()].contains(&fatal.into()) {
                kill_self();
            }
            Err(Failure::transient("it fails"))
        })
    })?;
    Ok(())
}

/// A host that stays through its gates, each of which another thread answers as it opens.
fn gates(place: &str, gates: u32) -> Result {
    let ledger = warm(place)?;
    let answering = ledger.clone();
    let options = Options::from(no_waits()).wait(true).tier(Span::days(1), move |gate| {
        answering.respond(&gate.id, Reply::approve()).map(drop).map_err(Failure::from)
    });
    timed(|| {
        let outcome = ledger.drive("gates", options, |run| {
            (0..gates).try_for_each(|n| run.approval(&format!("a{n}"), "Go on?"))
        })?;
        assert_eq!(outcome, Outcome::Completed(()));
        Ok(())
    })
}

/// Prints the URL of a scratch PostgreSQL server, which lives until standard input ends.
fn serve() -> Result {
    let Some(server) = recoup_testkit::postgres::Server::start() else { return Ok(()) };
    println!("{}", server.url());
    Ok(std::io::read_to_string(std::io::stdin()).map(drop)?)
}

fn main() -> Result {
    let words: Vec<_> = std::env::args().skip(1).collect();
    let [work, place, numbers @ ..] = words.as_slice() else {
        eprintln!("run core/benches/compare/run.sh, which starts this");
        return Ok(());
    };
    match (
        work.as_str(),
        &numbers.iter().map(|number| number.parse()).collect::<std::result::Result<Vec<u32>, _>>()?[..],
    ) {
        ("floor", &[appends]) => floor(place, appends, false),
        ("spawn", &[appends]) => floor(place, appends, true),
        ("steps", &[runs, steps]) => on_threads(place, runs, steps),
        ("tasks", &[runs, steps]) => on_tasks(place, runs, steps),
        ("resume", &[steps]) => resume(place, steps),
        ("crash", &[fatal]) => crash(place, fatal),
        ("gates", &[count]) => gates(place, count),
        ("serve", []) => serve(),
        _ => Err(format!("there is no such work: {words:?}").into()),
    }
}
