//! The README's first command, and the examples on the reference pages. `guides` runs the README's other commands.

use crate::harness::{Harness, Said};

const README: &str = include_str!("../../../README.md");

/// A git repository that holds the example workflows.
fn checkout() -> Harness {
    let harness = Harness::new();
    let script = r#"mkdir fixtures && cp -r "$0/../fixtures/workflows" fixtures && seq 9 | xargs touch &&
        git init -q && git add . && git -c user.name=ops -c user.email=ops@example.com commit -qm Start"#;
    Said::by(harness.program("sh").args(["-c", script, env!("CARGO_MANIFEST_DIR")])).exits(0);
    harness
}

#[test]
fn the_first_command_fails_recovers_and_reports() {
    let words = README.lines().find_map(|line| line.strip_prefix("cargo run -q -- ")).unwrap();
    let said = checkout().recoup(words).exits(0).says("log  failed").says("summary  not accepted");
    assert!(said.stdout.starts_with("Lines changed in 1 commit"), "{}", said.stdout);
    assert_eq!(said.stdout.lines().count(), 6);
}

/// Runs each `$` line of a page. It must exit as its comment says, and print the lines below it.
pub fn follow(harness: &Harness, page: &str) {
    let tour: String =
        page.split("```console").skip(1).map(|rest| rest.split("```").next().unwrap()).collect();
    for stop in tour.split("\n$ ").skip(1) {
        let (command, shown) = stop.split_once('\n').unwrap_or((stop, ""));
        let code = command.split_once("# exits ").map_or(0, |(_, code)| code.parse().unwrap());
        let said = Said::by(harness.program("sh").args(["-c", command])).exits(code);
        shown.split(['\n', '…']).map(str::trim).fold(said, Said::says);
    }
}

#[test]
fn each_workflow_in_the_manual_is_valid() {
    let examples: Vec<_> = include_str!("../../../docs/workflows.md").split("```toml").skip(1).collect();
    assert!(!examples.is_empty());
    for example in examples {
        Harness::with(example.split("```").next().unwrap()).recoup("check flow.toml").exits(0);
    }
}

#[test]
fn the_cards_in_the_manual_are_valid() {
    let example = include_str!("../../../docs/engines.md").split("```toml").nth(1).unwrap();
    let harness = Harness::new();
    harness.write("engines.toml", example.split("```").next().unwrap());
    harness.recoup("engines").exits(0).says("./ask-local-model.sh (not installed)").says("lacks vision");
}
