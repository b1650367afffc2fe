//! A blocking host: it counts a text's words, has a person approve, and publishes the count once.
//!
//! Run it with `cargo run --example blocking -- README.md`. It leaves at the approval. Answer with
//! `recoup respond words:1 approve`, and run it again. The ledger is `$RECOUP_LEDGER`, or `.recoup`.

use recoup::{Failure, Halt, Ledger, Options, Outcome, Run};
use serde::{Deserialize, Serialize};
use std::collections::BTreeMap;

#[derive(Serialize, Deserialize)]
struct Commonest {
    word: String,
    times: usize,
}

fn publish_commonest_word(run: &Run) -> Result<String, Halt> {
    let text: String = run.step("read").call(|cx| {
        let file = cx.input("file").ok_or_else(|| Failure::data_gap(["file"]))?;
        Ok(std::fs::read_to_string(file)?)
    })?;

    let long_enough =
        |found: &Commonest| if found.word.len() > 3 { Ok(()) } else { Err("too short to tell anything") };
    let found = run.step("count").verify(long_enough).call(|cx| {
        let shortest = if cx.critique().is_some() { 4 } else { 1 };
        let mut counts = BTreeMap::<_, usize>::new();
        for word in text.split(|c: char| !c.is_alphabetic()).filter(|word| word.len() >= shortest) {
            *counts.entry(word.to_lowercase()).or_default() += 1;
        }
        let commonest = counts.into_iter().max_by_key(|(_, times)| *times);
        commonest
            .map(|(word, times)| Commonest { word, times })
            .ok_or_else(|| Failure::deterministic("it has no words"))
    })?;

    let line = format!("\"{}\" appears {} times", found.word, found.times);
    run.approval("ship-it", &format!("Publish that {line}?"))?;
    run.step("publish").irreversible().call(|_| {
        println!("{line}");
        Ok(line.clone())
    })
}

fn main() -> Result<(), recoup::Error> {
    let ledger = Ledger::open(std::env::var_os("RECOUP_LEDGER").unwrap_or_else(|| ".recoup".into()))?;
    let options = Options::default().inputs(std::env::args().nth(1).map(|file| ("file", file)));
    match ledger.drive("words", options, publish_commonest_word)? {
        Outcome::Waiting(gates) => {
            gates.iter().for_each(|gate| println!("{}\n{}", gate.message, gate.commands[0]))
        }
        outcome => eprintln!("{outcome:?}"),
    }
    Ok(())
}

#[test]
fn it_publishes_once_a_person_has_approved() {
    let rig = recoup::testing::Rig::new();
    rig.answer("read", recoup::Reply::provide([("file", "../LICENSE")]))
        .answer("ship-it", recoup::Reply::approve());
    let outcome = rig.ledger().drive("words", Options::default(), publish_commonest_word).unwrap();
    assert!(matches!(outcome, Outcome::Completed(line) if line.starts_with("\"software\"")));
    assert!(rig.history("words").contains("count  not accepted: too short"));
}
