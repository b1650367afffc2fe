//! A job's attempts as people see them, and where the ledger's folder keeps what each one left.

use super::Checkpoint;
use recoup_common::text::amount;
use recoup_projector::reroute::Route;
use recoup_projector::{Category, Digest, Engine, Link, StepPath, display};
use serde::Serialize;
use std::fmt::Write;
use std::path::PathBuf;

/// One attempt of a job.
#[derive(Debug, Clone, PartialEq, Serialize)]
pub struct Tried {
    /// Who had it.
    pub engine: Engine,
    /// How it ended, if it has.
    pub ending: Option<Category>,
    /// What its door said.
    pub reason: String,
    /// When its engine is due back, if it was exhausted and its door said.
    pub returns: Option<String>,
    /// The engine whose failure sent the job here.
    pub rerouted_from: Option<Engine>,
    /// The candidates that came before it, each with the fact that excluded it.
    pub passed_over: Vec<PassedOver>,
    /// Whether its work has landed, or may have.
    pub committed: bool,
    /// How long it took.
    pub seconds: Option<f64>,
    /// What it cost, if its door said.
    pub cost: Option<f64>,
    /// The tokens that it used, if its door said.
    pub tokens: Option<u64>,
    /// The tool calls that its engine was denied.
    pub denials: Vec<String>,
    /// Where its changes were set aside.
    pub patch: Option<PathBuf>,
    /// Where the files that its delivery replaced are kept, if git does not hold them.
    pub originals: Option<PathBuf>,
}

/// A candidate that was not fit.
#[derive(Debug, Clone, PartialEq, Serialize)]
pub struct PassedOver {
    /// The candidate.
    pub engine: Engine,
    /// The fact that excluded it.
    pub why: String,
}

/// Where the files of one attempt at a job are, on this machine. None of them need exist.
#[derive(Debug, Clone)]
pub struct JobFiles {
    /// Leads to the job's private views of its project.
    pub link: PathBuf,
    /// Leads to them instead if the attempt's changes could not be made a patch.
    pub abandoned: PathBuf,
    /// The attempt's changes, if they were set aside.
    pub patch: PathBuf,
}

impl JobFiles {
    /// Those of an attempt at the job at `path`.
    pub fn of(run: &Checkpoint, path: &StepPath, attempt: u32) -> Self {
        let scratch = run.scratch();
        let patches = match run.ledger().home() {
            Some(home) => home.join("patches"),
            None => scratch.with_extension("patches"),
        };
        let job = format!("job-{}", Digest::of([path.as_str()]).short());
        Self {
            abandoned: scratch.join(format!("{job}-{attempt}")),
            link: scratch.join(job),
            patch: patches.join(format!("{}.{attempt}.patch", file_name(run, path))),
        }
    }

    /// Where a job's reroute record is mirrored, if the ledger is in a folder.
    pub fn record(run: &Checkpoint, path: &StepPath) -> Option<PathBuf> {
        Some(run.ledger().folder()?.join("reroutes").join(format!("{}.jsonl", file_name(run, path))))
    }

    /// Where the user's files are kept as they were before the attempt's changes arrived.
    pub fn originals(&self) -> PathBuf {
        self.patch.with_extension("originals")
    }

    /// A job's chain for a person, with where its changes were kept.
    pub fn describe(run: &Checkpoint, path: &StepPath) -> String {
        let step = &run.state().steps[path];
        let mut text = display::chain(&step.chain, Some(&step.spec));
        for (_, link) in step.chain.exhausted() {
            if let Some(returns) = link.returns.filter(|returns| *returns > run.state().now) {
                _ = writeln!(text, "{} is due back at {}.", link.engine, crate::clock::timestamp(returns));
            }
        }
        let attempts = Tried::all(run, path);
        for tried in &attempts {
            if let Some(patch) = &tried.patch {
                _ = writeln!(text, "The changes of {} are kept in {}", tried.engine, patch.display());
            }
        }
        for originals in attempts.iter().filter_map(|tried| tried.originals.as_ref()) {
            _ = writeln!(text, "Your files as they were are kept in {}", originals.display());
        }
        text
    }
}

/// A job's own id, or else its run and its path as folders.
fn file_name(run: &Checkpoint, path: &StepPath) -> String {
    let state = run.state();
    match state.steps[path].spec.kind.terms() {
        Some(terms) if terms.standalone => state.run.to_string(),
        _ => format!("{}/{path}", state.run),
    }
}

impl PassedOver {
    /// The candidates that a decision found unfit.
    pub fn by(route: Option<&Route>) -> Vec<Self> {
        let Some(route) = route else { return Vec::new() };
        let unfit = route.routing.unfit();
        unfit.map(|(engine, unfit)| Self { engine: engine.clone(), why: unfit.to_string() }).collect()
    }
}

impl Tried {
    /// The attempts at the job at `path`, in order. Any other step has none.
    pub fn all(run: &Checkpoint, path: &StepPath) -> Vec<Self> {
        let Some(step) = run.state().steps.get(path) else { return Vec::new() };
        let tried = |(place, link): (usize, &Link)| {
            let files = JobFiles::of(run, path, place as u32 + 1);
            let originals = Some(files.originals()).filter(|place| place.exists());
            let mut kept = [files.patch, files.abandoned.join("tree")].into_iter();
            Self {
                engine: link.engine.clone(),
                ending: link.dispatch.as_ref().map(|end| end.ending),
                reason: link.reason.to_string(),
                returns: link.returns.map(crate::clock::timestamp),
                rerouted_from: step.chain.rerouted_from(place).cloned(),
                passed_over: PassedOver::by(step.chain.before(place)),
                committed: link
                    .dispatch
                    .as_ref()
                    .is_some_and(|end| end.has_committed(step.spec.irreversible)),
                seconds: link.dispatch.as_ref().map(|end| end.took.0 as f64 / 1e3),
                cost: link.cost.map(amount),
                tokens: link.tokens,
                denials: link.denials.clone(),
                patch: kept.find(|place| link.dispatch.is_some() && place.exists()),
                originals,
            }
        };
        step.chain.links.iter().enumerate().map(tried).collect()
    }
}
