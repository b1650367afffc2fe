//! Each budget, and the rules that hold for all of them.

use crate::prelude::*;

fn with_cost(limit: &str) -> Scenario {
    Scenario::with(Budget { cost: Some(cost(limit)), ..Budget::default() })
}

fn waits(scenario: &Scenario) -> Vec<Span> {
    let wait = |event: &Event| if let Event::Scheduled { wait, .. } = event { Some(*wait) } else { None };
    scenario.events().filter_map(wait).collect()
}

#[test]
fn spent_iterations_fail_the_attempt_with_the_last_critique() {
    let mut s = Scenario::new();
    s.fails("draft", critique("too long")).fail("draft", critique("no title"));
    s.fail("draft", critique("wrong tone")).fails("draft", critique("a typo")).complete("draft");
    assert_eq!(s.step("draft").failures[0].failure.message, "wrong tone");
    assert_eq!((s.step("draft").used, s.step("draft").iteration), (2, 2));
    history!(s, "Three critiques use up one attempt, and the next attempt has three iterations of its own.");
}

#[test]
fn spent_attempts_begin_the_ladder() {
    let mut s = Scenario::new();
    s.keeps_failing("fetch", transient("HTTP 503")).begin("fetch").refused();
    assert_eq!((s.executions("fetch"), s.state().status()), (3, Status::Escalated));
    history!(s, "A step that keeps failing runs three times, and then waits for a person.");
}

#[test]
fn a_response_pays_for_one_attempt_and_resets_nothing() {
    let mut s = Scenario::new();
    s.keeps_failing("fetch", transient("HTTP 503"));
    for gate in 1..=3 {
        s.respond(gate, Response::Retry).keeps_failing("fetch", transient("HTTP 503"));
    }
    assert_eq!((s.executions("fetch"), s.step("fetch").escalations), (6, 2));
    history!(s, "Each retry buys one attempt, and once two tiers are used the gate parks.");
}

#[test]
fn an_edited_workflow_cannot_raise_a_limit() {
    let mut s = Scenario::new();
    s.declare("fetch", attempts(2)).fails("fetch", transient("HTTP 503")).release().drive();
    s.send(Command::Reload { driver: 2, workflow: digest("edited"), tiers: Vec::new() });
    s.note("the file now says attempts = 9").declare("fetch", attempts(9));
    s.keeps_failing("fetch", transient("HTTP 503"));
    assert_eq!(s.executions("fetch"), 2);
    history!(s, "A step keeps the limit that it started with, whatever an edit says.");
}

#[test]
fn an_edited_workflow_can_lower_a_limit() {
    let mut s = Scenario::new();
    s.fails("fetch", transient("HTTP 503")).note("the file now says attempts = 1");
    s.declare("fetch", attempts(1)).begin("fetch");
    assert_eq!((s.executions("fetch"), s.state().status()), (1, Status::Escalated));
    history!(s, "A limit that is lowered during a backoff stops the attempt that was scheduled.");
}

#[test]
fn a_limit_of_zero_is_refused() {
    let mut s = Scenario::unstarted();
    assert_eq!(s.drive().refused(), Refusal::NotStarted);
    let budget = Budget { generations: 0, ..Budget::default() };
    assert_eq!(s.start(Setup { budget, ..Setup::default() }).refused(), Refusal::Zero("generations"));
    s.start(Setup::default()).drive().declare("fetch", attempts(0));
    assert_eq!(s.begin("fetch").refused(), Refusal::Zero("attempts"));
}

#[test]
fn nested_limits_add_and_never_multiply() {
    let mut s = with_build(Scenario::new());
    for message in ["HTTP 500", "HTTP 502", "HTTP 503"] {
        failing_generation(&mut s, transient(message));
    }
    assert_eq!((s.executions("build/test"), most_starts(3, 3)), (5, 5));
    assert_eq!(s.gate(1).cause, Cause::GenerationsSpent { used: 3, limit: 3 });
    history!(s, "Three attempts inside three generations make five executions, not nine.");
}

#[test]
fn backoff_doubles_up_to_five_minutes() {
    let mut s = Scenario::with(Budget { attempts: 7, backoff: Span::seconds(30), ..Budget::default() });
    s.keeps_failing("fetch", transient("HTTP 503"));
    assert_eq!(waits(&s).len(), 6);
    for (wait, least) in waits(&s).into_iter().zip([30, 60, 120, 240, 240, 240].map(Span::seconds)) {
        assert!(least <= wait && wait.0 < least.0 * 5 / 4 && wait <= Span::minutes(5), "{wait}");
    }
    history!(s, "Waits double, with up to a quarter of jitter, and stay under five minutes.");
}

#[test]
fn jitter_depends_on_the_run_alone() {
    let jittered = |run: &str| {
        let mut s = Scenario::unstarted();
        s.send(Command::Start { run: run.parse().unwrap(), setup: Setup::default() });
        waits(s.drive().keeps_failing("fetch", transient("HTTP 503")))
    };
    assert_eq!(jittered("one"), jittered("one"));
    assert_ne!(jittered("one"), jittered("two"));
}

#[test]
fn a_restart_neither_skips_nor_restarts_a_wait() {
    let mut s = Scenario::new();
    s.fails("fetch", RecordedFailure { retry_after: Some(Span::minutes(10)), ..transient("HTTP 429") });
    let early = s.wait(Span::minutes(4)).crash().begin_now("fetch").refused();
    assert!(matches!(early, Refusal::NotDue { wait, .. } if wait == Span::minutes(6)));
    s.wait(Span::minutes(6)).begin_now("fetch");
    history!(s, "The failure's retry_after sets the due time, which a new driver keeps to.");
}

#[test]
fn a_wait_past_the_deadline_begins_the_ladder() {
    let mut s = Scenario::with(Budget { timeout: Span::hours(1), ..Budget::default() });
    s.fails("fetch", RecordedFailure { retry_after: Some(Span::hours(2)), ..transient("HTTP 429") });
    assert_eq!(s.gate(1).cause, Cause::PastDeadline { wait: Span::hours(2), left: Span::hours(1) });
    history!(s, "An attempt that could only start after the deadline is not waited for.");
}

#[test]
fn sub_workflows_spend_from_one_cost_limit() {
    let mut s = with_cost("1.00");
    s.declare("left", spec(Kind::Workflow)).declare("right", spec(Kind::Workflow));
    s.begin("left").begin("right").begin("left/ask").begin("right/ask");
    s.charge("left/ask", "0.60").complete("left/ask").charge("right/ask", "0.60").complete("right/ask");
    s.begin("left/sum").begin("right/sum").refused();
    assert_eq!((s.state().spent.cost, s.state().open_gates()), (cost("1.20"), vec![1]));
    history!(s, "The run has one total, and one over-budget gate for all its branches.");
}

#[test]
fn a_grant_keeps_the_finished_work() {
    let mut s = with_cost("2.00");
    s.begin("research").charge("research", "2.00").complete("research").begin("publish");
    s.respond(1, Response::Grant(cost("2.00"))).refused();
    s.respond(1, Response::Grant(cost("3.00"))).passes("publish").finish();
    assert_eq!((s.executions("research"), s.executions("publish")), (1, 1));
    assert_eq!(s.state().cost_left(), Some(cost("1.00")));
    history!(s, "The cost limit is reached a step before the end, and a person grants more.");
}

#[test]
fn an_attempt_pauses_between_iterations_until_a_grant() {
    let mut s = with_cost("1.00");
    s.declare("draft", Spec { timeouts: vec![Span::minutes(5)], ..Spec::default() });
    s.begin("draft").wait(Span::minutes(2)).charge("draft", "1.50").fail("draft", critique("too long"));
    s.release().wait(Span::hours(1)).respond(1, Response::Grant(cost("5"))).drive().begin("draft");
    assert_eq!(s.step("draft").phase, Phase::Running(Some(s.now() + Span::minutes(3))));
    assert_eq!((s.executions("draft"), s.step("draft").critique.as_deref()), (1, Some("too long")));
    history!(s, "An attempt that runs over budget goes on after a grant, with its critique and its time.");
}

#[test]
fn a_paused_attempt_keeps_to_a_lowered_limit() {
    let mut s = with_cost("1.00");
    s.begin("draft").charge("draft", "1.50").fail("draft", critique("too long"));
    let limits = Limits { iterations: Some(1), ..Limits::default() };
    s.note("the file now says iterations = 1").declare("draft", Spec { limits, ..Spec::default() });
    s.respond(1, Response::Grant(cost("5"))).begin("draft");
    assert_eq!((s.step("draft").iteration, s.step("draft").failures.len()), (1, 1));
    history!(s, "A paused attempt whose iterations were lowered fails with its last critique.");
}

#[test]
fn an_unreported_cost_is_unknown_and_a_report_never_refunds() {
    let mut s = Scenario::new();
    s.passes("silent").begin("free").charge("free", "0").complete("free");
    s.begin("ask").charge("ask", "0.40").charge("ask", "0.40").charge("ask", "0.10").charge("ask", "0.50");
    assert_eq!(s.state().spent, Spent { cost: cost("0.50"), attempts: 3, paid_by_waits: 0 });
    history!(s, "Costs are running totals: a repeated or lower one charges nothing, and none is not zero.");
}
