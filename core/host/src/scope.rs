//! Where steps are declared: the top of a run, or one generation of a sub-workflow.

use crate::branches::Busy;
use crate::declaration::{Declaration, Done, Upstream};
use crate::failure::{Halt, halt};
use crate::session::Session;
use crate::waiters::Condition;
use futures_lite::future::or;
use recoup_common::{Artifact, lock, text};
use recoup_ledger::{Bundle, Checkpoint, Error, LedgerHandle, Sealed, check_size};
use recoup_projector::{Command, Completion, Digest, Engine, Label, Phase, Refusal, Spec, StepPath, decide};
use std::collections::HashSet;
use std::sync::{Arc, Mutex};

const DEEPEST: usize = 16;
/// A label is for telling items apart at a glance. The step itself gets the whole item.
const LONGEST_LABEL: usize = 200;

/// The place in which steps are named: the top of a run, or an open sub-workflow or group.
#[derive(Clone)]
pub struct Scope {
    pub(crate) session: Arc<Session>,
    path: Option<StepPath>,
    depth: usize,
    seen: Arc<Mutex<Seen>>,
    pub(crate) as_of: AsOf,
}

/// The state's counts from when the artifacts that a scope's steps are given were read.
#[derive(Clone, Copy)]
pub(crate) struct AsOf {
    pub recalls: u32,
    pub unblockings: u64,
}

impl AsOf {
    fn now(session: &Session) -> Self {
        session.journal.peek(|state| Self { recalls: state.recalls, unblockings: state.unblockings })
    }
}

/// What this pass through a scope has met.
#[derive(Default)]
struct Seen {
    names: HashSet<String>,
    upstream: Upstream,
}

impl Scope {
    pub(crate) fn root(session: Arc<Session>) -> Self {
        Self { as_of: AsOf::now(&session), session, path: None, depth: 0, seen: Arc::default() }
    }

    /// For schedulers: the same place as of now. A step that is declared in it must be given
    /// only artifacts that have been found [current](Self::is_current) since.
    pub fn afresh(&self) -> Self {
        Self { as_of: AsOf::now(&self.session), ..self.clone() }
    }

    /// Whether a response has sent work back, or withdrawn it, between the making of that scope and this.
    pub fn has_recalls_since(&self, earlier: &Self) -> bool {
        self.as_of.recalls != earlier.as_of.recalls
    }

    /// Whether a step still stands as it did when it was found complete.
    pub fn is_current(&self, done: &Done) -> bool {
        self.session.journal.peek(|state| {
            matches!(state.steps[&done.path].phase, Phase::Done(artifact, _) if artifact == done.artifact)
                && state.holds_a_decline(&done.path) == done.is_declined
        })
    }

    /// The ledger.
    pub fn ledger(&self) -> &LedgerHandle {
        self.session.ledger()
    }

    /// The run as of now.
    pub fn checkpoint(&self) -> Checkpoint {
        self.session.checkpoint()
    }

    /// The plan of the generated sub-workflow that this is the inside of.
    pub fn plan(&self) -> Option<Digest> {
        self.session.journal.peek(|state| state.steps.get(self.path.as_ref()?)?.plan)
    }

    /// The sub-workflow or group that this is the inside of.
    pub fn path(&self) -> Option<&StepPath> {
        self.path.as_ref()
    }

    /// How many sub-workflows hold the steps here.
    pub fn depth(&self) -> usize {
        self.depth
    }

    /// Readies a value for a [`Declaration`] to name.
    pub fn seal(&self, artifact: &Artifact) -> Result<Sealed, Error> {
        check_size("the artifact", artifact.bytes().len())?;
        Ok(self.session.journal.values.seal(artifact))
    }

    /// As [`seal`](Self::seal), for a value made of stored ones.
    pub fn seal_bundle(&self, bundle: &Bundle) -> Sealed {
        self.session.journal.values.seal_bundle(bundle)
    }

    /// Stores a value that is no step's artifact. It is as durable as any later commit.
    pub async fn keep(&self, value: &Artifact) -> Result<Option<Digest>, Error> {
        let Sealed { digest, blob: Some(blob) } = self.seal(value)? else { return Ok(None) };
        self.session.journal.attach(blob).await?;
        Ok(digest)
    }

    /// Declares a step. With no `upstream`, it comes after all that this pass has completed.
    ///
    /// A name may be declared once in a pass, or it would get the first step's artifact. A scheduler knows its
    /// own steps, and declares one anew whenever it enters it.
    pub fn declare(&self, name: &str, spec: Spec, upstream: Option<Upstream>) -> Result<Declaration, Error> {
        let path = StepPath::under(self.path.as_ref(), name)?;
        if spec.kind.regenerates() && self.depth >= DEEPEST {
            return Err(Error::Invalid(format!("{path} is past the limit of {DEEPEST} sub-workflows deep")));
        }
        if !spec.timeouts.is_sorted_by(|a, b| a < b) {
            return Err(Error::Invalid(format!("the time limits of {path} must rise")));
        }
        let mut seen = lock(&self.seen);
        if !seen.names.insert(name.to_owned()) && !self.session.is_scheduled {
            return Err(Error::Invalid(format!("two steps are named {path}; give each a name of its own")));
        }
        Ok(Declaration {
            path,
            spec,
            upstream: upstream.unwrap_or_else(|| seen.upstream.clone()),
            blobs: Vec::new(),
            shown: None,
            arguments: None,
            folder: Sealed::default(),
            is_verified: false,
            pools: Vec::new(),
        })
    }

    /// Whether this pass has declared a step of this name here.
    pub fn has_declared(&self, name: &str) -> bool {
        lock(&self.seen).names.contains(name)
    }

    /// Whether the run has a cost limit or is in pools, so that it matters which of its steps cost the same.
    pub fn is_limited(&self) -> bool {
        self.session.journal.peek(|state| state.setup.budget.cost.is_some() || !state.setup.pools.is_empty())
    }

    /// Whether a job on this engine would be under a cost limit: the run's, or that of one of its pools.
    pub async fn limits_cost(&self, step: &Declaration, engine: &Engine) -> Result<bool, Error> {
        self.session.declare_pools(&step.pools).await?;
        self.has_a_cost_limit(&[&step.spec.share.pools[..], &[engine.pool()]].concat()).await
    }

    /// Whether a step in these pools would be under a cost limit.
    pub async fn has_a_cost_limit(&self, pools: &[Label]) -> Result<bool, Error> {
        let setup = self.session.journal.peek(|state| state.setup.clone());
        let pools = [&setup.pools[..], pools].concat();
        Ok(setup.budget.cost.is_some()
            || (!pools.is_empty() && self.session.desk.limits_cost(&pools).await?))
    }

    /// What the rules would say against moving a step on now. Nothing is recorded.
    pub async fn objection(&self, step: &Declaration) -> Result<Option<Refusal>, Error> {
        let (begin, _) = step.begin(&self.session, self.as_of.recalls).await?;
        let now = self.session.journal.now();
        Ok(self.session.journal.peek(|state| decide(state, &begin, now)).err())
    }

    /// Returns once nothing runs in or beneath a step. An attempt whose future was dropped is
    /// recorded as lost a moment later.
    pub async fn until_quiet(&self, path: &StepPath) {
        self.session.until_or_leaving(Condition::Quiet(path.clone())).await;
    }

    /// The scope of the steps that an open sub-workflow or group holds.
    pub(crate) fn inside(&self, step: &Declaration) -> Self {
        let seen = Seen { names: HashSet::new(), upstream: step.upstream.clone() };
        let depth = self.depth + usize::from(step.spec.kind.regenerates());
        Self {
            session: self.session.clone(),
            path: Some(step.path.clone()),
            depth,
            seen: Arc::new(Mutex::new(seen)),
            as_of: self.as_of,
        }
    }

    /// Notes that a step has completed, so that the steps declared after it come after it. `None` means that it has
    /// just been sent back.
    pub(crate) fn done(&self, step: &Declaration) -> Option<Done> {
        let path = step.path.clone();
        let is_gap = |phase| matches!(phase, Phase::Done(_, how) if how.is_gap());
        let is_left_out = |phase| is_gap(phase) || matches!(phase, Phase::Done(_, Completion::Skipped));
        let (phase, is_declined, mut gaps) = self.session.journal.peek(|state| {
            let step = &state.steps[&path];
            let beneath = step.spec.kind.holds_steps().then(|| state.beneath(&path)).into_iter().flatten();
            let left_out = beneath.filter(|(_, step)| is_left_out(step.phase)).map(|(path, _)| path.clone());
            (step.phase, state.holds_a_decline(&path), left_out.collect::<Vec<_>>())
        });
        gaps.extend(step.upstream.gaps.iter().chain(is_left_out(phase).then_some(&path)).cloned());
        let Phase::Done(artifact, _) = phase else { return None };
        let done = Done { path, artifact, is_gap: is_gap(phase), is_declined, gaps };
        lock(&self.seen).upstream.add(&done);
        Some(done)
    }

    /// A completed step's artifact, checked against its digest. One whose failure was final gives
    /// [`Error::StepFailed`], and one that is declined [`Error::Declined`].
    pub async fn artifact(&self, done: &Done) -> Result<Artifact, Error> {
        if let Some(error) = self.session.journal.peek(|state| Error::in_place_of(state, &done.path)) {
            return Err(error);
        }
        let Some(digest) = done.artifact else { return Ok(Artifact::Null) };
        self.session.read_ahead.artifact(&self.session.journal, &done.path, digest).await
    }

    /// A digest that only this run gives these bytes, so that an export does not give them away.
    pub fn digest(&self, bytes: &[u8]) -> Digest {
        self.session.journal.values.item_id(bytes)
    }

    /// Lists the items of the group that this is the inside of, each by the bytes that identify it. Gives
    /// their names, which they keep however a later list orders them.
    pub async fn list(&self, items: &[&[u8]]) -> Result<Vec<String>, Halt> {
        let journal = &self.session.journal;
        let group = self.path().ok_or_else(|| Error::Invalid("only a group has items".into()))?;
        let ids: Vec<_> = items.iter().map(|item| self.digest(item)).collect();
        let numbers = || journal.peek(|state| state.item_numbers(group, &ids));
        if numbers().is_none() {
            let secrets = journal.secrets().await?;
            let label =
                |item: &&[u8]| text::start(&secrets.show("", &String::from_utf8_lossy(item)), LONGEST_LABEL);
            let labels = journal.values.seal(&Artifact::of(&items.iter().map(label).collect::<Vec<_>>())?);
            let list = Command::List {
                driver: self.session.number,
                step: group.clone(),
                items: ids.clone(),
                labels: labels.digest,
            };
            journal.submit_with(list, labels.blobs()).await.map_err(halt)?;
        }
        Ok(numbers().expect("every item has been listed").iter().map(u32::to_string).collect())
    }

    /// Settles a job's held attempt once its processes are gone, with its directory's fingerprint
    /// and whether its door had said that work `landed`.
    pub async fn settle(&self, step: &StepPath, tree: Option<Digest>, landed: bool) -> Result<(), Halt> {
        let settle = Command::Settle { driver: self.session.number, step: step.clone(), tree, landed };
        self.session.journal.submit(settle).await.map(drop).map_err(halt)
    }

    /// How often halted steps have been let go on, as by a response or a message.
    pub fn unblockings(&self) -> u64 {
        self.session.journal.peek(|state| state.unblockings) + self.session.branches.recalls()
    }

    /// Returns once [`unblockings`](Self::unblockings) is no longer `seen`.
    pub async fn until_unblocked(&self, seen: u64) {
        loop {
            let recalled = self.session.branches.listen();
            let recorded = self.session.journal.peek(|state| state.unblockings);
            if recorded + self.session.branches.recalls() != seen {
                return;
            }
            or(self.session.until(Condition::Unblocked(recorded)), recalled).await;
        }
    }

    /// Whether the step of this name, or one beneath it, waits for a time.
    pub fn waits_for_a_time(&self, name: &str) -> bool {
        let Ok(path) = StepPath::under(self.path.as_ref(), name) else { return false };
        self.session.journal.peek(|state| state.waits_for_a_time(&path))
    }

    /// Says that the pass will end in an error. Steps that wait for a time then halt, so that it comes out at once.
    pub fn give_way(&self) {
        self.session.branches.note_failure();
    }

    /// Counts as a step at work, for one that is about to start. Other steps that wait then keep the pass open.
    pub fn busy(&self) -> Busy {
        self.session.branches.busy()
    }
}
