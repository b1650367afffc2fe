//! Looking after a whole ledger: checking, pruning, copying and salvaging it.

mod copy;
mod fsck;
mod prune;
mod salvage;

pub use copy::{backup, copy, is_backup};
pub use fsck::{Finding, Findings, fsck};
pub use prune::{prunable, prune};
pub use salvage::{Loss, Salvaged, salvage};

use crate::handle::stamp;
use crate::{Checkpoint, Error, Summary};
use futures_lite::future::Boxed;
use recoup_projector::format::Head;
use recoup_projector::pools::{PoolCommand, PoolCommit, Pools};
use recoup_projector::{Command, Commit, State, Time, advance};
use recoup_store::{Tail, Tip};
use std::path::Path;

const BACKUP: &str = "it is a backup, and its runs may have gone on since. \
    `recoup copy` restores it as it is; `recoup salvage` restores it with unfinished runs ended";
const UNFINISHED: &str = "it is an unfinished copy of ";

/// How many streams are worked on together, so that their writes share syncs.
const AT_ONCE: usize = 32;

/// What dead drivers have left on this machine, beside the ledger's own records.
pub trait Leftovers: Sync {
    /// Clears away what is left of a run that has ended.
    fn sweep(&self, run: Checkpoint) -> Boxed<Result<(), Error>>;

    /// Copies what is left in one ledger's folder to another's, whose drivers must hear of it.
    fn carry_over(&self, from: &Path, to: &Path) -> Boxed<Result<(), Error>>;
}

/// A whole run for another ledger: its commits as they were written, then its deadline if that has passed,
/// and then the decision on one more command, if the rules take it.
pub(crate) fn extended(
    mut commits: Vec<Commit>,
    mut state: State,
    command: Option<Command>,
    now: Time,
) -> Tail {
    for command in command.map_or_else(Vec::new, |command| vec![Command::Expire, command]) {
        let now = stamp(&state, &command, now);
        if let Ok(events) = advance(&mut state, &command, now)
            && !events.is_empty()
        {
            commits.push(Commit::new(state.now, command, events));
        }
    }
    let commits: Vec<_> = commits.iter().map(|commit| commit.bytes().into_owned()).collect();
    let head = commits.iter().fold(Head::default(), |head, bytes| head.after(bytes));
    let summary = Summary::of(&state);
    Tail {
        commits,
        tip: Tip { len: head.seq, hash: head.hash.0, closed: summary.is_closed(), label: summary.label() },
    }
}

/// The pools' history for another ledger, with the decision on some more commands.
fn extended_pools(
    mut commits: Vec<PoolCommit>,
    mut pools: Pools,
    commands: Vec<PoolCommand>,
    at: Time,
) -> Tail {
    if !commands.is_empty() {
        let events = recoup_projector::pools::advance(&mut pools, &commands, at);
        commits.push(PoolCommit { at, commands, events });
    }
    let commits: Vec<_> = commits.iter().map(PoolCommit::bytes).collect();
    let head = commits.iter().fold(Head::default(), |head, bytes| head.after(bytes));
    Tail { commits, tip: crate::handle::closed_tip(head) }
}

/// What stands in place of a run that is gone.
fn gone() -> Tail {
    Tail { commits: Vec::new(), tip: Tip { closed: true, ..Tip::default() } }
}
