//! A project that is moved or copied with its ledger.

use crate::harness::Harness;
use crate::place::{for_git, sh};

const FLOW: &str = r#"step = [
    { name = "plan", generate = "cat plan.toml" },
    { name = "job", engine = "here", brief = "Say where." },
    { name = "last", run = "pwd >> $HOME/places" },
]"#;
const INNER: &str = r#"step = [
    { name = "first", run = "echo >> $HOME/first", compensate = "pwd >> $HOME/undone" },
    { name = "ask", approval = "Go on?" },
    { name = "then", run = "pwd >> $HOME/places" },
]"#;

/// A run in the project `one` that waits inside a sub-workflow of a generated plan.
fn waiting(making: &str, flag: &str) -> Harness {
    let harness = for_git();
    harness.write("one/flow.toml", FLOW);
    harness.write("one/plan.toml", "step = [{ name = 'inner', workflow = 'lib/inner.toml' }]");
    harness.write("one/lib/inner.toml", INNER);
    harness.write(
        "one/engines.toml",
        "[engine.here]\nrun = 'echo $PWD $CARD >> $HOME/places; echo done'\nenv = { CARD = 'old' }",
    );
    sh(&harness, &format!("cd one; {making}; recoup run flow.toml --id demo {flag}")).exits(3);
    harness
}

fn places(harness: &Harness, file: &str) -> String {
    harness.steady(&harness.read(file))
}

#[test]
fn a_run_goes_on_where_its_project_has_been_moved_or_copied() {
    for (making, flag) in [("git init -q", ""), ("true", ""), ("true", "--ledger state/ledger")] {
        for carrying in ["mv", "cp -r"] {
            let harness = waiting(making, flag);
            let said = sh(
                &harness,
                &format!(
                    "{carrying} one two; cd two; sed -i s/old/new/ engines.toml
                    recoup respond demo:1 approve {flag}; recoup run flow.toml --id demo {flag}; recoup fsck {flag}"
                ),
            );
            assert!(!said.exits(0).stderr.contains("note:"));
            assert_eq!(
                places(&harness, "places"),
                "[harness]/two/lib\n[harness]/two new\n[harness]/two\n",
                "{making} {flag}"
            );
            assert_eq!(harness.lines("first").len(), 1);
        }
    }
}

#[test]
fn a_run_follows_its_project_through_a_reload_and_a_second_move() {
    let harness = waiting("git init -q", "");
    sh(&harness, "cp -r one two; cd two; sed -i s/where/how/ flow.toml; recoup resume demo --reload")
        .exits(3);
    sh(&harness, "cp -r two three; cd three; recoup respond demo:1 reject --resume").exits(1);
    assert_eq!(places(&harness, "undone"), "[harness]/three/lib\n");
}

#[test]
fn a_copy_without_its_workflow_is_refused_and_a_ledger_may_move_alone() {
    let harness = waiting("git init -q", "");
    sh(&harness, "cp -r one two; cd two; rm flow.toml; recoup respond demo:1 approve --resume")
        .exits(2)
        .says("this is a copy of its ledger");
    assert!(!harness.has("places"));
    sh(
        &harness,
        "recoup copy one/.recoup far/ledger; recoup respond demo:1 approve --resume --ledger far/ledger",
    )
    .exits(0);
    assert_eq!(places(&harness, "places"), "[harness]/one/lib\n[harness]/one old\n[harness]/one\n");
}

#[test]
fn projects_that_share_a_ledger_keep_their_own_runs() {
    let harness = waiting("mkdir ../shared; ln -s ../shared .recoup", "");
    sh(&harness, "cp -r one two; cd two; recoup respond demo:1 approve --resume").exits(0);
    assert_eq!(places(&harness, "places"), "[harness]/one/lib\n[harness]/one old\n[harness]/one\n");
}

#[test]
fn a_job_follows_its_project() {
    let harness = for_git();
    harness.write("one/engines.toml", "[engine.a]\nrun = 'kill -9 $PPID'\n[engine.b]\nrun = 'pwd'");
    let dispatch = "recoup dispatch --job demo --engine a,b where";
    assert_ne!(sh(&harness, &format!("cd one; git init -q; mkdir sub; {dispatch}")).code, Some(0));
    sh(&harness, &format!("mv one two; cd two/sub; {dispatch} --engines ../engines.toml"))
        .exits(2)
        .says("began in");
    // Its files may have changed on the way, so its lost attempt counts as committed work.
    let job = sh(&harness, &format!("cd two; {dispatch} --json")).exits(1).json();
    assert_eq!(job["stop"]["reason"], "committed");
}

#[test]
fn a_rejection_in_a_copy_takes_back_the_copys_branch() {
    let harness = for_git();
    harness.write("one/engines.toml", "[engine.a]\nrun = 'echo fix > file; echo done'");
    harness.write(
        "one/flow.toml",
        "step = [{ name = 'job', engine = 'a', brief = 'Fix.', isolate = true, branch = 'fix' }, { name = 'ask', approval = 'Keep?' }]",
    );
    sh(&harness, "cd one; git init -q; git add -A; git commit -qm first; recoup run flow.toml --id demo")
        .exits(3);
    sh(&harness, "cp -r one two; cd two; recoup respond demo:1 reject --resume").exits(1);
    let branch = |project| sh(&harness, &format!("git -C {project} branch --list fix")).exits(0).stdout;
    assert_eq!([branch("one"), branch("two")], ["  fix\n", ""]);
}

/// Starts a run whose record lacks its ledger's place, as those of format 1 do, and puts that ledger in `one`.
fn unplaced() -> Harness {
    let harness = for_git();
    harness.write(
        "one/flow.toml",
        "step = [{ name = 'ask', approval = 'Go on?' }, { name = 'where', run = 'pwd' }]",
    );
    let workflow = recoup::workflow::Workflow::read(harness.path("one/flow.toml")).unwrap();
    let options = recoup::Options::default().workflow(recoup::Artifact::of(&workflow).unwrap());
    let ledger = recoup::Ledger::open(harness.path("one/.recoup")).unwrap();
    futures_lite::future::block_on(async {
        ledger.as_async().take("demo", options).await.unwrap().leave().await.unwrap();
    });
    drop(ledger);
    sh(&harness, "cd one; recoup resume demo || recoup respond demo:1 approve").exits(0);
    harness
}

#[test]
fn a_run_of_format_1_follows_where_that_can_be_told() {
    for carrying in ["mv", "cp -r"] {
        let harness = unplaced();
        let said = sh(&harness, &format!("{carrying} one two; cd two; recoup resume demo")).exits(0);
        assert_eq!(harness.steady(&said.stdout), "[harness]/two\n");
    }
    let harness = unplaced();
    sh(&harness, "mv one two; mkdir one; cp two/flow.toml one; cd two; recoup resume demo")
        .exits(2)
        .says("may have moved");
}

#[test]
fn a_copy_that_is_made_while_a_step_runs_leaves_that_step_alone() {
    let harness = for_git();
    harness.write("one/flow.toml", "step = [{ name = 'work', backoff = '1ms', run = '[ $RECOUP_ATTEMPT = 2 ] || sh $HOME/hold $HOME/work' }]");
    let original = crate::harness::Running::start(
        harness.command("run flow.toml --id demo").current_dir(harness.path("one")),
    );
    let step = harness.held("work");
    // The driver lets go of the database once it is idle, and a look at the run waits for that.
    sh(&harness, "cd one; recoup status demo; cp -a . ../two; cd ../two; recoup resume demo").exits(0);
    assert!(step.lives());
    harness.release("work");
    original.finish().exits(0);
}
