//! The stamps of a view's files, by which later changes to them are found.

use super::disk::{Stamp, entries, failed, key};
use super::listing::is_named;
use std::collections::HashMap;
use std::ffi::OsString;
use std::path::{Path, PathBuf};

/// What is in a view, by name.
pub type Stamps = HashMap<OsString, Stamp>;

/// All but the folders in a view, and without any repository's own files.
pub fn stamps(root: &Path) -> Result<Stamps, String> {
    let mut stamps = Stamps::new();
    let mut next = vec![PathBuf::new()];
    while let Some(folder) = next.pop() {
        for (name, file) in entries(root, &folder).map_err(failed(&root.join(&folder)))? {
            if is_named(&name, ".git") {
                continue;
            } else if file.is_dir() {
                next.push(name);
            } else {
                stamps.insert(key(&name), Stamp::of(&file));
            }
        }
    }
    Ok(stamps)
}
