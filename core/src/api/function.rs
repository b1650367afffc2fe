//! A workflow that a worker can call, and the handles of its runs.

use super::drive::typed;
use super::run::{AsyncRun, Run, Value};
use futures_lite::future::{Boxed, FutureExt, block_on, ready};
use recoup_host::call::CallArguments;
use recoup_host::{Halt, Host, Options, Outcome};
use recoup_ledger::{Checkpoint, Error, RunReport};
use serde_json::value::{RawValue, to_raw_value};
use std::marker::PhantomData;
use std::sync::Arc;

/// The input that holds a function's argument.
const ARGUMENT: &str = "argument";

/// A named workflow with one argument, of type `A`, and a value of type `T`. Clones are cheap.
///
/// [`Ledger::start`](crate::Ledger::start) starts a run of it, and any [`Worker`](crate::Worker) that has it drives
/// that run. The name is recorded with each run, so it must stay the same while any is unfinished.
pub struct Function<A, T>(pub(super) Arc<Untyped>, PhantomData<fn(A) -> T>);

pub(super) struct Untyped {
    pub name: String,
    pub options: Options,
    pub body: Box<Body>,
}

type Body = dyn Fn(AsyncRun, &CallArguments) -> Boxed<Result<Box<RawValue>, Halt>> + Send + Sync;

impl<A, T> Clone for Function<A, T> {
    fn clone(&self) -> Self {
        Self(self.0.clone(), PhantomData)
    }
}

impl<A: Value + Send + 'static, T: Value + Send + 'static> Function<A, T> {
    /// An async workflow. Its futures run wherever the worker's own does.
    pub fn new<F>(
        name: &str,
        options: impl Into<Options>,
        body: impl Fn(AsyncRun, A) -> F + Send + Sync + 'static,
    ) -> Self
    where
        F: Future<Output = Result<T, Halt>> + Send + 'static,
    {
        let body = move |run, arguments: &CallArguments| match serde_json::from_str(
            arguments.get(ARGUMENT).map_or("null", |json| json.get()),
        ) {
            Err(error) => {
                let why = format!("the recorded argument is not a {}: {error}", std::any::type_name::<A>());
                ready(Err(Error::Invalid(why).into())).boxed()
            }
            Ok(argument) => {
                let pass = body(run, argument);
                async move { Ok(to_raw_value(&pass.await?)?) }.boxed()
            }
        };
        Self(
            Arc::new(Untyped { name: name.to_owned(), options: options.into(), body: Box::new(body) }),
            PhantomData,
        )
    }

    /// A blocking workflow. Each pass has a thread, which it gives back when the run waits.
    pub fn blocking(
        name: &str,
        options: impl Into<Options>,
        body: impl Fn(&Run, A) -> Result<T, Halt> + Send + Sync + 'static,
    ) -> Self {
        let body = Arc::new(body);
        Self::new(name, options, move |run, argument| {
            let body = body.clone();
            blocking::unblock(move || body(&Run(run.0), argument))
        })
    }
}

impl<A: Value, T> Function<A, T> {
    pub(super) async fn start(
        &self,
        host: &Host,
        id: &str,
        argument: &A,
    ) -> Result<AsyncRunHandle<T>, Error> {
        let Untyped { name, options, .. } = &*self.0;
        recoup_projector::check_name(name)?;
        let unstorable =
            |error| Error::Invalid(format!("the argument of {id} cannot be stored as JSON: {error}"));
        let json = to_raw_value(argument).map_err(unstorable)?;
        serde_json::from_str::<A>(json.get()).map_err(unstorable)?;
        host.enqueue(id, name, &[(ARGUMENT.to_owned(), json)].into(), options.clone()).await?;
        Ok(AsyncRunHandle { host: host.clone(), id: id.to_owned(), value: PhantomData })
    }
}

/// A run that a worker drives. Dropping this, or one of its futures, does nothing to the run.
pub struct AsyncRunHandle<T> {
    host: Host,
    id: String,
    value: PhantomData<fn() -> T>,
}

impl<T: Value> AsyncRunHandle<T> {
    /// Waits until the run has ended, through any gates.
    pub async fn result(&self) -> Result<Outcome<T>, Error> {
        typed(&self.id, self.host.until_ended(&self.id).await?)
    }

    /// Where the run stands now, and what it waits for.
    pub async fn status(&self) -> Result<RunReport, Error> {
        Checkpoint::load(self.host.ledger(), &self.id).await?.report(true).await
    }
}

/// As [`AsyncRunHandle`], for a blocking host.
pub struct RunHandle<T>(pub(super) AsyncRunHandle<T>);

impl<T: Value> RunHandle<T> {
    /// Waits until the run has ended, through any gates.
    pub fn result(&self) -> Result<Outcome<T>, Error> {
        block_on(self.0.result())
    }

    /// Where the run stands now, and what it waits for.
    pub fn status(&self) -> Result<RunReport, Error> {
        block_on(self.0.status())
    }
}
