//! Exports, and replaying them with no ledger.

use crate::harness::{Harness, Said};
use recoup::projector::Event;

fn export() -> String {
    let harness = Harness::with("step = [{ name = 'work', run = 'echo down >&2; false', backoff = '1ms' }]");
    harness.run().exits(3);
    harness.recoup("respond demo:1 retry --resume").exits(3);
    harness.recoup("export demo").exits(0).stdout
}

fn replay(export: impl AsRef<[u8]>) -> Said {
    let harness = Harness::new();
    harness.write("run.jsonl", export);
    let said = harness.recoup("replay run.jsonl");
    assert!(!harness.has(".recoup"));
    said
}

#[test]
fn an_export_replays_anywhere_also_after_a_trip_through_windows() {
    let export = export();
    replay(&export).exits(0).says("The replay agrees");
    replay(format!("\u{feff}{}", export.replace('\n', "\r\n"))).exits(0);
}

#[test]
fn an_export_that_is_cut_or_has_lost_a_line_differs() {
    let export = export();
    let lines: Vec<_> = export.lines().collect();
    replay(lines[..lines.len() - 1].join("\n")).exits(1).says("cut short");
    replay(&export[..export.len() / 2]).exits(1).says("cut short");
    for lost in 0..lines.len() {
        replay([&lines[..lost], &lines[lost + 1..]].concat().join("\n")).exits(1);
    }
}

#[test]
fn an_altered_export_differs_even_with_its_hashes_in_order() {
    let export = export();
    replay(export.replace("down", "fine")).exits(1).says("hash chain is broken");
    let mut history = recoup::replay::read_export(export.as_bytes()).unwrap();
    for commit in &mut history.commits {
        commit.events.retain(|event| !matches!(event, Event::Consumed { .. }));
    }
    let mut forged = Vec::new();
    recoup::replay::write_export(&history, &mut forged).unwrap();
    replay(forged).exits(1).says("the rules would not have produced");
}

#[test]
fn what_is_no_export_is_bad_input() {
    for content in [&b""[..], b"name = 'flow'\n", b"{}\n", b"\xff\xfe"] {
        replay(content).exits(2).says("line 1");
    }
}

#[test]
fn no_number_in_a_forged_history_panics() {
    let history = recoup::replay::read_export(export().as_bytes()).unwrap();
    let commits = serde_json::to_string(&history.commits).unwrap();
    let mut differed = 0;
    let numbers = regex_lite::Regex::new(r#""(\w+)":(\d+|null)"#).unwrap();
    // Each is changed wherever it stands, so that commands and events still agree and replay goes deep.
    let found: std::collections::BTreeMap<_, _> =
        numbers.captures_iter(&commits).map(|found| (found[0].to_owned(), found[1].to_owned())).collect();
    for (field, key) in &found {
        for extreme in [0, u32::MAX.into(), u64::MAX] {
            let Ok(commits) = serde_json::from_str(&commits.replace(field, &format!("\"{key}\":{extreme}")))
            else {
                continue;
            };
            differed += usize::from(recoup::replay::History { commits, ..history.clone() }.replay().is_err());
        }
    }
    assert!(differed > 0);
}

#[test]
fn a_malformed_line_gets_its_number() {
    let record = include_str!("../../../fixtures/postmortems/exhaustion.jsonl");
    for file in [&export(), record] {
        for (from, to) in
            [("{", "{{"), ("\"at\":", "\"at\":-"), ("\"at\"", "\"\\u001b[2J\""), ("\"at\"", "\x1b")]
        {
            let (first, rest) = file.split_once('\n').unwrap();
            let said = replay(format!("{first}\n\n{}", rest.replacen(from, to, 1))).exits(2).says("line 3:");
            assert!(!said.stderr.contains('\x1b'), "{:?}", said.stderr);
        }
    }
}
