//! Forged histories, and the reasoning on random true ones.

use recoup_projector::*;
use recoup_replay::{Account, Course, Difference, History, Limit, Setting, read_export, write_export};
use recoup_testkit::{Scenario, builders::*, simulator};

fn history(scenario: &Scenario) -> History {
    History { run: scenario.state().run.clone(), commits: scenario.commits().to_vec() }
}

/// Adds a commit, and passes the whole through an export so that every hash is right.
fn forge(scenario: &Scenario, command: Command, events: Vec<Event>) -> Difference {
    let mut forged = history(scenario);
    let mut file = Vec::new();
    forged.commits.push(Commit::new(scenario.now(), command, events));
    write_export(&forged, &mut file).unwrap();
    read_export(file.as_slice()).unwrap().replay().unwrap_err()
}

fn begin() -> Command {
    Command::Begin {
        driver: 1,
        step: path("pick"),
        spec: Spec::default(),
        inputs: Digest::default(),
        gaps: Vec::new(),
        arguments: None,
        folder: None,
        admission: None,
        recalls: 0,
    }
}

fn attempt(attempt: u32, warrant: PaidBy) -> Event {
    Event::AttemptStarted { step: path("pick"), attempt, warrant, within: None, key: 0 }
}

#[test]
fn a_fourth_attempt_breaks_the_attempt_budget() {
    let mut s = Scenario::new();
    s.keeps_failing("pick", transient("down"));
    insta::assert_snapshot!(forge(&s, begin(), vec![attempt(4, PaidBy::Budget { limit: 3 })]));
}

#[test]
fn a_response_consumed_twice_breaks_one_shot_consumption() {
    let mut s = Scenario::new();
    s.keeps_failing("pick", transient("down")).respond(1, Response::Retry).fails("pick", transient("down"));
    let events = vec![Event::Consumed { gate: 1 }, attempt(5, PaidBy::Response { gate: 1, limit: 3 })];
    insta::assert_snapshot!(forge(&s, begin(), events));
}

#[test]
fn a_retry_at_a_data_gap_breaks_a_rule_whoever_orders_it() {
    let mut s = Scenario::new();
    let failure = data_gap(&["orders"]);
    let fail = Command::Fail {
        ticket: s.begin("pick").ticket("pick"),
        failure: failure.clone(),
        cost: None,
        late: None,
    };
    let failed = Event::AttemptFailed {
        step: path("pick"),
        attempt: 1,
        failure: failure.clone(),
        diagnosis: Diagnosis::DataGap,
    };
    let again = Event::Scheduled { step: path("pick"), wait: Span::seconds(1), used: 1, limit: 3 };
    insta::assert_snapshot!(forge(&s, fail, vec![failed, again]));

    let answer = Answer { response: Response::Retry, by: "ops".into(), note: None, proof: Proof::Claim };
    let respond = Command::Respond { gate: 1, answer: answer.clone() };
    let responded = Event::Responded { gate: 1, answer };
    insta::assert_snapshot!(forge(s.fail("pick", failure), respond, vec![responded]));
}

#[test]
fn a_forged_field_that_no_line_tells_is_still_shown() {
    let mut honest = Scenario::new();
    let mut events = honest.begin("pick").commits().last().unwrap().events.clone();
    let Some(Event::AttemptStarted { key, .. }) = events.last_mut() else { panic!("{events:?}") };
    *key = 7;
    assert!(forge(&Scenario::new(), begin(), events).to_string().contains(r#""key":7"#));
}

#[test]
fn every_random_history_is_accounted_for_and_explained() {
    for seed in simulator::seeds(150) {
        let scenario = simulator::simulate(seed);
        let history = history(&scenario);
        let spent = scenario.state().spent;
        let budget = scenario.state().setup.budget;
        let total = Account::of(&history.commits).total();
        assert_eq!(
            (total.attempts, total.cost, total.unpriced),
            (spent.attempts, spent.cost, scenario.state().attempts_without_cost()),
            "seed {seed}"
        );
        let decisions = history.explain();
        for fact in decisions.iter().flat_map(|it| it.basis.facts.iter().map(move |fact| (it.seq, fact))) {
            assert!(fact.1.from.iter().all(|from| (1..=fact.0).contains(from)), "seed {seed}: {fact:?}");
        }
        let gates: Vec<_> = decisions.iter().filter(|it| it.decision.starts_with("gate ")).collect();
        assert_eq!(gates.len(), scenario.state().gates.size(), "seed {seed}");
        let baseless = gates.iter().find(|gate| gate.basis.facts.is_empty());
        assert_eq!(baseless.map(|gate| &gate.decision), None, "seed {seed}");

        let change = |limit| history.what_if(&[Setting { step: None, limit }]);
        let what_if = |limit| change(limit).map(|change| change.course);
        assert_eq!(what_if(Limit::Attempts(budget.attempts)), None, "seed {seed}");
        // Where a retry or a wait was too far off and parked, a lower limit does go further: it regenerates.
        if scenario
            .state()
            .gates
            .values()
            .any(|gate| matches!(gate.cause, Cause::PastDeadline { .. } | Cause::WaitTooLong { .. }))
        {
            continue;
        }
        for (lower, higher) in [
            (Limit::Attempts(1), Limit::Attempts(99)),
            (Limit::Waits(0), Limit::Waits(99)),
            (Limit::Escalations(0), Limit::Escalations(99)),
            (Limit::Iterations(1), Limit::Iterations(99)),
        ] {
            assert_ne!(what_if(lower), Some(Course::GoesFurther), "seed {seed}: {:#?}", change(lower));
            assert_ne!(what_if(higher), Some(Course::StopsSooner), "seed {seed}: {:#?}", change(higher));
        }
    }
}

#[test]
fn an_attempt_that_the_cost_limit_paused_is_not_timed_meanwhile() {
    let mut s = Scenario::with(Budget { cost: Some(cost("1")), ..Budget::default() });
    s.begin("draft").wait(Span::minutes(2)).charge("draft", "1").fail("draft", critique("too short"));
    s.wait(Span::days(3)).respond(1, Response::Grant(cost("5")));
    s.begin("draft").wait(Span::minutes(1)).complete("draft");
    assert_eq!(Account::of(s.commits()).total().time, Span::minutes(3));
}

#[test]
fn no_budget_is_said_to_help_a_step_that_the_first_plan_did_not_name() {
    let mut s = Scenario::with(Budget { attempts: 1, ..Budget::default() });
    s.declare("build", spec(Kind::Generated));
    s.begin("build").plan("build", &["a"]).fails("build/a", transient("one"));
    s.begin("build").plan("build", &["b"]).fails("build/b", transient("two"));
    let spent = history(&s).explain().into_iter().rfind(|it| it.subject == "build/b").unwrap();
    assert_eq!(spent.basis.otherwise, ["a name from the first plan, or an item from the first list"]);
}
