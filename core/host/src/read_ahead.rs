//! Reading ahead for a resumed host, which asks for its completed steps' artifacts one by one.

use recoup_common::Artifact;
use recoup_ledger::{Error, Journal};
use recoup_projector::{Digest, Phase, StepPath};
use std::collections::HashMap;

/// Only small artifacts are read ahead, so these take at most 8 MB.
const STEPS_AHEAD: u32 = 2048;
/// Finding them takes a look at every step, which a few would not repay.
const WORTH_A_LOOK: usize = 64;

#[derive(Default)]
pub struct ReadAhead(async_lock::Mutex<Batch>);

#[derive(Default)]
struct Batch {
    /// The place in the run's order of steps up to which it reaches.
    end: u32,
    stored: HashMap<Digest, Vec<u8>>,
}

impl ReadAhead {
    /// The artifact of the completed step at `path`, checked against its digest.
    pub async fn artifact(
        &self,
        journal: &Journal,
        path: &StepPath,
        digest: Digest,
    ) -> Result<Artifact, Error> {
        let order = journal.peek(|state| state.steps[path].order);
        let places = order..journal.peek(|state| state.steps.size() as u32).min(order + STEPS_AHEAD);
        let mut batch = self.0.lock().await;
        if order >= batch.end && places.len() >= WORTH_A_LOOK {
            let mut digests = Vec::new();
            for step in journal.state().steps.values().filter(|step| places.contains(&step.order)) {
                if let Phase::Done(Some(digest), _) = step.phase {
                    digests.push(digest);
                }
            }
            *batch = Batch { end: places.end, stored: journal.values.fetch_small(digests).await? };
        }
        let stored = batch.stored.get(&digest).cloned();
        drop(batch);
        match stored {
            Some(_) => journal.values.open(digest, stored).await,
            None => journal.values.load(Some(digest)).await,
        }
    }
}
