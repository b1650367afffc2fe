//! Streams and their blobs, as keys and values.

use super::bytes::Write;
use super::database::{Database, Entry};
use super::{files, keys};
use crate::{Append, Blob, Error, Tail, Tip, error::At};
use std::collections::HashSet;
use std::fs;
use std::io::ErrorKind;

const LARGEST_INLINE_BLOB: usize = 4 << 10;

impl Database<'_> {
    /// Stages a commit, unless another writer came first.
    pub fn append(&mut self, append: &Append) -> Result<bool, Error> {
        let Append { stream, commit, tip, blobs, .. } = append;
        if let Some(why) = self.seal()? {
            return Err(Error::Sealed(why));
        }
        let before = self.tip(stream)?;
        if !tip.follows(before.as_ref()) {
            return Ok(false);
        }
        let mut writes: Vec<_> =
            blobs.iter().map(|blob| self.keep(stream, blob)).collect::<Result<_, _>>()?;
        writes.push((keys::commit(stream, tip.len), Some(commit.clone())));
        self.move_tip(stream.clone(), before, tip, writes).map(|()| true)
    }

    fn move_tip(
        &mut self,
        stream: String,
        before: Option<Tip>,
        tip: &Tip,
        mut writes: Vec<Write>,
    ) -> Result<(), Error> {
        // Live and closed streams have different keys, so the old key must go.
        if before.is_some_and(|before| before.closed != tip.closed) {
            writes.push((keys::tip(&stream, !tip.closed), None));
        }
        writes.push((keys::tip(&stream, tip.closed), Some(keys::encode_tip(tip))));
        self.stage(writes)?;
        self.grown.insert(stream, tip.len);
        Ok(())
    }

    /// Stages a whole stream in place of the one that is there. A sync must follow.
    pub fn replace(&mut self, stream: String, expected: u64, with: Tail) -> Result<bool, Error> {
        let before = self.tip(&stream)?;
        if before.as_ref().map_or(0, |before| before.len) != expected {
            return Ok(false);
        }
        let mut writes: Vec<_> =
            (with.tip.len + 1..=expected).map(|seq| (keys::commit(&stream, seq), None)).collect();
        let mut trash = Vec::new();
        if expected > 0 || with.tip.len == 0 {
            writes.extend(self.blob_keys(&stream)?.iter().map(|key| (keys::blob(&stream, key), None)));
            trash = vec![self.layout.snapshot(&stream), self.layout.large_blobs(&stream)];
        }
        writes
            .extend((1..).zip(with.commits).map(|(seq, commit)| (keys::commit(&stream, seq), Some(commit))));
        self.move_tip(stream, before, &with.tip, writes)?;
        self.trash.extend(trash);
        Ok(true)
    }

    /// Removes the files of streams that are gone, which a process that died before it could has left.
    pub fn remove_leftovers(&mut self) -> Result<(), Error> {
        let folders = [self.layout.artifacts(), self.layout.snapshots()];
        let present: HashSet<_> =
            folders.iter().flat_map(|it| files::entries(it)).map(|file| file.path()).collect();
        for (stream, _) in self.list_after("", true, usize::MAX)?.iter().filter(|(_, tip)| tip.len == 0) {
            let paths = [self.layout.snapshot(stream), self.layout.large_blobs(stream)];
            paths.iter().filter(|path| present.contains(*path)).try_for_each(|path| files::remove(path))?;
        }
        Ok(())
    }

    pub fn attach(&mut self, stream: &str, blob: &Blob) -> Result<(), Error> {
        self.stage(vec![self.keep(stream, blob)?])
    }

    /// A large blob goes to a file, which is synced before any commit can name it.
    fn keep(&self, stream: &str, blob: &Blob) -> Result<Write, Error> {
        let value = if blob.bytes.len() <= LARGEST_INLINE_BLOB {
            [&[keys::INLINE], blob.bytes.as_slice()].concat()
        } else {
            files::replace_synced(&self.layout.large_blob(stream, &blob.key), &blob.bytes)?;
            [&[keys::IN_FILE], blake3::hash(&blob.bytes).as_bytes().as_slice()].concat()
        };
        Ok((keys::blob(stream, &blob.key), Some(value)))
    }

    fn tip(&mut self, stream: &str) -> Result<Option<Tip>, Error> {
        for closed in [false, true] {
            if let Some(bytes) = self.get(&keys::tip(stream, closed))? {
                return keys::decode_tip(&bytes, closed).map(Some);
            }
        }
        Ok(None)
    }

    pub fn read(&mut self, stream: &str, after: u64) -> Result<Option<Tail>, Error> {
        let tip = self.tip(stream)?;
        let count = tip.as_ref().map_or(0, |tip| tip.len.saturating_sub(after));
        let commits = self.scan(&keys::commits(stream), &keys::commit(stream, after + 1), count as usize)?;
        Tail::checked(stream, after, commits.into_iter().map(|(_, commit)| commit).collect(), tip)
    }

    pub fn list(&mut self, closed_too: bool) -> Result<Vec<(String, Tip)>, Error> {
        let mut streams = self.list_after("", false, usize::MAX)?;
        if closed_too {
            streams.extend(self.list_after("", true, usize::MAX)?);
        }
        Ok(streams)
    }

    pub fn list_after(&mut self, name: &str, closed: bool, most: usize) -> Result<Vec<(String, Tip)>, Error> {
        let next = [keys::tip(name, closed), vec![0]].concat();
        let named = |(key, tip): Entry| {
            Ok((String::from_utf8_lossy(&key[1..]).into_owned(), keys::decode_tip(&tip, closed)?))
        };
        self.scan(keys::tips(closed), &next, most)?.into_iter().map(named).collect()
    }

    pub fn blob_keys(&mut self, stream: &str) -> Result<Vec<Vec<u8>>, Error> {
        let prefix = keys::blob(stream, &[]);
        let blobs = self.scan(&prefix, &prefix, usize::MAX)?;
        Ok(blobs.into_iter().map(|(key, _)| key[prefix.len()..].to_vec()).collect())
    }

    pub fn blob(&mut self, stream: &str, key: &[u8], largest: usize) -> Result<Option<Vec<u8>>, Error> {
        let Some(value) = self.get(&keys::blob(stream, key))? else { return Ok(None) };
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
