//! The `recoup` command, run as real processes.

mod crashes;
mod desk;
