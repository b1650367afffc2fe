//! All the processes that one iteration started, and no others.
//!
//! A process group is not enough: tool shells leave it, and a daemon also clears its environment
//! and outlives its parent. But every descendant inherits resource limits. So each iteration sets
//! `RLIMIT_LOCKS`, which Linux has long ignored, to a random number, and that marks its family
//! even for a later driver. The outermost mark is also the hard limit, so it stays on the steps of
//! a recoup that a step runs. One that loses the mark, as under `sudo`, is known by its session, its
//! parent, or the same number in its environment. Other systems have no mark, and go by process
//! groups and parents alone.

mod leaders;
mod linux;
mod portable;

use super::mount::Mounting;
use super::spawn::{self, Child};
use leaders::Leaders;
use rustix::process::{Pid, Signal, kill_process, test_kill_process};
use std::collections::{HashMap, HashSet};
use std::io;
use std::ops::Range;
use std::os::fd::OwnedFd;
use std::path::Path;
use std::process::Command;
use std::sync::{Arc, LazyLock};
use std::time::{Duration, Instant};

/// How long a process has between SIGTERM and SIGKILL.
const GRACE: Duration = Duration::from_secs(2);

/// How often a family is searched for new members while it is being stopped.
const MOST_SEARCHES: usize = 8;

/// Holds the mark too, for a process that has both reset its limits and left its session.
const VARIABLE: &str = "RECOUP_MARK";

const MARKS: Range<u64> = 1 << 60..1 << 62;

/// Tests take the path for other systems on Linux, with `RECOUP_PROCESSES=portable`.
static IS_LINUX: LazyLock<bool> = LazyLock::new(|| {
    cfg!(target_os = "linux") && std::env::var_os("RECOUP_PROCESSES").is_none_or(|way| way != "portable")
});

/// All the processes that one iteration started, and no others.
#[derive(Debug, Clone)]
pub struct Family {
    mark: u64,
    leaders: Arc<Leaders>,
}

/// A process. Its start, in its system's own unit, tells it from a later one with the same id.
type Member = (Pid, u64);

/// A live process of this machine.
struct Process {
    id: Member,
    parent: i32,
    /// Its session or, where that cannot be listed, its process group. Only descendants share a member's.
    group: i32,
    /// When it started, in seconds since 1970.
    born: i64,
    is_marked: bool,
}

impl Default for Family {
    fn default() -> Self {
        Self::new()
    }
}

impl Family {
    /// A family with a new random mark, and no members yet.
    pub fn new() -> Self {
        Self::marked(fastrand::u64(MARKS.start..linux::own_marks()[1].unwrap_or(MARKS.end)))
    }

    fn marked(mark: u64) -> Self {
        Self { mark, leaders: Arc::default() }
    }

    /// The same family, with a record in this folder by which a later driver knows its unmarked members.
    pub fn recorded_in(self, folder: &Path) -> Self {
        Self { leaders: Arc::new(Leaders::recorded_in(folder)), ..self }
    }

    /// The innermost and the outermost family that this process is in.
    pub fn own() -> impl Iterator<Item = Self> {
        linux::own_marks().into_iter().flatten().map(Self::marked)
    }

    /// The family with this [`name`](Self::name).
    pub fn named(name: &str) -> Option<Self> {
        u64::from_str_radix(name, 16).ok().filter(|mark| MARKS.contains(mark)).map(Self::marked)
    }

    /// Its mark in hexadecimal, which serves as a folder's name.
    pub fn name(&self) -> String {
        format!("{:016x}", self.mark)
    }

    /// The variable that each member is to get.
    pub(crate) fn variable(&self) -> (&'static str, String) {
        (VARIABLE, self.mark.to_string())
    }

    /// Starts a member, in a session of its own so that it neither reads nor hears the terminal.
    #[expect(unsafe_code)]
    pub(crate) fn spawn(
        &self,
        command: &Command,
        streams: [OwnedFd; 3],
        mounting: Option<&Mounting>,
    ) -> io::Result<Child> {
        super::signals::keep_exit_statuses();
        let marks = *IS_LINUX;
        let pid_field = self.leaders.reserve();
        let join = || {
            _ = rustix::process::setsid();
            if let Some(pid_field) = &pid_field {
                pid_field.fill_in();
            }
            if marks {
                linux::mark_self(self.mark);
            }
            mounting.map_or(Ok(()), Mounting::enter)
        };
        // SAFETY: `join` makes only system calls. It neither allocates nor locks.
        let child = unsafe { spawn::spawn(command, streams, &join) }?;
        self.leaders.add(child.0);
        Ok(child)
    }

    /// Notes that this child's id is still its own. Whoever waits for it says so every second.
    pub(crate) fn attest(&self, child: &Child) {
        self.leaders.attest(child.0);
    }

    /// Lets go of a child that has exited or been ended. One that has become another user may live on.
    pub(crate) fn release(&self, child: Child, is_reaped: bool) {
        self.leaders.release(child.0);
        if !is_reaped && matches!(child.try_wait(), Ok(None)) {
            std::thread::spawn(move || child.wait());
        }
    }

    /// Whether any member is alive.
    pub async fn is_alive(&self) -> bool {
        let family = self.clone();
        blocking::unblock(move || !family.members(&HashSet::new()).is_empty()).await
    }

    /// Ends every member, and returns once none is alive.
    pub async fn end(&self) {
        let family = self.clone();
        blocking::unblock(move || family.end_here()).await;
    }

    /// SIGTERM is sent once, so that what a member starts in order to clean up has the rest of the grace.
    pub(crate) fn end_here(&self) {
        let since = Instant::now();
        let mut known = HashSet::new();
        let mut living = self.signal(Signal::TERM, &mut known);
        while !living.is_empty() {
            std::thread::sleep(
                (since.elapsed() / 4).clamp(Duration::from_millis(1), Duration::from_millis(50)),
            );
            living = if since.elapsed() > GRACE {
                self.signal(Signal::KILL, &mut known)
            } else {
                self.members(&known)
            };
            known.extend(&living);
        }
    }

    /// Signals every member, and returns them. All stand still first, or a script would see its command
    /// end and run its next line, and a pipe's reader would take half its input for the whole.
    fn signal(&self, signal: Signal, known: &mut HashSet<Member>) -> Vec<Member> {
        let mut stopped = Vec::new();
        // A member may start another between being found and being stopped.
        for _ in 0..MOST_SEARCHES {
            let mut found = self.members(known);
            found.retain(|member| !stopped.contains(member));
            if found.is_empty() {
                break;
            }
            for (pid, _) in &found {
                _ = kill_process(*pid, Signal::STOP);
            }
            known.extend(&found);
            stopped.extend(found);
        }
        for signal in [signal, Signal::CONT] {
            for (pid, _) in &stopped {
                _ = kill_process(*pid, signal);
            }
        }
        stopped
    }

    /// Those with the mark, in a leader's group or already `known`, and all that descend from them.
    fn members(&self, known: &HashSet<Member>) -> Vec<Member> {
        let mut all = if *IS_LINUX { linux::processes(self.mark) } else { portable::processes() };
        all.retain(|process| process.id.0 != rustix::process::getpid());
        let leaders = self.leaders.all();
        let is_member = |process: &Process| {
            process.is_marked || known.contains(&process.id) || leaders.iter().any(|it| it.leads(process))
        };
        let (mut members, mut others): (Vec<_>, Vec<_>) = all.into_iter().partition(is_member);
        let mut next = 0;
        while let Some(&Process { id: (pid, _), group, .. }) = members.get(next) {
            let is_kin =
                |other: &mut Process| other.parent == pid.as_raw_pid() || (group > 1 && other.group == group);
            members.extend(others.extract_if(.., is_kin));
            next += 1;
        }
        // One that has become another user cannot be signalled, and is not waited for.
        members.retain(|member| test_kill_process(member.id.0) != Err(rustix::io::Errno::PERM));
        parents_first(members)
    }
}

/// Becomes readable when the child exits.
pub(crate) fn exit_notice(child: &Child) -> Option<OwnedFd> {
    if *IS_LINUX { linux::exit_notice(child.0) } else { None }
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
    let process = |(pid, parent)| Process {
        id: (Pid::from_raw(pid).unwrap(), 0),
        parent,
        group: 1,
        born: 0,
        is_marked: false,
    };
    let order = parents_first([(300, 301), (301, 32767), (32767, 1)].map(process).into());
    assert_eq!(order.iter().map(|member| member.0.as_raw_pid()).collect::<Vec<_>>(), [32767, 301, 300]);
}
