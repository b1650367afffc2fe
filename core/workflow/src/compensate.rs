//! Finding and running a step's `compensate` command.

use crate::record::{Flow, StepBody};
use crate::steps::{Inherited, StepLocation};
use recoup_common::{Artifact, Program};
use recoup_engines::commands::{Workspace, result, value_variables};
use recoup_host::{Halt, Happened, Undo};
use recoup_ledger::{Checkpoint, Error};
use recoup_process::Launch;
use std::path::PathBuf;

/// The command that undoes one step, or one item of a step.
pub struct Compensator {
    program: Program,
    folder: PathBuf,
    item: Option<Artifact>,
}

impl Compensator {
    /// `name` is the step's [`StepLocation`], which may lie in the plan of an earlier generation.
    pub async fn find(
        run: &Checkpoint,
        top: &Flow,
        inherited: &Inherited,
        name: &str,
    ) -> Result<Option<Self>, Error> {
        let Ok(location) = serde_json::from_str::<StepLocation>(name) else { return Ok(None) };
        let planned = match location.plan {
            Some(plan) => Some(inherited.plan(run, plan).await?),
            None => None,
        };
        let Some((flow, program)) = written_at(planned.as_ref().unwrap_or(top), &location.places) else {
            return Ok(None);
        };
        let item = if location.item.is_some() { Some(run.artifact(location.item).await?) } else { None };
        Ok(Some(Self { program: program.clone(), folder: flow.folder.clone(), item }))
    }

    pub async fn run(&self, run: &Checkpoint, undo: &Undo) -> Result<Happened, Halt> {
        let work = &undo.work;
        let mut env = value_variables(&work.inputs, self.item.as_ref());
        let texts = [
            ("RUN", work.run.to_string()),
            ("STEP", work.step.to_string()),
            ("ATTEMPT", work.attempt.to_string()),
            ("KEY", work.key.clone()),
        ];
        env.extend(texts.map(|(name, text)| (format!("RECOUP_{name}"), text.into())));
        let workspace = Workspace::new(&run.scratch(), None)?;
        let launch = Launch {
            env,
            stdin: work.artifact.bytes().to_vec(),
            ..workspace.launch(&self.program, &self.folder, undo.secrets.clone())
        };
        let result = result::of_exit(&launch.run(undo.interrupted()).await);
        if result.is_err() {
            workspace.end_processes().await;
        }
        workspace.remove();
        Ok(result.into())
    }
}

fn written_at<'a>(flow: &'a Flow, places: &[usize]) -> Option<(&'a Flow, &'a Program)> {
    let (place, rest) = places.split_first()?;
    let step = flow.steps.get(*place)?;
    match (&step.action, rest) {
        (_, []) => Some((flow, step.compensate.as_ref()?)),
        (StepBody::Workflow(inner), _) => written_at(inner, rest),
        _ => None,
    }
}
