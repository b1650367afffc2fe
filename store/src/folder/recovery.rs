//! What can still be read of a damaged folder. The work is done on a copy.

use super::head::{Head, Mark};
use super::{Folder, archive::Archive, files, index::Index, layout::Layout, log::Log};
use super::{guarded::GuardedSled, notices::Notices, turn::Turn, version_1::Position};
use crate::{Error, error::At};
use std::collections::BTreeMap;
use std::os::unix::fs::symlink;
use std::path::Path;
use std::{fs, panic};

/// A store of whatever survives in a folder, and what is known of the rest.
pub struct Recovered {
    /// What survives.
    pub store: Folder,
    /// How many writes are missing from the log's end. `None` if its head is lost too.
    pub lost_writes: Option<u64>,
    /// The lengths that the most recently written streams had reached. It may be incomplete.
    pub lengths: BTreeMap<String, u64>,
    /// The folder that the store is in, which goes when this does.
    pub copy: tempfile::TempDir,
}

impl Recovered {
    /// Reads a folder without believing its head.
    pub fn of(path: &Path) -> Result<Self, Error> {
        let source = Layout::damaged(path)?;
        let copy = tempfile::tempdir().at(&std::env::temp_dir())?;
        let layout = Layout::open(copy.path())?;
        let turns = (Turn::take(source.writing_turns())?, Turn::take(source.sled_turns())?);
        let lengths = Notices::open(&source)?.lengths();
        let parts = [Layout::sled, Layout::sled_draft, Layout::logs, Layout::index];
        for part in parts.into_iter().chain([Layout::head, Layout::spool, Layout::seal]) {
            copy_all(&part(&source), &part(&layout))?;
        }
        symlink(source.artifacts(), layout.artifacts()).at(copy.path())?;
        symlink(source.leases(), layout.leases()).at(copy.path())?;
        drop(turns);
        let has_log = Head::peek(&layout).is_some() || layout.logs().exists() || layout.index().exists();
        let lost_writes = match Position::in_head(&layout) {
            None if has_log => mend(&layout)?,
            recorded => mend_version_1(&layout, recorded)?,
        };
        layout.write_format()?;
        Ok(Self { store: Folder::open(copy.path())?, lost_writes, lengths, copy })
    }

    /// Seals a damaged folder without opening its database, so that it stays sealed if it is repaired.
    pub fn seal(path: &Path, why: &str) -> Result<(), Error> {
        files::replace_synced(&Layout::damaged(path)?.seal(), why.as_bytes())
    }
}

fn copy_all(from: &Path, to: &Path) -> Result<(), Error> {
    if from.is_dir() {
        fs::create_dir_all(to).at(to)?;
        files::entries(from).try_for_each(|entry| copy_all(&entry.path(), &to.join(entry.file_name())))?;
    } else if from.is_file() {
        fs::copy(from, to).at(from)?;
    }
    Ok(())
}

/// Makes a sound ledger of the longest unbroken history that the index, sled and the log give between them. Says
/// how many writes that lacks.
fn mend(layout: &Layout) -> Result<Option<u64>, Error> {
    let turn = Turn::take(layout.sled_turns())?;
    let mut index =
        Index::open(layout).ok().filter(|index| index.check(&turn).is_ok()).unwrap_or_else(Index::unmade);
    Archive::adopt_draft(layout)?;
    read_sled(layout, || {
        let archive = Archive::open(layout, &turn)?;
        if !archive.has(index.mark) && index.mark.log < archive.mark().log {
            index = Index::unmade();
        }
        archive.after(index.mark.log).try_for_each(|(mark, writes)| index.add(layout, &turn, mark, writes))
    })?;
    if index.mark.log == 0 {
        index = Index::empty();
    }
    index.save(layout)?;
    Archive::draft(layout, &turn, index.mark, index.all())?;
    let recorded = Head::peek(layout);
    let (reached, agrees) = cut_log(layout, index.mark, recorded)?;
    Head::make(layout, reached)?;
    let known = recorded.filter(|recorded| agrees || recorded.writes > reached.writes);
    Ok(known.map(|recorded| recorded.writes.saturating_sub(reached.writes)))
}

/// Ends the log at its first break. Gives that point, and whether the history passes through the recorded one.
fn cut_log(layout: &Layout, mut mark: Mark, recorded: Option<Mark>) -> Result<(Mark, bool), Error> {
    let mut agrees = recorded.is_some_and(|recorded| recorded == mark || recorded.writes < mark.writes);
    loop {
        if !layout.log(mark.log).exists() {
            Log::make(layout, mark.log)?;
        }
        let mut log = Log::open(layout, mark)?;
        match log.read(|_, mark| agrees |= Some(mark) == recorded) {
            Ok(()) => {}
            // Its records show that it went further, whatever a head that a power cut left behind may say.
            Err(Error::Damaged(_)) => agrees = false,
            Err(error) => return Err(error),
        }
        mark = log.mark;
        if !log.is_closed() {
            return log.cut().map(|()| (mark, agrees));
        }
    }
}

fn mend_version_1(layout: &Layout, recorded: Option<Position>) -> Result<Option<u64>, Error> {
    let read = || Position::in_sled(&*GuardedSled::open(&layout.sled())?);
    let reached = match read_sled(layout, read)? {
        Some(reached) => reached,
        None => files::remove(&layout.sled()).and_then(|()| read())?,
    };
    reached.write_head(layout)?;
    let known = recorded.filter(|recorded| recorded.writes != reached.writes || *recorded == reached);
    Ok(known.map(|recorded| recorded.writes.saturating_sub(reached.writes)))
}

/// sled can do without its settings and its own snapshot, so those go in turn. `None` if even that does not help.
fn read_sled<T>(layout: &Layout, mut read: impl FnMut() -> Result<T, Error>) -> Result<Option<T>, Error> {
    for dispensable in ["conf", "snap"] {
        for file in files::entries(&layout.sled()) {
            if file.file_name().to_string_lossy().starts_with(dispensable) {
                _ = fs::remove_file(file.path());
            }
        }
        match panic::catch_unwind(panic::AssertUnwindSafe(&mut read)) {
            Ok(Ok(found)) => return Ok(Some(found)),
            Ok(Err(error @ Error::Unavailable(_))) => return Err(error),
            Ok(Err(_)) | Err(_) => {}
        }
    }
    Ok(None)
}
