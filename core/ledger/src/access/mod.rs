//! Who may use a ledger through its server: people's tokens, and links that open one gate. Only hashes are stored.

mod links;

pub(crate) use links::issue_link;
pub use links::{LINK_LIFE, binding};

use crate::handle::{ACCESS, chained, closed_tip};
use crate::{Error, LedgerHandle};
use recoup_projector::format::{self, Head};
use recoup_projector::{Digest, GateId, Time, check_name};
use recoup_store::{Append, Durability};
use serde::{Deserialize, Serialize};
use std::collections::{BTreeMap, HashMap};
use std::fmt;

/// What a token allows.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Role {
    /// Looking at gates, runs and pools.
    View,
    /// That, and answering gates.
    Answer,
    /// Sending messages, and nothing else.
    Send,
    /// All of those, and cancelling runs and running them again.
    Admin,
}

impl Role {
    /// Whether it allows what that one does.
    pub fn covers(self, needed: Self) -> bool {
        self == needed || self == Self::Admin || (self, needed) == (Self::Answer, Self::View)
    }
}

impl fmt::Display for Role {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&format!("{self:?}").to_lowercase())
    }
}

/// Whoever has shown a token or a link.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Holder {
    /// What a response of theirs is recorded under.
    pub name: String,
    /// What they may do.
    pub reach: Reach,
}

/// What a token or a link reaches.
#[derive(Debug, Clone, PartialEq, Eq)]
pub enum Reach {
    /// The whole ledger, in this role.
    Ledger(Role),
    /// One gate, to see and to answer.
    Gate(GateId),
}

impl Holder {
    /// The gate of a link.
    pub fn gate(&self) -> Option<&GateId> {
        if let Reach::Gate(gate) = &self.reach { Some(gate) } else { None }
    }

    /// Whether they have this role, or one that covers it.
    pub fn may(&self, needed: Role) -> bool {
        matches!(self.reach, Reach::Ledger(role) if role.covers(needed))
    }
}

/// A token that has not been revoked.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct Token {
    /// Whose it is.
    pub name: String,
    /// What it allows.
    pub role: Role,
    /// When it was made.
    pub added: Time,
    hash: Digest,
}

#[derive(Serialize, Deserialize)]
enum Change {
    Added(Token),
    Revoked(String),
    Address(Option<String>),
    LinksRevoked(String),
}

/// All that is on record about access.
#[derive(Default)]
pub struct Access {
    /// The tokens, by name.
    pub tokens: BTreeMap<String, Token>,
    /// Where people reach the server, if that is known.
    pub address: Option<String>,
    head: Head,
    /// Tells this record from one that a restored or salvaged ledger begins anew.
    first: Digest,
    /// When each gate's links were last revoked, as a count of changes.
    revocations: HashMap<String, u64>,
}

/// A new secret. Masking knows it by its form, wherever it turns up.
pub fn new_secret() -> Result<String, Error> {
    let mut bytes = [0; 32];
    getrandom::fill(&mut bytes).map_err(|error| Error::Host(error.to_string().into()))?;
    Ok(format!("recoup_{}", blake3::Hash::from(bytes)))
}

/// What is kept of a secret. Comparing these gives nothing away by the time that it takes.
pub fn hash_of(secret: &str) -> Digest {
    Digest(blake3::hash(secret.as_bytes()).into())
}

impl Access {
    /// As it is now.
    pub async fn load(ledger: &LedgerHandle) -> Result<Self, Error> {
        let tail = ledger.store().read(ACCESS, 0).await?.unwrap_or_default();
        let mut access = Self { head: chained(ACCESS, Head::default(), &tail)?, ..Self::default() };
        access.first = Digest::of(tail.commits.first());
        for (count, bytes) in (1..).zip(&tail.commits) {
            let (_, change): (Time, Change) =
                format::decode(bytes).map_err(|error| Error::damaged(format!("the tokens: {error}")))?;
            match change {
                Change::Added(token) => _ = access.tokens.insert(token.name.clone(), token),
                Change::Revoked(name) => _ = access.tokens.remove(&name),
                Change::Address(address) => access.address = address,
                Change::LinksRevoked(gate) => _ = access.revocations.insert(gate, count),
            }
        }
        Ok(access)
    }

    /// Whose token this is.
    pub fn holder(&self, secret: &str) -> Option<Holder> {
        let hash = hash_of(secret);
        let token = self.tokens.values().find(|token| token.hash == hash)?;
        Some(Holder { name: token.name.clone(), reach: Reach::Ledger(token.role) })
    }
}

async fn record(
    ledger: &LedgerHandle,
    decide: impl Fn(&Access) -> Result<Option<Change>, Error>,
) -> Result<(), Error> {
    loop {
        let access = Access::load(ledger).await?;
        let Some(change) = decide(&access)? else { return Ok(()) };
        let commit = format::encode(&(ledger.now(), change));
        let tip = closed_tip(access.head.after(&commit));
        let append =
            Append { stream: ACCESS.into(), commit, tip, blobs: Vec::new(), durability: Durability::Synced };
        if ledger.store().append(append).await? {
            return Ok(());
        }
    }
}

/// Makes a token, and gives its secret, which cannot be had again.
pub async fn add_token(ledger: &LedgerHandle, name: &str, role: Role) -> Result<String, Error> {
    check_name(name)?;
    let secret = new_secret()?;
    let token = Token { name: name.into(), role, added: ledger.now(), hash: hash_of(&secret) };
    let add = |access: &Access| {
        if access.tokens.contains_key(name) {
            return Err(Error::Invalid(format!("{name} has a token already; revoke that first")));
        }
        Ok(Some(Change::Added(token.clone())))
    };
    record(ledger, add).await.map(|()| secret)
}

/// Ends a token, and every session that it has signed in.
pub async fn revoke_token(ledger: &LedgerHandle, name: &str) -> Result<(), Error> {
    let unknown = || Error::Invalid(format!("there is no token {name}"));
    record(ledger, |access| {
        Ok(Some(Change::Revoked(access.tokens.get(name).ok_or_else(unknown)?.name.clone())))
    })
    .await
}

/// Ends the links that have been sent for a gate so far.
pub async fn revoke_links(ledger: &LedgerHandle, gate: &GateId) -> Result<(), Error> {
    if !ledger.existing(&gate.run).await?.peek(|state| state.gates.contains_key(&gate.number)) {
        return Err(Error::Invalid(format!("there is no gate {gate}")));
    }
    record(ledger, |_| Ok(Some(Change::LinksRevoked(gate.to_string())))).await
}

/// Says where people reach the server, so that every driver's notifications can link to it.
pub async fn set_address(ledger: &LedgerHandle, address: Option<&str>) -> Result<(), Error> {
    let change = || Change::Address(address.map(str::to_owned));
    record(ledger, |access| Ok((access.address.as_deref() != address).then(change))).await
}

#[cfg(test)]
#[test]
fn each_change_keeps_its_bytes() {
    for (number, role) in (0..).zip([Role::View, Role::Answer, Role::Send, Role::Admin]) {
        let added = Change::Added(Token { name: "a".into(), role, added: Time(3), hash: Digest([7; 32]) });
        assert_eq!(format::encode(&added), [&[0, 1, b'a', number, 3, 32][..], &[7; 32]].concat());
    }
    let others =
        [Change::Revoked("a".into()), Change::Address(Some("b".into())), Change::LinksRevoked("c".into())];
    assert_eq!(format::encode(&others), b"\x01\x01a\x02\x01\x01b\x03\x01c");
}
