//! The loop: it calls doors, records what they say, and obeys the rules. It holds none of its own.

use super::branch::{Branch, Outset};
use super::isolated::{Isolated, Setback, Verified, some_of};
use super::isolation::{self, Places, Worker};
use super::program::Setting;
use super::{Call, Engines, Job, Report, files, tree};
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

/// How an attempt ends.
struct Ended {
    report: Report,
    /// The stop that came before its result or its verifier's, if one did.
    late: Option<Interruption>,
    /// In isolation, the work to deliver, or why it no longer applies.
    work: Option<Result<Verified, String>>,
}

impl Ended {
    fn of(report: Report, late: Option<Interruption>) -> Self {
        Self { report, late, work: None }
    }

    /// `report` is the engine's, if it has run. `Err` is its verifier's objection.
    fn after(setback: Setback, report: Option<Report>) -> Result<Self, Failure> {
        let finished = |report: Option<Report>| report.unwrap_or_else(|| Report::new(Category::Finished, ""));
        match setback {
            Setback::Refused(failure) => Err(finished(report).objection(failure)),
            Setback::Unprepared(why) => Ok(Self::of(Report::unprepared(why, report), None)),
            Setback::Conflict(why) => Ok(Self { work: Some(Err(why)), ..Self::of(finished(report), None) }),
            Setback::Stopped(why) => Ok(Self::of(finished(report), Some(why))),
        }
    }
}

impl Report {
    /// Only an engine that was never started is known to have done nothing.
    fn unprepared(why: String, finished: Option<Self>) -> Self {
        let Some(report) = finished else { return Self::new(Category::Unprepared, why).committed(false) };
        let committed = report.committed.filter(|landed| *landed);
        Self { ending: Category::Unprepared, reason: why, committed, ..report }
    }

    fn objection(&self, failure: Failure) -> Failure {
        if self.committed == Some(true) { failure.committed(true) } else { failure }
    }
}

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

    /// Brings verified work to the user's tree, and says in `word` how that went.
    async fn deliver(
        &self,
        attempt: &Attempt,
        verified: &Verified,
        isolated: &Isolated<'_>,
        word: &mut Word,
    ) -> Result<(), Halt> {
        // From here on a crash could leave the user's tree half changed.
        attempt.survey(self.fingerprint().await).await?;
        let places = self.places(attempt.context().attempt());
        let originals = places.originals();
        let changes = verified.changes.clone();
        match isolated.with(move |it| it.deliver(&changes, &places)).await {
            Ok(kept) if kept.is_empty() => {}
            Ok(kept) => word.reason = format!("kept your {} in {}", some_of(&kept), originals.display()),
            Err(undelivered) => {
                word.unapplied = true;
                word.reason = undelivered.why;
                word.committed = undelivered.is_partial.then_some(true).or(word.committed);
            }
        }
        Ok(())
    }

    /// Brings verified work to the job's branch. Gives the job's artifact, or why the branch stays as it is.
    async fn commit(
        &self,
        context: &Context,
        verified: &Verified,
        isolated: &Isolated<'_>,
        (branch, outset): (Branch, Outset),
        result: &Artifact,
    ) -> Result<Result<Artifact, String>, Error> {
        // A commit's message travels further than the ledger does.
        let subject = self.job.subject(self.scope.checkpoint().item(self.path()).await?.as_deref(), context);
        let message = format!("{subject}\n\n{}\n", context.mask(result.text().trim()));
        let answer = result.text();
        let attempt = context.attempt();
        let changes = verified.changes.clone();
        let deliver = isolated.with(move |isolation| {
            let delivered = branch.deliver(&outset, &changes, attempt, &message, answer)?;
            isolation.forget();
            Ok(Artifact::of(&delivered).expect("text is JSON"))
        });
        Ok(deliver.await)
    }

    async fn end(&self, mut attempt: Attempt, ended: Ended, isolated: &Isolated<'_>) -> Result<Fresh, Halt> {
        let Ended { report, late, work } = ended;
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
        let work = work.filter(|_| word.ending == Category::Finished);
        let delivers = matches!(work, Some(Ok(_))) && isolated.branch.is_none();
        match &work {
            Some(Ok(verified)) => match isolated.destination() {
                None => self.deliver(&attempt, verified, isolated, &mut word).await?,
                Some(destination) => {
                    match self.commit(attempt.context(), verified, isolated, destination, &result).await? {
                        Ok(delivered) => result = delivered,
                        Err(why) => {
                            word.unapplied = true;
                            word.reason = why;
                        }
                    }
                }
            },
            Some(Err(conflict)) => {
                word.unapplied = true;
                word.reason = conflict.clone();
            }
            None => {}
        }
        let is_spare = word.unapplied || late.is_some();
        if (word.ending == Category::Finished && is_spare)
            || (word.ending == Category::Unprepared && result != Artifact::Null)
        {
            // Its answer does not become the artifact, so only the log can keep it.
            let answer = attempt.context().mask(&result.text());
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
