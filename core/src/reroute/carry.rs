//! The loop: it calls doors, records what they say, and obeys the rules. It holds none of its own.

use super::program::Setting;
use super::{Call, Engines, Job, Report, files, git, isolation, tree};
use crate::host::{Attempt, Context, Declaration, Done, Entry, Halt, Interruption, LONGEST_LOG, Scope};
use crate::process::{self, Iteration, Workspace};
use crate::{Artifact, Error, Failure, Refusal, Stop, text};
use blocking::unblock;
use futures_lite::future::zip;
use recoup_projector::{Category, Digest, Phase, StepPath, Terms, Word};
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

/// How an engine ended, and the stop that came before its result or its verifier's, if one did.
type Ended = (Report, Option<Interruption>);

impl Errand<'_> {
    /// Carries the job from engine to engine, until one finishes or the rules stop it.
    pub async fn carry<V, F>(&self, mut verify: V) -> Result<Done, Halt>
    where
        V: FnMut(Call, Artifact) -> F,
        F: Future<Output = Result<(), Failure>>,
    {
        self.check_folder().await?;
        let mut fresh = None;
        loop {
            self.tidy().await?;
            let attempt = match self.scope.enter(self.step).await {
                Ok(Entry::Done(done)) => return Ok(done),
                Ok(Entry::Attempt(attempt)) => attempt,
                Ok(Entry::Open(_)) => unreachable!("a job has no steps"),
                Err(Halt::Error(Error::Refused(Refusal::Held(_)))) => continue,
                Err(halt) => return Err(halt),
            };
            let span = tracing::info_span!("step", path = %self.path()).in_scope(|| attempt.span());
            match self.attempt(attempt, fresh, &mut verify).instrument(span).await {
                Ok(tree) => fresh = tree,
                Err(halt @ Halt::Error(_)) => return Err(halt),
                Err(halt) => return self.tidy().await.and(Err(halt)),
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
        let folder = checkpoint.artifact(folder).await?.text();
        Err(Error::Invalid(format!(
            "the job {job} began in {folder}, and belongs there; go on with it from that folder"
        )))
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
    async fn tidy(&self) -> Result<(), Halt> {
        self.scope.until_quiet(self.path()).await;
        let checkpoint = self.scope.checkpoint();
        let Some(step) = checkpoint.state().steps.get(self.path()) else { return Ok(()) };
        process::sweep(&checkpoint, Some(self.path())).await?;
        if matches!(step.phase, Phase::Held(_)) {
            let mut left = Workspace::all(&checkpoint.scratch());
            left.retain(|workspace| workspace.owner().is_some_and(|owner| owner.step == *self.path()));
            let surveyed = step.chain.links.last().is_some_and(|link| link.survey.is_some());
            let tree = if surveyed { self.fingerprint().await } else { None };
            // git may still be bringing its changes to the user's tree.
            let delivering = files::isolation(&checkpoint, self.path(), step.used).originals().exists();
            self.scope
                .settle(self.path(), tree, delivering || left.iter().any(Workspace::says_landed))
                .await?;
            left.into_iter().for_each(Workspace::remove);
        }
        files::tidy(&self.scope.checkpoint(), self.path()).await;
        Ok(())
    }

    async fn fingerprint(&self) -> Option<Digest> {
        let (folder, ledger) = (self.job.folder.clone()?, self.scope.ledger().home().map(PathBuf::from));
        // An isolated engine's changes may arrive anywhere in the repository.
        let whole = self.is_isolated();
        let take = move || {
            let folder = if whole { isolation::top(&folder).ok()? } else { folder };
            tree::fingerprint(&folder, ledger.as_deref())
        };
        unblock(take).await
    }

    async fn attempt<V, F>(&self, mut attempt: Attempt, fresh: Fresh, verify: &mut V) -> Result<Fresh, Halt>
    where
        V: FnMut(Call, Artifact) -> F,
        F: Future<Output = Result<(), Failure>>,
    {
        let mut folder = self.job.folder.clone().unwrap_or_else(|| ".".into());
        if self.is_isolated() {
            let isolation =
                files::isolation(&self.scope.checkpoint(), self.path(), attempt.context().attempt());
            match unblock(move || isolation.enter(&folder)).await {
                Ok(inside) => folder = inside,
                Err(why) => {
                    let report = Report::new(Category::DoorSick, format!("cannot make its worktree: {why}"));
                    return self.end(attempt, (report.committed(false), None)).await;
                }
            }
        } else if self.job.folder.is_some() {
            let fresh =
                fresh.filter(|(_, then)| then + 1 == self.attempts_of_the_run()).map(|(tree, _)| tree);
            attempt.survey(if fresh.is_some() { fresh } else { self.fingerprint().await }).await?;
        }
        loop {
            let (verdict, workspace) = self.iterate(&mut attempt, &folder, verify).await?;
            match verdict {
                // Its processes are gone, so once its word is on the record there is nothing to sweep.
                Ok(ended) => {
                    return self.end(attempt, ended).await.inspect(|_| _ = workspace.map(Workspace::remove));
                }
                Err(failure) => match attempt.fail(failure).await? {
                    Some(next) => attempt = next,
                    None => return Ok(None),
                },
            }
        }
    }

    /// One call of the door. `Err` is its verifier's objection.
    async fn iterate<V, F>(
        &self,
        attempt: &mut Attempt,
        folder: &Path,
        verify: &mut V,
    ) -> Result<(Result<Ended, Failure>, Option<Workspace>), Error>
    where
        V: FnMut(Call, Artifact) -> F,
        F: Future<Output = Result<(), Failure>>,
    {
        let (job, context, checkpoint) = (self.job, attempt.context().clone(), self.scope.checkpoint());
        let engine = checkpoint.state().steps[self.path()].chain.links.last().map(|link| link.engine.clone());
        let engine = engine.expect("a job's attempt starts on an engine");
        let runs_a_program = self.engines.runs_a_program(&engine) || job.verifier.is_some();
        let iteration = runs_a_program.then(|| self.hydrate(&context, folder)).transpose()?;
        let brief = job.briefing(&context, self.is_standalone()).into();
        let call = Call { engine, brief, folder: folder.to_owned(), context };
        let setting =
            Setting { isolated: self.is_isolated(), has_folder: job.folder.is_some(), stall: job.stall };
        let (report, mut late) =
            self.engines.open(&call, setting, iteration.as_ref(), &mut attempt.log).await;
        attempt.note_denials(&report.denials).await?;
        report.cost.map(|cost| call.context.add_cost(cost));
        let verifies = report.ending == Category::Finished && late.is_none();
        let verdict = match (&iteration, &job.verifier) {
            _ if !verifies => Ok(()),
            (Some(iteration), Some(program)) => {
                let verdict = iteration.verify(program, &report.result, &mut attempt.log).await;
                iteration.workspace.end_processes().await;
                verdict
            }
            _ => verify(call.clone(), report.result.clone()).await,
        };
        if verifies && (job.is_verified || verdict.is_err()) {
            late = call.context.late();
        }
        if let Some(iteration) = &iteration {
            iteration.workspace.cost().map(|cost| call.context.add_cost(cost));
        }
        let ended = match verdict {
            Err(failure) if late.is_none() && report.committed == Some(true) => Err(failure.committed(true)),
            Err(failure) if late.is_none() => Err(failure),
            _ => Ok((report, late)),
        };
        Ok((ended, iteration.map(|iteration| iteration.workspace)))
    }

    fn hydrate(&self, context: &Context, folder: &Path) -> Result<Iteration, Error> {
        let (job, scratch) = (self.job, self.scope.checkpoint().scratch());
        let mut iteration = Iteration::new(context, &scratch, folder, &job.needed, job.item.as_deref())?;
        iteration.withheld = if self.is_isolated() { git::WHEREABOUTS } else { &[] };
        Ok(iteration)
    }

    async fn end(&self, mut attempt: Attempt, (report, late): Ended) -> Result<Fresh, Halt> {
        attempt.result_came_after(late);
        let Report { ending, reason, mut result, committed, tokens, .. } = report;
        let mut word = Word { reason, committed, tokens, ..Word::of(ending) };
        if let Err(error) = crate::artifact::check_size("its result", result.bytes().len()) {
            (word.ending, word.reason, result) = (Category::Died, error.to_string(), Artifact::Null);
        }
        let by_operator = self.is_standalone() && self.scope.ledger().stopping() == Some(Stop::Interrupt);
        if by_operator && late == Some(Interruption::Stopped) {
            word.ending = Category::Cancelled;
            word.reason = "it was interrupted".into();
            word.committed = committed.filter(|landed| *landed);
        }
        let delivers = self.is_isolated() && word.ending == Category::Finished && late.is_none();
        if delivers {
            // From here on a crash could leave the user's tree half changed.
            attempt.survey(self.fingerprint().await).await?;
            let isolation =
                files::isolation(&self.scope.checkpoint(), self.path(), attempt.context().attempt());
            if let Err(why) = unblock(move || isolation.deliver()).await {
                (word.unapplied, word.reason) = (true, why);
            }
        }
        if word.ending == Category::Finished && (word.unapplied || late.is_some()) {
            // Its answer does not become the artifact, so only the log can keep it.
            let answer = self.engines.secrets(attempt.context()).mask(&result.text());
            attempt.log.stdout = text::tail(&answer, LONGEST_LOG).to_owned();
        }
        if delivers || !self.is_isolated() {
            // The store has closed during a long attempt. A read opens it while the files are looked at.
            let checkpoint = self.scope.checkpoint();
            (word.tree, _) = zip(self.fingerprint(), checkpoint.log(self.path(), 0, 0)).await;
        }
        let fresh = word.tree.map(|tree| (tree, self.attempts_of_the_run()));
        attempt.report(word, &result).await.map(|()| fresh)
    }
}
