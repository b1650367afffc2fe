//! The few facts about a run that a listing needs. They are stored beside its last commit.

use crate::{Error, RunId, Status};
use recoup_projector::{Lease, State, Time, format};
use serde::{Deserialize, Serialize};

/// A run at a glance.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct Summary {
    /// The run.
    pub run: RunId,
    /// Where it stands.
    pub status: Status,
    /// When it started.
    pub started: Time,
    /// When it last changed.
    pub updated: Time,
    /// When it times out.
    pub deadline: Option<Time>,
    /// When its next signal, climb or deadline is due.
    pub due: Option<Time>,
    /// How many of its gates are open.
    pub gates: u32,
    /// The process that last took it and has not left. It may have died.
    pub driver: Option<Lease>,
    /// Whether it could go on if it had a live driver, and no operator has interrupted it.
    pub ready: bool,
    /// Whether it came from a workflow file, so that `recoup resume` can drive it.
    pub from_file: bool,
}

impl Summary {
    pub(crate) fn of(state: &State) -> Self {
        let (status, gates) = (state.status(), state.open_gate_count() as u32);
        Self {
            run: state.run.clone(),
            status,
            started: state.started.unwrap_or_default(),
            updated: state.now,
            deadline: state.deadline(),
            due: state.next_duty().map(|(due, _)| due),
            gates,
            driver: state.driver.clone(),
            ready: state.is_ready(),
            from_file: state.setup.workflow.is_some(),
        }
    }

    pub(crate) fn is_closed(&self) -> bool {
        self.status.has_ended() && self.due.is_none()
    }

    pub(crate) fn label(&self) -> Vec<u8> {
        format::encode(self)
    }

    pub(crate) fn from_label(stream: &str, label: &[u8]) -> Result<Self, Error> {
        format::decode(label).map_err(|error| Error::damaged(format!("the summary of {stream}: {error}")))
    }
}
