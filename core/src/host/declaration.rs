//! What a host says of a step, and what comes before it.

use super::{Arguments, Sealed, driver::Session};
use crate::text::{Use, canonical};
use crate::{Artifact, Error};
use recoup_projector::{self as rules, Command, Digest, Kind, Phase, Spec, StepPath};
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
        let mut arguments = None;
        if let Kind::Approval { question, artifact } = &mut spec.kind {
            *question = self.journal().secrets().await?.mask_for(Use::Prose, question);
            *artifact = self.as_shown_before(step, *artifact).await?;
            let masked = self.masked_copy(step, *artifact).await?;
            let call =
                |shown| Box::new(rules::Arguments { shown: Some(shown), ..rules::Arguments::default() });
            arguments = masked.digest.map(call);
            blobs.extend(masked.blob);
        }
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

    /// What an approval's gate shows in place of an artifact that holds a secret. It is stored, since whoever
    /// looks at the gate may lack this process's environment.
    async fn masked_copy(&self, step: &Declaration, artifact: Option<Digest>) -> Result<Sealed, Error> {
        let journal = self.journal();
        let recorded = journal.peek(|state| {
            let step = state.steps.get(&step.path)?;
            let is_same = matches!(step.spec.kind, Kind::Approval { artifact: was, .. } if was == artifact);
            is_same.then(|| (step.arguments.as_ref().and_then(|call| call.shown), step.phase))
        });
        let shown = match (recorded, artifact.zip(step.blob.as_ref())) {
            (Some((digest, Phase::Gated(_) | Phase::Done(..))), _) => {
                return Ok(Sealed { digest, blob: None });
            }
            // An earlier driver may have known secrets that this one does not.
            (Some((copy, _)), _) => journal.vault.load(copy.or(artifact)).await?,
            (None, Some((digest, blob))) => journal.vault.open(digest, Some(blob.bytes.clone())).await?,
            (None, None) => journal.vault.load(artifact).await?,
        };
        Ok(match journal.secrets().await?.artifact(&shown) {
            Some(masked) => journal.vault.seal(&masked),
            None => Sealed { digest: recorded.and_then(|(copy, _)| copy), blob: None },
        })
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
