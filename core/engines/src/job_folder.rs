//! The record of the folder that a job belongs to.

use recoup_common::Artifact;
use recoup_host::Scope;
use recoup_ledger::relocation;
use recoup_ledger::{Error, Sealed};
use recoup_projector::StepPath;
use std::ffi::OsStr;
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};

/// A job's folder, and where its ledger was at the time.
pub struct JobFolder {
    pub folder: PathBuf,
    ledger: PathBuf,
}

impl JobFolder {
    /// The two paths have a zero byte between them.
    pub fn read(record: &Artifact) -> Self {
        let mut paths = record.bytes().split(|byte| *byte == 0).map(|path| OsStr::from_bytes(path).into());
        Self { folder: paths.next().unwrap_or_default(), ledger: paths.next().unwrap_or_default() }
    }

    /// What to tell the rules of a step's folder. Its record stands if this is that folder, also in a
    /// project that has been moved or copied.
    pub async fn seal(scope: &Scope, step: &StepPath, folder: Option<&Path>) -> Result<Sealed, Error> {
        let Some(folder) = folder else { return Ok(Sealed::default()) };
        let ledger = scope.ledger();
        let checkpoint = scope.checkpoint();
        if let Some(digest) = checkpoint.state().steps.get(step).and_then(|step| step.folder) {
            let record = checkpoint.artifact(Some(digest)).await?;
            let known = Self::read(&record);
            let relocation = relocation::find(ledger, &known.ledger, &known.folder);
            if known.folder == folder || relocation.is_some_and(|it| it.apply(&known.folder) == folder) {
                return scope.seal(&record);
            }
        }
        let paths = [folder, ledger.place().unwrap_or(Path::new(""))].map(|path| path.as_os_str().as_bytes());
        scope.seal(&Artifact::Text(paths.join(&0)))
    }
}
