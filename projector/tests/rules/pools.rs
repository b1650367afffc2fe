//! What the pools decide.

use crate::prelude::*;
use recoup_projector::pools::{self, PoolChange, PoolCommand, Pools};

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

fn spending(limit: u64, per: Option<Period>) -> PoolLimits {
    PoolLimits { cost: Some(Cost(limit)), per, ..PoolLimits::default() }
}

impl Desk {
    fn with(limits: PoolLimits) -> Self {
        let mut desk = Self { pools: Pools::default(), now: Time(0) };
        desk.send(PoolCommand::Declare { pool: api(), limits });
        desk
    }

    fn send(&mut self, command: PoolCommand) {
        pools::advance(&mut self.pools, &[command], self.now);
    }

    fn wait(&mut self, span: Span) {
        self.now = self.now + span;
        pools::advance(&mut self.pools, &[], self.now);
    }

    /// What keeps the claim out, if anything does.
    fn ask(&mut self, id: u64, needs: u64) -> Option<Bar> {
        let claim = claim(id, needs);
        self.send(PoolCommand::Join { id, lease: "p1".parse().unwrap(), claim: claim.clone() });
        match self.pools.admission(id, &claim, self.now).unwrap() {
            Admission::Granted { .. } => None,
            Admission::Barred { bar, .. } => Some(bar),
        }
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
    assert_eq!(
        [desk.ask(2, 6), desk.ask(3, 1)],
        [Some(Bar::Spent { spent: Cost(6), limit: Cost(10) }), None]
    );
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
    ];
    for (first, second, is_adopted) in cases {
        let mut desk = Desk::with(first);
        desk.send(PoolCommand::Declare { pool: api(), limits: second });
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
    desk.send(PoolCommand::Set { pool: api(), change, by: "ana".into() });
    assert_eq!(desk.ask(2, 8), Some(Bar::Spent { spent: Cost(8), limit: Cost(10) }));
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
    assert_eq!(desk.ask(1, 1), Some(Bar::Spent { spent: Cost(10), limit: Cost(10) }));
    let change = PoolChange { cost: Some(Some(Cost(10))), ..PoolChange::default() };
    desk.send(PoolCommand::Set { pool: api(), change, by: "ana".into() });
    assert_eq!(desk.ask(1, 1), None);
}
