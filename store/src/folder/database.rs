//! The folder's keys and values, and this process's turn at writing them.

use super::bytes::{Sorted, Write};
use super::upkeep::{self, Background};
use super::version_1::OldDatabase;
use super::{files, head::Head, keys, layout::Layout, notices::Notices, turn::Turn, view::View};
use crate::{Change, Error, FORMAT, pending::Reply};
use std::collections::HashMap;
use std::path::PathBuf;
use std::time::{Duration, Instant};

/// A write that is not yet synced waits this long for one that must be.
const SYNC_WITHIN: Duration = Duration::from_millis(5);
/// A writer looks this often for others that wait. One that has been idle for so long gives up its turn anyway.
pub const LOOK_UP_EVERY: Duration = Duration::from_millis(3);
/// A file of the log goes to sled at this size.
const FULL: u64 = 4 << 20;
/// So does one of this size or age once its writer rests, since every reader has to read all of it.
const RIPE: u64 = 128 << 10;
const OLD: Duration = Duration::from_secs(24 * 3600);
/// With this many files or bytes waiting for sled, a writer waits too.
const MOST_FILES_WAITING: usize = 32;
const MOST_BYTES_WAITING: u64 = 8 * FULL;

/// A key and its value.
pub type Entry = (Vec<u8>, Vec<u8>);

enum Keys<'a> {
    Present(Box<View<'a>>),
    Version1(OldDatabase<'a>),
}

pub struct Database<'a> {
    pub layout: &'a Layout,
    background: &'a Background,
    keys: Keys<'a>,
    /// The streams that have grown since the last sync, with their lengths.
    pub grown: HashMap<String, u64>,
    /// What replaced streams had in files, which goes once that is synced.
    pub trash: Vec<PathBuf>,
    dirty_since: Option<Instant>,
    has_written: bool,
    /// What has left the files in a state that only a new open can tell.
    failure: Option<Error>,
    /// Last, so that the sled of format 1 is closed before the turn is over.
    writing: Option<Writing>,
}

struct Writing {
    notices: Notices,
    looked: Instant,
    /// The seal, once it has been looked up. Nobody else can change it during the turn.
    seal: Option<Option<String>>,
    _turn: Turn,
}

impl Writing {
    fn new(layout: &Layout, turn: Turn) -> Result<Self, Error> {
        Ok(Self { notices: Notices::open(layout)?, looked: Instant::now(), seal: None, _turn: turn })
    }
}

impl<'a> Database<'a> {
    pub fn open(layout: &'a Layout, background: &'a Background) -> Result<Self, Error> {
        let has_log = || Ok::<_, Error>(layout.is_made()? && Head::peek(layout).is_some());
        let mut turn = if has_log()? { None } else { Some(Turn::take(layout.writing_turns())?) };
        if turn.is_some() && !layout.is_made()? {
            upkeep::make(layout)?;
        }
        let keys = if turn.is_none() || has_log()? {
            turn = None;
            Keys::Present(Box::new(View::open(layout)?))
        } else {
            Keys::Version1(OldDatabase::open(layout)?)
        };
        Ok(Self {
            layout,
            background,
            keys,
            grown: HashMap::new(),
            trash: Vec::new(),
            dirty_since: None,
            has_written: false,
            failure: None,
            writing: turn.map(|turn| Writing::new(layout, turn)).transpose()?,
        })
    }

    pub fn has_turn(&self) -> bool {
        self.writing.is_some()
    }

    /// Readies it for reads, without waiting for any writer.
    pub fn catch_up(&mut self) -> Result<(), Error> {
        let (Keys::Present(view), None) = (&mut self.keys, &self.writing) else { return Ok(()) };
        view.catch_up()?;
        // If the log is ahead of the head and nobody has the turn, a writer has died.
        if view.is_dirty()
            && let Some(turn) = Turn::try_take(self.layout.writing_turns())?
        {
            self.begin(turn)?;
            self.writing = None;
        }
        Ok(())
    }

    /// Readies it for writes.
    pub fn take_turn(&mut self) -> Result<(), Error> {
        if self.is_far_ahead_of_sled() {
            // Others must not wait for a process that is itself waiting.
            self.publish()?;
            self.writing = None;
            upkeep::drain(self.layout, &Turn::take(self.layout.sled_turns())?)?;
        }
        if self.writing.is_none() {
            self.begin(Turn::take(self.layout.writing_turns())?)?;
        }
        Ok(())
    }

    fn is_far_ahead_of_sled(&mut self) -> bool {
        let Keys::Present(view) = &mut self.keys else { return false };
        let is_far = |(files, bytes)| files >= MOST_FILES_WAITING || bytes >= MOST_BYTES_WAITING;
        is_far(view.backlog()) && {
            view.forget_what_sled_has();
            is_far(view.backlog())
        }
    }

    /// For work whose error goes to one caller alone. Nothing more is written after such an error.
    fn unless_failed(&mut self, work: impl FnOnce(&mut Self) -> Result<(), Error>) -> Result<(), Error> {
        self.check_sound()?;
        work(self).inspect_err(|error| self.failure = Some(error.clone()))
    }

    fn check_sound(&self) -> Result<(), Error> {
        self.failure.clone().map_or(Ok(()), Err)
    }

    /// Gives a folder of format 1 its log.
    fn convert(&mut self) -> Result<(), Error> {
        if let Keys::Version1(old) = &self.keys {
            upkeep::convert(self.layout, old)?;
            self.keys = Keys::Present(Box::new(View::open(self.layout)?));
        }
        Ok(())
    }

    /// Also tells others of what a writer that has died could not.
    fn begin(&mut self, turn: Turn) -> Result<(), Error> {
        if self.layout.format()?.is_some_and(|format| format < FORMAT) {
            self.layout.write_format()?;
        }
        let writing = self.writing.insert(Writing::new(self.layout, turn)?);
        if let Keys::Present(view) = &mut self.keys {
            view.catch_up()?;
            if view.is_dirty() {
                writing.notices.post([Change::Any].into_iter())?;
                view.move_head()?;
            }
        }
        Ok(())
    }

    pub fn get(&mut self, key: &[u8]) -> Result<Option<Vec<u8>>, Error> {
        match &mut self.keys {
            Keys::Present(view) => view.get(key),
            Keys::Version1(old) => old.get(key),
        }
    }

    /// The first keys and values from `start` on that begin with `prefix`.
    pub fn scan(&mut self, prefix: &[u8], start: &[u8], most: usize) -> Result<Vec<Entry>, Error> {
        let read = |writes: Sorted<'_>| {
            let within =
                writes.take_while(|write| write.as_ref().map_or(true, |(key, _)| key.starts_with(prefix)));
            let present =
                within.filter_map(|write| write.map(|(key, value)| Some((key, value?))).transpose());
            present.take(most).collect()
        };
        match &mut self.keys {
            Keys::Present(view) => view.scan(start, read),
            Keys::Version1(old) => read(old.from(start)),
        }
    }

    /// Why the ledger takes no append, if it is sealed.
    pub fn seal(&mut self) -> Result<Option<String>, Error> {
        if let Some(known) = self.writing.as_ref().and_then(|writing| writing.seal.clone()) {
            return Ok(known);
        }
        let seal = self.get(keys::SEAL)?.or_else(|| std::fs::read(self.layout.seal()).ok());
        let seal = seal.map(|why| String::from_utf8_lossy(&why).into_owned());
        if let Some(writing) = &mut self.writing {
            writing.seal = Some(seal.clone());
        }
        Ok(seal)
    }

    /// Stages a new seal. A sync must follow.
    pub fn reseal(&mut self, why: Option<String>) -> Result<(), Error> {
        self.check_sound()?;
        match &mut self.keys {
            Keys::Present(_) => {
                self.stage(vec![(keys::SEAL.to_vec(), why.clone().map(String::into_bytes))])?
            }
            Keys::Version1(old) => old.reseal(why.clone().map(String::into_bytes))?,
        }
        if let Some(writing) = &mut self.writing {
            writing.seal = Some(why);
        }
        Ok(())
    }

    /// Adds one write to the next record. A folder of format 1 is converted first.
    pub fn stage(&mut self, write: Vec<Write>) -> Result<(), Error> {
        self.unless_failed(Self::convert)?;
        let Keys::Present(view) = &mut self.keys else { unreachable!("it has been converted") };
        view.stage(write);
        self.dirty_since.get_or_insert_with(Instant::now);
        self.has_written = true;
        Ok(())
    }

    /// Hands what is staged to the operating system, without waiting for the disk.
    pub fn write(&mut self) -> Result<(), Error> {
        match &mut self.keys {
            Keys::Present(view) => view.write(),
            Keys::Version1(_) => Ok(()),
        }
    }

    /// Puts everything on the disk. [`publish`](Self::publish) must follow.
    pub fn sync(&mut self) -> Result<(), Error> {
        match &mut self.keys {
            Keys::Present(view) => view.sync(),
            Keys::Version1(_) => Ok(()),
        }
    }

    /// Syncs if need be, and tells others of the writes. Only then does the head move.
    pub fn publish(&mut self) -> Result<(), Error> {
        let (Keys::Present(view), Some(writing), Some(_)) =
            (&mut self.keys, &self.writing, self.dirty_since.take())
        else {
            return Ok(());
        };
        view.sync()?;
        writing.notices.post(self.grown.drain().map(|(stream, len)| Change::Stream(stream, len)))?;
        view.move_head()?;
        for path in self.trash.drain(..) {
            _ = files::remove(&path);
        }
        Ok(())
    }

    /// Syncs, hands the log to sled and gives the turn up, each when it is due. `false` means that this must be
    /// dropped, since a folder of format 1 cannot be read out of turn.
    pub fn tend(&mut self, is_idle: bool) -> Result<bool, Error> {
        self.check_sound()?;
        if self.dirty_since.is_some_and(|since| since.elapsed() >= SYNC_WITHIN) {
            self.publish()?;
        }
        if self.has_turn() && matches!(&self.keys, Keys::Present(view) if view.size() >= FULL) {
            self.close_file()?;
            self.background.drain();
        }
        let Some(writing) = self.writing.as_mut().filter(|turn| turn.looked.elapsed() >= LOOK_UP_EVERY)
        else {
            return Ok(true);
        };
        writing.looked = Instant::now();
        let is_wanted = Turn::is_wanted(&self.layout.writing_turns());
        if let Keys::Version1(_) = self.keys {
            return Ok(!is_wanted);
        }
        if is_wanted || (is_idle && self.dirty_since.is_none()) {
            self.publish()?;
            self.writing = None;
        }
        Ok(true)
    }

    fn close_file(&mut self) -> Result<(), Error> {
        self.publish()?;
        match &mut self.keys {
            Keys::Present(view) if view.size() > 0 => view.close_file(),
            _ => Ok(()),
        }
    }

    fn is_ripe(&self) -> bool {
        let Keys::Present(view) = &self.keys else { return false };
        view.size() >= RIPE || view.age().is_some_and(|age| age >= OLD)
    }

    /// The last call before it is dropped. A writer leaves little in the log for others to read.
    pub fn rest(&mut self) -> Result<(), Error> {
        self.check_sound()?;
        self.publish()?;
        if !self.has_written {
            return Ok(());
        }
        if self.is_ripe()
            && !self.has_turn()
            && let Some(turn) = Turn::try_take(self.layout.writing_turns())?
        {
            self.begin(turn)?;
        }
        if self.has_turn() && self.is_ripe() {
            self.close_file()?;
        }
        if let Keys::Present(view) = &mut self.keys {
            view.forget_what_sled_has();
            if view.backlog().0 > 0 {
                self.background.drain();
            }
        }
        Ok(())
    }

    /// Has sled checked, and replies when that is done.
    pub fn check(&self, reply: Reply<()>) {
        match &self.keys {
            Keys::Present(_) => self.background.answer(upkeep::check, reply),
            Keys::Version1(old) => _ = reply.send(old.check()),
        }
    }

    /// Has sled take the whole log and be written anew, and replies when that is done.
    pub fn compact(&mut self, reply: Reply<()>) {
        let ready = self.unless_failed(|this| {
            this.take_turn()?;
            this.close_file()
        });
        match ready.and_then(|()| self.remove_leftovers()) {
            // Nothing has been removed from it, or it would have been converted.
            Ok(()) if matches!(self.keys, Keys::Version1(_)) => _ = reply.send(Ok(())),
            Ok(()) => self.background.answer(upkeep::compact, reply),
            Err(error) => _ = reply.send(Err(error)),
        }
    }
}
