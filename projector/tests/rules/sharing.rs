//! What a run asks of its pools, and does with their answers.

use crate::prelude::*;

const HOUR: Option<Span> = Some(Span::hours(1));

fn label(name: &str) -> Label {
    name.parse().unwrap()
}

fn within(pools: &[&str], most: &str) -> Spec {
    Spec {
        share: Share { cost: Some(cost(most)), pools: names(pools), ..Share::default() },
        ..Spec::default()
    }
}

/// A run whose steps `a` and `b` reserve 4 each in the pool `api`.
fn in_api() -> Scenario {
    let tiers = vec![Tier { notify: true, ..Tier::default() }];
    let mut s = Scenario::set_up(Setup { tiers, ..Setup::default() });
    s.declare("a", within(&["api"], "4")).declare("b", within(&["api"], "4"));
    s
}

fn granted(pools: &[&str]) -> Option<Admission> {
    Some(Admission::Granted { hold: 7, pools: names(pools) })
}

fn barred(pool: &str, bar: Bar, wait: Option<Span>) -> Option<Admission> {
    Some(Admission::Barred { pool: label(pool), bar, wait, tell: true })
}

fn spent() -> Bar {
    Bar::Spent { spent: cost("8"), needs: cost("4"), limit: cost("10"), in_doubt: false }
}

/// A pool says the same twice, which is when a run asks a person.
fn kept_out<'a>(s: &'a mut Scenario, step: &str, pool: &str, bar: Bar) -> &'a mut Scenario {
    s.begin_with(step, barred(pool, bar, HOUR)).begin_with(step, barred(pool, bar, HOUR))
}

#[track_caller]
fn claim(s: &mut Scenario, step: &str) -> Claim {
    match s.begin_now(step).refused() {
        Refusal::NeedsPools(claim) => *claim,
        other => panic!("{step} was refused otherwise: {other}"),
    }
}

fn nudge<'a>(s: &'a mut Scenario, pool: &str, news: PoolNews) -> &'a mut Scenario {
    s.send(Command::Nudge { pool: label(pool), news })
}

fn limit(limit: &str) -> PoolNews {
    PoolNews::Limit { spent: cost("8"), limit: cost(limit) }
}

#[test]
fn a_step_starts_only_with_a_place_in_exactly_its_pools() {
    let mut s = Scenario::set_up(Setup { pools: names(&["team"]), ..Setup::default() });
    s.declare("a", within(&["team", "api"], "4"));
    let asked = claim(&mut s, "a");
    assert_eq!((asked.pools, asked.need), (names(&["api", "team"]), Need::Declared(cost("4"))));
    assert_eq!(claim(&mut s, "plain").pools, names(&["team"]));
    for answer in [granted(&["api"]), barred("other", spent(), None)] {
        assert!(matches!(s.begin_with("a", answer).refused(), Refusal::NeedsPools(_)));
    }
    s.begin_with("a", granted(&["api", "team"])).charge("a", "3").complete("a");
    assert_eq!(
        s.state().usage_of(&path("a"), 7),
        Some(Usage { cost: Some(cost("3")), upshot: Upshot::Returned })
    );
    history!(
        s,
        "An answer that is about other pools starts nothing. The right one is recorded with the attempt."
    );
}

#[test]
fn a_step_under_no_limit_and_one_without_work_reserve_nothing() {
    let mut free = Scenario::new();
    free.passes("a");
    let mut pooled = with_build(Scenario::set_up(Setup { pools: names(&["team"]), ..Setup::default() }));
    pooled.begin("build");
    assert!(free.step("a").reservation.is_none() && pooled.step("build").reservation.is_none());
}

#[test]
fn a_spent_pool_opens_one_gate_which_closes_when_its_steps_get_in() {
    let mut s = in_api();
    assert_eq!(claim(&mut s, "a").tells, None);
    s.begin_with("a", barred("api", spent(), HOUR));
    assert_eq!((s.state().open_gate_count(), claim(&mut s, "a").tells), (0, Some((label("api"), 1))));
    s.begin_with("a", barred("api", spent(), HOUR));
    kept_out(&mut s, "b", "api", spent());
    assert_eq!((s.state().open_gates(), s.gate(1).diagnosis), (vec![1], Diagnosis::OverBudget));
    s.begin_with("b", granted(&["api"]));
    assert_eq!(s.state().open_gates(), [1]);
    s.wait(Span::hours(1));
    assert_eq!(claim(&mut s, "a").tells, None);
    s.begin_with("a", granted(&["api"]));
    assert_eq!((s.gate(1).fate, s.step("a").used), (Fate::Closed, 1));
    history!(s, "Two steps that one pool keeps out share a gate. Waiting has spent no attempt.");
}

#[test]
fn a_gate_closes_once_any_step_gets_into_its_pool_after_the_wait_has_lapsed() {
    let mut s = in_api();
    s.declare("elsewhere", within(&["other"], "1"));
    kept_out(&mut s, "a", "api", spent()).wait(Span::hours(1)).begin_with("elsewhere", granted(&["other"]));
    assert_eq!(s.state().open_gates(), [1]);
    assert_eq!(s.begin_with("b", granted(&["api"])).gate(1).fate, Fate::Closed);
}

#[test]
fn another_answer_from_a_pool_closes_only_that_steps_gate_for_that_pool() {
    let mut s = in_api();
    s.declare("a", within(&["api", "team"], "4"));
    let down = Bar::Closed { probes: MOST_PROBES };
    kept_out(&mut s, "a", "api", spent());
    kept_out(&mut s, "a", "team", spent());
    kept_out(&mut s, "b", "api", down);
    assert_eq!((s.state().open_gates(), s.gate(3).diagnosis), (vec![1, 2, 3], Diagnosis::Transient));
    s.wait(Span::hours(1)).begin_with("a", barred("api", spent(), HOUR));
    assert_eq!(s.state().open_gates(), [1, 2, 3]);
    s.begin_with("a", barred("api", Bar::Busy, None));
    assert_eq!(s.state().open_gates(), [2, 3]);
}

#[test]
fn a_turn_in_the_line_and_a_short_closure_ask_nobody() {
    let mut s = in_api();
    kept_out(&mut s, "a", "api", Bar::Busy);
    kept_out(&mut s, "b", "api", Bar::Closed { probes: MOST_PROBES - 1 });
    assert_eq!(s.state().open_gate_count(), 0);
}

#[test]
fn a_run_hears_only_of_a_change_that_may_let_one_of_its_steps_in() {
    let large = Bar::TooLarge { needs: cost("4"), limit: cost("3") };
    let down = Bar::Closed { probes: MOST_PROBES };
    let cases = [
        (spent(), limit("12"), true),
        (spent(), limit("11"), false),
        (spent(), PoolNews::Recounted, true),
        (spent(), PoolNews::Opened, false),
        (large, limit("4"), true),
        (large, limit("3.5"), false),
        (down, PoolNews::Opened, true),
        (down, PoolNews::Recounted, false),
        (Bar::Busy, PoolNews::Recounted, false),
    ];
    for (bar, news, is_heard) in cases {
        let mut s = in_api();
        s.declare("elsewhere", within(&["other"], "1"));
        kept_out(&mut s, "elsewhere", "other", spent());
        kept_out(&mut s, "a", "api", bar).release();
        let before = s.state().open_gates();
        nudge(&mut s, "api", news);
        assert_eq!(s.state().is_ready(), is_heard, "{bar:?}, {news:?}");
        assert_eq!(s.state().open_gates(), if is_heard { vec![1] } else { before });
    }
}

#[test]
fn what_a_pool_did_not_adopt_is_noted_once_and_an_ended_run_hears_nothing() {
    let limits = PoolLimits::default();
    let note = |pool| Command::NotePool { pool: label(pool), declared: limits, kept: limits };
    let mut s = in_api();
    kept_out(&mut s, "a", "api", spent()).send(note("api")).send(note("api")).cancel().send(note("other"));
    nudge(&mut s, "api", PoolNews::Recounted);
    let heard =
        s.events().filter(|event| matches!(event, Event::PoolKept { .. } | Event::PoolChanged { .. }));
    assert_eq!(heard.count(), 1);
}

fn with_job(terms: Terms, waits: u32) -> Scenario {
    let mut s = Scenario::new();
    let mut spec = job(terms);
    spec.share.has_engine_pools = true;
    spec.limits.waits = Some(waits);
    s.declare("fix", spec);
    s
}

fn closed(s: &mut Scenario, engine: &str, hours: u64) {
    s.begin_with("fix", barred(engine, Bar::Closed { probes: 0 }, Some(Span::hours(hours))));
}

fn ends(s: &mut Scenario, engine: &str, ending: Category, back: Option<u64>) {
    let report = EngineReport { retry_after: back.map(Span::hours), ..word(ending, "clean") };
    s.begin_with("fix", granted(&[engine])).survey("fix", "clean").report("fix", report);
}

#[test]
fn a_job_passes_over_a_closed_engine_and_comes_back_to_it() {
    let mut s = with_job(two_engines(), 12);
    assert_eq!(claim(&mut s, "fix").engine, Some(label("codex")));
    s.begin_with("fix", barred("codex", Bar::Busy, None));
    assert_eq!(claim(&mut s, "fix").pools, names(&["codex"]));
    closed(&mut s, "codex", 2);
    ends(&mut s, "claude", Category::Died, None);
    s.wait(Span::hours(2));
    ends(&mut s, "codex", Category::Finished, None);
    assert_eq!(s.step("fix").used, 2);
    history!(s, "A job keeps its engine through a turn in the line. One that is closed has its turn later.");
}

#[test]
fn a_job_whose_engines_are_all_closed_waits_for_the_first_to_open_if_it_may_wait() {
    for (hours, first) in [([3, 2], "claude"), ([2, 3], "codex")] {
        let mut s = with_job(two_engines(), 1);
        closed(&mut s, "codex", hours[0]);
        closed(&mut s, "claude", hours[1]);
        assert_eq!(claim(&mut s, "fix").pools, names(&[first]));
    }
    let mut s = with_job(two_engines(), 0);
    closed(&mut s, "codex", 2);
    closed(&mut s, "claude", 2);
    assert_eq!(s.begin_now("fix").gate(1).diagnosis, Diagnosis::Transient);
}

#[test]
fn a_job_waits_for_the_sooner_of_an_exhausted_engine_and_a_closed_one() {
    for (back, awaits_codex) in [(1, true), (2, false), (3, false)] {
        let mut s = with_job(two_engines(), 12);
        ends(&mut s, "codex", Category::Exhausted, Some(back));
        closed(&mut s, "claude", 2);
        if awaits_codex {
            assert_eq!(s.begin_now("fix").step("fix").waits, 1);
        } else {
            assert_eq!(claim(&mut s, "fix").pools, names(&["claude"]));
        }
    }
}

#[test]
fn a_job_of_its_own_opens_no_gate_for_a_pool() {
    let mut s = with_job(Terms { standalone: true, ..terms(&["codex"], [("codex", card(10, &[]))]) }, 1);
    assert_eq!(kept_out(&mut s, "fix", "codex", spent()).state().open_gate_count(), 0);
}

#[test]
fn closed_engines_open_a_gate_and_fail_no_generation() {
    let mut s = with_build(Scenario::new());
    let mut spec = job(terms(&["codex"], [("codex", card(10, &[]))]));
    spec.share.has_engine_pools = true;
    spec.limits.waits = Some(0);
    s.declare("build/fix", spec).begin("build");
    s.begin_with("build/fix", barred("codex", Bar::Closed { probes: 0 }, HOUR)).begin_now("build/fix");
    assert_eq!((s.gate(1).step.as_str(), s.step("build").failures.len()), ("build/fix", 0));
}
