//! Workflow files as people write and save them.

use crate::harness::Harness;

const STEP: &str = "[[step]]\nname = \"a\"\nrun = \"touch ran\"\n";

#[test]
fn each_mistake_points_at_its_line_before_anything_runs() {
    let endings = [
        "atempts = 2",
        "attempts = 0",
        "timeout = 30",
        "timeout = \"soon\"",
        "timeout = [\"5m\", \"1m\"]",
        "irreversible = \"yes\"",
        "generations = 2",
        "approval = \"Go on?\"",
        "verify = \"unclosed",
        "needs = [\"build\"]\n[[step]]\nname = \"build\"\nrun = \"true\"",
        "[[step]]\nname = \"a\"\nrun = \"true\"",
        "[[step]]\nname = \"b\"\nrun = \"true\"\nneeds = [\"A\"]",
        "[[step]]\nname = \"b c\"\nrun = \"true\"",
        "[[step]]\nname = \"b\"",
        "[[step]]\nrun = \"true\"",
        "[[step]]\nname = \"b\"\nworkflow = \"flow.toml\"",
        "[[step]]\nname = \"b\"\nworkflow = \"absent.toml\"",
        "[[step]]\nname = \"b\"\nworkflow = \"inner.toml\"",
        "[budget]\ncost = -1",
        "[[steps]]",
    ];
    let harness = Harness::new();
    harness.write("inner.toml", format!("{STEP}[budget]\nattempts = 9\n"));
    let errors = endings.map(|ending| {
        harness.write("flow.toml", format!("{STEP}{ending}\n"));
        harness.run().exits(2).stderr
    });
    assert!(!harness.has("ran") && !harness.has(".recoup"));
    insta::assert_snapshot!(harness.steady(&errors.join("\n")));
}

#[test]
fn what_is_no_workflow_at_all_is_refused() {
    let harness = Harness::new();
    for (content, cause) in [
        (Vec::new(), "there is no step"),
        (b"\xff\xfen\0a\0".to_vec(), "UTF-8"),
        ("name =\u{a0}'flow'".into(), "U+00A0"),
        ("name\u{a0}= 'flow'".into(), "U+00A0"),
        (vec![b'#'; (4 << 20) + 1], "limit of 4 MiB"),
        (format!("a = {}", "[".repeat(10_000)).into(), "valid TOML"),
    ] {
        harness.write("flow.toml", content);
        harness.recoup("check flow.toml").exits(2).says(cause);
    }
    harness.recoup("check absent.toml").exits(2).says("cannot read absent.toml");
    harness.recoup("check .").exits(2).says("cannot read");
}

#[test]
fn no_cut_or_changed_file_panics() {
    let whole = "\u{feff}budget.timeout = '1h'\r\ntier = [{ wait = '1m' }]\n[[step]]\nname = '注文'\nrun = ['é']\n\
                 timeout = ['1s', '2s']\n[[step]]\nname = 'b'\nforeach = '注文'\napproval = \"\\u00e9\"\n";
    let harness = Harness::new();
    let mut refused = 0;
    for (at, _) in whole.char_indices() {
        let (start, end) = whole.split_at(at);
        for rest in ["", ".x", "\r", "\0", "\t注", "{", "'", "9e999"] {
            harness.write("flow.toml", [start, rest, if rest.is_empty() { "" } else { end }].concat());
            if let Err(error) = recoup::workflow::Workflow::read(harness.path("flow.toml")) {
                assert!(error.to_string().contains("flow.toml"), "{error}");
                refused += 1;
            }
        }
    }
    assert!(refused > whole.len());
}

#[test]
fn a_file_saved_on_windows_and_in_another_script_runs() {
    let text = "\u{feff}[[step]]\nname = '注文'\nrun = '''\necho \\\n  हिन्दी\necho $RECOUP_STEP\n'''\n";
    let harness = Harness::with(&text.replace('\n', "\r\n"));
    assert_eq!(harness.recoup("run flow.toml --id हिन्दी").exits(0).stdout, "हिन्दी\n注文\n");
    harness.recoup("status हिन्दी").exits(0).says("注文  completed");
}

#[test]
fn check_gives_the_most_that_can_run_with_no_say() {
    let harness = Harness::with(
        "step = [
            { name = 'draft', run = 'true', verify = 'true' },
            { name = 'build', workflow = 'inner.toml' },
            { name = 'each', foreach = 'draft', run = 'true', attempts = 2 },
        ]",
    );
    harness.write("inner.toml", STEP);
    insta::assert_snapshot!(harness.recoup("check flow.toml").exits(0).stdout);
}

#[test]
fn a_variable_that_the_workflow_needs_is_asked_for_before_anything_is_charged() {
    let harness = Harness::with(&format!("env = ['REGION']\n{STEP}"));
    harness.run().exits(2).says("REGION");
    harness.recoup("status demo").exits(2);
}
