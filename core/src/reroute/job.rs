//! What a caller says of a job, and the brief that its engine gets.

use super::{Engines, cards, isolation};
use crate::process::{Needed, Program};
use crate::{Artifact, Context, Error, Span, artifact::check_size};
use recoup_projector::{BadName, Engine, Terms, variable};
use std::fmt::Write;
use std::path::PathBuf;
use std::str::FromStr;
use std::sync::Arc;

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
    pub(super) max_attempts: Option<u32>,
    pub(super) irreversible: bool,
    isolate: bool,
    pub(crate) setup: Option<Program>,
    /// `None` if it works on no files.
    pub(super) folder: Option<PathBuf>,
    pub(crate) needed: Arc<Needed>,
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

    /// Its attempts' time together. The default is twice the longest ceiling that it can reach.
    pub fn wall(self, limit: impl Into<Span>) -> Self {
        Self { wall: Some(limit.into()), ..self }
    }

    /// Every engine's ceiling of time, in place of its card's.
    pub fn timeout(self, limit: impl Into<Span>) -> Self {
        Self { timeout: Some(limit.into()), ..self }
    }

    /// A failure counts as committed unless its door says otherwise.
    pub fn irreversible(self) -> Self {
        Self { irreversible: true, ..self }
    }

    /// Each attempt works in a private view of the repository, and only a finished one's changes reach the folder.
    pub fn isolate(self) -> Self {
        Self { isolate: true, ..self }
    }

    /// A shell line that prepares each isolated workspace. Nothing that it makes is delivered.
    pub fn setup(self, line: impl Into<String>) -> Self {
        Self { setup: Some(Program::Shell(line.into())), ..self }
    }

    /// Its working directory. A change there during a failed attempt counts as committed work.
    pub fn folder(self, folder: impl Into<PathBuf>) -> Self {
        Self { folder: Some(folder.into()), ..self }
    }

    /// Its engines touch no files, so no directory is compared.
    pub fn without_folder(self) -> Self {
        Self { folder: None, ..self }
    }

    pub(super) fn verified(self) -> Self {
        Self { is_verified: true, ..self }
    }

    /// Finds every mistake before anything is spent. Gives the job with its folder resolved.
    pub(crate) async fn check(mut self, engines: &Engines) -> Result<(Self, Terms), Error> {
        let terms = self.terms(engines)?;
        check_size("the brief", self.brief.len())?;
        let invalid = |why: &str| Err(Error::Invalid(why.into()));
        if self.brief.trim().is_empty() {
            return invalid("the brief is empty");
        } else if self.max_attempts == Some(0) || [self.wall, self.timeout].contains(&Some(Span(0))) {
            return invalid("a job needs at least one attempt, and some time for it");
        } else if self.setup.is_some() && !self.isolate {
            return invalid("`setup` prepares an isolated workspace, and this job is not isolated");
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

    pub(crate) fn terms(&self, known: &Engines) -> Result<Terms, Error> {
        let engines: Vec<Engine> = names(&self.engines)?;
        if let Some(engine) = engines.iter().find(|engine| !known.cards.contains_key(engine)) {
            let help = cards::lacking(engine, known.cards.keys());
            return Err(Error::Invalid(format!("the engine {engine} has no card; {help}")));
        } else if engines.is_empty() {
            return Err(Error::Invalid("the job names no engine".into()));
        }
        let mut cards = Terms::reachable(&engines, &known.cards);
        cards.iter_mut().for_each(|(_, card)| card.timeout = self.timeout.unwrap_or(card.timeout));
        let (require, need, touches) = (names(&self.require)?, names(&self.need)?, names(&self.touches)?);
        let (wall, isolate) = (self.wall, self.isolate);
        Ok(Terms { engines, cards, require, need, touches, wall, isolate, standalone: false })
    }

    /// The brief, then all that is in scope. A secret is named, and its value stays in the environment.
    pub(super) fn briefing(&self, cx: &Context, standalone: bool) -> String {
        let (mut text, secrets) = (self.brief.clone(), cx.secrets());
        let mut add = |heading: &str, body: &str| _ = write!(text, "\n\n## {heading}\n\n{}", body.trim_end());
        for (name, value) in cx.inputs().iter().filter(|_| !standalone) {
            match secrets.show(name, value) {
                shown if shown == *value => add(&format!("Input: {name}"), value),
                shown => add(
                    &format!("Input: {name}"),
                    &format!("{shown} (whole in $RECOUP_INPUT_{})", variable(name)),
                ),
            }
        }
        // An item stands in for the list that it came from, which is in `RECOUP_ARTIFACTS`.
        let artifacts =
            self.needed.artifacts.iter().filter(|(name, _)| self.needed.source.as_ref() != Some(name));
        for (name, artifact) in artifacts {
            add(&format!("Result of the step {name}"), &String::from_utf8_lossy(artifact.bytes()));
        }
        self.item.iter().for_each(|item| add("The item to work on", &item.text()));
        cx.instructions().iter().for_each(|instruction| add("Instruction", instruction));
        cx.critique().into_iter().for_each(|critique| add("Why your last result was not accepted", critique));
        text
    }
}

fn names<T: FromStr<Err = BadName>>(names: &[String]) -> Result<Vec<T>, BadName> {
    names.iter().map(|name| name.trim().parse()).collect()
}
