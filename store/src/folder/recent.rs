//! What one file of the log holds, in memory and in order.

use super::bytes::{self, Sorted, Write};
use std::collections::BTreeMap;
use std::ops::Bound;

#[derive(Default)]
pub struct Recent(BTreeMap<Vec<u8>, Option<Vec<u8>>>);

impl Recent {
    /// Takes the writes in a record's body.
    pub fn apply(&mut self, body: &[u8]) {
        self.0.extend(bytes::writes(body).map(bytes::owned));
    }

    pub fn insert(&mut self, (key, value): Write) {
        self.0.insert(key, value);
    }

    /// The key's value or removal, if either is here.
    pub fn get(&self, key: &[u8]) -> Option<Option<Vec<u8>>> {
        self.0.get(key).cloned()
    }

    pub fn from(&self, start: &[u8]) -> Sorted<'_> {
        let later = self.0.range::<[u8], _>((Bound::Included(start), Bound::Unbounded));
        Box::new(later.map(|(key, value)| Ok((key.clone(), value.clone()))))
    }
}
