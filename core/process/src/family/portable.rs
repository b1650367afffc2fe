//! The list of processes on any Unix system, as `ps` gives it.

use super::Process;
use jiff::{civil::DateTime, tz::Offset};
use rustix::process::Pid;
use std::os::unix::process::CommandExt;
use std::process::{Command, Stdio};

/// Every live process.
pub fn processes() -> Vec<Process> {
    let mut ps = Command::new("/bin/ps");
    ps.args(["-A", "-o", "pid=", "-o", "ppid=", "-o", "pgid=", "-o", "stat=", "-o", "lstart="]);
    // In a group of its own, so that a second Ctrl-C does not cut the list short.
    ps.env_clear().env("TZ", "UTC0").stdin(Stdio::null()).process_group(0);
    match ps.output() {
        Ok(listing) => String::from_utf8_lossy(&listing.stdout).lines().filter_map(live).collect(),
        Err(error) => {
            tracing::error!(%error, "cannot run /bin/ps, so a step's processes cannot be ended");
            Vec::new()
        }
    }
}

fn live(line: &str) -> Option<Process> {
    let words: Vec<_> = line.split_whitespace().collect();
    let [pid, parent, group, state, _weekday, ref start @ ..] = words[..] else { return None };
    if state.starts_with('Z') {
        return None;
    }
    let start = DateTime::strptime("%b %d %H:%M:%S %Y", start.join(" ")).ok()?;
    let born = Offset::UTC.to_timestamp(start).ok()?.as_second();
    Some(Process {
        id: (Pid::from_raw(pid.parse().ok()?)?, born as u64),
        parent: parent.parse().ok()?,
        group: group.parse().ok()?,
        born,
        is_marked: false,
    })
}

#[test]
fn a_day_of_one_digit_is_read_and_a_zombie_is_left_out() {
    let process = live("  501     1   500 Ss   Fri Jan  2 00:00:07 1970    ").unwrap();
    assert_eq!((process.parent, process.group, process.born), (1, 500, 86_407));
    assert!(live("  502   501   500 Z+   Fri Jan  2 00:00:07 1970").is_none());
}
