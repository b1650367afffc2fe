//! The page, for histories that take too long to run. The command's tests open it in a browser.

use recoup_projector::*;
use recoup_replay::{History, Record, Subject};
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
    assert!(page(&s).contains("At pick, ops answered: provide orders."));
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
    assert!(page.contains("last: the cause") && page.len() < 1_000_000, "{}", page.len());
    assert_links_lead_somewhere(&page, "a long history");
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
        for page in jobs.chain([page(&scenario)]) {
            assert_links_lead_somewhere(&page, &format!("seed {seed}"));
            for place in between(&page, " x=\"", "%").chain(between(&page, " width=\"", "%")) {
                assert!((0.0..=100.0).contains(&place.parse::<f64>().unwrap()), "seed {seed}: {place}");
            }
        }
    }
}
