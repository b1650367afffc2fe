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
    let rig = Rig::new();
    let broken = |_: &Call| -> Report { panic!("no connection") };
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
        let engines = &engines;
        let alone = ledger.dispatch("alone", engines, job(&["a", "b"])).await.unwrap();
        let body = move |run: AsyncRun| async move {
            run.step("list").dispatch::<Vec<u8>>(engines, job(&["b"])).await
        };
        (alone, ledger.drive("demo", Budget::default(), body).await.unwrap())
    });
    let (alone, outcome) = spawned.await.unwrap();
    assert_eq!((alone.status, alone.chain[0].ending), ("finished", Some(Category::Timeout)));
    assert_eq!(outcome, Outcome::Completed(vec![1, 2]));
}

#[test]
fn a_door_and_a_verifier_that_are_functions_each_get_a_copy_with_its_dependencies() {
    let project = tempfile::tempdir().unwrap();
    let script =
        "git init -q; echo deps > .gitignore; mkdir deps; echo old > code; ln -s $PWD/code deps/code";
    let made = std::process::Command::new("sh").args(["-ec", script]).current_dir(&project).status();
    assert!(made.unwrap().success());
    let read =
        |folder: &std::path::Path, name| std::fs::read_to_string(folder.join(name)).unwrap_or_default();
    let door = |call: &Call| {
        std::fs::write(call.folder.join("deps/code"), format!("draft {}", call.context.iteration())).unwrap();
        std::fs::write(call.folder.join("deps/litter"), "litter").unwrap();
        Report::finished("done")
    };
    let engines = Engines::default().door("a", Card::default(), door).unwrap();
    let seen = std::sync::Mutex::new(Vec::new());
    let verify = |call: &Call, _: &Artifact| {
        let files =
            [read(&call.folder, "deps/code"), read(&call.folder, "deps/litter"), read(&call.folder, "made")];
        seen.lock().unwrap().push(files.concat() + &read(project.path(), "code"));
        if call.context.iteration() == 2 { Ok(()) } else { Err("again") }
    };
    let job = Job::new(["a"], "Fix it.").folder(project.path()).isolate().setup("echo , > made");
    let outcome =
        drive(&Rig::new(), |run| run.step("fix").verify(verify).dispatch::<String, _>(&engines, job.clone()));
    assert_eq!(outcome.unwrap(), Outcome::Completed("done".into()));
    assert_eq!(*seen.lock().unwrap(), ["draft 1,\nold\n", "draft 2,\nold\n"]);
    assert_eq!(["code", "deps/litter", "made"].map(|name| read(project.path(), name)), ["draft 2", "", ""]);
}
