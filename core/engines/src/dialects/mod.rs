//! Readers of what `codex`, `claude`, `gemini` and `opencode` print, each of which tells how its engine ended.
//!
//! A dialect does no I/O. It reads an engine's events and error messages, never the text of its answer.
//!
//! ```
//! use recoup_engines::dialects::{LineMeaning, Stream, dialect};
//! use recoup_projector::Category;
//!
//! let mut codex = dialect("codex").unwrap();
//! let line = r#"{"type":"turn.failed","error":{"message":"Quota exceeded."}}"#;
//! assert_eq!(codex.read_line(Stream::Out, line), LineMeaning::Result);
//! assert_eq!(codex.report(Some(1)).ending, Category::Exhausted);
//! ```

mod claude;
mod codex;
mod gemini;
mod observations;
mod one_line;
mod opencode;
mod permissions;
mod returns;
mod tools;

use super::Report;
pub(super) use permissions::{CardSettings, PermissionMode, Permissions};
use recoup_projector::Cost;
pub use returns::Returns;
pub use tools::Activity;

/// Where an engine printed a line.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Stream {
    /// Standard output.
    Out,
    /// Standard error.
    Err,
}

/// What a line means for whoever runs the engine.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum LineMeaning {
    /// Nothing to act on.
    Nothing,
    /// The terminal event came: the engine may be stopped if it lingers.
    Result,
    /// Repeated service errors and no progress: stop the engine and ask for the report.
    Hopeless,
}

/// The reader of one run of one engine.
pub trait Dialect: Send {
    /// The whole command line, program first, with a card's `args` in their place. The brief goes on
    /// standard input, which must end.
    fn arguments(&self, extra: &[String]) -> Vec<String>;

    /// Takes in one line, without its line ending.
    fn read_line(&mut self, stream: Stream, line: &str) -> LineMeaning;

    /// The ending, from all that was read. `code` is `None` if the engine was stopped or killed.
    ///
    /// It is never `Cancelled`, and is `Timeout` only for the engine's own turn limit. Cost is in US
    /// dollars, and tokens include cached ones.
    fn report(&self, code: Option<i32>) -> Report;

    /// What the engine has done with its tools so far.
    fn activity(&self) -> Activity;

    /// When its service has said that it is back, unless the model has got through since.
    fn returns(&self) -> Option<Returns>;

    /// The arguments that keep the engine from spending more than this many US dollars, to follow a card's `args`. There are
    /// none if it has no such option, or if those set a lower cap.
    fn cap(&self, _extra: &[String], _most: Cost) -> Vec<String> {
        Vec::new()
    }

    /// Whether it has stopped at such a cap.
    fn has_reached_a_cap(&self) -> bool {
        false
    }
}

/// The names of the built-in doors.
pub const BUILT_IN: [&str; 4] = ["codex", "claude", "gemini", "opencode"];

/// A fresh reader for the built-in door of that name.
pub fn dialect(door: &str) -> Option<Box<dyn Dialect>> {
    match door {
        "codex" => Some(Box::<codex::Codex>::default()),
        "claude" => Some(Box::<claude::Claude>::default()),
        "gemini" => Some(Box::<gemini::Gemini>::default()),
        "opencode" => Some(Box::<opencode::Opencode>::default()),
        _ => None,
    }
}

pub(super) fn permissions(door: &str) -> Option<&'static Permissions> {
    match door {
        "codex" => Some(&permissions::CODEX),
        "claude" => Some(&permissions::CLAUDE),
        "gemini" => Some(&permissions::GEMINI),
        "opencode" => Some(&permissions::OPENCODE),
        _ => None,
    }
}

fn command(own: &[&str], extra: &[String]) -> Vec<String> {
    own.iter().map(|&word| word.to_owned()).chain(extra.iter().cloned()).collect()
}
