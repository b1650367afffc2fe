//! What a command says: its exit status, and the result file that may say more.

use super::fields::{ResultFields, unreadable};
use super::workspace::Workspace;
use recoup_common::Artifact;
use recoup_common::json;
use recoup_host::Failure;
use recoup_process::{Exit, Finished};
use recoup_projector::FailureKind;
use serde::Deserialize;

#[derive(Deserialize)]
#[serde(rename_all = "kebab-case")]
enum ReportedKind {
    Transient,
    Unavailable,
    DataGap,
    Deterministic,
}

/// The artifact that a result file names, if it does, or its failure. Flaws that no message tells go to `log`.
pub fn read(file: &[u8], stderr: &str, log: &mut String) -> Result<Option<Artifact>, Failure> {
    let mut fields = ResultFields::read(file).map_err(|why| Failure::deterministic(unreadable(&why)))?;
    fields.take("artifact");
    fields.cost();
    let reported = fields.take("failure").map(|reported| failure(reported.get(), &mut fields));
    fields.refuse_the_rest("`artifact`, `cost` or `failure`");
    match reported {
        _ if fields.fault().is_some() => {
            let (failure, message) = reported.unwrap_or((Failure::transient(""), None));
            let message = fields.annotate(message.as_deref().unwrap_or(stderr));
            Err(failure.recast(FailureKind::Deterministic).message(message))
        }
        Some((failure, Some(message))) => Err(failure.message(fields.annotate(&message))),
        Some((failure, None)) => {
            *log = fields.annotate(log);
            Err(failure.message(stderr))
        }
        None => {
            *log = fields.annotate(log);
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
fn failure(reported: &str, file: &mut ResultFields) -> (Failure, Option<String>) {
    let Ok(mut fields) = ResultFields::of(reported) else {
        file.faults.push("`failure` is not an object".into());
        return (Failure::transient(""), Some(json::text(reported)));
    };
    let kind = match fields.choice("kind") {
        None | Some(ReportedKind::Transient) => FailureKind::Transient,
        Some(ReportedKind::Unavailable) => FailureKind::Unavailable,
        Some(ReportedKind::DataGap) => FailureKind::DataGap,
        Some(ReportedKind::Deterministic) => FailureKind::Deterministic,
    };
    let message = fields.text("message");
    let mut failure = Failure::new(kind, "").missing(fields.texts("missing"));
    if let Some(wait) = fields.wait("retry_after") {
        failure = failure.retry_after(wait);
    }
    if let Some(signature) = fields.text("signature") {
        failure = failure.signature(signature);
    }
    if let Some(state) = fields.text("state") {
        failure = failure.state(state);
    }
    if let Some(committed) = fields.committed() {
        failure = failure.committed(committed);
    }
    fields
        .refuse_the_rest("`kind`, `message`, `missing`, `retry_after`, `signature`, `state` or `committed`");
    file.flaws.append(&mut fields.flaws);
    file.faults.append(&mut fields.faults);
    (failure, message)
}

/// The failure that an exit status alone amounts to.
pub fn of_exit(finished: &Finished) -> Result<(), Failure> {
    let stderr = finished.stderr.as_str();
    Err(match &finished.exit {
        Exit::Code(0) => return Ok(()),
        Exit::Code(code @ (126 | 127)) => Failure::deterministic(stderr).ending(format!("exit {code}")),
        // This is how a shell says that its child got SIGKILL, as for want of memory.
        Exit::Code(code @ 137) => Failure::transient(stderr).ending(format!("exit {code}")).killed(),
        Exit::Code(code) => Failure::transient(stderr).ending(format!("exit {code}")),
        Exit::Signal(signal) => Failure::transient(stderr).ending(format!("signal {signal}")).killed(),
        Exit::NotStarted(why) => Failure::deterministic(why).committed(false),
        Exit::Interrupted(why) => (*why).into(),
        Exit::Dismissed => Failure::transient(stderr).ending("stopped"),
        Exit::TooMuchOutput => {
            Failure::deterministic("its output passed the limit of 64 MiB, and it was stopped")
        }
    })
}

/// What a command's run amounts to. `None` means that it succeeded and named no artifact.
pub(crate) fn judge(
    finished: &Finished,
    workspace: &Workspace,
    file: &str,
    log: &mut String,
) -> Result<Option<Artifact>, Failure> {
    let reported = match workspace.result(file) {
        None => Ok(None),
        Some(Ok(bytes)) => read(&bytes, &finished.stderr, log),
        Some(Err(why)) => Err(Failure::deterministic(unreadable(&why))),
    };
    let was_stopped = matches!(finished.exit, Exit::Interrupted(_) | Exit::TooMuchOutput);
    let failure = match (reported, of_exit(finished)) {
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
