//! Asking git.

use std::ffi::OsStr;
use std::io::Write;
use std::os::unix::ffi::OsStrExt;
use std::os::unix::process::CommandExt;
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};

/// What would turn git to another repository than its folder's. git sets some of them for its hooks.
pub const WHEREABOUTS: &[&str] =
    &["GIT_DIR", "GIT_COMMON_DIR", "GIT_WORK_TREE", "GIT_INDEX_FILE", "GIT_OBJECT_DIRECTORY"];

/// git in `folder`, about the repository that holds it, with no hook or monitor of the user's.
pub fn git(folder: &Path, words: &[&str]) -> Command {
    recoup_process::signals::keep_exit_statuses();
    let mut command = Command::new("git");
    command.args(["-c", "core.hooksPath=/dev/null", "-c", "core.fsmonitor=false"]).args(words);
    // In a group of its own, so that Ctrl-C does not stop it halfway through the user's files.
    command.current_dir(folder).stdin(Stdio::null()).process_group(0);
    for name in WHEREABOUTS {
        command.env_remove(name);
    }
    command
}

/// What a command prints, or why it failed.
pub fn output(command: &mut Command) -> Result<Vec<u8>, String> {
    let output = command.output().map_err(|error| format!("cannot run git: {error}"))?;
    if output.status.success() {
        Ok(output.stdout)
    } else {
        Err(String::from_utf8_lossy(&output.stderr).trim().to_owned())
    }
}

/// What a command prints when it is given `input`. Exit 1 is an answer, as from `check-ignore`.
pub fn answer(command: &mut Command, input: &[u8]) -> Result<Vec<u8>, String> {
    let cannot = |error| format!("cannot run git: {error}");
    command.stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::piped());
    let mut child = command.spawn().map_err(cannot)?;
    let mut pipe = child.stdin.take().expect("its input is a pipe");
    let output = std::thread::scope(|threads| {
        threads.spawn(move || pipe.write_all(input));
        child.wait_with_output().map_err(cannot)
    })?;
    match output.status.code() {
        Some(0 | 1) => Ok(output.stdout),
        _ => Err(String::from_utf8_lossy(&output.stderr).trim().to_owned()),
    }
}

/// Names as git reads them with `-z`.
pub fn joined<'a>(names: impl IntoIterator<Item = &'a PathBuf>) -> Vec<u8> {
    names.into_iter().flat_map(|name| [name.as_os_str().as_bytes(), b"\0"]).collect::<Vec<_>>().concat()
}

/// Names as git prints them with `-z`.
pub fn split(listing: &[u8]) -> impl Iterator<Item = &Path> {
    let names = listing.split(|byte| *byte == 0).filter(|name| !name.is_empty());
    names.map(|name| Path::new(OsStr::from_bytes(name)))
}

/// The one line that a command prints.
pub fn line(command: &mut Command) -> Result<String, String> {
    Ok(String::from_utf8_lossy(&output(command)?).trim_end_matches('\n').to_owned())
}

/// The names that a command lists.
pub fn names(command: &mut Command) -> Result<Vec<PathBuf>, String> {
    let listing = output(command.arg("-z"))?;
    // An empty submodule lists only itself, and a walk of that would never end.
    if listing == b"./\0" {
        return Err("it is a submodule that is not checked out".into());
    }
    Ok(split(&listing).map(PathBuf::from).collect())
}

pub fn is_ignored(folder: &Path) -> bool {
    output(&mut git(folder, &["check-ignore", "-q", "."])).is_ok()
}
