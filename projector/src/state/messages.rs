//! The messages that a run holds.

use super::{State, Table};
use crate::{derives::*, types::*};

#[derive(Debug, Clone, Default, PartialEq, Eq, Archive, Freeze, Thaw)]
pub struct Messages {
    /// How many have been sent.
    pub sent: u32,
    /// Those that no step has taken, by topic and number, each with its value and when it came.
    pub held: Table<(Label, u32), (Digest, Time)>,
    /// The keys of all that have been sent.
    pub keys: Table<Digest, ()>,
}

impl State {
    /// How many messages no step has taken yet.
    pub fn messages_held(&self) -> usize {
        self.messages.held.size()
    }

    /// The oldest message on a topic, if it came by `until`: its number and its value.
    pub fn next_message(&self, topic: &Label, until: Option<Time>) -> Option<(u32, Digest)> {
        let mut held = self.messages.held.range((topic.clone(), 0)..=(topic.clone(), u32::MAX));
        let ((_, number), (value, came)) = held.next()?;
        until.is_none_or(|until| *came <= until).then_some((*number, *value))
    }

    pub(super) fn hold_message(&mut self, number: u32, topic: &Label, value: Digest, key: Option<Digest>) {
        self.messages.sent = number;
        self.messages.held.insert_mut((topic.clone(), number), (value, self.now));
        if let Some(key) = key {
            self.messages.keys.set(&key, true);
        }
        if self.is_listening_to(topic) {
            self.answered = true;
            self.unblockings += 1;
        }
    }
}
