//! What a run's body is given.

mod job;
mod question;
mod step;

pub use question::Question;
pub use step::{Judge, Step, Value, Verifier};

use futures_lite::future::block_on;
use recoup_common::Artifact;
use recoup_host::{Done, Halt, Scope, StepDriver};
use recoup_ledger::Error;
use recoup_projector::{Kind, Span, Spec};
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
    #[track_caller]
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
        self.ask(name, question).show(value).approval()
    }

    /// Describes an approval that can send work back or has its own notifier, or a question with a typed answer.
    pub fn ask(&self, name: &str, question: &str) -> Question<'_, Self> {
        Question::new(self, name, question)
    }

    /// Goes on after this long. The time at which it ends is recorded once, and outlasts any restart.
    pub fn sleep(&self, name: &str, span: impl Into<Span>) -> Result<(), Halt> {
        block_on(AsyncRun(self.0.clone()).sleep(name, span))
    }

    /// Takes the oldest message on a topic, and waits for one if there is none. It gives `None` once the `timeout`
    /// has passed.
    pub fn receive<T: Value>(
        &self,
        name: &str,
        topic: &str,
        timeout: Option<Span>,
    ) -> Result<Option<T>, Halt> {
        block_on(AsyncRun(self.0.clone()).receive(name, topic, timeout))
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
    #[track_caller]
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
        self.ask(name, question).show(value).approval().await
    }

    /// As [`Run::ask`].
    pub fn ask(&self, name: &str, question: &str) -> Question<'_, Self> {
        Question::new(self, name, question)
    }

    /// As [`Run::sleep`].
    pub async fn sleep(&self, name: &str, span: impl Into<Span>) -> Result<(), Halt> {
        self.wait(name, Kind::Sleep(span.into())).await.map(drop)
    }

    /// As [`Run::receive`].
    pub async fn receive<T: Value>(
        &self,
        name: &str,
        topic: &str,
        timeout: Option<Span>,
    ) -> Result<Option<T>, Halt> {
        let topic = topic.parse().map_err(Error::from)?;
        let done = self.wait(name, Kind::Receive { topic, timeout, required: false }).await?;
        match self.0.artifact(&done).await? {
            Artifact::Null => Ok(None),
            message => message.parse().map(Some).map_err(|error| {
                let wanted = std::any::type_name::<T>();
                Error::Invalid(format!("the message that {} took is not a {wanted}: {error}", done.path))
                    .into()
            }),
        }
    }

    async fn wait(&self, name: &str, kind: Kind) -> Result<Done, Halt> {
        let declared = self.0.declare(name, Spec { kind, ..Spec::default() }, None)?;
        StepDriver::new(&self.0, &declared).without_work().await
    }

    /// The untyped protocol beneath.
    pub fn scope(&self) -> &Scope {
        &self.0
    }
}
