//! What lies where in a ledger's folder, and its format version.

use super::{files, turn::Turns};
use crate::{Error, FORMAT, error::At};
use std::fs;
use std::io::ErrorKind;
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};

/// The paths in a ledger's folder.
pub struct Layout {
    root: PathBuf,
    /// A random number that tells this handle on the folder from others.
    pub handle: u64,
}

impl Layout {
    /// Checks the folder before anything in it is touched, and claims it if it is empty.
    pub fn open(path: &Path) -> Result<Self, Error> {
        let layout = Self { root: std::path::absolute(path).at(path)?, handle: fastrand::u64(1..) };
        if !layout.is_made()? {
            files::make_folder(&layout.root)?;
            // The lock is a ledger's first file, so a folder with others but not that one is not ours.
            let empty =
                fs::read_dir(path).at(path)?.all(|entry| entry.is_ok_and(|e| e.file_name() == "lost+found"));
            if !empty && !layout.lock().exists() {
                return Err(Error::Foreign(path.display().to_string()));
            }
            fs::set_permissions(path, fs::Permissions::from_mode(0o700)).at(path)?;
            files::open(&layout.lock())?;
            fs::write(layout.root.join(".gitignore"), "*\n").at(path)?;
        }
        Ok(layout)
    }

    /// The same folder by a path with no link in it, since a link can go while the ledger is open.
    pub fn resolved(self) -> Result<Self, Error> {
        Ok(Self { root: self.root.canonicalize().at(&self.root)?, ..self })
    }

    /// A folder that was a ledger, whatever has become of its format file.
    pub fn damaged(path: &Path) -> Result<Self, Error> {
        let layout = Self { root: std::path::absolute(path).at(path)?, handle: fastrand::u64(1..) };
        if let Err(newer @ Error::Newer(_)) = layout.is_made() { Err(newer) } else { Ok(layout) }
    }

    /// Whether the format file, the last to be made, is there.
    pub fn is_made(&self) -> Result<bool, Error> {
        Ok(self.format()?.is_some())
    }

    pub fn format(&self) -> Result<Option<u32>, Error> {
        let path = self.root.join("format");
        let text = match fs::read(&path) {
            Err(error) if error.kind() == ErrorKind::NotFound => return Ok(None),
            bytes => String::from_utf8_lossy(&bytes.at(&path)?).into_owned(),
        };
        match text.strip_prefix("recoup ledger ").and_then(|version| version.trim_end().parse().ok()) {
            Some(version @ 1..=FORMAT) => Ok(Some(version)),
            Some(version @ 1..) => Err(Error::Newer(version)),
            _ => Err(Error::Damaged(format!("{} names no format", path.display()))),
        }
    }

    /// The file is replaced whole, so a kill leaves either the old version or the new.
    pub fn write_format(&self) -> Result<(), Error> {
        files::replace_synced(&self.root.join("format"), format!("recoup ledger {FORMAT}\n").as_bytes())
    }

    pub fn root(&self) -> &Path {
        &self.root
    }

    pub fn sled(&self) -> PathBuf {
        self.root.join("sled")
    }

    /// A whole new database that is to take the place of that one.
    pub fn sled_draft(&self) -> PathBuf {
        self.root.join("sled.new")
    }

    pub fn logs(&self) -> PathBuf {
        self.root.join("log")
    }

    pub fn log(&self, number: u64) -> PathBuf {
        self.logs().join(number.to_string())
    }

    pub fn index(&self) -> PathBuf {
        self.root.join("index")
    }

    /// Lists the index's tables.
    pub fn contents(&self) -> PathBuf {
        self.index().join("contents")
    }

    pub fn table(&self, number: u64) -> PathBuf {
        self.index().join(format!("{number:016x}"))
    }

    pub fn head(&self) -> PathBuf {
        self.root.join("head")
    }

    /// Only format 1 has this.
    pub fn spool(&self) -> PathBuf {
        self.root.join("spool")
    }

    /// Stands in for the seal of a ledger that was too damaged to take one.
    pub fn seal(&self) -> PathBuf {
        self.root.join("seal")
    }

    pub fn notices(&self) -> PathBuf {
        self.root.join("notices")
    }

    pub fn lock(&self) -> PathBuf {
        self.root.join("recoup.lock")
    }

    pub fn writing_turns(&self) -> Turns {
        Turns { lock: self.lock(), queue: self.root.join("queue") }
    }

    pub fn sled_turns(&self) -> Turns {
        Turns { lock: self.root.join("sled.lock"), queue: self.root.join("sled.queue") }
    }

    pub fn leases(&self) -> PathBuf {
        self.root.join("leases")
    }

    pub fn snapshots(&self) -> PathBuf {
        self.root.join("snapshots")
    }

    pub fn snapshot(&self, stream: &str) -> PathBuf {
        self.snapshots().join(file_name(stream.as_bytes()))
    }

    pub fn artifacts(&self) -> PathBuf {
        self.root.join("artifacts")
    }

    pub fn large_blobs(&self, stream: &str) -> PathBuf {
        self.artifacts().join(file_name(stream.as_bytes()))
    }

    pub fn large_blob(&self, stream: &str, key: &[u8]) -> PathBuf {
        self.large_blobs(stream).join(file_name(key))
    }
}

/// Hashed, because some file systems take two names that differ in case for one.
fn file_name(name: &[u8]) -> String {
    blake3::hash(name).to_hex()[..32].to_owned()
}
