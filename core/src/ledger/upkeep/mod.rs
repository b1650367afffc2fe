//! Looking after a whole ledger: checking, pruning, copying and salvaging it.

mod copy;
mod fsck;
mod prune;
mod salvage;

pub use fsck::{Finding, Findings};
pub use salvage::{Loss, Salvaged};

use super::{Summary, journal::stamp};
use recoup_projector::format::Head;
use recoup_projector::{Command, Commit, State, Time, advance};
use recoup_store::{Tail, Tip};

/// How many streams are worked on together, so that their writes share syncs.
const AT_ONCE: usize = 32;

/// A whole run for another ledger: its commits as they were written, then its deadline if that has passed,
/// and then the decision on one more command, if the rules take it.
fn extended(mut commits: Vec<Commit>, mut state: State, command: Option<Command>, now: Time) -> Tail {
    for command in command.into_iter().flat_map(|command| [Command::Expire, command]) {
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
