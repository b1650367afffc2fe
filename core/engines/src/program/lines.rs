//! Gives a dialect whole lines, as a built-in engine prints them.

use crate::Report;
use crate::dialects::{Dialect, LineMeaning, Stream};
use recoup_common::LARGEST_VALUE;
use recoup_process::Exit;
use std::time::Duration;

/// How long an engine may stay after its final result, to save its session.
const LINGER: Duration = Duration::from_secs(2);

pub struct LineReader {
    pub dialect: Box<dyn Dialect>,
    unfinished: [Vec<u8>; 2],
    /// Whether the engine has given its final result.
    pub has_ended: bool,
}

impl LineReader {
    pub fn new(dialect: Box<dyn Dialect>) -> Self {
        Self { dialect, unfinished: Default::default(), has_ended: false }
    }

    /// Says how much longer the engine may live, once that is limited.
    pub fn push(&mut self, stream: usize, bytes: &[u8]) -> Option<Duration> {
        let mut life = None;
        for part in bytes.split_inclusive(|byte| *byte == b'\n') {
            let line = &mut self.unfinished[stream];
            line.extend_from_slice(part);
            if !part.ends_with(b"\n") && line.len() <= LARGEST_VALUE {
                continue;
            }
            let text = String::from_utf8_lossy(line);
            match self
                .dialect
                .read_line([Stream::Out, Stream::Err][stream], text.trim_end_matches(['\r', '\n']))
            {
                LineMeaning::Nothing => {}
                LineMeaning::Result => {
                    self.has_ended = true;
                    life = life.or(Some(LINGER));
                }
                LineMeaning::Hopeless => life = Some(Duration::ZERO),
            }
            line.clear();
        }
        life
    }

    pub fn report(&mut self, exit: &Exit) -> Report {
        for stream in 0..2 {
            self.push(stream, b"\n");
        }
        self.dialect.report(if let Exit::Code(code) = exit { Some(*code) } else { None })
    }
}
