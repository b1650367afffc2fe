//! The host of one job. It calls doors, reports what they say, and holds no rule of its own.

mod ending;

use crate::branch::Delivered;
use crate::commands::{Iteration, Workspace};
use crate::door::Call;
use crate::engines::Engines;
use crate::isolated::Isolated;
use crate::isolation::{self, RunsAs};
use crate::job::Job;
use crate::program::JobSettings;
use crate::{cleanup, files, tree};
use blocking::unblock;
use ending::AttemptEnd;
use recoup_common::Artifact;
use recoup_host::{Context, Declaration, Done, Failure, Halt, Happened, Scope, StepAction, StepDriver};
use recoup_ledger::{Error, JobFiles, Log};
use recoup_projector::{Category, Digest, Phase, Refusal, StepPath, StepState, Terms};
use std::path::{Path, PathBuf};
use tracing::Instrument;

const ON_THE_BRANCH: &str = "Your working directory holds that work. Go on from it.";

/// A job that has been checked and declared.
pub struct JobRunner<'a> {
    /// Where it was declared.
    pub scope: &'a Scope,
    /// Its step.
    pub step: &'a Declaration,
    /// The engines that it may go to.
    pub engines: &'a Engines,
    /// Its brief and its settings.
    pub job: &'a Job,
}

/// The fingerprint after an attempt, with the run's count of attempts then. A reroute that starts
/// before any other step does need not take it again.
type RecentFingerprint = Option<(Digest, u32)>;

/// The verifier of a job whose host has none.
pub fn accept(_: Call, _: Artifact) -> std::future::Ready<Result<(), Failure>> {
    std::future::ready(Ok(()))
}

impl JobRunner<'_> {
    /// Carries the job from engine to engine, until one finishes or the rules stop it.
    pub async fn run<V, F>(&self, mut verify: V) -> Result<Done, Halt>
    where
        V: FnMut(Call, Artifact) -> F,
        F: Future<Output = Result<(), Failure>>,
    {
        self.engines.hide_from(&self.scope.checkpoint()).await;
        self.check_folder().await?;
        self.check_prices().await?;
        let isolated = Isolated::new(self.job, self.job.branch_at(self.scope, self.path()).await?);
        let done = self.follow_the_rules(&isolated, &mut verify).await;
        isolated.close().await;
        done
    }

    async fn follow_the_rules<V, F>(&self, isolated: &Isolated<'_>, verify: &mut V) -> Result<Done, Halt>
    where
        V: FnMut(Call, Artifact) -> F,
        F: Future<Output = Result<(), Failure>>,
    {
        let mut step = StepDriver::new(self.scope, self.step);
        let mut recent = None;
        loop {
            let is_new_attempt = !step.is_within_an_attempt();
            if is_new_attempt {
                self.tidy(isolated).await?;
            }
            let context = match step.next().await {
                Ok(StepAction::Work(context)) => context,
                Ok(StepAction::Done(done)) => return Ok(done),
                Ok(StepAction::Verify(..) | StepAction::Pass(_)) => unreachable!("a job has only work"),
                // The rules hold a lost attempt until it is known what that changed, which tidying tells them.
                Err(Halt::Error(Error::Refused(Refusal::Held(_)))) => continue,
                Err(halt) => return Err(halt),
            };
            let iteration = async {
                if is_new_attempt {
                    self.survey(&context, recent).await?;
                }
                self.iterate(&mut step, &context, isolated, verify).await
            };
            match iteration.instrument(context.span()).await {
                Ok(tree) => recent = tree,
                Err(halt @ Halt::Error(_)) => return Err(halt),
                Err(halt) => {
                    // Tidying waits for the attempt to end, and one that was never reported ends only here.
                    drop(step);
                    return self.tidy(isolated).await.and(Err(halt));
                }
            }
        }
    }

    /// Refuses a job that began in another folder. Tidying up after an earlier attempt compares the
    /// folder's files, so this must come before it.
    async fn check_folder(&self) -> Result<(), Error> {
        let Some(Refusal::OtherFolder { folder, .. }) = self.scope.objection(self.step).await? else {
            return Ok(());
        };
        let checkpoint = self.scope.checkpoint();
        let job = if self.is_standalone() { checkpoint.state().run.as_str() } else { self.path().as_str() };
        let began = crate::job_folder::JobFolder::read(&checkpoint.artifact(folder).await?);
        let folder = began.folder.display();
        Err(Error::Invalid(format!("the job {job} began in {folder}; go on with it from that folder")))
    }

    async fn check_prices(&self) -> Result<(), Error> {
        let is_done = |step: &StepState| matches!(step.phase, Phase::Done(..));
        if self.scope.checkpoint().state().steps.get(self.path()).is_some_and(is_done) {
            return Ok(());
        }
        let Some(terms) = self.step.spec().kind.terms() else { return Ok(()) };
        for (engine, _) in &terms.cards {
            if let Some((fault, remedy)) = self.engines.unpriced.get(engine)
                && self.scope.limits_cost(self.step, engine).await?
            {
                return Err(Error::Invalid(format!("{fault}; {remedy}")));
            }
        }
        Ok(())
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
        cleanup::sweep(&checkpoint, Some(self.path())).await?;
        if matches!(step.phase, Phase::Held(_)) {
            let mut left = Workspace::all(&checkpoint.scratch());
            left.retain(|workspace| workspace.owner().is_some_and(|owner| owner.step == *self.path()));
            let surveyed = step.chain.links.last().is_some_and(|link| link.survey.is_some());
            let tree = if surveyed { self.fingerprint().await } else { None };
            let attempt = step.used;
            let delivering = match isolated.branch.clone() {
                Some(branch) => unblock(move || branch.holds(attempt)).await,
                None => self.job_files(attempt).originals().exists(),
            };
            self.scope
                .settle(self.path(), tree, delivering || left.iter().any(Workspace::says_landed))
                .await?;
            for workspace in left {
                workspace.remove();
            }
        }
        let checkpoint = self.scope.checkpoint();
        if self.is_isolated() && files::is_over(checkpoint.state().steps[self.path()].phase) {
            isolated.set_aside(self.job_files(step.used)).await;
        }
        files::tidy(&checkpoint, self.path()).await;
        Ok(())
    }

    fn job_files(&self, attempt: u32) -> JobFiles {
        JobFiles::of(&self.scope.checkpoint(), self.path(), attempt)
    }

    async fn fingerprint(&self) -> Option<Digest> {
        let folder = self.job.folder.clone()?;
        let ledger = self.scope.ledger().home().map(PathBuf::from);
        // An isolated engine's changes may arrive anywhere in the repository.
        let whole = self.is_isolated();
        let log_filter = files::log_filter(&self.scope.checkpoint(), self.path());
        let take = move || {
            let folder = if whole { isolation::top(&folder).ok()? } else { folder };
            tree::fingerprint(&folder, ledger.as_deref(), &log_filter)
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

    /// Records how the folder is before an attempt that works in it.
    async fn survey(&self, context: &Context, recent: RecentFingerprint) -> Result<(), Halt> {
        if self.is_isolated() || self.job.folder.is_none() {
            return Ok(());
        }
        let tree = match recent {
            Some((tree, attempts)) if attempts + 1 == self.attempts_of_the_run() => Some(tree),
            _ => self.fingerprint().await,
        };
        context.survey(tree).await
    }

    /// Calls the door once, has its result verified, and reports what came of that.
    async fn iterate<V, F>(
        &self,
        step: &mut StepDriver<'_>,
        context: &Context,
        isolated: &Isolated<'_>,
        verify: &mut V,
    ) -> Result<RecentFingerprint, Halt>
    where
        V: FnMut(Call, Artifact) -> F,
        F: Future<Output = Result<(), Failure>>,
    {
        let call = self.call(context.clone()).await?;
        let has_files =
            self.is_isolated() || self.engines.runs_a_program(&call.engine) || self.job.verifier.is_some();
        let mut iteration = has_files.then(|| self.prepare(context, &call.folder)).transpose()?;
        let mut log = Log::default();
        let verdict = match &mut iteration {
            Some(iteration) if self.is_isolated() => {
                self.in_isolation(&mut log, call, iteration, isolated, verify).await
            }
            _ => self.in_place(&mut log, call, iteration.as_ref(), verify).await,
        };
        if let Some(cost) = iteration.as_ref().and_then(|iteration| iteration.workspace.cost()) {
            context.add_cost(cost);
        }
        let recent = match verdict {
            Ok(ended) => self.end(step, context, log, ended, isolated).await?,
            Err(failure) => return step.report_with_log(Happened::Failed(failure), log).await.map(|()| None),
        };
        // Its processes are gone and its report is on the record, so no later driver needs its files.
        if let Some(iteration) = iteration {
            iteration.pass_on(&self.job.needed);
            iteration.workspace.remove();
        }
        Ok(recent)
    }

    async fn call(&self, context: Context) -> Result<Call, Error> {
        let checkpoint = self.scope.checkpoint();
        let step = &checkpoint.state().steps[self.path()];
        let last = checkpoint.artifact(step.artifact.filter(|_| step.is_sent_back)).await?;
        let draft = match last.parse::<Delivered>() {
            Ok(delivered) if self.job.branch.is_some() => {
                format!("{}\n\n{ON_THE_BRANCH}", delivered.answer.trim_end())
            }
            _ => last.text(),
        };
        let draft = Some(draft.as_str()).filter(|_| last != Artifact::Null);
        Ok(Call {
            engine: step.chain.links.last().expect("a job's attempt starts on an engine").engine.clone(),
            brief: self.job.briefing(&context, self.is_standalone(), draft).into(),
            folder: self.job.folder.clone().unwrap_or_else(|| ".".into()),
            context,
        })
    }

    async fn open(
        &self,
        call: &Call,
        iteration: Option<&Iteration>,
        log: &mut Log,
        has_changed: impl Future<Output = bool>,
    ) -> AttemptEnd {
        let settings = JobSettings { isolated: self.is_isolated(), stall: self.job.stall };
        let (mut report, late) = self.engines.open(call, settings, iteration, log).await;
        if let Some(cost) = report.cost {
            call.context.add_cost(cost);
        }
        call.context.note_denials(&report.denials).await;
        if let Some(remedy) = report.sick_if_unchanged.take()
            && !has_changed.await
        {
            report = report.sick(remedy);
        }
        if report.ending == Category::Unprepared {
            report.ending = Category::DoorSick;
            report.reason = "`unprepared` is not an ending that a door can report".into();
        }
        AttemptEnd::of(report, late)
    }

    /// One call of the door. `Err` is its verifier's objection.
    async fn in_place<V, F>(
        &self,
        log: &mut Log,
        call: Call,
        iteration: Option<&Iteration>,
        verify: &mut V,
    ) -> Result<AttemptEnd, Failure>
    where
        V: FnMut(Call, Artifact) -> F,
        F: Future<Output = Result<(), Failure>>,
    {
        let AttemptEnd { report, mut late, .. } =
            self.open(&call, iteration, log, self.differs_from_survey()).await;
        if report.ending != Category::Finished || late.is_some() {
            return Ok(AttemptEnd::of(report, late));
        }
        let verdict = self.job.verdict(&call, &report.result, verify, iteration, log).await;
        if self.job.is_verified || verdict.is_err() {
            late = call.context.late();
        }
        match verdict {
            Err(failure) if late.is_none() => Err(report.objection(failure)),
            _ => Ok(AttemptEnd::of(report, late)),
        }
    }

    /// One call of the door, in a private view. `Err` is its verifier's objection.
    async fn in_isolation<V, F>(
        &self,
        log: &mut Log,
        mut call: Call,
        iteration: &mut Iteration,
        isolated: &Isolated<'_>,
        verify: &mut V,
    ) -> Result<AttemptEnd, Failure>
    where
        V: FnMut(Call, Artifact) -> F,
        F: Future<Output = Result<(), Failure>>,
    {
        let door = if self.engines.runs_a_program(&call.engine) { RunsAs::Program } else { RunsAs::Function };
        let job_files = self.job_files(call.context.attempt());
        let ledger = self.scope.ledger().home().map(PathBuf::from);
        let goes_on = self.scope.checkpoint().state().steps[self.path()].is_sent_back;
        call.folder = match isolated.enter(job_files, ledger, door, goes_on, iteration, log).await {
            Ok(folder) => folder,
            Err(cause) => return AttemptEnd::after(cause, None),
        };
        let ended = self.open(&call, Some(iteration), log, isolated.has_changes()).await;
        if ended.report.ending != Category::Finished || ended.late.is_some() {
            return Ok(ended);
        }
        match isolated.verify(&call, &ended.report.result, verify, iteration, log).await {
            Ok(verified) => Ok(AttemptEnd { work: Some(Ok(verified)), ..ended }),
            Err(cause) => AttemptEnd::after(cause, Some(ended.report)),
        }
    }

    fn prepare(&self, context: &Context, folder: &Path) -> Result<Iteration, Error> {
        let scratch = self.scope.checkpoint().scratch();
        Iteration::new(context, &scratch, folder, &self.job.needed, self.job.item.as_deref())
    }
}
