//! How a step waits for a time, a message or a person: in place, or by halting its pass.
//!
//! In each method, `Ok` means that the rules are worth asking again. `seen` is the state's count of unblockings from
//! before they were last asked.

use super::StepDriver;
use crate::failure::{Halt, halt};
use crate::waiters::Condition;
use futures_lite::future::or;
use futures_util::FutureExt;
use recoup_ledger::runs;
use recoup_projector::{Command, Label, Time};

impl StepDriver<'_> {
    pub(super) async fn listen(&mut self, topic: &Label, until: Option<Time>, seen: u64) -> Result<(), Halt> {
        let session = &self.scope.session;
        if let Some(message) = session.hook.before_listening(topic) {
            runs::send(session.ledger(), session.journal.run.as_str(), topic.as_str(), &message, None)
                .await?;
            return Ok(());
        }
        self.wait_for_news(until, seen).await
    }

    /// Waits until halted steps are let go on, or until a time. One that the run will not live to see is none.
    pub(super) async fn wait_for_news(&mut self, until: Option<Time>, seen: u64) -> Result<(), Halt> {
        let session = &self.scope.session;
        match until.filter(|until| session.journal.peek(|state| state.deadline()) > Some(*until)) {
            Some(until) => self.wait_until(until, seen, Condition::Unblocked(seen)).await,
            None => self.wait_to_be_unblocked(seen).await,
        }
    }

    pub(super) async fn wait_to_be_unblocked(&mut self, seen: u64) -> Result<(), Halt> {
        let session = &self.scope.session;
        self.busy = None;
        let halts = async {
            let staying = session.stays_at_gates().then(|| session.branches.stay()).flatten();
            let gives_way = session.branches.until_failed_or_halted().map(|()| None);
            if staying.is_some()
                && let Some(rested) = or(gives_way, self.rest().map(Some)).await
            {
                return rested;
            }
            if (self.lingers || staying.is_some()) && !session.branches.is_idle() {
                session.branches.until_idle().await;
            }
            session.branches.note_halt(seen, None);
            Err(Halt::Waiting)
        };
        let goes_on = async {
            session.until_or_leaving(Condition::Unblocked(seen)).await;
            Ok(())
        };
        or(halts, goes_on).await
    }

    /// Does what a driver does between two passes, and then waits for ever, unless the hook has moved the run on.
    async fn rest(&self) -> Result<(), Halt> {
        let session = &self.scope.session;
        session.branches.until_idle().await;
        let _paused = session.timers.pause_passing();
        session.journal.submit(Command::Pass { driver: session.number }).await.map_err(halt)?;
        if !session.hook.clone().idle(session.timers.clone()).await? {
            std::future::pending::<()>().await;
        }
        Ok(())
    }

    /// A generation that is failing would never start the step, so any wait ends there too.
    pub(super) fn pointless(&self) -> Condition {
        self.scope.path().cloned().map_or(Condition::Never, Condition::Closed)
    }

    /// Waits until `due`, or until `news` holds. `branches.rs` says when it gives way instead.
    pub(super) async fn wait_until(&mut self, due: Time, seen: u64, news: Condition) -> Result<(), Halt> {
        let session = &self.scope.session;
        let is_short = session.shift.as_ref().map(|shift| due - session.journal.now() <= shift.patience());
        if is_short != Some(true) {
            self.busy = None;
        }
        let pointless = self.pointless();
        let goes_on = async {
            let is_over = or(session.until_or_leaving(pointless), session.until(news));
            or(is_over, session.journal.sleep_until(due)).await;
            Ok(())
        };
        let gives_way = async {
            match is_short {
                Some(false) => {}
                Some(true) => std::future::pending().await,
                None if session.is_scheduled => session.branches.until_failed().await,
                None => or(session.until_pass_is_stale(), session.branches.until_failed()).await,
            }
            session.branches.until_idle().await;
            session.branches.note_halt(seen, Some(due));
            Err(Halt::Waiting)
        };
        or(goes_on, gives_way).await
    }
}
