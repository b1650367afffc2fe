//! Work on sled, which no reader or writer waits for: making it, moving the log into it, checking it and compacting it.

use super::bytes::Sorted;
use super::head::{Head, Mark};
use super::version_1::{self, OldDatabase};
use super::{archive::Archive, files, index::Index, layout::Layout, log::Log, recent::Recent};
use super::{turn::Turn, view::View};
use crate::{Error, pending::Reply};
use std::cell::Cell;
use std::fs;
use std::sync::Arc;
use std::thread::JoinHandle;

/// Makes a new ledger. Its format file comes last.
pub fn make(layout: &Layout) -> Result<(), Error> {
    if has_writes(layout)? {
        return Err(Error::Damaged("its format file is missing".into()));
    }
    begin_log(layout, Mark::first(0), Box::new(std::iter::empty()))?;
    Archive::adopt_draft(layout)?;
    Index::empty().save(layout)?;
    layout.write_format()
}

/// Whether a folder with no format file is more than a ledger whose making was cut short.
fn has_writes(layout: &Layout) -> Result<bool, Error> {
    let is_used = |file: fs::DirEntry| {
        file.path() != layout.log(1)
            || fs::read(file.path()).is_ok_and(|log| log.iter().any(|byte| *byte != 0))
    };
    if Head::peek(layout).is_some_and(|head| head.writes > 0) || files::entries(&layout.logs()).any(is_used) {
        return Ok(true);
    }
    version_1::has_writes(layout)
}

/// Gives a folder of format 1 a log. Until that is done it is read as it was, but by no older build.
pub fn convert(layout: &Layout, old: &OldDatabase<'_>) -> Result<(), Error> {
    let (mark, writes) = old.contents()?;
    layout.write_format()?;
    begin_log(layout, mark, writes)?;
    _ = fs::remove_file(layout.spool());
    Ok(())
}

/// Gives the folder a draft of sled that holds these writes, and a log that leads on from them. They count once the
/// head is replaced, which comes last.
fn begin_log(layout: &Layout, mark: Mark, writes: Sorted<'_>) -> Result<(), Error> {
    files::remove(&layout.index())?;
    Log::make(layout, mark.log)?;
    Archive::draft(layout, &Turn::take(layout.sled_turns())?, mark, writes)?;
    Head::make(layout, mark)
}

/// Moves every closed file of the log into sled, and from there into the index.
pub fn drain(layout: &Layout, turn: &Turn) -> Result<Index, Error> {
    let mut archive = Archive::open(layout, turn)?;
    archive.sync()?;
    loop {
        let index = Index::update(layout, &archive)?;
        for file in files::entries(&layout.logs()) {
            let number = file.file_name().to_str().and_then(|name| name.parse::<u64>().ok());
            if number.is_some_and(|number| number < index.mark.log) {
                _ = fs::remove_file(file.path());
            }
        }
        // The next file is made before this one is closed.
        if !layout.log(index.mark.log + 1).exists() {
            return Ok(index);
        }
        let mut log = Log::open(layout, index.mark)?;
        let mut recent = Recent::default();
        recent.read(&mut log, drop)?;
        if !log.is_closed() {
            return Ok(index);
        }
        archive.add(log.mark, recent.from(&[]))?;
    }
}

/// Reads all of sled, the index and the log.
pub fn check(layout: &Layout) -> Result<(), Error> {
    let turn = Turn::take(layout.sled_turns())?;
    let archive = Archive::open(layout, &turn)?;
    archive.check()?;
    if Index::update(layout, &archive)?.check(&turn).is_err() {
        Index::rebuild(layout, &archive)?;
    }
    View::read(layout).map(drop)
}

/// Writes sled and the index anew, without what has been removed or replaced.
pub fn compact(layout: &Layout) -> Result<(), Error> {
    let turn = Turn::take(layout.sled_turns())?;
    let mut index = drain(layout, &turn)?;
    if index.check(&turn).is_err() {
        index = Index::rebuild(layout, &Archive::open(layout, &turn)?)?;
    }
    Archive::draft(layout, &turn, index.mark, index.all())?;
    Index::rebuild(layout, &Archive::open(layout, &turn)?).map(drop)
}

/// Does such work on other threads, one piece after another. Dropping it waits for them.
pub struct Background {
    layout: Arc<Layout>,
    last: Cell<Option<JoinHandle<()>>>,
}

impl Background {
    pub fn new(layout: Arc<Layout>) -> Self {
        Self { layout, last: Cell::new(None) }
    }

    /// A drain that fails, or finds sled in use, is left to a later one.
    pub fn drain(&self) {
        self.start(|layout| {
            let drained = Turn::try_take(layout.sled_turns())
                .and_then(|turn| turn.map(|turn| drain(layout, &turn)).transpose());
            if let Err(error) = drained {
                tracing::warn!(%error, "the log could not be moved into sled");
            }
        });
    }

    pub fn answer(&self, work: fn(&Layout) -> Result<(), Error>, reply: Reply<()>) {
        self.start(move |layout| _ = reply.send(work(layout)));
    }

    fn start(&self, work: impl FnOnce(&Layout) + Send + 'static) {
        let layout = self.layout.clone();
        let earlier = self.last.take();
        let thread = std::thread::Builder::new().name("recoup-upkeep".into()).spawn(move || {
            crate::join(earlier);
            work(&layout);
        });
        self.last.set(thread.ok());
    }
}

impl Drop for Background {
    fn drop(&mut self) {
        crate::join(self.last.take());
    }
}
