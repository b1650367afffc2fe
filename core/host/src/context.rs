//! What an iteration is given, and what it can say while it runs.

use crate::failure::{Failure, Halt, halt};
use crate::inside::Inside;
use crate::local::IterationId;
use crate::session::{Inputs, Session};
use crate::waiters::Condition;
use futures_lite::future::{block_on, or};
use futures_util::FutureExt;
use recoup_common::lock;
use recoup_common::text::{self, Secrets};
use recoup_ledger::clock::WorkDeadline;
use recoup_ledger::{Checkpoint, Error, Log, PastFailure, PastResponse, Stop};
use recoup_projector::{Command, Cost, Digest, Interruption, Phase, Refusal, RunId, Span, StepPath, Ticket};
use recoup_projector::{Completion, Event, FailureKind, State, advance, display, variable};
use std::collections::BTreeMap;
use std::panic::AssertUnwindSafe;
use std::sync::atomic::{AtomicBool, Ordering::SeqCst};
use std::sync::{Arc, Mutex};

/// What one iteration of a step knows. Clones are cheap, and share its cost.
#[derive(Clone)]
pub struct Context(Arc<Known>);

struct Known {
    session: Arc<Session>,
    ticket: Ticket,
    gaps: Vec<StepPath>,
    skipped: Vec<StepPath>,
    /// Its cost so far, and what that was before the latest charge.
    cost: Mutex<(Option<Cost>, Cost)>,
    returned: AtomicBool,
    /// What it had been told when its result came, if the host has said.
    told: Mutex<Option<Option<Interruption>>>,
    /// When the attempt's time limit is reached, and what that limit is.
    limit: Mutex<Option<(WorkDeadline, Span)>>,
    generation: u32,
    waits: u32,
    key: u32,
    inputs: Inputs,
    secrets: Mutex<Arc<Secrets>>,
    instructions: Vec<String>,
    responses: Vec<PastResponse>,
    failures: Vec<PastFailure>,
    critique: Option<String>,
}

impl Context {
    /// That of the iteration which has just been charged. It shares the time limit of an `earlier` one of its attempt.
    pub(crate) async fn load(
        session: Arc<Session>,
        path: &StepPath,
        gaps: Vec<StepPath>,
        earlier: Option<&Self>,
    ) -> Result<Self, Error> {
        let checkpoint = session.checkpoint();
        let state = checkpoint.state();
        let step = &state.steps[path];
        let scope = state.scope(path);
        let critique = match step.iteration {
            0 | 1 => None,
            iteration => Some(checkpoint.log(path, step.used, iteration - 1).await?.critique),
        };
        let holders: Vec<_> = std::iter::once(path.clone()).chain(path.ancestors()).collect();
        let generation =
            holders.iter().map(|path| &state.steps[path]).find(|step| step.spec.kind.regenerates());
        // A generation's failure at this very step is already among the step's own.
        let inherited = holders[1..].iter().rev().flat_map(|holder| PastFailure::all(state, holder));
        let failures = inherited.filter(|failure| failure.step != *path).chain(PastFailure::all(state, path));
        let until = if let Phase::Running(until) = step.phase { until } else { None };
        let until = until.map(|until| session.ledger().clock().limit(until - session.journal.now()));
        let is_skipped = |path: &StepPath| {
            state
                .steps
                .get(path)
                .is_some_and(|step| matches!(step.phase, Phase::Done(_, Completion::Skipped)))
        };
        let (skipped, gaps) = gaps.into_iter().partition(is_skipped);
        Ok(Self(Arc::new(Known {
            ticket: Ticket {
                driver: session.number,
                step: path.clone(),
                attempt: step.used,
                iteration: step.iteration,
            },
            gaps,
            skipped,
            cost: Mutex::default(),
            returned: AtomicBool::new(false),
            told: Mutex::new(None),
            limit: Mutex::new(earlier.map_or(until.zip(step.time_limit()), Self::limit)),
            generation: generation.map_or(1, |step| step.used),
            waits: step.reruns,
            key: step.key,
            instructions: scope.instructions.iter().map(|text| text.to_string()).collect(),
            responses: PastResponse::all(state, &scope.answers),
            failures: failures.collect(),
            critique,
            inputs: session.inputs(&scope).await?,
            secrets: Mutex::new(session.journal.given_secrets().await?),
            session,
        })))
    }

    /// The run.
    pub fn run(&self) -> &RunId {
        &self.0.session.journal.run
    }

    /// The step.
    pub fn step(&self) -> &StepPath {
        &self.0.ticket.step
    }

    /// The attempt, from 1. It counts on over generations.
    pub fn attempt(&self) -> u32 {
        self.0.ticket.attempt
    }

    /// The iteration of this attempt, from 1.
    pub fn iteration(&self) -> u32 {
        self.0.ticket.iteration
    }

    /// The generation of the nearest sub-workflow, from 1.
    pub fn generation(&self) -> u32 {
        self.0.generation
    }

    /// An idempotency key: the same for every attempt at the same work.
    pub fn key(&self) -> String {
        self.0.session.key(self.step(), self.0.key)
    }

    /// The run's inputs and the provided values in scope. Provided values win.
    pub fn inputs(&self) -> &BTreeMap<String, String> {
        &self.0.inputs
    }

    /// One of [`inputs`](Self::inputs), in whatever case it was given.
    pub fn input(&self, name: &str) -> Option<&str> {
        let name = variable(name);
        self.inputs().iter().find(|(known, _)| variable(known) == name).map(|(_, value)| value.as_str())
    }

    /// What people have instructed, oldest first.
    pub fn instructions(&self) -> &[String] {
        &self.0.instructions
    }

    /// The responses consumed for this step and those that hold it, oldest first.
    pub fn responses(&self) -> &[PastResponse] {
        &self.0.responses
    }

    /// What the verifier said against the iteration before.
    pub fn critique(&self) -> Option<&str> {
        self.0.critique.as_deref()
    }

    /// How earlier generations, and this step's earlier attempts, failed.
    pub fn failures(&self) -> &[PastFailure] {
        &self.0.failures
    }

    /// The upstream steps that are gaps: a person accepted that, or their failure was final.
    pub fn gaps(&self) -> &[StepPath] {
        &self.0.gaps
    }

    /// The upstream steps of a workflow file whose `when` was false.
    pub fn skipped(&self) -> &[StepPath] {
        &self.0.skipped
    }

    /// What is left under the run's cost limit, if it has one.
    pub fn cost_left(&self) -> Option<Cost> {
        self.0.session.journal.peek(|state| state.cost_left())
    }

    /// For jobs: what an engine that can cap itself may spend. An irreversible step is never stopped for cost.
    pub fn cost_cap(&self) -> Option<Cost> {
        let cap = |state: &State| {
            state.cost_left_for(self.step()).filter(|_| !state.steps[self.step()].spec.irreversible)
        };
        self.0.session.journal.peek(cap)
    }

    /// Adds to this iteration's cost, and waits until that is on disk.
    ///
    /// If the run was already past its cost limit, the charge is recorded and [`Refusal::OverBudget`] comes back. Pass
    /// that up: the iteration must stop, and starts again once a person has granted more.
    pub fn charge(&self, amount: f64) -> Result<(), Error> {
        block_on(self.charge_async(amount))
    }

    /// As [`charge`](Self::charge), without blocking.
    pub async fn charge_async(&self, amount: f64) -> Result<(), Error> {
        self.add_cost(text::cost(amount)?);
        self.record_cost().await
    }

    /// For hosts: records what [`add_cost`](Self::add_cost) has added.
    pub async fn record_cost(&self) -> Result<(), Error> {
        let journal = &self.0.session.journal;
        // A later execution has the same ticket, and its own total.
        if !journal.peek(|state| self.id().is_latest_execution(state)) {
            return Err(Refusal::Superseded.into());
        }
        for charge in self.charges() {
            journal.submit(charge).await?;
        }
        if self.has_overspent() { Err(Refusal::OverBudget.into()) } else { Ok(()) }
    }

    /// For hosts: whether recording what has been added would stop the iteration.
    pub fn would_overspend(&self) -> bool {
        let journal = &self.0.session.journal;
        if self.cost_left().is_none() {
            return false;
        }
        let mut state = journal.state();
        for charge in self.charges() {
            _ = advance(Arc::make_mut(&mut state), &charge, journal.now());
        }
        state.steps[self.step()].has_overspent
    }

    /// The latest charge goes by itself, since the rules tell the one that crosses the limit from a further one.
    fn charges(&self) -> impl Iterator<Item = Command> {
        let (total, before) = *lock(&self.0.cost);
        let totals = Some(before).filter(|before| before.0 > 0).into_iter().chain(total);
        totals.map(|total| Command::Charge { ticket: self.ticket(), total })
    }

    fn has_overspent(&self) -> bool {
        self.0.session.journal.peek(|state| state.steps[self.step()].has_overspent)
    }

    /// Adds a cost that is recorded with the iteration's result. Returns the sum so far.
    pub fn add_cost(&self, amount: Cost) -> Cost {
        let (total, before) = &mut *lock(&self.0.cost);
        *before = total.unwrap_or_default();
        *total.insert(*before + amount)
    }

    /// Says that the work has landed, and waits until that is on disk. If the attempt then fails in any way,
    /// or its process dies, it is in doubt and is not retried.
    pub fn landed(&self) -> Result<(), Error> {
        block_on(self.landed_async())
    }

    /// As [`landed`](Self::landed), without blocking.
    pub async fn landed_async(&self) -> Result<(), Error> {
        match self.0.session.journal.submit(Command::Land { ticket: self.ticket() }).await {
            // Compensation has begun, and takes no further work.
            Ok(_) | Err(Error::Refused(Refusal::Ended(_))) => Ok(()),
            Err(error) => Err(error),
        }
    }

    /// For hosts: which execution of which iteration this is.
    pub fn id(&self) -> IterationId {
        let Ticket { step, attempt, iteration, .. } = self.ticket();
        IterationId { step, attempt, iteration, waits: self.0.waits }
    }

    /// For hosts: the step's own work has returned, so whatever fails from here on is its verifier.
    pub fn work_returned(&self) {
        self.0.returned.store(true, SeqCst);
    }

    pub(crate) fn has_returned(&self) -> bool {
        self.0.returned.load(SeqCst)
    }

    /// For hosts: whether the work, or then its verifier, had been told to stop when its result came. A host
    /// that hands a result on as soon as it has one need not say.
    pub fn result_came_after(&self, stop: Option<Interruption>) {
        *lock(&self.0.told) = Some(stop);
    }

    /// For hosts: the stop that came before the result, if one did.
    pub fn late(&self) -> Option<Interruption> {
        let told = *lock(&self.0.told);
        told.unwrap_or_else(|| self.interruption())
    }

    /// Why the work should stop, if it should. Long blocking work asks this now and then.
    pub fn interruption(&self) -> Option<Interruption> {
        let session = &self.0.session;
        if session.is_over() || session.ledger().stopping() >= Some(Stop::Now) {
            return Some(Interruption::Stopped);
        }
        self.limit()
            .filter(|(until, _)| session.ledger().clock().has_reached(*until))
            .map(|(_, limit)| Interruption::Timeout(limit))
            .or_else(|| self.has_overspent().then_some(Interruption::OverBudget))
    }

    /// Returns when the work must stop.
    pub async fn interrupted(&self) -> Interruption {
        let session = &self.0.session;
        let timed_out = async {
            let Some((until, limit)) = self.limit() else { return std::future::pending().await };
            session.ledger().clock().reach(Some(until)).await;
            Interruption::Timeout(limit)
        };
        let condition =
            self.cost_left().map_or(Condition::Never, |_| Condition::Overspent(self.step().clone()));
        or(session.look(&condition, || self.interruption()), timed_out).await
    }

    /// This attempt, and those of other runs that hold it. Their gates are refused to whatever runs inside it.
    pub fn inside(&self) -> Inside {
        let session = &self.0.session;
        session.outer.and(&session.journal, self.step(), self.attempt())
    }

    /// For hosts: runs a future as this iteration's work. A panic, a time limit or a stop becomes its failure.
    pub async fn guard<T>(&self, work: impl Future<Output = Result<T, Failure>>) -> Result<T, Failure> {
        let work = AssertUnwindSafe(self.inside().run(work)).catch_unwind();
        let work = work.map(|result| result.unwrap_or_else(|panic| Err(Failure::from_panic(&*panic))));
        or(work, async { Err(self.interrupted().await.into()) }).await
    }

    /// For hosts: the span that its work should run in.
    pub fn span(&self) -> tracing::Span {
        let step = tracing::info_span!("step", path = %self.step());
        step.in_scope(|| {
            tracing::info_span!("attempt", attempt = self.attempt(), iteration = self.iteration())
        })
    }

    /// For jobs: records the fingerprint of the working directory, before the attempt can change it.
    pub async fn survey(&self, tree: Option<Digest>) -> Result<(), Halt> {
        let survey = Command::Survey { ticket: self.ticket(), tree };
        self.0.session.journal.submit(survey).await.map(drop).map_err(halt)
    }

    /// For jobs: waits out the outage of a verifier, if that is its verdict and the rules allow a wait. `true`
    /// means that it is to be asked again.
    pub async fn outwait(&self, verdict: &Result<(), Failure>) -> bool {
        let Err(failure) = verdict else { return false };
        let facts = failure.facts();
        if facts.kind != FailureKind::Unavailable || facts.committed == Some(true) || self.late().is_some() {
            return false;
        }
        let session = &self.0.session;
        let mut failure = failure.clone().record(self.step(), &self.secrets(), &mut Log::default());
        failure.after_return = true;
        // Whatever keeps this from the ledger also meets the attempt's own report, which acts on it.
        let decided = session.journal.submit(Command::Postpone { ticket: self.ticket(), failure }).await;
        let Ok([Event::VerifierAwaited { wait, .. }]) = decided.as_deref() else { return false };
        if let Some((until, _)) = &mut *lock(&self.0.limit) {
            *until = until.extended(*wait);
        }
        let is_over = session.journal.sleep_until(session.journal.now() + *wait).map(|()| None);
        let stop = or(self.interrupted().map(Some), is_over).await;
        *lock(&self.0.told) = stop.map(Some);
        stop.is_none()
    }

    /// For jobs: records the tool calls that the engine was denied.
    pub async fn note_denials(&self, denials: &[String]) {
        if denials.is_empty() {
            return;
        }
        let secrets = self.secrets();
        let denials = denials.iter().map(|denial| display::gist(&secrets.mask(denial))).collect();
        // Whatever keeps this from the ledger also meets the attempt's own report, which acts on it.
        _ = self.0.session.journal.submit(Command::NoteDenials { ticket: self.ticket(), denials }).await;
    }

    /// Masks a value in what this iteration records, as it would an input of that name.
    pub fn hide(&self, name: &str, value: &str) {
        Arc::make_mut(&mut lock(&self.0.secrets)).add(name, value);
    }

    /// Text with the secrets that this iteration knows masked, for a log of the host's own.
    pub fn mask(&self, text: &str) -> String {
        self.secrets().mask(text)
    }

    /// For hosts: the run as of now.
    pub fn checkpoint(&self) -> Checkpoint {
        self.0.session.checkpoint()
    }

    /// For hosts: the secrets that this iteration knows, with those in the environment.
    pub fn secrets(&self) -> Secrets {
        lock(&self.0.secrets).and_environment()
    }

    fn limit(&self) -> Option<(WorkDeadline, Span)> {
        *lock(&self.0.limit)
    }

    pub(crate) fn session(&self) -> &Arc<Session> {
        &self.0.session
    }

    pub(crate) fn ticket(&self) -> Ticket {
        self.0.ticket.clone()
    }

    pub(crate) fn cost(&self) -> Option<Cost> {
        lock(&self.0.cost).0
    }
}
