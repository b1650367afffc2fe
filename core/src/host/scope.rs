//! Moving steps on, inside a run or one generation of a sub-workflow.

use super::driver::Session;
use super::slots::Slot;
use super::{Attempt, Bundle, Declaration, Done, Halt, Sealed, Upstream};
use crate::{Artifact, AsyncLedger, Checkpoint, Error, Refusal, lock};
use futures_lite::future::or;
use recoup_projector::{Command, Completion, Digest, Event, Kind, Phase, Spec, StepPath};
use recoup_projector::{Time, decide};
use std::collections::HashSet;
use std::sync::{Arc, Mutex};

const DEEPEST: usize = 16;

/// The place in which steps are named: the top of a run, or an open sub-workflow or group.
#[derive(Clone)]
pub struct Scope {
    pub(super) session: Arc<Session>,
    path: Option<StepPath>,
    depth: usize,
    seen: Arc<Mutex<Seen>>,
}

/// What this pass through a scope has met.
#[derive(Default)]
struct Seen {
    names: HashSet<String>,
    upstream: Upstream,
}

/// Where a step stands.
pub enum Entry {
    /// It has completed.
    Done(Done),
    /// An iteration has been charged: do its work.
    Attempt(Attempt),
    /// It is a sub-workflow or a group: go through its steps, then [`conclude`](Scope::conclude).
    Open(Scope),
}

impl Scope {
    pub(super) fn root(session: Arc<Session>) -> Self {
        Self { session, path: None, depth: 0, seen: Arc::default() }
    }

    /// The ledger.
    pub fn ledger(&self) -> &AsyncLedger {
        self.session.ledger()
    }

    /// The run as of now.
    pub fn checkpoint(&self) -> Checkpoint {
        Checkpoint::of(self.session.journal().clone())
    }

    /// The plan of the generated sub-workflow that this is the inside of.
    pub fn plan(&self) -> Option<Digest> {
        self.session.journal().peek(|state| state.steps.get(self.path.as_ref()?)?.plan)
    }

    /// The sub-workflow or group that this is the inside of.
    pub fn path(&self) -> Option<&StepPath> {
        self.path.as_ref()
    }

    /// How many sub-workflows hold the steps here.
    pub fn depth(&self) -> usize {
        self.depth
    }

    /// Readies a value for [`conclude`](Self::conclude) or [`approval`](Self::approval).
    pub fn seal(&self, artifact: &Artifact) -> Result<Sealed, Error> {
        crate::artifact::check_size("the artifact", artifact.bytes().len())?;
        Ok(self.session.journal().vault.seal(artifact))
    }

    /// As [`seal`](Self::seal), for a value made of stored ones.
    pub fn seal_bundle(&self, bundle: &Bundle) -> Sealed {
        self.session.journal().vault.seal_bundle(bundle)
    }

    /// Stores a value that is no step's artifact. It is as durable as any later commit.
    pub async fn keep(&self, value: &Artifact) -> Result<Option<Digest>, Error> {
        let Sealed { digest, blob: Some(blob) } = self.seal(value)? else { return Ok(None) };
        self.ledger().store().attach(self.session.journal().run.as_str(), blob).await?;
        Ok(digest)
    }

    /// Declares a step. With no `upstream`, it comes after all that this pass has completed.
    ///
    /// A name may be declared once in a pass, or it would get the first step's artifact.
    pub fn declare(&self, name: &str, spec: Spec, upstream: Option<Upstream>) -> Result<Declaration, Error> {
        let path = StepPath::under(self.path.as_ref(), name)?;
        if spec.kind.regenerates() && self.depth >= DEEPEST {
            return Err(Error::Invalid(format!("{path} is past the limit of {DEEPEST} sub-workflows deep")));
        }
        if !spec.timeouts.is_sorted_by(|a, b| a < b) {
            return Err(Error::Invalid(format!("the time limits of {path} must rise")));
        }
        let mut seen = lock(&self.seen);
        if !seen.names.insert(name.to_owned()) {
            return Err(Error::Invalid(format!("two steps are named {path}; give each a name of its own")));
        }
        Ok(Declaration {
            path,
            spec,
            upstream: upstream.unwrap_or_else(|| seen.upstream.clone()),
            blob: None,
            arguments: None,
            folder: Sealed::default(),
        })
    }

    /// Declares an approval, which shows `shown` and has it as its artifact.
    pub fn approval(
        &self,
        name: &str,
        question: &str,
        shown: Sealed,
        upstream: Option<Upstream>,
    ) -> Result<Declaration, Error> {
        let kind = Kind::Approval { question: question.to_owned(), artifact: shown.digest };
        Ok(Declaration {
            blob: shown.blob,
            ..self.declare(name, Spec { kind, ..Spec::default() }, upstream)?
        })
    }

    /// Moves a step on as far as the rules allow, waiting out any backoff.
    pub async fn enter(&self, step: &Declaration) -> Result<Entry, Halt> {
        let Declaration { path, spec, upstream, .. } = step;
        let session = &self.session;
        let journal = session.journal();
        let gaps: Vec<_> = upstream.gaps.iter().cloned().collect();
        let (begin, blobs) = Box::pin(session.begin(step)).await?;
        loop {
            let (permit, refusal) = self.wait_for_a_job(&begin, &spec.kind).await;
            if self.ledger().stopping().is_some() || session.has_lapsed() {
                return Err(Halt::Leaving);
            }
            let decided = match refusal {
                Some(refusal) => Err(Error::Refused(refusal)),
                None => Box::pin(journal.submit_with(begin.clone(), blobs.clone())).await,
            };
            match decided {
                Ok(events) => match journal.peek(|state| state.steps[path].phase) {
                    Phase::Open => return Ok(Entry::Open(self.inside(step))),
                    _ if events.iter().any(starts_work) => {
                        if let Some(attempt) = Box::pin(self.attempt(path, gaps.clone(), permit)).await? {
                            return Ok(Entry::Attempt(attempt));
                        }
                    }
                    _ => {}
                },
                Err(Error::Refused(Refusal::Completed(_))) => return Ok(Entry::Done(self.done(step))),
                Err(Error::Refused(Refusal::NotDue { at, .. })) => {
                    drop(permit);
                    self.back_off(path, at).await;
                }
                Err(Error::Refused(Refusal::StillRunning(_))) => self.until_quiet(path).await,
                Err(error) => return Err(halt(error)),
            }
        }
    }

    /// What the rules would say against moving a step on now. Nothing is recorded.
    pub async fn objection(&self, step: &Declaration) -> Result<Option<Refusal>, Error> {
        let (begin, _) = self.session.begin(step).await?;
        let now = self.session.journal().now();
        Ok(self.session.journal().peek(|state| decide(state, &begin, now)).err())
    }

    /// `None` if a test's script has failed the attempt.
    async fn attempt(
        &self,
        path: &StepPath,
        gaps: Vec<StepPath>,
        permit: Option<Slot>,
    ) -> Result<Option<Attempt>, Halt> {
        let attempt = Attempt::new(self.session.clone(), path, gaps, permit, None).await?;
        attempt.check_wanted()?;
        match self.ledger().script() {
            Some(script) => script.play(attempt).await,
            None => Ok(Some(attempt)),
        }
    }

    /// Takes a job's place if work could start. Nothing is charged while it waits for one.
    async fn wait_for_a_job(&self, begin: &Command, kind: &Kind) -> (Option<Slot>, Option<Refusal>) {
        let works = !matches!(kind, Kind::Approval { .. } | Kind::Workflow | Kind::Call | Kind::Group);
        let Some(jobs) = self.session.jobs.as_ref().filter(|_| works) else { return (None, None) };
        let now = self.session.journal().now();
        match self.session.journal().peek(|state| decide(state, begin, now)) {
            Ok(_) | Err(Refusal::Overdue) => (Some(jobs.take().await), None),
            Err(refusal) => (None, Some(refusal)),
        }
    }

    async fn back_off(&self, path: &StepPath, due: Time) {
        let journal = self.session.journal();
        let doomed = || {
            journal.peek(|state| {
                path.ancestors()
                    .map(|holder| &state.steps[&holder])
                    .any(|s| s.failing.is_some() || s.phase != Phase::Open)
            })
        };
        or(journal.until(|| (self.session.is_leaving() || doomed()).then_some(())), journal.sleep_until(due))
            .await;
    }

    /// Returns once nothing runs in or beneath a step. An attempt whose future was dropped is
    /// recorded as lost a moment later.
    pub async fn until_quiet(&self, path: &StepPath) {
        let journal = self.session.journal();
        let busy = || {
            let running = |step: &recoup_projector::StepState| matches!(step.phase, Phase::Running(_));
            journal.peek(|state| {
                state.steps.get(path).is_some_and(running)
                    || state.beneath(path).any(|(_, step)| running(step))
            })
        };
        journal.until(|| (self.session.is_leaving() || !busy()).then_some(())).await;
    }

    fn inside(&self, step: &Declaration) -> Self {
        let seen = Seen { names: HashSet::new(), upstream: step.upstream.clone() };
        let depth = self.depth + usize::from(step.spec.kind.regenerates());
        Self {
            session: self.session.clone(),
            path: Some(step.path.clone()),
            depth,
            seen: Arc::new(Mutex::new(seen)),
        }
    }

    fn done(&self, step: &Declaration) -> Done {
        let path = step.path.clone();
        let is_gap = |phase| matches!(phase, Phase::Done(_, Completion::Gap));
        let (phase, mut gaps) = self.session.journal().peek(|state| {
            let beneath = state.beneath(&path).filter(|(_, step)| is_gap(step.phase));
            (state.steps[&path].phase, beneath.map(|(path, _)| path.clone()).collect::<Vec<_>>())
        });
        gaps.extend(step.upstream.gaps.iter().chain(is_gap(phase).then_some(&path)).cloned());
        let artifact = if let Phase::Done(artifact, _) = phase { artifact } else { None };
        let done = Done { path, artifact, is_gap: is_gap(phase), gaps };
        lock(&self.seen).upstream.add(&done);
        done
    }

    /// Reports how going through this sub-workflow or group went. On `Ok`, enter its step again.
    pub async fn conclude(self, result: Result<Sealed, Halt>) -> Result<(), Halt> {
        let (journal, Some(path)) = (self.session.journal(), &self.path) else { return result.map(drop) };
        let halted = match result {
            Ok(Sealed { digest, blob }) => {
                let conclude =
                    Command::Conclude { driver: self.session.number, step: path.clone(), artifact: digest };
                match journal.submit_with(conclude, blob.into_iter().collect()).await {
                    Ok(_) => return Ok(()),
                    Err(Error::Refused(Refusal::Unfinished(step))) => {
                        return Err(Halt::Error(left_behind(&step)));
                    }
                    Err(error) => halt(error),
                }
            }
            Err(halted) => halted,
        };
        if matches!(halted, Halt::Leaving | Halt::Error(_)) {
            return Err(halted);
        }
        self.until_quiet(path).await;
        if journal.peek(|state| state.steps[path].phase == Phase::Open) { Err(halted) } else { Ok(()) }
    }

    /// Settles a job's held attempt once its processes are gone, with its directory's fingerprint
    /// and whether its door had said that work `landed`.
    pub async fn settle(&self, step: &StepPath, tree: Option<Digest>, landed: bool) -> Result<(), Halt> {
        let settle = Command::Settle { driver: self.session.number, step: step.clone(), tree, landed };
        self.session.journal().submit(settle).await.map(drop).map_err(halt)
    }

    /// Counts the events that may let a waiting step go on, such as responses.
    pub fn wakes(&self) -> u64 {
        self.session.journal().wakes()
    }

    /// Returns once [`wakes`](Self::wakes) is no longer `seen`.
    pub async fn woken(&self, seen: u64) {
        self.session.journal().until(|| (self.wakes() != seen).then_some(())).await;
    }
}

fn starts_work(event: &Event) -> bool {
    matches!(
        event,
        Event::AttemptStarted { .. } | Event::IterationStarted { .. } | Event::GenerationStarted { .. }
    )
}

/// The refusals that are part of a run's ordinary course.
pub(super) fn halt(error: Error) -> Halt {
    match error {
        Error::Refused(Refusal::AtGate(_)) => Halt::Waiting,
        Error::Refused(Refusal::GenerationOver(_)) => Halt::GenerationOver,
        Error::Refused(Refusal::Ended(_)) => Halt::Leaving,
        error => Halt::Error(error),
    }
}

pub(super) fn left_behind(step: &StepPath) -> Error {
    Error::Invalid(format!(
        "the host finished, but the step {step} has started and not completed; \
         pass each step's halt up and drop no step that runs, or if that step was removed, put it back or cancel the run"
    ))
}
