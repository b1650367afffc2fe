//! The fingerprint of a job's working directory.
//!
//! It covers git's `HEAD`, and each file's name, size, mode and times. Contents are not read:
//! any write moves a file's change time, which no program can set back.

use super::git::{git, is_ignored, names, output};
use super::log_filter::{LogFilter, Part};
use recoup_projector::Digest;
use rustix::fs::{AtFlags, FileType, statat};
use std::fs::{self, File, Metadata};
use std::os::fd::{AsFd, BorrowedFd};
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::{FileTypeExt, MetadataExt};
use std::path::{Path, PathBuf};
use std::sync::Mutex;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};
use std::thread;

/// A larger directory cannot be compared in a reasonable time.
const MOST_FILES: usize = 1_000_000;
/// A shorter listing is not worth a second thread.
const SHARE: usize = 2000;
/// codex's sandbox leaves these behind, empty, when it is stopped.
const LITTER: [&str; 4] = [".git", ".codex", ".agents", ".aws"];

type FileId = (u64, u64);

/// `None` if the directory cannot be compared.
pub fn fingerprint(folder: &Path, ledger: Option<&Path>, log_filter: &LogFilter) -> Option<Digest> {
    let mut aside = own_output();
    if let Some(ledger) = ledger
        && let Ok(metadata) = fs::metadata(ledger)
    {
        aside.push(identity(&metadata));
    }
    let scan = FolderScan {
        aside,
        files: AtomicUsize::new(0),
        parts: log_filter.may_be_in_use().then(Mutex::default),
    };
    let digest =
        scan.repository(folder).or_else(|| Some(scan.plain(folder, fs::read_dir(folder).ok()?)))??;
    let Some(parts) = &scan.parts else { return Some(digest) };
    Some(
        log_filter
            .without_logs(std::mem::take(&mut recoup_common::lock(parts)))
            .into_iter()
            .fold(digest, sum),
    )
}

struct FolderScan {
    aside: Vec<FileId>,
    files: AtomicUsize,
    /// If the files' shares are wanted one by one, they are here and not in the sums.
    parts: Option<Mutex<Vec<Part>>>,
}

impl FolderScan {
    /// The outer `None` means that git does not look here: there is no repository, or it ignores the folder.
    fn repository(&self, folder: &Path) -> Option<Option<Digest>> {
        let list = |which: &[&str]| {
            let mut paths = names(git(folder, &["ls-files"]).args(which)).ok()?;
            // A file with a merge conflict is listed once for each side.
            paths.dedup_by(|a, b| a.as_os_str() == b.as_os_str());
            Some((paths.len(), self.shared(folder, &paths)))
        };
        // git takes as long to find the untracked files as the tracked ones take to look at.
        let (tracked, untracked, head) = thread::scope(|threads| {
            let untracked = threads.spawn(|| list(&["--others", "--exclude-standard"]));
            let head = threads
                .spawn(|| output(&mut git(folder, &["rev-parse", "HEAD", "--symbolic-full-name", "HEAD"])));
            Some((list(&["--cached"])?, untracked.join().ok()??, head.join().ok()?))
        })?;
        if tracked.0 + untracked.0 == 0 && is_ignored(folder) {
            return None;
        }
        Some(tracked.1.zip(untracked.1).map(|(a, b)| sum(sum(a, b), Digest::of(head))))
    }

    /// As [`all`](Self::all), on two threads.
    fn shared(&self, folder: &Path, paths: &[PathBuf]) -> Option<Digest> {
        if paths.len() < SHARE {
            return self.all(folder, paths);
        }
        let (first, second) = paths.split_at(paths.len() / 2);
        thread::scope(|threads| {
            let second = threads.spawn(|| self.all(folder, second));
            Some(sum(self.all(folder, first)?, second.join().ok()??))
        })
    }

    fn plain(&self, folder: &Path, entries: fs::ReadDir) -> Option<Digest> {
        let paths = entries.map(|entry| Some(entry.ok()?.file_name().into()));
        self.all(folder, &paths.collect::<Option<Vec<PathBuf>>>()?)
    }

    /// Names are looked up from the open folder, which spares each one the way down to it.
    fn all(&self, folder: &Path, names: &[PathBuf]) -> Option<Digest> {
        (self.files.fetch_add(names.len(), Relaxed) + names.len() <= MOST_FILES).then_some(())?;
        let open = File::open(folder).ok()?;
        names
            .iter()
            .try_fold(Digest::default(), |all, name| Some(sum(all, self.one(folder, open.as_fd(), name)?)))
    }

    /// What is absent, empty or set aside adds nothing.
    fn one(&self, folder: &Path, open: BorrowedFd<'_>, name: &Path) -> Option<Digest> {
        let Ok(file) = statat(open, name, AtFlags::SYMLINK_NOFOLLOW) else { return Some(Digest::default()) };
        let litter = file.st_size == 0 && LITTER.iter().any(|litter| name.ends_with(litter));
        if litter || self.aside.contains(&(file.st_dev as _, file.st_ino as _)) {
            return Some(self.share(folder, name, None));
        }
        let inner = FileType::from_raw_mode(file.st_mode).is_dir().then(|| folder.join(name));
        if let Some((path, entries)) = inner.as_ref().and_then(|path| Some((path, fs::read_dir(path).ok()?)))
        {
            let nested = path.join(".git").exists().then(|| self.repository(path)).flatten();
            return nested.unwrap_or_else(|| self.plain(path, entries));
        }
        let facts: [i64; 6] = [
            file.st_size as _,
            file.st_mode as _,
            file.st_ctime as _,
            file.st_ctime_nsec as _,
            file.st_mtime as _,
            file.st_mtime_nsec as _,
        ];
        let place = [folder.as_os_str().as_bytes(), b"/", name.as_os_str().as_bytes(), b"\0"].concat();
        let digest = blake3::hash(&[&place, facts.map(i64::to_le_bytes).as_flattened()].concat());
        Some(self.share(folder, name, Some(Digest(digest.into()))))
    }

    fn share(&self, folder: &Path, name: &Path, share: Option<Digest>) -> Digest {
        let Some(parts) = &self.parts else { return share.unwrap_or_default() };
        recoup_common::lock(parts).push((folder.join(name), share));
        Digest::default()
    }
}

/// Sums do not depend on the order of a listing, and a file that is met twice does not cancel out.
fn sum(a: Digest, b: Digest) -> Digest {
    Digest(std::array::from_fn(|i| a.0[i].wrapping_add(b.0[i])))
}

fn identity(file: &Metadata) -> FileId {
    (file.dev(), file.ino())
}

/// The files that this process's output goes to: by a redirection, or through a reader such as `tee`.
fn own_output() -> Vec<FileId> {
    let streams: Vec<_> =
        ["/dev/stdout", "/dev/stderr"].iter().filter_map(|path| fs::metadata(path).ok()).collect();
    let pipes: Vec<_> = streams.iter().filter(|stream| stream.file_type().is_fifo()).map(identity).collect();
    let processes = fs::read_dir("/proc").into_iter().filter(|_| !pipes.is_empty()).flatten().flatten();
    let readers = processes
        .map(|process| process.path().join("fd"))
        .filter(|files| fs::metadata(files.join("0")).is_ok_and(|input| pipes.contains(&identity(&input))));
    let is_written = |file: &fs::DirEntry| file.metadata().is_ok_and(|link| link.mode() & 0o200 != 0);
    let written = readers.flat_map(fs::read_dir).flatten().flatten().filter(is_written);
    let files = streams.iter().cloned().chain(written.filter_map(|file| fs::metadata(file.path()).ok()));
    files.filter(Metadata::is_file).map(|file| identity(&file)).collect()
}
