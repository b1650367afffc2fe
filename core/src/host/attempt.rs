//! An iteration that has been charged, until it is told how its work went.

use super::driver::Session;
use super::keeper::CLERK;
use super::slots::Slot;
use super::{Context, Failure, Halt, Interruption, Sealed, scope::halt};
use crate::{Artifact, Error, Log, Refusal, artifact::check_size, lock};
use recoup_projector::{self as rules, Command, Cost, Digest, EngineReport, Event, StepPath, Ticket};
use std::sync::Arc;

/// Work that is paid for. Dropping it unreported ends the attempt as lost.
pub struct Attempt {
    context: Context,
    /// What the iteration said. It is stored with the result, and must already be masked.
    pub log: Log,
    reported: bool,
    job: Option<Slot>,
}

impl Attempt {
    pub(super) async fn new(
        session: Arc<Session>,
        path: &StepPath,
        gaps: Vec<StepPath>,
        job: Option<Slot>,
        earlier: Option<&Context>,
    ) -> Result<Self, Error> {
        Ok(Self {
            context: Context::hydrate(session, path, gaps, earlier).await?,
            log: Log::default(),
            reported: false,
            job,
        })
    }

    /// A charge can be acknowledged late, when another machine has the run. Its work must not start.
    pub(super) fn check_wanted(&self) -> Result<(), Halt> {
        if self.context.0.session.has_lapsed() { Err(Halt::Leaving) } else { Ok(()) }
    }

    /// What the iteration knows.
    pub fn context(&self) -> &Context {
        &self.context
    }

    /// The span that its work should run in.
    pub fn span(&self) -> tracing::Span {
        tracing::info_span!("attempt", attempt = self.context.attempt(), iteration = self.context.iteration())
    }

    /// Says whether the work had been told to stop when its result came. A host that reports a result as soon
    /// as it has one need not say.
    pub fn result_came_after(&mut self, stop: Option<Interruption>) {
        self.context.result_came_after(stop);
    }

    fn late(&self) -> Option<Interruption> {
        self.context.late()
    }

    fn receipt(&self) -> (Ticket, Option<Cost>) {
        (self.context.0.ticket.clone(), *lock(&self.context.0.cost))
    }

    /// The work succeeded. `committed` says that it must not be repeated blind. Gives `false` if the
    /// result came too late to count.
    pub async fn complete(mut self, artifact: &Artifact, committed: bool) -> Result<bool, Halt> {
        let late = self.late();
        if let Err(error) = check_size("the artifact", artifact.bytes().len()) {
            let failure = Failure::deterministic(error.to_string());
            return self.fail(if committed { failure.committed(true) } else { failure }).await.map(|_| false);
        }
        let ((ticket, cost), Sealed { digest, blob }) =
            (self.receipt(), self.context.0.session.journal().vault.seal(artifact));
        let events =
            self.submit(Command::Complete { ticket, artifact: digest, cost, committed, late }, blob).await?;
        Ok(events.iter().any(|event| matches!(event, Event::Completed { .. })))
    }

    /// The generator made a valid plan. `names` are its steps, with those of its sub-workflows.
    pub async fn plan(mut self, plan: &Artifact, names: Vec<StepPath>) -> Result<(), Halt> {
        let ((ticket, cost), Sealed { digest, blob }) =
            (self.receipt(), self.context.0.session.journal().vault.seal(plan));
        self.submit(
            Command::Plan { ticket, plan: digest.unwrap_or_default(), names, cost, late: self.late() },
            blob,
        )
        .await
        .map(drop)
    }

    /// Records the fingerprint of a job's working directory, before the attempt can change it.
    pub async fn survey(&self, tree: Option<Digest>) -> Result<(), Halt> {
        let survey = Command::Survey { ticket: self.receipt().0, tree };
        self.context.0.session.journal().submit(survey).await.map(drop).map_err(halt)
    }

    /// Records the tool calls that a job's engine was denied.
    pub async fn note_denials(&self, denials: &[String]) {
        if denials.is_empty() {
            return;
        }
        let secrets = self.context.secrets();
        let denials = denials.iter().map(|denial| rules::display::gist(&secrets.mask(denial))).collect();
        let note = Command::NoteDenials { ticket: self.receipt().0, denials };
        // Whatever keeps this from the ledger also meets the attempt's own report, which acts on it.
        _ = self.context.0.session.journal().submit(note).await;
    }

    /// A job's engine has ended, with this result if it finished.
    pub async fn report(mut self, mut word: EngineReport, result: &Artifact) -> Result<(), Halt> {
        let ((ticket, cost), mut sealed) = (self.receipt(), Sealed::default());
        let said =
            Failure::transient(word.reason).record(&ticket.step, &self.context.secrets(), &mut self.log);
        word.reason = said.message;
        if word.ending == rules::Category::Finished {
            sealed = self.context.0.session.journal().vault.seal(result);
        } else {
            word.signature = said.signature;
        }
        let word = Box::new(EngineReport { artifact: sealed.digest, ..word });
        self.submit(Command::Report { ticket, word, cost, late: self.late() }, sealed.blob).await.map(drop)
    }

    /// The work failed. After a critique, the attempt may go on with the iteration returned.
    pub async fn fail(mut self, failure: Failure) -> Result<Option<Self>, Halt> {
        let (ticket, cost) = self.receipt();
        let late = self.late();
        let mut failure = failure.record(&ticket.step, &self.context.secrets(), &mut self.log);
        failure.after_return = self.context.has_returned();
        let events = self.submit(Command::Fail { ticket, failure, cost, late }, None).await?;
        if !events.iter().any(|event| matches!(event, Event::IterationStarted { .. })) {
            return Ok(None);
        }
        let (session, gaps) = (self.context.0.session.clone(), self.context.gaps().to_vec());
        let next =
            Self::new(session, self.context.step(), gaps, self.job.take(), Some(&self.context)).await?;
        next.check_wanted().map(|()| Some(next))
    }

    async fn submit(
        &mut self,
        command: Command,
        value: Option<recoup_store::Blob>,
    ) -> Result<Vec<Event>, Halt> {
        let (journal, (ticket, cost)) = (self.context.0.session.journal().clone(), self.receipt());
        let log = self.log.blob(&ticket.step, ticket.attempt, ticket.iteration);
        let landed = match &command {
            Command::Fail { failure, .. } => failure.committed == Some(true),
            Command::Report { word, .. } => word.committed == Some(true),
            _ => false,
        };
        let result = journal.submit_with(command, value.into_iter().chain(log.clone()).collect()).await;
        self.reported = true;
        // An ending has overtaken the result. What was said, spent and done still belongs on the record.
        if let Err(Error::Refused(Refusal::Ended(_))) = result {
            if let Some(log) = log {
                journal.ledger.store().attach(journal.run.as_str(), log).await.map_err(Error::from)?;
            }
            if landed {
                self.context.landed_async().await?;
            }
            if let Some(total) = cost {
                journal.submit(Command::Charge { ticket, total }).await?;
            }
        }
        result.map_err(halt)
    }
}

impl Drop for Attempt {
    fn drop(&mut self) {
        if !self.reported {
            let (journal, (ticket, cost)) = (self.context.0.session.journal().clone(), self.receipt());
            let lost = Command::Fail { ticket, failure: rules::RecordedFailure::lost(), cost, late: None };
            CLERK.spawn(async move { _ = journal.submit(lost).await }).detach();
        }
    }
}
