//! Small budgets, over every order of commands. Each test also pins the most that its steps
//! reach, which shows that the search went as far as the budgets allow.

use crate::prelude::*;
use recoup_testkit::simulator::World;

fn world(attempts: u32, steps: Vec<(&'static str, Spec)>) -> World {
    World {
        budget: Budget { iterations: 2, attempts, generations: 2, escalations: 1, ..Budget::default() },
        steps,
        failures: vec![transient("down")],
        endings: Vec::new(),
        responses: vec![Response::Retry, fixed("mended"), Response::Reject],
        gates: 1,
        crashes: 1,
        restores: 0,
        calls: vec![None],
    }
}

fn most(world: &World) -> Vec<u32> {
    let explored = world.explore();
    println!("{} states, {} commits", explored.states, explored.commits);
    explored.most
}

#[test]
fn a_step_with_a_verifier_and_a_gap() {
    let mut world = world(2, vec![("a", Spec::default())]);
    world.failures.extend([critique("wrong"), data_gap(&["x"])]);
    world.responses.extend([provide("x", "1"), Response::AcceptGap]);
    assert_eq!(most(&world), [2 + 1]);
}

#[test]
fn an_irreversible_step_beside_another() {
    let mut world = world(1, vec![("pay", undoable(irreversible())), ("b", Spec::default())]);
    world.responses.push(Response::Confirm(None));
    assert_eq!(most(&world), [1 + 1, 1 + 1]);
}

#[test]
fn two_steps_under_one_cost_limit() {
    let mut world = world(2, vec![("a", Spec::default()), ("b", Spec::default())]);
    world.budget.cost = Some(Cost(1));
    world.responses = vec![Response::Grant(Cost(3)), Response::Reject];
    world.crashes = 0;
    assert_eq!(most(&world), [2, 2]);
}

#[test]
fn a_step_in_a_sub_workflow() {
    let mut world = world(2, vec![("w", spec(Kind::Workflow)), ("w/a", Spec::default())]);
    world.gates = 2;
    world.crashes = 2;
    assert_eq!(most(&world), [2 + 2, 2 + 1 + 2]);
}

#[test]
fn a_step_two_sub_workflows_deep() {
    let world = world(
        1,
        vec![("w", spec(Kind::Workflow)), ("w/v", spec(Kind::Workflow)), ("w/v/a", Spec::default())],
    );
    assert_eq!(most(&world), [1, 2 + 1, 1 + 2]);
}

#[test]
fn a_generator_with_two_plans() {
    let mut world =
        world(1, vec![("g", spec(Kind::Generated)), ("g/a", Spec::default()), ("g/b", Spec::default())]);
    world.gates = 0;
    world.crashes = 0;
    assert_eq!(most(&world), [2, 2, 2]);
}

#[test]
fn a_job_for_two_engines() {
    let mut world =
        world(2, vec![("job", job(terms(&["a"], [("a", card(5, &["b"])), ("b", card(10, &["a"]))])))]);
    world.failures = Vec::new();
    world.endings = vec![Category::Finished, Category::Died, Category::Timeout];
    world.responses = vec![fixed("mended")];
    assert_eq!(most(&world), [2 + 1]);
}

#[test]
fn a_step_that_is_called_in_two_ways() {
    let mut world = world(1, vec![("w", spec(Kind::Workflow)), ("w/a", undoable(Spec::default()))]);
    world.calls = vec![Some(call("f", &[("x", "1")])), Some(call("f", &[("x", "2")]))];
    world.responses = vec![fixed("mended"), Response::Confirm(None), Response::Reject];
    world.gates = 2;
    world.crashes = 0;
    assert_eq!(most(&world), [2 + 2, 1 + 1 + 2]);
}

#[test]
fn an_irreversible_step_in_a_run_that_is_restored() {
    let mut world = world(1, vec![("pay", undoable(irreversible()))]);
    world.responses = vec![fixed("it did not land"), Response::Confirm(None), Response::Reject];
    world.gates = 2;
    world.restores = 1;
    assert_eq!(most(&world), [1 + 2]);
}
