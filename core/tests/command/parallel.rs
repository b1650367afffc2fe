//! Steps that run at once, in the hard orders.

use crate::harness::{Harness, wait_until, with_enough_time};
use serde_json::json;

fn eight(budget: &str, keys: &str) -> Harness {
    let work = "echo $RECOUP_ITEM >> ran; [ $RECOUP_ATTEMPT = 2 ] || { (setsid sh hold $RECOUP_ITEM &); sh hold wait$RECOUP_ITEM; }";
    Harness::with(&format!(
        "{budget}\n[[step]]\nname = 'list'\nrun = 'seq 8'\n[[step]]\nname = 'each'\nforeach = 'list'\nrun = '{work}'\n{keys}"
    ))
}

#[test]
fn a_reject_stops_an_irreversible_step_on_another_branch_and_undoes_it_in_doubt() {
    let harness = Harness::with(
        r#"
        step = [
          { name = "deploy", run = "echo deploy >> ran; sh hold deploy; echo late >> ran", irreversible = true, compensate = "echo undo >> ran" },
          { name = "after", run = "echo after >> ran" },
          { name = "ask", needs = [], approval = "Go on?" },
        ]"#,
    );
    let driver = harness.start();
    let deploy = harness.held("deploy");
    driver.until_it_says("gate demo:1");
    harness.recoup("respond demo:1 reject").exits(0);
    driver.finish().exits(1).says("stopped, in doubt");
    assert!(!deploy.lives());
    assert_eq!(harness.lines("ran"), ["deploy", "undo"]);
    assert_eq!(
        (&harness.status()["status"], &harness.status()["compensations"][0]["in_doubt"]),
        (&json!("rejected"), &json!(true))
    );
}

#[test]
fn a_failing_generation_waits_for_its_siblings_gate_and_keeps_the_answer() {
    let harness = Harness::with(
        "budget = { attempts = 1, backoff = '1ms' }\n[[step]]\nname = 'build'\nworkflow = 'build.toml'",
    );
    harness.write(
        "build.toml",
        r#"
        step = [
          { name = "pick", run = '''echo "pick $RECOUP_GENERATION" >> ran; [ "$RECOUP_INPUT_X" ] || exit 127''' },
          { name = "test", needs = [], run = '''sh hold test; echo "test $RECOUP_GENERATION" >> ran; [ $RECOUP_GENERATION = 2 ]''' },
        ]"#,
    );
    let driver = harness.start();
    driver.until_it_says("gate demo:1");
    harness.release("test");
    driver.finish().exits(3).says("its generation fails");
    assert_eq!(
        (harness.lines("ran"), &harness.status()["steps"][0]["attempts"]),
        (vec!["pick 1".into(), "test 1".into()], &json!(1))
    );
    harness
        .recoup("respond demo:1 provide x=1 --resume")
        .exits(0)
        .says("generation 2/3")
        .says("using the response to demo:1");
    assert_eq!(harness.lines("ran").len(), 4);
    harness.recoup("replay demo").exits(0);
}

#[test]
fn the_deadline_stops_every_running_step() {
    with_enough_time(|limit| {
        let harness = eight(&format!("budget.timeout = '{limit}'"), "");
        let said = harness.recoup("run flow.toml --id demo --jobs 3");
        let held = [harness.held_in_time("1")?, harness.held_in_time("2")?, harness.held_in_time("3")?];
        assert_eq!(said.exits(1).says("timed out").stderr.matches("  stopped").count(), 3);
        assert!(held.iter().all(|process| !process.lives()));
        assert_eq!(harness.lines("ran").len(), 3);
        Ok(())
    });
}

#[test]
fn a_kill_with_eight_steps_in_flight_charges_each_once_and_leaves_none_running() {
    for irreversible in [false, true] {
        let harness = eight("budget.backoff = '1ms'", &format!("irreversible = {irreversible}"));
        let driver = harness.spawn("run flow.toml --id demo --jobs 8");
        let held: Vec<_> = (1..=8).map(|item| harness.held(&item.to_string())).collect();
        driver.kill();
        let said = harness.recoup("resume demo --json").exits(if irreversible { 3 } else { 0 });
        assert_eq!(said.stderr.matches("  lost: ").count(), 8);
        assert!(held.iter().all(|process| !process.lives()));
        let ran = harness.lines("ran").len();
        let gates = said.json()["gates"].as_array().unwrap().len();
        assert_eq!((ran, gates), if irreversible { (8, 8) } else { (16, 0) });
        harness.recoup("replay demo").exits(0);
    }
}

#[test]
fn jobs_limits_what_runs_and_what_is_charged() {
    let harness = eight("", "");
    let driver = harness.spawn("run flow.toml --id demo --jobs 2");
    wait_until("two run", || harness.lines("ran").len() == 2);
    assert_eq!(harness.status()["spending"]["steps"]["each"]["attempts"], 2);
    (1..=8).for_each(|item| harness.release(&format!("wait{item}")));
    driver.finish().exits(0);
}

#[test]
fn each_gate_keeps_its_own_answer() {
    let step = r#"[ "$RECOUP_INPUT_X" ] || exit 127; printf %s $RECOUP_INPUT_X"#;
    let harness = Harness::with(&format!(
        "[[step]]\nname = 'list'\nrun = 'seq 2'\n[[step]]\nname = 'each'\nforeach = 'list'\nrun = '{step}'"
    ));
    for gate in harness.recoup("run flow.toml --id demo --json").exits(3).json()["gates"].as_array().unwrap()
    {
        harness
            .recoup(&format!(
                "respond {} provide x={}",
                gate["id"].as_str().unwrap(),
                gate["step"].as_str().unwrap()
            ))
            .exits(0);
    }
    assert_eq!(harness.recoup("resume demo").exits(0).json(), json!(["each/1", "each/2"]));
}

#[test]
fn a_generators_new_names_earn_no_budget() {
    let plan = r#"printf "[[step]]\nname = 'try%s'\nattempts = 9\nrun = 'echo \$RECOUP_STEP | tee -a ran >&2; exit 1'" $RECOUP_GENERATION"#;
    let harness =
        Harness::with(&format!("budget.backoff = '1ms'\n[[step]]\nname = 'plan'\ngenerate = '''{plan} '''"));
    harness.run().exits(3).says("no generation is left");
    assert_eq!(harness.lines("ran"), ["plan/try1", "plan/try1", "plan/try1", "plan/try2", "plan/try3"]);
}

#[test]
fn every_item_finds_the_whole_list_whatever_others_did_to_theirs_and_an_untouched_copy_is_not_written_again()
{
    let harness = Harness::with(
        "step = [{ name = 'list', run = 'cat list' }, { name = 'each', foreach = 'list', concurrency = 1, run = 'sh item' }]",
    );
    let harms = ["read", "read", "append", "overwrite", "remove", "link", "chmod", "swap", "read", "read"];
    let items: Vec<_> = harms.iter().map(|harm| json!({ "harm": harm, "text": "x".repeat(5000) })).collect();
    harness.write("list", json!(items).to_string());
    harness.write(
        "item",
        r#"set -e; file=$RECOUP_ARTIFACTS/list
        cmp list "$file"; [ ! -x "$file" ]; cp "$RECOUP_CONTEXT" "context${RECOUP_STEP#each/}"
        stat -c '%i %w' "$file" "$RECOUP_CONTEXT" | xargs >> files
        case $RECOUP_ITEM in
            *append*) echo more | tee -a "$file" >> "$RECOUP_CONTEXT" ;;
            *overwrite*) printf '{' | dd of="$file" conv=notrunc; printf '[' | dd of="$RECOUP_CONTEXT" conv=notrunc ;;
            *remove*) rm "$file" "$RECOUP_CONTEXT" ;;
            *link*) ln "$RECOUP_CONTEXT" kept ;;
            *swap*) mv "$RECOUP_CONTEXT" "$file" ;;
            *chmod*) chmod +x "$file" ;;
        esac"#,
    );
    harness.run().exits(0);
    for (number, item) in (1..).zip(&items) {
        let context: serde_json::Value =
            serde_json::from_str(&harness.read(&format!("context{number}"))).unwrap();
        assert_eq!((&context["item"], &context["artifacts"]["list"]), (item, &json!(harness.read("list"))));
    }
    assert_eq!(harness.read("kept"), harness.read("context6"));
    let files = harness.lines("files");
    assert_eq!((files.len(), &files[0], &files[8]), (harms.len(), &files[2], &files[9]));
    assert!(!harness.has(".recoup/work/demo"));
}
