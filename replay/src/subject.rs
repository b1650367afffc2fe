//! What a post-mortem starts from: a run's history, or a job's reroute record.

use crate::{History, Labels, ReadError, Record, export::read_labelled_export};
use serde::{Deserialize, de::IgnoredAny};
use std::io::{BufRead, Read};

/// What a post-mortem is about.
#[derive(Debug, Clone, PartialEq, Eq)]
pub enum Subject {
    /// A run, from a ledger or an export.
    Run(History),
    /// A job, from its reroute record.
    Job(Record),
}

impl Subject {
    /// Reads an export or a reroute record. The first line tells which.
    pub fn read(input: impl BufRead) -> Result<Self, ReadError> {
        Self::read_labelled(input).map(|(subject, _)| subject)
    }

    /// As [`read`](Self::read), with the labels that the file has.
    pub fn read_labelled(mut input: impl BufRead) -> Result<(Self, Labels), ReadError> {
        #[derive(Deserialize)]
        struct Line {
            facts: Option<IgnoredAny>,
        }
        let mut start = Vec::new();
        let text =
            |start: &[u8]| String::from_utf8_lossy(start).trim_start_matches('\u{feff}').trim().to_owned();
        // A read that fails here fails again below, where it gets its line number.
        let mut last = 0;
        while text(&start[last..]).is_empty() {
            last = start.len();
            if input.read_until(b'\n', &mut start).unwrap_or(0) == 0 {
                break;
            }
        }
        let whole = start.chain(input);
        match serde_json::from_str(&text(&start)) {
            Ok(Line { facts: Some(_) }) => {
                Record::read(whole).map(|record| (Self::Job(record), Labels::default()))
            }
            _ => read_labelled_export(whole).map(|(history, labels)| (Self::Run(history), labels)),
        }
    }
}
