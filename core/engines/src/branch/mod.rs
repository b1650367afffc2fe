//! Delivering verified work as a commit on a branch, with the working tree left alone.
//!
//! Each move of the branch is a compare-and-swap, and is signed in the branch's own reflog. So whether a
//! run put the branch where it is can be told after any crash, and nobody else's move is overwritten.

mod commit;
pub mod name;

use super::git::{git, line, output};
use super::isolation::{self, FileChanges};
use recoup_common::Artifact;
use recoup_host::{Scope, also_undoing};
use recoup_ledger::relocation;
use recoup_ledger::{Checkpoint, Error};
use recoup_projector::{Digest, Spec, StepPath};
use serde::{Deserialize, Serialize};
use std::path::{Path, PathBuf};

/// In a signature, this stands for a branch that did not exist.
const NOTHING: &str = "nothing";

/// The branch of one job.
#[derive(Debug, Clone, Serialize, Deserialize)]
pub(crate) struct Branch {
    folder: PathBuf,
    /// Where the ledger was, by which the folder is found in a project that has been moved or copied.
    ledger: Option<PathBuf>,
    name: String,
    base: Option<String>,
    /// Tokens that only this run, and only this step of it, sign with.
    run: String,
    step: String,
}

/// Where the branch and its base stood when a job's work began.
#[derive(Debug, Clone)]
pub(crate) struct BranchSnapshot {
    /// The commit that the work goes on top of.
    pub commit: String,
    /// The commit that all the step's work goes on top of, in any round.
    root: String,
    tip: Option<String>,
    /// Where the branch was before this step first moved it.
    before: Option<String>,
}

/// The artifact of a job with a branch.
#[derive(Debug, Serialize, Deserialize)]
pub struct Delivered {
    /// The branch's name.
    pub branch: String,
    /// The id of the commit that the branch is at.
    pub commit: String,
    /// What the engine answered.
    pub answer: String,
    /// The changes, as a diff.
    pub diff: String,
}

/// A move of the branch to its present commit, by this run.
struct SignedMove {
    step: String,
    attempt: u32,
    before: Option<String>,
}

impl Branch {
    /// The branch that the job at `path` names by this template, in the repository of `folder`.
    pub async fn of(
        scope: &Scope,
        path: &StepPath,
        folder: &Path,
        template: &str,
        base: Option<String>,
    ) -> Result<Self, Error> {
        Ok(Self {
            folder: folder.to_owned(),
            ledger: scope.ledger().recordable_place(),
            name: name::fill(template, &scope.checkpoint(), path).await?,
            base,
            run: format!("{:.16}", scope.digest(b"branch")),
            step: format!("{:.16}", scope.digest(format!("branch {path}").as_bytes())),
        })
    }

    fn reference(&self) -> String {
        format!("refs/heads/{}", self.name)
    }

    fn commit_of(&self, revision: &str) -> Option<String> {
        let ask = ["rev-parse", "--verify", "--quiet", "--end-of-options", &format!("{revision}^{{commit}}")];
        line(&mut git(&self.folder, &ask)).ok()
    }

    /// Moving a branch that is checked out would make its worktree look edited.
    fn check_idle(&self) -> Result<(), String> {
        let worktree =
            line(&mut git(&self.folder, &["for-each-ref", "--format=%(worktreepath)", &self.reference()]))?;
        match worktree.trim() {
            "" => Ok(()),
            worktree => {
                Err(format!("the branch {} is checked out in {worktree}, so it is left alone", self.name))
            }
        }
    }

    fn signatures(&self, tip: &str) -> Result<Vec<SignedMove>, String> {
        let walk =
            ["log", "--walk-reflogs", "--no-show-signature", "--format=%H %gs", &self.reference(), "--"];
        let log = line(&mut git(&self.folder, &walk))?;
        let own = format!("{tip} recoup: run {} ", self.run);
        let read = |entry: &str| {
            let words: Vec<_> = entry.strip_prefix(&own)?.split(' ').collect();
            let ["step", step, "attempt", attempt, "over", before] = words[..] else { return None };
            let before = (before != NOTHING).then(|| before.to_owned());
            Some(SignedMove { step: step.to_owned(), attempt: attempt.parse().ok()?, before })
        };
        Ok(log.lines().filter_map(read).collect())
    }

    /// Finds the commit to start from, and refuses a branch that is someone else's before anything is spent.
    /// Work that `goes_on` is put on top of the step's earlier work, and otherwise takes its place.
    pub fn snapshot(&self, goes_on: bool) -> Result<BranchSnapshot, String> {
        self.check_idle()?;
        let revision = self.base.as_deref().unwrap_or("HEAD");
        let base = self
            .commit_of(revision)
            .ok_or_else(|| format!("git knows no commit {revision} to start from"))?;
        let Some(tip) = self.commit_of(&self.reference()) else {
            return Ok(BranchSnapshot { commit: base.clone(), root: base, tip: None, before: None });
        };
        let signatures = self.signatures(&tip)?;
        let own = signatures.iter().find(|signature| signature.step == self.step);
        let before = match own {
            Some(own) => own.before.clone(),
            None if tip == base || !signatures.is_empty() => Some(tip.clone()),
            None => {
                return Err(format!(
                    "the branch {} holds a commit that this run did not make; name another branch, or give this \
                     one as the base to go on from it",
                    self.name
                ));
            }
        };
        let mut root = before.clone().unwrap_or(base);
        let mut commit = root.clone();
        if goes_on && own.is_some() {
            // The base may have moved on since the first round.
            root = line(&mut git(&self.folder, &["merge-base", &root, &tip]))?;
            commit = tip.clone();
        }
        Ok(BranchSnapshot { commit, root, tip: Some(tip), before })
    }

    /// Commits the changes and moves the branch there, unless it has moved since the snapshot.
    pub fn deliver(
        &self,
        snapshot: &BranchSnapshot,
        changes: &FileChanges,
        attempt: u32,
        message: &str,
        answer: String,
    ) -> Result<Delivered, String> {
        let top = isolation::top(&self.folder)?;
        let commit = commit::make(&top, &snapshot.commit, changes, message)?;
        let diff = commit::diff(&top, &snapshot.root, &commit)?;
        self.check_idle()?;
        let before = snapshot.before.as_deref().unwrap_or(NOTHING);
        let signature =
            format!("recoup: run {} step {} attempt {attempt} over {before}", self.run, self.step);
        let mut swap = commit::writing(&top, &["update-ref", "--create-reflog", "-m", &signature]);
        swap.args([&self.reference(), &commit, snapshot.tip.as_deref().unwrap_or_default()]);
        output(&mut swap).map_err(|why| {
            format!("{why}\nthe branch {} could not be moved, and is left as it is", self.name)
        })?;
        Ok(Delivered { branch: self.name.clone(), commit, answer, diff })
    }

    /// Whether the branch holds the work of this attempt, whose driver died before it could say so.
    pub fn holds(&self, attempt: u32) -> bool {
        let tip = self.commit_of(&self.reference());
        let signatures = tip.and_then(|tip| self.signatures(&tip).ok()).unwrap_or_default();
        signatures.iter().any(|signature| signature.step == self.step && signature.attempt == attempt)
    }

    /// Puts the branch back where the step found it, which removes one that the step made.
    fn take_back(&self) -> Result<(), String> {
        let Some(tip) = self.commit_of(&self.reference()) else { return Ok(()) };
        let signatures = self.signatures(&tip)?;
        let Some(own) = signatures.iter().find(|signature| signature.step == self.step) else {
            return self.check_taken_back();
        };
        self.check_idle()?;
        let reference = self.reference();
        let signature = format!("recoup: took back {}", self.step);
        output(&mut match &own.before {
            Some(before) => {
                commit::writing(&self.folder, &["update-ref", "-m", &signature, &reference, before, &tip])
            }
            None => commit::writing(&self.folder, &["update-ref", "-d", &reference, &tip]),
        })
        .map(drop)
    }

    /// The step's work is not at the tip: either it is gone already, or someone has built on it.
    fn check_taken_back(&self) -> Result<(), String> {
        let log = line(&mut git(
            &self.folder,
            &["log", "--walk-reflogs", "--no-show-signature", "--format=%gs", &self.reference(), "--"],
        ))?;
        match log.lines().find(|entry| entry.contains(&self.step)) {
            Some(latest) if !latest.starts_with("recoup: took back") => {
                Err(format!("someone else has moved the branch {}, so it is left as it is", self.name))
            }
            _ => Ok(()),
        }
    }

    /// Makes the branch part of what a rejection undoes. Its name may hold an item, so it is a stored value.
    pub async fn undo_with(&self, scope: &Scope, spec: &mut Spec) -> Result<(), Error> {
        let record = Artifact::of(self)
            .map_err(|error| Error::Invalid(format!("the job cannot be recorded: {error}")))?;
        let stored = scope.keep(&record).await?.unwrap_or_default();
        spec.compensator = Some(also_undoing(spec.compensator.as_deref(), stored));
        Ok(())
    }
}

/// Takes a stored branch back. The inner error says why it stays.
pub(crate) async fn take_back(checkpoint: &Checkpoint, stored: Digest) -> Result<Result<(), String>, Error> {
    let record = checkpoint.artifact(Some(stored)).await?;
    let mut branch: Branch =
        record.parse().map_err(|error| Error::damaged(format!("a recorded branch: {error}")))?;
    let ledger = checkpoint.ledger();
    if let Some(was) = &branch.ledger
        && let Some(relocation) = relocation::find(ledger, was, &branch.folder)
    {
        let here = Branch { folder: relocation.apply(&branch.folder), ..branch.clone() };
        // Otherwise the ledger has moved alone.
        if here.commit_of(&here.reference()).is_some() || relocation::has_twin_at(ledger, was).await {
            branch = here;
        }
    }
    Ok(blocking::unblock(move || isolation::top(&branch.folder).and_then(|_| branch.take_back())).await)
}
