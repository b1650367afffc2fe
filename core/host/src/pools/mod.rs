//! A host's side of pools: asking for a place in them, and giving it back.

mod desk;
mod leftovers;

pub(crate) use desk::{Desk, Place};
pub(crate) use leftovers::leftovers;
