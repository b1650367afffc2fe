//! What this process's own signals mean for its children.
#![expect(unsafe_code)]

use super::Exit;
use std::ffi::c_int;
use std::mem::MaybeUninit;
use std::sync::atomic::{AtomicBool, Ordering::SeqCst};
use std::sync::{Arc, LazyLock};

/// Set by the command's handler of SIGTERM and SIGHUP, ahead of the stop that follows.
pub static TERMINATED: LazyLock<Arc<AtomicBool>> = LazyLock::new(Arc::default);

/// Whether this process ignores a signal, as it does SIGHUP under `nohup`.
pub fn is_ignored(signal: c_int) -> bool {
    let mut action = MaybeUninit::<libc::sigaction>::zeroed();
    // SAFETY: with no new action this only reads the present one, and all zeroes is a valid action.
    unsafe {
        libc::sigaction(signal, std::ptr::null(), action.as_mut_ptr());
        action.assume_init().sa_sigaction == libc::SIG_IGN
    }
}

/// While SIGCHLD is ignored, which a process inherits, the system throws its children's exit statuses away.
pub fn keep_exit_statuses() {
    if is_ignored(libc::SIGCHLD) {
        // SAFETY: no handler is replaced or installed.
        unsafe { libc::signal(libc::SIGCHLD, libc::SIG_DFL) };
    }
}

/// Whether a child may have ended because the machine or the service is going down, which signals every
/// process at once. A child that handles the signal may even exit 0, with half its work done.
pub(super) fn may_be_shutdown(exit: &Exit) -> bool {
    match *exit {
        Exit::Code(_) | Exit::Signal(_) if TERMINATED.load(SeqCst) => true,
        Exit::Signal(signal) => matches!(signal, libc::SIGTERM | libc::SIGHUP),
        Exit::Code(code) => matches!(code - 128, libc::SIGTERM | libc::SIGHUP),
        _ => false,
    }
}
