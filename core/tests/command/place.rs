//! Where the ledger is kept, and how it is found, with real git.

use crate::harness::{Harness, Said};
use std::fs;

const PAY: &str = "step = [
    { name = 'pay', irreversible = true, run = 'echo >> $HOME/paid' },
    { name = 'ask', approval = 'Go on?' },
]";

/// Runs a script, which stops at its first failure.
#[track_caller]
pub fn sh(harness: &Harness, script: &str) -> Said {
    Said::by(harness.program("sh").args(["-ec", script]))
}

/// A harness with no repository of its own, whose user git knows.
pub fn for_git() -> Harness {
    let mut harness = Harness::new();
    harness.1 = None;
    harness.write(
        ".gitconfig",
        "[user]\nname = ops\nemail = ops@example.invalid\n[protocol \"file\"]\nallow = always\n",
    );
    harness
}

/// The repository `repo`, with a workflow that pays and then waits.
fn project() -> Harness {
    let harness = for_git();
    harness.write("repo/flow.toml", PAY);
    harness.write("repo/sub/keep", "");
    sh(&harness, "cd repo; git init -q; git add -A; git commit -qm first").exits(0);
    harness
}

/// Runs the workflow as `demo` after a script, and gives the number of payments so far.
#[track_caller]
fn payments_after(harness: &Harness, script: &str) -> usize {
    sh(harness, &format!("{script}; recoup run flow.toml --id demo")).exits(3);
    harness.lines("paid").len()
}

/// As an earlier release left it: a folder, with one payment made.
fn project_with_a_folder() -> Harness {
    let harness = project();
    sh(&harness, "cd repo; recoup run flow.toml --id demo --ledger new || mv new .recoup").exits(0);
    harness
}

#[test]
fn the_ledger_survives_cleaning_and_stashing_and_git_never_sees_it() {
    let harness = project();
    assert_eq!(payments_after(&harness, "cd repo"), 1);
    for cleaning in ["git clean -ffdxq", "rm -rf .recoup", "rm .recoup; mkdir .recoup"] {
        assert_eq!(payments_after(&harness, &format!("cd repo; {cleaning}")), 1, "{cleaning}");
        assert!(harness.path("repo/.recoup").is_symlink());
    }
    assert_eq!(payments_after(&harness, "cd repo; touch draft; git stash -aq"), 1);
    assert_eq!(payments_after(&harness, "cd repo; git stash pop -q; rm draft"), 1);
    assert_eq!(sh(&harness, "cd repo; git add -A; git status --porcelain").exits(0).stdout, "");
    assert_eq!(payments_after(&harness, r#"cd repo; rm -r "$(readlink -f .recoup)" .recoup"#), 2);
}

#[test]
fn a_step_may_clean_the_tree_under_its_own_driver() {
    let harness = project();
    harness.write(
        "repo/flow.toml",
        "step = [{ name = 'a', run = 'git clean -ffdxq' }, { name = 'b', run = 'seq 5000' }]",
    );
    sh(&harness, "cd repo; recoup run flow.toml --id demo; recoup fsck").exits(0).says("sound: 1 run");
}

#[test]
fn a_host_finds_its_ledger_after_a_cleaning() {
    let harness = project();
    let mut calls = 0;
    for _ in 0..2 {
        let ledger = recoup::Ledger::open(harness.path("repo/.recoup")).unwrap();
        sh(&harness, "cd repo; git clean -ffdxq").exits(0);
        let pay = |run: &recoup::Run| {
            run.step("pay").call(|_| {
                calls += 1;
                Ok(())
            })
        };
        ledger.drive("demo", recoup::Budget::default(), pay).unwrap();
    }
    assert_eq!(calls, 1);
}

#[test]
fn each_worktree_and_submodule_has_a_ledger_of_its_own() {
    let harness = project();
    assert_eq!(payments_after(&harness, "cd repo"), 1);
    let add = "git -C repo worktree add -qd";
    assert_eq!(payments_after(&harness, &format!("{add} ../a/tree; cd a/tree")), 2);
    assert_eq!(payments_after(&harness, "cd a/tree; git clean -ffdxq"), 2);
    assert_eq!(
        payments_after(&harness, &format!("git -C repo worktree remove tree; {add} ../a/tree; cd a/tree")),
        2
    );
    assert_eq!(
        payments_after(&harness, "git -C repo worktree move tree ../moved; cd moved; git clean -ffdxq"),
        2
    );
    assert_eq!(payments_after(&harness, &format!("{add} ../a/tree; cd a/tree")), 3);
    assert_eq!(
        payments_after(
            &harness,
            &format!("git -C repo worktree remove ../moved; {add} ../b/tree; cd b/tree")
        ),
        4
    );
    assert_eq!(payments_after(&harness, "mv repo main; git -C main worktree repair; cd b/tree"), 4);
    assert_eq!(
        payments_after(&harness, "git init -q top; cd top; git submodule -q add ../main lib; cd lib"),
        5
    );
    assert_eq!(payments_after(&harness, "cp -r top copy; rm -rf top; cd copy/lib; git clean -ffdxq"), 5);
    assert_eq!(sh(&harness, "git -C copy/lib status --porcelain").exits(0).stdout, "");
}

#[test]
fn a_lost_ledger_or_a_second_one_is_never_a_fresh_start() {
    let harness = project();
    payments_after(&harness, "cd repo");
    for (mishap, message) in [
        ("mv .git/recoup/main ../ledger", "which is not there"),
        ("cp -r ../ledger .git/recoup/main; rm .recoup; mv ../ledger .recoup", "two ledgers"),
    ] {
        sh(&harness, &format!("cd repo; {mishap}")).exits(0);
        for words in ["run ../flow.toml --id demo", "list", "watch --once", "fsck"] {
            sh(&harness, &format!("cd repo/sub; recoup {words}")).exits(4).says(message);
        }
    }
    assert_eq!(harness.lines("paid").len(), 1);
}

#[test]
fn a_link_of_the_users_own_is_put_back() {
    let harness = project();
    assert_eq!(payments_after(&harness, "mkdir disk; cd repo; ln -s ../disk .recoup"), 1);
    assert_eq!(payments_after(&harness, "cd repo; git clean -ffdxq"), 1);
    assert_eq!(harness.path("repo/.recoup").canonicalize().unwrap(), harness.path("disk"));
}

#[test]
fn a_folder_is_moved_only_while_nobody_uses_it() {
    let harness = project_with_a_folder();
    let folder = harness.path("repo/.recoup");
    let is_moved = || {
        sh(&harness, "cd repo; recoup status demo").exits(0);
        folder.is_symlink()
    };
    let handle = recoup_store::Folder::open(&folder).unwrap();
    assert!(!is_moved());
    drop(handle);
    // All that an earlier release's idle watcher holds.
    let notices = fs::File::open(folder.join("notices")).unwrap();
    assert!(!is_moved());
    drop(notices);
    crate::harness::wait_until("it is moved", is_moved);
    assert_eq!(payments_after(&harness, "cd repo; git clean -ffdxq"), 1);
}

#[test]
#[ignore = "needs strace"]
fn a_move_survives_a_kill_at_each_of_its_calls() {
    for call in ["mkdir", "unlink", "symlink", "renameat2", "fsync", "write"] {
        for nth in 1.. {
            let harness = project_with_a_folder();
            let kill = format!("strace -f -o /dev/null -e inject={call}:signal=KILL:when={nth} recoup list");
            let was_killed = sh(&harness, &format!("cd repo; {kill}")).code != Some(0);
            assert!(harness.has("repo/.recoup/format"), "{call} {nth}");
            assert_eq!(payments_after(&harness, "cd repo; recoup fsck; git clean -ffdxq"), 1, "{call} {nth}");
            if !was_killed {
                assert!(nth > 1, "no {call} was made");
                break;
            }
        }
    }
}

#[test]
fn every_folder_of_a_project_finds_its_ledger() {
    for making in ["true", "rm -rf repo/.git; cd repo; recoup run flow.toml --id demo || cd .."] {
        let harness = project();
        sh(&harness, &format!("{making}; cd repo/sub; recoup run ../flow.toml --id demo")).exits(3);
        assert_eq!(payments_after(&harness, "cd repo"), 1);
        assert!(!harness.has("repo/sub/.recoup"));
        sh(&harness, "cd repo/sub; cp ../flow.toml .; recoup run flow.toml --id demo")
            .exits(2)
            .says("repo/flow.toml; choose another id");
    }
}

#[test]
fn the_nearest_ledger_is_used_and_none_beyond_the_repository() {
    let harness = project();
    sh(&harness, "recoup run repo/flow.toml --id outer").exits(3);
    sh(&harness, "cd repo/sub; recoup status outer").exits(2).says("holds no ledger");
    sh(&harness, "cd repo/sub; recoup run ../flow.toml --id inner --ledger .recoup").exits(3);
    payments_after(&harness, "cd repo");
    sh(&harness, "mkdir repo/sub/deep; cd repo/sub/deep; recoup status inner").exits(0);
    sh(&harness, "mkdir plain; cd plain; recoup status outer").exits(2).says("holds no ledger");
}

#[test]
fn another_users_ledger_is_not_adopted_and_their_git_folder_is_not_written() {
    if !rustix::process::geteuid().is_root() {
        return eprintln!("skipped: only root can act as two users");
    }
    let harness = project();
    let copy = format!("cp {} .", env!("CARGO_BIN_EXE_recoup"));
    let nobody = "setpriv --reuid 65534 --regid 65534 --clear-groups";
    sh(&harness, &format!("{copy}; chmod 777 . repo; cd repo; {nobody} ../recoup run flow.toml --id demo"))
        .exits(3);
    sh(&harness, "cd repo/sub; recoup run ../flow.toml --id demo").exits(4).says("belongs to another user");
    sh(&harness, "cd repo; recoup status demo --ledger .recoup").exits(0);
    assert!(!harness.path("repo/.recoup").is_symlink());
    assert_eq!(harness.lines("paid").len(), 1);
}

#[test]
fn a_command_that_finds_no_ledger_says_so() {
    let harness = project();
    for words in
        ["list", "inbox", "stats", "watch --once", "prune --older-than 1d", "replay --all", "history demo"]
    {
        for json in ["", "--json"] {
            sh(&harness, &format!("cd repo/sub; recoup {words} {json}")).says("repo/.recoup holds no ledger");
        }
    }
    assert!(!harness.has("repo/.recoup") && !harness.has("repo/.git/recoup"));
    harness.spawn("watch").until_it_says("holds no ledger");
}

#[test]
fn a_job_is_neither_shown_the_ledger_nor_charged_with_its_changes() {
    let harness = project();
    let cards =
        "[engine.fails]\nrun = 'false'\n[engine.looks]\nrun = '[ -L .recoup ] && echo shown || echo hidden'";
    harness.write("engines.toml", cards);
    sh(&harness, "git -C repo worktree add -qd ../tree").exits(0);
    for folder in ["repo", "tree"] {
        let dispatch =
            format!("cd {folder}; recoup dispatch --engines ../engines.toml --engine fails,looks go");
        assert_eq!(sh(&harness, &dispatch).exits(0).stdout.trim(), "shown");
        assert_eq!(sh(&harness, &format!("{dispatch} --isolate")).exits(0).stdout.trim(), "hidden");
    }
}

#[test]
fn a_ledger_that_was_stashed_as_a_folder_is_not_replaced_by_a_fresh_one() {
    let harness = project();
    let stash = "cd repo; recoup run flow.toml --id demo --ledger old || true; mv old .recoup; git stash -aq";
    sh(&harness, &format!("{stash}; recoup run flow.toml --id demo")).exits(4).says("is in a git stash");
    assert_eq!(payments_after(&harness, "cd repo; git stash pop -q"), 1);
}
