//! The exact bytes of the types that this crate stores. Ledgers hold them, so none may change.

use super::{Bundle, Log, Summary, Undriven};
use crate::Error;
use recoup_projector::{Awaited, Digest, Status, Time, Wait, format};

const LABEL_OF_FORMAT_1: &[u8] = b"\x04demo\x02\x01\xfb\x2c\x01\x01\x03\x01\x04\x05\x01\x02p1\x00\x01";

fn summary(undriven: Option<Undriven>) -> Summary {
    Summary {
        run: "demo".parse().unwrap(),
        status: Status::Parked,
        started: Time(1),
        updated: Time(300),
        deadline: Some(Time(3)),
        due: Some(Time(4)),
        gates: 5,
        driver: Some("p1".parse().unwrap()),
        ready: false,
        from_file: true,
        undriven,
        wakes: None,
        waits_for: Vec::new(),
        cost: None,
    }
}

#[test]
fn a_label_of_format_1_is_read_and_checked() {
    assert_eq!(Summary::from_label("demo", LABEL_OF_FORMAT_1).unwrap(), summary(None));
    assert!(summary(Some(Undriven::Waiting)).agrees_with(LABEL_OF_FORMAT_1));
    assert!(!Summary { gates: 4, ..summary(None) }.agrees_with(LABEL_OF_FORMAT_1));
}

#[test]
fn a_label_of_format_2_keeps_its_bytes() {
    use Undriven::*;
    for (number, why) in
        (0..).zip([Interrupted, Stopped, DriverDied, Answered, Waiting, Listening, Resting, Queued])
    {
        let label = [&[0, 2], LABEL_OF_FORMAT_1, &[1, number, 0, 0, 0]].concat();
        assert_eq!(summary(Some(why)).label(), label);
        assert_eq!(Summary::from_label("demo", &label).unwrap(), summary(Some(why)));
        assert!(!summary(None).agrees_with(&label));
    }
}

#[test]
fn a_label_keeps_the_bytes_of_its_waits() {
    use Awaited::*;
    let kinds =
        [Person(7), Message("t".parse().unwrap()), Sleep, Retry, Service, Engine("e".parse().unwrap())];
    let bytes: [&[u8]; 6] = [b"\x00\x07", b"\x01\x01t", b"\x02", b"\x03", b"\x04", b"\x05\x01e"];
    for (awaited, bytes) in kinds.into_iter().zip(bytes) {
        let wait = Wait { step: "s".parse().unwrap(), awaited, until: Some(Time(9)) };
        let run = Summary { wakes: Some(Time(8)), waits_for: vec![wait], ..summary(None) };
        assert_eq!(
            run.label(),
            [&[0, 2], LABEL_OF_FORMAT_1, b"\x00\x01\x08\x01\x01s", bytes, &[1, 9, 0]].concat()
        );
    }
}

#[test]
fn a_label_of_a_later_format_is_not_called_damaged() {
    let read = Summary::from_label("demo", &[0, 3, 9]);
    assert!(matches!(read, Err(Error::Store(recoup_store::Error::Newer(3)))));
}

#[test]
fn a_log_keeps_its_bytes() {
    let log = Log { stdout: "out".into(), stderr: "e".into(), critique: "no".into() };
    let blob = log.blob(&"a/b".parse().unwrap(), 2, 3, 0).unwrap();
    assert_eq!(blob.key, b"log a/b 2 3");
    assert_eq!(blob.bytes, b"\x03out\x01e\x02no");
}

#[test]
fn a_bundle_keeps_its_bytes() {
    let digest = Some(Digest([7; 32]));
    let map = Bundle::Map([("a".into(), None), ("b".into(), digest)].into());
    assert_eq!(format::encode(&map), [&b"\x00\x02\x01a\x00\x01b\x01\x20"[..], &[7; 32]].concat());
    assert_eq!(format::encode(&Bundle::List(vec![None, digest])), [&[1, 2, 0, 1, 32][..], &[7; 32]].concat());
}
