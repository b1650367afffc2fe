//! Questions that hosts and rules ask of the state.

use super::{Failed, Fate, GateState, Notification, Phase, State, StepState};
use crate::reroute::Paid;
use crate::{About, Cause, Departure, Ending, Rung, derives::*, types::*};
use std::fmt;

/// Where a run stands.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Status {
    /// No gate is open.
    Running,
    /// A gate is on a tier, and none is parked.
    Escalated,
    /// A gate is parked.
    Parked,
    /// It was rejected, and has work to undo.
    Compensating,
    /// Every step completed.
    Completed,
    /// A person rejected it.
    Rejected,
    /// The deadline passed.
    TimedOut,
    /// An operator cancelled it.
    Cancelled,
    /// It was one job, and that ended in a failure chain.
    Failed,
}

impl Status {
    /// Whether nothing more can happen to the run.
    pub fn has_ended(self) -> bool {
        !matches!(self, Self::Running | Self::Escalated | Self::Parked | Self::Compensating)
    }
}

impl fmt::Display for Status {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(match self {
            Self::Running => "running",
            Self::Escalated => "escalated",
            Self::Parked => "parked",
            Self::Compensating => "compensating",
            Self::Completed => "completed",
            Self::Rejected => "rejected",
            Self::TimedOut => "timed-out",
            Self::Cancelled => "cancelled",
            Self::Failed => "failed",
        })
    }
}

/// Something that time alone makes due.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Duty {
    /// Record the deadline.
    Expire,
    /// Send a notification.
    Notify(About),
    /// Pass this gate up the ladder.
    Climb(u32),
}

impl Cause {
    /// Whether it is a question for a person, where nothing has failed. Such a gate uses no tier.
    pub fn asks(&self) -> bool {
        matches!(
            self,
            Self::Approval
                | Self::ApprovedOther { .. }
                | Self::Diverged { .. }
                | Self::OverBudget { .. }
                | Self::WouldExceed { .. }
                | Self::Pool { .. }
        )
    }
}

impl GateState {
    /// When the next try at its notification is due.
    pub fn notification_due(&self) -> Option<Time> {
        self.notification.due.filter(|_| self.fate == Fate::Open)
    }

    /// When it climbs, if its wait has begun. A try at its notification that is under way ends first.
    pub fn climb_due(&self) -> Option<Time> {
        let Rung::Tier { wait, .. } = self.rung else { return None };
        let waits =
            self.notification.due.is_none() || (self.waits_unnotified && self.notification.sender.is_none());
        (waits && self.fate == Fate::Open).then_some(self.since + wait)
    }
}

impl StepState {
    /// Whether it is an open sub-workflow or group in which nothing has failed for good.
    pub fn starts_steps(&self) -> bool {
        self.phase == Phase::Open && self.failing.is_none()
    }

    /// Whether work of its may have landed, though it has not completed.
    pub fn is_in_doubt(&self) -> bool {
        self.doubts > 0 && !matches!(self.phase, Phase::Done(..))
    }

    /// Whether it has begun in the current generation, if only by asking a person.
    pub fn has_started(&self) -> bool {
        self.ran || self.phase != Phase::Idle
    }

    /// Attempts or generations started, but for those that a wait paid for.
    pub fn attempts(&self) -> u32 {
        let waited = self.chain.links.iter().filter(|link| matches!(link.paid, Paid::Wait(_)));
        self.used - waited.count() as u32
    }

    /// The time limit of its next attempt, or of a job's latest.
    pub fn time_limit(&self) -> Option<Span> {
        let limits = &self.spec.timeouts;
        let own = limits.get(self.timeouts as usize).or(limits.last()).copied();
        self.spec.kind.terms().and(self.chain.links.last()).map(|link| link.within).or(own)
    }

    /// What is left of its unfinished attempt's time limit.
    pub(crate) fn time_left(&self, now: Time) -> Option<Span> {
        match self.phase {
            Phase::Running(until) => until.map(|until| until - now),
            Phase::Paused(left) | Phase::Held(left) => left,
            _ => None,
        }
    }

    /// Whether repeating it could do something twice.
    pub fn has_committed(&self) -> bool {
        self.committed || self.doubts > 0
    }
}

impl State {
    /// Where the run stands, as of its last event.
    pub fn status(&self) -> Status {
        match &self.ending {
            Some(Ending::Completed { .. }) => Status::Completed,
            Some(Ending::Rejected { .. }) => Status::Rejected,
            Some(Ending::TimedOut) => Status::TimedOut,
            Some(Ending::Cancelled { .. }) => Status::Cancelled,
            Some(Ending::Failed) => Status::Failed,
            None if self.rejected_by.is_some() => Status::Compensating,
            None if !self.parked.is_empty() => Status::Parked,
            None if !self.escalated.is_empty() => Status::Escalated,
            None => Status::Running,
        }
    }

    /// Whether steps may still start: the run has started, and is neither rejected nor ended.
    pub fn is_active(&self) -> bool {
        self.started.is_some() && self.ending.is_none() && self.rejected_by.is_none()
    }

    /// Whether a driver could move the run on, and may do so unasked.
    pub fn is_ready(&self) -> bool {
        match self.departure {
            _ if self.ending.is_some() => false,
            _ if self.passes.is_stalled && self.is_active() => false,
            None | Some(Departure::Stopped) => true,
            Some(Departure::Idle | Departure::Until(_)) => self.answered,
            Some(Departure::Failed) => self.answered || !self.is_active(),
            // An interrupted run waits for its operator, unless someone has rejected it since: then its
            // work must be undone.
            Some(Departure::Interrupted) => self.answered && self.rejected_by.is_some(),
        }
    }

    /// When the run times out. A rejected or ended run has no deadline.
    pub fn deadline(&self) -> Option<Time> {
        self.started.filter(|_| self.is_active()).map(|started| started + self.setup.budget.timeout)
    }

    /// The full name of a gate.
    pub fn gate_id(&self, number: u32) -> GateId {
        GateId { run: self.run.clone(), number }
    }

    /// How many gates are open and unanswered.
    pub fn open_gate_count(&self) -> usize {
        self.parked.size() + self.escalated.size()
    }

    /// The gates that are open and unanswered, in order.
    pub fn open_gates(&self) -> Vec<u32> {
        let mut open: Vec<_> = self.parked.keys().chain(self.escalated.keys()).copied().collect();
        open.sort_unstable();
        open
    }

    /// The open gate of an exception between steps.
    pub fn exception_gate(&self) -> Option<u32> {
        let Phase::Gated(gate) = self.steps.get(&StepPath::body())?.phase else { return None };
        (self.gates[&gate].fate == Fate::Open).then_some(gate)
    }

    /// The failure that opened a gate that is still open.
    pub fn failure_at(&self, gate: &GateState) -> Option<&Failed> {
        let asks = gate.cause.asks() || matches!(gate.cause, Cause::Suspected(_) | Cause::NotUndone { .. });
        self.steps.get(&gate.step).filter(|_| !asks)?.failures.last()
    }

    /// For a step whose failure was final: the step that it began at, which may lie inside it.
    pub fn origin_of_failure<'a>(&'a self, path: &'a StepPath) -> &'a StepPath {
        match self.steps.get(path).and_then(|step| step.gave_up.as_deref()) {
            Some((_, Cause::Uncaught { step })) if path.holds(step) => self.origin_of_failure(step),
            _ => path,
        }
    }

    /// The place, among the declared tiers, of the one that serves a rung.
    pub fn tier_index(&self, rung: Rung) -> usize {
        let last = self.setup.tiers.len().saturating_sub(1);
        match rung {
            Rung::Tier { tier, .. } => last.min(tier.saturating_sub(1) as usize),
            Rung::Parked => last,
        }
    }

    /// The name of the notifier that an approval has of its own, if this is its gate.
    pub fn own_notifier(&self, gate: u32) -> Option<&str> {
        self.steps.get(&self.gates.get(&gate)?.step)?.spec.review.as_ref()?.notifier.as_deref()
    }

    pub(crate) fn tier_for(&self, rung: Rung) -> Tier {
        self.setup.tiers.get(self.tier_index(rung)).copied().unwrap_or_default()
    }

    /// The tries at one notification.
    pub fn notification(&self, about: About) -> Option<&Notification> {
        match about {
            About::Gate(gate) => self.gates.get(&gate).map(|gate| &gate.notification),
            About::End => Some(&self.end_notification),
        }
    }

    /// The notifications and climbs ahead, soonest first.
    pub fn ladder_duties(&self) -> impl Iterator<Item = (Time, Duty)> {
        let gates = self.agenda.keys().map(|&(due, number, climbs)| {
            (due, if climbs { Duty::Climb(number) } else { Duty::Notify(About::Gate(number)) })
        });
        gates.chain(self.end_notification.due.map(|due| (due, Duty::Notify(About::End))))
    }

    /// Whether a state that this one was copied from has the same notifications and climbs ahead. It takes
    /// constant time, and so may say `false` of duties that were changed and changed back.
    pub fn has_same_duties(&self, earlier: &Self) -> bool {
        self.agenda.ptr_eq(&earlier.agenda) && self.end_notification == earlier.end_notification
    }

    /// The first thing that time will make due.
    pub fn next_duty(&self) -> Option<(Time, Duty)> {
        let expiry = self.deadline().map(|deadline| (deadline, Duty::Expire));
        expiry.into_iter().chain(self.ladder_duties().next()).min_by_key(|(due, _)| *due)
    }

    /// Every step beneath this one, in the order of their paths.
    pub fn beneath(&self, path: &StepPath) -> impl Iterator<Item = (&StepPath, &StepState)> + use<'_> {
        self.steps.range(path.subtree())
    }

    /// The steps directly inside a sub-workflow or a group, or at the top.
    pub(crate) fn inside(&self, holder: Option<StepPath>) -> impl Iterator<Item = (&StepPath, &StepState)> {
        let top = holder.is_none().then(|| self.steps.iter()).into_iter().flatten();
        let beneath = holder.as_ref().map(|holder| self.beneath(holder)).into_iter().flatten();
        top.chain(beneath).filter(move |(path, _)| path.parent() == holder)
    }

    /// The steps that a run which is over has left in doubt, with no compensation to take care of them.
    pub fn left_in_doubt(&self) -> impl Iterator<Item = &StepPath> {
        let is_left = |step: &StepState| !self.is_active() && step.is_in_doubt() && step.undos.is_empty();
        self.steps.iter().filter(move |(_, step)| is_left(step)).map(|(path, _)| path)
    }

    /// The steps whose work runs just now.
    pub fn running(&self) -> impl Iterator<Item = (&StepPath, &StepState)> {
        self.running.keys().map(|path| (path, &self.steps[path]))
    }
}
