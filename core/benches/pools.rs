//! What a pool adds to a step. Usage: `cargo bench --bench pools`.
//!
//! 64 runs of 100 steps go through one ledger, with and without a pool that they all share, turn about. The pool is
//! the same in every round, so later rounds show whether its age matters.

use futures_util::future::try_join_all;
use recoup::{AsyncLedger, AsyncRun, Cost, Options, Outcome, Pool};
use std::time::Instant;

const RUNS: u32 = 64;
const STEPS: u32 = 100;
const ROUNDS: u32 = 15;

type Result<T = ()> = std::result::Result<T, Box<dyn std::error::Error>>;

/// Gives the microseconds that one step took.
async fn round(ledger: &AsyncLedger, name: &str, options: &Options) -> Result<f64> {
    let body = |run: AsyncRun| async move {
        for n in 0..STEPS {
            run.step(format!("s{n}")).cost(Cost(1)).call(|_| async move { Ok(n) }).await?;
        }
        Ok(())
    };
    let one = |n| {
        let (ledger, id, options) = (ledger.clone(), format!("{name}-{n}"), options.clone());
        tokio::spawn(async move { ledger.drive(&id, options, body).await })
    };
    let began = Instant::now();
    for outcome in try_join_all((0..RUNS).map(one)).await? {
        assert_eq!(outcome?, Outcome::Completed(()));
    }
    Ok(began.elapsed().as_secs_f64() * 1e6 / f64::from(RUNS * STEPS))
}

fn main() -> Result {
    let folder = tempfile::tempdir_in(env!("CARGO_TARGET_TMPDIR"))?;
    tokio::runtime::Builder::new_current_thread().build()?.block_on(async {
        let ledger = AsyncLedger::open(folder.path().join("ledger")).await?;
        let shared = Options::default().pool(Pool::new("shared").cost(Cost(u64::MAX / 2)).concurrency(RUNS));
        println!("earlier steps in the pool, µs for a plain step, µs for one in the pool, ratio");
        for number in 0..ROUNDS {
            let plain = round(&ledger, &format!("plain{number}"), &Options::default()).await?;
            let pooled = round(&ledger, &format!("pooled{number}"), &shared).await?;
            println!("{:>7} {plain:>6.0} {pooled:>6.0} {:>5.2}", number * RUNS * STEPS, pooled / plain);
        }
        Ok(())
    })
}
