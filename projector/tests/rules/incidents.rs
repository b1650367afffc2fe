//! The two incidents that the rules exist to prevent.

use crate::prelude::*;

#[test]
fn incident_a_park_that_offers_only_retry_with_nothing_to_select() {
    let mut s = Scenario::new();
    s.passes("fetch").note("fetch found no orders").fails("pick", data_gap(&["orders"]));
    s.wait(Span::hours(1)).climb(1).wait(Span::hours(1)).climb(1);
    assert_eq!(s.gate(1).offers, [Offer::Provide, Offer::Instruct, Offer::AcceptGap, Offer::Reject]);
    s.wait(Span::minutes(4)).respond(1, Response::Retry).refused();
    s.wait(Span::minutes(1)).respond(1, provide("orders", "17, 18")).passes("pick").finish();
    assert_eq!(s.executions("pick"), 2);
    history!(
        s,
        "A step with nothing to select is a data gap: even its park refuses a retry, and takes data."
    );
}

#[test]
fn incident_escalation_counters_that_reset_with_each_generation() {
    let mut s = with_build(one_attempt());
    for generation in 1..=3 {
        s.begin("build").fails("build/pick", deterministic("no such region"));
        s.respond(generation, fixed("added the region")).passes("build/pick");
        s.fails("build/test", transient(&format!("test {generation} failed")));
    }
    assert_eq!(s.step("build/pick").escalations, 2);
    assert_eq!(s.gate(3).rung, Rung::Parked);
    history!(s, "Tiers are counted over all generations, so the third generation's gate parks.");
}
