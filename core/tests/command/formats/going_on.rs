//! The unfinished runs of format 1 go on, with the budgets that they had left and the keys that they had.

use super::{Corpus, FORMAT_1, corpus_file, hashes};
use crate::harness::Said;
use std::process::Command;

/// Where the corpus was recorded. A run needs its folder to exist, and writes nothing there.
const RECORDED_IN: &str = "/tmp/recoup-format-1";

/// A run; the gate and response that it needs each time that it stops; what then runs; and its result.
///
/// What runs is a step, its attempt, its key, and any item and provided orders. The key is the start of
/// one in `steps.log`, or `new` if the run never had it.
type Case = (&'static str, &'static [&'static str], &'static [&'static str], Option<&'static str>);

const REJECTED: Option<&str> = None;

/// Each still waits when it is resumed, until its gates are answered.
const AT_GATES: &[Case] = &[
    ("transient", &["1 retry", "2 retry"], &["work 4 f9ad0cab", "work 5 f9ad0cab"], Some("one")),
    ("reloaded", &["1 retry", "2 retry"], &["work 4 1d7fb184", "work 5 1d7fb184"], Some("edited\none")),
    ("ladder", &["1 retry", "2 retry"], &["work 2 32b58335", "work 3 32b58335"], Some("worked")),
    ("gap", &["1 provide orders=12"], &["work 2 new 12", "last 1 new"], Some("12")),
    ("timeout", &["1 fixed faster"], &["work 3 38880d85"], Some("in time")),
    ("deterministic", &["1 fixed installed"], &["work 2 4bd87eef"], Some("mended")),
    ("past-deadline", &["1 retry"], &["work 2 b53483b2"], Some("at last")),
    ("doubt", &["1 fixed nothing-landed"], &["pay 2 d080b724"], Some("paid")),
    ("approval", &["1 approve"], &["pay 1 new"], Some("paid 5")),
    (
        "undo",
        &["1 reject"],
        &["pay 1 3066663f", "pay 2 3066663f", "mail 1 b94e36e9", "mail 2 b94e36e9", "book 1 5806da66"],
        REJECTED,
    ),
    ("cost", &["1 grant 5"], &["draft 1 8d53095a"], Some("3")),
    ("breaker", &["1 fixed restarted"], &["sub/work 3 5b77e599"], Some(r#"{"work":"up\n"}"#)),
    ("generations", &["1 retry"], &["sub/work 3 17192a0b"], Some(r#"{"work":"through\n"}"#)),
    ("kept", &["1 retry"], &["sub/mail 2 0ce4d17e"], Some(r#"{"mail":"sent\n","pay":"paid\n"}"#)),
    (
        "foreach",
        &["2 retry", "1 provide orders=12"],
        &["bill/4 4 8d9ae5ad cy", "bill/2 2 new bob 12"],
        Some(r#"["ann","bob12","ann","cy"]"#),
    ),
    (
        "nested",
        &["2 fixed installed", "3 fixed installed"],
        &["sub/bill/3 3 ca7a31f7 cy", "sub/bill/2 4 ce68be18 bob 7", "sub/total 2 a9f53fa0"],
        Some(r#"{"bill":["ann","bob7","cy"],"list":"ann\nbob\ncy\n","total":"done"}"#),
    ),
    ("generated", &["1 provide orders=12"], &["plan/new 2 new 12"], Some(r#"{"new":"planned"}"#)),
    ("long", &["1 provide orders=12"], &["work 2 new 12"], Some("540000 ff 00 fe 40")),
    // Between the two responses, it waits 12 times for an engine that is exhausted.
    (
        "engine",
        &["1 retry", "2 retry"],
        &[
            "ask 3 4cf4d6cb",
            "ask 4 4cf4d6cb",
            "ask 5 4cf4d6cb",
            "ask 6 4cf4d6cb",
            "ask 7 4cf4d6cb",
            "ask 8 4cf4d6cb",
            "ask 9 4cf4d6cb",
            "ask 10 4cf4d6cb",
            "ask 11 4cf4d6cb",
            "ask 12 4cf4d6cb",
            "ask 13 4cf4d6cb",
            "ask 14 4cf4d6cb",
            "ask 15 4cf4d6cb",
            "ask 16 4cf4d6cb",
        ],
        Some("hello"),
    ),
    ("engine-landed", &["1 fixed undone"], &["ask 2 3f29d49b"], Some("hello")),
];

/// Each has a response that no driver has yet acted on.
const ANSWERED: &[Case] = &[
    ("answered-retry", &["2 retry"], &["work 4 679ac825", "work 5 679ac825"], Some("one")),
    ("answered-provide", &[], &["work 2 new 12", "last 1 new"], Some("12")),
    ("answered-gap", &[], &["last 1 new"], Some("null")),
    ("answered-instruct", &[], &["work 2 new"], Some("mended")),
    ("answered-fixed", &[], &["sub/work 3 6662f877"], Some(r#"{"work":"up\n"}"#)),
    ("answered-approve", &[], &["pay 1 new"], Some("paid 5")),
    ("answered-grant", &[], &["draft 1 d2c80905"], Some("3")),
    ("doubt-instruct", &[], &["pay 2 248a748e"], Some("paid")),
    ("doubt-provide", &[], &["pay 2 2f9ca056 12"], Some("paid")),
    ("doubt-fixed", &[], &["pay 2 756b0646"], Some("paid")),
    ("doubt-confirm", &[], &[], Some("receipt-7")),
    (
        "compensating",
        &[],
        &["pay 1 60e4b812", "pay 2 60e4b812", "mail 1 ec305ce3", "mail 2 ec305ce3", "book 1 40f3e742"],
        REJECTED,
    ),
];

/// Each lost its driver, and the attempt that was running stays spent.
const CUT_SHORT: &[Case] = &[
    ("killed", &["1 retry"], &["work 2 e7b1fe8b", "work 3 e7b1fe8b", "work 4 e7b1fe8b"], Some("worked")),
    ("interrupted", &["1 retry"], &["work 2 f5b03ad9", "work 3 f5b03ad9", "work 4 f5b03ad9"], Some("worked")),
    ("backoff", &["1 retry"], &["work 2 0f6d1ac1", "work 3 0f6d1ac1", "work 4 0f6d1ac1"], Some("worked")),
    ("killed-payment", &["1 confirm receipt-7"], &[], Some("receipt-7")),
    (
        "killed-foreach",
        &[],
        &[r#"bill/2 2 fa860de0 {"id":"bob"}"#, r#"bill/3 1 new {"id":"cy"}"#],
        Some(r#"["billed","billed","billed"]"#),
    ),
    (
        "killed-undo",
        &[],
        &["pay 2 8978681f", "mail 1 2a59ff1d", "mail 2 2a59ff1d", "book 1 3581db71"],
        REJECTED,
    ),
    // Its folder no longer holds the workflow files, so the lost engine may have changed it.
    ("engine-killed", &["1 fixed nothing-landed"], &["ask 2 f6af533f"], Some("hello")),
];

/// These began in PostgreSQL, and have a snapshot and a lease there.
const ON_THE_SERVER: &[Case] = &[
    ("pg-long", &["1 provide orders=12"], &["work 2 new 12"], Some("540000 ff 00 fe 40")),
    ("pg-killed", &["1 fixed nothing-landed"], &["pay 2 f08e3e20"], Some("paid")),
];

impl Corpus {
    /// A command under which the recorded steps can run, and log to the harness's file of this name.
    fn driver(&self, words: &str, log: &str) -> Command {
        for folder in ["flows", "jobs/empty"] {
            std::fs::create_dir_all(format!("{RECORDED_IN}/{folder}")).unwrap();
        }
        let mut command = self.harness.command(words);
        command.env("STEP", format!("{FORMAT_1}/recorder/step.sh")).env("STEP_LOG", self.harness.path(log));
        command
    }

    /// What has run since the recording, as a [`Case`] has it.
    fn ran(&self, run: &str) -> Vec<String> {
        let recorded = corpus_file("steps.log");
        let shorten = |line: &String| {
            let mut words: Vec<_> = line.split(' ').skip(1).collect();
            words[2] = if recorded.contains(words[2]) { &words[2][..8] } else { "new" };
            words.join(" ")
        };
        self.harness.lines(run).iter().map(shorten).collect()
    }

    fn go_on(&self, &(run, responses, ran, result): &Case) {
        eprintln!("going on with {run}");
        let resume = || Said::by(&mut self.driver(&format!("resume {run}"), run));
        for response in responses {
            resume().exits(3);
            self.harness.recoup(&format!("respond {run}:{response}")).exits(0);
        }
        match result {
            Some(result) => assert_eq!(resume().exits(0).stdout.trim(), result),
            None => _ = resume().exits(1),
        }
        let mut logged = self.ran(run);
        // Its two items run at once.
        if run == "killed-foreach" {
            logged.sort();
        }
        assert_eq!(logged, ran);
        self.assert_went_on(run, if result.is_some() { "completed" } else { "rejected" });
    }

    /// Asserts that new commits follow the recorded ones, and that they replay together.
    fn assert_went_on(&self, id: &str, status: &str) {
        let run = self.runs.iter().find(|run| run.id == id).unwrap();
        let export = self.export_keeps_hashes(run);
        assert!(hashes(&export).len() > run.commits);
        self.harness.write("again.jsonl", export);
        assert_eq!(self.harness.recoup("replay again.jsonl --json").exits(0).json()["status"], status);
    }

    fn go_on_with(&self, cases: &[Case]) {
        cases.iter().for_each(|case| self.go_on(case));
        self.harness.recoup("fsck").exits(0);
    }

    fn cost(&self, run: &str) -> f64 {
        self.harness.recoup(&format!("status {run} --json")).exits(0).json()["cost"].as_f64().unwrap()
    }
}

#[test]
fn runs_at_gates_go_on() {
    for corpus in Corpus::on_both_stores() {
        corpus.go_on_with(AT_GATES);
        assert_eq!(corpus.cost("cost"), 2.25);
    }
}

#[test]
fn answered_runs_go_on() {
    for corpus in Corpus::on_both_stores() {
        corpus.go_on_with(ANSWERED);
    }
}

#[test]
fn runs_that_were_cut_short_go_on() {
    for corpus in Corpus::on_both_stores() {
        corpus.go_on_with(CUT_SHORT);
        // Four attempts cost 0.50 each. The lost one had only written that in its result file,
        // which a ledger in PostgreSQL keeps on the driver's machine and so not in its dump.
        assert_eq!(corpus.cost("killed"), if corpus.database.is_some() { 1.5 } else { 2.0 });
    }
}

#[test]
fn runs_that_began_in_postgres_go_on() {
    let Some(corpus) = Corpus::in_postgres() else { return };
    corpus.go_on_with(ON_THE_SERVER);
}

#[test]
fn a_killed_job_goes_on_to_its_next_engine() {
    for corpus in Corpus::on_both_stores() {
        let mut dispatch =
            corpus.driver("dispatch Hello --job job-killed --engine hangs,good --json", "job-killed");
        dispatch.arg("--engines").arg(format!("{FORMAT_1}/recorder/flows/engines.toml"));
        let job = Said::by(dispatch.current_dir(format!("{RECORDED_IN}/jobs/empty"))).exits(0).json();
        assert_eq!(job["chain"][0]["ending"], "died");
        assert_eq!(job["chain"][1]["engine"], "good");
        assert_eq!(corpus.ran("job-killed"), ["job 2 8825b80c"]);
        corpus.assert_went_on("job-killed", "completed");
        corpus.harness.recoup("fsck").exits(0);
    }
}

#[test]
fn every_unfinished_run_has_a_case() {
    let cases = [AT_GATES, ANSWERED, CUT_SHORT].concat();
    let unfinished = ["running", "escalated", "parked", "compensating"];
    for run in super::recorded("heads.txt", "exports") {
        // The package's own tests go on with the Python runs.
        let elsewhere = run.id.starts_with("py-") || run.id == "job-killed";
        let has_case = cases.iter().any(|case| case.0 == run.id);
        assert_eq!(has_case, unfinished.contains(&run.status.as_str()) && !elsewhere, "{}", run.id);
    }
}
