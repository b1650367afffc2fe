//! A worker whose functions are the binding's.

use crate::exchange::{Caller, Exchange, json};
use crate::task::{Served, Subject, TaskReport};
use recoup_host::{Chore, Host, Owner, Pace, Shift, call};
use recoup_ledger::{Checkpoint, Error, Summary};
use recoup_projector::RunId;

struct Worker {
    host: Host,
    caller: Caller,
    shift: Shift,
}

/// The exchange ends once the shift has, and every chore has been reported.
pub fn serve(host: Host, shift: Shift, runs: Option<usize>) -> Exchange {
    let pace = Pace { runs: runs.unwrap_or(Pace::default().runs), ..Pace::default() };
    Exchange::new(|caller| async move {
        let worker = Worker { host, caller, shift };
        let work = worker.host.work(&worker, &worker.shift, pace);
        json(&worker.caller.unless_closed(work).await.transpose()?)
    })
}

impl Worker {
    fn warn(&self, words: String) {
        self.caller.mention("warn", &words, Subject::Run(self.host.ledger().clone(), String::new()));
    }
}

impl Owner for Worker {
    fn may_drive(&self, run: &Summary) -> bool {
        !run.from_file
    }

    async fn perform(&self, chore: Chore, run: Checkpoint) -> Result<bool, Error> {
        let function = call::function_in(&run).await?;
        if function.is_empty() {
            return Ok(false);
        }
        let which = (run.state().run.clone(), function);
        let served = Served { host: self.host.clone(), shift: self.shift.clone(), chore, run: run.clone() };
        match self.caller.ask("serve", &which, Subject::Served(Box::new(served))).await {
            TaskReport::Raised(raised) if raised.is_outage() => {
                Err(recoup_store::Error::Unavailable(raised.message).into())
            }
            TaskReport::Raised(raised) => Err(Error::Host(run.mask(&raised.message).await?.into())),
            TaskReport::Returned(has_it) => Ok(has_it.get() == "true"),
            _ => Ok(true),
        }
    }

    fn complain(&self, run: &RunId, error: &Error) {
        self.warn(format!("the worker cannot go on with {run}: {error}"));
    }

    fn lose_sight(&self, error: Error) -> Result<(), Error> {
        self.warn(format!("the worker cannot follow the ledger, and will try again: {error}"));
        Ok(())
    }
}
