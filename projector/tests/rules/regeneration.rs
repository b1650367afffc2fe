//! Sub-workflows and groups: when a generation fails, and what the next one keeps.

use crate::prelude::*;

#[test]
fn a_new_generation_runs_every_step_again() {
    let mut s = with_build(one_attempt());
    s.declare("build/review", approval());
    s.begin("build").passes("build/write").begin("build/review").respond(1, Response::Approve);
    s.fails("build/test", transient("1 test failed"));
    s.begin("build").passes("build/write").begin("build/review").respond(2, Response::Approve);
    s.passes("build/test").conclude("build").finish();
    assert_eq!((s.executions("build/write"), s.state().gates.size()), (2, 2));
    assert_eq!(s.step("build").failures[0].origin, Some(path("build/test")));
    history!(s, "A second generation repeats the completed steps, and its approval asks again.");
}

#[test]
fn a_failing_generation_starts_nothing_and_waits_for_what_runs() {
    let mut s = with_build(one_attempt());
    s.begin("build").begin("build/test").begin("build/docs").begin("build/lint");
    s.fail("build/test", transient("1 test failed")).begin("build/pack").refused();
    s.conclude("build").refused();
    s.fail("build/lint", transient("2 warnings")).wait(Span::minutes(1)).complete("build/docs");
    assert_eq!(s.step("build").failures[0].failure.message, "1 test failed");
    history!(s, "With several steps at once, a generation ends after the last, with the first failure.");
}

#[test]
fn another_diagnosis_opens_a_gate_at_the_child() {
    let mut s = with_build(Scenario::new());
    s.begin("build").fails("build/pick", data_gap(&["target"]));
    s.respond(1, provide("target", "arm64")).passes("build/pick").conclude("build");
    assert_eq!((s.executions("build"), &s.gate(1).step), (1, &path("build/pick")));
    history!(s, "A data gap does not regenerate: the generation goes on once it is answered.");
}

#[test]
fn a_pending_response_is_carried_into_the_next_generation() {
    let mut s = with_build(one_attempt());
    s.begin("build").fails("build/pick", data_gap(&["target"])).fails("build/test", transient("HTTP 503"));
    s.wait(Span::minutes(5)).respond(1, provide("target", "arm64"));
    assert_eq!(s.gate(1).fate, Fate::Pending);
    s.begin("build").passes("build/pick");
    assert_eq!(s.gate(1).fate, Fate::Consumed);
    history!(s, "A failing generation waits for its open gate, and the answer is used in the next one.");
}

#[test]
fn a_new_generation_does_not_cut_a_wait_short() {
    let mut s = with_build(Scenario::new());
    s.declare("build/test", attempts(1)).begin("build");
    s.fails("build/fetch", RecordedFailure { retry_after: Some(Span::minutes(10)), ..transient("HTTP 429") });
    s.fails("build/test", transient("1 test failed")).begin("build");
    assert!(matches!(s.begin_now("build/fetch").refused(), Refusal::NotDue { .. }));
    s.passes("build/fetch");
    history!(s, "A step that was told to wait still waits when a sibling's failure regenerates it.");
}

#[test]
fn committed_work_keeps_its_generation() {
    let mut s = with_build(one_attempt());
    s.declare("build/tag", irreversible()).begin("build").passes("build/tag");
    s.fails("build/test", transient("HTTP 503")).respond(1, Response::Retry);
    s.passes("build/test").conclude("build");
    assert_eq!((s.executions("build"), s.executions("build/tag")), (1, 1));
    history!(s, "Regenerating would repeat an irreversible step, so the failed step asks a person.");
}

#[test]
fn work_that_commits_while_a_generation_fails_keeps_it() {
    let mut s = with_build(one_attempt());
    s.begin("build").begin("build/edit").fails("build/test", transient("HTTP 503"));
    let ticket = s.ticket("build/edit");
    s.send(Command::Complete { ticket, artifact: None, cost: None, committed: true, late: None });
    assert_eq!(s.gate(1).cause, Cause::Committed { step: path("build/edit") });
    history!(s, "What counts is the work committed by the time that the generation would end.");
}

#[test]
fn confirmed_work_deep_inside_keeps_the_outer_generation() {
    let mut s = with_build(one_attempt());
    s.declare("build/ship", spec(Kind::Workflow)).declare("build/ship/tag", irreversible());
    s.begin("build").begin("build/ship").fails("build/ship/tag", transient("no reply"));
    s.respond(1, Response::Confirm(None)).conclude("build/ship").fails("build/test", transient("HTTP 503"));
    assert_eq!(s.gate(2).cause, Cause::Committed { step: path("build/ship/tag") });
    history!(s, "A confirmed step is committed work for every sub-workflow that holds it.");
}

#[test]
fn an_irreversible_sub_workflow_that_completed_is_committed_work() {
    let mut s = with_build(one_attempt());
    s.declare("build/ship", Spec { kind: Kind::Workflow, ..irreversible() });
    s.begin("build").begin("build/ship").passes("build/ship/tag").conclude("build/ship");
    s.fails("build/test", transient("HTTP 503"));
    assert_eq!(s.gate(1).cause, Cause::Committed { step: path("build/ship") });
    history!(s, "A completed sub-workflow that is marked irreversible is not run again by regeneration.");
}

#[test]
fn only_fixed_says_that_work_in_doubt_did_not_land() {
    let mut s = with_build(one_attempt());
    let committed = || RecordedFailure { committed: Some(true), ..transient("no reply") };
    s.begin("build").fails("build/edit", committed()).respond(1, fixed("nothing was written"));
    s.passes("build/edit").fails("build/test", transient("HTTP 500"));
    s.begin("build").fails("build/edit", committed()).respond(2, Response::Confirm(None));
    s.fails("build/test", transient("HTTP 503"));
    assert_eq!(s.executions("build"), 2);
    assert_eq!(s.gate(3).cause, Cause::Committed { step: path("build/edit") });
    history!(s, "After fixed the sub-workflow may regenerate; after confirm the work counts as committed.");
}

#[test]
fn an_accepted_gap_stands_while_its_inputs_are_the_same() {
    let mut s = with_build(one_attempt());
    s.begin("build").fails("build/pick", data_gap(&["target"])).respond(1, Response::AcceptGap);
    s.fails("build/test", transient("HTTP 500"));
    s.begin("build").begin("build/pick").fails("build/test", transient("HTTP 503"));
    assert_eq!(s.executions("build/pick"), 1);
    s.note("the inputs of build/pick change").feed("build/pick", "other").begin("build").begin("build/pick");
    assert_eq!(s.executions("build/pick"), 2);
    history!(s, "A gap is not asked about again in a new generation, until the step's inputs change.");
}

#[test]
fn a_nested_sub_workflow_begins_the_ladder_at_its_own_step() {
    let mut s = with_build(Scenario::with(Budget { attempts: 1, generations: 2, ..Budget::default() }));
    s.declare("build/inner", spec(Kind::Workflow)).begin("build");
    s.begin("build/inner").fails("build/inner/test", transient("HTTP 500"));
    s.begin("build/inner").fails("build/inner/test", transient("HTTP 503"));
    s.respond(1, Response::Retry).begin("build/inner").passes("build/inner/test");
    assert_eq!((s.executions("build"), s.executions("build/inner")), (1, 3));
    history!(s, "An inner sub-workflow with no generation left asks a person, and a retry buys one more.");
}

#[test]
fn an_item_of_a_group_has_its_own_budgets_and_gate() {
    let mut s = with_build(Scenario::new());
    s.declare("build/each", spec(Kind::Group)).begin("build").begin("build/each").passes("build/each/1");
    s.keeps_failing("build/each/2", transient("HTTP 503")).passes("build/each/3");
    s.conclude("build/each").refused();
    s.respond(1, Response::Retry).passes("build/each/2").conclude("build/each").conclude("build");
    assert_eq!(["build", "build/each/1", "build/each/2"].map(|step| s.executions(step)), [1, 1, 4]);
    history!(s, "One item's failure never runs another item again, also inside a sub-workflow.");
}
