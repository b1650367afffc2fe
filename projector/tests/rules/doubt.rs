//! Who can say that work did or did not land, and what may follow.

use crate::prelude::*;

fn denied(message: &str) -> RecordedFailure {
    RecordedFailure { committed: Some(false), ..transient(message) }
}

fn in_doubt() -> Scenario {
    let mut s = Scenario::new();
    s.declare("pay", irreversible()).fails("pay", transient("no reply"));
    s
}

#[test]
fn a_verifier_cannot_say_that_nothing_landed() {
    let mut s = Scenario::new();
    s.declare("pay", irreversible()).fails("pay", denied("declined"));
    s.note("the work returns, and its verifier says that nothing landed");
    s.fails("pay", RecordedFailure { after_return: true, ..denied("no receipt") });
    assert_eq!((s.executions("pay"), s.gate(1).diagnosis), (2, Diagnosis::InDoubt));
    history!(s, "The work's own word allows a retry. The same word from its verifier leaves it in doubt.");
}

#[test]
fn a_gate_in_doubt_takes_only_a_word_on_whether_the_work_landed() {
    let mut s = in_doubt();
    for response in [instruct("hold on, I am checking"), provide("account", "42"), Response::Retry] {
        assert!(matches!(s.respond(1, response).refused(), Refusal::NotOffered { .. }));
    }
    s.respond(1, fixed("it did not land")).fails("pay", transient("no reply"));
    s.respond(2, fixed_with("the account was wrong", "account", "42")).fails("pay", transient("no reply"));
    let instruction = Some("use the other bank".into());
    s.respond(3, Response::Fixed { text: "it bounced".into(), data: Vec::new(), instruction }).passes("pay");
    let scope = s.state().scope(&path("pay"));
    assert_eq!(
        (scope.data["ACCOUNT"].digest, scope.instructions),
        (digest("42"), vec!["use the other bank"])
    );
    assert_eq!(keys(&s, "pay"), [0, 0, 1, 2]);
    history!(s, "Only fixed pays again. It may carry data or an instruction, which make other work of it.");
}

#[test]
fn fixed_cannot_carry_an_empty_instruction() {
    let response = Response::Fixed { text: "mended".into(), data: Vec::new(), instruction: Some(" ".into()) };
    assert!(matches!(in_doubt().respond(1, response).refused(), Refusal::Disguised { .. }));
}

#[test]
fn word_that_work_has_landed_outlives_its_driver() {
    let mut s = Scenario::new();
    s.begin("post").land("post").land("post").crash();
    assert_eq!(s.gate(1).diagnosis, Diagnosis::InDoubt);
    s.respond(1, fixed("it is deleted")).fails("post", transient("HTTP 503"));
    assert!(matches!(s.step("post").phase, Phase::Backoff(_)));
    history!(s, "An attempt that has landed and is then lost is in doubt. The next attempt starts clean.");
}

#[test]
fn work_that_has_landed_stays_so_however_its_attempt_ends() {
    for failure in [denied("HTTP 503"), critique("too long"), timeout()] {
        let mut s = Scenario::new();
        assert_eq!(s.begin("post").land("post").fail("post", failure).gate(1).diagnosis, Diagnosis::InDoubt);
    }
    let mut s = Scenario::new();
    s.declare("review", job(two_engines())).begin("review").land("review");
    assert_eq!(s.report("review", word(Category::Died, "clean")).gate(1).diagnosis, Diagnosis::InDoubt);
    assert!(s.begin("post").land("post").complete("post").step("post").committed);
    assert_eq!(s.land("post").refused(), Refusal::Superseded);
}

/// Whether each piece of work to be undone is in doubt, after the steps that follow a rejection.
fn undos(spec: Spec, script: impl Fn(&mut Scenario)) -> Vec<bool> {
    let mut s = Scenario::new();
    s.declare("post", undoable(spec)).declare("review", approval()).begin("post").begin("review");
    script(&mut s);
    let stops = s.events().filter(|event| matches!(event, Event::AttemptStopped { in_doubt: true, .. }));
    assert!(stops.count() <= 1, "{}", s.transcript());
    assert!(!s.events().any(|event| matches!(event, Event::UndoMerged { .. })), "{}", s.transcript());
    s.state().undos.values().map(|undo| undo.in_doubt).collect()
}

#[test]
fn work_that_lands_around_a_rejection_is_undone_once() {
    let plain = Spec::default;
    assert_eq!(undos(plain(), |s| _ = s.land("post")), [false; 0]);
    assert_eq!(undos(plain(), |s| _ = s.respond(1, Response::Reject)), [false; 0]);
    assert_eq!(undos(plain(), |s| _ = s.land("post").respond(1, Response::Reject)), [true]);
    assert_eq!(undos(plain(), |s| _ = s.respond(1, Response::Reject).land("post")), [true]);
    assert_eq!(undos(irreversible(), |s| _ = s.respond(1, Response::Reject).land("post")), [true]);
    assert_eq!(undos(plain(), |s| _ = s.respond(1, Response::Reject).land("post").complete("post")), [false]);
}
