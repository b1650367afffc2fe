//! The page, for histories that take too long to run. The command's tests open it in a browser.

use recoup_projector::*;
use recoup_replay::{History, Labels, Record, Subject};
use recoup_testkit::{Scenario, builders::*, simulator};
use std::collections::BTreeSet;

fn page(scenario: &Scenario) -> String {
    Subject::Run(History { run: scenario.state().run.clone(), commits: scenario.commits().to_vec() })
        .report()
        .unwrap()
}

/// What stands between each `start` and the next `end`.
fn between<'a>(text: &'a str, start: &'a str, end: &'a str) -> impl Iterator<Item = &'a str> {
    text.split(start).skip(1).map(move |rest| rest.split(end).next().unwrap())
}

fn headline(scenario: &Scenario) -> String {
    between(&page(scenario), "<h1>", "</h1>").next().unwrap().replace("<var>", "").replace("</var>", "")
}

/// The text of the part of a page that lies between `start` and `end`.
fn words(page: &str, start: &str, end: &str) -> String {
    let part = between(page, start, end).next().unwrap_or_default();
    part.split('<').map(|piece| piece.split_once('>').map_or(piece, |(_, text)| text)).collect()
}

fn opening(scenario: &Scenario) -> String {
    words(&page(scenario), "<header>", "</header>")
}

fn section(page: &str, id: &str) -> String {
    words(page, &format!("<section id=\"{id}\">"), "</section>")
}

fn assert_links_lead_somewhere(page: &str, what: &str) {
    let targets: BTreeSet<_> = between(page, " id=\"", "\"").collect();
    between(page, " href=\"#", "\"").for_each(|link| assert!(targets.contains(link), "{what}: #{link}"));
}

#[test]
fn it_opens_with_why_the_run_waits_or_ended() {
    let mut s = Scenario::new();
    s.fails("pick", data_gap(&["orders"]));
    let why = "at pick because a data gap is not retried.";
    assert_eq!(headline(&s), format!("demo waits for a person {why}"));
    assert_eq!(
        headline(s.clone().respond(1, Response::Reject)),
        format!("demo was rejected by ops while it waited {why}")
    );
    assert_eq!(
        headline(s.clone().wait(Span::days(7)).send(Command::Expire)),
        format!("demo reached its timeout of 7d while it waited {why}")
    );
    s.respond(1, provide("orders", "3")).begin("pick");
    assert_eq!(headline(&s), "demo was last seen while pick ran.");
    assert_eq!(headline(s.complete("pick").finish()), "demo completed, after 1 failed attempt.");
    assert!(opening(&s).contains("At pick, ops answered: provide orders."));
}

#[test]
fn days_of_waiting_leave_minutes_of_work_most_of_the_width() {
    let mut s = Scenario::with(Budget { cost: Some(cost("1")), ..Budget::default() });
    s.begin("draft").wait(Span::minutes(2)).charge("draft", "1").fail("draft", critique("too short"));
    s.wait(Span::days(2)).respond(1, Response::Grant(cost("5")));
    s.begin("draft").wait(Span::minutes(2)).complete("draft");
    s.declare("ask", approval()).begin("ask").wait(Span::days(4)).respond(2, Response::Approve);
    let page = page(s.begin("ship").wait(Span::minutes(1)).complete("ship").finish());
    let width = |mark| between(mark, " width=\"", "%").next().unwrap().parse::<f64>().unwrap();
    let widths: Vec<_> = between(&page, "<a class=\"attempt", "</a>").map(width).collect();
    assert_eq!(widths, [28.0, 28.0, 14.0]);
    assert!(page.contains("2 waits, 6d in all"));
}

#[test]
fn a_long_history_gives_a_short_page_that_says_what_it_leaves_out() {
    let mut s = Scenario::new();
    for step in (0..1500).map(|step| format!("s{step}")) {
        s.begin(&step).wait(Span::seconds(1)).complete(&step);
    }
    let page = page(s.fails("last", deterministic("the cause")));
    for told in
        ["1461 other steps", "leaves out 1461 steps", "leaves out 1201 attempts", "leaves out 2003 commits"]
    {
        assert!(page.contains(told), "{told}");
    }
    assert!(section(&page, "failures").contains("the cause") && page.len() < 1_000_000, "{}", page.len());
    assert_links_lead_somewhere(&page, "a long history");
}

#[test]
fn the_last_failure_and_the_last_responses_go_by_time() {
    let mut s = Scenario::new();
    let steps = ["a", "b", "c", "d"];
    steps.iter().for_each(|step| _ = s.begin(step));
    for step in ["b", "d", "a", "c"] {
        s.fail(step, deterministic(&format!("{step} broke")));
    }
    assert!(opening(&s).contains("Last failurec, attempt 1: deterministic: c broke"), "{}", opening(&s));
    for gate in [4, 3, 1, 2] {
        s.respond(gate, fixed("it"));
    }
    let opening = opening(&s);
    assert!(opening.contains("It took 4 responses, and these came last."), "{opening}");
    assert_eq!(between(&opening, " At ", ",").collect::<Vec<_>>(), ["a", "b", "d"]);
}

#[test]
fn only_an_ended_run_opens_with_what_would_have_changed_it() {
    let mut s = Scenario::new();
    s.keeps_failing("pick", transient("busy"));
    assert!(!opening(&s).contains("would have changed"));
    assert!(opening(s.wait(Span::days(7)).send(Command::Expire)).contains("would have changed with"));
}

#[test]
fn no_open_gate_is_left_out_and_the_latest_responses_are_kept() {
    let mut s = Scenario::new();
    for step in 1..=120 {
        s.fails(&format!("s{step}"), deterministic("broke"));
    }
    for gate in (61..=120).rev() {
        s.respond(gate, fixed("it"));
    }
    let numbers = |s: &Scenario| -> Vec<u32> {
        between(&page(s), "<small>gate ", ",").map(|number| number.parse().unwrap()).collect()
    };
    assert_eq!(numbers(&s), Vec::from_iter(1..=110));
    assert!(section(&page(&s), "gates").contains("leaves out 10 gates"));
    assert_eq!(numbers(s.cancel()), Vec::from_iter(61..=110));
}

#[test]
fn too_many_questions_are_counted() {
    let mut s = Scenario::new();
    for step in 0..53 {
        s.fails(&format!("s{step}"), deterministic("broke"));
    }
    let subject = Subject::Run(History { run: s.state().run.clone(), commits: s.commits().to_vec() });
    let page = subject.report_with(&Labels::default(), |state, advice| {
        state.open_gates().into_iter().for_each(|gate| advice.ask(vec![gate], "Why?".into(), Vec::new()));
    });
    let next = section(&page.unwrap(), "next");
    assert_eq!(next.matches("opened at").count(), 50);
    assert!(next.contains("leaves out 3 open gates"), "{next}");
}

#[test]
fn of_too_many_failures_each_steps_last_is_kept() {
    let mut s = Scenario::new();
    for step in 0..200 {
        s.keeps_failing(&format!("s{step}"), transient("busy"));
    }
    let failures = section(&page(&s), "failures");
    assert_eq!(failures.matches("attempt 3").count(), 200);
    assert!(failures.contains("leaves out 100 failures"));
}

#[test]
fn a_message_is_marked_as_cut_only_if_it_is() {
    for (length, mark) in [(2000, ""), (2001, "…")] {
        let page = page(Scenario::new().fails("pick", deterministic(&"é".repeat(length))));
        assert_eq!(words(&page, "<pre>", "</pre>"), format!("{mark}{}", "é".repeat(2000)));
    }
}

#[test]
fn no_control_character_of_a_users_text_reaches_the_page() {
    let said = "one\u{7}two\u{202e}three\u{1b}[";
    let mut s = Scenario::new();
    s.fails("pick", data_gap(&[said])).respond_as(said, 1, provide(said, "3"));
    s.keeps_failing("pick", transient(said)).respond_as(said, 2, fixed(said));
    s.fails("pick", deterministic(said)).raise(said).respond_as(said, 3, Response::Reject);
    let page = page(&s);
    assert!(page.contains("three") && !page.contains(display::is_harmful));
}

#[test]
fn every_random_history_and_each_of_its_jobs_has_a_page() {
    for seed in simulator::seeds(100) {
        let scenario = simulator::simulate(seed);
        let records = scenario
            .state()
            .steps
            .iter()
            .filter_map(|(path, it)| Record::of(&scenario.state().run, path, &it.chain));
        let jobs = records.filter_map(|record| Subject::Job(record).report().ok());
        let failures = section(&page(&scenario), "failures");
        for (path, _) in scenario
            .state()
            .steps
            .iter()
            .filter(|(_, step)| step.failures.iter().any(|it| it.origin.is_none()))
        {
            assert!(failures.contains(path.as_str()), "seed {seed}: {path}");
        }
        for page in jobs.chain([page(&scenario)]) {
            assert_links_lead_somewhere(&page, &format!("seed {seed}"));
            for place in between(&page, " x=\"", "%").chain(between(&page, " width=\"", "%")) {
                assert!((0.0..=100.0).contains(&place.parse::<f64>().unwrap()), "seed {seed}: {place}");
            }
        }
    }
}
