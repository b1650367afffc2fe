//! The limit on attempts that run at once. Slots go out in the order asked for, which no semaphore promises.

use futures_channel::oneshot;
use recoup_common::lock;
use std::collections::VecDeque;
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
