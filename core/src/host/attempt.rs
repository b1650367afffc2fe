//! An iteration that has been charged, until it is told how its work went.

use super::driver::Session;
use super::keeper::CLERK;
use super::{Context, Failure, Halt, Sealed, scope::halt};
use crate::{Artifact, Error, Log, Refusal, Span, artifact::check_size, lock};
use async_lock::SemaphoreGuardArc;
use recoup_projector::{self as rules, Command, Cost, Digest, Event, FailureKind, StepPath, Ticket, Word};
use std::sync::Arc;

/// Why work must stop before it is done.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Interruption {
    /// It reached this time limit.
    Timeout(Span),
    /// The run is over, or this process is stopping.
    Stopped,
}

impl From<Interruption> for Failure {
    fn from(interruption: Interruption) -> Self {
        match interruption {
            Interruption::Timeout(limit) => {
                Self::new(FailureKind::Timeout, format!("it reached its time limit of {limit}"))
            }
            Interruption::Stopped => Self::new(FailureKind::Lost, rules::Failure::lost().message),
        }
    }
}

/// Work that is paid for. Dropping it unreported ends the attempt as lost.
pub struct Attempt {
    context: Context,
    /// What the iteration said. It is stored with the result, and must already be masked.
    pub log: Log,
    reported: bool,
    job: Option<SemaphoreGuardArc>,
}

impl Attempt {
    pub(super) async fn new(
        session: Arc<Session>,
        path: &StepPath,
        gaps: Vec<StepPath>,
        job: Option<SemaphoreGuardArc>,
    ) -> Result<Self, Error> {
        Ok(Self {
            context: Context::hydrate(session, path, gaps).await?,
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

    fn receipt(&self) -> (Ticket, Option<Cost>) {
        (self.context.0.ticket.clone(), *lock(&self.context.0.cost))
    }

    /// The work succeeded. `committed` says that it must not be repeated blind.
    pub async fn complete(mut self, artifact: &Artifact, committed: bool) -> Result<(), Halt> {
        if let Err(error) = check_size("the artifact", artifact.bytes().len()) {
            let failure = Failure::deterministic(error.to_string());
            return self.fail(if committed { failure.committed(true) } else { failure }).await.map(drop);
        }
        let ((ticket, cost), Sealed { digest, blob }) =
            (self.receipt(), self.context.0.session.journal().vault.seal(artifact));
        self.submit(Command::Complete { ticket, artifact: digest, cost, committed }, blob).await.map(drop)
    }

    /// The generator made a valid plan. `names` are its steps, with those of its sub-workflows.
    pub async fn plan(mut self, plan: &Artifact, names: Vec<StepPath>) -> Result<(), Halt> {
        let ((ticket, cost), Sealed { digest, blob }) =
            (self.receipt(), self.context.0.session.journal().vault.seal(plan));
        self.submit(Command::Plan { ticket, plan: digest.unwrap_or_default(), names, cost }, blob)
            .await
            .map(drop)
    }

    /// Records the fingerprint of a job's working directory, before the attempt can change it.
    pub async fn survey(&self, tree: Option<Digest>) -> Result<(), Halt> {
        let survey = Command::Survey { ticket: self.receipt().0, tree };
        self.context.0.session.journal().submit(survey).await.map(drop).map_err(halt)
    }

    /// A job's engine has ended, with this result if it finished.
    pub async fn report(mut self, mut word: Word, result: &Artifact) -> Result<(), Halt> {
        let ((ticket, cost), mut sealed) = (self.receipt(), Sealed::default());
        let said =
            Failure::transient(word.reason).record(&ticket.step, &self.context.secrets(), &mut self.log);
        word.reason = said.message;
        if word.ending == rules::Category::Finished {
            sealed = self.context.0.session.journal().vault.seal(result);
        } else {
            word.signature = said.signature;
        }
        let word = Box::new(Word { artifact: sealed.digest, ..word });
        self.submit(Command::Report { ticket, word, cost }, sealed.blob).await.map(drop)
    }

    /// The work failed. After a critique, the attempt may go on with the iteration returned.
    pub async fn fail(mut self, failure: Failure) -> Result<Option<Self>, Halt> {
        let (ticket, cost) = self.receipt();
        let failure = failure.record(&ticket.step, &self.context.secrets(), &mut self.log);
        let events = self.submit(Command::Fail { ticket, failure, cost }, None).await?;
        if !events.iter().any(|event| matches!(event, Event::IterationStarted { .. })) {
            return Ok(None);
        }
        let (session, gaps) = (self.context.0.session.clone(), self.context.gaps().to_vec());
        let next = Self::new(session, self.context.step(), gaps, self.job.take()).await?;
        next.check_wanted().map(|()| Some(next))
    }

    async fn submit(
        &mut self,
        command: Command,
        value: Option<recoup_store::Blob>,
    ) -> Result<Vec<Event>, Halt> {
        let (journal, (ticket, cost)) = (self.context.0.session.journal().clone(), self.receipt());
        let log = self.log.blob(&ticket.step, ticket.attempt, ticket.iteration);
        let result = journal.submit_with(command, value.into_iter().chain(log.clone()).collect()).await;
        self.reported = true;
        // An ending has overtaken the result. What was said and spent still belongs on the record.
        if let Err(Error::Refused(Refusal::Ended(_))) = result {
            if let Some(log) = log {
                journal.ledger.store().attach(journal.run.as_str(), log).await.map_err(Error::from)?;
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
            let lost = Command::Fail { ticket, failure: rules::Failure::lost(), cost };
            CLERK.spawn(async move { _ = journal.submit(lost).await }).detach();
        }
    }
}
