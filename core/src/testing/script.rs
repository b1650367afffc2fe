//! What a rig makes happen, by step path.

use crate::api::AsyncLedger;
use futures_lite::{FutureExt, future::Boxed};
use recoup_common::{Artifact, lock};
use recoup_host::{Failure, Hook, Timers};
use recoup_ledger::{Error, Journal, Reply};
use recoup_projector::{GateId, Label, Refusal, Response, RunId, State, StepPath, Time};
use std::collections::{BTreeMap, VecDeque};
use std::sync::{Arc, Mutex};

#[derive(Default)]
pub struct Script {
    pub failures: Mutex<BTreeMap<String, VecDeque<Failure>>>,
    pub replies: Mutex<BTreeMap<String, VecDeque<Reply>>>,
    pub messages: Mutex<BTreeMap<String, VecDeque<Artifact>>>,
    pub refusals: Mutex<Vec<RefusedReply>>,
}

/// A refused response leaves no commit, so it is kept here for the rig's history.
pub struct RefusedReply {
    pub run: RunId,
    /// How many commits the run had by then.
    pub after: u64,
    pub at: Time,
    pub line: String,
}

/// A step whose name ends in `--` and a tag also takes what is scripted for its name alone.
fn take<T>(queues: &mut BTreeMap<String, VecDeque<T>>, step: &StepPath) -> Option<T> {
    let untagged =
        step.as_str().rsplit_once("--").filter(|(_, tag)| !tag.contains('/')).map(|(name, _)| name);
    [Some(step.as_str()), untagged].into_iter().flatten().find_map(|name| queues.get_mut(name)?.pop_front())
}

impl Hook for Script {
    fn before_work(&self, step: &StepPath) -> Option<Failure> {
        take(&mut lock(&self.failures), step)
    }

    fn before_listening(&self, topic: &Label) -> Option<Artifact> {
        lock(&self.messages).get_mut(topic.as_str())?.pop_front()
    }

    fn idle(self: Arc<Self>, timers: Arc<Timers>) -> Boxed<Result<bool, Error>> {
        async move { self.move_on(&timers).await }.boxed()
    }

    fn refused(&self, run: &Journal, gate: &GateId, response: &Response, refusal: &Refusal) {
        let line = format!("{gate}  {response} refused: {refusal}");
        lock(&self.refusals).push(RefusedReply {
            run: run.run.clone(),
            after: run.seq(),
            at: run.now(),
            line,
        });
    }
}

impl Script {
    /// Does what is due, and then gives a scripted reply. With none, a driver that waits jumps to its next duty.
    async fn move_on(self: Arc<Self>, timers: &Timers) -> Result<bool, Error> {
        timers.settle().await?;
        let journal = timers.journal();
        let state = journal.state();
        if let Some((gate, reply)) = self.next_reply(&state) {
            let AsyncLedger(host) = AsyncLedger::on(journal.ledger.clone());
            return match host.with_hook(self).respond(&gate, reply).await {
                Ok(_) | Err(Error::Refused(_)) => Ok(true),
                Err(error) => Err(error),
            };
        }
        let duty = state.ladder_duties().map(|(due, _)| due).find(|due| *due > journal.now());
        let Some(due) =
            [duty, state.deadline()].into_iter().flatten().min().filter(|_| timers.driver_waits())
        else {
            return Ok(false);
        };
        journal.sleep_until(due).await;
        journal.refresh().await.map(|()| true)
    }

    fn next_reply(&self, state: &State) -> Option<(GateId, Reply)> {
        let mut replies = lock(&self.replies);
        state.open_gates().into_iter().find_map(|gate| {
            let reply = take(&mut replies, &state.gates[&gate].step)?;
            Some((state.gate_id(gate), reply))
        })
    }
}
