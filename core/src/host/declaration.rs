//! What a host says of a step, and what comes before it.

use super::{Arguments, Sealed, driver::Session};
use crate::text::canonical;
use crate::{Artifact, Error};
use recoup_projector::{Command, Digest, Kind, Spec, StepPath};
use recoup_store::Blob;
use std::collections::BTreeSet;

/// What the rules know of all that comes before a step.
#[derive(Debug, Clone, Default, PartialEq, Eq)]
pub struct Upstream {
    pub(super) inputs: Digest,
    pub(super) gaps: BTreeSet<StepPath>,
}

impl Upstream {
    /// Adds a completed step. The order does not matter, so concurrent steps give one digest.
    pub fn add(&mut self, done: &Done) {
        self.add_value(Digest::of([done.path.as_str().as_bytes(), &done.artifact.unwrap_or_default().0]));
        self.add_gaps(done);
    }

    /// Adds something else that the step is given, such as its item.
    pub fn add_value(&mut self, part: Digest) {
        self.inputs.0.iter_mut().zip(part.0).for_each(|(byte, part)| *byte ^= part);
    }

    /// Adds a completed step whose artifact is not among the inputs.
    pub fn add_gaps(&mut self, done: &Done) {
        self.gaps.extend(done.gaps.iter().cloned());
    }
}

/// A step as its host declares it.
#[derive(Debug, Clone)]
pub struct Declaration {
    pub(super) path: StepPath,
    pub(super) spec: Spec,
    pub(super) upstream: Upstream,
    /// What an approval shows.
    pub(super) blob: Option<Blob>,
    pub(super) arguments: Option<Arguments>,
    pub(super) folder: Sealed,
}

impl Declaration {
    /// The step.
    pub fn path(&self) -> &StepPath {
        &self.path
    }

    /// What was said of it.
    pub fn spec(&self) -> &Spec {
        &self.spec
    }

    /// Says what the step is called with. Once it has started, a call with other arguments opens a gate.
    pub fn called_with(self, arguments: Option<Arguments>) -> Self {
        Self { arguments, ..self }
    }

    /// Says which folder a job works in. Once it has started, it is refused in any other.
    pub fn working_in(self, folder: Sealed) -> Self {
        Self { folder, ..self }
    }
}

impl Session {
    /// The command that moves a step on, and the values that it names.
    pub(super) async fn begin(&self, step: &Declaration) -> Result<(Command, Vec<Blob>), Error> {
        let mut spec = step.spec.clone();
        let mut blobs: Vec<_> = step.blob.iter().chain(&step.folder.blob).cloned().collect();
        if let Kind::Approval { question, artifact } = &mut spec.kind {
            *question = self.journal().secrets().await?.mask(question);
            *artifact = self.as_shown_before(step, *artifact).await?;
        }
        let mut arguments = None;
        if let Some(call) = &step.arguments {
            let (digests, shown) = self.seal_arguments(call).await?;
            arguments = Some(Box::new(digests));
            blobs.extend(shown);
        }
        let begin = Command::Begin {
            driver: self.number,
            step: step.path.clone(),
            spec,
            inputs: step.upstream.inputs,
            gaps: step.upstream.gaps.iter().cloned().collect(),
            arguments,
            folder: step.folder.digest,
        };
        Ok((begin, blobs))
    }

    /// A map's order can differ from one process to the next, and is no reason to ask again.
    async fn as_shown_before(
        &self,
        step: &Declaration,
        shown: Option<Digest>,
    ) -> Result<Option<Digest>, Error> {
        let journal = self.journal();
        let before = journal.peek(|state| match state.steps.get(&step.path)?.spec.kind {
            Kind::Approval { artifact, .. } => artifact,
            _ => None,
        });
        let Some((digest, blob)) =
            shown.zip(step.blob.as_ref()).filter(|_| before.is_some() && before != shown)
        else {
            return Ok(shown);
        };
        let now = journal.vault.open(digest, Some(blob.bytes.clone())).await?;
        let spelling = |value: &Artifact| canonical(&String::from_utf8_lossy(value.bytes()));
        let same = spelling(&now) == spelling(&journal.vault.load(before).await?);
        Ok(if same { before } else { shown })
    }
}

/// A completed step.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Done {
    /// The step.
    pub path: StepPath,
    /// Its artifact's digest.
    pub artifact: Option<Digest>,
    /// Whether it was completed on an accepted gap.
    pub is_gap: bool,
    /// The accepted gaps in it, beneath it and upstream of it.
    pub gaps: Vec<StepPath>,
}
