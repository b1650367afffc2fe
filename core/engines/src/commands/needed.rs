//! The artifacts that a step needs, and the files in which its commands find them.
//!
//! Every item of a fan-out is given the whole list, and may change its own copy. So a copy that an item has left
//! as it was goes on to a later item, and the list is written only as often as items run at once.

use super::workspace::Workspace;
use recoup_common::{Artifact, lock};
use recoup_ledger::Error;
use std::collections::BTreeMap;
use std::fs::{self, File};
use std::io;
use std::os::unix::fs::{FileExt, MetadataExt};
use std::path::Path;
use std::sync::Mutex;
use std::time::{Duration, SystemTime};

pub(super) const CONTEXT: &str = "context.json";
/// Less is quicker to write again than to pass on.
const WORTH_PASSING_ON: usize = 32 << 10;

/// The artifacts that a step needs, by name. A fan-out's items share one.
pub struct NeededArtifacts {
    /// Each artifact, under the name of the step that made it.
    pub artifacts: BTreeMap<String, Artifact>,
    /// The one whose items are fanned out.
    pub source: Option<String>,
    /// How every context file begins. What differs between items comes after it.
    context_start: Vec<u8>,
    /// If copies are passed on: the time that each is marked with. It is past, so that a write changes it however
    /// coarse the file system's clock is.
    stamp: Option<SystemTime>,
    /// The copies that no item has at present.
    spares: Mutex<Vec<Workspace>>,
}

/// How each file stood when an iteration was given it, if copies are passed on.
pub(super) struct Provided(Vec<Option<FileState>>);

/// Whatever a command does to a file changes one of these.
type FileState = (u64, u64, u64, u32, [i64; 4]);

fn state_of(path: &Path) -> Option<FileState> {
    let file = fs::symlink_metadata(path).ok()?;
    let times = [file.mtime(), file.mtime_nsec(), file.ctime(), file.ctime_nsec()];
    Some((file.ino(), file.len(), file.nlink(), file.mode(), times))
}

impl Default for NeededArtifacts {
    fn default() -> Self {
        Self::new(BTreeMap::new(), None)
    }
}

impl NeededArtifacts {
    /// Encodes the artifacts once, for the context file of every iteration that shares them.
    pub fn new(artifacts: BTreeMap<String, Artifact>, source: Option<String>) -> Self {
        let json = serde_json::to_vec(&artifacts).expect("artifacts are JSON");
        let context_start = [br#"{"artifacts":"#, json.as_slice(), b","].concat();
        let is_passed_on = source.is_some() && json.len() >= WORTH_PASSING_ON;
        let seconds = SystemTime::UNIX_EPOCH.elapsed().unwrap_or_default().as_secs().saturating_sub(2);
        let stamp = is_passed_on.then(|| SystemTime::UNIX_EPOCH + Duration::from_secs(seconds));
        Self { artifacts, source, context_start, stamp, spares: Mutex::default() }
    }

    /// Each file's name in a workspace, and what it holds for every item.
    fn files(&self) -> impl Iterator<Item = (String, &[u8])> {
        let artifacts =
            self.artifacts.iter().map(|(name, value)| (format!("artifacts/{name}"), value.bytes()));
        artifacts.chain([(CONTEXT.to_owned(), self.context_start.as_slice())])
    }

    /// Puts the files in a workspace. `context` is a JSON object, with the other fields of the context file.
    pub(super) fn provide(&self, workspace: &Workspace, context: &[u8]) -> Result<Provided, Error> {
        let spare = lock(&self.spares).pop();
        for (name, shared) in self.files() {
            let path = workspace.path(&name);
            let is_spare = spare.as_ref().is_some_and(|spare| fs::rename(spare.path(&name), &path).is_ok());
            let own = if name == CONTEXT { &context[1..] } else { &[] };
            self.complete(&path, is_spare, shared, own).map_err(Error::io(&path))?;
        }
        spare.into_iter().for_each(Workspace::remove);
        let passed_on = self.files().filter(|_| self.stamp.is_some());
        Ok(Provided(passed_on.map(|(name, _)| state_of(&workspace.path(&name))).collect()))
    }

    fn complete(&self, path: &Path, is_spare: bool, shared: &[u8], own: &[u8]) -> io::Result<()> {
        let file = File::options().write(true).create(true).truncate(false).open(path)?;
        if is_spare {
            file.set_len((shared.len() + own.len()) as u64)?;
        } else {
            file.write_all_at(shared, 0)?;
        }
        file.write_all_at(own, shared.len() as u64)?;
        self.stamp.map_or(Ok(()), |stamp| file.set_modified(stamp))
    }

    /// Keeps for a later item the files that an iteration has left as they were. Its commands must have ended.
    pub(super) fn take_back(&self, workspace: &Workspace, provided: &Provided) {
        let Some(spare) = self.stamp.and_then(|_| workspace.sibling().ok()) else { return };
        for ((name, _), was) in self.files().zip(&provided.0) {
            if was.is_some() && state_of(&workspace.path(&name)) == *was {
                _ = fs::rename(workspace.path(&name), spare.path(&name));
            }
        }
        lock(&self.spares).push(spare);
    }
}

impl Drop for NeededArtifacts {
    fn drop(&mut self) {
        lock(&self.spares).drain(..).for_each(Workspace::remove);
    }
}
