//! Dispatching a job: as a run of its own, or as a step of a host.

use crate::cleanup::sweep_if_ended;
use crate::door::Call;
use crate::engines::Engines;
use crate::job::Job;
use crate::job_folder::JobFolder;
use crate::outcome::{Dispatched, STEP};
use crate::runner::{JobRunner, accept};
use recoup_common::Artifact;
use recoup_host::{
    Arguments, Done, Driver, Failure, Halt, Happened, Host, Options, Outcome, Pool, RunAction, Scope,
};
use recoup_ledger::{Checkpoint, Error, Stop, runs};
use recoup_projector::{Budget, Span, Spec, StepPath, Terms};
use tracing::Instrument;

/// Runs a job as the run `id`. The same `id` again goes on after a crash, and after an ending gives that ending.
pub async fn dispatch(
    host: &Host,
    id: &str,
    engines: &Engines,
    job: Job,
    options: Options,
) -> Result<Dispatched, Error> {
    let (job, terms) = job.check(engines).await?;
    // The job's own budgets bound it. The run's deadline only clears away one that was abandoned.
    let timeout = Span(Budget::default().timeout.0.saturating_add(terms.wall_time().0));
    let options = options.budget(Budget { timeout, ..Budget::default() }).inputs(job.identity());
    // It opens no gate, so only a pool that an operator must raise can keep it waiting.
    let options = options.wait(job.waits > Some(0));
    let checked = Checked { engines, job, terms: Terms { standalone: true, ..terms } };
    let driver = host.take(id, options).await?;
    let span = driver.span();
    let outcome = checked.drive(driver).instrument(span).await?;
    if outcome == Outcome::Stopped && host.ledger().stopping() == Some(Stop::Interrupt) {
        runs::cancel(host.ledger(), id, "an operator").await?;
    }
    let run = Checkpoint::load(host.ledger(), id).await?;
    sweep_if_ended(&run).await?;
    Dispatched::of(&run).await
}

/// Runs a job as the step `name` of a host. `verify` is called only if the job is [verified](Job::verified).
pub async fn dispatch_as_step<F: Future<Output = Result<(), Failure>>>(
    scope: &Scope,
    (name, mut spec, mut arguments, pools): (&str, Spec, Arguments, Vec<Pool>),
    engines: &Engines,
    mut job: Job,
    verify: impl FnMut(Call, Artifact) -> F,
) -> Result<Done, Halt> {
    match std::mem::take(&mut spec.timeouts)[..] {
        [] => {}
        [limit] => job = job.timeout(limit),
        _ => {
            let why = format!(
                "{name} is a job, so it takes one time limit; for a longer one after a timeout, give a later engine's card a longer `timeout`"
            );
            return Err(Error::Invalid(why).into());
        }
    }
    for (part, value) in job.identity() {
        if !arguments.has(part) {
            arguments = arguments.value(part, &value);
        }
    }
    let (job, terms) = job.check(engines).await?;
    Checked { engines, job, terms }.run(scope, name, spec, Some(arguments), pools, verify).await
}

/// A job in which no mistake was found.
struct Checked<'a> {
    engines: &'a Engines,
    job: Job,
    terms: Terms,
}

impl Checked<'_> {
    async fn drive(&self, mut driver: Driver) -> Result<Outcome<Artifact>, Error> {
        loop {
            let happened = match driver.next().await? {
                RunAction::Pass(scope) => self.pass(&scope).await.into(),
                RunAction::FindCompensator(_) | RunAction::Compensate(_) => Happened::NoCompensator,
                RunAction::Left(outcome) => return Ok(outcome),
            };
            driver.report(happened).await?;
        }
    }

    async fn pass(&self, scope: &Scope) -> Result<Artifact, Halt> {
        let done = self.run(scope, STEP, Spec::default(), None, Vec::new(), accept).await?;
        Ok(scope.artifact(&done).await?)
    }

    async fn run<F: Future<Output = Result<(), Failure>>>(
        &self,
        scope: &Scope,
        name: &str,
        mut spec: Spec,
        arguments: Option<Arguments>,
        pools: Vec<Pool>,
        verify: impl FnMut(Call, Artifact) -> F,
    ) -> Result<Done, Halt> {
        let job = &self.job;
        job.specify(scope, &StepPath::under(scope.path(), name)?, self.terms.clone(), &mut spec).await?;
        spec.irreversible |= job.irreversible;
        spec.limits.attempts = job.max_attempts.or(spec.limits.attempts);
        spec.limits.waits = job.waits.or(spec.limits.waits);
        let step = scope.declare(name, spec, None)?.called_with(arguments).in_pools(pools)?;
        let folder = JobFolder::seal(scope, step.path(), job.folder.as_deref()).await?;
        let step = step.working_in(folder);
        JobRunner { scope, step: &step, engines: self.engines, job }.run(verify).await
    }
}
