//! Tiers, the park, and signals.

use crate::prelude::*;

const GATE: About = About::Gate(1);

/// A gate on the first of two tiers, each of which signals.
fn signalling() -> Scenario {
    let tiers = [10, 30].map(|minutes| Tier { wait: Span::minutes(minutes), notify: true }).to_vec();
    let mut scenario = Scenario::set_up(Setup { tiers, on_end: true, ..Setup::default() });
    scenario.fails("lint", deterministic("no config"));
    scenario
}

#[test]
fn an_unanswered_gate_climbs_to_the_park() {
    let mut s = signalling();
    s.signal(GATE, None).wait(Span::minutes(9)).climb(1).refused();
    s.wait(Span::minutes(1)).climb(1).signal(GATE, None).wait(Span::minutes(30)).climb(1).signal(GATE, None);
    s.wait(Span::days(1)).climb(1).refused();
    assert_eq!((s.state().open_gates(), s.gate(1).rung, s.executions("lint")), (vec![1], Rung::Parked, 1));
    history!(s, "The same gate passes through each tier and parks, with a signal at every rung.");
}

#[test]
fn no_tier_is_spent_unseen() {
    let mut s = signalling();
    s.release().wait(Span::days(1)).climb(1).refused();
    s.signal(GATE, None).climb(1).refused();
    s.wait(Span::minutes(10)).climb(1).climb(1).refused();
    assert_eq!(s.gate(1).rung, Rung::Tier { tier: 2, of: 2, wait: Span::minutes(30) });
    history!(s, "After a day with nobody watching, a tier's wait still runs from its signal.");
}

/// Fails this many tries at a signal.
fn outage(scenario: &mut Scenario, about: About, tries: u32) -> &mut Scenario {
    for _ in 0..tries {
        scenario.signal(about, Some("mail server down"));
    }
    scenario
}

#[test]
fn a_signal_is_tried_twelve_times_and_the_gate_stays_answerable() {
    let mut s = signalling();
    outage(&mut s, GATE, 12).signal(GATE, None).refused();
    s.respond(1, fixed("added a config")).passes("lint");
    assert_eq!(
        (s.gate(1).notification.tries, s.gate(1).notification.error.as_deref()),
        (12, Some("mail server down"))
    );
    history!(s, "Failed signals are recorded, and a person can answer all the same.");
}

#[test]
fn a_tiers_wait_starts_at_the_third_failure_and_the_gate_climbs_while_tries_remain() {
    let mut s = signalling();
    outage(&mut s, GATE, 2).wait(Span::hours(1)).climb(1).refused();
    outage(&mut s, GATE, 1).wait(Span::minutes(9)).climb(1).refused();
    outage(&mut s, GATE, 1).wait(Span::minutes(1)).climb(1);
    assert_eq!((s.gate(1).notification.tries, s.gate(1).climb_due()), (0, None));
    history!(s, "A signal that keeps failing does not keep the next tier untold.");
}

#[test]
fn a_delivery_after_the_third_failure_does_not_start_the_wait_again() {
    let mut s = signalling();
    let due = outage(&mut s, GATE, 3).now() + Span::minutes(10);
    s.signal(GATE, None);
    assert_eq!(s.state().ladder_duties().collect::<Vec<_>>(), [(due, Duty::Climb(1))]);
}

#[test]
fn a_gate_climbs_only_between_tries_and_its_tries_end_with_its_answer() {
    let mut s = signalling();
    let sender: Lease = "p1".parse().unwrap();
    outage(&mut s, GATE, 3).wait(Span::hours(1));
    s.send(Command::Signal { about: GATE, sender: sender.clone() }).climb(1).refused();
    s.respond(1, fixed("added a config"));
    s.send(Command::Signalled { about: GATE, sender, error: Some("too late".into()) });
    assert_eq!(s.state().ladder_duties().count(), 0);
}

#[test]
fn a_run_with_no_backoff_still_spreads_the_tries_at_its_end() {
    let budget = Budget { backoff: Span(0), ..Budget::default() };
    let mut s = Scenario::set_up(Setup { budget, on_end: true, ..Setup::default() });
    let ended = s.cancel().now();
    outage(&mut s, About::End, 12).signal(About::End, None).refused();
    assert!(s.now() - ended > Span::minutes(15));
}

#[test]
fn a_runs_own_backoff_hastens_only_the_second_and_third_tries() {
    let budget = Budget { backoff: Span(0), ..Budget::default() };
    let mut s = Scenario::set_up(Setup { budget, on_end: true, ..Setup::default() });
    let ended = s.cancel().now();
    assert_eq!(outage(&mut s, About::End, 3).now(), ended);
    assert!(outage(&mut s, About::End, 1).now() - ended >= Span::seconds(4));
}

#[test]
fn rules_1_tried_a_signal_again_after_its_first_failure() {
    let mut s = signalling();
    let sender: Lease = "p1".parse().unwrap();
    s.send(Command::Signal { about: GATE, sender: sender.clone() });
    let failed = Command::Signalled { about: GATE, sender, error: Some("down".into()) };
    let events = advance_under(1, &mut s.state().clone(), &failed, s.now()).unwrap();
    assert!(matches!(events[..], [Event::SignalFailed { again: Some(_), .. }]));
}

#[test]
fn rules_1_gave_a_signal_up_at_its_third_failure() {
    let mut s = signalling();
    let sender: Lease = "p1".parse().unwrap();
    outage(&mut s, GATE, 2)
        .wait(Span::minutes(1))
        .send(Command::Signal { about: GATE, sender: sender.clone() });
    let mut state = s.state().clone();
    let failed = Command::Signalled { about: GATE, sender, error: Some("down".into()) };
    let events = advance_under(1, &mut state, &failed, s.now()).unwrap();
    assert_eq!(events, [Event::SignalFailed { about: GATE, error: "down".into(), again: None }]);
    assert_eq!(state.gates[&1].climb_due(), Some(s.gate(1).opened + Span::minutes(10)));
}

#[test]
fn a_signal_whose_sender_died_is_sent_again() {
    let mut s = signalling();
    let sender: Lease = "p1".parse().unwrap();
    s.send(Command::Signal { about: GATE, sender: sender.clone() }).note("p1 starts to send the signal");
    s.signal(GATE, None).refused();
    s.crash().send(Command::Signalled { about: GATE, sender, error: Some("its sender died".into()) });
    s.signal(GATE, None);
    assert_eq!((s.gate(1).notification.tries, s.gate(1).notification.due), (2, None));
    history!(s, "One process sends a signal at a time, and a try that was lost is made again.");
}

#[test]
fn a_response_stops_the_climb() {
    let mut s = signalling();
    s.signal(GATE, None).release().respond(1, fixed("added a config"));
    s.wait(Span::hours(2)).climb(1).refused();
    assert_eq!((s.step("lint").escalations, s.state().ladder_duties().count()), (1, 0));
    history!(s, "A response that still waits for a driver keeps its gate from climbing.");
}

#[test]
fn the_end_of_a_run_is_signalled_once() {
    let mut s = signalling();
    s.cancel().signal(GATE, None).refused();
    s.signal(About::End, None).signal(About::End, None).refused();
    assert_eq!((s.state().end_notification.tries, s.state().next_duty()), (1, None));
    history!(s, "An ended run owes no signal for its gates, and one for its end.");
}

#[test]
fn a_step_that_has_parked_parks_from_then_on() {
    let mut s = with_build(one_attempt());
    failing_generation(&mut s, transient("disk full"));
    failing_generation(&mut s, transient("disk full")).respond(1, fixed("freed 2 GB"));
    failing_generation(&mut s, transient("HTTP 503"));
    assert_eq!((s.gate(2).rung, s.step("build").escalations), (Rung::Parked, 0));
    history!(s, "After the breaker has parked a step, its unused tiers are never used.");
}

#[test]
fn silence_never_approves() {
    let mut s = Scenario::new();
    s.declare("review", approval()).begin("review").wait(Span::days(6)).climb(1).refused();
    s.finish().refused();
    s.wait(Span::days(1)).send(Command::Expire);
    assert_eq!((s.step("review").completions, s.step("review").escalations), (0, 0));
    assert_eq!(s.state().status(), Status::TimedOut);
    history!(s, "An approval parks straight away, and if nobody answers, the run times out.");
}

#[test]
fn other_branches_carry_on_past_a_gate() {
    let mut s = Scenario::new();
    s.begin("lint").begin("test").begin("docs").fail("lint", deterministic("no config"));
    s.complete("test").passes("pack").fail("docs", data_gap(&["version"]));
    assert_eq!(s.state().open_gates(), [1, 2]);
    s.respond(2, Response::AcceptGap).finish().refused();
    s.respond(1, fixed("added a config")).passes("lint").finish();
    history!(s, "Several steps run at once, each with a gate of its own, and the run ends after all.");
}
