//! The pools, as they are cached.

use super::Pools;
use crate::derives::*;
use crate::format::{Head, pack, unpack};
use rkyv::rancor::Error;

/// The pools and the head that they were folded up to. It can always be rebuilt.
#[derive(Debug, Clone, Default, PartialEq, Eq, Archive, Freeze, Thaw)]
pub struct PoolsSnapshot {
    /// The last commit folded in.
    pub head: Head,
    /// The fold.
    pub pools: Pools,
}

impl PoolsSnapshot {
    /// Its bytes, behind a checksum.
    pub fn freeze(&self) -> Vec<u8> {
        pack(rkyv::to_bytes(self))
    }

    /// Reads what [`freeze`](Self::freeze) wrote, or nothing if the bytes have changed.
    pub fn thaw(bytes: &[u8]) -> Option<Self> {
        rkyv::from_bytes::<Self, Error>(&unpack(bytes)?).ok()
    }
}
