//! Doing a run's actions with a host's closure and its compensators.

use super::run::{AsyncRun, Value};
use futures_lite::future::or;
use futures_util::FutureExt;
use recoup_common::Artifact;
use recoup_host::{Failure, Halt, Happened, Host, Options, Outcome, RunAction, Undo};
use recoup_ledger::Error;
use std::panic::{AssertUnwindSafe, resume_unwind};
use tracing::Instrument;

pub async fn drive<T: Value, F>(
    host: &Host,
    id: &str,
    options: Options,
    mut body: impl FnMut(AsyncRun) -> F,
) -> Result<Outcome<T>, Error>
where
    F: Future<Output = Result<T, Halt>>,
{
    let mut driver = host.take(id, options.clone()).await?;
    let span = driver.span();
    let actions = async {
        loop {
            let happened = match driver.next().await? {
                RunAction::Pass(scope) => {
                    let pass = async { Ok::<_, Halt>(Artifact::of(&body(AsyncRun(scope)).await?)?) };
                    match AssertUnwindSafe(pass).catch_unwind().await {
                        Ok(passed) => passed.into(),
                        Err(panic) => {
                            // It is recorded first, so that people hear of it.
                            let error = Error::Host(Failure::from_panic(&*panic).facts().to_string().into());
                            _ = driver.report(Happened::Halted(Halt::Error(error))).await;
                            resume_unwind(panic)
                        }
                    }
                }
                RunAction::FindCompensator(name) => match options.compensator_named(&name) {
                    Some(_) => Happened::Succeeded,
                    None => Happened::NoCompensator,
                },
                RunAction::Compensate(undo) => compensate(&options, &undo).await.into(),
                RunAction::Left(outcome) => return Ok::<_, Error>(outcome),
            };
            driver.report(happened).await?;
        }
    };
    typed(id, actions.instrument(span).await?)
}

/// An outcome, with the run's value as the type that its host asks for.
pub fn typed<T: Value>(id: &str, outcome: Outcome<Artifact>) -> Result<Outcome<T>, Error> {
    Ok(match outcome {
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

async fn compensate(options: &Options, undo: &Undo) -> Result<(), Failure> {
    let compensator =
        options.compensator_named(&undo.compensator).expect("it was found before the try was charged");
    let call = AssertUnwindSafe(async { compensator(undo.work.clone()).await }).catch_unwind();
    let call = call.map(|result| result.unwrap_or_else(|panic| Err(Failure::from_panic(&*panic))));
    or(call, async { Err(undo.interrupted().await.into()) }).await
}
