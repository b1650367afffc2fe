//! One iteration's files. They outlive a crash, so that the next driver can settle what was left.

use super::fields::{self, ResultFields};

use recoup_common::{LONGEST_LOG, Program, make_private, text};
use recoup_host::{Context, IterationId};
use recoup_ledger::{Error, Log, WORK_FOLDER};
use recoup_process::{Family, Launch};
use recoup_projector::Cost;
use std::fs;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};

const OWNER: &str = "owner.json";
/// A link to where the workspace was made, by which a copy of it knows that it is one.
const ORIGIN: &str = "origin";
/// The files in which an iteration's commands report, cost included.
const RESULTS: [&str; 2] = [Workspace::RESULT, Workspace::VERDICT];

/// A folder that is named after the family of processes that works in it.
pub struct Workspace {
    path: PathBuf,
    family: Family,
}

impl Workspace {
    pub(crate) const RESULT: &str = "result.json";
    pub(crate) const VERDICT: &str = "verdict.json";

    /// Makes a workspace in `scratch`, which belongs to the iteration of `context` if there is one.
    pub fn new(scratch: &Path, context: Option<&Context>) -> Result<Self, Error> {
        let family = Family::new();
        let workspace = Self::of(scratch, family);
        let artifacts = workspace.path("artifacts");
        make_private(&artifacts).map_err(Error::io(&artifacts))?;
        std::os::unix::fs::symlink(&workspace.path, workspace.path(ORIGIN))
            .map_err(Error::io(&workspace.path))?;
        if let Some(cx) = context {
            workspace.write(OWNER, serde_json::json!(cx.id()).to_string().as_bytes())?;
        }
        Ok(workspace)
    }

    /// Another in the same place, which belongs to no iteration.
    pub(crate) fn sibling(&self) -> Result<Self, Error> {
        Self::new(self.path.parent().expect("a workspace is in a folder"), None)
    }

    fn of(scratch: &Path, family: Family) -> Self {
        let path = scratch.join(family.name());
        Self { family: family.recorded_in(&path), path }
    }

    /// The workspaces that a run has on this machine.
    pub fn all(scratch: &Path) -> Vec<Self> {
        let of = |entry: fs::DirEntry| Some(Self::of(scratch, Family::named(entry.file_name().to_str()?)?));
        fs::read_dir(scratch).into_iter().flatten().flatten().filter_map(of).collect()
    }

    pub(crate) fn folder(&self) -> &Path {
        &self.path
    }

    pub(crate) fn path(&self, name: &str) -> PathBuf {
        self.path.join(name)
    }

    pub(crate) fn write(&self, name: &str, bytes: &[u8]) -> Result<(), Error> {
        fs::write(self.path(name), bytes).map_err(Error::io(&self.path(name)))
    }

    /// The iteration that it belongs to. A compensator's has none.
    pub fn owner(&self) -> Option<IterationId> {
        serde_json::from_slice(&fs::read(self.path(OWNER)).ok()?).ok()
    }

    /// A start of a program in this workspace's family, with its output mirrored here.
    pub fn launch(&self, program: &Program, folder: &Path, secrets: text::Secrets) -> Launch {
        let family = self.family.clone();
        let mirror = Some(self.path.clone());
        Launch { family, mirror, ..Launch::new(program.clone(), folder.to_owned(), secrets) }
    }

    /// What its commands have printed so far.
    pub fn log(&self) -> Log {
        let read = |name| {
            text::tail(&String::from_utf8_lossy(&fs::read(self.path(name)).unwrap_or_default()), LONGEST_LOG)
                .to_owned()
        };
        Log { stdout: read("stdout"), stderr: read("stderr"), critique: String::new() }
    }

    /// A result file's bytes, or `None` if the command wrote none.
    pub(crate) fn result(&self, name: &str) -> Option<Result<Vec<u8>, String>> {
        let path = self.path(name);
        let file = fs::metadata(&path).ok()?;
        // Room for the largest artifact and what surrounds it.
        if !file.is_file() || file.len() > (recoup_common::LARGEST_VALUE + LONGEST_LOG) as u64 {
            return Some(Err("it is not a file of at most 64 MiB".into()));
        }
        Some(fs::read(path).map_err(|error| error.to_string()))
    }

    /// The last cost that each of its commands wrote, whatever else is wrong with their results.
    pub(crate) fn cost(&self) -> Option<Cost> {
        RESULTS.into_iter().filter_map(|name| self.cost_in(name)).reduce(|a, b| a + b)
    }

    fn cost_in(&self, name: &str) -> Option<Cost> {
        ResultFields::read(&self.result(name)?.ok()?).ok()?.cost()
    }

    /// Clears the way for a second verdict. Gives what the first one cost.
    pub(crate) fn withdraw_verdict(&self) -> Option<Cost> {
        let cost = self.cost_in(Self::VERDICT);
        _ = fs::remove_file(self.path(Self::VERDICT));
        cost
    }

    /// Whether one of its commands has written that its work landed.
    pub(crate) fn says_landed(&self) -> bool {
        RESULTS.iter().any(|file| self.says_landed_in(file))
    }

    /// The same of one result file.
    pub(crate) fn says_landed_in(&self, file: &str) -> bool {
        self.result(file).is_some_and(|bytes| bytes.is_ok_and(|bytes| fields::says_landed(&bytes)))
    }

    /// The iterations of a run whose marks this process bears.
    pub(crate) fn enclosing(scratch: &Path) -> Vec<IterationId> {
        Family::own().filter_map(|family| Self::of(scratch, family).owner()).collect()
    }

    /// Copies what dead drivers left in one ledger's folder to another's, whose drivers must hear of it.
    pub(crate) fn carry_over(from: &Path, to: &Path) -> Result<(), Error> {
        let Ok(runs) = fs::read_dir(from.join(WORK_FOLDER)) else { return Ok(()) };
        for run in runs.flatten() {
            for workspace in Self::all(&run.path()) {
                workspace
                    .copy_to(&to.join(WORK_FOLDER).join(run.file_name()).join(workspace.family.name()))?;
            }
        }
        Ok(())
    }

    fn copy_to(&self, copy: &Path) -> Result<(), Error> {
        make_private(copy).map_err(Error::io(copy))?;
        for name in [OWNER, "stdout", "stderr"].into_iter().chain(RESULTS) {
            if let Some(Ok(bytes)) = self.result(name) {
                fs::write(copy.join(name), bytes).map_err(Error::io(copy))?;
            }
        }
        Ok(())
    }

    /// Ends every process that was started here.
    pub async fn end_processes(&self) {
        if !self.is_a_copy() {
            self.family.end().await;
        }
    }

    /// Whether anything that its commands started is still alive.
    pub async fn has_processes(&self) -> bool {
        self.family.is_alive().await
    }

    /// A project that is copied with its ledger while a step runs has that step's files, and not its processes.
    fn is_a_copy(&self) -> bool {
        let folder = |path: &Path| fs::metadata(path).ok().map(|it| (it.dev(), it.ino()));
        folder(&self.path(ORIGIN)).is_some_and(|origin| Some(origin) != folder(&self.path))
    }

    /// Removes the folder, and leaves its processes as they are.
    pub fn remove(self) {
        _ = fs::remove_dir_all(&self.path);
    }
}

/// Removes workspaces in the background, one at a time. The next step spends time waiting for its commit
/// to reach the disk, so a removal that overlaps with that costs nothing.
#[derive(Default)]
pub struct WorkspaceRemover(async_lock::Mutex<Option<blocking::Task<()>>>);

impl WorkspaceRemover {
    /// Starts to remove a workspace, once the previous one is gone.
    pub async fn remove(&self, workspace: Workspace) {
        let mut busy = self.0.lock().await;
        if let Some(removal) = busy.take() {
            removal.await;
        }
        *busy = Some(blocking::unblock(|| workspace.remove()));
    }

    /// Waits for the last removal.
    pub async fn finish(&self) {
        if let Some(removal) = self.0.lock().await.take() {
            removal.await;
        }
    }
}
