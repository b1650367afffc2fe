//! What people have given to one step, indexed so that no rule reads through all its responses.

use super::Table;
use crate::{derives::*, words::*};

#[derive(Debug, Clone, Default, PartialEq, Eq, Archive, Freeze, Thaw)]
pub struct Given {
    /// The gates that gave data or an instruction, oldest first.
    pub gates: Vec<u32>,
    /// How many responses said `fixed`.
    pub fixes: u32,
    /// The instructions, trimmed.
    pub instructions: Table<String, ()>,
    /// The latest value of each [`variable`], after the gate that gave it.
    pub data: Table<String, (u32, Digest)>,
}

impl Given {
    pub fn add(&mut self, gate: u32, response: &Response) {
        match response {
            Response::Provide(data) => {
                self.gates.push(gate);
                data.iter()
                    .for_each(|datum| self.data.insert_mut(variable(&datum.name), (gate, datum.digest)));
            }
            Response::Instruct(text) => {
                self.gates.push(gate);
                self.instructions.insert_mut(text.trim().to_owned(), ());
            }
            Response::Fixed(_) => self.fixes += 1,
            Response::Retry
            | Response::AcceptGap
            | Response::Confirm(_)
            | Response::Approve
            | Response::Grant(_)
            | Response::Reject => {}
        }
    }
}
