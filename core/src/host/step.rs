//! Typed steps: a host's function, its verifier, and its artifact through serde.

use super::{Arguments, AsyncRun, Context, Declaration, Done, Entry, Failure, Halt, Run, Scope};
use crate::{Artifact, Error, Span};
use futures_lite::future::{block_on, or};
use futures_util::FutureExt;
use recoup_projector::{FailureKind, Kind, Spec};
use serde::{Serialize, de::DeserializeOwned};
use std::fmt::Display;
use std::future::ready;
use std::panic::AssertUnwindSafe;
use tracing::Instrument;

/// A step being described. It does nothing until `call` or `workflow`.
#[must_use = "a step does nothing until it is called"]
pub struct Step<'a, R, V = ()> {
    run: &'a R,
    what: Description,
    verifier: V,
}

/// What a host has said of a step so far.
pub(crate) struct Description {
    pub name: String,
    pub spec: Spec,
    pub arguments: Option<Arguments>,
}

impl Description {
    pub fn declare(self, scope: &Scope) -> Result<Declaration, Error> {
        Ok(scope.declare(&self.name, self.spec, None)?.called_with(self.arguments))
    }
}

/// Marks a [`Step`] that has a verifier.
pub struct Verifier<V>(pub(crate) V);

impl<'a, R> Step<'a, R> {
    pub(super) fn new(run: &'a R, name: String) -> Self {
        Self { run, what: Description { name, spec: Spec::default(), arguments: None }, verifier: () }
    }

    /// Checks each iteration's value. An `Err` is the critique that the next iteration sees.
    pub fn verify<V>(self, verify: V) -> Step<'a, R, Verifier<V>> {
        Step { run: self.run, what: self.what, verifier: Verifier(verify) }
    }
}

impl<'a, R, V> Step<'a, R, V> {
    pub(crate) fn parts(self) -> (&'a R, Description, V) {
        (self.run, self.what, self.verifier)
    }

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

    /// Names the [compensator](super::Options::compensator) that undoes it if the run is rejected.
    pub fn compensate(mut self, name: impl Into<String>) -> Self {
        self.what.spec.compensator = Some(name.into());
        self
    }
}

/// What a step's value must be, so that a resumed run can be given it again.
pub trait Value: Serialize + DeserializeOwned {}
impl<T: Serialize + DeserializeOwned> Value for T {}

fn accept<T>(_: T) -> std::future::Ready<Result<(), String>> {
    ready(Ok(()))
}

impl Step<'_, Run> {
    /// Runs the step until it completes, or returns its stored value if it already has.
    pub fn call<T: Value>(self, work: impl FnMut(&Context) -> Result<T, Failure>) -> Result<T, Halt> {
        self.verify(|_: &T| Ok::<_, String>(())).call(work)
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
        block_on(perform(&self.run.0, self.what, |cx| ready(work(&cx)), |value| ready(verify(&value))))
    }
}

impl Step<'_, AsyncRun> {
    /// Runs the step until it completes, or returns its stored value if it already has.
    pub async fn call<T: Value, F: Future<Output = Result<T, Failure>>>(
        self,
        work: impl FnMut(Context) -> F,
    ) -> Result<T, Halt> {
        perform(&self.run.0, self.what, work, accept).await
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
        perform(&self.run.0, self.what, work, self.verifier.0).await
    }
}

async fn perform<T: Value, E: Display, F, G>(
    scope: &Scope,
    what: Description,
    mut work: impl FnMut(Context) -> F,
    mut verify: impl FnMut(T) -> G,
) -> Result<T, Halt>
where
    F: Future<Output = Result<T, Failure>>,
    G: Future<Output = Result<(), E>>,
{
    let step = what.declare(scope)?;
    let (span, mut fresh) = (tracing::info_span!("step", path = %step.path()), None);
    loop {
        let mut next = match scope.enter(&step).await? {
            Entry::Done(done) => return value_of(scope, &done, fresh).await,
            Entry::Attempt(attempt) => Some(attempt),
            Entry::Open(_) => unreachable!("the rules open only sub-workflows and groups"),
        };
        while let Some(attempt) = next.take() {
            let cycle = async {
                let artifact = storable(&work(attempt.context().clone()).await?);
                attempt.context().work_returned();
                let artifact = artifact?;
                let verdict = verify(read_back(&artifact)?).await;
                verdict
                    .map(|()| artifact)
                    .map_err(|critique| Failure::new(FailureKind::Critique, critique.to_string()))
            };
            match guard(attempt.context(), cycle).instrument(span.in_scope(|| attempt.span())).await {
                Ok(artifact) => fresh = attempt.complete(&artifact, false).await?.then_some(artifact),
                Err(failure) => next = attempt.fail(failure).await?,
            }
        }
    }
}

fn storable(value: &impl Serialize) -> Result<Artifact, Failure> {
    Artifact::of(value)
        .map_err(|error| Failure::deterministic(format!("its value cannot be stored as JSON: {error}")))
}

/// A value that cannot be read back fails now, and not on the night that the run is resumed.
fn read_back<T: Value>(artifact: &Artifact) -> Result<T, Failure> {
    artifact
        .parse()
        .map_err(|error| Failure::deterministic(format!("its value does not read back from JSON: {error}")))
}

/// Turns a panic, a time limit or a stop into the attempt's failure.
pub async fn guard<T>(
    context: &Context,
    work: impl Future<Output = Result<T, Failure>>,
) -> Result<T, Failure> {
    let work = AssertUnwindSafe(context.inside().run(work)).catch_unwind();
    let work = work.map(|result| result.unwrap_or_else(|panic| Err(Failure::from_panic(&*panic))));
    or(work, async { Err(context.interrupted().await.into()) }).await
}

async fn regenerate<T: Value, F: Future<Output = Result<T, Halt>>>(
    scope: &Scope,
    mut what: Description,
    mut body: impl FnMut(Scope) -> F,
) -> Result<T, Halt> {
    let Description { name, spec, .. } = &mut what;
    if spec.irreversible
        || !spec.timeouts.is_empty()
        || spec.limits.attempts.or(spec.limits.iterations).is_some()
    {
        let why = "`attempts`, `iterations`, `timeout` and `irreversible` belong on its steps";
        return Err(Error::Invalid(format!("{name} is a sub-workflow: {why}")).into());
    }
    spec.kind = Kind::Workflow;
    let step = what.declare(scope)?;
    loop {
        match scope.enter(&step).await? {
            Entry::Done(done) => return value_of(scope, &done, None).await,
            Entry::Open(inside) => {
                let value = body(inside.clone()).await;
                let sealed = value.and_then(|value| Ok(inside.seal(&Artifact::of(&value)?)?));
                inside.conclude(sealed).await?;
            }
            Entry::Attempt(_) => unreachable!("a sub-workflow has no work of its own"),
        }
    }
}

pub(crate) async fn value_of<T: Value>(
    scope: &Scope,
    done: &Done,
    fresh: Option<Artifact>,
) -> Result<T, Halt> {
    let artifact = match fresh {
        Some(artifact) if !done.is_gap => artifact,
        _ => scope.artifact(done).await?,
    };
    artifact.parse().map_err(|error| {
        let hint = if artifact == Artifact::Null {
            "it completed with none, so ask for an Option"
        } else {
            "has the code changed?"
        };
        let (path, wanted) = (&done.path, std::any::type_name::<T>());
        Error::Invalid(format!("the stored artifact of {path} is not a {wanted} ({error}); {hint}")).into()
    })
}
