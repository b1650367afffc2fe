//! Where rules 1 decided otherwise, frozen so that their commits replay. Nothing here may change.
//!
//! They also took `provide` and `instruct` at a gate in doubt, and undid each completion on its own. All
//! else that is new since then follows from facts which their commands lack.

use super::Decision;
use crate::{Ending, Event, types::*};

const OFFERS_IN_DOUBT: [Offer; 5] =
    [Offer::Provide, Offer::Instruct, Offer::Fixed, Offer::Confirm, Offer::Reject];

const NOTIFICATION_TRIES: u32 = 3;

impl Decision<'_> {
    /// Rewrites an event of the present rules as rules 1 decided it.
    pub(super) fn as_in_rules_1(&self, mut event: Event) -> Event {
        match &mut event {
            Event::AttemptStarted { step, key, .. } if self.step(step).doubts == 0 => {
                *key = self.step(step).completions + self.state.given_count(step);
            }
            Event::GenerationStarted { key, .. } => *key = None,
            Event::GateOpened { diagnosis: Diagnosis::InDoubt, offers, .. } => {
                *offers = OFFERS_IN_DOUBT.into()
            }
            Event::SignalFailed { about, again, .. }
                if self
                    .state
                    .notification(*about)
                    .is_some_and(|notification| notification.tries >= NOTIFICATION_TRIES) =>
            {
                *again = None
            }
            Event::Dispatched { reason, .. } | Event::UndoFailed { error: reason, .. } => {
                *reason = Reason::Said(sentence(reason).into())
            }
            Event::Ended { ending: Ending::Cancelled { by: by @ None } } => *by = Some("an operator".into()),
            Event::AttemptFailed { failure, .. }
            | Event::AttemptHeld { failure, .. }
            | Event::GenerationFailed { failure, .. } => {
                spell_out(failure);
            }
            _ => {}
        }
        event
    }
}

/// Those rules put their own sentences in events, where the present ones put facts.
fn spell_out(failure: &mut RecordedFailure) {
    match failure.detail.take() {
        None | Some(Detail::Draft(_) | Detail::Killed) => {}
        Some(Detail::Interrupted(why)) => failure.message = sentence(&Reason::Interrupted(why)).into(),
        Some(Detail::Engine { engine, ending, reason }) => {
            failure.message = format!("{engine} {}{}", name_of(ending), last_line(sentence(&reason)));
        }
    }
}

fn sentence(reason: &Reason) -> &str {
    match reason {
        Reason::Said(text) | Reason::NotAccepted(text) => text,
        Reason::Interrupted(_) => "its driver died or was interrupted",
        Reason::RunEnded => "the run ended",
    }
}

fn name_of(ending: Category) -> &'static str {
    match ending {
        Category::Finished => "finished",
        Category::Died => "died",
        Category::Exhausted => "exhausted",
        Category::Timeout => "timeout",
        Category::Refused => "refused",
        Category::Cancelled => "cancelled",
        Category::DoorSick => "door-sick",
        Category::Unprepared => "unprepared",
    }
}

fn last_line(text: &str) -> String {
    let Some(line) = text.lines().map(str::trim).rfind(|line| !line.is_empty()) else { return String::new() };
    match line.char_indices().nth(160) {
        Some((cut, _)) => format!(": {}…", &line[..cut]),
        None => format!(": {line}"),
    }
}
