//! Successors: what they keep, what they run again, and what they ask about first.

use crate::prelude::*;

fn is_kept(s: &Scenario, step: &str) -> bool {
    matches!(s.clone().begin(step).step(step).phase, Phase::Done(..))
}

fn suspicion(s: &Scenario, gate: u32) -> &Suspicion {
    let Cause::Suspected(suspicion) = &s.gate(gate).cause else { panic!("gate {gate} has another cause") };
    suspicion
}

fn reopened(s: &Scenario) -> Vec<(&str, Reopening)> {
    let steps = s.events().filter_map(|event| match event {
        Event::Reopened { step, why, .. } => Some((step.as_str(), *why)),
        _ => None,
    });
    steps.collect()
}

#[test]
fn a_successor_goes_on_where_its_run_stopped_and_is_refunded_nothing() {
    let mut s = Scenario::with(Budget { attempts: 1, cost: Some(cost("100")), ..Budget::default() });
    let reserving = Spec { share: Share { cost: Some(cost("9")), ..Share::default() }, ..Spec::default() };
    s.declare("pay", irreversible()).declare("ask", reserving.clone()).declare("told", reserving);
    s.begin("fetch").charge("fetch", "5").complete("fetch").fails("parse", transient("HTTP 500"));
    s.begin("pay")
        .begin("ask")
        .begin("told")
        .charge("told", "1")
        .wait(Span::days(7))
        .send(Command::Expire)
        .rerun(None, None);
    assert_eq!((s.state().spent.cost, s.state().deadline()), (cost("15"), Some(s.now() + Span::days(7))));
    assert_eq!((suspicion(&s, 2), is_kept(&s, "fetch")), (&Suspicion::Stopped, true));
    s.passes("ask").fails("parse", transient("HTTP 500")).respond(2, fixed("not paid")).passes("pay");
    assert_eq!(s.gate(3).cause, Cause::AttemptsSpent { used: 2, limit: 1 });
    assert_eq!(["parse", "pay", "ask"].map(|step| keys(&s, step)), [[0, 0]; 3]);
    history!(
        s,
        "Each unfinished step gets one attempt under its old key. The payment that was running is in doubt."
    );
}

#[test]
fn only_an_ended_run_has_a_successor_and_only_one() {
    let succeed = |id: &str, void: Option<&str>| Command::Succeed {
        successor: id.parse().unwrap(),
        by: "ops".into(),
        void: void.map(|void| void.parse().unwrap()),
    };
    let order =
        RerunOrder { run: "b".parse().unwrap(), by: "ops".into(), from: None, dependants: None, edit: None };
    let rerun = Command::Rerun(Box::new(order));
    let mut s = Scenario::new();
    assert_eq!(s.rerun(None, None).refused(), Refusal::NotEnded(Status::Running));
    assert_eq!(s.cancel().send(rerun.clone()).refused(), Refusal::Superseded);
    s.send(succeed("a", None)).send(succeed("a", None));
    let has_a = Refusal::HasSuccessor("a".parse().unwrap());
    assert_eq!(
        [s.send(succeed("b", None)).refused(), s.send(rerun.clone()).refused()],
        [has_a.clone(), has_a]
    );
    s.send(succeed("b", Some("a"))).send(rerun);
    assert_eq!((s.state().run.as_str(), s.state().origin().as_str()), ("b", "demo"));
}

#[test]
fn what_cannot_be_run_again_says_why() {
    let mut done = Scenario::new();
    done.passes("a").finish();
    assert_eq!(done.rerun(None, None).refused(), Refusal::NothingLeft);
    assert_eq!(done.rerun(Some("b"), None).refused(), Refusal::NoSuchStep(path("b")));
    assert_eq!(done.send(Command::NoteLoss).rerun(Some("a"), None).refused(), Refusal::Salvaged);
    let cancel = Command::Cancel { by: "salvage".into() };
    assert_eq!(Scenario::new().send(cancel).rerun(None, None).refused(), Refusal::Salvaged);
    let mut alone = Scenario::new();
    alone.declare("job", job(Terms { standalone: true, ..two_engines() })).begin("job").cancel();
    assert_eq!(alone.rerun(None, None).refused(), Refusal::IsAJob);
}

#[test]
fn an_edit_is_adopted_in_the_commit_that_starts_the_successor() {
    for (edit, reloads) in [("mended", 1), ("first", 0)] {
        let mut s = Scenario::set_up(Setup { workflow: Some(digest("first")), ..Setup::default() });
        let (run, by) = ("next".parse::<RunId>().unwrap(), String::from("ops"));
        s.cancel().send(Command::Succeed { successor: run.clone(), by: by.clone(), void: None });
        let order =
            RerunOrder { run, by, from: None, dependants: None, edit: Some((digest(edit), Vec::new())) };
        s.send(Command::Rerun(Box::new(order)));
        assert_eq!(s.events().filter(|event| matches!(event, Event::Reloaded { .. })).count(), reloads);
    }
}

#[test]
fn from_a_step_its_dependants_run_again_but_landed_work_only_if_a_person_says() {
    let mut s = Scenario::new();
    s.declare("pay", irreversible()).declare("mail", irreversible()).declare("ok", approval());
    s.makes("price", "wrong").passes("other").passes("total").begin("ok").respond(1, Response::Approve);
    s.passes("pay").passes("mail").finish().rerun(Some("price"), Some(&["total", "ok", "pay", "mail"]));
    assert_eq!(reopened(&s), [("price", Reopening::Named), ("total", Reopening::Depends)]);
    s.makes("price", "right").passes("total").feed("pay", "right").feed("ok", "right");
    assert!(["other", "ok", "mail"].iter().all(|step| is_kept(&s, step)));
    s.begin("pay").begin("pay");
    assert_eq!(suspicion(&s, 2), &Suspicion::Done(Reopening::OtherInputs));
    s.respond(2, fixed("pay the difference")).passes("pay").feed("pay", "other").finish();
    assert_eq!(["price", "total", "pay"].map(|step| keys(&s, step)), [[0, 1], [0, 0], [0, 1]]);
    history!(
        s,
        "The named step has a new key. The payment, whose inputs changed, opens a gate, and the mail is kept."
    );
}

#[test]
fn an_inherited_step_is_compared_once_and_by_its_arguments_if_it_has_any() {
    let mut s = Scenario::new();
    let partial = Arguments { partial: true, ..call("opaque", &[]) };
    s.call_with("same", call("same", &[]))
        .call_with("opaque", partial)
        .call_with("other", call("other", &[("n", "1")]));
    s.passes("same")
        .passes("opaque")
        .passes("plain")
        .passes("first")
        .passes("other")
        .cancel()
        .rerun(Some("first"), Some(&[]));
    s.feed("same", "x").feed("opaque", "x").feed("plain", "x");
    assert!(["same", "opaque", "plain"].iter().all(|step| is_kept(&s, step)), "no artifact has changed yet");
    s.makes("first", "changed").call_with("other", call("other", &[("n", "2")]));
    assert_eq!(
        ["same", "opaque", "plain", "other"].map(|step| is_kept(&s, step)),
        [true, false, false, false]
    );
    s.begin("other").passes("other").call_with("other", call("other", &[("n", "3")])).begin("other");
    assert_eq!(s.gate(1).diagnosis, Diagnosis::Diverged);
}

#[test]
fn from_landed_work_a_gate_comes_first_and_then_a_new_key() {
    let mut s = with_build(Scenario::new());
    s.declare("build/pay", irreversible())
        .begin("build")
        .passes("build/pay")
        .passes("build/log")
        .conclude("build");
    s.finish().rerun(Some("build"), None).passes("build/log").begin("build/pay");
    assert_eq!((suspicion(&s, 1), s.step("build").used), (&Suspicion::Done(Reopening::Named), 1));
    s.respond(1, fixed("pay again")).passes("build/pay").conclude("build").finish();
    assert_eq!([keys(&s, "build/pay"), keys(&s, "build/log")], [[0, 1]; 2]);
}

#[test]
fn in_a_host_the_dependants_are_the_steps_that_started_later() {
    let mut s = with_build(Scenario::new());
    s.passes("before").begin("build").begin("build/beside").passes("build/from").complete("build/beside");
    s.passes("build/after").conclude("build").passes("last").finish().rerun(Some("build/from"), None);
    let steps: Vec<_> = reopened(&s).into_iter().map(|(step, _)| step).collect();
    assert_eq!((steps, s.step("build").phase), (vec!["build/after", "build/from", "last"], Phase::Open));
}

#[test]
fn after_a_rejection_no_approval_and_no_undone_work_is_reused() {
    let mut s = with_build(one_attempt());
    s.declare("build/ok", approval()).declare("no", approval()).declare("last", approval());
    s.declare("book", undoable(irreversible())).declare("stuck", undoable(Spec::default()));
    s.declare("unrun", Spec { is_skipped: true, is_withheld: true, ..Spec::default() });
    s.begin("build").begin("build/ok").respond(1, Response::Approve).passes("build/make").conclude("build");
    s.begin("no").respond(2, Response::Decline).begin("unrun").passes("book").passes("stuck").begin("last");
    s.respond(3, Response::Reject).undo(Some("HTTP 500")).undo(None).compensate().rerun(None, None);
    use Reopening::*;
    let expected = [
        ("book", Undone),
        ("build/ok", Rejected),
        ("last", Unfinished),
        ("no", Rejected),
        ("stuck", HalfUndone),
        ("unrun", Rejected),
    ];
    assert_eq!(reopened(&s), expected);
    s.passes("book").begin("stuck").begin("build/ok");
    assert_eq!((keys(&s, "book"), s.state().open_gates()), (vec![0, 1], vec![4, 5]));
    history!(
        s,
        "The booking is made anew. Work whose compensation failed is in doubt, and the approval is asked again."
    );
}

#[test]
fn a_decline_and_its_undoing_stand_unless_the_rerun_goes_back_before_them() {
    let cases = [(None, &[][..], false), (Some("book"), &[], true), (Some("plan"), &["book"], true)];
    for (from, dependants, books_again) in cases {
        let mut s = Scenario::new();
        let review =
            Review { work: vec![Reviewed { step: path("book"), users: Vec::new() }], ..Review::default() };
        s.declare("book", undoable(Spec::default()))
            .declare("ok", Spec { review: Some(Box::new(review)), ..approval() });
        s.passes("plan").passes("book").begin("ok").respond(1, Response::Decline).undo(None).cancel();
        s.rerun(from, Some(dependants));
        assert_eq!((is_kept(&s, "book"), is_kept(&s, "ok")), (!books_again, true));
    }
}

#[test]
fn a_holder_that_was_undone_starts_afresh_with_all_its_steps() {
    let mut s = Scenario::new();
    s.declare("trip", undoable(spec(Kind::Call)))
        .declare("trip/pay", irreversible())
        .declare("ok", approval());
    s.begin("trip")
        .passes("trip/pay")
        .conclude("trip")
        .begin("ok")
        .respond(1, Response::Reject)
        .undo(None)
        .compensate();
    s.rerun(None, None).begin("trip").passes("trip/pay");
    assert_eq!((s.step("trip").used, keys(&s, "trip/pay")), (2, vec![0, 1]));
}

#[test]
fn a_doubt_stays_a_doubt_and_an_unused_answer_is_not_carried_over() {
    let mut s = Scenario::new();
    s.declare("pay", irreversible()).fails("pay", transient("reset")).respond(1, fixed("not paid")).cancel();
    s.rerun(Some("pay"), None);
    assert_eq!(
        (s.gate(1).fate, s.gate(2).diagnosis, &s.gate(2).cause),
        (Fate::Stripped, Diagnosis::InDoubt, &Cause::NotRetried)
    );
    assert_eq!(s.begin("pay").refused(), Refusal::AtGate(s.state().gate_id(2)));
    assert_eq!(keys(s.respond(2, fixed("not paid")).passes("pay"), "pay"), [0, 0]);
}

#[test]
fn work_in_doubt_that_was_undone_is_done_anew_and_cannot_be_confirmed() {
    let rejected = |undoing| {
        let mut s = one_attempt();
        s.declare("book", undoable(irreversible())).fails("book", transient("reset"));
        s.respond(1, Response::Reject).undo(undoing).compensate().rerun(None, None);
        s
    };
    let mut s = rejected(None);
    assert_eq!((reopened(&s), s.state().open_gates()), (vec![("book", Reopening::Undone)], vec![]));
    assert_eq!(keys(s.passes("book"), "book"), [0, 1]);

    let mut s = rejected(Some("HTTP 500"));
    assert_eq!((reopened(&s), suspicion(&s, 2)), (vec![], &Suspicion::Done(Reopening::HalfUndone)));
    assert_eq!(keys(s.respond(2, fixed("cancelled by hand")).passes("book"), "book"), [0, 1]);
}

#[test]
fn a_timeout_is_run_again_only_under_a_longer_limit() {
    let within = |minutes| Spec { timeouts: vec![Span::minutes(minutes)], ..Spec::default() };
    for (spec, runs) in [(within(5), false), (within(6), true), (Spec::default(), true)] {
        let mut s = Scenario::new();
        s.declare("slow", within(5)).fails("slow", Interruption::Timeout(Span::minutes(5)).into()).cancel();
        s.rerun(None, None).declare("slow", spec).begin("slow");
        assert_eq!((s.executions("slow") == 2, s.state().open_gate_count() == 0), (runs, runs));
    }
    let mut s = Scenario::new();
    s.declare("slow", within(5))
        .fails("slow", timeout())
        .respond(1, fixed("less to do"))
        .begin("slow")
        .cancel();
    assert_eq!(s.rerun(None, None).begin("slow").executions("slow"), 3);
}

#[test]
fn a_changed_item_may_be_a_paid_one_in_another_form() {
    let cases = [(&["ann 5", "bo 7"][..], false), (&["ann 50", "bo 7"], true)];
    for (list, asks) in cases {
        let mut s = Scenario::new();
        s.declare("pay", spec(Kind::Group));
        for item in ["pay/1", "pay/2", "pay/3"] {
            s.declare(item, irreversible());
        }
        s.begin("pay").list("pay", &["ann 5", "cy 1"]).passes("pay/1").cancel().rerun(None, None);
        s.list("pay", list).begin("pay/3");
        assert_eq!(s.state().open_gate_count(), usize::from(asks));
        if asks {
            assert_eq!(suspicion(&s, 1), &Suspicion::Replaces);
            s.respond(1, fixed("another order")).passes("pay/3").passes("pay/2");
        }
    }
}

#[test]
fn a_plan_is_made_anew_unless_that_would_hide_landed_work() {
    let cases = [(Spec::default(), "input", 2), (irreversible(), "input", 1), (irreversible(), "build", 2)];
    for (work, from, generations) in cases {
        let mut s = Scenario::new();
        s.declare("build", spec(Kind::Generated))
            .declare("build/pay", work)
            .declare("build/renamed", irreversible());
        s.passes("input")
            .begin("build")
            .plan("build", &["pay"])
            .passes("build/pay")
            .conclude("build")
            .finish();
        assert_eq!(s.rerun(Some(from), None).begin("build").step("build").used, generations);
        if from == "build" {
            assert_eq!(
                suspicion(s.plan("build", &["renamed"]).begin("build/renamed"), 1),
                &Suspicion::Replaces
            );
        }
    }
}

#[test]
fn a_generation_that_failed_stays_over_unless_the_rerun_starts_inside_it() {
    for from in [None, Some("build/test")] {
        let mut s = Scenario::with(Budget { attempts: 1, generations: 1, ..Budget::default() });
        s.declare("build", Spec { optional: true, ..spec(Kind::Workflow) });
        failing_generation(&mut s, transient("HTTP 500"))
            .respond(1, Response::AcceptGap)
            .cancel()
            .rerun(from, None);
        assert_eq!(s.step("build").phase == Phase::Idle, from.is_some());
    }
}

#[test]
fn a_holder_that_let_a_failure_out_keeps_its_landed_work() {
    let mut s = with_build(Scenario::new());
    s.declare("build/pay", irreversible()).declare("build/ask", Spec { gives_up: true, ..Spec::default() });
    s.passes("first").begin("build").passes("build/pay").fails("build/ask", deterministic("no"));
    s.send(Command::GiveUp { driver: 1, step: path("build"), origin: path("build/ask") }).finish();
    s.rerun(Some("first"), None).passes("first").passes("build/ask");
    assert!(is_kept(&s, "build/pay"));
}

#[test]
fn a_stopped_job_goes_back_to_its_first_engine_and_a_cut_off_undo_is_on_record() {
    let mut s = Scenario::new();
    s.declare("fix", job(two_engines()))
        .dispatch("fix", Category::Died)
        .begin("fix")
        .cancel()
        .rerun(None, None);
    assert_eq!(s.begin("fix").step("fix").chain.links[2].engine.as_str(), "codex");

    let mut s = Scenario::new();
    s.declare("book", undoable(Spec::default())).declare("ok", approval()).passes("book").begin("ok");
    s.respond(1, Response::Reject).compensate().cancel().rerun(None, None).begin("book");
    assert_eq!((suspicion(&s, 2), s.state().next_undo()), (&Suspicion::Done(Reopening::HalfUndone), None));
}

#[test]
fn a_response_that_was_discarded_in_a_failed_generation_pays_for_nothing_in_the_successor() {
    let mut s = Scenario::with(Budget { attempts: 1, backoff: Span::hours(1), ..Budget::default() });
    s.declare("sub", spec(Kind::Workflow))
        .declare("sub/pay", irreversible())
        .begin("sub")
        .begin("sub/b")
        .passes("sub/done");
    s.fails("sub/a", deterministic("no key")).fail("sub/b", transient("HTTP 500")).respond(1, fixed("a key"));
    s.cancel().rerun(None, None);
    assert_eq!(reopened(&s), [("sub/a", Reopening::Unfinished)]);
    s.wait(Span::hours(2)).begin("sub").begin("sub/a");
    assert!(!s.events().any(|event| matches!(event, Event::Consumed { .. })));
}

#[test]
fn a_step_that_a_later_plan_left_out_is_not_run_again() {
    let mut s = one_attempt();
    s.declare("sub", spec(Kind::Generated))
        .begin("sub")
        .plan("sub", &["old"])
        .fails("sub/old", transient("HTTP 500"));
    s.begin("sub").plan("sub", &["new"]).passes("sub/new").conclude("sub").finish();
    assert_eq!(s.rerun(Some("sub/old"), None).refused(), Refusal::NoSuchStep(path("sub/old")));
    s.rerun(Some("sub/new"), None);
}

#[test]
fn a_run_that_is_cancelled_while_it_compensates_counts_as_rejected() {
    let mut s = Scenario::new();
    s.declare("ok", approval()).declare("book", undoable(Spec::default())).declare("last", approval());
    s.begin("ok").respond(1, Response::Approve).passes("book").begin("last").respond(2, Response::Reject);
    s.cancel().rerun(None, None);
    assert_eq!(reopened(&s), [("last", Reopening::Unfinished), ("ok", Reopening::Rejected)]);
}

#[test]
fn of_a_generation_that_is_over_only_the_named_step_is_reopened() {
    let mut s = Scenario::with(Budget { attempts: 1, backoff: Span::hours(1), ..Budget::default() });
    s.declare("sub", spec(Kind::Workflow)).begin("sub").passes("sub/a").passes("sub/b");
    s.fails("sub/c", transient("HTTP 500")).cancel().rerun(Some("sub/a"), Some(&["sub/b"]));
    let inside: Vec<_> = reopened(&s).into_iter().filter(|(step, _)| *step != "sub").collect();
    assert_eq!(inside, [("sub/a", Reopening::Named)]);
}

#[test]
fn a_step_that_was_stuck_inside_an_open_one_goes_on() {
    let mut s = Scenario::new();
    s.declare("sub", spec(Kind::Call)).declare("sub/ok", approval()).begin("sub").begin("sub/ok");
    s.cancel().rerun(None, None);
    assert_eq!(reopened(&s), [("sub/ok", Reopening::Unfinished)]);
}

#[test]
fn a_declined_approval_asks_again_if_it_depends_on_the_named_step() {
    let mut s = Scenario::new();
    s.declare("ok", approval()).passes("draft").begin("ok").respond(1, Response::Decline).finish();
    s.rerun(Some("draft"), Some(&["ok"]));
    assert_eq!(reopened(&s), [("draft", Reopening::Named), ("ok", Reopening::Depends)]);
}

#[test]
fn an_unfinished_step_that_is_named_gets_a_new_key() {
    let mut s = one_attempt();
    s.fails("ask", transient("HTTP 500")).cancel().rerun(Some("ask"), None).passes("ask");
    assert_eq!((reopened(&s), keys(&s, "ask")), (vec![("ask", Reopening::Named)], vec![0, 1]));
}

#[test]
fn a_discarded_response_pays_for_nothing_when_the_rerun_starts_inside_an_accepted_gap() {
    let mut s = Scenario::with(Budget { attempts: 1, generations: 1, ..Budget::default() });
    s.declare("sub", Spec { optional: true, ..spec(Kind::Workflow) }).begin("sub").begin("sub/b");
    s.fails("sub/a", deterministic("no key")).fail("sub/b", transient("HTTP 500")).respond(1, fixed("a key"));
    s.respond(2, Response::AcceptGap).cancel().rerun(Some("sub/b"), None);
    s.begin("sub").begin("sub/a").begin("sub/a");
    assert_eq!((s.gate(1).fate, s.executions("sub/a")), (Fate::Stripped, 2));
}
