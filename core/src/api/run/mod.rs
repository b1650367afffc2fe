//! What a run's body is given.

mod job;
mod step;

pub use step::{Judge, Step, Value, Verifier};

use futures_lite::future::block_on;
use recoup_common::Artifact;
use recoup_host::{Halt, Scope, StepAction, StepDriver};
use serde::Serialize;

/// Names the steps of a run, or of one generation of a sub-workflow, for a blocking host.
///
/// Steps may run at once, on several threads. Each needs a name of its own.
pub struct Run(pub(crate) Scope);

/// As [`Run`], for an async host. Clones are cheap.
///
/// Join concurrent steps so that all of them finish: a step whose future is dropped is lost.
#[derive(Clone)]
pub struct AsyncRun(pub(crate) Scope);

impl Run {
    /// Describes a step.
    pub fn step(&self, name: impl Into<String>) -> Step<'_, Self> {
        Step::new(self, name.into())
    }

    /// Runs a sub-workflow under the run's budget. `body` is called again for each generation.
    pub fn workflow<T: Value>(
        &self,
        name: &str,
        body: impl FnMut(&Self) -> Result<T, Halt>,
    ) -> Result<T, Halt> {
        self.step(name).workflow(body)
    }

    /// Goes on only once a person has approved. If a later pass asks another question, they are asked again.
    pub fn approval(&self, name: &str, question: &str) -> Result<(), Halt> {
        self.approval_of(name, question, &())
    }

    /// As [`approval`](Self::approval). The gate shows this value, and the approval holds for no other.
    pub fn approval_of(&self, name: &str, question: &str, value: &impl Serialize) -> Result<(), Halt> {
        block_on(AsyncRun(self.0.clone()).approval_of(name, question, value))
    }

    /// The untyped protocol beneath.
    pub fn scope(&self) -> &Scope {
        &self.0
    }
}

impl From<Scope> for AsyncRun {
    fn from(scope: Scope) -> Self {
        Self(scope)
    }
}

impl AsyncRun {
    /// Describes a step.
    pub fn step(&self, name: impl Into<String>) -> Step<'_, Self> {
        Step::new(self, name.into())
    }

    /// Runs a sub-workflow under the run's budget. `body` is called again for each generation.
    pub async fn workflow<T: Value, F>(&self, name: &str, body: impl FnMut(Self) -> F) -> Result<T, Halt>
    where
        F: Future<Output = Result<T, Halt>>,
    {
        self.step(name).workflow(body).await
    }

    /// Goes on only once a person has approved. If a later pass asks another question, they are asked again.
    pub async fn approval(&self, name: &str, question: &str) -> Result<(), Halt> {
        self.approval_of(name, question, &()).await
    }

    /// As [`approval`](Self::approval). The gate shows this value, and the approval holds for no other.
    pub async fn approval_of(&self, name: &str, question: &str, value: &impl Serialize) -> Result<(), Halt> {
        let shown = self.0.seal(&Artifact::of(value)?)?;
        let approval = self.0.approval(name, question, shown, None)?;
        match StepDriver::new(&self.0, &approval).next().await? {
            StepAction::Done(_) => Ok(()),
            _ => unreachable!("an approval has no work and no steps"),
        }
    }

    /// The untyped protocol beneath.
    pub fn scope(&self) -> &Scope {
        &self.0
    }
}
