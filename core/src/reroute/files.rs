//! What a job leaves in the ledger's folder: its reroute record, and the patches that were set aside.

use super::isolation::{self, Places};
use super::relay::Relay;
use crate::Checkpoint;
use recoup_projector::{Digest, Phase, StepPath, display};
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

/// How to know recoup's own lines about a job's latest attempt.
pub fn relay(checkpoint: &Checkpoint, path: &StepPath) -> Relay {
    let state = checkpoint.state();
    let step = &state.steps[path];
    let within = step.time_limit().unwrap_or_default();
    Relay {
        notes: checkpoint.scratch().join(format!("files-{}", Digest::of([path.as_str()]).short())),
        lines: vec![
            vec![format!("  {}  started", state.run)],
            vec![format!("  {path} "), format!("  attempt {}", step.used), format!(", within {within}")],
        ],
    }
}

pub fn places(checkpoint: &Checkpoint, path: &StepPath, attempt: u32) -> Places {
    let scratch = checkpoint.scratch();
    let ledger = checkpoint.journal.ledger.home();
    let patches = ledger.map_or_else(|| scratch.with_extension("patches"), |ledger| ledger.join("patches"));
    let job = format!("job-{}", Digest::of([path.as_str()]).short());
    Places {
        abandoned: scratch.join(format!("{job}-{attempt}")),
        link: scratch.join(job),
        patch: patches.join(format!("{}.{attempt}.patch", name(checkpoint, path))),
    }
}

/// Where an attempt's changes were kept, if they were set aside on this machine.
pub fn kept(checkpoint: &Checkpoint, path: &StepPath, attempt: u32) -> Option<PathBuf> {
    let Places { abandoned, patch, .. } = places(checkpoint, path, attempt);
    let ended = checkpoint.state().steps[path].chain.links.get(attempt as usize - 1)?.dispatch.is_some();
    [patch, abandoned.join("tree")].into_iter().find(|place| ended && place.exists())
}

/// Where the files that an attempt's delivery replaced were kept, if any were on this machine.
pub fn originals(checkpoint: &Checkpoint, path: &StepPath, attempt: u32) -> Option<PathBuf> {
    Some(places(checkpoint, path, attempt).originals()).filter(|place| place.exists())
}

/// Whether the step's last attempt is over, so that its changes can be set aside.
pub fn is_over(phase: Phase) -> bool {
    !matches!(phase, Phase::Running(_) | Phase::Paused(_))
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
    let originals = (1..=chain.links.len() as u32).filter_map(|attempt| originals(checkpoint, path, attempt));
    let originals =
        originals.map(|place| format!("Your files as they were are kept in {}\n", place.display()));
    display::chain(chain, Some(&checkpoint.state().steps[path].spec))
        + &kept.chain(originals).collect::<String>()
}

/// Clears away the views that a dead driver left, if their attempt is over, and brings the record up to date.
pub async fn tidy(checkpoint: &Checkpoint, path: &StepPath) {
    let (state, step) = (checkpoint.state(), &checkpoint.state().steps[path]);
    let places = is_over(step.phase).then(|| places(checkpoint, path, step.used));
    let file = checkpoint.journal.ledger.store().folder().map(|ledger| ledger.join("reroutes"));
    let file = file.map(|folder| folder.join(format!("{}.jsonl", name(checkpoint, path))));
    let mirror = file.zip(Record::of(&state.run, path, &step.chain));
    let goes_on =
        matches!(step.phase, Phase::Running(_) | Phase::Paused(_) | Phase::Held(_) | Phase::Backoff(_));
    let notes = (!goes_on || !state.is_active()).then(|| relay(checkpoint, path).notes);
    blocking::unblock(move || {
        notes.map(fs::remove_file);
        places.inspect(isolation::clear_away);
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
