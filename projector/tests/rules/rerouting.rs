//! Random cards and endings, checked by books that share no code with the decision.

use crate::prelude::*;
use recoup_fixtures::simulator::{self, random_job};
use recoup_projector::reroute::{Dispatch, Tree};

fn check_follows(next: &Dispatch, past: &Dispatch, terms: &Terms, irreversible: bool) {
    let card = terms.card(&next.engine).unwrap();
    let past_card = terms.card(&past.engine).unwrap();
    assert_ne!(next.engine, past.engine, "an engine runs twice");
    let landed = past.tree != Tree::Same || past.committed.unwrap_or(irreversible);
    assert!(!landed, "committed work is rerouted");
    match past.ending {
        Category::Died | Category::Exhausted => {}
        Category::Timeout => {
            assert!(next.had > past.had, "no more time after a timeout");
            assert!(
                card.context.is_none() || card.context >= past_card.context,
                "less context after a timeout"
            );
        }
        Category::Refused => {
            let mut fences = terms.touches.iter().filter(|fence| past_card.fences.contains(fence)).peekable();
            assert!(
                fences.peek().is_some() && fences.all(|fence| card.clears.contains(fence)),
                "past a fence"
            );
        }
        Category::Finished | Category::Cancelled | Category::DoorSick | Category::Unprepared => {
            panic!("on after {}", past.ending)
        }
    }
}

#[test]
fn no_random_job_breaks_a_rule() {
    let mut reroutes = 0;
    for seed in simulator::seeds(3000) {
        let (s, terms, irreversible) = random_job(seed);
        let check = || {
            let chain = &s.step("job").chain;
            let history: Vec<_> = chain.links.iter().map(|link| link.dispatch.clone().unwrap()).collect();
            let longest = terms.cards.iter().map(|(_, card)| card.timeout.0).max().unwrap_or(0);
            let mut wall = terms.wall.map_or(2 * longest, |wall| wall.0);
            assert!(history.len() as u32 <= s.state().setup.budget.attempts, "too many attempts");
            for (place, next) in history.iter().enumerate() {
                let card = terms.card(&next.engine).expect("an engine with no card");
                assert!(
                    terms.require.iter().all(|fact| card.guarantees.contains(fact)),
                    "past a safety fact"
                );
                assert!(terms.need.iter().all(|fact| !card.lacks.contains(fact)), "to an engine that cannot");
                assert!(next.had <= card.timeout && next.had.0 <= wall, "more time than its budgets");
                wall -= next.took.0;
                history[..place].iter().for_each(|past| check_follows(next, past, &terms, irreversible));
            }
        };
        let passed = std::panic::catch_unwind(std::panic::AssertUnwindSafe(check)).is_ok();
        assert!(passed, "seed {seed}:\n{}", s.transcript());
        reroutes += s.executions("job").saturating_sub(1);
    }
    assert!(reroutes > 0, "no job was rerouted");
}
