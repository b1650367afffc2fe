//! Sleeps and messages.
//!
//! This decides "Time and messages" in `docs/rules.md`. Neither has attempts: a `Begin` starts the wait, and a later
//! one ends it.

use super::{Call, Decision, RuleResult};
use crate::{Cause, Completion, Event, Phase, Refusal, types::*};

/// How many messages a run holds that no step has taken.
pub const MOST_MESSAGES: usize = 10_000;

impl Decision<'_> {
    /// A sender that repeats itself is told that all is well, even once the run has ended.
    pub(super) fn send(&mut self, topic: &Label, value: Digest, key: Option<Digest>) -> RuleResult {
        if key.is_some_and(|key| self.state.messages.keys.contains_key(&key)) {
            return Ok(());
        }
        self.check_active()?;
        if self.state.messages_held() >= MOST_MESSAGES {
            return Err(Refusal::TooManyMessages(MOST_MESSAGES));
        }
        let number = self.state.messages.sent + 1;
        self.emit(Event::MessageSent { number, topic: topic.clone(), value, key });
        Ok(())
    }

    /// A sleep that has not begun before must end before the run's deadline.
    pub(super) fn check_sleep(&self, call: Call<'_>) -> RuleResult {
        let Kind::Sleep(wait) = call.spec.kind else { return Ok(()) };
        let known = self.state.steps.get(call.path).filter(|step| matches!(step.spec.kind, Kind::Sleep(_)));
        let is_new = !call.spec.is_skipped && known.is_none_or(|step| step.due.is_none());
        match self.past_deadline(wait) {
            Some(Cause::PastDeadline { wait, left }) if is_new => {
                let timeout = self.state.setup.budget.timeout;
                Err(Refusal::SleepsPastDeadline { step: call.path.clone(), wait, left, timeout })
            }
            _ => Ok(()),
        }
    }

    /// Starts a sleep or a receive. What an earlier generation recorded of it stands.
    pub(super) fn start_waiting(&mut self, path: &StepPath) {
        let provided = self.provided_message(path);
        self.consume_pending(path);
        let step = self.step(path);
        if let Some((artifact, how)) = step.kept {
            self.emit(Event::ResultKept { step: path.clone() });
            return self.settle_as(path, artifact, how);
        }
        let left = step.due.map(|due| due - self.now);
        match step.spec.kind.clone() {
            Kind::Sleep(wait) => {
                self.emit(Event::Sleeping { step: path.clone(), wait: left.unwrap_or(wait) })
            }
            _ if provided.is_some() => self.settle_as(path, provided, Completion::Waited),
            Kind::Receive { topic, timeout, .. } => match self.state.next_message(&topic, step.due) {
                Some(message) => self.take_message(path, topic, message),
                None if left == Some(Span(0)) => self.time_out(path, topic),
                None => self.emit(Event::Listening { step: path.clone(), topic, wait: left.or(timeout) }),
            },
            _ => {}
        }
    }

    /// What a person has provided in place of a message that did not come.
    fn provided_message(&self, path: &StepPath) -> Option<Digest> {
        let step = self.step(path);
        let Phase::Paid(gate) = step.phase else { return None };
        let topic = variable(step.spec.kind.topic()?.as_str());
        let data = self.state.gates[&gate].answer.as_ref()?.response.data();
        data.iter().rfind(|datum| variable(&datum.name) == topic).map(|datum| datum.digest)
    }

    pub(super) fn wake(&mut self, path: &StepPath, due: Time) -> RuleResult {
        self.check_due(due)?;
        self.recover();
        self.settle_as(path, None, Completion::Waited);
        Ok(())
    }

    /// A message that came after the timeout is left for a later receive, so that the outcome does not depend on
    /// when a driver looks.
    pub(super) fn listen(&mut self, call: Call<'_>, until: Option<Time>) -> RuleResult {
        let recorded = self.step(call.path).spec.kind.topic();
        let Some(topic) = call.spec.kind.topic().filter(|topic| Some(*topic) == recorded).cloned() else {
            // The host's code now asks for another topic.
            return self.move_on(call, Phase::Idle);
        };
        let message = self.state.next_message(&topic, until);
        if message.is_none() && until.is_none_or(|until| until > self.now) {
            return Err(Refusal::NoMessage { topic, until });
        }
        self.recover();
        match message {
            Some(message) => self.take_message(call.path, topic, message),
            None => self.time_out(call.path, topic),
        }
        Ok(())
    }

    fn take_message(&mut self, path: &StepPath, topic: Label, (number, value): (u32, Digest)) {
        self.emit(Event::MessageTaken { number, topic, step: path.clone() });
        self.settle_as(path, Some(value), Completion::Waited);
    }

    fn time_out(&mut self, path: &StepPath, topic: Label) {
        let step = self.step(path);
        if !matches!(step.spec.kind, Kind::Receive { required: true, .. }) {
            return self.settle_as(path, None, Completion::Unheard);
        }
        let missing = vec![topic.to_string()];
        let failure = RecordedFailure { kind: FailureKind::DataGap, missing, ..RecordedFailure::default() };
        let attempt = step.failures.len() as u32 + 1;
        let diagnosis = Diagnosis::DataGap;
        self.emit(Event::AttemptFailed { step: path.clone(), attempt, failure, diagnosis });
        self.open_gate(path, diagnosis, Cause::NoMessage { topic });
    }
}
