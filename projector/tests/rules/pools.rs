//! What the pools decide.

use crate::prelude::*;
use recoup_projector::pools::{self, PoolChange, PoolCommand, PoolEvent, Pools};

struct Desk {
    pools: Pools,
    now: Time,
}

fn api() -> Label {
    "api".parse().unwrap()
}

fn claim(id: u64, needs: u64) -> Claim {
    let run = format!("r{id}").parse().unwrap();
    let need = Need::Declared(Cost(needs));
    Claim { run, step: path("ask"), pools: vec![api()], engine: None, need, kin: digest("ask"), tells: None }
}

fn rate(count: u32, seconds: u64) -> PoolLimits {
    PoolLimits { rate: Some(Rate { count, window: Span::seconds(seconds) }), ..PoolLimits::default() }
}

fn slots(count: u32) -> PoolLimits {
    PoolLimits { concurrency: Some(count), ..PoolLimits::default() }
}

fn spending(limit: u64, per: Option<Period>) -> PoolLimits {
    PoolLimits { cost: Some(Cost(limit)), per, ..PoolLimits::default() }
}

/// What a pool with a limit of 10 says.
fn spent(spent: u64, needs: u64) -> Option<Bar> {
    Some(Bar::Spent { spent: Cost(spent), needs: Cost(needs), limit: Cost(10), in_doubt: false })
}

impl Desk {
    fn with(limits: PoolLimits) -> Self {
        let mut desk = Self { pools: Pools::default(), now: Time(0) };
        desk.send(PoolCommand::Declare { pool: api(), limits });
        desk
    }

    fn send(&mut self, command: PoolCommand) -> Vec<PoolEvent> {
        pools::advance(&mut self.pools, &[command], self.now)
    }

    fn wait(&mut self, span: Span) {
        self.now = self.now + span;
        pools::advance(&mut self.pools, &[], self.now);
    }

    /// What keeps the claim out, if anything does.
    fn ask(&mut self, id: u64, needs: u64) -> Option<Bar> {
        match self.join(id, claim(id, needs)) {
            Admission::Granted { .. } => None,
            Admission::Barred { bar, .. } => Some(bar),
        }
    }

    fn join(&mut self, id: u64, claim: Claim) -> Admission {
        self.send(PoolCommand::Join { id, lease: "p1".parse().unwrap(), claim: claim.clone() });
        self.pools.admission(id, &claim, self.now).unwrap()
    }

    fn admits(&mut self, id: u64, claim: Claim) -> bool {
        matches!(self.join(id, claim), Admission::Granted { .. })
    }

    fn set(&mut self, change: PoolChange) {
        self.send(PoolCommand::Set { pool: api(), change, by: "ana".into() });
    }

    fn is_closed(&self) -> bool {
        self.pools.pools[&api()].closure.is_some()
    }

    fn end(&mut self, id: u64, cost: Option<u64>, upshot: Upshot) {
        self.send(PoolCommand::Settle { id, usage: Usage { cost: cost.map(Cost), upshot } });
    }
}

#[test]
fn a_claim_waits_for_reservations_is_turned_away_by_spending_and_fits_again_when_the_period_turns() {
    let mut desk = Desk::with(spending(10, Some(Period::Day)));
    assert_eq!(desk.ask(0, 11), Some(Bar::TooLarge { needs: Cost(11), limit: Cost(10) }));
    assert_eq!([desk.ask(1, 6), desk.ask(2, 6), desk.ask(3, 1)], [None, Some(Bar::Busy), Some(Bar::Busy)]);
    desk.end(1, None, Upshot::CutOff);
    assert_eq!([desk.ask(2, 6), desk.ask(3, 1)], [spent(6, 6), None]);
    desk.wait(Span::days(1));
    assert_eq!(desk.ask(2, 6), None);
}

#[test]
fn a_declaration_is_adopted_only_if_it_is_stricter_in_every_way() {
    let daily = spending(10, Some(Period::Day));
    let cases = [
        (daily, spending(9, Some(Period::Day)), true),
        (daily, spending(11, Some(Period::Day)), false),
        (daily, spending(10, Some(Period::Month)), true),
        (daily, spending(10, None), true),
        (daily, spending(1, Some(Period::Hour)), false),
        (rate(60, 60), rate(1, 1), true),
        (rate(1, 1), rate(60, 60), false),
        (rate(60, 60), rate(2, 1), false),
        (slots(2), slots(1), true),
        (slots(2), slots(3), false),
    ];
    for (first, second, is_adopted) in cases {
        let mut desk = Desk::with(first);
        let events = desk.send(PoolCommand::Declare { pool: api(), limits: second });
        assert_eq!(events.len(), usize::from(is_adopted));
        assert_eq!(desk.pools.limits_of(&api()).has_adopted(second), is_adopted);
        assert_eq!(desk.pools.pools[&api()].limits, if is_adopted { second } else { first }, "{second:?}");
    }
}

#[test]
fn a_change_of_period_refunds_nothing() {
    let mut desk = Desk::with(spending(10, Some(Period::Hour)));
    desk.ask(1, 8);
    desk.end(1, Some(8), Upshot::Returned);
    desk.wait(Span::hours(2));
    let change = PoolChange { per: Some(Some(Period::Day)), ..PoolChange::default() };
    desk.set(change);
    assert_eq!(desk.ask(2, 8), spent(8, 8));
}

#[test]
fn one_probe_goes_first_and_twelve_that_fail_need_a_person() {
    let mut desk = Desk::with(rate(100, 1));
    for id in 0..=12 {
        assert_eq!(desk.ask(id, 0), None);
        desk.end(id, None, Upshot::Unavailable(Some(Span::minutes(10))));
        let bar = desk.ask(99, 0).unwrap();
        assert_eq!((bar, bar.needs_a_person(None)), (Bar::Closed { probes: id as u32 }, id == 12));
        desk.wait(Span::minutes(10));
    }
    assert_eq!([desk.ask(20, 0), desk.ask(21, 0), desk.ask(22, 0)], [None, Some(Bar::Busy), Some(Bar::Busy)]);
    desk.end(20, None, Upshot::Returned);
    assert_eq!([desk.ask(21, 0), desk.ask(22, 0)], [None, None]);
}

#[test]
fn an_outage_leaves_a_pool_with_no_rate_open() {
    let mut desk = Desk::with(spending(10, None));
    desk.ask(1, 1);
    desk.end(1, None, Upshot::Unavailable(Some(Span::hours(1))));
    assert_eq!(desk.ask(2, 10), None);
}

#[test]
fn a_pool_whose_history_may_be_short_counts_as_spent_until_it_is_set() {
    let mut desk = Desk::with(spending(10, None));
    desk.send(PoolCommand::Doubt { all: false });
    assert_eq!(
        desk.ask(1, 1),
        Some(Bar::Spent { spent: Cost(10), needs: Cost(1), limit: Cost(10), in_doubt: true })
    );
    let change = PoolChange { cost: Some(Some(Cost(10))), ..PoolChange::default() };
    desk.set(change);
    assert_eq!(desk.ask(1, 1), None);
}

#[test]
fn a_declaration_is_not_compared_on_the_limits_that_it_leaves_out() {
    let all = PoolLimits { concurrency: Some(2), rate: rate(1, 1).rate, ..spending(10, None) };
    assert!(all.has_adopted(PoolLimits::default()));
}

#[test]
fn runs_hear_of_a_new_amount_unless_the_period_has_changed_too() {
    let daily = spending(10, Some(Period::Day));
    let cases = [
        (Some(Some(Cost(20))), None, PoolNews::Limit { spent: Cost(0), limit: Cost(20) }),
        (None, Some(Some(Period::Hour)), PoolNews::Recounted),
        (Some(None), None, PoolNews::Recounted),
    ];
    for (cost, per, news) in cases {
        let mut desk = Desk::with(daily);
        desk.set(PoolChange { cost, per, ..PoolChange::default() });
        assert_eq!(desk.pools.news_of(&api(), daily, desk.now), news);
        assert_eq!(desk.pools.limits_of(&api()).mistake(), None);
    }
}

#[test]
fn a_slot_is_handed_on_when_its_iteration_ends_and_asking_again_changes_nothing() {
    let mut desk = Desk::with(slots(2));
    assert_eq!([desk.ask(1, 0), desk.ask(2, 0), desk.ask(3, 0)], [None, None, Some(Bar::Busy)]);
    assert_eq!(desk.send(PoolCommand::Join { id: 3, lease: "p1".parse().unwrap(), claim: claim(3, 0) }), []);
    desk.end(1, None, Upshot::Returned);
    assert_eq!(desk.ask(3, 0), None);
}

#[test]
fn a_start_counts_against_the_rate_from_when_it_is_confirmed() {
    let mut desk = Desk::with(rate(2, 10));
    for id in [1, 2] {
        desk.ask(id, 0);
    }
    assert_eq!((desk.ask(3, 0), desk.pools.next_change(desk.now)), (Some(Bar::Busy), None));
    assert_eq!(desk.send(PoolCommand::Start { id: 1 }), [PoolEvent::Started { id: 1 }]);
    desk.wait(Span::seconds(5));
    desk.send(PoolCommand::Start { id: 2 });
    assert_eq!(desk.send(PoolCommand::Start { id: 2 }), []);
    assert_eq!(desk.pools.next_change(desk.now), Some(Time(11_001)));
    desk.wait(Span(6_000));
    assert_eq!(desk.ask(3, 0), Some(Bar::Busy));
    desk.wait(Span(1));
    assert_eq!([desk.ask(3, 0), desk.ask(4, 0)], [None, Some(Bar::Busy)]);
}

#[test]
fn a_lowered_rate_has_room_once_enough_starts_have_expired() {
    let mut desk = Desk::with(rate(3, 10));
    for id in [1, 2, 3] {
        desk.ask(id, 0);
        desk.send(PoolCommand::Start { id });
        desk.wait(Span::seconds(4));
    }
    desk.set(PoolChange { rate: Some(rate(1, 10).rate), ..PoolChange::default() });
    assert_eq!((desk.ask(4, 0), desk.pools.next_change(desk.now)), (Some(Bar::Busy), Some(Time(19_001))));
}

#[test]
fn only_under_a_cost_limit_does_the_first_of_a_kin_run_alone() {
    let unknown = |id, kin| Claim { need: Need::Unknown, kin: digest(kin), ..claim(id, 0) };
    for (limits, waits) in [(spending(10, None), true), (slots(9), false)] {
        let mut desk = Desk::with(limits);
        assert!(desk.admits(1, unknown(1, "ask")));
        assert!(desk.admits(2, unknown(2, "other")));
        assert!(desk.admits(3, claim(3, 1)));
        assert_eq!(desk.admits(4, unknown(4, "ask")), !waits);
        desk.end(1, Some(2), Upshot::Returned);
        assert!(desk.admits(4, unknown(4, "ask")));
    }
}

#[test]
fn a_claim_keeps_its_place_through_a_closure_of_a_minute_unless_it_has_other_engines() {
    let closed = Some(Bar::Closed { probes: 0 });
    for (wait, bar) in [(Span(60_000), Some(Bar::Busy)), (Span(60_001), closed)] {
        let mut desk = Desk::with(rate(100, 1));
        desk.ask(1, 0);
        desk.end(1, None, Upshot::Unavailable(Some(wait)));
        assert_eq!(desk.ask(2, 0), bar);
        let job = desk.join(3, Claim { engine: Some(api()), ..claim(3, 0) });
        assert!(matches!(job, Admission::Barred { bar: Bar::Closed { .. }, .. }));
    }
}

#[test]
fn an_exhausted_engine_closes_its_own_pool_if_it_names_a_time_or_was_the_probe() {
    let hour = Some(Span::hours(1));
    let job = |id| Claim { engine: Some(api()), ..claim(id, 0) };
    for (claim, wait, closes) in [(job(1), hour, true), (job(1), None, false), (claim(1, 0), hour, false)] {
        let mut desk = Desk::with(slots(9));
        desk.join(1, claim);
        desk.end(1, None, Upshot::Exhausted(wait));
        assert_eq!(desk.is_closed(), closes);
    }
    let mut desk = Desk::with(slots(9));
    let endings = [Upshot::Exhausted(hour), Upshot::Exhausted(None), Upshot::CutOff, Upshot::Failed];
    for (id, upshot) in (1..).zip(endings) {
        assert!(desk.admits(id, job(id)));
        desk.end(id, None, upshot);
        assert_eq!(desk.is_closed(), upshot != Upshot::Failed, "{upshot:?}");
        desk.wait(Span::hours(1));
    }
}

#[test]
fn one_gate_in_each_period_tells_a_person_of_a_spent_pool() {
    fn tells(desk: &mut Desk, run: u64, needs: u64, about: &str, gate: u32) -> bool {
        let claim = Claim { tells: Some((about.parse().unwrap(), gate)), ..claim(run, needs) };
        matches!(desk.join(run, claim), Admission::Barred { tell: true, .. })
    }
    let mut desk = Desk::with(spending(10, Some(Period::Day)));
    for day in [0, 100] {
        desk.ask(day, 10);
        desk.end(day, Some(10), Upshot::Returned);
        assert!(tells(&mut desk, day + 1, 11, "api", 1), "work that can never fit tells of itself");
        assert!(!tells(&mut desk, day + 2, 1, "other", 1));
        assert!(tells(&mut desk, day + 3, 1, "api", 1));
        assert!(!tells(&mut desk, day + 3, 1, "api", 2));
        assert!(!tells(&mut desk, day + 4, 1, "api", 1));
        desk.wait(Span::days(1));
    }
}
