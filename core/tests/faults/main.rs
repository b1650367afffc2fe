//! Attempts to break the ledger: kills, failed calls, full disks, damage, crowds and sheer size.
//!
//! Those that are slow or need a tool are ignored. `cargo test --test faults -- --include-ignored` runs all.

mod audit;
mod calls;
mod crowd;
mod damage;
#[path = "../command/harness.rs"]
#[expect(dead_code, reason = "the tests of the command use the rest")]
mod harness;
mod kills;
mod limits;
mod space;
mod strace;
mod syncs;
