//! The basis of a job's decisions.

use super::Basis;
use recoup_projector::Spec;
use recoup_projector::display::{self, list};
use recoup_projector::reroute::{Choice, Paid, Route};

/// `ends` are where its attempts ended, and `declared` is where its terms were given.
pub fn of(route: &Route, spec: Option<&Spec>, ends: &[u64], declared: &[u64]) -> Basis {
    let mut basis = Basis::default();
    let Route { facts, routing } = route;
    for (place, past) in facts.history.iter().enumerate() {
        let landed = if !past.delivered() && past.has_committed(facts.irreversible) {
            format!("; {}", display::evidence(past))
        } else {
            String::new()
        };
        basis.fact(
            format!("{} {past}, with a limit of {}{landed}", past.engine, past.had),
            ends.get(place..=place).unwrap_or_default(),
        );
    }
    let terms = &facts.terms;
    match (terms.engines.as_slice(), facts.history.last()) {
        ([_], Some(last)) if facts.paid == Paid::Budget => {
            let fallback =
                terms.card(&last.engine).map(|card| list(&card.fallback)).filter(|names| !names.is_empty());
            basis.fact(
                format!(
                    "the card of {} falls back on {}",
                    last.engine,
                    fallback.as_deref().unwrap_or("nobody")
                ),
                declared,
            );
        }
        (engines, _) => basis.fact(format!("the job asks for {}", list(engines)), declared),
    }
    for (verb, labels) in [("requires", &terms.require), ("needs", &terms.need), ("touches", &terms.touches)]
    {
        if !labels.is_empty() {
            basis.fact(format!("the job {verb} {}", list(labels)), declared);
        }
    }
    let used = facts.attempts();
    let limit = facts.max_attempts;
    let left = facts.wall_left();
    match facts.paid {
        Paid::Budget => basis.fact(
            format!("{used} of {limit} attempts are used, and {left} of {} is left", terms.wall_time()),
            ends,
        ),
        Paid::Generation => basis.fact("a new generation allows one more attempt", &[]),
        Paid::Wait(_) => {
            basis.fact(format!("a wait pays for one more call, and {left} of the wall is left"), ends)
        }
        Paid::Again => {
            basis.fact("a person has asked for its work again, which allows one more attempt", &[])
        }
        Paid::Response | Paid::Fixed => basis.fact("a response allows one more attempt", &[]),
    }
    for (engine, unfit) in &routing.passed_over {
        basis.fact(format!("{engine} is passed over: {unfit}"), declared);
    }
    basis.otherwise = display::remedies(route, spec);
    if let (Choice::Next { engine, .. }, Some(last)) = (&routing.choice, facts.history.last()) {
        basis.unless(format!(
            "{} ending as door-sick, or its work taking effect, which would have stopped the job",
            last.engine
        ));
        basis.unless(format!("a suitable candidate ahead of {engine}"));
    }
    basis
}
