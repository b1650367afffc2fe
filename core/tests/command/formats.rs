//! What each format version stored. These fixtures are never made again: a later release must open them.

use crate::desk::{Desk, Said};

/// The ledger has `done`, which completed; `parked`, at a data gap; the job `job`; and `pruned`.
fn format_1() -> Desk {
    let (desk, folder) = (Desk::new(), concat!(env!("CARGO_MANIFEST_DIR"), "/../fixtures/formats/1"));
    Said::by(desk.program("sh").args(["-c", r#"tar -xzf "$0/ledger.tar.gz" && cp "$0"/*.jsonl ."#, folder]))
        .exits(0);
    desk
}

#[test]
fn a_ledger_of_format_1_opens_whole_and_resumes() {
    let desk = format_1();
    desk.recoup("fsck").exits(0).says("sound: 3 runs");
    assert_eq!(desk.recoup("resume done").exits(0).stdout, "ann picks 12\n");
    assert_eq!(desk.recoup("export done").exits(0).stdout, desk.read("done.jsonl"));
    desk.recoup("status pruned").exits(2).says("its id stays taken");
    desk.recoup("logs job").exits(0).says("out of order");
    assert_eq!(
        desk.recoup("respond parked:1 provide line=1999 --resume").exits(0).stdout,
        "bob picks 1999\n"
    );
    desk.recoup("status parked").exits(0).says("45 attempts");
    desk.recoup("replay --all").exits(0).says("3 runs");
}

#[test]
fn an_export_and_a_reroute_record_of_format_1_replay() {
    let desk = format_1();
    desk.recoup("replay done.jsonl").exits(0).says("it is completed");
    desk.recoup("replay job.jsonl").exits(0).says("2 attempts of job");
}
