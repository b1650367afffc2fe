//! A step whose work is a job.

use super::step::{Description, Judge, Step, Value, Verifier, critique, parse};
use super::{AsyncRun, Run};
use futures_lite::future::block_on;
use futures_util::FutureExt;
use recoup_common::Artifact;
use recoup_engines::{Call, Engines, Job, dispatch_as_step};
use recoup_host::{Failure, Halt, Scope};
use recoup_projector::kin_of_calls;
use std::fmt::Display;
use std::future::{Ready, ready};

impl Step<'_, Run> {
    /// Runs the step as a job. Its attempts are the job's dispatches, and its value is the result.
    pub fn dispatch<T: Value>(self, engines: &Engines, job: Job) -> Result<T, Halt> {
        block_on(perform(self.run.scope(), self.what, engines, job, unverified))
    }
}

impl<V> Step<'_, Run, Verifier<V>> {
    /// Runs the step as a job. A critique goes back to the same engine, in the same folder.
    pub fn dispatch<T: Value, E: Display>(self, engines: &Engines, job: Job) -> Result<T, Halt>
    where
        V: Fn(&Call, &Artifact) -> Result<(), E>,
    {
        let Verifier(verify) = self.verifier;
        let verify = |call, result| ready(verify(&call, &result).map_err(critique));
        block_on(perform(self.run.scope(), self.what, engines, job.verified(), verify))
    }
}

impl Step<'_, AsyncRun> {
    /// Runs the step as a job. Its attempts are the job's dispatches, and its value is the result.
    pub async fn dispatch<T: Value>(self, engines: &Engines, job: Job) -> Result<T, Halt> {
        perform(self.run.scope(), self.what, engines, job, unverified).await
    }
}

impl<V> Step<'_, AsyncRun, Verifier<V>> {
    /// Runs the step as a job. A critique goes back to the same engine, in the same folder.
    pub async fn dispatch<T: Value, E: Display, G>(self, engines: &Engines, job: Job) -> Result<T, Halt>
    where
        V: Fn(Call, Artifact) -> G,
        G: Future<Output = Result<(), E>>,
    {
        let Verifier(verify) = self.verifier;
        let verify = |call, result| verify(call, result).map(|verdict| verdict.map_err(critique));
        perform(self.run.scope(), self.what, engines, job.verified(), verify).await
    }
}

impl<V> Step<'_, Run, Judge<V>> {
    /// Runs the step as a job. A judge that is unavailable is asked again about the same result.
    pub fn dispatch<T: Value>(self, engines: &Engines, job: Job) -> Result<T, Halt>
    where
        V: Fn(&Call, &Artifact) -> Result<(), Failure>,
    {
        let Judge(judge) = self.verifier;
        let judge = |call, result| ready(judge(&call, &result));
        block_on(perform(self.run.scope(), self.what, engines, job.verified(), judge))
    }
}

impl<V> Step<'_, AsyncRun, Judge<V>> {
    /// Runs the step as a job. A judge that is unavailable is asked again about the same result.
    pub async fn dispatch<T: Value, G>(self, engines: &Engines, job: Job) -> Result<T, Halt>
    where
        V: Fn(Call, Artifact) -> G,
        G: Future<Output = Result<(), Failure>>,
    {
        perform(self.run.scope(), self.what, engines, job.verified(), self.verifier.0).await
    }
}

fn unverified(_: Call, _: Artifact) -> Ready<Result<(), Failure>> {
    ready(Ok(()))
}

async fn perform<T: Value, G: Future<Output = Result<(), Failure>>>(
    scope: &Scope,
    mut what: Description,
    engines: &Engines,
    job: Job,
    verify: impl Fn(Call, Artifact) -> G,
) -> Result<T, Halt> {
    let verify = &verify;
    let judge = |call: Call, result| async move {
        call.context.guard(async { verify(call.clone(), result).await }).await
    };
    what.spec.share.kin = Some(kin_of_calls(&what.site.to_string()));
    let step = (what.name.as_str(), what.spec, what.arguments.unwrap_or_default(), what.pools);
    let done = dispatch_as_step(scope, step, engines, job, judge).await?;
    parse(&done, &scope.artifact(&done).await?)
}
