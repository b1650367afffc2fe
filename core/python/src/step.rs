//! One step: entering it, and reporting each iteration.

use crate::answer::Fault;
use crate::words::{self, Duration, amount, json};
use crate::{lock, op::Op, run::Scope};
use pyo3::prelude::*;
use recoup::host::{self, Declaration, Interruption};
use recoup::projector::{self as rules, Kind, Limits};
use recoup::{Artifact, Failure, Halt, Span};
use serde::Deserialize;
use serde_json::value::RawValue;
use std::collections::BTreeMap;
use std::sync::atomic::{AtomicBool, Ordering::SeqCst};
use std::sync::{Arc, Mutex, OnceLock};

/// What is declared of a step. It is read once, when the function is decorated.
#[pyclass(frozen)]
pub struct Spec(pub rules::Spec);

#[derive(Default, Deserialize)]
#[serde(default)]
struct Said {
    workflow: bool,
    attempts: Option<u32>,
    iterations: Option<u32>,
    generations: Option<u32>,
    backoff: Option<Duration>,
    timeouts: Vec<Duration>,
    irreversible: bool,
    optional: bool,
    compensator: Option<String>,
}

#[pymethods]
impl Spec {
    #[new]
    fn new(said: &str) -> Result<Self, Fault> {
        let said: Said = serde_json::from_str(said)?;
        let Said { attempts, iterations, generations, irreversible, optional, .. } = said;
        Ok(Self(rules::Spec {
            kind: match (said.workflow, generations) {
                (false, _) => Kind::Task,
                (true, None) => Kind::Call,
                (true, Some(_)) => Kind::Workflow,
            },
            limits: Limits { attempts, iterations, generations, backoff: said.backoff.map(Span::from) },
            timeouts: said.timeouts.into_iter().map(Span::from).collect(),
            irreversible,
            optional,
            compensator: said.compensator,
        }))
    }
}

#[pyclass(frozen)]
pub struct Arguments(pub host::Arguments);

#[pymethods]
impl Arguments {
    /// Each argument comes with as much of it as can be compared, as JSON, and whether that is all of it.
    #[new]
    fn new(
        function: String,
        named: Vec<(String, Option<String>, bool)>,
        ignored: Vec<String>,
    ) -> Result<Self, Fault> {
        let mut call = ignored.into_iter().fold(host::Arguments::of(function), host::Arguments::ignored);
        for (name, json, whole) in named {
            if !whole {
                call = call.unstorable(&name);
            }
            if let Some(json) = json {
                call = call.value(name, &RawValue::from_string(json)?);
            }
        }
        Ok(Self(call))
    }
}

#[pyclass(frozen)]
#[derive(Clone)]
pub struct Step(Arc<(host::Scope, Declaration)>);

#[derive(IntoPyObject)]
enum Entry {
    /// The stored artifact, as JSON.
    Done(String),
    /// It has just completed, with the value that Python already has.
    Fresh(bool),
    Attempt(Attempt),
    Open(Scope),
}

impl Step {
    pub fn new(scope: &host::Scope, declaration: Declaration) -> Self {
        Self(Arc::new((scope.clone(), declaration)))
    }

    async fn advance(&self, fresh: bool) -> Result<Entry, Fault> {
        let (scope, declaration) = &*self.0;
        Ok(match scope.enter(declaration).await? {
            host::Entry::Done(done) if fresh && !done.is_gap => Entry::Fresh(true),
            host::Entry::Done(done) => Entry::Done(json(&scope.artifact(&done).await?)?),
            host::Entry::Attempt(attempt) => Entry::Attempt(Attempt::new(self, attempt)),
            host::Entry::Open(inside) => Entry::Open(Scope(inside)),
        })
    }
}

#[pymethods]
impl Step {
    fn enter(&self) -> Op {
        let step = self.clone();
        Op::new(async move { step.advance(false).await })
    }
}

#[pyclass(frozen)]
pub struct Attempt {
    step: Step,
    #[pyo3(get)]
    context: Context,
    attempt: Mutex<Option<host::Attempt>>,
}

impl Attempt {
    fn new(step: &Step, attempt: host::Attempt) -> Self {
        let context = Context::new(attempt.context());
        Self { step: step.clone(), context, attempt: Mutex::new(Some(attempt)) }
    }

    /// Gives the next entry, or `None` if the step must be entered again, which may take long.
    fn report(&self, result: Result<Artifact, Failure>) -> Op {
        let (step, context, attempt) = (self.step.clone(), self.context.clone(), lock(&self.attempt).take());
        let report = async move {
            let attempt = attempt.ok_or(Halt::Leaving)?;
            let _after_charges = context.charging.lock().await;
            match result {
                Ok(artifact) => {
                    let counts = attempt.complete(&artifact, false).await?;
                    if counts { step.advance(true).await.map(Some) } else { Ok(None) }
                }
                Err(failure) => {
                    Ok(attempt.fail(failure).await?.map(|next| Entry::Attempt(Self::new(&step, next))))
                }
            }
        };
        Op::new(report).uncancellable()
    }
}

#[pymethods]
impl Attempt {
    fn complete(&self, value: String) -> Result<Op, Fault> {
        Ok(self.report(Ok(words::artifact(value)?)))
    }

    fn fail(&self, failure: &str) -> Op {
        self.report(Err(words::failure(failure)))
    }

    /// It was cut short, and has no result.
    fn stop(&self) -> Op {
        self.report(Err(self.context.stop().unwrap_or(Interruption::Stopped).into()))
    }
}

#[pyclass(frozen)]
#[derive(Clone)]
pub struct Context {
    inner: host::Context,
    /// Each charge records the total so far, so they must land in order.
    charging: Arc<async_lock::Mutex<()>>,
    cancelled: Arc<AtomicBool>,
    /// The stop that its work was cancelled for.
    alarm: Arc<OnceLock<Interruption>>,
}

impl Context {
    pub fn new(context: &host::Context) -> Self {
        Self {
            inner: context.clone(),
            charging: Arc::default(),
            cancelled: Arc::default(),
            alarm: Arc::default(),
        }
    }

    pub fn inside(&self) -> host::Inside {
        self.inner.inside()
    }

    fn stop(&self) -> Option<Interruption> {
        self.alarm.get().copied().or_else(|| self.inner.interruption())
    }
}

#[pymethods]
impl Context {
    /// The run, step, attempt, iteration and generation.
    fn place(&self) -> (&str, &str, u32, u32, u32) {
        let cx = &self.inner;
        (cx.run().as_str(), cx.step().as_str(), cx.attempt(), cx.iteration(), cx.generation())
    }

    fn key(&self) -> String {
        self.inner.key()
    }

    fn inputs(&self) -> &BTreeMap<String, String> {
        self.inner.inputs()
    }

    fn instructions(&self) -> &[String] {
        self.inner.instructions()
    }

    fn critique(&self) -> Option<&str> {
        self.inner.critique()
    }

    fn gaps(&self) -> Vec<&str> {
        self.inner.gaps().iter().map(|path| path.as_str()).collect()
    }

    fn failures(&self) -> Result<String, Fault> {
        json(&self.inner.failures())
    }

    fn responses(&self) -> Result<String, Fault> {
        json(&self.inner.responses())
    }

    fn cost_left(&self) -> Option<f64> {
        self.inner.cost_left().map(amount)
    }

    /// The cost counts from now, and is on disk once the operation ends.
    fn charge(&self, amount: f64) -> Result<Op, Fault> {
        self.inner.add_cost(words::cost(amount)?);
        let context = self.clone();
        let charge = async move {
            let _in_order = context.charging.lock().await;
            Ok(context.inner.charge_async(0.0).await?)
        };
        Ok(Op::new(charge).uncancellable())
    }

    fn landed(&self) -> Op {
        let context = self.inner.clone();
        Op::new(async move { Ok(context.landed_async().await?) }).uncancellable()
    }

    fn work_returned(&self) {
        self.inner.work_returned();
    }

    fn result_came(&self) {
        self.inner.result_came_after(self.stop());
    }

    fn hide(&self, name: &str, value: &str) {
        self.inner.hide(name, value);
    }

    fn mask(&self, text: String) -> Op {
        let context = self.inner.clone();
        Op::new(async move { Ok(context.mask(&text)) })
    }

    /// Its task was cancelled, which a function on a thread learns only by asking.
    fn interrupt(&self) {
        self.cancelled.store(true, SeqCst);
    }

    fn is_interrupted(&self) -> bool {
        self.cancelled.load(SeqCst) || self.stop().is_some()
    }

    fn interrupted(&self) -> Op {
        let context = self.clone();
        Op::new(async move {
            let why = context.inner.interrupted().await;
            Ok(Failure::from(*context.alarm.get_or_init(|| why)).facts().to_string())
        })
    }
}
