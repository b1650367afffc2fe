//! Reservations under a run's cost limit, and work that goes on spending.

use crate::prelude::*;

fn under(limit: &str) -> Scenario {
    Scenario::with(Budget { cost: Some(cost(limit)), ..Budget::default() })
}

fn costing(most: &str) -> Spec {
    Spec { share: Share { cost: Some(cost(most)), ..Share::default() }, ..Spec::default() }
}

fn kin() -> Spec {
    Spec { share: Share { kin: Some(kin_of_calls("ask")), ..Share::default() }, ..Spec::default() }
}

#[test]
fn work_that_does_not_fit_waits_for_running_work_and_only_then_asks() {
    let mut s = under("20");
    for step in ["a", "b", "c", "d"] {
        s.declare(step, costing("9"));
    }
    assert_eq!(s.begin("a").begin("b").begin("c").refused(), Refusal::AwaitsSettling);
    s.charge("a", "2").complete("a").begin("c").charge("b", "9").complete("b");
    assert_eq!(s.state().reserved(), cost("9"));
    s.charge("c", "1").complete("c").begin("d");
    assert_eq!(
        s.gate(1).cause,
        Cause::WouldExceed { spent: cost("12"), needs: cost("9"), limit: cost("20") }
    );
    history!(
        s,
        "Reservations that fit exactly start. The gate opens only once no running work could leave room."
    );
}

#[test]
fn the_first_of_its_kin_runs_alone_and_the_dearest_sets_the_estimate() {
    let mut s = under("100");
    s.declare("a", kin()).declare("b", kin()).declare("c", kin()).begin("a").begin("other");
    assert_eq!(s.begin("b").refused(), Refusal::AwaitsEstimate(kin_of_calls("ask")));
    s.charge("a", "9").complete("a").begin("b").charge("b", "4").complete("b").begin("c");
    assert_eq!(s.state().reserved(), cost("9"));
}

#[test]
fn a_lost_iteration_forfeits_its_reservation_only_if_it_reported_nothing() {
    let mut s = under("100");
    s.declare("silent", costing("9")).declare("spoke", costing("9")).declare("failed", costing("9"));
    s.fails("failed", transient("HTTP 500")).begin("silent").begin("spoke").charge("spoke", "2").crash();
    assert_eq!((s.state().spent.cost, s.state().reserved()), (cost("11"), Cost(0)));
    history!(s, "After a crash, a step that had reported nothing has spent all that it reserved.");
}

#[test]
fn only_a_further_charge_past_the_limit_stops_an_iteration() {
    let mut s = under("1");
    s.begin("ask").charge("ask", "1").charge("ask", "2").charge("ask", "2");
    assert!(!s.step("ask").has_overspent);
    s.charge("ask", "3").fail("ask", transient("it was signalled"));
    assert_eq!((s.step("ask").phase, s.gate(1).diagnosis), (Phase::Unfunded, Diagnosis::OverBudget));
    s.respond(1, Response::Grant(cost("10"))).begin("ask").charge("ask", "1").complete("ask");
    assert_eq!((s.step("ask").used, s.state().spent.cost), (1, cost("4")));
    history!(
        s,
        "A step that is stopped for cost has not failed, and a grant starts it again in the same attempt."
    );
}

#[test]
fn an_irreversible_step_is_not_stopped_and_one_that_has_landed_is_in_doubt() {
    let mut s = under("1");
    s.declare("pay", Spec { irreversible: true, ..Spec::default() }).begin("pay").begin("post").land("post");
    s.charge("pay", "2").charge("pay", "3").charge("post", "1").fail("post", transient("it was signalled"));
    assert!(!s.step("pay").has_overspent);
    assert_eq!(s.gate(1).diagnosis, Diagnosis::InDoubt);
}

#[test]
fn a_sub_workflow_opens_though_running_work_has_reserved_all_there_is() {
    let mut s = with_build(under("9"));
    s.declare("a", costing("9")).begin("a").begin("build");
    assert_eq!(s.step("build").phase, Phase::Open);
}

#[test]
fn a_job_that_is_stopped_for_cost_starts_again_unless_it_has_left_work() {
    for (tree, diagnosis) in [("clean", Diagnosis::OverBudget), ("changed", Diagnosis::InDoubt)] {
        let mut s = under("1");
        s.declare("fix", job(two_engines())).begin("fix").survey("fix", "clean").charge("fix", "2");
        s.late(Interruption::OverBudget).report("fix", word(Category::Died, tree));
        assert_eq!(s.gate(1).diagnosis, diagnosis);
    }
}

#[test]
fn a_killed_command_and_an_engine_that_dies_forfeit_their_reservations() {
    let mut s = under("100");
    s.declare("killed", costing("9"))
        .declare("fix", Spec { share: costing("5").share, ..job(two_engines()) });
    s.fails("killed", RecordedFailure { detail: Some(Detail::Killed), ..transient("signal 9") });
    s.dispatch("fix", Category::Died).dispatch("fix", Category::Refused);
    assert_eq!(s.state().spent.cost, cost("14"));
}
