//! The export: JSON Lines, one commit a line, then a line with the head.

use crate::{Difference, History};
use recoup_projector::format::{self, Head};
use recoup_projector::{Command, Commit, Digest, Event, RULES, RunId, Time};
use serde::{Deserialize, Serialize};
use std::borrow::Cow;
use std::io::{self, BufRead, Write};

#[derive(Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
struct CommitLine<'a> {
    seq: u64,
    format: u16,
    rules: u16,
    at: Time,
    command: Cow<'a, Command>,
    events: Cow<'a, [Event]>,
    hash: Digest,
}

#[derive(Serialize, Deserialize)]
struct HeadLine {
    head: Head,
    run: RunId,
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

/// Writes a history as an export.
pub fn write_export(history: &History, mut out: impl Write) -> io::Result<()> {
    let mut head = Head::default();
    for commit in &history.commits {
        head = head.after(&format::encode(commit));
        let (command, events) = (Cow::Borrowed(&commit.command), Cow::Borrowed(commit.events.as_slice()));
        let (seq, hash, rules, at) = (head.seq, head.hash, commit.rules, commit.at);
        serde_json::to_writer(
            &mut out,
            &CommitLine { seq, format: format::VERSION, rules, at, command, events, hash },
        )?;
        out.write_all(b"\n")?;
    }
    serde_json::to_writer(&mut out, &HeadLine { head, run: history.run.clone() })?;
    out.write_all(b"\n")
}

/// Reads an export, and checks its hash chain against its head.
pub fn read_export(input: impl BufRead) -> Result<History, ReadError> {
    let (mut commits, mut head, mut end) = (Vec::new(), Head::default(), None::<HeadLine>);
    let mut lines = lines(input).peekable();
    while let Some((line, text)) = lines.next().transpose()? {
        let malformed = |why: String| ReadError::Malformed { line, why };
        match parse(line, &text) {
            _ if end.is_some() => return Err(malformed("the head must be the last line".into())),
            Ok(Parsed::Head(found)) => end = Some(found),
            Ok(Parsed::Commit(commit, recorded)) => {
                head = head.after(&format::encode(&commit));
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
        Some(end) if end.head == head => Ok(History { run: end.run, commits }),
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
        Ok(AnyLine { format: Some(format), rules: Some(rules), .. })
            if (format, rules) != (format::VERSION, RULES) =>
        {
            Err(ReadError::UnknownVersion { line, format, rules })
        }
        _ => Ok(()),
    }
}

fn parse(line: usize, text: &str) -> Result<Parsed, ReadError> {
    let error = match serde_json::from_str(text) {
        Ok(CommitLine { seq, format: format::VERSION, rules: RULES, at, command, events, hash }) => {
            let commit =
                Commit { rules: RULES, at, command: command.into_owned(), events: events.into_owned() };
            return Ok(Parsed::Commit(Box::new(commit), Head { seq, hash }));
        }
        Ok(CommitLine { format, rules, .. }) => {
            return Err(ReadError::UnknownVersion { line, format, rules });
        }
        Err(error) => error,
    };
    check_version(line, text)?;
    match serde_json::from_str(text) {
        Ok(AnyLine { head: Some(_), .. }) => {
            serde_json::from_str(text).map(Parsed::Head).map_err(|error| malformed(line, &error))
        }
        Err(error) if error.is_eof() => Ok(Parsed::Unfinished),
        _ => Err(malformed(line, &error)),
    }
}
