//! A workflow that is called from another is gone through once.

use crate::prelude::*;

#[test]
fn the_steps_of_a_called_workflow_escalate_on_their_own() {
    let mut s = Scenario::new();
    s.declare("order", spec(Kind::Call)).begin("order").passes("order/mail");
    s.keeps_failing("order/ship", transient("HTTP 503"));
    assert_eq!(s.gate(1).step, path("order/ship"));
    s.respond(1, Response::Retry).passes("order/ship").conclude("order");
    assert_eq!([s.executions("order"), s.executions("order/mail")], [1, 1]);
    history!(s, "A step that is out of attempts asks a person, and nothing before it is repeated.");
}

#[test]
fn an_open_sub_workflow_can_become_a_call() {
    let mut s = with_build(one_attempt());
    s.begin("build").passes("build/mail").crash().declare("build", spec(Kind::Call)).begin("build");
    s.fails("build/test", transient("HTTP 503"));
    assert_eq!((&s.gate(1).step, s.step("build").allowance.starts), (&path("build/test"), 1));
}

#[test]
fn a_call_is_made_again_in_each_generation_of_its_caller() {
    let mut s = with_build(one_attempt());
    s.declare("build/order", spec(Kind::Call)).begin("build");
    regenerate(s.begin("build/order").passes("build/order/mail").conclude("build/order"));
    s.begin("build/order").passes("build/order/mail");
    assert_eq!(keys(&s, "build/order/mail"), [0, 0]);
}
