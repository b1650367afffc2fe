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
    /// A gate has been answered since its driver left, or a message has come that it waits for.
    Answered,
    /// Only a person can move it.
    Waiting,
    /// Only a message or a person can move it.
    Listening,
    /// It goes on at a later time.
    Resting,
    /// It was started for a worker, and none has taken it yet.
    Queued,
}

impl Undriven {
    /// What a run's history says. It cannot tell whether a driver that has not left still lives.
    pub(super) fn of(state: &State) -> Option<Self> {
        if state.ending.is_some() || state.driver.is_some() {
            return None;
        }
        Some(match state.departure {
            _ if state.passes.is_stalled => Self::Waiting,
            Some(Departure::Stopped) if state.drivers == 0 => Self::Queued,
            None | Some(Departure::Stopped) => Self::Stopped,
            Some(_) if state.is_ready() => Self::Answered,
            Some(Departure::Interrupted) => Self::Interrupted,
            Some(Departure::Until(_) | Departure::Failed) => Self::Resting,
            Some(Departure::Idle) if state.is_listening() => Self::Listening,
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
            Self::Listening => "it waits for a message",
            Self::Resting => "it waits for a time",
            Self::Queued => "it waits for a worker",
        })
    }
}
