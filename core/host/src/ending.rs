//! Waiting for a run that something else drives.

use crate::protocol::Outcome;
use event_listener::Event as Bell;
use futures_lite::future::or;
use recoup_common::Artifact;
use recoup_ledger::{Error, LedgerHandle, RunListener};
use recoup_projector::{Ending, State};
use std::sync::Arc;

struct Ear(Bell);

impl RunListener for Ear {
    fn changed(&self, _: &State, after: &State) {
        if after.ending.is_some() {
            self.disturbed();
        }
    }

    fn fell_behind(&self) {
        self.disturbed();
    }

    fn disturbed(&self) {
        self.0.notify(usize::MAX);
    }
}

/// Returns how a run ends, in whichever process. A stop of this handle ends the wait too.
pub async fn until_ended(ledger: &LedgerHandle, run: &str) -> Result<Outcome<Artifact>, Error> {
    ledger.follow();
    let journal = ledger.existing(&run.parse()?).await?;
    let ear = Arc::new(Ear(Bell::new()));
    journal.listen(Arc::<Ear>::downgrade(&ear));
    loop {
        let rung = ear.0.listen();
        journal.refresh().await?;
        let (ending, status, deadline) =
            journal.peek(|state| (state.ending.clone(), state.status(), state.deadline()));
        match ending {
            Some(Ending::Completed { artifact }) => {
                return journal.values.load(artifact).await.map(Outcome::Completed);
            }
            Some(_) => return Ok(Outcome::Ended(status)),
            None if ledger.stopping().is_some() => return Ok(Outcome::Stopped),
            None => or(rung, ledger.clock().alarm(deadline.map(|deadline| journal.when(deadline)))).await,
        }
    }
}
