//! A real full disk: a small tmpfs, in a mount namespace that only the test's own processes see.

use crate::audit::{PAYMENT, each, harness_with, recover};
use crate::harness::{Harness, Said};

/// `sh fill KIB` leaves that much room on the disk.
const FILL: &str = "head -c 4M /dev/zero > disk/filler 2> /dev/null; truncate -s -$1K disk/filler";

/// Runs `demo` on the disk, after `before`. The ledger is then carried to where there is room.
fn on_a_small_disk(harness: &Harness, before: &str) -> Said {
    harness.write("fill", FILL);
    let script = format!(
        "mkdir disk && mount -t tmpfs -o size=3m tmpfs disk || exit 99
        export RECOUP_LEDGER=disk/ledger
        {before}
        recoup run flow.toml --id demo
        status=$?
        cp -a disk/ledger roomy
        exit $status"
    );
    Said::by(harness.program("unshare").args(["--map-root-user", "--mount", "sh", "-c", &script]))
}

#[test]
#[ignore = "needs unshare, and leave to make a user namespace"]
fn a_full_disk_exits_4_and_the_run_resumes_once_there_is_room() {
    let rooms = [0, 4, 8, 12, 16, 20, 24, 28, 32, 40, 48, 256, 516, 524, 532, 540];
    let makes = "recoup run other.toml > /dev/null 2>&1";
    let cases: Vec<_> =
        rooms.iter().map(|room| ("", *room)).chain(rooms[..6].iter().map(|room| (makes, *room))).collect();
    each(&cases, |(first, room)| {
        let harness = harness_with(PAYMENT);
        harness.write("other.toml", "step = [{ name = 'first', run = 'true' }]");
        let said = on_a_small_disk(&harness, &format!("{first}\nsh fill {room}"));
        if said.code != Some(0) || *room <= 8 {
            said.exits(4).says("the ledger cannot be used").says("No space left on device");
        }
        recover(&harness, "roomy");
    });
}

#[test]
#[ignore = "needs unshare, and leave to make a user namespace"]
fn a_step_that_fills_the_disk_is_not_followed_by_the_next() {
    let harness =
        harness_with(&PAYMENT.replace("seq 2000", "[ $RECOUP_ATTEMPT = 1 ] && sh fill 0; seq 2000"));
    on_a_small_disk(&harness, "").exits(4).says("No space left on device");
    assert_eq!(harness.lines("ran"), ["demo big 1"]);
    recover(&harness, "roomy");
    assert_eq!(harness.lines("ran"), ["demo big 1", "demo big 2", "demo pay 1"]);
}
