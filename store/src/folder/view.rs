//! The whole ledger as one sorted map: the files of the log, over the index.
//!
//! Anyone may read it, and [`catch_up`](View::catch_up) needs no lock. Only the process whose turn it is writes.

use super::bytes::{self, Sorted, Write};
use super::head::{Head, Mark};
use super::{archive::Archive, index::Index, layout::Layout, log::Log, recent::Recent, turn::Turn};
use crate::Error;
use std::time::Duration;

struct Closed {
    number: u64,
    size: u64,
    writes: Recent,
}

pub struct View<'a> {
    layout: &'a Layout,
    index: Index,
    /// The files that are closed and not yet in the index, newest first.
    closed: Vec<Closed>,
    recent: Recent,
    log: Log,
    head: Head,
    /// What the head last said.
    recorded: Mark,
    /// How many writes are known to be on the disk.
    synced: u64,
    /// The body of the next record, and how many writes it holds.
    staged: Vec<u8>,
    staged_writes: u64,
}

impl<'a> View<'a> {
    pub fn open(layout: &'a Layout) -> Result<Self, Error> {
        // A file goes as soon as it is no longer needed, which may be just as it is about to be read.
        match Self::read(layout).or_else(|_| Self::read(layout)) {
            Err(Error::Damaged(_)) => {
                let turn = Turn::take(layout.sled_turns())?;
                Index::update(layout, &Archive::open(layout, &turn)?)?;
                Self::read(layout)
            }
            view => view,
        }
    }

    /// As [`open`](Self::open), without mending the index.
    pub fn read(layout: &'a Layout) -> Result<Self, Error> {
        let head = Head::open(layout)?;
        let index = Index::open(layout)?;
        let mut view = Self {
            layout,
            log: Log::open(layout, index.mark)?,
            recorded: index.mark,
            synced: index.mark.writes,
            index,
            closed: Vec::new(),
            recent: Recent::default(),
            head,
            staged: Vec::new(),
            staged_writes: 0,
        };
        view.follow().map(|()| view)
    }

    /// Takes in what other processes have written.
    pub fn catch_up(&mut self) -> Result<(), Error> {
        match self.follow() {
            // The next file may have gone to sled already.
            Err(Error::Damaged(_)) => *self = Self::open(self.layout)?,
            followed => followed?,
        }
        Ok(())
    }

    fn follow(&mut self) -> Result<(), Error> {
        let recorded = self.head.read()?;
        let mut agrees = self.log.mark.writes > recorded.writes || self.log.mark == recorded;
        loop {
            self.recent.read(&mut self.log, |mark| agrees |= mark == recorded)?;
            // Nothing may be acted on that a power cut could take back, and its writer may have died.
            if self.log.mark.writes > recorded.writes.max(self.synced) {
                self.log.sync()?;
            }
            self.synced = self.log.mark.writes;
            if !self.log.is_closed() {
                break;
            }
            self.go_to_next_file()?;
        }
        self.recorded = recorded;
        if !agrees {
            let (has, had) = (self.log.mark.writes, recorded.writes);
            return Err(Error::Damaged(format!("its log holds {has} writes, and its head records {had}")));
        }
        Ok(())
    }

    fn go_to_next_file(&mut self) -> Result<(), Error> {
        let next = Log::open(self.layout, self.log.mark)?;
        let closed = std::mem::replace(&mut self.log, next);
        let writes = std::mem::take(&mut self.recent);
        self.closed.insert(0, Closed { number: closed.number, size: closed.end, writes });
        self.forget_what_sled_has();
        Ok(())
    }

    /// Moves on to the latest index, if there is one that the log leads on from.
    pub fn forget_what_sled_has(&mut self) {
        _ = Index::open(self.layout).map(|index| self.adopt(index));
    }

    /// Says whether this view has all the writes that follow the index.
    fn adopt(&mut self, index: Index) -> bool {
        let fits = (self.index.mark.log..=self.log.number).contains(&index.mark.log);
        if fits {
            self.closed.retain(|file| file.number >= index.mark.log);
            self.index = index;
        }
        fits
    }

    /// How many closed files wait for sled, and how many bytes they hold.
    pub fn backlog(&self) -> (usize, u64) {
        (self.closed.len(), self.closed.iter().map(|file| file.size).sum())
    }

    /// How many bytes the open file holds.
    pub fn size(&self) -> u64 {
        self.log.end
    }

    pub fn age(&self) -> Option<Duration> {
        self.log.age()
    }

    fn in_memory(&self) -> impl Iterator<Item = &Recent> {
        std::iter::once(&self.recent).chain(self.closed.iter().map(|file| &file.writes))
    }

    pub fn get(&mut self, key: &[u8]) -> Result<Option<Vec<u8>>, Error> {
        self.mending(|view| match view.in_memory().find_map(|recent| recent.get(key)) {
            Some(value) => Ok(value),
            None => view.index.get(key),
        })
    }

    /// Gives `read` the writes from this key on.
    pub fn scan<T>(
        &mut self,
        start: &[u8],
        read: impl Fn(Sorted<'_>) -> Result<T, Error>,
    ) -> Result<T, Error> {
        self.mending(|view| {
            let recent = view.in_memory().map(|recent| recent.from(start));
            read(bytes::merge(recent.chain(view.index.sources(start)).collect()))
        })
    }

    /// Reads, and if the index turns out to be damaged, makes it anew and reads again.
    fn mending<T>(&mut self, read: impl Fn(&Self) -> Result<T, Error>) -> Result<T, Error> {
        read(self).or_else(|_| {
            let turn = Turn::take(self.layout.sled_turns())?;
            let index = Index::rebuild(self.layout, &Archive::open(self.layout, &turn)?)?;
            drop(turn);
            if !self.adopt(index) {
                *self = Self::open(self.layout)?;
            }
            read(self)
        })
    }

    /// Adds these keys to the next record, as one write. This view shows it at once.
    pub fn stage(&mut self, keys: Vec<Write>) {
        for (key, value) in keys {
            bytes::put(&mut self.staged, (&key, value.as_deref()));
            self.recent.insert((key, value));
        }
        self.staged_writes += 1;
    }

    /// Hands what is staged to the operating system, without waiting for the disk.
    pub fn write(&mut self) -> Result<(), Error> {
        if self.staged_writes > 0 {
            self.log.write(&self.staged, self.staged_writes, self.synced)?;
            self.staged.clear();
            self.staged_writes = 0;
        }
        Ok(())
    }

    /// Whether the log is ahead of the head: by this process's writes, or by those of one that has died.
    pub fn is_dirty(&self) -> bool {
        self.log.mark != self.recorded
    }

    pub fn sync(&mut self) -> Result<(), Error> {
        self.write()?;
        if self.synced < self.log.mark.writes {
            self.log.sync()?;
            self.synced = self.log.mark.writes;
        }
        Ok(())
    }

    /// To be called after [`sync`](Self::sync).
    pub fn move_head(&mut self) -> Result<(), Error> {
        self.head.write(self.log.mark)?;
        self.recorded = self.log.mark;
        Ok(())
    }

    /// Closes the open file, so that sled can take it. Nothing may be waiting for a sync.
    pub fn close_file(&mut self) -> Result<(), Error> {
        Log::make(self.layout, self.log.number + 1)?;
        self.log.write(&[], 1, self.synced)?;
        self.sync()?;
        self.move_head()?;
        self.head.sync()?;
        self.go_to_next_file()
    }
}
