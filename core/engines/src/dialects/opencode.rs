//! `opencode run --format json`. It has no last event: a summary of its context looks like an answer, and it
//! goes on after some errors. So only its exit ends it. Its retries show only in its log.

use super::observations::{EngineFailure, ErrorLimits, Observations, by_phrase, by_status, text, total};
use super::tools::ToolCall;
use super::{Activity, Dialect, LineMeaning, Report, Returns, Stream, command};
use recoup_projector::Category::{self, Died, DoorSick, Exhausted, Refused};
use recoup_projector::Cost;
use serde_json::Value;

/// It gives up by itself after 6 tries, and only then tells the status. But it asks again for ever after a
/// reply that breaks off.
const ERROR_LIMITS: ErrorLimits = ErrorLimits { fresh: 12, working: 12 };

const EDITORS: [&str; 5] = ["write", "edit", "multiedit", "patch", "apply_patch"];

/// How a tool's error begins if a question was rejected, or a rule forbids the call.
const DENIED: [&str; 2] = ["The user rejected permission", "The user has specified a rule"];

/// The providers' codes, for errors whose status does not tell.
const CODES: [(&str, Category); 5] = [
    ("content_policy_violation", Refused),
    ("content_filter", Refused),
    ("credit balance is too low", Exhausted),
    ("insufficient_quota", Exhausted),
    ("api_key_invalid", DoorSick),
];

#[derive(Default)]
pub struct Opencode {
    observations: Observations,
    /// A tool is told of only once it has ended, so one may be running at any time within a step.
    in_a_step: bool,
    /// The latest step was denied a call, which ends the run unless its settings say otherwise.
    was_denied: bool,
    /// The latest failure in its log, which explains an error event that says nothing.
    logged: Option<EngineFailure>,
}

impl Dialect for Opencode {
    fn arguments(&self, extra: &[String]) -> Vec<String> {
        command(&["opencode", "run", "--format", "json", "--print-logs", "--log-level", "ERROR"], extra)
    }

    fn read_line(&mut self, stream: Stream, line: &str) -> LineMeaning {
        let Some(event) = self.observations.event(stream, line) else {
            return if stream == Stream::Err { self.log(line) } else { LineMeaning::Nothing };
        };
        let part = &event["part"];
        match text(&event["type"]) {
            "step_start" => {
                self.in_a_step = true;
                self.was_denied = false;
                self.observations.verdict = None;
                self.observations.restart_answer();
            }
            // It tells itself to go on, so what came before was a summary.
            "text" if part["synthetic"] == true => self.observations.verdict = None,
            "text" => self.observations.extend_answer(text(&part["text"])),
            "tool_use" => self.tool(part),
            "step_finish" => return self.step_finish(part),
            "error" => {
                let header = text(&event["error"]["data"]["responseHeaders"]["retry-after"]);
                self.observations.returns =
                    recoup_common::text::parse_retry_after(header).ok().map(Returns::In);
                self.observations.verdict = Some(Err(failure(&event["error"])));
            }
            _ => {}
        }
        LineMeaning::Nothing
    }

    fn report(&self, code: Option<i32>) -> Report {
        let report = self.observations.report(code);
        let failure = match (&self.observations.verdict, &self.logged) {
            // It exits with 1 after any error, even one that it got over.
            (Some(Ok(())), _) if !matches!(code, Some(0 | 1)) => {
                EngineFailure::new(Died, "it was stopped before it gave a result")
            }
            (Some(Ok(())), _) if self.was_denied && report.ending == Died => {
                EngineFailure::new(Died, "it gave up with no answer when it was denied a tool call")
            }
            (Some(Err(failure)), Some(logged)) if failure.reason.starts_with("Unexpected server error") => {
                logged.clone()
            }
            (None, _) if report.reason.starts_with("opencode run [") => {
                EngineFailure::new(DoorSick, "it printed its help, so it does not take these arguments")
            }
            _ => return report,
        };
        Report {
            ending: failure.category,
            reason: failure.reason,
            result: recoup_common::Artifact::Null,
            ..report
        }
    }

    fn returns(&self) -> Option<Returns> {
        self.observations.returns
    }

    fn activity(&self) -> Activity {
        Activity { in_a_tool: self.in_a_step, ..self.observations.activity() }
    }
}

impl Opencode {
    fn tool(&mut self, part: &Value) {
        self.observations.restart_answer();
        let state = &part["state"];
        let call = ToolCall::of(text(&part["tool"]), &state["input"], &EDITORS);
        let missing = text(&state["input"]["tool"]);
        // A tool that its rules forbid altogether is hidden from the model.
        let is_hidden =
            part["tool"] == "invalid" && text(&state["input"]["error"]).contains("unavailable tool");
        if is_hidden && (missing == "bash" || EDITORS.contains(&missing)) {
            self.observations.tools.deny(ToolCall::of(missing, &Value::Null, &EDITORS));
        } else if DENIED.iter().any(|start| text(&state["error"]).starts_with(start)) {
            self.was_denied = true;
            self.observations.tools.deny(call);
        } else {
            self.observations.tools.ran(&call, state["status"] == "completed");
        }
    }

    fn step_finish(&mut self, part: &Value) -> LineMeaning {
        self.in_a_step = false;
        let tokens = &part["tokens"];
        let cache = &part["tokens"]["cache"];
        let so_far = Value::from(self.observations.tokens);
        let counts =
            [&tokens["input"], &tokens["output"], &tokens["reasoning"], &cache["read"], &cache["write"]];
        self.observations.tokens = total(counts.into_iter().chain([&so_far]));
        self.observations.count_tokens(
            total(counts),
            cache["read"].as_u64(),
            total([&tokens["output"], &tokens["reasoning"]]),
        );
        // For a model whose prices it does not know, it says 0.
        let cost = part["cost"].as_f64().and_then(|amount| recoup_common::text::cost(amount).ok());
        if let Some(Cost(cost @ 1..)) = cost {
            self.observations.cost =
                Some(Cost(self.observations.cost.unwrap_or_default().0.saturating_add(cost)));
        }
        self.observations.verdict = match text(&part["reason"]) {
            "stop" => Some(Ok(())),
            "tool-calls" => self.was_denied.then_some(Ok(())),
            "length" => {
                Some(Err(EngineFailure::new(Died, "its reply was cut off at the model's limit of output")))
            }
            "content-filter" => {
                Some(Err(EngineFailure::new(Refused, "its reply was blocked by a content filter")))
            }
            _ => {
                return self.observations.retry(
                    EngineFailure::new(Died, "its reply broke off"),
                    self.observations.errors() + 1,
                    &ERROR_LIMITS,
                );
            }
        };
        self.observations.progress();
        LineMeaning::Nothing
    }

    fn log(&mut self, line: &str) -> LineMeaning {
        if line.contains(" message=failed ") {
            let error = quoted(line, " error=");
            self.logged =
                Some(EngineFailure::new(if error.starts_with("Provider") { DoorSick } else { Died }, error));
        }
        // Beside its work it asks a small model for a title, and its subagents retry side by side.
        if !line.contains(r#" message="stream error" "#)
            || !line.contains(" small=false ")
            || line.contains(" mode=subagent ")
        {
            return LineMeaning::Nothing;
        }
        self.observations.retry(
            EngineFailure::new(Died, quoted(line, " error.error=")),
            self.observations.errors() + 1,
            &ERROR_LIMITS,
        )
    }
}

/// The first line of a value in its log.
fn quoted<'a>(line: &'a str, key: &str) -> &'a str {
    let value = line.split_once(key).map_or("", |(_, rest)| rest.trim_start_matches('"'));
    let value = value.split_once("\" ").map_or(value.trim_end_matches('"'), |(value, _)| value);
    value.split_once("\\n").map_or(value, |(first, _)| first)
}

fn failure(error: &Value) -> EngineFailure {
    let name = text(&error["name"]);
    let data = &error["data"];
    let category = match (name, data["statusCode"].as_u64()) {
        ("ContentFilterError", _) => Refused,
        ("ProviderAuthError", _) => DoorSick,
        _ if name.starts_with("Config") => DoorSick,
        (_, Some(400)) => by_phrase(text(&data["responseBody"]), &CODES).unwrap_or(Died),
        (_, Some(status)) => by_status(status),
        (_, None) => Died,
    };
    EngineFailure::new(category, data["message"].as_str().unwrap_or(name))
}
