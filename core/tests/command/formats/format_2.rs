//! The stored ledger of format 2 opens whole and goes on, from each of its copies.

use crate::harness::{Harness, Said};
use recoup_testkit::postgres::{Server, psql};

const FORMAT_2: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/../fixtures/formats/2");

fn stored(name: &str) -> String {
    std::fs::read_to_string(format!("{FORMAT_2}/{name}")).unwrap()
}

fn opens_whole_and_goes_on(harness: &Harness) {
    harness.recoup("fsck").exits(0).says("sound: 4 runs");
    for head in stored("heads.jsonl").lines() {
        let run =
            serde_json::from_str::<serde_json::Value>(head).unwrap()["run"].as_str().unwrap().to_owned();
        assert_eq!(harness.recoup(&format!("export {run}")).exits(0).stdout.lines().last(), Some(head));
    }
    assert_eq!(harness.recoup("export done").stdout, stored("done.jsonl"));
    harness.recoup("status pruned").exits(2).says("its id cannot be used again");
    harness.recoup("token list").exits(0).says("ana");
    harness.recoup("pool list").exits(0).says("shared");

    std::fs::create_dir_all("/tmp/recoup-format-2/flows").unwrap();
    let drive = |words: &str| Said::by(harness.command(words).env("STEP_LOG", harness.path("steps")));
    drive("send listening payment 12.00 --resume").exits(3);
    assert_eq!(drive("respond listening provide amount=3 --resume").exits(0).stdout, "2000 12.00\n");
    assert_eq!(harness.lines("steps"), ["listening paid"]);
    harness.recoup("replay --all").exits(0).says("4 runs");
}

#[test]
fn its_folder_opens_with_its_index_and_from_sled_alone() {
    for removal in ["true", "rm -r ledger/index"] {
        let mut harness = Harness::new();
        let unpack = format!(r#"tar -xzf "$0/ledger.tar.gz" && {removal}"#);
        Said::by(harness.program("sh").args(["-c", &unpack, FORMAT_2])).exits(0);
        harness.1 = Some(harness.path("ledger").display().to_string());
        opens_whole_and_goes_on(&harness);
    }
}

#[test]
fn its_database_opens() {
    let Some(server) = cfg!(feature = "postgres").then(Server::start).flatten() else { return };
    let mut harness = Harness::new();
    let restore = r#"gzip -dc "$0/postgres.sql.gz" | "$1" -Xq -v ON_ERROR_STOP=1 "$2""#;
    Said::by(harness.program("sh").args(["-ec", restore, FORMAT_2]).arg(psql()).arg(server.url())).exits(0);
    harness.1 = Some(server.url());
    opens_whole_and_goes_on(&harness);
}

#[test]
fn its_export_replays() {
    Harness::new().recoup(&format!("replay {FORMAT_2}/done.jsonl")).exits(0).says("it is completed");
}
