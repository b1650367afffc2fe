//! How runs end, and compensation.
//!
//! This decides "Endings" in `docs/rules.md`. The list of work to undo is kept by `state/undo.rs`, and
//! `State::next_undo` gives its order.

use super::{Decision, RuleResult};
use crate::{Cause, Departure, Ending, Event, Fate, Phase, Refusal, Status, StepState, Undoing, types::*};

/// The longest that one try at a compensation may take.
pub const UNDO_LIMIT: Span = Span::minutes(10);

impl Decision<'_> {
    pub(super) fn finish(&mut self, driver: u32, artifact: Option<Digest>) -> RuleResult {
        self.check_driver(driver)?;
        self.check_active()?;
        self.check_done(None)?;
        let is_about_an_undo = |gate: &u32| matches!(self.state.gates[gate].cause, Cause::NotUndone { .. });
        if self.state.next_undo().is_some() || self.state.open_gates().iter().any(is_about_an_undo) {
            return Err(Refusal::AwaitsUndo);
        }
        self.recover();
        self.end(Ending::Completed { artifact });
        self.emit(Event::DriverLeft { departure: Departure::Idle });
        Ok(())
    }

    pub(super) fn expire(&mut self) -> RuleResult {
        if let Some(deadline) = self.state.deadline() {
            self.check_due(deadline)?;
            self.end(Ending::TimedOut);
        }
        Ok(())
    }

    pub(super) fn cancel(&mut self, by: &str) -> RuleResult {
        match self.state.status() {
            Status::Cancelled => {}
            status if status.has_ended() => return Err(Refusal::Ended(status)),
            _ => self.end(Ending::Cancelled { by: Some(by.to_owned()) }),
        }
        Ok(())
    }

    pub(super) fn reject(&mut self, by: &str) {
        self.wind_down();
        // A stopped attempt may yet turn out to have finished, and then it must be undone too.
        let may_land = self
            .state
            .steps
            .values()
            .any(|step| step.phase == Phase::Stopped && step.spec.compensator.is_some());
        self.emit(if may_land || self.state.standing_work().next().is_some() {
            Event::Compensating { by: by.to_owned() }
        } else {
            Event::Ended { ending: Ending::Rejected { by: by.to_owned() } }
        });
    }

    pub(super) fn end(&mut self, ending: Ending) {
        self.wind_down();
        self.emit(Event::Ended { ending });
    }

    /// Stops running work, closes the gates, and strips every unconsumed response and message.
    fn wind_down(&mut self) {
        let unfinished = |step: &StepState| match step.phase {
            Phase::Running(_) | Phase::Held(_) => true,
            // An engine's edits stay in place between iterations, so a paused job may have left work too.
            Phase::Paused(_) | Phase::Unfunded => step.spec.kind.terms().is_some(),
            _ => false,
        };
        let stopped = self.state.steps.iter().filter(|(_, step)| unfinished(step));
        for path in stopped.map(|(path, _)| path.clone()).collect::<Vec<_>>() {
            let left_work = self.cancel_dispatch(&path);
            let step = self.step(&path);
            let in_doubt = left_work || step.spec.irreversible || step.landed;
            self.emit(Event::AttemptStopped { step: path, in_doubt });
        }
        let gates = self.state.gates.iter().filter_map(|(&gate, state)| match state.fate {
            Fate::Open => Some(Event::GateClosed { gate }),
            Fate::Pending => Some(Event::Stripped { gate }),
            Fate::Consumed | Fate::Stripped | Fate::Closed => None,
        });
        for event in gates.collect::<Vec<_>>() {
            self.emit(event);
        }
        if let count @ 1.. = self.state.messages_held() as u32 {
            self.emit(Event::MessagesStripped { count });
        }
    }

    fn check_compensating(&self, driver: u32) -> RuleResult {
        self.check_driver(driver)?;
        match self.state.status() {
            Status::Compensating => Ok(()),
            status if status.has_ended() => Err(Refusal::Ended(status)),
            _ if self.state.next_undo().is_some() => Ok(()),
            _ => Err(Refusal::NotCompensating),
        }
    }

    pub(super) fn compensate(&mut self, driver: u32) -> RuleResult {
        self.check_compensating(driver)?;
        let Some((number, undo)) = self.state.next_undo() else {
            let by = self.state.rejected_by.clone().unwrap_or_default();
            self.emit(Event::Ended { ending: Ending::Rejected { by } });
            return Ok(());
        };
        let Undoing::Due(due) = undo.progress else { return Err(Refusal::StillRunning(undo.step.clone())) };
        self.check_due(due)?;
        let step = undo.step.clone();
        let attempt = undo.tries + 1;
        let limit = self.undo_tries(&undo.step);
        self.emit(Event::UndoStarted { undo: number, step, attempt, limit });
        Ok(())
    }

    pub(super) fn compensated(&mut self, driver: u32, error: Option<&str>) -> RuleResult {
        self.check_compensating(driver)?;
        if self.state.next_undo().is_none_or(|(_, undo)| undo.progress != Undoing::Running) {
            return Err(Refusal::Superseded);
        }
        self.end_undo(error.map(|error| Reason::Said(error.to_owned())));
        Ok(())
    }

    pub(super) fn end_undo(&mut self, error: Option<Reason>) {
        let Some((number, undo)) = self.state.next_undo() else { return };
        let step = undo.step.clone();
        let wait = self.backoff(step.as_str(), self.step(&step).allowance.backoff, undo.tries);
        let again = (undo.tries < self.undo_tries(&step)).then_some(wait);
        self.emit(match error {
            None => Event::Undone { undo: number, step },
            Some(error) => Event::UndoFailed { undo: number, step, error, again },
        });
        self.ask_about_undo(number);
    }

    /// The step's attempts as they were clamped, so that no plan or edit can raise them here.
    fn undo_tries(&self, path: &StepPath) -> u32 {
        let step = self.step(path);
        let run = self.state.setup.budget.attempts;
        // A sub-workflow's allowance counts generations and a newcomer's is zero, so neither says how often
        // to try.
        if step.spec.kind.regenerates() || step.newcomer {
            step.spec.limits.attempts.unwrap_or(run).min(run)
        } else {
            step.allowance.starts
        }
    }
}
