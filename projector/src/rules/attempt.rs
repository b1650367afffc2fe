//! When work may start, what it costs, and how it completes.

use super::{Decision, Verdict, allowance::check_positive};
use crate::{Cause, Completion, Event, Phase, Refusal, Step, Ticket, Warrant, words::*};

impl Decision<'_> {
    pub(super) fn begin(&mut self, driver: u32, path: &StepPath, spec: &Spec, inputs: Digest) -> Verdict {
        self.check_driver(driver)?;
        self.check_active()?;
        check_positive(spec.limits.iterations, spec.limits.attempts, spec.limits.generations)?;
        let failing = self.check_holders(path)?;
        self.check_kind(path, &spec.kind)?;
        let known = self.state.steps.get(path);
        let phase = known.map_or(Phase::Idle, |step| step.phase);
        match (phase, failing) {
            (Phase::Open, _) => return Ok(()),
            (Phase::Done(..), _) => return Err(Refusal::Completed(path.clone())),
            (Phase::Running(_) | Phase::Stopped, _) => return Err(Refusal::StillRunning(path.clone())),
            (Phase::Held(_), _) => return Err(Refusal::Held(path.clone())),
            (Phase::Gated(gate), _) => return Err(Refusal::AtGate(self.state.gate_id(gate))),
            (_, Some(holder)) => return Err(Refusal::GenerationOver(holder)),
            (Phase::Backoff(due), None) => self.check_due(due)?,
            (Phase::Exhausted, None) => return Err(Refusal::GenerationOver(path.clone())),
            (Phase::Idle | Phase::Paused(_) | Phase::Paid(_), None) => {}
        }
        let gap_stands = phase == Phase::Idle && known.is_some_and(|step| step.gap == Some(inputs));
        let spends = !gap_stands && !matches!(spec.kind, Kind::Approval { .. } | Kind::Group);
        if let Some(gate) = self.state.budget_gate.filter(|_| spends) {
            return Err(Refusal::AtGate(self.state.gate_id(gate)));
        }
        self.declare(path, spec, inputs);
        match (&spec.kind, phase) {
            (Kind::Approval { .. }, _) => self.open_gate(path, Diagnosis::Approval, Cause::Approval),
            (Kind::Group, _) => self.emit(Event::GroupOpened { step: path.clone() }),
            _ if gap_stands => self.settle_as(path, None, Completion::Gap),
            (_, Phase::Paused(_)) => self.next_iteration(path),
            _ => self.start_attempt(path),
        }
        Ok(())
    }

    /// Every step that holds this one must be open. Returns one whose generation is failing.
    pub(super) fn check_holders(&self, path: &StepPath) -> Verdict<Option<StepPath>> {
        let mut failing = None;
        for holder in path.ancestors() {
            match self.state.steps.get(&holder) {
                Some(Step { phase: Phase::Open, failing: None, .. }) => {}
                Some(Step { phase: Phase::Open, .. }) => failing = Some(holder),
                _ => return Err(Refusal::GenerationOver(holder)),
            }
        }
        Ok(failing)
    }

    /// Whether the cost limit lets work start. If not, one gate parks for the whole run.
    fn afford(&mut self, path: &StepPath) -> bool {
        let spent = self.state.spent.cost;
        let Some(limit) = self.state.setup.budget.cost.filter(|limit| spent >= *limit) else { return true };
        if self.state.budget_gate.is_none() {
            self.open_gate(path, Diagnosis::OverBudget, Cause::OverBudget { spent, limit });
        }
        false
    }

    fn start_attempt(&mut self, path: &StepPath) {
        if !self.afford(path) {
            return;
        }
        let within = match self.step(path).spec.kind {
            Kind::Job(_) => match self.pick_engine(path) {
                None => return,
                within => within,
            },
            _ => self.step(path).time_limit(),
        };
        let step = self.step(path);
        let (number, limit) = (step.used + 1, step.allowance.starts);
        let regenerates = step.spec.kind.regenerates();
        let warrant = match step.phase {
            Phase::Paid(gate) => Warrant::Response { gate, limit },
            _ if step.used < limit => Warrant::Budget { limit },
            // Its limit was lowered while it waited.
            _ if step.ran => return self.run_out(path),
            _ => Warrant::FirstInGeneration { limit },
        };
        if let Warrant::Response { gate, .. } = warrant {
            self.consume_for_attempt(gate);
        }
        let step = path.clone();
        self.emit(if regenerates {
            Event::GenerationStarted { step, generation: number, warrant, within }
        } else {
            Event::AttemptStarted { step, attempt: number, warrant, within, key: self.key(path) }
        });
    }

    /// The key moves on with each completion, datum and instruction, but never while in doubt.
    fn key(&self, path: &StepPath) -> u32 {
        let step = self.step(path);
        if step.doubts > 0 {
            return step.key;
        }
        step.completions + self.state.and_holders(path).map(|step| step.given.count).sum::<u32>()
    }

    pub(super) fn next_iteration(&mut self, path: &StepPath) {
        let step = self.step(path);
        let (iteration, limit) = (step.iteration + 1, step.allowance.iterations);
        if iteration > limit {
            // Its limit was lowered while it was paused.
            let message = step.critique.clone().unwrap_or_default();
            self.end_attempt(path, Failure { kind: FailureKind::Critique, message, ..Failure::default() });
        } else if self.afford(path) {
            self.emit(Event::IterationStarted { step: path.clone(), iteration, limit });
        }
    }

    /// The ticket's step, if the ticket names its latest iteration.
    fn ticketed(&self, ticket: &Ticket) -> Verdict<&Step> {
        self.check_driver(ticket.driver)?;
        let latest = |step: &&Step| {
            step.iteration > 0 && (step.used, step.iteration) == (ticket.attempt, ticket.iteration)
        };
        self.state.steps.get(&ticket.step).filter(latest).ok_or(Refusal::Superseded)
    }

    pub(super) fn check_running(&self, ticket: &Ticket) -> Verdict<&Step> {
        let step = self.ticketed(ticket)?;
        self.check_active()?;
        if matches!(step.phase, Phase::Running(_)) { Ok(step) } else { Err(Refusal::Superseded) }
    }

    /// Money that was spent is recorded even if its attempt has since been lost or stopped.
    pub(super) fn charge(&mut self, ticket: &Ticket, total: Cost) -> Verdict {
        self.ticketed(ticket)?;
        self.book(&ticket.step, Some(total));
        Ok(())
    }

    pub(super) fn book(&mut self, path: &StepPath, total: Option<Cost>) {
        let so_far = self.step(path).iteration_cost;
        if let Some(total) = total.filter(|total| so_far < Some(*total)) {
            self.emit(Event::Charged { step: path.clone(), amount: total - so_far.unwrap_or_default() });
        }
    }

    pub(super) fn complete(
        &mut self,
        ticket: &Ticket,
        artifact: Option<Digest>,
        cost: Option<Cost>,
        committed: bool,
    ) -> Verdict {
        let (path, step) = (&ticket.step, self.ticketed(ticket)?);
        // Work that finished before its stop reached it has landed, and compensation must know.
        let landed = step.phase == Phase::Stopped && step.driver == ticket.driver;
        let undoing = landed && self.state.undos.values().any(|undo| undo.tries > 0);
        if !landed || undoing {
            self.check_running(ticket)?;
        }
        if step.spec.kind != Kind::Task {
            return Err(Refusal::Unfinished(path.clone()));
        }
        let irreversible = step.spec.irreversible;
        self.book(path, cost);
        if landed && irreversible {
            self.emit(Event::DoubtLifted { step: path.clone() });
        }
        let committed = committed || irreversible;
        self.emit(Event::Completed { step: path.clone(), artifact, how: Completion::Ran, committed });
        self.end_failing_generations(path);
        Ok(())
    }

    /// Completes a step without running it.
    pub(super) fn settle_as(&mut self, path: &StepPath, artifact: Option<Digest>, how: Completion) {
        self.emit(Event::Completed {
            step: path.clone(),
            artifact,
            how,
            committed: how == Completion::Confirmed,
        });
    }
}
