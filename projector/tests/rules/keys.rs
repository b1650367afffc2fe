//! The same work has the same idempotency key, and is undone once.

use crate::prelude::*;

const POST: &str = "build/post";

/// A run in the first of many generations of `build`.
fn building() -> Scenario {
    let mut s = with_build(Scenario::with(Budget { attempts: 1, generations: 9, ..Budget::default() }));
    s.declare(POST, undoable(Spec::default())).declare("review", approval()).begin("build");
    s
}

fn post(text: &str) -> Arguments {
    call("post", &[("text", text)])
}

/// The keys of a step that completes in each generation, after an earlier step has made this draft.
fn keys_for(generations: &[(&str, &str, Option<Arguments>)]) -> Vec<u32> {
    let mut s = building();
    for (draft, inputs, arguments) in generations {
        if let Some(arguments) = arguments {
            s.call_with(POST, arguments.clone());
        }
        regenerate(s.makes("build/draft", draft).feed(POST, inputs).passes(POST));
    }
    keys(&s, POST)
}

#[test]
fn the_key_of_completed_work_follows_its_inputs() {
    let mut s = building();
    for draft in ["one", "one", "two", "one"] {
        s.note(&format!("the draft is {draft}")).makes("build/draft", draft);
        regenerate(s.feed(POST, draft).passes(POST));
    }
    assert_eq!(keys(&s, POST), [0, 0, 1, 0]);
    history!(s, "The key stays in a new generation, moves for another draft, and returns for the first.");
}

#[test]
fn inputs_that_differ_only_in_what_completed_first_are_the_same() {
    assert_eq!(keys_for(&[("one", "a, b", None), ("one", "b, a", None)]), [0, 0]);
}

#[test]
fn another_plan_can_make_other_inputs() {
    let mut s = one_attempt();
    s.declare("build", spec(Kind::Generated)).begin("build").plan("build", &["post", "test"]).passes(POST);
    regenerate(&mut s).plan("build", &["test", "post"]).feed(POST, "another command").passes(POST);
    assert_eq!(keys(&s, POST), [0, 1]);
}

#[test]
fn whole_arguments_alone_say_what_the_work_is() {
    assert_eq!(keys_for(&[("one", "one", Some(post("a"))), ("two", "two", Some(post("a")))]), [0, 0]);
    assert_eq!(keys_for(&[("one", "one", Some(post("a"))), ("one", "one", Some(post("b")))]), [0, 1]);
}

#[test]
fn arguments_that_were_not_all_stored_leave_it_to_the_inputs() {
    let partial = || Some(Arguments { partial: true, ..post("a") });
    assert_eq!(keys_for(&[("one", "one", partial()), ("two", "one", partial())]), [0, 0]);
    assert_eq!(keys_for(&[("one", "one", partial()), ("two", "two", Some(post("a")))]), [0, 1]);
    assert_eq!(keys_for(&[("one", "one", Some(post("a"))), ("two", "two", partial())]), [0, 1]);
}

#[test]
fn the_key_of_unfinished_work_moves_only_on_data_or_an_instruction() {
    let mut s = building();
    for (gate, response) in (1..).zip([fixed("restarted"), provide("a", "1"), instruct("do less")]) {
        s.fails(POST, deterministic("HTTP 400")).respond(gate, response);
    }
    s.fails(POST, transient("no reply")).begin("build");
    s.note("it has other arguments").call_with(POST, post("other")).begin(POST);
    assert_eq!(keys(&s, POST), [0, 0, 1, 2, 2]);
    history!(s, "Work that may have landed keeps its key after a fix, and for other arguments.");
}

#[test]
fn other_arguments_do_not_take_the_key_from_unfinished_work() {
    let mut s = building();
    s.call_with(POST, post("a")).fails(POST, deterministic("HTTP 400")).respond(1, instruct("be brief"));
    for text in ["a", "b", "a"] {
        s.call_with(POST, post(text)).fails(POST, transient(&format!("no reply to {text}"))).begin("build");
    }
    assert_eq!(keys(&s, POST), [0, 1, 1, 1]);
}

#[test]
fn an_instruction_to_a_sub_workflow_leaves_the_keys_of_completed_steps() {
    let mut s = with_build(Scenario::with(Budget { attempts: 1, generations: 1, ..Budget::default() }));
    s.begin("build").passes(POST).fails("build/test", transient("HTTP 503"));
    s.respond(1, instruct("skip the slow tests")).begin("build").passes(POST).passes("build/test");
    assert_eq!([keys(&s, POST), keys(&s, "build/test")], [[0, 0], [0, 1]]);
    history!(s, "The post had completed and keeps its key. The test had not, and gets a new one.");
}

#[test]
fn work_is_undone_once_for_each_key() {
    let mut s = building();
    s.declare("build/tag", undoable(Spec::default())).makes(POST, "first id");
    regenerate(&mut s).passes("build/tag").makes(POST, "second id");
    s.begin("review").respond(1, Response::Reject).undo(None).undo(None).compensate();
    assert_eq!((undone(&s), s.state().status()), (vec!["build/tag", POST], Status::Rejected));
    assert_eq!(s.state().undos[&1].artifact, Some(digest("first id")));
    history!(s, "Two completions under one key are one effect, which is undone at the place of the first.");
}

#[test]
fn a_lifted_doubt_leaves_the_completed_work_of_its_key_to_be_undone() {
    let mut s = building();
    regenerate(s.passes(POST)).begin(POST).land(POST).crash().respond(1, fixed("it did not land"));
    s.fails(POST, deterministic("HTTP 400")).respond(2, Response::Reject).undo(None).compensate();
    assert_eq!((undone(&s), s.state().status()), (vec![POST], Status::Rejected));
}

#[test]
fn a_sub_workflow_has_a_key_of_its_own_and_a_generator_one_for_each_plan() {
    let keys_of = |kind: Kind| {
        let mut s = building();
        s.declare("build/inner", undoable(spec(kind.clone())));
        for text in ["a", "a", "b"] {
            s.call_with("build/inner", post(text)).begin("build/inner");
            if kind == Kind::Generated {
                s.plan("build/inner", &[]);
            }
            regenerate(s.conclude("build/inner"));
        }
        s.state().undos.values().map(|undo| undo.key).collect::<Vec<_>>()
    };
    assert_eq!(keys_of(Kind::Workflow), [0, 1]);
    assert_eq!(keys_of(Kind::Call), [0, 1]);
    assert_eq!(keys_of(Kind::Generated), [1, 2, 3]);
}
