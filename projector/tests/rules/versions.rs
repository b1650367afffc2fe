//! Rules 1 decide as they always did, and their runs go on under rules 2.

use crate::prelude::*;
use Category::*;

fn under(rules: u16) -> Scenario {
    let mut s = with_build(one_attempt());
    s.declare("pay", undoable(irreversible())).declare("build/post", undoable(Spec::default()));
    s.declare("review", approval()).under_rules(rules);
    s
}

/// `build/post` completes in two generations, and the run comes to an approval.
fn posted_twice() -> Scenario {
    let mut s = under(1);
    regenerate(s.begin("build").passes("build/post")).passes("build/post").begin("review");
    s
}

#[test]
fn rules_1_moved_the_key_with_each_completion_datum_and_instruction() {
    let mut s = under(1);
    s.begin("build");
    for (gate, response) in (1..).zip([fixed("restarted"), provide("a", "1"), instruct("do less")]) {
        s.fails("build/post", deterministic("HTTP 400")).respond(gate, response);
    }
    regenerate(s.passes("build/post")).begin("build/post");
    assert_eq!(keys(&s, "build/post"), [0, 0, 1, 2, 3]);
    assert!(!s.events().any(|event| matches!(event, Event::GenerationStarted { key: Some(_), .. })));
}

#[test]
fn rules_1_took_data_and_instructions_in_doubt_and_undid_each_attempt() {
    let mut s = under(1);
    s.fails("pay", transient("no reply")).respond(1, provide("account", "42"));
    s.fails("pay", transient("no reply")).respond(2, instruct("use the other bank"));
    s.fails("pay", transient("no reply")).respond(3, Response::Reject);
    s.undo(None).undo(None).undo(None).compensate();
    assert_eq!((keys(&s, "pay"), undone(&s)), (vec![0, 0, 0], vec!["pay"; 3]));
    history!(s, "Under rules 1, a gate in doubt offered more. The key stayed, and every doubt was undone.");
}

#[test]
fn a_gate_in_doubt_that_rules_1_opened_offers_less_now() {
    let mut s = under(1);
    s.fails("pay", transient("no reply")).under_rules(2);
    let Refusal::NotOffered { offers, .. } = s.respond(1, instruct("hold on")).refused() else { panic!() };
    assert_eq!(offers, [Offer::Confirm, Offer::Fixed, Offer::Reject]);
    assert_eq!(s.gate(1).offers.len(), 5);
}

#[test]
fn an_instruction_that_rules_1_took_in_doubt_is_honoured_under_its_key() {
    let mut s = under(1);
    s.fails("pay", transient("no reply")).respond(1, instruct("use the other bank"));
    s.under_rules(2).passes("pay").begin("review").respond(2, Response::Reject).undo(None).compensate();
    assert_eq!((keys(&s, "pay"), undone(&s)), (vec![0, 0], vec!["pay"]));
    assert!(!s.events().any(|event| matches!(event, Event::DoubtLifted { .. })));
    let undo = &s.state().undos[&1];
    assert_eq!((undo.in_doubt, undo.artifact), (false, Some(digest("pay"))));
    history!(
        s,
        "The pending answer is not lost. Its attempt has the frozen key, and the two are undone as one."
    );
}

#[test]
fn work_that_rules_1_went_on_with_in_doubt_still_counts_as_committed() {
    let mut s = under(1);
    s.declare("job", job(two_engines()))
        .begin("job")
        .survey("job", "clean")
        .report("job", word(Died, "edited"));
    s.fails("edit", RecordedFailure { committed: Some(true), ..transient("no reply") });
    s.respond(1, instruct("finish what is there")).respond(2, instruct("finish the edit"));
    s.under_rules(2).passes("edit").dispatch("job", Died).respond(3, fixed("reverted")).dispatch("job", Died);
    assert_eq!([3, 4].map(|gate| s.gate(gate).diagnosis), [Diagnosis::InDoubt, Diagnosis::Transient]);
    assert!(s.step("edit").committed);
}

#[test]
fn a_run_goes_on_under_rules_2_with_its_budgets_and_its_latest_keys() {
    let mut s = posted_twice();
    regenerate(s.under_rules(2).crash()).passes("build/post").fails("build/test", transient("HTTP 500"));
    assert_eq!(s.gate(2).cause, Cause::GenerationsSpent { used: 3, limit: 3 });
    s.respond(1, Response::Reject).undo(None).undo(None).compensate();
    assert_eq!((keys(&s, "build/post"), undone(&s)), (vec![0, 1, 1], vec!["build/post"; 2]));
    history!(s, "Rules 1 gave the work two keys. Rules 2 keep the second, and undo each once.");
}

#[test]
fn undos_of_one_key_are_merged_only_by_a_command_that_has_an_effect() {
    let mut s = under(1);
    s.fails("pay", transient("no reply")).respond(1, instruct("try again")).passes("pay");
    assert_eq!(s.under_rules(2).pass().state().undos.size(), 2);
    assert_eq!(s.crash().state().undos.size(), 1);
}

/// Goes through every decision for which rules 1 wrote a sentence.
fn sentences(rules: u16) -> Vec<String> {
    let mut s = under(rules);
    s.declare("job", job(two_engines()))
        .declare("plan", spec(Kind::Generated))
        .declare("last", job(two_engines()));
    s.begin("job").crash().settle("job", "clean").begin("plan").crash().begin("pay").crash();
    s.begin("last").respond(1, Response::Reject).compensate().crash();
    let mut alone = under(rules);
    alone.declare("job", job(Terms { standalone: true, ..two_engines() })).dispatch("job", Cancelled);
    let facts =
        |scenario: &Scenario| format!("{:?}", scenario.events().collect::<Vec<_>>()).contains("Interrupted(");
    assert_eq!(facts(&s), rules == 2);
    [own_words(&s), own_words(&alone)].concat()
}

#[test]
fn only_rules_1_put_their_own_sentences_in_events() {
    let lost = "its driver died or was interrupted";
    let died = "codex died: its driver died or was interrupted";
    let expected = [lost, lost, died, lost, lost, "the run ended", lost, "codex cancelled", "an operator"];
    assert_eq!(sentences(1), expected);
    assert_eq!(sentences(2), [""; 0]);
}

#[test]
fn rules_1_named_each_ending_with_the_last_line_of_its_reason() {
    let message = |word: EngineReport| {
        let mut s = under(1);
        s.declare("job", job(two_engines())).begin("job").report("job", word);
        s.step("job").failures[0].failure.message.clone()
    };
    let said = |reason: &str| message(EngineReport { reason: reason.into(), ..EngineReport::of(Died) });
    assert_eq!(said("first\n  last \n\n"), "codex died: last");
    assert_eq!(said(&"é".repeat(160)), format!("codex died: {}", "é".repeat(160)));
    assert_eq!(said(&"é".repeat(161)), format!("codex died: {}…", "é".repeat(160)));
    let endings = [Finished, Exhausted, Timeout, Refused, DoorSick];
    let messages =
        endings.map(|ending| message(EngineReport { unapplied: true, ..EngineReport::of(ending) }));
    assert_eq!(
        messages,
        ["finished", "exhausted", "timeout", "refused", "door-sick"].map(|name| format!("codex {name}"))
    );
}

#[test]
fn rules_1_took_changes_that_no_longer_applied_for_work_in_doubt() {
    let mut s = under(1);
    s.declare("fix", job(terms(&["codex"], [("codex", card(10, &[]))])));
    s.begin("fix").report("fix", EngineReport { unapplied: true, ..word(Finished, "clean") });
    assert_eq!(
        (s.gate(1).diagnosis, &s.gate(1).cause),
        (Diagnosis::InDoubt, &Cause::Chain(reroute::StopReason::Unapplied))
    );
}
