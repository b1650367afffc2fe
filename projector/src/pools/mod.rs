//! Pools: named limits that runs share.
//!
//! All the pools of a ledger have one history, so that an iteration takes all of its pools or none in a single commit.
//! As with a run, [`advance`] turns commands into events, and [`Pools::apply`] folds those in. A commit holds any number of
//! commands, since many runs ask at once.
//!
//! These types are stored. Any change but a new last variant needs a new format version.
#![expect(missing_docs, reason = "each variant's line says what its fields are")]

mod line;
mod period;
mod rules;
mod snapshot;
mod state;
mod tell;

pub use rules::advance;
pub use snapshot::PoolsSnapshot;
pub use state::{Closure, Hold, Pool, Pools, Seat};
pub use tell::tell;

use crate::format::{self, Unreadable};
use crate::{RULES, derives::*, types::*};

/// A request to the pools. `id` is a number that its process chose for one claim. Sending any of them again changes
/// nothing.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum PoolCommand {
    /// A workflow or a host names these limits.
    Declare { pool: Label, limits: PoolLimits },
    /// An operator sets some limits.
    Set { pool: Label, change: PoolChange, by: String },
    /// An operator reopens a pool that is closed.
    Open { pool: Label, by: String },
    /// An iteration, whose driver has this lease, asks for its pools.
    Join { id: u64, lease: Lease, claim: Claim },
    /// It has started.
    Start { id: u64 },
    /// It has ended.
    Settle { id: u64, usage: Usage },
    /// It will not start.
    Leave { id: u64 },
    /// Some of this history may be lost, as after a restore. If `all` of it is, even the pools' names are.
    Doubt { all: bool },
}

/// The limits that an operator sets. The inner `None` takes a limit away.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct PoolChange {
    pub cost: Option<Option<Cost>>,
    pub per: Option<Option<Period>>,
    pub concurrency: Option<Option<u32>>,
    pub rate: Option<Option<Rate>>,
}

/// Which limits an operator has set, so that no declaration changes them.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Serialize, Deserialize, Archive, Freeze, Thaw)]
pub struct SetByHand {
    pub cost: bool,
    pub concurrency: bool,
    pub rate: bool,
}

/// Something that happened to the pools.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum PoolEvent {
    /// A pool was made, or a declaration lowered its limits.
    Declared { pool: Label, limits: PoolLimits },
    /// An operator set the limits that are `named`.
    Set { pool: Label, limits: PoolLimits, named: SetByHand, by: String },
    /// A pool is closed for this long, after so many failed `probes` in a row.
    Closed { pool: Label, wait: Span, probes: u32 },
    /// A pool was reopened: by an operator, or by a probe that got through.
    Opened { pool: Label, by: Option<String> },
    /// A claim joined the line.
    Joined { id: u64, lease: Lease, claim: Claim },
    /// It has found no room in this pool, which later claims now cannot have before it.
    Blocked { id: u64, pool: Label },
    /// It has a slot and a reservation in each of its pools.
    Admitted { id: u64, need: Need },
    /// Its iteration started.
    Started { id: u64 },
    /// Its iteration ended, and this `amount` is spent. A `sample` shows what its kin cost.
    Settled { id: u64, amount: Cost, sample: Option<Cost> },
    /// It left without starting.
    Left { id: u64 },
    /// This gate is the one that tells a person why the pool keeps work out.
    Told { pool: Label, run: RunId, gate: u32 },
    /// Some of the history may be lost, or `all` of it.
    Doubted { all: bool },
}

/// Some commands, and all that the rules decided on them.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct PoolCommit {
    pub at: Time,
    pub commands: Vec<PoolCommand>,
    pub events: Vec<PoolEvent>,
}

impl PoolCommit {
    /// The bytes that are stored and hashed.
    pub fn bytes(&self) -> Vec<u8> {
        format::encode(&(format::VERSION, RULES, self))
    }

    /// Reads what [`bytes`](Self::bytes) wrote.
    pub fn read(bytes: &[u8]) -> Result<Self, Unreadable> {
        match *bytes {
            [version, rules, ref rest @ ..] if format::is_known(version.into(), rules.into()) => {
                format::decode(rest)
            }
            [version, rules, ..] => Err(Unreadable::Newer(version.max(rules).into())),
            _ => Err(Unreadable::Malformed("it names no format".into())),
        }
    }
}

/// Decides a whole history again. The error is the number of the first commit that the rules would not have made.
pub fn replay(commits: &[PoolCommit]) -> Result<Pools, usize> {
    let mut pools = Pools::default();
    for (number, commit) in (1..).zip(commits) {
        if advance(&mut pools, &commit.commands, commit.at) != commit.events {
            return Err(number);
        }
    }
    Ok(pools)
}
