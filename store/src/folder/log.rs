//! The write-ahead log: numbered files of checksummed records, each written over zeros that are already there.
//!
//! A sync of bytes that the file system has already placed changes none of its own records, which makes it much
//! quicker than a sync of an append. A record with no body closes a file, and the log goes on in the next.

use super::bytes::{take_array, take_number};
use super::{files, head::Mark, layout::Layout};
use crate::{Error, error::At};
use std::fs::File;
use std::io::{BufReader, Read, Seek, SeekFrom};
use std::os::unix::fs::FileExt;
use std::path::PathBuf;

const HEADER: usize = 32;
/// A file doubles from the first of these sizes, and then grows by the second.
const SMALLEST: u64 = 16 << 10;
const LARGEST_GROWTH: u64 = 1 << 20;
/// The kernel caches a larger write in larger pieces, and writes a whole piece back when a byte of it changes.
const PAGE: usize = 4 << 10;

#[derive(Default, PartialEq, Eq)]
struct Header {
    /// Of the rest of the header, and the body.
    checksum: u32,
    /// The checksum of the record before, so that one which followed a torn record never counts.
    previous: u32,
    length: u64,
    /// How many writes the ledger has with this record, and how many were on the disk before it was written.
    writes: u64,
    synced: u64,
}

impl Header {
    fn encode(&self) -> Vec<u8> {
        let checksums = [self.checksum, self.previous].map(u32::to_be_bytes);
        let numbers = [self.length, self.writes, self.synced].map(u64::to_be_bytes);
        [checksums.as_flattened(), numbers.as_flattened()].concat()
    }

    fn take(bytes: &mut &[u8]) -> Option<Self> {
        Some(Self {
            checksum: u32::from_be_bytes(take_array(bytes)?),
            previous: u32::from_be_bytes(take_array(bytes)?),
            length: take_number(bytes)?,
            writes: take_number(bytes)?,
            synced: take_number(bytes)?,
        })
    }
}

/// The checksum of a whole record, which begins with the room for it.
fn checksum(record: &[u8]) -> u32 {
    crc32fast::hash(&record[size_of::<u32>()..])
}

/// What stands where a record could.
enum Next {
    Record(Header),
    Nothing,
    Broken,
}

/// One file of the log, read up to some point.
pub struct Log {
    file: File,
    path: PathBuf,
    pub number: u64,
    /// Where the records that have been read or written end, in the file and in the ledger's history.
    pub end: u64,
    pub mark: Mark,
    /// The file is known to be at least this long.
    room: u64,
    has_been_read: bool,
}

impl Log {
    /// Makes an empty file, and syncs it and its entry.
    pub fn make(layout: &Layout, number: u64) -> Result<(), Error> {
        files::make_folder(&layout.logs())?;
        let path = layout.log(number);
        let file = File::create(&path).at(&path)?;
        fill(&file, 0..SMALLEST).and_then(|()| file.sync_all()).at(&path)?;
        files::sync(&layout.logs())
    }

    /// Opens the file that begins at this mark.
    pub fn open(layout: &Layout, mark: Mark) -> Result<Self, Error> {
        let path = layout.log(mark.log);
        let missing = || Error::Damaged(format!("the file log/{} is missing", mark.log));
        let file = files::open_existing(&path)?.ok_or_else(missing)?;
        Ok(Self { file, path, number: mark.log, end: 0, mark, room: 0, has_been_read: false })
    }

    pub fn is_closed(&self) -> bool {
        self.mark.log > self.number
    }

    /// How long ago the file was made, where the file system knows.
    pub fn age(&self) -> Option<std::time::Duration> {
        self.file.metadata().ok()?.created().ok()?.elapsed().ok()
    }

    /// Gives each new record's body, with the mark after it. A torn last record is left out.
    pub fn read(&mut self, mut each: impl FnMut(&[u8], Mark)) -> Result<(), Error> {
        // Damage may have left zeros, which look like the end. That is worth one look, and not one for every read.
        let is_first_look = !std::mem::replace(&mut self.has_been_read, true);
        let ends_cleanly = self.read_whole_records(&mut each)? && !(is_first_look && self.has_more()?);
        if ends_cleanly || self.is_closed() || !self.is_vouched_for()? {
            return Ok(());
        }
        // A writer may have been in the middle of it.
        let broken = self.end;
        self.read_whole_records(&mut each)?;
        if self.end == broken {
            return Err(Error::Damaged(format!("the file log/{} is altered at byte {broken}", self.number)));
        }
        Ok(())
    }

    /// Says whether they end cleanly.
    fn read_whole_records(&mut self, each: &mut impl FnMut(&[u8], Mark)) -> Result<bool, Error> {
        // Most looks find nothing new, and should not pay for a buffer.
        let mut first = [0; HEADER];
        self.file.read_at(&mut first, self.end).at(&self.path)?;
        if first == [0; HEADER] {
            return Ok(true);
        }
        let mut reader = BufReader::with_capacity(64 << 10, self.file.try_clone().at(&self.path)?);
        reader.seek(SeekFrom::Start(self.end)).at(&self.path)?;
        let mut record = Vec::new();
        while !self.is_closed() {
            match self.next(&mut reader, &mut record).at(&self.path)? {
                Next::Record(header) => self.pass(&header),
                Next::Nothing => break,
                Next::Broken => return Ok(false),
            }
            each(&record[HEADER..], self.mark);
        }
        Ok(true)
    }

    fn next(&self, reader: &mut impl Read, record: &mut Vec<u8>) -> std::io::Result<Next> {
        record.clear();
        reader.take(HEADER as u64).read_to_end(record)?;
        let header = Header::take(&mut record.as_slice()).unwrap_or_default();
        if header == Header::default() {
            return Ok(Next::Nothing);
        }
        reader.take(header.length).read_to_end(record)?;
        let is_whole = header.checksum == checksum(record) && header.previous == self.mark.checksum;
        Ok(if is_whole { Next::Record(header) } else { Next::Broken })
    }

    fn pass(&mut self, header: &Header) {
        self.end += HEADER as u64 + header.length;
        let log = self.number + u64::from(header.length == 0);
        self.mark = Mark { log, writes: header.writes, checksum: header.checksum };
    }

    /// Whether anything but zeros follows the records that have been read.
    fn has_more(&self) -> Result<bool, Error> {
        let mut part = [0; 8 * PAGE];
        let mut offset = self.end;
        loop {
            let length = self.file.read_at(&mut part, offset).at(&self.path)?;
            if length == 0 || part[..length] != [0; 8 * PAGE][..length] {
                return Ok(length > 0);
            }
            offset += length as u64;
        }
    }

    /// Whether a record further on says that the next one had been synced, and so cannot have been torn. The head
    /// says so too, but a power cut may have left that behind.
    fn is_vouched_for(&mut self) -> Result<bool, Error> {
        let mut rest = Vec::new();
        self.file.seek(SeekFrom::Start(self.end)).at(&self.path)?;
        self.file.read_to_end(&mut rest).at(&self.path)?;
        let vouches = |bytes: &[u8]| {
            let header = Header::take(&mut &*bytes)?;
            let record = bytes.get(..usize::try_from(header.length).ok()?.checked_add(HEADER)?)?;
            let is_later = self.mark.writes < header.synced && header.synced < header.writes;
            Some(is_later && header.writes - header.synced < 1 << 32 && header.checksum == checksum(record))
        };
        Ok((0..rest.len()).any(|start| vouches(&rest[start..]) == Some(true)))
    }

    /// Hands a record of this many writes to the operating system.
    pub fn write(&mut self, body: &[u8], writes: u64, synced: u64) -> Result<(), Error> {
        assert!(!self.is_closed(), "no reader would find a record after the one that closes a file");
        let mut header = Header {
            checksum: 0,
            previous: self.mark.checksum,
            length: body.len() as u64,
            writes: self.mark.writes + writes,
            synced,
        };
        // The zeros after it hide whatever a torn record has left.
        let mut bytes = [&header.encode(), body, &[0; HEADER]].concat();
        header.checksum = checksum(&bytes[..HEADER + body.len()]);
        bytes[..HEADER].copy_from_slice(&header.encode());
        self.make_room(self.end + bytes.len() as u64).at(&self.path)?;
        self.file.write_all_at(&bytes, self.end).at(&self.path)?;
        self.pass(&header);
        Ok(())
    }

    fn make_room(&mut self, needed: u64) -> std::io::Result<()> {
        if needed > self.room {
            self.room = self.file.metadata()?.len();
        }
        if needed > self.room {
            let room = (needed + self.room.min(LARGEST_GROWTH)).next_multiple_of(PAGE as u64);
            fill(&self.file, self.room..room)?;
            self.room = room;
        }
        Ok(())
    }

    pub fn sync(&self) -> Result<(), Error> {
        self.file.sync_data().at(&self.path)
    }

    /// Drops all that follows the records which have been read.
    pub fn cut(&self) -> Result<(), Error> {
        self.file.set_len(self.end).at(&self.path)
    }
}

fn fill(file: &File, range: std::ops::Range<u64>) -> std::io::Result<()> {
    range.step_by(PAGE).try_for_each(|offset| file.write_all_at(&[0; PAGE], offset))
}
