//! Jobs for engines, as steps.

use crate::prelude::*;
use Category::*;
use recoup_projector::reroute::{Choice, StopReason, Unfit};

fn pair() -> Terms {
    terms(&["codex"], [("codex", card(10, &["claude"])), ("claude", card(10, &["codex"]))])
}

fn scenario(terms: Terms) -> Scenario {
    let mut scenario = Scenario::new();
    scenario.declare("review", job(terms));
    scenario
}

fn engines(scenario: &Scenario, step: &str) -> Vec<String> {
    scenario.step(step).chain.links.iter().map(|link| link.engine.to_string()).collect()
}

fn last_routing(scenario: &Scenario) -> &reroute::Routing {
    &scenario.step("review").chain.routes.last().unwrap().routing
}

#[test]
fn job_goes_to_the_next_engine_when_one_dies() {
    let mut s = scenario(pair());
    s.dispatch("review", Died).dispatch("review", Finished).finish();
    assert_eq!(engines(&s, "review"), ["codex", "claude"]);
    assert!(!s.step("review").has_committed());
    history!(s, "A dead engine's job goes to its fallback at once, as the step's next attempt.");
}

#[test]
fn job_tries_each_engine_once_until_a_person_pays() {
    let mut s = Scenario::with(Budget { waits: Some(0), ..Budget::default() });
    s.declare("review", job(pair())).dispatch("review", Exhausted).dispatch("review", Died);
    assert_eq!(s.gate(1).diagnosis, Diagnosis::Transient);
    s.respond(1, Response::Retry).dispatch("review", Died);
    assert_eq!(engines(&s, "review"), ["codex", "claude", "codex"]);
    assert_eq!(s.gate(2).cause, Cause::Chain(StopReason::AttemptsSpent));
    history!(s, "Engines that fall back on each other run once each. A response pays for one more dispatch.");
}

#[test]
fn job_with_committed_work_is_in_doubt_until_fixed() {
    let mut s = scenario(pair());
    s.begin("review").survey("review", "clean").report("review", word(Died, "edited"));
    s.respond(1, instruct("finish what is there")).refused();
    s.respond(1, fixed("reverted the edits")).dispatch("review", Died).dispatch("review", Died);
    let diagnoses = [1, 2].map(|gate| s.gate(gate).diagnosis);
    assert_eq!(diagnoses, [Diagnosis::InDoubt, Diagnosis::Transient]);
    history!(s, "An engine's edits hold the job until a person answers `fixed`.");
}

#[test]
fn job_work_counts_as_committed_by_any_evidence() {
    let unreadable = EngineReport { tree: None, ..word(Died, "") };
    let said = |committed| EngineReport { committed, ..word(Died, "clean") };
    let cases = [
        (false, said(None), false),
        (false, said(Some(true)), true),
        (false, EngineReport { committed: Some(false), ..word(Died, "edited") }, true),
        (false, unreadable, true),
        (false, EngineReport { unapplied: true, ..word(Finished, "clean") }, false),
        (false, EngineReport { unapplied: true, committed: Some(true), ..word(Finished, "clean") }, true),
        (true, EngineReport { unapplied: true, ..word(Finished, "clean") }, true),
        (true, said(None), true),
        (true, said(Some(false)), false),
    ];
    for (irreversible, word, committed) in cases {
        let mut s = Scenario::new();
        s.declare("review", Spec { irreversible, ..job(pair()) });
        s.begin("review").survey("review", "clean").report("review", word.clone());
        let in_doubt = s.state().gates.get(&1).map(|gate| gate.diagnosis) == Some(Diagnosis::InDoubt);
        assert_eq!(in_doubt, committed, "{word:?}, irreversible: {irreversible}");
    }
}

#[test]
fn job_lost_in_a_crash_waits_for_its_directory_to_be_compared() {
    let mut s = scenario(pair());
    s.begin("review").survey("review", "clean").wait(Span::minutes(2)).crash();
    assert_eq!(s.begin("review").refused(), Refusal::Held(path("review")));
    s.wait(Span::hours(1)).settle("review", "clean");
    assert_eq!(s.step("review").chain.links[0].dispatch.as_ref().unwrap().took, Span::minutes(2));
    s.begin("review").survey("review", "clean").survey("review", "edited").crash().settle("review", "edited");
    assert_eq!(s.gate(1).diagnosis, Diagnosis::InDoubt);
    history!(s, "A lost attempt has died. Whether it is rerouted depends on the fingerprint from before it.");
}

#[test]
fn job_after_a_timeout_needs_strictly_bigger_ceilings() {
    let sized = |minutes, context| Card { context: Some(context), ..card(minutes, &[]) };
    let cards = [
        ("a", sized(10, 200)),
        ("same", sized(10, 200)),
        ("narrow", sized(30, 100)),
        ("big", sized(20, 200)),
    ];
    let mut s = scenario(terms(&["a", "same", "narrow", "big"], cards));
    for minutes in [10, 20] {
        s.begin("review").wait(Span::minutes(minutes)).report("review", EngineReport::of(Timeout));
    }
    assert_eq!(s.gate(1).diagnosis, Diagnosis::Timeout);
    s.respond(1, instruct("only the first file")).dispatch("review", Finished);
    assert_eq!(engines(&s, "review"), ["a", "big", "big"]);
    history!(s, "Only a bigger engine follows a timeout. A person's answer goes to the last one if none is.");
}

#[test]
fn job_after_a_refusal_needs_an_engine_that_clears_the_fence() {
    let fenced = Card { fences: names(&["medical"]), ..card(10, &[]) };
    let cleared = Card { clears: names(&["medical"]), ..card(10, &[]) };
    let cards = terms(&["a", "b", "c"], [("a", fenced), ("b", card(10, &[])), ("c", cleared)]);
    let mut unexplained = scenario(cards.clone());
    assert_eq!(unexplained.dispatch("review", Refused).gate(1).diagnosis, Diagnosis::Deterministic);
    let mut s = scenario(Terms { touches: names(&["medical"]), ..cards });
    s.dispatch("review", Refused).dispatch("review", Finished);
    assert_eq!(engines(&s, "review"), ["a", "c"]);
    history!(s, "A refusal is rerouted only where the cards prove that the next engine clears the fence.");
}

#[test]
fn job_ends_at_a_stop_word() {
    for (ending, stop) in [(DoorSick, StopReason::DoorSick), (Cancelled, StopReason::Cancelled)] {
        let mut s = scenario(pair());
        let gate = s.dispatch("review", ending).gate(1);
        assert_eq!((&gate.cause, gate.diagnosis), (&Cause::Chain(stop), Diagnosis::Deterministic));
    }
}

#[test]
fn job_that_no_engine_fits_spends_nothing() {
    let blind = Card { guarantees: names(&["sandboxed"]), lacks: names(&["vision"]), ..card(10, &[]) };
    let cards = terms(&["a"], [("a", card(10, &["ghost", "blind"])), ("blind", blind)]);
    let mut s = scenario(Terms { require: names(&["sandboxed"]), need: names(&["vision"]), ..cards });
    s.begin("review").respond(1, fixed("tried nothing")).begin("review");
    assert_eq!((s.executions("review"), s.gate(2).diagnosis), (0, Diagnosis::Deterministic));
    history!(s, "The first engine passes the same filters as any other. Each exclusion is recorded.");
}

#[test]
fn job_gets_only_the_wall_time_that_is_left() {
    let cards = [("a", card(10, &["b"])), ("b", card(10, &["c"])), ("c", card(10, &[]))];
    let mut s = scenario(Terms { wall: Some(Span::minutes(12)), ..terms(&["a"], cards) });
    s.begin("review").wait(Span::minutes(9)).report("review", EngineReport::of(Died));
    s.begin("review").wait(Span::minutes(3)).report("review", EngineReport::of(Timeout));
    assert_eq!(last_routing(&s).choice, Choice::Stop(StopReason::WallSpent));
    history!(s, "The attempts' time is limited together, so the second engine gets what the first left.");
}

#[test]
fn job_tries_the_failed_engines_fallbacks_before_earlier_ones() {
    let cards = [
        ("a", card(10, &["b", "d"])),
        ("b", card(10, &["ghost", "c"])),
        ("c", card(10, &[])),
        ("d", card(10, &[])),
    ];
    let mut s = Scenario::with(Budget { attempts: 9, ..Budget::default() });
    s.declare("review", job(terms(&["a"], cards)));
    (0..4).for_each(|_| _ = s.dispatch("review", Died));
    assert_eq!(engines(&s, "review"), ["a", "b", "c", "d"]);
    assert!(last_routing(&s).passed_over.contains(&("ghost".parse().unwrap(), Unfit::NoCard)));
}

#[test]
fn job_iterations_stay_on_their_engine_and_then_count_as_died() {
    let mut s = scenario(pair());
    s.begin("review").survey("review", "clean");
    (0..3).for_each(|_| _ = s.fail("review", critique("too vague")));
    s.settle("review", "clean").dispatch("review", Finished);
    assert_eq!(engines(&s, "review"), ["codex", "claude"]);
    history!(s, "A verifier's critique goes back to the same engine. Spent iterations count as a death.");
}

#[test]
fn job_gets_one_dispatch_in_each_new_generation() {
    let mut s = with_build(Scenario::with(Budget { waits: Some(0), ..Budget::default() }));
    s.declare("build/review", job(pair()));
    s.begin("build").dispatch("build/review", Died).dispatch("build/review", Exhausted);
    s.begin("build").dispatch("build/review", Died);
    assert_eq!(engines(&s, "build/review"), ["codex", "claude", "codex"]);
    history!(s, "A job's dispatches are its step's attempts, so generations add to them and never multiply.");
}

#[test]
fn job_edits_keep_their_generation_from_being_repeated() {
    let mut s = with_build(one_attempt());
    s.declare("build/edit", job(pair())).begin("build");
    s.begin("build/edit").survey("build/edit", "clean").report("build/edit", word(Finished, "edited"));
    s.fails("build/test", transient("1 test failed"));
    assert_eq!(s.gate(1).cause, Cause::Committed { step: path("build/edit") });
}

#[test]
fn job_of_its_own_ends_with_its_chain_and_keeps_its_first_terms() {
    let alone = |terms| job(Terms { standalone: true, ..terms });
    let mut s = Scenario::new();
    s.declare("review", alone(pair())).dispatch("review", Died).crash();
    s.declare("review", alone(terms(&["new"], [("new", card(10, &[]))]))).dispatch("review", Died);
    assert_eq!(engines(&s, "review"), ["codex", "claude"]);
    assert_eq!((s.state().status(), s.state().gates.size()), (Status::Failed, 0));
    history!(s, "A dispatched job asks nobody, and dispatching it again with other cards refills nothing.");
}

#[test]
fn job_of_its_own_takes_what_is_safer_in_later_terms() {
    let safe = || vec!["safe".parse::<Label>().unwrap()];
    let again = |first: Terms, later: Spec| {
        let mut s = scenario(Terms { standalone: true, ..first });
        s.dispatch("review", Died).crash().declare("review", later).begin("review");
        (last_routing(&s).clone(), s.step("review").spec.kind.terms().unwrap().clone())
    };
    let demanding = || Terms { require: safe(), ..pair() };
    let mut guarded = demanding();
    guarded.cards.iter_mut().for_each(|(_, card)| card.guarantees = safe());
    let (routing, kept) = again(guarded.clone(), job(guarded.clone()));
    assert!(matches!(routing.choice, Choice::Next { .. }) && kept.require == safe() && !kept.isolate);
    // The first has lost its guarantee, and the second asks for one that it never had.
    for first in [guarded, pair()] {
        assert_eq!(again(first, job(demanding())).0.choice, Choice::Stop(StopReason::NoFitEngine));
    }
    assert_eq!(
        again(pair(), Spec { irreversible: true, ..job(pair()) }).0.choice,
        Choice::Stop(StopReason::Committed)
    );
    assert!(again(pair(), job(Terms { isolate: true, ..pair() })).1.isolate);
}

#[test]
fn job_stopped_by_a_rejection_is_cancelled_and_undone() {
    let mut s = Scenario::new();
    s.declare("review", undoable(job(pair()))).declare("ask", approval());
    s.begin("review").survey("review", "clean").begin("ask").respond(1, Response::Reject);
    assert_eq!(last_routing(&s).choice, Choice::Stop(StopReason::Cancelled));
    assert!(s.state().next_undo().is_some_and(|(_, undo)| undo.in_doubt));
}

#[test]
fn job_and_task_do_not_take_each_others_results() {
    let mut s = scenario(pair());
    s.begin("review").complete("review").refused();
    s.begin("plain").report("plain", EngineReport::of(Finished)).refused();
    assert_eq!(s.settle("review", "clean").refused(), Refusal::Superseded);
}

#[test]
fn job_lost_in_a_crash_is_not_rerouted_if_its_door_said_that_work_landed() {
    let mut s = scenario(pair());
    s.begin("review").crash();
    let driver = s.state().drivers;
    s.send(Command::Settle { driver, step: path("review"), tree: None, landed: true });
    assert_eq!(s.gate(1).diagnosis, Diagnosis::InDoubt);
}

#[test]
fn job_belongs_to_its_folder_until_it_completes() {
    let mut s = scenario(pair());
    s.work_in("review", "first").dispatch("review", Died);
    let refusal = s.work_in("review", "second").begin("review").refused();
    assert_eq!(refusal, Refusal::OtherFolder { step: path("review"), folder: Some(digest("first")) });
    s.work_in("review", "first").dispatch("review", Finished);
    assert_eq!(s.work_in("review", "second").begin("review").refused(), Refusal::Completed(path("review")));
    history!(s, "A job that has started is refused from another folder. Its result can be read from any.");
}

#[test]
fn job_takes_a_folder_when_it_has_none_or_starts_afresh() {
    let mut s = with_build(one_attempt());
    s.declare("build/review", Spec { limits: attempts(2).limits, ..job(pair()) });
    s.begin("build").dispatch("build/review", Died);
    s.work_in("build/review", "first").dispatch("build/review", Died);
    s.begin("build").work_in("build/review", "second").begin("build/review");
    assert_eq!(s.step("build/review").folder, Some(digest("second")));
}

#[test]
fn job_that_is_run_again_with_other_arguments_may_move() {
    let mut s = scenario(pair());
    s.work_in("review", "first")
        .call_with("review", call("", &[("brief", "one")]))
        .dispatch("review", Finished);
    s.work_in("review", "second").call_with("review", call("", &[("brief", "two")])).begin("review");
    s.respond(1, fixed("another project")).begin("review");
    assert_eq!(s.step("review").folder, Some(digest("second")));
}

#[test]
fn job_that_its_verifier_refuses_to_the_end_says_so_as_a_fact() {
    let mut s = Scenario::with(Budget { iterations: 1, ..Budget::default() });
    s.declare("review", job(pair())).begin("review").fail("review", critique("no tests"));
    assert_eq!(s.step("review").chain.links[0].reason, Reason::NotAccepted("no tests".into()));
}

#[test]
fn job_whose_changes_no_longer_apply_can_be_tried_again() {
    let mut s = scenario(pair());
    s.begin("review").report("review", EngineReport { unapplied: true, ..word(Finished, "clean") });
    assert_eq!(s.gate(1).diagnosis, Diagnosis::Transient);
    s.respond(1, Response::Retry).dispatch("review", Finished);
    history!(s, "Changes that did not apply have not landed, so their job is not in doubt.");
}

#[test]
fn job_without_a_workspace_goes_to_no_other_engine() {
    let mut s = scenario(pair());
    s.dispatch("review", Unprepared);
    assert_eq!(s.gate(1).diagnosis, Diagnosis::Deterministic);
    s.respond(1, fixed("mended the setup")).dispatch("review", Finished);
    history!(s, "A failure of `setup` stops the chain, and the same engine gets the job once it is mended.");
}

#[test]
fn job_keeps_the_first_twenty_denials_of_an_attempt_each_once() {
    let mut s = scenario(pair());
    s.begin("review");
    let mut note = |numbers: Vec<u32>| {
        let denials = numbers.iter().map(u32::to_string).collect();
        s.send(Command::NoteDenials { ticket: s.ticket("review"), denials }).commits().len()
    };
    let commits = note(vec![1, 2, 2, 3]);
    assert_eq!(note(vec![3, 1]), commits);
    note((3..30).collect());
    let expected: Vec<_> = (1..=20).map(|number| number.to_string()).collect();
    assert_eq!(s.step("review").chain.links[0].denials, expected);
}

#[test]
fn a_new_generation_gives_a_job_its_whole_time_though_the_wall_is_spent() {
    let mut s = with_build(Scenario::new());
    s.declare("build/fix", job(Terms { wall: Some(Span::minutes(5)), ..two_engines() }));
    s.begin("build").begin("build/fix").survey("build/fix", "clean").wait(Span::minutes(5));
    s.report("build/fix", word(Category::Died, "clean")).begin("build").begin("build/fix");
    assert_eq!(s.step("build/fix").time_limit(), Some(Span::minutes(10)));
}

#[test]
fn each_route_of_a_job_records_only_the_attempt_before_it() {
    let mut s = Scenario::new();
    s.declare("fix", job(two_engines())).dispatch("fix", Category::Died).dispatch("fix", Category::Died);
    let recorded = s.events().filter_map(|event| match event {
        Event::Routed { route, .. } => Some(route.facts.history.len()),
        _ => None,
    });
    assert_eq!((recorded.max(), s.step("fix").chain.history().len()), (Some(1), 2));
}
