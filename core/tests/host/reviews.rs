//! Rounds of review, declines, questions and successors in Rust hosts.

use crate::prelude::*;
use serde::{Deserialize, Serialize};
use std::sync::{Arc, Mutex};

#[derive(Debug, PartialEq, Serialize, Deserialize)]
struct Refund {
    amount: f64,
}

#[test]
fn an_instruction_reaches_the_step_that_the_approval_names() {
    let rig = Rig::new();
    rig.answer("ok", Reply::instruct("shorter")).answer("ok", Reply::approve());
    let outcome = drive(&rig, |run| {
        let draft = run.step("draft").call(|cx| Ok(format!("{:?}", cx.instructions())))?;
        run.ask("ok", "Send it?").show(&draft).revises(["draft"]).approval()?;
        Ok(draft)
    });
    assert_eq!(outcome.unwrap(), Outcome::Completed(r#"["shorter"]"#.into()));
    history!(rig, "A reviewer sends a draft back once, and approves the next.");
}

#[test]
fn a_decline_is_caught_or_else_rejects_the_run() {
    let rig = Rig::new();
    rig.answer("first", Reply::decline().by("ana")).answer("second", Reply::decline().by("ben"));
    let mut caught = None;
    let outcome = drive(&rig, |run| {
        caught = Some(run.approval("first", "One?").unwrap_err().into_declined()?.by);
        run.approval("second", "Two?")
    });
    assert_eq!(caught.as_deref(), Some("ana"));
    assert_eq!(outcome.unwrap(), Outcome::Ended(Status::Rejected));
}

#[test]
fn a_question_gives_a_typed_answer_and_tells_its_own_notifier() {
    let rig = Rig::new();
    let told = Arc::new(Mutex::new(Vec::new()));
    let heard = told.clone();
    let options = Options::default().notifier("finance", move |gate| {
        heard.lock().unwrap().push(gate.text);
        Ok(())
    });
    let body = |run: &Run| {
        let fields = [FormField::new("amount", FieldKind::Number).or(40)];
        let answered = run.ask("how-much", "Refund?").notify("finance").answer::<Refund>(fields)?;
        Ok((answered.answer, answered.by))
    };
    let gate = gate(rig.ledger().drive("demo", options.clone(), body));
    assert!(told.lock().unwrap()[0].contains("amount must be a number"));
    assert!(rig.ledger().respond(&gate.id, Reply::provide([("amount", "lots")])).is_err());
    rig.ledger().respond(&gate.id, Reply::provide([("amount", "12.5")]).by("ana")).unwrap();
    let outcome = rig.ledger().drive("demo", options, body).unwrap();
    assert_eq!(outcome, Outcome::Completed((Refund { amount: 12.5 }, "ana".into())));
}

#[test]
fn a_successor_goes_on_with_the_work_and_the_answers_of_its_run() {
    let rig = Rig::new();
    let mut payments = 0;
    let mut body = |run: &Run| {
        run.approval("pay-ok", "Pay?")?;
        run.step("pay").irreversible().call(|_| {
            payments += 1;
            Ok(())
        })?;
        run.approval("ship-ok", "Ship?")
    };
    let ledger = rig.ledger();
    ledger.respond(&gate(drive(&rig, &mut body)).id, Reply::approve()).unwrap();
    gate(drive(&rig, &mut body));
    ledger.cancel("demo", "ops").unwrap();
    let successor = ledger.rerun("demo", Rerun::default()).unwrap().run;
    let again = gate(ledger.drive(successor.as_str(), Budget::default(), &mut body));
    assert_eq!((again.step.as_str(), payments), ("ship-ok", 1));
}
