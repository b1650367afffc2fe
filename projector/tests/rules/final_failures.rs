//! Steps that do not escalate.

use crate::prelude::*;

const FINAL: Phase = Phase::Done(None, Completion::GaveUp);

fn unescalated(spec: Spec) -> Spec {
    Spec { gives_up: true, ..spec }
}

#[test]
fn every_failure_gate_becomes_final() {
    let failures = [
        (transient("500"), 3),
        (deterministic("400"), 1),
        (timeout(), 1),
        (data_gap(&["a"]), 1),
        (unavailable("503"), 1),
    ];
    for (failure, attempts) in failures {
        let mut s = Scenario::new();
        s.declare("ask", unescalated(Spec::default())).keeps_failing("ask", failure).finish();
        assert_eq!((s.step("ask").phase, s.executions("ask"), s.state().gates.size()), (FINAL, attempts, 0));
    }
}

#[test]
fn doubt_cost_and_approvals_still_go_to_a_person() {
    let mut s = Scenario::with(Budget { cost: Some(cost("1")), ..Budget::default() });
    s.declare("pay", unescalated(irreversible())).declare("ok", unescalated(approval()));
    s.declare("more", unescalated(Spec::default()));
    s.begin("pay").charge("pay", "2").fail("pay", transient("500")).begin("ok").begin("more");
    let diagnoses = [1, 2, 3].map(|gate| s.gate(gate).diagnosis);
    assert_eq!(diagnoses, [Diagnosis::InDoubt, Diagnosis::Approval, Diagnosis::OverBudget]);
}

#[test]
fn a_final_failure_leaves_its_generation_standing_unless_it_is_not_caught() {
    let mut s = with_build(Scenario::new());
    s.declare("build/ask", unescalated(Spec::default()))
        .begin("build")
        .keeps_failing("build/ask", transient("500"));
    let give_up = |origin| Command::GiveUp { driver: 1, step: path("build"), origin: path(origin) };
    s.passes("build/other").send(give_up("build/other"));
    assert_eq!(s.refused(), Refusal::Unfinished(path("build/other")));
    s.send(give_up("build/ask")).finish();
    assert_eq!((s.step("build").phase, s.executions("build")), (FINAL, 1));
    assert_eq!(s.state().origin_of_failure(&path("build")), &path("build/ask"));
    history!(s, "A final failure that a sub-workflow does not catch becomes that sub-workflow's own.");
}

#[test]
fn a_sub_workflow_cannot_end_on_a_failure_outside_it() {
    let mut s = with_build(Scenario::new());
    s.declare("ask", unescalated(Spec::default())).fails("ask", deterministic("no")).begin("build");
    s.send(Command::GiveUp { driver: 1, step: path("build"), origin: path("ask") });
    assert_eq!(s.refused(), Refusal::Unfinished(path("ask")));
}
