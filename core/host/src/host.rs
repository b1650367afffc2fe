//! A program's way to drive the runs of one ledger, and to answer their gates.

use crate::call::{self, CallArguments};
use crate::driver::{Claim, Driver};
use crate::failure::unless_ended;
use crate::hook::{Hook, NoHook};
use crate::inside::{Inside, calling_step};
use crate::local::{IterationId, LocalWork};
use crate::options::Options;
use crate::pool::Pool;
use crate::pools::{Desk, leftovers};
use crate::protocol::Outcome;
use crate::session::Session;
use crate::slots::Slots;
use crate::timers::Timers;
use crate::waiters::Waiters;
use recoup_common::{Artifact, lock};
use recoup_ledger::pools::{PoolBook, PoolReport, reports};
use recoup_ledger::{Checkpoint, Error, Journal, LedgerHandle, Receipt, Reply};
use recoup_projector::pools::advance;
use recoup_projector::{Command, GateId, Lease, Refusal, RunId, Setup, StepState, Ticket};
use std::sync::Arc;

/// A ledger, with what its drivers must know of the world around it. Clones are cheap.
#[derive(Clone)]
pub struct Host {
    ledger: LedgerHandle,
    local: Arc<dyn LocalWork>,
    hook: Arc<dyn Hook>,
    desk: Arc<Desk>,
}

impl AsRef<Self> for Host {
    fn as_ref(&self) -> &Self {
        self
    }
}

impl Host {
    /// A host on this ledger.
    pub fn new(ledger: LedgerHandle, local: Arc<dyn LocalWork>) -> Self {
        Self { desk: Desk::new(ledger.clone(), local.clone()), ledger, local, hook: Arc::new(NoHook) }
    }

    /// The same, with a hook that steps into its runs.
    pub fn with_hook(self, hook: Arc<dyn Hook>) -> Self {
        Self { hook, ..self }
    }

    /// Its ledger.
    pub fn ledger(&self) -> &LedgerHandle {
        &self.ledger
    }

    /// Starts a run if it is new, and becomes its driver. Whatever a dead driver was running
    /// ends as lost. A second driver is refused while the first lives.
    pub async fn take(&self, run: &str, options: Options) -> Result<Driver, Error> {
        self.ledger.follow();
        let journal = self.ledger.journal(&run.parse()?).await?;
        let lease = self.ledger.lease().await?;
        let claim = Claim::on(&journal, options.observer.clone()).ok_or(Refusal::Driven(lease.clone()))?;
        journal.refresh().await?;
        self.start(&journal, &options, |run, setup| Command::Start { run, setup }).await?;
        let claim = self.become_driver(&journal, &lease, options.shift.is_some()).await?.then_some(claim);
        let number = journal.peek(|state| state.drivers);
        if let Some(slots) = options.slots.filter(|_| claim.is_some()) {
            let jobs = slots.try_into().unwrap_or(u32::MAX);
            unless_ended(journal.submit(Command::Limit { driver: number, jobs }).await)?;
        }
        let recorded = journal.peek(|state| state.slots).map(|slots| slots as usize);
        let limits = [recorded.or(options.default_slots), options.most_slots];
        let waiters = Arc::<Waiters>::default();
        journal.listen(Arc::<Waiters>::downgrade(&waiters));
        let session = Session {
            journal: journal.clone(),
            number,
            lease,
            hook: self.hook.clone(),
            local: self.local.clone(),
            notifiers: options.notifiers.clone(),
            outer: Inside::current(),
            slots: limits.into_iter().flatten().min().map(Slots::new),
            lines: Default::default(),
            desk: self.desk.clone(),
            waiters,
            branches: Default::default(),
            shift: options.shift.clone(),
            is_scheduled: options.is_scheduled,
            read_ahead: Default::default(),
            inputs: Default::default(),
            environment: Default::default(),
            timers: Timers::new(journal, options),
        };
        Ok(Driver::new(session, claim))
    }

    /// Starts a run of a function for a worker to drive, and returns once that is on disk. The same call again
    /// changes nothing.
    pub async fn enqueue(
        &self,
        run: &str,
        function: &str,
        arguments: &CallArguments,
        options: Options,
    ) -> Result<(), Error> {
        let journal = self.ledger.journal(&run.parse()?).await?;
        let options = options.inputs(call::inputs_of(function, arguments));
        match self.start(&journal, &options, |run, setup| Command::Enqueue { run, setup }).await {
            Err(refusal @ Error::Refused(Refusal::OtherInputs(_))) => {
                call::as_recorded(&self.ledger, run, function, arguments).await?.map(drop).ok_or(refusal)
            }
            started => started,
        }
    }

    /// Returns how a run ends, whoever drives it.
    pub async fn until_ended(&self, run: &str) -> Result<Outcome<Artifact>, Error> {
        crate::ending::until_ended(&self.ledger, run).await
    }

    /// Where each pool stands. What dead processes hold is shown as it will be settled, and nothing is written.
    pub async fn pools(&self) -> Result<Vec<PoolReport>, Error> {
        self.desk.flush().await;
        let book = PoolBook::load(&self.ledger).await?;
        let mut standing = book.pools().clone();
        let settled = leftovers(&self.ledger, &self.local, &standing).await?;
        if !settled.is_empty() {
            advance(&mut standing, &settled, book.now());
        }
        reports(&self.ledger, &standing, book.now()).await
    }

    /// A pool that does not exist is found before the run starts.
    async fn start(
        &self,
        journal: &Journal,
        options: &Options,
        command: fn(RunId, Setup) -> Command,
    ) -> Result<(), Error> {
        let has_ended = journal.peek(|state| state.ending.is_some());
        let notes = if has_ended { Vec::new() } else { self.desk.declare(&options.declared_pools).await? };
        record_start(journal, options, command).await?;
        for note in notes {
            journal.submit(note).await?;
        }
        Ok(())
    }

    /// Gives `false` if the run has ended, and so needs no driver.
    async fn become_driver(
        &self,
        journal: &Arc<Journal>,
        lease: &Lease,
        is_served: bool,
    ) -> Result<bool, Error> {
        loop {
            let run = Checkpoint::of(journal.clone());
            let dead = run.state().driver.clone().filter(|_| run.state().ending.is_none());
            if let Some(holder) = &dead {
                if self.ledger.lives_elsewhere(holder).await? {
                    return Err(Refusal::Driven(holder.clone()).into());
                }
                self.pass_on_last_words(run).await?;
                let is_held =
                    |step: &StepState| step.reservation.as_ref().is_some_and(|it| it.hold.is_some());
                if journal.peek(|state| state.steps.values().any(is_held)) {
                    self.desk.tidy().await?;
                }
            }
            let lease = lease.clone();
            let take =
                if is_served { Command::Serve { lease, dead } } else { Command::Drive { lease, dead } };
            match journal.submit(take).await {
                Ok(_) => return Ok(true),
                Err(Error::Refused(Refusal::Ended(_))) => return Ok(false),
                // Another process took it meanwhile, and the next round asks whether that one lives.
                Err(Error::Refused(Refusal::Driven(_))) => {}
                Err(error) => return Err(error),
            }
        }
    }

    /// Taking over would end a dead driver's attempts as merely lost. Work that has landed would then be retried, and
    /// work that has reported its cost would be charged all of its reservation. Their commands may still be
    /// speaking, so those are ended first.
    async fn pass_on_last_words(&self, run: Checkpoint) -> Result<(), Error> {
        self.local.end_orphans(run.clone()).await;
        let journal = run.journal().clone();
        let driver = run.state().drivers;
        let local = self.local.clone();
        for words in blocking::unblock(move || local.last_words(&run)).await {
            let IterationId { step, attempt, iteration, .. } = words.iteration;
            let ticket = Ticket { driver, step, attempt, iteration };
            let land = words.has_landed.then(|| Command::Land { ticket: ticket.clone() });
            for command in land.into_iter().chain(words.cost.map(|total| Command::Charge { ticket, total })) {
                match journal.submit(command).await {
                    Ok(_) | Err(Error::Refused(_)) => {}
                    Err(error) => return Err(error),
                }
            }
        }
        Ok(())
    }

    /// Records a run's deadline, and does the notifications and climbs that are due, without driving it.
    /// A notification that `options` has no notifier for is left to a host that has one, and one that
    /// keeps failing is left to a later call.
    pub async fn tend(&self, run: &str, options: Options) -> Result<(), Error> {
        self.ledger.follow();
        let journal = self.ledger.existing(&run.parse()?).await?;
        if let Some(observer) = &options.observer {
            lock(&journal.observer).get_or_insert(observer.clone());
        }
        journal.refresh().await?;
        Timers::new(journal, options).settle().await
    }

    /// Whether the calling code is a part of an attempt, of this run or of any other.
    pub fn is_inside_an_attempt(&self, run: &Checkpoint) -> bool {
        !Inside::current().as_str().is_empty() || !self.local.enclosing(run).is_empty()
    }

    /// Answers a gate. What the rules refuse comes back as [`Error::Refused`], and so does an answer from
    /// inside a running step of the gate's own run.
    pub async fn respond(&self, gate: &GateId, reply: Reply) -> Result<Receipt, Error> {
        let journal = self.ledger.existing(&gate.run).await?;
        if let Some(step) = calling_step(&Checkpoint::of(journal.clone()), &*self.local) {
            return Err(Refusal::OwnGate { gate: gate.clone(), step }.into());
        }
        let (answer, blobs) = reply.seal(&Checkpoint::of(journal.clone()), gate.number).await?;
        let response = answer.response.clone();
        let events = journal.submit_with(Command::Respond { gate: gate.number, answer }, blobs).await;
        if let Err(Error::Refused(refusal)) = &events {
            self.hook.refused(&journal, gate, &response, refusal);
        }
        Ok(Receipt { repeated: events?.is_empty(), checkpoint: Checkpoint::of(journal) })
    }
}

async fn record_start(
    journal: &Journal,
    options: &Options,
    command: fn(RunId, Setup) -> Command,
) -> Result<(), Error> {
    if options.inputs.is_none() && journal.peek(|state| state.started.is_some()) {
        return Ok(());
    }
    let (inputs, mut blobs) = journal.values.seal_data(options.inputs.as_deref().unwrap_or_default())?;
    let workflow = options.workflow.as_ref().map(|record| journal.values.seal(record)).unwrap_or_default();
    let setup = Setup {
        budget: options.budget,
        tiers: options.ladder(),
        inputs,
        workflow: workflow.digest,
        on_end: options.on_end.is_some(),
        pools: options.pools.iter().map(Pool::checked).collect::<Result<_, _>>()?,
    };
    blobs.append(&mut workflow.blobs());
    journal.submit_with(command(journal.run.clone(), setup), blobs).await.map(drop)
}
