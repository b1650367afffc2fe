//! Telling recoup's own output from an engine's work, when it reaches the job's folder through a pipe.
//!
//! A shell loop opens its log anew for each line, so no open file shows where the output goes. But a file
//! that has changed and holds recoup's own line about this job is that log.

use recoup_projector::{Digest, format};
use std::collections::HashMap;
use std::fs::{self, File};
use std::io::{BufRead, BufReader, Read, Seek, SeekFrom};
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::FileTypeExt;
use std::path::{Path, PathBuf};

/// Only this much of a file's end is searched.
const REACH: u64 = 16 << 20;

/// Keeps the files that log recoup's own output out of a folder's fingerprint.
pub struct LogFilter {
    /// Where the last fingerprint's parts are kept, so that a later driver has them too.
    pub notes: PathBuf,
    /// A line of recoup's own has all the phrases of one of these.
    pub lines: Vec<Vec<String>>,
}

/// One file's share of a fingerprint. A file that is known to take recoup's output has none.
pub type Part = (PathBuf, Option<Digest>);

impl LogFilter {
    /// Output that goes straight to a terminal or a file passes through no other program.
    pub fn may_be_in_use(&self) -> bool {
        let is_relayed =
            |stream: &fs::Metadata| stream.file_type().is_fifo() || stream.file_type().is_socket();
        let streams = ["/dev/stdout", "/dev/stderr"];
        self.notes.exists() || streams.iter().any(|path| fs::metadata(path).as_ref().is_ok_and(is_relayed))
    }

    /// The files' shares, with each log's as it was at the last fingerprint.
    pub fn without_logs(&self, parts: Vec<Part>) -> Vec<Digest> {
        let earlier: Option<HashMap<Digest, Digest>> =
            fs::read(&self.notes).ok().and_then(|bytes| format::decode(&bytes).ok());
        let mut is_unchanged = earlier.is_some();
        let earlier = earlier.unwrap_or_default();
        let mut shares = HashMap::with_capacity(parts.len());
        for (path, share) in parts {
            let name = Digest::of([path.as_os_str().as_bytes()]);
            let was = earlier.get(&name).copied().unwrap_or_default();
            // Once any other file has changed, the fingerprint differs whatever the logs did.
            if let Some(share) = share {
                is_unchanged = is_unchanged && (share == was || self.is_log(&path));
            }
            shares.insert(name, share.filter(|_| !is_unchanged).unwrap_or(was));
        }
        // Without notes, a log counts as the engine's work, which errs towards asking a person.
        if let Some(folder) = self.notes.parent() {
            _ = recoup_common::make_private(folder);
        }
        _ = fs::write(&self.notes, format::encode(&shares));
        shares.into_values().collect()
    }

    fn is_log(&self, path: &Path) -> bool {
        let Some(file) = fs::symlink_metadata(path).ok().filter(fs::Metadata::is_file) else { return false };
        let Ok(mut open) = File::open(path) else { return false };
        _ = open.seek(SeekFrom::Start(file.len().saturating_sub(REACH)));
        BufReader::new(open.take(REACH)).split(b'\n').map_while(Result::ok).any(|line| {
            let line = String::from_utf8_lossy(&line);
            self.lines.iter().any(|phrases| phrases.iter().all(|phrase| line.contains(phrase)))
        })
    }
}
