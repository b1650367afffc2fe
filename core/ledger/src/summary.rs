//! The few facts about a run that a listing needs. They are stored beside its last commit.

use crate::{Error, Undriven};
use recoup_projector::{Cost, Lease, RunId, State, Status, Time, Wait, format};
use serde::{Deserialize, Serialize};

/// Begins a label, before its format's version. One of format 1 begins with the length of its run's id.
const VERSIONED: u8 = 0;
const FORMAT: u8 = 2;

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
    /// Why nothing drives it, if it is unfinished and nothing does. Only [`list`](crate::runs::list) and
    /// [`unfinished`](crate::runs::unfinished) ask whether its driver has died.
    pub undriven: Option<Undriven>,
    /// When it could go on, if its last driver left it to wait for a time.
    pub wakes: Option<Time>,
    /// Its first open gate, its first waits for a message and for a pool, and its soonest wait for a time.
    pub waits_for: Vec<Wait>,
    /// What it has spent. Format 1 did not record this here, and only [`list`](crate::runs::list) looks it up.
    pub cost: Option<Cost>,
}

impl Summary {
    /// What a state comes to.
    pub fn of(state: &State) -> Self {
        let status = state.status();
        let gates = state.open_gate_count() as u32;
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
            undriven: Undriven::of(state),
            wakes: state.wakes(),
            waits_for: state.first_waits(),
            cost: Some(state.spent.cost),
        }
    }

    /// Whether it has ended and owes no notification.
    pub fn is_closed(&self) -> bool {
        self.status.has_ended() && self.due.is_none()
    }

    pub(crate) fn label(&self) -> Vec<u8> {
        format::encode(&(VERSIONED, FORMAT, self))
    }

    /// Whether a label of any format says what this does.
    pub(crate) fn agrees_with(&self, label: &[u8]) -> bool {
        match label {
            [VERSIONED, ..] => label == self.label(),
            _ => {
                let in_format_1 =
                    Self { undriven: None, wakes: None, waits_for: Vec::new(), cost: None, ..self.clone() };
                Self::from_label("", label).is_ok_and(|stored| stored == in_format_1)
            }
        }
    }

    pub(crate) fn from_label(stream: &str, label: &[u8]) -> Result<Self, Error> {
        let read = match *label {
            [VERSIONED, FORMAT, ref rest @ ..] => format::decode(rest),
            [VERSIONED, newer, ..] if newer > FORMAT => {
                return Err(recoup_store::Error::Newer(newer.into()).into());
            }
            // Format 1 had all the fields but the last four, and a 0 is such a field with no value.
            _ => format::decode(&[label, &[0; 4]].concat()),
        };
        read.map_err(|error| Error::damaged(format!("the summary of {stream}: {error}")))
    }
}
