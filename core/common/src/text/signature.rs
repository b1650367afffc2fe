//! What stays the same between identical failures.

use recoup_projector::display::gist;
use recoup_projector::{Digest, Signature};
use regex_lite::Regex;
use std::sync::LazyLock;

const LINES: usize = 12;
const LONGEST_LINE: usize = 1000;

/// In order: an earlier pattern may hold what a later one would match part of.
const VARYING: &[(&str, &str)] = &[
    (r"\x1b\[[0-9;]*[A-Za-z]", ""),
    (
        r#"(?:/private)?(?:/var/folders|(?:/var)?/tmp|/dev/shm)/[^\s"':,)]+|\btmp[._][0-9A-Za-z_]{6,}"#,
        "<tmp>",
    ),
    (r"/work/[0-9a-f]{16}/[0-9a-f]{16}", "/<tmp>"),
    (r"(?i)\b[0-9a-f]{8}(?:-[0-9a-f]{4}){3}-[0-9a-f]{12}\b", "<id>"),
    (
        r"\b(?:(?:Mon|Tue|Wed|Thu|Fri|Sat|Sun),? +)?(?:\d\d? )?(?:Jan|Feb|Mar|Apr|May|Jun|Jul|Aug|Sep|Oct|Nov|Dec) +\d{1,4} +\d\d:\d\d:\d\d",
        "<time>",
    ),
    (
        r"\b\d{4}[-/]\d\d[-/]\d\d[T _]\d\d[:-]\d\d(?:[:-]\d\d)?(?:[.,]\d+)?(?:Z|[+-]\d\d:?\d\d)?|\b\d{8}T?\d{6}Z?\b",
        "<time>",
    ),
    (r"\b\d\d?:\d\d:\d\d(?:[.,]\d+)?|\b[12]\d{9}(?:\d{3}){0,3}(?:\.\d+)?\b", "<time>"),
    (
        r"\b(?:\d+(?:\.\d+)? ?(?:(?:nano|micro|milli)?seconds?|secs?|minutes?|mins?|hours?|ns|us|µs|ms|s|m|h))+\b",
        "<duration>",
    ),
    (r#"(?i)\b(p?pid|tid|process(?: id)?|thread)(?:["']?[ =:#]+|\(|\[)\d+"#, "$1 <pid>"),
    (r"(\w)\[\d{2,7}\]:", "$1[<pid>]:"),
    (r"(thread '[^']*') \(\d+\)", "$1"),
    (r"\(node:\d+\)|==\d+==", "<pid>"),
    (r"(line \d+): +\d+ (Killed|Segmentation|Aborted|Terminated)", "$1: <pid> $2"),
    (
        r"(?i)\b0x[0-9a-f]{6,}\b|\b\d{1,3}(?:\.\d{1,3}){3}(?::\d+)?\b|\blocalhost:\d+|\[[0-9a-f]*:[0-9a-f:]+\](?::\d+)?",
        "<address>",
    ),
    (r"(?i)\b[0-9a-f]{16,}\b|\breq_[0-9a-z]{8,}\b", "<id>"),
];

static MASKS: LazyLock<Vec<(Regex, &str)>> = LazyLock::new(|| {
    VARYING
        .iter()
        .map(|(pattern, mask)| (Regex::new(pattern).expect("the patterns are valid"), *mask))
        .collect()
});

/// A failure's signature, from how it ended (`exit 1`) and its error output. It shows the last
/// line, and a hash of the lines before, so that people can read it and the breaker can trust it.
pub fn signature(step: &str, ending: &str, output: &str) -> Signature {
    let lines = output.lines().map(str::trim).filter(|line| !line.is_empty()).rev().take(LINES);
    let steady = |line: &str| {
        let line = super::tail(line, LONGEST_LINE).to_owned();
        MASKS.iter().fold(line, |line, (pattern, mask)| pattern.replace_all(&line, *mask).into_owned())
    };
    let lines: Vec<_> = lines.map(steady).collect();
    let prefix = if ending.is_empty() { String::new() } else { format!("{ending}: ") };
    Signature(match lines.as_slice() {
        [] => format!("{prefix}{step} said nothing"),
        [only] if gist(only) == *only => format!("{prefix}{only}"),
        [last, ..] => format!("{prefix}{} #{}", gist(last), Digest::of(&lines).short()),
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    fn same(a: &str, b: &str) -> bool {
        signature("step", "exit 1", a) == signature("step", "exit 1", b)
    }

    #[test]
    fn what_varies_is_masked() {
        let pairs = [
            ("2026-05-01T10:00:01.123Z boom pid=41", "2026-05-02T11:30:59.9Z boom pid=40213"),
            ("Fri May  1 23:59:59 UTC 2026 app[311]: down", "Sat May  2 00:00:01 UTC 2026 app[9120]: down"),
            ("at 1777629601 took 1.5s", "at 1777629777123456789 took 2m3s"),
            ("job 0b0e8a6c-1d2f-4a3b-9c4d-5e6f7a8b9c0d", "job ffffffff-1d2f-4a3b-9c4d-5e6f7a8b9c0d"),
            ("<Obj at 0x7f3a2c001230> 127.0.0.1:50312", "<Obj at 0x7f00000aaaa0> 127.0.0.1:41000"),
            ("/tmp/tmp.a1B2c3/x: gone\nfailed", "/tmp/tmp.Zz99Yy/x: gone\r\nfailed\n\n"),
        ];
        assert_eq!(pairs.iter().find(|(a, b)| !same(a, b)), None);
    }

    #[test]
    fn what_matters_is_kept() {
        assert!(!same("HTTP 500", "HTTP 503"));
        assert!(!same("3 tests failed\ndone", "2 tests failed\ndone"));
        assert!(!same("no data for 2026-05-01", "no data for 2026-05-02"));
        assert_ne!(signature("a", "exit 1", ""), signature("b", "exit 1", ""));
        assert_ne!(signature("a", "exit 1", "x"), signature("a", "exit 2", "x"));
    }
}
