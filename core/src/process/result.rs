//! What a command says: its exit status, and the result file that may say more.

use super::{Exit, Finished, Workspace};
use crate::text::{cost, parse_span};
use crate::{Artifact, Failure};
use recoup_projector::FailureKind;
use serde::Deserialize;
use serde_json::value::RawValue;

/// A mistyped key must not pass for a result that says nothing.
#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct ResultFile {
    #[serde(default, deserialize_with = "present")]
    artifact: Option<Box<RawValue>>,
    cost: Option<f64>,
    failure: Option<Reported>,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct Reported {
    kind: Option<Kind>,
    message: Option<String>,
    missing: Option<Vec<String>>,
    retry_after: Option<serde_json::Value>,
    signature: Option<String>,
    state: Option<String>,
    committed: Option<bool>,
}

#[derive(Deserialize)]
#[serde(rename_all = "kebab-case")]
enum Kind {
    Transient,
    DataGap,
    Deterministic,
}

/// Tells `"artifact": null` from no artifact at all.
fn present<'de, D: serde::Deserializer<'de>>(deserializer: D) -> Result<Option<Box<RawValue>>, D::Error> {
    Deserialize::deserialize(deserializer).map(Some)
}

impl Reported {
    fn failure(self, stderr: &str) -> Result<Failure, String> {
        let kind = match self.kind {
            None | Some(Kind::Transient) => FailureKind::Transient,
            Some(Kind::DataGap) => FailureKind::DataGap,
            Some(Kind::Deterministic) => FailureKind::Deterministic,
        };
        let mut failure = Failure::new(kind, self.message.as_deref().unwrap_or(stderr))
            .missing(self.missing.unwrap_or_default());
        if let Some(wait) = self.retry_after {
            let wait = parse_span(&wait.as_str().map_or_else(|| wait.to_string(), str::to_owned));
            failure = failure.retry_after(wait.map_err(|why| format!("retry_after: {why}"))?);
        }
        failure = self.signature.into_iter().fold(failure, Failure::signature);
        failure = self.state.into_iter().fold(failure, Failure::state);
        Ok(self.committed.into_iter().fold(failure, Failure::committed))
    }
}

/// Reads a result file. serde alone would also take a list for an object.
pub fn object<T: serde::de::DeserializeOwned>(bytes: &[u8]) -> Result<T, String> {
    if !bytes.trim_ascii_start().starts_with(b"{") {
        return Err(
            if bytes.trim_ascii().is_empty() { "it is empty" } else { "it is not a JSON object" }.into()
        );
    }
    serde_json::from_slice(bytes).map_err(|error| error.to_string())
}

/// An artifact or a failure, if the file has one.
pub fn read(bytes: &[u8], stderr: &str) -> Result<Option<Result<Artifact, Failure>>, String> {
    let file: ResultFile = object(bytes)?;
    file.cost.map(cost).transpose().map_err(|error| format!("cost: {error}"))?;
    match file.failure {
        Some(reported) => reported.failure(stderr).map(|failure| Some(Err(failure))),
        None => Ok(file.artifact.map(|artifact| Ok(artifact.into()))),
    }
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

/// A word that work landed counts whatever else is wrong, or the work could be done twice.
/// A step says it inside its `failure`, and a door beside its `ending`.
pub fn says_landed(workspace: &Workspace, file: &str) -> bool {
    let said = || serde_json::from_slice::<serde_json::Value>(&workspace.result(file)?.ok()?).ok();
    said().is_some_and(|said| said["failure"]["committed"] == true || said["committed"] == true)
}

/// What a command's run amounts to. `None` means that it succeeded and named no artifact.
pub fn judge(finished: &Finished, workspace: &Workspace, file: &str) -> Result<Option<Artifact>, Failure> {
    let bytes = workspace.result(file).transpose();
    let in_doubt =
        |failure: Failure| if says_landed(workspace, file) { failure.committed(true) } else { failure };
    let said = bytes
        .as_ref()
        .map_err(String::clone)
        .and_then(|bytes| bytes.as_ref().map_or(Ok(None), |bytes| read(bytes, &finished.stderr)));
    let was_stopped = matches!(finished.exit, Exit::Interrupted(_) | Exit::TooMuchOutput);
    match (said, of_exit(finished)) {
        (_, Err(stop)) if was_stopped => Err(in_doubt(stop)),
        (Err(why), _) => {
            Err(in_doubt(Failure::deterministic(format!("its result file cannot be read: {why}"))))
        }
        (Ok(said), exit) => said.transpose().and_then(|artifact| exit.map(|()| artifact)),
    }
}
