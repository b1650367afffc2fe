//! Starting a child that must run some of our code before it executes its program.
//!
//! That code marks the child as a member of its family, and the mark must be there before the program can
//! start anything. `posix_spawn` cannot set a resource limit, so `Command` would need `pre_exec`, and with
//! that it calls `fork`. A `fork` copies the page tables, so its cost grows with this process's memory. In
//! a release build, one `sh -c 'echo x'` took 89 ms of processor time that way from a host that held 1 GB,
//! and 8 ms from one that held 100 MB. Here the child borrows the memory until it executes, as after
//! `vfork`, and the same command took under 2 ms from either host.
#![expect(unsafe_code)]

use rustix::process::{Pid, WaitOptions, waitpid};
use std::collections::BTreeMap;
use std::ffi::{CString, OsStr, c_char, c_int, c_void};
use std::io;
use std::mem::MaybeUninit;
use std::os::fd::{AsRawFd, OwnedFd};
use std::os::unix::{ffi::OsStrExt, process::ExitStatusExt};
use std::path::Path;
use std::process::{Command, ExitStatus};

const SHELL: &std::ffi::CStr = c"/bin/sh";

/// A child that has yet to be waited for.
pub struct Child(pub Pid);

impl Child {
    pub fn try_wait(&self) -> io::Result<Option<ExitStatus>> {
        Ok(waitpid(Some(self.0), WaitOptions::NOHANG)?
            .map(|(_, status)| ExitStatus::from_raw(status.as_raw())))
    }

    pub fn wait(&self) {
        _ = rustix::io::retry_on_intr(|| waitpid(Some(self.0), WaitOptions::empty()));
    }
}

/// All that the child needs, since it must not allocate.
struct ExecPlan<'a> {
    prepare: &'a dyn Fn() -> io::Result<()>,
    streams: [c_int; 3],
    folder: CString,
    /// Where the program may be.
    candidates: Vec<CString>,
    arguments: Vec<*const c_char>,
    /// The same after `sh`, for a script with no `#!` line.
    for_a_shell: Vec<*const c_char>,
    environment: Vec<*const c_char>,
    /// Set by a child that could not execute.
    error: Option<io::Error>,
}

/// Starts the command's program, in its folder and environment, on these standard streams.
///
/// # Safety
///
/// `prepare` runs in the child, on this process's memory. It may make system calls and nothing else.
pub unsafe fn spawn(
    command: &Command,
    streams: [OwnedFd; 3],
    prepare: &dyn Fn() -> io::Result<()>,
) -> io::Result<Child> {
    let mut variables: BTreeMap<_, _> =
        std::env::vars_os().map(|(name, value)| (name, Some(value))).collect();
    variables.extend(command.get_envs().map(|(name, value)| (name.to_owned(), value.map(OsStr::to_owned))));
    let pair = |(name, value): (&_, &Option<_>)| {
        Some([name, value.as_ref()?].map(|it: &std::ffi::OsString| it.as_bytes()).join(&b'='))
    };
    let environment = variables.iter().filter_map(pair).map(CString::new).collect::<Result<Vec<_>, _>>()?;
    let text = |word: &OsStr| CString::new(word.as_bytes());
    let arguments = [command.get_program()]
        .into_iter()
        .chain(command.get_args())
        .map(text)
        .collect::<Result<Vec<_>, _>>()?;
    let path =
        variables.get(OsStr::new("PATH")).and_then(Option::as_deref).unwrap_or("/usr/bin:/bin".as_ref());
    let path = if command.get_program().as_bytes().contains(&b'/') { "".as_ref() } else { path };
    let candidates =
        std::env::split_paths(path).map(|folder| text(folder.join(command.get_program()).as_os_str()));
    let pointers =
        |texts: &[CString]| texts.iter().map(|text| text.as_ptr()).chain([std::ptr::null()]).collect();
    let mut plan = ExecPlan {
        prepare,
        streams: streams.each_ref().map(AsRawFd::as_raw_fd),
        folder: text(command.get_current_dir().unwrap_or(Path::new(".")).as_os_str())?,
        candidates: candidates.collect::<Result<_, _>>()?,
        arguments: pointers(&arguments),
        for_a_shell: [vec![SHELL.as_ptr()], pointers(&arguments)].concat(),
        environment: pointers(&environment),
        error: None,
    };
    // SAFETY: no handler of this process may run in the child, so signals are held back around its birth.
    let pid = unsafe {
        let mut all = MaybeUninit::uninit();
        let mut before = MaybeUninit::uninit();
        libc::sigfillset(all.as_mut_ptr());
        libc::pthread_sigmask(libc::SIG_SETMASK, all.as_ptr(), before.as_mut_ptr());
        let pid = create_child(&mut plan);
        libc::pthread_sigmask(libc::SIG_SETMASK, before.as_ptr(), std::ptr::null_mut());
        pid
    };
    let child = Pid::from_raw(pid.max(0)).map(Child).ok_or_else(io::Error::last_os_error)?;
    if let Some(error) = plan.error {
        child.wait();
        return Err(error);
    }
    Ok(child)
}

#[cfg(target_os = "linux")]
unsafe fn create_child(plan: &mut ExecPlan<'_>) -> c_int {
    let mut stack = Box::<[u128]>::new_uninit_slice(4096);
    let top = stack.as_mut_ptr_range().end;
    let flags = libc::CLONE_VM | libc::CLONE_VFORK | libc::SIGCHLD;
    // SAFETY: this thread is suspended until the child executes or exits, so the plan and the stack outlive it.
    unsafe { libc::clone(execute, top.cast(), flags, std::ptr::from_mut(plan).cast()) }
}

/// A program that cannot be executed shows as exit 127 here.
#[cfg(not(target_os = "linux"))]
unsafe fn create_child(plan: &mut ExecPlan<'_>) -> c_int {
    // SAFETY: the child makes only system calls.
    match unsafe { libc::fork() } {
        0 => execute(std::ptr::from_mut(plan).cast()),
        child => child,
    }
}

extern "C" fn execute(plan: *mut c_void) -> c_int {
    // SAFETY: `create_child` passes a live plan, whose pointers are to live strings. All calls here are system calls.
    unsafe {
        let plan = &mut *plan.cast::<ExecPlan<'_>>();
        for signal in 1..=64 {
            // What this process ignores, as under `nohup`, its children do too. Rust itself ignores SIGPIPE.
            if libc::signal(signal, libc::SIG_DFL) == libc::SIG_IGN && signal != libc::SIGPIPE {
                libc::signal(signal, libc::SIG_IGN);
            }
        }
        if let Err(error) = (plan.prepare)() {
            plan.error = Some(error);
            libc::_exit(127)
        }
        let ready = (0..).zip(plan.streams).all(|(standard, own)| libc::dup2(own, standard) >= 0)
            && libc::chdir(plan.folder.as_ptr()) == 0;
        let mut none = MaybeUninit::uninit();
        let mut error = (!ready).then(io::Error::last_os_error);
        libc::sigemptyset(none.as_mut_ptr());
        libc::sigprocmask(libc::SIG_SETMASK, none.as_ptr(), std::ptr::null_mut());
        for candidate in plan.candidates.iter().filter(|_| ready) {
            libc::execve(candidate.as_ptr(), plan.arguments.as_ptr(), plan.environment.as_ptr());
            if io::Error::last_os_error().raw_os_error() == Some(libc::ENOEXEC) {
                plan.for_a_shell[1] = candidate.as_ptr();
                libc::execve(SHELL.as_ptr(), plan.for_a_shell.as_ptr(), plan.environment.as_ptr());
            }
            // A program that is there and cannot run says more than the places that lack it.
            error = error
                .filter(|error| error.kind() != io::ErrorKind::NotFound)
                .or(Some(io::Error::last_os_error()));
        }
        plan.error = error;
        libc::_exit(127)
    }
}
