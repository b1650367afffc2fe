//! A workflow as a run records it, with every sub-workflow read in.
//!
//! It is stored as JSON, so a later release may add a field that has a default.

mod bound;
mod edit;
pub(crate) mod graph;
mod moved;
pub(crate) mod parse;
pub(crate) mod review;
mod sharing;

pub use bound::Bound;
pub use edit::Edit;

use recoup_common::form::Form;
use recoup_common::{Artifact, Program};
use recoup_engines::Job;
use recoup_engines::cards::Cards;
use recoup_ledger::relocation::Relocation;
use recoup_ledger::{Checkpoint, Error};
use recoup_projector::{Budget, Cost, Digest, Kind, Label, Limits, PoolLimits, Share, Span, Spec, StepPath};
use serde::{Deserialize, Serialize, de::DeserializeOwned};
use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

/// A workflow file that has been read and checked.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Workflow {
    pub(crate) name: String,
    pub(crate) file: PathBuf,
    pub(crate) budget: Budget,
    pub(crate) tiers: Vec<Tier>,
    pub(crate) env: Vec<String>,
    pub(crate) on_end: Option<Program>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub(crate) on_end_timeout: Option<Span>,
    /// How many steps may run at once.
    #[serde(rename = "jobs", default, skip_serializing_if = "Option::is_none")]
    pub(crate) slots: Option<u32>,
    /// The pools that it declares, and those that all its steps are in.
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    pub(crate) declared_pools: BTreeMap<Label, PoolLimits>,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub(crate) pools: Vec<Label>,
    pub(crate) flow: Flow,
    #[serde(default, skip_serializing_if = "StartedWith::is_unknown")]
    pub(crate) start: StartedWith,
    /// How its paths here differ from those on record.
    #[serde(skip)]
    pub(crate) relocation: Option<Relocation>,
}

/// How a run was started. No edit changes it.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
pub(crate) struct StartedWith {
    /// Where its ledger was, if that was a folder.
    pub ledger: Option<PathBuf>,
    /// Its `--jobs`, which thus holds even if its first driver dies before it records the limit.
    #[serde(rename = "jobs")]
    pub slots: Option<usize>,
}

impl StartedWith {
    fn is_unknown(&self) -> bool {
        *self == Self::default()
    }
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub(crate) struct Tier {
    pub wait: Span,
    pub notify: Option<Program>,
}

/// The steps of one file, and the folder that their commands run in.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub(crate) struct Flow {
    pub folder: PathBuf,
    pub steps: Vec<StepDefinition>,
    /// The cards beside the file, if a step has an `engine`.
    pub cards: Option<Cards>,
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub(crate) struct StepDefinition {
    pub name: String,
    /// The positions of the steps that it needs, among those of the same file.
    pub needs: Vec<usize>,
    pub foreach: Option<usize>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub item_id: Option<String>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub concurrency: Option<u32>,
    pub action: StepBody,
    pub verify: Option<Program>,
    pub compensate: Option<Program>,
    pub limits: Limits,
    pub timeouts: Vec<Span>,
    pub irreversible: bool,
    pub optional: bool,
    /// Whether it has `escalate = false`.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub gives_up: bool,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub when: Option<Program>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub cost: Option<Cost>,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub pools: Vec<Label>,
    /// For an approval: the positions of the steps that it revises, if it names them.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub revises: Option<Vec<usize>>,
    /// For an approval: the fields that make it a question.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub form: Option<Form>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub notify: Option<Program>,
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub(crate) enum StepBody {
    Run(Program),
    Workflow(Flow),
    Generate(Program),
    Approval(String),
    Engine(JobDefinition),
    Sleep(Span),
    Receive(Label),
}

/// What an engine step says of its job.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub(crate) struct JobDefinition {
    pub engines: Vec<String>,
    pub brief: String,
    pub require: Vec<String>,
    pub need: Vec<String>,
    pub touches: Vec<String>,
    pub isolate: bool,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub setup: Option<Program>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub branch: Option<String>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub base: Option<String>,
    pub wall: Option<Span>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub stall: Option<Span>,
}

impl Workflow {
    /// Its `name`.
    pub fn name(&self) -> &str {
        &self.name
    }

    /// The file that it was read from.
    pub fn file(&self) -> &Path {
        &self.file
    }

    /// The workflow that a run follows, in the folders where its project is now.
    pub async fn of(checkpoint: &Checkpoint) -> Result<Self, Error> {
        let state = checkpoint.state();
        let Some(digest) = state.setup.workflow else {
            return Err(Error::Invalid(format!(
                "{} has no workflow file; start the program that drives it again, or for a job, dispatch it again",
                state.run
            )));
        };
        let mut workflow: Self = load(checkpoint, digest).await?;
        let relocation = match workflow.find_relocation(checkpoint).await {
            // It will run nothing more, anywhere.
            Err(_) if state.ending.is_some() && state.next_duty().is_none() => None,
            found => found?,
        };
        if let Some(relocation) = &relocation {
            workflow.relocate(relocation);
        }
        Ok(Self { relocation, ..workflow })
    }

    /// This edit, as the workflow of the run that follows `recorded`.
    pub(crate) fn in_place_of(self, recorded: &Self) -> Self {
        Self { start: recorded.start.clone(), relocation: recorded.relocation.clone(), ..self }
    }

    /// Its tiers, as the rules know them.
    pub(crate) fn ladder(&self) -> Vec<recoup_projector::Tier> {
        self.tiers
            .iter()
            .map(|tier| recoup_projector::Tier { wait: tier.wait, notify: tier.notify.is_some() })
            .collect()
    }

    /// What a run records of it.
    pub(crate) fn record(&self) -> Result<Artifact, Error> {
        let mut record = self.clone();
        if let Some(relocation) = &self.relocation {
            record.relocate(&relocation.reversed());
        }
        store(&record)
    }

    /// Refuses an edit that `resume --reload` cannot adopt.
    pub(crate) fn check_reload(&self, edited: &Self) -> Result<(), Error> {
        let change = if (self.budget, &self.pools) != (edited.budget, &edited.pools) {
            Some("the budget".to_owned())
        } else if self.name != edited.name {
            Some("the name".to_owned())
        } else if self.on_end.is_some() != edited.on_end.is_some() {
            Some("whether there is an `on_end`".to_owned())
        } else {
            self.flow.other_change(&edited.flow)
        };
        let allowed = "only commands, briefs, cards, tiers, pools, the time limits and costs of steps, `jobs` and `concurrency` can be reloaded";
        change.map_or(Ok(()), |change| Err(Error::Invalid(format!("the edit changes {change}; {allowed}"))))
    }
}

pub(crate) async fn load<T: DeserializeOwned>(checkpoint: &Checkpoint, digest: Digest) -> Result<T, Error> {
    let record = checkpoint.artifact(Some(digest)).await?;
    record.parse().map_err(|error| Error::damaged(format!("a recorded workflow cannot be read: {error}")))
}

pub(crate) fn store(record: &impl Serialize) -> Result<Artifact, Error> {
    Artifact::of(record).map_err(|error| Error::Invalid(format!("the workflow cannot be recorded: {error}")))
}

impl Flow {
    /// The paths of its steps and its sub-workflows' steps, were it the inside of `holder`.
    pub fn names(&self, holder: &StepPath) -> Vec<StepPath> {
        let mut names = Vec::new();
        for step in &self.steps {
            let Ok(path) = StepPath::under(Some(holder), &step.name) else { continue };
            if let StepBody::Workflow(flow) = &step.action {
                names.extend(flow.names(&path));
            }
            if step.when.is_some() {
                names.extend(StepPath::under(Some(holder), &StepPath::condition(&step.name)));
            }
            names.push(path);
        }
        names
    }

    /// The pools that its steps and its sub-workflows' steps name.
    pub fn pools(&self) -> Vec<&Label> {
        let mut pools = Vec::new();
        for step in &self.steps {
            pools.extend(&step.pools);
            if let StepBody::Workflow(flow) = &step.action {
                pools.extend(flow.pools());
            }
        }
        pools
    }

    /// The step at these places, from the outermost, with the file that it is in.
    pub fn step_at(&self, places: &[usize]) -> Option<(&Self, &StepDefinition)> {
        let (place, rest) = places.split_first()?;
        let step = self.steps.get(*place)?;
        match (&step.action, rest) {
            (_, []) => Some((self, step)),
            (StepBody::Workflow(inner), _) => inner.step_at(rest),
            _ => None,
        }
    }

    fn other_change(&self, edited: &Self) -> Option<String> {
        if !self.steps.iter().map(|step| &step.name).eq(edited.steps.iter().map(|step| &step.name)) {
            return Some("which steps there are".into());
        }
        self.steps.iter().zip(&edited.steps).find_map(|(was, is)| {
            let changes = [
                ("`needs`", was.needs != is.needs || was.foreach != is.foreach),
                ("`item_id`", was.item_id != is.item_id),
                ("the limits", was.limits != is.limits),
                ("`irreversible`", was.irreversible != is.irreversible),
                ("`optional`", was.optional != is.optional),
                ("`escalate`", was.gives_up != is.gives_up),
                ("whether there is a `when`", was.when.is_some() != is.when.is_some()),
                ("whether there is a `compensate`", was.compensate.is_some() != is.compensate.is_some()),
                ("whether there is a `verify`", was.verify.is_some() != is.verify.is_some()),
                ("the kind", std::mem::discriminant(&was.action) != std::mem::discriminant(&is.action)),
                ("the job, beyond its brief", was.facts() != is.facts()),
                ("the question", matches!(was.action, StepBody::Approval(_)) && was.action != is.action),
                ("the fields", was.form != is.form),
                ("`revises`", was.revises != is.revises),
                ("whether there is a `notify`", was.notify.is_some() != is.notify.is_some()),
                ("the wait", was.wait() != is.wait()),
            ];
            match (changes.iter().find(|(_, changed)| *changed), &was.action, &is.action) {
                (Some((what, _)), ..) => Some(format!("{what} at the step {}", was.name)),
                (None, StepBody::Workflow(was), StepBody::Workflow(is)) => was.other_change(is),
                (None, ..) => None,
            }
        })
    }
}

impl StepDefinition {
    /// What a job says besides its brief, its `setup` and its `stall`, which can be reloaded.
    fn facts(&self) -> Option<JobDefinition> {
        let StepBody::Engine(job) = &self.action else { return None };
        Some(JobDefinition { brief: String::new(), setup: None, stall: None, ..job.clone() })
    }

    /// Its job, in this working directory.
    pub fn job(&self, definition: &JobDefinition, folder: &Path) -> Job {
        let JobDefinition {
            engines,
            brief,
            require,
            need,
            touches,
            isolate,
            setup,
            branch,
            base,
            wall,
            stall,
        } = definition;
        let mut job = Job::new(engines, brief).folder(folder);
        job = require.iter().fold(job, Job::require);
        job = need.iter().fold(job, Job::need);
        job = touches.iter().fold(job, Job::touches);
        if let Some(wall) = wall {
            job = job.wall(*wall);
        }
        if let Some(stall) = stall {
            job = job.stall(*stall);
        }
        if let Some(timeout) = self.timeouts.last() {
            job = job.timeout(*timeout);
        }
        if let Some(branch) = branch {
            job = job.branch(branch);
        }
        if let Some(base) = base {
            job = job.base(base);
        }
        if *isolate {
            job = job.isolate();
        }
        job.verify_with(self.verify.clone()).setup_with(setup.clone())
    }

    /// What it waits for, if it is a sleep or a receive.
    fn wait(&self) -> Option<Kind> {
        match &self.action {
            StepBody::Sleep(span) => Some(Kind::Sleep(*span)),
            StepBody::Receive(topic) => Some(Kind::Receive {
                topic: topic.clone(),
                timeout: self.timeouts.first().copied(),
                required: true,
            }),
            _ => None,
        }
    }

    /// The step that asks its `when`, if it has one. That has the run's limits, and nobody may skip it.
    pub fn condition(&self) -> Option<Self> {
        Some(Self {
            action: StepBody::Run(self.when.clone()?),
            verify: None,
            compensate: None,
            limits: Limits::default(),
            timeouts: Vec::new(),
            irreversible: false,
            optional: false,
            gives_up: false,
            when: None,
            cost: None,
            pools: Vec::new(),
            ..self.clone()
        })
    }

    /// What the rules are told of it, or of each of its items.
    pub fn spec(&self, compensator: Option<String>) -> Spec {
        let kind = match self.action {
            StepBody::Workflow(_) => Kind::Workflow,
            StepBody::Generate(_) => Kind::Generated,
            _ => self.wait().unwrap_or(Kind::Task),
        };
        let Self { limits, irreversible, optional, gives_up, .. } = *self;
        let timeouts = self.timeouts.clone();
        let share = Share { cost: self.cost, pools: self.pools.clone(), ..Share::default() };
        Spec {
            kind,
            limits,
            timeouts,
            irreversible,
            optional,
            compensator,
            gives_up,
            share,
            ..Spec::default()
        }
    }
}
