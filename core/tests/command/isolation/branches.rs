//! Jobs that deliver a commit on a branch.

use super::{RUN, WAYS, Way};
use crate::dispatch::pair;
use crate::harness::{Harness, Running, Said};
use crate::trees::{COMMIT, repository, sh};

const REVIEW: &str = "[[step]]\nname = 'review'\napproval = 'Keep?'";

/// A committed project with these steps, in which the engine `a` runs `engine`.
fn backlog(engine: &str, steps: &str) -> Harness {
    let harness = repository(pair(engine, "echo b > notes; echo done"));
    harness.write("work/flow.toml", steps);
    sh(&harness, &format!("git add -A; {COMMIT} -m Project"));
    harness
}

fn step(name: &str, keys: &str) -> String {
    format!("[[step]]\nname = '{name}'\nengine = 'a'\nbrief = 'Fix it.'\n{keys}\n")
}

fn branches(harness: &Harness) -> String {
    sh(harness, "git branch --list --format='%(refname:short)' 'fix*'")
}

#[test]
fn six_tickets_that_touch_one_file_give_six_branches_and_a_rejection_removes_them() {
    let tickets = r#"[[step]]
        name = "tickets"
        run = ["printf", '%s\n', "T-1", "Fix: login", "fix login?", "../up", "-D", "été"]
    "#;
    let fix = step(
        "fix",
        "foreach = 'tickets'\nbranch = 'fix/{item}'\nverify = '[ ! -e draft ] && [ $(wc -l < notes) = 2 ]'",
    );
    for way in WAYS {
        let harness =
            backlog(r#"echo "$RECOUP_ITEM" >> notes; echo done"#, &format!("{tickets}\n{fix}{REVIEW}"));
        let state = "git status --short; git rev-parse HEAD; git stash list; cat notes draft";
        let before = sh(&harness, &format!("echo mine >> notes; git add notes; echo draft > draft; {state}"));
        way.run(&harness).exits(3);
        assert_eq!(
            branches(&harness),
            "fix/D\nfix/Fix-login\nfix/T-1\nfix/fix-login-3\nfix/up\nfix/été\n",
            "{way:?}"
        );
        let shown = harness.gate()["artifacts"]["fix"].clone();
        for work in shown.as_array().unwrap() {
            let [branch, commit, diff] = ["branch", "commit", "diff"].map(|key| work[key].as_str().unwrap());
            assert_eq!(sh(&harness, &format!("git rev-parse {branch}")).trim(), commit);
            assert_eq!(sh(&harness, &format!("git diff HEAD {branch}")), diff);
            assert_eq!(sh(&harness, &format!("git diff --numstat HEAD {branch}")), "1\t0\tnotes\n");
        }
        assert_eq!(shown[1]["answer"], "done\n");
        assert_eq!(sh(&harness, "git log -1 --format=%B fix/T-1").trim(), "T-1: Fix it.\n\ndone");
        harness.recoup("respond demo:1 reject --resume").exits(1);
        assert_eq!(branches(&harness), "");
        assert_eq!(sh(&harness, state), before);
        harness.recoup("fsck").exits(0);
    }
}

#[test]
fn a_commit_has_new_deleted_and_executable_files_with_the_users_line_endings() {
    let harness = backlog(
        "rm notes; mkdir bin; printf 'a\\r\\n' > bin/run.bat; chmod +x bin/*; ln -s bin link; echo done",
        "",
    );
    sh(
        &harness,
        &format!(
            "echo '*.bat text eol=crlf' > .gitattributes; git add -A; {COMMIT} -m Endings; git tag start"
        ),
    );
    sh(&harness, &format!("echo later > later; git add -A; {COMMIT} -m Later"));
    let dispatch = "recoup dispatch --job demo --engine a --branch fix/{run} --base start go";
    assert_eq!(
        Way::Mounted.start(&harness, dispatch).finish().exits(0).says("on the branch fix/demo").stdout,
        "done\n"
    );
    let summary = sh(&harness, "git diff --summary start fix/demo; git cat-file blob fix/demo:bin/run.bat");
    assert_eq!(
        summary,
        " create mode 100755 bin/run.bat\n create mode 120000 link\n delete mode 100644 notes\na\n"
    );
    Way::Mounted.start(&harness, "recoup dispatch --job demo --engine a go").finish().exits(2).says("branch");
}

#[test]
fn someone_elses_branch_is_refused_before_an_engine_runs() {
    for (prepare, why) in [
        (
            format!("git switch -qc fix; {COMMIT} --allow-empty -m Mine; git switch -q -"),
            "this run did not make",
        ),
        ("git switch -qc fix".to_owned(), "is checked out"),
    ] {
        let harness = backlog("echo a > notes; echo done", &step("fix", "branch = 'fix'"));
        let tip = sh(&harness, &format!("{prepare}; git rev-parse fix"));
        Way::Mounted.run(&harness).exits(3).says(why);
        assert_eq!(sh(&harness, "git rev-parse fix"), tip);
        assert!(!harness.has("ran"));
    }
}

#[test]
fn a_branch_that_is_moved_meanwhile_or_afterwards_is_never_overwritten() {
    let mine = "git branch -f fix $(git -c user.name=a -c user.email=a@example.com commit-tree -m Mine 'HEAD^{tree}'); git rev-parse fix";
    let harness = backlog(
        "echo a > notes; sh $HOME/hold $HOME/a; echo done",
        &(step("fix", "branch = 'fix'") + REVIEW),
    );
    let driver = Way::Mounted.start(&harness, RUN);
    harness.held("a");
    let tip = sh(&harness, mine);
    harness.release("a");
    driver.finish().exits(3).says("is left as it is").says(".patch");
    assert_eq!(harness.gate()["diagnosis"], "transient");
    assert_eq!(sh(&harness, "git rev-parse fix; git branch -qD fix"), tip);

    harness.recoup("respond demo:1 retry --resume").exits(3);
    let tip = sh(&harness, mine);
    harness.recoup("respond demo:2 reject --resume").exits(1).says("someone else has moved the branch fix");
    assert_eq!(sh(&harness, "git rev-parse fix"), tip);
}

#[test]
fn steps_build_on_their_runs_branch_and_a_rejection_puts_an_older_branch_back() {
    let first =
        step("first", "branch = 'fix'\nbase = 'fix'\ncompensate = 'git rev-list --count fix > $HOME/undone'");
    let harness = backlog(
        "echo $RECOUP_STEP >> notes; echo done",
        &format!("{first}{}{REVIEW}", step("second", "branch = 'fix'")),
    );
    let tip = sh(
        &harness,
        &format!("git switch -qc fix; {COMMIT} --allow-empty -m Mine; git switch -q -; git rev-parse fix"),
    );
    Way::Mounted.run(&harness).exits(3);
    assert_eq!(sh(&harness, "git show fix:notes"), "one\nfirst\nsecond\n");
    let with_the_first = sh(&harness, "git rev-list --count fix~");
    harness.recoup("respond demo:1 reject --resume").exits(1);
    assert_eq!(sh(&harness, "git rev-parse fix"), tip);
    assert_eq!(harness.read("undone"), with_the_first);
}

#[test]
fn a_later_generation_replaces_its_own_commit() {
    let harness = backlog(
        "echo $RECOUP_GENERATION >> notes; echo done",
        "step = [{ name = 'sub', workflow = 'sub.toml', backoff = '1ms' }]",
    );
    let check = "[[step]]\nname = 'check'\nattempts = 1\nrun = '[ $RECOUP_GENERATION = 2 ]'";
    harness.write("work/sub.toml", step("fix", "branch = 'fix'") + check);
    Way::Mounted.run(&harness).exits(0);
    assert_eq!(sh(&harness, "git show fix:notes; git rev-list --count HEAD..fix"), "one\n2\n1\n");
}

#[test]
fn a_kill_at_any_point_of_a_commit_leaves_the_work_on_the_branch_or_in_a_patch() {
    let mut outcomes = std::collections::BTreeSet::new();
    // The delivery is a row of git commands, and the driver is killed as it waits for each.
    for nth in 1.. {
        let harness =
            backlog("echo a > notes; sh $HOME/hold $HOME/a; echo done", &step("fix", "branch = 'fix'"));
        let driver = Way::Mounted.start(
            &harness,
            &format!("echo $$ > $HOME/driver; mkdir $HOME/bin; PATH=$HOME/bin:$PATH\n{RUN}"),
        );
        harness.held("a");
        let git = sh(&harness, "command -v git");
        let counted = format!(
            "#!/bin/sh\n{} \"$@\"; code=$?\ncase \"$*\" in *read-tree*|*update-index*|*write-tree*|*commit-tree*|*update-ref*)\n\
             echo >> $HOME/calls; [ $(wc -l < $HOME/calls) = {nth} ] && kill -9 $(cat $HOME/driver);; esac\nexit $code",
            git.trim()
        );
        harness.write("counted", counted);
        sh(&harness, "install $HOME/counted $HOME/bin/git");
        harness.release("a");
        if driver.finish().code == Some(0) {
            break;
        }
        let resumed = Way::Mounted.run(&harness);
        let first = harness.status()["steps"][0]["chain"][0].clone();
        if resumed.code == Some(3) {
            assert_eq!(harness.gate()["diagnosis"], "in-doubt");
            assert_eq!(sh(&harness, "git show fix:notes"), "a\n");
        } else {
            assert!(harness.read(first["patch"].as_str().unwrap()).contains("+a\n"), "after call {nth}");
            assert_eq!(sh(&harness, "git show fix:notes"), "b\n");
        }
        assert_eq!(sh(&harness, "git fsck --no-dangling; git status --short"), "");
        outcomes.insert(resumed.code);
    }
    assert_eq!(Vec::from_iter(outcomes), [Some(0), Some(3)]);
}

#[test]
fn a_mistake_in_a_branch_is_found_before_anything_runs() {
    for (keys, why) in [
        ("branch = 'a b'", "git does not take"),
        ("branch = 'fix/{ticket}'", "only {item} and {run}"),
        ("branch = 'fix'\nforeach = 'list'", "put {item} in its name"),
        ("branch = 'fix'\nisolate = false", "always isolated"),
        ("base = 'main'", "where a branch starts"),
    ] {
        let harness =
            backlog("echo done", &format!("[[step]]\nname = 'list'\nrun = 'seq 2'\n{}", step("fix", keys)));
        harness.recoup("check work/flow.toml").exits(2).says(why);
    }
}

#[test]
fn an_engine_that_its_verifier_keeps_refusing_is_described_so() {
    let harness = backlog(
        "echo done",
        &step("fix", "verify = 'echo 3 tests failed; false'\niterations = 1\nattempts = 1"),
    );
    let said =
        Way::Mounted.run(&harness).exits(3).says("a did not satisfy its verifier in").says("3 tests failed");
    let told = [
        said.stdout,
        said.stderr,
        harness.recoup("logs demo").stdout,
        harness.gate()["failures"].to_string(),
    ];
    assert!(!told.concat().contains("died"), "{told:#?}");
}

#[test]
fn a_remedy_names_the_steps_timeout_where_that_replaced_the_cards() {
    let harness = backlog("sleep 30", &step("fix", "timeout = '200ms'"));
    Way::Mounted.run(&harness).exits(3).says("a `timeout` above 200ms on the step");
}

#[test]
fn recoups_own_output_behind_a_shell_loop_is_not_the_engines_work() {
    let logged = |first: &str| {
        let harness = repository(pair(
            &format!("until grep -q 'attempt 1' log; do sleep 0.01; done; {first}; false"),
            "echo done",
        ));
        let pipeline = r#"echo old > log
            { recoup dispatch --ledger ../.recoup --engine a go; echo $? > ../exit; } 2>&1 | cat |
                while read -r line; do sleep 0.1; echo "$(date) $line" >> log; done"#;
        let mut shell = harness.program("sh");
        Running::start(shell.args(["-c", pipeline]).current_dir(harness.path("work"))).finish();
        Said::by(harness.program("cat").arg("exit")).stdout
    };
    assert_eq!(logged("true"), "0\n");
    assert_eq!(logged("echo edit >> notes"), "1\n");
}
