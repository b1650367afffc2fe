//! A failure of the host's own code, between steps. It opens a gate so that people hear of it, but
//! holds nothing up: the gate closes as soon as the run gets further.
//!
//! This decides what "Gates" in `docs/rules.md` says of exceptions.

use super::{Decision, RuleResult};
use crate::{Cause, Event, types::*};

impl Decision<'_> {
    pub(super) fn raise(&mut self, driver: u32, failure: &RecordedFailure) -> RuleResult {
        self.check_driver(driver)?;
        self.check_active()?;
        if self.state.steps.first().is_some_and(|(path, _)| self.is_standalone(path)) {
            return Ok(());
        }
        let body = self.declare_body();
        // A worker tries again by itself, and turns to a person only once its passes are spent.
        if self.state.passes.is_served {
            self.emit(Event::Raised { failure: failure.clone() });
            return Ok(());
        }
        // A crashing program may be restarted in a loop. While its gate is open no other opens, and only a
        // different failure is recorded.
        let open = self.state.exception_gate().is_some();
        let last = self.step(&body).failures.last();
        if !open || last.is_some_and(|last| last.failure.signature != failure.signature) {
            self.emit(Event::Raised { failure: failure.clone() });
        }
        if !open {
            self.open_gate(&body, Diagnosis::Exception, Cause::NotRetried);
        }
        Ok(())
    }

    /// The step that stands for the host's own code.
    pub(super) fn declare_body(&mut self) -> StepPath {
        let body = StepPath::body();
        if !self.state.steps.contains_key(&body) {
            let Budget { escalations, backoff, .. } = self.state.setup.budget;
            self.emit(Event::Declared {
                step: body.clone(),
                spec: Spec::default(),
                allowance: Allowance { starts: 0, iterations: 1, escalations, backoff },
                inputs: Digest::default(),
                newcomer: false,
                arguments: None,
                folder: None,
            });
        }
        body
    }

    pub(super) fn pass(&mut self, driver: u32) -> RuleResult {
        self.check_driver(driver)?;
        self.recover();
        Ok(())
    }

    pub(super) fn recover(&mut self) {
        if let Some(gate) = self.state.exception_gate() {
            self.emit(Event::GateClosed { gate });
            self.emit(Event::Recovered);
        }
    }
}
