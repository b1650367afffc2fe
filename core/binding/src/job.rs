//! Jobs, whose doors and verifier may be the binding's functions.

use crate::exchange::{Caller, Exchange, json};
use crate::fault::Fault;
use crate::options::{Duration, one_or_more};
use crate::step::{StepCall, judged};
use crate::task::{Iteration, Pass, Subject, TaskReport};
use recoup_common::Artifact;
use recoup_engines::commands::fields::ResultFields;
use recoup_engines::{Call, Engines, Job, Report, cleanup};
use recoup_host::{Failure, Halt, Host, Options};
use recoup_ledger::{Checkpoint, Error};
use recoup_projector::{Card, Category, Engine, Label, Span, StepPath};
use serde::{Deserialize, Serialize};
use std::os::unix::ffi::OsStrExt;
use std::path::PathBuf;

/// The engines whose doors are programs, and the cards of those whose doors are the binding's.
#[derive(Clone)]
pub struct EngineSet {
    programs: Engines,
    functions: Vec<(String, Card)>,
}

#[derive(Default, Deserialize)]
#[serde(default)]
pub struct CardOptions {
    timeout: Option<Duration>,
    context: Option<u32>,
    #[serde(deserialize_with = "one_or_more")]
    fallback: Vec<Engine>,
    #[serde(deserialize_with = "one_or_more")]
    guarantees: Vec<Label>,
    #[serde(deserialize_with = "one_or_more")]
    lacks: Vec<Label>,
    #[serde(deserialize_with = "one_or_more")]
    fences: Vec<Label>,
    #[serde(deserialize_with = "one_or_more")]
    clears: Vec<Label>,
}

impl EngineSet {
    pub fn new(programs: Engines) -> Self {
        Self { programs, functions: Vec::new() }
    }

    pub fn with_door(&self, name: String, card: CardOptions) -> Result<Self, Fault> {
        let CardOptions { timeout, context, fallback, guarantees, lacks, fences, clears } = card;
        let timeout = timeout.map_or(Card::default().timeout, Span::from);
        let card = Card { timeout, context, fallback, guarantees, lacks, fences, clears };
        // A mistake is found now, and not when a job is first sent.
        Engines::default().door(&name, card.clone(), |_: &Call| Report::finished(""))?;
        let mut more = self.clone();
        more.functions.push((name, card));
        Ok(more)
    }

    fn asking(&self, caller: &Caller) -> Result<Engines, Error> {
        let mut engines = self.programs.clone();
        for (name, card) in &self.functions {
            let caller = caller.clone();
            engines = engines.async_door(name, card.clone(), move |call| open(caller.clone(), call))?;
        }
        Ok(engines)
    }
}

#[derive(Default, Deserialize)]
#[serde(default)]
pub struct JobOptions {
    brief: String,
    #[serde(deserialize_with = "one_or_more")]
    engine: Vec<String>,
    #[serde(deserialize_with = "one_or_more")]
    require: Vec<String>,
    #[serde(deserialize_with = "one_or_more")]
    need: Vec<String>,
    #[serde(deserialize_with = "one_or_more")]
    touches: Vec<String>,
    attempts: Option<u32>,
    wait: bool,
    waits: Option<u32>,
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

impl JobOptions {
    fn job(self) -> Job {
        let mut job = Job::new(self.engine, self.brief).without_folder();
        job = self.require.into_iter().fold(job, Job::require);
        job = self.need.into_iter().fold(job, Job::need);
        job = self.touches.into_iter().fold(job, Job::touches);
        if let Some(folder) = self.folder {
            job = job.folder(folder);
        }
        if let Some(wall) = self.wall {
            job = job.wall(wall);
        }
        if let Some(stall) = self.stall {
            job = job.stall(stall);
        }
        if let Some(timeout) = self.timeout {
            job = job.timeout(timeout);
        }
        if let Some(branch) = self.branch {
            job = job.branch(branch);
        }
        if let Some(base) = self.base {
            job = job.base(base);
        }
        if let Some(setup) = self.setup {
            job = job.setup(setup);
        }
        if let Some(attempts) = self.attempts {
            job = job.max_attempts(attempts);
        }
        if let Some(waits) = self.waits {
            job = job.waits(waits);
        }
        if self.wait {
            job = job.wait();
        }
        if self.irreversible {
            job = job.irreversible();
        }
        if self.isolate { job.isolate() } else { job }
    }

    /// The result is how the job ended, and its chain in words.
    pub fn start_as_run(self, host: Host, id: String, engines: EngineSet) -> Exchange {
        Exchange::new(|caller| async move {
            let engines = engines.asking(&caller)?;
            let job = recoup_engines::dispatch(&host, &id, &engines, self.job(), Options::default());
            if let Some(ended) = caller.unless_closed(job).await {
                let ended = ended?;
                return json(&(&ended, ended.to_string()));
            }
            let run = Checkpoint::load(host.ledger(), &id).await?;
            if !run.is_driven().await? {
                cleanup::end_processes(&run, &"job".parse().map_err(Error::from)?).await;
            }
            Err(Halt::Leaving.into())
        })
    }

    pub fn start_as_step(self, Pass { scope, .. }: Pass, step: StepCall, engines: EngineSet) -> Exchange {
        Exchange::new(|caller| async move {
            if let Some(other) = step.ignored.iter().find(|name| *name != "brief") {
                let why =
                    format!("{} has no argument '{other}' to ignore; a job has only its brief", step.name);
                return Err(Fault::invalid(why));
            }
            let engines = engines.asking(&caller)?;
            let is_verified = step.options.verified;
            let job = if is_verified { self.job().verified() } else { self.job() };
            let caller = &caller;
            let verify = |call, result| async move {
                if is_verified { judge(caller, call, result).await } else { Ok(()) }
            };
            let declared = (step.name.as_str(), step.spec(), step.arguments()?, step.options.pools.clone());
            let job = recoup_engines::dispatch_as_step(&scope, declared, &engines, job, verify);
            if let Some(done) = caller.unless_closed(job).await {
                return json(&scope.artifact(&done?).await?.parse::<Box<serde_json::value::RawValue>>()?);
            }
            let path = StepPath::under(scope.path(), &step.name).map_err(Error::from)?;
            cleanup::end_processes(&scope.checkpoint(), &path).await;
            Err(Halt::Leaving.into())
        })
    }
}

/// A folder's name need not be UTF-8, so it goes as bytes.
fn describe(call: &Call) -> impl Serialize + use<'_> {
    (&call.engine, &*call.brief, call.folder.as_os_str().as_bytes())
}

async fn judge(caller: &Caller, call: Call, result: Artifact) -> Result<(), Failure> {
    let iteration = Iteration::new(call.context.clone());
    match caller.ask("judge", &(describe(&call), result), Subject::Iteration(iteration.clone())).await {
        TaskReport::Returned(verdict) => judged(&verdict),
        TaskReport::Raised(raised) if raised.is_outage() => Err(raised.into_failure()),
        TaskReport::Raised(raised) => Err(Failure::critique(raised.message)),
        _ => Err(Failure::critique(why_stopped(&iteration))),
    }
}

async fn open(caller: Caller, call: Call) -> Report {
    let iteration = Iteration::new(call.context.clone());
    match caller.ask("door", &describe(&call), Subject::Iteration(iteration.clone())).await {
        TaskReport::Returned(result) if ["null", r#""""#].contains(&result.get()) => {
            Report::new(Category::Died, "it returned nothing")
        }
        TaskReport::Returned(result) => with_result(Report::new(Category::Finished, ""), result.into()),
        TaskReport::Ended(said, result) => with_result(read_report(&said), result.into()),
        TaskReport::Unstorable(why) => Report::new(Category::Died, why),
        TaskReport::Raised(raised) => {
            let ending = match (raised.is_misuse(), raised.is_outage()) {
                (true, _) => Category::DoorSick,
                (false, true) => Category::Exhausted,
                (false, false) => Category::Died,
            };
            let mut report = Report::new(ending, &raised.message);
            report.retry_after = raised.retry_after();
            report.committed = raised.committed();
            report
        }
        TaskReport::Halted(_) | TaskReport::Failed(_) | TaskReport::Stopped => {
            Report::new(Category::Died, why_stopped(&iteration))
        }
    }
}

fn why_stopped(iteration: &Iteration) -> String {
    iteration.stop().map(|why| Failure::from(why).facts().to_string()).unwrap_or_default()
}

fn with_result(mut report: Report, result: Artifact) -> Report {
    report.result = result;
    report
}

/// A flaw in one fact leaves the others standing, and is told in the reason.
fn read_report(json: &str) -> Report {
    let mut said = ResultFields::read(json.as_bytes()).unwrap_or_default();
    let mut report = Report::new(Category::DoorSick, "");
    report.cost = said.cost();
    report.tokens = said.count("tokens");
    report.retry_after = said.wait("retry_after");
    report.committed = said.committed();
    report.denials = said.texts("denials");
    let mut lines = Vec::from_iter(said.text("reason").filter(|reason| !reason.is_empty()));
    lines.append(&mut said.flaws);
    let ending = said.text("ending").unwrap_or_default();
    match serde_json::from_value(ending.as_str().into()) {
        Ok(ending) => report.ending = ending,
        Err(_) => lines.push(format!("its report cannot be read: there is no ending '{ending}'")),
    }
    report.reason = lines.join("\n");
    report
}
