//! The secrets among all that a run was given. An artifact can carry one to any step.

use super::Journal;
use crate::Error;
use recoup_common::text::Secrets;
use recoup_projector::Digest;
use std::collections::HashSet;
use std::sync::Arc;

/// What has been found so far.
#[derive(Default)]
pub(super) struct Found {
    /// How many responses had provided data by the last look.
    provisions: Option<usize>,
    read: HashSet<(String, Digest)>,
    secrets: Arc<Secrets>,
}

impl Journal {
    /// The secrets among the run's inputs and provided values, the ledger's password and cards' `env`.
    /// Each value is read once.
    pub async fn given_secrets(&self) -> Result<Arc<Secrets>, Error> {
        let mut found = self.found.lock().await;
        if found.provisions != Some(self.peek(|state| state.provisions())) {
            let state = self.state();
            for password in self.ledger.store().passwords() {
                Arc::make_mut(&mut found.secrets).add("password", password);
            }
            let new =
                state.all_data().filter(|datum| !found.read.contains(&(datum.name.clone(), datum.digest)));
            let new: Vec<_> = new.cloned().collect();
            let values = self.values.load_all(new.iter().map(|datum| Some(datum.digest)).collect()).await?;
            for (datum, value) in new.into_iter().zip(values) {
                Arc::make_mut(&mut found.secrets).add(&datum.name, &String::from_utf8_lossy(value.bytes()));
                found.read.insert((datum.name, datum.digest));
            }
            found.provisions = Some(state.provisions());
        }
        Ok(found.secrets.clone())
    }

    /// Those, and the secrets in this process's environment.
    pub async fn secrets(&self) -> Result<Secrets, Error> {
        Ok(self.given_secrets().await?.and_environment())
    }

    /// Counts these variables, such as the `env` of a card, among the run's secrets in this process.
    pub async fn hide(&self, variables: Vec<(String, String)>) {
        let mut found = self.found.lock().await;
        for (name, value) in variables {
            if found.read.insert((name.clone(), Digest::of([&value]))) {
                Arc::make_mut(&mut found.secrets).add_private(&name, &value);
            }
        }
    }
}
