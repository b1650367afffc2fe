//! Responses: what is accepted, and how each is used exactly once.
//!
//! From "Gates" in `docs/rules.md`: a gate takes one response (`respond`), what each response does
//! (`act_on`), and which are refused (`check_response`, `why_nothing_new`). Which steps the data and
//! instructions reach is in `state/scope.rs`.

use super::{Decision, RuleResult};
use crate::{Cause, Completion, Event, Fate, GateState, Phase, Refusal, Suspicion, display::list, types::*};
use std::collections::BTreeMap;

impl Decision<'_> {
    pub(super) fn respond(&mut self, number: u32, answer: &Answer) -> RuleResult {
        let id = self.state.gate_id(number);
        let Some(gate) = self.state.gates.get(&number) else {
            let open = self.state.open_gates().into_iter().map(|open| self.state.gate_id(open)).collect();
            return Err(Refusal::NoSuchGate { gate: id, open });
        };
        match (gate.fate, &gate.answer) {
            (Fate::Closed | Fate::Stripped, _) => {
                return Err(Refusal::Closed { gate: id, status: self.state.status() });
            }
            (_, Some(first)) if first.response.repeats(&answer.response) => return Ok(()),
            (_, Some(first)) => {
                return Err(Refusal::Answered {
                    gate: id,
                    won: first.response.offer(),
                    by: first.by.clone(),
                });
            }
            (_, None) => self.check_response(gate, &answer.response)?,
        }
        let path = gate.step.clone();
        self.emit(Event::Responded { gate: number, answer: answer.clone() });
        self.act_on(number, &path, answer);
        self.end_failing_generations(&path);
        Ok(())
    }

    /// A response that starts no attempt is consumed as it is submitted.
    fn act_on(&mut self, gate: u32, path: &StepPath, answer: &Answer) {
        if let Cause::NotUndone { undo } = self.state.gates[&gate].cause {
            return self.answer_about_undo(gate, undo, answer);
        }
        let pays =
            matches!(answer.response.offer(), Offer::Retry | Offer::Provide | Offer::Instruct | Offer::Fixed);
        let is_approval = self.state.gates[&gate].diagnosis == Diagnosis::Approval;
        if pays && !is_approval && !path.is_workflow_itself() {
            return;
        }
        self.emit(Event::Consumed { gate });
        match &answer.response {
            Response::Instruct(_) => self.begin_round(gate, path),
            Response::Decline => self.decline(gate, path),
            Response::Fill { result, .. } => self.settle_as(path, Some(*result), Completion::Answered),
            // The host's own code has no attempts to pay for.
            Response::Retry | Response::Provide(_) | Response::Fixed { .. } => self.emit(Event::Recovered),
            Response::AcceptGap => self.settle_as(path, None, Completion::Gap),
            Response::Confirm(artifact) => self.confirm(gate, path, *artifact),
            Response::Approve => {
                if let Kind::Approval { artifact, .. } = self.step(path).spec.kind {
                    self.settle_as(path, self.step(path).spec.result().or(artifact), Completion::Approved);
                }
            }
            Response::Grant(limit) => self.emit(Event::Granted { limit: *limit }),
            Response::Reject => self.reject(&answer.by),
        }
    }

    fn confirm(&mut self, gate: u32, path: &StepPath, artifact: Option<Digest>) {
        let cause = self.state.gates[&gate].cause.clone();
        if let Cause::Diverged { .. } = cause {
            return self.emit(Event::ValueKept { step: path.clone() });
        }
        self.emit(Event::DoubtLifted { step: path.clone() });
        match cause {
            Cause::Suspected(Suspicion::Repeats(other)) if self.step(&other).committed => {
                self.settle_as(path, artifact.or(self.step(&other).artifact), Completion::Reused);
            }
            Cause::Suspected(Suspicion::Done(_)) => {
                self.settle_as(path, artifact.or(self.step(path).artifact), Completion::Kept)
            }
            _ => self.settle_as(path, artifact, Completion::Confirmed),
        }
    }

    /// A response that was to pay for an attempt is used up by the gate that opens in its place. What it
    /// gave stays in scope.
    pub(super) fn consume_pending(&mut self, path: &StepPath) {
        if let Phase::Paid(gate) = self.step(path).phase {
            self.consume_for_attempt(gate);
        }
    }

    /// A response that pays for an attempt is consumed in the commit that starts it.
    pub(super) fn consume_for_attempt(&mut self, number: u32) {
        let gate = &self.state.gates[&number];
        let fixed = gate.answer.as_ref().is_some_and(|answer| answer.response.offer() == Offer::Fixed);
        let did_not_land = (fixed && gate.diagnosis == Diagnosis::InDoubt).then(|| gate.step.clone());
        self.emit(Event::Consumed { gate: number });
        if let Some(step) = did_not_land {
            self.emit(Event::DoubtLifted { step });
        }
    }

    fn check_response(&self, gate: &GateState, response: &Response) -> RuleResult {
        let sent = response.offer();
        let spent = self.state.spent.cost;
        let offers = if self.under_rules_1 { gate.offers.clone() } else { self.state.offers_at(gate) };
        if let (Offer::Instruct, Diagnosis::Approval) = (sent, gate.diagnosis)
            && let Some(obstacle) = self.state.obstacle(&gate.step)
        {
            return Err(Refusal::CannotSendBack { obstacle, offers });
        }
        if !offers.contains(&sent) {
            return Err(Refusal::NotOffered { sent, diagnosis: gate.diagnosis, offers });
        }
        if sent == Offer::Provide
            && matches!(response, Response::Fill { .. }) != (gate.diagnosis == Diagnosis::Approval)
        {
            return Err(Refusal::WrongForm);
        }
        let has_no_use = match gate.diagnosis {
            Diagnosis::Diverged | Diagnosis::Transient => matches!(response, Response::Confirm(Some(_))),
            Diagnosis::Exception => !response.data().is_empty() || response.instruction().is_some(),
            _ => false,
        };
        if has_no_use {
            return Err(Refusal::TakesNoValue { sent, diagnosis: gate.diagnosis });
        }
        if matches!(response, Response::Grant(limit) if *limit <= spent) {
            return Err(Refusal::GrantTooSmall { spent });
        }
        self.why_nothing_new(gate, response).map_or(Ok(()), |why| Err(Refusal::Disguised { why, offers }))
    }

    /// Why a response would start an attempt that differs in nothing from a plain retry.
    fn why_nothing_new(&self, gate: &GateState, response: &Response) -> Option<String> {
        match response {
            Response::Fixed { text, .. } if text.trim().is_empty() => {
                Some("it has no text that says what has changed".into())
            }
            Response::Instruct(text) | Response::Fixed { instruction: Some(text), .. }
                if text.trim().is_empty() =>
            {
                Some("it is empty".into())
            }
            Response::Instruct(text)
                if self
                    .state
                    .and_holders(&gate.step)
                    .any(|step| step.given.instructions.contains_key(text.trim())) =>
            {
                Some("the step already has that instruction".into())
            }
            Response::Provide(data) if data.iter().all(|datum| datum.blank) => Some("it is empty".into()),
            Response::Provide(data) => {
                // Of two names with one form, only the later reaches the step.
                let mut new: BTreeMap<_, _> =
                    data.iter().map(|datum| (variable(&datum.name), datum)).collect();
                new.retain(|name, datum| {
                    !datum.blank && self.state.value_in_scope(&gate.step, name) != Some(datum.digest)
                });
                let gap = self.state.failure_at(gate).filter(|_| gate.diagnosis == Diagnosis::DataGap);
                let missing = gap.map_or(&[][..], |failed| &failed.failure.missing);
                if new.is_empty() {
                    Some("the step already has that data".into())
                } else if !missing.is_empty() && !missing.iter().any(|name| new.contains_key(&variable(name)))
                {
                    Some(format!("it supplies none of what is missing ({})", list(missing)))
                } else {
                    None
                }
            }
            _ => None,
        }
    }
}
