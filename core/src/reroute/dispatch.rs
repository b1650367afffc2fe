//! Dispatching a job: as a run of its own, or as a step.

use super::{Call, Dispatched, Engines, Errand, Job, outcome::STEP, workplace::Workplace};
use crate::host::{Description, Done, Halt, Scope, Value, Verifier, guard, value_of};
use crate::{Artifact, AsyncLedger, AsyncRun, Budget, Error, Failure, Ledger, Options, Outcome};
use crate::{Run, Span, Step, Stop};
use futures_lite::future::block_on;
use recoup_projector::{FailureKind, Spec, StepPath, Terms};
use std::fmt::Display;
use std::future::ready;

impl Ledger {
    /// Sends a job to an engine, and on to the next fit one for as long as the rules allow.
    ///
    /// The same `id` again goes on after a crash, and after an ending gives that ending again.
    pub fn dispatch(&self, id: &str, engines: &Engines, job: Job) -> Result<Dispatched, Error> {
        block_on(self.0.dispatch(id, engines, job))
    }
}

impl AsyncLedger {
    /// As [`Ledger::dispatch`].
    pub async fn dispatch(&self, id: &str, engines: &Engines, job: Job) -> Result<Dispatched, Error> {
        self.dispatch_with(id, engines, job, Options::default()).await
    }

    /// As [`dispatch`](Self::dispatch), with options such as an observer.
    pub async fn dispatch_with(
        &self,
        id: &str,
        engines: &Engines,
        job: Job,
        options: Options,
    ) -> Result<Dispatched, Error> {
        let (job, terms) = job.check(engines).await?;
        // The job's own budgets bound it. The run's deadline only clears away one that was abandoned.
        let timeout = Span(Budget::default().timeout.0.saturating_add(terms.wall_time().0));
        let options = options.budget(Budget { timeout, ..Budget::default() }).inputs(job.identity());
        let (job, terms) = (&job, &Terms { standalone: true, ..terms });
        let work = |scope| async move {
            let what = Description { name: STEP.into(), spec: Spec::default(), arguments: None };
            let done = carry(&scope, what, (engines, job, terms), accept).await?;
            Ok(scope.checkpoint().artifact(done.artifact).await?)
        };
        let outcome = self.take(id, options).await?.drive(work, |_| ready(Ok(false))).await?;
        if outcome == Outcome::Stopped && self.stopping() == Some(Stop::Interrupt) {
            self.cancel(id, "an operator").await?;
        }
        let checkpoint = self.checkpoint(id).await?;
        checkpoint.sweep().await?;
        Dispatched::of(&checkpoint).await
    }
}

pub(crate) fn accept(_: Call, _: Artifact) -> std::future::Ready<Result<(), Failure>> {
    ready(Ok(()))
}

fn unverified(_: Call, _: Artifact) -> std::future::Ready<Result<(), String>> {
    ready(Ok(()))
}

async fn carry<F: Future<Output = Result<(), Failure>>>(
    scope: &Scope,
    mut what: Description,
    (engines, job, terms): (&Engines, &Job, &Terms),
    verify: impl FnMut(Call, Artifact) -> F,
) -> Result<Done, Halt> {
    let spec = &mut what.spec;
    job.specify(scope, &StepPath::under(scope.path(), &what.name)?, terms.clone(), spec).await?;
    spec.irreversible |= job.irreversible;
    spec.limits.attempts = job.max_attempts.or(spec.limits.attempts);
    let step = what.declare(scope)?;
    let folder = Workplace::seal(scope, step.path(), job.folder.as_deref()).await?;
    let step = step.working_in(folder);
    Errand { scope, step: &step, engines, job }.carry(verify).await
}

/// Runs a job as a step of a host, with its result read as a `T`.
async fn perform<T: Value, E: Display, G: Future<Output = Result<(), E>>>(
    scope: &Scope,
    mut what: Description,
    engines: &Engines,
    mut job: Job,
    verify: impl Fn(Call, Artifact) -> G,
) -> Result<T, Halt> {
    match std::mem::take(&mut what.spec.timeouts)[..] {
        [] => {}
        [limit] => job = job.timeout(limit),
        _ => {
            return Err(Error::Invalid(format!(
                "{} is a job, so it takes one time limit; for a longer one after a timeout, give a later engine's card a longer `timeout`",
                what.name
            ))
            .into());
        }
    }
    let mut arguments = what.arguments.take().unwrap_or_default();
    for (name, value) in job.identity() {
        if !arguments.has(name) {
            arguments = arguments.value(name, &value);
        }
    }
    what.arguments = Some(arguments);
    let ((job, terms), verify) = (job.check(engines).await?, &verify);
    let judge = |call: Call, result| async move {
        let critique = |critique: E| Failure::new(FailureKind::Critique, critique.to_string());
        guard(&call.context, async { verify(call.clone(), result).await.map_err(critique) }).await
    };
    value_of(scope, &carry(scope, what, (engines, &job, &terms), judge).await?, None).await
}

impl Step<'_, Run> {
    /// Runs the step as a job. Its attempts are the job's dispatches, and its value is the result.
    pub fn dispatch<T: Value>(self, engines: &Engines, job: Job) -> Result<T, Halt> {
        let (run, what, ()) = self.parts();
        block_on(perform(run.scope(), what, engines, job, unverified))
    }
}

impl<V> Step<'_, Run, Verifier<V>> {
    /// Runs the step as a job. A critique goes back to the same engine, in the same folder.
    pub fn dispatch<T: Value, E: Display>(self, engines: &Engines, job: Job) -> Result<T, Halt>
    where
        V: Fn(&Call, &Artifact) -> Result<(), E>,
    {
        let (run, what, Verifier(verify)) = self.parts();
        let job = job.verified();
        block_on(perform(run.scope(), what, engines, job, |call, result| ready(verify(&call, &result))))
    }
}

impl Step<'_, AsyncRun> {
    /// Runs the step as a job. Its attempts are the job's dispatches, and its value is the result.
    pub async fn dispatch<T: Value>(self, engines: &Engines, job: Job) -> Result<T, Halt> {
        let (run, what, ()) = self.parts();
        perform(run.scope(), what, engines, job, unverified).await
    }
}

impl<V> Step<'_, AsyncRun, Verifier<V>> {
    /// Runs the step as a job. A critique goes back to the same engine, in the same folder.
    pub async fn dispatch<T: Value, E: Display, G>(self, engines: &Engines, job: Job) -> Result<T, Halt>
    where
        V: Fn(Call, Artifact) -> G,
        G: Future<Output = Result<(), E>>,
    {
        let (run, what, Verifier(verify)) = self.parts();
        perform(run.scope(), what, engines, job.verified(), verify).await
    }
}
