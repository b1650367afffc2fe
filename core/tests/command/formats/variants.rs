//! The corpus holds every variant of every type that format 1 stored in a commit.

use super::{Corpus, commits};
use serde_json::Value;
use std::collections::BTreeSet;

const EVENTS: &str =
    "run-started reloaded driver-took driver-left declared attempt-started generation-started
    group-opened planned critiqued iteration-started charged attempt-failed routed surveyed attempt-held
    dispatched attempt-stopped limit-raised scheduled exhausted generation-failed generation-kept doubt-lifted
    completed gate-opened gate-climbed gate-closed signal-started signal-sent signal-failed responded consumed
    stripped granted compensating undo-started undone undo-failed ended";
const COMMANDS: &str =
    "start drive release reload begin charge complete fail plan survey report settle conclude
    finish respond climb signal signalled expire cancel compensate compensated";
const RESPONSES: &str = "retry provide instruct fixed accept-gap confirm approve grant reject";

/// Where in a commit each nested type is found, and its variants.
const NESTED: &[(&str, &str)] = &[
    ("driver-left.departure", "idle interrupted stopped"),
    ("declared.spec.kind", "task approval workflow generated group job"),
    ("declared.newcomer", "true false"),
    ("attempt-started.warrant", "budget first-in-generation response"),
    ("attempt-failed.failure.kind", "transient data-gap deterministic critique timeout lost engine"),
    ("attempt-failed.failure.committed", "true false null"),
    ("attempt-stopped.in_doubt", "true false"),
    ("completed.how", "ran gap confirmed approved"),
    ("gate-opened.diagnosis", "in-doubt data-gap timeout deterministic transient approval over-budget"),
    ("gate-opened.cause", "not-retried attempts-spent generations-spent breaker past-deadline committed"),
    ("gate-opened.cause", "chain approval over-budget"),
    ("gate-opened.rung", "tier parked"),
    ("gate-opened.offers", RESPONSES),
    ("gate-climbed.rung", "tier parked"),
    ("signal-sent.about", "gate end"),
    ("responded.answer.response", RESPONSES),
    ("ended.ending", "completed rejected timed-out cancelled failed"),
    ("dispatched.dispatch.ending", "finished died exhausted timeout refused cancelled door-sick"),
    ("dispatched.dispatch.paid", "budget generation response fixed"),
    ("dispatched.dispatch.tree", "untouched same changed unknown unapplied"),
    ("routed.route.routing.choice", "next stop"),
    ("routed.route.routing.choice.stop", "finished unapplied cancelled door-sick committed attempts-spent"),
    ("routed.route.routing.choice.stop", "wall-spent no-fit-engine"),
    ("routed.route.routing.passed_over", "no-card tried unguaranteed lacks no-more-time smaller-context"),
    ("routed.route.routing.passed_over", "unexplained fenced"),
];

/// Notes the path to each key and each plain value, since a variant is written as one or the other.
fn note_paths(value: &Value, path: String, paths: &mut BTreeSet<String>) {
    match value {
        Value::Array(items) => items.iter().for_each(|item| note_paths(item, path.clone(), paths)),
        Value::Object(fields) => {
            fields.iter().for_each(|(key, field)| note_paths(field, format!("{path}.{key}"), paths));
        }
        Value::String(text) => _ = paths.insert(format!("{path}.{text}")),
        plain => _ = paths.insert(format!("{path}.{plain}")),
    }
    paths.insert(path);
}

#[test]
fn the_corpus_holds_every_variant() {
    let corpus = Corpus::in_folder();
    let mut paths = BTreeSet::new();
    for run in &corpus.runs {
        for commit in commits(&corpus.harness.read(&run.export)) {
            note_paths(&commit, String::new(), &mut paths);
        }
    }
    assert_eq!(EVENTS.split_whitespace().count(), 40);
    assert_eq!(COMMANDS.split_whitespace().count(), 22);

    let mut wanted = vec![(".events".to_owned(), EVENTS), (".command".to_owned(), COMMANDS)];
    wanted.extend(NESTED.iter().map(|(place, variants)| (format!(".events.{place}"), *variants)));
    let missing: Vec<_> = wanted
        .iter()
        .flat_map(|(place, variants)| variants.split_whitespace().map(move |name| format!("{place}.{name}")))
        .filter(|path| !paths.contains(path))
        .collect();
    assert!(missing.is_empty(), "{missing:#?}");
}
