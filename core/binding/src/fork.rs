//! Living in another language's process, which has signal handlers of its own and may fork.
#![expect(unsafe_code)]

use crate::fault::Fault;
use recoup_common::lock;
use std::fs::{self, File};
use std::mem::MaybeUninit;
use std::os::fd::AsRawFd;
use std::path::{Path, PathBuf};
use std::sync::{Mutex, OnceLock};

/// The process that first opened a ledger.
static OWNER: OnceLock<u32> = OnceLock::new();
/// The folders that hold the open ledgers' locks.
static HOMES: Mutex<Vec<PathBuf>> = Mutex::new(Vec::new());

/// Whether this process was forked from the one whose threads the ledgers need.
pub fn is_a_forked_child() -> bool {
    OWNER.get().is_some_and(|owner| *owner != std::process::id())
}

pub fn refuse_a_forked_child() -> Result<(), Fault> {
    if !is_a_forked_child() {
        return Ok(());
    }
    let why = "recoup cannot be used in a process that was forked after a ledger was opened; \
               open ledgers only after the fork, or use the \"spawn\" start method";
    Err(Fault::new("Forked", why, &serde_json::json!({})))
}

/// Notes that this process has opened a ledger.
pub fn remember(home: Option<&Path>) {
    OWNER.get_or_init(std::process::id);
    if let Some(home) = home.and_then(|home| home.canonicalize().ok()) {
        let mut homes = lock(&HOMES);
        if !homes.contains(&home) {
            homes.push(home);
        }
    }
}

/// To be called in the child after each fork. A lock is shared with every copy of its descriptor, so a pool's worker
/// would otherwise hold its parent's ledger.
pub fn after_fork() {
    // A thread that held this lock at the fork does not exist here, and would never give it up.
    let Ok(homes) = HOMES.try_lock() else { return };
    let Ok(null) = File::open("/dev/null") else { return };
    let Ok(descriptors) = fs::read_dir("/proc/self/fd") else { return };
    for entry in descriptors.flatten() {
        let Some(number) = entry.file_name().to_str().and_then(|name| name.parse().ok()) else { continue };
        let Ok(file) = fs::read_link(entry.path()) else { continue };
        if homes.iter().any(|home| file.parent().is_some_and(|folder| folder.starts_with(home))) {
            // SAFETY: the number stays open, so whatever owns it can still close it. A descriptor that children
            // inherit is none of ours.
            unsafe {
                if libc::fcntl(number, libc::F_GETFD) == libc::FD_CLOEXEC {
                    libc::dup2(null.as_raw_fd(), number);
                    libc::fcntl(number, libc::F_SETFD, libc::FD_CLOEXEC);
                }
            }
        }
    }
}

/// Calls `start` with signals blocked, which the threads that it starts inherit. One of them that took a Ctrl-C would
/// leave a step that sleeps on the main thread asleep.
pub fn without_signals<T>(start: impl FnOnce() -> T) -> T {
    let mut blocked = MaybeUninit::uninit();
    let mut before = MaybeUninit::uninit();
    // SAFETY: each set is filled before it is read, and only this thread's mask changes.
    unsafe {
        libc::sigfillset(blocked.as_mut_ptr());
        for fault in [libc::SIGABRT, libc::SIGBUS, libc::SIGFPE, libc::SIGILL, libc::SIGSEGV] {
            libc::sigdelset(blocked.as_mut_ptr(), fault);
        }
        libc::pthread_sigmask(libc::SIG_BLOCK, blocked.as_ptr(), before.as_mut_ptr());
    }
    let started = start();
    // SAFETY: the call above has filled it.
    unsafe { libc::pthread_sigmask(libc::SIG_SETMASK, before.as_ptr(), std::ptr::null_mut()) };
    started
}
