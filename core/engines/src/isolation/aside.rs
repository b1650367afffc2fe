//! Setting an attempt's changes aside as a patch, even if its driver has died.

use super::Project;
use super::disk::{failed, sync, write};
use super::home::Home;
use super::objects::{Objects, Tree};
use super::work::{Baseline, Work};
use recoup_ledger::JobFiles;
use serde::{Deserialize, Serialize};
use std::ffi::OsString;
use std::fs;
use std::path::Path;

const NOTE: &str = "origin.json";

/// What a later driver needs to find an engine's changes. It is on the disk for as long as there may be any.
#[derive(Serialize, Deserialize)]
pub struct RecoveryNote {
    pub top: OsString,
    pub view: OsString,
    /// What the view was opened with.
    pub work: Work,
    /// The view when the engine got it. `None` until then.
    pub prepared: Option<Tree>,
}

impl RecoveryNote {
    pub fn save(&self, home: &Home) -> Result<(), String> {
        let new = home.path.join("origin.new");
        write(&new, &serde_json::to_vec(self).map_err(|error| error.to_string())?)?;
        fs::rename(&new, home.path.join(NOTE)).map_err(failed(&new))
    }

    pub fn exists(home: &Home) -> bool {
        home.path.join(NOTE).exists()
    }

    pub fn forget(home: &Home) {
        _ = fs::remove_file(home.path.join(NOTE));
    }
}

/// The work that an earlier driver left in `home`.
pub fn recover(home: &Home) -> Result<Option<Work>, String> {
    let file = home.path.join(NOTE);
    if !file.exists() {
        return Ok(None);
    }
    let note: RecoveryNote =
        serde_json::from_slice(&fs::read(&file).map_err(failed(&file))?).map_err(failed(&file))?;
    let Some(tree) = note.prepared else { return Ok(Some(note.work)) };
    let project = Project::at(note.top.as_ref(), None)?;
    note.work.and(&Baseline { tree, stamps: None }, note.view.as_ref(), &project, &objects_in(home)).map(Some)
}

fn objects_in(home: &Home) -> Objects {
    Objects { folder: home.path.join("git") }
}

/// Puts the work on the disk as a patch, if there is any.
pub fn write_patch(work: &Work, objects: &Objects, patch: &Path) -> Result<(), String> {
    if work.base == work.tree {
        _ = fs::remove_file(patch);
        return Ok(());
    }
    let new = patch.with_extension("new");
    write(&new, &objects.patch(&work.base, &work.tree, None)?)?;
    sync(&new)?;
    fs::rename(&new, patch).map_err(failed(patch))
}

/// Finishes with views that no live driver has: the changes become a patch, and the views are removed.
pub fn clear_away(job_files: &JobFiles) {
    let Some(home) = Home::find(&job_files.link) else { return };
    let write = |work: Option<Work>| match work {
        Some(work) => write_patch(&work, &objects_in(&home), &job_files.patch),
        None => Ok(()),
    };
    match recover(&home).and_then(write) {
        Ok(()) => home.remove(),
        // The views are then the only copy of the changes, so they stay. The job's chain shows where.
        Err(why) => {
            tracing::warn!(why, "cannot set an engine's changes aside");
            home.abandon(&job_files.abandoned);
        }
    }
}
