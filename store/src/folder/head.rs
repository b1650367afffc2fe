//! The ledger's head, kept in sled and again outside it.
//!
//! sled answers a cut or flipped byte by rolling its log back in silence, which would refund
//! budgets and bring used responses back. The copy outside shows when that has happened.

use crate::Tip;

/// How many writes the ledger has taken, and a hash of every stream's end.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
pub struct LedgerHead {
    pub position: u64,
    pub hash: [u8; 32],
}

impl LedgerHead {
    pub const SIZE: usize = 40;

    /// Adds a stream's end to the hash, or takes it out again.
    pub fn toggle(&mut self, stream: &str, tip: &Tip) {
        let mut hasher = blake3::Hasher::new();
        let part =
            hasher.update(&tip.len.to_be_bytes()).update(&tip.hash).update(stream.as_bytes()).finalize();
        self.hash.iter_mut().zip(part.as_bytes()).for_each(|(byte, part)| *byte ^= part);
    }

    pub fn encode(&self) -> Vec<u8> {
        [&self.position.to_be_bytes(), self.hash.as_slice()].concat()
    }

    pub fn decode(bytes: &[u8]) -> Option<Self> {
        let (position, hash) = bytes.split_first_chunk()?;
        Some(Self { position: u64::from_be_bytes(*position), hash: hash.try_into().ok()? })
    }
}

/// What the head file holds: all that was known to be on disk after the last sync.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
pub struct Synced {
    pub head: LedgerHead,
    /// The number of the last file that sled spilled. They only rise.
    pub spill: u64,
}

impl Synced {
    pub fn encode(&self) -> Vec<u8> {
        let body = [self.head.encode().as_slice(), &self.spill.to_be_bytes()].concat();
        [body.as_slice(), blake3::hash(&body).as_bytes()].concat()
    }

    pub fn decode(bytes: &[u8]) -> Option<Self> {
        let (body, checksum) = bytes.split_last_chunk::<32>()?;
        let (head, spill) = body.split_last_chunk()?;
        let synced = Self { head: LedgerHead::decode(head)?, spill: u64::from_be_bytes(*spill) };
        (blake3::hash(body) == *checksum).then_some(synced)
    }
}
