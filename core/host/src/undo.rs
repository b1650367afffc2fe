//! One try at undoing one piece of work.

use crate::failure::{Failure, unless_ended};
use crate::local::split_compensator;
use crate::options::Compensation;
use crate::session::Session;
use futures_lite::future::or;
use recoup_common::text::Secrets;
use recoup_ledger::clock::WorkDeadline;
use recoup_ledger::{Error, Stop};
use recoup_projector::{Command, Digest, Interruption, Refusal, UNDO_LIMIT, UndoState};
use std::sync::Arc;

/// A try at compensation that has been charged.
#[derive(Clone)]
pub struct Undo {
    /// The name that the step gave its compensator.
    pub compensator: String,
    /// What that is to be given.
    pub work: Compensation,
    /// What must be masked in anything that it prints.
    pub secrets: Secrets,
    /// The record of the local work that is undone after the host's part.
    local: Option<Digest>,
    until: WorkDeadline,
    session: Arc<Session>,
}

impl Undo {
    /// Charges one try. `None` means that the run was cancelled meanwhile, or is no longer this driver's.
    pub(crate) async fn begin(session: &Arc<Session>, work: &UndoState) -> Result<Option<Box<Self>>, Error> {
        let journal = &session.journal;
        let artifact = journal.values.load(work.artifact).await?;
        let inputs = session.inputs(&journal.state().scope_of(work)).await?;
        let secrets = journal.secrets().await?;
        match journal.submit(Command::Compensate { driver: session.number }).await {
            Err(Error::Refused(Refusal::Ended(_) | Refusal::NotDue { .. })) => return Ok(None),
            charged => charged?,
        };
        if session.has_lapsed() {
            return Ok(None);
        }
        let (local, compensator) = split_compensator(&work.compensator);
        Ok(Some(Box::new(Self {
            compensator: compensator.to_owned(),
            work: Compensation {
                run: journal.run.clone(),
                step: work.step.clone(),
                artifact,
                in_doubt: work.in_doubt,
                key: session.key(&work.step, work.key),
                attempt: work.tries + 1,
                inputs,
            },
            secrets,
            local,
            until: session.ledger().clock().limit(UNDO_LIMIT),
            session: session.clone(),
        })))
    }

    /// Returns when this try must stop.
    pub async fn interrupted(&self) -> Interruption {
        let session = &self.session;
        let must_stop = || {
            session.has_lapsed()
                || session.ledger().stopping() >= Some(Stop::Now)
                || session.journal.peek(|state| state.ending.is_some() || state.drivers != session.number)
        };
        let timed_out = async {
            session.ledger().clock().reach(Some(self.until)).await;
            Interruption::Timeout(UNDO_LIMIT)
        };
        or(session.until_told_to_stop(|| must_stop().then_some(Interruption::Stopped)), timed_out).await
    }

    /// Records how the try went. Once the host's part has worked, the local work is undone too.
    pub(crate) async fn finish(&self, mut result: Result<(), Failure>) -> Result<(), Error> {
        let session = &self.session;
        if let (Ok(()), Some(record)) = (&result, self.local) {
            result = session.local.undo(session.checkpoint(), record).await?.map_err(Failure::transient);
        }
        let error = result.err().map(|failure| failure.into_error(&self.secrets));
        unless_ended(session.journal.submit(Command::Compensated { driver: session.number, error }).await)
    }
}
