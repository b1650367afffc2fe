//! Hosts that bring their own doors.

use crate::prelude::*;
use recoup::reroute::{Call, Card, Category, Door, Engines, Job, Report};

struct Shouter;

impl Door for Shouter {
    fn open(&self, call: &Call) -> Report {
        Report::finished(call.brief.to_uppercase()).tokens(3)
    }
}

fn job(engines: &[&str]) -> Job {
    Job::new(engines.iter().copied(), "hello").without_folder()
}

#[test]
fn a_step_goes_from_a_closure_to_a_type() {
    let (rig, broken) = (Rig::new(), |_: &Call| -> Report { panic!("no connection") });
    let engines = Engines::default()
        .door("a", Card::default(), broken)
        .unwrap()
        .door("b", Card::default(), Shouter)
        .unwrap();
    let polite =
        |_: &Call, said: &Artifact| if said.text().contains("PLEASE") { Ok(()) } else { Err("say please") };
    let outcome =
        drive(&rig, |run| run.step("greet").verify(polite).dispatch::<String, _>(&engines, job(&["a", "b"])));
    assert!(matches!(outcome.unwrap(), Outcome::Completed(said) if said.starts_with("HELLO")));
    history!(rig, "A door that panics has died. The next engine's critique goes back to it.");
}

#[tokio::test]
async fn an_async_door_is_dropped_at_its_ceiling() {
    let folder = tempfile::tempdir().unwrap();
    let ledger = AsyncLedger::open(folder.path()).await.unwrap();
    let engines = Engines::default()
        .async_door("a", Card { timeout: Span(20), ..Card::default() }, |_| std::future::pending());
    let engines =
        engines.unwrap().async_door("b", Card::default(), async |_| Report::finished("[1, 2]")).unwrap();
    let spawned = tokio::spawn(async move {
        let (engines, alone) =
            (&engines, ledger.dispatch("alone", &engines, job(&["a", "b"])).await.unwrap());
        let body = move |run: AsyncRun| async move {
            run.step("list").dispatch::<Vec<u8>>(engines, job(&["b"])).await
        };
        (alone, ledger.drive("demo", Budget::default(), body).await.unwrap())
    });
    let (alone, outcome) = spawned.await.unwrap();
    assert_eq!((alone.status, alone.chain[0].ending), ("finished", Some(Category::Timeout)));
    assert_eq!(outcome, Outcome::Completed(vec![1, 2]));
}
