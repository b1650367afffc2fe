//! Each limit at its value and just past it, under caps on memory, processor time and file size.

use crate::audit::sh;
use crate::harness::{Harness, Said};

const MIB: usize = 1 << 20;
const DOOR: &str = "[engine.count]\nrun = 'wc -c'\n";

/// Runs a line of shell with this many MiB of memory and 40s of processor time, and no file over 160 MiB.
#[track_caller]
fn capped(harness: &Harness, memory: usize, line: &str) -> Said {
    let script = format!("ulimit -d {}; ulimit -t 40; ulimit -f {}; {line}", memory << 10, 160 << 11);
    Said::by(harness.program("sh").args(["-ec", &script]))
}

fn one_step(keys: &str) -> Harness {
    Harness::with(&format!("budget = {{ attempts = 1, iterations = 1 }}\n[[step]]\nname = 'it'\n{keys}\n"))
}

#[test]
fn a_workflow_or_card_file_has_4_mib() {
    let harness = Harness::new();
    for (file, text, line) in [
        ("flow.toml", "step = [{ name = 'a', run = 'true' }]\n", "recoup check flow.toml"),
        ("engines.toml", DOOR, "recoup engines"),
    ] {
        let pad = |size: usize| harness.write(file, text.to_owned() + &"#".repeat(size - text.len()));
        pad(4 * MIB);
        capped(&harness, 128, line).exits(0);
        pad(4 * MIB + 1);
        capped(&harness, 128, line).exits(2).says("limit of 4 MiB");
    }
    capped(&harness, 128, "recoup check /dev/zero").exits(2).says("limit of 4 MiB");
}

/// `check` stands in for running them all, which a debug build is too slow for.
#[test]
#[ignore = "slow"]
fn a_workflow_has_10_000_steps() {
    let steps =
        |count| (0..count).map(|n| format!("[[step]]\nname = 's{n}'\nrun = 'true'\n")).collect::<String>();
    capped(&Harness::with(&steps(10_000)), 256, "recoup check flow.toml").exits(0);
    capped(&Harness::with(&steps(10_001)), 256, "recoup run flow.toml").exits(2).says("limit of 10,000");
}

/// The first item to run interrupts the driver, which stands in for running them all.
#[test]
#[ignore = "slow"]
fn a_fan_out_has_10_000_items() {
    let run = |count: u32| {
        let each = "{ name = 'each', foreach = 'list', run = 'kill -INT $PPID' }";
        let harness = Harness::with(&format!("step = [{{ name = 'list', run = 'seq {count}' }}, {each}]"));
        capped(&harness, 512, "recoup run flow.toml --jobs 1")
    };
    run(10_000).exits(130);
    run(10_001).exits(3).says("limit of 10,000");
}

#[test]
fn sub_workflows_go_16_deep() {
    let harness = Harness::new();
    harness.write("0.toml", "step = [{ name = 'leaf', run = 'echo reached' }]");
    for depth in 1..=17 {
        harness.write(
            &format!("{depth}.toml"),
            format!("step = [{{ name = 'in', workflow = '{}.toml' }}]", depth - 1),
        );
    }
    capped(&harness, 128, "recoup run 16.toml").exits(0).says("reached");
    capped(&harness, 128, "recoup run 17.toml").exits(2).says("limit of 16 deep");
}

#[test]
fn a_name_has_200_bytes() {
    let longest = "é".repeat(100);
    let harness = Harness::new();
    harness.write("engines.toml", DOOR);
    for (name, code) in [(longest.clone(), 0), (longest + "x", 2)] {
        let next = "{ name = 'next', run = 'cat $RECOUP_ARTIFACTS/*' }";
        harness.write("named.toml", format!("step = [{{ name = '{name}', run = 'echo hi' }}, {next}]"));
        harness.write("flow.toml", "step = [{ name = 'a', run = 'true' }]");
        for words in [
            "run named.toml".to_owned(),
            format!("run flow.toml --id {name}"),
            format!("dispatch --engine count --ledger jobs --job {name} hi"),
        ] {
            let said = capped(&harness, 128, &format!("recoup {words}")).exits(code);
            assert_eq!(said.stderr.contains("longer than 200 bytes"), code == 2, "{}", said.stderr);
        }
    }
}

#[test]
#[ignore = "slow"]
fn an_artifact_has_64_mib() {
    let run = |size: usize| {
        let harness = one_step(&format!("run = 'yes | head -c {size}'"));
        capped(&harness, 640, "recoup run flow.toml --id demo > out; wc -c < out")
    };
    assert_eq!(run(64 * MIB).exits(0).stdout, format!("{}\n", 64 * MIB));
    run(64 * MIB + 1).exits(3).says("limit of 64 MiB");
}

#[test]
#[ignore = "slow"]
fn a_brief_has_64_mib() {
    let harness = Harness::new();
    harness.write("engines.toml", DOOR);
    let send = |size| {
        capped(&harness, 640, &format!("yes brief | head -c {size} | recoup dispatch --engine count -"))
    };
    send(64 * MIB + 1).exits(2).says("limit of 64 MiB");
    assert_eq!(send(64 * MIB).exits(0).stdout.trim(), (64 * MIB).to_string());
}

#[test]
#[ignore = "slow"]
fn a_provided_value_has_64_mib() {
    let harness = one_step(
        r#"run = '''[ $RECOUP_ATTEMPT = 1 ] && echo '{"failure": {"kind": "data-gap"}}' > $RECOUP_RESULT; wc -c < $RECOUP_CONTEXT'''"#,
    );
    harness.run().exits(3);
    let provide = |size: usize| {
        harness.write("value", "v".repeat(size));
        capped(&harness, 640, "recoup respond demo:1 provide --file data=value --resume")
    };
    provide(64 * MIB + 1).exits(2).says("limit of 64 MiB");
    assert!(provide(64 * MIB).exits(0).stdout.trim().parse::<usize>().unwrap() > 64 * MIB);
}

#[test]
fn a_value_over_32_kib_is_only_in_the_context_file() {
    let harness = one_step("run = 'echo ${#RECOUP_INPUT_V} $(tr -cd @ < $RECOUP_CONTEXT | wc -c)'");
    for (size, seen) in [(32_768, "32768 32768\n"), (32_769, "0 32769\n")] {
        let line = format!("recoup run flow.toml --input v={}", "@".repeat(size));
        assert_eq!(capped(&harness, 128, &line).exits(0).stdout, seen);
    }
}

#[test]
fn the_last_mib_of_error_output_is_kept() {
    for (size, first) in [(MIB, "A"), (MIB + 1, "B")] {
        let harness = one_step(&format!("run = '(printf AB; yes) | head -c {size} >&2'"));
        capped(&harness, 128, "recoup run flow.toml --id demo").exits(0);
        let logs = harness.recoup("logs demo --json").exits(0).json();
        let kept = logs[0]["stderr"].as_str().unwrap();
        assert_eq!((kept.len(), &kept[..1]), (MIB, first));
    }
}

#[test]
#[ignore = "slow"]
fn output_without_end_is_stopped_at_the_limit() {
    for keys in ["run = 'yes'", "run = 'true'\nverify = 'cat /dev/zero'"] {
        capped(&one_step(keys), 256, "recoup run flow.toml").exits(3).says("limit of 64 MiB");
    }
    let harness = Harness::new();
    harness.write("engines.toml", "[engine.flood]\nrun = 'yes'\n");
    capped(&harness, 256, "recoup dispatch --engine flood hi").exits(1).says("limit of 64 MiB");
}

#[test]
#[ignore = "slow"]
fn error_output_without_end_takes_no_more_room_and_does_not_hold_off_the_time_limit() {
    // More than the memory that it may use, in one line.
    let harness = one_step("run = 'head -c 128M /dev/zero >&2; du -sk .recoup'");
    let used = capped(&harness, 112, "recoup run flow.toml").exits(0).stdout;
    assert!(used.split('\t').next().unwrap().parse::<u32>().unwrap() < 4096, "{used}");
    let harness = one_step("run = 'yes >&2'\ntimeout = '1s'");
    capped(&harness, 112, "recoup run flow.toml").exits(3).says("timeout");
    assert!(sh(&harness, "du -sk .recoup | cut -f1").trim().parse::<u32>().unwrap() < 4096);
}
