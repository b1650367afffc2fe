//! Reading ahead for a resumed host, which asks for its completed steps' artifacts one by one.

use super::{Done, Scope};
use crate::{Artifact, Error};
use recoup_projector::{Digest, Phase};
use std::collections::HashMap;

/// Only small artifacts are read ahead, so these take at most 8 MB.
const STEPS_AHEAD: u32 = 2048;
/// Finding them takes a look at every step, which a few would not repay.
const WORTH_A_LOOK: usize = 64;

/// The place in the run's order up to which it has read, and the last batch.
#[derive(Default)]
pub struct Ahead(u32, HashMap<Digest, Vec<u8>>);

impl Scope {
    /// A completed step's artifact, checked against its digest.
    pub async fn artifact(&self, done: &Done) -> Result<Artifact, Error> {
        let (journal, Some(digest)) = (self.session.journal(), done.artifact) else {
            return Ok(Artifact::Null);
        };
        let (order, mut ahead) =
            (journal.peek(|state| state.steps[&done.path].order), self.session.ahead.lock().await);
        let places = order..journal.peek(|state| state.steps.size() as u32).min(order + STEPS_AHEAD);
        if order >= ahead.0 && places.len() >= WORTH_A_LOOK {
            let state = journal.state();
            let wanted = state.steps.values().filter(|step| places.contains(&step.order));
            let digests =
                wanted.filter_map(|step| if let Phase::Done(digest, _) = step.phase { digest } else { None });
            *ahead = Ahead(places.end, journal.vault.fetch_small(digests.collect()).await?);
        }
        let stored = ahead.1.get(&digest).cloned();
        drop(ahead);
        match stored {
            Some(_) => journal.vault.open(digest, stored).await,
            None => journal.vault.load(Some(digest)).await,
        }
    }
}
