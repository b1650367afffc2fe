//! Jobs as steps: each attempt is one dispatch, and [`reroute`] says where the next goes.

use super::{Decision, RuleResult};
use crate::reroute::{Choice, Dispatch, Facts, Paid, Route, StopReason, Tree, reroute};
use crate::{Cause, Completion, Ending, EngineReport, Event, Link, Phase, Refusal, Ticket, types::*};

impl Decision<'_> {
    /// Picks the engine of the attempt that is about to start. `None` means that the job has stopped.
    pub(super) fn pick_engine(&mut self, path: &StepPath) -> Option<Span> {
        let step = self.step(path);
        let gate = if let Phase::Paid(gate) = step.phase { Some(gate) } else { None };
        let paid = match gate.and_then(|gate| self.state.gates[&gate].answer.as_ref()) {
            Some(answer) if answer.response.offer() == Offer::Fixed => Paid::Fixed,
            Some(_) => Paid::Response,
            None if matches!(step.phase, Phase::Outage(_)) => Paid::Wait(step.chain.awaited),
            None if step.payer.is_some() => Paid::Again,
            None if !step.ran && (step.used > 0 || step.allowance.starts == 0) => Paid::Generation,
            None => Paid::Budget,
        };
        match self.route(path, paid)? {
            Choice::Next { engine, within } => match self.sooner_engine(path, &engine, paid) {
                Some(wait) => {
                    self.emit(wait);
                    None
                }
                None => Some(within),
            },
            Choice::Stop(stop) => {
                if let Some(gate) = gate {
                    self.consume_for_attempt(gate);
                }
                let is_barred = !self.barred_engines(path).engines.is_empty();
                let diagnosis = self.diagnose_chain(path).filter(|_| paid == Paid::Budget);
                let diagnosis = diagnosis.or(is_barred.then_some(Diagnosis::Transient));
                self.stop_chain(path, stop, diagnosis.unwrap_or(Diagnosis::Deterministic));
                self.end_failing_generations(path);
                None
            }
        }
    }

    /// The wait for an engine that the job found exhausted, if that is back before the barred one that it would get.
    fn sooner_engine(&self, path: &StepPath, engine: &Engine, paid: Paid) -> Option<Event> {
        let barred_for = self.barred_for(path, engine).filter(|_| paid == Paid::Budget)?;
        let awaited = self.engine_to_await(path)?.ok()?;
        matches!(awaited, Event::EngineAwaited { wait, .. } if wait < barred_for).then_some(awaited)
    }

    pub(super) fn facts(&self, path: &StepPath, paid: Paid) -> Option<Facts> {
        let step = self.step(path);
        Some(Facts {
            terms: step.spec.kind.terms()?.clone(),
            irreversible: step.spec.irreversible,
            max_attempts: step.allowance.starts,
            history: step.chain.history(),
            paid,
            barred: self.barred_engines(path),
        })
    }

    /// Decides, and records the decision unless it is the one that already stands.
    fn route(&mut self, path: &StepPath, paid: Paid) -> Option<Choice> {
        let facts = self.facts(path, paid)?;
        let mut route = Route { routing: reroute(&facts), facts };
        let choice = route.routing.choice.clone();
        if self.step(path).chain.routes.last() != Some(&route) {
            if !self.under_rules_1 {
                route.facts.history = Vec::from_iter(route.facts.history.pop());
            }
            self.emit(Event::Routed { step: path.clone(), route: Box::new(route) });
        }
        Some(choice)
    }

    pub(super) fn link(&self, path: &StepPath) -> RuleResult<&Link> {
        let step = self.step(path);
        let changed = || Refusal::Changed { step: path.clone(), was: step.spec.kind.noun(), is: Kind::JOB };
        step.spec.kind.terms().and(step.chain.links.last()).ok_or_else(changed)
    }

    /// The first fingerprint of an attempt stands.
    pub(super) fn survey(&mut self, ticket: &Ticket, tree: Option<Digest>) -> RuleResult {
        self.check_running(ticket)?;
        if self.link(&ticket.step)?.survey.is_none() {
            self.emit(Event::Surveyed { step: ticket.step.clone(), tree });
        }
        Ok(())
    }

    /// An attempt keeps its first denials, each once.
    pub(super) fn note_denials(&mut self, ticket: &Ticket, said: &[String]) -> RuleResult {
        self.check_running(ticket)?;
        let known = &self.link(&ticket.step)?.denials;
        let mut denials = Vec::new();
        for denial in said {
            let has_room = known.len() + denials.len() < Link::MOST_DENIALS;
            if has_room && !known.contains(denial) && !denials.contains(denial) {
                denials.push(denial.clone());
            }
        }
        if !denials.is_empty() {
            self.emit(Event::Denied { step: ticket.step.clone(), denials });
        }
        Ok(())
    }

    pub(super) fn report(
        &mut self,
        ticket: &Ticket,
        report: &EngineReport,
        cost: Option<Cost>,
        late: Option<Interruption>,
    ) -> RuleResult {
        self.check_running(ticket)?;
        self.link(&ticket.step)?;
        self.book(&ticket.step, cost);
        match late {
            // A late report may be partial, so the attempt counts as timed out or lost. The exception is a
            // host that was stopped by an operator and reports just that, as `cancelled`.
            Some(why) if why != Interruption::Stopped || report.ending != Category::Cancelled => {
                let (stopped, reason) =
                    report_for(RecordedFailure { committed: report.committed, ..why.into() }, report.tree);
                self.end_dispatch(&ticket.step, &EngineReport { tokens: report.tokens, ..stopped }, reason);
            }
            _ => self.end_dispatch(&ticket.step, report, Reason::Said(report.reason.clone())),
        }
        Ok(())
    }

    /// An attempt that ends without a report from its door waits for a look at what it left: in the
    /// directory and, after a crash, in what the door wrote.
    pub(super) fn hold(&mut self, path: &StepPath, failure: RecordedFailure) {
        if self.link(path).is_ok_and(|link| link.survey.is_some() || failure.kind == FailureKind::Lost) {
            self.emit(Event::AttemptHeld { step: path.clone(), failure });
        } else {
            let (report, reason) = report_for(failure, None);
            self.end_dispatch(path, &report, reason);
        }
    }

    pub(super) fn settle(
        &mut self,
        driver: u32,
        path: &StepPath,
        tree: Option<Digest>,
        landed: bool,
    ) -> RuleResult {
        self.check_driver(driver)?;
        self.check_active()?;
        let held = self.state.steps.get(path).filter(|step| matches!(step.phase, Phase::Held(_)));
        let failure = held.and_then(|step| step.chain.links.last()?.held.clone());
        let (report, reason) = report_for(failure.ok_or(Refusal::Superseded)?, tree);
        self.end_dispatch(
            path,
            &EngineReport { committed: report.committed.or(landed.then_some(true)), ..report },
            reason,
        );
        Ok(())
    }

    /// Records the attempt that the run's ending stops. Returns whether it may have left work.
    pub(super) fn cancel_dispatch(&mut self, path: &StepPath) -> bool {
        let report = EngineReport::of(Category::Cancelled);
        let Some(dispatch) = self.record_dispatch(path, &report, Reason::RunEnded) else { return false };
        self.route(path, Paid::Budget);
        dispatch.has_committed(false)
    }

    fn dispatch_of(&self, path: &StepPath, report: &EngineReport) -> Option<Dispatch> {
        let step = self.step(path);
        let link = self.link(path).ok()?;
        let left = step.time_left(self.now);
        Some(Dispatch {
            engine: link.engine.clone(),
            paid: link.paid,
            had: link.within,
            took: Span(link.within.0.saturating_sub(left.unwrap_or_default().0)),
            ending: report.ending,
            committed: if step.landed { Some(true) } else { report.committed },
            tree: match (link.survey, report.tree) {
                _ if report.unapplied && self.under_rules_1 => Tree::Unapplied,
                _ if report.unapplied => Tree::SetAside,
                (None, _) => Tree::Untouched,
                (Some(Some(before)), Some(after)) if before == after => Tree::Same,
                (Some(Some(_)), Some(_)) => Tree::Changed,
                (Some(_), _) => Tree::Unknown,
            },
        })
    }

    fn record_dispatch(
        &mut self,
        path: &StepPath,
        report: &EngineReport,
        reason: Reason,
    ) -> Option<Dispatch> {
        let dispatch = self.dispatch_of(path, report)?;
        self.emit(Event::Dispatched {
            step: path.clone(),
            dispatch: dispatch.clone(),
            reason,
            tokens: report.tokens,
            retry_after: report.retry_after.filter(|_| report.ending == Category::Exhausted),
        });
        Some(dispatch)
    }

    fn end_dispatch(&mut self, path: &StepPath, report: &EngineReport, reason: Reason) {
        let irreversible = self.step(path).spec.irreversible;
        if let (Reason::Interrupted(Interruption::OverBudget), Some(limit)) =
            (&reason, self.state.setup.budget.cost)
            && self.dispatch_of(path, report).is_some_and(|dispatch| !dispatch.has_committed(irreversible))
        {
            self.stop_for_cost(path, limit);
            return self.end_failing_generations(path);
        }
        let Some(dispatch) = self.record_dispatch(path, report, reason.clone()) else { return };
        let step = path.clone();
        let attempt = self.step(path).used;
        let diagnosis = self.diagnose_chain(path).unwrap_or(Diagnosis::Transient);
        if !dispatch.delivered() {
            let failure = failure_of(&dispatch, report, reason);
            self.emit(Event::AttemptFailed { step: step.clone(), attempt, failure, diagnosis });
        }
        match self.route(path, Paid::Budget) {
            Some(Choice::Stop(StopReason::Finished)) => {
                let committed = dispatch.has_committed(irreversible);
                self.emit(Event::Completed {
                    step,
                    artifact: report.artifact,
                    how: Completion::Ran,
                    committed,
                });
            }
            Some(Choice::Stop(stop)) => self.stop_chain(path, stop, diagnosis),
            // Backoff gives a failing service time to recover. The next engine is another service, so it
            // starts at once.
            _ => {
                let limit = self.step(path).allowance.starts;
                self.emit(Event::Scheduled { step, wait: Span(0), used: attempt, limit });
            }
        }
        self.end_failing_generations(path);
    }

    fn diagnose_chain(&self, path: &StepPath) -> Option<Diagnosis> {
        let facts = self.facts(path, Paid::Budget)?;
        Some(match facts.history.last()?.ending {
            _ if facts.committed().is_some() => Diagnosis::InDoubt,
            Category::Timeout => Diagnosis::Timeout,
            Category::Refused | Category::Cancelled | Category::DoorSick | Category::Unprepared => {
                Diagnosis::Deterministic
            }
            Category::Finished | Category::Died | Category::Exhausted => Diagnosis::Transient,
        })
    }

    fn stop_chain(&mut self, path: &StepPath, stop: StopReason, diagnosis: Diagnosis) {
        let standalone = self.is_standalone(path);
        let has_no_engine = matches!(stop, StopReason::NoFitEngine | StopReason::AttemptsSpent);
        match (stop, has_no_engine.then(|| self.engine_to_await(path)).flatten()) {
            (_, Some(Ok(wait))) => self.emit(wait),
            (StopReason::Cancelled, _) if standalone => self.end(Ending::Cancelled { by: None }),
            _ if standalone => self.end(Ending::Failed),
            // As in any outage, a new generation would not bring the engine back.
            (_, Some(Err(cause))) => self.open_gate(path, diagnosis, cause),
            (_, None) if !self.barred_engines(path).engines.is_empty() => {
                self.open_gate(path, diagnosis, Cause::Chain(stop))
            }
            (_, None) => self.stop_trying(path, diagnosis, Cause::Chain(stop)),
        }
    }
}

/// A crash and spent iterations count as `died`. A verifier that cannot judge is a sick door.
fn report_for(failure: RecordedFailure, tree: Option<Digest>) -> (EngineReport, Reason) {
    let ending = match failure.kind {
        FailureKind::Transient | FailureKind::Critique | FailureKind::Lost | FailureKind::Engine => {
            Category::Died
        }
        FailureKind::Timeout => Category::Timeout,
        FailureKind::DataGap | FailureKind::Deterministic | FailureKind::Unavailable => Category::DoorSick,
    };
    // Only the door can vouch that nothing landed.
    let committed = failure.committed.filter(|landed| *landed);
    let reason = match (failure.detail, failure.kind) {
        (Some(Detail::Interrupted(why)), _) => Reason::Interrupted(why),
        (_, FailureKind::Critique) => Reason::NotAccepted(failure.message),
        _ => Reason::Said(failure.message),
    };
    (EngineReport { signature: failure.signature, committed, tree, ..EngineReport::of(ending) }, reason)
}

fn failure_of(dispatch: &Dispatch, report: &EngineReport, reason: Reason) -> RecordedFailure {
    RecordedFailure {
        kind: FailureKind::Engine,
        signature: report.signature.clone(),
        committed: dispatch.committed,
        detail: Some(Detail::Engine { engine: dispatch.engine.clone(), ending: dispatch.ending, reason }),
        ..RecordedFailure::default()
    }
}
