//! `codex exec --json`. Its errors carry no code, so they are told apart by their wording.

use super::notes::{Fault, Notes, Patience, by_phrase, by_status, number_after, text, total};
use super::{Dialect, Heard, Report, Stream, command};
use recoup_projector::Category::{self, Died, DoorSick, Exhausted, Refused};
use serde_json::Value;

/// For a service that cannot be reached, which codex would wait on for ever.
const OFFLINE: Patience = Patience { fresh: 3, working: 5 };

/// For other errors, codex gives up by itself: after one round of retries over WebSocket and one over
/// HTTPS. Behind some proxies the first round always fails and the second works, so both must fit.
const ONLINE: Patience = Patience { fresh: 12, working: 12 };

const PHRASES: [(&str, Category); 16] = [
    ("usage policy", Refused),
    ("policy violation", Refused),
    ("flagged for possible", Refused),
    ("reason: content_filter", Refused),
    ("quota exceeded", Exhausted),
    ("rate limit", Exhausted),
    ("usage limit", Exhausted),
    ("out of credits", Exhausted),
    ("spend cap", Exhausted),
    ("missing environment variable", DoorSick),
    ("not logged in", DoorSick),
    ("sign in again", DoorSick),
    ("upgrade to plus", DoorSick),
    ("model_not_found", DoorSick),
    ("` does not exist", DoorSick),
    ("model is not supported", DoorSick),
];

#[derive(Default)]
pub struct Codex {
    notes: Notes,
    /// How many times in a row it has said that it waits for the network.
    waits: u64,
}

impl Dialect for Codex {
    fn arguments(&self, extra: &[String]) -> Vec<String> {
        command(&["codex", "exec", "--json"], extra)
    }

    fn hear(&mut self, stream: Stream, line: &str) -> Heard {
        let Some(event) = self.notes.event(stream, line) else { return Heard::Nothing };
        match text(&event["type"]) {
            "item.started" => self.item(&event["item"], true),
            "item.completed" => self.item(&event["item"], false),
            "error" => self.error(text(&event["message"])),
            "turn.failed" => self.notes.end(Err(fault(text(&event["error"]["message"])))),
            "turn.completed" => {
                self.notes.tokens = total(["input_tokens", "output_tokens"].map(|key| &event["usage"][key]));
                self.notes.end(Ok(()))
            }
            _ => Heard::Nothing,
        }
    }

    fn report(&self, code: Option<i32>) -> Report {
        self.notes.report(code)
    }
}

impl Codex {
    fn item(&mut self, item: &Value, starting: bool) -> Heard {
        match text(&item["type"]) {
            // A warning from codex itself.
            "error" => return Heard::Nothing,
            "agent_message" => {
                self.notes.restart_answer();
                self.notes.extend_answer(text(&item["text"]));
            }
            "reasoning" | "todo_list" => {}
            // What was said before a tool call is no answer. But a command may complete after the answer.
            tool if starting || tool == "file_change" => self.notes.restart_answer(),
            _ => {}
        }
        self.waits = 0;
        self.notes.progress();
        Heard::Nothing
    }

    fn error(&mut self, message: &str) -> Heard {
        if message.starts_with("Reconnecting... waiting for network") {
            self.waits += 1;
            return self.notes.retry(fault(message), self.waits, &OFFLINE);
        }
        self.notes.retry(fault(message), self.notes.errors() + 1, &ONLINE)
    }
}

fn fault(message: &str) -> Fault {
    let status =
        ["unexpected status ", "last status: "].iter().find_map(|label| number_after(message, label));
    let category = match status {
        // The rest is the service's own page, which may say anything.
        Some(status) if status != 400 => by_status(status),
        _ => by_phrase(message, &PHRASES).unwrap_or(Died),
    };
    Fault::new(category, message)
}
