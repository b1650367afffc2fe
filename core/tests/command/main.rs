//! The `recoup` command, run as real processes.

mod browser;
mod budgets;
mod compensation;
mod crashes;
mod desk;
mod dispatch;
mod doors;
mod engine_steps;
mod files;
mod formats;
mod gates;
mod host_gates;
mod hosts;
mod identity;
mod isolation;
mod labels;
mod ledger;
mod manual;
mod parallel;
#[cfg(feature = "postgres")]
mod postgres;
mod postmortems;
mod protocol;
mod readme;
mod replay;
mod report;
mod responses;
mod results;
mod secrets;
mod stopping;
mod trees;
mod unattended;
mod upkeep;
mod watch;
