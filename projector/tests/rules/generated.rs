//! Sub-workflows that are planned anew for each generation.

use crate::prelude::*;

fn with_agent(budget: Budget) -> Scenario {
    let mut scenario = Scenario::with(budget);
    scenario.declare("agent", spec(Kind::Generated));
    scenario
}

#[test]
fn a_new_name_is_no_new_budget() {
    let mut s = with_agent(Budget::default());
    for name in ["fetch", "download", "retrieve"] {
        let failure = transient(&format!("cannot {name}"));
        s.begin("agent").plan("agent", &[name]).keeps_failing(&format!("agent/{name}"), failure);
    }
    assert_eq!(["agent/fetch", "agent/download", "agent/retrieve"].map(|step| s.executions(step)), [3, 1, 1]);
    history!(s, "A generator that renames its failing step still gets five executions in all.");
}

#[test]
fn a_newcomer_parks_at_once_and_so_do_its_steps() {
    let mut s = with_agent(Budget { attempts: 2, ..Budget::default() });
    s.begin("agent").plan("agent", &["fetch"]).keeps_failing("agent/fetch", transient("HTTP 503"));
    s.declare("agent/sub", spec(Kind::Workflow)).begin("agent").plan("agent", &["sub", "sub/fetch"]);
    s.begin("agent/sub").keeps_failing("agent/sub/fetch", transient("HTTP 503"));
    assert_eq!((s.executions("agent/sub/fetch"), s.gate(1).rung), (1, Rung::Parked));
    history!(s, "A sub-workflow from a later plan has no generations, attempts or tiers to spend.");
}

#[test]
fn a_new_kind_under_an_old_name_is_no_new_budget() {
    let mut s = with_agent(Budget::default());
    s.begin("agent").plan("agent", &["fetch"]).keeps_failing("agent/fetch", transient("HTTP 503"));
    s.note("the next plan makes fetch a group").declare("agent/fetch", spec(Kind::Group));
    s.begin("agent").plan("agent", &["fetch"]).begin("agent/fetch");
    s.keeps_failing("agent/fetch/1", transient("HTTP 503"));
    assert_eq!((s.executions("agent/fetch/1"), s.gate(1).rung), (1, Rung::Parked));
    history!(s, "A later plan cannot get fresh budgets by putting new steps inside a name that it has used.");
}

#[test]
fn a_plan_may_lower_limits_but_not_raise_them() {
    let mut s = with_agent(Budget::default());
    s.declare("agent/greedy", undoable(attempts(100))).declare("agent/modest", attempts(2));
    s.begin("agent").plan("agent", &["greedy", "modest"]).passes("agent/greedy");
    s.fails("agent/modest", deterministic("no access")).respond(1, Response::Reject);
    s.undo(Some("HTTP 503")).undo(Some("HTTP 503")).undo(Some("HTTP 503")).compensate();
    assert_eq!(["agent/greedy", "agent/modest"].map(|step| s.step(step).allowance.starts), [3, 2]);
    assert_eq!(s.state().status(), Status::Rejected);
    history!(s, "A planned step that asks for 100 attempts gets the run's three, also for its compensation.");
}

#[test]
fn items_of_a_planned_group_are_no_newcomers() {
    let mut s = with_agent(Budget::default());
    s.declare("agent/each", spec(Kind::Group)).declare("agent/each/1", spec(Kind::Workflow));
    s.begin("agent").plan("agent", &["each", "each/fetch"]).begin("agent/each").begin("agent/each/1");
    s.fails("agent/each/1/fetch", transient("HTTP 503")).passes("agent/each/1/fetch");
    assert_eq!(s.step("agent/each/1/fetch").allowance.starts, 3);
    history!(s, "A plan names a group and not its items, which get the budgets of a named step.");
}

#[test]
fn an_invalid_plan_fails_its_generation() {
    let mut s = with_agent(Budget::default());
    s.fails("agent", transient("line 1: expected a table")).begin("agent").plan("agent", &["fetch"]);
    s.passes("agent/fetch").conclude("agent");
    assert_eq!((s.executions("agent"), s.step("agent/fetch").newcomer), (2, false));
    history!(
        s,
        "A generator that prints no workflow uses a generation, and its first valid plan sets the names."
    );
}

#[test]
fn a_generator_that_repeats_its_mistake_trips_the_breaker() {
    let mut s = with_agent(Budget::default());
    s.keeps_failing("agent", transient("line 1: expected a table"));
    assert_eq!((s.executions("agent"), &s.gate(1).cause), (2, &Cause::Breaker));
    history!(s, "The same invalid plan twice parks the sub-workflow.");
}

#[test]
fn a_timed_out_generator_stands_between_two_like_failures() {
    let mut s = Scenario::new();
    s.declare("agent", Spec { timeouts: vec![Span::minutes(1), Span::minutes(5)], ..spec(Kind::Generated) });
    s.fails("agent", transient("no plan")).begin("agent").wait(Span::minutes(1)).fail("agent", timeout());
    s.fails("agent", transient("no plan"));
    assert_eq!(s.gate(1).cause, Cause::GenerationsSpent { used: 3, limit: 3 });
    history!(s, "Generations one and three fail alike, but they are not in a row, so nothing trips.");
}

#[test]
fn a_resumed_plan_is_read_from_the_record() {
    let mut s = with_agent(Budget::default());
    s.begin("agent").plan("agent", &["fetch", "sum"]).passes("agent/fetch").begin("agent/sum");
    s.crash().begin("agent").passes("agent/sum").conclude("agent");
    assert_eq!((s.executions("agent"), s.step("agent").plan), (1, Some(Digest::of(["fetch", "sum"]))));
    history!(s, "After a crash the generator does not run again, and the lost step enters again.");
}
