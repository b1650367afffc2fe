//! `codex exec --json`. Its errors carry no code, so they are told apart by their wording.

use super::observations::{
    EngineFailure, ErrorLimits, Observations, by_phrase, by_status, number_after, text, total,
};
use super::tools::{ToolCall, Tools};
use super::{Activity, Dialect, LineMeaning, Report, Returns, Stream, command};
use recoup_projector::Category::{self, Died, DoorSick, Exhausted, Refused};
use recoup_projector::Link;
use serde_json::Value;

/// For a service that cannot be reached, which codex would wait on for ever.
const OFFLINE: ErrorLimits = ErrorLimits { fresh: 3, working: 5 };

/// For other errors, codex gives up by itself: after one round of retries over WebSocket and one over
/// HTTPS. Behind some proxies the first round always fails and the second works, so both must fit.
const ONLINE: ErrorLimits = ErrorLimits { fresh: 12, working: 12 };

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
    observations: Observations,
    /// How many times in a row it has said that it waits for the network.
    waits: u64,
    /// Calls that did not take effect. Only its log, on the other stream, tells whether they were denied.
    failed: Vec<ToolCall>,
    patch_rejected: bool,
    command_rejected: bool,
}

impl Dialect for Codex {
    fn arguments(&self, extra: &[String]) -> Vec<String> {
        command(&["codex", "exec", "--json"], extra)
    }

    fn read_line(&mut self, stream: Stream, line: &str) -> LineMeaning {
        if stream == Stream::Err {
            self.log(line);
        }
        let Some(event) = self.observations.event(stream, line) else { return LineMeaning::Nothing };
        match text(&event["type"]) {
            "item.started" => self.item(&event["item"], true),
            "item.completed" => self.item(&event["item"], false),
            "error" => self.error(text(&event["message"])),
            "turn.failed" => {
                let message = text(&event["error"]["message"]);
                self.observations.returns = Returns::in_message(message);
                self.observations.end(Err(failure(message)))
            }
            "turn.completed" => {
                let usage = &event["usage"];
                let all = total([&usage["input_tokens"], &usage["output_tokens"]]);
                self.observations.tokens = all;
                self.observations.count_tokens(
                    all,
                    usage["cached_input_tokens"].as_u64(),
                    usage["output_tokens"].as_u64(),
                );
                self.observations.end(Ok(()))
            }
            _ => LineMeaning::Nothing,
        }
    }

    fn report(&self, code: Option<i32>) -> Report {
        Report { denials: self.tools().denials, ..self.observations.report(code) }
    }

    fn returns(&self) -> Option<Returns> {
        self.observations.returns
    }

    fn activity(&self) -> Activity {
        self.tools().activity(matches!(self.observations.verdict, Some(Ok(()))))
    }
}

impl Codex {
    fn log(&mut self, line: &str) {
        let Some((_, error)) = line.split_once("codex_core::tools::router: error=") else { return };
        self.patch_rejected |=
            error.starts_with("patch rejected") || error.starts_with("approval request failed");
        self.command_rejected |= error.starts_with("exec_command failed") && error.contains("Rejected(");
    }

    /// Its calls, with the two streams put together.
    fn tools(&self) -> Tools {
        let mut tools = self.observations.tools.clone();
        for call in &self.failed {
            let is_denied = if call.is_edit { self.patch_rejected } else { self.command_rejected };
            if is_denied {
                tools.deny(call.clone());
            }
        }
        // If it may never ask, a rejected patch has no event.
        if self.patch_rejected && !self.failed.iter().any(|call| call.is_edit) {
            tools.deny(ToolCall::new("apply_patch", "", true));
        }
        tools
    }

    fn tool(&mut self, item: &Value, starting: bool) {
        let call = match text(&item["type"]) {
            "error" | "agent_message" | "reasoning" | "todo_list" => return,
            "file_change" => ToolCall::new("apply_patch", text(&item["changes"][0]["path"]), true),
            "command_execution" => ToolCall::new("exec_command", text(&item["command"]), false),
            other => ToolCall::new(other, "", false),
        };
        if starting {
            return self.observations.tools.open(text(&item["id"]), call);
        }
        self.observations.tools.close(text(&item["id"]));
        let has_failed = matches!(text(&item["status"]), "failed" | "declined");
        let never_ran = call.is_edit || (item["type"] == "command_execution" && item["exit_code"].is_null());
        if !has_failed || !never_ran {
            self.observations.tools.ran(&call, !has_failed);
        } else if item["status"] == "declined" {
            self.observations.tools.deny(call);
        } else if self.failed.len() < Link::MOST_DENIALS {
            self.failed.push(call);
        }
    }

    fn item(&mut self, item: &Value, starting: bool) -> LineMeaning {
        self.tool(item, starting);
        match text(&item["type"]) {
            // A warning from codex itself.
            "error" => return LineMeaning::Nothing,
            "agent_message" => {
                self.observations.restart_answer();
                self.observations.extend_answer(text(&item["text"]));
            }
            "reasoning" | "todo_list" => {}
            // What was said before a tool call is no answer. But a command may complete after the answer.
            tool if starting || tool == "file_change" => self.observations.restart_answer(),
            _ => {}
        }
        self.waits = 0;
        self.observations.progress();
        LineMeaning::Nothing
    }

    fn error(&mut self, message: &str) -> LineMeaning {
        self.observations.returns = Returns::in_message(message);
        if message.starts_with("Reconnecting... waiting for network") {
            self.waits += 1;
            return self.observations.retry(failure(message), self.waits, &OFFLINE);
        }
        self.observations.retry(failure(message), self.observations.errors() + 1, &ONLINE)
    }
}

fn failure(message: &str) -> EngineFailure {
    let status =
        ["unexpected status ", "last status: "].iter().find_map(|label| number_after(message, label));
    let category = match status {
        // The rest is the service's own page, which may say anything.
        Some(status) if status != 400 => by_status(status),
        _ => by_phrase(message, &PHRASES).unwrap_or(Died),
    };
    EngineFailure::new(category, message)
}
