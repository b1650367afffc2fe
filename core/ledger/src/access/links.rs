//! Links, each of which opens one gate. A link's record is kept beside its run, and goes when that is pruned.

use super::{Access, Holder, Reach, hash_of, new_secret};
use crate::{Error, Journal, LedgerHandle};
use recoup_projector::{Digest, GateId, RunId, Rung, Span, State, Time, format};
use recoup_store::Blob;
use serde::{Deserialize, Serialize};

/// How long a link lasts, which is as long as a run does by default.
pub const LINK_LIFE: Span = Span::days(7);

#[derive(Serialize, Deserialize)]
struct Link {
    gate: u32,
    binding: Digest,
    tier: Option<u32>,
    expires: Time,
    /// The record of access that it was made under, and how many changes that had.
    made_under: (Digest, u64),
}

fn key(secret: &str) -> Vec<u8> {
    [b"link ".as_slice(), &hash_of(secret).0].concat()
}

/// Stands for the commit that opened a gate, by its time and its decision. A restored ledger may give another gate
/// the same number.
pub fn binding(state: &State, number: u32) -> Option<Digest> {
    let gate = state.gates.get(&number)?;
    Some(Digest::of([format::encode(&(state.gate_id(number), gate.opened, &gate.step, &gate.cause))]))
}

/// A new link to a gate, if the server's address is known.
pub(crate) async fn issue_link(
    ledger: &LedgerHandle,
    journal: &Journal,
    state: &State,
    number: u32,
) -> Result<Option<String>, Error> {
    let access = Access::load(ledger).await?;
    let Some((address, binding)) = access.address.as_ref().zip(binding(state, number)) else {
        return Ok(None);
    };
    let link = Link {
        gate: number,
        binding,
        tier: if let Rung::Tier { tier, .. } = state.gates[&number].rung { Some(tier) } else { None },
        expires: ledger.now() + LINK_LIFE,
        made_under: (access.first, access.head.seq),
    };
    let secret = new_secret()?;
    journal.attach(Blob { key: key(&secret), bytes: format::encode(&link) }).await?;
    let run = percent_encoding::utf8_percent_encode(state.run.as_str(), percent_encoding::CONTROLS);
    Ok(Some(format!("{address}/link/{run}/{secret}")))
}

impl Access {
    /// The holder of a link, unless it is unknown, has expired or is revoked.
    pub async fn link_holder(
        &self,
        ledger: &LedgerHandle,
        run: &RunId,
        secret: &str,
    ) -> Result<Option<Holder>, Error> {
        let stored = ledger.store().blobs(run.as_str(), vec![key(secret)]).await?.pop().flatten();
        let Some(link) = stored.and_then(|bytes| format::decode::<Link>(&bytes).ok()) else {
            return Ok(None);
        };
        let gate = GateId { run: run.clone(), number: link.gate };
        let (first, changes) = link.made_under;
        let is_revoked =
            first != self.first || self.revocations.get(&gate.to_string()).is_some_and(|at| *at > changes);
        let now_bound = ledger.existing(run).await?.peek(|state| binding(state, link.gate));
        if is_revoked || link.expires <= ledger.now() || now_bound != Some(link.binding) {
            return Ok(None);
        }
        let name = link
            .tier
            .map_or("the link in its notification".into(), |tier| format!("the link of tier {tier}"));
        Ok(Some(Holder { name, reach: Reach::Gate(gate) }))
    }
}

#[cfg(test)]
#[test]
fn a_link_keeps_its_bytes() {
    let made_under = (Digest([8; 32]), 5);
    let link = Link { gate: 1, binding: Digest([7; 32]), tier: Some(2), expires: Time(3), made_under };
    assert_eq!(format::encode(&link), [&[1, 32][..], &[7; 32], &[1, 2, 3, 32], &[8; 32], &[5]].concat());
    assert_eq!(key("secret"), [b"link ", &blake3::hash(b"secret").as_bytes()[..]].concat());
}
