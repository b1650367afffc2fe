//! Sleeps, messages and skipped steps.

use crate::prelude::*;

fn took(scenario: &Scenario, step: &str) -> Option<Digest> {
    let Phase::Done(artifact, _) = scenario.step(step).phase else { panic!("{step} has not completed") };
    artifact
}

#[test]
fn a_sleep_ends_when_it_first_said() {
    let mut s = Scenario::new();
    let due = s.now() + Span::days(3);
    s.declare("nap", spec(Kind::Sleep(Span::days(3)))).begin("nap").wait(Span::days(1)).crash();
    s.declare("nap", spec(Kind::Sleep(Span::seconds(1)))).begin_now("nap");
    assert_eq!(s.refused(), Refusal::NotDue { at: due, wait: Span::days(2) });
    assert_eq!(s.state().waits(), [Wait { step: path("nap"), awaited: Awaited::Sleep, until: Some(due) }]);
    s.begin("nap").finish();
    assert_eq!((s.now(), s.state().spent.attempts), (due, 0));
    history!(s, "Neither a crash nor an edit moves the end of a sleep.");
}

#[test]
fn a_sleep_past_the_deadline_is_refused_at_once() {
    let mut s = Scenario::new();
    s.wait(Span::days(5)).declare("nap", spec(Kind::Sleep(Span::days(2)))).begin("nap");
    assert!(s.refused().to_string().contains("2d left of its budget `timeout` of 7d"));
    assert!(s.state().steps.is_empty());
    s.declare("nap", spec(Kind::Sleep(Span(Span::days(2).0 - 1)))).begin("nap").begin("nap").finish();
}

#[test]
fn messages_are_taken_once_and_in_order() {
    let mut s = Scenario::new();
    for step in ["first", "second", "third"] {
        s.declare(step, receive("paid", None, false));
    }
    s.message("paid", "a", Some("k")).message("other", "x", None).message("paid", "again", Some("k"));
    s.message("paid", "b", None).begin("first").begin("second").begin("third").begin("third");
    assert!(matches!(s.refused(), Refusal::NoMessage { until: None, .. }));
    s.release().message("other", "y", None);
    assert!(!s.state().is_ready());
    s.message("paid", "c", None);
    assert!(s.state().is_ready());
    s.drive().begin("third").finish();
    assert_eq!(
        ["first", "second", "third"].map(|step| took(&s, step)),
        ["a", "b", "c"].map(|it| Some(digest(it)))
    );
    s.message("paid", "a", Some("k")).message("paid", "late", None);
    assert_eq!((s.refused(), s.state().messages_held()), (Refusal::Ended(Status::Completed), 0));
    history!(
        s,
        "Messages are held in order, a repeated key changes nothing, and the ending strips the rest."
    );
}

#[test]
fn a_message_answers_no_gate() {
    let mut s = Scenario::new();
    s.declare("ok", approval()).begin("ok").release().message("ok", "approve", None);
    assert_eq!((s.state().open_gates(), s.state().is_ready()), (vec![1], false));
}

#[test]
fn a_run_holds_only_so_many_messages() {
    let mut s = Scenario::new();
    for _ in 0..MOST_MESSAGES {
        s.message("paid", "a", None);
    }
    assert_eq!(s.message("other", "b", None).refused(), Refusal::TooManyMessages(MOST_MESSAGES));
    s.declare("take", receive("paid", None, false)).begin("take").message("other", "b", None);
    assert_eq!(s.state().messages_held(), MOST_MESSAGES);
}

#[test]
fn a_timeout_does_not_depend_on_when_a_driver_looks() {
    for (sent_after, taken) in [(Span::hours(1), Some(digest("a"))), (Span(Span::hours(1).0 + 1), None)] {
        let mut s = Scenario::new();
        s.declare("wait", receive("paid", Some(Span::hours(1)), false)).begin("wait");
        s.wait(sent_after).message("paid", "a", None).wait(Span::days(1)).begin("wait");
        assert_eq!((took(&s, "wait"), s.state().messages_held()), (taken, usize::from(taken.is_none())));
    }
}

#[test]
fn a_required_message_that_does_not_come_is_a_data_gap() {
    let mut s = Scenario::new();
    s.declare("wait", receive("paid", Some(Span::hours(1)), true)).begin("wait").begin("wait");
    assert_eq!(s.gate(1).offers, [Offer::Provide, Offer::Fixed, Offer::AcceptGap, Offer::Reject]);
    s.respond(1, fixed("asked again")).begin("wait").begin("wait");
    assert!(matches!(s.respond(2, provide("other", "x")).refused(), Refusal::Disguised { .. }));
    let mut late = s.clone();
    late.message("paid", "late", None).respond(2, fixed("it came")).begin("wait");
    assert_eq!(took(&late, "wait"), Some(digest("late")));
    s.respond(2, provide("paid", "by hand")).begin("wait");
    assert_eq!(took(&s, "wait"), Some(digest("by hand")));
    history!(s, "At the timeout of a file's receive, a person may wait again or provide the message.");
}

#[test]
fn waits_keep_their_results_and_times_through_a_new_generation() {
    let mut s = with_build(one_attempt());
    s.declare("build/paid", receive("paid", None, false))
        .declare("build/nap", spec(Kind::Sleep(Span::hours(2))));
    let due = s.now() + Span::hours(2);
    s.message("paid", "a", None)
        .message("paid", "b", None)
        .begin("build")
        .begin("build/paid")
        .begin("build/nap");
    regenerate(&mut s).begin("build/paid").begin("build/nap").begin("build/nap");
    assert_eq!(s.now(), due);
    regenerate(&mut s).begin("build/paid").begin("build/nap");
    assert_eq!((took(&s, "build/paid"), took(&s, "build/nap")), (Some(digest("a")), None));
    assert_eq!((s.state().messages_held(), s.state().waits()), (1, vec![]));
    history!(s, "A new generation neither takes another message nor sleeps again.");
}

#[test]
fn a_skipped_step_spends_nothing_and_asks_nobody() {
    let mut s = Scenario::new();
    s.declare("ok", Spec { is_skipped: true, ..approval() });
    s.declare("pay", Spec { is_skipped: true, ..undoable(irreversible()) }).begin("ok").begin("pay").finish();
    assert_eq!(s.step("ok").phase, Phase::Done(None, Completion::Skipped));
    assert_eq!((s.state().gates.size(), s.state().undos.size(), s.state().spent.attempts), (0, 0, 0));
}

#[test]
fn a_sleep_that_is_skipped_or_has_begun_is_not_held_to_the_deadline_again() {
    let mut s = with_build(one_attempt());
    s.declare("never", Spec { is_skipped: true, ..spec(Kind::Sleep(Span::days(9))) }).begin("never");
    s.declare("build/nap", spec(Kind::Sleep(Span::days(6)))).begin("build").begin("build/nap");
    regenerate(s.wait(Span::days(2))).begin_now("build/nap");
    assert!(matches!(s.step("build/nap").phase, Phase::Asleep(_)));
}

#[test]
fn a_receive_whose_time_ran_out_in_an_earlier_generation_does_not_listen_again() {
    let mut s = with_build(one_attempt());
    s.declare("build/hear", receive("news", Some(Span::hours(1)), true)).begin("build").begin("build/hear");
    regenerate(s.wait(Span::hours(2))).begin_now("build/hear");
    let failed = &s.step("build/hear").failures[0];
    assert_eq!((failed.attempt, failed.failure.kind), (1, FailureKind::DataGap));
}
