//! Keeping a whole ledger moving with nobody at the terminal.

use super::Runner;
use futures_lite::future::or;
use futures_util::FutureExt;
use futures_util::stream::{self, FuturesUnordered, StreamExt};
use recoup_engines::cleanup::sweep_if_ended;
use recoup_ledger::clock::Clock;
use recoup_ledger::{Changes, Checkpoint, Error, Stop, Summary};
use recoup_projector::{Lease, Refusal, RunId, Span, State, Time};
use std::collections::{BTreeMap, HashMap, VecDeque};
use std::{future::pending, pin::pin};

/// Driving and tending have separate limits, so that long steps delay no notification.
const DRIVES_AT_ONCE: usize = 8;
const TENDS_AT_ONCE: usize = 32;
/// Nothing tells of another process's death, so the watcher asks this often.
const LOOK_AGAIN: Span = Span::seconds(1);
/// How long a new run is left to the process that started it, whose next commit takes it.
const HEAD_START: Span = Span::seconds(3);
/// How long a run that cannot be kept is left alone, unless it changes.
const AFTER_AN_ERROR: Span = Span::minutes(5);
const AFTER_AN_OUTAGE: Span = Span::seconds(5);

/// What the watcher can do for a run.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
enum WatchTask {
    /// Resume it.
    Drive,
    /// Send its notifications, pass its gates up, and record its deadline.
    Tend,
}

struct Watched {
    summary: Summary,
    /// When its next duty is due, by this handle's clock.
    duty: Option<Time>,
    /// Whether each task is under way.
    doing: [bool; 2],
    /// The earliest time for each task, after a try that did not settle it.
    not_before: [Time; 2],
}

/// Why the watcher's loop has woken.
enum Wakeup {
    Changed(Result<Vec<Summary>, Error>),
    /// A task has ended. With how the run then stood, and when its first duty that was not yet due would be.
    Done(RunId, WatchTask, Result<(), Error>, Box<Result<Summary, Error>>, Time),
    Alarm,
}

impl Watched {
    fn due(&self, task: WatchTask) -> Option<Time> {
        let run = &self.summary;
        let due = match task {
            WatchTask::Drive => (run.from_file && run.ready).then_some(Time(0)),
            // What a dead driver left running must not outlive its run.
            WatchTask::Tend if run.status.has_ended() && run.driver.is_some() => Some(Time(0)),
            WatchTask::Tend => self.duty,
        };
        // A driver keeps its own run, but an answered run does not wait for a slow notifier.
        let is_busy = self.doing[task as usize] || self.doing[WatchTask::Drive as usize];
        due.filter(|_| !is_busy).map(|due| due.max(self.not_before[task as usize]))
    }
}

impl Runner {
    /// Passes gates up the ladder on time, enforces deadlines, and resumes the runs of workflow files
    /// that are answered or whose driver died. Any number of processes may watch one ledger.
    ///
    /// It returns when the ledger is [stopped](recoup_ledger::LedgerHandle::stop), or with `once`, when nothing
    /// more is due. `on_error` is told of each run that cannot be kept, and the rest go on.
    pub async fn watch(&self, once: bool, on_error: impl Fn(&RunId, &Error)) -> Result<(), Error> {
        let ledger = self.ledger();
        let changes =
            stream::unfold(Changes::of(ledger), async |mut changes| Some((changes.next().await, changes)));
        let mut changes = pin!(changes.take(if once { 1 } else { usize::MAX }));
        let mut tasks = FuturesUnordered::new();
        let mut runs = BTreeMap::new();
        let mut wakeup = changes.next().await.map_or(Wakeup::Alarm, Wakeup::Changed);
        let mut settled = VecDeque::new();
        loop {
            self.handle_wakeup(wakeup, &mut runs, &on_error)?;
            // Running steps must hear of a lapse or a stop, also while the ledger does not answer.
            let meanwhile = async {
                loop {
                    settled.push_back(unless_over(tasks.next()).await);
                }
            };
            let (started, alarm) = or(self.start(&mut runs), meanwhile).await?;
            tasks.extend(started.into_iter().map(|(run, task)| self.perform(run, task)));
            if let Some(next) = settled.pop_front() {
                wakeup = next;
                continue;
            }
            let stopping = ledger.stopping().is_some();
            if tasks.is_empty() && (once || stopping) {
                return Ok(());
            }
            let done = unless_over(tasks.next());
            let changed = unless_over(changes.next().map(|changed| changed.map(Wakeup::Changed)));
            let stopped =
                async { if stopping { pending().await } else { ledger.stopped(Stop::Gracefully).await } };
            wakeup =
                or(or(done, changed), or(stopped, ledger.clock().alarm(alarm)).map(|()| Wakeup::Alarm)).await;
        }
    }

    fn handle_wakeup(
        &self,
        wakeup: Wakeup,
        runs: &mut BTreeMap<RunId, Watched>,
        on_error: &impl Fn(&RunId, &Error),
    ) -> Result<(), Error> {
        match wakeup {
            Wakeup::Alarm => {}
            Wakeup::Changed(changed) => {
                for summary in changed? {
                    update(self.ledger().clock(), runs, summary);
                }
            }
            Wakeup::Done(run, task, result, summary, ahead) => {
                let now = self.ledger().now();
                let failed = result.as_ref().err().or(summary.as_ref().as_ref().err());
                if let Some(error) = failed {
                    on_error(&run, error);
                }
                // The ledger's own trouble, such as a restart of its server, soon passes.
                let pause = failed.map(|error| {
                    if matches!(error, Error::Store(_)) { AFTER_AN_OUTAGE } else { AFTER_AN_ERROR }
                });
                if let Ok(summary) = *summary {
                    update(self.ledger().clock(), runs, summary);
                }
                let Some(watched) = runs.get_mut(&run) else { return Ok(()) };
                watched.doing[task as usize] = false;
                let unsettled = watched.due(task).is_some_and(|due| due <= now);
                watched.not_before[task as usize] = match task {
                    _ if pause.is_some() => now + pause.unwrap_or_default(),
                    // A run with no workflow file has its notifiers in its host's code. The watcher
                    // cannot send what is due, so it waits for the next duty.
                    WatchTask::Tend if unsettled && !watched.summary.from_file => ahead,
                    _ if unsettled => now + LOOK_AGAIN,
                    _ => Time(0),
                };
                if watched.summary.is_closed() && !watched.doing.contains(&true) {
                    runs.remove(&run);
                }
            }
        }
        Ok(())
    }

    /// Picks the tasks that are due and have room. Also gives when to look again.
    async fn start(
        &self,
        runs: &mut BTreeMap<RunId, Watched>,
    ) -> Result<(Vec<(RunId, WatchTask)>, Option<Time>), Error> {
        let now = self.ledger().now();
        let mut lives = HashMap::<Lease, bool>::new();
        let busy = |task: WatchTask| runs.values().filter(|run| run.doing[task as usize]).count();
        let mut room = [DRIVES_AT_ONCE - busy(WatchTask::Drive), TENDS_AT_ONCE - busy(WatchTask::Tend)];
        let mut started = Vec::new();
        let mut alarm = Time(u64::MAX);
        for (run, watched) in runs.iter_mut().filter(|_| self.ledger().stopping().is_none()) {
            for task in [WatchTask::Drive, WatchTask::Tend] {
                let Some(due) = watched.due(task).filter(|_| room[task as usize] > 0) else { continue };
                if due > now {
                    alarm = alarm.min(due);
                    continue;
                }
                // A live driver keeps its own run.
                if let Some(lease) = &watched.summary.driver {
                    if !lives.contains_key(lease) {
                        lives.insert(lease.clone(), self.ledger().lives_elsewhere(lease).await?);
                    }
                    if lives[lease] {
                        alarm = alarm.min(now + LOOK_AGAIN);
                        continue;
                    }
                }
                watched.doing[task as usize] = true;
                room[task as usize] -= 1;
                started.push((run.clone(), task));
            }
        }
        Ok((started, Some(alarm).filter(|alarm| alarm.0 < u64::MAX)))
    }

    async fn perform(&self, run: RunId, task: WatchTask) -> Wakeup {
        let id = run.as_str();
        let result = async {
            // What was heard of it may be stale, and an operator may have interrupted it since.
            let mut checkpoint = Checkpoint::recording_deadline(self.ledger(), id).await?;
            if let State { drivers: 0, started: Some(started), .. } = *checkpoint.state() {
                checkpoint.journal().sleep_until(started + HEAD_START).await;
                checkpoint = Checkpoint::recording_deadline(self.ledger(), id).await?;
            }
            match (task, Summary::of(checkpoint.state())) {
                (WatchTask::Drive, Summary { ready: false, .. }) => {}
                (WatchTask::Drive, _) => _ = self.resume_watched(id).await?,
                (WatchTask::Tend, Summary { from_file: true, .. }) => self.tend(id).await?,
                (WatchTask::Tend, _) => self.host.tend(id, self.options.clone()).await?,
            }
            sweep_if_ended(&Checkpoint::load(self.ledger(), id).await?).await
        };
        let result = match Box::pin(result).await {
            // Another watcher came first.
            Err(Error::Refused(Refusal::Driven(_) | Refusal::Superseded)) => Ok(()),
            result => result,
        };
        let checkpoint = Checkpoint::recording_deadline(self.ledger(), id).await;
        let ahead = checkpoint.as_ref().ok().and_then(next_due).unwrap_or(Time(u64::MAX));
        Wakeup::Done(run, task, result, Box::new(checkpoint.map(|it| Summary::of(it.state()))), ahead)
    }
}

/// The earlier of a run's deadline and its first duty that is not yet due, by this handle's clock.
fn next_due(checkpoint: &Checkpoint) -> Option<Time> {
    let now = checkpoint.journal().now();
    let duty = checkpoint.state().ladder_duties().map(|(due, _)| due).find(|due| *due > now);
    [duty, checkpoint.state().deadline()]
        .into_iter()
        .flatten()
        .map(|due| checkpoint.journal().when(due))
        .min()
}

/// A run that has changed is worth a fresh try. One with nothing left to do is forgotten.
fn update(clock: &Clock, runs: &mut BTreeMap<RunId, Watched>, summary: Summary) {
    let known = runs.remove(&summary.run);
    let (doing, not_before) = known.map_or(([false; 2], [Time(0); 2]), |known| {
        (known.doing, if known.summary.is_like(&summary) { known.not_before } else { [Time(0); 2] })
    });
    if doing.contains(&true) || summary.driver.is_some() || !summary.is_closed() {
        let duty = summary.due.map(|due| clock.when(&summary.run, summary.updated, due));
        runs.insert(summary.run.clone(), Watched { summary, duty, doing, not_before });
    }
}

/// Never returns if the source has nothing more to give.
async fn unless_over<T>(next: impl Future<Output = Option<T>>) -> T {
    match next.await {
        Some(item) => item,
        None => pending().await,
    }
}
