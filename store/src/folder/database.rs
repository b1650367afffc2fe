//! sled, open for one turn: staging writes, really syncing them, and reading.

use super::guarded::GuardedSled;
use super::head::{LedgerHead, Synced};
use super::spool::{Spool, Write};
use super::{database_lock::DatabaseLock, files, keys, layout::Layout, notices::Notices};
use crate::{Append, Blob, Change, Error, FORMAT, Tail, Tip, error::At};
use std::collections::HashMap;
use std::fs::{self, File};
use std::io::ErrorKind;
use std::ops::Bound;
use std::os::unix::fs::FileExt;
use std::path::PathBuf;
use std::time::{Duration, Instant};

/// sled spills a tree node, of up to 17 values, to a file of its own past a quarter of a segment.
/// Each such file costs two more syncs, so these two sizes keep spills rare.
const SEGMENT: usize = 512 << 10;
const LARGEST_INLINE_BLOB: usize = 4 << 10;
const CACHE: u64 = 4 << 20;
const MOST_RECENT: usize = 8192;

pub struct Database<'a> {
    layout: &'a Layout,
    sled: GuardedSled,
    /// sled's own file, which its `flush` does not sync.
    log: File,
    head_file: File,
    spool: Spool,
    notices: Notices,
    /// The head with all staged writes, with all acknowledged ones, and as of the last sync.
    head: LedgerHead,
    acknowledged: LedgerHead,
    synced: Synced,
    /// Writes that sled has not yet been given, and how many of them are in the spool.
    staged: Vec<Write>,
    spooled: usize,
    /// The ends of the streams that have grown since the last sync, and before it, which will grow again.
    grown: HashMap<String, Tip>,
    recent: HashMap<String, Tip>,
    /// What replaced streams had in files, which goes once that is synced.
    trash: Vec<PathBuf>,
    pub seal: Option<String>,
    /// Whether its format file names an earlier version.
    outdated: bool,
    /// How long it took to open, once the turn had come.
    pub opening: Duration,
    /// Last, so that sled is closed before the turn is over.
    _turn: DatabaseLock,
}

impl<'a> Database<'a> {
    pub fn open(layout: &'a Layout) -> Result<Self, Error> {
        let turn = DatabaseLock::take(layout)?;
        let began = Instant::now();
        let format = layout.format()?;
        let made = format.is_some();
        let synced = match (fs::read(layout.head()).ok().and_then(|bytes| Synced::decode(&bytes)), made) {
            (Some(synced), true) => synced,
            (None, true) => return Err(Error::Damaged("its head file is missing or cannot be read".into())),
            (Some(synced), false) if synced.head.position > 0 => {
                return Err(Error::Damaged("its format file is missing".into()));
            }
            (_, false) => Synced::default(),
        };
        if !made {
            // An earlier try may have left half of sled's settings. It writes them again.
            _ = fs::remove_file(layout.sled().join("conf"));
        }
        let sled = GuardedSled::new(open_sled(layout)?).at(&layout.sled())?;
        let head = sled.get(keys::HEAD)?.and_then(|bytes| LedgerHead::decode(&bytes)).unwrap_or_default();
        if head != synced.head && (head.position <= synced.head.position || !made) {
            let has = head.position;
            let had = synced.head.position;
            return Err(Error::Damaged(format!("its log holds {has} writes, and its head records {had}")));
        }
        let log = layout.sled().join("db");
        let seal = sled.get(keys::SEAL)?.map(|why| why.to_vec()).or_else(|| fs::read(layout.seal()).ok());
        let mut database = Self {
            layout,
            seal: seal.map(|why| String::from_utf8_lossy(&why).into_owned()),
            outdated: format.is_some_and(|format| format < FORMAT),
            trash: Vec::new(),
            opening: began.elapsed().min(Duration::from_secs(1)),
            sled,
            log: File::open(&log).at(&log)?,
            head_file: files::open(&layout.head())?,
            spool: Spool::open(layout.spool())?,
            notices: Notices::open(layout)?,
            head,
            acknowledged: head,
            synced,
            staged: Vec::new(),
            spooled: 0,
            grown: HashMap::new(),
            recent: HashMap::new(),
            _turn: turn,
        };
        if made {
            database.recover()?;
        } else {
            database.make()?;
        }
        Ok(database)
    }

    fn make(&mut self) -> Result<(), Error> {
        self.sync()?;
        [self.layout.sled().join("conf"), self.layout.sled(), self.layout.head()]
            .iter()
            .try_for_each(|path| files::sync(path))?;
        self.layout.write_format()
    }

    fn upgrade(&mut self) -> Result<(), Error> {
        if self.outdated {
            self.layout.write_format()?;
            self.outdated = false;
        }
        Ok(())
    }

    /// Finishes what a process that died in its turn had begun.
    fn recover(&mut self) -> Result<(), Error> {
        for (from, writes) in self.spool.records()? {
            let to = writes.last().and_then(|(_, head)| LedgerHead::decode(head.as_ref()?));
            if let Some(to) = to.filter(|_| from == self.head) {
                self.staged.extend(writes);
                self.head = to;
            }
        }
        if self.is_dirty() {
            self.sync()?;
            self.notices.post([Change::Any].into_iter())?;
        }
        Ok(())
    }

    pub fn is_dirty(&self) -> bool {
        self.head != self.synced.head
    }

    /// Stages a commit, unless another writer came first.
    pub fn append(&mut self, append: Append) -> Result<bool, Error> {
        let Append { stream, commit, tip, blobs, .. } = append;
        if let Some(why) = &self.seal {
            return Err(Error::Sealed(why.clone()));
        }
        let before = self.tip(&stream)?;
        if !tip.follows(before.as_ref()) {
            return Ok(false);
        }
        self.upgrade()?;
        let blobs: Vec<_> =
            blobs.into_iter().map(|blob| self.keep(&stream, blob)).collect::<Result<_, _>>()?;
        self.staged.extend(blobs);
        self.staged.push((keys::commit(&stream, tip.len), Some(commit)));
        self.move_tip(stream, before, tip);
        Ok(true)
    }

    fn move_tip(&mut self, stream: String, before: Option<Tip>, tip: Tip) {
        if let Some(before) = before {
            self.head.toggle(&stream, &before);
            // Live and closed streams have different keys, so the old key must go.
            if before.closed != tip.closed {
                self.staged.push((keys::tip(&stream, before.closed), None));
            }
        }
        self.staged.push((keys::tip(&stream, tip.closed), Some(keys::encode_tip(&tip))));
        self.head.toggle(&stream, &tip);
        self.head.position += 1;
        self.grown.insert(stream, tip);
    }

    /// Stages a whole stream in place of the one that is there. A sync must follow.
    pub fn replace(&mut self, stream: String, expected: u64, with: Tail) -> Result<bool, Error> {
        let before = self.tip(&stream)?;
        if before.as_ref().map_or(0, |before| before.len) != expected {
            return Ok(false);
        }
        self.upgrade()?;
        self.apply()?;
        if expected > 0 || with.tip.len == 0 {
            let old = [self.keys(&keys::commits(&stream))?, self.keys(&keys::blob(&stream, &[]))?];
            self.staged.extend(old.into_iter().flatten().map(|key| (key, None)));
            self.trash.extend([self.layout.snapshot(&stream), self.layout.large_blobs(&stream)]);
        }
        self.staged
            .extend((1..).zip(with.commits).map(|(seq, commit)| (keys::commit(&stream, seq), Some(commit))));
        self.move_tip(stream, before, with.tip);
        Ok(true)
    }

    /// Stages a new seal. A sync must follow.
    pub fn reseal(&mut self, why: Option<String>) {
        self.staged.push((keys::SEAL.to_vec(), why.clone().map(String::into_bytes)));
        self.seal = why;
        self.head.position += 1;
    }

    pub fn keys(&self, prefix: &[u8]) -> Result<Vec<Vec<u8>>, Error> {
        self.sled.scan_prefix(prefix).keys().map(|key| Ok(key?.to_vec())).collect()
    }

    pub fn check(&self) -> Result<(), Error> {
        let mut head = LedgerHead { position: self.head.position, ..LedgerHead::default() };
        for (stream, tip) in self.list(true)? {
            head.toggle(&stream, &tip);
        }
        if head == self.head {
            Ok(())
        } else {
            Err(Error::Damaged("its runs do not match the checksum in its head".into()))
        }
    }

    pub fn attach(&mut self, stream: &str, blob: Blob) -> Result<(), Error> {
        let write = self.keep(stream, blob)?;
        self.staged.push(write);
        self.head.position += 1;
        Ok(())
    }

    /// A large blob goes to a file, which is synced before any commit can name it.
    fn keep(&self, stream: &str, blob: Blob) -> Result<Write, Error> {
        let value = if blob.bytes.len() <= LARGEST_INLINE_BLOB {
            [&[keys::INLINE], blob.bytes.as_slice()].concat()
        } else {
            files::replace_synced(&self.layout.large_blob(stream, &blob.key), &blob.bytes)?;
            [&[keys::IN_FILE], blake3::hash(&blob.bytes).as_bytes().as_slice()].concat()
        };
        Ok((keys::blob(stream, &blob.key), Some(value)))
    }

    /// Hands what is staged to the operating system, without waiting for the disk.
    pub fn spool(&mut self) -> Result<(), Error> {
        if self.head != self.acknowledged {
            self.staged.push((keys::HEAD.to_vec(), Some(self.head.encode())));
            self.spool.push(self.acknowledged, &self.staged[self.spooled..])?;
            self.spooled = self.staged.len();
            self.acknowledged = self.head;
        }
        Ok(())
    }

    /// Gives sled what is staged as one batch, so that reads see it.
    pub fn apply(&mut self) -> Result<(), Error> {
        if self.staged.is_empty() {
            return Ok(());
        }
        let mut batch = sled::Batch::default();
        for (key, value) in self.staged.drain(..) {
            match value {
                Some(value) => batch.insert(key, value),
                None => batch.remove(key),
            }
        }
        batch.insert(keys::HEAD, self.head.encode());
        self.spooled = 0;
        Ok(self.sled.apply_batch(batch)?)
    }

    /// Puts everything on the disk, and only then moves the head.
    pub fn sync(&mut self) -> Result<(), Error> {
        self.apply()?;
        self.sled.flush()?;
        let spill = self.sync_spills()?;
        self.log.sync_data().at(&self.layout.sled())?;
        self.notices.post(self.grown.iter().map(|(stream, tip)| Change::Stream(stream.clone(), tip.len)))?;
        if self.recent.len() > MOST_RECENT {
            self.recent.clear();
        }
        self.recent.extend(self.grown.drain());
        self.synced = Synced { head: self.head, spill };
        self.acknowledged = self.head;
        self.spool.rewind();
        for path in self.trash.drain(..) {
            _ = fs::remove_file(&path).or_else(|_| fs::remove_dir_all(&path));
        }
        self.head_file.write_all_at(&self.synced.encode(), 0).at(&self.layout.head())
    }

    /// sled never syncs the files that it spills large nodes to. Returns the last one's number.
    fn sync_spills(&self) -> Result<u64, Error> {
        let folder = self.layout.sled().join("blobs");
        let mut last = self.synced.spill;
        for entry in fs::read_dir(&folder).at(&folder)? {
            let entry = entry.at(&folder)?;
            let number = entry.file_name().to_str().and_then(|name| name.parse::<u64>().ok());
            let Some(number) = number.filter(|number| *number > self.synced.spill) else { continue };
            match File::open(entry.path()).and_then(|file| file.sync_all()) {
                // sled has just replaced it.
                Err(error) if error.kind() == ErrorKind::NotFound => {}
                synced => synced.at(&entry.path())?,
            }
            last = last.max(number);
        }
        if last > self.synced.spill {
            files::sync(&folder)?;
        }
        Ok(last)
    }

    fn tip(&self, stream: &str) -> Result<Option<Tip>, Error> {
        if let Some(tip) = self.grown.get(stream).or_else(|| self.recent.get(stream)) {
            return Ok(Some(tip.clone()));
        }
        for closed in [false, true] {
            if let Some(bytes) = self.sled.get(keys::tip(stream, closed))? {
                return keys::decode_tip(&bytes, closed).map(Some);
            }
        }
        Ok(None)
    }

    pub fn read(&self, stream: &str, after: u64) -> Result<Option<Tail>, Error> {
        let range = keys::commit(stream, after + 1)..keys::commit(stream, u64::MAX);
        let commits: Vec<_> = self
            .sled
            .range(range)
            .values()
            .map(|commit| Ok(commit?.to_vec()))
            .collect::<Result<_, Error>>()?;
        Tail::checked(stream, after, commits, self.tip(stream)?)
    }

    pub fn list(&self, closed_too: bool) -> Result<Vec<(String, Tip)>, Error> {
        let closed = closed_too.then(|| self.tips_after("", true));
        self.tips_after("", false).chain(closed.into_iter().flatten()).collect()
    }

    pub fn tips_after(
        &self,
        name: &str,
        closed: bool,
    ) -> impl Iterator<Item = Result<(String, Tip), Error>> + use<> {
        // No name holds a byte as high as this, since names are UTF-8.
        let end = [keys::tips(closed), &[u8::MAX]].concat();
        let range = (Bound::Excluded(keys::tip(name, closed)), Bound::Excluded(end));
        self.sled.range(range).map(move |entry| {
            let (key, tip) = entry?;
            Ok((String::from_utf8_lossy(&key[1..]).into_owned(), keys::decode_tip(&tip, closed)?))
        })
    }

    pub fn blob(&self, stream: &str, key: &[u8], largest: usize) -> Result<Option<Vec<u8>>, Error> {
        let Some(value) = self.sled.get(keys::blob(stream, key))? else { return Ok(None) };
        if let Some((&keys::INLINE, bytes)) = value.split_first() {
            return Ok((bytes.len() <= largest).then(|| bytes.to_vec()));
        }
        let path = self.layout.large_blob(stream, key);
        if fs::metadata(&path).is_ok_and(|file| file.len() > largest as u64) {
            return Ok(None);
        }
        match fs::read(&path) {
            Err(error) if error.kind() == ErrorKind::NotFound => {
                Err(Error::Damaged(format!("{} is missing", path.display())))
            }
            Ok(bytes) if value.get(1..) != Some(blake3::hash(&bytes).as_bytes()) => {
                Err(Error::Damaged(format!("{} has changed", path.display())))
            }
            bytes => bytes.map(Some).at(&path),
        }
    }
}

/// sled's own lock outlives the last holder's turn by some milliseconds, and its error has no kind.
pub fn open_sled(layout: &Layout) -> Result<sled::Db, Error> {
    // sled would take a snapshot that it had not finished for its latest, and refuse to open.
    for file in files::entries(&layout.sled()).map(|entry| entry.path()) {
        if file.extension().is_some_and(|extension| extension == "generating") {
            fs::remove_file(&file).at(&file)?;
        }
    }
    let since = Instant::now();
    loop {
        let config = sled::Config::new().path(layout.sled()).segment_size(SEGMENT).cache_capacity(CACHE);
        match config.flush_every_ms(None).open() {
            Err(sled::Error::Io(error)) if error.to_string().contains("could not acquire lock") => {
                if since.elapsed() > Duration::from_secs(15) {
                    return Err(Error::Unavailable("another program has locked its database".into()));
                }
                std::thread::sleep(Duration::from_millis(1));
            }
            opened => return Ok(opened?),
        }
    }
}
