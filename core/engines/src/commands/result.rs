//! What a command says: its exit status, and the result file that may say more.

use super::said::{Said, unreadable};
use super::workspace::Workspace;
use recoup_common::Artifact;
use recoup_common::json;
use recoup_host::Failure;
use recoup_process::{Exit, Finished};
use recoup_projector::FailureKind;
use serde::Deserialize;

#[derive(Deserialize)]
#[serde(rename_all = "kebab-case")]
enum Kind {
    Transient,
    DataGap,
    Deterministic,
}

/// The artifact that a result file names, if it does, or its failure. Flaws that no message tells go to `log`.
pub fn read(file: &[u8], stderr: &str, log: &mut String) -> Result<Option<Artifact>, Failure> {
    let mut said = Said::read(file).map_err(|why| Failure::deterministic(unreadable(&why)))?;
    said.take("artifact");
    said.cost();
    let reported = said.take("failure").map(|reported| failure(reported.get(), &mut said));
    said.refuse_the_rest("`artifact`, `cost` or `failure`");
    match reported {
        _ if said.fault().is_some() => {
            let (failure, message) = reported.unwrap_or((Failure::transient(""), None));
            let message = said.annotate(message.as_deref().unwrap_or(stderr));
            Err(failure.recast(FailureKind::Deterministic).message(message))
        }
        Some((failure, Some(message))) => Err(failure.message(said.annotate(&message))),
        Some((failure, None)) => {
            *log = said.annotate(log);
            Err(failure.message(stderr))
        }
        None => {
            *log = said.annotate(log);
            Ok(artifact(file))
        }
    }
}

/// Unlike the other fields, this one may be null.
fn artifact(file: &[u8]) -> Option<Artifact> {
    let json = json::standard(file);
    let (_, value) = json::fields(&json).ok()?.into_iter().rfind(|(name, _)| name == "artifact")?;
    Some(value.to_owned().into())
}

/// A failure's facts, and its own message if it has one.
fn failure(reported: &str, file: &mut Said) -> (Failure, Option<String>) {
    let Ok(mut said) = Said::of(reported) else {
        file.faults.push("`failure` is not an object".into());
        return (Failure::transient(""), Some(json::text(reported)));
    };
    let kind = match said.word("kind") {
        None | Some(Kind::Transient) => FailureKind::Transient,
        Some(Kind::DataGap) => FailureKind::DataGap,
        Some(Kind::Deterministic) => FailureKind::Deterministic,
    };
    let message = said.text("message");
    let mut failure = Failure::new(kind, "").missing(said.texts("missing"));
    if let Some(wait) = said.wait("retry_after") {
        failure = failure.retry_after(wait);
    }
    if let Some(signature) = said.text("signature") {
        failure = failure.signature(signature);
    }
    if let Some(state) = said.text("state") {
        failure = failure.state(state);
    }
    if let Some(committed) = said.committed() {
        failure = failure.committed(committed);
    }
    said.refuse_the_rest("`kind`, `message`, `missing`, `retry_after`, `signature`, `state` or `committed`");
    file.flaws.append(&mut said.flaws);
    file.faults.append(&mut said.faults);
    (failure, message)
}

/// The failure that an exit status alone amounts to.
pub fn of_exit(finished: &Finished) -> Result<(), Failure> {
    let said = finished.stderr.as_str();
    Err(match &finished.exit {
        Exit::Code(0) => return Ok(()),
        Exit::Code(code @ (126 | 127)) => Failure::deterministic(said).ending(format!("exit {code}")),
        Exit::Code(code) => Failure::transient(said).ending(format!("exit {code}")),
        Exit::Signal(signal) => Failure::transient(said).ending(format!("signal {signal}")),
        Exit::NotStarted(why) => Failure::deterministic(why).committed(false),
        Exit::Interrupted(why) => (*why).into(),
        Exit::Dismissed => Failure::transient(said).ending("stopped"),
        Exit::TooMuchOutput => {
            Failure::deterministic("its output passed the limit of 64 MiB, and it was stopped")
        }
    })
}

/// What a command's run amounts to. `None` means that it succeeded and named no artifact.
pub fn judge(
    finished: &Finished,
    workspace: &Workspace,
    file: &str,
    log: &mut String,
) -> Result<Option<Artifact>, Failure> {
    let said = match workspace.result(file) {
        None => Ok(None),
        Some(Ok(bytes)) => read(&bytes, &finished.stderr, log),
        Some(Err(why)) => Err(Failure::deterministic(unreadable(&why))),
    };
    let was_stopped = matches!(finished.exit, Exit::Interrupted(_) | Exit::TooMuchOutput);
    let failure = match (said, of_exit(finished)) {
        (Ok(artifact), Ok(())) => return Ok(artifact),
        (_, Err(stop)) if was_stopped => stop,
        (Err(failure), _) | (_, Err(failure)) => failure,
    };
    Err(if workspace.says_landed_in(file) { failure.committed(true) } else { failure })
}

/// Output that is kept as the artifact needs no copy in the log, unless it holds a secret: whoever reads the
/// log may not know that secret, and so could not mask the artifact.
pub fn drop_unless_masked(stdout: &mut String) {
    if !stdout.contains(recoup_common::text::MASK) {
        stdout.clear();
    }
}
