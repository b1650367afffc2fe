//! The places at which a test kit steps into a run.

use crate::failure::Failure;
use crate::timers::Timers;
use futures_lite::{FutureExt, future::Boxed};
use recoup_common::Artifact;
use recoup_ledger::{Error, Journal};
use recoup_projector::{GateId, Label, Refusal, Response, StepPath};
use std::sync::Arc;

/// Stands in for what the world does to a run. By default, it does nothing.
pub trait Hook: Send + Sync {
    /// An iteration of this step has been charged. A failure that is given here takes the place of its work.
    fn before_work(&self, _step: &StepPath) -> Option<Failure> {
        None
    }

    /// A step is about to wait for a message on this topic. One that is given here is sent.
    fn before_listening(&self, _topic: &Label) -> Option<Artifact> {
        None
    }

    /// A driver has nothing to do, and is about to wait or to leave. Gives `true` if it should look again.
    fn idle(self: Arc<Self>, _timers: Arc<Timers>) -> Boxed<Result<bool, Error>> {
        std::future::ready(Ok(false)).boxed()
    }

    /// The rules have refused a response, which therefore leaves no commit.
    fn refused(&self, _run: &Journal, _gate: &GateId, _response: &Response, _refusal: &Refusal) {}
}

/// The hook of a real run.
pub struct NoHook;

impl Hook for NoHook {}
