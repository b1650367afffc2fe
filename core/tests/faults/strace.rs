//! Running the command under strace, and reading the trace.

use crate::harness::{Harness, Said};
use std::collections::HashMap;

/// Runs `recoup` with these words, and leaves the trace of all its threads in the file `trace`.
pub fn strace(harness: &Harness, options: &str, words: &str) -> Said {
    let line = format!("-f -qq -y -o trace {options} recoup {words}");
    Said::by(harness.program("strace").args(line.split_whitespace()))
}

/// A system call that succeeded.
#[derive(Clone)]
pub struct Call {
    pub name: String,
    /// The file that it is about. For a rename, the old name.
    pub path: String,
    /// The bytes written, or the new name, as [`hex`] spells them.
    pub data: String,
    /// The lines of the trace on which it began and returned.
    pub began: usize,
    pub ended: usize,
}

/// Bytes as `strace -xx` spells them.
pub fn hex(bytes: &[u8]) -> String {
    bytes.iter().map(|byte| format!("\\x{byte:02x}")).collect()
}

pub fn text(hex: &str) -> String {
    let bytes = hex.split("\\x").skip(1).map(|byte| u8::from_str_radix(byte, 16).unwrap());
    String::from_utf8(bytes.collect()).unwrap()
}

/// The calls in a trace made with `-xx`, in the order that they returned.
pub fn calls(trace: &str) -> Vec<Call> {
    let mut calls = Vec::new();
    let mut unfinished = HashMap::new();
    for (ended, line) in trace.lines().enumerate() {
        let (thread, line) = line.split_once(' ').map(|(thread, line)| (thread, line.trim_start())).unwrap();
        if line.ends_with("<unfinished ...>") {
            unfinished.insert(thread, (ended, line));
            continue;
        }
        let (began, call) = if line.starts_with("<...") { unfinished[thread] } else { (ended, line) };
        if line.rsplit_once(" = ").is_none_or(|(_, result)| result.starts_with(['-', '?'])) {
            continue;
        }
        let (name, arguments) = call.split_once('(').unwrap();
        let mut quoted = arguments.split('"').skip(1).step_by(2);
        let path = if arguments.starts_with(|first: char| first.is_ascii_digit()) {
            arguments.split(['<', '>']).nth(1)
        } else {
            quoted.next()
        };
        let path = text(path.unwrap());
        let data = quoted.next().unwrap_or_default().to_owned();
        calls.push(Call { name: name.to_owned(), path, data, began, ended });
    }
    calls
}
