//! The step protocol: what a command sees, and one iteration of it with its verifier.

use super::needed::{CONTEXT, NeededArtifacts, Provided};
use super::result;
use super::workspace::Workspace;
use futures_lite::future::or;
use recoup_common::Artifact;
use recoup_common::Program;
use recoup_host::{Context, Failure, Inside};
use recoup_ledger::{Error, Log};
use recoup_process::{Exit, LARGEST_VARIABLE, Launch, Redirection};
use recoup_projector::{FailureKind, Interruption, variable};
use serde::Serialize;
use std::collections::BTreeMap;
use std::ffi::OsString;
use std::os::unix::ffi::OsStringExt;
use std::path::{Path, PathBuf};
use std::time::Duration;

const METER_EVERY: Duration = Duration::from_secs(1);
/// Under a cost limit, whatever a command spends between two looks is past stopping.
const METER_UNDER_A_LIMIT: Duration = Duration::from_millis(100);

/// All of the context file but its artifacts.
#[derive(Serialize)]
struct ContextFile<'a> {
    inputs: &'a BTreeMap<String, String>,
    gaps: &'a [recoup_projector::StepPath],
    skipped: &'a [recoup_projector::StepPath],
    instructions: &'a [String],
    responses: &'a [recoup_ledger::PastResponse],
    critique: Option<&'a str>,
    failures: &'a [recoup_ledger::PastFailure],
    #[serde(skip_serializing_if = "Option::is_none")]
    item: Option<&'a Artifact>,
}

/// The variables that carry users' values.
pub fn value_variables(
    inputs: &BTreeMap<String, String>,
    item: Option<&Artifact>,
) -> Vec<(String, OsString)> {
    let inputs =
        inputs.iter().map(|(name, value)| (format!("RECOUP_INPUT_{}", variable(name)), value.clone().into()));
    // A line may be a file's name, which need not be UTF-8.
    let bytes = |item: &Artifact| item.string().unwrap_or_else(|| item.bytes().to_vec());
    let values = inputs.chain(item.map(|item| ("RECOUP_ITEM".into(), bytes(item))));
    let variable = |(name, mut value): (String, Vec<u8>)| {
        // Enough to show that it does not fit, which the launch then deals with.
        value.truncate(LARGEST_VARIABLE + 1);
        value.shrink_to_fit();
        (name, OsString::from_vec(value))
    };
    values.map(variable).collect()
}

/// One iteration of a step, with the files and variables that its commands are given.
pub struct Iteration {
    context: Context,
    /// The folder that holds its files.
    pub workspace: Workspace,
    provided: Provided,
    folder: PathBuf,
    redirection: Redirection,
    env: Vec<(String, OsString)>,
    /// As in each of its [`Launch`]es.
    pub(crate) withheld: &'static [&'static str],
}

impl Iteration {
    /// Makes a workspace in `scratch`, and writes its files. Its commands will run in `folder`.
    pub fn new(
        cx: &Context,
        scratch: &Path,
        folder: &Path,
        needed: &NeededArtifacts,
        item: Option<&Artifact>,
    ) -> Result<Self, Error> {
        let workspace = Workspace::new(scratch, Some(cx))?;
        let file = ContextFile {
            inputs: cx.inputs(),
            gaps: cx.gaps(),
            skipped: cx.skipped(),
            instructions: cx.instructions(),
            responses: cx.responses(),
            critique: cx.critique(),
            failures: cx.failures(),
            item,
        };
        let provided =
            needed.provide(&workspace, &serde_json::to_vec(&file).expect("the context is JSON"))?;
        let texts = [
            ("RUN", Some(cx.run().to_string())),
            ("STEP", Some(cx.step().to_string())),
            ("ATTEMPT", Some(cx.attempt().to_string())),
            ("ITERATION", Some(cx.iteration().to_string())),
            ("GENERATION", Some(cx.generation().to_string())),
            ("KEY", Some(cx.key())),
            ("COST_LEFT", cx.cost_left().map(|left| left.to_string())),
        ];
        let mut env = value_variables(cx.inputs(), item);
        env.extend(
            texts.into_iter().filter_map(|(name, text)| Some((format!("RECOUP_{name}"), text?.into()))),
        );
        env.push((Inside::VARIABLE.into(), cx.inside().as_str().into()));
        env.push(("RECOUP_ARTIFACTS".into(), workspace.path("artifacts").into()));
        env.push(("RECOUP_CONTEXT".into(), workspace.path(CONTEXT).into()));
        let redirection = Redirection::default();
        Ok(Self {
            context: cx.clone(),
            workspace,
            provided,
            folder: folder.to_owned(),
            redirection,
            env,
            withheld: &[],
        })
    }

    /// From now on its programs start there. They still reach its own files.
    pub(crate) fn move_to(&mut self, folder: &Path, redirection: &Redirection) {
        self.folder = folder.to_owned();
        self.redirection = redirection.reaching(self.workspace.folder());
    }

    /// A start of a program that may report in the file `result`.
    pub(crate) fn launch(&self, program: &Program, result: &str, stdin: Vec<u8>) -> Launch {
        let mut env = self.env.clone();
        env.push(("RECOUP_RESULT".into(), self.workspace.path(result).into()));
        let launch = self.workspace.launch(program, &self.folder, self.context.secrets());
        Launch {
            env,
            stdin,
            redirection: self.redirection.clone(),
            withheld: self.withheld,
            prints_artifact: result == Workspace::RESULT,
            ..launch
        }
    }

    /// Returns when its command must stop. Until then, the ledger is told if the work has landed. It is told what
    /// the work has cost if the run has a cost limit, or if other machines could not read that here after a crash.
    pub(crate) async fn interrupted(&self) -> Interruption {
        let cx = &self.context;
        let checkpoint = cx.checkpoint();
        let has_a_limit = cx.cost_left().is_some();
        let reports_cost = has_a_limit || checkpoint.ledger().folder().is_none();
        let meter = async {
            loop {
                futures_timer::Delay::new(if has_a_limit { METER_UNDER_A_LIMIT } else { METER_EVERY }).await;
                if self.workspace.says_landed() {
                    _ = cx.landed_async().await;
                }
                if let Some(total) = reports_cost.then(|| self.workspace.cost()).flatten() {
                    _ = checkpoint.keep_cost(cx.step().clone(), cx.attempt(), cx.iteration(), total).await;
                }
            }
        };
        or(cx.interrupted(), meter).await
    }

    /// Runs the step's command, and keeps what it said in `log`.
    pub async fn run(&self, program: &Program, log: &mut Log) -> Result<Artifact, Failure> {
        let finished = self.launch(program, Workspace::RESULT, Vec::new()).run(self.interrupted()).await;
        // A command that is told to stop gives no result, so whatever it did give came in time.
        self.context.result_came_after(None);
        log.stderr = finished.stderr.clone();
        let judged = result::judge(&finished, &self.workspace, Workspace::RESULT, &mut log.stderr);
        log.stdout = finished.stdout;
        Ok(judged?.unwrap_or(Artifact::Text(finished.output)))
    }

    /// Exit 0 accepts the artifact. A verifier's plain failure is a critique.
    pub async fn verify(&self, program: &Program, artifact: &Artifact, log: &mut Log) -> Result<(), Failure> {
        self.context.work_returned();
        let finished =
            self.launch(program, Workspace::VERDICT, artifact.bytes().to_vec()).run(self.interrupted()).await;
        let Err(failure) = result::judge(&finished, &self.workspace, Workspace::VERDICT, &mut log.stderr)
        else {
            return Ok(());
        };
        let facts = failure.facts().clone();
        log.critique = finished.stdout + &finished.stderr;
        Err(match (facts.kind, finished.exit) {
            _ if facts.committed == Some(true) => failure,
            // One that asks for a wait has not judged the draft.
            (FailureKind::Transient, _) if facts.retry_after.is_none() => {
                let said = if facts.message == finished.stderr { &log.critique } else { &facts.message };
                let ending =
                    if said.trim().is_empty() { "its verifier refused it, and said nothing" } else { "" };
                failure.recast(FailureKind::Critique).message(said).ending(ending)
            }
            (FailureKind::Deterministic, Exit::Code(126 | 127) | Exit::NotStarted(_)) => {
                Failure::deterministic(format!("its verifier cannot be started: {}", facts.message))
            }
            _ => failure,
        })
    }

    /// Once its commands have ended: lets a later item have the files that they have left as they were.
    pub fn pass_on(&self, needed: &NeededArtifacts) {
        needed.take_back(&self.workspace, &self.provided);
    }

    /// Ends a failed iteration's processes, and only then reads what it cost.
    pub async fn settle<T>(&self, result: &Result<T, Failure>) {
        if result.is_err() {
            self.workspace.end_processes().await;
        }
        if let Some(cost) = self.workspace.cost() {
            self.context.add_cost(cost);
        }
    }
}
