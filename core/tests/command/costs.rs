//! A run's cost limit: reservations, estimates, and work that goes on spending.

use crate::harness::Harness;
use serde_json::json;

/// Six items that cost 9 each, under a limit of 20.
fn six_items(option: &str) -> Harness {
    Harness::with(&format!(
        r#"
        budget.cost = 20
        [[step]]
        name = "list"
        run = "seq 6"
        [[step]]
        name = "each"
        foreach = "list"
        run = "echo >> ran; sleep 0.1; echo '{{\"cost\": 9}}' > $RECOUP_RESULT"
        {option}
        "#
    ))
}

#[test]
fn items_that_declare_no_cost_are_held_to_what_the_first_took() {
    let harness = six_items("");
    harness.recoup("check flow.toml").exits(0).says("rests on an estimate for list, each");
    harness.recoup("run flow.toml --id demo --jobs 6").exits(3);
    assert_eq!((harness.lines("ran").len(), &harness.status()["cost"]), (2, &json!(18.0)));
    harness.recoup("respond demo:1 grant 54 --resume").exits(0);
    assert_eq!(harness.lines("ran").len(), 6);
    harness.recoup("replay demo").exits(0);
}

#[test]
fn items_that_declare_their_cost_never_pass_the_limit() {
    let harness = six_items("cost = 9");
    assert_eq!(harness.recoup("check flow.toml --json").exits(0).json()["estimated"], json!(["list"]));
    harness.recoup("run flow.toml --id demo --jobs 6").exits(3);
    assert_eq!((harness.lines("ran").len(), &harness.gate()["diagnosis"]), (2, &json!("over-budget")));
    assert_eq!(harness.recoup("list --json --status parked --since 1h").exits(0).json()[0]["cost"], 18.0);
    harness.recoup("list --status completed").exits(0).says("There is no such run.");
    harness.recoup("list --status done").exits(2).says("`completed`");
    assert_eq!(
        harness.recoup("stats --since 7d --json").exits(0).json()["spending"]["workflow"]["flow"],
        18.0
    );
}

/// It charges 1, 2, 3… until it is stopped, and finishes at once if it has run before.
fn spendthrift(before: &str) -> Harness {
    let harness = Harness::with("budget.cost = 0.5\nstep = [{ name = 'ask', run = 'sh ask.sh' }]");
    let script = r#"
        echo "$RECOUP_ATTEMPT $RECOUP_KEY" >> ran
        [ "$(wc -l < ran)" = 2 ] && exit
        for n in $(seq 100); do echo "{BEFORE \"cost\": $n}" > part; mv part "$RECOUP_RESULT"; sleep 0.3; done
    "#;
    harness.write("ask.sh", script.replace("BEFORE", before));
    harness
}

#[test]
fn a_command_that_goes_on_spending_is_stopped_and_a_grant_starts_it_again_under_its_key() {
    let harness = spendthrift("");
    harness.run().exits(3);
    assert_eq!(harness.gate()["diagnosis"], "over-budget");
    assert!(harness.status()["cost"].as_f64().unwrap() < 100.0);
    harness.recoup("respond demo:1 grant 200 --resume").exits(0);
    let ran = harness.lines("ran");
    assert_eq!((ran.len(), &ran[0]), (2, &ran[1]));
    harness.recoup("replay demo").exits(0);
}

#[test]
fn work_that_has_landed_is_in_doubt_when_it_is_stopped_for_cost() {
    let harness = spendthrift(r#"\"committed\": true,"#);
    harness.run().exits(3);
    assert_eq!(harness.gate()["diagnosis"], "in-doubt");
}

#[test]
fn an_engine_that_reports_no_cost_is_refused_under_a_limit_before_anything_runs() {
    let harness = Harness::with(
        "budget.cost = 1\nstep = [{ name = 'a', run = 'touch ran' }, { name = 'b', engine = 'codex', brief = 'work' }]",
    );
    harness.run().exits(2).says("reports no cost").says("price = {");
    assert!(!harness.has("ran"));
    harness.write("engines.toml", "[engine.codex]\ndoor = 'codex'\nprice = { input = 1, output = 8 }");
    harness.recoup("check flow.toml").exits(0);
}
