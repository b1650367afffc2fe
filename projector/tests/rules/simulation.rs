//! Random runs, audited after every commit. `RECOUP_SEEDS` sets how many.

use crate::prelude::*;

use recoup_fixtures::simulator::{each_seed, seeds, simulate};
use std::{collections::BTreeSet, sync::Mutex};

/// What the first seeds must reach between them, or their passing would mean little.
const SIGHTS: [&str; 14] = [
    "the breaker tripped",
    "not regenerated",
    "not in the first plan",
    "its one in this generation",
    "lost: in-doubt",
    "time limit raised",
    "cost limit is now",
    "response stripped",
    "unanswered, now parked",
    "retry in disguise",
    "superseded",
    "undone",
    "demo  timed out",
    "demo  completed",
];

#[test]
fn random_runs_keep_every_invariant() {
    let unseen = Mutex::new(BTreeSet::from(SIGHTS));
    each_seed(400, |seed| {
        let (stage, mut unseen) = (simulate(seed), unseen.lock().unwrap());
        if !unseen.is_empty() {
            let transcript = stage.transcript();
            unseen.retain(|sight| !transcript.contains(sight));
        }
    });
    let unseen = unseen.into_inner().unwrap();
    assert!(unseen.is_empty() || seeds(400).count() < 400, "no seed reached {unseen:?}");
}

#[test]
fn a_seed_repeats_its_run() {
    let commits = |seed| -> Vec<Commit> { simulate(seed).commits().to_vec() };
    assert_eq!(commits(7), commits(7));
    assert_ne!(commits(7), commits(8));
}
