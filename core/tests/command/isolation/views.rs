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
        let desk = project("", [look, "exit 1"], "");
        let said =
            way.start(&desk, "recoup dispatch --ledger .recoup --engine a --isolate --json go").finish();
        let job = said.exits(0).json();
        let folder = std::path::Path::new(job["result"].as_str().unwrap().trim_end());
        assert_eq!(folder.starts_with(desk.path("work")), way != Way::Copied, "{folder:?}");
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
        let desk = project(DEPS, [&wreck, look], "");
        let before = sh(&desk, &format!("{INVENTORY}; git for-each-ref"));
        assert_eq!(way.run(&desk).exits(0).stdout, "Project\nStart\none\nold\npage\n", "{way:?}");
        assert!(desk.has("wrecked"));
        assert_eq!(sh(&desk, &format!("{INVENTORY}; git for-each-ref; ls $HOME/.cache/recoup")), before);
    }
}

#[test]
fn a_reset_or_a_clean_does_not_undo_uncommitted_work() {
    for way in WAYS {
        let reset = "set -e; git checkout -q $(git branch --show-current); git reset -q --hard; git clean -fdxq; \
                     git stash -uq; git config user.name; cat notes draft";
        let desk = project(DEPS, [reset, "exit 1"], "");
        sh(
            &desk,
            r#"git config user.name 'O "Ps"'; echo mine > notes; echo draft > draft; rm src/deep/page"#,
        );
        let before = sh(&desk, INVENTORY);
        assert_eq!(way.run(&desk).exits(0).stdout, "O \"Ps\"\nmine\ndraft\n");
        assert_eq!(sh(&desk, INVENTORY), before);
    }
}

#[test]
fn an_edit_to_ignored_files_cannot_pass_and_the_engine_is_told_so() {
    for way in WAYS {
        let cheat = "cat > $HOME/brief; echo new > deps/lib/code; echo done";
        let desk = project(DEPS, [cheat, "exit 1"], "iterations = 2\nverify = 'grep new deps/lib/code'");
        way.run(&desk).exits(3);
        assert!(desk.read("brief").contains("did not get your changes to \"deps/lib/code\""), "{way:?}");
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
        let desk = project(&format!("{DEPS}; seq 9 > list"), [edit, "exit 1"], keys);
        way.run(&desk).exits(0);
        assert_eq!(
            sh(&desk, "git status --short; cat deps/lib/code notes"),
            " M list\n M notes\nold\none\na\na\n"
        );
        assert_eq!(desk.read("work/list"), "1\n2\n3\n4\n5\n6\n7\n8\nengine\n");
    }
}

#[test]
fn a_failure_of_setup_stops_the_job_and_blames_no_engine() {
    let desk = project(
        "",
        ["echo done", "echo done"],
        "setup = 'echo no registry >&2; exit 1'\nirreversible = true",
    );
    Way::Mounted.run(&desk).exits(3).says("`setup` failed: no registry");
    assert_eq!(desk.gate()["diagnosis"], "deterministic");
    let dispatch = "recoup dispatch --engine a --isolate --setup false --json go";
    let job = Way::Mounted.start(&desk, dispatch).finish().exits(1).json();
    assert_eq!([&job["stop"]["reason"], &job["chain"][0]["ending"]], ["unprepared"; 2]);
    assert!(!desk.has("ran"));

    desk.write("work/flow.toml", desk.read("work/flow.toml").replace("exit 1", "exit 0"));
    desk.recoup("respond demo:1 fixed mended").exits(0);
    assert_eq!(desk.recoup("resume demo --reload").exits(0).stdout, "done\n");
    desk.recoup("replay demo").exits(0);
}

#[test]
fn work_is_kept_if_setup_fails_for_its_verifier() {
    let desk = project("", ["touch new; echo done", "echo done"], "setup = '[ ! -e new ]'\nverify = 'true'");
    Way::Mounted.run(&desk).exits(3).says("demo/fix.1.patch");
    assert_eq!(desk.lines("ran"), ["a"]);
}

#[test]
fn a_file_that_the_user_makes_meanwhile_is_not_the_engines() {
    for way in WAYS {
        let desk = project(
            DEPS,
            ["sh $HOME/hold $HOME/a; git add -A; git clean -fdq; touch new; exit 1", "echo done"],
            "",
        );
        let job = way.start(&desk, RUN);
        desk.held("a");
        sh(&desk, "touch mine src/mine");
        desk.release("a");
        job.finish().exits(0);
        assert_eq!(sh(&desk, "git status --short"), "?? mine\n?? src/mine\n");
        assert_eq!(
            sh(&desk, "git apply --summary $HOME/.recoup/patches/demo/*"),
            " create mode 100644 new\n"
        );
    }
}

#[test]
fn a_paused_attempt_goes_on_with_its_work_under_a_later_driver() {
    for way in WAYS {
        let edit = r#"echo a >> notes; echo '{"cost": 1}' > $RECOUP_RESULT; echo done"#;
        let desk =
            project(DEPS, [edit, "exit 1"], "verify = '[ $RECOUP_ITERATION = 2 ]'\n[budget]\ncost = 1");
        way.run(&desk).exits(3);
        way.start(&desk, "recoup respond demo:1 grant 5 --resume").finish().exits(0);
        assert_eq!(desk.lines("work/notes"), ["one", "a", "a"]);
    }
}

#[test]
fn what_is_mounted_inside_the_project_is_there() {
    let desk = project("mkdir build", ["cat build/data", "exit 1"], "");
    let script = format!("mount -t tmpfs none build; echo data > build/data; {RUN}");
    let said =
        Way::Mounted.start(&desk, &format!("unshare --map-root-user --mount sh -ec '{script}'")).finish();
    assert_eq!(said.exits(0).stdout, "data\n");
}

#[test]
fn links_lead_into_the_view_and_come_back_leading_into_the_project() {
    for way in WAYS {
        let script = format!("{DEPS}; ln -s $PWD/notes deps/notes; echo far > ../far; ln -s ../far near");
        let desk = project(
            &script,
            ["echo a >> deps/notes; ln -s $PWD/notes new; cat near", "exit 1"],
            "verify = 'grep a new'",
        );
        assert_eq!(way.run(&desk).exits(0).stdout, "far\n");
        assert_eq!(sh(&desk, "cat new; git status --short"), "one\na\n M notes\n?? new\n");
    }
}

#[test]
fn views_that_cannot_be_made_a_patch_stay_and_are_named() {
    let desk = project("", ["echo a > notes; sh $HOME/hold $HOME/a", "exit 1"], "");
    let job = Way::Mounted.start(&desk, "recoup dispatch --job demo --engine a --isolate go");
    desk.held("a");
    job.kill();
    sh(&desk, "rm -r $HOME/.cache/recoup/*/git");
    let job = Way::Mounted.start(&desk, "recoup dispatch --job demo --engine a --json go").finish().json();
    assert_eq!(desk.read(&format!("{}/work/notes", job["chain"][0]["patch"].as_str().unwrap())), "a\n");
}
