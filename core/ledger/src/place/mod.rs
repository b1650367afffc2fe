//! Where a ledger's folder is: finding the default one, and following one that has moved.

mod keeping;
mod repository;

pub(crate) use repository::Repository;

use crate::Error;
use keeping::Keeping;
use std::ffi::OsString;
use std::fs::{self, Metadata};
use std::io::ErrorKind;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};

const NAME: &str = ".recoup";

/// The ledger that is meant when none is named: that of `RECOUP_LEDGER`, or else the nearest `.recoup` from
/// the current folder up to the root of its git repository. If there is none, it is a new one at that root.
pub fn default_ledger() -> Result<OsString, Error> {
    if let Some(named) = std::env::var_os("RECOUP_LEDGER").filter(|named| !named.is_empty()) {
        return Ok(named);
    }
    let here = std::env::current_dir().map_err(Error::io(Path::new(".")))?;
    let root = here.ancestors().find(|folder| Repository::at(folder).is_some());
    let folder = match root {
        _ if !owners(&here.join(NAME)).is_empty() => &here,
        Some(root) => nearest_in_repository(&here, root)?,
        None => nearest_elsewhere(&here).unwrap_or(&here),
    };
    Ok(if folder == here { NAME.into() } else { folder.join(NAME).into() })
}

fn nearest_in_repository<'a>(here: &'a Path, root: &'a Path) -> Result<&'a Path, Error> {
    for folder in here.ancestors().take_while(|folder| folder.starts_with(root)) {
        let place = folder.join(NAME);
        let owners = owners(&place);
        // Passing it over would make a second ledger, and its owner could make this user run anything.
        if !owners.iter().all(is_own) {
            return Err(unusable(format!(
                "{} belongs to another user; name a ledger with --ledger or RECOUP_LEDGER",
                place.display()
            )));
        }
        if !owners.is_empty() {
            return Ok(folder);
        }
    }
    Ok(root)
}

/// With no repository to end the search, it ends before a folder that holds many projects.
fn nearest_elsewhere(here: &Path) -> Option<&Path> {
    let home = std::env::home_dir().and_then(|home| home.canonicalize().ok());
    for folder in here.ancestors() {
        let is_public = fs::metadata(folder).ok()?.mode() & 0o002 != 0;
        if is_public || folder.parent().is_none() || home.as_deref() == Some(folder) {
            return None;
        }
        let owners = owners(&folder.join(NAME));
        if !owners.is_empty() {
            return owners.iter().all(is_own).then_some(folder);
        }
    }
    None
}

/// What there is of the ledger of this name: its folder, and the links that lead there.
fn owners(place: &Path) -> Vec<Metadata> {
    let paths = [place.to_owned(), folder_of(place)];
    paths.iter().flat_map(|path| [fs::symlink_metadata(path), fs::metadata(path)]).flatten().collect()
}

fn is_own(file: &Metadata) -> bool {
    file.uid() == rustix::process::geteuid().as_raw()
}

/// Where the files of the ledger of this name would be. Nothing is changed.
pub(crate) fn folder_of(place: &Path) -> PathBuf {
    match Keeping::of(place) {
        Some(keeping) if fs::symlink_metadata(place).is_err() => keeping.kept,
        _ => place.to_owned(),
    }
}

/// Whether there is anything to open. A link that leads nowhere counts, so that opening reports it.
pub fn may_hold_a_ledger(place: &std::ffi::OsStr) -> bool {
    let holds = |folder: &Path| match fs::read_dir(folder) {
        Ok(mut entries) => entries.next().is_some(),
        Err(error) => error.kind() != ErrorKind::NotFound || folder.is_symlink(),
    };
    is_no_folder(&place.to_string_lossy())
        || holds(place.as_ref())
        || Keeping::of(place.as_ref()).is_some_and(|keeping| holds(&keeping.kept))
}

/// Readies the ledger of this name to be opened, and gives the folder that its files belong in.
pub(super) fn settle(place: &Path) -> Result<PathBuf, Error> {
    let folder = match Keeping::of(place) {
        Some(keeping) => keeping.settle()?,
        None => place.components().collect(),
    };
    match (fs::read_link(&folder), fs::metadata(&folder)) {
        (Ok(target), Err(error)) if error.kind() == ErrorKind::NotFound => Err(unusable(format!(
            "{} is a link to {}, which is not there; put the ledger back, or remove the link to start afresh",
            folder.display(),
            target.display()
        ))),
        _ => Ok(folder),
    }
}

/// A place's one absolute name. The last part is not resolved, since a link belongs to the project that has it.
pub(super) fn full_name(place: &Path) -> Option<PathBuf> {
    let place = std::path::absolute(place).ok()?;
    match place.parent().zip(place.file_name()) {
        Some((parent, name)) => Some(parent.canonicalize().ok()?.join(name)),
        None => place.canonicalize().ok(),
    }
}

pub(crate) fn is_same(one: &Path, other: &Path) -> bool {
    let identity = |path| fs::metadata(path).ok().map(|file| (file.dev(), file.ino()));
    identity(one).is_some_and(|one| Some(one) == identity(other))
}

fn unusable(why: String) -> Error {
    recoup_store::Error::Unavailable(why).into()
}

/// Whether a place is meant as a server's address. It may hold a password, and must not become a folder's name.
pub(crate) fn is_no_folder(place: &str) -> bool {
    ["://", "password=", "postgres:", "postgresql:"].iter().any(|mark| place.contains(mark))
}
