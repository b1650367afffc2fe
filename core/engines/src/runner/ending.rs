//! The end of a job's attempt: delivering its work, and reporting how it went.

use super::{JobRunner, RecentFingerprint};
use crate::Report;
use crate::branch::{Branch, BranchSnapshot};
use crate::isolated::{Isolated, NothingToDeliver, Verified, some_of};
use futures_lite::future::zip;
use recoup_common::{Artifact, LONGEST_LOG, text};
use recoup_host::{Context, Failure, Halt, Happened, StepDriver};
use recoup_ledger::{Error, Log, Stop};
use recoup_projector::{Category, EngineReport, Interruption};

/// How an attempt ends.
pub struct AttemptEnd {
    pub report: Report,
    /// The stop that came before its result or its verifier's, if one did.
    pub late: Option<Interruption>,
    /// In isolation, the work to deliver, or why it no longer applies.
    pub work: Option<Result<Verified, String>>,
}

impl AttemptEnd {
    pub fn of(report: Report, late: Option<Interruption>) -> Self {
        Self { report, late, work: None }
    }

    /// `report` is the engine's, if it has run. `Err` is its verifier's objection.
    pub fn after(cause: NothingToDeliver, report: Option<Report>) -> Result<Self, Failure> {
        let finished = |report: Option<Report>| report.unwrap_or_else(|| Report::new(Category::Finished, ""));
        match cause {
            NothingToDeliver::Refused(failure) => Err(finished(report).objection(failure)),
            NothingToDeliver::Unprepared(why) => Ok(Self::of(Report::unprepared(why, report), None)),
            NothingToDeliver::Conflict(why) => {
                Ok(Self { work: Some(Err(why)), ..Self::of(finished(report), None) })
            }
            NothingToDeliver::Stopped(why) => Ok(Self::of(finished(report), Some(why))),
        }
    }
}

impl JobRunner<'_> {
    /// Brings verified work to the user's tree, and says in `report` how that went.
    async fn deliver(
        &self,
        context: &Context,
        verified: &Verified,
        isolated: &Isolated<'_>,
        report: &mut EngineReport,
    ) -> Result<(), Halt> {
        // From here on a crash could leave the user's tree half changed. Its fingerprint goes on record
        // first, so that the next driver can tell.
        context.survey(self.fingerprint().await).await?;
        let job_files = self.job_files(context.attempt());
        let originals = job_files.originals();
        let changes = verified.changes.clone();
        match isolated.with(move |it| it.deliver(&changes, &job_files)).await {
            Ok(kept) if kept.is_empty() => {}
            Ok(kept) => report.reason = format!("kept your {} in {}", some_of(&kept), originals.display()),
            Err(undelivered) => {
                mark_unapplied(report, undelivered.why);
                if undelivered.is_partial {
                    report.committed = Some(true);
                }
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
        (branch, snapshot): (Branch, BranchSnapshot),
        result: &Artifact,
    ) -> Result<Result<Artifact, String>, Error> {
        // A commit may be pushed where the ledger never goes, so its message is masked.
        let subject = self.job.subject(self.scope.checkpoint().item(self.path()).await?.as_deref(), context);
        let message = format!("{subject}\n\n{}\n", context.mask(result.text().trim()));
        let answer = result.text();
        let attempt = context.attempt();
        let changes = verified.changes.clone();
        let deliver = isolated.with(move |isolation| {
            let delivered = branch.deliver(&snapshot, &changes, attempt, &message, answer)?;
            isolation.forget();
            Ok(Artifact::of(&delivered).expect("text is JSON"))
        });
        Ok(deliver.await)
    }

    pub(super) async fn end(
        &self,
        step: &mut StepDriver<'_>,
        context: &Context,
        mut log: Log,
        ended: AttemptEnd,
        isolated: &Isolated<'_>,
    ) -> Result<RecentFingerprint, Halt> {
        let AttemptEnd { report: from_door, late, work } = ended;
        context.result_came_after(late);
        let Report { ending, reason, mut result, committed, tokens, retry_after, .. } = from_door;
        let mut report = EngineReport { reason, committed, tokens, retry_after, ..EngineReport::of(ending) };
        if let Err(error) = recoup_ledger::check_size("its result", result.bytes().len()) {
            report.ending = Category::Died;
            report.reason = error.to_string();
            result = Artifact::Null;
        }
        let by_operator = self.is_standalone() && self.scope.ledger().stopping() == Some(Stop::Interrupt);
        if by_operator && late == Some(Interruption::Stopped) {
            report.ending = Category::Cancelled;
            report.reason = "it was interrupted".into();
            report.committed = committed.filter(|landed| *landed);
        }
        let work = work.filter(|_| report.ending == Category::Finished);
        let delivers = matches!(work, Some(Ok(_))) && isolated.branch.is_none();
        match &work {
            Some(Ok(verified)) => match isolated.destination() {
                None => self.deliver(context, verified, isolated, &mut report).await?,
                Some(destination) => {
                    match self.commit(context, verified, isolated, destination, &result).await? {
                        Ok(delivered) => result = delivered,
                        Err(why) => mark_unapplied(&mut report, why),
                    }
                }
            },
            Some(Err(conflict)) => mark_unapplied(&mut report, conflict.clone()),
            None => {}
        }
        let is_spare = report.unapplied || late.is_some();
        if (report.ending == Category::Finished && is_spare)
            || (report.ending == Category::Unprepared && result != Artifact::Null)
        {
            // Its answer does not become the artifact, so only the log can keep it.
            let answer = context.mask(&result.text());
            log.stdout = text::tail(&answer, LONGEST_LOG).to_owned();
        }
        if delivers || !self.is_isolated() {
            // An idle store closes, as it does during a long attempt. Any read opens it again, so one is
            // made while the fingerprint is taken, and the report need not wait for that.
            let checkpoint = self.scope.checkpoint();
            (report.tree, _) = zip(self.fingerprint(), checkpoint.log(self.path(), 0, 0)).await;
        }
        let recent = report.tree.map(|tree| (tree, self.attempts_of_the_run()));
        let ended = Happened::EngineEnded { report: Box::new(report), result };
        step.report_with_log(ended, log).await.map(|()| recent)
    }
}

fn mark_unapplied(report: &mut EngineReport, why: String) {
    report.unapplied = true;
    report.reason = why;
}
