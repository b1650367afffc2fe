//! What every dialect notes down while it listens, and the ending that follows from it.

use super::one_line::one_line;
use super::tools::Tools;
use super::{Activity, LineMeaning, Report, Returns, Stream};
use crate::price::Tokens;
use recoup_common::LARGEST_VALUE;
use recoup_projector::{Category, Cost};
use serde_json::Value;

/// The starts of lines on standard error that healthy engines print too.
const CHATTER: [&str; 6] = ["YOLO mode", "Reading prompt", "Warning", "WARNING", "Ripgrep", "(node:"];

/// A failure, as an engine told it.
#[derive(Clone)]
pub struct EngineFailure {
    pub category: Category,
    pub reason: String,
}

impl EngineFailure {
    pub fn new(category: Category, reason: &str) -> Self {
        Self { category, reason: one_line(reason) }
    }
}

/// How many service errors in a row make an engine hopeless.
pub struct ErrorLimits {
    /// Before the model has said anything, when nothing is lost by moving on.
    pub fresh: u64,
    /// After that, when stopping throws work away.
    pub working: u64,
}

#[derive(Default)]
pub struct Observations {
    /// What the terminal event said.
    pub verdict: Option<Result<(), EngineFailure>>,
    pub cost: Option<Cost>,
    pub tokens: Option<u64>,
    pub priced_tokens: Option<Tokens>,
    pub returns: Option<Returns>,
    pub tools: Tools,
    answer: String,
    /// Part of the answer may be missing: an event was not JSON, or the answer was too large to keep.
    garbled: bool,
    started: bool,
    working: bool,
    /// The latest service error since the last progress, and how many there were.
    trouble: Option<(EngineFailure, u64)>,
    /// The first paragraph on standard error, which is where an engine says why it will not start.
    complaint: String,
    complained: bool,
}

impl Observations {
    /// The event on this line, if it holds one.
    pub fn event(&mut self, stream: Stream, line: &str) -> Option<Value> {
        let line = line.trim();
        match stream {
            Stream::Out if line.starts_with('{') => {
                let event = recoup_common::json::value(line);
                self.garbled |= event.is_none() && self.verdict.is_none();
                self.started |= event.as_ref().is_some_and(|event| event["type"].is_string());
                return event;
            }
            Stream::Out => {}
            Stream::Err => self.complain(line),
        }
        None
    }

    fn complain(&mut self, line: &str) {
        if line.is_empty() || line.starts_with("Usage:") {
            self.complained |= !self.complaint.is_empty();
        } else if !self.complained && !CHATTER.iter().any(|start| line.starts_with(start)) {
            self.complaint = one_line(&format!("{} {line}", self.complaint));
            self.complained = self.complaint.ends_with('…');
        }
    }

    /// The model got through, so earlier service errors are over.
    pub fn progress(&mut self) {
        self.working = true;
        self.trouble = None;
        self.returns = None;
    }

    /// Forgets what the model has said so far: it was not the answer.
    pub fn restart_answer(&mut self) {
        self.answer.clear();
        self.garbled = false;
    }

    pub fn extend_answer(&mut self, text: &str) {
        if self.answer.len() + text.len() <= LARGEST_VALUE {
            self.answer.push_str(text);
        } else {
            self.garbled = true;
        }
    }

    /// Adds to the tokens that a card's price applies to. `all` counts every kind, and is `None` if none was reported.
    pub fn count_tokens(&mut self, all: Option<u64>, cached: Option<u64>, output: Option<u64>) {
        let Some(all) = all else { return };
        let (cached, output) = (cached.unwrap_or(0), output.unwrap_or(0));
        let tokens = self.priced_tokens.get_or_insert_default();
        tokens.input = tokens.input.saturating_add(all.saturating_sub(cached).saturating_sub(output));
        tokens.cached = tokens.cached.saturating_add(cached);
        tokens.output = tokens.output.saturating_add(output);
    }

    /// How many service errors have come since the last progress.
    pub fn errors(&self) -> u64 {
        self.trouble.as_ref().map_or(0, |&(_, errors)| errors)
    }

    /// The engine is retrying after `fault`, which makes `errors` in a row.
    pub fn retry(&mut self, failure: EngineFailure, errors: u64, limits: &ErrorLimits) -> LineMeaning {
        self.trouble = Some((failure, errors));
        let limit = if self.working { limits.working } else { limits.fresh };
        if errors >= limit && self.verdict.is_none() { LineMeaning::Hopeless } else { LineMeaning::Nothing }
    }

    pub fn end(&mut self, verdict: Result<(), EngineFailure>) -> LineMeaning {
        self.verdict = Some(verdict);
        LineMeaning::Result
    }

    pub fn report(&self, code: Option<i32>) -> Report {
        let report = match self.failure(code) {
            Some(EngineFailure { category, reason }) => Report::new(category, reason),
            None => Report::finished(&self.answer),
        };
        Report {
            cost: self.cost,
            tokens: self.tokens,
            priced_tokens: self.priced_tokens,
            denials: self.tools.denials.clone(),
            ..report
        }
    }

    pub fn activity(&self) -> Activity {
        self.tools.activity(matches!(self.verdict, Some(Ok(()))))
    }

    fn failure(&self, code: Option<i32>) -> Option<EngineFailure> {
        let unreadable =
            || EngineFailure::new(Category::DoorSick, "its result is too large, or cannot be read");
        Some(match (&self.verdict, &self.trouble, code) {
            (Some(Err(failure)), _, _) => failure.clone(),
            (Some(Ok(())), _, _) | (None, _, Some(0)) if self.garbled => unreadable(),
            (Some(Ok(())), _, _) if self.answer.trim().is_empty() => {
                EngineFailure::new(Category::Died, "its reply was empty")
            }
            (Some(Ok(())), _, _) => return None,
            (None, Some((EngineFailure { category, reason }, errors)), _) => {
                EngineFailure::new(*category, &format!("still failing at try {errors}: {reason}"))
            }
            (None, None, Some(0)) if !self.started => unreadable(),
            // Higher codes are a launcher's way to say that a signal killed the engine.
            (None, None, Some(code @ 1..128)) if !self.started => match self.complaint.as_str() {
                "" => EngineFailure::new(
                    Category::DoorSick,
                    &format!("it exited with code {code} before it began"),
                ),
                complaint => EngineFailure::new(Category::DoorSick, complaint),
            },
            (None, None, Some(code)) => {
                EngineFailure::new(Category::Died, &format!("it exited with code {code} and no result"))
            }
            (None, None, None) => {
                EngineFailure::new(Category::Died, "it was stopped before it gave a result")
            }
        })
    }
}

/// What an HTTP status from an engine's service means.
pub fn by_status(status: u64) -> Category {
    match status {
        401 | 403 | 404 => Category::DoorSick,
        402 | 429 => Category::Exhausted,
        _ => Category::Died,
    }
}

/// The category of the first phrase that an error message holds, whatever its case.
pub fn by_phrase(message: &str, phrases: &[(&str, Category)]) -> Option<Category> {
    let message = message.to_lowercase();
    phrases.iter().find(|(phrase, _)| message.contains(phrase)).map(|&(_, category)| category)
}

/// The number that directly follows `label`.
pub fn number_after(text: &str, label: &str) -> Option<u64> {
    text.split_once(label)?.1.split(|c: char| !c.is_ascii_digit()).next()?.parse().ok()
}

/// A field's text, or none.
pub fn text(field: &Value) -> &str {
    field.as_str().unwrap_or_default()
}

/// The sum of those fields that are counts, if any is.
pub fn total<'a>(fields: impl IntoIterator<Item = &'a Value>) -> Option<u64> {
    fields.into_iter().filter_map(Value::as_u64).reduce(u64::saturating_add)
}
