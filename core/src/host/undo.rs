//! One try at undoing one piece of work.

use super::driver::{Session, unless_ended};
use super::{Failure, Interruption};
use crate::clock::Limit;
use crate::reroute::branch;
use crate::text::Secrets;
use crate::{Artifact, Checkpoint, Error, Refusal, RunId, Stop};
use futures_lite::future::or;
use recoup_projector::{self as rules, Command, StepPath, UNDO_LIMIT};
use std::collections::BTreeMap;
use std::sync::Arc;

/// What a compensator is given.
#[derive(Debug, Clone)]
pub struct Compensation {
    /// The run.
    pub run: RunId,
    /// The step whose work is to be undone.
    pub step: StepPath,
    /// What it handed on. Null if it is in doubt.
    pub artifact: Artifact,
    /// Whether the work only may have landed.
    pub in_doubt: bool,
    /// The idempotency key that the work was done under.
    pub key: String,
    /// Which try this is, from 1.
    pub attempt: u32,
    /// The run's inputs and the provided values, as the work saw them.
    pub inputs: Arc<BTreeMap<String, String>>,
}

/// Work that the rules want undone next.
pub struct Undo {
    session: Arc<Session>,
    work: rules::UndoState,
    until: Option<Limit>,
    pub(crate) secrets: Secrets,
}

impl Undo {
    pub(super) fn new(session: Arc<Session>, work: rules::UndoState) -> Self {
        Self { session, work, until: None, secrets: Secrets::default() }
    }

    /// The name that the step gave.
    pub fn compensator(&self) -> &str {
        branch::split(&self.work.compensator).1
    }

    /// Whether all there is to undo is a job's branch, which needs no host.
    pub(super) fn is_only_a_branch(&self) -> bool {
        matches!(branch::split(&self.work.compensator), (Some(_), ""))
    }

    /// Charges one try. `None` means that the run was cancelled meanwhile, or is no longer this driver's.
    pub async fn begin(&mut self) -> Result<Option<Compensation>, Error> {
        let (session, work) = (&self.session, &self.work);
        let artifact = session.journal().vault.load(work.artifact).await?;
        let inputs = session.inputs(&session.journal().state().scope_of(work)).await?;
        self.secrets = session.journal().secrets().await?;
        match session.journal().submit(Command::Compensate { driver: session.number }).await {
            Err(Error::Refused(Refusal::Ended(_) | Refusal::NotDue { .. })) => return Ok(None),
            charged => charged?,
        };
        if session.has_lapsed() {
            return Ok(None);
        }
        self.until = Some(session.ledger().clock().limit(UNDO_LIMIT));
        Ok(Some(Compensation {
            run: session.journal().run.clone(),
            step: work.step.clone(),
            artifact,
            in_doubt: work.in_doubt,
            key: session.key(&work.step, work.key),
            attempt: work.tries + 1,
            inputs,
        }))
    }

    /// Returns when this try must stop.
    pub async fn interrupted(&self) -> Interruption {
        let (journal, ledger) = (self.session.journal(), self.session.ledger());
        let over = || {
            self.session.has_lapsed()
                || journal.peek(|state| state.ending.is_some() || state.drivers != self.session.number)
        };
        let stopped = journal
            .until(|| (over() || ledger.stopping() >= Some(Stop::Now)).then_some(Interruption::Stopped));
        or(stopped, async {
            ledger.clock().reach(self.until).await;
            Interruption::Timeout(UNDO_LIMIT)
        })
        .await
    }

    /// Reports how the try went. Once the host's part has worked, a job's branch is taken back too.
    pub async fn finish(self, mut result: Result<(), Failure>) -> Result<(), Error> {
        if let (Ok(()), Some(stored)) = (&result, branch::split(&self.work.compensator).0) {
            let checkpoint = Checkpoint::of(self.session.journal().clone());
            result = branch::take_back(&checkpoint, stored).await?.map_err(Failure::transient);
        }
        let error = result.err().map(|failure| failure.into_error(&self.secrets));
        unless_ended(
            self.session.journal().submit(Command::Compensated { driver: self.session.number, error }).await,
        )
    }
}
