//! What a host says of a step, and what comes before it.

use crate::arguments::Arguments;
use crate::pool::Pool;
use crate::session::Session;
use recoup_common::Artifact;
use recoup_common::text::{Purpose, canonical};
use recoup_ledger::{Error, Journal, Sealed};
use recoup_projector::kin_of;
use recoup_projector::{self as rules, Command, Digest, Kind, Phase, Spec, StepPath};
use recoup_store::Blob;
use std::collections::BTreeSet;

/// What the rules know of all that comes before a step.
#[derive(Debug, Clone, Default, PartialEq, Eq)]
pub struct Upstream {
    pub(crate) inputs: Digest,
    pub(crate) gaps: BTreeSet<StepPath>,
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
    pub(crate) path: StepPath,
    pub(crate) spec: Spec,
    pub(crate) upstream: Upstream,
    /// What an approval shows.
    pub(crate) shown: Option<Blob>,
    /// The other values that its spec names.
    pub(crate) blobs: Vec<Blob>,
    pub(crate) arguments: Option<Arguments>,
    pub(crate) folder: Sealed,
    pub(crate) is_verified: bool,
    pub(crate) pools: Vec<Pool>,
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

    /// Has each value that its work returns go through [`Verify`](crate::StepAction::Verify).
    pub fn verified(self, is_verified: bool) -> Self {
        Self { is_verified, ..self }
    }

    /// Puts it in these pools, which are declared before its work first starts.
    pub fn in_pools(mut self, pools: Vec<Pool>) -> Result<Self, Error> {
        for pool in &pools {
            self.spec.share.pools.push(pool.checked()?);
        }
        if !self.spec.kind.has_work() && (!pools.is_empty() || self.spec.share.cost.is_some()) {
            let why = "give `cost` and `pools` to the steps inside it";
            return Err(Error::Invalid(format!("{} is {}; {why}", self.path, self.spec.kind.noun())));
        }
        Ok(Self { pools, ..self })
    }

    /// Says that it is a call of this function, and so is expected to cost what the others do. Only a step under
    /// some limit records that.
    pub fn call_of(mut self, function: impl ToString, is_run_limited: bool) -> Self {
        if self.spec.kind.has_work() && (is_run_limited || !self.spec.share.pools.is_empty()) {
            self.spec.share.kin = Some(kin_of(&self.path, Some(&function.to_string())));
        }
        self
    }

    /// The step completes without running, since its condition is false.
    pub fn skipped(mut self) -> Self {
        self.spec.is_skipped = true;
        self
    }

    /// The step completes without running, since something that it needs was declined.
    pub fn withheld(mut self) -> Self {
        self.spec.is_withheld = true;
        self.skipped()
    }

    /// The command that moves it on, and the values that it names.
    pub(crate) async fn begin(&self, session: &Session, recalls: u32) -> Result<(Command, Vec<Blob>), Error> {
        let mut spec = self.spec.clone();
        let mut blobs: Vec<_> =
            self.shown.iter().chain(&self.blobs).chain(&self.folder.blob).cloned().collect();
        let mut arguments = None;
        if let Kind::Approval { question, artifact } = &mut spec.kind {
            *question = session.journal.secrets().await?.mask_for(Purpose::Prose, question);
            *artifact = Box::pin(self.as_shown_before(&session.journal, *artifact)).await?;
            let masked = Box::pin(self.masked_copy(&session.journal, *artifact)).await?;
            let call =
                |shown| Box::new(rules::Arguments { shown: Some(shown), ..rules::Arguments::default() });
            arguments = masked.digest.map(call);
            blobs.append(&mut masked.blobs());
        }
        if let Some(call) = &self.arguments {
            let (digests, shown) = call.seal(session).await?;
            arguments = Some(Box::new(digests));
            if let Some(shown) = shown {
                blobs.push(shown);
            }
        }
        let begin = Command::Begin {
            driver: session.number,
            step: self.path.clone(),
            spec,
            inputs: self.upstream.inputs,
            gaps: self.upstream.gaps.iter().cloned().collect(),
            arguments,
            folder: self.folder.digest,
            admission: None,
            recalls,
        };
        Ok((begin, blobs))
    }

    /// What an approval's gate shows in place of an artifact that holds a secret. It is stored, since whoever
    /// looks at the gate may lack this process's environment.
    async fn masked_copy(&self, journal: &Journal, artifact: Option<Digest>) -> Result<Sealed, Error> {
        let recorded = journal.peek(|state| {
            let step = state.steps.get(&self.path)?;
            let is_same = matches!(step.spec.kind, Kind::Approval { artifact: was, .. } if was == artifact);
            is_same.then(|| (step.arguments.as_ref().and_then(|call| call.shown), step.phase))
        });
        let shown = match (recorded, artifact.zip(self.shown.as_ref())) {
            (Some((digest, Phase::Gated(_) | Phase::Done(..))), _) => {
                return Ok(Sealed { digest, blob: None });
            }
            // An earlier driver may have known secrets that this one does not.
            (Some((copy, _)), _) => journal.values.load(copy.or(artifact)).await?,
            (None, Some((digest, blob))) => journal.values.open(digest, Some(blob.bytes.clone())).await?,
            (None, None) => journal.values.load(artifact).await?,
        };
        Ok(match journal.secrets().await?.artifact(&shown) {
            Some(masked) => journal.values.seal(&masked),
            None => Sealed { digest: recorded.and_then(|(copy, _)| copy), blob: None },
        })
    }

    /// A map's order can differ from one process to the next, and is no reason to ask again.
    async fn as_shown_before(
        &self,
        journal: &Journal,
        shown: Option<Digest>,
    ) -> Result<Option<Digest>, Error> {
        let before = journal.peek(|state| match state.steps.get(&self.path)?.spec.kind {
            Kind::Approval { artifact, .. } => artifact,
            _ => None,
        });
        let Some((digest, blob)) =
            shown.zip(self.shown.as_ref()).filter(|_| before.is_some() && before != shown)
        else {
            return Ok(shown);
        };
        let now = journal.values.open(digest, Some(blob.bytes.clone())).await?;
        let spelling = |value: &Artifact| canonical(&String::from_utf8_lossy(value.bytes()));
        let same = spelling(&now) == spelling(&journal.values.load(before).await?);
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
    /// Whether it was completed as a gap.
    pub is_gap: bool,
    /// Whether it was withheld, or is or holds something that was declined.
    pub is_declined: bool,
    /// The gaps and skipped steps in it, beneath it and upstream of it.
    pub gaps: Vec<StepPath>,
}
