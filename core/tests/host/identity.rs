//! A host's step is known by its arguments, and an approval by what it showed. Each holds on both stores.

use crate::prelude::*;
use recoup_testkit::postgres::ledger_on_shared_server;
use std::cell::{Cell, RefCell};
use std::collections::HashMap;
use std::sync::{Arc, Mutex};

fn on_both_stores(test: impl Fn(&Ledger)) {
    let folder = tempfile::tempdir().unwrap();
    let on_server = cfg!(feature = "postgres").then(ledger_on_shared_server).flatten();
    let places = std::iter::once(folder.path().display().to_string()).chain(on_server);
    for place in places {
        let ledger = Ledger::open(place).unwrap();
        test(&ledger);
        assert_eq!(futures_lite::future::block_on(ledger.as_async().fsck()).unwrap().damage, []);
    }
}

fn quickly() -> Budget {
    Budget { backoff: Span(1), ..Budget::default() }
}

fn shown(gate: &Gate) -> Vec<String> {
    gate.differences.iter().map(ToString::to_string).collect()
}

#[test]
fn an_approval_holds_only_for_the_question_and_the_values_that_were_shown() {
    on_both_stores(|ledger| {
        let paid = RefCell::new(Vec::new());
        let drive = |question: &str, amount: u32| {
            ledger.drive("demo", quickly(), |run| {
                // Each map has an order of its own, which is no other value.
                let bill: HashMap<_, _> = ('a'..='h').map(|name| (name, amount)).collect();
                run.approval_of("ok", question, &bill)?;
                run.step("pay").call(|_| {
                    paid.borrow_mut().push(amount);
                    Ok(())
                })
            })
        };
        ledger.respond(&gate(drive("Pay?", 5)).id, Reply::approve()).unwrap();
        let again = gate(drive("Pay?", 5000));
        let [Difference { name, was, now }] = &again.differences[..] else { panic!("{again:?}") };
        let amount = |shown: &Artifact| shown.parse::<HashMap<char, u32>>().unwrap()[&'a'];
        assert_eq!((name.as_str(), amount(was), amount(now)), ("artifacts", 5, 5000));
        ledger.respond(&again.id, Reply::approve()).unwrap();
        let reworded = gate(drive("Pay twice?", 5000));
        assert_eq!(shown(&reworded), [r#"question was "Pay?", and is now "Pay twice?""#]);
        assert!(paid.borrow().is_empty());
        ledger.respond(&reworded.id, Reply::approve()).unwrap();
        assert_eq!(drive("Pay twice?", 5000).unwrap(), Outcome::Completed(()));
        assert_eq!(*paid.borrow(), [5000]);
    });
}

#[test]
fn a_step_never_returns_the_value_of_other_arguments() {
    on_both_stores(|ledger| {
        let keys = RefCell::new(Vec::new());
        let drive = |order: &str, token: &str| {
            ledger.drive("demo", quickly(), |run| {
                let quote = run.step("quote").argument("order", &order).argument("api_token", &token);
                let quoted = quote.call(|cx| {
                    keys.borrow_mut().push(cx.key());
                    Ok(order.to_owned())
                })?;
                run.approval("ok", "Go on?").map(|()| quoted)
            })
        };
        let approval = gate(drive("A", "first-token"));
        assert_eq!(gate(drive("A", "second-token")).id, approval.id);
        ledger.respond(&approval.id, Reply::approve()).unwrap();
        let diverged = gate(drive("B", "first-token"));
        assert_eq!(diverged.message, r#"order was "A", and is now "B""#);
        assert_eq!(diverged.offers, [Offer::Confirm, Offer::Fixed, Offer::Reject]);
        ledger.respond(&diverged.id, Reply::fixed("B is right")).unwrap();
        let not_shown = gate(drive("C", "first-token"));
        assert_eq!(shown(&not_shown), [r#"order was "B", and is now "C""#]);
        ledger.respond(&not_shown.id, Reply::fixed("C is right")).unwrap();
        assert_eq!(drive("C", "first-token").unwrap(), Outcome::Completed("C".to_owned()));
        let keys = keys.borrow();
        assert!(keys.len() == 2 && keys[0] != keys[1], "{keys:?}");
    });
}

#[test]
fn a_reordered_loop_pays_nobody_twice() {
    on_both_stores(|ledger| {
        let paid = RefCell::new(Vec::new());
        let drive = |orders: [&str; 2]| {
            ledger.drive("demo", quickly(), |run| {
                let mut receipts = Vec::new();
                for (place, order) in orders.iter().enumerate() {
                    let pay = run.step(format!("pay-{place}")).irreversible().argument("order", order);
                    receipts.push(pay.call(|_| {
                        paid.borrow_mut().push(order.to_string());
                        Ok(format!("paid {order}"))
                    })?);
                    run.approval(&format!("next-{place}"), "Go on?")?;
                }
                Ok(receipts)
            })
        };
        ledger.respond(&gate(drive(["A", "B"])).id, Reply::approve()).unwrap();
        let diverged = gate(drive(["B", "A"]));
        assert_eq!(diverged.offers, [Offer::Confirm, Offer::Reject]);
        ledger.respond(&diverged.id, Reply::confirm(Artifact::Null)).unwrap();
        let repeat = gate(drive(["B", "A"]));
        assert_eq!((repeat.step.as_str(), repeat.diagnosis), ("pay-1", Diagnosis::InDoubt));
        ledger.respond(&repeat.id, Reply::confirm(Artifact::Null)).unwrap();
        ledger.respond(&gate(drive(["B", "A"])).id, Reply::approve()).unwrap();
        assert_eq!(drive(["B", "A"]).unwrap(), Outcome::Completed(vec!["paid A".to_owned(); 2]));
        assert_eq!(*paid.borrow(), ["A"]);
    });
}

#[test]
fn a_job_step_never_returns_the_result_of_another_brief() {
    use reroute::{Call, Card, Engines, Job, Report};
    let engines =
        Engines::default().door("a", Card::default(), |call: &Call| Report::finished(&*call.brief)).unwrap();
    on_both_stores(|ledger| {
        let drive = |brief: &str| {
            ledger.drive("demo", quickly(), |run| {
                run.step("ask").dispatch::<String>(&engines, Job::new(["a"], brief).without_folder())?;
                run.approval("ok", "Go on?")
            })
        };
        ledger.respond(&gate(drive("Fix A.")).id, Reply::approve()).unwrap();
        assert_eq!(gate(drive("Fix B.")).message, r#"brief was "Fix A.", and is now "Fix B.""#);
    });
}

#[test]
fn a_later_generation_has_the_same_key_for_the_same_arguments() {
    on_both_stores(|ledger| {
        let keys = RefCell::new(Vec::new());
        let generation = Cell::new(0);
        let outcome = ledger.drive("demo", quickly(), |run| {
            run.workflow("sub", |run| {
                generation.set(run.step("count").call(|cx| Ok(cx.generation()))?);
                let amount = if generation.get() < 3 { 5 } else { 9 };
                run.step("pay").argument("amount", &amount).call(|cx| {
                    keys.borrow_mut().push(cx.key());
                    Ok(())
                })?;
                run.step("last").attempts(1).call(|cx| match cx.generation() {
                    3 => Ok(()),
                    early => Err(Failure::transient("not yet").state(early.to_string())),
                })
            })
        });
        assert_eq!(outcome.unwrap(), Outcome::Completed(()));
        let keys = keys.borrow();
        assert_eq!(keys.iter().map(|key| *key == keys[0]).collect::<Vec<_>>(), [true, true, false]);
    });
}

#[test]
fn work_that_has_landed_stays_in_doubt_until_fixed_which_may_bring_data() {
    on_both_stores(|ledger| {
        let drive = || {
            ledger.drive("demo", quickly(), |run| {
                run.step("pay").call(|cx| match cx.input("iban") {
                    Some(iban) => Ok(format!("{iban}, {}", cx.instructions().join(""))),
                    None => cx
                        .landed()
                        .map_err(Failure::from)
                        .and(Err(Failure::transient("reset").committed(false))),
                })
            })
        };
        let doubt = gate(drive());
        assert_eq!((doubt.diagnosis, doubt.failures.len()), (Diagnosis::InDoubt, 1));
        let refused = ledger.respond(&doubt.id, Reply::instruct("hold on, I am checking"));
        assert!(matches!(refused, Err(Error::Refused(Refusal::NotOffered { .. }))));
        assert!(matches!(
            ledger.respond(&doubt.id, Reply::reject().with_data([("a", "b")])),
            Err(Error::Invalid(_))
        ));
        let fixed =
            Reply::fixed("the bank has nothing").with_data([("iban", "DE02")]).with_instruction("slowly");
        ledger.respond(&doubt.id, fixed).unwrap();
        assert_eq!(drive().unwrap(), Outcome::Completed("DE02, slowly".to_owned()));
    });
}

#[test]
fn misuse_of_the_api_inside_a_step_is_not_retried() {
    let misused = gate(drive(&Rig::new(), |run| run.step("a").call(|cx| Ok(cx.charge(-1.0)?))));
    assert_eq!((misused.diagnosis, misused.failures.len()), (Diagnosis::Deterministic, 1));
}

#[test]
fn a_result_that_comes_after_the_stop_does_not_count() {
    use reroute::{Call, Card, Category, Engines, Job, Report};
    let rig = Arc::new(Rig::new());
    let slowly = |_: &Context| {
        rig.pass(Span::seconds(2));
        Ok(1)
    };
    let late = gate(drive(&rig, |run| run.step("a").timeout(Span::seconds(1)).irreversible().call(slowly)));
    assert_eq!(
        (late.diagnosis, late.message.as_str()),
        (Diagnosis::InDoubt, "it reached its time limit of 1s")
    );

    let clock = rig.clone();
    let door = move |_: &Call| {
        clock.pass(Span::minutes(11));
        Report::finished("half")
    };
    let engines = Engines::default().door("a", Card::default(), door).unwrap();
    let job = rig.ledger().dispatch("job", &engines, Job::new(["a"], "x").without_folder()).unwrap();
    assert_eq!((job.status, job.chain[0].ending), ("failed", Some(Category::Timeout)));

    let stopped = rig.ledger().drive("stop", quickly(), |run| {
        run.step("a").call(|_| {
            rig.ledger().stop(Stop::Now);
            Ok(())
        })
    });
    assert_eq!(stopped.unwrap(), Outcome::Stopped);
    assert!(rig.history("stop").contains("a  lost: transient"));
}

#[test]
fn a_failure_between_steps_reaches_the_caller_and_people_and_holds_nothing_up() {
    on_both_stores(|ledger| {
        let told = Arc::new(Mutex::new(Vec::new()));
        let tell = told.clone();
        let options = Options::default().tier(Span::hours(1), move |gate| {
            tell.lock().unwrap().push(gate.message);
            Ok(())
        });
        let drive = |text: &str| {
            ledger.drive("demo", options.clone(), |run| {
                named(run, "first")?;
                assert_ne!(text, "panic");
                Ok(text.parse::<u32>()?)
            })
        };
        for _ in 0..2 {
            assert!(matches!(drive("five"), Err(Error::Host(_))));
        }
        assert_eq!(*told.lock().unwrap(), ["invalid digit found in string"]);
        assert_eq!(ledger.status("demo").unwrap().status, Status::Escalated);
        assert!(std::panic::catch_unwind(std::panic::AssertUnwindSafe(|| drive("panic"))).is_err());
        let [open] = &ledger.inbox().unwrap()[..] else { panic!("not one gate") };
        assert!(open.diagnosis == Diagnosis::Exception && open.message.starts_with("panicked"), "{open:?}");
        assert!(ledger.unfinished().unwrap()[0].ready);
        assert_eq!(drive("5").unwrap(), Outcome::Completed(5));
        assert_eq!(ledger.inbox().unwrap(), []);
        assert_eq!(ledger.status("demo").unwrap().steps.len(), 1);
    });
}
