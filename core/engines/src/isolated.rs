//! An isolated iteration around its engine: the workspace before, and the verification after.

use super::branch::{Branch, BranchSnapshot};
use super::isolation::{Collected, FileChanges, Isolation, Lock, Movement, RunsAs, Site, StartFrom};
use super::{Call, Job, git};
use crate::commands::{Iteration, result};
use blocking::unblock;
use futures_lite::future::or;
use recoup_common::{Artifact, lock};
use recoup_host::{Context, Failure};
use recoup_ledger::JobFiles;
use recoup_ledger::Log;
use recoup_process::Exit;
use recoup_projector::{FailureKind, Interruption};
use std::path::PathBuf;
use std::sync::{Arc, Mutex};
use std::time::Duration;

/// How often one result is verified, while the files keep moving under it.
const MOST_ROUNDS: u32 = 4;
const STRANDED: &str = "Only the files in your working directory are delivered, and they are unchanged. Bring your work there from the branch or the stash that holds it.";
const MOST_NAMED: usize = 5;
const LOCK_POLL: Duration = Duration::from_millis(20);

/// Why an isolated iteration has nothing to deliver.
pub enum NothingToDeliver {
    /// Its verifier refused the work.
    Refused(Failure),
    Unprepared(String),
    /// The changes do not fit the files as they are now.
    Conflict(String),
    Stopped(Interruption),
}

impl From<String> for NothingToDeliver {
    fn from(why: String) -> Self {
        Self::Unprepared(why)
    }
}

/// Work that has passed on top of the files as they are. No other job delivers while this lives.
pub struct Verified {
    pub changes: FileChanges,
    _delivery_lock: Option<Lock>,
}

/// A job's isolation, from its first isolated attempt on.
pub struct Isolated<'a> {
    job: &'a Job,
    pub branch: Option<Branch>,
    /// Where that branch stood when the views were made.
    snapshot: Mutex<Option<BranchSnapshot>>,
    isolation: Arc<Mutex<Option<Isolation>>>,
    /// Where the engine works.
    site: Mutex<Option<Site>>,
}

impl<'a> Isolated<'a> {
    pub fn new(job: &'a Job, branch: Option<Branch>) -> Self {
        Self { job, branch, snapshot: Mutex::default(), isolation: Arc::default(), site: Mutex::default() }
    }

    /// The job's branch, and where it stood when the work began.
    pub fn destination(&self) -> Option<(Branch, BranchSnapshot)> {
        self.branch.clone().zip(lock(&self.snapshot).clone())
    }

    async fn start(&self, goes_on: bool) -> Result<StartFrom, String> {
        let Some(branch) = self.branch.clone() else { return Ok(StartFrom::WorkingTree) };
        let snapshot = unblock(move || branch.snapshot(goes_on)).await?;
        Ok(StartFrom::Commit(lock(&self.snapshot).insert(snapshot).commit.clone()))
    }

    /// Works on the files, on a thread that may block.
    pub async fn with<T: Send + 'static, E: From<String> + Send + 'static>(
        &self,
        work: impl FnOnce(&mut Isolation) -> Result<T, E> + Send + 'static,
    ) -> Result<T, E> {
        let isolation = self.isolation.clone();
        unblock(move || work(lock(&isolation).as_mut().ok_or_else(|| "its workspace is gone".to_owned())?))
            .await
    }

    /// Gives the engine its workspace: the one of its last iteration, or else a fresh one that is set up. Work that
    /// `goes_on` starts from what the step has delivered before.
    pub async fn enter(
        &self,
        job_files: JobFiles,
        ledger: Option<PathBuf>,
        door: RunsAs,
        goes_on: bool,
        iteration: &mut Iteration,
        log: &mut Log,
    ) -> Result<PathBuf, NothingToDeliver> {
        iteration.withheld = git::WHEREABOUTS;
        if lock(&self.isolation).is_none() {
            let folder = self.job.folder.clone().unwrap_or_else(|| ".".into());
            let start = self.start(goes_on).await?;
            let open = move || Isolation::open(&job_files.link, &folder, ledger.as_deref(), start);
            let isolation = unblock(open).await?;
            *lock(&self.isolation) = Some(isolation);
        }
        let is_current = lock(&self.isolation).as_ref().is_some_and(Isolation::is_current);
        if let Some(site) = lock(&self.site).as_ref().filter(|_| is_current) {
            iteration.move_to(&site.folder, &site.redirection);
            return Ok(site.folder.clone());
        }
        let site = self.with(move |it| it.enter(door)).await?.map_err(NothingToDeliver::Conflict)?;
        let has_setup = self.job.setup.is_some();
        if self.verifier().is_some() && !has_setup {
            let site = site.clone();
            let verifier = self.job.verifier.clone();
            self.with(move |it| it.check_dependencies(&site, verifier.as_ref())).await?;
        }
        self.set_up(&site, iteration, log).await?;
        self.with(move |it| it.hand_over(has_setup)).await?;
        Ok(lock(&self.site).insert(site).folder.clone())
    }

    /// Whether the engine is known to have made a change that would be delivered.
    pub async fn has_changes(&self) -> bool {
        let look = |it: &mut Isolation| {
            // The inner error only says that the changes cannot be delivered. They count all the same.
            _ = it.collect()?;
            Ok::<_, String>(it.changes()?.names().next().is_some())
        };
        self.with(look).await.unwrap_or(false)
    }

    fn verifier(&self) -> Option<RunsAs> {
        match self.job.verifier {
            Some(_) => Some(RunsAs::Program),
            None => self.job.is_verified.then_some(RunsAs::Function),
        }
    }

    /// Moves the iteration to a fresh view, and runs `setup` there.
    async fn set_up(
        &self,
        site: &Site,
        iteration: &mut Iteration,
        log: &mut Log,
    ) -> Result<(), NothingToDeliver> {
        iteration.move_to(&site.folder, &site.redirection);
        let Some(setup) = &self.job.setup else { return Ok(()) };
        let finished = iteration.launch(setup, "setup.json", Vec::new()).run(iteration.interrupted()).await;
        iteration.workspace.end_processes().await;
        let Err(failure) = result::of_exit(&finished) else { return Ok(()) };
        log.stderr += &(finished.stdout + &finished.stderr);
        let why = match finished.exit {
            Exit::Interrupted(Interruption::Stopped) => {
                return Err(NothingToDeliver::Stopped(Interruption::Stopped));
            }
            Exit::Interrupted(why) => why.to_string(),
            _ => failure.into_error(&recoup_common::text::Secrets::default()),
        };
        // People are shown the last line of a reason.
        let (earlier, last) = why.trim_end().rsplit_once('\n').unwrap_or(("", why.trim_end()));
        Err(NothingToDeliver::Unprepared(
            format!("{earlier}\n`setup` failed: {last}").trim_start().to_owned(),
        ))
    }

    /// Verifies the engine's changes by themselves, on top of the files as they are when they arrive.
    pub async fn verify<F: Future<Output = Result<(), Failure>>>(
        &self,
        call: &Call,
        result: &Artifact,
        function: &mut impl FnMut(Call, Artifact) -> F,
        iteration: &mut Iteration,
        log: &mut Log,
    ) -> Result<Verified, NothingToDeliver> {
        let Collected { left_behind, is_stranded } =
            self.with(Isolation::collect).await?.map_err(NothingToDeliver::Conflict)?;
        if is_stranded {
            return Err(NothingToDeliver::Refused(Failure::new(FailureKind::Critique, STRANDED)));
        }
        let mut delivery_lock = None;
        for round in 1..=MOST_ROUNDS {
            let mut verdict = Ok(());
            if self.verifier().is_some() || round > 1 {
                let runs_as = self.verifier().unwrap_or(RunsAs::Program);
                let site =
                    self.with(move |it| it.stage(runs_as)).await?.map_err(NothingToDeliver::Conflict)?;
                if self.verifier().is_some() {
                    self.set_up(&site, iteration, log).await?;
                    let call = Call { folder: site.folder, ..call.clone() };
                    verdict = self.job.verdict(&call, result, function, Some(iteration), log).await;
                }
                // A program that is told to stop cannot pass, but a function can.
                let may_be_late = self.job.is_verified || verdict.is_err();
                if let Some(why) = call.context.late().filter(|_| may_be_late) {
                    return Err(NothingToDeliver::Stopped(why));
                }
            }
            // The first verdict is reached side by side with other jobs, and any further one alone.
            if verdict.is_ok() && delivery_lock.is_none() {
                delivery_lock = self.lock_delivery(&call.context).await?;
            }
            let look =
                |it: &mut Isolation| it.changes().and_then(|changes| Ok((it.movement(&changes)?, changes)));
            let (movement, changes) = self.with(look).await?;
            match verdict {
                Ok(()) if self.stands(movement, round) => {
                    return Ok(Verified { changes, _delivery_lock: delivery_lock });
                }
                Ok(()) => {}
                // It may have tripped over half of another job's delivery.
                Err(failure)
                    if matches!(movement, Movement::InSight | Movement::InTheWay)
                        && is_critique(&failure)
                        && round < MOST_ROUNDS => {}
                Err(failure) => {
                    let has_moved = !lock(&self.isolation).as_ref().is_some_and(Isolation::is_current);
                    return Err(NothingToDeliver::Refused(explained(failure, &left_behind, has_moved)));
                }
            }
        }
        Err(NothingToDeliver::Conflict("the files kept changing while its work was verified".into()))
    }

    /// After the first round no other job can deliver, so what moves is a person's doing. An edit to another
    /// file is then as if it had been made just after the delivery.
    fn stands(&self, movement: Movement, round: u32) -> bool {
        match movement {
            Movement::None => true,
            Movement::Elsewhere => round > 1 || self.verifier().is_none(),
            Movement::InSight => self.verifier().is_none(),
            Movement::InTheWay => false,
        }
    }

    async fn lock_delivery(&self, context: &Context) -> Result<Option<Lock>, NothingToDeliver> {
        let Some(folder) = lock(&self.isolation).as_ref().and_then(Isolation::delivery_lock_folder) else {
            return Ok(None);
        };
        let take = async {
            loop {
                if let Some(delivery_lock) = Lock::try_take(&folder)? {
                    return Ok(Some(delivery_lock));
                }
                futures_timer::Delay::new(LOCK_POLL).await;
            }
        };
        or(take, async { Err(NothingToDeliver::Stopped(context.interrupted().await)) }).await
    }

    /// Keeps the changes of an attempt that is over. If that fails, the views are let go as they are.
    pub async fn set_aside(&self, job_files: JobFiles) {
        let isolation = self.isolation.clone();
        unblock(move || _ = lock(&isolation).take_if(|it| it.set_aside(&job_files.patch).is_err())).await;
    }

    pub async fn close(&self) {
        let isolation = self.isolation.clone();
        let close = move || {
            if let Some(isolation) = lock(&isolation).take() {
                isolation.close();
            }
        };
        unblock(close).await;
    }
}

fn is_critique(failure: &Failure) -> bool {
    failure.facts().kind == FailureKind::Critique && failure.facts().committed != Some(true)
}

/// Adds to a critique what the engine could not know from its own workspace.
fn explained(failure: Failure, left_behind: &[PathBuf], has_moved: bool) -> Failure {
    if !is_critique(&failure) {
        return failure;
    }
    let mut notes = String::new();
    if has_moved {
        notes += "The project changed while you worked. Your changes were verified on top of it as it is now, \
                  and so is your workspace.\n\n";
    }
    let left_behind: Vec<_> =
        left_behind.iter().filter(|it| !it.iter().any(|it| it == "__pycache__")).collect();
    if !left_behind.is_empty() {
        notes += &format!(
            "The verifier did not get your changes to {}, since what git ignores or `setup` made is not delivered.\n\n",
            some_of(&left_behind)
        );
    }
    // The verifier's own words come last, since the end of a message is what is kept and compared.
    let message = notes + &failure.facts().message;
    failure.message(message)
}

pub fn some_of(names: &[impl AsRef<std::path::Path>]) -> String {
    let shown: Vec<_> = names.iter().take(MOST_NAMED).map(|name| format!("{:?}", name.as_ref())).collect();
    match names.len() - shown.len() {
        0 => shown.join(", "),
        more => format!("{} and {more} more", shown.join(", ")),
    }
}
