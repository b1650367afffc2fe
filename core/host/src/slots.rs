//! The limit on attempts that run at once, and the lines that steps wait in. Slots go out in the order asked for, which no
//! semaphore promises.

use crate::pools::Place;
use futures_channel::oneshot;
use recoup_common::lock;
use recoup_projector::{Digest, Label, Refusal};
use std::collections::{HashMap, VecDeque};
use std::sync::{Arc, Mutex};

pub struct Slots(Mutex<Queue>);

struct Queue {
    free: usize,
    waiting: VecDeque<oneshot::Sender<Slot>>,
}

/// The right to run one attempt. Dropping it hands it on.
pub struct Slot(Option<Arc<Slots>>);

impl Slots {
    pub fn new(free: usize) -> Arc<Self> {
        Arc::new(Self(Mutex::new(Queue { free, waiting: VecDeque::new() })))
    }

    fn try_take(self: &Arc<Self>) -> Option<Slot> {
        let mut queue = lock(&self.0);
        queue.free = queue.free.checked_sub(1)?;
        Some(Slot(Some(self.clone())))
    }

    pub async fn take(self: &Arc<Self>) -> Slot {
        let turn = {
            let mut queue = lock(&self.0);
            if queue.free > 0 {
                queue.free -= 1;
                return Slot(Some(self.clone()));
            }
            let (sender, turn) = oneshot::channel();
            queue.waiting.push_back(sender);
            turn
        };
        turn.await.expect("a waiter leaves the queue only with a slot")
    }
}

impl Drop for Slot {
    fn drop(&mut self) {
        while let Some(slots) = self.0.take() {
            let mut queue = lock(&slots.0);
            let Some(next) = queue.waiting.pop_front() else {
                queue.free += 1;
                return;
            };
            drop(queue);
            // One who has stopped waiting gives it straight back.
            if let Err(mut unwanted) = next.send(Self(Some(slots))) {
                self.0 = unwanted.0.take();
            }
        }
    }
}

/// What an iteration holds while it runs.
#[derive(Default)]
pub struct Permit {
    /// It comes first, so that the pools hear how the iteration went before the next step asks them.
    pub place: Option<Place>,
    pub _slot: Option<Slot>,
}

/// The steps of one driver that are held back for one reason.
#[derive(Clone, PartialEq, Eq, Hash)]
pub enum Line {
    Estimate(Digest),
    Money,
    Pools(Vec<Label>),
}

impl Line {
    pub fn of(refusal: &Refusal) -> Option<Self> {
        match refusal {
            Refusal::AwaitsEstimate(kin) => Some(Self::Estimate(*kin)),
            Refusal::AwaitsSettling => Some(Self::Money),
            Refusal::NeedsPools(claim) => Some(Self::Pools(claim.pools.clone())),
            _ => None,
        }
    }
}

/// Being first in a line. Thousands of items may wait, and would otherwise all ask again at every change.
pub struct Turn {
    pub line: Line,
    _first: Slot,
}

#[derive(Default)]
pub struct Lines(Mutex<HashMap<Line, Arc<Slots>>>);

impl Lines {
    fn head(&self, line: &Line) -> Arc<Slots> {
        lock(&self.0).entry(line.clone()).or_insert_with(|| Slots::new(1)).clone()
    }

    pub fn try_turn(&self, line: &Line) -> Option<Box<Turn>> {
        Some(Box::new(Turn { _first: self.head(line).try_take()?, line: line.clone() }))
    }

    pub async fn turn(&self, line: Line) -> Box<Turn> {
        Box::new(Turn { _first: self.head(&line).take().await, line })
    }
}
