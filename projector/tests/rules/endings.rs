//! How runs end, and compensation.

use crate::prelude::*;

/// A run with the approval `review`, in which these steps have a compensator.
fn with_undoable(budget: Budget, steps: &[&str]) -> Scenario {
    let mut scenario = Scenario::with(budget);
    for step in steps {
        scenario.declare(step, undoable(Spec::default()));
    }
    scenario.declare("review", approval());
    scenario
}

#[test]
fn a_completed_run_only_reports_how_it_ended() {
    let mut s = Scenario::new();
    s.begin("fetch").finish().refused();
    s.complete("fetch").finish().wait(Span::days(8));
    assert_eq!(s.drive().refused(), Refusal::Ended(Status::Completed));
    s.cancel().refused();
    history!(s, "A run completes once every step has, and neither a resume nor its deadline changes that.");
}

#[test]
fn a_run_times_out_at_a_gate_with_no_process_alive() {
    let mut s = with_undoable(Budget::default(), &["branch"]);
    s.passes("branch").begin("review").release().wait(Span::days(8)).respond(1, Response::Approve).refused();
    assert_eq!((s.state().status(), s.state().undos.size(), undone(&s).len()), (Status::TimedOut, 1, 0));
    history!(s, "The next command records the deadline first, so a late answer is refused.");
}

#[test]
fn the_deadline_stops_work_and_strips_responses() {
    let mut s = Scenario::with(Budget { attempts: 1, timeout: Span::hours(1), ..Budget::default() });
    s.fails("fetch", transient("HTTP 503")).begin("crawl").respond(1, Response::Retry);
    s.wait(Span::hours(1)).begin("fetch").refused();
    assert_eq!((s.gate(1).fate, s.step("crawl").phase), (Fate::Stripped, Phase::Stopped));
    history!(s, "At the deadline a running step is stopped, and a response that was not used is stripped.");
}

#[test]
fn time_never_runs_backwards() {
    let mut s = Scenario::new();
    let start = s.now();
    s.wait(Span::hours(1)).begin("fetch").note("the clock is set back an hour").set_clock(start);
    s.fail("fetch", RecordedFailure { retry_after: Some(Span::minutes(1)), ..transient("HTTP 429") });
    assert_eq!(s.step("fetch").phase, Phase::Backoff(start + Span::minutes(61)));
    history!(s, "A clock that jumps back does not move the run's own time.");
}

#[test]
fn a_cancelled_run_undoes_nothing() {
    let mut s = with_undoable(Budget::default(), &["branch"]);
    s.passes("branch").begin("test").begin("review").cancel().cancel().compensate().refused();
    assert_eq!((s.state().status(), s.state().undos[&1].tries), (Status::Cancelled, 0));
    history!(s, "A cancel stops work and closes gates, and leaves compensation to the operator.");
}

#[test]
fn a_rejection_undoes_the_latest_work_first() {
    let mut s = with_undoable(Budget::default(), &["branch", "pull-request"]);
    s.passes("branch").passes("test").passes("pull-request").begin("review").release();
    s.respond(1, Response::Reject).compensate().refused();
    s.wait(Span::days(8)).drive().undo(None).undo(None).compensate();
    assert_eq!((undone(&s), s.state().status()), (vec!["pull-request", "branch"], Status::Rejected));
    history!(s, "Compensation waits for a driver, and the deadline no longer applies.");
}

#[test]
fn every_key_and_every_doubt_is_undone() {
    let mut s = with_build(with_undoable(Budget { attempts: 1, ..Budget::default() }, &["build/branch"]));
    s.declare("pay", undoable(irreversible()));
    s.call_with("build/branch", call("branch", &[("name", "one")]));
    s.begin("build").passes("build/branch").fails("build/test", transient("HTTP 503"));
    s.note("the branch has another name").call_with("build/branch", call("branch", &[("name", "two")]));
    s.begin("build").passes("build/branch").passes("build/test").conclude("build");
    s.fails("pay", transient("no reply")).respond(1, fixed_with("it did not land", "bank", "other"));
    s.fails("pay", transient("no reply")).respond(2, Response::Reject);
    s.undo(None).undo(None).undo(None).compensate();
    assert_eq!(undone(&s), ["pay", "build/branch", "build/branch"]);
    history!(s, "The work of each key is undone, in doubt or not, but not an attempt that did not land.");
}

#[test]
fn confirmed_work_is_undone_once_and_a_gap_never() {
    let mut s = with_undoable(Budget::default(), &["pick"]);
    s.declare("pay", undoable(irreversible())).fails("pay", transient("no reply"));
    s.respond(1, Response::Confirm(None))
        .fails("pick", data_gap(&["orders"]))
        .respond(2, Response::AcceptGap);
    s.begin("review").respond(3, Response::Reject).undo(None).compensate();
    assert_eq!((undone(&s), s.state().status()), (vec!["pay"], Status::Rejected));
    history!(s, "A confirmation turns a doubt into one completion, and an accepted gap did no work.");
}

#[test]
fn a_compensation_that_keeps_failing_does_not_hold_up_the_rest() {
    let mut s = with_undoable(Budget::default(), &["branch", "pull-request"]);
    s.passes("branch").passes("pull-request").begin("review").respond(1, Response::Reject);
    s.undo(Some("HTTP 500")).compensate().crash().undo(Some("HTTP 500")).undo(None).compensate();
    let undo = &s.state().undos[&2];
    assert_eq!((undo.tries, &undo.progress), (3, &Undoing::Failed(Reason::Said("HTTP 500".into()))));
    assert_eq!(undone(&s), ["branch"]);
    history!(s, "A compensation gets three tries, a crashed one included, and then the next goes on.");
}

#[test]
fn work_that_lands_after_its_stop_is_undone() {
    let mut s = with_undoable(Budget::default(), &["branch"]);
    s.declare("pay", undoable(irreversible())).begin("branch").begin("pay").begin("review");
    s.respond(1, Response::Reject).charge("branch", "0.10").complete("branch").complete("pay");
    s.undo(None).undo(None).compensate();
    assert_eq!((undone(&s), s.state().spent.cost), (vec!["pay", "branch"], cost("0.10")));
    history!(s, "A stopped attempt's late result and cost are recorded, so that compensation knows of them.");
}
