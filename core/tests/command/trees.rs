//! Committed work in a job's directory, and isolation.

use crate::dispatch::{dispatch, endings, pair, start};
use crate::harness::{Harness, Said};
use crate::isolation::Way;

pub const COMMIT: &str =
    "git -c maintenance.auto=false -c user.name=ops -c user.email=ops@example.com commit -q";

#[track_caller]
pub fn sh(harness: &Harness, script: &str) -> String {
    Said::by(harness.program("sh").args(["-ec", script]).current_dir(harness.path("work"))).exits(0).stdout
}

/// Makes `work/` a repository with the file `notes`, which ignores `build`.
pub fn repository(harness: Harness) -> Harness {
    sh(
        &harness,
        &format!("git init -q; echo one > notes; echo build > .gitignore; git add .; {COMMIT} -m Start"),
    );
    harness
}

#[test]
fn any_change_in_the_directory_stops_the_job() {
    let commit = format!("{COMMIT} --allow-empty -m More");
    let changes = ["echo two > notes", "rm notes", "mkdir new; touch new/file", "chmod +x notes"];
    let cases = changes
        .iter()
        .flat_map(|change| [(*change, true), (*change, false)])
        .chain([(commit.as_str(), true)]);
    for (change, in_git) in cases {
        let harness = pair(&format!("{change}; exit 1"), "echo done");
        harness.write("work/notes", "one\n");
        let harness = if in_git { repository(harness) } else { harness };
        dispatch(&harness, "--engine a go").exits(1).says("no other engine may repeat it").says("--isolate");
        assert_eq!(harness.lines("ran"), ["a"], "{change}");
    }
}

#[test]
fn a_change_in_a_folder_that_git_ignores_counts_if_the_job_works_there() {
    let harness = repository(pair("touch made; exit 1", "echo done"));
    sh(&harness, "mkdir build; cd build; ! recoup dispatch --engines ../engines.toml --engine a go");
    assert_eq!(harness.lines("ran"), ["a"]);
}

#[test]
fn ignored_files_litter_the_ledger_and_own_output_are_no_change() {
    let third = "[engine.c]\nrun = 'echo done'";
    for redirect in ["> out 2> err", "2>&1 | tee out"] {
        for in_git in [true, false] {
            let harness = pair(
                "mkdir .codex; touch .aws; exit 1",
                if in_git { "touch build; exit 1" } else { "exit 1" },
            );
            harness.write("work/engines.toml", harness.read("work/engines.toml") + third);
            let harness = if in_git { repository(harness) } else { harness };
            sh(&harness, &format!("recoup dispatch --engine a,b,c go {redirect}"));
            assert!(harness.lines("work/out").contains(&"done".into()), "{}", harness.read("work/out"));
        }
    }
}

#[test]
fn an_edit_before_a_crash_still_counts() {
    let harness = repository(pair("echo two > notes; sh $HOME/hold $HOME/first", "echo done"));
    let job = start(&harness, "--engine a go");
    harness.held("first");
    job.kill();
    assert_eq!(dispatch(&harness, "--engine a go --json").exits(1).json()["stop"]["reason"], "committed");
    assert_eq!(harness.lines("ran"), ["a"]);
}

#[test]
fn in_isolation_only_the_finished_engines_changes_arrive() {
    let second = format!(
        r"cat notes draft; echo b >> notes; rm draft; printf '\0\377' > blob; git add blob; {COMMIT} -m B"
    );
    let harness = repository(pair("echo a >> notes; touch half; exit 1", &second));
    sh(&harness, "echo mine >> notes; echo draft > draft; touch staged; git add staged");
    let job = dispatch(&harness, "--engine a --isolate go --json").exits(0).json();
    assert_eq!(job["result"], "one\nmine\ndraft\n");
    assert_eq!(harness.lines("work/notes"), ["one", "mine", "b"]);
    assert_eq!(std::fs::read(harness.path("work/blob")).unwrap(), [0, 255]);
    assert_eq!(
        sh(&harness, "git status --short; git log --format=%s; ls $HOME/.cache/recoup"),
        " M notes\nA  staged\n?? blob\nStart\n"
    );
    assert!(harness.read(job["chain"][0]["patch"].as_str().unwrap()).contains("\n+a\n"));
}

#[test]
fn isolation_keeps_the_callers_place_also_in_a_repository_with_no_commit() {
    let harness = pair("echo more >> page; echo done", "true");
    sh(
        &harness,
        "git init -q; mkdir docs; cd docs; echo one > page; recoup dispatch --engines ../engines.toml --engine a --isolate go",
    );
    assert_eq!(harness.lines("work/docs/page"), ["one", "more"]);
}

#[test]
fn changes_that_no_longer_apply_are_kept_and_the_user_is_told_where() {
    let harness = repository(pair(
        "echo engine > notes; touch new; sh $HOME/hold $HOME/first; echo done",
        "echo never",
    ));
    let job = start(&harness, "--engine a --isolate go");
    harness.held("first");
    harness.write("work/notes", "user\n");
    harness.release("first");
    job.finish().exits(1).says("no longer apply").says("patches/demo.1.patch");
    harness.recoup("logs demo").exits(0).says("| done");
    assert!(harness.read(".recoup/patches/demo.1.patch").contains("+engine"));
    assert_eq!(
        (harness.read("work/notes"), harness.has("work/new"), harness.lines("ran").len()),
        ("user\n".into(), false, 1)
    );
}

#[test]
fn a_delivery_that_fails_halfway_leaves_the_users_files_as_they_were() {
    // The last file to arrive finds a folder in its way, which holds something ignored.
    let edits = "mkdir -p a/b bare; touch a/b/new bare/new; rm aside/page; rm -r out; echo more | tee -a notes draft > out; echo done";
    let harness = repository(pair(edits, "true"));
    sh(
        &harness,
        "mkdir -m 700 out aside bare; touch out/build aside/page; echo precious > draft; chmod 600 draft",
    );
    let before = sh(&harness, INVENTORY);
    dispatch(&harness, "--engine a --isolate go").exits(1).says("patches/demo.1.patch");
    assert_eq!(sh(&harness, INVENTORY), before);
    sh(&harness, "rm -r out; git apply ../.recoup/patches/demo.1.patch");
    assert_eq!(harness.lines("work/draft"), ["precious", "more"]);
}

#[test]
fn a_mode_that_the_user_changed_meanwhile_stands() {
    let harness = repository(pair("touch notes; sh $HOME/hold $HOME/first; echo done", "true"));
    let job = start(&harness, "--engine a --isolate go");
    harness.held("first");
    sh(&harness, "chmod 600 notes");
    harness.release("first");
    job.finish().exits(0);
    assert_eq!(sh(&harness, "stat -c %a notes"), "600\n");
}

#[test]
fn an_isolated_engine_does_not_reach_the_commit_whose_hook_dispatched_it() {
    let harness = repository(pair("echo junk > junk; git add -A; exit 1", "echo done"));
    let hook = "echo 'recoup dispatch --engine a --isolate go' > .git/hooks/pre-commit; chmod +x .git/hooks/pre-commit";
    sh(&harness, &format!("mkdir -p .git/hooks; {hook}; echo mine >> notes; {COMMIT} -am Mine"));
    assert_eq!(harness.lines("ran"), ["a", "b"]);
    assert_eq!(sh(&harness, "git show --format= --name-only"), "notes\n");
}

#[test]
fn an_isolated_attempt_that_is_lost_is_set_aside_too() {
    for cancelled in [false, true] {
        let harness =
            repository(pair("echo a > notes; sh $HOME/hold $HOME/first", "echo b >> notes; echo done"));
        let job = start(&harness, "--engine a --isolate go");
        harness.held("first");
        job.kill();
        if cancelled {
            harness.recoup("cancel demo").exits(0);
        } else {
            assert_eq!(
                endings(&dispatch(&harness, "--engine a --isolate go --json").exits(0).json()),
                ["died", "finished"]
            );
        }
        assert_eq!(harness.read("work/notes"), if cancelled { "one\n" } else { "one\nb\n" });
        assert!(harness.read(".recoup/patches/demo.1.patch").contains("+a"));
        assert_eq!(sh(&harness, "ls $HOME/.cache/recoup"), "");
    }
}

#[test]
fn a_change_is_seen_where_git_lists_a_file_twice_or_nothing_at_all() {
    let harness = repository(pair("echo two > notes/page; exit 1", "echo done"));
    sh(&harness, "rm notes; mkdir notes; echo one > notes/page");
    dispatch(&harness, "--engine a go").exits(1).says("no other engine may repeat it");

    let harness = repository(pair(&format!("{COMMIT} --allow-empty -m More; exit 1"), "echo done"));
    sh(
        &harness,
        "mkdir empty; cd empty; ! recoup dispatch --ledger ../../.recoup --engines ../engines.toml --engine a go",
    );
    assert_eq!(harness.lines("ran"), ["a"]);
}

/// Every file, link, mode and byte in `work/`, with what git makes of them.
pub const INVENTORY: &str =
    "find . -name .git -prune -o -printf '%p %m %l\\n' -type f -exec cksum {} + | sort; git status --short";

#[test]
fn isolation_leaves_the_tree_as_the_same_work_in_place_would() {
    let nested = format!("git init -q lib; (cd lib; echo one > page; git add .; {COMMIT} -m Lib)");
    let conflict = format!(
        "git checkout -qb side; echo side > notes; {COMMIT} -am Side; git checkout -q -; echo main > notes; \
         {COMMIT} -am Main; ! git -c user.name=ops -c user.email=ops@example.com merge side"
    );
    let cases = [
        ("git config core.autocrlf true", "echo two >> notes"),
        (r"echo '* text=auto' > .gitattributes; printf 'a\r\n' > dos", r"printf 'b\r\n' >> dos"),
        (
            "git config filter.strip.clean 'grep -v output'; echo 'notes filter=strip' > .gitattributes; echo output >> notes",
            "echo two >> notes",
        ),
        ("git update-index --assume-unchanged notes; echo mine >> notes", "echo two >> notes"),
        ("git update-index --split-index; chmod 600 notes", "echo two >> notes; umask 77; echo key > key"),
        ("true", "chmod 600 notes; mkdir -m 700 own; touch own/page"),
        (&nested, "cat lib/page > copy; echo two >> lib/page; touch lib/new"),
        (
            &format!("{nested}; git submodule -q add ./lib; git submodule absorbgitdirs"),
            "echo two >> lib/page",
        ),
        ("git init -q lib; echo one > lib/page", "rm lib/page; touch lib/new"),
        (&conflict, "grep -v '^[<=>]' notes > both; mv both notes"),
        ("mkdir 'é ü'; echo one > 'é ü/日\"本'", r"echo two | tee -a é*/*; touch $(printf 'a\377')"),
        ("ln -s notes link; ln -s gone broken", "echo two >> link; rm broken; ln -s link new"),
        (
            &format!("mkdir old; echo one > old/page; git add .; {COMMIT} -m Old; mv old new; ln -s new old"),
            "echo two >> old/page",
        ),
        (
            "mkdir old; echo one > old/page",
            "mv old new; ln -s new old; rm notes; mkdir notes; touch notes/page",
        ),
        (
            "git clone -q . ../main; find . -mindepth 1 -delete; git -C ../main worktree add -q ../work",
            "echo two >> notes",
        ),
    ];
    for (setup, edit) in cases {
        let ways = [("", Way::Mounted), ("--isolate", Way::Mounted), ("--isolate", Way::Copied)];
        let [in_place, mounted, copied] = ways.map(|(flag, way)| {
            let harness = repository(pair(&format!("set -e; {edit}; echo done"), "true"));
            sh(&harness, setup);
            way.start(&harness, &format!("recoup dispatch --engine a {flag} go")).finish().exits(0);
            sh(&harness, INVENTORY)
        });
        assert_eq!(mounted, in_place, "{setup}");
        assert_eq!(copied, in_place, "{setup}");
    }
}

#[test]
fn a_new_repository_arrives_from_isolation_and_a_file_added_by_force_does_not() {
    let harness = repository(pair(
        &format!(
            "git init -q lib; (cd lib; echo one > page; git add .; {COMMIT} -m Lib); echo two > build; git add -f build; echo done"
        ),
        "true",
    ));
    dispatch(&harness, "--engine a --isolate go").exits(0);
    assert_eq!(harness.lines("work/lib/page"), ["one"]);
    assert!(!harness.has("work/build"));
}

#[test]
fn isolation_is_refused_in_a_folder_that_git_ignores() {
    let harness = repository(pair("touch made; echo done", "true"));
    let said = sh(
        &harness,
        "mkdir build; cd build; ! recoup dispatch --engines ../engines.toml --engine a --isolate go 2>&1",
    );
    assert!(said.contains("git ignores") && !harness.has("ran"), "{said}");
}

#[test]
fn a_job_stays_isolated_when_it_is_dispatched_again_without_the_flag() {
    let harness = repository(pair("sh $HOME/hold $HOME/first", "echo b > notes; exit 1"));
    let job = start(&harness, "--engine a --isolate go");
    harness.held("first");
    job.kill();
    dispatch(&harness, "--engine a go").exits(1).says("patches/demo.2.patch");
    assert_eq!(harness.read("work/notes"), "one\n");
}
