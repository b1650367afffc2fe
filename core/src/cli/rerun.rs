//! `rerun`.

use super::args::RerunArgs;
use super::output::{self, count, table};
use super::{Cli, Exit, Finish};
use crate::{Error, Inherited, Refusal, Rerun, Successor};
use recoup_replay::with_item;

fn plan(successor: &Successor) -> String {
    let row =
        |step: &Inherited| vec![format!("  {}", step.action), with_item(&step.step, step.item.as_deref())];
    format!(
        "{} would go on from {}:\n{}Steps that {1} did not reach would run too. A step that is kept runs again if its inputs change, or asks first if its work has taken effect.",
        successor.run,
        successor.previous,
        table(&successor.steps.iter().map(row).collect::<Vec<_>>())
    )
}

impl Cli {
    pub async fn rerun(&self, args: RerunArgs) -> Finish {
        let RerunArgs { run, from, id, reload, dry_run, by, driving } = args;
        let ledger = self.open_for(&run).await?;
        let successor = ledger.rerun(&run, Rerun { from, id, by, reload, dry_run }).await?;
        if dry_run {
            return self.show(&plan(&successor), &successor).map(|()| Exit::Done);
        }
        let kept = successor.steps.iter().filter(|step| step.action == "keep").count();
        let id = successor.run.as_str();
        output::say(&format!("{id} goes on from {run}, and keeps {}.", count(kept, "step")));
        if ledger.checkpoint(id).await?.state().setup.workflow.is_some() {
            match self.resume(&ledger, id, false, &driving).await {
                // A worker was quicker.
                Err(Error::Refused(Refusal::Driven(_))) => {}
                finished => return finished,
            }
        }
        if self.json {
            output::json(&ledger.status(id).await?)?;
        }
        self.go_on(&ledger, std::slice::from_ref(&successor.run), false).await
    }
}
