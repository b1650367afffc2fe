//! Commits and snapshots as bytes.

use crate::prelude::*;

use recoup_projector::format::{Head, Snapshot, decode, encode};

fn gated() -> Scenario {
    let mut scenario = with_build(one_attempt());
    failing_generation(&mut scenario, transient("disk full"));
    failing_generation(&mut scenario, transient("disk full")).respond(1, provide("disk", "/mnt"));
    scenario
}

fn head(commits: &[Commit]) -> Head {
    commits.iter().fold(Head::default(), |head, commit| head.after(&commit.bytes()))
}

#[test]
fn a_commit_reads_back_only_from_exactly_its_bytes() {
    for commit in gated().commits() {
        let bytes = commit.bytes();
        assert_eq!(Commit::read(&bytes).as_ref(), Ok(commit));
        assert!((0..bytes.len()).all(|cut| Commit::read(&bytes[..cut]).is_err()));
        assert!(Commit::read(&[&bytes[..], &[0]].concat()).is_err());
    }
}

#[test]
fn a_damaged_length_is_an_error_and_not_an_allocation() {
    let huge = encode(&(1u64 << 60));
    assert!(decode::<String>(&huge).is_err());
    assert!(decode::<Vec<Event>>(&huge).is_err());
}

#[test]
fn a_stored_name_is_checked_again() {
    assert!(decode::<StepPath>(&encode(&"../a")).is_err());
}

#[test]
fn the_head_depends_on_every_commit_and_on_their_order() {
    let mut commits = gated().commits().to_vec();
    let honest = head(&commits);
    assert_eq!(honest.seq, commits.len() as u64);
    commits.swap(0, 1);
    assert_ne!(head(&commits).hash, honest.hash);
}

#[test]
fn a_snapshot_thaws_only_if_no_bit_has_changed() {
    let scenario = gated();
    let snapshot = Snapshot { head: head(scenario.commits()), state: scenario.state().clone() };
    let bytes = snapshot.freeze();
    // A store hands back bytes at any alignment.
    assert_eq!(Snapshot::thaw(&[&[0], &bytes[..]].concat()[1..]), Some(snapshot));
    for place in 0..bytes.len() {
        let mut flipped = bytes.clone();
        flipped[place] ^= 1 << (place % 8);
        assert_eq!(Snapshot::thaw(&flipped), None, "byte {place}");
        assert_eq!(Snapshot::thaw(&bytes[..place]), None, "cut at {place}");
    }
}
