//! The export: JSON Lines, one commit a line, then a line with the head and any labels.

use crate::{Difference, History, Labels};
use recoup_projector::format::{self, Head, v1};
use recoup_projector::{Command, Commit, Digest, Event, RunId, StepPath, Time};
use serde::{Deserialize, Serialize};
use std::collections::BTreeMap;
use std::io::{self, BufRead, Write};

/// A commit in the format that it was written in, so that its hash is the one in the ledger.
#[derive(Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
struct CommitLine<C, E> {
    seq: u64,
    format: u16,
    rules: u16,
    at: Time,
    command: C,
    events: E,
    hash: Digest,
}

#[derive(Serialize, Deserialize)]
struct HeadLine {
    head: Head,
    run: RunId,
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    labels: BTreeMap<StepPath, String>,
}

/// The fields that any version's line has.
#[derive(Deserialize)]
struct AnyLine {
    format: Option<u16>,
    rules: Option<u16>,
    head: Option<serde::de::IgnoredAny>,
}

/// Why a file gives no history.
#[derive(Debug, thiserror::Error)]
pub enum ReadError {
    /// A line is not what an export holds.
    #[error("line {line}: {why}")]
    Malformed {
        /// Its number, from 1.
        line: usize,
        /// What is wrong with it.
        why: String,
    },
    /// A later release wrote it.
    #[error(
        "line {line} has format {format} and rules {rules}, which this recoup does not know; upgrade recoup"
    )]
    UnknownVersion {
        /// Its number, from 1.
        line: usize,
        /// The version of its stored types.
        format: u16,
        /// The version of its rules.
        rules: u16,
    },
    /// It is an export, but not a whole and unaltered one.
    #[error(transparent)]
    Differs(#[from] Difference),
}

/// Writes a history as an export, which holds none of the run's data.
pub fn write_export(history: &History, out: impl Write) -> io::Result<()> {
    write_labelled_export(history, &Labels::default(), out)
}

/// As [`write_export`], with the items' labels in the last line, outside the hash chain.
pub fn write_labelled_export(history: &History, labels: &Labels, mut out: impl Write) -> io::Result<()> {
    let mut head = Head::default();
    for commit in &history.commits {
        head = head.after(&commit.bytes());
        let Head { seq, hash } = head;
        let Commit { rules, at, .. } = *commit;
        match commit.in_format_1() {
            Some(v1::Commit { command, events, .. }) => {
                serde_json::to_writer(
                    &mut out,
                    &CommitLine { seq, format: 1, rules, at, command, events, hash },
                )?;
            }
            None => {
                let Commit { command, events, .. } = commit;
                serde_json::to_writer(
                    &mut out,
                    &CommitLine { seq, format: format::VERSION, rules, at, command, events, hash },
                )?;
            }
        }
        out.write_all(b"\n")?;
    }
    serde_json::to_writer(
        &mut out,
        &HeadLine { head, run: history.run.clone(), labels: labels.steps.clone() },
    )?;
    out.write_all(b"\n")
}

/// Reads an export, and checks its hash chain against its head.
pub fn read_export(input: impl BufRead) -> Result<History, ReadError> {
    read_labelled_export(input).map(|(history, _)| history)
}

pub(crate) fn read_labelled_export(input: impl BufRead) -> Result<(History, Labels), ReadError> {
    let mut commits = Vec::new();
    let mut head = Head::default();
    let mut end = None::<HeadLine>;
    let mut lines = lines(input).peekable();
    while let Some((line, text)) = lines.next().transpose()? {
        let malformed = |why: String| ReadError::Malformed { line, why };
        match parse(line, &text) {
            _ if end.is_some() => return Err(malformed("the head must be the last line".into())),
            Ok(Parsed::Head(found)) => end = Some(found),
            Ok(Parsed::Commit(commit, recorded)) => {
                head = head.after(&commit.bytes());
                if head != recorded {
                    return Err(Difference::BrokenChain { seq: head.seq }.into());
                }
                commits.push(*commit);
            }
            Ok(Parsed::Unfinished) if lines.peek().is_none() => break,
            Ok(Parsed::Unfinished) => return Err(malformed("it ends in the middle of its JSON".into())),
            Err(error) => return Err(error),
        }
    }
    match end {
        _ if commits.is_empty() => {
            Err(ReadError::Malformed { line: 1, why: "the file holds no commit".into() })
        }
        Some(end) if end.head == head => {
            let history = History { run: end.run, commits };
            let labels = Labels::new(&history, end.labels);
            Ok((history, labels))
        }
        Some(end) if end.head.seq <= head.seq => Err(Difference::BrokenChain { seq: head.seq }.into()),
        _ => Err(Difference::Cut { after: head.seq }.into()),
    }
}

enum Parsed {
    Commit(Box<Commit>, Head),
    Head(HeadLine),
    Unfinished,
}

/// The lines that are not blank, with their numbers.
pub(crate) fn lines(input: impl BufRead) -> impl Iterator<Item = Result<(usize, String), ReadError>> {
    (1..).zip(input.lines()).filter_map(|(line, text)| match text {
        Ok(text) => Some(text.trim_start_matches('\u{feff}').trim())
            .filter(|text| !text.is_empty())
            .map(|text| Ok((line, text.to_owned()))),
        Err(error) => Some(Err(ReadError::Malformed { line, why: error.to_string() })),
    })
}

pub(crate) fn malformed(line: usize, error: &serde_json::Error) -> ReadError {
    ReadError::Malformed { line, why: error.to_string().replace(" at line 1 column", " at column") }
}

/// A later version's line is told from a malformed one.
pub(crate) fn check_version(line: usize, text: &str) -> Result<(), ReadError> {
    match serde_json::from_str(text) {
        Ok(AnyLine { format: Some(format), rules: Some(rules), .. }) if !format::is_known(format, rules) => {
            Err(ReadError::UnknownVersion { line, format, rules })
        }
        _ => Ok(()),
    }
}

fn parse(line: usize, text: &str) -> Result<Parsed, ReadError> {
    // Nearly every line is a commit of the present format, and is then read only once.
    let mistake = match serde_json::from_str::<CommitLine<Command, Vec<Event>>>(text) {
        Ok(found) if found.format == format::VERSION && format::is_known(found.format, found.rules) => {
            let commit = Commit::new(found.at, found.command, found.events);
            return Ok(Parsed::Commit(Box::new(commit), Head { seq: found.seq, hash: found.hash }));
        }
        other => other.err(),
    };
    check_version(line, text)?;
    let parsed = match (serde_json::from_str(text), mistake) {
        (Ok(AnyLine { head: Some(_), .. }), _) => serde_json::from_str(text).map(Parsed::Head),
        // The only other commit that has a known version is one of format 1.
        (Ok(AnyLine { format: Some(1), .. }), _) | (_, None) => serde_json::from_str(text).map(of_format_1),
        (Err(error), _) if error.is_eof() => Ok(Parsed::Unfinished),
        (_, Some(mistake)) => Err(mistake),
    };
    parsed.map_err(|error| malformed(line, &error))
}

fn of_format_1(found: CommitLine<v1::Command, Vec<v1::Event>>) -> Parsed {
    let CommitLine { seq, rules, at, command, events, hash, .. } = found;
    Parsed::Commit(Box::new(v1::Commit { rules, at, command, events }.into()), Head { seq, hash })
}
