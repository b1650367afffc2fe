//! What a host's step is called with, so that it never returns the value of another call.

use crate::session::Session;
use recoup_common::text::{Purpose, Secrets, canonical, is_secret};
use recoup_common::{Artifact, text};
use recoup_ledger::Error;
use recoup_projector as rules;
use recoup_store::Blob;
use serde::Serialize;
use std::collections::BTreeMap;

/// A gate shows this much of one argument. All of it is compared.
const LONGEST_SHOWN: usize = 64 << 10;

/// The arguments of one call. Secrets among them are neither compared nor stored.
#[derive(Debug, Clone, Default)]
pub struct Arguments {
    function: String,
    /// `None` stands for one that is not compared.
    values: BTreeMap<String, Option<Artifact>>,
    partial: bool,
}

impl Arguments {
    /// A call of the function with this name, with no argument yet.
    pub fn of(function: impl Into<String>) -> Self {
        Self { function: function.into(), ..Self::default() }
    }

    /// Adds an argument. One that JSON cannot hold counts as [`unstorable`](Self::unstorable).
    pub fn value(mut self, name: impl Into<String>, value: &impl Serialize) -> Self {
        let Ok(value) = Artifact::of(value) else { return self.unstorable(name) };
        self.values.insert(name.into(), Some(value));
        self
    }

    /// Adds an argument that may differ from call to call without making it other work.
    pub fn ignored(mut self, name: impl Into<String>) -> Self {
        self.values.insert(name.into(), None);
        self
    }

    /// Adds an argument that cannot be compared. The steps before it then stand in for it, when the rules
    /// ask whether a later generation's work is the same.
    pub fn unstorable(mut self, name: impl Into<String>) -> Self {
        self.partial = true;
        self.ignored(name)
    }

    /// Whether it has an argument of this name, compared or not.
    pub fn has(&self, name: &str) -> bool {
        self.values.contains_key(name)
    }

    /// The digests that the rules compare, and the values for a gate to show.
    pub(crate) async fn seal(&self, session: &Session) -> Result<(rules::Arguments, Option<Blob>), Error> {
        let stored_values = &session.journal.values;
        let given = session.journal.given_secrets().await?;
        let environment = session.environment.get_or_init(|| Secrets::new([]));
        let mut values = BTreeMap::new();
        let mut shown = BTreeMap::new();
        for (name, value) in &self.values {
            let Some(value) = value.as_ref().filter(|_| !is_secret(name)) else {
                values.insert(name.clone(), None);
                continue;
            };
            let json = canonical(&String::from_utf8_lossy(value.bytes()));
            let masked = |purpose| environment.show_for(purpose, name, &given.show_for(purpose, name, &json));
            let compared = format!("argument {}", masked(Purpose::Comparison));
            values.insert(name.clone(), Some(stored_values.digest(compared.as_bytes())));
            shown.insert(name, text::start(&masked(Purpose::Content), LONGEST_SHOWN));
        }
        let stored =
            if shown.is_empty() { Artifact::Null } else { Artifact::of(&shown).expect("text is JSON") };
        let sealed = stored_values.seal(&stored);
        let function = self.function.clone();
        Ok((rules::Arguments { function, values, partial: self.partial, shown: sealed.digest }, sealed.blob))
    }
}
