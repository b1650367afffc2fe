//! What engines, verifiers and `setup` find, and what stays with them.

use super::{RUN, WAYS, Way, project};
use crate::trees::{COMMIT, INVENTORY, sh};

const DEPS: &str =
    "echo deps/ >> .gitignore; mkdir -p deps/lib src/deep; echo old > deps/lib/code; touch src/deep/page";

#[test]
fn an_overlay_is_at_the_projects_own_path_and_a_copy_is_outside_it() {
    for way in WAYS {
        let look =
            r#"[ ! -e .recoup ] && [ -f $RECOUP_CONTEXT ] && echo '{"cost": 2}' > $RECOUP_RESULT && pwd -P"#;
        let harness = project("", [look, "exit 1"], "");
        let said =
            way.start(&harness, "recoup dispatch --ledger .recoup --engine a --isolate --json go").finish();
        let job = said.exits(0).json();
        let folder = std::path::Path::new(job["result"].as_str().unwrap().trim_end());
        assert_eq!(folder.starts_with(harness.path("work")), way != Way::Copied, "{folder:?}");
        assert_eq!(job["chain"][0]["cost"], 2.0);
    }
}

#[test]
fn what_a_failed_engine_did_reaches_neither_the_user_nor_the_next_engine() {
    let wreck = format!(
        "set -e; git checkout -qb fix; echo a >> notes; git -c user.name=a -c user.email=a@b stash -q; git tag a; \
         git mv src lib; {COMMIT} -m A; rm -rf deps; mkdir deps; chmod 500 deps; rm notes; touch $HOME/wrecked; exit 1"
    );
    let look = "set -e; git checkout -qb fix; git stash list; git tag; git status --short; git log --format=%s; \
                cat notes deps/lib/code; ls src/deep; echo new > deps/lib/code";
    for way in WAYS {
        let harness = project(DEPS, [&wreck, look], "");
        let before = sh(&harness, &format!("{INVENTORY}; git for-each-ref"));
        assert_eq!(way.run(&harness).exits(0).stdout, "Project\nStart\none\nold\npage\n", "{way:?}");
        assert!(harness.has("wrecked"));
        assert_eq!(sh(&harness, &format!("{INVENTORY}; git for-each-ref; ls $HOME/.cache/recoup")), before);
    }
}

#[test]
fn a_reset_or_a_clean_does_not_undo_uncommitted_work() {
    for way in WAYS {
        let reset = "set -e; git checkout -q $(git branch --show-current); git reset -q --hard; git clean -fdxq; \
                     git stash -uq; git config user.name; cat notes draft";
        let harness = project(DEPS, [reset, "exit 1"], "");
        sh(
            &harness,
            r#"git config user.name 'O "Ps"'; echo mine > notes; echo draft > draft; rm src/deep/page"#,
        );
        let before = sh(&harness, INVENTORY);
        assert_eq!(way.run(&harness).exits(0).stdout, "O \"Ps\"\nmine\ndraft\n");
        assert_eq!(sh(&harness, INVENTORY), before);
    }
}

#[test]
fn an_edit_to_ignored_files_cannot_pass_and_the_engine_is_told_so() {
    for way in WAYS {
        let cheat = "cat > $HOME/brief; echo new > deps/lib/code; echo done";
        let harness = project(DEPS, [cheat, "exit 1"], "iterations = 2\nverify = 'grep new deps/lib/code'");
        way.run(&harness).exits(3);
        assert!(harness.read("brief").contains("did not get your changes to \"deps/lib/code\""), "{way:?}");
    }
}

#[test]
fn nothing_that_setup_or_a_verifier_made_arrives() {
    let keys = r#"setup = 'echo made > made; sed -i s/^1$/setup/ list; echo new > deps/lib/code; rm src/deep/page'
        verify = '''set -e; [ ! -e report ]; grep -q new deps/lib/code; touch report; echo verifier >> notes
            rm -r deps; ln -s /tmp deps; [ $RECOUP_ITERATION = 2 ]'''"#;
    let edit = "set -e; [ ! -e report ]; echo more >> made; sed -i s/^9$/engine/ list; echo a >> notes; \
                rm -r deps; ln -s src deps; mkdir deps/x$RECOUP_ITERATION; echo done";
    for way in WAYS {
        let harness = project(&format!("{DEPS}; seq 9 > list"), [edit, "exit 1"], keys);
        way.run(&harness).exits(0);
        assert_eq!(
            sh(&harness, "git status --short; cat deps/lib/code notes"),
            " M list\n M notes\nold\none\na\na\n"
        );
        assert_eq!(harness.read("work/list"), "1\n2\n3\n4\n5\n6\n7\n8\nengine\n");
    }
}

#[test]
fn a_failure_of_setup_stops_the_job_and_blames_no_engine() {
    let harness = project(
        "",
        ["echo done", "echo done"],
        "setup = 'echo no registry >&2; exit 1'\nirreversible = true",
    );
    Way::Mounted.run(&harness).exits(3).says("`setup` failed: no registry");
    assert_eq!(harness.gate()["diagnosis"], "deterministic");
    let dispatch = "recoup dispatch --engine a --isolate --setup false --json go";
    let job = Way::Mounted.start(&harness, dispatch).finish().exits(1).json();
    assert_eq!([&job["stop"]["reason"], &job["chain"][0]["ending"]], ["unprepared"; 2]);
    assert!(!harness.has("ran"));

    harness.write("work/flow.toml", harness.read("work/flow.toml").replace("exit 1", "exit 0"));
    harness.recoup("respond demo:1 fixed mended").exits(0);
    assert_eq!(harness.recoup("resume demo --reload").exits(0).stdout, "done\n");
    harness.recoup("replay demo").exits(0);
}

#[test]
fn work_is_kept_if_setup_fails_for_its_verifier() {
    let harness =
        project("", ["touch new; echo done", "echo done"], "setup = '[ ! -e new ]'\nverify = 'true'");
    Way::Mounted.run(&harness).exits(3).says("demo/fix.1.patch");
    assert_eq!(harness.lines("ran"), ["a"]);
}

#[test]
fn a_file_that_the_user_makes_meanwhile_is_not_the_engines() {
    for way in WAYS {
        let harness = project(
            DEPS,
            ["sh $HOME/hold $HOME/a; git add -A; git clean -fdq; touch new; exit 1", "echo done"],
            "",
        );
        let job = way.start(&harness, RUN);
        harness.held("a");
        sh(&harness, "touch mine src/mine");
        harness.release("a");
        job.finish().exits(0);
        assert_eq!(sh(&harness, "git status --short"), "?? mine\n?? src/mine\n");
        assert_eq!(
            sh(&harness, "git apply --summary $HOME/.recoup/patches/demo/*"),
            " create mode 100644 new\n"
        );
    }
}

#[test]
fn a_paused_attempt_goes_on_with_its_work_under_a_later_driver() {
    for way in WAYS {
        let edit = r#"echo a >> notes; echo '{"cost": 1}' > $RECOUP_RESULT; echo done"#;
        let harness =
            project(DEPS, [edit, "exit 1"], "verify = '[ $RECOUP_ITERATION = 2 ]'\n[budget]\ncost = 1");
        way.run(&harness).exits(3);
        way.start(&harness, "recoup respond demo:1 grant 5 --resume").finish().exits(0);
        assert_eq!(harness.lines("work/notes"), ["one", "a", "a"]);
    }
}

#[test]
fn what_is_mounted_inside_the_project_is_there() {
    let harness = project("mkdir build", ["cat build/data", "exit 1"], "");
    let script = format!("mount -t tmpfs none build; echo data > build/data; {RUN}");
    let said =
        Way::Mounted.start(&harness, &format!("unshare --map-root-user --mount sh -ec '{script}'")).finish();
    assert_eq!(said.exits(0).stdout, "data\n");
}

#[test]
fn links_lead_into_the_view_and_come_back_leading_into_the_project() {
    for way in WAYS {
        let script = format!("{DEPS}; ln -s $PWD/notes deps/notes; echo far > ../far; ln -s ../far near");
        let harness = project(
            &script,
            ["echo a >> deps/notes; ln -s $PWD/notes new; cat near", "exit 1"],
            "verify = 'grep a new'",
        );
        assert_eq!(way.run(&harness).exits(0).stdout, "far\n");
        assert_eq!(sh(&harness, "cat new; git status --short"), "one\na\n M notes\n?? new\n");
    }
}

#[test]
fn views_that_cannot_be_made_a_patch_stay_and_are_named() {
    let harness = project("", ["echo a > notes; sh $HOME/hold $HOME/a", "exit 1"], "");
    let job = Way::Mounted.start(&harness, "recoup dispatch --job demo --engine a --isolate go");
    harness.held("a");
    job.kill();
    sh(&harness, "rm -r $HOME/.cache/recoup/*/git");
    let job = Way::Mounted.start(&harness, "recoup dispatch --job demo --engine a --json go").finish().json();
    assert_eq!(harness.read(&format!("{}/work/notes", job["chain"][0]["patch"].as_str().unwrap())), "a\n");
}

#[test]
fn a_switch_to_another_commit_delivers_only_what_the_engine_changed_there() {
    let commit = "git add -A; git -c user.name=a -c user.email=a@example.com commit -q";
    for switch in ["git checkout -qb fix older", "git reset -q --hard HEAD~2", "git reset -q --soft HEAD~1"] {
        let engine =
            format!("{switch}; echo new > new; sed -i s/^9$/nine/ list; {commit} -m Work; echo done");
        let harness = project(
            &format!("seq 9 > list; {commit} -m List; git branch older; echo later > later"),
            [&engine, "exit 1"],
            "",
        );
        sh(&harness, "sed -i s/^1$/mine/ list; echo draft > draft");
        super::Way::Mounted.run(&harness).exits(0);
        assert_eq!(
            sh(&harness, "echo $(cat new later draft list)"),
            "new later draft mine 2 3 4 5 6 7 8 nine\n",
            "{switch}"
        );
    }
}

#[test]
fn work_that_is_left_on_a_branch_or_in_a_stash_is_asked_for() {
    let who = "git config user.name a; git config user.email a@example.com; echo new > new; git add new";
    for (leave, bring) in [
        ("git switch -qc fix; git commit -qm Work; git switch -q -", "git switch -q fix"),
        ("git stash -q", "git stash pop -q"),
    ] {
        let engine =
            format!("if grep -q 'Bring your work'; then {bring}; else {who}; {leave}; fi; echo done");
        let harness = project("", [&engine, "exit 1"], "");
        super::Way::Mounted.run(&harness).exits(0).says("iteration 2");
        assert_eq!(harness.read("work/new"), "new\n");
    }
}

#[test]
fn lines_of_setup_are_not_delivered_along_with_the_engines() {
    let harness = project("", ["echo engine >> notes; echo done", "exit 1"], "setup = 'echo setup >> notes'");
    super::Way::Mounted.run(&harness).exits(3).says("the same lines of \"notes\" as `setup`").says(".patch");
    assert_eq!(harness.read("work/notes"), "one\n");
}
