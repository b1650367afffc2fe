//! Jobs whose engines are exhausted, or whose verifier is unavailable.

use crate::harness::Harness;
use serde_json::json;

/// The engine `$1` is exhausted for its first `$2` calls, and says that it is back after `$3`.
const DOOR: &str = r#"
echo "$1" >> "$HOME/calls"
[ "$(grep -c "$1" "$HOME/calls")" -gt "$2" ] && exec echo "done by $1"
long=$(printf 'Your plan has a limit. %.0s' 1 2 3 4 5 6 7 8 9)
echo "{\"ending\": \"exhausted\", \"retry_after\": \"$3\", \"reason\": \"$long Try again at 4 AM.\"}" > "$RECOUP_RESULT"
"#;

/// The job works in `project`, where nothing changes.
fn with_engines(first: &str, second: &str) -> Harness {
    let harness = Harness::new();
    harness.write("door.sh", DOOR);
    let card =
        |name: &str, words: &str| format!("[engine.{name}]\nrun = 'sh $HOME/door.sh {name} {words}'\n");
    harness.write("project/engines.toml", card("first", first) + &card("second", second));
    harness
}

fn dispatch(harness: &Harness, words: &str) -> crate::harness::Said {
    let mut command = harness.command(&format!("dispatch work --job fix --engine first,second {words}"));
    crate::harness::Said::by(command.current_dir(harness.path("project")))
}

#[test]
fn an_engine_step_waits_for_the_first_return_and_asks_nobody() {
    let harness = with_engines("9 3h", "2 50ms");
    let step = "[[step]]\nname = 'fix'\nengine = ['first', 'second']\nbrief = 'work'\nbackoff = '1ms'";
    harness.write("project/flow.toml", step);
    assert_eq!(harness.recoup("check project/flow.toml --json").exits(0).json()["executions"], 3 + 12);
    harness
        .recoup("run project/flow.toml --id demo")
        .exits(0)
        .says("done by second")
        .says("Try again at 4 AM.");
    assert_eq!(harness.lines("calls"), ["first", "second", "second", "second"]);
    let step = &harness.status()["steps"][0];
    assert_eq!((&step["attempts"], &step["waits"]), (&json!(2), &json!(2)));
    harness.recoup("replay demo --set waits=1").exits(0).says("no wait is left");
    harness.write("record.jsonl", harness.recoup("export demo --step fix").exits(0).stdout);
    harness.recoup("replay record.jsonl").exits(0);
}

#[test]
fn dispatch_prints_the_time_unless_it_is_told_to_wait() {
    let harness = with_engines("9 3h", "1 50ms");
    dispatch(&harness, "").exits(1).says("first is due back at 20").says("Try again at 4 AM.").says("--wait");
    let harness = with_engines("9 3h", "1 50ms");
    let job = dispatch(&harness, "--wait --json").exits(0).json();
    assert!(job["chain"][0]["returns"].is_string() && job["result"] == "done by second\n", "{job}");
    assert_eq!(harness.lines("calls"), ["first", "second", "second"]);
}

#[test]
fn a_jobs_unavailable_verifier_is_asked_again_and_its_engine_is_not() {
    let harness = with_engines("0 1s", "0 1s");
    let step = r#"
[[step]]
name = "fix"
engine = "first"
brief = "work"
backoff = "1ms"
verify = 'cat >> $HOME/judged; [ "$(wc -l < $HOME/judged)" = 3 ] || echo "{\"cost\": 1, \"failure\": {\"kind\": \"unavailable\"}}" > $RECOUP_RESULT'
"#;
    harness.write("project/flow.toml", step);
    harness.recoup("run project/flow.toml --id demo").exits(0).says("its verifier is unavailable, wait 2/12");
    assert_eq!(
        (harness.lines("calls").len(), harness.lines("judged")),
        (1, vec!["done by first".to_owned(); 3])
    );
    assert_eq!(harness.status()["cost"], 2.0);
}
