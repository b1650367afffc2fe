//! Keeping a ledger's runs moving with nobody at the terminal. `recoup watch` and the workers of hosts are this loop.
//!
//! Any number of workers may share a ledger. They need no agreement, since a run takes one driver at a time.

mod agenda;

use crate::host::Host;
use crate::shift::Shift;
use agenda::{Agenda, NEVER};
use futures_lite::future::or;
use futures_util::FutureExt;
use futures_util::stream::{self, FuturesUnordered, StreamExt};
use recoup_ledger::{Changes, Checkpoint, Error, LedgerHandle, Packed, Stop, Summary, Undriven};
use recoup_projector::{Departure, Refusal, RunId, Span, State, Time};
use std::collections::{HashMap, VecDeque};
use std::{future::pending, pin::pin};

/// Tending has a limit of its own, so that long steps delay no notification.
const TENDS_AT_ONCE: usize = 32;
/// Nothing tells of another process's death, so a worker asks this often.
const LOOK_AGAIN: Span = Span::seconds(1);
/// How long a new run is left to the process that started it, whose next commit takes it.
const HEAD_START: Span = Span::seconds(3);
/// How long a run that cannot be kept is left alone, unless it changes.
const AFTER_AN_ERROR: Span = Span::minutes(5);
/// The ledger's own trouble, such as a restart of its server, soon passes.
const AFTER_AN_OUTAGE: Span = Span::seconds(5);

/// What a worker can do for a run.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Chore {
    /// Resume it, [on the worker's shift](crate::Options::on_shift).
    Drive,
    /// Send its notifications, pass its gates up, and record its deadline.
    Tend,
}

impl Chore {
    const ALL: [Self; 2] = [Self::Drive, Self::Tend];
}

/// The program whose runs a worker keeps moving.
pub trait Owner {
    /// Whether a run may be one that it can drive.
    fn may_drive(&self, run: &Summary) -> bool;

    /// Does a chore. Gives `false` if the run turns out to be another program's.
    fn perform(&self, chore: Chore, run: Checkpoint) -> impl Future<Output = Result<bool, Error>>;

    /// Hears of a run that cannot be kept. The others go on.
    fn complain(&self, run: &RunId, error: &Error);

    /// Hears that the ledger cannot be followed. An error ends the work, and otherwise it is tried again.
    fn lose_sight(&self, error: Error) -> Result<(), Error>;
}

/// How eagerly a worker works.
#[derive(Debug, Clone, Copy)]
pub struct Pace {
    /// How many runs it drives at once.
    pub runs: usize,
    /// The least time between two looks at what has changed.
    pub look_every: Span,
    /// Whether it returns as soon as nothing more is due.
    pub once: bool,
}

/// For a host's worker.
impl Default for Pace {
    fn default() -> Self {
        Self { runs: 256, look_every: Span(5), once: false }
    }
}

enum Wakeup {
    Changed(Result<Vec<Packed>, Error>),
    Done(Box<Performed>),
    Alarm,
}

/// A chore that has ended.
struct Performed {
    run: RunId,
    chore: Chore,
    /// For how long to leave the run alone, after an error or because it is another program's.
    pause: Option<Span>,
    /// How the run then stood, and when its first duty that was not yet due would be.
    standing: Option<(Summary, Time)>,
}

struct Worker<'a, O> {
    ledger: &'a LedgerHandle,
    owner: &'a O,
    shift: &'a Shift,
    agenda: Agenda,
    /// How many more of each chore may start.
    room: [usize; 2],
}

impl Host {
    /// Drives the owner's runs whenever they can go on, and does their timed duties. It returns once the shift has
    /// ended or the ledger is stopped, and all its drivers have left.
    pub async fn work(&self, owner: &impl Owner, shift: &Shift, pace: Pace) -> Result<(), Error> {
        let ledger = self.ledger();
        let changes = Changes::of(ledger).paced(pace.look_every.into());
        let changes = stream::unfold(Some((changes, Span(0))), |following| async move {
            let (mut changes, pause) = following?;
            if pause > Span(0) {
                futures_timer::Delay::new(pause.into()).await;
            }
            let changed = changes.next_packed().await;
            let pause = if changed.is_ok() { Span(0) } else { AFTER_AN_OUTAGE };
            let goes_on = !pace.once || (changed.is_ok() && changes.has_more());
            Some((Wakeup::Changed(changed), goes_on.then_some((changes, pause))))
        });
        let mut changes = pin!(changes.fuse());
        let room = [pace.runs.max(1), TENDS_AT_ONCE];
        let mut worker = Worker { ledger, owner, shift, agenda: Agenda::default(), room };
        let mut chores = FuturesUnordered::new();
        let mut wakeups = VecDeque::from_iter(changes.next().await);
        if pace.once {
            wakeups.extend(changes.by_ref().collect::<Vec<_>>().await);
        }
        loop {
            while let Some(wakeup) = wakeups.pop_front() {
                worker.hear(wakeup)?;
            }
            // Running steps must hear of a lapse or a stop, also while the ledger does not answer.
            let meanwhile = async {
                loop {
                    wakeups.push_back(unless_over(chores.next()).await);
                }
            };
            let (started, alarm) = or(worker.pick(), meanwhile).await?;
            chores.extend(started.into_iter().map(|(run, chore)| perform(ledger, owner, run, chore)));
            if !wakeups.is_empty() {
                continue;
            }
            let shift_ends = shift.ending();
            let is_stopping = worker.is_stopping();
            if chores.is_empty() && (pace.once || is_stopping) {
                return Ok(());
            }
            let stopped = async {
                if is_stopping {
                    pending().await
                } else {
                    or(ledger.stopped(Stop::Gracefully), shift_ends).await
                }
            };
            let alarm = or(stopped, ledger.clock().alarm(alarm)).map(|()| Wakeup::Alarm);
            wakeups.push_back(or(or(unless_over(chores.next()), unless_over(changes.next())), alarm).await);
        }
    }
}

impl<O: Owner> Worker<'_, O> {
    fn is_stopping(&self) -> bool {
        self.shift.is_over() || self.ledger.stopping().is_some()
    }

    fn hear(&mut self, wakeup: Wakeup) -> Result<(), Error> {
        match wakeup {
            Wakeup::Alarm => {}
            Wakeup::Changed(Err(error)) => self.owner.lose_sight(error)?,
            Wakeup::Changed(Ok(runs)) => {
                for run in runs {
                    match run.summary() {
                        Ok(run) => self.learn(&run),
                        Err(error) => self.owner.lose_sight(error)?,
                    }
                }
            }
            Wakeup::Done(performed) => self.settle(*performed),
        }
        Ok(())
    }

    fn learn(&mut self, run: &Summary) {
        let may_drive = self.owner.may_drive(run);
        self.agenda.edit(&run.run, |watched| watched.learn(run, may_drive, self.ledger.clock()));
    }

    /// Decides how soon a chore that has ended may be done again.
    fn settle(&mut self, Performed { run, chore, pause, standing }: Performed) {
        self.room[chore as usize] += 1;
        let now = self.ledger.now();
        let may_drive = standing.as_ref().is_some_and(|(run, _)| self.owner.may_drive(run));
        self.agenda.edit(&run, |watched| {
            watched.doing[chore as usize] = false;
            if let Some((run, _)) = &standing {
                watched.learn(run, may_drive, self.ledger.clock());
                if run.is_closed() {
                    watched.forget();
                }
            }
            let is_still_due = watched.due[chore as usize] <= now;
            watched.not_before[chore as usize] = match (pause, standing) {
                (Some(pause), _) => now + pause,
                _ if !is_still_due => Time(0),
                // Its notifiers are in another program, so what is due cannot be sent from here.
                (None, Some((_, ahead))) if chore == Chore::Tend && !may_drive => ahead,
                // It has something new to do since its driver left.
                (None, Some((Summary { undriven: Some(Undriven::Answered | Undriven::Resting), .. }, _)))
                    if chore == Chore::Drive =>
                {
                    Time(0)
                }
                _ => now + LOOK_AGAIN,
            };
        });
    }

    /// Picks the chores that are due and have room. Also gives when to look again.
    async fn pick(&mut self) -> Result<(Vec<(RunId, Chore)>, Option<Time>), Error> {
        let now = self.ledger.now();
        let mut lives = HashMap::new();
        let mut started = Vec::new();
        let mut alarm = NEVER;
        for chore in Chore::ALL {
            while self.room[chore as usize] > 0
                && !self.is_stopping()
                && let Some((due, run, driver)) = self.agenda.first(chore)
            {
                if due > now {
                    alarm = alarm.min(due);
                    break;
                }
                if let Some(lease) = driver.as_ref().filter(|lease| !lives.contains_key(*lease)) {
                    let is_alive = self.ledger.lives_elsewhere(lease).await;
                    let is_alive = is_alive.or_else(|error| self.owner.lose_sight(error).map(|()| true))?;
                    lives.insert(lease.clone(), is_alive);
                }
                // A live driver keeps its own run.
                if driver.is_some_and(|lease| lives[&lease]) {
                    self.agenda.edit(&run, |watched| watched.not_before[chore as usize] = now + LOOK_AGAIN);
                } else {
                    self.agenda.edit(&run, |watched| watched.doing[chore as usize] = true);
                    self.room[chore as usize] -= 1;
                    started.push((run, chore));
                }
            }
        }
        Ok((started, Some(alarm).filter(|alarm| *alarm < NEVER)))
    }
}

async fn perform(ledger: &LedgerHandle, owner: &impl Owner, run: RunId, chore: Chore) -> Wakeup {
    let complain = |error: &Error| {
        owner.complain(&run, error);
        Some(if matches!(error, Error::Store(_)) { AFTER_AN_OUTAGE } else { AFTER_AN_ERROR })
    };
    let before = match as_it_stands(ledger, &run).await {
        Ok(before) => before,
        Err(error) => {
            let pause = complain(&error);
            return Wakeup::Done(Box::new(Performed { run, chore, pause, standing: None }));
        }
    };
    let done = Box::pin(perform_if_due(owner, chore, &before)).await;
    let journal = before.journal();
    let refreshed = journal.refresh().await;
    let after = Checkpoint::of(journal.clone());
    let state = after.state();
    let pause = match done.and_then(|is_own| refreshed.map(|()| is_own)) {
        // Another worker came first.
        Ok(true) | Err(Error::Refused(Refusal::Driven(_) | Refusal::Superseded)) => None,
        Ok(false) => Some(AFTER_AN_ERROR),
        Err(error) => {
            // The rules have said what follows a pass that failed.
            let is_counted = state.drivers > before.state().drivers
                && state.departure == Some(Departure::Failed)
                && state.is_active();
            complain(&error).filter(|_| !is_counted)
        }
    };
    let standing = Some((Summary::of(state), next_due(&after)));
    Wakeup::Done(Box::new(Performed { run, chore, pause, standing }))
}

/// What was heard of a run may be stale, and an operator may have interrupted it since.
async fn as_it_stands(ledger: &LedgerHandle, run: &RunId) -> Result<Checkpoint, Error> {
    let checkpoint = Checkpoint::recording_deadline(ledger, run.as_str()).await?;
    let State { drivers: 0, departure: None, started: Some(started), .. } = *checkpoint.state() else {
        return Ok(checkpoint);
    };
    checkpoint.journal().sleep_until(started + HEAD_START).await;
    Checkpoint::recording_deadline(ledger, run.as_str()).await
}

async fn perform_if_due(owner: &impl Owner, chore: Chore, run: &Checkpoint) -> Result<bool, Error> {
    let state = run.state();
    let can_go_on = state.is_ready() || state.wakes().is_some_and(|due| due <= run.journal().now());
    if (chore == Chore::Drive && !can_go_on) || run.is_driven().await? {
        return Ok(true);
    }
    owner.perform(chore, run.clone()).await
}

/// The earlier of a run's deadline and its first duty that is not yet due, by this handle's clock.
fn next_due(run: &Checkpoint) -> Time {
    let now = run.journal().now();
    let duty = run.state().ladder_duties().map(|(due, _)| due).find(|due| *due > now);
    duty.into_iter().chain(run.state().deadline()).min().map_or(NEVER, |due| run.journal().when(due))
}

/// Never returns if the source has nothing more to give.
async fn unless_over<T>(next: impl Future<Output = Option<T>>) -> T {
    match next.await {
        Some(item) => item,
        None => pending().await,
    }
}
