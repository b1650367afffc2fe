//! What a host's step was called with.

use super::Digest;
use crate::derives::*;
use std::collections::{BTreeMap, BTreeSet};

/// A call, as the rules see it: names and keyed digests, and no value.
#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize, Archive, Freeze, Thaw)]
pub struct Arguments {
    /// The function that is called. It is empty where a host cannot name its functions.
    pub function: String,
    /// Each argument's digest, by name. One that is not to be compared has none.
    pub values: BTreeMap<String, Option<Digest>>,
    /// Whether the call has a further argument that could not be stored.
    pub partial: bool,
    /// The stored values, for a gate to show.
    pub shown: Option<Digest>,
}

impl Arguments {
    /// The names whose values differ between two calls, or that only one of them gives.
    pub fn differences<'a>(&'a self, other: &'a Self) -> impl Iterator<Item = &'a String> {
        let names: BTreeSet<_> = self.values.keys().chain(other.values.keys()).collect();
        names.into_iter().filter(|name| match (self.values.get(*name), other.values.get(*name)) {
            (Some(None), _) | (_, Some(None)) => false,
            (own, others) => own != others,
        })
    }

    /// What two calls of one function with the same arguments have in common.
    pub fn fingerprint(&self) -> Digest {
        let mut parts = vec![self.function.as_bytes()];
        for (name, value) in &self.values {
            if let Some(value) = value {
                parts.extend([name.as_bytes(), &value.0]);
            }
        }
        Digest::of(parts)
    }
}
