//! Crashes, new drivers, and results that come too late.

use crate::prelude::*;

#[test]
fn a_crash_during_the_second_attempt_leaves_one_more() {
    let mut s = Scenario::new();
    s.fails("fetch", transient("HTTP 503")).begin("fetch").crash();
    s.keeps_failing("fetch", transient("HTTP 503"));
    assert_eq!((s.executions("fetch"), keys(&s, "fetch")), (3, vec![0, 0, 0]));
    history!(s, "A lost attempt stays charged, so there are three executions in all.");
}

#[test]
fn a_step_that_kills_its_driver_runs_three_times() {
    let mut s = Scenario::new();
    for _ in 0..3 {
        s.begin("hog").crash();
    }
    s.begin("hog").refused();
    s.crash().begin("hog").refused();
    assert_eq!((s.executions("hog"), s.state().open_gates()), (3, vec![1]));
    history!(s, "Restarting in a loop uses up the attempts, and then executes nothing at the gate.");
}

#[test]
fn an_interrupt_loses_every_running_attempt() {
    let mut s = Scenario::new();
    s.begin("lint").begin("test").send(Command::Release { driver: 1, departure: Departure::Interrupted });
    s.drive().passes("lint").passes("test").finish();
    assert_eq!(s.state().spent.attempts, 4);
    history!(s, "Attempts that an operator interrupts stay charged, as after a crash.");
}

#[test]
fn completed_steps_do_not_run_again_at_any_depth() {
    let mut s = with_build(Scenario::new());
    s.passes("plan").begin("build").passes("build/write").begin("build/test").crash();
    s.begin("plan").refused();
    s.begin("build").begin("build/write").refused();
    s.passes("build/test").conclude("build").finish();
    assert_eq!(["plan", "build", "build/write", "build/test"].map(|step| s.executions(step)), [1, 1, 1, 2]);
    assert_eq!(s.step("plan").phase, Phase::Done(Some(digest("plan")), Completion::Ran));
    history!(s, "A resume stays in the same generation, and only the lost step enters again.");
}

#[test]
fn a_second_driver_is_refused_while_the_first_lives() {
    let mut s = Scenario::new();
    assert_eq!(s.begin("fetch").drive().refused(), Refusal::Driven("p1".parse().unwrap()));
    s.crash().note("p3 also saw p1 die");
    s.send(Command::Drive { lease: "p3".parse().unwrap(), dead: Some("p1".parse().unwrap()) }).refused();
    assert_eq!(s.state().drivers, 2);
    history!(s, "A run has one driver, also when two processes race to replace a dead one.");
}

#[test]
fn a_superseded_result_is_refused() {
    let mut s = Scenario::new();
    let first = s.begin("fetch").ticket("fetch");
    let second = s.crash().begin("fetch").ticket("fetch");
    assert_eq!(s.complete_with(first).refused(), Refusal::Superseded);
    s.fail("fetch", transient("HTTP 503")).begin("fetch");
    assert_eq!(s.complete_with(second).refused(), Refusal::Superseded);
    s.begin("fetch").refused();
    s.complete("fetch").complete("fetch").refused();
    history!(
        s,
        "Only the running attempt's result counts: not an old driver's, an old attempt's or a repeat."
    );
}

#[test]
fn a_step_cannot_change_its_kind_in_mid_run() {
    let mut s = Scenario::new();
    s.fails("build", transient("HTTP 503")).declare("build", spec(Kind::Workflow));
    assert!(matches!(s.begin("build").refused(), Refusal::Changed { .. }));
    history!(s, "An edit cannot turn a task that has run into a sub-workflow.");
}

#[test]
fn starting_again_is_the_same_run_or_is_refused() {
    let setup = |region, attempts| Setup {
        inputs: vec![datum("region", region)],
        budget: Budget { attempts, ..Budget::default() },
        ..Setup::default()
    };
    let mut s = Scenario::set_up(setup("eu", 3));
    s.start(setup("eu", 9)).start(setup("us", 3)).refused();
    assert_eq!(s.state().setup.budget.attempts, 3);
    history!(s, "The same id with the same inputs keeps its first budget, and other inputs are refused.");
}

#[test]
fn a_run_is_ready_unless_it_waits_for_a_person_or_an_operator() {
    use Departure::*;
    for (departure, expected) in
        [(Stopped, [true, true, true]), (Idle, [false, true, true]), (Interrupted, [false, false, true])]
    {
        let mut s = Scenario::new();
        s.declare("made", undoable(Spec::default())).declare("one", approval()).declare("two", approval());
        assert!(s.passes("made").begin("one").begin("two").state().is_ready());
        let left = s.send(Command::Release { driver: 1, departure }).state().is_ready();
        let approved = s.respond(1, Response::Approve).state().is_ready();
        assert_eq!(
            [left, approved, s.respond(2, Response::Reject).state().is_ready()],
            expected,
            "{departure:?}"
        );
        assert!(!s.cancel().state().is_ready());
    }
}

#[test]
fn a_limit_on_parallel_steps_outlives_its_driver() {
    let mut s = Scenario::new();
    s.send(Command::Limit { driver: 1, jobs: 1 }).crash();
    assert_eq!(s.state().slots, Some(1));
    assert_eq!(s.send(Command::Limit { driver: 1, jobs: 8 }).refused(), Refusal::Superseded);
    s.send(Command::Limit { driver: 2, jobs: 1 }).send(Command::Limit { driver: 2, jobs: 3 });
    assert_eq!(s.state().slots, Some(3));
    history!(s, "The limit is recorded when it changes, and only on the present driver's word.");
}
