//! What every part of recoup handles: text as people write it, the secrets in it, and steps' values.

mod artifact;
pub mod form;
pub mod json;
mod program;
pub mod text;

pub use artifact::{Artifact, LARGEST_VALUE};
pub use program::Program;

use std::os::unix::fs::DirBuilderExt;
use std::path::Path;
use std::sync::{Mutex, MutexGuard, PoisonError};

/// The most bytes that are kept of each stream that an iteration prints.
pub const LONGEST_LOG: usize = 1 << 20;

/// Locks a mutex. No lock in recoup is held across a host's code, so a poisoned one is still sound.
pub fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}

/// Makes a folder, and any above it, that only the user can open.
pub fn make_private(folder: &Path) -> std::io::Result<()> {
    std::fs::DirBuilder::new().recursive(true).mode(0o700).create(folder)
}
