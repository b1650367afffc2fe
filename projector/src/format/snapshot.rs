//! Folded states, as they are cached.

use super::Head;
use crate::{Digest, State, derives::*};
use rkyv::{rancor::Error, util::AlignedVec};

/// Changes with the layout of [`State`] or of the pools, so that an older snapshot is rebuilt and not misread.
pub const SNAPSHOT_LAYOUT: &[u8] = b"recoup snapshot 13";
/// The layouts that earlier releases wrote.
const EARLIER_LAYOUTS: [&[u8]; 1] = [b"recoup snapshot 4"];

/// A state and the head that it was folded up to. It is a cache, and can always be rebuilt.
#[derive(Debug, Clone, PartialEq, Eq, Archive, Freeze, Thaw)]
pub struct Snapshot {
    /// The last commit folded in.
    pub head: Head,
    /// The fold.
    pub state: State,
}

impl Snapshot {
    /// The snapshot's bytes, behind a checksum: rkyv's own validation passes most flipped bits.
    pub fn freeze(&self) -> Vec<u8> {
        pack(rkyv::to_bytes(self))
    }

    /// Whether these bytes are a sound snapshot of an earlier release, which is of no more use.
    pub fn is_outdated(bytes: &[u8]) -> bool {
        let Some((checksum, body)) = bytes.split_first_chunk() else { return false };
        EARLIER_LAYOUTS.iter().any(|layout| Digest::of([layout, body]).0 == *checksum)
    }

    /// Reads what [`freeze`](Self::freeze) wrote, or nothing if the bytes have changed.
    pub fn thaw(bytes: &[u8]) -> Option<Self> {
        rkyv::from_bytes::<Self, Error>(&unpack(bytes)?).ok()
    }
}

pub(crate) fn pack(archive: Result<AlignedVec, Error>) -> Vec<u8> {
    // An archive is mostly padding, and would take more room than the commits that it sums up.
    let body = lz4_flex::compress_prepend_size(&archive.expect("writing to memory does not fail"));
    [&Digest::of([SNAPSHOT_LAYOUT, &body]).0, body.as_slice()].concat()
}

pub(crate) fn unpack(bytes: &[u8]) -> Option<AlignedVec> {
    let (checksum, body) = bytes.split_first_chunk()?;
    if Digest::of([SNAPSHOT_LAYOUT, body]).0 != *checksum {
        return None;
    }
    let (length, packed) = lz4_flex::block::uncompressed_size(body).ok()?;
    // LZ4 never packs more than 255 bytes into one.
    let mut aligned = AlignedVec::new();
    aligned.resize(length.min(packed.len().saturating_mul(255)), 0);
    lz4_flex::decompress_into(packed, &mut aligned).ok()?;
    Some(aligned)
}
