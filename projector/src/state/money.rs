//! The part of the fold that keeps costs, reservations and estimates.

use super::{Reservation, State, StepState};
use crate::{Completion, Event, derives::*, types::*};

/// What is known of the steps that are expected to cost the same.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Archive, Freeze, Thaw)]
pub struct Kin {
    /// The most that one iteration has reported.
    most: Option<Cost>,
    /// Whether one has ended in a way that shows what they cost.
    is_known: bool,
}

impl Event {
    /// The step whose iteration this ends, if one was running, and how that went.
    pub fn upshot(&self) -> Option<(&StepPath, Upshot)> {
        let of_failure = |failure: &RecordedFailure| match failure.kind {
            FailureKind::Lost | FailureKind::Timeout => Upshot::CutOff,
            FailureKind::Unavailable => Upshot::Unavailable(failure.retry_after),
            _ if failure.after_return => Upshot::Returned,
            _ if failure.detail == Some(Detail::Killed) => Upshot::CutOff,
            _ => Upshot::Failed,
        };
        Some(match self {
            Self::Completed { step, how: Completion::Ran, .. }
            | Self::Critiqued { step, .. }
            | Self::Planned { step, .. } => (step, Upshot::Returned),
            Self::AttemptFailed { step, failure, .. }
            | Self::AttemptHeld { step, failure }
            | Self::GenerationFailed { step, failure, .. }
            | Self::Unavailable { step, failure, .. } => (step, of_failure(failure)),
            Self::Dispatched { step, dispatch, reason, retry_after, .. } => match (dispatch.ending, reason) {
                (Category::Cancelled, _) => (step, Upshot::Stopped),
                (Category::Timeout, _) | (Category::Died, Reason::Said(_)) | (_, Reason::Interrupted(_)) => {
                    (step, Upshot::CutOff)
                }
                (Category::Exhausted, _) => (step, Upshot::Exhausted(*retry_after)),
                (Category::Finished, _) => (step, Upshot::Returned),
                _ => (step, Upshot::Failed),
            },
            Self::AttemptStopped { step, .. } => (step, Upshot::Stopped),
            Self::StoppedForCost { step } => (step, Upshot::CutOff),
            _ => return None,
        })
    }
}

impl StepState {
    /// The reservation of its iteration, while that runs.
    pub(crate) fn open_reservation(&self) -> Option<&Reservation> {
        self.reservation.as_deref().filter(|reservation| reservation.upshot == Upshot::Running)
    }

    pub(super) fn begin_execution(&mut self) {
        self.iteration_cost = None;
        self.has_forfeited = false;
        self.has_overspent = false;
        self.reservation.take_if(|earlier| earlier.upshot != Upshot::Running);
    }

    fn kin(&self, path: &StepPath) -> Digest {
        self.spec.kin(path, self.arguments.as_deref())
    }
}

impl State {
    /// What is left under the cost limit.
    pub fn cost_left(&self) -> Option<Cost> {
        self.setup.budget.cost.map(|limit| limit - self.spent.cost)
    }

    /// The same, less what is set aside for the running iterations of other steps than this.
    pub fn cost_left_for(&self, path: &StepPath) -> Option<Cost> {
        let others = self.unspent().filter(|(other, _)| *other != path);
        Some(others.fold(self.cost_left()?, |left, (_, amount)| left - amount))
    }

    /// What running iterations have reserved, and not yet reported.
    pub fn reserved(&self) -> Cost {
        self.unspent().fold(Cost(0), |sum, (_, amount)| sum + amount)
    }

    fn unspent(&self) -> impl Iterator<Item = (&StepPath, Cost)> {
        self.running().filter_map(|(path, step)| {
            Some((path, step.open_reservation()?.need.amount() - step.iteration_cost.unwrap_or_default()))
        })
    }

    /// What a step's next iteration is expected to cost, and what stands for its kin.
    pub fn need_of(&self, path: &StepPath) -> (Need, Digest) {
        let step = &self.steps[path];
        let kin = step.kin(path);
        let need = match (step.spec.share.cost, self.kins.get(&kin)) {
            (Some(cost), _) => Need::Declared(cost),
            (None, Some(Kin { most, is_known: true })) => Need::Estimated(most.unwrap_or_default()),
            (None, _) => Need::Unknown,
        };
        (need, kin)
    }

    /// What the iteration with this hold has used, if it is its step's latest.
    pub fn usage_of(&self, path: &StepPath, hold: u64) -> Option<Usage> {
        let step = self.steps.get(path)?;
        let reservation = step.reservation.as_ref().filter(|reservation| reservation.hold == Some(hold))?;
        let cost = step.iteration_cost.filter(|_| !step.has_forfeited);
        Some(Usage { cost, upshot: reservation.upshot })
    }

    /// How many attempts reported no cost, of the steps that deal in money.
    pub fn attempts_without_cost(&self) -> u32 {
        let is_paid_for = |path, step: &StepState| {
            step.spec.deals_in_money() || self.kins.get(&step.kin(path)).is_some_and(|kin| kin.most.is_some())
        };
        let steps = self.steps.iter().filter(|(path, step)| step.unpriced > 0 && is_paid_for(path, step));
        steps.map(|(_, step)| step.unpriced).sum()
    }

    pub(super) fn reserve(&mut self, path: &StepPath, need: Need, hold: Option<u64>) {
        self.edit(path, |step| {
            let reservation = Reservation { need, hold, upshot: Upshot::Running, kin: step.kin(path) };
            step.reservation = Some(Box::new(reservation));
        });
    }

    pub(super) fn charge(&mut self, path: &StepPath, amount: Cost) {
        let Some(step) = self.steps.get_mut(path) else { return };
        step.cost = step.cost + amount;
        step.iteration_cost = Some(step.iteration_cost.unwrap_or_default() + amount);
        if let Some(link) = step.chain.links.last_mut() {
            link.cost = Some(link.cost.unwrap_or_default() + amount);
        }
        if !std::mem::replace(&mut step.priced, true) {
            step.unpriced = step.unpriced.saturating_sub(1);
        }
        self.spent.cost = self.spent.cost + amount;
        let (kin, total) = (step.kin(path), step.iteration_cost);
        self.edit_kin(kin, |kin| kin.most = kin.most.max(total));
    }

    pub(super) fn settle(&mut self, path: &StepPath, upshot: Upshot) {
        let Some(step) = self.steps.get(path) else { return };
        let Some(kin) = step.open_reservation().map(|reservation| reservation.kin) else { return };
        if (Usage { cost: step.iteration_cost, upshot }).sample().is_some() {
            self.edit_kin(kin, |kin| kin.is_known = true);
        }
        self.settlings += 1;
        self.edit(path, |step| {
            step.reservation.iter_mut().for_each(|reservation| reservation.upshot = upshot)
        });
    }

    fn edit_kin(&mut self, kin: Digest, change: impl FnOnce(&mut Kin)) {
        let mut known = self.kins.get(&kin).copied().unwrap_or_default();
        change(&mut known);
        self.kins.insert_mut(kin, known);
    }
}
