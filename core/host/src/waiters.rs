//! Waking those who wait for a run's state to change.
//!
//! A waiter names the condition that it needs, and each condition is looked at once after every change, however
//! many wait for it. No list of events decides who is woken, so a new event cannot leave a waiter asleep.

use event_listener::{Event as Bell, EventListener};
use recoup_common::lock;
use recoup_ledger::RunListener;
use recoup_projector::{Phase, State, StepPath, StepState};
use std::collections::HashMap;
use std::sync::Mutex;

/// What a waiter needs of the state.
#[derive(Debug, Clone, PartialEq, Eq, Hash)]
pub enum Condition {
    /// Nothing but a change in the run's standing, which wakes every waiter.
    Never,
    /// Halted steps have been let go on, since the state's count of that was this.
    Unblocked(u64),
    /// No work runs in this step or beneath it.
    Quiet(StepPath),
    /// This sub-workflow or group, or one that holds it, starts no further step.
    Closed(StepPath),
    /// An iteration with a reservation has ended, since the state's count of those was this.
    Settled(u64),
    /// This step's iteration has been told to stop for cost.
    Overspent(StepPath),
}

impl Condition {
    pub fn holds(&self, state: &State) -> bool {
        match self {
            Self::Never => false,
            Self::Unblocked(seen) => state.unblockings != *seen,
            Self::Settled(seen) => state.settlings != *seen,
            Self::Overspent(path) => state.steps[path].has_overspent,
            Self::Quiet(path) => {
                let runs = |step: &StepState| matches!(step.phase, Phase::Running(_));
                !state.steps.get(path).is_some_and(runs) && !state.beneath(path).any(|(_, step)| runs(step))
            }
            Self::Closed(path) => std::iter::once(path.clone())
                .chain(path.ancestors())
                .any(|holder| !state.steps[&holder].starts_steps()),
        }
    }

    /// Whether a change has made it hold. Thousands of sub-workflows may each wait out a backoff, and most changes
    /// close none of them.
    fn has_come_true(&self, before: &State, after: &State) -> bool {
        match self {
            Self::Closed(_) if before.closings == after.closings => false,
            Self::Overspent(_) if before.spent.cost == after.spent.cost => false,
            _ => self.holds(after),
        }
    }
}

/// Whether two states agree on whose run it is, and on whether it goes on, compensates or has ended.
pub fn has_same_standing(one: &State, other: &State) -> bool {
    let standing = |state: &State| (state.drivers, state.is_active(), state.ending.is_some());
    standing(one) == standing(other)
}

#[derive(Default)]
pub struct Waiters(Mutex<HashMap<Condition, Bell>>);

impl Waiters {
    /// Rings when the condition holds after a change, when the run's standing changes, and at a stop or a lapse.
    pub fn listen(&self, condition: &Condition) -> EventListener {
        lock(&self.0).entry(condition.clone()).or_default().listen()
    }

    fn wake(&self, is_due: impl Fn(&Condition) -> bool) {
        lock(&self.0).retain(|condition, bell| {
            let is_wanted = bell.total_listeners() > 0;
            if is_wanted && is_due(condition) {
                bell.notify(usize::MAX);
                return false;
            }
            is_wanted
        });
    }
}

impl RunListener for Waiters {
    fn changed(&self, before: &State, after: &State) {
        let wakes_all = !has_same_standing(before, after);
        self.wake(|condition| wakes_all || condition.has_come_true(before, after));
    }

    fn disturbed(&self) {
        self.wake(|_| true);
    }
}
