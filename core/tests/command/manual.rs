//! What is generated from the code. `RECOUP_UPDATE_DOCS=1` writes the files again.

use crate::harness::{Harness, Said};

#[track_caller]
fn is_current(file: &str, generated: &str) {
    let path = format!("{}/../docs/{file}", env!("CARGO_MANIFEST_DIR"));
    if std::env::var_os("RECOUP_UPDATE_DOCS").is_some() {
        std::fs::write(&path, generated).unwrap();
    }
    assert!(
        std::fs::read_to_string(path).unwrap() == generated,
        "docs/{file} is stale; test with RECOUP_UPDATE_DOCS=1"
    );
}

#[test]
fn the_reference_is_the_commands_own_help() {
    let harness = Harness::new();
    let top = harness.recoup("--help").exits(0).stdout;
    let commands = top
        .lines()
        .skip_while(|line| *line != "Commands:")
        .skip(1)
        .map_while(|line| line.split_whitespace().next());
    let mut page =
        format!("# Command reference\n\nThis page is generated from `recoup help`.\n\n```text\n{top}```\n");
    for command in commands.filter(|command| *command != "help") {
        let help = harness
            .recoup(&format!("help {command}"))
            .exits(0)
            .stdout
            .replace("Options:\n  -h, --help  Print help\n", "");
        page += &format!(
            "\n## {command}\n\n```text\n{}\n```\n",
            help.split("Global options:").next().unwrap().trim_end()
        );
    }
    is_current("reference.md", &page);
}

#[test]
fn the_schemas_are_the_parsers_own_keys() {
    for kind in ["workflow", "engines"] {
        is_current(
            &format!("{kind}.schema.json"),
            &Harness::new().recoup(&format!("schema {kind}")).exits(0).stdout,
        );
    }
}

#[test]
fn bash_completes_commands_and_responses() {
    let script = r#"source <(recoup completions bash); COMP_WORDS=("$@"); COMP_CWORD=$(($# - 1)); _recoup recoup "${@: -1}" "${@: -2:1}"; echo "${COMPREPLY[@]}""#;
    for (typed, offered) in
        [(&["recoup", "wat"][..], "watch\n"), (&["recoup", "respond", "demo:1", "acc"], "accept-gap\n")]
    {
        assert_eq!(
            Said::by(Harness::new().program("bash").args(["-c", script, "bash"]).args(typed)).exits(0).stdout,
            offered
        );
    }
}
