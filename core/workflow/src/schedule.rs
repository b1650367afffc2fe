//! Running steps as they become ready. The rules know nothing of the graph.

use super::record::graph::Frontier;
use futures_lite::future::or;
use futures_util::stream::{FuturesUnordered, StreamExt};
use futures_util::{FutureExt, future::BoxFuture};
use recoup_host::{Done, Halt, Scope};
use std::collections::VecDeque;

/// Runs each step once those that it `needs` are done. A branch that waits at a gate holds no
/// other up, and goes on as soon as it is answered, for as long as any other is at work.
///
/// They start in order, and at most `at_once` are under way. One that waits at a gate is not. One that has
/// given way while it waits for a time still is, which `keeps_its_place` tells.
///
/// A step that a response sends back runs again, and what needs it waits for that. `start` is given a scope as of which
/// all that is `done` is current.
pub async fn schedule<'a>(
    scope: &Scope,
    needs: Vec<&[usize]>,
    at_once: usize,
    keeps_its_place: impl Fn(usize) -> bool,
    start: impl Fn(usize, &[Option<Done>], Scope) -> BoxFuture<'a, Result<Done, Halt>>,
) -> Result<Vec<Done>, Halt> {
    let (mut frontier, first) = Frontier::new(&needs);
    let mut ready = VecDeque::from(first);
    let mut done = vec![None; needs.len()];
    let mut running = FuturesUnordered::new();
    let mut waiting = VecDeque::new();
    let mut resting = Vec::new();
    let mut halt = None;
    let mut unblockings = scope.unblockings();
    let mut as_of = scope.afresh();
    // Whether each step is to be queued once all that it needs is done.
    let mut is_parked: Vec<_> = needs.iter().map(|needs| !needs.is_empty()).collect();
    loop {
        if scope.unblockings() != unblockings {
            unblockings = scope.unblockings();
            ready.append(&mut waiting);
            for place in resting.drain(..).rev() {
                ready.push_front(place);
            }
        }
        let earlier = std::mem::replace(&mut as_of, scope.afresh());
        if as_of.has_recalls_since(&earlier) {
            for (place, step) in done.iter_mut().enumerate() {
                if step.take_if(|step| !scope.is_current(step)).is_some() {
                    frontier.reopen(place);
                    ready.push_back(place);
                }
            }
        }
        if matches!(halt, Some(Halt::Leaving | Halt::Error(_))) {
            ready.clear();
            scope.give_way();
        }
        while running.len() + resting.len() < at_once
            && let Some(place) = ready.pop_front()
        {
            is_parked[place] = !frontier.is_ready(place);
            if !is_parked[place] {
                running
                    .push(start(place, &done, as_of.clone()).map(move |result| (place, unblockings, result)));
            }
        }
        let finished = or(running.next().map(Some), scope.until_unblocked(unblockings).map(|()| None)).await;
        match finished {
            None => {}
            Some(None) => break,
            Some(Some((place, _, Ok(step)))) if !scope.is_current(&step) => ready.push_back(place),
            Some(Some((place, _, Ok(step)))) => {
                done[place] = Some(step);
                ready.extend(
                    frontier.complete(place).into_iter().filter(|next| std::mem::take(&mut is_parked[*next])),
                );
            }
            Some(Some((place, began, Err(halted @ (Halt::Waiting | Halt::GenerationOver))))) => {
                // A gate that was answered since this step started may be its own, so it is tried again at once.
                match (began == scope.unblockings(), keeps_its_place(place)) {
                    (true, true) => resting.push(place),
                    (true, false) => waiting.push_back(place),
                    (false, true) => ready.push_front(place),
                    (false, false) => ready.push_back(place),
                }
                halt.get_or_insert(halted);
            }
            Some(Some(_)) if matches!(halt, Some(Halt::Error(_))) => {}
            Some(Some((.., Err(halted)))) => halt = Some(halted),
        }
    }
    done.into_iter().collect::<Option<_>>().ok_or_else(|| halt.unwrap_or(Halt::Waiting))
}
