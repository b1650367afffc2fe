//! Secrets stay out of all that is recorded, shown and signalled.

use crate::harness::{Harness, Said};

const WORKFLOW: &str = r#"
budget = { attempts = 1, iterations = 1, backoff = "1ms" }
tier = [{ notify = "cat >> signals; echo $API_TOKEN >&2; exit 1" }]

[[step]]
name = "book"
run = "true"
compensate = "sh leak >&2; exit 1"

[[step]]
name = "work"
run = '''
case $RECOUP_ATTEMPT in
  1) sh leak >&2; exit 1 ;;
  2) printf '{"failure": {"message": "%s", "signature": "%s", "state": "%s"}}' "$(sh leak)" "$(sh leak)" "$(sh leak)" > $RECOUP_RESULT ;;
  3) printf '{"%s": 1}' "$(sh leak)" > $RECOUP_RESULT ;;
esac'''
verify = "sh leak; exit 1"
"#;

#[test]
fn no_secret_is_recorded_shown_or_signalled() {
    let harness = Harness::with(WORKFLOW);
    harness.write("leak", "echo $API_TOKEN $RECOUP_INPUT_PASSWORD $RECOUP_INPUT_SSH_KEY $RECOUP_INPUT_DB");
    let mut shown = String::new();
    for (words, code) in [
        ("run flow.toml --id demo --input password=hush-input --input db=pg://app:hush-url@db/x", 3),
        ("respond demo:1 provide ssh_key=hush-provided --note was:hush-provided --resume", 3),
        ("respond demo:2 retry --note hush-env,hush-input --resume", 3),
        ("respond demo:3 fixed rotated hush-env and hush-input --resume", 3),
        ("respond demo:3 fixed rotated hush-env and hush-input", 0),
        ("inbox", 0),
        ("inbox --json", 0),
        ("status demo --json", 0),
        ("respond demo:4 reject --resume", 1),
        ("history demo", 0),
        ("history demo --json", 0),
        ("export demo", 0),
    ] {
        let said = Said::by(harness.command(words).env("API_TOKEN", "hush-env")).exits(code);
        shown += &(said.stdout + &said.stderr);
    }
    for text in [shown, harness.read("signals")] {
        assert!(text.contains("[secret] [secret] [secret] pg://app:[secret]@db/x"), "{text}");
        assert_eq!(text.lines().find(|line| line.contains("hush")), None);
    }
}

#[test]
fn an_artifact_is_not_altered_and_is_not_in_the_export() {
    let harness = Harness::with("step = [{ name = 'echo', run = 'echo $RECOUP_INPUT_TOKEN' }]");
    assert_eq!(harness.recoup("run flow.toml --id demo --input token=hush-input").stdout, "hush-input\n");
    assert!(!harness.recoup("export demo").exits(0).stdout.contains("hush"));
}

#[test]
fn the_ledger_is_private_and_ignores_itself() {
    use std::os::unix::fs::PermissionsExt;
    let harness = Harness::with("step = [{ name = 'work', run = 'true' }]");
    harness.run().exits(0);
    assert_eq!(harness.path(".recoup").metadata().unwrap().permissions().mode() & 0o777, 0o700);
    assert_eq!(harness.read(".recoup/.gitignore"), "*\n");
}

#[test]
fn a_secret_that_an_artifact_carries_is_masked_at_later_steps_and_in_a_failed_signal() {
    let harness = Harness::with(
        r#"budget.attempts = 1
        tier = [{ notify = "cat carried >&2; exit 1" }]
        budget.backoff = "1ms"
        step = [
            { name = "login", run = "[ $RECOUP_INPUT_TOKEN ] && echo Bearer $RECOUP_INPUT_TOKEN | tee carried" },
            { name = "use", run = "cat $RECOUP_ARTIFACTS/login >&2; exit 1" },
        ]"#,
    );
    harness.run().exits(3);
    harness.recoup("respond demo:1 provide token=hush-provided --resume").exits(3);
    harness.recoup("respond demo:2 instruct not hush-provided").exits(0);
    let history =
        harness.recoup("history demo").says("notification failed: Bearer [secret]").says("not [secret]");
    let shown = history.stdout + &harness.recoup("export demo").stdout + &harness.recoup("logs demo").stdout;
    assert!(!shown.contains("hush"), "{shown}");
}

#[test]
fn an_approval_is_masked_for_whoever_looks_and_later_steps_get_it_whole() {
    let harness = Harness::with(
        r#"tier = [{ notify = "cat >> signals" }]
        step = [
            { name = "plan", run = "echo $GH_PAT 'f(password=password)'; printf me:$GH_PAT | base64; grep -o 'hush.*d' engines.toml" },
            { name = "ask", approval = "Go on?" },
            { name = "keep", run = "cp $RECOUP_ARTIFACTS/ask kept" },
            { name = "work", engine = "a", brief = "Use hush-env1.", needs = ["plan", "keep"] },
        ]"#,
    );
    harness.write("engines.toml", "engine.a = { run = 'tee brief', env = { ANY = 'hush-card' } }");
    let with_secret = |words| Said::by(harness.command(words).env("GH_PAT", "hush-env1"));
    let said = with_secret("run flow.toml --id demo").exits(3);
    let masked = "[secret] f(password=password)\nbWU6[secret]\n[secret]";
    assert_eq!(harness.gate()["artifacts"]["plan"], format!("{masked}\n"));
    let shown = said.stdout + &said.stderr + &harness.read("signals") + &harness.recoup("inbox").stdout;
    assert!(!shown.contains("hush"), "{shown}");

    with_secret("respond demo:1 approve --resume").exits(0);
    assert!(harness.read("kept").contains("hush-env1"));
    let brief = harness.read("brief");
    assert!(brief.starts_with("Use [secret].") && !brief.contains("hush"), "{brief}");
    assert!(brief.contains(&format!("{masked} (whole in $RECOUP_ARTIFACTS/plan)")), "{brief}");
    harness.recoup("replay demo").exits(0);
    harness.recoup("fsck").exits(0);
}

#[test]
fn a_gate_masks_a_secret_that_was_provided_to_another_step() {
    let harness = Harness::with(
        "budget.attempts = 1
        step = [
            { name = 'a', run = '[ $RECOUP_INPUT_TOKEN ]' },
            { name = 'b', run = 'echo $RECOUP_INPUT_URL >&2; exit 1', needs = [] },
        ]",
    );
    harness.recoup("run flow.toml --id demo --jobs 1 --input url=x/hush-later").exits(3);
    let gates = harness.recoup("inbox --json").json();
    let gate = gates.as_array().unwrap().iter().find(|gate| gate["step"] == "a").unwrap();
    harness.recoup(&format!("respond {} provide token=hush-later", gate["id"].as_str().unwrap())).exits(0);
    let gate = harness.gate();
    assert_eq!(gate["inputs"]["url"], "x/[secret]");
    assert!(!gate.to_string().contains("hush"), "{gate}");
}

#[test]
fn logs_mask_a_secret_in_an_artifact_for_a_reader_who_does_not_know_it() {
    let harness = Harness::with("step = [{ name = 'a', run = 'echo is $STRIPE_KEY' }]");
    Said::by(harness.command("run flow.toml --id demo").env("STRIPE_KEY", "sk_live_abcdef123")).exits(0);
    harness.recoup("logs demo").exits(0).says("is [secret]");
}
