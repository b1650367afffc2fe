//! Writes that lie in one buffer, and can be searched there.

use super::bytes::{self, Borrowed};

#[derive(Default)]
pub struct Block {
    bytes: Vec<u8>,
    /// Where each write begins, in the order of their keys.
    starts: Vec<usize>,
}

impl Block {
    /// For writes that are in order.
    pub fn of(bytes: Vec<u8>) -> Self {
        let mut rest = bytes.as_slice();
        let next = || {
            let start = bytes.len() - rest.len();
            bytes::take(&mut rest).map(|_| start)
        };
        Self { starts: std::iter::from_fn(next).collect(), bytes }
    }

    /// For writes as they were made, of which the last to each key counts.
    pub fn sorting(bytes: Vec<u8>) -> Self {
        let Self { bytes, starts } = Self::of(bytes);
        let mut keys: Vec<_> = starts.into_iter().rev().map(|start| (key_at(&bytes, start), start)).collect();
        keys.sort_by_key(|(key, _)| *key);
        keys.dedup_by_key(|(key, _)| *key);
        Self { starts: keys.into_iter().map(|(_, start)| start).collect(), bytes }
    }

    pub fn size(&self) -> usize {
        self.bytes.len()
    }

    pub fn at(&self, place: usize) -> Option<Borrowed<'_>> {
        bytes::take(&mut &self.bytes[*self.starts.get(place)?..])
    }

    /// How many of its keys come before this one.
    pub fn seek(&self, key: &[u8]) -> usize {
        self.starts.partition_point(|start| key_at(&self.bytes, *start) < key)
    }

    /// The key's value or removal, if either is here.
    pub fn get(&self, key: &[u8]) -> Option<Option<Vec<u8>>> {
        let (_, value) = self.at(self.seek(key)).filter(|(found, _)| *found == key)?;
        Some(value.map(<[u8]>::to_vec))
    }
}

fn key_at(bytes: &[u8], start: usize) -> &[u8] {
    bytes::take_part(&mut &bytes[start..]).flatten().unwrap_or_default()
}
