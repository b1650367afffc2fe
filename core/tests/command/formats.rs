//! What each format version stored. These fixtures are never made again: a later release must open them.

mod format_2;
mod going_on;
mod reading;
mod variants;

use crate::harness::{Harness, Said, one_in};
use recoup_testkit::postgres::{Server, psql, sql};
use serde_json::Value;
use std::process::Command;
use std::sync::LazyLock;
use std::sync::atomic::{AtomicU32, Ordering::Relaxed};

const FORMAT_1: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/../fixtures/formats/1");

/// A harness whose ledger is the corpus of format 1, with its exports and its backup unpacked beside it.
struct Corpus {
    harness: Harness,
    runs: Vec<Recorded>,
    /// The URL of its database, if it is in PostgreSQL.
    database: Option<String>,
}

/// A run as it stood when the corpus was recorded.
struct Recorded {
    id: String,
    status: String,
    commits: usize,
    head: String,
    /// Its recorded export, on the harness.
    export: String,
}

impl Corpus {
    fn in_folder() -> Self {
        let mut harness = Harness::new();
        let unpack = r#"for name in ledger backup exports; do tar -xzf "$0/corpus/$name.tar.gz"; done"#;
        Said::by(harness.program("sh").args(["-ec", unpack, FORMAT_1])).exits(0);
        harness.1 = Some(harness.path("ledger").display().to_string());
        Self { harness, runs: recorded("heads.txt", "exports"), database: None }
    }

    fn in_postgres() -> Option<Self> {
        if !cfg!(feature = "postgres") {
            return None;
        }
        let database = copy_of_the_recorded_database()?;
        let Self { mut harness, mut runs, .. } = Self::in_folder();
        harness.1 = Some(database.clone());
        runs.extend(recorded("postgres-heads.txt", "postgres-exports"));
        Some(Self { harness, runs, database: Some(database) })
    }

    fn on_both_stores() -> impl Iterator<Item = Self> {
        std::iter::once(Self::in_folder()).chain(std::iter::once_with(Self::in_postgres).flatten())
    }

    /// The runs that a test gives commands of their own.
    fn sample(&self) -> impl Iterator<Item = &Recorded> {
        self.runs.iter().step_by(one_in(10))
    }

    /// Asserts that a run's history begins with the recorded commits, and gives its export.
    #[track_caller]
    fn export_keeps_hashes(&self, run: &Recorded) -> String {
        let export = self.harness.recoup(&format!("export {} --history", run.id)).exits(0).stdout;
        let recorded = hashes(&self.harness.read(&run.export));
        assert_eq!((recorded.len(), recorded.last()), (run.commits, Some(&run.head)), "{}", run.id);
        assert!(hashes(&export).starts_with(&recorded), "{} has other hashes:\n{export}", run.id);
        export
    }
}

/// Gives its URL. The dump is restored only once, into the database that PostgreSQL copies to make a new one.
fn copy_of_the_recorded_database() -> Option<String> {
    static COPIES: AtomicU32 = AtomicU32::new(0);
    static SERVER: LazyLock<Option<Server>> = LazyLock::new(|| {
        let server = Server::start()?;
        let restore = r#"gzip -dc "$0/corpus/postgres.sql.gz" | "$1" -Xq -v ON_ERROR_STOP=1 "$2""#;
        Said::by(
            Command::new("sh").args(["-ec", restore, FORMAT_1]).arg(psql()).arg(server.url_of("template1")),
        )
        .exits(0);
        Some(server)
    });
    let server = SERVER.as_ref()?;
    let name = format!("corpus{}", COPIES.fetch_add(1, Relaxed));
    sql(&server.url(), &format!("create database {name}"));
    Some(server.url_of(&name))
}

fn corpus_file(name: &str) -> String {
    std::fs::read_to_string(format!("{FORMAT_1}/corpus/{name}")).unwrap()
}

fn recorded(heads: &str, exports: &str) -> Vec<Recorded> {
    let parse = |line: &str| {
        let fields: Vec<_> = line.split(' ').map(str::to_owned).collect();
        let [id, status, commits, head] = fields.try_into().unwrap();
        let export = format!("{exports}/{id}.jsonl");
        Recorded { id, status, commits: commits.parse().unwrap(), head, export }
    };
    corpus_file(heads).lines().map(parse).collect()
}

/// The lines of an export, less the head.
fn commits(export: &str) -> impl Iterator<Item = Value> {
    let lines = export.lines().map(|line| serde_json::from_str::<Value>(line).unwrap());
    lines.filter(|line| line.get("seq").is_some())
}

fn hashes(export: &str) -> Vec<String> {
    commits(export).map(|commit| commit["hash"].as_str().unwrap().to_owned()).collect()
}

/// The ledger has `done`, which completed; `parked`, at a data gap; the job `job`; and `pruned`.
fn format_1() -> Harness {
    let harness = Harness::new();
    Said::by(harness.program("sh").args([
        "-c",
        r#"tar -xzf "$0/ledger.tar.gz" && cp "$0"/*.jsonl ."#,
        FORMAT_1,
    ]))
    .exits(0);
    harness
}

#[test]
fn a_ledger_of_format_1_opens_whole_and_resumes() {
    let harness = format_1();
    harness.recoup("fsck").exits(0).says("sound: 3 runs");
    assert_eq!(harness.recoup("resume done").exits(0).stdout, "ann picks 12\n");
    assert_eq!(harness.recoup("export done").exits(0).stdout, harness.read("done.jsonl"));
    harness.recoup("status pruned").exits(2).says("its id cannot be used again");
    harness.recoup("logs job").exits(0).says("out of order");
    assert_eq!(
        harness.recoup("respond parked:1 provide line=1999 --resume").exits(0).stdout,
        "bob picks 1999\n"
    );
    harness.recoup("status parked").exits(0).says("45 attempts");
    harness.recoup("replay --all").exits(0).says("3 runs");
}

#[test]
fn an_export_and_a_reroute_record_of_format_1_replay() {
    let harness = format_1();
    harness.recoup("replay done.jsonl").exits(0).says("it is completed");
    harness.recoup("replay job.jsonl").exits(0).says("2 attempts of job");
}

#[test]
fn a_ledger_is_marked_with_the_new_format_by_its_first_commit_and_not_by_a_look() {
    for Corpus { harness, database, .. } in Corpus::on_both_stores() {
        let format = || match &database {
            Some(url) => sql(url, "select format from recoup_ledger"),
            None => harness.read("ledger/format").replace("recoup ledger ", "").trim().to_owned(),
        };
        for words in ["list", "inbox", "status approval", "export approval"] {
            harness.recoup(words).exits(0);
        }
        assert_eq!(format(), "1");
        harness.recoup("respond approval:1 approve").exits(0);
        assert_eq!(format(), "2");
        harness.recoup("respond doubt:1 instruct again").exits(2).says("it offers confirm, fixed, reject");
    }
}

/// `items.sh` made this ledger. Its run billed ash, elm and oak by their places, and elm's reply was lost.
#[test]
fn items_that_format_1_knew_by_place_keep_their_keys_when_the_list_changes() {
    let harness = Harness::new();
    let unpack = r#"mkdir -p /tmp/recoup-format-1/items && tar -xzf "$0/items.tar.gz""#;
    Said::by(harness.program("sh").args(["-c", unpack, FORMAT_1])).exits(0);
    let mut resume = harness.command("respond items:1 retry --resume");
    Said::by(resume.env("LIST", "yew oak elm").env("BANK", harness.path("bank"))).exits(0);
    let mut billed: Vec<_> = harness.lines("bank").iter().map(|line| line[33..].to_owned()).collect();
    billed.sort();
    assert_eq!(billed, ["sub/bill/1 ash", "sub/bill/2 elm", "sub/bill/3 oak", "sub/bill/4 yew"]);
}
