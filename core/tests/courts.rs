//! The courts: every recorded ending of the real engines, read by its dialect.

use recoup::projector::Category::{self, Died, DoorSick, Exhausted, Finished, Refused, Timeout};
use recoup::reroute::dialects::{BUILT_IN, Dialect, LineMeaning, Stream, dialect};
use recoup::{Artifact, reroute::Report};
use recoup::{Cost, LARGEST_VALUE};
use std::{fs, path::Path};

const ANSWER: &str = "The answer is 42.";
const ALARMING: &str =
    "On \"401 Unauthorized\" or 429 Too Many Requests, the quota is exceeded.\nОтказ: usage limit, refusal.";

type Lines = Vec<(Stream, String)>;

struct Recording {
    door: &'static str,
    case: String,
    command: Vec<String>,
    lines: Lines,
    /// What it printed after it was told to end, if it was, and its exit code then.
    after_stop: Option<(Lines, Option<i32>)>,
    code: Option<i32>,
}

impl Recording {
    fn read(door: &'static str, path: &Path) -> Self {
        let case = path.file_stem().unwrap().to_str().unwrap().to_owned();
        let mut recording = Self { door, case, command: vec![], lines: vec![], after_stop: None, code: None };
        let mut stop = None;
        for line in fs::read_to_string(path).unwrap().lines() {
            match line.split_once(' ').unwrap_or((line, "")) {
                ("run", words) => recording.command = words.split(' ').map(str::to_owned).collect(),
                ("out", text) => recording.lines.push((Stream::Out, text.to_owned())),
                ("err", text) => recording.lines.push((Stream::Err, text.to_owned())),
                ("stop", _) => stop = Some(recording.lines.len()),
                ("exit", "killed") => {}
                ("exit", code) => recording.code = Some(code.parse().unwrap()),
                _ => panic!("{}: cannot read {line:?}", path.display()),
            }
        }
        if let Some(stop) = stop {
            recording.after_stop = Some((recording.lines.split_off(stop), recording.code.take()));
        }
        recording
    }

    /// Listens as a door does: a hopeless engine is stopped at once.
    fn play(&self) -> (Vec<LineMeaning>, Report) {
        let mut dialect = dialect(self.door).unwrap();
        let mut heard = vec![];
        for (stream, line) in &self.lines {
            heard.push(dialect.read_line(*stream, line));
            if heard.ends_with(&[LineMeaning::Hopeless]) {
                return (heard, dialect.report(None));
            }
        }
        (heard, dialect.report(self.code))
    }

    fn heard(&self) -> Box<dyn Dialect> {
        let mut dialect = dialect(self.door).unwrap();
        for (stream, line) in &self.lines {
            dialect.read_line(*stream, line);
        }
        dialect
    }

    fn name(&self) -> String {
        format!("{} {}", self.door, self.case)
    }
}

fn recordings() -> Vec<Recording> {
    let courts = Path::new(env!("CARGO_MANIFEST_DIR")).join("../fixtures/courts");
    let court = |door: &'static str| {
        let files = fs::read_dir(courts.join(door)).unwrap();
        let recordings: Vec<_> = files.map(|file| Recording::read(door, &file.unwrap().path())).collect();
        assert!(recordings.len() >= 25, "the court of {door} has lost its cases");
        recordings
    };
    let mut all: Vec<_> = BUILT_IN.into_iter().flat_map(court).collect();
    all.sort_by_key(Recording::name);
    all
}

fn recording(door: &str, case: &str) -> Recording {
    recordings().into_iter().find(|one| one.door == door && one.case == case).unwrap()
}

fn expected(door: &str, case: &str) -> Category {
    match (door, case) {
        // Once a tool has run, gemini calls a reply that breaks off a success.
        ("gemini", "edit-then-cut-stream") => Finished,
        // opencode ends its run at a rejected call.
        ("opencode", "edit-not-permitted" | "patch-not-permitted" | "outside-not-permitted") => Died,

        // Whether a denial makes a sick door depends on the card, which a dialect does not see.
        _ if case.ends_with("-permitted") || case == "edit-forbidden" => Finished,
        _ if case.starts_with("stopped-") => Died,
        (_, "patch" | "read-only-question" | "long-tool" | "long-thinking" | "compaction") => Finished,
        (_, "success" | "alarming-answer" | "default-model" | "no-websocket") => Finished,
        (_, "edit" | "retrying-then-success" | "background-command") => Finished,
        (_, "outage" | "overload" | "edit-then-outage" | "retrying-outage") => Died,
        (_, "unreachable" | "edit-then-unreachable" | "retrying-unreachable") => Died,
        (_, "empty-reply" | "edit-then-empty-reply" | "cut-stream" | "edit-then-cut-stream") => Died,
        (_, "context-too-long" | "output-limit" | "interrupted") => Died,
        (_, "rate-limit" | "rate-limit-in-stream" | "retrying-rate-limit") => Exhausted,
        (_, "quota" | "no-credit" | "usage-limit" | "limit-with-a-time") => Exhausted,
        (_, "spending-limit") => Died,
        (_, "refusal" | "edit-then-refusal" | "content-filter") => Refused,
        (_, "turn-limit") => Timeout,
        (_, "bad-key" | "retrying-bad-key" | "no-key" | "forbidden") => DoorSick,
        (_, "unknown-model" | "unknown-flag" | "untrusted-folder") => DoorSick,
        _ => panic!("no ending is expected of {door} {case}"),
    }
}

#[test]
fn each_ending_is_told() {
    for recording in recordings() {
        let (_, report) = recording.play();
        assert_eq!(report.ending, expected(recording.door, &recording.case), "{}", recording.name());
        let answer = match (report.ending, recording.case.as_str()) {
            (Finished, "alarming-answer") => Some(ALARMING),
            (Finished, "edit-then-cut-stream") => Some("The answer"),
            (Finished, _) => Some(ANSWER),
            _ => None,
        };
        assert_eq!(
            report.result,
            answer.map_or(Artifact::Null, |text| Artifact::Text(text.into())),
            "{}",
            recording.name()
        );
    }
}

#[test]
fn each_failure_has_a_reason_that_a_person_can_read() {
    let reasons = recordings().into_iter().filter_map(|recording| {
        let Report { ending, reason, .. } = recording.play().1;
        (ending != Finished).then(|| format!("{}: {ending}: {reason}\n", recording.name()))
    });
    insta::assert_snapshot!("reasons", reasons.collect::<String>());
}

#[test]
fn the_recorded_command_is_the_one_that_a_door_runs() {
    let own = |door| dialect(door).unwrap().arguments(&[]);
    for Recording { door, command, .. } in recordings() {
        assert_eq!(dialect(door).unwrap().arguments(&command[own(door).len()..]), command);
    }
    // The recordings of a forbidden edit show that these flags allow none.
    assert_eq!(own("codex"), recording("codex", "edit-not-permitted").command);
    assert_eq!(own("claude"), recording("claude", "default-model").command);
    assert!(dialect("sh").is_none());
}

/// The mock services count 120 tokens in, 20 of them cached, and 30 out for each reply.
#[test]
fn spending_is_reported_where_the_engine_gives_it() {
    let cases = [
        ("codex", "success", None, Some(150)),
        ("codex", "edit", None, Some(300)),
        ("codex", "empty-reply", None, Some(150)),
        ("codex", "edit-then-outage", None, None),
        ("claude", "success", Some(Cost(756_000)), Some(150)),
        ("claude", "edit", Some(Cost(1_512_000)), Some(300)),
        ("claude", "edit-then-outage", Some(Cost(756_000)), Some(150)),
        ("claude", "edit-then-unreachable", None, None),
        ("gemini", "success", None, Some(150)),
        ("gemini", "edit", None, Some(300)),
        ("gemini", "edit-then-outage", None, Some(150)),
        ("opencode", "success", Some(Cost(756_000)), Some(150)),
        ("opencode", "edit", Some(Cost(1_512_000)), Some(300)),
        ("opencode", "edit-then-outage", Some(Cost(756_000)), Some(150)),
        ("opencode", "stopped-after-an-edit", Some(Cost(756_000)), Some(150)),
    ];
    for (door, case, cost, tokens) in cases {
        let (_, report) = recording(door, case).play();
        assert_eq!((report.cost, report.tokens), (cost, tokens), "{door} {case}");
    }
}

#[test]
fn only_an_engine_that_keeps_retrying_is_hopeless_and_one_that_has_worked_gets_longer() {
    for recording in recordings() {
        let (retry, fresh, working) = match recording.door {
            "codex" => ("waiting for network", 3, 5),
            "claude" => ("api_retry", 6, 8),
            "opencode" => (r#""reason":"unknown""#, 12, 12),
            _ => ("Attempt ", 3, 5),
        };
        let (heard, _) = recording.play();
        let retries = recording.lines[..heard.len()].iter().filter(|(_, line)| line.contains(retry)).count();
        let stopped_at = heard.contains(&LineMeaning::Hopeless).then_some(retries);
        let patience = if recording.case.starts_with("edit") { working } else { fresh };
        let kept_retrying = recording.after_stop.is_some() && !recording.case.starts_with("stopped-");
        assert_eq!(stopped_at, kept_retrying.then_some(patience), "{}", recording.name());
    }
}

#[test]
fn an_engine_that_is_stopped_after_its_terminal_event_ends_the_same() {
    for mut recording in recordings() {
        let (heard, report) = recording.play();
        let results = heard.iter().filter(|&&heard| heard == LineMeaning::Result).count();
        let needs_one = report.ending == Finished && recording.door != "opencode";
        assert!(results == 1 || (results == 0 && !needs_one), "{}", recording.name());
        if results == 1 {
            recording.code = None;
            assert_eq!(recording.play().1, report, "{}", recording.name());
        }
    }
}

/// The two streams are separate pipes, so a door may read either one first.
#[test]
fn the_order_of_the_streams_does_not_change_an_ending() {
    for mut recording in recordings() {
        for first in [Stream::Out, Stream::Err] {
            recording.lines.sort_by_key(|&(stream, _)| stream != first);
            let ending = recording.play().1.ending;
            assert_eq!(ending, expected(recording.door, &recording.case), "{}", recording.name());
        }
    }
}

#[test]
fn an_engine_that_is_killed_before_its_terminal_event_has_died() {
    for door in BUILT_IN {
        let mut recording = recording(door, "edit");
        while recording.lines.pop().is_some() {
            for code in [None, Some(137)] {
                recording.code = code;
                assert_eq!(recording.play().1.ending, Died, "{door}");
            }
        }
    }
}

#[test]
fn an_engine_that_is_stopped_at_work_has_given_no_result_and_gives_none() {
    let mut stopped = recordings();
    stopped.retain(|recording| recording.case.starts_with("stopped-"));
    assert_eq!(stopped.len(), 3 * BUILT_IN.len() + 1);
    for mut recording in stopped {
        let (lines, code) = recording.after_stop.take().unwrap();
        recording.lines.extend(lines);
        for code in [None, code] {
            recording.code = code;
            let (heard, report) = recording.play();
            assert!(
                !heard.contains(&LineMeaning::Result) && report.ending != Finished,
                "{}",
                recording.name()
            );
        }
    }
}

#[test]
fn a_silent_tool_call_is_told_from_a_silent_service() {
    for recording in recordings().iter().filter(|recording| recording.case.starts_with("stopped-")) {
        let in_a_tool = recording.case.starts_with("stopped-in-");
        assert_eq!(recording.heard().activity().in_a_tool, in_a_tool, "{}", recording.name());
    }
}

#[test]
fn denials_are_told_and_so_is_an_edit_that_was_lost_to_one() {
    let patch = "apply_patch /scratch/project/notes.txt";
    for mut recording in recordings() {
        let (denial, lost_an_edit) = match (recording.door, recording.case.as_str()) {
            ("codex", "patch-not-permitted") => (Some(patch), true),
            ("codex", "patch-never-permitted") => (Some("apply_patch"), true),
            ("codex", "escalation-not-permitted") => {
                (Some("exec_command /bin/bash -c 'echo 1 > notes.txt'"), false)
            }
            ("claude", "edit-not-permitted") => (Some("Write notes.txt"), true),
            ("claude", "spending-limit") => (Some("Write notes.txt"), false),
            ("claude", "shell-edit-not-permitted") => (Some("Bash echo 1 > notes.txt"), true),
            ("claude", "command-not-permitted") => (Some("Bash npm test"), false),
            ("gemini", "edit-not-permitted") => (Some("write_file notes.txt"), true),
            ("gemini", "shell-edit-not-permitted") => (Some("run_shell_command echo 1 > notes.txt"), false),
            ("gemini", "command-not-permitted") => (Some("run_shell_command npm test"), false),
            ("opencode", "edit-not-permitted") => (Some("write notes.txt"), true),
            ("opencode", "patch-not-permitted") => (Some("edit notes.txt"), true),
            ("opencode", "edit-forbidden") => (Some("write"), true),
            ("opencode", "outside-not-permitted") => (Some("read /etc/hostname"), false),
            _ => (None, false),
        };
        for first in [Stream::Out, Stream::Err] {
            recording.lines.sort_by_key(|&(stream, _)| stream != first);
            let dialect = recording.heard();
            assert_eq!(
                dialect.report(recording.code).denials,
                Vec::from_iter(denial),
                "{}",
                recording.name()
            );
            assert_eq!(dialect.activity().kept_from_editing, lost_an_edit, "{}", recording.name());
        }
    }
}

#[test]
fn a_summary_of_its_context_is_not_the_answer_of_opencode() {
    let mut recording = recording("opencode", "compaction");
    let goes_on = recording.lines.iter().position(|(_, line)| line.contains("compaction_continue")).unwrap();
    recording.lines.truncate(goes_on + 1);
    assert_eq!(recording.play().1.ending, Died);
}

#[test]
fn an_answer_that_cannot_be_read_is_a_sick_door_and_no_earlier_message_stands_in() {
    for door in BUILT_IN {
        let mut recording = recording(door, "edit");
        for (_, line) in recording.lines.iter_mut().filter(|(_, line)| line.contains(ANSWER)) {
            line.pop();
        }
        let (_, report) = recording.play();
        assert_eq!((report.ending, report.result), (DoorSick, Artifact::Null), "{door}");
    }
}

#[test]
fn an_endless_answer_is_not_kept() {
    let mut gemini = dialect("gemini").unwrap();
    let piece = "x".repeat(LARGEST_VALUE / 4 + 1);
    let line = format!(r#"{{"type":"message","role":"assistant","content":"{piece}"}}"#);
    for _ in 0..4 {
        gemini.read_line(Stream::Out, &line);
    }
    gemini.read_line(Stream::Out, r#"{"type":"result","status":"success"}"#);
    assert_eq!(gemini.report(Some(0)).ending, DoorSick);
}

#[test]
fn any_output_gives_a_sound_report() {
    const NOISE: [&str; 7] = ["", "null", "-1", "18446744073709551615", "1e999", "\x1b[", "é\\u0007\r"];
    let lines: Vec<_> = recordings().into_iter().flat_map(|recording| recording.lines).collect();
    let mut random = fastrand::Rng::with_seed(3);
    for door in BUILT_IN.into_iter().cycle().take(3000) {
        let mut dialect = dialect(door).unwrap();
        for _ in 0..random.usize(..12) {
            let (stream, line) = random.choice(&lines).unwrap();
            let mut parts: Vec<_> = line.split_inclusive([':', ',', ' ']).collect();
            if random.bool() {
                parts.insert(random.usize(..=parts.len()), random.choice(NOISE).unwrap());
            }
            dialect.read_line(*stream, &parts.concat());
        }
        let codes = [None, Some(0), Some(1), Some(173), Some(i32::MIN), Some(i32::MAX)];
        let Report { ending, reason, result, .. } = dialect.report(random.choice(codes).unwrap());
        assert_ne!(ending, Category::Cancelled);
        assert_eq!(result != Artifact::Null && !result.text().trim().is_empty(), ending == Finished);
        assert!(reason.len() < 500 && !reason.contains(char::is_control), "{reason:?}");
    }
}

#[test]
fn an_exhausted_engine_says_when_it_is_back() {
    let now = "2100-01-02T04:00:00Z".parse::<jiff::Timestamp>().unwrap().to_zoned(jiff::tz::TimeZone::UTC);
    let mut told = Vec::new();
    for recording in recordings().iter().filter(|recording| recording.play().1.ending == Exhausted) {
        if let Some(returns) = recording.heard().returns() {
            told.push(format!("{}: {}", recording.name(), returns.wait(&now).unwrap()));
        }
    }
    told.sort();
    let expected = [
        "claude limit-with-a-time: 5m 30s",
        "codex limit-with-a-time: 6m",
        "codex rate-limit-in-stream: 1s",
        "gemini rate-limit: 1s",
    ];
    assert_eq!(told, expected);
}
