//! Random runs, audited after every commit. `RECOUP_SEEDS` sets how many.

use crate::prelude::*;

use recoup_testkit::simulator::{each_seed, fault_under, seeds, simulate, simulate_pools};
use std::{collections::BTreeSet, sync::Mutex};

/// What the first seeds must reach between them, or their passing would mean little.
const SIGHTS: [&str; 57] = [
    "could not be undone",
    "sent back by",
    "in the round that",
    "its work is declined by",
    "  answered",
    "instruct is not offered at this approval: the work of",
    "may have used the work of",
    "as the successor of",
    "paid for by the rerun",
    "it was running when the earlier run ended",
    "taken effect before, and the rerun starts from it",
    "taken effect before, and its compensation did not finish",
    "to be done again: it is now given other inputs",
    "to be done again: the earlier run was rejected",
    "since its earlier work stands",
    "reserves an estimated",
    "counts as spent",
    "this step needs a limit of",
    "its pool is closed or spent",
    "the pool team is closed",
    "paid for by wait",
    "its verifier is unavailable",
    "sleeps for",
    "would sleep for",
    "takes message",
    "completed with no message",
    "no message came on",
    "discarded, since the run ended first",
    "keeps its result from an earlier generation",
    "its failure is final",
    "did not catch the failure",
    "workers leave it alone",
    "the breaker tripped",
    "not regenerated",
    "not in the first plan",
    "the only one allowed in this generation",
    "lost: in-doubt",
    "time limit raised",
    "tries again after its wait",
    "no wait is left",
    "cost limit is now",
    "response discarded",
    "unanswered, now parked",
    "gives the step nothing new",
    "has taken over",
    "undone",
    "what was approved is not what is asked now",
    "is now called with a different",
    "keeps its stored value",
    "same function and arguments",
    "may have run after the backup was made",
    "its work has taken effect",
    "failed between steps",
    "reached its time limit",
    "and the instruction",
    "demo  timed out",
    "demo  completed",
];

#[test]
fn random_runs_never_take_more_than_their_pools_allow() {
    let kinds = Mutex::new(BTreeSet::new());
    each_seed(1000, |seed| {
        let events = simulate_pools(seed).into_iter().flat_map(|commit| commit.events);
        kinds.lock().unwrap().extend(events.map(|event| format::encode(&event)[0]));
    });
    assert_eq!(
        kinds.into_inner().unwrap().len(),
        10,
        "every event but a notification and a restore is reached"
    );
}

#[test]
fn random_runs_keep_every_invariant() {
    let unseen = Mutex::new(BTreeSet::from(SIGHTS));
    each_seed(1000, |seed| {
        let scenario = simulate(seed);
        let mut unseen = unseen.lock().unwrap();
        if !unseen.is_empty() {
            let transcript = scenario.transcript();
            unseen.retain(|sight| !transcript.contains(sight));
        }
    });
    let unseen = unseen.into_inner().unwrap();
    assert!(unseen.is_empty() || seeds(1000).count() < 1000, "no seed reached {unseen:?}");
}

#[test]
fn a_seed_repeats_its_run() {
    let commits = |seed| -> Vec<Commit> { simulate(seed).commits().to_vec() };
    assert_eq!(commits(7), commits(7));
    assert_ne!(commits(7), commits(8));
}

#[test]
fn the_audit_finds_what_rules_1_got_wrong() {
    let mut unseen = BTreeSet::from(["takes effect twice", "takes an unfit response"]);
    for fault in (0..400).filter_map(|seed| fault_under(1, seed)) {
        unseen.retain(|sight| !fault.contains(sight));
        if unseen.is_empty() {
            return;
        }
    }
    panic!("the audit never said {unseen:?}");
}

#[test]
fn no_event_holds_a_sentence_of_ours() {
    each_seed(60, |seed| assert_eq!(own_words(&simulate(seed)), [""; 0], "seed {seed}"));
}
