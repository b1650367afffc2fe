//! Jobs. Python takes each call of its own doors and verifier from a mailbox.

use crate::answer::Fault;
use crate::mailbox::{Mailbox, Request};
use crate::step::{Arguments, Context, Spec};
use crate::words::{Duration, json};
use crate::{ledger::Ledger, op::Op, run::Scope};
use futures_lite::future::{Boxed, FutureExt, or};
use pyo3::prelude::*;
use recoup::projector::{Engine, Label, StepPath};
use recoup::reroute::{self, Card, Category, Report};
use recoup::{Artifact, AsyncLedger, AsyncRun, Span};
use serde::Deserialize;
use serde_json::{from_str, value::RawValue};
use std::{path::PathBuf, sync::Arc};

/// The engines whose doors are programs, and the cards of those whose doors are Python's.
#[pyclass(frozen)]
pub struct Engines(reroute::Engines, Vec<(String, Card)>);

#[derive(Default, Deserialize)]
#[serde(default)]
struct Facts {
    timeout: Option<Duration>,
    context: Option<u32>,
    fallback: Vec<Engine>,
    guarantees: Vec<Label>,
    lacks: Vec<Label>,
    fences: Vec<Label>,
    clears: Vec<Label>,
}

#[pymethods]
impl Engines {
    #[new]
    fn new(file: Option<PathBuf>) -> Result<Self, Fault> {
        let engines = file.map_or_else(|| Ok(reroute::Engines::built_in()), reroute::Engines::read)?;
        Ok(Self(engines, Vec::new()))
    }

    fn with_door(&self, name: String, card: &str) -> Result<Self, Fault> {
        let Facts { timeout, context, fallback, guarantees, lacks, fences, clears } = from_str(card)?;
        let timeout = timeout.map_or(Card::default().timeout, Span::from);
        let card = Card { timeout, context, fallback, guarantees, lacks, fences, clears };
        let engines = Self(self.0.clone(), self.1.iter().cloned().chain([(name, card)]).collect());
        engines.asking(&Mailbox::new()).map(|_| engines)
    }
}

impl Engines {
    fn asking(&self, mailbox: &Mailbox) -> Result<reroute::Engines, Fault> {
        self.1.iter().try_fold(self.0.clone(), |engines, (name, card)| {
            let mailbox = mailbox.clone();
            let door = move |call| {
                let asked = mailbox.clone().ask(Call::new(call, None));
                async {
                    report(&asked.await.unwrap_or_default()).unwrap_or_else(|why| {
                        Report::new(Category::DoorSick, format!("its report cannot be read: {why}"))
                    })
                }
            };
            Ok(engines.async_door(name, card.clone(), door)?)
        })
    }
}

fn report(json: &str) -> Result<Report, Box<dyn std::error::Error>> {
    #[derive(Deserialize)]
    struct Said {
        ending: Category,
        reason: String,
        result: Box<RawValue>,
        committed: Option<bool>,
        cost: Option<f64>,
        tokens: Option<u64>,
        denials: Vec<String>,
    }
    let said: Said = from_str(json)?;
    let mut report = Report::new(said.ending, said.reason);
    (report.result, report.committed, report.tokens) = (said.result.into(), said.committed, said.tokens);
    report.denials = said.denials;
    report.cost = said.cost.map(|cost| cost.to_string().parse()).transpose()?;
    Ok(report)
}

/// A call of a door or, if it has a `result`, of the verifier.
#[pyclass(frozen, get_all)]
pub struct Call {
    engine: String,
    brief: String,
    folder: PathBuf,
    context: Context,
    result: Option<String>,
}

impl Call {
    fn new(call: reroute::Call, result: Option<String>) -> Self {
        let (engine, brief) = (call.engine.to_string(), call.brief.to_string());
        Self { engine, brief, folder: call.folder, context: Context::new(&call.context), result }
    }
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Terms {
    engine: Vec<String>,
    require: Vec<String>,
    need: Vec<String>,
    touches: Vec<String>,
    attempts: Option<u32>,
    wall: Option<Duration>,
    stall: Option<Duration>,
    timeout: Option<Duration>,
    irreversible: bool,
    isolate: bool,
    branch: Option<String>,
    base: Option<String>,
    setup: Option<String>,
    folder: Option<PathBuf>,
}

fn describe(brief: String, terms: &str) -> Result<reroute::Job, Fault> {
    use reroute::Job;
    let terms: Terms = from_str(terms)?;
    let mut job = terms.folder.into_iter().fold(Job::new(terms.engine, brief).without_folder(), Job::folder);
    job = terms.require.into_iter().fold(job, Job::require);
    job = terms.need.into_iter().fold(job, Job::need);
    job = terms.touches.into_iter().fold(job, Job::touches);
    job = terms.attempts.into_iter().fold(job, Job::max_attempts);
    job = terms.wall.into_iter().fold(job, Job::wall);
    job = terms.stall.into_iter().fold(job, Job::stall);
    job = terms.timeout.into_iter().fold(job, Job::timeout);
    job = terms.branch.into_iter().fold(job, Job::branch);
    job = terms.base.into_iter().fold(job, Job::base);
    job = terms.setup.into_iter().fold(job, Job::setup);
    job = if terms.irreversible { job.irreversible() } else { job };
    Ok(if terms.isolate { job.isolate() } else { job })
}

/// A job under way. It stands still while Python answers one of its requests.
#[pyclass(frozen)]
pub struct Job {
    mailbox: Mailbox,
    work: Arc<async_lock::Mutex<Option<Work>>>,
    place: Place,
}

type Work = Boxed<Result<Next, Fault>>;

#[derive(Clone)]
enum Place {
    Run(AsyncLedger, String),
    Step(recoup::host::Scope, String),
}

#[derive(IntoPyObject)]
enum Next {
    Request(Option<Request>),
    /// Its value as JSON, and its chain in words.
    Ended((String, String)),
}

#[pymethods]
impl Job {
    #[staticmethod]
    fn as_run(
        ledger: &Ledger,
        id: String,
        engines: &Engines,
        brief: String,
        terms: &str,
    ) -> Result<Self, Fault> {
        let (mailbox, ledger, job) = (Mailbox::new(), ledger.0.clone(), describe(brief, terms)?);
        let (engines, place) = (engines.asking(&mailbox)?, Place::Run(ledger.clone(), id.clone()));
        let work = async move {
            let ended = ledger.dispatch(&id, &engines, job).await?;
            Ok(Next::Ended((json(&ended)?, ended.to_string())))
        };
        Ok(Self { mailbox, work: Arc::new(Some(work.boxed()).into()), place })
    }

    #[staticmethod]
    fn as_step(
        step: (PyRef<'_, Scope>, String, PyRef<'_, Spec>, PyRef<'_, Arguments>),
        verified: bool,
        engines: &Engines,
        brief: String,
        terms: &str,
    ) -> Result<Self, Fault> {
        let (scope, name, spec, arguments) = step;
        let (mailbox, spec, job) = (Mailbox::new(), spec.0.clone(), describe(brief, terms)?);
        let (engines, place) = (engines.asking(&mailbox)?, Place::Step(scope.0.clone(), name.clone()));
        let (run, verifier) = (AsyncRun::from(scope.0.clone()), verified.then(|| mailbox.clone()));
        let arguments = arguments.0.clone();
        let work = async move {
            let mut step = run.step(name).arguments(arguments);
            step = spec.limits.iterations.into_iter().fold(step, recoup::Step::iterations);
            step = if spec.optional { step.optional() } else { step };
            let result: Box<RawValue> = match verifier {
                Some(verifier) => {
                    let step = step.verify(|call, result| verify(verifier.clone(), call, result));
                    step.dispatch(&engines, job).await?
                }
                None => step.dispatch(&engines, job).await?,
            };
            Ok(Next::Ended((result.get().to_owned(), String::new())))
        };
        Ok(Self { mailbox, work: Arc::new(Some(work.boxed()).into()), place })
    }

    fn next(&self) -> Op {
        let (mailbox, work) = (self.mailbox.clone(), self.work.clone());
        Op::new(async move {
            let mut work = work.lock().await;
            let work = work.as_mut().ok_or(recoup::Halt::Leaving)?;
            or(work, async { Ok(Next::Request(mailbox.receive().await)) }).await
        })
    }

    /// Gives the job up, and ends once its programs are gone.
    fn abandon(&self) -> Op {
        let (work, place) = (self.work.clone(), self.place.clone());
        let abandon = async move {
            *work.lock().await = None;
            let (checkpoint, path) = match place {
                Place::Step(scope, name) => (scope.checkpoint(), StepPath::under(scope.path(), &name)),
                Place::Run(ledger, id) => match ledger.checkpoint(&id).await {
                    Ok(checkpoint) if !checkpoint.is_driven().await? => (checkpoint, "job".parse()),
                    _ => return Ok(()),
                },
            };
            if let Ok(path) = path {
                checkpoint.end_processes(&path).await;
            }
            Ok(())
        };
        Op::new(abandon).uncancellable()
    }
}

async fn verify(verifier: Mailbox, call: reroute::Call, result: Artifact) -> Result<(), String> {
    let result = serde_json::to_string(&result).map_err(|error| error.to_string())?;
    let reply = verifier.ask(Call::new(call, Some(result))).await.unwrap_or_default();
    from_str::<Option<String>>(&reply).map_err(|error| error.to_string())?.map_or(Ok(()), Err)
}
