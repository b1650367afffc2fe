//! What a caller says of a job, and the brief that its engine gets.

use super::branch::{self, Branch};
use super::{Engines, cards, isolation};
use crate::commands::NeededArtifacts;
use recoup_common::text::Purpose;
use recoup_common::{Artifact, Program};
use recoup_host::{CALL_INPUT, Context, Scope};
use recoup_ledger::{Error, check_size};
use recoup_projector::{BadName, Engine, Kind, Span, Spec, StepPath, Terms, USUAL_WAITS, variable};
use std::fmt::Write;
use std::path::PathBuf;
use std::str::FromStr;
use std::sync::Arc;

/// What git's own tools show of a commit's first line.
const LONGEST_SUBJECT: usize = 72;

/// A brief, and the facts that decide which engines may have it.
#[derive(Clone, Default)]
#[must_use = "a job does nothing until it is dispatched"]
pub struct Job {
    pub(super) brief: String,
    engines: Vec<String>,
    require: Vec<String>,
    need: Vec<String>,
    touches: Vec<String>,
    wall: Option<Span>,
    timeout: Option<Span>,
    pub(super) stall: Option<Span>,
    pub(super) max_attempts: Option<u32>,
    pub(super) waits: Option<u32>,
    pub(super) irreversible: bool,
    isolate: bool,
    pub(super) branch: Option<String>,
    pub(super) base: Option<String>,
    pub(crate) setup: Option<Program>,
    /// `None` if it works on no files.
    pub(super) folder: Option<PathBuf>,
    pub(crate) needed: Arc<NeededArtifacts>,
    pub(crate) item: Option<Arc<Artifact>>,
    pub(crate) verifier: Option<Program>,
    /// Whether its host checks each result with a function.
    pub(super) is_verified: bool,
}

impl Job {
    /// A job in the current folder. With one engine, its card's fallbacks follow; with several, they do.
    pub fn new(engines: impl IntoIterator<Item = impl Into<String>>, brief: impl Into<String>) -> Self {
        let engines = engines.into_iter().map(Into::into).collect();
        Self { engines, brief: brief.into(), folder: Some(".".into()), ..Self::default() }
    }

    /// Only an engine whose card guarantees this may have it.
    pub fn require(mut self, fact: impl Into<String>) -> Self {
        self.require.push(fact.into());
        self
    }

    /// No engine whose card lacks this may have it.
    pub fn need(mut self, fact: impl Into<String>) -> Self {
        self.need.push(fact.into());
        self
    }

    /// It touches this fence, which may explain a refusal.
    pub fn touches(mut self, fact: impl Into<String>) -> Self {
        self.touches.push(fact.into());
        self
    }

    /// Its attempts. The default is 3, or for a step, the run's budget.
    pub fn max_attempts(self, attempts: u32) -> Self {
        Self { max_attempts: Some(attempts), ..self }
    }

    /// When all its fit engines are exhausted, it waits for the one that is back first. A job that is a step does so
    /// by default.
    pub fn wait(self) -> Self {
        Self { waits: self.waits.or(Some(USUAL_WAITS)), ..self }
    }

    /// As [`wait`](Self::wait), at most this many times.
    pub fn waits(self, waits: u32) -> Self {
        Self { waits: Some(waits), ..self }
    }

    /// Its attempts' time together. The default is twice the longest ceiling that it can reach.
    pub fn wall(self, limit: impl Into<Span>) -> Self {
        Self { wall: Some(limit.into()), ..self }
    }

    /// Every engine's ceiling of time, in place of its card's.
    pub fn timeout(self, limit: impl Into<Span>) -> Self {
        Self { timeout: Some(limit.into()), ..self }
    }

    /// An engine whose program gives no sign of life for this long has died. It replaces each card's `stall`.
    pub fn stall(self, limit: impl Into<Span>) -> Self {
        Self { stall: Some(limit.into()), ..self }
    }

    /// A failure counts as committed unless its door says otherwise.
    pub fn irreversible(self) -> Self {
        Self { irreversible: true, ..self }
    }

    /// Each attempt works in a private view of the repository, and only a finished one's changes reach the folder.
    pub fn isolate(self) -> Self {
        Self { isolate: true, ..self }
    }

    /// Isolates it, starts it from `HEAD`, and delivers its verified work as a commit on this branch. The working
    /// tree is left alone. `{run}` in the name is filled in. The result is an object with the `branch`, the
    /// `commit`, the engine's `answer` and the `diff`.
    pub fn branch(self, name: impl Into<String>) -> Self {
        Self { branch: Some(name.into()), ..self.isolate() }
    }

    /// The revision that a job with a [`branch`](Self::branch) starts from, in place of `HEAD`.
    pub fn base(self, revision: impl Into<String>) -> Self {
        Self { base: Some(revision.into()), ..self }
    }

    /// What makes it this job and no other, by name.
    pub(super) fn identity(&self) -> Vec<(&'static str, &str)> {
        let mut parts = vec![("brief", self.brief.as_str())];
        if let Some(name) = &self.branch {
            parts.push(("branch", name));
        }
        if let Some(revision) = &self.base {
            parts.push(("base", revision));
        }
        parts
    }

    /// A shell line that prepares each isolated workspace. Nothing that it makes is delivered.
    pub fn setup(self, line: impl Into<String>) -> Self {
        self.setup_with(Some(Program::Shell(line.into())))
    }

    /// As [`setup`](Self::setup), with any program or none.
    pub fn setup_with(self, setup: Option<Program>) -> Self {
        Self { setup, ..self }
    }

    /// A program that checks each result, as a step's `verify` does.
    pub fn verify_with(self, verifier: Option<Program>) -> Self {
        Self { verifier, ..self }
    }

    /// The artifacts that it needs and the item that it works on, which its brief is followed by.
    pub fn with_artifacts(self, needed: Arc<NeededArtifacts>, item: Option<Arc<Artifact>>) -> Self {
        Self { needed, item, ..self }
    }

    /// Its working directory. A change there during a failed attempt counts as committed work.
    pub fn folder(self, folder: impl Into<PathBuf>) -> Self {
        Self { folder: Some(folder.into()), ..self }
    }

    /// Its engines touch no files, so no directory is compared.
    pub fn without_folder(self) -> Self {
        Self { folder: None, ..self }
    }

    /// Its host checks each result with a function.
    pub fn verified(self) -> Self {
        Self { is_verified: true, ..self }
    }

    /// Finds every mistake before anything is spent. Gives the job with its folder resolved.
    pub async fn check(mut self, engines: &Engines) -> Result<(Self, Terms), Error> {
        let terms = self.terms(engines)?;
        check_size("the brief", self.brief.len())?;
        let invalid = |why: &str| Err(Error::Invalid(why.into()));
        if self.brief.trim().is_empty() {
            return invalid("the brief is empty");
        } else if self.max_attempts == Some(0) || [self.wall, self.timeout].contains(&Some(Span(0))) {
            return invalid("a job needs at least one attempt, and some time for it");
        } else if self.setup.is_some() && !self.isolate {
            return invalid("`setup` prepares an isolated workspace, and this job is not isolated");
        } else if self.stall == Some(Span(0)) {
            return invalid("a job's stall must be longer than zero");
        } else if self.base.is_some() && self.branch.is_none() {
            return invalid("`base` says where a branch starts, and this job has no branch");
        } else if self.branch.as_ref().is_some_and(|name| name.contains(branch::name::ITEM)) {
            return invalid("{item} is filled in only under a workflow file's `foreach`");
        }
        if let Some(name) = self.branch.clone() {
            blocking::unblock(move || branch::name::check(&name)).await.map_err(Error::Invalid)?;
        }
        match (self.folder.take(), self.isolate) {
            (None, true) => return invalid("a job without a folder cannot be isolated"),
            (None, false) => {}
            (Some(folder), isolate) => {
                let resolve = move || {
                    let resolved = folder.canonicalize();
                    let folder =
                        resolved.map_err(|error| format!("cannot work in {}: {error}", folder.display()))?;
                    if isolate { isolation::top(&folder).map(|_| folder) } else { Ok(folder) }
                };
                self.folder = Some(blocking::unblock(resolve).await.map_err(Error::Invalid)?);
            }
        }
        Ok((self, terms))
    }

    /// Tells the rules what it is. `path` is its step.
    pub async fn specify(
        &self,
        scope: &Scope,
        path: &StepPath,
        terms: Terms,
        spec: &mut Spec,
    ) -> Result<(), Error> {
        // In the terms, the job's timeout has replaced every card's. It is recorded here too, so that
        // a remedy can tell whether to advise a change to the job or to a card.
        spec.timeouts = Vec::from_iter(self.timeout);
        if let Some(branch) = self.branch_at(scope, path).await?.filter(|_| !terms.standalone) {
            branch.undo_with(scope, spec).await?;
            spec.is_on_a_branch = true;
        }
        spec.kind = Kind::Job(Box::new(terms));
        spec.share.has_engine_pools = true;
        Ok(())
    }

    /// Its branch, if it names one. `path` is its step.
    pub(crate) async fn branch_at(&self, scope: &Scope, path: &StepPath) -> Result<Option<Branch>, Error> {
        let (Some(template), Some(folder)) = (&self.branch, &self.folder) else { return Ok(None) };
        Branch::of(scope, path, folder, template, self.base.clone()).await.map(Some)
    }

    /// The first line of the commit that delivers it.
    pub(super) fn subject(&self, item: Option<&str>, cx: &Context) -> String {
        let first = self.brief.lines().map(str::trim).find(|line| !line.is_empty()).unwrap_or_default();
        let subject =
            item.map_or_else(|| first.to_owned(), |item| format!("{}: {first}", item.replace('\n', " ")));
        // A secret that is cut in half is no longer recognised, so masking comes before cutting.
        recoup_common::text::start(&cx.mask(&subject), LONGEST_SUBJECT)
    }

    /// What the rules know of it, with the cards of the engines that it can reach.
    pub fn terms(&self, known: &Engines) -> Result<Terms, Error> {
        let engines: Vec<Engine> = names(&self.engines)?;
        if let Some(engine) = engines.iter().find(|engine| !known.cards.contains_key(engine)) {
            let help = cards::lacking(engine, known.cards.keys());
            return Err(Error::Invalid(format!("the engine {engine} has no card; {help}")));
        } else if engines.is_empty() {
            return Err(Error::Invalid("the job names no engine".into()));
        }
        let mut cards = Terms::reachable(&engines, &known.cards);
        if let Some(timeout) = self.timeout {
            for (_, card) in &mut cards {
                card.timeout = timeout;
            }
        }
        let require = names(&self.require)?;
        let need = names(&self.need)?;
        let touches = names(&self.touches)?;
        let wall = self.wall;
        let isolate = self.isolate;
        Ok(Terms { engines, cards, require, need, touches, wall, isolate, standalone: false })
    }

    /// The brief, then all that is in scope. Secrets are masked, and stay whole in the door's environment.
    pub(super) fn briefing(&self, cx: &Context, standalone: bool, draft: Option<&str>) -> String {
        let secrets = cx.secrets();
        let mut text = secrets.content(&self.brief);
        let mut add = |heading: &str, body: &str, shown: String, whole_in: &str| {
            _ = write!(text, "\n\n## {heading}\n\n{}", shown.trim_end());
            if shown != body {
                _ = write!(text, " (whole in ${whole_in})");
            }
        };
        for (name, value) in cx.inputs().iter().filter(|(name, _)| !standalone && *name != CALL_INPUT) {
            let shown = secrets.show_for(Purpose::Content, name, value);
            add(&format!("Input: {name}"), value, shown, &format!("RECOUP_INPUT_{}", variable(name)));
        }
        let mut add =
            |heading: &str, body: &str, whole_in: &str| add(heading, body, secrets.content(body), whole_in);
        // An item stands in for the list that it came from, which is in `RECOUP_ARTIFACTS`.
        let artifacts =
            self.needed.artifacts.iter().filter(|(name, _)| self.needed.source.as_ref() != Some(name));
        for (name, artifact) in artifacts {
            let is_it = |step: &StepPath| step.name() == name;
            let body = match artifact {
                Artifact::Null if cx.skipped().iter().any(is_it) => {
                    "There is none, since the step was skipped.".into()
                }
                _ => String::from_utf8_lossy(artifact.bytes()),
            };
            add(&format!("Result of the step {name}"), &body, &format!("RECOUP_ARTIFACTS/{name}"));
        }
        if let Some(item) = &self.item {
            add("The item to work on", &item.text(), "RECOUP_ITEM");
        }
        if let Some(draft) = draft {
            add("Your last result, which a reviewer has sent back", &secrets.content(draft), "");
        }
        for instruction in cx.instructions() {
            add("Instruction", instruction, "RECOUP_CONTEXT");
        }
        if let Some(critique) = cx.critique() {
            add("Why your last result was not accepted", critique, "RECOUP_CONTEXT");
        }
        text
    }
}

fn names<T: FromStr<Err = BadName>>(names: &[String]) -> Result<Vec<T>, BadName> {
    names.iter().map(|name| name.trim().parse()).collect()
}
