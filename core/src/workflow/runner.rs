//! Starting, resuming and compensating runs of workflow files.

use super::Edit;
use super::notify::notifier;
use super::record::{Action, Flow, Start, Workflow};
use super::steps::{Given, Origin, go_through};
use crate::host::{Options, Undo, recipient::NOTIFIER_LIMIT};
use crate::process::{self, Launch, Program, Workspace, result, value_variables};
use crate::reroute::cards::Cards;
use crate::{Artifact, AsyncLedger, Checkpoint, Error, Outcome, lock};
use std::sync::atomic::{AtomicBool, Ordering::SeqCst};
use std::sync::{Arc, Mutex};

/// Drives runs of workflow files.
#[derive(Clone)]
pub struct Runner {
    pub(super) ledger: AsyncLedger,
    pub(super) options: Options,
    on_edit: Arc<dyn Fn(&Edit) + Send + Sync>,
}

impl Runner {
    /// `options` may set the inputs, `wait`, `jobs` and an observer. The file sets the rest.
    pub fn new(ledger: &AsyncLedger, options: Options) -> Self {
        let warn = |edit: &Edit| {
            tracing::warn!("{}; the run keeps to the recorded version until a reload", edit.what)
        };
        Self { ledger: ledger.clone(), options, on_edit: Arc::new(warn) }
    }

    /// Tells this, before an attempt is spent, that a run's files differ from the record that it follows.
    /// The default is a warning in the trace.
    pub fn on_edit(self, tell: impl Fn(&Edit) + Send + Sync + 'static) -> Self {
        Self { on_edit: Arc::new(tell), ..self }
    }

    /// Starts the run `id`, or resumes it from its own record if it exists with the same file and inputs.
    pub async fn run(&self, id: &str, workflow: &Workflow) -> Result<Outcome<Artifact>, Error> {
        let known = match self.ledger.checkpoint(id).await {
            Err(Error::NoSuchRun(_)) => {
                let start = Start { ledger: self.ledger.recordable_place(), jobs: self.options.jobs };
                return self
                    .drive(id, &Workflow { start, relocation: None, ..workflow.clone() }, false)
                    .await;
            }
            known => known?,
        };
        let recorded = Workflow::of(&known).await?;
        if recorded.name != workflow.name || !recorded.is_read_from(workflow) {
            return Err(Error::Invalid(format!(
                "{id} is a run of the workflow {} in {}; choose another id",
                recorded.name,
                recorded.file.display()
            )));
        }
        if let Some(edit) = known.state().ending.as_ref().and_then(|_| recorded.edit(&known.state().run)) {
            (self.on_edit)(&Edit { obstacle: Some("the run has ended".into()), ..edit });
        }
        drop(known);
        self.drive(id, &recorded, false).await
    }

    /// Drives a run on from its checkpoint, with the workflow that it recorded.
    pub async fn resume(&self, id: &str) -> Result<Outcome<Artifact>, Error> {
        self.drive(id, &Workflow::of(&self.ledger.checkpoint(id).await?).await?, false).await
    }

    /// Resumes one of many runs. A limit that is meant for them all raises none's own, and is not recorded.
    pub(super) async fn resume_watched(&self, id: &str) -> Result<Outcome<Artifact>, Error> {
        let mut runner = self.clone();
        runner.options.most_jobs = runner.options.jobs.take();
        runner.resume(id).await
    }

    /// As [`resume`](Self::resume), adopting the commands, tiers and time limits now in the file.
    pub async fn reload(&self, id: &str) -> Result<Outcome<Artifact>, Error> {
        let recorded = Workflow::of(&self.ledger.checkpoint(id).await?).await?;
        let edited = Workflow::read(&recorded.file)?.in_place_of(&recorded);
        recorded.check_reload(&edited)?;
        self.drive(id, &edited, true).await
    }

    /// Sends a run's signals and passes its gates up the ladder, without driving it.
    pub async fn tend(&self, id: &str) -> Result<(), Error> {
        let workflow = Workflow::of(&self.ledger.checkpoint(id).await?).await?;
        self.ledger.tend(id, self.options(&workflow)?).await
    }

    fn options(&self, workflow: &Workflow) -> Result<Options, Error> {
        let folder = &workflow.flow.folder;
        let mut options = self.options.clone().budget(workflow.budget).workflow(workflow.record()?);
        let own = workflow.start.jobs.or(workflow.jobs.map(|jobs| jobs as usize));
        options.default_jobs = own.or(options.most_jobs).or(options.default_jobs);
        for tier in &workflow.tiers {
            let notify = |program| notifier(&self.ledger, program, folder, NOTIFIER_LIMIT);
            options = options.tier_for(tier.wait, tier.notify.as_ref().map(notify));
        }
        if let Some(program) = &workflow.on_end {
            let limit = workflow.on_end_timeout.unwrap_or(NOTIFIER_LIMIT);
            options = options.on_end_for(notifier(&self.ledger, program, folder, limit));
        }
        Ok(options)
    }

    async fn drive(&self, id: &str, workflow: &Workflow, reload: bool) -> Result<Outcome<Artifact>, Error> {
        let ended = self.ledger.checkpoint(id).await.is_ok_and(|run| run.state().ending.is_some());
        let lacking: Vec<_> = workflow
            .env
            .iter()
            .filter(|name| std::env::var_os(name).is_none_or(|value| value.is_empty()))
            .cloned()
            .collect();
        if !lacking.is_empty() && !ended {
            return Err(Error::Invalid(format!(
                "the workflow needs {} in the environment; nothing was started",
                lacking.join(", ")
            )));
        }
        if !workflow.flow.folder.is_dir() && !ended {
            let folder = workflow.flow.folder.display();
            return Err(Error::Invalid(format!(
                "the workflow runs in {folder}, which this machine lacks; nothing was started"
            )));
        }
        let mut driver = self.ledger.take(id, self.options(workflow)?).await?;
        if reload {
            driver.reload().await?;
        }
        let checkpoint = driver.checkpoint();
        if checkpoint.state().ending.is_none() {
            process::sweep(&checkpoint, None).await?;
        }
        // Another process may have started or reloaded the run since it was last looked at.
        let recorded = &Workflow::of(&checkpoint).await?;
        let flow = &recorded.flow;
        let given = &Given::in_project(recorded.relocation.clone());
        let mention_edit = &self.edit_reporter(&checkpoint, recorded);
        // Cards that cannot be read are reported by the first step that needs them.
        if let Some(Ok(engines)) = flow.cards.as_ref().map(Cards::engines) {
            checkpoint.hide_cards(&engines).await;
        }
        let work = |scope| async move {
            mention_edit();
            let last = go_through(&scope, flow, given).await?.pop();
            Ok(scope.checkpoint().artifact(last.and_then(|step| step.artifact)).await.map(|artifact| {
                if artifact.bytes().len() > crate::LARGEST_VALUE { Artifact::Null } else { artifact }
            })?)
        };
        let undo = |undo| {
            mention_edit();
            compensate(&checkpoint, flow, given, undo)
        };
        let outcome = driver.drive(work, undo).await;
        given.janitor.finish().await;
        _ = std::fs::remove_dir(checkpoint.scratch());
        driver.checkpoint().sweep().await.and(outcome)
    }

    /// Looks at the files each time that it is called, since a driver may wait at a gate for days. It tells
    /// of each edit once.
    fn edit_reporter(&self, checkpoint: &Checkpoint, recorded: &Workflow) -> impl Fn() {
        let told = Mutex::new(None);
        // A run's first driver has only just read them.
        let is_new = AtomicBool::new(checkpoint.state().drivers == 1);
        move || {
            if is_new.swap(false, SeqCst) {
                return;
            }
            let edit = recorded.edit(&checkpoint.state().run);
            if let Some(edit) = edit.as_ref().filter(|_| *lock(&told) != edit) {
                (self.on_edit)(edit);
            }
            *lock(&told) = edit;
        }
    }
}

fn compensator<'a>(flow: &'a Flow, places: &[usize]) -> Option<(&'a Flow, &'a Program)> {
    let (place, rest) = places.split_first()?;
    let step = flow.steps.get(*place)?;
    match (&step.action, rest) {
        (_, []) => Some((flow, step.compensate.as_ref()?)),
        (Action::Workflow(inner), _) => compensator(inner, rest),
        _ => None,
    }
}

async fn compensate(
    checkpoint: &Checkpoint,
    top: &Flow,
    given: &Given,
    mut undo: Undo,
) -> Result<bool, Error> {
    let Ok(origin) = serde_json::from_str::<Origin>(undo.compensator()) else { return Ok(false) };
    let planned = match origin.plan {
        Some(plan) => Some(given.plan(checkpoint, plan).await?),
        None => None,
    };
    let Some((flow, program)) = compensator(planned.as_ref().unwrap_or(top), &origin.places) else {
        return Ok(false);
    };
    let item = Some(checkpoint.artifact(origin.item).await?).filter(|_| origin.item.is_some());
    let Some(work) = undo.begin().await? else { return Ok(true) };
    let mut env = value_variables(&work.inputs, item.as_ref());
    let texts = [
        ("RUN", work.run.to_string()),
        ("STEP", work.step.to_string()),
        ("ATTEMPT", work.attempt.to_string()),
        ("KEY", work.key),
    ];
    env.extend(texts.map(|(name, text)| (format!("RECOUP_{name}"), text.into())));
    let workspace = Workspace::new(&checkpoint.scratch(), None)?;
    let launch = Launch {
        env,
        stdin: work.artifact.bytes().to_vec(),
        ..workspace.launch(program, &flow.folder, undo.secrets.clone())
    };
    let result = result::of_exit(&launch.run(undo.interrupted()).await);
    if result.is_err() {
        workspace.end_processes().await;
    }
    workspace.remove();
    undo.finish(result).await.map(|()| true)
}
