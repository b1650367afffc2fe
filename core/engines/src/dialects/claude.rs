//! `claude -p --output-format stream-json`. Every ending has fields of its own, so no wording is read for it.

use super::observations::{EngineFailure, ErrorLimits, Observations, by_status, text, total};
use super::one_line::one_line;
use super::tools::ToolCall;
use super::{Activity, Dialect, LineMeaning, Report, Returns, Stream, command};
use jiff::Timestamp;
use recoup_projector::Category::{self, Died, DoorSick, Exhausted, Refused, Timeout};
use recoup_projector::{Cost, Link};
use serde_json::Value;

const ERROR_LIMITS: ErrorLimits = ErrorLimits { fresh: 6, working: 8 };

const TOKENS: [&str; 4] = ["inputTokens", "cacheReadInputTokens", "cacheCreationInputTokens", "outputTokens"];

const CAP: &str = "--max-budget-usd";
const EDITORS: [&str; 4] = ["Write", "Edit", "MultiEdit", "NotebookEdit"];

/// Only its wording tells that a command was denied for being an edit.
const SHELL_EDIT: &str = "creates, changes or removes files";

#[derive(Default)]
pub struct Claude {
    observations: Observations,
    /// What the latest message's `error` means. The result does not repeat that field, and without it
    /// spent credit is only a status 400.
    error: Option<Category>,
    /// Commands are running in the background. When they end, claude goes on and gives another result.
    background: bool,
    /// The latest result came while they ran.
    interim: bool,
    /// The ids of the calls whose denial is noted. Each result lists them again, in other words.
    denied: Vec<String>,
    has_reached_a_cap: bool,
}

impl Dialect for Claude {
    fn arguments(&self, extra: &[String]) -> Vec<String> {
        command(&["claude", "-p", "--output-format", "stream-json", "--verbose"], extra)
    }

    fn read_line(&mut self, stream: Stream, line: &str) -> LineMeaning {
        let Some(event) = self.observations.event(stream, line) else { return LineMeaning::Nothing };
        match (text(&event["type"]), text(&event["subtype"])) {
            ("assistant", _) => {
                self.error = by_name(text(&event["error"]));
                if event["error"].is_null() {
                    self.observations.progress();
                }
                for block in blocks(&event, "tool_use") {
                    let call = ToolCall::of(text(&block["name"]), &block["input"], &EDITORS);
                    self.observations.tools.open(text(&block["id"]), call);
                }
            }
            ("user", _) => {
                for block in blocks(&event, "tool_result") {
                    if let Some(call) = self.observations.tools.close(text(&block["tool_use_id"])) {
                        self.observations.tools.ran(&call, block["is_error"] != true);
                    }
                }
            }
            ("system", "permission_denied") => {
                if let Some(mut call) = self.observations.tools.close(text(&event["tool_use_id"])) {
                    call.is_edit |= text(&event["message"]).contains(SHELL_EDIT);
                    self.deny(text(&event["tool_use_id"]), call);
                }
            }
            ("rate_limit_event", _) => {
                // It also tells of a limit that is only near.
                let limit = &event["rate_limit_info"];
                let resets = limit["resetsAt"].as_i64().filter(|_| limit["status"] == "rejected");
                self.observations.returns =
                    resets.and_then(|at| Timestamp::from_second(at).ok()).map(Returns::At);
            }
            ("system", "init") => self.observations.verdict = None,
            ("system", "background_tasks_changed") => self.background = !event["tasks"][0].is_null(),
            ("system", "api_retry") => return self.retry(&event),
            ("result", _) => return self.result(&event),
            _ => {}
        }
        LineMeaning::Nothing
    }

    fn report(&self, code: Option<i32>) -> Report {
        let report = self.observations.report(code);
        if report.ending == Category::Finished && self.interim && code != Some(0) {
            let reason = "it was stopped while it waited for a command in the background".to_owned();
            return Report { ending: Died, reason, result: recoup_common::Artifact::Null, ..report };
        }
        report
    }

    fn cap(&self, extra: &[String], most: Cost) -> Vec<String> {
        let words = extra.iter().flat_map(|word| word.splitn(2, '='));
        let own = words.skip_while(|word| *word != CAP).nth(1).and_then(|own| own.parse::<Cost>().ok());
        if own.is_some_and(|own| own <= most) {
            return Vec::new();
        }
        // It refuses a cap of nothing.
        vec![CAP.to_owned(), most.max(Cost(1)).to_string()]
    }

    fn has_reached_a_cap(&self) -> bool {
        self.has_reached_a_cap
    }

    fn returns(&self) -> Option<Returns> {
        self.observations.returns
    }

    fn activity(&self) -> Activity {
        let activity = self.observations.activity();
        Activity { in_a_tool: activity.in_a_tool || self.background, ..activity }
    }
}

impl Claude {
    fn deny(&mut self, id: &str, call: ToolCall) {
        if self.denied.len() < Link::MOST_DENIALS {
            self.denied.push(one_line(id));
        }
        self.observations.tools.deny(call);
    }

    fn retry(&mut self, event: &Value) -> LineMeaning {
        let name = text(&event["error"]);
        let status = event["error_status"].as_u64();
        let reason = match status {
            Some(status) => format!("status {status} ({name})"),
            None => "no answer from its service".to_owned(),
        };
        let category = by_name(name).or(status.map(by_status)).unwrap_or(Died);
        // Subagents retry side by side: many first tries are not one long run of errors.
        let errors = event["attempt"].as_u64().unwrap_or(u64::MAX).min(self.observations.errors() + 1);
        self.observations.retry(EngineFailure::new(category, &reason), errors, &ERROR_LIMITS)
    }

    fn result(&mut self, event: &Value) -> LineMeaning {
        self.observations.cost =
            event["total_cost_usd"].as_f64().and_then(|amount| recoup_common::text::cost(amount).ok());
        // Unlike `usage`, this covers subagents too.
        let models = event["modelUsage"].as_object().into_iter().flat_map(|models| models.values());
        let all = total(models.clone().flat_map(|model| TOKENS.map(|key| &model[key])));
        let [cached, output] = ["cacheReadInputTokens", "outputTokens"]
            .map(|key| total(models.clone().map(|model| &model[key])));
        self.observations.tokens = all;
        // Each result counts from the start.
        self.observations.priced_tokens = None;
        self.observations.count_tokens(all, cached, output);
        self.has_reached_a_cap = event["subtype"] == "error_max_budget_usd";

        for denial in event["permission_denials"].as_array().into_iter().flatten() {
            let id = text(&denial["tool_use_id"]);
            if !self.denied.contains(&one_line(id)) {
                self.deny(id, ToolCall::of(text(&denial["tool_name"]), &denial["tool_input"], &EDITORS));
            }
        }

        // `subtype` says "success" even when the service failed.
        if event["is_error"] == false && event["stop_reason"] != "refusal" {
            self.observations.restart_answer();
            self.observations.extend_answer(text(&event["result"]));
            let heard = self.observations.end(Ok(()));
            self.interim = self.background;
            return if self.interim { LineMeaning::Nothing } else { heard };
        }
        let category = match text(&event["subtype"]) {
            "error_max_turns" => Timeout,
            // Its own cap starts afresh with each call, so waiting for it would spend that again and again.
            "error_max_budget_usd" => Died,
            _ if event["stop_reason"] == "refusal" || event["safety_stops"].as_u64() > Some(0) => Refused,
            _ => self.error.or(event["api_error_status"].as_u64().map(by_status)).unwrap_or(Died),
        };
        let reason = match text(&event["terminal_reason"]) {
            "aborted_streaming" | "aborted_tools" => "it was interrupted",
            other => event["result"].as_str().or(event["errors"][0].as_str()).unwrap_or(other),
        };
        self.observations.end(Err(EngineFailure::new(category, reason)))
    }
}

/// The parts of a message that are of this type.
fn blocks<'a>(event: &'a Value, kind: &'a str) -> impl Iterator<Item = &'a Value> {
    event["message"]["content"].as_array().into_iter().flatten().filter(move |block| block["type"] == kind)
}

fn by_name(error: &str) -> Option<Category> {
    match error {
        "authentication_failed" | "model_not_found" => Some(DoorSick),
        "billing_error" | "rate_limit" => Some(Exhausted),
        _ => None,
    }
}
