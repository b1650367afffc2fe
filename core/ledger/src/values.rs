//! A run's values: artifacts, inputs, data and plans, each stored under its keyed digest.

use crate::Error;
use futures_lite::{FutureExt, future::Boxed};
use recoup_common::Artifact;
use recoup_projector::{Datum, Digest, RunId, State, check_name, variable};
use recoup_store::{Blob, Store};
use serde::{Deserialize, Serialize};
use std::collections::{BTreeMap, BTreeSet, HashMap};
use std::sync::{Arc, OnceLock};

/// The first byte of a stored value.
const TEXT: u8 = b't';
const JSON: u8 = b'j';
const BUNDLE: u8 = b'b';

/// Stands in place of a value that a salvage could not save.
pub(crate) const LOST: &[u8] = b"lost in a salvage";

/// Stands in place of a value that a preview does not load.
pub(crate) const TOO_LARGE: &str = "(too large for a preview)";

/// An artifact made of other artifacts. It is stored as their digests, so nothing is kept twice.
#[derive(Debug, Clone, Serialize, Deserialize)]
pub enum Bundle {
    /// A JSON object.
    Map(BTreeMap<String, Option<Digest>>),
    /// A JSON array.
    List(Vec<Option<Digest>>),
}

/// A value that is ready to go in a commit.
#[derive(Debug, Clone, Default)]
pub struct Sealed {
    /// What the commit names it by. Null has none.
    pub digest: Option<Digest>,
    /// What goes to the store with that commit.
    pub blob: Option<Blob>,
}

impl Sealed {
    /// What goes to the store with a commit that names only this.
    pub fn blobs(self) -> Vec<Blob> {
        Vec::from_iter(self.blob)
    }
}

/// The stored values of one run.
#[derive(Clone)]
pub struct Values {
    store: Arc<dyn Store>,
    run: RunId,
    /// It never leaves the ledger, so the reader of an export cannot guess a short value.
    secret: [u8; 32],
    /// The run's own key, and that of the first run of its line if it is a successor.
    key: [u8; 32],
    inherited_key: Arc<OnceLock<[u8; 32]>>,
    /// The lists of labels that have been read. Every item of a fan-out needs the same one.
    labels: Arc<async_lock::Mutex<HashMap<Option<Digest>, Labels>>>,
}

type Labels = Arc<Vec<String>>;

fn key_of(run: &RunId, secret: &[u8; 32]) -> [u8; 32] {
    blake3::keyed_hash(secret, run.as_str().as_bytes()).into()
}

impl Values {
    pub(crate) fn new(store: Arc<dyn Store>, run: RunId, secret: &[u8; 32]) -> Self {
        let key = key_of(&run, secret);
        Self { store, run, secret: *secret, key, inherited_key: Arc::default(), labels: Arc::default() }
    }

    /// A successor's values and idempotency keys are those of the run that its history begins with.
    pub(crate) fn follow(&self, state: &State) {
        if let Some(first) = state.line.first() {
            self.inherited_key.get_or_init(|| key_of(first, &self.secret));
        }
    }

    /// A digest that only this run of this ledger gives, and its successors.
    pub fn digest(&self, bytes: &[u8]) -> Digest {
        Digest(blake3::keyed_hash(self.inherited_key.get().unwrap_or(&self.key), bytes).into())
    }

    /// Such a digest of the bytes that identify an item.
    pub fn item_id(&self, bytes: &[u8]) -> Digest {
        self.digest(&[b"item ", bytes].concat())
    }

    /// A digest that not even its successors give.
    pub(crate) fn own_digest(&self, bytes: &[u8]) -> Digest {
        Digest(blake3::keyed_hash(&self.key, bytes).into())
    }

    fn seal_as(&self, tag: u8, value: &[u8]) -> Sealed {
        let bytes = [&[tag], value].concat();
        let digest = self.digest(&bytes);
        Sealed { digest: Some(digest), blob: Some(Blob { key: digest.0.to_vec(), bytes }) }
    }

    /// Readies a value for a commit.
    pub fn seal(&self, artifact: &Artifact) -> Sealed {
        match artifact {
            Artifact::Null => Sealed::default(),
            Artifact::Text(bytes) => self.seal_as(TEXT, bytes),
            Artifact::Json(_) => self.seal_as(JSON, artifact.bytes()),
        }
    }

    /// As [`seal`](Self::seal), for a value that is made of stored ones.
    pub fn seal_bundle(&self, bundle: &Bundle) -> Sealed {
        self.seal_as(BUNDLE, &recoup_projector::format::encode(bundle))
    }

    /// Seals a run's inputs or a person's data, sorted by name.
    pub fn seal_data(&self, values: &[(String, String)]) -> Result<(Vec<Datum>, Vec<Blob>), Error> {
        let mut data = Vec::new();
        let mut blobs = Vec::new();
        let mut names = BTreeSet::new();
        for (name, value) in values {
            check_name(name)?;
            crate::check_size(name, value.len())?;
            if !names.insert(variable(name)) {
                return Err(Error::Invalid(format!(
                    "two values would both be RECOUP_INPUT_{}",
                    variable(name)
                )));
            }
            let sealed = self.seal_as(TEXT, value.as_bytes());
            data.push(Datum {
                name: name.clone(),
                digest: sealed.digest.unwrap_or_default(),
                blank: value.trim().is_empty(),
            });
            blobs.append(&mut sealed.blobs());
        }
        data.sort_by(|a, b| a.name.cmp(&b.name));
        Ok((data, blobs))
    }

    /// Loads a value, checked against its digest.
    pub async fn load(&self, digest: Option<Digest>) -> Result<Artifact, Error> {
        Ok(self.load_all(vec![digest]).await?.pop().unwrap_or_default())
    }

    /// Loads values, each checked against its digest.
    pub fn load_all(&self, digests: Vec<Option<Digest>>) -> Boxed<Result<Vec<Artifact>, Error>> {
        let this = self.clone();
        async move {
            let keys: Vec<_> = digests.iter().flatten().map(|digest| digest.0.to_vec()).collect();
            let stored =
                if keys.is_empty() { Vec::new() } else { this.store.blobs(this.run.as_str(), keys).await? };
            let mut stored = stored.into_iter();
            let mut artifacts = Vec::with_capacity(digests.len());
            for digest in digests {
                artifacts.push(match digest {
                    Some(digest) => this.open(digest, stored.next().flatten()).await?,
                    None => Artifact::Null,
                });
            }
            Ok(artifacts)
        }
        .boxed()
    }

    /// Loads as much of a value as fits in `room` bytes. A note stands in place of each part that does not.
    pub(crate) fn load_within(&self, digest: Option<Digest>, room: usize) -> Boxed<Result<Artifact, Error>> {
        let this = self.clone();
        async move {
            let Some(digest) = digest else { return Ok(Artifact::Null) };
            let stored = this.store.blobs_up_to(this.run.as_str(), vec![digest.0.to_vec()], room).await?;
            let Some(bytes) = stored.into_iter().flatten().next() else {
                return Ok(Artifact::Text(TOO_LARGE.into()));
            };
            let is_a_bundle = bytes.first() == Some(&BUNDLE) && this.digest(&bytes) == digest;
            let json = match is_a_bundle.then(|| recoup_projector::format::decode(&bytes[1..])) {
                Some(Ok(Bundle::List(items))) => Artifact::of(&this.share(items, room).await?),
                Some(Ok(Bundle::Map(parts))) => {
                    let values = this.share(parts.values().copied().collect(), room).await?;
                    Artifact::of(&parts.keys().zip(values).collect::<BTreeMap<_, _>>())
                }
                _ => return this.open(digest, Some(bytes)).await,
            };
            json.map_err(|error| Error::damaged(error.to_string()))
        }
        .boxed()
    }

    async fn share(&self, parts: Vec<Option<Digest>>, mut room: usize) -> Result<Vec<Artifact>, Error> {
        let mut values = Vec::new();
        for part in parts {
            let value = self.load_within(part, room).await?;
            room = room.saturating_sub(value.bytes().len());
            values.push(value);
        }
        Ok(values)
    }

    /// Those of these values that are small, as they are stored.
    pub async fn fetch_small(&self, digests: Vec<Digest>) -> Result<HashMap<Digest, Vec<u8>>, Error> {
        let keys = digests.iter().map(|digest| digest.0.to_vec()).collect();
        let stored = self.store.blobs_up_to(self.run.as_str(), keys, 4 << 10).await?;
        Ok(digests.into_iter().zip(stored).filter_map(|(digest, bytes)| Some((digest, bytes?))).collect())
    }

    /// Reads a stored value, checked against its digest.
    pub async fn open(&self, digest: Digest, stored: Option<Vec<u8>>) -> Result<Artifact, Error> {
        let damaged =
            || Error::damaged(format!("value {} of {} is missing or has changed", digest.short(), self.run));
        if stored.as_deref() == Some(LOST) {
            return Err(Error::Invalid(format!(
                "a value of {} was lost before its ledger was salvaged",
                self.run
            )));
        }
        let mut bytes =
            stored.filter(|bytes| !bytes.is_empty() && self.digest(bytes) == digest).ok_or_else(damaged)?;
        let json = match bytes.remove(0) {
            TEXT => return Ok(Artifact::Text(bytes)),
            JSON => serde_json::from_slice(&bytes).map(Artifact::Json),
            _ => match recoup_projector::format::decode(&bytes).map_err(|_| damaged())? {
                Bundle::List(items) => Artifact::of(&self.load_all(items).await?),
                Bundle::Map(parts) => {
                    let values = self.load_all(parts.values().copied().collect()).await?;
                    Artifact::of(&parts.keys().zip(values).collect::<BTreeMap<_, _>>())
                }
            },
        };
        json.map_err(|_| damaged())
    }

    /// What people call each item of a list.
    pub(crate) async fn labels(&self, list: Option<Digest>) -> Result<Labels, Error> {
        let mut known = self.labels.lock().await;
        if let Some(labels) = known.get(&list) {
            return Ok(labels.clone());
        }
        let labels = self.load(list).await?.parse();
        let labels = labels.map_err(|error| Error::damaged(format!("the items of {}: {error}", self.run)))?;
        Ok(known.entry(list).or_insert(Arc::new(labels)).clone())
    }

    /// The text of named values.
    pub async fn load_data(&self, data: Vec<Datum>) -> Result<BTreeMap<String, String>, Error> {
        let values = self.load_all(data.iter().map(|datum| Some(datum.digest)).collect()).await?;
        let texts = values.iter().map(|value| String::from_utf8_lossy(value.bytes()).into_owned());
        Ok(data.into_iter().map(|datum| datum.name).zip(texts).collect())
    }
}
