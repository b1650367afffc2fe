//! Showing a view at the project's own path, with the user's ignored files beneath it.

use super::Project;
use super::disk::{entries, failed, make_folder};
use super::listing::Listing;
use recoup_common::Program;
use recoup_common::text::Secrets;
use recoup_process::{Exit, Launch, Overlay, Redirection};
use rustix::fs::Access;
use std::fs::{self, Metadata};
use std::os::unix::fs::MetadataExt;
use std::path::Path;

/// Why an overlay would not do here, if it would not. It is tried out in `folder`.
pub fn obstacle(project: &Project, listing: &Listing, folder: &Path) -> Option<String> {
    if has_mount_below(&project.top) {
        return Some("something is mounted inside the repository".into());
    }
    try_out(project, folder).err().or_else(|| {
        let user = rustix::process::geteuid();
        let mut ignored = listing.ignored.iter().filter(|_| !user.is_root());
        let shared = ignored.find(|name| {
            let path = project.top.join(name);
            path.symlink_metadata().is_ok_and(|file| holds_a_shared_file(&path, &file))
        })?;
        Some(format!("an overlay cannot write the files of another user or group in {}", shared.display()))
    })
}

fn try_out(project: &Project, folder: &Path) -> Result<(), String> {
    let overlay = Overlay {
        project: project.top.clone(),
        upper: folder.join("upper"),
        spare: folder.join("spare"),
        binds: Vec::new(),
    };
    make_folder(&overlay.upper.join("closed"))?;
    make_folder(&overlay.spare)?;
    Overlay::show_through(&overlay.upper.join("closed"), false).map_err(failed(folder))?;
    Overlay::hide(&overlay.upper.join(".git")).map_err(failed(folder))?;
    // An overlay that cannot use its upper folder is mounted all the same, but only for reading.
    let script = Program::Shell("[ ! -e .git ] && : > closed/written".into());
    let mut launch = Launch::new(script, project.top.clone(), Secrets::default());
    launch.redirection = Redirection { overlay: Some(overlay), ..Redirection::default() };
    match launch.run_here().exit {
        Exit::Code(0) => Ok(()),
        _ => Err("this system refuses a private mount".into()),
    }
}

/// An overlay would show an empty folder in its place.
fn has_mount_below(top: &Path) -> bool {
    let mounts = fs::read("/proc/self/mountinfo").unwrap_or_default();
    String::from_utf8_lossy(&mounts).lines().filter_map(|line| line.split(' ').nth(4)).any(|point| {
        let escapes = [("\\040", " "), ("\\011", "\t"), ("\\012", "\n"), ("\\134", "\\")];
        let point = escapes.iter().fold(point.to_owned(), |point, (code, sign)| point.replace(code, sign));
        Path::new(&point).starts_with(top) && Path::new(&point) != top
    })
}

/// Whether the user could change something here that a user namespace has no name for.
fn holds_a_shared_file(path: &Path, file: &Metadata) -> bool {
    let is_mine = file.uid() == rustix::process::geteuid().as_raw();
    let is_named = is_mine && file.gid() == rustix::process::getegid().as_raw();
    if !is_named && (is_mine || !file.is_dir() || rustix::fs::access(path, Access::WRITE_OK).is_ok()) {
        return true;
    }
    let inside = if file.is_dir() && is_named { entries(path, Path::new("")).ok() } else { None };
    inside.into_iter().flatten().any(|(name, file)| holds_a_shared_file(&path.join(name), &file))
}

/// Makes sure that only what is ignored shows through the view in `upper`.
///
/// Every other folder is closed, so nothing that the user does there is seen, and it can be renamed.
pub fn mask(top: &Path, upper: &Path, listing: &Listing) -> Result<(), String> {
    let shared = listing.shared_folders();
    for folder in shared.iter().filter(|folder| {
        super::disk::look(upper, folder).is_some_and(|it| it.is_dir()) || folder.as_os_str().is_empty()
    }) {
        for (name, file) in entries(upper, folder).map_err(failed(folder))? {
            if file.is_dir() {
                Overlay::show_through(&upper.join(&name), shared.contains(&*name)).map_err(failed(&name))?;
            }
        }
        for (name, _) in entries(top, folder).unwrap_or_default() {
            if !listing.ignored.contains(&name) && upper.join(&name).symlink_metadata().is_err() {
                Overlay::hide(&upper.join(&name)).map_err(failed(&name))?;
            }
        }
    }
    Ok(())
}

/// Hides a ledger that is inside an ignored folder.
pub fn hide_ledger(project: &Project, upper: &Path, listing: &Listing) -> Result<(), String> {
    let name = project.ledger.as_ref().and_then(|ledger| ledger.strip_prefix(&project.top).ok());
    let Some(name) = name.filter(|name| name.ancestors().any(|it| listing.ignored.contains(it))) else {
        return Ok(());
    };
    let path = upper.join(name);
    path.parent().map_or(Ok(()), fs::create_dir_all).and_then(|()| Overlay::hide(&path)).map_err(failed(name))
}
