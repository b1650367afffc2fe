//! What a host says about a run before it drives it.

use super::recipient::{NOTIFIER_LIMIT, Recipient};
use super::{Compensation, Failure};
use crate::ledger::Observer;
use crate::{Artifact, Budget, Gate, RunReport, Span};
use futures_lite::{FutureExt, future::Boxed};
use recoup_projector::{Commit, State, Tier};
use std::collections::BTreeMap;
use std::sync::Arc;

/// Tells a person something. Each try runs on a thread of its own, outside any async runtime, and is given up
/// at its time limit.
pub type Notifier<T> = Arc<dyn Fn(T) -> Boxed<Result<(), Failure>> + Send + Sync>;

/// How to start and drive a run. A [`Budget`] converts into one.
///
/// The budget, inputs and tiers are recorded when the run starts, and the record stands.
#[derive(Clone, Default)]
pub struct Options {
    pub(super) budget: Budget,
    pub(super) inputs: Option<Vec<(String, String)>>,
    pub(super) tiers: Vec<(Span, Option<Recipient<Gate>>)>,
    pub(super) on_end: Option<Recipient<RunReport>>,
    pub(super) compensators: BTreeMap<String, Notifier<Compensation>>,
    pub(super) workflow: Option<Artifact>,
    pub(super) wait: bool,
    pub(crate) jobs: Option<usize>,
    /// The limit for a run that has recorded none.
    pub(crate) default_jobs: Option<usize>,
    /// A limit of this driver's own, which can only lower the run's.
    pub(crate) most_jobs: Option<usize>,
    pub(super) observer: Option<Observer>,
}

impl From<Budget> for Options {
    fn from(budget: Budget) -> Self {
        Self { budget, ..Self::default() }
    }
}

/// Runs a blocking function on a thread that may block.
fn unblocked<T: Send + 'static>(
    call: impl Fn(T) -> Result<(), Failure> + Send + Sync + 'static,
) -> Notifier<T> {
    let call = Arc::new(call);
    Arc::new(move |value| {
        let call = call.clone();
        blocking::unblock(move || call(value)).boxed()
    })
}

impl Options {
    /// The run's limits.
    pub fn budget(self, budget: Budget) -> Self {
        Self { budget, ..self }
    }

    /// The run's inputs. The same id with other inputs is refused. If none are named, a run
    /// that exists keeps its own.
    pub fn inputs(
        mut self,
        values: impl IntoIterator<Item = (impl Into<String>, impl Into<String>)>,
    ) -> Self {
        self.inputs
            .get_or_insert_default()
            .extend(values.into_iter().map(|(name, value)| (name.into(), value.into())));
        self
    }

    /// Waits at gates until the run ends. The default is to leave when only a person can move it.
    pub fn wait(self, wait: bool) -> Self {
        Self { wait, ..self }
    }

    /// At most this many attempts run at once. The limit is recorded with the run, and holds for later drivers
    /// until one names another. The default is no limit.
    pub fn jobs(self, jobs: usize) -> Self {
        Self { jobs: Some(jobs.max(1)), ..self }
    }

    /// Adds a tier to the ladder. `notify` is called for each gate that reaches it, and may block for 30s.
    pub fn tier(
        self,
        wait: impl Into<Span>,
        notify: impl Fn(Gate) -> Result<(), Failure> + Send + Sync + 'static,
    ) -> Self {
        self.tier_with(wait, Some(Arc::new(move |gate| std::future::ready(notify(gate)).boxed())))
    }

    /// Adds a tier that signals through a future, or not at all.
    pub fn tier_with(self, wait: impl Into<Span>, notify: Option<Notifier<Gate>>) -> Self {
        self.tier_for(wait.into(), notify.map(|notify| Recipient::Function(notify, NOTIFIER_LIMIT)))
    }

    pub(crate) fn tier_for(mut self, wait: Span, recipient: Option<Recipient<Gate>>) -> Self {
        self.tiers.push((wait, recipient));
        self
    }

    /// Tells this, at least once, how the run ended. Each try has 30s.
    pub fn on_end(self, notify: Notifier<RunReport>) -> Self {
        self.on_end_within(NOTIFIER_LIMIT, notify)
    }

    /// As [`on_end`](Self::on_end), with this time limit for each try.
    pub fn on_end_within(self, limit: impl Into<Span>, notify: Notifier<RunReport>) -> Self {
        self.on_end_for(Recipient::Function(notify, limit.into()))
    }

    pub(crate) fn on_end_for(self, recipient: Recipient<RunReport>) -> Self {
        Self { on_end: Some(recipient), ..self }
    }

    /// Registers what undoes the steps that name it in [`Step::compensate`](super::Step::compensate).
    ///
    /// It is registered here because a resumed host never reaches an earlier generation's closures.
    pub fn compensator(
        mut self,
        name: &str,
        undo: impl Fn(Compensation) -> Result<(), Failure> + Send + Sync + 'static,
    ) -> Self {
        self.compensators.insert(name.to_owned(), unblocked(undo));
        self
    }

    /// As [`compensator`](Self::compensator). The future runs where the run is driven.
    pub fn async_compensator<F>(
        mut self,
        name: &str,
        undo: impl Fn(Compensation) -> F + Send + Sync + 'static,
    ) -> Self
    where
        F: Future<Output = Result<(), Failure>> + Send + 'static,
    {
        self.compensators.insert(name.to_owned(), Arc::new(move |work| undo(work).boxed()));
        self
    }

    /// Tells this of each commit while the run is driven, whoever made it. It must not block.
    pub fn observe(self, observer: impl Fn(&State, &Commit) + Send + Sync + 'static) -> Self {
        Self { observer: Some(Arc::new(observer)), ..self }
    }

    /// Records the workflow that the run follows.
    pub fn workflow(self, record: Artifact) -> Self {
        Self { workflow: Some(record), ..self }
    }

    pub(super) fn ladder(&self) -> Vec<Tier> {
        self.tiers.iter().map(|(wait, notify)| Tier { wait: *wait, notify: notify.is_some() }).collect()
    }
}
