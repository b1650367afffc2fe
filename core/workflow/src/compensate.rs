//! Finding and running a step's `compensate` command.

use crate::inherited::Inherited;
use crate::record::Flow;
use recoup_common::{Artifact, Program};
use recoup_engines::commands::{Workspace, result, value_variables};
use recoup_host::{Failure, Halt, Undo};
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
    /// `name` is the step's location, which may lie in the plan of an earlier generation.
    pub async fn find(
        run: &Checkpoint,
        top: &Flow,
        inherited: &Inherited,
        name: &str,
    ) -> Result<Option<Self>, Error> {
        let Some((location, folder, step)) = inherited.find(run, top, name).await? else { return Ok(None) };
        let Some(program) = step.compensate else { return Ok(None) };
        let item = if location.item.is_some() { Some(run.artifact(location.item).await?) } else { None };
        Ok(Some(Self { program, folder, item }))
    }

    pub async fn run(&self, run: &Checkpoint, undo: &Undo) -> Result<Result<(), Failure>, Halt> {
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
        Ok(result)
    }
}
