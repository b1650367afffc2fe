//! Driving a host's closure to an outcome.

use super::step::Value;
use super::{AsyncRun, Driver, Failure, Halt, Options, Outcome, Run, Scope, Turn, Undo};
use crate::{Artifact, AsyncLedger, Error, Ledger, lock};
use futures_lite::future::{block_on, or};
use futures_util::FutureExt;
use std::any::Any;
use std::panic::{AssertUnwindSafe, catch_unwind, resume_unwind};
use std::sync::Mutex;
use tracing::Instrument;

impl Ledger {
    /// Starts the run `id`, or resumes it, and drives it until it ends or only a person can move it.
    ///
    /// `body` is called from the top each time that the run can go on. Steps that have completed
    /// return their stored values, so keep all work with effects inside steps.
    pub fn drive<T: Value>(
        &self,
        id: &str,
        options: impl Into<Options>,
        mut body: impl FnMut(&Run) -> Result<T, Halt>,
    ) -> Result<Outcome<T>, Error> {
        block_on(self.0.drive(id, options, |run| std::future::ready(body(&Run(run.0)))))
    }
}

impl AsyncLedger {
    /// As [`Ledger::drive`]. Dropping the future leaves the run, and its running attempts are lost.
    pub async fn drive<T: Value, F>(
        &self,
        id: &str,
        options: impl Into<Options>,
        mut body: impl FnMut(AsyncRun) -> F,
    ) -> Result<Outcome<T>, Error>
    where
        F: Future<Output = Result<T, Halt>>,
    {
        let options = options.into();
        let mut driver = self.take(id, options.clone()).await?;
        let panicked = Mutex::new(None);
        let halt = |panic: Box<dyn Any + Send>| {
            let message = Failure::from_panic(&*panic).facts().to_string();
            *lock(&panicked) = Some(panic);
            Halt::Error(Error::Host(message.into()))
        };
        let work = |scope| {
            // A blocking body does all its work in the call, and an async one in the future.
            let called = catch_unwind(AssertUnwindSafe(|| body(AsyncRun(scope))));
            async move {
                let value = AssertUnwindSafe(called.map_err(halt)?).catch_unwind().await.map_err(halt)??;
                Ok(Artifact::of(&value)?)
            }
        };
        let outcome = driver.drive(work, |undo| compensate(&options, undo)).await;
        if let Some(panic) = lock(&panicked).take() {
            resume_unwind(panic);
        }
        Ok(match outcome? {
            Outcome::Completed(artifact) => Outcome::Completed(artifact.parse().map_err(|error| {
                Error::Invalid(format!(
                    "the stored result of {id} is not a {}: {error}",
                    std::any::type_name::<T>()
                ))
            })?),
            Outcome::Waiting(gates) => Outcome::Waiting(gates),
            Outcome::NeedsCompensator(name) => Outcome::NeedsCompensator(name),
            Outcome::Ended(status) => Outcome::Ended(status),
            Outcome::Stopped => Outcome::Stopped,
        })
    }
}

impl Driver {
    /// Takes turns until the driver has left. `undo` says whether it had the compensator.
    pub async fn drive<W, U>(
        &mut self,
        mut work: impl FnMut(Scope) -> W,
        mut undo: impl FnMut(Undo) -> U,
    ) -> Result<Outcome<Artifact>, Error>
    where
        W: Future<Output = Result<Artifact, Halt>>,
        U: Future<Output = Result<bool, Error>>,
    {
        let span = tracing::info_span!("run", id = %self.checkpoint().state().run);
        let turns = async {
            loop {
                match self.next().await? {
                    Turn::Work(scope) => self.finish(work(scope).await).await?,
                    Turn::Undo(next) => {
                        if !undo(next).await? {
                            return self.leave().await;
                        }
                    }
                    Turn::Left(outcome) => return Ok(outcome),
                }
            }
        };
        match turns.instrument(span).await {
            Err(error) => Err(self.abandon(error).await),
            outcome => outcome,
        }
    }
}

async fn compensate(options: &Options, mut undo: Undo) -> Result<bool, Error> {
    let Some(compensator) = options.compensators.get(undo.compensator()) else { return Ok(false) };
    if let Some(work) = undo.begin().await? {
        let call = AssertUnwindSafe(async { compensator(work).await }).catch_unwind();
        let call = call.map(|result| result.unwrap_or_else(|panic| Err(Failure::from_panic(&*panic))));
        let result = or(call, async { Err(undo.interrupted().await.into()) }).await;
        undo.finish(result).await?;
    }
    Ok(true)
}
