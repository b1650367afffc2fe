//! One try at undoing one piece of work.

use crate::failure::{Failure, Halt, unless_ended};
use crate::local::split_compensator;
use crate::options::Compensation;
use crate::scope::Scope;
use crate::session::Session;
use crate::waiters::Condition;
use futures_lite::future::or;
use recoup_common::text::Secrets;
use recoup_ledger::clock::WorkDeadline;
use recoup_ledger::{Error, Stop};
use recoup_projector::{Command, Digest, Interruption, Refusal, UNDO_LIMIT, UndoState, Undoing};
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
    /// Charges one try. `None` means that the run was cancelled meanwhile, is no longer this driver's, or has other
    /// work to undo first.
    pub(crate) async fn begin(session: &Arc<Session>, work: &UndoState) -> Result<Option<Box<Self>>, Error> {
        let journal = &session.journal;
        let artifact = journal.values.load(work.artifact).await?;
        let inputs = session.inputs(&journal.state().scope_of(work)).await?;
        let secrets = journal.secrets().await?;
        let is_next = || journal.peek(|state| state.next_undo().is_some_and(|(_, next)| next == work));
        match journal.submit_if(is_next, Command::Compensate { driver: session.number }, Vec::new()).await {
            Ok(None) | Err(Error::Refused(Refusal::Ended(_) | Refusal::NotDue { .. })) => return Ok(None),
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

impl Scope {
    /// For schedulers: compensates what responses ask for while a pass goes on, so that no branch waits for another.
    /// A try that is under way when the pass ends is seen through.
    pub async fn undoing_beside<T, F: Future<Output = Result<Result<(), Failure>, Halt>>>(
        &self,
        pass: impl Future<Output = Result<T, Halt>>,
        compensate: impl Fn(Box<Undo>) -> F,
    ) -> Result<T, Halt> {
        let trying = async_lock::Mutex::new(());
        let passing = async {
            let passed = pass.await;
            let _no_try_is_under_way = trying.lock().await;
            passed
        };
        let undoing = async {
            loop {
                let work = self.until_an_undo_is_due().await;
                let _held = (trying.lock().await, self.busy());
                let Some(undo) = Undo::begin(&self.session, &work).await? else { continue };
                let result =
                    if undo.compensator.is_empty() { Ok(()) } else { compensate(undo.clone()).await? };
                undo.finish(result).await?;
            }
        };
        or(passing, undoing).await
    }

    async fn until_an_undo_is_due(&self) -> UndoState {
        let session = &self.session;
        let journal = &session.journal;
        loop {
            let (seen, next) =
                journal.peek(|state| (state.unblockings, state.next_undo().map(|(_, work)| work.clone())));
            let due = match next.filter(|_| !session.is_leaving()) {
                Some(work @ UndoState { progress: Undoing::Due(due), .. }) if due <= journal.now() => {
                    return work;
                }
                Some(UndoState { progress: Undoing::Due(due), .. }) => Some(journal.when(due)),
                _ => None,
            };
            or(session.until(Condition::Unblocked(seen)), session.ledger().clock().alarm(due)).await;
        }
    }
}
