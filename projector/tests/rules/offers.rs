//! What each diagnosis lets a person answer, and retries in disguise.

use crate::prelude::*;

const DIAGNOSES: [Diagnosis; 9] = {
    use Diagnosis::*;
    [Transient, DataGap, Deterministic, Timeout, InDoubt, Approval, OverBudget, Diverged, Exception]
};

fn at_gate(diagnosis: Diagnosis, optional: bool) -> Scenario {
    let limit = (diagnosis == Diagnosis::OverBudget).then_some(Cost(0));
    let mut s = Scenario::with(Budget { attempts: 1, cost: limit, ..Budget::default() });
    let spec = if diagnosis == Diagnosis::Approval { approval() } else { Spec::default() };
    s.declare("step", Spec { optional, ..spec }).call_with("step", call("f", &[("x", "1")])).begin("step");
    match diagnosis {
        Diagnosis::Transient => s.fail("step", transient("HTTP 503")),
        Diagnosis::DataGap => s.fail("step", data_gap(&[])),
        Diagnosis::Deterministic => s.fail("step", deterministic("no config")),
        Diagnosis::Timeout => s.fail("step", timeout()),
        Diagnosis::InDoubt => {
            s.fail("step", RecordedFailure { committed: Some(true), ..transient("no reply") })
        }
        Diagnosis::Approval | Diagnosis::OverBudget => &mut s,
        Diagnosis::Diverged => s.complete("step").call_with("step", call("f", &[("x", "2")])).begin("step"),
        Diagnosis::Exception => s.complete("step").raise("KeyError"),
    };
    assert_eq!(s.gate(1).diagnosis, diagnosis);
    s
}

/// One mark for each of [`DIAGNOSES`]: `x` if the response is taken.
fn row(response: &Response, optional: bool) -> String {
    let mark = |diagnosis| {
        let s = at_gate(diagnosis, optional);
        let answer = Answer { response: response.clone(), by: "ops".into(), note: None, proof: Proof::Claim };
        let verdict = decide(s.state(), &Command::Respond { gate: 1, answer }, s.now());
        assert_eq!(verdict.is_ok(), s.gate(1).offers.contains(&response.offer()));
        if verdict.is_ok() { 'x' } else { '.' }
    };
    DIAGNOSES.into_iter().map(mark).collect()
}

#[test]
fn the_diagnosis_decides_what_may_be_answered() {
    // The response, where it is taken, and where it is taken if the step is optional.
    let table = [
        (Response::Retry, "x.......x", "x.......x"),
        (provide("a", "1"), "xxxx.....", "xxxx....."),
        (instruct("do less"), "xxxx.....", "xxxx....."),
        (fixed("restarted"), "x.xxx..xx", "x.xxx..xx"),
        (Response::AcceptGap, ".x.......", "xxxx....."),
        (Response::Confirm(None), "....x..x.", "....x..x."),
        (Response::Approve, ".....x...", ".....x..."),
        (Response::Grant(cost("1")), "......x..", "......x.."),
        (Response::Reject, "xxxxxxxxx", "xxxxxxxxx"),
    ];
    for (response, plain, optional) in table {
        assert_eq!([row(&response, false), row(&response, true)], [plain, optional], "{response}");
    }
}

#[test]
fn a_response_that_is_not_offered_costs_nothing() {
    let mut s = at_gate(Diagnosis::DataGap, false);
    let before = s.state().clone();
    for response in [Response::Retry, fixed("restarted"), Response::Confirm(None), Response::Approve] {
        s.respond(1, response).refused();
    }
    assert_eq!(*s.state(), before);
    s.respond(1, Response::AcceptGap).finish();
    history!(s, "Each refusal gives the reason and the offers, and the gate stays open for a real answer.");
}

#[test]
fn an_optional_step_can_be_skipped() {
    let mut s = at_gate(Diagnosis::Transient, true);
    s.respond(1, Response::AcceptGap).finish();
    assert_eq!(s.step("step").phase, Phase::Done(None, Completion::Gap));
    history!(s, "An optional step also offers accept-gap, and completes with a null artifact.");
}

#[test]
fn an_empty_response_is_a_retry_in_disguise() {
    let mut s = at_gate(Diagnosis::Deterministic, false);
    for response in [Response::Provide(Vec::new()), provide("key", " "), instruct(""), fixed(" ")] {
        assert!(matches!(s.respond(1, response).refused(), Refusal::Disguised { .. }));
    }
    history!(s, "An empty provide, instruct or fixed is refused.");
}

#[test]
fn what_is_already_in_scope_is_a_retry_in_disguise() {
    let mut s = Scenario::set_up(Setup { inputs: vec![datum("region", "eu")], ..Setup::default() });
    s.note("the run's input region is eu").fails("pick", deterministic("no match"));
    s.respond(1, provide("region", "eu")).refused();
    s.respond(1, provide("api-key", "k1")).fails("pick", deterministic("no match"));
    s.respond(2, provide("API_KEY", "k1")).refused();
    s.respond(2, instruct("match loosely")).fails("pick", deterministic("no match"));
    s.respond(3, instruct(" match loosely")).refused();
    s.note("this time region is us").respond(3, provide("region", "us")).passes("pick");
    assert_eq!(s.executions("pick"), 4);
    history!(s, "A run's input, earlier data and an earlier instruction are refused; a new value is taken.");
}

#[test]
fn a_new_value_that_its_own_response_overrides_is_not_new() {
    let mut s = Scenario::set_up(Setup { inputs: vec![datum("region", "eu")], ..Setup::default() });
    s.fails("pick", deterministic("no match"));
    let twice = Response::Provide(vec![datum("REGION", "us"), datum("region", "eu")]);
    assert!(matches!(s.respond(1, twice).refused(), Refusal::Disguised { .. }));
}

#[test]
fn data_that_supplies_nothing_missing_is_a_retry_in_disguise() {
    let mut s = Scenario::new();
    s.fails("pick", data_gap(&["orders", "region"])).respond(1, provide("colour", "red")).refused();
    s.note("orders is blank");
    s.respond(1, Response::Provide(vec![datum("colour", "red"), datum("orders", "")])).refused();
    s.respond(1, provide("region", "eu")).passes("pick");
    assert_eq!(s.executions("pick"), 2);
    history!(s, "At a data gap, the data must supply at least one of the missing names.");
}
