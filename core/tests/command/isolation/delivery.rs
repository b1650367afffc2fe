//! How verified work reaches a tree that others are changing too.

use super::{RUN, WAYS, Way, project};
use crate::harness::{one_in, wait_until};
use crate::trees::sh;

#[test]
fn two_changes_that_fail_together_do_not_both_arrive() {
    for way in WAYS {
        // Each adds a file, and gives it up once it sees the other's. Both pass a first verdict side by side.
        let add = "cat > $HOME/brief-$RECOUP_RUN; [ $RECOUP_ITERATION = 1 ] && touch src/$RECOUP_RUN || \
                   { ls src > $HOME/seen; rm src/$RECOUP_RUN; }; echo done";
        let verify = "verify = '[ $(ls src | wc -l) -le 2 ] && sh $HOME/hold $HOME/$RECOUP_RUN'";
        let harness = project("mkdir src; touch src/base", [add, "exit 1"], verify);
        let start =
            |id| way.start(&harness, &format!("recoup run flow.toml --id {id} --ledger $HOME/ledger-{id}"));
        let [one, two] = ["one", "two"].map(start);
        harness.held("one");
        harness.held("two");
        harness.release("one");
        one.finish().exits(0);
        harness.release("two");
        two.finish().exits(0);
        assert_eq!(sh(&harness, "ls src"), "base\none\n");
        assert_eq!(harness.lines("seen"), ["base", "one", "two"]);
        assert!(harness.read("brief-two").contains("The project changed while you worked"));
    }
}

#[test]
fn items_that_edit_one_file_at_once_all_arrive() {
    for way in WAYS {
        let edit = "sed -i s/^$RECOUP_ITEM$/done/ list; touch $HOME/edited-$RECOUP_ITEM; sh $HOME/hold $HOME/all; echo ok";
        let keys = "needs = ['lines']\nforeach = 'lines'\nverify = 'grep -c done list >> $HOME/verified'\n\
                    [[step]]\nname = 'lines'\nneeds = []\nrun = 'seq 2 2 8'";
        let harness = project("seq 9 > list", [edit, "exit 1"], keys);
        let job = way.start(&harness, &format!("{RUN} --jobs 4"));
        wait_until("all have edited", || {
            [2, 4, 6, 8].iter().all(|item| harness.has(&format!("edited-{item}")))
        });
        harness.release("all");
        job.finish().exits(0);
        assert_eq!(harness.lines("work/list").join(" "), "1 done 3 done 5 done 7 done 9");
        assert!(
            ["1", "2", "3", "4"].iter().all(|count| harness.lines("verified").contains(&count.to_string()))
        );
    }
}

#[test]
fn changes_that_do_not_apply_are_not_in_doubt() {
    let harness = project("", ["echo a >> notes; sh $HOME/hold $HOME/a; echo done", "exit 1"], "");
    let job = Way::Mounted.start(&harness, RUN);
    harness.held("a");
    harness.write("work/notes", "mine\n");
    harness.release("a");
    job.finish().exits(3).says("no longer apply").says("demo/fix.1.patch");
    assert_eq!(harness.gate()["diagnosis"], "transient");
    harness.recoup("respond demo:1 retry --resume").exits(0);
    assert_eq!(harness.lines("work/notes"), ["mine", "a"]);
    harness.recoup("replay demo").exits(0);
}

#[test]
fn what_a_delivery_replaces_is_kept_and_named_unless_git_holds_it() {
    let harness = project("echo held > held", ["echo a | tee notes held; rm draft", "exit 1"], "");
    sh(&harness, "echo mine > notes; echo draft > draft");
    let said =
        Way::Mounted.start(&harness, "recoup dispatch --job demo --engine a --isolate --json go").finish();
    let job = said.exits(0).says("kept your \"draft\", \"notes\" in ").json();
    let originals = job["chain"][0]["originals"].as_str().unwrap();
    assert_eq!(sh(&harness, &format!("cd {originals}; grep -r . | sort")), "draft:draft\nnotes:mine\n");
}

/// strace kills the driver once one of its threads has made so many calls of one kind.
#[test]
fn a_kill_at_any_point_of_a_delivery_loses_nothing() {
    let stride = one_in(5);
    let mut kills = 0;
    for call in ["/^rename", "/^unlink", "/^mkdir", "fsync"] {
        for nth in (1..).step_by(stride) {
            let edit = "echo a | tee -a notes >> draft; rm spare; mkdir new; echo a > new/page; echo done";
            let harness = project("", [&format!("{edit}; sh $HOME/hold $HOME/a"), "echo never"], "");
            sh(&harness, "echo mine >> notes; echo draft > draft; echo spare > spare");
            let dispatch = "recoup dispatch --job demo --engine a --isolate --json go";
            let job = Way::Mounted.start(&harness, &format!("echo $$ > $HOME/driver\n{dispatch}"));
            harness.held("a");
            let mut strace = harness.program("strace");
            strace.args(["-f", "-b", "execve", "-o", "/dev/null", "-p", harness.read("driver").trim()]);
            let tracer =
                crate::harness::Running::start(strace.arg(format!("--inject={call}:signal=KILL:when={nth}")));
            tracer.until_it_says("attached");
            harness.release("a");
            if job.finish().code == Some(0) {
                break;
            }
            kills += 1;
            let job = Way::Mounted.start(&harness, dispatch).finish().json();
            let kept = |key: &str| job["chain"][0][key].as_str().unwrap_or("/nowhere");
            let holds = |name: &str, text: &str| harness.lines(name).join(" ") == text;
            let at = format!("{call} {nth}: {job}");
            let mut arrived = Vec::new();
            for (name, old, new) in
                [("notes", "one mine", "one mine a"), ("draft", "draft", "draft a"), ("spare", "spare", "")]
            {
                let is_new = holds(&format!("work/{name}"), new);
                let original = if is_new { kept("originals") } else { "work" };
                assert!(holds(&format!("{original}/{name}"), old), "{name} after {at}");
                arrived.push(is_new);
            }
            arrived.push(holds("work/new/page", "a"));
            assert!(!arrived.contains(&false) || harness.read(kept("patch")).contains("new/page"), "{at}");
            assert!(!arrived.contains(&true) || harness.lines("ran") == ["a"], "{at}");
            // The delivery was on the record, and only the views were being removed.
            if job["chain"][0]["ending"] == "finished" {
                break;
            }
        }
    }
    assert!(kills > 12 / stride, "only {kills} kills");
}
