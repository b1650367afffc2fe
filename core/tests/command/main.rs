//! The `recoup` command, run as real processes.

mod browser;
mod budgets;
mod compensation;
mod crashes;
mod desk;
mod dispatch;
mod engine_steps;
mod families;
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
mod notifiers;
mod own_gates;
mod parallel;
#[cfg(feature = "postgres")]
mod postgres;
mod postmortems;
mod protocol;
mod readme;
mod replay;
mod report;
mod responses;
mod secrets;
mod shutdown;
mod stopping;
mod trees;
mod unattended;
mod upkeep;
mod watch;
