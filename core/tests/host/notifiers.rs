//! Notifiers that hang.

use crate::prelude::*;
use futures_lite::FutureExt;
use std::sync::{Arc, mpsc};

fn block_for_ever() -> ! {
    loop {
        std::thread::park();
    }
}

#[test]
fn an_on_end_that_blocks_or_awaits_for_ever_is_given_up_at_its_limit() {
    let (alive, dropped) = mpsc::channel::<()>();
    let awaits = move |_| {
        let alive = alive.clone();
        async move {
            let _alive = alive;
            std::future::pending().await
        }
        .boxed()
    };
    let notifiers: [host::Notifier<RunReport>; 3] =
        [Arc::new(awaits), Arc::new(|_| block_for_ever()), Arc::new(|_| async { block_for_ever() }.boxed())];
    for notify in notifiers {
        let rig = Rig::new();
        let options = Options::default().on_end_within(Span(20), notify);
        assert_eq!(rig.ledger().drive("demo", options, |_| Ok(7)).unwrap(), Outcome::Completed(7));
        assert_eq!(
            rig.history("demo").matches("on_end failed: it reached its time limit of 20ms").count(),
            4
        );
    }
    assert_eq!(dropped.recv(), Err(mpsc::RecvError), "each future that was given up is dropped");
}

#[test]
fn a_host_is_not_held_by_many_gates_whose_notifier_fails() {
    let rig = Arc::new(Rig::new());
    let clock = rig.clone();
    let options = Options::default().tier(Span::hours(1), move |_| {
        clock.pass(Span::seconds(30));
        Err(Failure::transient("no answer"))
    });
    let outcome = rig.ledger().drive("demo", options, |run| {
        let asked: Vec<_> = (0..100).map(|number| run.approval(&format!("ask-{number}"), "Go?")).collect();
        asked.into_iter().collect::<Result<(), _>>()
    });
    let Ok(Outcome::Waiting(gates)) = outcome else { panic!("{outcome:?}") };
    assert!(gates.iter().filter(|gate| gate.signal_error.is_some()).count() < 50);
}
