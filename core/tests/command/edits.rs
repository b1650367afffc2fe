//! Whatever drives a run says that its files have changed.

use crate::harness::{Harness, Said};

fn gated() -> Harness {
    let harness = Harness::with(
        "step = [
            { name = 'ask', approval = 'Go?' },
            { name = 'inner', workflow = 'inner.toml' },
            { name = 'job', engine = 'a', brief = 'old' },
        ]",
    );
    harness.write("inner.toml", "step = [{ name = 'work', run = 'echo old' }]");
    harness.write("engines.toml", "[engine.a]\nrun = 'echo old'");
    harness
}

#[track_caller]
fn says_once_before_any_attempt(said: Said, what: &str) {
    let (before, _) = said.stderr.split_once("attempt 1/").unwrap();
    assert!(before.contains(what) && before.contains("`recoup resume demo --reload` adopts"), "{before}");
    assert_eq!(said.stderr.matches("note:").count(), 1);
}

#[test]
fn each_driver_names_the_file_that_has_changed() {
    for (file, what, words) in [
        ("flow.toml", "flow.toml has changed", "resume demo"),
        ("inner.toml", "the sub-workflow of the step inner", "run flow.toml --id demo"),
        ("engines.toml", "engines.toml has changed", "watch --once"),
        ("flow.toml", "flow.toml has changed", "respond demo:1 approve --resume"),
    ] {
        let harness = gated();
        harness.run().exits(3);
        harness.recoup("respond demo:1 approve").exits(0);
        harness.write(file, harness.read(file).replace("old", "new"));
        says_once_before_any_attempt(harness.recoup(words).exits(0), what);
    }
}

#[test]
fn a_driver_that_waited_at_a_gate_looks_again() {
    let harness = gated();
    let driver = harness.spawn("run flow.toml --id demo --wait");
    driver.until_it_says("demo:1");
    harness.write("flow.toml", harness.read("flow.toml").replace("old", "new"));
    harness.recoup("respond demo:1 approve").exits(0);
    says_once_before_any_attempt(driver.finish().exits(0), "flow.toml has changed");
}

#[test]
fn an_edit_that_cannot_be_adopted_is_not_recommended() {
    let harness = gated();
    harness.run().exits(3);
    assert!(!harness.recoup("resume demo").exits(3).stderr.contains("note:"));
    harness.write("inner.toml", harness.read("inner.toml").replace("work", "other"));
    harness
        .recoup("resume demo")
        .exits(3)
        .says("`--reload` cannot adopt the edit: the edit changes which steps");
    harness.write("flow.toml", "step = ");
    harness.recoup("resume demo").exits(3).says("flow.toml no longer reads as demo recorded it");
}
