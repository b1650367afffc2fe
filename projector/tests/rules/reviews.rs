//! Answers at an approval: another round, a decline, and a filled form.

use crate::prelude::*;
use Offer::*;

/// An approval of these steps, each with the others that need it.
pub fn about(work: &[(&str, &[&str])]) -> Spec {
    let work = work.iter().map(|(step, users)| Reviewed { step: path(step), users: names(users) }).collect();
    Spec { review: Some(Box::new(Review { work, ..Review::default() })), ..approval() }
}

/// A host's approval of these steps.
fn naming(steps: &[&str]) -> Spec {
    let mut spec = about(&Vec::from_iter(steps.iter().map(|step| (*step, &[][..]))));
    spec.review.as_mut().unwrap().is_by_order = true;
    spec
}

fn drafted(draft: Spec) -> Scenario {
    let mut s = one_attempt();
    s.declare("draft", draft)
        .declare("review", about(&[("draft", &["publish"])]))
        .passes("draft")
        .begin("review");
    s
}

#[track_caller]
fn obstacle(s: &mut Scenario, gate: u32) -> Obstacle {
    match s.respond(gate, instruct("again")).refused() {
        Refusal::CannotSendBack { obstacle, offers } if !offers.contains(&Instruct) => obstacle,
        other => panic!("it was refused otherwise: {other}"),
    }
}

fn used(step: &str, by: &str) -> Obstacle {
    Obstacle::Used { step: path(step), by: path(by) }
}

#[test]
fn one_instruction_pays_for_one_round_under_new_keys() {
    let mut s = one_attempt();
    s.declare("review", about(&[("draft", &["check"]), ("check", &[])]));
    s.passes("notes").passes("draft").passes("check").begin("review");
    assert_eq!(s.gate(1).offers, [Approve, Instruct, Decline, Reject]);
    s.respond(1, instruct("shorter"))
        .respond(1, instruct("shorter"))
        .passes("draft")
        .passes("check")
        .begin("review");
    assert_eq!(s.begin("notes").refused(), Refusal::Completed(path("notes")));
    assert_eq!(s.begin("draft").refused(), Refusal::Completed(path("draft")));
    assert!(matches!(s.respond(2, instruct("shorter")).refused(), Refusal::Disguised { .. }));
    s.respond(2, Response::Approve).finish();
    for step in ["draft", "check"] {
        assert_eq!(
            (keys(&s, step), s.state().scope(&path(step)).instructions),
            (vec![0, 1], vec!["shorter"])
        );
    }
    assert!(s.state().scope(&path("notes")).instructions.is_empty());
    history!(
        s,
        "The draft and the check between it and the approval run once more, and then a new gate asks."
    );
}

#[test]
fn a_round_refills_no_budget() {
    let mut s = drafted(Spec::default());
    s.respond(1, instruct("shorter")).fails("draft", transient("HTTP 500"));
    assert_eq!(s.gate(2).cause, Cause::AttemptsSpent { used: 2, limit: 1 });
}

#[test]
fn nothing_starts_on_what_was_read_before_a_response_took_it_away() {
    let mut s = drafted(Spec::default());
    s.begin("other")
        .fail("other", deterministic("no"))
        .respond(2, fixed("now"))
        .respond(1, instruct("shorter"));
    let stale = |step: &str, s: &Scenario| {
        let Command::Begin { spec, inputs, .. } = s.commits()[2].command.clone() else { panic!("a begin") };
        let (step, gaps) = (path(step), Vec::new());
        Command::Begin {
            driver: 1,
            step,
            spec,
            inputs,
            gaps,
            arguments: None,
            folder: None,
            admission: None,
            recalls: 0,
        }
    };
    assert_eq!(s.send(stale("publish", &s)).refused(), Refusal::Stale);
    assert_eq!(s.send(stale("other", &s)).step("other").used, 2);
}

#[test]
fn work_is_undone_before_any_of_its_round_is_redone() {
    let mut s = one_attempt();
    s.declare("book", undoable(irreversible()))
        .declare("review", about(&[("plan", &["book"]), ("book", &[])]));
    s.declare("hotel", undoable(Spec::default()))
        .passes("hotel")
        .passes("plan")
        .passes("book")
        .begin("review");
    s.respond(1, instruct("by train"));
    assert_eq!(
        [s.begin("plan").refused(), s.begin("book").refused()],
        [Refusal::AwaitsUndo, Refusal::AwaitsUndo]
    );
    s.passes("other").undo(None).passes("plan").passes("book").begin("review").respond(2, Response::Reject);
    s.undo(None).undo(None).compensate();
    assert_eq!((undone(&s), keys(&s, "book")), (vec!["book", "book", "hotel"], vec![0, 1]));
    history!(
        s,
        "Only the booking is undone for the round. The rejection then undoes the second one, and the hotel."
    );
}

#[test]
fn work_whose_undoing_fails_is_not_redone_unasked() {
    for (answer, runs) in [(fixed("cancelled by hand"), 2), (Response::Confirm(None), 1)] {
        let mut s = drafted(undoable(irreversible()));
        s.respond(1, instruct("again")).undo(Some("HTTP 500")).begin("draft");
        assert_eq!(s.gate(2).cause, Cause::Suspected(Suspicion::Done(Reopening::HalfUndone)));
        if s.respond(2, answer).step("draft").phase == Phase::Paid(2) {
            s.passes("draft");
        }
        assert_eq!(
            (keys(&s, "draft"), s.step("draft").artifact),
            ([0, 1][..runs].to_vec(), Some(digest("draft")))
        );
    }
}

#[test]
fn no_round_repeats_landed_work_or_work_that_another_step_has_used() {
    assert_eq!(obstacle(&mut drafted(irreversible()), 1), Obstacle::Committed(path("draft")));
    assert_eq!(drafted(irreversible()).gate(1).offers, [Approve, Decline, Reject]);
    assert_eq!(obstacle(drafted(Spec::default()).begin("publish"), 1), used("draft", "publish"));
    let mut skipped = drafted(Spec::default());
    skipped.declare("publish", Spec { is_skipped: true, ..Spec::default() }).begin("publish");
    assert_eq!(skipped.state().obstacle(&path("review")), None);

    for idle in [Spec { is_skipped: true, ..Spec::default() }, spec(Kind::Sleep(Span(0)))] {
        let mut s = one_attempt();
        s.declare("draft", idle.clone()).declare("review", about(&[("draft", &[])])).begin("draft");
        if !idle.is_skipped {
            s.begin("draft");
        }
        assert_eq!(obstacle(s.begin("review"), 1), Obstacle::NoWork);
    }
}

#[test]
fn a_sub_workflow_goes_back_whole_if_its_own_compensation_covers_what_landed() {
    for is_covered in [false, true] {
        let mut s = one_attempt();
        let build = if is_covered { undoable(spec(Kind::Call)) } else { spec(Kind::Call) };
        s.declare("all", undoable(spec(Kind::Call)))
            .declare("all/build", build)
            .declare("all/build/pay", irreversible());
        s.declare("all/review", about(&[("all/build", &[])]))
            .begin("all")
            .begin("all/build")
            .passes("all/build/pay");
        s.conclude("all/build").begin("all/review");
        if is_covered {
            s.respond(1, instruct("less")).undo(None).begin("all/build").passes("all/build/pay");
            assert_eq!(keys(&s, "all/build/pay"), [0, 1]);
        } else {
            assert_eq!(obstacle(&mut s, 1), Obstacle::Committed(path("all/build/pay")));
        }
    }
}

#[test]
fn the_engine_that_delivered_goes_on_from_its_edits_and_its_branch_stays() {
    let on_a_branch = Spec { is_on_a_branch: true, ..undoable(job(two_engines())) };
    let finished = |spec: Spec, committed| {
        let mut s = Scenario::new();
        s.declare("fix", spec).declare("review", about(&[("fix", &[])])).begin("fix");
        s.report("fix", EngineReport { committed: Some(false), ..EngineReport::of(Category::Died) });
        let report = EngineReport { committed, ..word(Category::Finished, "changed") };
        s.begin("fix").survey("fix", "clean").report("fix", report).begin("review");
        s
    };
    let mut s = finished(on_a_branch.clone(), None);
    s.respond(1, instruct("add a test")).begin("fix");
    assert_eq!((s.step("fix").chain.links[2].engine.as_str(), s.step("fix").is_sent_back), ("claude", true));
    for (spec, committed) in
        [(on_a_branch.clone(), Some(true)), (Spec { irreversible: true, ..on_a_branch }, None)]
    {
        assert_eq!(obstacle(&mut finished(spec, committed), 1), Obstacle::Committed(path("fix")));
    }
}

#[test]
fn in_a_host_a_later_step_goes_back_only_if_it_is_then_given_something_else() {
    let mut s = one_attempt();
    s.declare("review", naming(&["draft"])).declare("nap", spec(Kind::Sleep(Span::days(1))));
    s.call_with("translate", call("translate", &[("text", "long")])).call_with("quote", call("quote", &[]));
    s.passes("before")
        .makes("draft", "long")
        .passes("translate")
        .passes("quote")
        .passes("count")
        .begin("nap");
    s.begin("review").respond(1, instruct("shorter")).makes("draft", "short");
    s.call_with("translate", call("translate", &[("text", "short")]))
        .feed("count", "short")
        .feed("before", "short");
    s.begin("translate").passes("translate").begin("count").passes("count");
    for step in ["quote", "before"] {
        assert_eq!(s.begin(step).refused(), Refusal::Completed(path(step)));
    }
    assert_eq!(s.state().recalls, 1);
    s.begin("review").call_with("quote", call("quote", &[("of", "another")])).begin("quote");
    assert_eq!(s.gate(3).diagnosis, Diagnosis::Diverged);
    history!(
        s,
        "Once the approval asks again, the round is over, and other arguments are a divergence as ever."
    );
}

#[test]
fn a_later_step_follows_one_round_only_once() {
    let mut s = one_attempt();
    let translate = |text| call("translate", &[("text", text)]);
    s.declare("review", naming(&["draft"])).call_with("translate", translate("long"));
    s.passes("draft").passes("translate").begin("review").respond(1, instruct("shorter")).passes("draft");
    s.call_with("translate", translate("short")).begin("translate").passes("translate");
    s.call_with("translate", translate("shorter")).begin("translate");
    assert_eq!((s.gate(2).diagnosis, s.executions("translate")), (Diagnosis::Diverged, 2));
}

#[test]
fn in_a_host_a_later_step_that_runs_or_has_landed_counts_as_having_used_the_work() {
    let mut s = one_attempt();
    s.declare("review", naming(&["draft"])).declare("early", irreversible()).declare("mail", irreversible());
    s.begin("early").passes("draft").complete("early").begin("review").begin("count");
    assert_eq!(obstacle(&mut s, 1), used("draft", "count"));
    assert_eq!(s.complete("count").state().obstacle(&path("review")), None);
    assert_eq!(obstacle(s.passes("mail"), 1), used("draft", "mail"));
}

#[test]
fn a_decline_undoes_what_nothing_else_has_used_and_the_run_goes_on() {
    let mut s = one_attempt();
    for step in ["setup", "branch", "request"] {
        s.declare(step, undoable(Spec::default())).passes(step);
    }
    let work =
        [("setup", &["branch", "other"][..]), ("branch", &["request"]), ("request", &[]), ("notes", &[])];
    s.passes("notes")
        .passes("other")
        .declare("review", about(&work))
        .begin("review")
        .respond(1, Response::Decline);
    s.declare("merge", Spec { is_skipped: true, is_withheld: true, ..Spec::default() }).begin("merge");
    assert_eq!(s.finish().refused(), Refusal::AwaitsUndo);
    s.undo(None).undo(None).finish();
    assert_eq!((undone(&s), s.state().status()), (vec!["request", "branch"], Status::Completed));
    let declined =
        ["setup", "branch", "notes", "review", "merge"].map(|step| s.state().holds_a_decline(&path(step)));
    assert_eq!(declined, [false, true, false, true, true]);
    history!(
        s,
        "Another step has used the setup, so it stays. The step that needs the approval does not run."
    );
}

#[test]
fn a_decline_leaves_work_on_which_lasting_work_rests() {
    let mut s = one_attempt();
    s.declare("book", undoable(Spec::default())).declare("pay", irreversible()).passes("book").passes("pay");
    s.declare("review", about(&[("book", &["pay"]), ("pay", &[])])).begin("review");
    assert!(s.state().declinable(&path("review")).is_empty());

    for (later, is_done, stays) in [
        (Spec::default(), true, false),
        (Spec::default(), false, true),
        (irreversible(), true, true),
        (undoable(Spec::default()), true, true),
    ] {
        let mut s = one_attempt();
        s.declare("book", undoable(Spec::default())).declare("later", later).passes("book").begin("later");
        if is_done {
            s.complete("later");
        }
        s.declare("review", naming(&["book"])).begin("review");
        assert_eq!(s.state().declinable(&path("review")).is_empty(), stays);
    }
}

#[test]
fn declined_work_is_undone_once_and_before_a_new_generation_does_it_again() {
    let mut s = with_build(one_attempt());
    s.declare("build/book", undoable(Spec::default())).begin("build").passes("build/book");
    for approval in ["build/one", "build/two"] {
        s.declare(approval, about(&[("build/book", &[])])).begin(approval);
    }
    s.respond(1, Response::Decline);
    assert_eq!(obstacle(&mut s, 2), Obstacle::NoWork);
    assert_eq!(regenerate(s.respond(2, Response::Decline)).refused(), Refusal::AwaitsUndo);
    s.undo(None).begin("build").passes("build/book");
    assert_eq!((keys(&s, "build/book"), s.state().has_declines()), (vec![0, 1], false));
}

#[test]
fn a_decline_that_nothing_catches_goes_up_and_rejects_the_run() {
    let mut s = with_build(Scenario::new());
    s.declare("build/review", approval())
        .declare("other", approval())
        .begin("other")
        .begin("build")
        .begin("build/review");
    let refuse = Command::Refuse { driver: 1, origin: path("build") };
    assert_eq!(s.send(refuse.clone()).refused(), Refusal::Unfinished(path("build")));
    s.respond_as("bo", 1, Response::Decline).respond_as("ana", 2, Response::Decline);
    let give_up = |origin| Command::GiveUp { driver: 1, step: path("build"), origin: path(origin) };
    assert_eq!(s.send(give_up("other")).refused(), Refusal::Unfinished(path("other")));
    s.send(give_up("build/review")).send(refuse);
    assert_eq!(s.state().ending, Some(Ending::Rejected { by: "ana".into() }));
}

#[test]
fn a_rejection_during_a_rounds_undoing_still_takes_a_late_completion() {
    let mut s = drafted(undoable(Spec::default()));
    s.declare("late", undoable(Spec::default())).declare("other", approval()).begin("late").begin("other");
    s.respond(1, instruct("again")).compensate().respond(2, Response::Reject).complete("late");
    s.send(Command::Compensated { driver: 1, error: None }).undo(None).compensate();
    assert_eq!(undone(&s), ["draft", "late"]);
}

#[test]
fn a_question_takes_only_its_form_and_is_asked_again_if_that_changes() {
    let asking = |form| Spec {
        review: Some(Box::new(Review { form: Some(digest(form)), ..Review::default() })),
        ..approval()
    };
    let fill = |amount, by| Response::Fill { data: vec![datum("amount", amount)], result: digest(by) };
    let mut s = Scenario::new();
    s.declare("refund", asking("amount")).begin("refund").fails("other", data_gap(&["amount"]));
    assert_eq!(s.gate(1).offers, [Provide, Decline, Reject]);
    assert_eq!(s.respond(1, provide("amount", "20")).refused(), Refusal::WrongForm);
    assert_eq!(s.respond(2, fill("20", "ana")).refused(), Refusal::WrongForm);
    s.respond(1, fill("20", "ana")).respond(1, fill("20", "bo"));
    assert!(matches!(s.respond(1, fill("30", "ana")).refused(), Refusal::Answered { .. }));
    assert_eq!(s.step("refund").phase, Phase::Done(Some(digest("ana")), Completion::Answered));
    s.declare("refund", Spec { is_skipped: true, ..asking("amount and reason") });
    assert_eq!(s.begin("refund").refused(), Refusal::Completed(path("refund")));
    assert_eq!(s.declare("refund", asking("amount and reason")).begin("refund").state().open_gates(), [2, 3]);
}

#[test]
fn an_approval_with_its_own_notifier_is_notified_with_no_tier() {
    let review = Review { notifier: Some("finance".into()), ..Review::default() };
    let mut s = Scenario::new();
    s.declare("own", Spec { review: Some(Box::new(review)), ..approval() }).declare("plain", approval());
    s.begin("own").begin("plain");
    assert_eq!(Vec::from_iter(s.state().ladder_duties()), [(s.now(), Duty::Notify(About::Gate(1)))]);
}

#[test]
fn gates_that_failed_alike_share_each_try_at_a_notification() {
    let tiers = vec![Tier { notify: true, ..Tier::default() }];
    let mut s = Scenario::set_up(Setup { tiers, ..Setup::default() });
    s.declare("pay", irreversible()).fails("a", deterministic("no key")).fails("b", deterministic("no key"));
    s.fails("c", deterministic("no disk")).fails("pay", deterministic("no key"));
    assert_eq!([1, 4].map(|gate| s.gate(gate).gathers_until()), [Some(s.now() + Span::seconds(5)), None]);
    s.signal(About::Gate(2), Some("HTTP 500"));
    assert_eq!(s.gate(1).gathers_until(), None);
    let sender: Lease = "watcher".parse().unwrap();
    s.wait(Span::minutes(1)).send(Command::Signal { about: About::Gate(1), sender: sender.clone() });
    s.fails("d", deterministic("no key"));
    let signalled =
        |gate| Command::Signalled { about: About::Gate(gate), sender: sender.clone(), error: None };
    assert_eq!(s.send(signalled(5)).refused(), Refusal::NoNotificationOwed);
    s.send(signalled(1));
    assert_eq!([1, 2, 3, 4, 5].map(|gate| s.gate(gate).notification.tries), [2, 2, 0, 0, 0]);
    assert_eq!([1, 2, 5].map(|gate| s.gate(gate).notification_due().is_some()), [false, false, true]);
    history!(
        s,
        "A gate that opens while a notification is under way is not told of by it, and gets its own."
    );
}

#[test]
fn under_the_first_rules_each_gate_has_its_own_notification() {
    let tiers = vec![Tier { notify: true, ..Tier::default() }];
    let mut s = Scenario::unstarted();
    s.under_rules(1).start(Setup { tiers, ..Setup::default() }).drive();
    s.fails("a", deterministic("no key")).fails("b", deterministic("no key")).signal(About::Gate(1), None);
    assert_eq!([1, 2].map(|gate| s.gate(gate).notification.tries), [1, 0]);
}

/// The draft is declined, and its one try at compensation has failed.
fn not_undone() -> Scenario {
    let mut s = drafted(undoable(Spec::default()));
    s.respond(1, Response::Decline).undo(Some("HTTP 500"));
    s
}

#[test]
fn declined_work_that_cannot_be_undone_has_a_gate() {
    let mut s = not_undone();
    assert_eq!(
        (s.gate(2).offers.clone(), s.finish().refused()),
        (vec![Retry, Confirm, Reject], Refusal::AwaitsUndo)
    );
    assert!(matches!(
        s.respond(2, Response::Confirm(Some(digest("a")))).refused(),
        Refusal::TakesNoValue { .. }
    ));
    s.respond(2, Response::Retry).undo(Some("HTTP 500")).cancel().rerun(None, None);
    s.respond(4, Response::Confirm(None)).finish();
    assert_eq!(s.step("draft").suspicion, None);
    history!(
        s,
        "Each retry pays for one try. The question outlasts the run, until a person has undone the work."
    );
    assert_eq!(not_undone().respond(2, Response::Reject).state().status(), Status::Rejected);
}

#[test]
fn a_decline_that_took_work_away_stands_until_a_rerun_does_that_work_again() {
    let mut s = drafted(undoable(Spec::default()));
    s.respond(1, Response::Decline).undo(None);
    let other = Kind::Approval { question: "And now?".into(), artifact: None };
    s.declare("review", Spec { kind: other, ..about(&[("draft", &[])]) });
    assert_eq!(s.begin("review").refused(), Refusal::Completed(path("review")));
    s.passes("first").finish();
    let mut kept = s.clone();
    kept.rerun(Some("first"), Some(&[])).makes("first", "other").feed("draft", "other");
    assert_eq!(kept.begin("draft").refused(), Refusal::Completed(path("draft")));
    for (from, dependants) in [("review", &[][..]), ("draft", &["review"]), ("first", &["review"])] {
        let mut s = s.clone();
        s.rerun(Some(from), Some(dependants)).passes("draft").begin("review");
        assert_eq!((keys(&s, "draft"), s.state().open_gates()), (vec![0, 1], vec![2]));
    }
}

#[test]
fn an_approval_says_which_work_a_decline_would_leave() {
    let mut s = drafted(undoable(Spec::default()));
    assert!(s.state().left_by_a_decline(&path("review")).is_empty());
    s.begin("publish");
    assert_eq!(s.state().left_by_a_decline(&path("review")), [&path("draft")]);
    assert!(drafted(Spec::default()).begin("publish").state().left_by_a_decline(&path("review")).is_empty());
}

#[test]
fn a_question_with_a_result_can_be_approved_as_it_stands() {
    let review =
        Review { form: Some(digest("form")), result: Some(digest("unchanged")), ..Review::default() };
    let mut s = Scenario::new();
    s.declare("call", Spec { review: Some(Box::new(review)), ..approval() }).begin("call");
    assert_eq!(s.gate(1).offers, [Approve, Provide, Decline, Reject]);
    assert_eq!(s.respond(1, Response::Approve).step("call").artifact, Some(digest("unchanged")));
}

#[test]
fn under_rules_1_each_gate_has_a_notification_of_its_own() {
    let tiers = vec![Tier { wait: Span::hours(1), notify: true }];
    let mut s = Scenario::unstarted();
    s.under_rules(1).start(Setup { tiers, ..Setup::default() }).drive();
    s.fails("a", deterministic("no key")).fails("b", deterministic("no key"));
    s.signal(About::Gate(1), None).signal(About::Gate(2), None);
    assert_eq!(s.events().filter(|event| matches!(event, Event::SignalSent { .. })).count(), 2);
}
