//! Less than all of a gate: a preview for a list, and a notification of a stated size.

use super::Gate;
use crate::values::TOO_LARGE;
use recoup_common::Artifact;
use recoup_common::form::InOrder;
use recoup_common::text::start;

/// The most bytes of JSON in a gate's notification.
pub const LARGEST_NOTIFICATION: usize = 256 << 10;

/// A preview keeps this many characters of each part.
const KEPT: usize = 8000;

impl Gate {
    pub(super) fn keep_a_preview(&mut self) {
        self.is_shortened = self.shown().iter().any(|part| part.text.contains(TOO_LARGE));
        self.is_shortened |= shorten(&mut self.artifacts, KEPT);
    }

    pub(super) fn fit_for_a_notifier(mut self) -> Self {
        let mut room = LARGEST_NOTIFICATION / 4;
        while room > 0 && serde_json::to_vec(&self).is_ok_and(|json| json.len() > LARGEST_NOTIFICATION) {
            self.shorten_all(room);
            room /= 2;
        }
        self
    }

    /// Cuts every text to `room` characters, and every list to an entry for each 16 of them.
    fn shorten_all(&mut self, room: usize) {
        let entries = room / 16;
        self.is_shortened = true;
        self.failures.drain(..self.failures.len().saturating_sub(entries));
        self.responses.drain(..self.responses.len().saturating_sub(entries));
        self.inputs = std::mem::take(&mut self.inputs).into_iter().take(entries).collect();
        self.differences.truncate(entries);
        self.missing.truncate(entries);
        self.alike.truncate(entries);
        self.stays.truncate(entries);
        self.commands.retain(|command| command.len() <= room.max(1000));
        self.schema.take_if(|form| serde_json::to_vec(form).is_ok_and(|json| json.len() > room.max(1 << 16)));
        let sides = self.differences.iter_mut().flat_map(|it| [&mut it.was, &mut it.now]);
        sides.chain([&mut self.artifacts]).for_each(|artifact| _ = shorten(artifact, room));
        let answers =
            self.responses.iter_mut().flat_map(|it| [&mut it.text, &mut it.instruction, &mut it.note]);
        let others = answers.chain([&mut self.item, &mut self.signal_error]).flatten();
        let messages = self.failures.iter_mut().map(|failure| &mut failure.message);
        for text in messages.chain(others).chain([&mut self.message, &mut self.why]) {
            *text = start(text, room);
        }
    }
}

/// Puts the start of each of its parts, as text, in place of an artifact that is larger than `room`. Says if it did.
fn shorten(artifact: &mut Artifact, room: usize) -> bool {
    if artifact.bytes().len() <= room {
        return false;
    }
    let parts = super::Shown::parts_of(artifact).into_iter().take(room / 16);
    let starts: Vec<_> = parts.map(|part| (start(&part.name, room), start(&part.text, room))).collect();
    *artifact = Artifact::of(&InOrder(&starts)).expect("text is JSON");
    true
}
