//! When work may start, and how it completes.
//!
//! From "Budgets" in `docs/rules.md`: what pays for an attempt (`start_attempt`).
//! From "Resume": a completed step does not run again (`begin`), and a superseded result is
//! refused (`ticketed`). From "Endings": a stopped attempt's completion still counts (`complete`).

use super::{Call, Decision, RuleResult, allowance::check_positive};
use crate::state::Payer;
use crate::{Cause, Completion, Event, PaidBy, Phase, Refusal, StepState, Ticket, types::*};

impl Decision<'_> {
    /// Only the rules that start work know what it needs, such as its engine's pool. If that holds it back, what
    /// they have decided so far is taken back.
    pub(super) fn begin(&mut self, driver: u32, call: Call<'_>) -> RuleResult {
        let is_shared = |step: &StepState| self.may_be_held_back(&step.spec);
        let may_wait =
            self.may_be_held_back(call.spec) || self.state.steps.get(call.path).is_some_and(is_shared);
        let before = may_wait.then(|| self.state.clone());
        self.try_to_begin(driver, call)?;
        let Some((refusal, before)) = self.held_back.take().zip(before) else { return Ok(()) };
        *self.state = before;
        self.events.clear();
        self.hold_back(call, refusal)
    }

    fn try_to_begin(&mut self, driver: u32, call: Call<'_>) -> RuleResult {
        let Call { path, spec, .. } = call;
        self.check_driver(driver)?;
        self.check_active()?;
        check_positive(spec.limits.iterations, spec.limits.attempts, spec.limits.generations)?;
        let failing = self.check_holders(path)?;
        self.check_kind(path, &spec.kind)?;
        self.check_folder(call)?;
        let phase = self.state.steps.get(path).map_or(Phase::Idle, |step| step.phase);
        let is_reopened = match (phase, &failing) {
            (Phase::Done(..), None) => self.follow_round(call) || self.check_inherited(call),
            (Phase::Paid(gate), None) => self.check_discarded(path, gate),
            _ => false,
        };
        if is_reopened {
            return Ok(());
        }
        match (phase, self.difference(call), failing) {
            (Phase::Open, ..) => self.declare_open(call),
            (Phase::Done(..), None, _) => return Err(Refusal::Completed(path.clone())),
            (Phase::Running(_) | Phase::Stopped, ..) => return Err(Refusal::StillRunning(path.clone())),
            (Phase::Held(_), ..) => return Err(Refusal::Held(path.clone())),
            (Phase::Gated(gate), ..) => return Err(Refusal::AtGate(self.state.gate_id(gate))),
            (.., Some(holder)) => return Err(Refusal::GenerationOver(holder)),
            (Phase::Exhausted, ..) => return Err(Refusal::GenerationOver(path.clone())),
            (_, Some(cause), None) => self.ask_about(call, cause),
            (Phase::Backoff(due) | Phase::Outage(due), None, None) => {
                self.check_due(due)?;
                self.move_on(call, phase)?;
            }
            (Phase::Asleep(due), None, None) => self.wake(path, due)?,
            (Phase::Listening(until), None, None) => self.listen(call, until)?,
            (Phase::Idle | Phase::Paused(_) | Phase::Paid(_) | Phase::Unfunded, None, None) => {
                self.move_on(call, phase)?
            }
        }
        Ok(())
    }

    pub(super) fn move_on(&mut self, call: Call<'_>, phase: Phase) -> RuleResult {
        let Call { path, spec, .. } = call;
        let gap_stands = phase == Phase::Idle && self.gap_stands(call);
        let spends = !gap_stands && !spec.is_skipped && (spec.kind.has_work() || spec.kind.regenerates());
        if let Some(gate) = self.state.budget_gate.filter(|_| spends) {
            return Err(Refusal::AtGate(self.state.gate_id(gate)));
        }
        self.check_sleep(call)?;
        self.check_undone(path)?;
        self.check_doubts_within(call)?;
        self.recover();
        self.declare(call);
        match (&spec.kind, phase) {
            _ if spec.is_skipped => {
                self.consume_pending(path);
                self.settle_as(
                    path,
                    None,
                    if spec.is_withheld { Completion::Withheld } else { Completion::Skipped },
                );
            }
            (Kind::Approval { .. }, _) => self.open_gate(path, Diagnosis::Approval, Cause::Approval),
            (Kind::Group, _) => self.open_group(path),
            _ if gap_stands => self.settle_as(path, None, Completion::Gap),
            (Kind::Sleep(_) | Kind::Receive { .. }, _) => self.start_waiting(path),
            (_, Phase::Paused(_)) => self.next_iteration(path),
            (Kind::Task | Kind::Generated, Phase::Outage(_)) | (_, Phase::Unfunded) => self.resume(path),
            _ => self.start_attempt(path),
        }
        Ok(())
    }

    fn open_group(&mut self, path: &StepPath) {
        if let Some(suspicion) = self.step(path).suspicion.clone() {
            return self.suspect(path, suspicion);
        }
        self.consume_pending(path);
        self.emit(Event::GroupOpened { step: path.clone() });
    }

    /// An accepted gap holds while the step is given what it was given then.
    fn gap_stands(&self, call: Call<'_>) -> bool {
        let Some(step) = self.state.steps.get(call.path) else { return false };
        let calls = step.arguments.as_deref().zip(call.arguments);
        step.gap == Some(call.inputs)
            && calls.is_none_or(|(was, now)| self.differing(call.path, was, now).is_empty())
    }

    /// Every step that holds this one must be open. Returns one whose generation is failing.
    pub(super) fn check_holders(&self, path: &StepPath) -> RuleResult<Option<StepPath>> {
        let mut failing = None;
        for holder in path.ancestors() {
            match self.state.steps.get(&holder) {
                Some(StepState { phase: Phase::Open, failing: None, .. }) => {}
                Some(StepState { phase: Phase::Open, .. }) => failing = Some(holder),
                _ => return Err(Refusal::GenerationOver(holder)),
            }
        }
        Ok(failing)
    }

    fn start_attempt(&mut self, path: &StepPath) {
        if let Some(suspicion) = self.suspicion(path) {
            return self.suspect(path, suspicion);
        }
        if self.state.would_repeat_timeout(path) {
            return self.open_gate(path, Diagnosis::Timeout, Cause::NotRetried);
        }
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
        let number = step.used + 1;
        let limit = step.allowance.starts;
        let paid_by = match (step.phase, step.payer) {
            (Phase::Paid(gate), _) => PaidBy::Response { gate, limit },
            (Phase::Outage(_), _) => {
                PaidBy::Wait { used: step.waits, limit: self.waits_allowed(path).max(step.waits) }
            }
            (_, Some(Payer::Round(gate))) => PaidBy::Round { gate },
            _ if step.attempts() < limit => PaidBy::Budget { limit },
            (_, Some(Payer::Rerun)) => PaidBy::Rerun { limit },
            // This attempt was scheduled under a higher limit, which a later declaration has lowered.
            _ if step.ran => return self.run_out(path),
            _ => PaidBy::FirstInGeneration { limit },
        };
        if !self.reserve(path) {
            return;
        }
        if let PaidBy::Response { gate, .. } = paid_by {
            self.consume_for_attempt(gate);
        }
        let step = path.clone();
        let key = self.key(path);
        self.emit(match self.step(path).spec.kind {
            // Each generation wants a new plan, so a generator's key is the generation's number.
            Kind::Generated => {
                Event::GenerationStarted { step, generation: number, warrant: paid_by, within, key: None }
            }
            Kind::Workflow | Kind::Call => Event::GenerationStarted {
                step,
                generation: number,
                warrant: paid_by,
                within,
                key: Some(key),
            },
            _ => Event::AttemptStarted { step, attempt: number, warrant: paid_by, within, key },
        });
    }

    pub(super) fn next_iteration(&mut self, path: &StepPath) {
        let step = self.step(path);
        let iteration = step.iteration + 1;
        let limit = step.allowance.iterations;
        if iteration > limit {
            // This iteration was allowed by a higher limit, which a later declaration has lowered.
            let message = step.critique.clone().unwrap_or_default();
            self.end_attempt(
                path,
                RecordedFailure { kind: FailureKind::Critique, message, ..RecordedFailure::default() },
            );
        } else if self.afford(path) && self.reserve(path) {
            self.emit(Event::IterationStarted { step: path.clone(), iteration, limit });
        }
    }

    /// The ticket's step, if the ticket names its latest iteration.
    pub(super) fn ticketed(&self, ticket: &Ticket) -> RuleResult<&StepState> {
        self.check_driver(ticket.driver)?;
        let latest = |step: &&StepState| {
            step.iteration > 0 && (step.used, step.iteration) == (ticket.attempt, ticket.iteration)
        };
        self.state.steps.get(&ticket.step).filter(latest).ok_or(Refusal::Superseded)
    }

    pub(super) fn check_running(&self, ticket: &Ticket) -> RuleResult<&StepState> {
        let step = self.ticketed(ticket)?;
        self.check_active()?;
        if matches!(step.phase, Phase::Running(_)) { Ok(step) } else { Err(Refusal::Superseded) }
    }

    /// Records that the attempt's work has landed. That stays true however the attempt ends.
    pub(super) fn land(&mut self, ticket: &Ticket) -> RuleResult {
        let stopped = self.check_unsettled(ticket)?;
        let step = self.step(&ticket.step);
        if step.landed {
            return Ok(());
        }
        let doubts_now = stopped && step.doubts == 0;
        self.emit(Event::Landed { step: ticket.step.clone() });
        if doubts_now {
            self.emit(Event::AttemptStopped { step: ticket.step.clone(), in_doubt: true });
        }
        Ok(())
    }

    /// The iteration must be running or, if the run's ending has stopped it, still in time to be undone.
    /// Says whether it was stopped.
    fn check_unsettled(&self, ticket: &Ticket) -> RuleResult<bool> {
        let step = self.ticketed(ticket)?;
        let stopped = step.phase == Phase::Stopped && step.driver == ticket.driver;
        if !stopped || self.state.has_begun_undoing {
            self.check_running(ticket)?;
        }
        Ok(stopped)
    }

    pub(super) fn complete(
        &mut self,
        ticket: &Ticket,
        artifact: Option<Digest>,
        cost: Option<Cost>,
        committed: bool,
        late: Option<Interruption>,
    ) -> RuleResult {
        let stopped = self.check_unsettled(ticket)?;
        let path = &ticket.step;
        let step = self.step(path);
        if step.spec.kind != Kind::Task {
            return Err(Refusal::Unfinished(path.clone()));
        }
        let has_landed = step.spec.irreversible || step.landed;
        self.book(path, cost);
        if let Some(why) = late.filter(|_| !stopped) {
            self.end_late(path, why, committed);
            return Ok(());
        }
        if stopped && has_landed {
            self.emit(Event::DoubtLifted { step: path.clone() });
        }
        let committed = committed || has_landed;
        self.emit(Event::Completed { step: path.clone(), artifact, how: Completion::Ran, committed });
        // Compensation needs the value of work that the run's ending stopped. A successor must not trust it.
        if late.is_some() && !self.under_rules_1 {
            self.emit(Event::AttemptStopped { step: path.clone(), in_doubt: committed });
        }
        self.end_failing_generations(path);
        Ok(())
    }

    /// Completes a step without running it.
    pub(super) fn settle_as(&mut self, path: &StepPath, artifact: Option<Digest>, how: Completion) {
        self.emit(Event::Completed {
            step: path.clone(),
            artifact,
            how,
            committed: matches!(how, Completion::Confirmed | Completion::Reused),
        });
    }
}
