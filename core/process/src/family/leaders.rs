//! The children that began a family. Each leads a session and a process group, which have its id.
//!
//! Once those are empty, the id can go to a stranger. So a group counts as a leader's only if it holds a
//! process that started while the id was known to be the leader's.

use super::Process;
use recoup_common::lock;
use rustix::process::Pid;
use serde::{Deserialize, Serialize};
use std::fs::{self, File};
use std::io::Write;
use std::os::unix::fs::FileExt;
use std::path::{Path, PathBuf};
use std::sync::{LazyLock, Mutex};

/// In seconds. It covers the time between two attestations, and the rounding of start times.
const SLACK: i64 = 2;

/// No process has this id, and none is longer.
const NO_PID: i32 = i32::MAX;

/// Ids from another container name other processes here.
static NAMESPACE: LazyLock<PathBuf> =
    LazyLock::new(|| fs::read_link("/proc/self/ns/pid").unwrap_or_default());

#[derive(Debug, Default)]
pub struct Leaders {
    /// Those that this process started.
    own: Mutex<Vec<Leader>>,
    record: Option<PathBuf>,
}

#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct Leader {
    pid: i32,
    namespace: PathBuf,
    /// When it was started, and when it last had its id, in seconds since 1970.
    from: i64,
    until: i64,
    /// Whether this process has yet to wait for it, so that its id cannot have moved on.
    #[serde(skip)]
    is_held: bool,
}

/// Where a child puts its own id before it runs anything, since its driver may die at any moment.
pub struct PidField {
    record: File,
    offset: u64,
}

impl PidField {
    /// Runs in the child. It neither allocates nor locks.
    pub fn fill_in(&self) {
        let mut digits = [b' '; 10];
        _ = write!(&mut digits[..], "{}", rustix::process::getpid().as_raw_pid());
        _ = self.record.write_at(&digits, self.offset);
    }
}

fn now() -> i64 {
    jiff::Timestamp::now().as_second()
}

impl Leader {
    fn new(pid: i32) -> Self {
        Self { pid, namespace: NAMESPACE.clone(), from: now(), until: now(), is_held: true }
    }

    pub(super) fn leads(&self, process: &Process) -> bool {
        let is_of_its_time = (self.from - SLACK..=self.until + SLACK).contains(&process.born);
        process.group == self.pid && (self.is_held || (is_of_its_time && self.namespace == *NAMESPACE))
    }
}

impl Leaders {
    pub fn recorded_in(folder: &Path) -> Self {
        Self { own: Mutex::default(), record: Some(folder.join("leaders.json")) }
    }

    /// Makes room in the record for a child that is about to start.
    pub fn reserve(&self) -> Option<PidField> {
        let mut leaders = lock(&self.own).clone();
        leaders.push(Leader::new(NO_PID));
        let text = serde_json::to_string(&leaders).ok()?;
        let offset = text.rfind(&format!("\"pid\":{NO_PID}"))? + "\"pid\":".len();
        Some(PidField { record: self.write(&leaders)?, offset: offset as u64 })
    }

    pub fn add(&self, child: Pid) {
        lock(&self.own).push(Leader::new(child.as_raw_pid()));
    }

    pub fn attest(&self, child: Pid) {
        self.update(child, true);
    }

    pub fn release(&self, child: Pid) {
        self.update(child, false);
    }

    fn update(&self, child: Pid, is_held: bool) {
        let mut own = lock(&self.own);
        let Some(leader) = own.iter_mut().rfind(|leader| leader.pid == child.as_raw_pid()) else { return };
        leader.is_held = is_held;
        if leader.until < now() {
            leader.until = now();
            self.write(&own);
        }
    }

    /// It is written over in place, so that a crash cannot leave it empty.
    fn write(&self, leaders: &[Leader]) -> Option<File> {
        let file =
            File::options().write(true).create(true).truncate(false).open(self.record.as_ref()?).ok()?;
        file.write_all_at(&serde_json::to_vec(leaders).ok()?, 0).ok()?;
        Some(file)
    }

    /// This process's own, or else those on record.
    pub fn all(&self) -> Vec<Leader> {
        let own = lock(&self.own).clone();
        if !own.is_empty() {
            return own;
        }
        let record = self.record.as_ref().and_then(|path| fs::read(path).ok());
        // The end of a longer record may follow it.
        Vec::deserialize(&mut serde_json::Deserializer::from_slice(&record.unwrap_or_default()))
            .unwrap_or_default()
    }
}
