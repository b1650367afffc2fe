//! The private folder that holds one job's views. It is outside the repository, since an overlay's
//! layers may not overlap and since tools that walk up from a copy must not find the original.

use super::disk::{Lock, failed, make_folder, remove_all};
use std::fs;
use std::os::unix::fs::{DirBuilderExt, symlink};
use std::path::{Path, PathBuf};
use std::time::Duration;

/// How long a home stays after its ledger has gone, which may only have been moved.
const ORPHANS_STAY: Duration = Duration::from_secs(7 * 24 * 3600);
const PREFIX: &str = "recoup-view-";

pub struct Home {
    pub path: PathBuf,
    /// Leads here from the ledger's folder, for a later driver.
    link: PathBuf,
    _in_use: Lock,
}

impl Home {
    /// The home that `link` leads to, unless it is in use.
    pub fn find(link: &Path) -> Option<Self> {
        let path = fs::read_link(link).ok()?;
        if !path.exists() {
            _ = fs::remove_file(link);
        }
        Some(Self { _in_use: Lock::try_take(&path).ok()??, path, link: link.to_owned() })
    }

    pub fn create(link: &Path, top: &Path) -> Result<Self, String> {
        let named = std::env::var_os("XDG_CACHE_HOME").map(PathBuf::from).filter(|path| path.is_absolute());
        let cache = named.or_else(|| Some(std::env::home_dir()?.join(".cache")));
        let mut why = "both the cache folder and the temporary folder are inside the repository".to_owned();
        for parent in cache.map(|cache| cache.join("recoup")).into_iter().chain([std::env::temp_dir()]) {
            let real = parent.ancestors().find_map(|folder| folder.canonicalize().ok());
            if real.is_some_and(|real| !real.starts_with(top)) {
                match Self::create_in(&parent, link) {
                    Ok(home) => return Ok(home),
                    Err(error) => why = error,
                }
            }
        }
        Err(why)
    }

    fn create_in(parent: &Path, link: &Path) -> Result<Self, String> {
        make_folder(parent)?;
        remove_orphans(parent);
        let name = format!("{PREFIX}{:016x}", fastrand::u64(..));
        let path = parent.canonicalize().map_err(failed(parent))?.join(name);
        fs::DirBuilder::new().mode(0o700).create(&path).map_err(failed(&path))?;
        let in_use = Lock::try_take(&path)?.ok_or("its new folder is locked")?;
        let owner = link.parent().expect("a link is in a folder");
        make_folder(owner)?;
        symlink(std::path::absolute(owner).map_err(failed(owner))?, path.join("owner"))
            .map_err(failed(&path))?;
        _ = fs::remove_file(link);
        symlink(&path, link).map_err(failed(link))?;
        Ok(Self { path, link: link.to_owned(), _in_use: in_use })
    }

    /// Leaves it on the disk for a person, under another name.
    pub fn abandon(self, link: &Path) {
        _ = fs::rename(&self.link, link);
    }

    pub fn remove(self) {
        remove_all(&self.path);
        _ = fs::remove_file(&self.link);
    }
}

fn remove_orphans(parent: &Path) {
    for entry in fs::read_dir(parent).into_iter().flatten().flatten() {
        let age = || entry.metadata().ok()?.modified().ok()?.elapsed().ok();
        let is_orphan = entry.file_name().to_string_lossy().starts_with(PREFIX)
            && entry.file_type().is_ok_and(|kind| kind.is_dir())
            && !entry.path().join("owner").exists()
            && age() > Some(ORPHANS_STAY);
        if is_orphan && let Ok(Some(_unused)) = Lock::try_take(&entry.path()) {
            remove_all(&entry.path());
        }
    }
}
