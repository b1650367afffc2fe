//! Looking after a whole ledger: checking, pruning, copying and salvaging it.

mod copy;
mod fsck;
mod prune;
mod salvage;

pub use fsck::{Finding, Findings};
pub use salvage::{Loss, Salvaged};

/// How many streams are worked on together, so that their writes share syncs.
const AT_ONCE: usize = 32;
