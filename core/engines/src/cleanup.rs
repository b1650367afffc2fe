//! Settling what dead drivers have left on this machine: processes, output, costs and branches.

use crate::commands::Workspace;
use crate::{branch, files};
use futures_lite::{FutureExt, future::Boxed};
use futures_util::future::join_all;
use recoup_host::{IterationId, LastWords, LocalWork};
use recoup_ledger::upkeep::Leftovers;
use recoup_ledger::{Checkpoint, Error};
use recoup_projector::{Digest, Phase, StepPath, StepState};
use std::fs;
use std::path::Path;

/// What drivers and upkeep ask about this machine.
pub struct ThisMachine;

impl LocalWork for ThisMachine {
    fn end_orphans(&self, run: Checkpoint) -> Boxed<()> {
        // Another process may have taken the run since. What that one starts is a later attempt.
        let is_orphan = |run: &Checkpoint, owner: IterationId| {
            let step = run.state().steps.get(&owner.step);
            step.is_some_and(|step| {
                matches!(step.phase, Phase::Running(_) | Phase::Stopped) && step.used == owner.attempt
            })
        };
        async move {
            let mut orphans = Workspace::all(&run.scratch());
            orphans.retain(|workspace| workspace.owner().is_some_and(|owner| is_orphan(&run, owner)));
            join_all(orphans.iter().map(Workspace::end_processes)).await;
        }
        .boxed()
    }

    fn last_words(&self, run: &Checkpoint) -> Vec<LastWords> {
        let words = |workspace: &Workspace| {
            let iteration = workspace.owner()?;
            let is_latest =
                |step: &StepState| (step.used, step.iteration) == (iteration.attempt, iteration.iteration);
            let counts = run.state().steps.get(&iteration.step).is_some_and(is_latest)
                && iteration.is_latest_execution(run.state());
            Some(LastWords {
                iteration,
                has_landed: workspace.says_landed(),
                cost: workspace.cost().filter(|_| counts),
            })
        };
        Workspace::all(&run.scratch()).iter().filter_map(words).collect()
    }

    fn is_at_work(&self, run: Checkpoint, step: StepPath) -> Boxed<bool> {
        async move {
            for workspace in Workspace::all(&run.scratch()) {
                if workspace.owner().is_some_and(|owner| owner.step == step)
                    && workspace.has_processes().await
                {
                    return true;
                }
            }
            false
        }
        .boxed()
    }

    fn enclosing(&self, run: &Checkpoint) -> Vec<IterationId> {
        Workspace::enclosing(&run.scratch())
    }

    fn undo(&self, run: Checkpoint, record: Digest) -> Boxed<Result<Result<(), String>, Error>> {
        async move { branch::take_back(&run, record).await }.boxed()
    }
}

impl Leftovers for ThisMachine {
    fn sweep(&self, run: Checkpoint) -> Boxed<Result<(), Error>> {
        async move { sweep_if_ended(&run).await }.boxed()
    }

    fn carry_over(&self, from: &Path, to: &Path) -> Boxed<Result<(), Error>> {
        let from = from.to_owned();
        let to = to.to_owned();
        blocking::unblock(move || Workspace::carry_over(&from, &to)).boxed()
    }
}

/// Settles what dead drivers left of a run on this machine: their processes end, and their
/// output, their cost and their word that work has landed go on the record. No live driver may have work running in the run, or in the
/// step if there is `only` one.
pub async fn sweep(checkpoint: &Checkpoint, only: Option<&StepPath>) -> Result<(), Error> {
    let scratch = checkpoint.scratch();
    for workspace in Workspace::all(&scratch) {
        let owner = workspace.owner();
        if only.is_some_and(|only| owner.as_ref().is_none_or(|owner| owner.step != *only)) {
            continue;
        }
        // A step that completed may have started a server on purpose, so its processes are left alone.
        let completed = |owner: &IterationId| {
            checkpoint.state().steps.get(&owner.step).is_some_and(|step| {
                matches!(step.phase, Phase::Done(_, recoup_projector::Completion::Ran))
                    && step.used == owner.attempt
            })
        };
        if !owner.as_ref().is_some_and(completed) {
            workspace.end_processes().await;
        }
        let step = owner.as_ref().and_then(|owner| checkpoint.state().steps.get(&owner.step));
        let held =
            checkpoint.state().is_active() && step.is_some_and(|step| matches!(step.phase, Phase::Held(_)));
        if let Some(owner) = owner.filter(|owner| !completed(owner)) {
            let is_latest = owner.is_latest_execution(checkpoint.state());
            let IterationId { step, attempt, iteration, waits } = owner;
            if !checkpoint.logs(&step, attempt, iteration).await?.contains_key(&waits) {
                checkpoint.keep_log(&step, attempt, iteration, waits, &workspace.log()).await?;
            }
            if is_latest && workspace.says_landed() {
                checkpoint.keep_landed(step.clone(), attempt, iteration).await?;
            }
            // An earlier execution's cost was recorded with its outage.
            if let Some(total) = workspace.cost().filter(|_| is_latest) {
                checkpoint.keep_cost(step, attempt, iteration, total).await?;
            }
        }
        // What a job's door has said is needed until its held attempt is settled.
        if !held {
            workspace.remove();
        }
    }
    if only.is_none() {
        _ = fs::remove_dir(scratch);
    }
    Ok(())
}

/// Returns once the programs of a job whose future was dropped are gone. They are ended in any
/// case, but not if this process exits first.
pub async fn end_processes(run: &Checkpoint, step: &StepPath) {
    if run.state().steps.get(step).is_some_and(|step| !matches!(step.phase, Phase::Done(..))) {
        for workspace in Workspace::all(&run.scratch()) {
            if workspace.owner().is_some_and(|owner| owner.step == *step) {
                workspace.end_processes().await;
            }
        }
    }
}

/// If the run has ended, ends what a dead driver left running on this machine, and keeps its
/// output and its engines' changes.
pub async fn sweep_if_ended(run: &Checkpoint) -> Result<(), Error> {
    // A checkpoint shows a run as ended once its deadline has passed, even if no commit says so yet.
    // That commit may never be made, so the journal is asked.
    if run.journal().peek(|state| state.ending.is_none()) || run.is_driven().await? {
        return Ok(());
    }
    sweep(run, None).await?;
    for (path, _) in run.state().steps.iter().filter(|(_, step)| !step.chain.links.is_empty()) {
        files::tidy(run, path).await;
    }
    _ = fs::remove_dir(run.scratch());
    Ok(())
}

/// For one who only looks at an ended run: counts the work as landed that a sweep would find to have.
pub fn as_if_swept(run: Checkpoint) -> Checkpoint {
    if run.state().ending.is_none() {
        return run;
    }
    let landed = ThisMachine.last_words(&run).into_iter().filter(|words| words.has_landed);
    landed.fold(run, |run, LastWords { iteration: id, .. }| {
        run.supposing_landed(id.step, id.attempt, id.iteration)
    })
}
