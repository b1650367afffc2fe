//! `gemini --output-format stream-json`. Its retries and HTTP statuses show only on standard error.

use super::observations::{
    EngineFailure, ErrorLimits, Observations, by_phrase, by_status, number_after, text,
};
use super::tools::ToolCall;
use super::{Activity, Dialect, LineMeaning, Report, Returns, Stream, command};
use recoup_projector::Category::{self, Died, DoorSick, Exhausted, Refused, Timeout};
use serde_json::Value;

const ERROR_LIMITS: ErrorLimits = ErrorLimits { fresh: 3, working: 5 };

/// For errors whose status does not tell: 400 is both a bad key and a context that is too long.
const PHRASES: [(&str, Category); 4] = [
    ("response was blocked", Refused),
    ("api key not valid", DoorSick),
    ("api key expired", DoorSick),
    ("location is not supported", DoorSick),
];

/// gemini words a retry after status 503 as it does one after 429.
const BUSY: [(&str, Category); 3] = [("overloaded", Died), ("high demand", Died), ("unavailable", Died)];

const EDITORS: [&str; 2] = ["write_file", "replace"];

/// A tool that would need a person's approval is not registered. Nor is one that the model made up.
const GUARDED: [&str; 4] = ["write_file", "replace", "run_shell_command", "web_fetch"];

#[derive(Default)]
pub struct Gemini {
    observations: Observations,
    /// The latest `error` event, which explains a failed result that has no message of its own.
    error: Option<EngineFailure>,
    /// The latest HTTP status in an error that it printed.
    status: Option<u64>,
}

impl Dialect for Gemini {
    fn arguments(&self, extra: &[String]) -> Vec<String> {
        command(&["gemini", "--output-format", "stream-json"], extra)
    }

    fn read_line(&mut self, stream: Stream, line: &str) -> LineMeaning {
        match (self.observations.event(stream, line), stream) {
            (Some(event), _) => self.event(&event),
            (None, Stream::Err) => self.log(line),
            (None, Stream::Out) => LineMeaning::Nothing,
        }
    }

    fn report(&self, code: Option<i32>) -> Report {
        let mut report = self.observations.report(code);
        if report.ending == Died && self.observations.verdict.as_ref().is_some_and(Result::is_err) {
            report.ending = match code {
                // Its credentials, input, sandbox, settings, and trust in the folder.
                Some(41 | 42 | 44 | 52 | 55) => DoorSick,
                // It exits with the HTTP status, of which the low byte survives.
                Some(low @ 144..256) => by_status(u64::from(low.unsigned_abs()) + 256),
                // A blocked or broken stream, which had status 200.
                Some(0) => Died,
                _ => self.status.map_or(Died, by_status),
            };
        }
        report
    }

    fn returns(&self) -> Option<Returns> {
        self.observations.returns
    }

    fn activity(&self) -> Activity {
        self.observations.activity()
    }
}

impl Gemini {
    fn event(&mut self, event: &Value) -> LineMeaning {
        match text(&event["type"]) {
            "message" if event["role"] == "assistant" => {
                self.progress();
                self.observations.extend_answer(text(&event["content"]));
            }
            "tool_use" => {
                self.progress();
                self.observations.restart_answer();
                let call = ToolCall::of(text(&event["tool_name"]), &event["parameters"], &EDITORS);
                self.observations.tools.open(text(&event["tool_id"]), call);
            }
            "tool_result" => self.tool_result(event),
            "error" if event["severity"] == "error" => self.error = Some(failure(text(&event["message"]))),
            "result" => return self.result(event),
            _ => {}
        }
        LineMeaning::Nothing
    }

    fn tool_result(&mut self, event: &Value) {
        let Some(call) = self.observations.tools.close(text(&event["tool_id"])) else { return };
        match text(&event["error"]["type"]) {
            "policy_violation" => self.observations.tools.deny(call),
            "tool_not_registered" if GUARDED.contains(&call.tool()) => self.observations.tools.deny(call),
            _ => self.observations.tools.ran(&call, event["status"] == "success"),
        }
    }

    fn progress(&mut self) {
        self.error = None;
        self.status = None;
        self.observations.progress();
    }

    fn result(&mut self, event: &Value) -> LineMeaning {
        let stats = &event["stats"];
        let all = stats["total_tokens"].as_u64();
        self.observations.tokens = all;
        // Thinking is billed as output, and shows only in the total.
        let output = all.zip(stats["input_tokens"].as_u64()).map(|(all, input)| all.saturating_sub(input));
        self.observations.count_tokens(all, stats["cached"].as_u64(), output);
        let message = text(&event["error"]["message"]);
        self.observations.end(match (text(&event["error"]["type"]), self.error.take()) {
            // An error that nothing followed is the ending, whatever the status says.
            (_, None) if event["status"] == "success" => Ok(()),
            ("FatalTurnLimitedError", _) => Err(EngineFailure::new(Timeout, message)),
            (_, Some(error)) if message.is_empty() => Err(error),
            _ => Err(failure(message)),
        })
    }

    fn log(&mut self, line: &str) -> LineMeaning {
        if line.starts_with("  status: ") || line.starts_with("  code: ") {
            self.status = number_after(line, ": ").or(self.status);
        }
        if let Some(wait) = number_after(line, "  retryDelayMs: ") {
            self.observations.returns = Some(Returns::In(recoup_projector::Span(wait)));
        }
        if !line.starts_with("Attempt ") || line.ends_with("Max attempts reached") {
            return LineMeaning::Nothing;
        }
        let (Some(errors), Some((_, how))) = (number_after(line, "Attempt "), line.split_once(" failed"))
        else {
            return LineMeaning::Nothing;
        };
        let failure = match (how.strip_prefix(": "), number_after(how, " with status ")) {
            (Some(message), _) => EngineFailure::new(by_phrase(message, &BUSY).unwrap_or(Exhausted), message),
            (None, Some(status)) => EngineFailure::new(by_status(status), &format!("status {status}")),
            (None, None) if how.starts_with(" with 429") => EngineFailure::new(Exhausted, "status 429"),
            (None, None) => {
                EngineFailure::new(Died, how.split_once("backoff...").map_or(how, |(_, error)| error))
            }
        };
        self.observations.retry(failure, errors, &ERROR_LIMITS)
    }
}

fn failure(message: &str) -> EngineFailure {
    // After the bracket comes advice for someone at its prompt.
    let bare = message.strip_prefix("[API Error: ").and_then(|rest| rest.rsplit_once(']'));
    let message = bare.map_or(message, |(error, _)| error);
    EngineFailure::new(by_phrase(message, &PHRASES).unwrap_or(Died), message)
}
