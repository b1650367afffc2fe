//! All the processes that one iteration started, and no others.
//!
//! A process group is not enough: tool shells leave it, and a daemon also clears its environment
//! and outlives its parent. But every descendant inherits resource limits. So each iteration sets
//! `RLIMIT_LOCKS`, which Linux has long ignored, to a random number, and that marks its family
//! even for a later driver. The outermost mark is also the hard limit, so it stays on the steps of
//! a recoup that a step runs. Other systems fall back on the process group.

use super::mount::Mounting;
use super::spawn::{self, Child};
use rustix::process::{Pid, Signal, kill_process, test_kill_process};
use std::collections::HashSet;
use std::io;
use std::ops::Range;
use std::os::fd::OwnedFd;
use std::process::Command;
use std::sync::{Arc, Mutex};
use std::time::{Duration, Instant};

pub use system::exit_notice;

/// How long a process has between SIGTERM and SIGKILL.
const GRACE: Duration = Duration::from_secs(2);

const MARKS: Range<u64> = 1 << 60..1 << 62;

#[derive(Debug, Clone)]
pub struct Family {
    mark: u64,
    /// The children that this process started. Each leads a session.
    leaders: Arc<Mutex<Vec<i32>>>,
}

/// A process. Its start time tells it from a later one with the same id.
type Member = (Pid, u64);

impl Family {
    pub fn new() -> Self {
        Self::marked(fastrand::u64(MARKS.start..system::outer_mark().unwrap_or(MARKS.end)))
    }

    fn marked(mark: u64) -> Self {
        Self { mark, leaders: Arc::default() }
    }

    /// The family with this [`name`](Self::name).
    pub fn named(name: &str) -> Option<Self> {
        u64::from_str_radix(name, 16).ok().filter(|mark| MARKS.contains(mark)).map(Self::marked)
    }

    pub fn name(&self) -> String {
        format!("{:016x}", self.mark)
    }

    /// Starts a member, in a session of its own so that it neither reads nor hears the terminal.
    #[expect(unsafe_code)]
    pub fn spawn(
        &self,
        command: &Command,
        streams: [OwnedFd; 3],
        mounting: Option<&Mounting>,
    ) -> io::Result<Child> {
        let join = || {
            _ = rustix::process::setsid();
            system::mark_self(self.mark);
            mounting.map_or(Ok(()), Mounting::enter)
        };
        // SAFETY: `join` makes only system calls. It neither allocates nor locks.
        let child = unsafe { spawn::spawn(command, streams, &join) }?;
        crate::lock(&self.leaders).push(child.0.as_raw_pid());
        Ok(child)
    }

    /// Ends every member, and returns once none is alive.
    pub async fn end(&self) {
        let family = self.clone();
        blocking::unblock(move || family.end_here()).await;
    }

    pub fn end_here(&self) {
        let (since, leaders) = (Instant::now(), std::mem::take(&mut *crate::lock(&self.leaders)));
        let mut told = HashSet::new();
        loop {
            let mut members = system::members(self.mark, &leaders, &told);
            // One that has become another user cannot be signalled, and is not waited for.
            members.retain(|member| test_kill_process(member.0) != Err(rustix::io::Errno::PERM));
            if members.is_empty() {
                return;
            }
            let late = since.elapsed() > GRACE;
            members.retain(|member| told.insert(*member) || late);
            // All stand still first, or a script would see its command end and run its next line,
            // and a pipe's reader would take half its input for the whole.
            for signal in [Signal::STOP, if late { Signal::KILL } else { Signal::TERM }, Signal::CONT] {
                members.iter().for_each(|member| _ = kill_process(member.0, signal));
            }
            std::thread::sleep(
                (since.elapsed() / 4).clamp(Duration::from_millis(1), Duration::from_millis(50)),
            );
        }
    }
}

#[cfg(target_os = "linux")]
mod system {
    use super::{Child, MARKS, Member};
    use rustix::process::{self, Pid, PidfdFlags, Resource, Rlimit, Signal};
    use std::collections::{HashMap, HashSet};
    use std::{fs, os::fd::OwnedFd};

    /// The mark of the outermost family that this process is in. Only a lower one can be set beneath it.
    pub fn outer_mark() -> Option<u64> {
        process::getrlimit(Resource::Locks).maximum.filter(|mark| (MARKS.start + 1..MARKS.end).contains(mark))
    }

    pub fn mark_self(mark: u64) {
        let maximum = process::getrlimit(Resource::Locks).maximum.or(Some(mark));
        _ = process::setrlimit(Resource::Locks, Rlimit { current: Some(mark), maximum });
        // If the driver is killed, its script does not run on to the next line unwatched.
        _ = process::set_parent_process_death_signal(Some(Signal::KILL));
    }

    /// Becomes readable when the child exits.
    pub fn exit_notice(child: &Child) -> Option<OwnedFd> {
        process::pidfd_open(child.0, PidfdFlags::empty()).ok()
    }

    struct Process {
        id: Member,
        parent: i32,
        session: i32,
    }

    fn live(pid: i32) -> Option<Process> {
        let stat = fs::read(format!("/proc/{pid}/stat")).ok()?;
        let fields: Vec<_> =
            str::from_utf8(stat.rsplit(|byte| *byte == b')').next()?).ok()?.split_whitespace().collect();
        let [state, parent, _, session, ..] = fields[..] else { return None };
        let (threads, started) = (*fields.get(17)?, fields.get(19)?.parse().ok()?);
        let dead = matches!(state, "Z" | "X") && matches!(threads, "0" | "1");
        (!dead).then_some(Process {
            id: (Pid::from_raw(pid)?, started),
            parent: parent.parse().ok()?,
            session: session.parse().ok()?,
        })
    }

    fn is_marked(pid: i32, mark: &str) -> bool {
        let limits = fs::read_to_string(format!("/proc/{pid}/limits")).unwrap_or_default();
        limits
            .lines()
            .filter_map(|line| line.strip_prefix("Max file locks"))
            .any(|line| line.split_whitespace().any(|limit| limit == mark))
    }

    /// Those with the mark, in a leader's session or already `known`, and all beneath them.
    pub fn members(mark: u64, leaders: &[i32], known: &HashSet<Member>) -> Vec<Member> {
        let pids = fs::read_dir("/proc")
            .into_iter()
            .flatten()
            .flatten()
            .filter_map(|entry| entry.file_name().to_str()?.parse().ok());
        let (mark, own) = (mark.to_string(), std::process::id() as i32);
        // Where the mark could be set it is the surer test, since a dead leader's id can be reused.
        let unmarked = process::getrlimit(Resource::Locks).maximum.is_some_and(|most| most <= MARKS.start);
        let is_member = |p: &Process| {
            known.contains(&p.id)
                || (unmarked && leaders.contains(&p.session))
                || (p.session != 0 && is_marked(p.id.0.as_raw_pid(), &mark))
        };
        let (mut members, mut others): (Vec<_>, Vec<_>) =
            pids.filter(|pid| *pid != own).filter_map(live).partition(is_member);
        let mut next = 0;
        while let Some(parent) = members.get(next).map(|member| member.id.0.as_raw_pid()) {
            members.extend(others.extract_if(.., |other| other.parent == parent));
            next += 1;
        }
        parents_first(members)
    }

    /// A shell with job control goes on when its command stops, so it must be stopped before that.
    /// Ids do not give this order, since they wrap around.
    fn parents_first(mut members: Vec<Process>) -> Vec<Member> {
        let parents: HashMap<_, _> = members.iter().map(|p| (p.id.0.as_raw_pid(), p.parent)).collect();
        members.sort_by_cached_key(|member| {
            let line = std::iter::successors(Some(&member.parent), |pid| parents.get(pid));
            line.take(parents.len()).count()
        });
        members.into_iter().map(|member| member.id).collect()
    }

    #[test]
    fn a_parent_comes_first_although_ids_wrapped_around() {
        let process = |(pid, parent)| Process { id: (Pid::from_raw(pid).unwrap(), 0), parent, session: 1 };
        let order = parents_first([(300, 301), (301, 32767), (32767, 1)].map(process).into());
        assert_eq!(order.iter().map(|member| member.0.as_raw_pid()).collect::<Vec<_>>(), [32767, 301, 300]);
    }
}

#[cfg(not(target_os = "linux"))]
mod system {
    use super::{Child, Member};
    use rustix::process::{Pid, Signal, kill_process_group};
    use std::{collections::HashSet, os::fd::OwnedFd};

    pub fn outer_mark() -> Option<u64> {
        None
    }

    pub fn mark_self(_: u64) {}

    pub fn exit_notice(_: &Child) -> Option<OwnedFd> {
        None
    }

    pub fn members(_: u64, leaders: &[i32], _: &HashSet<Member>) -> Vec<Member> {
        leaders
            .iter()
            .copied()
            .filter_map(Pid::from_raw)
            .for_each(|group| _ = kill_process_group(group, Signal::KILL));
        Vec::new()
    }
}
