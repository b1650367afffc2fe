//! Typed steps: a host's function, its verifier, and its artifact through serde.

use super::{AsyncRun, Run};
use futures_lite::future::block_on;
use futures_util::FutureExt;
use recoup_common::Artifact;
use recoup_host::{
    Arguments, Context, Declaration, Done, Failure, Halt, Happened, Pool, Scope, StepAction, StepDriver,
};
use recoup_ledger::Error;
use recoup_projector::{Cost, Kind, Span, Spec};
use serde::{Serialize, de::DeserializeOwned};
use std::fmt::Display;
use std::future::ready;
use std::panic::Location;
use tracing::Instrument;

/// A step being described. It does nothing until `call` or `workflow`.
#[must_use = "a step does nothing until it is called"]
pub struct Step<'a, R, V = ()> {
    pub(super) run: &'a R,
    pub(super) what: Description,
    pub(super) verifier: V,
}

/// What a host has said of a step so far.
pub(super) struct Description {
    pub name: String,
    pub spec: Spec,
    pub arguments: Option<Arguments>,
    pub pools: Vec<Pool>,
    /// Where the host's code describes it. The steps described in one place are expected to cost the same.
    pub site: &'static Location<'static>,
}

impl Description {
    pub fn declare(self, scope: &Scope) -> Result<Declaration, Error> {
        let declared = scope.declare(&self.name, self.spec, None)?.called_with(self.arguments);
        Ok(declared.in_pools(self.pools)?.call_of(self.site, scope.is_limited()))
    }
}

/// Marks a [`Step`] that has a verifier.
pub struct Verifier<V>(pub(super) V);

/// Marks a [`Step`] whose verifier can fail in any way.
pub struct Judge<V>(pub(super) V);

impl<'a, R> Step<'a, R> {
    #[track_caller]
    pub(super) fn new(run: &'a R, name: String) -> Self {
        let site = Location::caller();
        let what = Description { name, spec: Spec::default(), arguments: None, pools: Vec::new(), site };
        Self { run, what, verifier: () }
    }

    /// Checks each iteration's value. An `Err` is the critique that the next iteration sees.
    pub fn verify<V>(self, verify: V) -> Step<'a, R, Verifier<V>> {
        Step { run: self.run, what: self.what, verifier: Verifier(verify) }
    }

    /// As [`verify`](Self::verify), for a verifier that can itself fail. It refuses a value with
    /// [`Failure::critique`]. After [`Failure::unavailable`] it is asked again about the same value.
    pub fn judge<V>(self, judge: V) -> Step<'a, R, Judge<V>> {
        Step { run: self.run, what: self.what, verifier: Judge(judge) }
    }
}

impl<'a, R, V> Step<'a, R, V> {
    /// Declares a value that its work depends on. Once it has started, a pass that brings another value opens a
    /// `diverged` gate. In a later generation, other values give completed work a new idempotency key.
    pub fn argument(mut self, name: &str, value: &impl Serialize) -> Self {
        self.what.arguments = Some(self.what.arguments.unwrap_or_default().value(name, value));
        self
    }

    /// Declares all its [arguments](Self::argument) at once.
    pub fn arguments(mut self, arguments: Arguments) -> Self {
        self.what.arguments = Some(arguments);
        self
    }

    /// Its attempts, over all generations. A limit that is already recorded can only be lowered.
    pub fn attempts(mut self, attempts: u32) -> Self {
        self.what.spec.limits.attempts = Some(attempts);
        self
    }

    /// Its plan-and-verify cycles in one attempt.
    pub fn iterations(mut self, iterations: u32) -> Self {
        self.what.spec.limits.iterations = Some(iterations);
        self
    }

    /// Its generations, if it is a sub-workflow.
    pub fn generations(mut self, generations: u32) -> Self {
        self.what.spec.limits.generations = Some(generations);
        self
    }

    /// How often it may wait for a service that is [unavailable](Failure::unavailable).
    pub fn waits(mut self, waits: u32) -> Self {
        self.what.spec.limits.waits = Some(waits);
        self
    }

    /// The most that one iteration should cost. Under a cost limit, that much is reserved before it starts.
    pub fn cost(mut self, most: Cost) -> Self {
        self.what.spec.share.cost = Some(most);
        self
    }

    /// Each iteration waits for room in this pool. Call it again to add another.
    pub fn pool(mut self, pool: Pool) -> Self {
        self.what.pools.push(pool);
        self
    }

    /// Its first wait between automatic attempts.
    pub fn backoff(mut self, wait: impl Into<Span>) -> Self {
        self.what.spec.limits.backoff = Some(wait.into());
        self
    }

    /// A time limit for each attempt. Call it again with a longer one to make a rising list.
    ///
    /// An async step is dropped at the limit. A blocking one is asked to stop through
    /// [`Context::interruption`], and has timed out whatever it then returns.
    pub fn timeout(mut self, limit: impl Into<Span>) -> Self {
        self.what.spec.timeouts.push(limit.into());
        self
    }

    /// It is never retried blind: a failure is in doubt unless it says `committed(false)`.
    pub fn irreversible(mut self) -> Self {
        self.what.spec.irreversible = true;
        self
    }

    /// A person may let the run go on without it. Its value should then be an `Option`.
    pub fn optional(mut self) -> Self {
        self.what.spec.optional = true;
        self
    }

    /// With `false`, a failure that would open a gate is final instead, and [`Halt::into_failed`] catches it.
    /// Doubt and cost still go to a person.
    pub fn escalate(mut self, escalate: bool) -> Self {
        self.what.spec.gives_up = !escalate;
        self
    }

    /// Names the [compensator](crate::Options::compensator) that undoes it if it is sent back or declined, or if the
    /// run is rejected.
    pub fn compensate(mut self, name: impl Into<String>) -> Self {
        self.what.spec.compensator = Some(name.into());
        self
    }
}

/// What a step's value must be, so that a resumed run can be given it again.
pub trait Value: Serialize + DeserializeOwned {}
impl<T: Serialize + DeserializeOwned> Value for T {}

impl Step<'_, Run> {
    /// Runs the step until it completes, or returns its stored value if it already has.
    pub fn call<T: Value>(self, mut work: impl FnMut(&Context) -> Result<T, Failure>) -> Result<T, Halt> {
        block_on(perform(&self.run.0, self.what, |cx| ready(work(&cx)), no_verifier()))
    }

    /// Runs a sub-workflow. `body` is called again for each generation.
    pub fn workflow<T: Value>(self, mut body: impl FnMut(&Run) -> Result<T, Halt>) -> Result<T, Halt> {
        block_on(regenerate(&self.run.0, self.what, |scope| ready(body(&Run(scope)))))
    }
}

impl<V> Step<'_, Run, Verifier<V>> {
    /// Runs the step until it completes, or returns its stored value if it already has.
    pub fn call<T: Value, E: Display>(
        self,
        mut work: impl FnMut(&Context) -> Result<T, Failure>,
    ) -> Result<T, Halt>
    where
        V: FnMut(&T) -> Result<(), E>,
    {
        let Verifier(mut verify) = self.verifier;
        let verify = Some(|value| ready(verify(&value).map_err(critique)));
        block_on(perform(&self.run.0, self.what, |cx| ready(work(&cx)), verify))
    }
}

impl Step<'_, AsyncRun> {
    /// Runs the step until it completes, or returns its stored value if it already has.
    pub async fn call<T: Value, F: Future<Output = Result<T, Failure>>>(
        self,
        work: impl FnMut(Context) -> F,
    ) -> Result<T, Halt> {
        perform(&self.run.0, self.what, work, no_verifier()).await
    }

    /// Runs a sub-workflow. `body` is called again for each generation.
    pub async fn workflow<T: Value, F: Future<Output = Result<T, Halt>>>(
        self,
        mut body: impl FnMut(AsyncRun) -> F,
    ) -> Result<T, Halt> {
        regenerate(&self.run.0, self.what, |scope| body(AsyncRun(scope))).await
    }
}

impl<V> Step<'_, AsyncRun, Verifier<V>> {
    /// Runs the step until it completes, or returns its stored value if it already has.
    pub async fn call<T: Value, E: Display, F, G>(self, work: impl FnMut(Context) -> F) -> Result<T, Halt>
    where
        F: Future<Output = Result<T, Failure>>,
        G: Future<Output = Result<(), E>>,
        V: FnMut(T) -> G,
    {
        let Verifier(mut verify) = self.verifier;
        let verify = Some(move |value| verify(value).map(|verdict| verdict.map_err(critique)));
        perform(&self.run.0, self.what, work, verify).await
    }
}

impl<V> Step<'_, Run, Judge<V>> {
    /// Runs the step until it completes, or returns its stored value if it already has.
    pub fn call<T: Value>(self, mut work: impl FnMut(&Context) -> Result<T, Failure>) -> Result<T, Halt>
    where
        V: FnMut(&T) -> Result<(), Failure>,
    {
        let Judge(mut judge) = self.verifier;
        block_on(perform(&self.run.0, self.what, |cx| ready(work(&cx)), Some(|value| ready(judge(&value)))))
    }
}

impl<V> Step<'_, AsyncRun, Judge<V>> {
    /// Runs the step until it completes, or returns its stored value if it already has.
    pub async fn call<T: Value, F, G>(self, work: impl FnMut(Context) -> F) -> Result<T, Halt>
    where
        F: Future<Output = Result<T, Failure>>,
        G: Future<Output = Result<(), Failure>>,
        V: FnMut(T) -> G,
    {
        perform(&self.run.0, self.what, work, Some(self.verifier.0)).await
    }
}

pub(super) fn critique(text: impl Display) -> Failure {
    Failure::critique(text.to_string())
}

type Verdict = std::future::Ready<Result<(), Failure>>;

fn no_verifier<T>() -> Option<fn(T) -> Verdict> {
    None
}

async fn perform<T: Value, F, G>(
    scope: &Scope,
    what: Description,
    mut work: impl FnMut(Context) -> F,
    mut verify: Option<impl FnMut(T) -> G>,
) -> Result<T, Halt>
where
    F: Future<Output = Result<T, Failure>>,
    G: Future<Output = Result<(), Failure>>,
{
    let declared = what.declare(scope)?.verified(verify.is_some());
    let mut step = StepDriver::new(scope, &declared);
    loop {
        let happened = match step.next().await? {
            StepAction::Work(cx) => {
                let work = cx.guard(async { Ok(returned(&work(cx.clone()).await?)) });
                work.instrument(cx.span()).await.unwrap_or_else(Happened::Failed)
            }
            StepAction::Verify(cx, artifact) => {
                let verify = verify.as_mut().expect("only a step with a verifier is verified");
                let verdict = cx.guard(async { verify(artifact.parse()?).await });
                verdict.instrument(cx.span()).await.into()
            }
            StepAction::Pass(_) => unreachable!("the rules open only sub-workflows and groups"),
            StepAction::Done(done) => return parse(&done, &step.value(&done).await?),
        };
        step.report(happened).await?;
    }
}

/// A value that cannot be read back fails now, and not on the night that the run is resumed.
fn returned<T: Value>(value: &T) -> Happened {
    match Artifact::of(value) {
        Err(error) => Happened::Unstorable(format!("its value cannot be stored as JSON: {error}")),
        Ok(artifact) => match artifact.parse::<T>() {
            Err(error) => Happened::Unstorable(format!("its value does not read back from JSON: {error}")),
            Ok(_) => Happened::Returned(artifact),
        },
    }
}

async fn regenerate<T: Value, F: Future<Output = Result<T, Halt>>>(
    scope: &Scope,
    mut what: Description,
    mut body: impl FnMut(Scope) -> F,
) -> Result<T, Halt> {
    let Description { name, spec, .. } = &mut what;
    if spec.irreversible
        || !spec.timeouts.is_empty()
        || spec.limits.attempts.or(spec.limits.iterations).or(spec.limits.waits).is_some()
    {
        let why = "`attempts`, `iterations`, `waits`, `timeout` and `irreversible` belong on its steps";
        return Err(Error::Invalid(format!("{name} is a sub-workflow: {why}")).into());
    }
    spec.kind = Kind::Workflow;
    let declared = what.declare(scope)?;
    let mut step = StepDriver::new(scope, &declared);
    loop {
        let passed = match step.next().await? {
            StepAction::Pass(inside) => body(inside).await.and_then(|value| Ok(Artifact::of(&value)?)),
            StepAction::Work(_) | StepAction::Verify(..) => {
                unreachable!("a sub-workflow has no work of its own")
            }
            StepAction::Done(done) => return parse(&done, &step.value(&done).await?),
        };
        step.report(passed.into()).await?;
    }
}

/// A completed step's artifact, as the type that its host asks for.
pub(super) fn parse<T: Value>(done: &Done, artifact: &Artifact) -> Result<T, Halt> {
    artifact.parse().map_err(|error| {
        let hint = if *artifact == Artifact::Null {
            "it completed with none, so ask for an Option"
        } else {
            "has the code changed?"
        };
        let path = &done.path;
        let wanted = std::any::type_name::<T>();
        Error::Invalid(format!("the stored artifact of {path} is not a {wanted} ({error}); {hint}")).into()
    })
}
