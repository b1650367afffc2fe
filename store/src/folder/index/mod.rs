//! A sorted copy of what sled holds, which any number of processes read at once, with no lock.
//!
//! sled admits one process at a time, and takes longer to open as it grows. So readers use this copy. It is only
//! a cache: it is made from sled alone, and is made again if it is missing or damaged.

mod table;

use super::bytes::{self, Sorted, Write};
use super::{archive::Archive, files, head::Mark, layout::Layout, turn::Turn};
use crate::{Error, error::At};
use std::fs;
use table::{Table, damaged};

/// A table is merged with the newer ones once they are this many times its size. So there are few tables, and
/// each write is copied only a few times.
const OUTGROWN: u64 = 3;

pub struct Index {
    /// It holds every write before this.
    pub mark: Mark,
    /// Newest first.
    tables: Vec<Table>,
}

impl Index {
    /// That of a new ledger.
    pub fn empty() -> Self {
        Self { mark: Mark::first(0), tables: Vec::new() }
    }

    /// One that lacks even what came before the first log.
    pub fn unmade() -> Self {
        Self { mark: Mark { log: 0, ..Mark::first(0) }, tables: Vec::new() }
    }

    pub fn open(layout: &Layout) -> Result<Self, Error> {
        let contents = fs::read(layout.contents()).map_err(|_| damaged())?;
        let mut contents = bytes::checked(&contents).ok_or_else(damaged)?;
        let mark = Mark::take(&mut contents).ok_or_else(damaged)?;
        let mut tables = Vec::new();
        while !contents.is_empty() {
            tables.push(Table::open(layout, &mut contents)?);
        }
        Ok(Self { mark, tables })
    }

    pub fn get(&self, key: &[u8]) -> Result<Option<Vec<u8>>, Error> {
        find(&self.tables, key)
    }

    /// Each table's writes from this key on, newest table first.
    pub fn sources(&self, start: &[u8]) -> impl Iterator<Item = Sorted<'_>> {
        self.tables.iter().map(|table| table.from(start))
    }

    /// Every key that has a value.
    pub fn all(&self) -> Sorted<'_> {
        Box::new(bytes::merge(self.sources(&[]).collect()).filter(|write| !matches!(write, Ok((_, None)))))
    }

    /// Reads every block.
    pub fn check(&self, turn: &Turn) -> Result<(), Error> {
        turn.working_through(self.sources(&[]).flatten()).try_for_each(|write| write.map(drop))
    }

    /// Adds what sled has gained, or starts afresh if the index is of no use.
    pub fn update(layout: &Layout, archive: &Archive) -> Result<Self, Error> {
        let known = Self::open(layout).ok().filter(|known| archive.has(known.mark));
        match known.map(|known| known.follow(layout, archive)) {
            None | Some(Err(Error::Damaged(_))) => Self::rebuild(layout, archive),
            Some(followed) => followed,
        }
    }

    pub fn rebuild(layout: &Layout, archive: &Archive) -> Result<Self, Error> {
        // sled answers damage by rolling back in silence. The index may then be the only copy of the rest.
        if let Ok(known) = Self::open(layout)
            && known.mark.log > archive.mark().log
        {
            return Err(archive.behind(known.mark));
        }
        Self::unmade().follow(layout, archive)
    }

    fn follow(mut self, layout: &Layout, archive: &Archive) -> Result<Self, Error> {
        let had = self.mark;
        for (mark, writes) in archive.after(had.log) {
            self.add(layout, archive.turn, mark, writes)?;
        }
        if self.mark != had {
            self.save(layout)?;
        }
        Ok(self)
    }

    /// Takes the writes that lead on to this mark.
    pub fn add(&mut self, layout: &Layout, turn: &Turn, mark: Mark, writes: Sorted<'_>) -> Result<(), Error> {
        fs::create_dir_all(layout.index()).at(&layout.index())?;
        let table = Table::make(layout, needed(writes, &self.tables))?;
        self.tables.insert(0, table);
        self.mark = mark;
        let newer = |at: usize| self.tables[..at].iter().map(Table::size).sum::<u64>();
        let outgrown = (1..self.tables.len()).rfind(|at| self.tables[*at].size() * OUTGROWN <= newer(*at));
        if let Some(last) = outgrown {
            let (merged, older) = self.tables.split_at(last + 1);
            let writes = bytes::merge(merged.iter().map(|table| table.from(&[])).collect());
            let table = Table::make(layout, needed(turn.working_through(writes), older))?;
            self.tables.splice(..=last, [table]);
        }
        Ok(())
    }

    /// Makes this the index that readers open, and removes every other file. Those who have one open read on.
    pub fn save(&self, layout: &Layout) -> Result<(), Error> {
        let contents = self.mark.encode().into_iter().chain(self.tables.iter().flat_map(Table::description));
        files::replace(&layout.contents(), &bytes::with_checksum(contents.collect()))?;
        let mut kept: Vec<_> = self.tables.iter().map(|table| layout.table(table.number)).collect();
        kept.push(layout.contents());
        for path in files::entries(&layout.index()).map(|file| file.path()) {
            if !kept.contains(&path) {
                _ = fs::remove_file(path);
            }
        }
        Ok(())
    }
}

fn find(tables: &[Table], key: &[u8]) -> Result<Option<Vec<u8>>, Error> {
    tables.iter().find_map(|table| table.get(key).transpose()).unwrap_or(Ok(None))
}

/// Leaves out the removals that hide nothing. Every run that ends leaves one among the live streams, and a listing
/// would have to step over them all.
fn needed<'a>(writes: Sorted<'a>, older: &'a [Table]) -> Sorted<'a> {
    let keep = |write: Result<Write, Error>| {
        let (key, value) = write?;
        Ok((value.is_some() || find(older, &key)?.is_some()).then_some((key, value)))
    };
    Box::new(writes.filter_map(move |write| keep(write).transpose()))
}
