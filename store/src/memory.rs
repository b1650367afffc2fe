//! A store with no disk and no thread.

use crate::{Append, Blob, Change, Error, Listener, Pending, Store, Tail, Tip, lock};
use std::collections::BTreeMap;
use std::ops::Bound;
use std::sync::Mutex;

const LEASE: &str = "memory";

/// Streams that last as long as this value does.
#[derive(Default)]
pub struct Memory {
    streams: Mutex<BTreeMap<String, Stream>>,
    listeners: Mutex<Vec<Listener>>,
    seal: Mutex<Option<String>>,
}

#[derive(Default)]
struct Stream {
    commits: Vec<Vec<u8>>,
    tip: Option<Tip>,
    blobs: BTreeMap<Vec<u8>, Vec<u8>>,
    snapshot: Option<Vec<u8>>,
}

impl Memory {
    fn with<T>(&self, stream: &str, work: impl FnOnce(&mut Stream) -> T) -> T {
        work(lock(&self.streams).entry(stream.to_owned()).or_default())
    }
}

impl Store for Memory {
    fn append(&self, append: Append) -> Pending<bool> {
        if let Some(why) = lock(&self.seal).clone() {
            return Pending::settled(Err(Error::Sealed(why)));
        }
        let change = Change::Stream(append.stream.clone(), append.tip.len);
        let appended = self.with(&append.stream, |stream| {
            let fits = append.tip.follows(stream.tip.as_ref());
            if fits {
                stream.commits.push(append.commit);
                stream.blobs.extend(append.blobs.into_iter().map(|blob| (blob.key, blob.bytes)));
                stream.tip = Some(append.tip);
            }
            fits
        });
        if appended {
            lock(&self.listeners).retain_mut(|listener| listener(&change));
        }
        Pending::ready(appended)
    }

    fn read(&self, stream: &str, after: u64) -> Pending<Option<Tail>> {
        Pending::ready(self.with(stream, |stream| {
            let commits = stream.commits.get(after as usize..).unwrap_or_default().to_vec();
            stream.tip.clone().map(|tip| Tail { commits, tip })
        }))
    }

    fn list(&self, closed_too: bool) -> Pending<Vec<(String, Tip)>> {
        let streams = lock(&self.streams);
        let tips = streams.iter().filter_map(|(name, stream)| Some((name.clone(), stream.tip.clone()?)));
        Pending::ready(tips.filter(|(_, tip)| closed_too || !tip.closed).collect())
    }

    fn list_after(&self, name: &str, closed: bool, most: usize) -> Pending<Vec<(String, Tip)>> {
        let streams = lock(&self.streams);
        let later = streams.range::<str, _>((Bound::Excluded(name), Bound::Unbounded));
        let tips = later.filter_map(|(name, stream)| Some((name.clone(), stream.tip.clone()?)));
        Pending::ready(tips.filter(|(_, tip)| tip.closed == closed).take(most).collect())
    }

    fn attach(&self, stream: &str, blob: Blob) -> Pending<()> {
        self.with(stream, |stream| stream.blobs.insert(blob.key, blob.bytes));
        Pending::ready(())
    }

    fn blobs_up_to(&self, stream: &str, keys: Vec<Vec<u8>>, largest: usize) -> Pending<Vec<Option<Vec<u8>>>> {
        Pending::ready(self.with(stream, |stream| {
            keys.iter()
                .map(|key| stream.blobs.get(key).filter(|bytes| bytes.len() <= largest).cloned())
                .collect()
        }))
    }

    fn blob_keys(&self, stream: &str) -> Pending<Vec<Vec<u8>>> {
        Pending::ready(self.with(stream, |stream| stream.blobs.keys().cloned().collect()))
    }

    fn replace(&self, stream: &str, expected: u64, with: Tail) -> Pending<bool> {
        Pending::ready(self.with(stream, |stream| {
            let fits = stream.commits.len() as u64 == expected;
            if fits {
                let is_new = expected == 0 && with.tip.len > 0;
                let blobs = if is_new { std::mem::take(&mut stream.blobs) } else { BTreeMap::new() };
                *stream = Stream { commits: with.commits, tip: Some(with.tip), blobs, snapshot: None };
            }
            fits
        }))
    }

    fn sealed(&self) -> Pending<Option<String>> {
        Pending::ready(lock(&self.seal).clone())
    }

    fn seal(&self, expected: Option<String>, why: Option<String>) -> Pending<bool> {
        let mut seal = lock(&self.seal);
        let is_expected = *seal == expected;
        if is_expected {
            *seal = why;
        }
        Pending::ready(is_expected)
    }

    /// Nothing outside this value can change it.
    fn check(&self) -> Pending<()> {
        Pending::ready(())
    }

    fn snapshot(&self, stream: &str) -> Pending<Option<Vec<u8>>> {
        Pending::ready(self.with(stream, |stream| stream.snapshot.clone()))
    }

    fn save_snapshot(&self, stream: &str, bytes: Vec<u8>) -> Pending<()> {
        self.with(stream, |stream| stream.snapshot = Some(bytes).filter(|bytes| !bytes.is_empty()));
        Pending::ready(())
    }

    fn subscribe(&self, listener: Listener, own_too: bool) {
        // Only this handle can change these streams, so any other listener would never hear anything.
        if own_too {
            lock(&self.listeners).push(listener);
        }
    }

    fn lease(&self) -> Pending<String> {
        Pending::ready(LEASE.to_owned())
    }

    fn is_alive(&self, lease: &str) -> Pending<bool> {
        Pending::ready(lease == LEASE)
    }
}
