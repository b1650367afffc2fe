//! Loading all of a value, or only enough for a preview.

use super::Checkpoint;
use crate::Error;
use recoup_common::Artifact;
use recoup_projector::Digest;

/// A preview loads at most this many bytes of what a gate shows.
const LOADED: usize = 1 << 20;

/// How much of what a gate shows is loaded.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(super) enum Extent {
    Whole,
    Preview,
}

impl Checkpoint {
    pub(super) async fn load_to(&self, extent: Extent, digest: Option<Digest>) -> Result<Artifact, Error> {
        match extent {
            Extent::Whole => self.artifact(digest).await,
            Extent::Preview => self.journal.values.load_within(digest, LOADED).await,
        }
    }
}
