//! Async hosts, on a ledger on disk.

use crate::prelude::*;
use futures_lite::future::{block_on, zip};
use std::future::pending;
use std::time::Duration;
use tempfile::{TempDir, tempdir};
use tokio::sync::Notify;

async fn open() -> (AsyncLedger, TempDir) {
    let folder = tempdir().unwrap();
    (AsyncLedger::open(folder.path()).await.unwrap(), folder)
}

fn quick() -> Budget {
    Budget { backoff: Span(1), ..Budget::default() }
}

async fn ask(run: AsyncRun) -> Result<(), Halt> {
    run.approval("ask", "Go on?").await
}

#[test]
fn concurrent_steps_need_no_runtime_and_only_one_thread() {
    let (ledger, _folder) = block_on(open());
    let both_in = &async_lock::Barrier::new(2);
    let body = |run: AsyncRun| async move {
        let meet = |name| run.step(name).call(|_| async { Ok(both_in.wait().await.is_leader()) });
        let (left, right) = zip(meet("left"), meet("right")).await;
        Ok(left? != right?)
    };
    assert_eq!(block_on(ledger.drive("demo", quick(), body)).unwrap(), Outcome::Completed(true));
}

#[tokio::test(flavor = "multi_thread")]
async fn a_whole_host_can_be_spawned() {
    let (ledger, _folder) = open().await;
    let second_try = async |value: u32| if value == 2 { Ok(()) } else { Err("again") };
    let inner = move |run: AsyncRun| async move {
        let work = async |cx: Context| {
            cx.charge_async(0.5).await?;
            if cx.generation() == 1 { panic!("first generation") } else { Ok(cx.iteration()) }
        };
        run.step("work").attempts(1).verify(second_try).call(work).await
    };
    let host = ledger.clone();
    let body = move |run: AsyncRun| async move { run.workflow("inner", inner).await };
    let outcome = tokio::spawn(async move { host.drive("demo", quick(), body).await });
    assert_eq!(outcome.await.unwrap().unwrap(), Outcome::Completed(2));
    assert_eq!(ledger.status("demo").await.unwrap().cost, 1.5);
}

#[tokio::test]
async fn a_step_is_dropped_at_its_time_limit() {
    let (ledger, _folder) = open().await;
    let stall = async |run: AsyncRun| {
        run.step("stall").timeout(Duration::from_millis(20)).call(|_| pending::<Result<(), _>>()).await
    };
    assert_eq!(gate(ledger.drive("demo", quick(), stall).await).diagnosis, Diagnosis::Timeout);
}

#[tokio::test]
async fn a_dropped_driver_loses_its_attempt_and_frees_the_run() {
    let (ledger, _folder) = open().await;
    let began = &Notify::new();
    let work = move |cx: Context| async move {
        if cx.attempt() == 1 {
            began.notify_one();
            pending::<()>().await;
        }
        Ok(cx.attempt())
    };
    let body = move |run: AsyncRun| async move { run.step("work").call(work).await };
    tokio::select! {
        outcome = ledger.drive("demo", quick(), body) => panic!("{outcome:?}"),
        second = async { began.notified().await; ledger.drive("demo", quick(), body).await } => {
            assert!(matches!(second, Err(Error::Refused(Refusal::Driven(_)))));
        }
    }
    assert_eq!(ledger.drive("demo", quick(), body).await.unwrap(), Outcome::Completed(2));
}

#[tokio::test]
async fn a_graceful_stop_spends_no_budget_and_the_run_is_picked_up() {
    let (first, folder) = open().await;
    let stop = &first;
    let body = |run: AsyncRun| async move {
        let deploy = |_| async {
            stop.stop(Stop::Gracefully);
            tokio::task::yield_now().await;
            Ok(())
        };
        run.step("one").call(deploy).await?;
        run.step("two").call(async |_| Ok(())).await
    };
    assert_eq!(first.drive("demo", quick(), body).await.unwrap(), Outcome::Stopped);
    let second = AsyncLedger::open(folder.path()).await.unwrap();
    let left = second.unfinished().await.unwrap();
    assert!(left.len() == 1 && left[0].ready);
    assert_eq!(second.drive(left[0].run.as_str(), quick(), body).await.unwrap(), Outcome::Completed(()));
    let steps = second.status("demo").await.unwrap().steps;
    assert_eq!(steps.iter().map(|step| step.attempts).collect::<Vec<_>>(), [1, 1]);
}

#[tokio::test]
async fn a_subscriber_hears_of_each_gate_once_and_its_answer_wakes_the_host() {
    let (host, folder) = open().await;
    gate(host.drive("earlier", quick(), ask).await);
    let person = AsyncLedger::open(folder.path()).await.unwrap();
    let mut gates = person.gates();
    assert_eq!(gates.recv().await.unwrap().id.to_string(), "earlier:1");
    let twice = async |run: AsyncRun| run.approval("first", "Go on?").await.and(ask(run).await);
    let answer = async {
        let mut heard = Vec::new();
        for _ in 0..2 {
            let id = gates.recv().await.unwrap().id;
            let refusal = person.respond(&id, Reply::retry()).await.err();
            assert!(matches!(refusal, Some(Error::Refused(Refusal::NotOffered { sent: Offer::Retry, .. }))));
            person.respond(&id, Reply::approve()).await.unwrap();
            heard.push(id.to_string());
        }
        heard
    };
    let (outcome, heard) = zip(host.drive("demo", Options::default().wait(true), twice), answer).await;
    assert_eq!((outcome.unwrap(), heard), (Outcome::Completed(()), vec!["demo:1".into(), "demo:2".into()]));
}

#[test]
fn a_blocking_subscriber_hears_of_a_climb() {
    let rig = Rig::new();
    let mut gates = rig.fail("a", Failure::deterministic("no")).ledger().gates();
    for tier in [Some(1), Some(2), None] {
        gate(drive(&rig, |run| named(run, "a")));
        assert_eq!(gates.next().unwrap().unwrap().tier, tier);
        rig.pass(Span::hours(1));
    }
}

#[tokio::test(flavor = "multi_thread")]
async fn a_sub_workflow_that_halts_goes_on_when_its_spawned_step_ends() {
    let (ledger, _folder) = open().await;
    let inner = async |run: AsyncRun| {
        let (started, has_started) = tokio::sync::oneshot::channel();
        let (release, released) = tokio::sync::oneshot::channel::<()>();
        let spawned = run.clone();
        tokio::spawn(async move {
            let mut channels = Some((started, released));
            let work = |_| {
                let (started, released) = channels.take().unwrap();
                async move {
                    started.send(()).unwrap();
                    _ = released.await;
                    Ok(())
                }
            };
            spawned.step("slow").call(work).await
        });
        has_started.await.unwrap();
        let halted = ask(run).await;
        drop(release);
        halted
    };
    let driving =
        ledger.drive("demo", quick(), |run: AsyncRun| async move { run.workflow("inner", inner).await });
    let never = async {
        futures_timer::Delay::new(Duration::from_secs(60)).await;
        panic!("the driver slept on after the step had completed")
    };
    assert_eq!(gate(futures_lite::future::or(driving, never).await).step.as_str(), "inner/ask");
    assert_eq!(ledger.status("demo").await.unwrap().steps[1].status, "completed");
}
