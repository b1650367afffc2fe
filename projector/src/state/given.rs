//! What people have given to one step, indexed so that no rule reads through all its responses.

use super::Table;
use crate::{derives::*, types::*};

#[derive(Debug, Clone, Default, PartialEq, Eq, Archive, Freeze, Thaw)]
pub struct Given {
    /// How many responses gave data or an instruction.
    pub count: u32,
    /// The digest of all that they gave, in order.
    pub digest: Option<Digest>,
    /// How many responses said `fixed`.
    pub fixes: u32,
    /// The instructions, trimmed.
    pub instructions: Table<String, ()>,
    /// The latest value of each [`variable`], after the gate that gave it.
    pub data: Table<String, (u32, Digest)>,
}

impl Given {
    pub fn add(&mut self, gate: u32, response: &Response) {
        let data = response.data();
        if !data.is_empty() {
            for datum in data {
                self.data.insert_mut(variable(&datum.name), (gate, datum.digest));
            }
            self.note(Digest::of(data.iter().flat_map(|datum| [datum.name.as_bytes(), &datum.digest.0])));
        }
        if let Some(text) = response.instruction() {
            self.instructions.insert_mut(text.trim().to_owned(), ());
            self.note(Digest::of([text]));
        }
        if response.offer() == Offer::Fixed {
            self.fixes += 1;
        }
    }

    fn note(&mut self, more: Digest) {
        self.count += 1;
        self.digest = Some(Digest::of(self.digest.into_iter().chain([more])));
    }
}
