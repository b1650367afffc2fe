//! An approval that says more than its question, and a question with a typed answer.

use super::step::{Value, parse};
use super::{AsyncRun, Run};
use futures_lite::future::block_on;
use recoup_common::Artifact;
use recoup_common::form::{Form, FormField};
use recoup_host::{Asking, Done, Halt, Revises, Scope, StepDriver};
use recoup_ledger::{Answered, Error};
use serde::Serialize;

/// Something to put to a person. It does nothing until `approval` or `answer`.
#[must_use = "a question does nothing until it is asked"]
pub struct Question<'a, R> {
    run: &'a R,
    name: String,
    text: String,
    shown: serde_json::Result<Artifact>,
    asking: Asking,
}

impl<'a, R> Question<'a, R> {
    pub(super) fn new(run: &'a R, name: &str, text: &str) -> Self {
        Self {
            run,
            name: name.into(),
            text: text.into(),
            shown: Ok(Artifact::Null),
            asking: Asking::default(),
        }
    }

    /// What its gate shows. The answer holds for no other value.
    pub fn show(self, value: &impl Serialize) -> Self {
        Self { shown: Artifact::of(value), ..self }
    }

    /// The earlier steps that an `instruct` sends back, and that a `decline` compensates.
    pub fn revises(mut self, steps: impl IntoIterator<Item = impl Into<String>>) -> Self {
        self.asking.revises = Revises::Named(steps.into_iter().map(Into::into).collect());
        self
    }

    /// Names the [notifier](crate::Options::notifier) that tells people of it.
    pub fn notify(mut self, name: impl Into<String>) -> Self {
        self.asking.notifier = Some(name.into());
        self
    }

    /// Also gives the answer to a question.
    fn put(self, scope: &Scope) -> impl Future<Output = Result<(Done, Artifact), Halt>> + use<R> {
        let Self { name, text, shown, asking, .. } = self;
        let scope = scope.clone();
        async move {
            let is_a_question = asking.form.is_some();
            let declared = scope.asking(scope.approval(&name, &text, scope.seal(&shown?)?, None)?, asking)?;
            let done = StepDriver::new(&scope, &declared).without_work().await?;
            let answer =
                if is_a_question || done.is_declined { scope.artifact(&done).await? } else { Artifact::Null };
            Ok((done, answer))
        }
    }

    fn with_fields(mut self, fields: impl IntoIterator<Item = FormField>) -> Result<Self, Error> {
        self.asking.form =
            Some(Form::new(fields).map_err(|why| Error::Invalid(format!("{}: {why}", self.name)))?);
        Ok(self)
    }
}

impl Question<'_, Run> {
    /// Goes on only once a person has approved. [`Halt::into_declined`] catches a decline.
    pub fn approval(self) -> Result<(), Halt> {
        let run = self.run;
        block_on(self.put(run.scope())).map(drop)
    }

    /// Goes on once a person has filled in these fields, with them as a `T`.
    pub fn answer<T: Value>(self, fields: impl IntoIterator<Item = FormField>) -> Result<Answered<T>, Halt> {
        let run = self.run;
        let (done, answer) = block_on(self.with_fields(fields)?.put(run.scope()))?;
        parse(&done, &answer)
    }
}

impl Question<'_, AsyncRun> {
    /// Goes on only once a person has approved. [`Halt::into_declined`] catches a decline.
    pub async fn approval(self) -> Result<(), Halt> {
        let run = self.run;
        self.put(run.scope()).await.map(drop)
    }

    /// Goes on once a person has filled in these fields, with them as a `T`.
    pub async fn answer<T: Value>(
        self,
        fields: impl IntoIterator<Item = FormField>,
    ) -> Result<Answered<T>, Halt> {
        let run = self.run;
        let asking = self.with_fields(fields)?.put(run.scope());
        let (done, answer) = asking.await?;
        parse(&done, &answer)
    }
}
