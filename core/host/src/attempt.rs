//! An iteration that has been charged, until its result is on the record.

use crate::context::Context;
use crate::failure::{Failure, Halt, halt};
use crate::pools::Place;
use crate::session::Session;
use crate::slots::Permit;
use crate::timers::BACKGROUND;
use recoup_common::Artifact;
use recoup_ledger::{Error, Log, Sealed, check_size};
use recoup_projector::{
    Category, Command, Detail, EngineReport, Event, FailureKind, RecordedFailure, Refusal, StepPath, Upshot,
    Usage,
};
use recoup_store::Blob;
use std::sync::Arc;

/// Work that is paid for. Dropping it unreported ends the attempt as lost.
pub struct Attempt {
    pub context: Context,
    /// What the iteration said. It is stored with the result.
    pub log: Log,
    is_reported: bool,
    permit: Permit,
}

impl Attempt {
    /// The iteration that has just been charged. `earlier` is the one before it in the same attempt.
    pub async fn start(
        session: Arc<Session>,
        path: &StepPath,
        gaps: Vec<StepPath>,
        permit: Permit,
        earlier: Option<&Context>,
    ) -> Result<Box<Self>, Halt> {
        let context = Context::load(session, path, gaps, earlier).await?;
        if let Some(place) = &permit.place {
            place.start();
        }
        let attempt = Box::new(Self { context, log: Log::default(), is_reported: false, permit });
        // A charge can be acknowledged late, when another machine has the run. Its work must not start.
        if attempt.context.session().has_lapsed() { Err(Halt::Leaving) } else { Ok(attempt) }
    }

    fn seal(&self, artifact: &Artifact) -> Sealed {
        self.context.session().journal.values.seal(artifact)
    }

    /// The work succeeded. Gives `false` if its result does not count, as when it came too late.
    pub async fn complete(mut self: Box<Self>, artifact: &Artifact) -> Result<bool, Halt> {
        let late = self.context.late();
        if let Err(error) = check_size("the artifact", artifact.bytes().len()) {
            return self.fail(Failure::deterministic(error.to_string()), None).await.map(|_| false);
        }
        let Sealed { digest, blob } = self.seal(artifact);
        let complete = Command::Complete {
            ticket: self.context.ticket(),
            artifact: digest,
            cost: self.context.cost(),
            committed: false,
            late,
        };
        let events = self.submit(complete, blob).await?;
        Ok(events.iter().any(|event| matches!(event, Event::Completed { .. })))
    }

    pub async fn plan(mut self: Box<Self>, plan: &Artifact, names: Vec<StepPath>) -> Result<(), Halt> {
        let Sealed { digest, blob } = self.seal(plan);
        let plan = Command::Plan {
            ticket: self.context.ticket(),
            plan: digest.unwrap_or_default(),
            names,
            cost: self.context.cost(),
            late: self.context.late(),
        };
        self.submit(plan, blob).await.map(drop)
    }

    pub async fn end_engine(
        mut self: Box<Self>,
        mut report: Box<EngineReport>,
        result: &Artifact,
    ) -> Result<(), Halt> {
        let said = Failure::transient(std::mem::take(&mut report.reason));
        let said = said.record(self.context.step(), &self.context.secrets(), &mut self.log);
        report.reason = said.message;
        let mut sealed = Sealed::default();
        if report.ending == Category::Finished {
            sealed = self.seal(result);
        } else {
            report.signature = said.signature;
        }
        report.artifact = sealed.digest;
        let cx = &self.context;
        let command = Command::Report { ticket: cx.ticket(), word: report, cost: cx.cost(), late: cx.late() };
        self.submit(command, sealed.blob).await.map(drop)
    }

    /// The work failed, or the verifier of its `draft` did. After a critique, the attempt may go on with the
    /// iteration that is returned.
    pub async fn fail(
        mut self: Box<Self>,
        failure: Failure,
        draft: Option<&Artifact>,
    ) -> Result<Option<Box<Self>>, Halt> {
        let cx = self.context.clone();
        let late = cx.late();
        let mut failure = failure.record(cx.step(), &cx.secrets(), &mut self.log);
        failure.after_return = cx.has_returned();
        let mut kept = Sealed::default();
        // A verifier that was unavailable is asked again about the same draft, perhaps by another driver.
        if let (FailureKind::Unavailable, Some(draft)) = (failure.kind, draft)
            && check_size("the artifact", draft.bytes().len()).is_ok()
        {
            kept = self.seal(draft);
            failure.detail = Some(Detail::Draft(kept.digest));
        }
        let fail = Command::Fail { ticket: cx.ticket(), failure, cost: cx.cost(), late };
        let events = self.submit(fail, kept.blob).await?;
        if !events.iter().any(|event| matches!(event, Event::IterationStarted { .. })) {
            return Ok(None);
        }
        Self::start(
            cx.session().clone(),
            cx.step(),
            [cx.gaps(), cx.skipped()].concat(),
            std::mem::take(&mut self.permit),
            Some(&cx),
        )
        .await
        .map(Some)
    }

    async fn submit(&mut self, command: Command, value: Option<Blob>) -> Result<Vec<Event>, Halt> {
        let cx = &self.context;
        let journal = &cx.session().journal;
        let log = self.log.blob(cx.step(), cx.attempt(), cx.iteration(), cx.id().waits);
        let has_landed = match &command {
            Command::Fail { failure, .. } => failure.committed == Some(true),
            Command::Report { word, .. } => word.committed == Some(true),
            _ => false,
        };
        let blobs = [value, log.clone()].into_iter().flatten().collect();
        let result = journal.submit_with(command, blobs).await;
        self.is_reported = true;
        // An ending has overtaken the result. What was said, spent and done still belongs on the record.
        if let Err(Error::Refused(Refusal::Ended(_))) = result {
            if let Some(log) = log {
                journal.attach(log).await?;
            }
            if has_landed {
                cx.landed_async().await?;
            }
            if let Some(total) = cx.cost() {
                journal.submit(Command::Charge { ticket: cx.ticket(), total }).await?;
            }
        }
        result.map_err(halt)
    }
}

impl Drop for Attempt {
    fn drop(&mut self) {
        let cx = self.context.clone();
        let place = self.permit.place.take();
        if self.is_reported {
            return settle(&cx, place);
        }
        let lost = Command::Fail {
            ticket: cx.ticket(),
            failure: RecordedFailure::lost(),
            cost: cx.cost(),
            late: None,
        };
        let record = async move {
            _ = cx.session().journal.submit(lost).await;
            settle(&cx, place);
        };
        BACKGROUND.spawn(record).detach();
    }
}

/// Tells the pools how an iteration went. Its cost counts even if the run's ledger would not take it.
fn settle(cx: &Context, place: Option<Place>) {
    let Some(place) = place else { return };
    let recorded = cx.session().journal.peek(|state| state.usage_of(cx.step(), place.id()));
    let usage = recorded.unwrap_or(Usage { cost: None, upshot: Upshot::CutOff });
    place.settle(Usage { cost: usage.cost.max(cx.cost()), ..usage });
}
