//! Why nothing drives a run that has not ended.

use recoup_projector::{Departure, State};
use serde::{Deserialize, Serialize};
use std::fmt;

/// Why no process drives an unfinished run.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Undriven {
    /// An operator pressed Ctrl-C, so it stays until someone resumes it.
    Interrupted,
    /// Its driver was told to stop, or could not go on.
    Stopped,
    /// Its driver is gone, and never said so.
    DriverDied,
    /// A gate has been answered since its driver left.
    Answered,
    /// Only a person can move it.
    Waiting,
}

impl Undriven {
    /// What a run's history says. It cannot tell whether a driver that has not left still lives.
    pub(super) fn of(state: &State) -> Option<Self> {
        if state.ending.is_some() || state.driver.is_some() {
            return None;
        }
        Some(match state.departure {
            None | Some(Departure::Stopped) => Self::Stopped,
            Some(Departure::Idle | Departure::Interrupted) if state.is_ready() => Self::Answered,
            Some(Departure::Interrupted) => Self::Interrupted,
            Some(Departure::Idle) => Self::Waiting,
        })
    }
}

impl fmt::Display for Undriven {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(match self {
            Self::Interrupted => "it was interrupted",
            Self::Stopped => "its driver was stopped",
            Self::DriverDied => "its driver died",
            Self::Answered => "it was answered and not resumed",
            Self::Waiting => "it waits for a person",
        })
    }
}
