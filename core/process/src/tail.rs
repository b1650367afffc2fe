//! The end of a stream of output, masked before it is kept anywhere.

use recoup_common::LONGEST_LOG;
use recoup_common::text::{Secrets, tail};
use std::fs::{self, File};
use std::io::Write;
use std::path::PathBuf;

const LONGEST_LINE: usize = 64 << 10;

pub struct Tail {
    secrets: Secrets,
    /// The last line, held back because it may end in half a secret.
    unfinished: Vec<u8>,
    text: String,
    mirror: Option<PathBuf>,
}

impl Tail {
    pub fn new(secrets: Secrets, mirror: Option<PathBuf>) -> Self {
        Self { secrets, unfinished: Vec::new(), text: String::new(), mirror }
    }

    pub fn push(&mut self, bytes: &[u8]) {
        let whole = bytes
            .iter()
            .rposition(|byte| matches!(byte, b'\n' | b'\r'))
            .map(|end| self.unfinished.len() + end + 1);
        self.unfinished.extend_from_slice(bytes);
        if let Some(whole) = whole {
            let lines = self.take(whole);
            self.keep(&lines);
        } else if self.unfinished.len() > LONGEST_LINE + self.secrets.reach() {
            let text = self.take(self.unfinished.len());
            let held = tail(&text, self.secrets.reach());
            self.unfinished = held.into();
            self.keep(&text[..text.len() - held.len()]);
        }
    }

    fn take(&mut self, length: usize) -> String {
        let bytes: Vec<_> = self.unfinished.drain(..length).collect();
        self.secrets.mask(&String::from_utf8_lossy(&bytes))
    }

    /// The mirror is only for a post-mortem, so a failure to write it fails nothing.
    fn keep(&mut self, text: &str) {
        self.text.push_str(text);
        if self.text.len() > 2 * LONGEST_LOG {
            self.text = tail(&self.text, LONGEST_LOG).to_owned();
            if let Some(path) = &self.mirror {
                _ = fs::write(path, &self.text);
            }
        } else if let Some(path) = &self.mirror {
            _ = File::options()
                .create(true)
                .append(true)
                .open(path)
                .and_then(|mut file| file.write_all(text.as_bytes()));
        }
    }

    pub fn finish(mut self) -> String {
        let last = self.take(self.unfinished.len());
        tail(&(self.text + &last), LONGEST_LOG).to_owned()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_secret_is_masked_wherever_the_reads_fall() {
        let text = format!("{0}hunter22\n{0}hunter22", "x".repeat(LONGEST_LINE + 1020));
        for chunk in [1, 7, 1000, LONGEST_LINE + 1025] {
            let mut tail = Tail::new(Secrets::new([("token", "hunter22")]), None);
            for bytes in text.as_bytes().chunks(chunk) {
                tail.push(bytes);
            }
            assert!(tail.finish() == text.replace("hunter22", "[secret]"), "in reads of {chunk}");
        }
    }
}
