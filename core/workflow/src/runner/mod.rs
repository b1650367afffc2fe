//! Starting, resuming and compensating runs of workflow files.

mod watch;

use crate::compensate::Compensator;
use crate::inherited::Inherited;
use crate::notify::{approval_notifier, notifier};
use crate::record::{Edit, Flow, StartedWith, Workflow};
use crate::steps::run_steps;
use recoup_common::{Artifact, LARGEST_VALUE, lock};
use recoup_engines::Engines;
use recoup_engines::cleanup;
use recoup_host::{
    Driver, Failure, Halt, Happened, Host, NOTIFIER_LIMIT, Options, Outcome, Pool, RunAction, Scope, Undo,
};
use recoup_ledger::{Checkpoint, Error, LedgerHandle};
use std::collections::BTreeSet;
use std::sync::atomic::{AtomicBool, Ordering::SeqCst};
use std::sync::{Arc, Mutex};
use tracing::Instrument;

/// Drives runs of workflow files.
#[derive(Clone)]
pub struct Runner {
    host: Host,
    options: Options,
    on_edit: Arc<dyn Fn(&Edit) + Send + Sync>,
}

impl Runner {
    /// `options` may set the inputs, `wait`, the number of slots and an observer. The file sets the rest.
    pub fn new(ledger: &impl AsRef<Host>, options: Options) -> Self {
        let warn = |edit: &Edit| {
            tracing::warn!("{}; the run keeps to the recorded version until a reload", edit.what)
        };
        Self { host: ledger.as_ref().clone(), options, on_edit: Arc::new(warn) }
    }

    fn ledger(&self) -> &LedgerHandle {
        self.host.ledger()
    }

    /// Tells this, before an attempt is spent, that a run's files differ from the record that it follows.
    /// The default is a warning in the trace.
    pub fn on_edit(self, tell: impl Fn(&Edit) + Send + Sync + 'static) -> Self {
        Self { on_edit: Arc::new(tell), ..self }
    }

    /// Starts the run `id`, or resumes it from its own record if it exists with the same file and inputs.
    pub async fn run(&self, id: &str, workflow: &Workflow) -> Result<Outcome<Artifact>, Error> {
        let known = match Checkpoint::load(self.ledger(), id).await {
            Err(Error::NoSuchRun(_)) => {
                let start =
                    StartedWith { ledger: self.ledger().recordable_place(), slots: self.options.slots() };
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
        self.drive(id, &Workflow::of(&Checkpoint::load(self.ledger(), id).await?).await?, false).await
    }

    /// As [`resume`](Self::resume), adopting the commands, tiers and time limits now in the file.
    pub async fn reload(&self, id: &str) -> Result<Outcome<Artifact>, Error> {
        let recorded = Workflow::of(&Checkpoint::load(self.ledger(), id).await?).await?;
        let edited = Workflow::read(&recorded.file)?.in_place_of(&recorded);
        recorded.check_reload(&edited)?;
        self.drive(id, &edited, true).await
    }

    /// Sends a run's notifications and passes its gates up the ladder, without driving it.
    pub async fn tend(&self, id: &str) -> Result<(), Error> {
        let workflow = Workflow::of(&Checkpoint::load(self.ledger(), id).await?).await?;
        self.host.tend(id, self.options(&workflow)?).await
    }

    fn options(&self, workflow: &Workflow) -> Result<Options, Error> {
        let folder = &workflow.flow.folder;
        let mut options =
            self.options.clone().budget(workflow.budget).workflow(workflow.record()?).scheduled();
        let own = workflow.start.slots.or(workflow.slots.map(|slots| slots as usize));
        options = options.default_slots(own);
        for (name, limits) in &workflow.declared_pools {
            options = options.declare_pool(Pool::new(name.as_str()).limits(*limits));
        }
        options = workflow.pools.iter().map(|name| Pool::new(name.as_str())).fold(options, Options::pool);
        let named: BTreeSet<_> = workflow.flow.pools().into_iter().collect();
        options = named.into_iter().map(|name| Pool::new(name.as_str())).fold(options, Options::declare_pool);
        for tier in &workflow.tiers {
            let notify = |program| notifier(self.ledger(), program, folder, NOTIFIER_LIMIT);
            options = options.tier_for(tier.wait, tier.notify.as_ref().map(notify));
        }
        if let Some(program) = &workflow.on_end {
            let limit = workflow.on_end_timeout.unwrap_or(NOTIFIER_LIMIT);
            options = options.on_end_for(notifier(self.ledger(), program, folder, limit));
        }
        let ledger = self.ledger().clone();
        Ok(options.notifiers(move |name| Some(approval_notifier(&ledger, name))))
    }

    async fn drive(&self, id: &str, workflow: &Workflow, reload: bool) -> Result<Outcome<Artifact>, Error> {
        if !Checkpoint::load(self.ledger(), id).await.is_ok_and(|run| run.state().ending.is_some()) {
            check_machine(workflow)?;
        }
        let driver = self.host.take(id, self.options(workflow)?).await?;
        if reload {
            driver.reload().await?;
        }
        let checkpoint = driver.checkpoint();
        if checkpoint.state().ending.is_none() {
            cleanup::sweep(&checkpoint, None).await?;
        }
        // Another process may have started or reloaded the run since it was last looked at.
        let recorded = &Workflow::of(&checkpoint).await?;
        let inherited = Inherited::in_project(recorded.relocation.clone());
        // Cards that cannot be read are reported by the first step that needs them.
        if let Some(Ok(engines)) = recorded.flow.cards.as_ref().map(Engines::of) {
            engines.hide_from(&checkpoint).await;
        }
        let span = driver.span();
        let outcome = self.follow_driver(driver, recorded, &inherited).instrument(span).await;
        inherited.remover.finish().await;
        _ = std::fs::remove_dir(checkpoint.scratch());
        cleanup::sweep_if_ended(&Checkpoint::of(checkpoint.journal().clone())).await.and(outcome)
    }

    async fn follow_driver(
        &self,
        mut driver: Driver,
        workflow: &Workflow,
        inherited: &Inherited,
    ) -> Result<Outcome<Artifact>, Error> {
        let run = driver.checkpoint();
        let mention_edit = self.edit_reporter(&run, workflow);
        let mut found = None;
        loop {
            let happened = match driver.next().await? {
                RunAction::Pass(scope) => {
                    mention_edit();
                    pass(&scope, &workflow.flow, inherited).await
                }
                RunAction::FindCompensator(name) => {
                    mention_edit();
                    match Compensator::find(&run, &workflow.flow, inherited, &name).await {
                        Ok(compensator) => {
                            found = compensator;
                            Ok(if found.is_some() { Happened::Succeeded } else { Happened::NoCompensator })
                        }
                        Err(error) => Err(error.into()),
                    }
                }
                RunAction::Compensate(undo) => {
                    let compensator = found.take().expect("only a compensator that was found is asked for");
                    compensator.run(&run, &undo).await.map(Happened::from)
                }
                RunAction::Left(outcome) => return Ok(outcome),
            };
            driver.report(happened.unwrap_or_else(Happened::Halted)).await?;
        }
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

/// A run's value is the artifact of its last step.
async fn pass(scope: &Scope, flow: &Flow, inherited: &Inherited) -> Result<Happened, Halt> {
    let compensate = |undo: Box<Undo>| async move {
        let run = scope.checkpoint();
        match Compensator::find(&run, flow, inherited, &undo.compensator).await? {
            Some(compensator) => compensator.run(&run, &undo).await,
            None => Ok(Err(Failure::transient("its step has no `compensate`"))),
        }
    };
    let last = scope.undoing_beside(run_steps(scope, flow, inherited), compensate).await?.pop();
    let value = scope.checkpoint().artifact(last.and_then(|step| step.artifact)).await?;
    Ok(Happened::Returned(if value.bytes().len() > LARGEST_VALUE { Artifact::Null } else { value }))
}

/// Refuses to start work that this machine could only fail at.
fn check_machine(workflow: &Workflow) -> Result<(), Error> {
    let lacking: Vec<_> = workflow
        .env
        .iter()
        .filter(|name| std::env::var_os(name).is_none_or(|value| value.is_empty()))
        .cloned()
        .collect();
    if !lacking.is_empty() {
        return Err(Error::Invalid(format!(
            "the workflow needs {} in the environment; nothing was started",
            lacking.join(", ")
        )));
    }
    if !workflow.flow.folder.is_dir() {
        let folder = workflow.flow.folder.display();
        return Err(Error::Invalid(format!(
            "the workflow runs in {folder}, which this machine lacks; nothing was started"
        )));
    }
    Ok(())
}
