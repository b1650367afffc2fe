//! What one file of the log holds, in memory and in order.

use super::block::Block;
use super::bytes::{self, Sorted, Write};
use super::{head::Mark, log::Log};
use crate::Error;
use std::collections::BTreeMap;
use std::ops::Bound;

#[derive(Default)]
pub struct Recent {
    /// What was there at the first look. Sorting that where it lies is several times quicker than filling a map.
    first: Block,
    later: BTreeMap<Vec<u8>, Option<Vec<u8>>>,
}

impl Recent {
    /// Takes the log's new records, and gives `passed` the mark after each.
    pub fn read(&mut self, log: &mut Log, mut passed: impl FnMut(Mark)) -> Result<(), Error> {
        let is_first = log.end == 0;
        let mut writes = Vec::new();
        let read = log.read(|body, mark| {
            writes.extend_from_slice(body);
            passed(mark);
        });
        if is_first {
            self.first = Block::sorting(writes);
        } else {
            self.later.extend(bytes::writes(&writes).map(bytes::owned));
        }
        read
    }

    pub fn insert(&mut self, (key, value): Write) {
        self.later.insert(key, value);
    }

    /// The key's value or removal, if either is here.
    pub fn get(&self, key: &[u8]) -> Option<Option<Vec<u8>>> {
        self.later.get(key).cloned().or_else(|| self.first.get(key))
    }

    pub fn from(&self, start: &[u8]) -> Sorted<'_> {
        let later = self.later.range::<[u8], _>((Bound::Included(start), Bound::Unbounded));
        let first = (self.first.seek(start)..).map_while(|place| self.first.at(place));
        bytes::merge(vec![
            Box::new(later.map(|(key, value)| Ok((key.clone(), value.clone())))),
            Box::new(first.map(|write| Ok(bytes::owned(write)))),
        ])
    }
}
