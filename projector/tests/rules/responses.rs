//! One-shot consumption, and what a response puts in scope.

use crate::prelude::*;

#[test]
fn an_answer_delivered_twice_does_not_approve_the_next_gate() {
    let mut s = Scenario::new();
    s.declare("legal", approval()).declare("release", approval());
    s.begin("legal").respond(1, Response::Approve).begin("release").respond(1, Response::Approve);
    assert_eq!(s.state().open_gates(), [2]);
    assert_eq!(s.step("legal").phase, Phase::Done(Some(digest("proposal")), Completion::Approved));
    history!(s, "With two approvals in a row, a duplicate of the first answer leaves the second open.");
}

#[test]
fn an_answer_to_an_unknown_gate_is_not_kept_for_later() {
    let mut s = Scenario::new();
    s.declare("legal", approval()).declare("release", approval());
    s.respond(1, Response::Approve).refused();
    s.begin("legal").respond(2, Response::Approve).refused();
    s.begin("release");
    assert_eq!(s.state().open_gates(), [1, 2]);
    history!(
        s,
        "An early answer is refused with the open gates listed, and its gate later opens unanswered."
    );
}

#[test]
fn an_answer_sent_again_after_a_resume_runs_nothing_twice() {
    let mut s = one_attempt();
    s.fails("fetch", transient("HTTP 503")).release().respond(1, Response::Retry);
    s.drive().respond_as("ben", 1, Response::Retry).fails("fetch", transient("HTTP 503"));
    s.crash().respond(1, Response::Retry).begin("fetch").refused();
    assert_eq!((s.executions("fetch"), s.state().open_gates()), (2, vec![2]));
    history!(s, "The same response succeeds and changes nothing, whoever sends it, before or after its use.");
}

#[test]
fn the_loser_of_a_race_is_told_who_won() {
    let mut s = Scenario::new();
    s.fails("pick", data_gap(&["orders"])).respond_as("ana", 1, provide("orders", "17"));
    s.respond_as("ben", 1, Response::Reject).refused();
    let late = s.note("ben's orders differ").respond_as("ben", 1, provide("orders", "18")).refused();
    assert!(matches!(late, Refusal::Answered { by, .. } if by == "ana"));
    history!(s, "A gate takes one response, and refuses another kind or other content.");
}

#[test]
fn a_crash_neither_loses_a_response_nor_uses_it_twice() {
    let mut s = one_attempt();
    s.fails("fetch", transient("HTTP 503")).respond(1, Response::Retry).crash().begin("fetch");
    let events = &s.commits().last().unwrap().events;
    assert!(matches!(events[..], [Event::Consumed { gate: 1 }, Event::AttemptStarted { .. }]));
    s.crash().begin("fetch").refused();
    assert_eq!(s.executions("fetch"), 2);
    history!(s, "A response is consumed in the commit that starts its attempt.");
}

#[test]
fn a_response_is_not_consumed_while_the_run_is_over_budget() {
    let mut s = Scenario::with(Budget { attempts: 1, cost: Some(cost("1")), ..Budget::default() });
    s.begin("ask").charge("ask", "1").fail("ask", transient("HTTP 503"));
    s.respond(1, Response::Retry).begin("ask");
    assert_eq!(s.gate(1).fate, Fate::Pending);
    s.respond(2, Response::Grant(cost("2"))).passes("ask");
    history!(s, "A retry does not lift the cost limit, and waits for the grant.");
}

#[test]
fn an_ending_strips_unconsumed_responses() {
    let mut s = one_attempt();
    for step in ["a", "b", "c"] {
        s.fails(step, transient("HTTP 503"));
    }
    s.release().respond(1, Response::Retry).respond(2, Response::Reject);
    s.respond(1, Response::Retry).refused();
    s.respond(3, Response::Retry).refused();
    s.respond(2, Response::Reject);
    assert_eq!([1, 2, 3].map(|gate| s.gate(gate).fate), [Fate::Stripped, Fate::Consumed, Fate::Closed]);
    history!(
        s,
        "A rejection strips a waiting response and closes the other gates, and neither takes an answer."
    );
}

#[test]
fn a_fresh_attempt_starts_at_the_first_iteration() {
    let mut s = Scenario::with(Budget { attempts: 1, iterations: 2, ..Budget::default() });
    s.fails("draft", critique("too long")).fail("draft", critique("still too long"));
    s.respond(1, instruct("one page at most")).begin("draft");
    assert_eq!((s.step("draft").iteration, &s.step("draft").critique), (1, &None));
    assert_eq!(s.state().scope(&path("draft")).instructions, ["one page at most"]);
    history!(s, "After a response the old critique is gone, and the instruction is in scope.");
}

#[test]
fn data_is_in_scope_for_its_step_and_beneath_it() {
    let mut s = with_build(Scenario::with(Budget { attempts: 1, generations: 1, ..Budget::default() }));
    s.begin("build").fails("build/pick", data_gap(&["target"])).respond(1, provide("target", "arm64"));
    s.passes("build/pick").fails("build/test", transient("no token"));
    s.respond(2, provide("token", "t1")).begin("build").passes("build/pick");
    let seen = |step| s.state().scope(&path(step)).data.into_keys().collect::<Vec<_>>().join(" ");
    let steps = ["build/pick", "build/test", "build", "builder"];
    assert_eq!(steps.map(seen), ["TARGET TOKEN", "TOKEN", "TOKEN", ""]);
    history!(s, "Data stays with its step's path into the next generation, and no sibling sees it.");
}
