//! The whole of a small binding, which has only JSON and handles to go by.

use recoup_binding::{Handle, Message};
use serde_json::{Value, json};
use std::time::Duration;

fn tell(handle: &Handle, request: Value) -> Message {
    handle.tell(&request.to_string(), None)
}

fn ask(handle: &Handle, request: Value) -> Message {
    handle.ask(&request.to_string(), None).wait_for(Duration::from_secs(60)).unwrap()
}

fn body(message: &Message) -> Value {
    serde_json::from_str(&message.body).unwrap()
}

/// Does an exchange's actions, each of which `perform` makes a report of. Gives its value or its error.
fn relay(exchange: Message, mut perform: impl FnMut(&str, Value, &Handle) -> Value) -> Result<Value, Value> {
    let exchange = exchange.handle.unwrap();
    loop {
        let message = ask(&exchange, json!("next"));
        match (message.kind, &message.handle) {
            (kind, Some(task)) => _ = tell(task, json!({ "report": perform(kind, body(&message), task) })),
            ("ok", None) => return Ok(body(&message)),
            (_, None) => return Err(body(&message)),
        }
    }
}

/// A run that drafts until its verifier is content, and then asks for an approval.
fn run(ledger: &Handle, actions: &mut Vec<String>) -> Result<Value, Value> {
    let run = json!({ "id": "demo", "function": "write", "arguments": { "topic": "\"sled\"" }, "tiers": [], "on_end": false });
    relay(tell(ledger, json!({ "run": run })), |_, arguments, pass| {
        let step = json!({ "name": "draft", "options": { "verified": true }, "ignored": [] });
        let draft = relay(tell(pass, json!({ "step": step })), |kind, value, task| {
            actions.push(kind.to_owned());
            let iteration = body(&tell(task, json!({ "fact": "iteration" })));
            match kind {
                "work" => json!({ "returned": [arguments["topic"], iteration] }),
                _ if value[1] == 1 => json!({ "returned": "too short" }),
                _ => json!({ "returned": true }),
            }
        });
        let approval = json!({ "name": "publish", "question": "Publish?", "shown": "null" });
        match relay(tell(pass, json!({ "approval": approval })), |_, _, _| unreachable!()) {
            Ok(_) => json!({ "returned": draft.unwrap() }),
            Err(halt) => json!({ "halted": halt["message"] }),
        }
    })
}

#[test]
fn a_run_is_verified_waits_at_a_gate_and_goes_on_with_no_work_repeated() {
    let folder = tempfile::tempdir().unwrap();
    let ledger = Handle::open(Some(folder.path())).handle.unwrap();
    let mut actions = Vec::new();
    let waiting = run(&ledger, &mut actions).unwrap_err();
    assert_eq!(waiting["name"], "Waiting");

    let gate = &waiting["facts"]["gates"][0]["id"];
    let response = json!({ "gate": gate, "kind": "approve", "value": "null", "data": "{}" });
    assert_eq!(body(&ask(&ledger, json!({ "respond": response }))), true);
    assert_eq!(run(&ledger, &mut actions), Ok(json!(["sled", 2])));
    assert_eq!(actions, ["work", "verify", "work", "verify"]);
}

#[test]
fn a_request_that_a_handle_does_not_take_is_an_error() {
    let folder = tempfile::tempdir().unwrap();
    let ledger = Handle::open(Some(folder.path())).handle.unwrap();
    assert_eq!(body(&tell(&ledger, json!({ "fact": "key" })))["name"], "Invalid");
    assert_eq!(body(&ask(&ledger, json!("next")))["name"], "Invalid");
}
