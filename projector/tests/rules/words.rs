//! Names, amounts and spans, as people write and read them.

use crate::prelude::*;

#[test]
fn names_take_any_script_and_nothing_that_could_be_a_path_or_a_flag() {
    for good in ["fetch", "v1.2_rc-3", "1", "données", "हिन्दी", &"x".repeat(200)] {
        assert_eq!(check_name(good), Ok(()));
    }
    for bad in ["", "..", ".hidden", "-f", "a b", "a/b", "a:1", "a\n", "a\u{202e}", &"x".repeat(201)] {
        assert!(check_name(bad).is_err(), "{bad:?}");
    }
    assert_eq!(variable("api-key.v2"), "API_KEY_V2");
}

#[test]
fn a_path_knows_what_holds_it() {
    let deep = path("a/b/c");
    assert_eq!((deep.name(), deep.ancestors().collect()), ("c", vec![path("a/b"), path("a")]));
    assert_eq!(["a", "a/b/c", "a/b/c/d"].map(|holder| path(holder).holds(&deep)), [true, false, false]);
    assert!(!path("a").holds(&path("ab/c")));
    for bad in ["", "/a", "a/", "a//b", "a/../b"] {
        assert!(bad.parse::<StepPath>().is_err(), "{bad:?}");
    }
}

#[test]
fn a_step_with_a_longer_name_is_not_beneath_another() {
    let mut s = with_build(Scenario::new());
    s.begin("build").passes("build/test").passes("build-2").passes("build.x").passes("build0");
    let beneath: Vec<_> = s.state().beneath(&path("build")).map(|(path, _)| path.as_str()).collect();
    assert_eq!(beneath, ["build/test"]);
}

#[test]
fn a_gate_is_a_run_and_a_number() {
    let gate: GateId = "demo:12".parse().unwrap();
    assert_eq!((gate.run.as_str(), gate.number, gate.to_string().as_str()), ("demo", 12, "demo:12"));
    for bad in ["demo", "demo:", ":1", "demo:-1", "demo:x", "a:b:1", "demo:4294967296"] {
        assert!(bad.parse::<GateId>().is_err(), "{bad:?}");
    }
}

#[test]
fn costs_are_exact_decimals() {
    let shown = [
        ("0", "0.00"),
        ("2.5", "2.50"),
        (".5", "0.50"),
        ("0.000000001", "0.000000001"),
        ("0.30000000000000004", "0.30"),
        ("0.9999999995", "1.00"),
        ("18446744073.709551615", "18446744073.709551615"),
    ];
    for (text, expected) in shown {
        assert_eq!(cost(text).to_string(), expected);
    }
    for bad in ["", ".", "-1", "+1", "1e3", "NaN", "1.2.3", " 1", "١", "18446744074", &"9".repeat(50)] {
        assert!(bad.parse::<Cost>().is_err(), "{bad:?}");
    }
}

#[test]
fn arithmetic_saturates() {
    assert_eq!((Cost(u64::MAX) + Cost(1), Cost(1) - Cost(2)), (Cost(u64::MAX), Cost(0)));
    assert_eq!((Time(1) + Span::days(u64::MAX), Time(1) - Time(2)), (Time(u64::MAX), Span(0)));
}

#[test]
fn spans_show_their_two_largest_units() {
    let spans = [0, 40, 1000, 2550, 59_999, 60_000, 90_000, 5_430_000, 86_400_000, 93_600_000];
    let shown = ["0s", "40ms", "1s", "2.5s", "59.9s", "1m", "1m 30s", "1h 30m", "1d", "1d 2h"];
    assert_eq!(spans.map(|millis| Span(millis).to_string()), shown);
}

#[test]
fn a_digest_keeps_its_parts_apart_and_reads_back() {
    assert_ne!(Digest::of(["ab", "c"]), Digest::of(["a", "bc"]));
    assert_eq!(digest("a").to_string().parse::<Digest>().unwrap(), digest("a"));
}

#[test]
fn a_story_shows_the_last_line_and_no_control_characters() {
    assert_eq!(display::gist("Traceback\n  KeyError: 'a'  \n\n"), "KeyError: 'a'");
    assert_eq!(display::gist(&"é".repeat(200)).chars().count(), 161);
    assert_eq!(display::harmless("a\u{1b}[2J\r\nb\u{202e}"), "a\\u{1b}[2J\nb\\u{202e}");
}
