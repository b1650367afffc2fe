//! What a host says about a run before it drives it.

use crate::failure::Failure;
use crate::notifier::{NOTIFIER_LIMIT, Notifier, Notifiers, Recipient};
use crate::pool::Pool;
use crate::shift::Shift;
use futures_lite::FutureExt;
use recoup_common::Artifact;
use recoup_ledger::{Gate, Observer, RunReport};
use recoup_projector::{Budget, Commit, RunId, Span, State, StepPath, Tier};
use std::collections::BTreeMap;
use std::sync::Arc;

/// The input in which a language binding records which function a run belongs to.
pub const CALL_INPUT: &str = "recoup.call";

/// How to start and drive a run. A [`Budget`] converts into one.
///
/// The budget, inputs and tiers are recorded when the run starts, and the record stands.
#[derive(Clone, Default)]
pub struct Options {
    pub(crate) budget: Budget,
    pub(crate) inputs: Option<Vec<(String, String)>>,
    pub(crate) tiers: Vec<(Span, Option<Recipient<Gate>>)>,
    pub(crate) notifiers: Notifiers,
    pub(crate) on_end: Option<Recipient<RunReport>>,
    pub(crate) compensators: BTreeMap<String, Notifier<Compensation>>,
    pub(crate) workflow: Option<Artifact>,
    pub(crate) wait: bool,
    pub(crate) slots: Option<usize>,
    /// The limit for a run that has recorded none.
    pub(crate) default_slots: Option<usize>,
    /// A limit of this driver's own, which can only lower the run's.
    pub(crate) most_slots: Option<usize>,
    pub(crate) observer: Option<Observer>,
    pub(crate) shift: Option<Shift>,
    pub(crate) is_scheduled: bool,
    /// The pools that it declares, and those of them that all its steps are in.
    pub(crate) declared_pools: Vec<Pool>,
    pub(crate) pools: Vec<Pool>,
}

impl From<Budget> for Options {
    fn from(budget: Budget) -> Self {
        Self { budget, ..Self::default() }
    }
}

/// What a compensator is given.
#[derive(Debug, Clone)]
pub struct Compensation {
    /// The run.
    pub run: RunId,
    /// The step whose work is to be undone.
    pub step: StepPath,
    /// What it handed on. Null if it is in doubt.
    pub artifact: Artifact,
    /// Whether the work only may have landed.
    pub in_doubt: bool,
    /// The idempotency key that the work was done under.
    pub key: String,
    /// Which try this is, from 1.
    pub attempt: u32,
    /// The run's inputs and the provided values, as the work saw them.
    pub inputs: Arc<BTreeMap<String, String>>,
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

    /// Puts all the run's steps in this pool. Like the budget, that is recorded when the run starts.
    pub fn pool(mut self, pool: Pool) -> Self {
        self.pools.push(pool.clone());
        self.declare_pool(pool)
    }

    /// Declares a pool before anything runs, and puts no step in it. An engine's pool gets its limits in this way.
    pub fn declare_pool(mut self, pool: Pool) -> Self {
        self.declared_pools.push(pool);
        self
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

    /// Waits at gates until the run ends. The default is to leave when only a person or a message can move it.
    pub fn wait(self, wait: bool) -> Self {
        Self { wait, ..self }
    }

    /// At most this many attempts run at once. The limit is recorded with the run, and holds for later drivers
    /// until one names another. The default is no limit.
    pub fn jobs(self, jobs: usize) -> Self {
        Self { slots: Some(jobs.max(1)), ..self }
    }

    /// The limit that [`jobs`](Self::jobs) has set.
    pub fn slots(&self) -> Option<usize> {
        self.slots
    }

    /// The limit on attempts at once for a run that has recorded none, unless `slots` is `None`.
    pub fn default_slots(self, slots: Option<usize>) -> Self {
        Self { default_slots: slots.or(self.default_slots), ..self }
    }

    /// Makes the limit of [`jobs`](Self::jobs) this driver's alone. It is then not recorded, and raises no run's own.
    pub fn without_recording_slots(self) -> Self {
        Self { slots: None, most_slots: self.slots, default_slots: self.slots.or(self.default_slots), ..self }
    }

    /// Adds a tier to the ladder. `notify` is called for each gate that reaches it, and may block for 30s.
    pub fn tier(
        self,
        wait: impl Into<Span>,
        notify: impl Fn(Gate) -> Result<(), Failure> + Send + Sync + 'static,
    ) -> Self {
        self.tier_with(wait, Some(Arc::new(move |gate| std::future::ready(notify(gate)).boxed())))
    }

    /// Adds a tier that notifies through a future, or not at all.
    pub fn tier_with(self, wait: impl Into<Span>, notify: Option<Notifier<Gate>>) -> Self {
        self.tier_for(wait.into(), notify.map(|notify| Recipient::Function(notify, NOTIFIER_LIMIT)))
    }

    /// Adds a tier with any kind of recipient.
    pub fn tier_for(mut self, wait: Span, recipient: Option<Recipient<Gate>>) -> Self {
        self.tiers.push((wait, recipient));
        self
    }

    /// Registers what tells people of the approvals that name it, in place of the last tier's. It may block for 30s.
    pub fn notifier(
        self,
        name: &str,
        notify: impl Fn(Gate) -> Result<(), Failure> + Send + Sync + 'static,
    ) -> Self {
        self.notifier_with(name, Arc::new(move |gate| std::future::ready(notify(gate)).boxed()))
    }

    /// As [`notifier`](Self::notifier), through a future.
    pub fn notifier_with(self, name: &str, notify: Notifier<Gate>) -> Self {
        let name = name.to_owned();
        self.notifiers(move |named| {
            (named == name).then(|| Recipient::Function(notify.clone(), NOTIFIER_LIMIT))
        })
    }

    /// Adds a way to find such notifiers by their names.
    pub fn notifiers(
        mut self,
        find: impl Fn(&str) -> Option<Recipient<Gate>> + Send + Sync + 'static,
    ) -> Self {
        self.notifiers.0.push(Arc::new(find));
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

    /// As [`on_end`](Self::on_end), with any kind of recipient.
    pub fn on_end_for(self, recipient: Recipient<RunReport>) -> Self {
        Self { on_end: Some(recipient), ..self }
    }

    /// Registers what undoes the steps that name it in `Step::compensate`.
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

    /// The compensator that was registered under this name.
    pub fn compensator_named(&self, name: &str) -> Option<&Notifier<Compensation>> {
        self.compensators.get(name)
    }

    /// Tells this of each commit while the run is driven, whoever made it. It must not block.
    pub fn observe(self, observer: impl Fn(&State, &Commit) + Send + Sync + 'static) -> Self {
        Self { observer: Some(Arc::new(observer)), ..self }
    }

    /// Records the workflow that the run follows.
    pub fn workflow(self, record: Artifact) -> Self {
        Self { workflow: Some(record), ..self }
    }

    /// For workers: the driver leaves for every wait but a short one, and stops when the shift ends. Its passes
    /// that get nowhere are counted.
    pub fn on_shift(self, shift: &Shift) -> Self {
        Self { shift: Some(shift.clone()), wait: false, inputs: None, ..self }
    }

    /// For a host that calls a halted step again itself, whenever [`Scope::unblockings`](crate::Scope::unblockings)
    /// changes. Its other steps then need not give way to a new pass.
    pub fn scheduled(self) -> Self {
        Self { is_scheduled: true, ..self }
    }

    pub(crate) fn ladder(&self) -> Vec<Tier> {
        self.tiers.iter().map(|(wait, notify)| Tier { wait: *wait, notify: notify.is_some() }).collect()
    }
}
