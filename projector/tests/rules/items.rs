//! Items are known by their values, and not by their places.

use crate::prelude::*;

const GROUP: &str = "build/bill";

fn listing(scenario: Scenario, values: &[&str]) -> Scenario {
    let mut s = with_build(scenario);
    s.declare(GROUP, spec(Kind::Group)).begin("build").begin(GROUP).list(GROUP, values);
    s
}

fn numbers(scenario: &Scenario, values: &[&str]) -> Option<Vec<u32>> {
    let ids: Vec<_> = values.iter().map(|value| digest(value)).collect();
    scenario.state().item_numbers(&path(GROUP), &ids)
}

#[test]
fn an_item_keeps_its_number_when_the_list_is_reordered() {
    let mut s = listing(one_attempt(), &["ana", "ben"]);
    s.passes("build/bill/1").fails("build/bill/2", data_gap(&["card"])).respond(1, provide("card", "4242"));
    regenerate(&mut s).begin(GROUP).list(GROUP, &["ben", "ana"]);
    assert_eq!(numbers(&s, &["ben", "ana"]), Some(vec![2, 1]));
    s.passes("build/bill/2").passes("build/bill/1");
    assert_eq!(keys(&s, "build/bill/1"), [0, 0]);
    let has_card = |item| s.state().scope(&path(item)).data.contains_key("CARD");
    assert_eq!([has_card("build/bill/1"), has_card("build/bill/2")], [false, true]);
    history!(s, "Ana stays item 1 with her key, and Ben stays item 2 with his data.");
}

#[test]
fn equal_items_are_told_apart_by_occurrence() {
    let mut s = listing(one_attempt(), &["ana", "ben", "ana"]);
    assert_eq!(numbers(&s, &["ana", "ana", "ben"]), Some(vec![1, 3, 2]));
    assert_eq!(numbers(&s, &["ana", "ana", "ana"]), None);
    regenerate(&mut s).begin(GROUP).list(GROUP, &["ana", "ana", "ana"]);
    assert_eq!(numbers(&s, &["ana", "ana", "ana"]), Some(vec![1, 3, 4]));
}

#[test]
fn an_item_that_the_first_list_lacked_begins_with_its_budgets_spent() {
    let mut s = listing(Scenario::new(), &["ana", "ben"]);
    s.passes("build/bill/1");
    regenerate(&mut s).begin(GROUP).list(GROUP, &["cyd", "ben"]);
    assert_eq!(numbers(&s, &["cyd", "ben"]), Some(vec![3, 2]));
    s.fails("build/bill/3", transient("HTTP 503")).fails("build/bill/2", transient("HTTP 503"));
    assert_eq!((s.step("build/bill/3").phase, s.gate(1).rung), (Phase::Gated(1), Rung::Parked));
    assert!(matches!(s.step("build/bill/2").phase, Phase::Backoff(_)));
    history!(s, "Cyd is new and parks after one attempt. Ben was listed at first, though he never started.");
}

#[test]
fn a_dropped_item_holds_nothing_up_and_keeps_its_number() {
    let mut s = listing(one_attempt(), &["ana", "ben"]);
    s.passes("build/bill/1");
    regenerate(&mut s).begin(GROUP).list(GROUP, &["ben"]).passes("build/bill/2").conclude(GROUP);
    regenerate(&mut s).begin(GROUP).list(GROUP, &["ben", "ana"]).passes("build/bill/1");
    assert_eq!(numbers(&s, &["ben", "ana"]), Some(vec![2, 1]));
    assert!(!s.step("build/bill/1").newcomer);
}

#[test]
fn an_empty_list_is_a_first_list() {
    let mut s = listing(one_attempt(), &[]);
    assert_eq!(numbers(&s, &[]), Some(Vec::new()));
    regenerate(&mut s).begin(GROUP).list(GROUP, &["ana"]).begin("build/bill/1");
    assert!(s.step("build/bill/1").newcomer);
}

#[test]
fn an_item_is_labelled_by_the_list_that_first_held_it() {
    let mut s = listing(one_attempt(), &["ana", "ben"]);
    regenerate(&mut s).begin(GROUP).list(GROUP, &["cyd", "ben"]);
    let listed = |item| s.state().listed(&path(item));
    let first = Listed { labels: Some(Digest::of(["ana", "ben"])), place: 1, added_later: false };
    let later = Listed { labels: Some(Digest::of(["cyd", "ben"])), place: 0, added_later: true };
    assert_eq!(
        [listed("build/bill/2"), listed("build/bill/3"), listed(GROUP)],
        [Some(first), Some(later), None]
    );
}

#[test]
fn only_an_open_group_takes_a_list() {
    let mut s = listing(one_attempt(), &[]);
    s.conclude(GROUP);
    for step in ["build", GROUP, "unknown"] {
        assert_eq!(s.list(step, &["ana"]).refused(), Refusal::GenerationOver(path(step)));
    }
}

#[test]
fn items_that_were_known_by_place_keep_their_numbers_and_keys() {
    let mut s = with_build(one_attempt());
    s.under_rules(1).declare(GROUP, spec(Kind::Group)).begin("build").begin(GROUP);
    s.feed("build/bill/1", "the whole list").passes("build/bill/1").passes("build/bill/2");
    s.makes("build/list", "ana, ben");
    regenerate(&mut s).under_rules(2).makes("build/list", "ana").begin(GROUP).list(GROUP, &["ana"]);
    s.feed("build/bill/1", "ana").passes("build/bill/1");
    assert_eq!(keys(&s, "build/bill/1"), [0, 0]);
    regenerate(&mut s).begin(GROUP).list(GROUP, &["cyd", "ana"]);
    assert_eq!(numbers(&s, &["cyd", "ana"]), Some(vec![3, 1]));
}
