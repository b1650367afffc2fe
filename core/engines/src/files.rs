//! What a job leaves in the ledger's folder: its reroute record, and the patches that were set aside.

use super::isolation;
use super::log_filter::LogFilter;
use recoup_ledger::Checkpoint;
use recoup_ledger::JobFiles;
use recoup_projector::{Digest, Phase, StepPath};
use recoup_replay::Record;
use std::fs;
use std::path::Path;

/// How to know recoup's own lines about a job's latest attempt.
pub fn log_filter(checkpoint: &Checkpoint, path: &StepPath) -> LogFilter {
    let state = checkpoint.state();
    let step = &state.steps[path];
    let within = step.time_limit().unwrap_or_default();
    LogFilter {
        notes: checkpoint.scratch().join(format!("files-{}", Digest::of([path.as_str()]).short())),
        lines: vec![
            vec![format!("  {}  started", state.run)],
            vec![format!("  {path} "), format!("  attempt {}", step.used), format!(", within {within}")],
        ],
    }
}

/// Whether the step's last attempt is over, so that its changes can be set aside.
pub fn is_over(phase: Phase) -> bool {
    !matches!(phase, Phase::Running(_) | Phase::Paused(_) | Phase::Unfunded)
}

/// Clears away the views that a dead driver left, if their attempt is over, and brings the record up to date.
pub async fn tidy(checkpoint: &Checkpoint, path: &StepPath) {
    let state = checkpoint.state();
    let step = &state.steps[path];
    let job_files = is_over(step.phase).then(|| JobFiles::of(checkpoint, path, step.used));
    let mirror = JobFiles::record(checkpoint, path).zip(Record::of(&state.run, path, &step.chain));
    let goes_on =
        matches!(step.phase, Phase::Running(_) | Phase::Paused(_) | Phase::Held(_) | Phase::Backoff(_));
    let notes = (!goes_on || !state.is_active()).then(|| log_filter(checkpoint, path).notes);
    blocking::unblock(move || {
        if let Some(notes) = notes {
            _ = fs::remove_file(notes);
        }
        if let Some(job_files) = job_files {
            isolation::clear_away(&job_files);
        }
        // `export` gives the same lines, so a mirror that cannot be written holds no job up.
        if let Some((file, record)) = mirror
            && let Err(error) = write(&file, &record)
        {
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
    if let Some(folder) = file.parent() {
        fs::create_dir_all(folder)?;
    }
    fs::write(&new, lines).and_then(|()| fs::rename(&new, file))
}
