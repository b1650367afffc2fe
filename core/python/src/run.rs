//! Driving a run: its turns, its scopes and its compensations.

use crate::answer::Fault;
use crate::step::{Arguments, Spec, Step};
use crate::words::{self, Duration, Limits, json};
use crate::{mailbox::Mailbox, op::Op};
use futures_lite::FutureExt;
use pyo3::prelude::*;
use recoup::host::{self, Notifier, Turn};
use recoup::projector::Kind;
use recoup::{Artifact, Budget, Failure, Halt, Options, Outcome};
use serde::{Deserialize, Serialize};
use serde_json::json;
use std::collections::BTreeMap;
use std::sync::Arc;

#[derive(Deserialize)]
struct Setup {
    budget: Option<Limits>,
    inputs: BTreeMap<String, String>,
    /// Each tier's wait, and whether it signals.
    tiers: Vec<(Duration, bool)>,
    on_end: bool,
    on_end_timeout: Option<Duration>,
    wait: bool,
    jobs: Option<usize>,
}

pub fn options(setup: &str, signals: &Mailbox) -> Result<Options, Fault> {
    let setup: Setup = serde_json::from_str(setup)?;
    let options =
        Options::from(setup.budget.unwrap_or_default().budget()?).inputs(setup.inputs).wait(setup.wait);
    let mut options = setup.jobs.into_iter().fold(options, Options::jobs);
    for (tier, (wait, notifies)) in setup.tiers.into_iter().enumerate() {
        options = options.tier_with(wait, notifies.then(|| notifier(Some(tier), signals.clone())));
    }
    match (setup.on_end, setup.on_end_timeout) {
        (false, None) => Ok(options),
        (false, Some(_)) => Err(Fault::invalid("on_end_timeout goes with on_end")),
        (true, None) => Ok(options.on_end(notifier(None, signals.clone()))),
        (true, Some(limit)) => Ok(options.on_end_within(limit, notifier(None, signals.clone()))),
    }
}

/// Asks for a tier's `notify` or, with no tier, for `on_end`.
fn notifier<T: Serialize + Send + 'static>(tier: Option<usize>, signals: Mailbox) -> Notifier<T> {
    Arc::new(move |news| {
        let signals = signals.clone();
        let signal = async move {
            let news = serde_json::to_string(&news)?;
            let reply = signals.ask((tier, news)).await.ok_or("its host has left")?;
            serde_json::from_str::<Option<String>>(&reply)?.map_or(Ok(()), |why| Err(Failure::transient(why)))
        };
        signal.boxed()
    })
}

/// How going through a scope went: its value as JSON, or else the name of the halt.
fn passed(value: Option<String>, halt: &str) -> Result<Result<Artifact, Halt>, Fault> {
    Ok(value.map(words::artifact).transpose()?.ok_or_else(|| Fault::halt(halt)))
}

#[pyclass(frozen)]
pub struct Driver(Arc<async_lock::Mutex<Option<host::Driver>>>);

#[derive(IntoPyObject)]
enum Next {
    Work(Scope),
    Undo(Undo),
    /// A kind of outcome, and its value as JSON.
    Left((&'static str, String)),
}

impl Next {
    fn left(outcome: Outcome<Artifact>) -> Result<Self, Fault> {
        Ok(Self::Left(match outcome {
            Outcome::Completed(artifact) => ("completed", json(&artifact)?),
            Outcome::Waiting(gates) => ("waiting", json(&gates)?),
            Outcome::NeedsCompensator(name) => ("needs-compensator", json(&name)?),
            Outcome::Ended(status) => ("ended", json(&status)?),
            Outcome::Stopped => ("stopped", json(&())?),
        }))
    }
}

impl Driver {
    pub fn new(driver: host::Driver) -> Self {
        Self(Arc::new(Some(driver).into()))
    }

    fn turn(&self, result: Option<Result<Artifact, Halt>>) -> Op {
        let driver = self.0.clone();
        Op::new(async move {
            let mut driver = driver.lock().await;
            let driver = driver.as_mut().ok_or(Halt::Leaving)?;
            if let Some(result) = result {
                driver.finish(result).await?;
            }
            match driver.next().await? {
                Turn::Work(scope) => Ok(Next::Work(Scope(scope))),
                Turn::Undo(undo) => Ok(Next::Undo(Undo::new(undo))),
                Turn::Left(outcome) => Next::left(outcome),
            }
        })
    }
}

#[pymethods]
impl Driver {
    fn next(&self) -> Op {
        self.turn(None)
    }

    /// Reports how going through the steps went, and takes the next turn.
    fn finish(&self, value: Option<String>, halt: &str) -> Result<Op, Fault> {
        Ok(self.turn(Some(passed(value, halt)?)))
    }

    /// Sends the signals that are owed, and stops driving.
    fn leave(&self) -> Op {
        let driver = self.0.clone();
        Op::new(async move { Next::left(driver.lock().await.as_mut().ok_or(Halt::Leaving)?.leave().await?) })
    }

    /// Records an exception between steps, tells people of it, and stops driving.
    fn abandon(&self, message: String) -> Op {
        let driver = self.0.clone();
        Op::new(async move {
            let mut driver = driver.lock().await;
            let driver = driver.as_mut().ok_or(Halt::Leaving)?;
            let raised = driver.raise(Failure::transient(message)).await;
            driver.leave().await?;
            Ok(raised?)
        })
    }

    /// Stops driving at once.
    fn close(&self) -> Op {
        let driver = self.0.clone();
        let close = async move {
            *driver.lock().await = None;
            Ok(())
        };
        Op::new(close).uncancellable()
    }
}

#[pyclass(frozen)]
pub struct Scope(pub host::Scope);

#[pymethods]
impl Scope {
    /// With `regenerates`, the budget that this driver was given names `generations`. The one on record may too.
    fn step(&self, name: &str, spec: &Spec, arguments: &Arguments, regenerates: bool) -> Result<Step, Fault> {
        let mut spec = spec.0.clone();
        let recorded = || self.0.checkpoint().state().setup.budget.generations;
        if spec.kind == Kind::Call && (regenerates || recorded() != Budget::default().generations) {
            spec.kind = Kind::Workflow;
        }
        Ok(Step::new(&self.0, self.0.declare(name, spec, None)?.called_with(Some(arguments.0.clone()))))
    }

    fn approval(&self, name: &str, question: &str, shown: String) -> Result<Step, Fault> {
        let shown = self.0.seal(&words::artifact(shown)?)?;
        Ok(Step::new(&self.0, self.0.approval(name, question, shown, None)?))
    }

    fn conclude(&self, value: Option<String>, halt: &str) -> Result<Op, Fault> {
        let (scope, result) = (self.0.clone(), passed(value, halt)?);
        Ok(Op::new(async move {
            let sealed = result.and_then(|artifact| Ok(scope.seal(&artifact)?));
            Ok(scope.conclude(sealed).await?)
        }))
    }
}

#[pyclass(frozen)]
pub struct Undo {
    #[pyo3(get)]
    compensator: String,
    undo: Arc<async_lock::Mutex<Option<host::Undo>>>,
}

impl Undo {
    fn new(undo: host::Undo) -> Self {
        Self { compensator: undo.compensator().to_owned(), undo: Arc::new(Some(undo).into()) }
    }
}

#[pymethods]
impl Undo {
    /// Charges one try, and gives the work as JSON unless the run was cancelled meanwhile.
    fn begin(&self) -> Op {
        let undo = self.undo.clone();
        Op::new(async move {
            let work = undo.lock().await.as_mut().ok_or(Halt::Leaving)?.begin().await?;
            // `json!` would round the artifact's large integers, so it stays text.
            let describe = |work: host::Compensation| {
                let facts = json!({
                    "run": work.run, "step": work.step, "in_doubt": work.in_doubt,
                    "key": work.key, "attempt": work.attempt, "inputs": *work.inputs,
                });
                Ok::<_, Fault>((facts.to_string(), json(&work.artifact)?))
            };
            work.map(describe).transpose()
        })
    }

    fn interrupted(&self) -> Op {
        let undo = self.undo.clone();
        Op::new(async move {
            let why = undo.lock().await.as_ref().ok_or(Halt::Leaving)?.interrupted().await;
            Ok(Failure::from(why).facts().to_string())
        })
    }

    fn finish(&self, error: Option<String>) -> Op {
        let (undo, result) = (self.undo.clone(), error.map_or(Ok(()), |why| Err(Failure::transient(why))));
        let finish = async move { Ok(undo.lock().await.take().ok_or(Halt::Leaving)?.finish(result).await?) };
        Op::new(finish).uncancellable()
    }
}
