//! The facts behind waits: for services, engines, times, messages, and a worker's next pass.

use super::basis::{Reader, START, UNAVAILABLE};
use recoup_projector::{Completion, Event, FailureKind, Kind, Phase, RecordedFailure, StepPath};

impl Reader<'_> {
    /// `None` means that the event is about something else.
    pub fn read_waiting(&mut self, event: &Event) -> Option<()> {
        match event {
            Event::Unavailable { step, failure, used, limit, .. }
            | Event::VerifierAwaited { step, failure, used, limit, .. } => {
                self.outage(step, failure, *limit);
                self.basis.unless(format!("waits = {}", used.saturating_sub(1)));
            }
            Event::EngineAwaited { step, used, limit, .. } => {
                self.outage(step, &self.step(step)?.failures.last()?.failure, *limit);
                self.basis.unless(format!("waits = {}", used.saturating_sub(1)));
                self.basis.unless("another suitable engine, and an attempt left for it");
            }
            Event::Resumed { step, .. } if self.step(step)?.phase == Phase::Unfunded => {
                self.basis.fact("it was stopped for cost, and nothing of it had taken effect", &[]);
                self.cost();
            }
            Event::Resumed { step, .. } => {
                self.basis.fact("its wait is over", self.sources.step(step).waits.last_chunk::<1>()?);
                if self.step(step)?.draft.is_some() {
                    self.basis.fact("its work has returned, so only its verifier runs", &[]);
                }
                self.cost();
            }
            Event::Sleeping { step, .. } | Event::Listening { step, .. } => self.start_of_wait(step)?,
            Event::Completed { step, how: Completion::Waited, .. } => self.end_of_wait(step)?,
            Event::Completed { step, how: Completion::Unheard, .. } => self.timed_out(step)?,
            Event::Completed { step, how: Completion::Skipped, .. } => {
                let asked =
                    StepPath::under(step.parent().as_ref(), &StepPath::condition(step.name())).ok()?;
                self.basis.fact(format!("{asked} printed false"), &self.sources.step(&asked).completions);
                self.basis.unless("a `when` that prints true");
            }
            Event::ResultKept { step } => {
                self.basis.fact("it completed in an earlier generation", &self.sources.step(step).completions)
            }
            Event::MessageSent { key, .. } => {
                let new = if key.is_some() { "its key is new" } else { "it has no key" };
                self.basis.fact(format!("the run has not ended, and {new}"), &[self.seq]);
            }
            Event::MessageTaken { number, topic, .. } => {
                let came = self.sources.messages.get(number.checked_sub(1)? as usize)?;
                self.basis.fact(format!("message {number} is the oldest that is held on {topic}"), &[*came]);
            }
            Event::MessagesStripped { count } => {
                self.basis.fact(format!("messages that no step has taken: {count}"), &self.sources.messages)
            }
            Event::PassFailed { .. } => self.passes(self.state.passes.fruitless),
            Event::Stalled { passes } => self.passes(*passes),
            _ => self.read_money(event)?,
        }
        Some(())
    }

    pub fn outage(&mut self, path: &StepPath, failure: &RecordedFailure, limit: u32) {
        let Some(step) = self.step(path) else { return };
        let sources = self.sources.step(path);
        if failure.kind == FailureKind::Engine {
            for (place, link) in step.chain.exhausted() {
                let back = link.returns.map_or("named no time".into(), |returns| {
                    format!("is back in {}", returns - self.commit.at)
                });
                let from = sources.dispatches.get(place as usize..=place as usize).unwrap_or_default();
                self.basis.fact(format!("{} is exhausted, and {back}", link.engine), from);
            }
        } else {
            self.basis.fact(UNAVAILABLE, &[self.seq]);
        }
        if let Some(wait) = failure.retry_after {
            self.basis.fact(format!("it asked for a wait of {wait}"), &[self.seq]);
        }
        self.basis.fact(format!("waits used: {}", step.waits), &sources.waits);
        self.basis.fact(format!("waits allowed: {limit}"), &sources.declared);
        let backoff = step.allowance.backoff;
        self.basis.fact(format!("backoff: {backoff}, doubled for each earlier wait"), &sources.declared);
    }

    fn start_of_wait(&mut self, path: &StepPath) -> Option<()> {
        let sources = self.sources.step(path);
        match &self.step(path)?.spec.kind {
            Kind::Sleep(span) => self.basis.fact(format!("it asks to sleep for {span}"), &sources.declared),
            kind => {
                self.basis.fact(format!("no message on {} is held", kind.topic()?), &[]);
                self.basis.unless("a message that was sent beforehand");
            }
        }
        if !sources.waits.is_empty() {
            self.basis.fact("it has waited before", &sources.waits);
        }
        Some(())
    }

    fn end_of_wait(&mut self, path: &StepPath) -> Option<()> {
        let step = self.step(path)?;
        match step.phase {
            Phase::Asleep(due) => {
                let late = self.commit.at - due;
                self.basis.fact(format!("its sleep ended {late} ago"), &self.sources.step(path).waits);
            }
            Phase::Paid(gate) => self.basis.fact("its gate was answered", self.sources.gate(gate)),
            _ => self.basis.fact("it has what it waited for", &[self.seq]),
        }
        Some(())
    }

    pub fn timed_out(&mut self, path: &StepPath) -> Option<()> {
        let Kind::Receive { topic, timeout, .. } = &self.step(path)?.spec.kind else { return None };
        self.basis.fact(
            format!("no message came on {topic} within {}", (*timeout)?),
            &self.sources.step(path).waits,
        );
        self.basis.unless("an earlier message, or a longer `timeout` on the step");
        Some(())
    }

    pub fn passes(&mut self, passes: u32) {
        self.basis.fact(format!("passes in a row that got no further: {passes}"), &self.sources.passes);
        self.basis.fact(format!("attempts allowed: {}", self.state.setup.budget.attempts), START);
        self.basis.unless("a workflow that gets to its next step");
    }
}
