//! What a host says of a step, and what comes before it.

use recoup_projector::{Digest, Spec, StepPath};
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
        let part = Digest::of([done.path.as_str().as_bytes(), &done.artifact.unwrap_or_default().0]);
        self.inputs.0.iter_mut().zip(part.0).for_each(|(byte, part)| *byte ^= part);
        self.gaps.extend(done.gaps.iter().cloned());
    }
}

/// A step as its host declares it.
#[derive(Debug, Clone)]
pub struct Declaration {
    pub(super) path: StepPath,
    pub(super) spec: Spec,
    pub(super) upstream: Upstream,
    pub(super) blob: Option<Blob>,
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
