//! A step cannot answer its own run's gates.

use crate::prelude::*;
use futures_lite::future::block_on;
use recoup::projector::Card;
use recoup::reroute::{Call, Engines, Job, Report};

fn is_refused(ledger: &Ledger) -> bool {
    let answer = ledger.respond(&"demo:1".parse().unwrap(), Reply::approve());
    matches!(answer, Err(Error::Refused(Refusal::OwnGate { .. })))
}

#[test]
fn a_step_its_verifier_a_door_and_an_inner_run_are_refused() {
    let rig = Rig::new();
    let ledger = rig.ledger();
    let own = ledger.clone();
    let door = move |_: &Call| Report::finished(is_refused(&own).to_string());
    let engines = Engines::default().door("e", Card::default(), door).unwrap();
    let outcome = drive(&rig, |run| {
        let asked = run.approval("ask", "Go?");
        let verify = |_: &bool| if is_refused(ledger) { Ok(()) } else { Err("it was taken") };
        assert!(run.step("plain").verify(verify).call(|_| Ok(is_refused(ledger)))?);
        let inner =
            |_: &Context| Ok(ledger.dispatch("inner", &engines, Job::new(["e"], "Go."))?.result.text());
        assert_eq!(run.step("outer").call(inner)?, "true");
        assert_eq!(run.step("job").dispatch::<String>(&engines, Job::new(["e"], "Go."))?, "true");
        asked
    });
    assert_eq!(gate(outcome).id.number, 1);
    ledger.respond(&"demo:1".parse().unwrap(), Reply::approve()).unwrap();
}

#[test]
fn another_task_on_the_same_thread_may_answer_while_a_step_runs() {
    let rig = Rig::new();
    let ledger = rig.ledger().as_async();
    let gate = &"demo:1".parse().unwrap();
    let refused = &async_lock::OnceCell::new();
    let answered = &async_lock::OnceCell::new();
    let run = ledger.drive("demo", Budget::default(), |run| async move {
        let asked = run.approval("ask", "Go?").await;
        let work = |_| async {
            _ = refused.set(ledger.respond(gate, Reply::approve()).await.is_err()).await;
            Ok(*answered.wait().await)
        };
        let answered: bool = run.step("work").call(work).await?;
        asked.map(|()| answered)
    });
    let person = async {
        assert!(*refused.wait().await);
        _ = answered.set(ledger.respond(gate, Reply::approve()).await.is_ok()).await;
    };
    assert_eq!(block_on(futures_lite::future::zip(run, person)).0.unwrap(), Outcome::Completed(true));
}
