//! What a file's steps are handed: by the run, by the step that holds them, and by the steps that they need.

use crate::record::{self, Flow, StepDefinition, graph};
use async_lock::OnceCell;
use recoup_common::Artifact;
use recoup_engines::commands::{NeededArtifacts, WorkspaceRemover};
use recoup_host::{Done, Scope, Upstream};
use recoup_ledger::relocation::Relocation;
use recoup_ledger::{Checkpoint, Error};
use recoup_projector::Digest;
use serde::{Deserialize, Serialize};
use std::collections::BTreeMap;
use std::path::PathBuf;
use std::sync::Arc;

/// Where a step is written. It is the name of the step's compensator or notifier, so that one can be found
/// for any generation's work.
#[derive(Debug, Clone, Default, Serialize, Deserialize)]
pub struct StepLocation {
    /// The generated plan that it is in, or else it is in the run's workflow.
    pub plan: Option<Digest>,
    /// Its place in each file, from the outermost.
    pub places: Vec<usize>,
    /// The item that it works on.
    pub item: Option<Digest>,
}

/// What a file's steps inherit from the run, or from the step that holds them.
#[derive(Clone, Default)]
pub struct Inherited {
    /// What the first steps see.
    pub needs: Arc<NeededSteps>,
    pub item: Option<Arc<Artifact>>,
    /// The digest of that item's value.
    pub item_digest: Option<Digest>,
    /// The needs that come before that item's list and hold its items.
    pub holding_the_list: Arc<[String]>,
    pub location: StepLocation,
    pub remover: Arc<WorkspaceRemover>,
    pub relocation: Option<Arc<Relocation>>,
}

/// The completed steps that a step needs. Their artifacts are loaded only if it has to run.
#[derive(Default)]
pub struct NeededSteps {
    pub steps: Vec<Done>,
    /// The one whose items are fanned out.
    pub source: Option<String>,
    /// The names of those that come before that one, and may be the list in another form.
    pub before_the_list: Vec<String>,
    /// The names of that one, of the lists that it was made from item by item, and of the steps after it.
    pub with_the_list: Vec<String>,
    loaded: OnceCell<Arc<NeededArtifacts>>,
}

impl NeededSteps {
    /// `done` has an entry for each step of `flow`.
    pub fn of(flow: &Flow, step: &StepDefinition, done: &[Option<Done>]) -> Self {
        let steps = step.needs.iter().filter_map(|need| done[*need].clone()).collect();
        let mut needs = Self { steps, ..Self::default() };
        let Some(list) = step.foreach else { return needs };
        needs.source = Some(flow.steps[list].name.clone());
        for &need in &step.needs {
            let name = &flow.steps[need].name;
            if graph::leads_to(&flow.steps, need, list) {
                needs.before_the_list.push(name.clone());
            }
            let mut lists = std::iter::successors(Some(list), |list| flow.steps[*list].foreach);
            if lists.any(|list| graph::leads_to(&flow.steps, list, need)) {
                needs.with_the_list.push(name.clone());
            }
        }
        needs
    }

    pub fn by_name(steps: &[Done]) -> BTreeMap<String, Option<Digest>> {
        steps.iter().map(|done| (done.path.name().to_owned(), done.artifact)).collect()
    }

    pub async fn load(&self, scope: &Scope) -> Result<&Arc<NeededArtifacts>, Error> {
        let load = || async {
            let digests = Self::by_name(&self.steps);
            let artifacts = scope.checkpoint().artifacts(digests.values().copied().collect()).await?;
            Ok(Arc::new(NeededArtifacts::new(
                digests.into_keys().zip(artifacts).collect(),
                self.source.clone(),
            )))
        };
        self.loaded.get_or_try_init(load).await
    }
}

impl Inherited {
    pub fn in_project(relocation: Option<Relocation>) -> Self {
        Self { relocation: relocation.map(Arc::new), ..Self::default() }
    }

    /// A generated plan, in the folders where the project is now.
    pub async fn plan(&self, checkpoint: &Checkpoint, plan: Digest) -> Result<Flow, Error> {
        let mut flow: Flow = record::load(checkpoint, plan).await?;
        if let Some(relocation) = &self.relocation {
            flow.relocate(relocation);
        }
        Ok(flow)
    }

    /// The step whose location is `name`, with that location and the folder that it runs in.
    pub async fn find(
        &self,
        run: &Checkpoint,
        top: &Flow,
        name: &str,
    ) -> Result<Option<(StepLocation, PathBuf, StepDefinition)>, Error> {
        let Ok(location) = serde_json::from_str::<StepLocation>(name) else { return Ok(None) };
        let planned = match location.plan {
            Some(plan) => Some(self.plan(run, plan).await?),
            None => None,
        };
        let found = planned.as_ref().unwrap_or(top).step_at(&location.places);
        Ok(found.map(|(flow, step)| (location, flow.folder.clone(), step.clone())))
    }

    /// What a step is given, but for the artifacts of these needs.
    pub fn upstream(&self, left_out: &[String]) -> Upstream {
        let mut upstream = Upstream::default();
        for done in &self.needs.steps {
            if left_out.iter().any(|name| name == done.path.name()) {
                upstream.add_gaps(done);
            } else {
                upstream.add(done);
            }
        }
        if let Some(item) = self.item_digest {
            upstream.add_value(item);
        }
        upstream
    }
}
