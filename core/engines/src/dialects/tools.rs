//! An engine's tool calls: which are under way, which were denied, and whether any edit got through.

use super::one_line::one_line;
use recoup_projector::Link;
use serde_json::Value;
use std::collections::BTreeMap;

/// More calls at once than any engine makes.
const MOST_OPEN: usize = 1000;

/// The keys under which the engines' tools name what they work on.
const SUBJECTS: [&str; 6] = ["file_path", "filePath", "notebook_path", "path", "command", "url"];

/// What an engine has done so far, by its own account.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct Activity {
    /// A tool call may be under way, which can be long and silent.
    pub in_a_tool: bool,
    /// It ended its turn having been denied an edit, and no edit of its own got through.
    pub kept_from_editing: bool,
    /// Some other tool ran, which may have changed files without saying so.
    pub ran_other_tools: bool,
}

#[derive(Clone)]
pub struct ToolCall {
    /// The tool and its subject, for a person.
    text: String,
    pub is_edit: bool,
}

impl ToolCall {
    pub fn new(tool: &str, subject: &str, is_edit: bool) -> Self {
        Self { text: one_line(&format!("{tool} {subject}")), is_edit }
    }

    pub fn of(tool: &str, input: &Value, editors: &[&str]) -> Self {
        let subject = SUBJECTS.iter().find_map(|key| input[key].as_str());
        Self::new(tool, subject.unwrap_or_default(), editors.contains(&tool))
    }

    pub fn tool(&self) -> &str {
        self.text.split_once(' ').map_or(&self.text, |(tool, _)| tool)
    }
}

#[derive(Clone, Default)]
pub struct Tools {
    open: BTreeMap<String, ToolCall>,
    pub denials: Vec<String>,
    edit_denied: bool,
    edited: bool,
    ran_others: bool,
}

impl Tools {
    pub fn open(&mut self, id: &str, call: ToolCall) {
        if self.open.len() < MOST_OPEN {
            self.open.insert(one_line(id), call);
        }
    }

    pub fn close(&mut self, id: &str) -> Option<ToolCall> {
        self.open.remove(&one_line(id))
    }

    /// A command that failed may still have written something.
    pub fn ran(&mut self, call: &ToolCall, succeeded: bool) {
        self.edited |= call.is_edit && succeeded;
        self.ran_others |= !call.is_edit;
    }

    pub fn deny(&mut self, call: ToolCall) {
        self.edit_denied |= call.is_edit;
        if self.denials.len() < Link::MOST_DENIALS && !self.denials.contains(&call.text) {
            self.denials.push(call.text);
        }
    }

    pub fn activity(&self, turn_ended: bool) -> Activity {
        Activity {
            in_a_tool: !self.open.is_empty(),
            kept_from_editing: turn_ended && self.edit_denied && !self.edited,
            ran_other_tools: self.ran_others,
        }
    }
}
