//! Marks and the list of processes on Linux. Elsewhere there is no mark.

use super::Process;
use rustix::process::Pid;
use std::fs;

#[cfg(target_os = "linux")]
pub use calls::{exit_notice, mark_self, own_marks};
#[cfg(not(target_os = "linux"))]
pub use no_calls::{exit_notice, mark_self, own_marks};

/// The unit of the times in `/proc`, whatever the kernel's own tick is.
const TICKS_A_SECOND: f64 = 100.0;

#[cfg(target_os = "linux")]
mod calls {
    use crate::family::MARKS;
    use rustix::process::{self, Pid, PidfdFlags, Resource, Rlimit, Signal};

    /// Of the innermost and the outermost family that this process is in. Only a lower one can be set beneath.
    pub fn own_marks() -> [Option<u64>; 2] {
        let Rlimit { current, maximum } = process::getrlimit(Resource::Locks);
        [current, maximum].map(|limit| limit.filter(|mark| (MARKS.start + 1..MARKS.end).contains(mark)))
    }

    pub fn mark_self(mark: u64) {
        let maximum = process::getrlimit(Resource::Locks).maximum.or(Some(mark));
        _ = process::setrlimit(Resource::Locks, Rlimit { current: Some(mark), maximum });
        // If the driver is killed, its script does not run on to the next line unwatched.
        _ = process::set_parent_process_death_signal(Some(Signal::KILL));
    }

    pub fn exit_notice(child: Pid) -> Option<std::os::fd::OwnedFd> {
        process::pidfd_open(child, PidfdFlags::empty()).ok()
    }
}

#[cfg(not(target_os = "linux"))]
mod no_calls {
    pub fn own_marks() -> [Option<u64>; 2] {
        [None; 2]
    }

    pub fn mark_self(_: u64) {}

    pub fn exit_notice(_: super::Pid) -> Option<std::os::fd::OwnedFd> {
        None
    }
}

/// Every live process, and whether it has this mark.
pub fn processes(mark: u64) -> Vec<Process> {
    let uptime = fs::read_to_string("/proc/uptime").unwrap_or_default();
    let uptime: f64 = uptime.split(' ').next().and_then(|seconds| seconds.parse().ok()).unwrap_or_default();
    let booted = jiff::Timestamp::now().as_millisecond() as f64 / 1000.0 - uptime;
    let mark = mark.to_string();
    let entries = fs::read_dir("/proc").into_iter().flatten().flatten();
    entries.filter_map(|entry| live(entry.file_name().to_str()?.parse().ok()?, booted, &mark)).collect()
}

fn live(pid: i32, booted: f64, mark: &str) -> Option<Process> {
    let stat = fs::read(format!("/proc/{pid}/stat")).ok()?;
    let fields: Vec<_> =
        str::from_utf8(stat.rsplit(|byte| *byte == b')').next()?).ok()?.split_whitespace().collect();
    let [state, parent, _, session, ..] = fields[..] else { return None };
    let threads = *fields.get(17)?;
    if matches!(state, "Z" | "X") && matches!(threads, "0" | "1") {
        return None;
    }
    let started = fields.get(19)?.parse().ok()?;
    Some(Process {
        id: (Pid::from_raw(pid)?, started),
        parent: parent.parse().ok()?,
        group: session.parse().ok()?,
        born: (booted + started as f64 / TICKS_A_SECOND) as i64,
        is_marked: session != "0" && (is_marked(pid, mark) || has_variable(pid, mark)),
    })
}

fn has_variable(pid: i32, mark: &str) -> bool {
    let wanted = format!("{}={mark}", super::VARIABLE);
    let environment = fs::read(format!("/proc/{pid}/environ")).unwrap_or_default();
    environment.split(|byte| *byte == 0).any(|variable| variable == wanted.as_bytes())
}

fn is_marked(pid: i32, mark: &str) -> bool {
    let limits = fs::read_to_string(format!("/proc/{pid}/limits")).unwrap_or_default();
    limits
        .lines()
        .filter_map(|line| line.strip_prefix("Max file locks"))
        .any(|line| line.split_whitespace().any(|limit| limit == mark))
}
