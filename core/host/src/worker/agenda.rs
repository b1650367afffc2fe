//! The live runs that a worker knows of, and when each needs it. Nothing here looks at all of them.

use super::Chore;
use recoup_ledger::Summary;
use recoup_ledger::clock::Clock;
use recoup_projector::{Lease, RunId, Status, Time};
use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

pub const NEVER: Time = Time(u64::MAX);

#[derive(Default)]
pub struct Agenda {
    runs: BTreeMap<Arc<RunId>, Watched>,
    /// For each chore, the runs that need it, soonest first.
    queues: [BTreeSet<(Time, Arc<RunId>)>; 2],
}

/// The little that is kept of a run, since there may be very many. Its times are by the handle's clock.
#[derive(Default)]
pub struct Watched {
    pub driver: Option<Lease>,
    /// The time of its last event that is known.
    updated: Time,
    /// Whether nothing more will need doing.
    is_over: bool,
    is_compensating: bool,
    /// For each chore: when the run needs it, whether it is under way, and until when it is put off.
    pub due: [Time; 2],
    pub doing: [bool; 2],
    pub not_before: [Time; 2],
}

impl Watched {
    fn next(&self, chore: Chore) -> Option<Time> {
        // A driver tends its own run, but an answered run does not wait for a slow notifier.
        let is_busy = self.doing[chore as usize] || self.doing[Chore::Drive as usize];
        let next = self.due[chore as usize].max(self.not_before[chore as usize]);
        (!is_busy && next < NEVER).then_some(next)
    }

    /// A run that has changed is worth a fresh try.
    pub fn learn(&mut self, run: &Summary, may_drive: bool, clock: &Clock) {
        if run.updated < self.updated {
            return;
        }
        let when = |due: Option<Time>| due.map_or(NEVER, |due| clock.when(&run.run, run.updated, due));
        let drive = match (may_drive, run.ready) {
            (false, _) => NEVER,
            // Those that have been ready for longest go first.
            (true, true) => when(Some(run.updated)),
            (true, false) => when(run.wakes),
        };
        // What a dead driver left running must not outlive its run.
        let tend = if run.status.has_ended() && run.driver.is_some() { Time(0) } else { when(run.due) };
        // Workers that each lack a compensator would otherwise wake one another without end.
        let is_compensating = run.status == Status::Compensating;
        let still_compensates =
            std::mem::replace(&mut self.is_compensating, is_compensating) && is_compensating;
        let has_changed = (run.updated, &run.driver, [drive, tend]) != (self.updated, &self.driver, self.due);
        if has_changed && !still_compensates {
            self.not_before = Default::default();
        }
        self.updated = run.updated;
        self.driver = run.driver.clone();
        self.due = [drive, tend];
        self.is_over = run.is_closed() && run.driver.is_none();
    }

    pub fn forget(&mut self) {
        self.is_over = true;
    }
}

impl Agenda {
    /// Changes what is known of a run, and keeps the queues in step with that.
    pub fn edit(&mut self, run: &RunId, change: impl FnOnce(&mut Watched)) {
        let (run, mut watched) = self
            .runs
            .remove_entry(run)
            .unwrap_or_else(|| (Arc::new(run.clone()), Watched { due: [NEVER; 2], ..Watched::default() }));
        for chore in Chore::ALL {
            if let Some(due) = watched.next(chore) {
                self.queues[chore as usize].remove(&(due, run.clone()));
            }
        }
        change(&mut watched);
        if watched.is_over && !watched.doing.contains(&true) {
            return;
        }
        for chore in Chore::ALL {
            if let Some(due) = watched.next(chore) {
                self.queues[chore as usize].insert((due, run.clone()));
            }
        }
        self.runs.insert(run, watched);
    }

    /// The run that needs this chore soonest, with the time and the driver on record.
    pub fn first(&self, chore: Chore) -> Option<(Time, RunId, Option<Lease>)> {
        let (due, run) = self.queues[chore as usize].first()?;
        Some((*due, RunId::clone(run), self.runs[run].driver.clone()))
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use recoup_ledger::LedgerHandle;
    use recoup_projector::State;

    #[test]
    fn another_workers_vain_try_at_compensating_ends_no_pause() {
        let folder = tempfile::tempdir().unwrap();
        let ledger = LedgerHandle::open_here(folder.path()).unwrap();
        let mut run = Summary::of(&State::new("demo".parse().unwrap()));
        let mut watched = Watched::default();
        let mut pause_after = |status| {
            watched.not_before = [NEVER; 2];
            run.status = status;
            run.updated.0 += 1;
            watched.learn(&run, true, ledger.clock());
            watched.not_before[Chore::Drive as usize]
        };
        let pauses = [Status::Parked, Status::Compensating, Status::Compensating].map(&mut pause_after);
        assert_eq!(pauses, [Time(0), Time(0), NEVER]);
    }
}
