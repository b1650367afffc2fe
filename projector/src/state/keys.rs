//! The idempotency keys that a step has used, and the work that each stands for.

use crate::{derives::*, types::*};

#[derive(Debug, Clone, Default, PartialEq, Eq, Archive, Freeze, Thaw)]
pub struct Keys {
    /// The keys whose work has not been undone, the most recently used last.
    pub standing: Vec<Work>,
    /// The number of the first key that has never been used.
    pub next: u32,
}

/// What was last done under one key.
#[derive(Debug, Clone, PartialEq, Eq, Archive, Freeze, Thaw)]
pub struct Work {
    pub key: u32,
    pub completed: bool,
    pub inputs: Option<Digest>,
    pub arguments: Option<Box<Arguments>>,
    /// How many responses had given data or an instruction to the step and to those that hold it.
    pub given: u32,
    /// The run's count of revised artifacts and plans at the time.
    pub revisions: u32,
}

impl Keys {
    /// Work that has completed under a key stays what that key stands for.
    pub fn record(&mut self, work: Work) {
        self.next = self.next.max(work.key.saturating_add(1));
        let earlier = self.standing.iter().position(|earlier| earlier.key == work.key);
        let earlier = earlier.map(|place| self.standing.remove(place));
        self.standing.push(earlier.filter(|earlier| earlier.completed && !work.completed).unwrap_or(work));
    }

    /// After a restore, a key may be undone that no attempt on record has used.
    pub fn retire(&mut self, key: u32) {
        self.next = self.next.max(key.saturating_add(1));
        self.standing.retain(|work| work.key != key);
    }

    pub fn forget_inputs(&mut self) {
        self.standing.iter_mut().for_each(|work| work.inputs = None);
    }
}
