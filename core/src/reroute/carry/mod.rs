//! The loop: it calls doors, records what they say, and obeys the rules. It holds none of its own.

mod ending;

use super::branch::Branch;
use super::isolated::Isolated;
use super::isolation::{self, Places, Worker};
use super::program::Setting;
use super::{Call, Engines, Job, files, tree};
use crate::host::{Attempt, Context, Declaration, Done, Entry, Halt, Scope};
use crate::process::{self, Iteration, Workspace};
use crate::{Artifact, Error, Failure, Refusal};
use blocking::unblock;
use ending::Ended;
use recoup_projector::{Category, Digest, Phase, StepPath, Terms};
use std::path::{Path, PathBuf};
use tracing::Instrument;

/// A job that has been checked and declared.
pub struct Errand<'a> {
    pub scope: &'a Scope,
    pub step: &'a Declaration,
    pub engines: &'a Engines,
    pub job: &'a Job,
}

/// The fingerprint after an attempt, with the run's count of attempts then. A reroute that starts
/// before any other step does need not take it again.
type Fresh = Option<(Digest, u32)>;

impl Errand<'_> {
    /// Carries the job from engine to engine, until one finishes or the rules stop it.
    pub async fn carry<V, F>(&self, mut verify: V) -> Result<Done, Halt>
    where
        V: FnMut(Call, Artifact) -> F,
        F: Future<Output = Result<(), Failure>>,
    {
        self.scope.checkpoint().hide_cards(self.engines).await;
        self.check_folder().await?;
        let isolated = Isolated::new(self.job, Branch::of(self.scope, self.path(), self.job).await?);
        let done = self.attempts(&isolated, &mut verify).await;
        isolated.close().await;
        done
    }

    async fn attempts<V, F>(&self, isolated: &Isolated<'_>, verify: &mut V) -> Result<Done, Halt>
    where
        V: FnMut(Call, Artifact) -> F,
        F: Future<Output = Result<(), Failure>>,
    {
        let mut fresh = None;
        loop {
            self.tidy(isolated).await?;
            let attempt = match self.scope.enter(self.step).await {
                Ok(Entry::Done(done)) => return Ok(done),
                Ok(Entry::Attempt(attempt)) => attempt,
                Ok(Entry::Open(_)) => unreachable!("a job has no steps"),
                Err(Halt::Error(Error::Refused(Refusal::Held(_)))) => continue,
                Err(halt) => return Err(halt),
            };
            let span = tracing::info_span!("step", path = %self.path()).in_scope(|| attempt.span());
            match self.attempt(attempt, fresh, isolated, verify).instrument(span).await {
                Ok(tree) => fresh = tree,
                Err(halt @ Halt::Error(_)) => return Err(halt),
                Err(halt) => return self.tidy(isolated).await.and(Err(halt)),
            }
        }
    }

    /// Comes first, since tidying up after an earlier attempt already looks at the folder.
    async fn check_folder(&self) -> Result<(), Error> {
        let Some(Refusal::OtherFolder { folder, .. }) = self.scope.objection(self.step).await? else {
            return Ok(());
        };
        let checkpoint = self.scope.checkpoint();
        let job = if self.is_standalone() { checkpoint.state().run.as_str() } else { self.path().as_str() };
        let began = super::workplace::Workplace::read(&checkpoint.artifact(folder).await?);
        let folder = began.folder.display();
        Err(Error::Invalid(format!("the job {job} began in {folder}; go on with it from that folder")))
    }

    fn path(&self) -> &StepPath {
        self.step.path()
    }

    /// Asks the terms on record, which may not be those that this process was given.
    fn is(&self, term: impl FnOnce(&Terms) -> bool) -> bool {
        self.scope.checkpoint().state().steps[self.path()].spec.kind.terms().is_some_and(term)
    }

    fn is_standalone(&self) -> bool {
        self.is(|terms| terms.standalone)
    }

    fn is_isolated(&self) -> bool {
        self.is(|terms| terms.isolate)
    }

    fn attempts_of_the_run(&self) -> u32 {
        self.scope.checkpoint().state().spent.attempts
    }

    /// Finishes with the last attempt, whoever made it: its processes, its directory and its files.
    async fn tidy(&self, isolated: &Isolated<'_>) -> Result<(), Halt> {
        self.scope.until_quiet(self.path()).await;
        let checkpoint = self.scope.checkpoint();
        let Some(step) = checkpoint.state().steps.get(self.path()) else { return Ok(()) };
        process::sweep(&checkpoint, Some(self.path())).await?;
        if matches!(step.phase, Phase::Held(_)) {
            let mut left = Workspace::all(&checkpoint.scratch());
            left.retain(|workspace| workspace.owner().is_some_and(|owner| owner.step == *self.path()));
            let surveyed = step.chain.links.last().is_some_and(|link| link.survey.is_some());
            let tree = if surveyed { self.fingerprint().await } else { None };
            let attempt = step.used;
            let delivering = match isolated.branch.clone() {
                Some(branch) => unblock(move || branch.holds(attempt)).await,
                None => files::originals(&checkpoint, self.path(), attempt).is_some(),
            };
            self.scope
                .settle(self.path(), tree, delivering || left.iter().any(Workspace::says_landed))
                .await?;
            left.into_iter().for_each(Workspace::remove);
        }
        let checkpoint = self.scope.checkpoint();
        if self.is_isolated() && files::is_over(checkpoint.state().steps[self.path()].phase) {
            isolated.set_aside(self.places(step.used)).await;
        }
        files::tidy(&checkpoint, self.path()).await;
        Ok(())
    }

    fn places(&self, attempt: u32) -> Places {
        files::places(&self.scope.checkpoint(), self.path(), attempt)
    }

    async fn fingerprint(&self) -> Option<Digest> {
        let (folder, ledger) = (self.job.folder.clone()?, self.scope.ledger().home().map(PathBuf::from));
        // An isolated engine's changes may arrive anywhere in the repository.
        let whole = self.is_isolated();
        let relay = files::relay(&self.scope.checkpoint(), self.path());
        let take = move || {
            let folder = if whole { isolation::top(&folder).ok()? } else { folder };
            tree::fingerprint(&folder, ledger.as_deref(), &relay)
        };
        unblock(take).await
    }

    /// Whether the folder is known to have changed since the attempt began.
    async fn differs_from_survey(&self) -> bool {
        let checkpoint = self.scope.checkpoint();
        let link = checkpoint.state().steps[self.path()].chain.links.last();
        let Some(before) = link.and_then(|link| link.survey).flatten() else { return false };
        self.fingerprint().await.is_some_and(|after| after != before)
    }

    async fn attempt<V, F>(
        &self,
        mut attempt: Attempt,
        fresh: Fresh,
        isolated: &Isolated<'_>,
        verify: &mut V,
    ) -> Result<Fresh, Halt>
    where
        V: FnMut(Call, Artifact) -> F,
        F: Future<Output = Result<(), Failure>>,
    {
        if !self.is_isolated() && self.job.folder.is_some() {
            let fresh =
                fresh.filter(|(_, then)| then + 1 == self.attempts_of_the_run()).map(|(tree, _)| tree);
            attempt.survey(if fresh.is_some() { fresh } else { self.fingerprint().await }).await?;
        }
        loop {
            let context = attempt.context().clone();
            let call = self.call(context.clone());
            let runs_a_program = self.engines.runs_a_program(&call.engine) || self.job.verifier.is_some();
            let (verdict, iteration) = if self.is_isolated() {
                let mut iteration = self.hydrate(&context, &call.folder)?;
                (
                    self.in_isolation(&mut attempt, call, &mut iteration, isolated, verify).await,
                    Some(iteration),
                )
            } else {
                let iteration = runs_a_program.then(|| self.hydrate(&context, &call.folder)).transpose()?;
                (self.in_place(&mut attempt, call, iteration.as_ref(), verify).await, iteration)
            };
            let workspace = iteration.map(|iteration| iteration.workspace);
            workspace.as_ref().and_then(Workspace::cost).map(|cost| context.add_cost(cost));
            match verdict {
                // Its processes are gone, so once its word is on the record there is nothing to sweep.
                Ok(ended) => {
                    let ended = self.end(attempt, ended, isolated).await;
                    return ended.inspect(|_| _ = workspace.map(Workspace::remove));
                }
                Err(failure) => match attempt.fail(failure).await? {
                    Some(next) => attempt = next,
                    None => return Ok(None),
                },
            }
        }
    }

    fn call(&self, context: Context) -> Call {
        let checkpoint = self.scope.checkpoint();
        let link = checkpoint.state().steps[self.path()].chain.links.last();
        Call {
            engine: link.expect("a job's attempt starts on an engine").engine.clone(),
            brief: self.job.briefing(&context, self.is_standalone()).into(),
            folder: self.job.folder.clone().unwrap_or_else(|| ".".into()),
            context,
        }
    }

    async fn open(
        &self,
        call: &Call,
        iteration: Option<&Iteration>,
        attempt: &mut Attempt,
        has_changed: impl Future<Output = bool>,
    ) -> Ended {
        let setting = Setting { isolated: self.is_isolated(), stall: self.job.stall };
        let (mut report, late) = self.engines.open(call, setting, iteration, &mut attempt.log).await;
        report.cost.map(|cost| call.context.add_cost(cost));
        attempt.note_denials(&report.denials).await;
        if let Some(remedy) = report.sick_if_unchanged.take()
            && !has_changed.await
        {
            report = report.sick(remedy);
        }
        if report.ending == Category::Unprepared {
            report.ending = Category::DoorSick;
            report.reason = "`unprepared` is not an ending that a door can report".into();
        }
        Ended::of(report, late)
    }

    /// One call of the door. `Err` is its verifier's objection.
    async fn in_place<V, F>(
        &self,
        attempt: &mut Attempt,
        call: Call,
        iteration: Option<&Iteration>,
        verify: &mut V,
    ) -> Result<Ended, Failure>
    where
        V: FnMut(Call, Artifact) -> F,
        F: Future<Output = Result<(), Failure>>,
    {
        let Ended { report, mut late, .. } =
            self.open(&call, iteration, attempt, self.differs_from_survey()).await;
        if report.ending != Category::Finished || late.is_some() {
            return Ok(Ended::of(report, late));
        }
        let verdict = match (iteration, &self.job.verifier) {
            (Some(iteration), Some(program)) => {
                let verdict = iteration.verify(program, &report.result, &mut attempt.log).await;
                iteration.workspace.end_processes().await;
                verdict
            }
            _ => verify(call.clone(), report.result.clone()).await,
        };
        if self.job.is_verified || verdict.is_err() {
            late = call.context.late();
        }
        match verdict {
            Err(failure) if late.is_none() => Err(report.objection(failure)),
            _ => Ok(Ended::of(report, late)),
        }
    }

    /// As [`in_place`](Self::in_place).
    async fn in_isolation<V, F>(
        &self,
        attempt: &mut Attempt,
        mut call: Call,
        iteration: &mut Iteration,
        isolated: &Isolated<'_>,
        verify: &mut V,
    ) -> Result<Ended, Failure>
    where
        V: FnMut(Call, Artifact) -> F,
        F: Future<Output = Result<(), Failure>>,
    {
        let door = if self.engines.runs_a_program(&call.engine) { Worker::Program } else { Worker::Function };
        let places = (self.places(call.context.attempt()), self.scope.ledger().home().map(PathBuf::from));
        call.folder = match isolated.enter(places, door, iteration, &mut attempt.log).await {
            Ok(folder) => folder,
            Err(setback) => return Ended::after(setback, None),
        };
        let ended = self.open(&call, Some(iteration), attempt, isolated.has_changes()).await;
        if ended.report.ending != Category::Finished || ended.late.is_some() {
            return Ok(ended);
        }
        match isolated.verify((&call, &ended.report.result), verify, iteration, &mut attempt.log).await {
            Ok(verified) => Ok(Ended { work: Some(Ok(verified)), ..ended }),
            Err(setback) => Ended::after(setback, Some(ended.report)),
        }
    }

    fn hydrate(&self, context: &Context, folder: &Path) -> Result<Iteration, Error> {
        let scratch = self.scope.checkpoint().scratch();
        Iteration::new(context, &scratch, folder, &self.job.needed, self.job.item.as_deref())
    }
}
