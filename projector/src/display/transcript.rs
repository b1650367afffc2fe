//! A run as text that is the same on every machine, for snapshot tests.

use super::tell;
use crate::{Event, types::*};
use std::fmt::{self, Display};

/// Lines, each with the time since the run's start.
#[derive(Debug, Clone, Default, PartialEq, Eq)]
pub struct Transcript(Vec<(Span, String)>);

impl Transcript {
    /// Adds a line.
    pub fn write(&mut self, at: Span, text: impl Display) {
        self.0.push((at, text.to_string()));
    }

    /// Adds a line for each event that has one.
    pub fn tell(&mut self, at: Span, run: &RunId, events: &[Event]) {
        for line in events.iter().filter_map(|event| tell(run, event)) {
            self.write(at, line);
        }
    }

    /// Its last lines.
    pub fn last(&self, count: usize) -> Self {
        Self(self.0[self.0.len().saturating_sub(count)..].to_vec())
    }
}

impl Display for Transcript {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let width = self.0.iter().map(|(at, _)| at.to_string().len()).max().unwrap_or_default();
        self.0.iter().try_for_each(|(at, text)| writeln!(f, "{at:>width$}  {text}"))
    }
}
