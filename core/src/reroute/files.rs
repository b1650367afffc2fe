//! What a job leaves in the ledger's folder: its reroute record, and the patches that were set aside.

use super::isolation::Isolation;
use crate::Checkpoint;
use recoup_projector::{Digest, Phase, StepPath, story};
use recoup_replay::Record;
use std::fs;
use std::path::{Path, PathBuf};

/// A job's own id, or else its run and its path as folders.
fn name(checkpoint: &Checkpoint, path: &StepPath) -> String {
    let state = checkpoint.state();
    match state.steps[path].spec.kind.terms() {
        Some(terms) if terms.standalone => state.run.to_string(),
        _ => format!("{}/{path}", state.run),
    }
}

pub fn isolation(checkpoint: &Checkpoint, path: &StepPath, attempt: u32) -> Isolation {
    let (scratch, ledger) = (checkpoint.scratch(), checkpoint.journal.ledger.home());
    let patches = ledger.map_or_else(|| scratch.with_extension("patches"), |ledger| ledger.join("patches"));
    Isolation {
        home: scratch.join(format!("job-{}-{attempt}", Digest::of([path.as_str()]).short())),
        patch: patches.join(format!("{}.{attempt}.patch", name(checkpoint, path))),
    }
}

/// Where an attempt's changes were kept, if they were set aside on this machine.
pub fn kept(checkpoint: &Checkpoint, path: &StepPath, attempt: u32) -> Option<PathBuf> {
    let Isolation { home, patch } = isolation(checkpoint, path, attempt);
    let ended = checkpoint.state().steps[path].chain.links.get(attempt as usize - 1)?.dispatch.is_some();
    [patch, home.join("tree")].into_iter().find(|place| ended && place.exists())
}

/// A job's chain for a person, with where its changes were kept.
pub fn describe(checkpoint: &Checkpoint, path: &StepPath) -> String {
    let chain = &checkpoint.state().steps[path].chain;
    let kept = (1..).zip(&chain.links).filter_map(|(attempt, link)| {
        Some(format!(
            "The changes of {} are kept in {}\n",
            link.engine,
            kept(checkpoint, path, attempt)?.display()
        ))
    });
    let originals =
        (1..=chain.links.len() as u32).map(|attempt| isolation(checkpoint, path, attempt).originals());
    let originals = originals.filter(|place| place.exists());
    let originals =
        originals.map(|place| format!("Your files as they were are kept in {}\n", place.display()));
    story::chain(chain) + &kept.chain(originals).collect::<String>()
}

/// Sets the last attempt's worktree aside if that attempt is over, and brings the record up to date.
pub async fn tidy(checkpoint: &Checkpoint, path: &StepPath) {
    let (state, step) = (checkpoint.state(), &checkpoint.state().steps[path]);
    let over = !matches!(step.phase, Phase::Running(_) | Phase::Paused(_));
    let isolation = Some(isolation(checkpoint, path, step.used)).filter(|_| over);
    let file = checkpoint.journal.ledger.store().folder().map(|ledger| ledger.join("reroutes"));
    let file = file.map(|folder| folder.join(format!("{}.jsonl", name(checkpoint, path))));
    let mirror = file.zip(Record::of(&state.run, path, &step.chain));
    blocking::unblock(move || {
        // A worktree that cannot be made a patch stays where it is, and the chain says where.
        if let Some(Err(why)) = isolation.filter(|it| it.home.exists()).map(|it| it.set_aside()) {
            tracing::warn!(why, "cannot set a worktree aside");
        }
        // `export` gives the same lines, so a mirror that cannot be written holds no job up.
        if let Some(Err(error)) = mirror.map(|(file, record)| write(&file, &record)) {
            tracing::warn!(%error, "cannot write a reroute record");
        }
    })
    .await;
}

/// The ledger is the truth and this is its mirror, so it needs no sync.
fn write(file: &Path, record: &Record) -> std::io::Result<()> {
    let mut lines = Vec::new();
    record.write(&mut lines)?;
    if fs::read(file).is_ok_and(|known| known == lines) {
        return Ok(());
    }
    let new = file.with_extension(format!("{:x}", fastrand::u32(..)));
    file.parent().map(fs::create_dir_all).transpose()?;
    fs::write(&new, lines).and_then(|()| fs::rename(&new, file))
}
