//! A file of sorted writes that never changes. Its blocks form a tree, so that opening it reads nothing.

use crate::folder::bytes::{self, Sorted, Write, take_number};
use crate::folder::{block::Block, files, layout::Layout};
use crate::{Error, error::At};
use std::cell::RefCell;
use std::collections::HashMap;
use std::fs::File;
use std::io::{BufWriter, Write as _};
use std::os::unix::fs::FileExt;
use std::rc::Rc;

/// A block is closed at this size, before it is compressed.
const BLOCK: usize = 8 << 10;
const MOST_CACHED: usize = 32;

/// Where a block lies. A block that is no leaf holds this for each of its children, under the child's last key.
#[derive(Clone, Copy)]
struct Place {
    offset: u64,
    length: u64,
}

impl Place {
    fn encode(self) -> Vec<u8> {
        [self.offset, self.length].map(u64::to_be_bytes).concat()
    }

    fn take(bytes: &mut &[u8]) -> Option<Self> {
        Some(Self { offset: take_number(bytes)?, length: take_number(bytes)? })
    }
}

pub struct Table {
    /// Random, so that no other table ever has its name.
    pub number: u64,
    /// How many blocks stand above each leaf.
    height: usize,
    root: Place,
    file: File,
    cache: RefCell<HashMap<u64, Rc<Block>>>,
}

pub fn damaged() -> Error {
    Error::Damaged("a file in its folder index is missing, cut or altered".into())
}

impl Table {
    /// Writes a new table. It is not synced, since the index can be made again.
    pub fn make(layout: &Layout, writes: Sorted<'_>) -> Result<Self, Error> {
        let number = fastrand::u64(..);
        let path = layout.table(number);
        let file = files::open(&path)?;
        let mut draft = Draft { file: BufWriter::new(&file), offset: 0, levels: vec![Level::default()] };
        for write in writes {
            draft.push(0, write?).at(&path)?;
        }
        let (height, root) = draft.finish().at(&path)?;
        Ok(Self { number, height, root, file, cache: RefCell::default() })
    }

    /// What [`open`](Self::open) needs to know.
    pub fn description(&self) -> Vec<u8> {
        [[self.number, self.height as u64].map(u64::to_be_bytes).concat(), self.root.encode()].concat()
    }

    pub fn open(layout: &Layout, description: &mut &[u8]) -> Result<Self, Error> {
        let number = take_number(description).ok_or_else(damaged)?;
        let height = take_number(description).ok_or_else(damaged)? as usize;
        let root = Place::take(description).ok_or_else(damaged)?;
        let file = files::open_existing(&layout.table(number))?.ok_or_else(damaged)?;
        Ok(Self { number, height, root, file, cache: RefCell::default() })
    }

    pub fn size(&self) -> u64 {
        self.root.offset + self.root.length
    }

    /// A block that a lookup needs is kept, since the next may need it too. One that a scan goes on to is not.
    fn block(&self, place: Place, keep: bool) -> Result<Rc<Block>, Error> {
        let mut cache = self.cache.borrow_mut();
        if let Some(block) = cache.get(&place.offset) {
            return Ok(block.clone());
        }
        let mut packed = vec![0; place.length as usize];
        self.file.read_exact_at(&mut packed, place.offset).map_err(|_| damaged())?;
        let block = Rc::new(Block::of(bytes::unpack(&packed).ok_or_else(damaged)?));
        if keep && block.size() <= 4 * BLOCK {
            if cache.len() == MOST_CACHED {
                cache.clear();
            }
            cache.insert(place.offset, block.clone());
        }
        Ok(block)
    }

    fn child(&self, place: Option<&[u8]>, keep: bool) -> Result<Rc<Block>, Error> {
        self.block(Place::take(&mut place.unwrap_or_default()).ok_or_else(damaged)?, keep)
    }

    /// The key's value or removal, if either is here.
    pub fn get(&self, key: &[u8]) -> Result<Option<Option<Vec<u8>>>, Error> {
        let mut block = self.block(self.root, true)?;
        for _ in 0..self.height {
            let Some((_, place)) = block.at(block.seek(key)) else { return Ok(None) };
            block = self.child(place, true)?;
        }
        Ok(block.get(key))
    }

    pub fn from(&self, start: &[u8]) -> Sorted<'_> {
        let start = start.to_vec();
        // The blocks from the root down, each with the place of its next entry.
        let mut path = Vec::new();
        let mut has_begun = false;
        let mut entered = Some(self.block(self.root, true));
        Box::new(std::iter::from_fn(move || {
            loop {
                match entered.take() {
                    Some(Ok(block)) => path.push((block.seek(&start), block)),
                    Some(Err(error)) => return Some(Err(error)),
                    None => {}
                }
                let is_leaf = path.len() > self.height;
                let (at, block) = path.last_mut()?;
                *at += 1;
                has_begun |= is_leaf;
                match block.at(*at - 1) {
                    Some(write) if is_leaf => return Some(Ok(bytes::owned(write))),
                    Some((_, place)) => entered = Some(self.child(place, !has_begun)),
                    None => _ = path.pop(),
                }
            }
        }))
    }
}

struct Draft<'a> {
    file: BufWriter<&'a File>,
    offset: u64,
    /// The open block at each height, from the leaves up.
    levels: Vec<Level>,
}

#[derive(Default)]
struct Level {
    block: Vec<u8>,
    last_key: Vec<u8>,
}

impl Draft<'_> {
    fn push(&mut self, height: usize, (key, value): Write) -> std::io::Result<()> {
        if height == self.levels.len() {
            self.levels.push(Level::default());
        }
        let level = &mut self.levels[height];
        // A block takes two entries at least, or long keys would make the tree grow without end.
        let had_one = !level.block.is_empty();
        bytes::put(&mut level.block, (&key, value.as_deref()));
        level.last_key = key;
        if had_one && level.block.len() >= BLOCK { self.close(height) } else { Ok(()) }
    }

    fn close(&mut self, height: usize) -> std::io::Result<()> {
        let place = self.write(height)?;
        let last_key = std::mem::take(&mut self.levels[height].last_key);
        self.push(height + 1, (last_key, Some(place.encode())))
    }

    fn write(&mut self, height: usize) -> std::io::Result<Place> {
        let packed = bytes::pack(&self.levels[height].block);
        self.levels[height].block.clear();
        self.file.write_all(&packed)?;
        let place = Place { offset: self.offset, length: packed.len() as u64 };
        self.offset += place.length;
        Ok(place)
    }

    /// Gives the height and the root.
    fn finish(mut self) -> std::io::Result<(usize, Place)> {
        let mut height = 0;
        while height + 1 < self.levels.len() {
            if !self.levels[height].block.is_empty() {
                self.close(height)?;
            }
            height += 1;
        }
        let root = self.write(height)?;
        self.file.flush().map(|()| (height, root))
    }
}
