//! Tiers, the park, and signals.

use crate::prelude::*;

const GATE: About = About::Gate(1);

/// A gate on the first of two tiers, each of which signals.
fn signalling() -> Stage {
    let tiers = [10, 30].map(|minutes| Tier { wait: Span::minutes(minutes), notify: true }).to_vec();
    let mut stage = Stage::set_up(Setup { tiers, on_end: true, ..Setup::default() });
    stage.fails("lint", deterministic("no config"));
    stage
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

#[test]
fn a_signal_is_tried_three_times_and_the_gate_stays_answerable() {
    let mut s = signalling();
    for _ in 0..3 {
        s.signal(GATE, Some("mail server down"));
    }
    s.signal(GATE, None).refused();
    s.respond(1, fixed("added a config")).passes("lint");
    assert_eq!((s.gate(1).signal.tries, s.gate(1).signal.error.as_deref()), (3, Some("mail server down")));
    history!(s, "Failed signals are recorded, and a person can answer all the same.");
}

#[test]
fn a_signal_whose_sender_died_is_sent_again() {
    let mut s = signalling();
    let sender: Lease = "p1".parse().unwrap();
    s.send(Command::Signal { about: GATE, sender: sender.clone() }).note("p1 starts to send the signal");
    s.signal(GATE, None).refused();
    s.crash().send(Command::Signalled { about: GATE, sender, error: Some("its sender died".into()) });
    s.signal(GATE, None);
    assert_eq!((s.gate(1).signal.tries, s.gate(1).signal.due), (2, None));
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
    assert_eq!((s.state().farewell.tries, s.state().next_duty()), (1, None));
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
    let mut s = Stage::new();
    s.declare("review", approval()).begin("review").wait(Span::days(6)).climb(1).refused();
    s.finish().refused();
    s.wait(Span::days(1)).send(Command::Expire);
    assert_eq!((s.step("review").completions, s.step("review").escalations), (0, 0));
    assert_eq!(s.state().status(), Status::TimedOut);
    history!(s, "An approval parks straight away, and if nobody answers, the run times out.");
}

#[test]
fn other_branches_carry_on_past_a_gate() {
    let mut s = Stage::new();
    s.begin("lint").begin("test").begin("docs").fail("lint", deterministic("no config"));
    s.complete("test").passes("pack").fail("docs", data_gap(&["version"]));
    assert_eq!(s.state().open_gates(), [1, 2]);
    s.respond(2, Response::AcceptGap).finish().refused();
    s.respond(1, fixed("added a config")).passes("lint").finish();
    history!(s, "Several steps run at once, each with a gate of its own, and the run ends after all.");
}
